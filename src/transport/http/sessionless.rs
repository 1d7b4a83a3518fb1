//! The POSTs that are being answered outside any session, so that a cancellation in another POST can find its call.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::model::RequestId;

use crate::base::caller::Caller;
use crate::transport::client::Client;

/// One client for each POST. Callers are the same only if they have the same agent, token and address.
type ClientsByCaller = HashMap<Arc<Caller>, Vec<Arc<Client>>>;

#[derive(Clone, Default)]
pub(super) struct Sessionless(Arc<Mutex<ClientsByCaller>>);

/// Lasts as long as the response. Dropping it cancels what still runs, since hanging up is the other way to cancel.
pub(super) struct Attended {
    all: Sessionless,
    caller: Arc<Caller>,
    client: Arc<Client>,
}

impl Sessionless {
    pub(super) fn attend(&self, caller: &Arc<Caller>, client: &Arc<Client>) -> Attended {
        self.0
            .lock()
            .entry(Arc::clone(caller))
            .or_default()
            .push(Arc::clone(client));
        Attended {
            all: self.clone(),
            caller: Arc::clone(caller),
            client: Arc::clone(client),
        }
    }

    /// Programs that share a token also share their ids. So if several calls have this one, none is cancelled.
    pub(super) fn cancel(&self, caller: &Caller, id: &RequestId) {
        let all = self.0.lock();
        let mut running = all
            .get(caller)
            .into_iter()
            .flatten()
            .filter(|client| client.is_running(id));
        if let Some(client) = running.next()
            && running.next().is_none()
        {
            client.cancel_call(id);
        }
    }
}

impl Drop for Attended {
    fn drop(&mut self) {
        self.client.stop.cancel();
        let mut all = self.all.0.lock();
        if let Some(clients) = all.get_mut(&self.caller) {
            clients.retain(|client| !Arc::ptr_eq(client, &self.client));
            if clients.is_empty() {
                all.remove(&self.caller);
            }
        }
    }
}
