//! Making, rotating and revoking tokens.

use jiff::Timestamp;

use super::Operator;
use crate::audit::OperatorAction;
use crate::authz::tokens::{Issued, Role, Rotation, TokenStore};
use crate::base::failure::Error;

impl Operator {
    pub(crate) fn tokens(&self) -> TokenStore {
        TokenStore::new(&self.state)
    }

    pub(crate) fn create_token(
        &self,
        agent: &str,
        groups: &[String],
        role: Role,
        expires: Option<Timestamp>,
    ) -> Result<Issued, Error> {
        self.tokens().create(agent, groups, role, expires, || {
            self.record(&OperatorAction::TokenCreate {
                agent: agent.into(),
                groups: groups.into(),
                expires,
                approver: role == Role::Approver,
            })
        })
    }

    /// Returns `None` if `agent` has no active token.
    pub(crate) fn rotate_token(
        &self,
        agent: &str,
        overlap_end: Timestamp,
        expires: Option<Timestamp>,
    ) -> Result<Option<Rotation>, Error> {
        self.tokens().rotate(agent, overlap_end, expires, |rotation| {
            let token = &rotation.issued.token;
            self.record(&OperatorAction::TokenRotate {
                agent: agent.into(),
                groups: token.groups.clone(),
                expires: token.expires,
                approver: token.role() == Role::Approver,
                old_expires: rotation.old_expires,
            })
        })
    }

    /// Returns whether `agent` had a token that was not yet revoked.
    pub(crate) fn revoke_token(&self, agent: &str) -> Result<bool, Error> {
        let is_revoked = self.tokens().revoke(agent)?;
        if is_revoked {
            self.record_afterwards(
                &OperatorAction::TokenRevoke { agent: agent.into() },
                "the token is revoked",
            )?;
        }
        Ok(is_revoked)
    }
}
