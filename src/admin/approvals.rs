//! Approving and denying requests, and ending the approvals that were remembered.

use std::collections::BTreeMap;
use std::io;

use jiff::Timestamp;

use super::Operator;
use crate::approval::{Remembered, Request, Store};
use crate::audit::{Answer, AnsweredRequest, OperatorAction, StandingApproval, Via};
use crate::base::failure::Error;

/// How many of a request's needs the record of its answer names. The record of the call names them all.
const MAX_RECORDED_NEEDS: usize = 20;

pub(crate) enum AnswerOutcome {
    Done(Box<Request>),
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

    /// The answer covers exactly what was `shown`, because a request that changes gets a new id.
    pub(crate) fn answer(
        &self,
        shown: &Request,
        approves: bool,
        remembered_until: Option<Timestamp>,
    ) -> Result<AnswerOutcome, Error> {
        if approves && self.has_token_ended(shown)? {
            return Ok(AnswerOutcome::TokenEnded);
        }
        let needs = shown.asked.needs.iter().take(MAX_RECORDED_NEEDS);
        let scopes = remembered_until.iter().flat_map(|_| shown.to_remember());
        let answered = AnsweredRequest {
            request: shown.approval.id.clone(),
            agent: shown.agent.clone(),
            tool: shown.tool.clone(),
            needs: needs.map(|need| need.describe()).collect(),
            remembered: scopes.map(ToString::to_string).collect(),
            remembered_until,
        };
        let act = if approves {
            OperatorAction::Approve(answered)
        } else {
            OperatorAction::Deny(answered)
        };
        let record_first = || {
            if approves {
                self.record(&act).map_err(io::Error::other)
            } else {
                Ok(())
            }
        };

        let store = self.approvals();
        let answer = Answer {
            by: self.name.clone(),
            via: Via::Cli,
            time: Timestamp::now(),
            remembered_until,
        };
        let request = store.answer(&shown.approval.id, approves, answer, record_first);
        let request = request.map_err(|error| error.downcast().unwrap_or_else(|error| store.unusable(&error)))?;
        let Some(request) = request else {
            return Ok(AnswerOutcome::Gone);
        };
        if !approves {
            self.record_afterwards(&act, "the request is denied")?;
        }
        Ok(AnswerOutcome::Done(request.into()))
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
