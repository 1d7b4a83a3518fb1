//! The direct calls under way for one client, by id, so that it can cancel them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::RequestId;

use crate::pace::Pace;

/// `T` is what a transport keeps beside each call.
pub(super) struct Running<T = ()>(Mutex<HashMap<RequestId, (Arc<Pace>, T)>>);

impl<T> Default for Running<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Running<T> {
    pub(super) fn has(&self, id: &RequestId) -> bool {
        self.0.lock().contains_key(id)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// `None` if the id is taken.
    pub(super) fn begin(&self, id: &RequestId, pace: &Arc<Pace>, kept: T) -> Option<()> {
        let mut calls = self.0.lock();
        let Entry::Vacant(free) = calls.entry(id.clone()) else {
            return None;
        };
        free.insert((Arc::clone(pace), kept));
        Some(())
    }

    /// `None` if the call was withdrawn, and so gets no answer. Its id may be another's by now.
    pub(super) fn end(&self, id: &RequestId, pace: &Arc<Pace>) -> Option<T> {
        let mut calls = self.0.lock();
        calls.get(id).filter(|(owner, _)| Arc::ptr_eq(owner, pace))?;
        calls.remove(id).map(|(_, kept)| kept)
    }

    pub(super) fn withdraw(&self, id: &RequestId) {
        self.0.lock().remove(id).iter().for_each(|(pace, _)| pace.cancel());
    }

    pub(super) fn withdraw_all(&self) {
        self.0.lock().drain().for_each(|(_, (pace, _))| pace.cancel());
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(&Pace, &mut T)) {
        self.0.lock().values_mut().for_each(|(pace, kept)| visit(pace, kept));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_withdrawn_call_cannot_end_the_one_that_took_its_id() {
        let running = Running::default();
        let id = RequestId::Number(1);
        let [first, second] = [(); 2].map(|()| Arc::new(Pace::new(Duration::MAX)));
        assert_eq!(running.begin(&id, &first, "first"), Some(()));
        assert_eq!(running.begin(&id, &second, "second"), None);
        running.withdraw(&id);
        assert_eq!(running.begin(&id, &second, "second"), Some(()));

        assert_eq!((first.check().is_ok(), running.end(&id, &first)), (false, None));
        assert_eq!(
            (second.check().is_ok(), running.end(&id, &second)),
            (true, Some("second"))
        );
    }
}
