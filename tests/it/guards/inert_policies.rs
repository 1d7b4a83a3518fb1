//! `resource.inert` in a user's rules, in the record, and in the tools for policy authors.

use serde_json::{Value, json};

use super::ALL;
use super::inert::{CONFIG, NAME, PAGER, repository};
use crate::commands::Held;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, assert_mentions, log};

const ON_CONFIG: &str =
    r#"@id("own") forbid (principal, action in Action::"change", resource) when { resource.name == "config" }"#;
const SET_NAME: &str = "git config user.name Ada";

fn always_asking() -> String {
    format!("{ALL}{ON_CONFIG} unless {{ context.approved }};")
}

fn only_inert() -> String {
    format!("{ALL}{ON_CONFIG} unless {{ resource.inert }};")
}

#[track_caller]
fn printed(fx: &Fixture, words: &[&str], status: i32) -> String {
    let output = fx.run(&[&["policy"], words].concat());
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

/// The verdict and `resource.inert` of each recorded `write`.
fn writes(fx: &Fixture) -> Value {
    let calls = log::of_kind(fx, "call");
    let decisions = calls.iter().flat_map(|call| call["decisions"].as_array().unwrap());
    let writes = decisions.filter(|decision| decision["action"] == "write");
    writes
        .map(|decision| json!([decision["verdict"], decision["resource"]["inert"]]))
        .collect()
}

#[test]
fn a_users_rule_lets_an_inert_change_through_only_if_it_says_so() {
    let fx = repository();
    let mut server = Server::exec(&fx, User::Root, &["--policy", &fx.policy(&always_asking())]);
    server.run(SET_NAME).refused(APPROVAL);
    server.refused(append(CONFIG, NAME), APPROVAL);
    server.close();
    let mut server = Server::exec(&fx, User::Root, &["--policy", &fx.policy(&only_inert())]);
    server.refused(append(CONFIG, PAGER), DENIED);
    server.refused(write("config", NAME), DENIED);
    server.run(SET_NAME).ok();
}

#[test]
fn the_record_has_the_value_where_it_counted_and_a_replay_uses_it() {
    let fx = repository();
    fx.write("plain", "");
    let mut server = Server::exec(&fx, User::Root, &[]);
    server.run(SET_NAME).ok();
    server.ok(append(CONFIG, NAME));
    server.refused(append(CONFIG, PAGER), APPROVAL);
    server.ok(append("plain", NAME));
    server.close();
    assert_eq!(
        writes(&fx),
        json!([["allow", true], ["allow", true], ["approval", false], ["allow", null]])
    );
    log::assert_fits_schema(&fx);
    assert_mentions(&printed(&fx, &["replay"], 0), &["OK: no change in 4 calls"]);
    let stricter = printed(&fx, &["replay", "--policy", &fx.policy(&always_asking())], 1);
    assert_mentions(&stricter, &["allow -> approval", "2 calls", ", an inert change"]);
}

#[test]
fn a_replay_says_what_it_presumed_and_a_trial_policy_has_the_change_looked_at() {
    let fx = repository();
    let mut server = Server::exec(&fx, User::Root, &["--policy", "builtin:allow-all"]);
    server.run(SET_NAME).ok();
    server.close();
    assert_mentions(
        &printed(&fx, &["replay"], 1),
        &["if the change was not inert", "whether 1 change that"],
    );

    let fx = repository();
    let flags = ["--policy", "builtin:allow-all", "--trial-policy", "builtin:default"];
    let mut server = Server::exec(&fx, User::Root, &flags);
    server.run(SET_NAME).ok();
    server.ok(append(CONFIG, NAME));
    server.ok(append(CONFIG, PAGER));
    server.close();
    assert_eq!(writes(&fx), json!([["allow", true], ["allow", true], ["allow", false]]));
    let calls = log::of_kind(&fx, "call");
    let differs = |call: &Value| call["trial"].to_string().contains("code-git");
    assert_eq!(calls.iter().map(differs).collect::<Vec<_>>(), [false, false, true]);
}

#[test]
fn a_reload_stops_an_inert_change_only_if_the_new_policy_would() {
    for (policy, lands) in [(only_inert(), true), (always_asking(), false)] {
        let fx = repository();
        let mut server = Server::exec(&fx, User::Root, &["--policy", &fx.policy(ALL)]);
        let held = Held::start(&fx, &mut server, SET_NAME);
        fx.policy(&policy);
        wait_until(|| !log::of_kind(&fx, "reload").is_empty());
        let ran = held.release(&mut server);
        assert_eq!(ran.body["reason"] == "access_withdrawn", !lands, "{}", ran.body);
        assert_eq!(fx.text(CONFIG).contains("Ada"), lands);
    }
}

#[test]
fn explain_test_and_check_know_it() {
    let fx = repository();
    let explain = |words: &[&str], status| printed(&fx, &[&["explain"], words].concat(), status);
    assert_mentions(&explain(&["write", CONFIG], 1), &["inert     false", "--inert"]);
    assert_mentions(&explain(&["write", CONFIG, "--inert"], 0), &["inert     true"]);
    explain(&["create", ".git/hooks/pre-push", "--inert"], 1);
    assert_mentions(&explain(&["read", CONFIG, "--inert"], 2), &["only a change to a file"]);

    let cases = "version = 1\ncases = [{ action = 'create', path = 'a/', inert = true, expect = 'allow' }]";
    let cases = fx.write("../x.cases.toml", cases);
    assert_mentions(&printed(&fx, &["test", &cases], 2), &["only a change to a file"]);

    let on_read = r#"forbid (principal, action == Action::"read", resource) when { resource.inert };"#;
    let check = |rules: &str, status| printed(&fx, &["check", "--strict", &fx.policy(rules)], status);
    assert_mentions(
        &check(&format!("{ALL}{on_read}"), 1),
        &["always-false", "resource.inert"],
    );
    check(&only_inert(), 0);
}

#[test]
fn diff_finds_what_only_an_inert_change_gains_and_knows_that_nothing_else_is_inert() {
    let fx = Fixture::new();
    let diff = |old: &str, new: &str, status| {
        let files = [fx.write("../old.cedar", old), fx.write("../new.cedar", new)];
        printed(&fx, &["diff", &files[0], &files[1]], status)
    };
    assert_mentions(
        &diff(&always_asking(), &only_inert(), 1),
        &["WIDER", "if the change is inert"],
    );
    for never in [
        r#"forbid (principal, action in Action::"observe", resource) when { resource.inert };"#,
        r#"forbid (principal, action, resource is Entry) when { resource.inert && resource.kind != "file" };"#,
    ] {
        diff(&format!("{ALL}{never}"), ALL, 0);
    }
}
