//! Speaks HTTP with a command: takes its requests, for the proxy or inside a tunnel, and passes each on to its host.

use std::cell::RefCell;
use std::convert::Infallible;

use axum::body::Body;
use hyper::body::Incoming;
use hyper::client::conn::http1::SendRequest;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::TokioIo;

use super::gate::{Gate, InUse, Refused, Route};
use super::signing;
use super::stream::Stream;
use super::upstream::speak_http;
use crate::base::hosts::{HTTP_PORT, HTTPS_PORT, Hosts, host_name};

/// They are about one connection, and end at the proxy.
const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// A CONNECT that was granted.
pub(super) struct Tunnel {
    pub client: OnUpgrade,
    pub route: Route,
    pub upstream: Stream,
}

/// Where requests go.
pub(super) struct Destination {
    route: Route,
    is_tls: bool,
    /// It is connected, and nothing has been sent yet.
    unused: Option<Stream>,
    sender: Option<SendRequest<Body>>,
}

impl Destination {
    pub(super) fn in_tunnel(route: Route, is_tls: bool, upstream: Stream) -> Self {
        Self {
            route,
            is_tls,
            unused: Some(upstream),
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
    tunnel: RefCell<Option<Tunnel>>,
}

impl<'r, 'a> Relay<'r, 'a> {
    pub(super) fn new(gate: &'r Gate<'a>, in_use: &'r InUse, in_tunnel: Option<Destination>) -> Self {
        Self {
            gate,
            in_use,
            is_in_tunnel: in_tunnel.is_some(),
            destination: in_tunnel.into(),
            tunnel: RefCell::default(),
        }
    }

    /// Returns when the connection ends, or becomes a tunnel.
    pub(super) async fn serve(self, client: Stream) -> Option<Tunnel> {
        let relay = &self;
        let service =
            service_fn(
                |request| async move { Ok::<_, Infallible>(relay.answer(request).await.unwrap_or_else(refusal)) },
            );
        let mut builder = http1::Builder::new();
        builder
            .half_close(true)
            .preserve_header_case(true)
            .auto_date_header(false);
        builder
            .serve_connection(TokioIo::new(client), service)
            .with_upgrades()
            .await
            .ok()?;
        self.tunnel.take()
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>, Refused> {
        let is_connect = request.method() == Method::CONNECT;
        if is_connect && self.is_in_tunnel {
            return Err(malformed("a tunnel cannot hold another"));
        }
        if is_connect {
            let host = host_of(request.uri(), HTTPS_PORT)?;
            let is_plain = host.port == Some(HTTP_PORT);
            let route = self.gate.route(host, is_plain).await?;
            self.in_use.replace(vec![route.admission.clone()]);
            let tunnel = Tunnel {
                upstream: self.gate.connect(&route).await?,
                client: hyper::upgrade::on(request),
                route,
            };
            self.tunnel.replace(Some(tunnel));
            return Ok(Response::default());
        }
        let mut destination = self.destination_of(request.uri()).await?;
        self.in_use.replace(vec![destination.route.admission.clone()]);
        let response = self.forward(&mut destination, request).await;
        self.destination.replace(Some(destination));
        response
    }

    async fn destination_of(&self, uri: &Uri) -> Result<Destination, Refused> {
        let last = self.destination.take();
        if self.is_in_tunnel {
            return last.ok_or_else(|| malformed("the tunnel has ended"));
        }
        let is_tls = match uri.scheme_str() {
            Some("http") => false,
            Some("https") => true,
            _ => return Err(malformed("it takes CONNECT, and requests for whole http or https URLs")),
        };
        let host = host_of(uri, if is_tls { HTTPS_PORT } else { HTTP_PORT })?;
        if let Some(last) = last.filter(|last| last.route.host == host && last.is_tls == is_tls) {
            return Ok(last);
        }
        Ok(Destination {
            route: self.gate.route(host, !is_tls).await?,
            is_tls,
            unused: None,
            sender: None,
        })
    }

    async fn forward(
        &self,
        destination: &mut Destination,
        request: Request<Incoming>,
    ) -> Result<Response<Body>, Refused> {
        let gate = self.gate;
        let route = destination.route.clone();
        let mut request = request.map(Body::new);
        address(&mut request, &route, destination.is_tls)?;
        let signed = signing::sign(gate, &route, destination.is_tls, &mut request)?;
        self.in_use.borrow_mut().extend(signed.admissions.iter().cloned());
        let unreachable = |error: &dyn std::error::Error| {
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
            None => speak_http(self.open(destination).await?)
                .await
                .map_err(|error| unreachable(&error))?,
        };
        signed.record(gate);
        let sent = destination.sender.insert(sender).send_request(request).await;
        let mut response = signed.scrub(gate, sent.map_err(|error| unreachable(&error))?.map(Body::new))?;
        drop_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }

    async fn open(&self, destination: &mut Destination) -> Result<Stream, Refused> {
        let route = &destination.route;
        let stream = match destination.unused.take() {
            Some(stream) => stream,
            None => self.gate.connect(route).await?,
        };
        let stream = self.gate.count(&route.admission, stream);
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

fn host_of(uri: &Uri, usual_port: u16) -> Result<Hosts, Refused> {
    let name = host_name(uri.host().unwrap_or_default()).map_err(malformed)?;
    match uri.port_u16().unwrap_or(usual_port) {
        0 => Err(malformed("a port is a number from 1 to 65535")),
        port => Ok(Hosts::one(&name, port)),
    }
}

/// Makes the request one for the host that was decided, so that no server takes it for another of its sites.
fn address(request: &mut Request<Body>, route: &Route, is_tls: bool) -> Result<(), Refused> {
    let usual_port = if is_tls { HTTPS_PORT } else { HTTP_PORT };
    let authority = Hosts {
        port: route.host.port.filter(|port| *port != usual_port),
        ..route.host.clone()
    };
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let path = if path.starts_with('/') {
        path.to_owned()
    } else {
        format!("/{path}")
    };
    let proxy = route.via.as_ref().filter(|_| route.is_plain);
    let target = proxy.map_or(path.clone(), |_| format!("http://{authority}{path}"));
    *request.uri_mut() = target.parse().map_err(|_| malformed("the URL is not valid"))?;
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    drop_hop_by_hop(headers);
    let host = HeaderValue::try_from(authority.to_string()).map_err(|_| malformed("the URL is not valid"))?;
    headers.insert(header::HOST, host);
    let login = proxy.and_then(|proxy| proxy.basic_auth());
    headers.extend(login.map(|login| (header::PROXY_AUTHORIZATION, login.clone())));
    Ok(())
}

fn drop_hop_by_hop(headers: &mut HeaderMap) {
    // With both, the two sides could disagree on where the body ends.
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let values = headers.get_all(header::CONNECTION).iter().flat_map(HeaderValue::to_str);
    let named = Vec::from_iter(
        values
            .flat_map(|value| value.split(','))
            .map(|name| name.trim().to_owned()),
    );
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

/// It names no host that could be decided or recorded.
fn malformed(problem: &str) -> Refused {
    Refused {
        is_denial: true,
        message: format!("This is no request that the proxy can pass on: {problem}."),
    }
}

fn refusal(Refused { is_denial, message }: Refused) -> Response<Body> {
    // Of a failed CONNECT, programs show only the first line.
    let (status, phrase) = match is_denial {
        true => (StatusCode::FORBIDDEN, ReasonPhrase::from_static(b"Refused by fsgate")),
        false => (
            StatusCode::BAD_GATEWAY,
            ReasonPhrase::from_static(b"Not reached by fsgate"),
        ),
    };
    let mut response = Response::new(Body::from(format!("fsgate: {message}\n")));
    *response.status_mut() = status;
    response.extensions_mut().insert(phrase);
    let headers = response.headers_mut();
    headers.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("text/plain; charset=utf-8"),
    );
    headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    response
}
