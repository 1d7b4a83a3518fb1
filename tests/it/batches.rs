//! JSON-RPC batches, which revision 2025-03-26 demands and no other has.

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, Way};
use crate::harness::wait::wait_until;
use crate::harness::{Call, Fixture, Server, assert_mentions, log};

const REVISION: &str = "2025-03-26";
const WITH_HANDSHAKE: [Way; 3] = [Way::Session, Way::Stateless, Way::Sse];

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
}

fn call(id: u64, call: Call) -> Value {
    request(id, "tools/call", call.params())
}

fn cancellation(id: u64) -> Value {
    json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
}

fn watched_endless(id: u64) -> Value {
    let mut endless = call(id, digest("endless"));
    endless["params"]["_meta"] = json!({"progressToken": "watched"});
    endless
}

fn on_stdio(fx: &Fixture, flags: &[&str], revision: &str) -> Server {
    let mut server = Server::spawn(fx.command(flags));
    server.initialize(revision);
    server
}

/// Sends `batch` on each transport, to a new server with the file `f`, and has `check` look at the responses.
fn on_each_transport(flags: &[&str], batch: &Value, check: impl Fn(&Fixture, &[Value])) {
    let scene = || Fixture::with_files(&[("f", &"x".repeat(1000)), (".aws/credentials", "closed")]);
    let fx = scene();
    let mut server = on_stdio(&fx, flags, REVISION);
    server.send_bytes(format!("{batch}\n"));
    check(&fx, server.wait_for(Value::is_array).as_array().unwrap());
    assert_eq!(server.close(), [Value::Null; 0]);

    for way in WITH_HANDSHAKE {
        let fx = scene();
        let server = Remote::start(&fx, way, flags);
        let mut client = server.anyone.speaking(REVISION).connect();
        // A client of this revision does not know the header.
        let posted = client
            .http("POST")
            .without("Mcp-Protocol-Version")
            .body(batch.to_string())
            .send();
        let mut response = if way == Way::Sse {
            client.stream()
        } else {
            posted.expect(200)
        };
        check(&fx, response.message().unwrap().as_array().unwrap());
    }
}

#[test]
fn each_member_is_answered_decided_and_recorded_as_if_it_came_alone() {
    let hello =
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "0"}});
    let mut later = call(19, create("later"));
    later["params"]["_meta"] = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let batch = json!([
        call(11, write("new", "text")),
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        call(12, read("new")),
        call(13, read(".aws/credentials")),
        request(14, "tools/list", json!({})),
        request(15, "ping", json!({})),
        request(16, "no/such/method", json!({})),
        [request(17, "ping", json!({}))],
        request(18, "initialize", hello),
        later,
        call(11, create("twin")),
    ]);
    on_each_transport(&[], &batch, |fx, responses| {
        let codes = Value::from_iter(responses.iter().map(|one| json!([one["id"], one["error"]["code"]])));
        let expected = json!([
            [11, null],
            [12, null],
            [13, null],
            [14, null],
            [15, null],
            [16, -32601],
            [null, -32600],
            [18, -32600],
            [19, -32600],
            [11, -32600],
        ]);
        assert_eq!(codes, expected);
        assert_eq!(
            responses[1]["result"]["structuredContent"]["res"]["info"]["content"],
            "text"
        );
        assert!(responses[3]["result"]["tools"].is_array());
        assert_eq!(responses[4]["result"], json!({}));
        let outcomes = Value::from_iter(log::of_kind(fx, "call").iter().map(|call| call["outcome"].clone()));
        assert_eq!(outcomes, json!(["ok", "ok", DENIED]));
        assert!(!fx.has("later") && !fx.has("twin"));
    });
}

#[test]
fn a_batch_may_be_longer_than_the_limit_on_calls_in_flight() {
    let batch = Value::from_iter((100..200).map(|id| call(id, exists("f"))));
    on_each_transport(
        &["--max-calls", "1", "--max-calls-per-agent", "2"],
        &batch,
        |_, responses| {
            assert_eq!(responses.len(), 100);
            assert!(responses.iter().all(|one| one["result"]["isError"] == false));
        },
    );
}

