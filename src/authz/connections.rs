//! Decides the connections of a running command. Nobody can be asked by then, so what lacks an approval is refused.

use std::path::PathBuf;

use super::authorizer::Authorizer;
use super::proof::not_authorized;
use super::unreachable::require_reachable;
use crate::approval::{Leave, Scope};
use crate::audit::{Decision, Traffic};
use crate::base::failure::Failure;
use crate::policy::{Action, CommandLine, Connection, Verdict};

/// The proof that one connection, or one request with a credential, may go ahead.
#[must_use]
#[derive(Clone)]
pub(crate) struct Admission {
    traffic: Traffic,
    decisions: Vec<Decision>,
    /// What a standing approval must go on covering.
    standing: Option<Scope>,
}

/// A connection that did not go through.
pub(crate) struct Rejection {
    pub traffic: Traffic,
    pub message: String,
}

impl Admission {
    pub(crate) fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.traffic.connection
    }

    /// It was allowed, and then failed for this cause.
    pub(crate) fn failed(&self, reason: &str, message: String) -> Box<Rejection> {
        Box::new(Rejection {
            traffic: Traffic {
                failure: Some(reason.into()),
                ..self.traffic.clone()
            },
            message,
        })
    }

    /// No policy allows what it turned out to be.
    pub(crate) fn denied(&self, failure: Failure) -> Box<Rejection> {
        denied(self.connection().clone(), failure)
    }
}

fn denied(connection: Connection, failure: Failure) -> Box<Rejection> {
    Box::new(Rejection {
        traffic: Traffic {
            failure: Some(failure.reason.into()),
            ..Traffic::new(connection, Verdict::Deny)
        },
        message: failure.message,
    })
}

impl Authorizer<'_> {
    /// `names` are those of the command's working folder.
    pub(crate) fn admit(
        &self,
        line: &CommandLine,
        names: &[PathBuf],
        connection: Connection,
    ) -> Result<Admission, Box<Rejection>> {
        require_reachable(&connection).map_err(|failure| denied(connection.clone(), failure))?;
        let decider = self.decider.for_connection(&connection);
        let mut admission = None::<Admission>;
        for command in names.iter().flat_map(|name| decider.commands(line, name)) {
            let ruling = decider.enforced.decide_resource(Action::Connect, &command);
            decider.compare_with_trial(Action::Connect, command.clone(), &ruling);
            let mut decision = Decision::new(Action::Connect, command, &ruling);
            let mut traffic = Traffic {
                rules: decision.rules.clone(),
                ..Traffic::new(connection.clone(), ruling.verdict)
            };
            let leave = (ruling.verdict == Verdict::Approval).then(|| self.approvals.leave(&connection, &ruling));
            let mut standing = None;
            match leave.flatten() {
                Some(Leave::Standing(approval)) => {
                    decision.standing = Some(approval.clone().into());
                    traffic.standing = Some(approval);
                    standing = Some(Scope::of_connection(&connection));
                }
                Some(Leave::ForThisCall) => {}
                None if ruling.allows() => {}
                None => {
                    let Failure { reason, message, .. } = ruling.refusal(Action::Connect, &connection.to_string());
                    traffic.failure = Some(reason.into());
                    return Err(Box::new(Rejection { traffic, message }));
                }
            }
            let so_far = admission.get_or_insert_with(|| Admission {
                traffic: traffic.clone(),
                decisions: Vec::new(),
                standing: None,
            });
            if traffic.verdict > so_far.traffic.verdict || standing.is_some() {
                so_far.traffic = traffic;
                so_far.standing = standing;
            }
            so_far.decisions.push(decision);
        }
        let admission = admission.ok_or_else(|| denied(connection, not_authorized()))?;
        self.require_still_admitted(&admission).map(|()| admission)
    }

    /// Fails once its standing approval has ended, or a stricter policy is in force.
    pub(crate) fn require_still_admitted(&self, admission: &Admission) -> Result<(), Box<Rejection>> {
        let is_forgotten = admission
            .standing
            .iter()
            .any(|scope| !self.approvals.still_stands(scope));
        let cause = match is_forgotten {
            true => "its approval has ended",
            false if admission.decisions.iter().all(|made| self.still_holds(made)) => return Ok(()),
            false => "the policy has changed",
        };
        let message = format!("{} was cut off, as {cause}.", admission.connection());
        Err(admission.failed("access_withdrawn", message))
    }
}
