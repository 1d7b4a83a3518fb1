//! Who gets into the console. Only a bearer token counts. A browser would send a cookie to every port of the host, an
//! agent's dev server included, but it keeps what a page has stored for that page's origin alone.

use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

use crate::base::digest::{random, sha256};
use crate::transport::Approvers;

pub(super) enum Door {
    /// For the person who started `fsgate console`.
    Link(Link),
    Approvers(Approvers),
}

/// Only digests are kept and compared, so that timing tells nothing of a secret.
pub(super) struct Link(Mutex<Stage>);

enum Stage {
    Unused { code: String },
    Used { token: String },
}

fn new_secret() -> String {
    hex::encode(random::<32>())
}

impl Link {
    /// Returns its code too.
    pub(super) fn new() -> (Self, String) {
        let code = new_secret();
        (Self(Stage::Unused { code: sha256(&code) }.into()), code)
    }

    /// Trades the code for a token, once.
    pub(super) fn log_in(&self, given: &str) -> Option<String> {
        let stage = &mut *self.0.lock();
        matches!(stage, Stage::Unused { code } if *code == sha256(given)).then(|| {
            let token = new_secret();
            *stage = Stage::Used { token: sha256(&token) };
            token
        })
    }
}

impl Door {
    /// The approver's name, or `None` for the user whom the console runs as.
    pub(super) async fn identify(&self, request: &Parts) -> Result<Option<String>, Response> {
        let link = match self {
            Self::Approvers(approvers) => return approvers.identify(request).await.map(Some),
            Self::Link(link) => link,
        };
        let header = request.headers.get(header::AUTHORIZATION);
        let given = header.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        match &*link.0.lock() {
            Stage::Used { token } if given.is_some_and(|given| *token == sha256(given)) => Ok(None),
            _ => Err((StatusCode::UNAUTHORIZED, "Open the link that `fsgate console` printed.").into_response()),
        }
    }
}
