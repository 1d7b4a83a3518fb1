//! Seeing what agents are running, and freezing and thawing them.

use std::time::{Duration, Instant};

use super::Operator;
use crate::audit::OperatorAction;
use crate::authz::freezes::{Freeze, FreezeStore, REREAD_AFTER};
use crate::base::failure::Error;
use crate::gateway::Running;
use crate::workspace::await_commits;

/// How long a freeze waits for a commit that was past its last check.
const COMMIT_TIME: Duration = Duration::from_secs(30);

impl Operator {
    /// Of all live servers on the state folder, as of at most 0.2 s ago.
    pub(crate) fn running(&self) -> Result<Running, Error> {
        Running::of_all_servers(&self.state).map_err(|error| {
            Error::new(format!(
                "cannot see what is running in {}: {error}. Run this as the server's user, with its --state-dir.",
                self.state.display()
            ))
        })
    }

    pub(crate) fn frozen(&self) -> Result<Vec<Freeze>, Error> {
        FreezeStore::new(&self.state).in_force()
    }

    pub(crate) fn are_all_frozen(&self) -> Result<bool, Error> {
        Ok(self.frozen()?.iter().any(|freeze| freeze.agent.is_none()))
    }

    /// Freezes `agent`, or every agent. Blocks until every server refuses their calls, and none of their commits is
    /// under way.
    pub(crate) fn freeze(&self, agent: Option<&str>) -> Result<(), Error> {
        FreezeStore::new(&self.state).freeze(agent, &self.name)?;
        let stored = Instant::now();
        let act = OperatorAction::Freeze {
            agent: agent.map(Into::into),
        };
        let recorded = self.record_afterwards(&act, "the freeze is in force");
        let unsettled = match await_commits(&self.state, agent, COMMIT_TIME) {
            Ok(true) => None,
            Ok(false) => Some(format!("one has not ended after {} s", COMMIT_TIME.as_secs())),
            Err(error) => Some(format!("the journal cannot be read: {error}")),
        };
        std::thread::sleep(REREAD_AFTER.saturating_sub(stored.elapsed()));
        let Some(cause) = unsettled else { return recorded };
        let also = recorded.err().map(|error| format!(" Also, {error}"));
        Err(Error::new(format!(
            "the freeze is in force, but a commit that began before it may still finish, as {cause}. Freeze again to \
             wait for it.{}",
            also.unwrap_or_default()
        )))
    }

    /// Ends the freeze of `agent`, or with `None` every freeze. Returns whether there was one. A freeze of all agents
    /// goes on covering an agent that is thawed by name.
    pub(crate) fn thaw(&self, agent: Option<&str>) -> Result<bool, Error> {
        FreezeStore::new(&self.state).thaw(agent, || {
            self.record(&OperatorAction::Thaw {
                agent: agent.map(Into::into),
            })
        })
    }
}
