//! The HTTP settings as the library's user or the command line gives them, before they are checked.

use std::fmt;

use ipnet::IpNet;

use super::console::MakeConsole;
use crate::transport::auth::OidcSettings;

/// How a [`Gateway::router`](crate::Gateway::router) meets its callers. Each method does what the flag of that name does.
#[derive(Clone, Default)]
#[must_use]
pub struct Http {
    pub(crate) transport: HttpTransport,
    pub(crate) origins: Vec<String>,
    pub(crate) allowed_hosts: Vec<String>,
    pub(crate) trusted_proxies: Vec<IpNet>,
    pub(crate) allow_anonymous: bool,
    pub(crate) oidc: Option<OidcSettings>,
    pub(crate) oidc_scopes: Vec<String>,
    pub(crate) stateless: bool,
    pub(crate) console: Option<MakeConsole>,
}

impl fmt::Debug for Http {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("Http")
            .field("transport", &self.transport)
            .field("origins", &self.origins)
            .field("allowed_hosts", &self.allowed_hosts)
            .field("trusted_proxies", &self.trusted_proxies)
            .field("allow_anonymous", &self.allow_anonymous)
            .field("oidc", &self.oidc)
            .field("oidc_scopes", &self.oidc_scopes)
            .field("stateless", &self.stateless)
            .field("console", &self.console.is_some())
            .finish()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum HttpTransport {
    #[default]
    Streamable,
    Sse,
}

impl HttpTransport {
    /// As policies and the log spell it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Streamable => "http",
            Self::Sse => "sse",
        }
    }

    /// Where clients connect.
    pub(crate) fn path(self) -> &'static str {
        match self {
            Self::Streamable => "/mcp",
            Self::Sse => "/sse",
        }
    }
}

impl Http {
    /// Callers need a token from the state folder, and must reach the server as `localhost`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets pages from this origin call, or from any with `*`.
    pub fn origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Adds a name that callers reach the server by.
    pub fn allowed_host(mut self, host: impl Into<String>) -> Self {
        self.allowed_hosts.push(host.into());
        self
    }

    /// Serves callers without a token as `Agent::"anonymous"`.
    pub fn allow_anonymous(mut self, allow: bool) -> Self {
        self.allow_anonymous = allow;
        self
    }

    /// Accepts this issuer's JWT access tokens for this audience, with groups from the named claim.
    pub fn oidc(mut self, issuer: &str, audience: &str, groups_claim: &str) -> Self {
        self.oidc = Some(OidcSettings {
            issuer: issuer.into(),
            audience: audience.into(),
            groups_claim: groups_claim.into(),
            approver_groups: Vec::new(),
        });
        self
    }

    /// Adds a scope that clients should ask the issuer for.
    pub fn oidc_scope(mut self, scope: impl Into<String>) -> Self {
        self.oidc_scopes.push(scope.into());
        self
    }

    /// Keeps no sessions, so that any replica can answer any request.
    pub fn stateless(mut self, stateless: bool) -> Self {
        self.stateless = stateless;
        self
    }
}
