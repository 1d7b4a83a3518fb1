//! The state that every route of one router shares, and the recording of refusals.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;

use super::console::MakeConsole;
use super::guard::Guard;
use super::quota::Quotas;
use super::refusal::{Refusal, RefusalCounts};
use super::settings::{Http, HttpTransport};
use crate::audit::{Record, Rejected};
use crate::base::failure::Error;
use crate::gateway::Core;
use crate::transport::auth::Logins;

/// HTTP settings that have been checked, with the means to log in.
pub(crate) struct CheckedHttp {
    pub(super) transport: HttpTransport,
    pub(super) stateless: bool,
    pub(super) guard: Guard,
    pub(super) logins: Logins,
    /// What clients should ask the issuer for.
    pub(super) scopes: Vec<String>,
    pub(super) console: Option<MakeConsole>,
}

impl CheckedHttp {
    pub(crate) fn new(http: &Http, state: &Path) -> Result<Self, Error> {
        if http.stateless && http.transport == HttpTransport::Sse {
            return Err(Error::new(
                "SSE cannot be --stateless: its stream is a session. Use --transport http.",
            ));
        }
        Ok(Self {
            transport: http.transport,
            stateless: http.stateless,
            guard: Guard::new(http)?,
            scopes: scopes(http)?,
            console: http.console.clone(),
            logins: Logins::new(state, http.oidc.as_ref(), http.allow_anonymous)?,
        })
    }
}

/// OAuth itself separates scopes with spaces, so a setting may too.
fn scopes(http: &Http) -> Result<Vec<String>, Error> {
    let scopes = http.oidc_scopes.iter().flat_map(|list| list.split_whitespace());
    let check = |scope: &str| {
        if http.oidc.is_none() {
            Err(Error::new(
                "--oidc-scope needs --oidc-issuer and --oidc-audience. Give them too.",
            ))
        } else if scope.contains(|letter: char| !letter.is_ascii_graphic() || letter == '"' || letter == '\\') {
            Err(Error::new(format!(
                "--oidc-scope {scope:?} is not a scope. Write it in ASCII, without quotes or backslashes."
            )))
        } else {
            Ok(scope.to_owned())
        }
    };
    scopes.map(check).collect()
}

pub(super) struct Site {
    pub core: Arc<Core>,
    pub http: CheckedHttp,
    pub quotas: Quotas,
    pub refusals: RefusalCounts,
}

impl Site {
    pub(super) fn new(core: &Arc<Core>, http: CheckedHttp) -> Arc<Self> {
        Arc::new(Self {
            core: Arc::clone(core),
            http,
            quotas: Quotas::new(&core.limits),
            refusals: RefusalCounts::default(),
        })
    }

    pub(super) fn record_refusal(
        &self,
        peer: Option<IpAddr>,
        agent: Option<&str>,
        status: StatusCode,
        reason: &'static str,
    ) {
        if let Some(unrecorded) = self.refusals.count(peer, reason) {
            self.core.record(&Record::Rejected(Rejected {
                agent: agent.map(Into::into),
                transport: self.http.transport.name().into(),
                peer,
                status: status.as_u16(),
                reason: reason.into(),
                unrecorded,
            }));
        }
    }

    /// Records the refusal, and returns its response.
    pub(super) fn refuse(&self, peer: Option<IpAddr>, refusal: Refusal) -> Response {
        self.record_refusal(peer, refusal.agent.as_deref(), refusal.status, refusal.reason);
        refusal.into_unrecorded_response()
    }
}
