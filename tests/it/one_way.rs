//! Every call takes one way, whatever came before it on the connection, and rmcp cannot run one.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::harness::call::*;
use crate::harness::http::{Remote, Request, SESSION, Way};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, log};

/// The response to [`read_text`], byte for byte.
fn expected_response(id: u64, is_stateless: bool) -> String {
    let result_type = if is_stateless {
        r#""resultType":"complete","#
    } else {
        ""
    };
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"result":{{{result_type}"content":[{{"type":"text","text":"x"}}],"structuredContent":{{"content":"x"}},"isError":false}}}}"#
    )
}

fn read_text() -> serde_json::Value {
    json!({"name": "read_text_file", "arguments": {"path": "f"}})
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] })
        .collect()
}

#[test]
fn one_file_of_the_transports_runs_calls_and_rmcp_has_no_handler_for_them() {
    let transports = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/transport");
    let files_with = |code: &str| -> Vec<PathBuf> {
        let has_code = |file: &PathBuf| fs::read_to_string(file).unwrap().contains(code);
        rust_files(&transports).into_iter().filter(has_code).collect()
    };
    for code in ["core.call(", "core.slots", "CallControl::", "may_elicit("] {
        assert_eq!(files_with(code), [transports.join("call.rs")], "{code}");
    }
    assert_eq!(files_with("fn call_tool"), [] as [PathBuf; 0]);
}

#[test]
fn on_stdio_the_first_call_is_answered_like_a_later_one() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let mut server = Server::spawn(fx.command(&["--tools", "reference"]));
    server.initialize("2025-11-25");
    for _ in 0..3 {
        let id = server.send("tools/call", read_text());
        assert_eq!(server.response(id).to_string(), expected_response(id, false));
    }
}

#[test]
fn over_http_the_first_call_is_framed_like_a_later_one() {
    for way in Way::ALL {
        let fx = Fixture::with_files(&[("f", "x")]);
        let server = Remote::start(&fx, way, &["--tools", "reference"]);
        let mut client = server.anyone.connect();
        let mut events = (way == Way::Sse).then(|| client.stream());
        for number in 1..4 {
            let mut response = client.post("tools/call", read_text()).send();
            if let Some(events) = &mut events {
                // The handshake took the first id.
                assert_eq!(events.event().unwrap(), expected_response(number + 1, false));
            } else {
                // On a busy machine, a call can be slow enough to get a stream.
                let is_json = response.header("Content-Type") == Some("application/json");
                let text = if is_json {
                    response.text()
                } else {
                    response.event().unwrap()
                };
                assert_eq!(text, expected_response(number, way == Way::Modern));
            }
        }
    }
}

#[test]
fn a_quick_call_is_answered_with_plain_json() {
    for way in [Way::Session, Way::Modern, Way::Stateless] {
        let fx = Fixture::with_files(&[("f", "x")]);
        let server = Remote::start(&fx, way, &[]);
        let mut client = server.anyone.connect();
        wait_until(|| {
            client
                .post("tools/call", read("f").params())
                .send()
                .header("Content-Type")
                == Some("application/json")
        });
    }
}

#[test]
fn a_call_is_held_to_the_same_headers_as_a_request_that_rmcp_answers() {
    type Change = fn(Request) -> Request;
    // The harness tells names apart by case, so a name in lower case repeats a header.
    let changes: [Change; 17] = [
        |request| request,
        |request| request.without("Accept"),
        |request| request.header("Accept", "*/*"),
        |request| request.header("Accept", "application/json"),
        |request| request.header("Accept", "application/json;q=0.0, text/event-stream"),
        |request| {
            request
                .header("Accept", "Text/Event-Stream; q=0.1")
                .header("accept", "application/json")
        },
        |request| request.without("Content-Type"),
        |request| request.header("Content-Type", "text/plain"),
        |request| request.header("Content-Type", "Application/JSON; charset=utf-8"),
        |request| request.without("Mcp-Protocol-Version"),
        |request| request.header("Mcp-Protocol-Version", "2024-11-05"),
        |request| request.header("Mcp-Protocol-Version", "2026-07-28"),
        |request| request.header("Mcp-Protocol-Version", "2099-01-01"),
        |request| request.header("mcp-protocol-version", "2025-11-25"),
        |request| request.without("Mcp-Method"),
        |request| request.header("mcp-method", "tools/call"),
        |request| request.without(SESSION),
    ];
    for way in [Way::Session, Way::Modern, Way::Stateless] {
        let fx = Fixture::with_files(&[("f", "x")]);
        let server = Remote::start(&fx, way, &[]);
        let mut client = server.anyone.connect();
        let mut accepted = 0;
        for (number, change) in changes.iter().enumerate() {
            let listed = change(client.post("tools/list", json!({}))).send();
            let mut called = change(client.post("tools/call", read("f").params())).send();
            assert_eq!(called.status, listed.status, "{way:?}, change {number}");
            assert_eq!(
                called.text().contains(r#""isError":false"#),
                listed.status == 200,
                "{way:?}, change {number}"
            );
            accepted += usize::from(listed.status == 200);
        }
        assert_eq!(log::of_kind(&fx, "call").len(), accepted, "{way:?}");
    }
}

#[test]
fn the_name_in_the_header_may_be_in_base64_and_must_be_given_once() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let server = Remote::start(&fx, Way::Modern, &[]);
    let mut client = server.anyone.connect();
    let mut call = || client.post("tools/call", read("f").params());
    let encoded = call().header("Mcp-Name", "=?base64?ZnNfcmVhZF9mdWxsX3RleHQ=?=");
    assert_eq!(encoded.send().message().unwrap()["result"]["isError"], false);
    call().header("Mcp-Name", "=?base64?!?=").send().refused(400, "Base64");
    call()
        .header("mcp-name", "fs_read_full_text")
        .send()
        .refused(400, "duplicate");
    call().without("Mcp-Name").send().refused(400, "missing");
}

