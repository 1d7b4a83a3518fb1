//! What the audit log holds, what it never holds, and how it is chained.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions, log, sha256, utf8};

/// Stands for whatever files hold.
const PRIVATE: &str = "private-words";
const PRIVATE_BASE64: &str = "cHJpdmF0ZS13b3Jkcw==";

/// Serves calls of every sort, good and bad, and exits cleanly.
fn varied_run(flags: &[&str]) -> Fixture {
    let fx = Fixture::with_files(&[(".env", PRIVATE), ("dir/f", PRIVATE)]);
    let mut server = Server::with_flags(&fx, flags);
    for call in [
        create("new/a").with("content", PRIVATE),
        append("new/a", PRIVATE),
        write_base64("new/b", PRIVATE_BASE64),
        replace("new/a", PRIVATE, &PRIVATE.repeat(2)),
        read("dir/f"),
        read_bytes("dir/f", 0, 0),
        list("."),
        search_dir(".", PRIVATE),
        copy_dir("dir", "copy"),
        move_dir("copy", "new").overwriting(),
        delete("new/f"),
    ] {
        server.ok(call);
    }
    for (call, code) in [
        (read(".env"), DENIED),
        (write(".bashrc", PRIVATE), APPROVAL),
        (write("../outside/f", PRIVATE), ESCAPE),
        (write("f", PRIVATE).with("append", 1), INVALID),
        (write("f", "x").with("text", json!([PRIVATE])), INVALID),
        (write("f", "x").with("txet", PRIVATE), INVALID),
        (find(".", &format!("({PRIVATE}")).with("is_regex", true), INVALID),
    ] {
        server.refused(call, code);
    }
    server.request(
        "tools/call",
        Call::new("no_such_tool", json!({"body": PRIVATE})).params(),
    );
    server.send_bytes(format!("{{{PRIVATE}\n"));
    server.response(Value::Null);
    server.close();
    fx
}

fn last_call(fx: &Fixture) -> Value {
    log::of_kind(fx, "call").pop().unwrap()
}

/// The decision on `action` for the entry or tool called `name`.
#[track_caller]
fn decision<'a>(record: &'a Value, action: &str, name: &str) -> &'a Value {
    let spelled = |resource: &Value| {
        ["name", "root", "path"]
            .map(|key| resource[key].as_str().unwrap_or(""))
            .concat()
    };
    let is_wanted = |decision: &&Value| decision["action"] == action && spelled(&decision["resource"]) == name;
    let found = record["decisions"].as_array().unwrap().iter().find(is_wanted);
    found.unwrap_or_else(|| panic!("no {action} on {name} in {record}"))
}

#[test]
fn every_record_fits_the_published_schema() {
    assert!(!log::SCHEMA.is_valid(&json!({"kind": "call"})));
    let fx = varied_run(&["--audit-segment-bytes", "8192"]);
    log::assert_fits_schema(&fx);
    let records = log::records(&fx);
    for kind in ["start", "segment", "intent", "call", "invalid", "checkpoint"] {
        assert!(records.iter().any(|record| record["kind"] == kind), "no {kind} record");
    }
}

