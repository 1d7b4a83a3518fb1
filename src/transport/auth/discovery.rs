//! Finds and fetches what an issuer publishes about itself.

use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::gateway::http_client;

const MAX_FETCH_TIME: Duration = Duration::from_secs(5);

/// The part that OpenID Connect Discovery and RFC 8414 have in common.
#[derive(Deserialize)]
pub(super) struct Metadata {
    /// The issuer's own spelling of its name.
    pub issuer: String,
    pub jwks_uri: String,
}

/// The first metadata that is published under the name `issuer`.
pub(super) fn discover(issuer: &str) -> Result<Metadata, String> {
    let base = issuer.trim_end_matches('/');
    let began = Instant::now();
    let mut problems = Vec::new();
    for url in metadata_urls(base) {
        match get_json::<Metadata>(&url) {
            Ok(metadata) if metadata.issuer.trim_end_matches('/') == base => return Ok(metadata),
            Ok(metadata) => problems.push(format!("{url} calls the issuer {:?}", metadata.issuer)),
            Err(problem) => problems.push(problem),
        }
        // An issuer that does not answer is not waited for at each URL.
        if began.elapsed() >= MAX_FETCH_TIME {
            break;
        }
    }
    Err(problems.join("; "))
}

/// OpenID Connect puts its well-known name after the issuer's path, and RFC 8414 before. Both names occur in both places.
fn metadata_urls(issuer: &str) -> Vec<String> {
    let path_start = issuer.match_indices('/').nth(2).map_or(issuer.len(), |(at, _)| at);
    let (origin, path) = issuer.split_at(path_start);
    let mut urls = vec![
        format!("{issuer}/.well-known/openid-configuration"),
        format!("{origin}/.well-known/oauth-authorization-server{path}"),
    ];
    if !path.is_empty() {
        urls.push(format!("{origin}/.well-known/openid-configuration{path}"));
        urls.push(format!("{issuer}/.well-known/oauth-authorization-server"));
    }
    urls
}

pub(super) fn get_json<T: serde::de::DeserializeOwned>(url: &str) -> Result<T, String> {
    let body = http_client::client(require_safe(url)?, MAX_FETCH_TIME)
        .get(url)
        .call()
        .and_then(|mut reply| reply.body_mut().read_to_vec());
    serde_json::from_slice(&body.map_err(|error| format!("{url}: {error}"))?).map_err(|error| format!("{url}: {error}"))
}

/// Keys fetched in the clear could be anyone's. Returns whether `url` is HTTPS.
pub(super) fn require_safe(url: &str) -> Result<bool, String> {
    http_client::is_tls(url).ok_or_else(|| format!("{url:?} must be an https:// URL, or http:// on loopback"))
}
