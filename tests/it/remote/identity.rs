//! Who is calling, and what is theirs.

use serde_json::json;

use super::{reasons, records, scene};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, Way};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, assert_mentions, log, strings};

#[test]
fn a_caller_without_a_token_is_refused_even_once_every_token_is_gone() {
    let fx = scene();
    let (token, server) = (fx.token("alice"), Remote::start(&fx, Way::Session, &[]));
    server.anyone.knock().send().refused(401, "Authorization: Bearer");
    let mut alice = server.with(&token).connect();

    fx.tokens(&["revoke", "alice"]);
    wait_until(|| alice.status() == 401);
    let restarted = Remote::start(&fx, Way::Session, &[]);
    std::fs::remove_file(fx.state.join("tokens.json")).unwrap();
    wait_until(|| server.with(&token).knock().send().text().contains("does not know"));
    for server in [server, restarted] {
        server.anyone.knock().send().refused(401, "Authorization: Bearer");
    }
}

#[test]
fn allow_anonymous_serves_strangers_beside_tokens_but_never_a_bad_token() {
    let fx = scene();
    let (token, server) = (
        fx.token("alice"),
        Remote::start(&fx, Way::Modern, &["--allow-anonymous"]),
    );
    for caller in [server.anyone.clone(), server.with(&token)] {
        caller.connect().call(read("f")).ok();
    }
    let agents: Vec<_> = records(&fx, "call")
        .iter()
        .map(|record| record["agent"].clone())
        .collect();
    assert_eq!(agents, ["anonymous", "alice"]);
    for credentials in ["Bearer wrong", "Bearer", &format!("Basic {token}"), &token] {
        assert_eq!(
            server.anyone.sending("Authorization", credentials).connect().status(),
            401
        );
    }
}

#[test]
fn agents_in_different_groups_see_different_tools_and_files() {
    const POLICY: &str = r#"
        permit (principal in Group::"editors", action, resource);
        permit (principal, action == Action::"call", resource)
        when { resource in [Tool::"fs_list_directory", Tool::"fs_read_full_text"] };
        permit (principal, action in Action::"observe", resource is Entry)
        unless { resource.path like "/draft*" };"#;
    for way in Way::ALL {
        let fx = Fixture::with_files(&[("public", "x"), ("draft", "x")]);
        let tokens = [["alice", "editors"], ["bob", "readers"]];
        let tokens = tokens.map(|[name, group]| fx.tokens(&["create", name, "--group", group]));
        let server = Remote::start(&fx, way, &["--policy", &fx.policy(POLICY)]);
        let [mut alice, mut bob] = tokens.map(|token| server.with(&token).connect());

        assert!(alice.catalog().names().contains(&"fs_write_text"));
        assert_eq!(bob.catalog().names(), ["fs_list_directory", "fs_read_full_text"]);
        assert_eq!(
            strings(&alice.call(list(".")).ok()["paths"]),
            fx.abs_all(&["draft", "public"])
        );
        assert_eq!(strings(&bob.call(list(".")).ok()["paths"]), fx.abs_all(&["public"]));
        bob.call(read("draft")).refused(DENIED);
        bob.call(write("public", "bob's")).refused(DENIED);
        assert_eq!(fx.text("public"), "x");

        let calls = records(&fx, "call");
        let who = |n: usize| json!(["agent", "groups", "transport", "peer"].map(|field| &calls[n][field]));
        assert_eq!(who(0), json!(["alice", ["editors"], way.transport(), "127.0.0.1"]));
        assert_eq!(who(3), json!(["bob", ["readers"], way.transport(), "127.0.0.1"]));
    }
}

#[test]
fn a_failed_login_gets_401_and_a_record_that_holds_no_token() {
    for way in [Way::Session, Way::Sse] {
        let fx = Fixture::new();
        let (expired, revoked) = (fx.tokens(&["create", "old", "--expires", "1ms"]), fx.token("gone"));
        let (good, unknown) = (fx.token("alice"), format!("fsgate_{}", "ab".repeat(32)));
        fx.tokens(&["revoke", "gone"]);
        wait_until(|| fx.tokens(&["list"]).contains("expired"));
        let server = Remote::start(&fx, way, &["--log-level", "trace"]);

        for (token, hint) in [(&expired, "expired"), (&revoked, "revoked"), (&unknown, "not know")] {
            let response = server.with(token).knock().send();
            assert_mentions(
                response.header("WWW-Authenticate").unwrap(),
                &["Bearer ", "invalid_token"],
            );
            response.refused(401, hint);
        }
        let path = if way == Way::Sse { "/sse" } else { "/mcp" };
        let in_url = server.get(&format!("{path}?access_token={good}")).expect(401);
        assert_eq!(in_url.header("WWW-Authenticate"), Some(r#"Bearer realm="fsgate""#));
        server.with(&good).connect();

        let rejected = records(&fx, "rejected");
        let shown: Vec<_> = rejected
            .iter()
            .map(|record| [&record["agent"], &record["reason"]])
            .collect();
        let expected = json!([
            ["old", "expired_token"],
            ["gone", "revoked_token"],
            [null, "unknown_token"],
            [null, "missing_token"]
        ]);
        assert_eq!(json!(shown), expected);
        log::assert_fits_schema(&fx);
        for record in &rejected {
            assert_eq!((&record["status"], &record["peer"]), (&json!(401), &json!("127.0.0.1")));
        }
        let written = log::text(&fx) + &server.stderr();
        assert!(
            [expired, revoked, unknown, good]
                .iter()
                .all(|token| !written.contains(&token[7..]))
        );
    }
}

#[test]
fn a_session_belongs_to_whoever_opened_it() {
    for (way, methods) in [(Way::Session, &["GET", "DELETE"][..]), (Way::Sse, &[])] {
        let fx = scene();
        let (alice, bob) = (fx.token("alice"), format!("Bearer {}", fx.token("bob")));
        let server = Remote::start(&fx, way, &[]);
        let mut alice = server.with(&alice).connect();
        let mut requests = vec![alice.post("tools/call", write("f", "bob's").params())];
        requests.extend(methods.iter().map(|method| alice.http(method)));
        for request in requests {
            let request = request.header("Authorization", &bob);
            request.send().refused(404, "no such session");
            request.without("Authorization").send().expect(401);
        }
        assert_eq!(
            reasons(&fx, "rejected"),
            ["foreign_session", "missing_token"].repeat(1 + methods.len())
        );
        assert_eq!(alice.call(read("f")).ok()["content"], "x");
    }
}

#[test]
fn revoking_a_token_ends_its_streams_and_no_others() {
    for way in [Way::Session, Way::Sse] {
        let fx = scene();
        let tokens = ["alice", "bob"].map(|name| fx.token(name));
        let server = Remote::start(&fx, way, &[]);
        let [mut alice, mut bob] = tokens.map(|token| server.with(&token).connect());
        let mut stream = alice.stream();
        fx.tokens(&["revoke", "alice"]);
        assert_eq!(stream.message(), None);
        assert_eq!(alice.status(), 401);
        bob.call(read("f")).ok();
    }
}
