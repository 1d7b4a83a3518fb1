//! The checks on every route: Host against DNS rebinding, Origin against other sites' pages, and
//! which proxies are trusted to name the caller's address.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{NestedPath, Request};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use ipnet::IpNet;
use tower_http::cors::{AllowHeaders, AllowOrigin, CorsLayer};

use super::listen::SocketInfo;
use super::refusal::Refusal;
use super::sessions::SESSION_HEADER;
use super::settings::Http;
use crate::base::failure::Error;

pub(super) struct Guard {
    hosts: Vec<Authority>,
    /// `None` allows any.
    origins: Option<Vec<String>>,
    proxies: Vec<IpNet>,
}

/// Whose pages may call a route.
#[derive(Clone, Copy)]
pub(super) enum Origins {
    /// Those of `--origin`, and the gateway's own on loopback.
    Allowed,
    /// Only the gateway's own, under the host that the request names.
    Own,
}

/// What the guard found out about a request.
#[derive(Clone)]
pub(super) struct RequestInfo {
    pub peer: Option<IpAddr>,
    /// The URL of the router's top, as the caller spells it.
    pub base_url: String,
}

impl Guard {
    pub(super) fn new(http: &Http) -> Result<Self, Error> {
        let host = |text: &String| {
            parse_host(text.trim()).ok_or_else(|| {
                Error::new(format!(
                    "--allowed-host {text:?} is not a host. Write it like files.example.com."
                ))
            })
        };
        let origin = |text: &String| {
            normal_origin(text.trim()).ok_or_else(|| {
                Error::new(format!(
                    "--origin {text:?} is not an origin. Write it like https://app.example.com, or *."
                ))
            })
        };
        let (any, named): (Vec<_>, Vec<_>) = http.origins.iter().partition(|origin| origin.trim() == "*");
        let origins: Vec<String> = named.into_iter().map(origin).collect::<Result<_, _>>()?;
        Ok(Self {
            hosts: http.allowed_hosts.iter().map(host).collect::<Result<_, _>>()?,
            origins: any.is_empty().then_some(origins),
            proxies: http.trusted_proxies.clone(),
        })
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.proxies.iter().any(|proxy| proxy.contains(&address))
    }

