//! Speaks HTTP with a command: takes its requests, for the proxy or inside a tunnel, and passes each on to its host.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;

use axum::body::Body;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, try_join};
use hyper::client::conn::http1::SendRequest;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::{self, OnUpgrade};
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;

use super::connected::Connected;
use super::gate::{Gate, InUse, Refused, Route};
use super::inside::is_inside;
use super::messages::{Target, address, host_of, malformed, pass_back, refusal};
use super::signing;
use super::stream::{Stream, splice, upgraded};
use super::upstream::speak_http;
use crate::base::hosts::{HTTP_PORT, HTTPS_PORT, Hosts};

/// A CONNECT that was granted.
pub(super) struct Tunnel {
    pub client: OnUpgrade,
    pub route: Route,
    pub upstream: Connected,
}

/// What the connection becomes after its last request.
enum Afterwards {
    Tunnel(Box<Tunnel>),
    /// Its bytes need no further look.
    Splice(OnUpgrade, BoxFuture<'static, io::Result<Stream>>),
}

/// Where requests go.
pub(super) struct Destination {
    route: Route,
    is_tls: bool,
    unused: Option<Connected>,
    sender: Option<SendRequest<Body>>,
}

impl Destination {
    pub(super) fn new(route: Route, is_tls: bool, unused: Option<Connected>) -> Self {
        Self {
            route,
            is_tls,
            unused,
            sender: None,
        }
    }
}

/// One connection of a command.
pub(super) struct Relay<'r, 'a> {
    gate: &'r Gate<'a>,
    in_use: &'r InUse,
    /// Its requests go to the tunnel's host, whatever they name.
    is_in_tunnel: bool,
    destination: RefCell<Option<Destination>>,
    afterwards: RefCell<Option<Afterwards>>,
}

impl<'r, 'a> Relay<'r, 'a> {
    pub(super) fn new(gate: &'r Gate<'a>, in_use: &'r InUse, in_tunnel: Option<Destination>) -> Self {
        Self {
            gate,
            in_use,
            is_in_tunnel: in_tunnel.is_some(),
            destination: in_tunnel.into(),
            afterwards: RefCell::default(),
        }
    }

    /// Returns when the connection ends, or becomes a tunnel.
    pub(super) async fn serve(self, client: Stream) -> io::Result<Option<Box<Tunnel>>> {
        let relay = &self;
        let service = service_fn(|request: Request<_>| async move {
            let answer = relay.answer(request.map(Body::new)).await;
            Ok::<_, Infallible>(answer.map_or_else(refusal, pass_back))
        });
        let mut builder = http1::Builder::new();
        builder.preserve_header_case(true).auto_date_header(false);
        let connection = builder.serve_connection(TokioIo::new(client), service);
        connection.with_upgrades().await.map_err(io::Error::other)?;
        match self.afterwards.take() {
            Some(Afterwards::Tunnel(tunnel)) => Ok(Some(tunnel)),
            Some(Afterwards::Splice(client, far)) => {
                let (client, far) = try_join(upgraded(client), far).await?;
                splice(client, far, &self.gate.ended).await.map(|()| None)
            }
            None => Ok(None),
        }
    }

    async fn answer(&self, request: Request<Body>) -> Result<Response<Body>, Refused> {
        let is_connect = request.method() == Method::CONNECT;
        let last = self.destination.take();
        if self.is_in_tunnel {
            let destination = last.filter(|_| !is_connect);
            return self
                .forward(
                    destination.ok_or_else(|| malformed("a tunnel cannot hold another"))?,
                    request,
                )
                .await;
        }
        let is_tls = match request.uri().scheme_str() {
            Some("http") => false,
            Some("https") => true,
            _ if is_connect => true,
            _ => return Err(malformed("it takes CONNECT, and requests for whole http or https URLs")),
        };
        let host = host_of(request.uri(), if is_tls { HTTPS_PORT } else { HTTP_PORT })?;
        self.in_use.take();
        if is_inside(&host.name) && (is_connect || !is_tls) {
            return self.forward_inside(&host, request).await;
        }
        if is_connect {
            let is_plain = host.port == Some(HTTP_PORT);
            let route = self.gate.route(host, is_plain).await?;
            self.in_use.replace(vec![route.admission.clone()]);
            let tunnel = Tunnel {
                upstream: self.gate.connect(&route).await?,
                client: upgrade::on(request),
                route,
            };
            self.afterwards.replace(Some(Afterwards::Tunnel(tunnel.into())));
            return Ok(Response::default());
        }
        let destination = match last.filter(|last| last.route.host == host && last.is_tls == is_tls) {
            Some(last) => last,
            None => Destination::new(self.gate.route(host, !is_tls).await?, is_tls, None),
        };
        self.forward(destination, request).await
    }

