//! MCP over HTTP, as an axum router. Every request passes the same steps:
//!
//! Host and Origin (`guard`) -> who is calling, and within quota (`admit`) -> whose session
//! (`sessions`) -> the transport (`streamable` or `sse`) -> `transport::call`.
//!
//! The routes of a `console` pass the guard too, and then ask `admit` for an approver.

mod admit;
mod body;
mod console;
mod guard;
mod headers;
mod listen;
mod quota;
mod refusal;
mod resume;
mod sessionless;
mod sessions;
mod settings;
mod site;
mod sse;
mod status;
mod streamable;
mod tls;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;

pub(crate) use console::Approvers;
pub(crate) use listen::Listener;
pub use settings::Http;
pub(crate) use settings::HttpTransport;
pub(crate) use site::CheckedHttp;
pub(crate) use tls::TlsFiles;

use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::gateway::Gateway;
use guard::Origins;
use site::Site;

impl Gateway {
    /// Routes for `/mcp`, `/healthz`, `/readyz` and `/metrics`, to nest or merge in another router.
    ///
    /// Serve it `into_make_service_with_connect_info::<SocketAddr>()`, or the policy and the log
    /// will not know the caller's address. On shutdown, [`Gateway::close`] ends the open streams.
    pub fn router(&self, http: &Http) -> Result<Router, Error> {
        Ok(self.add_routes(CheckedHttp::new(http, &self.0.state_folder)?, Router::new()))
    }

    /// The router of the program's own server, which also answers unknown paths.
    pub(crate) fn whole_router(&self, http: CheckedHttp) -> Router {
        let hint = format!("Not found. MCP clients connect to {}.\n", http.transport.path());
        self.add_routes(http, Router::new().fallback((StatusCode::NOT_FOUND, hint)))
    }

    fn add_routes(&self, http: CheckedHttp, rest: Router) -> Router {
        if http.logins.admits_anonymous {
            tracing::warn!(
                "anyone who can reach this port is served as Agent::\"anonymous\". \
                 To tell callers apart, run `fsgate token create NAME` and drop --allow-anonymous."
            );
        }
        self.0.warn_of_policy_traps(&Caller {
            transport: http.transport.name(),
            ..Caller::on_stdio(Caller::ANONYMOUS.into(), Vec::new())
        });
        let site = Site::new(&self.0, http);
        let mcp = match site.http.transport {
            HttpTransport::Streamable => streamable::routes(&site),
            HttpTransport::Sse => sse::routes(&site),
        };
        let guarded = |routes: Router, origins| {
            routes.layer(from_fn_with_state((Arc::clone(&site), origins), admit::check_guard))
        };
        let for_agents = mcp.merge(status::routes(&site)).merge(rest).layer(guard::cors());
        let for_agents = guarded(for_agents, Origins::Allowed);
        match &site.http.console {
            Some(make) => guarded(make(Approvers(Arc::<Site>::clone(&site))), Origins::Own).merge(for_agents),
            None => for_agents,
        }
    }
}
