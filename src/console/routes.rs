//! The console's routes, all under `/console`. Whoever mounts them has checked `Host` and `Origin`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::map_response;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;

use super::door::Door;
use super::pages::Fields;
use super::state::{Console, Visit};
use super::{actions, pages};
use crate::admin::Operator;
use crate::approval::visible;
use crate::base::failure::Error;
use crate::base::limits::STACK_BYTES;
use crate::gateway::Builder;
use crate::transport::Approvers;

const MAX_BODY_BYTES: usize = 16 << 10;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// They hold nothing of this gateway's, so they need no login.
const ASSETS: [(&str, &str, &str); 3] = [
    (
        "/console/app.js",
        "text/javascript; charset=utf-8",
        include_str!("assets/app.js"),
    ),
    (
        "/console/app.css",
        "text/css; charset=utf-8",
        include_str!("assets/app.css"),
    ),
    ("/console/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub(crate) fn on_gateway(gateway: Builder, approvers: Approvers) -> Router {
    router(gateway, Door::Approvers(approvers))
}

pub(super) fn router(gateway: Builder, door: Door) -> Router {
    let kind = if matches!(door, Door::Link(_)) { "link" } else { "token" };
    let shell = include_str!("assets/shell.html").replace("DOOR", kind);
    let mut router = Router::new()
        .route("/console", get(async || Redirect::temporary("console/")))
        .route("/console/", get(Html(shell)))
        .route("/console/login", post(log_in))
        .route("/console/pages/{*path}", get(page))
        .route("/console/actions/{name}", post(action));
    for (path, content_type, text) in ASSETS {
        router = router.route(path, get(([(header::CONTENT_TYPE, content_type)], text)));
    }
    router
        .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .route_layer(map_response(async |mut response: Response| {
            for (name, value) in HEADERS {
                response.headers_mut().insert(name, HeaderValue::from_static(value));
            }
            response
        }))
        .with_state(Arc::new(Console::new(gateway, door)))
}

async fn log_in(State(console): State<Arc<Console>>, Json(given): Json<BTreeMap<String, String>>) -> Response {
    let token = match (&console.door, given.get("code")) {
        (Door::Link(link), Some(code)) => link.log_in(code),
        _ => None,
    };
    token.map_or(StatusCode::UNAUTHORIZED.into_response(), |token| {
        Json(json!({ "token": token })).into_response()
    })
}

async fn page(
    State(console): State<Arc<Console>>,
    Path(path): Path<String>,
    Query(fields): Query<Fields>,
    request: Parts,
) -> Result<Response, Response> {
    let page = visit(console, &request, move |visit| pages::page(visit, &path, &fields)).await?;
    Ok(page.map_or_else(|error| failed(&error), |html| Html(html).into_response()))
}

async fn action(
    State(console): State<Arc<Console>>,
    Path(name): Path<String>,
    Query(mut fields): Query<Fields>,
    request: Parts,
    Json(typed): Json<Fields>,
) -> Result<Response, Response> {
    fields.0.extend(typed.0);
    Ok(
        match visit(console, &request, move |visit| actions::act(visit, &name, &fields)).await? {
            Ok(done) => Json(done).into_response(),
            Err(error) => (StatusCode::CONFLICT, visible(&error.to_string())).into_response(),
        },
    )
}

fn failed(error: &dyn std::error::Error) -> Response {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
}

/// The one way to a page or an action.
async fn visit<T: Send + 'static>(
    console: Arc<Console>,
    request: &Parts,
    work: impl FnOnce(&Visit) -> Result<T, Error> + Send + 'static,
) -> Result<Result<T, Error>, Response> {
    let approver = console.door.identify(request).await?;
    let _slot = console.slots.acquire().await;
    let console = Arc::clone(&console);
    let done = tokio::task::spawn_blocking(move || {
        let operator = Operator::in_console(&console.gateway, approver)?;
        stacker::grow(STACK_BYTES, || {
            work(&Visit {
                console: &console,
                operator,
            })
        })
    });
    done.await.map_err(|error| failed(&error))
}
