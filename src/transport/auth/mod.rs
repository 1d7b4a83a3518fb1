//! Turns a bearer token into an agent and its groups, or into a reason to refuse.

mod oidc;
mod tokens;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use oidc::OidcSettings;
pub(crate) use tokens::{Status, Token, TokenStore};

use crate::caller::Caller;
use crate::failure::Error;

pub(super) struct Identity {
    pub agent: String,
    pub groups: Vec<String>,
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
        Self { reason, message: message.into(), agent: None }
    }
}

/// When a caller without a token is served as `Agent::"anonymous"`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Anonymous {
    #[default]
    Never,
    /// While there is no issuer and no token was ever made.
    UntilSetUp,
    Always,
}

pub(super) struct Logins {
    tokens: tokens::Watched,
    oidc: Option<Arc<oidc::Issuer>>,
    anonymous: Anonymous,
}

impl Logins {
    pub(super) fn new(state: &Path, oidc: Option<&OidcSettings>, anonymous: Anonymous) -> Result<Self, Error> {
        let tokens = tokens::Watched::new(TokenStore::new(state))?;
        let logins = Self { tokens, oidc: oidc.map(oidc::Issuer::new).transpose()?, anonymous };
        if anonymous == Anonymous::Never && !logins.is_set_up() {
            return Err(Error::new(
                "beyond loopback, callers must authenticate, and there is no way to yet. Make a token with \
                 `fsgate token create NAME`, name an --oidc-issuer, or let anyone in with --allow-anonymous.",
            ));
        }
        Ok(logins)
    }

    fn is_set_up(&self) -> bool {
        self.oidc.is_some() || self.tokens.ever_made()
    }

    pub(super) fn admits_anonymous(&self) -> bool {
        self.anonymous == Anonymous::Always || (self.anonymous == Anonymous::UntilSetUp && !self.is_set_up())
    }

    pub(super) fn can_read_tokens(&self) -> bool {
        self.tokens.has_name("").is_ok()
    }

    pub(super) fn issuer(&self) -> Option<String> {
        self.oidc.as_ref().map(|issuer| issuer.name())
    }

    pub(super) async fn identify(&self, bearer: Option<&str>) -> Result<Identity, Denial> {
        match (bearer, &self.oidc) {
            (None, _) if self.admits_anonymous() => {
                Ok(Identity { agent: Caller::ANONYMOUS.into(), groups: Vec::new() })
            }
            (None, _) => Err(Denial::new(Denial::MISSING, "Send a token in the header `Authorization: Bearer TOKEN`.")),
            (Some(""), _) => Err(Denial::new("unknown_token", "Send one header `Authorization: Bearer TOKEN`.")),
            (Some(token), Some(issuer)) if !tokens::is_ours(token) => {
                let identity = issuer.identify(token).await?;
                if tokens::is_reserved(&identity.agent) || self.tokens.has_name(&identity.agent)? {
                    let message = "The token's subject is a name that the gateway keeps for another caller.";
                    return Err(Denial::new("reserved_subject", message));
                }
                Ok(identity)
            }
            (Some(token), _) => self.tokens.identify(token),
        }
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
