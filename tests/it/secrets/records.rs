//! Secrets stay out of the log, the report, diagnostics and requests for approval, whatever the policy.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{approve, github_token, masks, random_word};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, command};
use crate::harness::tree::{Node, snapshot};
use crate::harness::{Call, Fixture, Server, assert_mentions, log, refused_start, utf8};

fn printed(fx: &Fixture, words: &[&str]) -> String {
    let output = fx.run(words);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_nowhere_in_state(fx: &Fixture, secret: &str) {
    for (name, node) in snapshot(&fx.state) {
        assert!(!matches!(node, Node::File(text) if text.contains(secret)), "{name}");
    }
}

#[test]
fn the_log_and_the_report_are_masked_even_if_the_policy_reveals() {
    let fx = Fixture::new();
    let token = github_token();
    let [bearer, password] = [32, 12].map(random_word);
    let mut server = Server::exec(&fx, User::Root, &["--policy=builtin:allow-all", "--tools=fs,exec"]);
    for call in [
        command(&format!("true -H \"Authorization: Bearer {bearer}\"")),
        command(&format!("cat >/dev/null <<END\n{token}\nEND")),
        command(&format!("true postgres://app:{password}@localhost/app")),
        command(&format!("true {token}")),
        find(".", &token),
        read(&token),
        read("a").with(&token, true),
    ] {
        server.call(&call);
    }
    server.request("tools/call", json!({"name": token, "arguments": {}}));
    let diagnostics = server.stderr();
    server.close();

    let page = fx.outside.join("report.html");
    printed(&fx, &["audit", "report", "--out", utf8(&page)]);
    let shown = printed(&fx, &["audit", "show"]);
    assert!(masks(&shown).len() >= 4, "{shown}");
    for text in [log::text(&fx), shown, fs::read_to_string(page).unwrap(), diagnostics] {
        for secret in [&token[4..], &bearer, &password] {
            assert!(!text.contains(secret), "{text:.2000}");
        }
    }
    log::assert_fits_schema(&fx);
    fx.assert_log_verifies(&[]);
}

#[test]
fn a_request_is_masked_and_can_still_be_approved() {
    let fx = Fixture::new();
    let token = github_token();
    fx.write("draft.json", format!("{{\"key\": \"{token}\"}}\n"));
    let mut server = Server::exec(&fx, User::Root, &["--tools=fs,exec"]);
    let text = format!("export KEY={token}\n");
    for call in [
        write(".bashrc", &text),
        write_base64(".zshrc", &STANDARD.encode(&text)),
        copy_file("draft.json", ".mcp.json"),
        command("cp draft.json mcp.json"),
        command(&format!("true {token}")).with("network", true),
    ] {
        let id = server.call(&call).approval_id();
        let shown = printed(&fx, &["approvals", "list", &id]);
        assert!(!masks(&shown).is_empty(), "{shown}");
        let stored = printed(&fx, &["approvals", "list", "--json"]);
        for secret in [&token[4..], &STANDARD.encode(&text)] {
            assert!(!shown.contains(secret) && !stored.contains(secret), "{shown}{stored}");
        }
        approve(&fx, &id);
        server.ok(call);
    }
    assert_eq!(fx.text(".bashrc"), text);
    server.close();
    assert_nowhere_in_state(&fx, &token[4..]);
}

#[test]
fn code_cannot_hide_from_an_approver_as_a_password() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &["--tools=fs,exec"]);
    let word = random_word(24);
    for code in [
        format!("$(./{word})"),
        format!("`{word}`"),
        format!("{word};id"),
        format!("{word} now"),
    ] {
        let line =
            format!("password=\"{code}\"; true \"postgres://app:{code}@db\" -H \"Authorization: Bearer {code}\"");
        for call in [write(".bashrc", &line), command(&line).with("network", true)] {
            let id = server.call(&call).approval_id();
            let shown = printed(&fx, &["approvals", "list", &id]);
            assert_mentions(&shown, &[&format!("password=\"{code}\"")]);
        }
    }
}

#[test]
fn errors_and_diagnostics_are_masked() {
    let fx = Fixture::new();
    let token = github_token();
    let failure = Server::start(&fx).refused(read(&token), INVALID);
    assert_eq!(masks(&failure.message).len(), 1, "{}", failure.message);

    let missing = fx.outside.join(&token);
    let complaint = refused_start(fx.command(&["--policy", utf8(&missing)]));
    assert!(
        !complaint.contains(&token) && !masks(&complaint).is_empty(),
        "{complaint}"
    );

    fs::create_dir(&missing).unwrap();
    let mut server = Server::connect(fx.rootless(&["--log-level=info", "--lock-root", utf8(&missing)]));
    server.ok(Call::new("fs_is_file_exists", json!({"file_path": "a"})));
    let diagnostics = crate::harness::wait::wait_for(|| Some(server.stderr()).filter(|text| text.contains("roots")));
    assert!(
        !diagnostics.contains(&token) && !masks(&diagnostics).is_empty(),
        "{diagnostics}"
    );
}
