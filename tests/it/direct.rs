//! A client's later calls are answered like its first, and can be cancelled and drained.

use std::io::Write;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::http::{Remote, Way};
use crate::harness::wait::eventually;
use crate::harness::{Call, Fixture, Server, log};

fn scene() -> Fixture {
    let fx = Fixture::with_files(&[
        ("f", "x"),
        (".env", "x"),
        ("a.png", "x"),
        ("n.md", "---\na: 1\n---\n\"\\\u{1}"),
    ]);
    fx.write("long", "\t\"é😀\"\\\n\u{1}".repeat(40_000));
    fx.endless_file("endless");
    fx
}

/// One for each form of reply.
fn calls() -> [Call; 7] {
    [
        read("long"),
        read(".env"),
        read("f").with("unknown", 1),
        Call::new("read_text_file", json!({"path": "long"})),
        Call::new("read_media_file", json!({"path": "a.png"})),
        Call::new("read_n_markdown_file", json!({"path": "n.md"})),
        Call::new("no_such_tool", json!({})),
    ]
}

const SETS: [&str; 4] = ["--tools", "fs,reference,markdown", "--name", "n"];

#[track_caller]
fn assert_answers_alike(mut request: impl FnMut() -> Value) {
    let ids = regex::Regex::new("[0-9a-f]{16}").unwrap();
    let [first, second] = [(); 2].map(|()| {
        let mut response = request();
        response["id"].take();
        response.sort_all_objects();
        ids.replace_all(&response.to_string(), "").into_owned()
    });
    assert!(first == second, "{first:.500}\n{second:.500}");
}

