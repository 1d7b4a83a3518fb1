//! The queries and the collector's configs in `audit/` work as they are shipped.

use std::collections::BTreeSet;
use std::fs;
use std::net::TcpListener;
use std::process::Command;

use serde_json::json;

use super::*;
use crate::harness::wait::eventually;
use crate::harness::{log, sha256, utf8};

#[test]
fn each_query_answers_its_question() {
    let (fx, governed) = (scene(), written::governed());
    let mut asked = BTreeSet::new();
    // The given fields of each answer, sorted.
    let mut ask = |fx: &Fixture, name: &str, fields: &[&str]| {
        let query = in_repository(&format!("audit/queries/{name}.jq"));
        let mut jq = Command::new("jq");
        let output = jq
            .arg(if name == "agents" { "-cnf" } else { "-cf" })
            .arg(&query)
            .args(log::files(fx))
            .output()
            .unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
        asked.insert(query);
        let answers = json_lines(&String::from_utf8(output.stdout).unwrap().replace(&fx.abs(""), "/"));
        let mut answers: Vec<Value> = answers
            .iter()
            .map(|answer| fields.iter().map(|field| answer[field].clone()).collect())
            .collect();
        answers.sort_by_key(Value::to_string);
        json!(answers)
    };
    assert_eq!(
        ask(&fx, "refusals", &["verdict", "target", "rules"]),
        json!([
            ["approval", "/src2/lib.rs", ["ask-first"]],
            ["deny", "/env", ["no-env"]],
            ["deny", "/env", ["no-env"]]
        ])
    );
    assert_eq!(
        ask(&fx, "changes", &["action", "path", "after"]),
        json!([
            ["create", "/out.txt", sha256("made\n")],
            ["write", "/src/main.rs", sha256("new code")]
        ])
    );
    assert_eq!(
        ask(&fx, "reads", &["agent", "path"]),
        json!([
            ["builder", "/src/main.rs"],
            ["local", "/src/main.rs"],
            ["local", "/src2/lib.rs"]
        ])
    );
    assert_eq!(
        ask(&fx, "commands", &["line", "returncode", "changes"]),
        json!([["echo made > out.txt", 0, 1]])
    );
    assert_eq!(ask(&fx, "agents", &["builder"]), json!([[{"ok": 3, APPROVAL: 1}]]));
    assert_eq!(
        ask(&governed, "approvals", &["status", "by", "via"]),
        json!([["approved", "reviewer", "cli"], ["denied", "reviewer", "elicitation"]])
    );
    assert_eq!(
        ask(&governed, "policies", &["kind", "outcome", "sources"]),
        json!([
            ["reload", "applied", ["draft.cedar"]],
            ["reload", "refused", []],
            ["start", null, []]
        ])
    );
    let shipped = fs::read_dir(in_repository("audit/queries"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    assert_eq!(asked, shipped.collect());
}

/// Runs a shipped config, with this test's folders and port in place of those that its head says to set.
fn rsyslog(fx: &Fixture, name: &str, port: u16) -> Running {
    let mut config = fx
        .text(in_repository(&format!("audit/rsyslog/{name}.conf")))
        .replace("10514", &port.to_string());
    for (theirs, ours) in [
        ("/var/lib/fsgate", "state"),
        ("/var/spool/fsgate-sender", "spool"),
        ("/var/log/fsgate", "copy"),
    ] {
        fx.mkdir(fx.base.join(ours));
        config = config.replace(theirs, utf8(&fx.base.join(ours)));
    }
    assert!(config.contains(r#""127.0.0.1""#));
    let config = fx.write(fx.base.join(name), config);
    let started = Command::new(in_repository("target/tools/rsyslog/run"))
        .args(["-n", "-i", "NONE", "-f", &config])
        .spawn();
    Running(started.expect("scripts/install-test-tools has unpacked rsyslog"))
}

#[test]
fn rsyslog_ships_each_byte_and_the_copy_verifies() {
    let odd = "é\u{7f} \t#012 %msg% \\ \u{202e}";
    let fx = Fixture::with_files(&[(odd, "")]);
    // The start record holds the policy, so it is far over each of rsyslog's default limits.
    let policy = fx.policy(&format!("{POLICY}// {}\n", "long ".repeat(200_000)));
    let mut first = Server::with_flags(&fx, &["--policy", &policy, "--audit-segment-bytes", "20000"]);
    first.ok(read(odd));
    assert!(log::text(&fx).lines().any(|line| line.len() > 1_000_000));

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (_receiver, mut sender) = (rsyslog(&fx, "receiver", port), rsyslog(&fx, "sender", port));
    let await_copy = || {
        let contents = |folder: &str| {
            let files = log::files_in(&fx.base.join(folder));
            files
                .iter()
                .map(|file| (file.file_name().unwrap().to_owned(), fx.bytes(file)))
                .collect::<Vec<_>>()
        };
        eventually("an exact copy", || {
            (contents("copy") == contents("state/audit")).then_some(())
        });
    };
    await_copy();
    let mut second = Server::start(&fx);
    first.pipeline(&vec![read(odd); 200]);
    second.ok(write("new", "text"));
    second.close();
    await_copy();

    // What is written while the sender is stopped follows, and nothing comes twice.
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&sender.0),
        rustix::process::Signal::TERM,
    )
    .unwrap();
    sender.0.wait().unwrap();
    first.pipeline(&vec![read(odd); 50]);
    first.close();
    let _sender = rsyslog(&fx, "sender", port);
    await_copy();
    run(&fx, &["checkpoint", "--out", "heads.json"], 0);
    let report = json(
        &fx,
        &["verify", "--strict", "--audit-dir", "copy", "--against", "heads.json"],
        0,
    );
    assert_eq!(report["records"], log::records(&fx).len());
}
