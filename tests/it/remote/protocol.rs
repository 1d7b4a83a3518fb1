//! MCP over each way: calls, sessions, progress, cancellation and bad messages.

use serde_json::{Value, json};

use super::{reasons, records, scene};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, SESSION, Way};
use crate::harness::wait::wait_until;
use crate::harness::{Call, assert_mentions};

#[test]
fn calls_and_their_failures_travel_each_way() {
    for way in Way::ALL {
        let (fx, long) = (scene(), "é\n".repeat(100_000));
        let server = Remote::start(&fx, way, &[]);
        let mut client = server.anyone.connect();
        client.call(write("new", &long)).ok();
        assert!(fx.text("new") == long && client.call(read("new")).ok()["content"] == long);
        client.call(read("../outside/f")).refused(ESCAPE);
        let null = client
            .call(Call::new("fs_read_full_text", Value::Null))
            .refused(INVALID);
        assert_mentions(&null.message, &["file_path"]);
    }
}

#[test]
fn a_session_lasts_until_it_is_deleted() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Session, &[]);
    let mut client = server.anyone.connect();
    client.post("ping", json!({})).without(SESSION).send().expect(400);
    client
        .post("ping", json!({}))
        .header(SESSION, "made-up")
        .send()
        .refused(404, "Begin a new one");
    let mut stream = client.stream();
    client.http("DELETE").send().expect(202);
    assert_eq!(stream.message(), None);
    assert_eq!(client.status(), 404);
}

#[test]
fn an_sse_session_ends_with_its_stream_and_takes_its_calls_along() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Sse, &[]);
    server
        .anyone
        .request("POST", "/messages")
        .body("{}")
        .send()
        .refused(400, "sessionId");
    let mut client = server.anyone.connect();
    client.begin_endless();
    drop(client.stream());
    wait_until(|| reasons(&fx, "call") == ["cancelled"]);
    wait_until(|| client.status() == 404);
}

#[test]
fn without_sessions_any_replica_answers_any_request() {
    for way in [Way::Modern, Way::Stateless] {
        let fx = scene();
        let [first, second] = [(); 2].map(|()| Remote::start(&fx, way, &[]));
        let mut client = first.anyone.connect();
        client.caller = second.anyone.clone();
        client.call(read("f")).ok();
        assert_eq!(
            client.post("tools/list", json!({})).send().expect(200).header(SESSION),
            None
        );
        client.http("GET").send().expect(405);
    }
}

#[test]
fn the_stateless_revision_keeps_answers_private_and_holds_headers_to_the_body() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Modern, &[]);
    let mut client = server.anyone.connect();
    for method in ["server/discover", "tools/list"] {
        assert_eq!(client.result(method, json!({}))["cacheScope"], "private");
    }
    client
        .post("tools/call", delete("f").params())
        .header("Mcp-Name", "fs_read_full_text")
        .send()
        .expect(400);
    assert!(fx.has("f"));
}

#[test]
fn progress_rises_until_the_call_is_cancelled() {
    for way in Way::ALL {
        let fx = scene();
        let server = Remote::start(&fx, way, &[]);
        let mut client = server.anyone.connect();
        let mut pending = client.begin_endless();
        assert!(client.progress(&mut pending) < client.progress(&mut pending));
        client.cancel(pending);
        wait_until(|| reasons(&fx, "call") == ["cancelled"]);
        client.call(read("f")).ok();
    }
}

#[test]
fn hanging_up_without_a_session_cancels_a_call_that_has_sent_nothing() {
    for way in [Way::Modern, Way::Stateless] {
        let fx = scene();
        let server = Remote::start(&fx, way, &[]);
        let socket = server
            .anyone
            .connect()
            .post("tools/call", digest("endless").params())
            .write(0)
            .unwrap();
        wait_until(|| server.metric("calls_in_flight") == Some(1.0));
        drop(socket);
        wait_until(|| reasons(&fx, "call") == ["cancelled"]);
    }
}

#[test]
fn a_bad_body_gets_a_clear_error_and_the_session_goes_on() {
    let deep = |depth| {
        let nest = "[".repeat(depth) + &"]".repeat(depth);
        format!(r#"{{"jsonrpc": "2.0", "id": 77, "method": "ping", "params": {{"a": {nest}}}}}"#)
    };
    let nameless = r#"{"jsonrpc": "2.0", "id": 77, "method": "tools/call", "params": {}}"#;
    let cases = [
        (Vec::new(), None, -32700, "not valid JSON"),
        (b"{\"jsonrpc\":".into(), None, -32700, "not valid JSON"),
        (b"\xff\xfe".into(), None, -32700, "not valid JSON"),
        (b"{\"id\": 77}".into(), Some(77), -32600, "JSON-RPC 2.0"),
        (b"[]".into(), None, -32600, "Batches"),
        (nameless.into(), Some(77), -32602, "'name'"),
        (deep(65).into(), Some(77), -32600, "--max-json-depth"),
        (deep(100_000).into(), Some(77), -32600, "--max-json-depth"),
    ];
    for way in Way::ALL {
        let fx = scene();
        let server = Remote::start(&fx, way, &[]);
        let mut client = server.anyone.connect();
        for (body, id, code, hint) in &cases {
            let answer = client.http("POST").body(body.clone()).send().refused(400, hint);
            assert_eq!(
                (answer["id"].as_i64(), answer["error"]["code"].as_i64()),
                (*id, Some(*code)),
                "{answer}"
            );
        }
        assert_eq!(records(&fx, "rejected").len(), cases.len());
        client.call(read("f")).ok();
    }
}

#[test]
fn an_oversized_body_is_refused_however_it_is_framed() {
    for way in Way::ALL {
        let fx = scene();
        let server = Remote::start(&fx, way, &["--max-request-bytes", "4096"]);
        let mut client = server.anyone.connect();
        for size in [4096, 1 << 20] {
            let request = client.post("tools/call", write("f", &"x".repeat(size)).params());
            request.send().refused(413, "--max-request-bytes");
            request.chunked().send().refused(413, "--max-request-bytes");
        }
        // A declared size is enough: the server does not wait for the bytes.
        client
            .http("POST")
            .body("")
            .header("Content-Length", "99999999999")
            .send()
            .refused(413, "4096");
        assert_eq!(fx.text("f"), "x");
        client
            .post("tools/call", write("under", &"x".repeat(3000)).params())
            .chunked()
            .send()
            .text();
        wait_until(|| fx.has("under"));
    }
}

#[test]
fn the_default_limit_lets_a_body_of_megabytes_in() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Modern, &[]);
    server.anyone.connect().call(write("big", &"x".repeat(5 << 20))).ok();
    assert_eq!(fx.bytes("big").len(), 5 << 20);
}