fn stateless(call: &Call, revision: &str) -> Value {
    let mut params = call.params();
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": revision,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

/// A server that has answered a call.
fn warm(fx: &Fixture, flags: &[&str]) -> Server {
    let mut server = Server::with_flags(fx, &[&["--call-timeout", "3600"], flags].concat());
    server.ok(read("f"));
    server
}

fn was_cancelled(fx: &Fixture) {
    eventually("the cancellation", || {
        log::text(fx).contains(r#""reason":"cancelled""#).then_some(())
    });
}

#[test]
fn on_stdio_a_repeated_call_gets_the_same_response() {
    let fx = scene();
    for call in calls() {
        for revision in ["2024-11-05", "2025-11-25"] {
            let mut server = Server::spawn(fx.command(&SETS));
            server.initialize(revision);
            assert_answers_alike(|| server.request("tools/call", call.params()));
        }
        let mut server = Server::spawn(fx.command(&SETS));
        assert_answers_alike(|| server.request("tools/call", stateless(&call, "2026-07-28")));
    }
}

#[test]
fn over_http_a_repeated_call_gets_the_same_response() {
    let fx = scene();
    for way in [Way::Session, Way::Modern, Way::Stateless] {
        let server = Remote::start(&fx, way, &SETS);
        let mut client = server.anyone.connect();
        for call in [read("long"), read_lines(".env", 0, 1)].iter().chain(&calls()[3..6]) {
            assert_answers_alike(|| client.request("tools/call", call.params()));
        }
    }
}

#[test]
fn odd_messages_get_the_same_answer_first_or_later() {
    const PARAMS: &str = r#""name":"fs_read_full_text","arguments":{"file_path":"f"}"#;
    let answer = |server: &mut Server, line: &str| {
        server.send_bytes(format!("{line}\n"));
        server.wait_for(|message| message.get("method").is_none())
    };
    let fx = scene();
    let call = |params: &str| format!(r#"{{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{params}}}"#);
    let with_meta = |meta: &str| call(&format!(r#"{{{PARAMS},"_meta":{meta}}}"#));
    let lines = [
        (true, call(&format!("{{{PARAMS}}}"))),
        (true, with_meta(r#"{"trace":[{"a":1}],"progressToken":7}"#)),
        (true, with_meta(r#"{"tr\u0061ce":1}"#)),
        (false, format!(r#"["2.0","x","tools/call",{{{PARAMS}}}]"#)),
        (false, call(r#"["fs_read_full_text",{"file_path":"f"}]"#)),
        (false, with_meta(r#"{"trace":1e999}"#)),
        (false, with_meta(r#"{"trace":"\ud800"}"#)),
        (
            false,
            with_meta(&format!(r#"{{"trace":{}{}}}"#, "[".repeat(70), "]".repeat(70))),
        ),
        (false, call(&format!("{{{PARAMS}}}")).replace("2.0", "1.0")),
    ];
    let mut later = warm(&fx, &[]);
    for (succeeds, line) in lines {
        let first = answer(&mut Server::start(&fx), &line);
        assert_eq!(first["result"]["isError"] == false, succeeds, "{line}");
        assert_eq!(answer(&mut later, &line), first, "{line}");
    }
}

#[test]
fn a_good_call_vouches_for_no_other_envelope() {
    let fx = scene();
    let mut server = Server::spawn(fx.command(&["--max-json-depth", "6"]));
    server.result("tools/call", stateless(&read("f"), "2026-07-28"));
    let deep = read("f").with("a", json!([[[[1]]]]));
    for params in [
        stateless(&read("f"), "2099-01-01"),
        read("f").params(),
        stateless(&deep, "2026-07-28"),
    ] {
        assert!(server.request("tools/call", params)["error"].is_object());
    }

    let remote = Remote::start(&fx, Way::Modern, &[]);
    let mut client = remote.anyone.connect();
    client.call(read("f")).ok();
    for (name, value, status) in [
        ("Mcp-Name", "fs_delete_file", 400),
        ("Accept", "text/html", 406),
        ("Host", "a.example", 403),
    ] {
        client
            .post("tools/call", read("f").params())
            .header(name, value)
            .send()
            .expect(status);
    }
}

#[test]
fn a_long_call_holds_up_no_other_tells_its_progress_and_can_be_cancelled() {
    let fx = scene();
    let (mut server, mut params) = (warm(&fx, &[]), digest("endless").params());
    params["_meta"] = json!({"progressToken": 7, "vendor/trace": "a"});
    let id = server.send("tools/call", params);
    let [first, second] = [(); 2].map(|()| server.wait_for(|message| message["params"]["progressToken"] == 7));
    assert!(first["params"]["progress"].as_f64() < second["params"]["progress"].as_f64());
    server.ok(read("f"));
    for method in ["ping", "tools/call"] {
        server.send_bytes(format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": method, "params": read("f").params()})
        ));
        assert_eq!(server.response(id)["error"]["code"], -32600);
    }
    server.notify("notifications/cancelled", json!({"requestId": id}));
    was_cancelled(&fx);
    assert!(
        server
            .close()
            .iter()
            .all(|message| message["method"] == "notifications/progress")
    );
}

#[test]
fn a_signal_cancels_a_long_call_and_the_log_is_sealed() {
    let fx = scene();
    let mut server = warm(&fx, &[]);
    server.send("tools/call", digest("endless").params());
    server.ok(read("f"));
    assert!(server.stop(Signal::TERM).success());
    was_cancelled(&fx);
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn every_call_is_answered_before_the_end_of_input_ends_the_server() {
    let fx = scene();
    let mut server = warm(&fx, &["--max-calls", "4"]);
    for number in 0..200 {
        server.send("tools/call", create(&format!("new/{number}")).params());
    }
    assert_eq!(
        server
            .close()
            .iter()
            .filter(|answer| answer["result"]["isError"] == false)
            .count(),
        200
    );
}

#[test]
fn over_http_a_long_call_holds_up_no_other_and_is_cancelled_as_its_way_has_it() {
    for way in [Way::Session, Way::Modern, Way::Stateless] {
        let fx = scene();
        let server = Remote::start(&fx, way, &[]);
        let mut client = server.anyone.connect();
        client.call(digest("f")).ok();
        let mut request = client.post("tools/call", digest("endless").params());
        if way == Way::Session {
            let params = digest("endless").params();
            request = request
                .body(json!({"jsonrpc": "2.0", "id": "long", "method": "tools/call", "params": params}).to_string());
        }
        let socket = request.write(0).unwrap();
        eventually("the call", || {
            (server.metric("calls_in_flight") == Some(1.0)).then_some(())
        });
        client.call(digest("f")).ok();
        if way == Way::Session {
            client.notify("notifications/cancelled", json!({"requestId": "long"}));
        } else {
            drop(socket);
        }
        was_cancelled(&fx);
    }
}

#[test]
fn a_client_that_never_reads_cannot_keep_a_signal_from_ending_the_server() {
    let fx = scene();
    let mut server = fx
        .command(&[])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = server.stdin.take().unwrap();
    let line = |id| {
        let params = stateless(&read("long"), "2026-07-28");
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
        )
    };
    for ids in [0..1, 1..9] {
        input
            .write_all(ids.clone().map(line).collect::<String>().as_bytes())
            .unwrap();
        let calls = || {
            fx.state
                .join("audit")
                .is_dir()
                .then(|| log::text(&fx).matches(r#""kind":"call""#).count())
        };
        eventually("the calls", || (calls() == Some(ids.end)).then_some(()));
    }
    kill_process(Pid::from_child(&server), Signal::TERM).unwrap();
    assert!(eventually("the exit", || server.try_wait().unwrap()).success());
}
