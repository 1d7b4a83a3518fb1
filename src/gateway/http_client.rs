//! The gateway's own HTTP client, for URLs that the operator names.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Uri;
use ureq::tls::{RootCerts, TlsConfig};

/// Whether `url` is HTTPS. `None` unless it is that, or HTTP on loopback.
pub(crate) fn is_tls(url: &str) -> Option<bool> {
    let uri: Uri = url.parse().ok()?;
    let host = uri.host()?.trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match uri.scheme_str() {
        Some("https") => Some(true),
        Some("http") if is_loopback => Some(false),
        _ => None,
    }
}

/// `timeout` is for one whole exchange.
pub(crate) fn client(is_tls: bool, timeout: Duration) -> ureq::Agent {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_global(Some(timeout));
    // Plain HTTP is safe only while it stays on this host.
    let config = if is_tls {
        config.https_only(true)
    } else {
        config.max_redirects(0).proxy(None)
    };
    config.build().new_agent()
}
