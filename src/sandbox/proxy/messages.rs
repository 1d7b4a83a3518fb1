//! Rewrites the HTTP messages that pass the proxy, and words its own.

use axum::body::Body;
use hyper::ext::ReasonPhrase;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::client::proxy::matcher::Intercept;

use super::gate::Refused;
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

pub(in crate::trusted) fn host_of(uri: &Uri, usual_port: u16) -> Result<Hosts, Refused> {
    let name = host_name(uri.host().unwrap_or_default()).map_err(malformed)?;
    match uri.port_u16().unwrap_or(usual_port) {
        0 => Err(malformed("a port is a number from 1 to 65535")),
        port => Ok(Hosts::one(&name, port)),
    }
}

/// Where a request goes.
pub(in crate::trusted) struct Target<'a> {
    pub host: &'a Hosts,
    pub is_tls: bool,
    /// The operator's proxy, if the request is sent to that as it is.
    pub proxy: Option<&'a Intercept>,
    pub allows_websocket: bool,
}

/// Makes the request one for the host that was decided, so that no server takes it for another of its sites.
pub(in crate::trusted) fn address(request: &mut Request<Body>, target: &Target) -> Result<(), Refused> {
    let login = target.proxy.and_then(Intercept::basic_auth);
    if login.is_some() && request.method().as_str().eq_ignore_ascii_case(Method::TRACE.as_str()) {
        return Err(malformed("TRACE would show the login of the operator's proxy"));
    }
    let usual_port = if target.is_tls { HTTPS_PORT } else { HTTP_PORT };
    let authority = Hosts {
        port: target.host.port.filter(|port| *port != usual_port),
        ..target.host.clone()
    };
    let origin = target.proxy.map(|_| format!("http://{authority}")).unwrap_or_default();
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let uri = format!("{origin}/{}", path.strip_prefix('/').unwrap_or(path));
    *request.uri_mut() = uri.parse().map_err(|_| malformed("the URL is not valid"))?;
    *request.version_mut() = Version::HTTP_11;

    let headers = request.headers_mut();
    let is_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    // Any other upgrade, such as to HTTP/2, could name another host.
    let upgrade = headers.get(header::UPGRADE).map(HeaderValue::as_bytes);
    let is_websocket = upgrade.is_some_and(|protocol| protocol.eq_ignore_ascii_case(b"websocket"));
    drop_hop_by_hop(headers);
    // Without this, the body of a GET would be left out.
    if is_chunked {
        headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    if is_websocket && target.allows_websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
    let host = HeaderValue::try_from(authority.to_string()).map_err(|_| malformed("the URL is not valid"))?;
    headers.insert(header::HOST, host);
    headers.extend(login.map(|login| (header::PROXY_AUTHORIZATION, login.clone())));
    Ok(())
}

/// Makes a server's response one that the proxy gives.
pub(super) fn pass_back(mut response: Response<Body>) -> Response<Body> {
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        drop_hop_by_hop(response.headers_mut());
    }
    *response.version_mut() = Version::HTTP_11;
    response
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
pub(super) fn malformed(problem: &str) -> Refused {
    Refused {
        is_denial: true,
        message: format!("This is no request that the proxy can pass on: {problem}."),
    }
}

pub(super) fn refusal(Refused { is_denial, message }: Refused) -> Response<Body> {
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
