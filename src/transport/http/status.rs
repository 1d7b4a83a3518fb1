//! The routes that need no login: health, metrics, and where to get a token. None names a path,
//! an agent or a secret.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use serde_json::{Value, json};

use super::guard::RequestInfo;
use super::site::Site;

/// RFC 9728.
pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

pub(super) fn routes(site: &Arc<Site>) -> Router {
    let mut router = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    if site.http.logins.issuer().is_some() {
        let for_endpoint = format!("{METADATA_PATH}{}", site.http.transport.path());
        router = router
            .route(METADATA_PATH, get(metadata))
            .route(&for_endpoint, get(metadata));
    }
    router.with_state(Arc::clone(site))
}

async fn ready(State(site): State<Arc<Site>>) -> (StatusCode, &'static str) {
    if site.core.shutdown.has_begun() {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready: shutting down\n")
    } else if !site.http.logins.can_read_tokens() {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "not ready: the tokens cannot be read\n",
        )
    } else if site.core.can_record() {
        (StatusCode::OK, "ready\n")
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "not ready: the audit log cannot be written\n",
        )
    }
}

async fn metrics(State(site): State<Arc<Site>>) -> Response {
    let page = site.core.metrics_page(&site.refusals.totals());
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        page,
    )
        .into_response()
}

async fn metadata(State(site): State<Arc<Site>>, Extension(info): Extension<RequestInfo>) -> Json<Value> {
    let fields = [
        (
            "resource",
            json!(format!("{}{}", info.base_url, site.http.transport.path())),
        ),
        ("authorization_servers", json!([site.http.logins.issuer()])),
        ("bearer_methods_supported", json!(["header"])),
        ("resource_name", json!("fsgate")),
    ];
    // RFC 9728 has an empty list left out.
    let scopes = (!site.http.scopes.is_empty()).then(|| ("scopes_supported", json!(site.http.scopes)));
    Json(fields.into_iter().chain(scopes).collect())
}
