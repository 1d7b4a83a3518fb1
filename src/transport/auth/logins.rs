//! Turns a bearer token into an agent and its groups, or into a reason to refuse.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::identity::{Denial, Identity};
use super::oidc::{Issuer, OidcSettings};
use crate::authz::tokens::{self, Role, Status, Token, TokenStore, Watched};
use crate::base::caller::Caller;
use crate::base::failure::Error;

/// How often an open stream checks that its token is still valid.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Logins {
    tokens: Watched,
    oidc: Option<Arc<Issuer>>,
    /// A caller without a token is served as `Agent::"anonymous"`.
    pub admits_anonymous: bool,
}

impl Logins {
    pub(crate) fn new(state: &Path, oidc: Option<&OidcSettings>, admits_anonymous: bool) -> Result<Self, Error> {
        let store = TokenStore::new(state);
        if store.list()?.is_empty() && oidc.is_none() && !admits_anonymous {
            return Err(Error::new(format!(
                "callers must have a name, and there is no token in {}. Make one with \
                 `fsgate token create NAME`, name an --oidc-issuer, or let anyone in with --allow-anonymous.",
                state.display()
            )));
        }
        Ok(Self {
            tokens: Watched::new(store),
            oidc: oidc.map(Issuer::new).transpose()?,
            admits_anonymous,
        })
    }

    pub(crate) fn can_read_tokens(&self) -> bool {
        self.tokens().is_ok()
    }

    fn tokens(&self) -> Result<Arc<[Token]>, Denial> {
        let message = "The gateway cannot read its tokens. The operator must mend the state folder.";
        self.tokens
            .tokens()
            .ok_or_else(|| Denial::new(Denial::UNAVAILABLE, message))
    }

    pub(crate) fn issuer(&self) -> Option<String> {
        self.oidc.as_ref().map(|issuer| issuer.name())
    }

    pub(crate) async fn identify(&self, bearer: Option<&str>) -> Result<Identity, Denial> {
        match (bearer, &self.oidc) {
            (None, _) if self.admits_anonymous => Ok(Identity {
                agent: Caller::ANONYMOUS.into(),
                groups: Vec::new(),
                role: Role::Agent,
                token_id: None,
                jwt_expires: None,
            }),
            (None, _) => Err(Denial::missing()),
            (Some(""), _) => Err(Denial::new(
                "unknown_token",
                "Send one header `Authorization: Bearer TOKEN`.",
            )),
            (Some(token), Some(issuer)) if !tokens::is_ours(token) => {
                let identity = issuer.identify(token).await?;
                let is_taken = self
                    .tokens()?
                    .iter()
                    .any(|token| token.name.eq_ignore_ascii_case(&identity.agent));
                if is_taken || tokens::is_reserved(&identity.agent) {
                    let message = "The token's subject is a name that the gateway keeps for another caller.";
                    return Err(Denial::new("reserved_subject", message));
                }
                Ok(identity)
            }
            (Some(token), _) => self.identify_own(token),
        }
    }

    fn identify_own(&self, text: &str) -> Result<Identity, Denial> {
        let tokens = self.tokens()?;
        let unknown = || {
            Denial::new(
                "unknown_token",
                "The gateway does not know this token. Ask the operator for one.",
            )
        };
        let token = tokens::find(&tokens, text).ok_or_else(unknown)?;
        let agent = token.name.clone();
        let (reason, message) = match token.status() {
            Status::Active => {
                return Ok(Identity {
                    agent,
                    groups: token.groups.clone(),
                    role: token.role(),
                    token_id: Some(token.id().into()),
                    jwt_expires: None,
                });
            }
            Status::Expired => (
                "expired_token",
                "The token has expired. Ask the operator for a new one.",
            ),
            Status::Revoked => (
                "revoked_token",
                "The token was revoked. Ask the operator for a new one.",
            ),
        };
        Err(Denial {
            agent: Some(agent),
            ..Denial::new(reason, message)
        })
    }

    /// Resolves once `bearer` no longer lets anyone in, so that its streams can end. A JWT is not verified again: it lasts
    /// until `jwt_expires`, even if the issuer is down by then.
    pub(crate) async fn until_invalid(&self, bearer: Option<&str>, jwt_expires: Option<Timestamp>) {
        if bearer.is_some_and(|token| !tokens::is_ours(token)) {
            return until_expired(jwt_expires).await;
        }
        while self.identify(bearer).await.is_ok() {
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }
}

/// Resolves at `expires`, or never. It reads the clock again and again, since a timer stands still while the host sleeps.
pub(crate) async fn until_expired(expires: Option<Timestamp>) {
    let Some(expires) = expires else {
        return std::future::pending().await;
    };
    while let Ok(left) = Duration::try_from(expires.duration_since(Timestamp::now())) {
        tokio::time::sleep(left.min(CHECK_INTERVAL)).await;
    }
}
