//! The outcome of a login: who is calling, or why they are refused.

pub(crate) struct Identity {
    pub agent: String,
    pub groups: Vec<String>,
    pub token_id: Option<String>,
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

    pub(super) fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            agent: None,
        }
    }
}
