//! Has a request to a credential's host decided, gives it the credential, and keeps that out of its response.

use axum::body::{Body, HttpBody};
use futures_util::{StreamExt, stream};
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response};
use hyper_util::client::proxy::matcher::Intercept;
use percent_encoding::percent_decode_str;

use super::gate::{Gate, Refused, Route};
use super::logins::Login;
use super::substitution::{Scrubber, Swap, with_values};
use crate::authz::Admission;
use crate::base::failure::Code;
use crate::base::hosts::HOST_LOOPBACK;
use crate::policy::Connection;

/// With these, a server would carry out another request than the one that was decided.
const OVERRIDES: [&str; 5] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// The credentials of one request. There are none for most hosts.
#[derive(Default)]
pub(super) struct Signed<'g> {
    logins: Vec<&'g Login>,
    pub admissions: Vec<Admission>,
}

/// A request without the stand-in is decided too, since it may carry a cookie that the credential has earned.
pub(super) fn sign<'g>(
    gate: &'g Gate,
    route: &Route,
    is_tls: bool,
    request: &mut Request<Body>,
) -> Result<Signed<'g>, Refused> {
    let logins = gate.logins.for_host(&route.host);
    if logins.is_empty() {
        return Ok(Signed::default());
    }
    let deny = |reason, message| gate.refuse(route.admission.denied(Code::PolicyDenied.because(reason, message)));
    let swaps = Vec::from_iter(logins.iter().flat_map(|login| login.swaps()));
    if !is_tls && route.host.name != HOST_LOOPBACK {
        let has_stand_in = request
            .headers()
            .values()
            .any(|value| with_values(value, &swaps).is_some());
        let message = format!(
            "A credential goes to {} only over TLS. Use an https URL.",
            route.host.name
        );
        return if has_stand_in {
            Err(deny("needs_tls", message))
        } else {
            Ok(Signed::default())
        };
    }
    let url_path = decided_path(request.uri().path()).ok_or_else(|| {
        let message =
            "The path of a request with a credential cannot hold `.`, `..`, a backslash or a control character.";
        deny("ambiguous_path", message.into())
    })?;
    let admit = |login: &&Login| {
        gate.admit(Connection {
            credential: Some(login.credential.name.clone()),
            method: Some(request.method().as_str().to_ascii_uppercase()),
            url_path: Some(url_path.clone()),
            ..route.admission.connection().clone()
        })
    };
    let admissions = logins.iter().map(admit).collect::<Result<_, _>>()?;
    let headers = request.headers_mut();
    for name in OVERRIDES {
        headers.remove(name);
    }
    // The value could not be found in a compressed response.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    for (_, value) in headers.iter_mut().filter(|(name, _)| *name != header::HOST) {
        if let Some(real) = with_values(value, &swaps) {
            *value = real;
        }
    }
    Ok(Signed { logins, admissions })
}

/// The path as a server takes it. `None` if servers differ on that.
fn decided_path(sent: &str) -> Option<String> {
    let mut path = percent_decode_str(sent).decode_utf8_lossy().into_owned();
    let is_dots = |part: &str| matches!(part.split(';').next(), Some("." | ".."));
    if path.contains(|c: char| c == '\\' || c.is_control()) || path.split('/').any(is_dots) {
        return None;
    }
    while path.contains("//") {
        path = path.replace("//", "/");
    }
    Some(path)
}

impl Signed<'_> {
    /// To be called when the request leaves.
    pub(super) fn record(&self, gate: &Gate) {
        for admission in &self.admissions {
            gate.permit.traffic().add(admission.traffic().clone(), String::new());
        }
    }

    pub(super) fn scrub(&self, gate: &Gate, response: Response<Body>) -> Result<Response<Body>, Refused> {
        let Some(admission) = self.admissions.first() else {
            return Ok(response);
        };
        let secrets = self.logins.iter().map(|login| &login.secret);
        scrubbed(response, secrets).map_err(|_| {
            let message = format!(
                "{} carried out a request, but its response is withheld: it is compressed, so the credential could not \
                 be kept out of it. Fetch it without 'credentials'.",
                admission.connection().hosts()
            );
            gate.refuse(admission.failed("compressed_response", message))
        })
    }
}

/// A proxy's error page may quote the request that it was sent. What is compressed comes from further away.
pub(super) fn without_proxy_login(proxy: Option<&Intercept>, response: Response<Body>) -> Response<Body> {
    let is_error = response.status().is_client_error() || response.status().is_server_error();
    let header = proxy.and_then(|proxy| proxy.basic_auth()?.to_str().ok());
    let Some(header) = header.filter(|_| is_error) else {
        return response;
    };
    let login = Swap {
        stand_in: "removed".into(),
        value: header.trim_start_matches("Basic ").trim_end_matches('=').into(),
    };
    scrubbed(response, [&login].into_iter()).unwrap_or_else(|unchanged| *unchanged)
}

/// Gives the response back if it cannot be searched.
fn scrubbed<'s>(
    response: Response<Body>,
    swaps: impl Iterator<Item = &'s Swap>,
) -> Result<Response<Body>, Box<Response<Body>>> {
    let codings = [header::CONTENT_ENCODING, header::TRANSFER_ENCODING].map(|name| response.headers().get_all(name));
    let is_readable = |coding: &HeaderValue| {
        [&b"identity"[..], b"chunked"]
            .iter()
            .any(|plain| coding.as_bytes().eq_ignore_ascii_case(plain))
    };
    let is_searchable = response.body().is_end_stream() || codings.iter().flatten().all(is_readable);
    let Some(mut scrubber) = Scrubber::new(swaps).ok().filter(|_| is_searchable) else {
        return Err(response.into());
    };
    let (parts, body) = response.into_parts();
    // A new response has nothing but what was searched: no reason phrase, and no trailers.
    let mut scrubbed = Response::new(Body::empty());
    *scrubbed.status_mut() = parts.status;
    *scrubbed.headers_mut() = scrubber.headers(&parts.headers);
    if !body.is_end_stream() {
        scrubbed.headers_mut().remove(header::CONTENT_LENGTH);
        let pieces = body.into_data_stream().map(|piece| piece.map(Some));
        let pieces = pieces.chain(stream::iter([Ok(None)]));
        *scrubbed.body_mut() =
            Body::from_stream(pieces.map(move |piece| piece.map(|piece| scrubber.push(piece.as_deref()))));
    }
    Ok(scrubbed)
}
