//! An approver's token is no agent's.

use serde_json::{Value, json};

use super::{reasons, records, scene};
use crate::harness::http::{Remote, Way};
use crate::harness::{Fixture, assert_mentions, log, refused_start, sha256};

#[test]
fn the_mcp_routes_refuse_an_approvers_token_and_its_successor() {
    for way in Way::ALL {
        let fx = scene();
        let first = fx.tokens(&["create", "carol", "--approver"]);
        let second = fx.tokens(&["rotate", "carol", "--overlap", "1h"]);
        let server = Remote::start(&fx, way, &["--allow-anonymous"]);
        for token in [first, second] {
            server.with(&token).knock().send().refused(403, "only the console");
        }
        assert_eq!(reasons(&fx, "rejected"), ["approver_token"; 2]);
        assert_eq!(records(&fx, "rejected")[0]["agent"], "carol");
        let marks: Vec<_> = records(&fx, "operator")
            .iter()
            .map(|record| record["approver"].clone())
            .collect();
        assert_eq!(marks, [true, true]);
        log::assert_fits_schema(&fx);
        assert_eq!(fx.tokens(&["list"]).matches("approver").count(), 2);
    }
}

/// The first release refuses a file with any other version or field, and looks a token up by its bare digest.
#[test]
fn an_older_fsgate_can_read_the_store_and_finds_no_approvers_token_in_it() {
    let fx = Fixture::new();
    let agent = fx.token("alice");
    let approver = fx.tokens(&["create", "carol", "--approver"]);
    let stored: Value = serde_json::from_str(&fx.text(fx.state.join("tokens.json"))).unwrap();
    assert_eq!(stored["version"], 1);
    for token in stored["tokens"].as_array().unwrap() {
        let mut fields: Vec<_> = token.as_object().unwrap().keys().collect();
        fields.sort();
        assert_eq!(
            json!(fields),
            json!(["created", "expires", "groups", "name", "revoked", "sha256"])
        );
    }
    assert_eq!(stored["tokens"][0]["sha256"], sha256(&agent));
    assert_eq!(stored["tokens"][1]["sha256"], format!("approver:{}", sha256(&approver)));
}

#[test]
fn a_name_is_an_agents_or_an_approvers_and_a_group_needs_an_issuer() {
    let fx = Fixture::new();
    fx.token("alice");
    let second = fx.rootless(&["token", "create", "alice", "--approver"]);
    assert_mentions(&refused_start(second), &["has a token"]);
    let server = fx.command(&["--transport", "http", "--port", "0", "--approver-group", "security"]);
    assert_mentions(&refused_start(server), &["--approver-group needs --oidc-issuer"]);
}
