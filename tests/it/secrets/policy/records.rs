//! What the log keeps of a decision, and what `audit show`, `policy replay` and a trial policy make of it.

use serde_json::{Value, json};

use super::{ALL, CLOSE_SECRETS, printed, project};
use crate::harness::call::{copy_dir, read, read_bytes, write};
use crate::harness::code::DENIED;
use crate::harness::exec::{User, command};
use crate::harness::{Fixture, Server, assert_mentions, log};

/// The decision on `action` in the latest call.
fn decision(fx: &Fixture, action: &str) -> Value {
    let call = log::of_kind(fx, "call").pop().unwrap();
    let mut decisions = call["decisions"].as_array().unwrap().iter();
    decisions.find(|decision| decision["action"] == action).unwrap().clone()
}

fn replayed(fx: &Fixture, flags: &[&str]) -> Value {
    fx.run_for_json(&[&["policy", "replay", "--json"], flags].concat()).1
}

#[test]
fn a_decision_says_whether_the_file_was_looked_at_and_replays_with_what_was_found() {
    let (fx, _) = project();
    let mut server = Server::start(&fx);
    let cases = [
        (".env", json!(["deny", true, true])),
        ("app/.env.development", json!(["allow", true, null])),
        ("src/conf.py", json!(["allow", null, null])),
    ];
    for (path, expected) in cases {
        server.call(&read(path));
        let made = decision(&fx, "read");
        assert_eq!(
            json!([made["verdict"], made["by_content"], made["resource"]["secret"]]),
            expected
        );
    }
    server.ok(copy_dir("app", "copy"));
    server.ok(write(".env.test", "PORT=1\n"));
    server.close();
    log::assert_fits_schema(&fx);

    let same = replayed(&fx, &[]);
    assert_eq!(
        json!([same["result"], same["unknown"]["contents"]]),
        json!(["unchanged", 0])
    );
    let draft = fx.policy(&format!("{ALL}{CLOSE_SECRETS}"));
    let said = printed(&fx, &["policy", "replay", "--policy", &draft], 0);
    assert_mentions(&said, &["the content of 1 file that the server did not look at"]);
}

#[test]
fn a_content_that_nobody_looked_at_is_presumed_from_the_name_and_marked() {
    let (fx, _) = project();
    let mut server = Server::with_flags(&fx, &["--policy", "builtin:allow-all"]);
    server.ok(read("app/.env.development"));
    server.close();
    let report = replayed(&fx, &[]);
    let example = &report["groups"][0]["examples"][0];
    assert_eq!(
        json!([example["draft"], example["presumed_secret"]]),
        json!(["deny", true])
    );
    assert_eq!(example.get("needs_list_on"), None);
    assert_mentions(
        &printed(&fx, &["policy", "replay"], 1),
        &[".env.development, if it held a secret"],
    );

    // The release denied `.env` by its name, and recorded nothing of its content.
    let old = replayed(
        &fx,
        &["--audit-dir", concat!(env!("CARGO_MANIFEST_DIR"), "/audit/sample")],
    );
    assert_eq!(
        json!([old["result"], old["unknown"]["contents"]]),
        json!(["unchanged", 1])
    );
}

#[test]
fn a_trial_policy_has_the_file_looked_at() {
    let (fx, _) = project();
    let draft = fx.policy(&format!("{ALL}{CLOSE_SECRETS}"));
    let mut server = Server::with_flags(&fx, &["--trial-policy", &draft]);
    server.ok(read("src/main.py"));
    server.ok(read("src/conf.py"));
    server.refused(read(".env"), DENIED);
    server.close();
    let calls = log::of_kind(&fx, "call");
    assert_eq!(
        [
            &calls[0]["trial"]["differences"][0],
            &calls[2]["trial"]["differences"][0]
        ],
        [&Value::Null; 2]
    );
    let differs = &calls[1]["trial"]["differences"][0];
    assert_eq!(
        json!([differs["verdict"], differs["resource"]["secret"]]),
        json!(["deny", true])
    );
}

#[test]
fn an_approved_reveal_or_use_is_shown_and_replayed() {
    let (fx, _) = project();
    let mut server = Server::exec(&fx, User::Root, &[]);
    let shown = || printed(&fx, &["audit", "show"], 0);
    let calls = [
        (read_bytes("src/conf.py", 0, 100), "revealed"),
        (command("test -s .env").with("use_files", json!([".env"])), "used"),
    ];
    for (call, verb) in calls {
        let id = server.call(&call).approval_id();
        assert!(!shown().contains(&format!("{verb} /")));
        printed(&fx, &["approvals", "approve", &id], 0);
        server.ok(call);
        assert_mentions(&shown(), &[&format!("{verb} /")]);
    }
    let used = decision(&fx, "read");
    assert_eq!(json!([used["for_command"], used["verdict"]]), json!([true, "approval"]));
    server.close();
    log::assert_fits_schema(&fx);

    assert_eq!(replayed(&fx, &[])["result"], "unchanged");
    let draft = fx.policy(&format!(
        r#"{ALL} forbid (principal, action, resource) when {{ context.for_command || action == Action::"reveal" }};"#
    ));
    let said = printed(&fx, &["policy", "replay", "--policy", &draft], 1);
    assert_mentions(&said, &["2 read, 2 reveal", "/.env for a command"]);
}