#[test]
fn the_log_is_chained_private_and_sealed() {
    let fx = varied_run(&[]);
    let [file] = &log::files(&fx)[..] else {
        panic!("expected one file")
    };
    assert!(utf8(file).ends_with("-000001.jsonl"));
    assert_eq!(fx.mode(file), 0o600);
    log::assert_chained(&log::text(&fx));
    let last = log::records(&fx).pop().unwrap();
    assert_eq!((&last["kind"], &last["sealed"]), (&json!("checkpoint"), &json!(true)));
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn the_chain_goes_on_across_segments() {
    let fx = varied_run(&["--audit-segment-bytes", "8192"]);
    let files = log::files(&fx);
    assert!(utf8(&files[1]).ends_with("-000002.jsonl"));
    assert_eq!(log::of_kind(&fx, "segment").len(), files.len() - 1);
    log::assert_chained(&log::text(&fx));
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn the_log_never_holds_contents() {
    let text = log::text(&varied_run(&[]));
    for line in text.lines() {
        assert!(!line.contains(PRIVATE) && !line.contains(PRIVATE_BASE64), "{line}");
    }
    assert_mentions(&text, &[&sha256(PRIVATE)]);
}

#[test]
fn a_stream_opens_with_the_roots_and_the_whole_policy() {
    let fx = Fixture::new();
    let policy = "permit(principal, action, resource); // and a comment";
    Server::with_flags(&fx, &["--policy", &fx.policy(policy)]).close();
    let first = &log::records(&fx)[0];
    assert_eq!(first["kind"], "start");
    assert_mentions(&first.to_string(), &[utf8(&fx.root), policy, env!("CARGO_PKG_VERSION")]);
}

#[test]
fn a_call_is_on_record_in_full_before_its_reply() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let mut server = Server::with_flags(&fx, &["--agent", "bot", "--group", "editors"]);
    server.ok(write("f", "new"));

    let record = last_call(&fx);
    let expected = json!({
        "agent": "bot",
        "groups": ["editors"],
        "transport": "stdio",
        "tool": "fs_write_text",
        "arguments": {"file_path": "f", "text": {"size": 3, "sha256": sha256("new")}},
        "outcome": "ok",
        "changes": [{
            "action": "write",
            "path": fx.abs("f"),
            "kind": "file",
            "before": sha256("old"),
            "after": sha256("new"),
        }],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&record[field], value, "{field}");
    }
    assert!(record["duration_us"].is_u64());
    assert_eq!(record["policy"].as_str().unwrap().len(), 64);
    assert_eq!(decision(&record, "call", "fs_write_text")["verdict"], "allow");
    assert_eq!(decision(&record, "write", &fx.abs("f"))["verdict"], "allow");
}

#[test]
fn each_change_follows_its_intent_and_has_its_digests() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let steps = [
        (write("a", "1"), vec![("create", "a", None, Some("1"))]),
        (append("a", "2"), vec![("write", "a", None, None)]),
        (replace("a", "1", "3"), vec![("write", "a", Some("12"), Some("32"))]),
        (copy_file("a", "b"), vec![("create", "b", None, Some("32"))]),
        (
            move_file("a", "c"),
            vec![("create", "c", None, Some("32")), ("delete", "a", Some("32"), None)],
        ),
        (delete("b"), vec![("delete", "b", Some("32"), None)]),
    ];
    for (call, changes) in steps {
        server.call(&call).ok();
        let record = last_call(&fx);
        let intent = log::of_kind(&fx, "intent").pop().unwrap();
        assert_eq!(intent["id"], record["id"], "{call}");
        assert!(intent["seq"].as_u64() < record["seq"].as_u64(), "{call}");

        let recorded = record["changes"].as_array().unwrap();
        assert_eq!(recorded.len(), changes.len(), "{record}");
        for (action, name, before, after) in changes {
            assert_mentions(&intent.to_string(), &[&fx.abs(name)]);
            let change = recorded.iter().find(|change| change["path"] == fx.abs(name)).unwrap();
            let got = json!([change["action"], change["before"], change["after"]]);
            assert_eq!(got, json!([action, before.map(sha256), after.map(sha256)]), "{call}");
        }
    }
}

#[test]
fn a_refusal_is_on_record_under_the_id_that_the_agent_was_given() {
    let fx = Fixture::with_files(&[(".env", "x")]);
    let mut server = Server::start(&fx);
    for (call, code, action, path, verdict, rule) in [
        (read(".env"), DENIED, "read", ".env", "deny", "secret-env-files"),
        (
            create(".bashrc"),
            APPROVAL,
            "create",
            ".bashrc",
            "approval",
            "code-shell",
        ),
    ] {
        let failure = server.refused(call, code);
        let record = last_call(&fx);
        assert_eq!([&record["id"], &record["outcome"]], [&failure.call_id, code]);
        let decided = decision(&record, action, &fx.abs(path));
        assert_eq!(
            [&decided["verdict"], &decided["rules"]],
            [&json!(verdict), &json!([rule])]
        );
    }
    let failure = server.refused(read(".env").with("colour", "red"), INVALID);
    assert!(log::records(&fx).iter().any(|record| record["id"] == failure.call_id));
    assert_eq!(log::of_kind(&fx, "intent"), [Value::Null; 0]);
}

#[test]
fn a_search_records_what_it_showed_and_what_it_was_refused() {
    let fx = Fixture::with_files(&[(".env", "hit"), ("shown", "hit")]);
    Server::start(&fx).ok(search_dir(".", "hit"));
    let record = last_call(&fx);
    assert_eq!(decision(&record, "read", &fx.abs("shown"))["verdict"], "allow");
    assert_eq!(decision(&record, "read", &fx.abs(".env"))["verdict"], "deny");
}

#[test]
fn servers_that_share_a_folder_keep_a_chain_each() {
    let fx = Fixture::new();
    let mut servers = [Server::start(&fx), Server::start(&fx)];
    let calls: Vec<_> = (0..40).map(|n| write(&n.to_string(), "x")).collect();
    for server in &mut servers {
        server.pipeline(&calls);
    }
    for server in servers {
        server.close();
    }
    assert_eq!(log::files(&fx).len(), 2);
    for file in log::files(&fx) {
        log::assert_chained(&fx.text(file));
    }
    assert_eq!(log::of_kind(&fx, "call").len(), 80);
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn a_signal_to_stop_seals_the_log() {
    for signal in [Signal::TERM, Signal::INT] {
        let fx = Fixture::new();
        let mut server = Server::start(&fx);
        server.ok(write("f", "x"));
        server.stop(signal);
        assert_eq!(log::records(&fx).pop().unwrap()["sealed"], true, "{signal:?}");
        fx.assert_log_verifies(&["--strict"]);
    }
}
