//! The console on a port of the loopback, with no gateway around it.

use std::net::Ipv4Addr;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use tokio::net::TcpListener;

use super::door::{Door, Link};
use super::routes::router;
use crate::base::failure::Error;
use crate::gateway::Builder;

pub(crate) struct LocalConsole {
    listener: TcpListener,
    router: Router,
    /// It logs in once. The secret follows a `#`, so no request carries it.
    pub link: String,
}

impl LocalConsole {
    /// Port 0 is any free one.
    pub(crate) async fn bind(gateway: Builder, port: u16) -> Result<Self, Error> {
        let cannot_listen =
            |error| Error::new(format!("cannot listen on port {port}: {error}. Choose another --port."));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;
        let (link, code) = Link::new();
        let router = router(gateway, Door::Link(link)).route("/", get(async || Redirect::temporary("console/")));
        Ok(Self {
            listener,
            router: router.layer(from_fn(require_own_page)),
            link: format!("http://{address}/console/#login={code}"),
        })
    }

    pub(crate) async fn serve(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        tokio::select! {
            () = stop => Ok(()),
            served = axum::serve(self.listener, self.router) => {
                served.map_err(|error| Error::new(format!("cannot serve the console: {error}")))
            }
        }
    }
}

/// Not another site's page, nor a name that merely resolves to the loopback. Any port will do, as behind `ssh -L`.
fn is_from_own_page(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).unwrap_or_default();
    let name = host.rsplit_once(':').map_or(host, |(name, _)| name);
    let is_own_origin = text(header::ORIGIN).is_none_or(|origin| origin.strip_prefix("http://") == Some(host));
    ["127.0.0.1", "localhost"].contains(&name) && is_own_origin
}

async fn require_own_page(request: Request, next: Next) -> Response {
    if !is_from_own_page(request.headers()) {
        return (
            StatusCode::FORBIDDEN,
            "The console answers only its own page, at 127.0.0.1.",
        )
            .into_response();
    }
    next.run(request).await
}
