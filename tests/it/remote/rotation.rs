//! `fsgate token rotate`.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{records, scene};
use crate::harness::call::*;
use crate::harness::http::{Remote, Way};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, assert_mentions, log, refused_start};

fn listed(fx: &Fixture, field: &str) -> Vec<Value> {
    let list: Value = serde_json::from_str(&fx.tokens(&["list", "--json"])).unwrap();
    list["tokens"]
        .as_array()
        .unwrap()
        .iter()
        .map(|token| token[field].clone())
        .collect()
}

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn both_tokens_work_during_the_overlap_and_a_revocation_ends_both() {
    let fx = scene();
    let old = fx.tokens(&["create", "alice", "--group", "editors"]);
    let new = fx.tokens(&["rotate", "alice", "--overlap", "1h"]);
    assert_eq!(listed(&fx, "status"), ["active", "active"]);
    let expires = listed(&fx, "expires");
    assert!(expires[0].is_string() && expires[1].is_null(), "{expires:?}");

    let server = Remote::start(&fx, Way::Modern, &[]);
    let mut clients = [&old, &new].map(|token| server.with(token).connect());
    for client in &mut clients {
        client.call(read("f")).ok();
        let call = records(&fx, "call").pop().unwrap();
        assert_eq!(json!([call["agent"], call["groups"]]), json!(["alice", ["editors"]]));
    }
    fx.tokens(&["revoke", "alice"]);
    for client in &mut clients {
        wait_until(|| client.status() == 401);
    }

    let operator = records(&fx, "operator");
    let rotation = operator
        .iter()
        .find(|record| record["action"] == "token_rotate")
        .unwrap();
    assert_eq!(
        [&rotation["agent"], &rotation["old_expires"]],
        [&json!("alice"), &expires[0]]
    );
    assert!(!log::text(&fx).contains(&new[7..]));
    log::assert_fits_schema(&fx);
    let shown = String::from_utf8(fx.run(&["audit", "show", "--kind", "operator"]).stdout).unwrap();
    assert_mentions(&shown, &["rotated the token of alice"]);
}

#[test]
fn the_old_tokens_streams_and_calls_end_with_the_overlap() {
    for (way, overlap) in [(Way::Session, "0"), (Way::Session, "1s"), (Way::Sse, "0s")] {
        let fx = scene();
        let old = fx.token("alice");
        let server = Remote::start(&fx, way, &[]);
        let mut alice = server.with(&old).connect();
        let _running = alice.begin_endless();
        let mut stream = alice.stream();

        let new = fx.tokens(&["rotate", "alice", "--overlap", overlap]);
        stream.text();
        wait_until(|| !records(&fx, "call").is_empty());
        server.with(&old).knock().send().refused(401, "expired");
        server.with(&new).connect().call(read("f")).ok();
        assert_eq!(listed(&fx, "status"), ["expired", "active"]);
    }
}

#[test]
fn a_rotation_keeps_the_lifetime_and_never_lengthens_an_old_token() {
    let fx = Fixture::new();
    fx.tokens(&["create", "alice", "--expires", "1h"]);
    let first_end = listed(&fx, "expires").remove(0);
    let made: Value = serde_json::from_str(&fx.tokens(&["rotate", "alice", "--overlap", "7d", "--json"])).unwrap();
    assert_eq!([&listed(&fx, "expires")[0], &made["old_expires"]], [&first_end; 2]);
    assert!(made["token"].as_str().unwrap().starts_with("fsgate_"));
    assert!(time(&made["expires"]) >= time(&first_end));
    assert!(time(&made["expires"]) < Timestamp::now() + SignedDuration::from_hours(2));

    fx.tokens(&["rotate", "alice", "--overlap", "0", "--expires", "30d"]);
    assert_eq!(listed(&fx, "status"), ["expired", "expired", "active"]);
    assert!(time(&listed(&fx, "expires")[2]) > Timestamp::now() + SignedDuration::from_hours(24 * 29));
}

#[test]
fn a_rotation_needs_an_active_token_and_an_overlap() {
    let fx = Fixture::new();
    fx.token("gone");
    fx.tokens(&["revoke", "gone"]);
    for name in ["gone", "nobody"] {
        let output = fx
            .rootless(&["token", "rotate", name, "--overlap", "1h"])
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(output.stdout.is_empty());
    }
    fx.token("alice");
    for flag in ["--json", "--overlap=5", "--overlap=-1h", "--overlap=soon"] {
        assert_mentions(
            &refused_start(fx.rootless(&["token", "rotate", "alice", flag])),
            &["--overlap"],
        );
    }
    assert_eq!(listed(&fx, "status"), ["revoked", "active"]);
}
