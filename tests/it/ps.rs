//! `fsgate ps` shows what the live servers of a state folder are running, and for whom.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::exec::User;
use crate::harness::http::{Remote, Way};
use crate::harness::wait::eventually;
use crate::harness::{Fixture, Server, assert_mentions, sha256};

/// What `ps` prints once it lists this many calls and connected agents.
#[track_caller]
pub fn await_ps(fx: &Fixture, calls: usize, connected: usize) -> Value {
    eventually("ps to show it", || {
        let shown = fx.run_for_json(&["ps", "--json"]).1;
        let count = |name: &str| shown[name].as_array().unwrap().len();
        ([count("calls"), count("connected")] == [calls, connected]).then_some(shown)
    })
}

fn table(fx: &Fixture) -> String {
    let output = fx.run(&["ps"]);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn status_files(fx: &Fixture) -> usize {
    fs::read_dir(fx.state.join("running")).unwrap().count()
}

#[test]
fn without_a_server_it_says_so_and_makes_nothing() {
    let fx = Fixture::new();
    assert_mentions(&table(&fx), &["No call is running"]);
    assert!(!fx.state.exists());
}

#[test]
fn it_shows_the_calls_and_callers_of_every_server() {
    let fx = Fixture::with_files(&[("a", "x")]);
    fx.endless_file("endless");
    let token = fx.token("alice");
    let mut local = Server::with_flags(&fx, &["--agent", "bob", "--call-timeout", "3600"]);
    let remote = Remote::start(&fx, Way::Session, &[]);
    let expected = json!([{"agent": "bob", "transport": "stdio", "peer": null, "last_call": null, "pid": local.pid()}]);
    assert_eq!(await_ps(&fx, 0, 1)["connected"], expected);

    remote.with(&token).connect().call(read("a")).ok();
    let id = local.send("tools/call", digest("endless").params());
    let shown = eventually("the long call", || {
        Some(await_ps(&fx, 1, 2)).filter(|shown| shown["calls"][0]["agent"] == "bob")
    });
    let call = &shown["calls"][0];
    assert_eq!(call["tool"], "fs_get_file_info");
    assert_eq!(call["subject"], "endless");
    assert_eq!(call["is_job"], false);
    let alice = &shown["connected"][0];
    assert_eq!(alice["transport"], "http");
    assert_eq!(alice["peer"], "127.0.0.1");
    assert!(alice["last_call"].is_string());
    assert_mentions(
        &table(&fx),
        &[call["id"].as_str().unwrap(), "endless", "alice", "127.0.0.1"],
    );

    let filtered = fx.run_for_json(&["ps", "--json", "--agent", "alice"]).1;
    assert_eq!(filtered["connected"], json!([alice]));
    assert!(!filtered.to_string().contains("bob"), "{filtered}");

    local.notify("notifications/cancelled", json!({"requestId": id}));
    await_ps(&fx, 0, 2);
}

#[test]
fn a_jobs_line_is_masked_and_escaped_however_long_it_is() {
    let secret = format!("ghp_{:.36}", sha256("a token for ps"));
    for padding in [0, 5000] {
        let fx = Fixture::new();
        let mut server = Server::exec(&fx, User::Root, &[]);
        let line = format!(
            "echo up; sleep 600 # {secret} \u{1b}[2J\u{202e}\u{200b}\n# {}",
            "x ".repeat(padding)
        );
        let mut job = server.start_job(&line);
        let shown = eventually("the job", || {
            Some(await_ps(&fx, 1, 1)).filter(|shown| shown["calls"][0]["is_job"] == true)
        });
        assert_eq!(shown["calls"][0]["id"], job.id);
        assert!(shown["calls"][0]["subject"].as_str().unwrap().len() < 1100);
        let table = table(&fx);
        assert_mentions(&table, &["job", "echo up; sleep 600", r"\u{1b}[2J\u{202e}\u{200b}\n#"]);
        let stored = fs::read_dir(fx.state.join("running")).unwrap().next().unwrap().unwrap();
        for text in [table, shown.to_string(), fx.text(stored.path())] {
            assert!(!text.contains(&secret[4..]), "{text}");
        }
        job.stop(&mut server);
        await_ps(&fx, 0, 1);
    }
}

#[test]
fn a_server_that_ended_or_was_killed_leaves_nothing_to_be_seen() {
    let fx = Fixture::new();
    fx.endless_file("endless");
    Server::start(&fx).close();
    assert_eq!(status_files(&fx), 0);

    let mut server = Server::with_flags(&fx, &["--call-timeout", "3600"]);
    server.send("tools/call", digest("endless").params());
    await_ps(&fx, 1, 1);
    server.kill();
    let nothing = json!({"calls": [], "connected": [], "frozen": [], "problems": []});
    assert_eq!(fx.run_for_json(&["ps", "--json"]), (0, nothing));
    assert_eq!(status_files(&fx), 0);

    Server::start(&fx).kill();
    let _next = Server::start(&fx);
    assert_eq!(status_files(&fx), 1);
}

#[test]
fn a_file_of_version_1_is_read_and_one_of_a_later_version_is_reported() {
    let fx = Fixture::new();
    let sample = include_str!("../samples/running-v1.json");
    let path = fx.write(fx.state.join("running/0123456789abcdef.json"), sample);
    let server = File::open(&path).unwrap();
    server.lock().unwrap();
    let stored: Value = serde_json::from_str(sample).unwrap();
    let shown = await_ps(&fx, 1, 1);
    assert_eq!(shown["calls"], stored["calls"]);
    assert_eq!(shown["connected"], stored["connected"]);

    fx.write(&path, sample.replace(r#""version":1"#, r#""version":2"#));
    let output = fx.run(&["ps"]);
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(
        &String::from_utf8(output.stderr).unwrap(),
        &["left out", "format version 1"],
    );
}