#[test]
fn in_a_session_a_long_silent_call_gets_a_stream_that_ends_when_it_is_cancelled() {
    let fx = Fixture::new();
    fx.endless_file("endless");
    let server = Remote::start(&fx, Way::Session, &[]);
    let mut client = server.anyone.connect();
    let mut response = client.post("tools/call", digest("endless").params()).send();
    assert_eq!(response.header("Content-Type"), Some("text/event-stream"));
    client.notify("notifications/cancelled", json!({"requestId": 1}));
    assert_eq!(response.message(), None);
}

#[test]
fn in_a_session_the_user_is_asked_on_the_calls_own_stream() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Session, &["--elicit", "always"]);
    let mut client = server.anyone.connect();
    let mut params = create(".bashrc").params();
    params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let mut stream = client.post("tools/call", params).send();
    let id = stream.message().unwrap()["id"].take();
    let answer = |approve: bool| {
        let result = json!({"action": "accept", "content": {"approve": approve}});
        client
            .http("POST")
            .body(json!({"jsonrpc": "2.0", "id": id, "result": result}).to_string())
    };
    // An answer in a request that is refused does not count.
    answer(false).header("Content-Type", "text/plain").send().expect(415);
    answer(true).send().expect(202);
    assert_eq!(stream.message().unwrap()["result"]["isError"], false);
    assert!(fx.has(".bashrc"));
}

#[test]
fn a_call_whose_client_has_hung_up_ends_with_its_session() {
    let fx = Fixture::new();
    fx.endless_file("endless");
    let server = Remote::start(&fx, Way::Session, &["--max-sessions-per-agent", "1"]);
    drop(server.anyone.connect().begin_endless());
    // A new session evicts the old one as soon as the server has seen the connection close.
    wait_until(|| server.anyone.knock().send().status == 200);
    wait_until(|| log::text(&fx).contains(r#""reason":"cancelled""#));
}

#[test]
fn a_cancelled_call_that_waited_for_a_slot_does_not_keep_the_next_cancellation_from_being_read() {
    let fx = Fixture::with_files(&[("f", "x")]);
    fx.endless_file("endless");
    let mut server = Server::with_flags(&fx, &["--max-calls", "1", "--call-timeout", "3600"]);
    let mut params = digest("endless").params();
    params["_meta"] = json!({"progressToken": 7});
    let running = server.send("tools/call", params);
    server.wait_for(|message| message["params"]["progressToken"] == 7);
    let waiting = server.send("tools/call", create("new").params());
    server.notify("notifications/cancelled", json!({"requestId": waiting}));
    server.result("ping", json!({}));
    server.notify("notifications/cancelled", json!({"requestId": running}));

    wait_until(|| log::text(&fx).matches(r#""reason":"cancelled""#).count() == 2);
    assert!(!fx.has("new"));
}

#[test]
fn in_a_session_the_stream_of_a_running_call_can_be_resumed_by_that_session_alone() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Session, &["--elicit", "always"]);
    let mut client = server.anyone.connect();
    let mut params = create(".bashrc").params();
    params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let mut socket = BufReader::new(client.post("tools/call", params).write(0).unwrap());
    let mut field = |name: &str| {
        let mut lines = socket.by_ref().lines();
        lines
            .find_map(|line| Some(line.unwrap().strip_prefix(name)?.trim().to_owned()))
            .unwrap()
    };
    let event_id = field("id:");
    let question: serde_json::Value = serde_json::from_str(&field("data:")).unwrap();
    drop(socket);

    let mut resumed = client.http("GET").header("Last-Event-ID", &event_id).send().expect(200);
    // If this took the stream over, the response would not arrive on the one above.
    let _foreign = server
        .anyone
        .connect()
        .http("GET")
        .header("Last-Event-ID", &event_id)
        .send();
    let result = json!({"action": "accept", "content": {"approve": true}});
    let answer = json!({"jsonrpc": "2.0", "id": question["id"], "result": result});
    client.http("POST").body(answer.to_string()).send().expect(202);
    assert_eq!(resumed.message().unwrap()["result"]["isError"], false);
    assert_eq!(resumed.message(), None);
}
