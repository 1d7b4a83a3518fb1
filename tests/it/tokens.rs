//! `fsgate token`, and how a running server follows the store.

use std::fs;
use std::thread;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::http::{Remote, Way};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, assert_mentions, refused_start, sha256};

fn as_json(fx: &Fixture, words: &[&str]) -> Value {
    serde_json::from_str(&fx.tokens(&[words, &["--json"]].concat())).unwrap()
}

fn listed(fx: &Fixture, field: &str) -> Vec<Value> {
    as_json(fx, &["list"])["tokens"]
        .as_array()
        .unwrap()
        .iter()
        .map(|token| token[field].clone())
        .collect()
}

#[test]
fn a_token_is_shown_once_and_stored_only_as_a_private_digest() {
    let fx = Fixture::new();
    let token = fx.tokens(&["create", "alice", "--group", "editors", "--group", "ops"]);
    assert_eq!(hex::decode(token.strip_prefix("fsgate_").unwrap()).unwrap().len(), 32);
    let store = fx.state.join("tokens.json");
    assert_eq!((fx.mode(&store), fx.mode(&fx.state)), (0o600, 0o700));
    assert_mentions(&fx.text(&store), &[&sha256(&token)]);
    assert!(!fx.text(&store).contains(&token[7..]));

    assert_mentions(&fx.tokens(&["list"]), &["alice", "active", "never", "editors,ops"]);
    for listing in [fx.tokens(&["list"]), fx.tokens(&["list", "--json"])] {
        assert!(
            !listing.contains(&token[7..]) && !listing.contains(&sha256(&token)),
            "{listing}"
        );
    }
}

#[test]
fn json_describes_a_new_token_and_when_it_expires() {
    let (fx, month) = (Fixture::new(), SignedDuration::from_hours(30 * 24));
    let before = Timestamp::now();
    let made = as_json(&fx, &["create", "alice", "--group", "editors", "--expires", "30d"]);
    assert_eq!([&made["name"], &made["groups"]], [&json!("alice"), &json!(["editors"])]);
    let expires: Timestamp = made["expires"].as_str().unwrap().parse().unwrap();
    assert!((before + month..=Timestamp::now() + month).contains(&expires), "{made}");
    assert_mentions(
        &fx.text(fx.state.join("tokens.json")),
        &[&sha256(made["token"].as_str().unwrap())],
    );

    fx.tokens(&["create", "brief", "--expires", "1s"]);
    wait_until(|| listed(&fx, "status") == ["active", "expired"]);
    fx.token("brief");
}

#[test]
fn the_end_of_a_token_is_shown_and_a_capital_m_gets_a_warning() {
    let fx = Fixture::new();
    let cases = [
        ("3M", false, true),
        ("1h 3M", false, true),
        ("3m", false, false),
        ("3MIN", false, false),
        ("3MO", true, false),
        ("P3M", true, false),
    ];
    for (number, (time, is_months, warns)) in cases.into_iter().enumerate() {
        let output = fx
            .rootless(&["token", "create", &format!("a{number}"), "--expires", time])
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        let end: Timestamp = listed(&fx, "expires")[number].as_str().unwrap().parse().unwrap();
        assert_eq!(
            end > Timestamp::now() + SignedDuration::from_hours(24 * 80),
            is_months,
            "{time}"
        );
        assert_mentions(&said, &[&format!("until {end:.0}")]);
        assert_eq!(said.contains("mo for months"), warns, "{time}: {said}");
    }
    assert_mentions(
        &refused_start(fx.rootless(&["audit", "show", "--since", "3M"])),
        &["90m", "3mo"],
    );
}

#[test]
fn a_name_has_one_token_until_that_is_revoked() {
    let fx = Fixture::new();
    let first = fx.token("alice");
    assert_mentions(
        &refused_start(fx.rootless(&["token", "create", "alice"])),
        &["fsgate token revoke alice"],
    );
    assert_eq!(
        as_json(&fx, &["revoke", "alice"]),
        json!({"name": "alice", "revoked": true})
    );
    for name in ["alice", "nobody"] {
        assert_eq!(
            fx.rootless(&["token", "revoke", name]).output().unwrap().status.code(),
            Some(1)
        );
    }
    assert_ne!(fx.token("alice"), first);
    assert_eq!(listed(&fx, "status"), ["revoked", "active"]);
}

