//! What the console gets from the server that it is mounted in: a way to learn which approver is calling.

use std::sync::Arc;

use axum::Router;
use axum::http::request::Parts;
use axum::response::Response;
use futures_util::future::BoxFuture;

/// Makes the console's routes, with their full paths under `/console`.
pub(crate) type MakeConsole = Arc<dyn Fn(Approvers) -> Router + Send + Sync>;

/// The server's side of [`Approvers`].
pub(super) trait AdmitApprover: Send + Sync {
    fn admit_approver<'a>(&'a self, request: &'a Parts) -> BoxFuture<'a, Result<String, Response>>;
}

#[derive(Clone)]
pub(crate) struct Approvers(pub(super) Arc<dyn AdmitApprover>);

impl Approvers {
    /// The name of the approver whose bearer token the request has. Otherwise the refusal, which has been recorded: 401
    /// without a valid token, and 403 for an agent's.
    pub(crate) async fn identify(&self, request: &Parts) -> Result<String, Response> {
        self.0.admit_approver(request).await
    }
}
