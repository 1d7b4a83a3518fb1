//! A revoked token or a new `forbid` stops a call under way. Nothing of it lands, and nothing returns.

use std::{fs, thread};

use serde_json::Value;

use super::{Held, serve_with};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{Ran, User, command, on_host};
use crate::harness::http::{Remote, Way};
use crate::harness::wait::{eventually, wait_until};
use crate::harness::{Fixture, Server, assert_mentions, log};

const WORK: &str = "cat a; echo x > f";
const OUTPUT: &str = "what the command read";

fn scene() -> Fixture {
    Fixture::with_files(&[("a", OUTPUT)])
}

fn forbid(action: &str, name: &str) -> String {
    format!(
        r#"@id("new") forbid (principal, action == Action::"{action}", resource) when {{ resource.path like "/{name}" }};"#
    )
}

fn remote(fx: &Fixture, way: Way) -> Remote {
    let flags = ["--transport", way.transport(), "--port", "0", "--call-timeout", "3600"];
    let mut command = fx.exec_command(User::Root, &flags);
    command.args((way == Way::Stateless).then_some("--stateless"));
    Remote::spawn(command, way)
}

fn await_call_record(fx: &Fixture) -> Value {
    eventually("the call to end", || log::of_kind(fx, "call").pop())
}

#[track_caller]
fn assert_withheld(fx: &Fixture, ran: Ran) {
    assert!(!ran.body.to_string().contains(OUTPUT), "{}", ran.body);
    assert_eq!(ran.refused(DENIED).reason, "access_withdrawn");
    assert_eq!(fx.names(), ["a"]);
    log::assert_fits_schema(fx);
}

#[test]
fn a_new_forbid_stops_a_command_that_it_would_have_refused_or_masked() {
    for rule in [forbid("execute", "*"), forbid("read", "a"), forbid("list", "a")] {
        let fx = scene();
        let mut server = serve_with(&fx, User::Root, "");
        let held = Held::start(&fx, &mut server, WORK);
        fx.policy(&rule);
        assert_withheld(&fx, server.finish(&held.call, held.id));
    }
}

#[test]
fn a_new_forbid_on_a_file_that_is_only_in_gits_history_stops_a_command() {
    let fx = scene();
    on_host(&fx, ".", "git init -q; git add a; rm a");
    let mut server = serve_with(&fx, User::Root, "");
    let held = Held::start(&fx, &mut server, "git show :a");
    fx.policy(&forbid("read", "a"));
    let ran = server.finish(&held.call, held.id);
    assert!(!ran.body.to_string().contains(OUTPUT), "{}", ran.body);
    assert_eq!(ran.refused(DENIED).reason, "access_withdrawn");
}

#[test]
fn a_new_forbid_of_reveal_stops_a_command_whose_output_would_not_be_masked() {
    let fx = scene();
    let rules = fx.policy("");
    let mut server = Server::exec(&fx, User::Root, &["--policy", "builtin:allow-all", "--policy", &rules]);
    let held = Held::start(&fx, &mut server, WORK);
    fx.policy(&forbid("reveal", "absent"));
    assert_withheld(&fx, server.finish(&held.call, held.id));
}

#[test]
fn a_commands_changes_are_decided_again_before_they_land() {
    let fx = scene();
    let mut server = serve_with(&fx, User::Root, "");
    let held = Held::start(&fx, &mut server, WORK);
    fx.policy(&forbid("create", "f"));
    wait_until(|| !log::of_kind(&fx, "reload").is_empty());
    assert_withheld(&fx, held.release(&mut server));
    assert_mentions(&await_call_record(&fx)["decisions"].to_string(), &[r#"["new"]"#]);
}

#[test]
fn an_edit_that_does_not_concern_a_command_lets_it_finish() {
    let fx = scene();
    let mut server = serve_with(&fx, User::Root, "");
    let held = Held::start(&fx, &mut server, WORK);
    fx.policy(&(forbid("create", "other") + &forbid("read", "absent").replace("new", "newer")));
    wait_until(|| !log::of_kind(&fx, "reload").is_empty());
    assert_eq!(held.release(&mut server).ok(), OUTPUT);
    assert_eq!(fx.text("f"), "x\n");
}

#[test]
fn a_revoked_token_stops_its_command() {
    for way in Way::ALL {
        let fx = scene();
        let token = fx.token("alice");
        let server = remote(&fx, way);
        let alice = server.with(&token);
        // Without a session, not even the response's head comes before the call ends.
        let calling = thread::spawn(move || {
            let mut alice = alice.connect();
            let pending = alice.begin("tools/call", Held::call(WORK).params());
            alice.answer(pending)
        });
        Held::await_flag(&fx);
        fx.tokens(&["revoke", "alice"]);
        assert!(!format!("{:?}", calling.join().unwrap()).contains(OUTPUT), "{way:?}");
        assert_ne!(await_call_record(&fx)["outcome"], "ok", "{way:?}");
        assert_eq!(fx.names(), ["a"]);
    }
}

#[test]
fn nothing_lands_once_revoke_has_returned() {
    let fx = scene();
    let token = fx.token("alice");
    let server = remote(&fx, Way::Session);
    let _pending = server
        .with(&token)
        .connect()
        .begin("tools/call", Held::call(WORK).params());
    let flag = Held::await_flag(&fx);
    fx.tokens(&["revoke", "alice"]);
    fs::remove_file(flag).unwrap();
    assert_ne!(await_call_record(&fx)["outcome"], "ok");
    assert_eq!(fx.names(), ["a"]);
}

#[test]
fn a_new_forbid_stops_a_long_read() {
    let fx = scene();
    fx.endless_file("endless");
    let flags = [
        "--policy",
        "builtin:default",
        "--policy",
        &fx.policy(""),
        "--call-timeout",
        "3600",
    ];
    let mut server = Server::with_flags(&fx, &flags);
    let mut params = digest("endless").params();
    params["_meta"]["progressToken"] = "watched".into();
    let id = server.send("tools/call", params);
    server.wait_for(|message| message["method"] == "notifications/progress");
    fx.policy(&forbid("read", "endless"));
    assert_mentions(&server.response(id).to_string(), &["access_withdrawn", "Rule 'new'"]);
}

#[test]
fn the_request_of_a_revoked_agent_cannot_be_approved_nor_pass_to_its_next_token() {
    let fx = scene();
    let token = fx.token("alice");
    let server = remote(&fx, Way::Modern);
    let calls = [write(".bashrc", "x"), command("true").with("network", true)];
    let ids = calls
        .clone()
        .map(|call| server.with(&token).connect().call(call).approval_id());
    assert!(fx.run(&["approvals", "approve", &ids[1]]).status.success());
    fx.tokens(&["revoke", "alice"]);
    let next = fx.token("alice");
    wait_until(|| server.with(&next).knock().send().status == 200);

    let refused = fx.run(&["approvals", "approve", &ids[0]]);
    assert_eq!(refused.status.code(), Some(1));
    assert_mentions(&String::from_utf8(refused.stderr).unwrap(), &["revoked"]);
    for (call, id) in calls.into_iter().zip(ids) {
        assert_ne!(server.with(&next).connect().call(call).approval_id(), id);
    }
}
