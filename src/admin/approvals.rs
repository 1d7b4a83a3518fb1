//! Approving and denying requests.

use std::io;

use jiff::Timestamp;

use super::Operator;
use crate::approval::{Request, Store};
use crate::audit::{Answer, AnsweredRequest, OperatorAction, Via};
use crate::base::failure::Error;

/// The call's own record has the rest.
const MAX_RECORDED_NEEDS: usize = 20;

pub(crate) enum Answering {
    Done(Box<Request>),
    /// It is used, expired or unknown.
    Gone,
    /// It cannot be approved, since the token that asked is revoked or has expired.
    TokenEnded,
}

impl Operator {
    pub(crate) fn approvals(&self) -> Store {
        Store::new(&self.state)
    }

    pub(crate) fn has_token_ended(&self, request: &Request) -> Result<bool, Error> {
        request
            .token_id
            .as_ref()
            .map_or(Ok(false), |id| Ok(!self.tokens().is_active(id)?))
    }

    /// A request that changes gets a new id, so what is answered is what was `shown`.
    pub(crate) fn answer(&self, shown: &Request, approves: bool) -> Result<Answering, Error> {
        if approves && self.has_token_ended(shown)? {
            return Ok(Answering::TokenEnded);
        }
        let needs = shown.asked.needs.iter().take(MAX_RECORDED_NEEDS);
        let needs = needs
            .map(|need| format!("{} {}", need.action.name(), need.resource))
            .collect();
        let answered = AnsweredRequest {
            request: shown.approval.id.clone(),
            agent: shown.agent.clone(),
            tool: shown.tool.clone(),
            needs,
        };
        let act = if approves {
            OperatorAction::Approve(answered)
        } else {
            OperatorAction::Deny(answered)
        };
        let announce = || {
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
        };
        let request = store.answer(&shown.approval.id, approves, answer, announce);
        let request = request.map_err(|error| error.downcast().unwrap_or_else(|error| store.unusable(&error)))?;
        let Some(request) = request else {
            return Ok(Answering::Gone);
        };
        if !approves {
            self.record_afterwards(&act, "the request is denied")?;
        }
        Ok(Answering::Done(request.into()))
    }
}
