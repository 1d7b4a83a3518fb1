//! What a JWT's groups and expiry do, with an issuer on loopback.

use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::{Signer, SigningKey};
use jiff::Timestamp;
use serde_json::json;
use tokio::runtime::Runtime;

use super::{reasons, records, scene};
use crate::harness::call::*;
use crate::harness::exec::{User, command};
use crate::harness::http::{Client, Remote, Way};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, assert_mentions, sha256};

const HOUR: i64 = 3600;

struct Issuer {
    url: String,
    key: SigningKey,
    _runtime: Runtime,
}

impl Issuer {
    fn start() -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let key = SigningKey::from_bytes(&hex::decode(sha256(&url)).unwrap().try_into().unwrap());
        let public = BASE64.encode(key.verifying_key().as_bytes());
        let metadata = json!({"issuer": url, "jwks_uri": format!("{url}/keys")});
        let keys = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "x": public}]});
        let app = Router::new()
            .route("/.well-known/openid-configuration", get(Json(metadata)))
            .route("/keys", get(Json(keys)));
        runtime.spawn(axum::serve(listener, app).into_future());
        Self {
            url,
            key,
            _runtime: runtime,
        }
    }

    fn flags(&self) -> [&str; 4] {
        ["--oidc-issuer", &self.url, "--oidc-audience", "gateway"]
    }

    fn token(&self, groups: &[&str], seconds: i64) -> String {
        let expires = Timestamp::now().as_second() + seconds;
        let claims = json!({"iss": self.url, "aud": "gateway", "sub": "ada", "groups": groups, "exp": expires});
        let signed = [json!({"alg": "EdDSA"}), claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        format!(
            "{signed}.{}",
            BASE64.encode(self.key.sign(signed.as_bytes()).to_bytes())
        )
    }

    /// Runs `attempt` with a token that is about to expire. If the machine was too slow for that one, it gets a longer one.
    fn with_brief_token<T>(&self, mut attempt: impl FnMut(&str) -> Option<T>) -> T {
        [1, 4, 16, 60]
            .into_iter()
            .find_map(|seconds| attempt(&self.token(&[], seconds)))
            .unwrap()
    }

    /// Opens the standing stream of `client`, or on SSE of a new one, and waits for its end.
    fn outlast_a_stream(&self, server: &Remote, way: Way, client: &Client) {
        let (mut stream, token) = self.with_brief_token(|token| {
            let request = match way {
                Way::Sse => server.with(token).knock(),
                _ => client.http("GET").header("Authorization", &format!("Bearer {token}")),
            };
            let response = request.send();
            (response.status == 200).then(|| (response, token.to_owned()))
        });
        stream.text();
        server.with(&token).knock().send().refused(401, "expired");
    }
}

#[test]
fn only_a_jwt_with_an_approver_group_opens_the_console() {
    let issuer = Issuer::start();
    let fx = scene();
    let flags = [&issuer.flags()[..], &["--console", "--approver-group", "security"]].concat();
    let server = Remote::start(&fx, Way::Session, &flags);
    let inbox = |group| {
        let caller = server.with(&issuer.token(&[group], HOUR));
        caller.request("GET", "/console/pages/inbox").send()
    };
    assert_eq!(inbox("security").status, 200);
    inbox("writers").refused(403, "does not open the console");
}

#[test]
fn a_jwt_with_an_approver_group_is_refused_on_the_mcp_routes() {
    let issuer = Issuer::start();
    for way in [Way::Session, Way::Sse] {
        let fx = scene();
        let groups = ["--approver-group", "security", "--approver-group", "leads"];
        let server = Remote::start(&fx, way, &[issuer.flags(), groups].concat());
        for group in ["security", "leads"] {
            let approver = server.with(&issuer.token(&["writers", group], HOUR));
            approver.knock().send().refused(403, "only the console");
        }
        assert_eq!(reasons(&fx, "rejected"), ["approver_token"; 2]);
        server
            .with(&issuer.token(&["writers"], HOUR))
            .connect()
            .call(read("f"))
            .ok();
    }
}

#[test]
fn a_stream_ends_with_its_jwt_and_a_later_jwt_goes_on() {
    let issuer = Issuer::start();
    for way in [Way::Session, Way::Sse] {
        let fx = scene();
        let server = Remote::start(&fx, way, &issuer.flags());
        let mut ada = server.with(&issuer.token(&[], HOUR)).connect();
        issuer.outlast_a_stream(&server, way, &ada);
        ada.call(read("f")).ok();
    }
}

#[test]
fn a_calls_stream_ends_with_its_jwt_and_can_be_resumed_in_a_session() {
    let issuer = Issuer::start();
    for way in [Way::Session, Way::Modern] {
        let fx = scene();
        let server = Remote::start(&fx, way, &issuer.flags());
        let mut ada = server.with(&issuer.token(&[], HOUR)).connect();
        let mut stream = issuer.with_brief_token(|token| {
            let request = ada.post("tools/call", digest("endless").params());
            Some(request.header("Authorization", &format!("Bearer {token}")).send()).filter(|sent| sent.status == 200)
        });
        let events = stream.text();
        if way == Way::Session {
            let id = events.lines().find_map(|line| line.strip_prefix("id: ")).unwrap();
            let mut resumed = ada.http("GET").header("Last-Event-ID", id).send().expect(200);
            assert!(records(&fx, "call").is_empty());
            // Only the call's own stream ends with the call.
            for request_id in 1..=4 {
                ada.notify("notifications/cancelled", json!({"requestId": request_id}));
            }
            resumed.text();
        }
        wait_until(|| records(&fx, "call").len() == 1);
    }
}

#[test]
fn a_job_and_a_request_for_approval_outlast_the_jwt_that_began_them() {
    let issuer = Issuer::start();
    let fx = Fixture::new();
    let flags = [["--transport", "http", "--port", "0"], issuer.flags()].concat();
    let server = Remote::spawn(fx.exec_command(User::Root, &flags), Way::Session);
    let mut ada = server.with(&issuer.token(&[], HOUR)).connect();
    let mut briefly = |params: serde_json::Value| {
        issuer.with_brief_token(|token| {
            let request = ada.post("tools/call", params.clone());
            let mut response = request.header("Authorization", &format!("Bearer {token}")).send();
            response.message().filter(|answer| answer["result"].is_object())
        })
    };
    let mut job = command("sleep 600").params();
    job["arguments"]["background"] = true.into();
    assert_mentions(&briefly(job).to_string(), &["job_id"]);
    briefly(write(".bashrc", "x").params());
    let id = ada.call(write(".bashrc", "x")).approval_id();
    issuer.outlast_a_stream(&server, Way::Session, &ada);

    let jobs = ada.result("tools/call", json!({"name": "command_output", "arguments": {}}));
    assert_mentions(&jobs.to_string(), &[r#""running":true"#]);
    assert!(fx.run(&["approvals", "approve", &id]).status.success());
    ada.call(write(".bashrc", "x")).ok();
}
