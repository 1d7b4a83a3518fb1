//! Resolves names and opens connections, directly or through the operator's own proxy. It decides nothing.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use axum::body::Body;
use futures_util::future::select_ok;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper::{Method, Request};
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::sleep;

use super::stream::{Stream, upgraded};
use super::tls::Trust;
use crate::base::hosts::{HOST_LOOPBACK, HTTP_PORT, HTTPS_PORT, Hosts};

/// Each address gets this long before the next is tried too, as RFC 8305 advises.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) async fn resolve(name: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    if name == HOST_LOOPBACK {
        return Ok(vec![
            (Ipv4Addr::LOCALHOST, port).into(),
            (Ipv6Addr::LOCALHOST, port).into(),
        ]);
    }
    Ok(tokio::net::lookup_host((name, port)).await?.collect())
}

pub(super) async fn connect(addresses: &[SocketAddr]) -> io::Result<Stream> {
    if addresses.is_empty() {
        return Err(io::ErrorKind::AddrNotAvailable.into());
    }
    let attempts = addresses.iter().zip(0..).map(|(address, turn)| {
        Box::pin(async move {
            if turn > 0 {
                sleep(HEAD_START * turn).await;
            }
            TcpStream::connect(address).await
        })
    });
    let (stream, _) = select_ok(attempts).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

/// A connection to the operator's proxy itself.
pub(super) async fn connect_to_proxy(proxy: &Intercept, trust: &Trust) -> io::Result<Stream> {
    let uri = proxy.uri();
    let usual_port = match uri.scheme_str() {
        Some("http") => HTTP_PORT,
        Some("https") => HTTPS_PORT,
        _ => return Err(io::Error::other("it is a SOCKS proxy, and fsgate needs one for HTTP")),
    };
    let name = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    let stream = connect(&resolve(name, uri.port_u16().unwrap_or(usual_port)).await?).await?;
    match usual_port {
        HTTPS_PORT => trust.connect(name, stream).await,
        _ => Ok(stream),
    }
}

/// Has the operator's proxy, at the other end of `stream`, connect to `host`.
pub(super) async fn tunnel_through(proxy: &Intercept, stream: Stream, host: &Hosts) -> io::Result<Stream> {
    let request = Request::builder().method(Method::CONNECT).uri(host.to_string());
    let mut request = request
        .header(HOST, host.to_string())
        .body(Body::empty())
        .map_err(io::Error::other)?;
    let login = proxy.basic_auth().map(|login| (PROXY_AUTHORIZATION, login.clone()));
    request.headers_mut().extend(login);
    let response = speak_http(stream)
        .await?
        .send_request(request)
        .await
        .map_err(io::Error::other)?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!("it answered {}", response.status())));
    }
    upgraded(hyper::upgrade::on(response)).await
}

/// The connection lasts as long as the result, or the body of a response, is kept.
pub(super) async fn speak_http(stream: Stream) -> io::Result<SendRequest<Body>> {
    let mut builder = http1::Builder::new();
    builder.preserve_header_case(true).title_case_headers(true);
    let (sender, connection) = builder
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}
