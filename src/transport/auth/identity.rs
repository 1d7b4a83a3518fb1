//! The outcome of a login: who is calling, or why they are refused.

use jiff::Timestamp;

use crate::authz::tokens::Role;

pub(crate) struct Identity {
    pub agent: String,
    pub groups: Vec<String>,
    pub role: Role,
    pub token_id: Option<String>,
    /// For a JWT, the first moment at which it is refused.
    pub jwt_expires: Option<Timestamp>,
}

/// A failed login. Nothing in it quotes the token.
pub(crate) struct Denial {
    pub reason: &'static str,
    pub message: String,
    /// Whose token it is, if that is certain.
    pub agent: Option<String>,
}

impl Denial {
    /// The reason when the fault is the gateway's or the issuer's, not the caller's.
    pub(crate) const UNAVAILABLE: &str = "login_unavailable";
    pub(crate) const MISSING: &str = "missing_token";

    pub(crate) fn missing() -> Self {
        Self::new(
            Self::MISSING,
            "Send a token in the header `Authorization: Bearer TOKEN`.",
        )
    }

    pub(super) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            agent: None,
        }
    }
}
