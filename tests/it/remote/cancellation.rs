//! Cancellations that arrive in a POST of their own, and the streams of calls that take long.

use serde_json::json;

use super::{reasons, scene};
use crate::harness::call::*;
use crate::harness::http::{Client, Remote, Way};
use crate::harness::wait::wait_until;

fn cancel(client: &Client, id: u64) {
    client.notify("notifications/cancelled", json!({"requestId": id}));
}

#[test]
fn without_a_session_a_silent_call_gets_keep_alives_until_it_is_cancelled() {
    for way in [Way::Stateless, Way::Modern] {
        let fx = scene();
        let server = Remote::start(&fx, way, &[]);
        let mut client = server.anyone.connect();
        let mut response = client.post("tools/call", digest("endless").params()).send();
        assert_eq!(response.header("Content-Type"), Some("text/event-stream"));
        // The call sends nothing, so this waits for a keep-alive.
        response.skip(1);
        cancel(&client, 1);
        assert_eq!(response.message(), None);
        wait_until(|| reasons(&fx, "call") == ["cancelled"]);
    }
}

#[test]
fn without_a_session_only_its_own_caller_cancels_a_call() {
    let fx = scene();
    let [alice, bob] = ["alice", "bob"].map(|name| fx.token(name));
    let server = Remote::start(
        &fx,
        Way::Stateless,
        &["--trusted-proxy", "127.0.0.1", "--allow-anonymous"],
    );
    let mut client = server.with(&alice).connect();
    let mut pending = client.begin_endless();
    let elsewhere = server.with(&alice).sending("X-Forwarded-For", "192.0.2.1");
    for other in [server.with(&bob), server.anyone.clone(), elsewhere] {
        cancel(&other.connect(), pending.id);
    }
    cancel(&client, pending.id + 1);
    let refused = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": pending.id}});
    let refused = client.http("POST").body(refused.to_string());
    refused.header("Content-Type", "text/plain").send().expect(415);
    // More than can have been on the way.
    for _ in 0..10 {
        client.progress(&mut pending);
    }
    assert!(reasons(&fx, "call").is_empty());

    cancel(&client, pending.id);
    assert_eq!(client.answer(pending), None);
    wait_until(|| reasons(&fx, "call") == ["cancelled"]);
}

#[test]
fn without_a_session_an_id_that_two_programs_use_cancels_neither() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Stateless, &[]);
    let [mut first, mut second] = [(); 2].map(|()| server.anyone.connect());
    let mut pending = [first.begin_endless(), second.begin_endless()];
    cancel(&first, 1);
    for _ in 0..10 {
        first.progress(&mut pending[0]);
        second.progress(&mut pending[1]);
    }
    assert!(reasons(&fx, "call").is_empty());
}

#[test]
fn an_id_that_is_used_again_after_its_cancellation_keeps_its_answer() {
    for way in [Way::Session, Way::Stateless, Way::Sse] {
        let fx = scene();
        let server = Remote::start(&fx, way, &[]);
        for (method, params) in [("tools/call", read("f").params()), ("tools/list", json!({}))] {
            let mut client = server.anyone.connect();
            let cancelled = client.begin_endless();
            cancel(&client, cancelled.id);
            let again = json!({"jsonrpc": "2.0", "id": cancelled.id, "method": method, "params": params});
            let posted = client.http("POST").body(again.to_string()).send();
            let mut stream = if way == Way::Sse { client.stream() } else { posted };
            let answer = std::iter::from_fn(|| stream.message()).find(|message| message["id"] == cancelled.id);
            let result = &answer.unwrap()["result"];
            assert!(
                result["isError"] == false || result["tools"].is_array(),
                "{way:?}: {result}"
            );
        }
    }
}

#[test]
fn in_a_session_a_call_that_overtakes_the_cancellation_of_its_id_keeps_its_answer() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Session, &["--elicit", "always"]);
    let mut client = server.anyone.connect();
    let cancelled = client.begin_endless();
    // This call runs until its question is answered.
    let mut params = create(".bashrc").params();
    params["_meta"] = json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let again = json!({"jsonrpc": "2.0", "id": cancelled.id, "method": "tools/call", "params": params});
    let mut stream = client.http("POST").body(again.to_string()).send();
    let question = stream.message().unwrap();

    cancel(&client, cancelled.id);
    assert_eq!(client.answer(cancelled), None);
    let result = json!({"action": "accept", "content": {"approve": true}});
    let answer = json!({"jsonrpc": "2.0", "id": question["id"], "result": result});
    client.http("POST").body(answer.to_string()).send().expect(202);
    assert_eq!(stream.message().unwrap()["result"]["isError"], false);
}