    async fn forward_inside(&self, host: &Hosts, mut request: Request<Body>) -> Result<Response<Body>, Refused> {
        let unreachable = |error| Refused {
            is_denial: false,
            message: format!("{host}, on your commands' own loopback, cannot be reached: {error}."),
        };
        let server = self
            .gate
            .inside
            .connect(&host.name, host.port.unwrap_or_default())
            .map_err(unreachable)?;
        if request.method() == Method::CONNECT {
            let splice = Afterwards::Splice(upgrade::on(request), std::future::ready(Ok(server)).boxed());
            self.afterwards.replace(Some(splice));
            return Ok(Response::default());
        }
        let target = Target {
            host,
            is_tls: false,
            proxy: None,
            allows_websocket: true,
        };
        address(&mut request, &target)?;
        let mut sender = speak_http(server).await.map_err(unreachable)?;
        self.exchange(&mut sender, request).await.map_err(unreachable)
    }

    /// Keeps `destination` for the next request, unless this one is refused. That ends the connection.
    async fn forward(
        &self,
        mut destination: Destination,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, Refused> {
        let gate = self.gate;
        let route = destination.route.clone();
        let target = Target {
            host: &route.host,
            is_tls: destination.is_tls,
            proxy: route.via.as_ref().filter(|_| route.is_plain),
            // A credential could not be kept out of its frames.
            allows_websocket: gate.logins.for_host(&route.host).is_empty(),
        };
        address(&mut request, &target)?;
        let signed = signing::sign(gate, &route, destination.is_tls, &mut request)?;
        self.in_use.replace(
            [&route.admission]
                .into_iter()
                .chain(&signed.admissions)
                .cloned()
                .collect(),
        );
        let unreachable = |error: io::Error| {
            let message = format!("A request to {} failed: {error}.", route.host);
            gate.refuse(route.admission.failed("unreachable", message))
        };
        let mut open = destination.sender.take();
        if let Some(sender) = &mut open
            && sender.ready().await.is_err()
        {
            open = None;
        }
        let sender = match open {
            Some(sender) => sender,
            None => speak_http(self.open(&mut destination).await?)
                .await
                .map_err(unreachable)?,
        };
        signed.record(gate);
        let response = self.exchange(destination.sender.insert(sender), request).await;
        self.destination.replace(Some(destination));
        let response = signed.scrub(gate, response.map_err(unreachable)?)?;
        Ok(signing::without_proxy_login(target.proxy, response))
    }

    async fn exchange(&self, sender: &mut SendRequest<Body>, mut request: Request<Body>) -> io::Result<Response<Body>> {
        let client = request
            .headers()
            .contains_key(header::UPGRADE)
            .then(|| upgrade::on(&mut request));
        let mut response = sender.send_request(request).await.map_err(io::Error::other)?;
        if let Some(client) = client.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            let server = upgraded(upgrade::on(&mut response)).boxed();
            self.afterwards.replace(Some(Afterwards::Splice(client, server)));
        }
        Ok(response.map(Body::new))
    }

    async fn open(&self, destination: &mut Destination) -> Result<Stream, Refused> {
        let route = &destination.route;
        let stream = match destination.unused.take() {
            Some(connected) => connected.into_stream(),
            None => self.gate.connect(route).await?.into_stream(),
        };
        if !destination.is_tls {
            return Ok(stream);
        }
        self.gate.trust.connect(&route.host.name, stream).await.map_err(|error| {
            let message = format!(
                "Nothing was sent to {}, as the gateway could not verify its TLS: {error}. If the host is right, the \
                 operator must name its authority in SSL_CERT_FILE.",
                route.host
            );
            self.gate.refuse(route.admission.failed("unverified_tls", message))
        })
    }
}