#[test]
fn once_the_responses_fill_a_reply_the_rest_is_refused_and_not_run() {
    let batch = json!([
        call(11, read("f")),
        call(12, read("f")),
        call(13, create("new")),
        request(14, "ping", json!({}))
    ]);
    on_each_transport(&["--max-reply-bytes", "4000"], &batch, |fx, responses| {
        assert_eq!(responses.len(), 4);
        assert!(responses[..2].iter().all(|one| one["result"]["isError"] == false));
        for refused in &responses[2..] {
            assert_mentions(&refused["error"].to_string(), &["not run", "--max-reply-bytes"]);
        }
        assert!(!fx.has("new"));
    });
}

#[test]
fn an_empty_or_overlong_batch_is_refused_whole() {
    let fx = Fixture::new();
    let mut server = on_stdio(&fx, &[], REVISION);
    for length in [0, 101] {
        let batch = Value::from_iter((0..length).map(|id| call(id, create("new"))));
        server.send_bytes(format!("{batch}\n"));
        assert_mentions(
            &server.response(Value::Null)["error"].to_string(),
            &["-32600", "1 to 100"],
        );
    }
    assert!(!fx.has("new"));
}

#[test]
fn other_revisions_refuse_batches() {
    let fx = Fixture::new();
    let batch = json!([call(11, create("new"))]);
    for revision in [None, Some("2024-11-05"), Some("2025-06-18"), Some("2025-11-25")] {
        let mut server = Server::spawn(fx.command(&[]));
        if let Some(revision) = revision {
            server.initialize(revision);
        }
        server.send_bytes(format!("{batch}\n"));
        assert_mentions(
            &server.response(Value::Null)["error"].to_string(),
            &["-32600", REVISION],
        );
    }
    for way in Way::ALL {
        let server = Remote::start(&fx, way, &[]);
        let post = server.anyone.connect();
        let post = post.http("POST").body(batch.to_string());
        post.send().refused(400, REVISION);
        if way != Way::Stateless {
            post.header("Mcp-Protocol-Version", REVISION)
                .send()
                .refused(400, REVISION);
        }
    }
    assert!(!fx.has("new"));
}

#[test]
fn over_http_a_batch_needs_the_usual_headers_and_each_member_counts_against_the_rate() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Stateless, &["--rate-limit", "5"]);
    let client = server.anyone.speaking(REVISION).connect();
    let post = |length| {
        let batch = Value::from_iter((0..length).map(|id| call(id, create("new"))));
        client.http("POST").body(batch.to_string())
    };
    post(1)
        .header("Content-Type", "text/plain")
        .send()
        .refused(400, "Content-Type");
    post(100).send().refused(400, "at most 10 messages");
    assert!(!fx.has("new"));
}

#[test]
fn members_can_be_cancelled_while_they_run_or_wait() {
    let batch = json!([
        watched_endless(11),
        call(12, create("new")),
        call(13, exists("endless"))
    ]);
    let cancellations = json!([cancellation(12), cancellation(11)]);
    let check = |fx: &Fixture, responses: Value| {
        assert_eq!(
            Value::from_iter(responses.as_array().unwrap().iter().map(|one| one["id"].clone())),
            json!([13])
        );
        wait_until(|| log::text(fx).matches(r#""reason":"cancelled""#).count() == 2);
        assert!(!fx.has("new"));
    };

    let fx = Fixture::new();
    fx.endless_file("endless");
    let mut server = on_stdio(&fx, &["--call-timeout", "3600"], REVISION);
    server.send_bytes(format!("{batch}\n"));
    server.wait_for(|message| message["params"]["progressToken"] == "watched");
    server.send_bytes(format!("{cancellations}\n"));
    check(&fx, server.wait_for(Value::is_array));
    assert!(
        server
            .close()
            .iter()
            .all(|message| message["method"] == "notifications/progress")
    );

    for way in WITH_HANDSHAKE {
        let fx = Fixture::new();
        fx.endless_file("endless");
        let server = Remote::start(&fx, way, &[]);
        let mut client = server.anyone.speaking(REVISION).connect();
        let posted = client.http("POST").body(batch.to_string()).send();
        let mut stream = if way == Way::Sse { client.stream() } else { posted };
        assert_eq!(stream.message().unwrap()["method"], "notifications/progress");
        client.http("POST").body(cancellations.to_string()).send().expect(202);
        check(
            &fx,
            std::iter::from_fn(|| stream.message()).find(Value::is_array).unwrap(),
        );
    }
}
