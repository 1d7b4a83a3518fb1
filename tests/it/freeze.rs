//! A frozen agent's calls and jobs stop, commit nothing, and stay refused until it is thawed.

use std::fs;
use std::io::Read;
use std::net::TcpListener;

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::commands::Held;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{Job, User, command, with_system_path};
use crate::harness::http::{Remote, Way};
use crate::harness::process::Process;
use crate::harness::wait::{eventually, wait_until};
use crate::harness::{Fixture, Server, assert_mentions, log};
use crate::ps::await_ps;

const OUTPUT: &str = "what the command read";

fn scene() -> Fixture {
    Fixture::with_files(&[("a", OUTPUT)])
}

/// Returns all that the command printed.
#[track_caller]
fn operate(fx: &Fixture, words: &[&str], code: i32) -> String {
    let output = fx.run(words);
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

fn serve(fx: &Fixture, agent: &str) -> Server {
    Server::with_flags(fx, &["--agent", agent])
}

#[track_caller]
fn assert_frozen(server: &mut Server, whom: &str) {
    for call in [read("a"), write("b", "x"), write(".bashrc", "x")] {
        let failure = server.refused(call, DENIED);
        assert_eq!(failure.reason, "frozen");
        assert_mentions(&failure.message, &["An operator froze", whom, "fsgate thaw"]);
    }
}

fn acts(fx: &Fixture) -> Vec<Value> {
    let mut records = log::of_kind(fx, "operator");
    records.sort_by_key(|record| record["time"].as_str().unwrap().to_owned());
    let act = |record: Value| json!([record["action"], record["agent"]]);
    records.into_iter().map(act).collect()
}

#[test]
fn one_agent_is_refused_on_every_server_and_after_a_restart_until_it_is_thawed() {
    let fx = scene();
    let [mut alice, mut alice_too, mut bob] = ["alice", "alice", "bob"].map(|agent| serve(&fx, agent));
    alice.ok(read("a"));
    await_ps(&fx, 0, 3);
    assert!(!operate(&fx, &["freeze", "alice"], 0).contains("No such agent"));
    assert_frozen(&mut alice, "this agent");
    assert_frozen(&mut alice_too, "this agent");
    bob.ok(read("a"));
    alice.close();
    let mut alice = serve(&fx, "alice");
    assert_frozen(&mut alice, "this agent");
    assert_eq!(fx.names(), ["a"]);
    assert!(!fx.state.join("approvals").exists());
    assert_mentions(&operate(&fx, &["ps"], 0), &["FROZEN"]);

    assert_mentions(&operate(&fx, &["thaw", "bob"], 1), &["not frozen"]);
    operate(&fx, &["thaw", "alice"], 0);
    alice.ok(write("b", "x"));
    operate(&fx, &["thaw", "alice"], 1);

    for server in [alice, alice_too, bob] {
        server.close();
    }
    assert_eq!(acts(&fx), [json!(["freeze", "alice"]), json!(["thaw", "alice"])]);
    assert_mentions(&operate(&fx, &["audit", "show"], 0), &["froze alice", "thawed alice"]);
    log::assert_fits_schema(&fx);
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn a_freeze_of_all_covers_newcomers_and_ends_only_with_a_thaw_of_all() {
    let fx = scene();
    operate(&fx, &["freeze", "--all"], 0);
    assert_mentions(&operate(&fx, &["freeze", "alice"], 0), &["No such agent is connected"]);
    operate(&fx, &["freeze", "bob"], 0);
    let [mut alice, mut bob, mut carol] = ["alice", "bob", "carol"].map(|agent| serve(&fx, agent));
    assert_frozen(&mut carol, "all agents");
    assert_mentions(&operate(&fx, &["thaw", "alice"], 1), &["thaw --all"]);
    assert_frozen(&mut alice, "all agents");
    assert_eq!(
        fx.run_for_json(&["thaw", "--all", "--json"]),
        (0, json!({"frozen": []}))
    );
    for server in [&mut alice, &mut bob, &mut carol] {
        server.ok(read("a"));
    }
    assert_eq!(acts(&fx).last(), Some(&json!(["thaw", null])));
    log::assert_fits_schema(&fx);
}

#[test]
fn it_takes_a_name_or_all_and_not_both() {
    let fx = scene();
    for words in [&["freeze"][..], &["thaw"], &["freeze", "a", "--all"], &["freeze", ""]] {
        operate(&fx, words, 2);
    }
    assert!(!fx.state.join("frozen.json").exists());
}

#[test]
fn a_remote_agents_long_call_is_stopped_and_told_why() {
    for way in [Way::Session, Way::Modern, Way::Sse] {
        let fx = scene();
        fx.endless_file("endless");
        let token = fx.token("alice");
        let server = Remote::start(&fx, way, &[]);
        let mut alice = server.with(&token).connect();
        let pending = alice.begin_endless();
        operate(&fx, &["freeze", "alice"], 0);
        assert_mentions(&alice.answer(pending).unwrap().to_string(), &["An operator froze"]);
        assert_eq!(alice.call(read("a")).refused(DENIED).reason, "frozen");
    }
}

#[test]
fn a_command_that_is_done_commits_nothing_and_its_output_is_withheld() {
    let fx = scene();
    let mut server = Server::exec(&fx, User::Root, &[]);
    let held = Held::start(&fx, &mut server, "cat a; echo x > f");
    operate(&fx, &["freeze", "local"], 0);
    let ran = held.release(&mut server);
    assert!(!ran.body.to_string().contains(OUTPUT), "{}", ran.body);
    assert_eq!(ran.refused(DENIED).reason, "frozen");
    assert_eq!(fx.names(), ["a"]);
}

#[test]
fn a_job_is_stopped_even_if_the_server_sees_the_freeze_only_after_its_thaw() {
    let fx = scene();
    let mut server = Server::exec(&fx, User::Root, &[]);
    let mut job = server.start_job("echo x > f; echo up; sleep 600");
    job.expect(&mut server, "up");
    let signal = |signal| kill_process(Process(server.pid()).id(), signal);
    signal(Signal::STOP).unwrap();
    operate(&fx, &["freeze", "--all"], 0);
    operate(&fx, &["thaw", "--all"], 0);
    signal(Signal::CONT).unwrap();
    assert_eq!(job.end(&mut server).body["reason"], "frozen");
    assert_eq!(fx.names(), ["a"]);
}

#[test]
fn a_jobs_connection_is_cut() {
    let fx = scene();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = format!("host.fsgate.internal:{}", listener.local_addr().unwrap().port());
    let mut server = Server::exec(&fx, User::Root, &["--policy", "builtin:allow-all"]);
    let call = command(&format!("curl -s http://{host}/")).with("hosts", json!([host]));
    let job = Job::of(&server.execute(&call.with("background", true)));
    listener.set_nonblocking(true).unwrap();
    let mut connection = eventually("the job to connect", || listener.accept().ok()).0;
    connection.set_read_timeout(Some(server.patience)).unwrap();
    connection.read_exact(&mut [0; 3]).unwrap();
    operate(&fx, &["freeze", "local"], 0);
    if let Err(error) = connection.read_to_end(&mut Vec::new()) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    let record = eventually("the job's record", || log::of_kind(&fx, "call").pop());
    assert_eq!(record["id"], job.id);
    assert_eq!(record["reason"], "frozen");
}

#[test]
fn it_returns_only_once_a_commit_that_was_past_its_last_check_has_ended() {
    let fx = scene();
    Server::start(&fx).close();
    let trace = fx.outside.join("trace");
    let output = format!("--output={}", trace.display());
    let slow_swap = [
        "strace",
        "--follow-forks",
        &output,
        "--trace=renameat2",
        "--inject=renameat2:delay_enter=2s:when=1",
    ];
    let mut server = Server::connect(with_system_path(fx.wrapped(&slow_swap, &[])));
    let id = server.send("tools/call", write("a", "new").params());
    wait_until(|| fx.text(&trace).contains(r#""a""#));
    operate(&fx, &["freeze", "local"], 0);
    assert_eq!(fx.text("a"), "new");
    assert_ne!(server.response(id)["result"]["isError"], true);
    server.close();
}

#[test]
fn a_freeze_holds_without_a_record_and_a_thaw_does_not() {
    let fx = scene();
    let mut server = serve(&fx, "alice");
    let no_folder = fx.write(fx.outside.join("file"), "");
    let said = operate(&fx, &["freeze", "alice", "--audit-dir", &no_folder], 2);
    assert_mentions(&said, &["the freeze is in force", "not on record"]);
    assert_frozen(&mut server, "this agent");
    operate(&fx, &["thaw", "alice", "--audit-dir", &no_folder], 2);
    assert_frozen(&mut server, "this agent");
}

#[test]
fn while_the_freezes_cannot_be_read_every_call_is_refused() {
    let fx = scene();
    let file = fx.state.join("frozen.json");
    for text in [Some(""), Some("{"), Some(r#"{"version": 2, "freezes": []}"#), None] {
        match text {
            Some(text) => drop(fx.write(&file, text)),
            None => fx.link(&file, "nowhere"),
        }
        let mut server = Server::start(&fx);
        let failure = server.refused(read("a"), DENIED);
        assert_mentions(&failure.message, &["cannot read which agents are frozen"]);
        assert_mentions(&server.stderr(), &["frozen.json"]);
        assert_mentions(&operate(&fx, &["thaw", "--all"], 2), &["frozen.json", "delete it"]);
        assert_mentions(&operate(&fx, &["ps"], 1), &["frozen.json"]);
        fs::remove_file(&file).unwrap();
        server.ok(read("a"));
    }
}

#[test]
fn freezes_of_version_1_hold_however_the_file_was_saved() {
    let sample = include_str!("../samples/frozen-v1.json");
    for text in [sample.to_owned(), format!("\u{feff}{}", sample.replace('\n', "\r\n"))] {
        let fx = scene();
        fx.write(fx.state.join("frozen.json"), text);
        assert_frozen(&mut serve(&fx, "alice"), "this agent");
        serve(&fx, "bob").ok(read("a"));
        let frozen = json!([{"agent": "alice", "by": "carol as root", "time": "2026-12-30T09:04:00.75Z"}]);
        assert_eq!(fx.run_for_json(&["ps", "--json"]).1["frozen"], frozen);
    }
}
