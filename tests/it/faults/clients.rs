//! Clients that vanish or never read. Each has made a call before.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::http::{Remote, Way};
use crate::harness::process::Process;
use crate::harness::wait::{eventually, wait_until};
use crate::harness::{Fixture, log};

const CALLS: usize = 8;
const SENT: usize = 100;
/// More than a pipe holds.
const SIZE: usize = 200_000;

/// A server whose pipes the test holds itself. It is killed on drop.
struct Piped(Child);

impl Piped {
    fn start(mut command: Command) -> (Self, ChildStdin, BufReader<ChildStdout>) {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (mut input, mut output) = (
            child.stdin.take().unwrap(),
            BufReader::new(child.stdout.take().unwrap()),
        );
        let client = json!({"name": "tests", "version": "0"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": hello})
        )
        .unwrap();
        output.skip_until(b'\n').unwrap();
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "method": "notifications/initialized"})
        )
        .unwrap();
        input.write_all(line(0, &exists("f")).as_bytes()).unwrap();
        output.skip_until(b'\n').unwrap();
        (Self(child), input, output)
    }

    /// A server that has run all the calls that it may, and whose replies nobody reads.
    fn stalled(fx: &Fixture) -> (Self, ChildStdin, BufReader<ChildStdout>) {
        fx.write("f", "x".repeat(SIZE));
        let (server, mut input, output) = Self::start(fx.command(&["--max-calls", &CALLS.to_string()]));
        for id in 1..=SENT {
            input.write_all(line(id, &read("f")).as_bytes()).unwrap();
        }
        wait_until(|| log::of_kind(fx, "call").len() > CALLS);
        (server, input, output)
    }

    #[track_caller]
    fn assert_exits_and_seals(mut self, fx: &Fixture) {
        let status = eventually("the exit", || self.0.try_wait().unwrap());
        assert!(status.success(), "{status}");
        fx.assert_log_verifies(&["--strict"]);
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn line(id: usize, call: &Call) -> String {
    format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": call.params()})
    )
}

#[test]
fn unread_replies_hold_up_further_calls_and_all_arrive_whole_once_read() {
    let fx = Fixture::new();
    let (server, input, output) = Piped::stalled(&fx);
    let mut ids = BTreeSet::new();
    for (count, reply) in output.lines().take(SENT).enumerate() {
        assert!(
            log::of_kind(&fx, "call").len() <= count + CALLS + 4,
            "calls run ahead of the reader"
        );
        let reply: Value = serde_json::from_str(&reply.unwrap()).unwrap();
        assert_eq!(
            reply["result"]["structuredContent"]["res"]["info"]["content"]
                .as_str()
                .unwrap()
                .len(),
            SIZE
        );
        ids.insert(reply["id"].as_u64().unwrap());
    }
    assert_eq!(ids.len(), SENT);
    drop(input);
    server.assert_exits_and_seals(&fx);
}

#[test]
fn a_server_whose_replies_are_not_read_still_stops_on_sigterm() {
    let fx = Fixture::new();
    let (server, _input, _output) = Piped::stalled(&fx);
    kill_process(Process(server.0.id()).id(), Signal::TERM).unwrap();
    server.assert_exits_and_seals(&fx);
}

#[test]
fn a_server_ends_when_its_stalled_client_drops_one_pipe_or_both() {
    for keeps_input in [true, false] {
        let fx = Fixture::new();
        let (server, input, output) = Piped::stalled(&fx);
        let _input = keeps_input.then_some(input);
        drop(output);
        server.assert_exits_and_seals(&fx);
    }
}

#[test]
fn a_client_that_vanishes_in_a_call_and_in_a_line_leaves_nothing_running_or_half_written() {
    let fx = Fixture::with_files(&[("f", "old")]);
    fx.endless_file("endless");
    let (server, mut input, output) = Piped::start(fx.command(&["--call-timeout", "3600"]));
    let cut = line(2, &write("f", "new"));
    write!(input, "{}{}", line(1, &digest("endless")), &cut[..cut.len() - 3]).unwrap();
    drop((input, output));
    server.assert_exits_and_seals(&fx);
    assert_eq!(fx.text("f"), "old");
}

#[test]
fn clients_that_hang_up_at_any_point_leave_no_slot_or_descriptor_taken() {
    for way in Way::ALL {
        let fx = Fixture::with_files(&[("f", &"x".repeat(SIZE))]);
        let server = Remote::start(&fx, way, &["--rate-limit", "100000", "--max-calls-per-agent", "200"]);
        let process = Process(server.pid());
        let held = process.descriptors();
        let text = |round: usize| format!("round {round:02}\n").repeat(1000);
        for round in 0..10 {
            let mut client = server.anyone.connect();
            for call in [read("f"), write("w", &text(round))] {
                client.request("tools/call", call.params());
                // In the headers, in the body, before the reply, and in the reply.
                let request = client.post("tools/call", call.params());
                drop([request.bytes().len() - 20, 5, 0].map(|withheld| request.write(withheld).unwrap()));
                drop(client.begin("tools/call", call.params()));
            }
        }
        wait_until(|| server.metric("calls_in_flight") == Some(0.0) && process.descriptors() <= held);
        assert!((0..10).any(|round| fx.text("w") == text(round)), "{way:?}");
        assert_eq!(fx.names(), ["f", "w"], "{way:?}");
        server.anyone.connect().call(read("f")).ok();
        fx.assert_log_verifies(&[]);
    }
}

#[test]
fn an_unread_reply_on_the_direct_path_counts_against_its_agent_and_does_not_hold_up_the_exit() {
    for way in [Way::Session, Way::Modern, Way::Stateless] {
        let fx = Fixture::with_files(&[("f", "x"), ("big", &"x".repeat(8 << 20))]);
        let flags = [
            "--max-reply-bytes",
            "100000000",
            "--max-calls-per-agent",
            "1",
            "--client-timeout",
            "3600",
        ];
        let mut server = Remote::start(&fx, way, &[&flags[..], &["--drain-timeout", "0.2"]].concat());
        let mut client = server.anyone.connect();
        client.call(read("f")).ok();
        let mut unread = client.post("tools/call", read("big").params()).send().expect(200);
        unread.skip(4096);
        assert_eq!(client.status(), 429, "{way:?}");
        server.terminate();
        server.assert_exits_cleanly();
        fx.assert_log_verifies(&["--strict"]);
    }
}
