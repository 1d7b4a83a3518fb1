//! The direct calls under way for one client, by id, so that it can cancel them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::RequestId;

use crate::base::control::CallControl;

/// `T` is what a transport keeps beside each call.
pub(super) struct Running<T = ()>(Mutex<HashMap<RequestId, (Arc<CallControl>, T)>>);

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
    pub(super) fn begin(&self, id: &RequestId, control: &Arc<CallControl>, kept: T) -> Option<()> {
        let mut calls = self.0.lock();
        let Entry::Vacant(free) = calls.entry(id.clone()) else {
            return None;
        };
        free.insert((Arc::clone(control), kept));
        Some(())
    }

    /// `None` if the call was withdrawn, and so gets no answer. Its id may be another's by now.
    pub(super) fn end(&self, id: &RequestId, control: &Arc<CallControl>) -> Option<T> {
        let mut calls = self.0.lock();
        calls.get(id).filter(|(owner, _)| Arc::ptr_eq(owner, control))?;
        calls.remove(id).map(|(_, kept)| kept)
    }

    pub(super) fn withdraw(&self, id: &RequestId) {
        self.0
            .lock()
            .remove(id)
            .iter()
            .for_each(|(control, _)| control.cancel());
    }

    pub(super) fn withdraw_all(&self) {
        self.0.lock().drain().for_each(|(_, (control, _))| control.cancel());
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(&CallControl, &mut T)) {
        self.0
            .lock()
            .values_mut()
            .for_each(|(control, kept)| visit(control, kept));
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
        let [first, second] = [(); 2].map(|()| Arc::new(CallControl::new(Duration::MAX)));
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
