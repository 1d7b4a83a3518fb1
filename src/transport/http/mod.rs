//! MCP over HTTP, as an axum router. Every request passes the same steps:
//!
//! Host and Origin (`guard`) -> who is calling, and within quota (`admit`) -> whose session
//! (`sessions`) -> the transport (`streamable` or `sse`) -> the way of a call.

mod admit;
mod calls;
mod guard;
mod listen;
mod queue;
mod quota;
mod refusal;
mod sessions;
mod sse;
mod status;
mod streamable;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use ipnet::IpNet;

pub(crate) use listen::{Listener, TlsFiles};

use super::auth::{Logins, OidcSettings};
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::gateway::{Core, Gateway};

/// How a [`Gateway::router`] meets its callers. Each method does what the flag of that name does.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Http {
    pub(crate) flavour: Flavour,
    pub(crate) origins: Vec<String>,
    pub(crate) allowed_hosts: Vec<String>,
    pub(crate) trusted_proxies: Vec<IpNet>,
    pub(crate) allow_anonymous: bool,
    pub(crate) oidc: Option<OidcSettings>,
    pub(crate) stateless: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Flavour {
    #[default]
    Streamable,
    Sse,
}

impl Flavour {
    /// As policies and the log spell it.
    fn name(self) -> &'static str {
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
        });
        self
    }

    /// Keeps no sessions, so that any replica can answer any request.
    pub fn stateless(mut self, stateless: bool) -> Self {
        self.stateless = stateless;
        self
    }
}

/// HTTP settings that have been checked, with the means to log in.
pub(crate) struct Entrance {
    flavour: Flavour,
    stateless: bool,
    guard: guard::Guard,
    logins: Logins,
}

impl Entrance {
    pub(crate) fn new(http: &Http, state: &std::path::Path) -> Result<Self, Error> {
        if http.stateless && http.flavour == Flavour::Sse {
            return Err(Error::new(
                "SSE cannot be --stateless: its stream is a session. Use --transport http.",
            ));
        }
        let guard = guard::Guard::new(http)?;
        let logins = Logins::new(state, http.oidc.as_ref(), http.allow_anonymous)?;
        Ok(Self {
            flavour: http.flavour,
            stateless: http.stateless,
            guard,
            logins,
        })
    }
}

/// What every route shares.
struct Site {
    core: Arc<Core>,
    entrance: Entrance,
    quotas: quota::Quotas,
    refusals: refusal::Ledger,
}

impl Gateway {
    /// Routes for `/mcp`, `/healthz`, `/readyz` and `/metrics`, to nest or merge in another router.
    ///
    /// Serve it `into_make_service_with_connect_info::<SocketAddr>()`, or the policy and the log
    /// will not know the caller's address. On shutdown, [`Gateway::close`] ends the open streams.
    pub fn router(&self, http: &Http) -> Result<Router, Error> {
        Ok(self.router_behind(Entrance::new(http, &self.0.state_folder)?, Router::new()))
    }

    /// The whole of a server, rather than a part of someone else's.
    pub(crate) fn whole_router(&self, entrance: Entrance) -> Router {
        let hint = format!("Not found. MCP clients connect to {}.\n", entrance.flavour.path());
        self.router_behind(entrance, Router::new().fallback((StatusCode::NOT_FOUND, hint)))
    }

    fn router_behind(&self, entrance: Entrance, rest: Router) -> Router {
        let core = Arc::clone(&self.0);
        let flavour = entrance.flavour;
        if entrance.logins.admits_anonymous {
            tracing::warn!(
                "anyone who can reach this port is served as Agent::\"anonymous\". \
                 To tell callers apart, run `fsgate token create NAME` and drop --allow-anonymous."
            );
        }
        let transport = flavour.name();
        core.warn_of_policy_traps(&Caller {
            transport,
            ..Caller::on_stdio(Caller::ANONYMOUS.into(), Vec::new())
        });
        let quotas = quota::Quotas::new(&core.limits);
        let site = Arc::new(Site {
            core,
            entrance,
            quotas,
            refusals: refusal::Ledger::default(),
        });
        let mcp = match flavour {
            Flavour::Streamable => streamable::routes(&site),
            Flavour::Sse => sse::routes(&site),
        };
        mcp.merge(status::routes(&site))
            .merge(rest)
            .layer(guard::cors())
            .layer(from_fn_with_state(Arc::clone(&site), guard::check))
    }
}
