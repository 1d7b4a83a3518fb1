//! Turns a bearer token into an agent and its groups, or into a reason to refuse.

mod oidc;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use oidc::OidcSettings;

use crate::authz::tokens::{self, Status, Token, TokenStore, Watched};
use crate::base::caller::Caller;
use crate::base::failure::Error;

pub(super) struct Identity {
    pub agent: String,
    pub groups: Vec<String>,
    pub token_id: Option<String>,
}

/// A failed login. Nothing in it quotes the token.
pub(super) struct Denial {
    pub reason: &'static str,
    pub message: String,
    /// Whose token it is, if that is certain.
    pub agent: Option<String>,
}

impl Denial {
    /// The reason when the fault is the gateway's or the issuer's, not the caller's.
    pub(super) const UNAVAILABLE: &str = "login_unavailable";
    pub(super) const MISSING: &str = "missing_token";

    fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            agent: None,
        }
    }
}

pub(super) struct Logins {
    tokens: Watched,
    oidc: Option<Arc<oidc::Issuer>>,
    /// A caller without a token is served as `Agent::"anonymous"`.
    pub admits_anonymous: bool,
}

impl Logins {
    pub(super) fn new(state: &Path, oidc: Option<&OidcSettings>, admits_anonymous: bool) -> Result<Self, Error> {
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
            oidc: oidc.map(oidc::Issuer::new).transpose()?,
            admits_anonymous,
        })
    }

    pub(super) fn can_read_tokens(&self) -> bool {
        self.tokens().is_ok()
    }

    fn tokens(&self) -> Result<Arc<[Token]>, Denial> {
        let message = "The gateway cannot read its tokens. The operator must mend the state folder.";
        self.tokens
            .tokens()
            .ok_or_else(|| Denial::new(Denial::UNAVAILABLE, message))
    }

    pub(super) fn issuer(&self) -> Option<String> {
        self.oidc.as_ref().map(|issuer| issuer.name())
    }

    pub(super) async fn identify(&self, bearer: Option<&str>) -> Result<Identity, Denial> {
        match (bearer, &self.oidc) {
            (None, _) if self.admits_anonymous => Ok(Identity {
                agent: Caller::ANONYMOUS.into(),
                groups: Vec::new(),
                token_id: None,
            }),
            (None, _) => Err(Denial::new(
                Denial::MISSING,
                "Send a token in the header `Authorization: Bearer TOKEN`.",
            )),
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
                    token_id: Some(token.id().into()),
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

    /// Resolves once `bearer` no longer lets anyone in, so that its streams can end. An issuer's
    /// tokens are short-lived and renewed while a stream stays open, so they do not end one.
    pub(super) async fn withdrawn(&self, bearer: Option<&str>) {
        if bearer.is_some_and(|token| !tokens::is_ours(token)) {
            return std::future::pending().await;
        }
        while self.identify(bearer).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}
