//! Approving and denying requests, and ending the approvals that were remembered.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;

use super::Operator;
use crate::approval::{Remembered, Request, Store};
use crate::audit::{Answer, AnsweredRequest, Approval, OperatorAction, StandingApproval, Status, Via};
use crate::base::failure::Error;
use crate::base::folding::fold;

/// How many of a request's needs the record of its answer names. The record of the call names them all.
const MAX_RECORDED_NEEDS: usize = 20;
const MAX_REASON_CHARACTERS: usize = 500;

pub(crate) enum Reply {
    Approve { remembered_until: Option<Timestamp> },
    Deny { reason: Option<String> },
}

pub(crate) enum AnswerOutcome {
    Done(Box<Request>),
    /// Someone else's answer came first.
    Answered(Box<Approval>),
    /// Nobody approves what they have asked for themselves.
    OwnRequest,
    /// The request is used, expired or unknown.
    Gone,
    /// The request cannot be approved, since the token that asked is revoked or has expired.
    TokenEnded,
}

impl Operator {
    pub(crate) fn approvals(&self) -> Store {
        Store::new(&self.state, Vec::new())
    }

    /// The open requests of all agents, or of one. A file that cannot be read is skipped with a warning.
    pub(crate) fn open_requests(&self, agent: Option<&str>) -> Result<Vec<Request>, Error> {
        let store = self.approvals();
        let (mut requests, problems) = store.list().map_err(|error| store.unusable(&error))?;
        for problem in problems {
            tracing::warn!("passing over a file in {}: {problem}", store.folder.display());
        }
        requests.retain(|request| agent.is_none_or(|agent| request.agent == agent));
        Ok(requests)
    }

    pub(crate) fn has_token_ended(&self, request: &Request) -> Result<bool, Error> {
        request
            .token_id
            .as_ref()
            .map_or(Ok(false), |id| Ok(!self.tokens().is_active(id)?))
    }

    /// Whether an approver is the agent that made `request`. Whoever has a shell on the server is nobody's agent.
    pub(crate) fn has_asked(&self, request: &Request) -> bool {
        self.is_approver && fold(&self.name) == fold(&request.agent)
    }

    /// The answer covers exactly what was `shown`, because a request that changes gets a new id. At a terminal it can
    /// replace an earlier answer, which the person has been shown. In the console the first one stands.
    pub(crate) fn answer(&self, shown: &Request, reply: Reply) -> Result<AnswerOutcome, Error> {
        let (approves, remembered_until, reason) = match reply {
            Reply::Approve { .. } if self.has_asked(shown) => return Ok(AnswerOutcome::OwnRequest),
            Reply::Approve { .. } if self.has_token_ended(shown)? => return Ok(AnswerOutcome::TokenEnded),
            Reply::Approve {
                remembered_until: Some(_),
            } if shown.to_remember().is_empty() => {
                return Err(Error::new(
                    "nothing in this request can be remembered, so it was left as it was. Approve it without --remember.",
                ));
            }
            Reply::Approve { remembered_until } => (true, remembered_until, None),
            Reply::Deny { reason } => (
                false,
                None,
                reason.map(|text| format!("{text:.MAX_REASON_CHARACTERS$}")),
            ),
        };
        let needs = shown.asked.needs.iter().take(MAX_RECORDED_NEEDS);
        let scopes = remembered_until.iter().flat_map(|_| shown.to_remember());
        let answered = AnsweredRequest {
            request: shown.approval.id.clone(),
            agent: shown.agent.clone(),
            tool: shown.tool.clone(),
            needs: needs.map(|need| need.describe()).collect(),
            remembered: scopes.map(ToString::to_string).collect(),
            remembered_until,
            reason: reason.clone(),
        };
        let act = if approves {
            OperatorAction::Approve(answered)
        } else {
            OperatorAction::Deny(answered)
        };
        let mut is_late = false;
        let accept = |stored: &Request| {
            is_late = matches!(self.via, Via::Console) && !matches!(stored.approval.status, Status::Pending);
            if approves && !is_late {
                self.record(&act).map_err(io::Error::other)?;
            }
            Ok(!is_late)
        };

        let store = self.approvals();
        let answer = Answer {
            by: self.name.clone(),
            via: self.via,
            time: Timestamp::now(),
            remembered_until,
            reason,
        };
        let request = store.answer(&shown.approval.id, approves, answer, accept);
        match request.map_err(|error| error.downcast().unwrap_or_else(|error| store.unusable(&error)))? {
            None => Ok(AnswerOutcome::Gone),
            Some(request) if is_late => Ok(AnswerOutcome::Answered(request.approval.into())),
            Some(request) => {
                if !approves {
                    self.record_afterwards(&act, "the request is denied")?;
                }
                Ok(AnswerOutcome::Done(request.into()))
            }
        }
    }

    /// The standing approvals of all agents, or of one.
    pub(crate) fn remembered(&self, agent: Option<&str>) -> Result<Vec<Remembered>, Error> {
        let mut all = self
            .approvals()
            .standing
            .list()
            .map_err(|error| Error::new(format!("{error}.")))?;
        all.retain(|one| agent.is_none_or(|agent| one.agent == agent));
        Ok(all)
    }

    /// Returns those that it ended. They end even if that cannot be recorded.
    pub(crate) fn forget(&self, is_chosen: impl Fn(&Remembered) -> bool) -> Result<Vec<Remembered>, Error> {
        let ended = self.approvals().standing.forget(is_chosen);
        let ended = ended.map_err(|error| Error::new(format!("{error}.")))?;
        let mut by_agent = BTreeMap::<String, Vec<StandingApproval>>::new();
        for one in &ended {
            by_agent.entry(one.agent.clone()).or_default().push(StandingApproval {
                id: Some(one.id.clone()),
                scope: one.scope.to_string(),
            });
        }
        for (agent, approvals) in by_agent {
            self.record_afterwards(
                &OperatorAction::Forget { agent, approvals },
                "the approvals are forgotten",
            )?;
        }
        Ok(ended)
    }
}
