//! What all calls share: the roots, the tools, the policy in force and the audit log.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, mpsc};

use parking_lot::RwLock;
use tokio::sync::{Semaphore, watch};

use super::activity::Activity;
use super::catalog::{Catalog, Target};
use super::metrics::Metrics;
use super::notify::Notifier;
use super::shutdown::Shutdown;
use crate::approval::{self, Elicit};
use crate::audit::{Log, Record};
use crate::authz::Boundary;
use crate::authz::freezes::WatchedFreezes;
use crate::authz::tokens::Watched;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::base::limits::Limits;
use crate::policy::Policy;
use crate::tools::{Executors, ResourceMethod};
use crate::workspace::Workspace;
use crate::workspace::secrecy::Secrecy;

/// Roots, tools, a policy and an audit log, ready to serve. Clones share them.
#[derive(Clone)]
pub struct Gateway(pub(crate) Arc<Core>);

pub(crate) struct Core {
    pub(super) catalog: Catalog,
    pub(super) in_force: RwLock<InForce>,
    /// Whether the latest edit was rejected: of the policy, and of the trial policy.
    pub(super) is_stale: [AtomicBool; 2],
    /// A message here has the policy's files read again at once.
    pub(super) reload: mpsc::Sender<()>,
    /// Signals that another policy is in force.
    pub(super) reloaded: watch::Sender<()>,
    /// Dropping it stops the thread that sweeps the undo store.
    pub(super) _sweeping: mpsc::Sender<()>,
    pub(super) approvals: approval::Store,
    pub(super) tokens: Watched,
    pub(super) freezes: WatchedFreezes,
    pub(super) activity: Arc<Activity>,
    pub(super) notifier: Option<Notifier>,
    pub(super) elicit: Elicit,
    pub(super) workspace: Workspace,
    pub executors: Executors,
    pub(super) log: Arc<Log>,
    pub(super) metrics: Metrics,
    pub limits: Limits,
    /// A call holds one from before it starts until its record is written.
    pub slots: Arc<Semaphore>,
    /// A call holds one while it waits for the client's user to answer.
    pub questions: Semaphore,
    pub shutdown: Shutdown,
    pub state_folder: PathBuf,
}

/// A call is decided by the policy that it began under, and is stopped if a later one is stricter.
#[derive(Clone)]
pub(super) struct InForce {
    pub policy: Arc<Policy>,
    pub trial: Option<Arc<Policy>>,
}

impl Gateway {
    /// Answers the calls under way, ends the open streams, and seals the audit log. Later calls are refused.
    pub async fn close(&self) -> Result<(), Error> {
        self.0.shutdown.drain(self.0.limits.drain_time).await;
        let _all = self.0.slots.acquire_many(self.0.limits.calls as u32).await;
        self.0.executors.sandbox.finish();
        self.0.activity.close();
        let sealed = self.0.log.seal();
        self.0.notifier.iter().for_each(Notifier::close);
        sealed.map_err(|error| Error::new(format!("cannot seal the audit log: {error}")))
    }
}

impl Core {
    pub(super) fn in_force(&self) -> InForce {
        self.in_force.read().clone()
    }

    /// Whether the caller's client may be asked to put a request for approval to its user.
    pub(crate) fn may_elicit(&self, caller: &Caller) -> bool {
        self.elicit == Elicit::Always || (self.elicit == Elicit::Stdio && caller.transport == "stdio")
    }

    /// Shows the caller in `fsgate ps` before its first call.
    pub(crate) fn note_connected(&self, caller: &Caller) {
        self.activity.note_connected(caller);
    }

    pub(in crate::trusted) fn secrecy(&self) -> Arc<Secrecy> {
        Arc::clone(&self.workspace.secrecy)
    }

    pub(in crate::trusted) fn boundary(&self) -> Arc<Boundary> {
        Arc::clone(&self.workspace.boundary)
    }

    pub(crate) fn has_resources(&self) -> bool {
        self.catalog.get(Target::Resources(ResourceMethod::List)).is_some()
    }

    /// Records something that never became a call. It is refused whether or not this succeeds.
    pub(crate) fn record(&self, record: &Record) {
        let _ = self.log.record(record);
    }

    pub(crate) fn can_record(&self) -> bool {
        self.log.is_writable()
    }
}
