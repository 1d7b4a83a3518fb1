//! Making and revoking tokens.

use jiff::Timestamp;

use super::Operator;
use crate::audit::OperatorAction;
use crate::authz::tokens::{Token, TokenStore};
use crate::base::failure::Error;

impl Operator {
    pub(crate) fn tokens(&self) -> TokenStore {
        TokenStore::new(&self.state)
    }

    /// Returns the token's text, which is stored nowhere.
    pub(crate) fn create_token(
        &self,
        agent: &str,
        groups: &[String],
        expires: Option<Timestamp>,
    ) -> Result<(String, Token), Error> {
        self.tokens().create(agent, groups, expires, || {
            self.record(&OperatorAction::TokenCreate {
                agent: agent.into(),
                groups: groups.into(),
                expires,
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