#[test]
fn bad_names_and_lifetimes_make_no_token() {
    let fx = Fixture::new();
    for name in [
        "",
        "a b",
        "a\"b",
        "a/b",
        "a\nb",
        "é",
        &"a".repeat(65),
        "local",
        "anonymous",
        "Anonymous",
    ] {
        assert_mentions(
            &refused_start(fx.rootless(&["token", "create", name])),
            &["Choose another"],
        );
    }
    for time in ["30", "0d", "-1d", "soon", "99999999d"] {
        let said = refused_start(fx.rootless(&["token", "create", "alice", &format!("--expires={time}")]));
        assert_mentions(&said, &["--expires", "30d"]);
    }
    assert_mentions(&fx.tokens(&["list"]), &["No tokens"]);
    assert!(!fx.has(fx.state.join("tokens.json")));
}

#[test]
fn parallel_creates_lose_nothing_and_give_a_name_once() {
    let fx = &Fixture::new();
    let made = thread::scope(|scope| {
        let create = |n| {
            move || {
                fx.rootless(&["token", "create", &format!("agent-{}", n / 2)])
                    .output()
                    .unwrap()
            }
        };
        let runs: Vec<_> = (0..16).map(|n| scope.spawn(create(n))).collect();
        runs.into_iter()
            .map(|run| run.join().unwrap())
            .filter(|run| run.status.success())
            .collect::<Vec<_>>()
    });
    assert_eq!((made.len(), listed(fx, "name").len()), (8, 8));
    for run in made {
        assert_mentions(
            &fx.text(fx.state.join("tokens.json")),
            &[&sha256(run.stdout.trim_ascii())],
        );
    }
}

#[test]
fn a_running_server_follows_creation_and_revocation() {
    let fx = Fixture::new();
    let alice = fx.token("alice");
    let server = Remote::start(&fx, Way::Modern, &[]);
    let mut bob = server.with(&fx.token("bob")).connect();
    wait_until(|| bob.status() == 200);
    fx.tokens(&["revoke", "bob"]);
    wait_until(|| bob.status() == 401);
    assert_eq!(server.with(&alice).connect().status(), 200);
}

#[test]
fn a_store_that_is_damaged_or_lost_lets_nobody_in_until_it_is_back() {
    let fx = Fixture::new();
    let (token, store) = (fx.token("alice"), fx.state.join("tokens.json"));
    let (good, server) = (fx.text(&store), Remote::start(&fx, Way::Modern, &[]));
    let (mut alice, mut stranger) = (server.with(&token).connect(), server.anyone.connect());
    fx.write(&store, "{");
    wait_until(|| alice.status() == 503);
    assert_eq!((stranger.status(), server.get("/readyz").status), (401, 503));
    fs::remove_file(&store).unwrap();
    wait_until(|| alice.status() == 401);
    assert_eq!(stranger.status(), 401);
    fx.write(&store, good);
    wait_until(|| alice.status() == 200);
}

#[test]
fn a_damaged_or_newer_store_stops_the_start_and_is_not_overwritten() {
    let fx = Fixture::new();
    let store = fx.state.join("tokens.json");
    for text in ["", "{", r#"{"version": 1}"#, r#"{"version": 2, "tokens": []}"#] {
        fx.write(&store, text);
        for command in [
            fx.command(&["--transport", "http", "--port", "0"]),
            fx.rootless(&["token", "create", "a"]),
        ] {
            assert_mentions(&refused_start(command), &["tokens.json"]);
        }
        assert_eq!(fx.text(&store), text);
    }
}

#[test]
fn a_token_takes_its_groups_from_the_command_line_alone() {
    let fx = Fixture::new();
    let config = fx.write("../fsgate.json", r#"{"group": ["admins"]}"#);
    assert_eq!(
        as_json(&fx, &["create", "guest", "--config", &config])["groups"],
        json!([])
    );
}