    /// Reads `X-Forwarded-For` from the right, for as long as each hop is a trusted proxy. Anyone could have written the rest.
    fn peer(&self, socket: IpAddr, headers: &HeaderMap) -> Result<IpAddr, Refusal> {
        let lists = headers
            .get_all("x-forwarded-for")
            .iter()
            .map(|list| list.to_str().unwrap_or_default());
        let mut hops = lists.flat_map(|list| list.split(',')).rev().map(str::trim);
        let mut peer = socket;
        while self.trusts(peer)
            && let Some(hop) = hops.next()
        {
            let address = hop
                .parse()
                .or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip()));
            let message = "X-Forwarded-For holds something that is not an address. The operator must mend the proxy.";
            peer = address.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "bad_forwarding", message))?;
            peer = peer.to_canonical();
        }
        Ok(peer)
    }

    fn host(&self, request: &Request, local: Option<IpAddr>) -> Result<Authority, Refusal> {
        let mut named = request.headers().get_all(header::HOST).iter();
        let host = match (named.next(), named.next()) {
            (Some(host), None) => host.to_str().ok().and_then(parse_host),
            // An application that mounts the router may speak HTTP/2, which has the host in the URI.
            (None, _) => request.uri().authority().cloned(),
            _ => None,
        };
        let is_allowed = |host: &Authority| {
            let name = host.host();
            let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
            let is_named = |allowed: &Authority| {
                // Clients leave a default port out.
                let ports = host.port_u16().map_or([80, 443], |port| [port; 2]);
                allowed.host().eq_ignore_ascii_case(name) && allowed.port_u16().is_none_or(|port| ports.contains(&port))
            };
            is_loopback(host) || address.is_ok_and(|address| Some(address) == local) || self.hosts.iter().any(is_named)
        };
        let message = "The gateway does not answer to this Host. The operator can add it with --allowed-host.";
        host.filter(is_allowed)
            .ok_or_else(|| Refusal::new(StatusCode::FORBIDDEN, "bad_host", message))
    }

    /// No other site's page can have `own`, the gateway's own URL on loopback, as its origin.
    fn require_origin(&self, headers: &HeaderMap, own: Option<&String>) -> Result<(), Refusal> {
        let Some(allowed) = &self.origins else { return Ok(()) };
        let mut origins = headers
            .get_all(header::ORIGIN)
            .iter()
            .map(|origin| normal_origin(origin.to_str().ok()?));
        if origins.all(|origin| origin.is_some_and(|origin| allowed.contains(&origin) || own == Some(&origin))) {
            return Ok(());
        }
        let message = "Pages from this Origin may not call the gateway. The operator can add it with --origin.";
        Err(Refusal::new(StatusCode::FORBIDDEN, "bad_origin", message))
    }

    /// Checks the request. `peer` comes in as the socket's address, and becomes the caller's once that is known.
    pub(super) fn inspect(
        &self,
        request: &Request,
        origins: Origins,
        peer: &mut Option<IpAddr>,
    ) -> Result<RequestInfo, Refusal> {
        let headers = request.headers();
        let connection = request.extensions().get::<SocketInfo>();
        let forwarded_tls = headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
        let is_tls = connection.is_some_and(|connection| connection.is_tls)
            || (forwarded_tls && peer.is_some_and(|socket| self.trusts(socket)));
        *peer = peer.map(|socket| self.peer(socket, headers)).transpose()?;
        let host = self.host(request, connection.map(|connection| connection.local))?;
        let site = format!("http{}://{host}", if is_tls { "s" } else { "" });
        match origins {
            Origins::Allowed => self.require_origin(headers, is_loopback(&host).then_some(&site))?,
            Origins::Own => require_own_origin(headers, &site)?,
        }
        let prefix = request
            .extensions()
            .get::<NestedPath>()
            .map_or("", NestedPath::as_str)
            .trim_end_matches('/');
        Ok(RequestInfo {
            peer: *peer,
            base_url: site + prefix,
        })
    }
}

fn require_own_origin(headers: &HeaderMap, site: &str) -> Result<(), Refusal> {
    let own = normal_origin(site);
    let is_own = |origin: &HeaderValue| own.is_some() && origin.to_str().ok().and_then(normal_origin) == own;
    if headers.get_all(header::ORIGIN).iter().all(is_own) {
        return Ok(());
    }
    let message = "Only the console's own pages may call it. A proxy that does TLS must be a --trusted-proxy, \
                   and send X-Forwarded-Proto and the browser's Host.";
    Err(Refusal::new(StatusCode::FORBIDDEN, "bad_origin", message))
}

/// Runs inside the guard, so every origin that it sees is an allowed one.
pub(super) fn cors() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods([Method::GET, Method::POST, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            HeaderName::from_static(SESSION_HEADER),
            header::WWW_AUTHENTICATE,
            header::RETRY_AFTER,
        ])
        .max_age(std::time::Duration::from_secs(600))
}

fn is_loopback(host: &Authority) -> bool {
    let name = host.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn parse_host(text: &str) -> Option<Authority> {
    let host: Authority = text.parse().ok()?;
    let plain = host
        .port_u16()
        .map_or_else(|| host.host().into(), |port| format!("{}:{port}", host.host()));
    (plain == text && !text.contains('*')).then_some(host)
}

/// An origin as browsers send it: lower case, with no path and no default port.
fn normal_origin(text: &str) -> Option<String> {
    let uri: Uri = text.to_ascii_lowercase().parse().ok()?;
    let scheme = uri.scheme_str()?;
    let host = parse_host(uri.authority()?.as_str())?;
    let is_default = matches!((scheme, host.port_u16()), ("http", Some(80)) | ("https", Some(443)));
    let host = if is_default { host.host() } else { host.as_str() };
    (uri.path() == "/" && uri.query().is_none()).then(|| format!("{scheme}://{host}"))
}
