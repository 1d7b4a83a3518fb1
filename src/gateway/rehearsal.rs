//! A gateway that decides as a server would, but runs no tool and keeps no log.

use std::time::Duration;

use jiff::Timestamp;

use super::Builder;
use crate::audit::{Decision, Trail};
use crate::caller::Caller;
use crate::failure::Error;
use crate::limits::Limits;
use crate::pace::Pace;
use crate::policy::Policy;
use crate::workspace::{Access, Workspace};

pub(crate) struct Rehearsal {
    pub policy: Policy,
    workspace: Workspace,
    limits: Limits,
}

impl Builder {
    pub(crate) fn rehearsal(self) -> Result<Rehearsal, Error> {
        let policy = self.compile_policy()?;
        let workspace = Workspace::open(&self.roots, &self.own_paths(policy.sources()))?;
        Ok(Rehearsal { policy, workspace, limits: self.limits })
    }
}

impl Rehearsal {
    /// Returns what `look` found, and the decisions that a server would have recorded.
    pub(crate) fn run<T>(
        &self,
        caller: &Caller,
        time: Timestamp,
        look: impl FnOnce(&Access) -> T,
    ) -> (T, Vec<Decision>) {
        let trail = Trail::new(None, caller, "", Default::default(), self.policy.digest());
        let (judge, pace) = (self.policy.judge(caller, time), Pace::new(Duration::MAX));
        let found = look(&self.workspace.access((&self.policy, &judge), &trail, &pace, &self.limits));
        (found, trail.into_decisions())
    }
}
