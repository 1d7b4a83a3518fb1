//! Asking the client's user, in both protocol styles.

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, Way};
use crate::harness::{Call, Fixture, Reply, Server, assert_mentions, log};

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

/// What hosts send that never showed the question.
fn non_answers() -> [Value; 5] {
    [
        json!({"action": "decline"}),
        json!({"action": "cancel", "content": {"approve": true}}),
        json!({"action": "accept"}),
        json!({"action": "accept", "content": {}}),
        json!({"action": "accept", "content": {"approve": "true"}}),
    ]
}

fn with_handshake(fx: &Fixture, flags: &[&str], offer: Value) -> Server {
    let mut server = Server::spawn(fx.command(flags));
    let client = json!({"name": "an editor", "version": "0"});
    let capabilities = json!({"elicitation": offer});
    server.result(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client}),
    );
    server.notify("notifications/initialized", json!({}));
    server.catalog();
    server
}

fn next_question(server: &mut Server) -> Value {
    server.wait_for(|message| message["method"] == "elicitation/create")
}

fn answering(server: &mut Server, call: &Call, (field, answer): (&str, Value)) -> Reply {
    let (id, question) = (server.send("tools/call", call.params()), next_question(server));
    assert_mentions(
        question["params"]["message"].as_str().unwrap(),
        &[".bashrc", "code-shell"],
    );
    server.send_bytes(format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "id": question["id"], field: answer})
    ));
    let response = server.response(id);
    server.catalog().check(call, &response)
}

/// The parameters of `call` in the stateless revision, with `answer` to the `asked` result.
fn stateless(call: &Call, answer: Option<(&Value, Value)>) -> Value {
    let mut params = call.params();
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": {"name": "an editor", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
    });
    if let Some((state, answer)) = answer {
        (params["requestState"], params["inputResponses"]) = (state.clone(), json!({"approval": answer}));
    }
    params
}

#[track_caller]
fn assert_elicited(fx: &Fixture) {
    let approval = log::of_kind(fx, "intent")[0]["approval"].clone();
    assert_eq!(
        [&approval["via"], &approval["by"]],
        ["elicitation", "the user of an editor"]
    );
    log::assert_fits_schema(fx);
}

#[test]
fn with_a_handshake_only_an_explicit_yes_approves() {
    let fx = Fixture::new();
    let (mut server, call) = (with_handshake(&fx, &[], json!({})), create(".bashrc"));
    let id = answering(&mut server, &call, ("error", json!({"code": -32601, "message": "no"}))).approval_id();
    for answer in non_answers() {
        assert_eq!(answering(&mut server, &call, ("result", answer)).approval_id(), id);
    }
    assert!(!fx.has(".bashrc"));
    answering(&mut server, &call, ("result", yes())).ok();
    assert_elicited(&fx);

    let no = json!({"action": "accept", "content": {"approve": false}});
    assert_eq!(
        answering(&mut server, &delete(".bashrc"), ("result", no))
            .refused(DENIED)
            .reason,
        "approval_denied"
    );
    server.refused(delete(".bashrc"), DENIED);
    assert!(server.close().is_empty());
}

#[test]
fn a_client_that_leaves_or_cancels_is_not_waited_for() {
    let fx = Fixture::new();
    let mut server = with_handshake(&fx, &[], json!({"form": {}}));
    let (id, question) = (
        server.send("tools/call", create(".bashrc").params()),
        next_question(&mut server),
    );
    server.ok(create("others go on"));
    server.notify("notifications/cancelled", json!({"requestId": id}));
    let withdrawn = server.wait_for(|message| message["method"] == "notifications/cancelled");
    assert_eq!(withdrawn["params"]["requestId"], question["id"]);

    server.send("tools/call", create(".zshrc").params());
    next_question(&mut server);
    assert_mentions(&json!(server.close()).to_string(), &[APPROVAL]);
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn questions_never_take_up_the_room_for_their_answers() {
    let fx = Fixture::new();
    let mut server = with_handshake(&fx, &["--max-calls", "1"], json!({}));
    let (first, question) = (
        server.send("tools/call", create(".bashrc").params()),
        next_question(&mut server),
    );
    server.refused(create(".zshrc"), APPROVAL);
    server.send_bytes(format!(
        "{}\n",
        json!({"jsonrpc": "2.0", "id": question["id"], "result": yes()})
    ));
    assert_eq!(server.response(first)["result"]["isError"], false);
}

#[test]
fn a_client_is_not_asked_without_forms_or_against_the_operators_word() {
    let fx = Fixture::new();
    for (flags, offer) in [(&[][..], json!({"url": {}})), (&["--elicit", "never"], json!({}))] {
        let mut server = with_handshake(&fx, flags, offer);
        server.refused(create(".bashrc"), APPROVAL);
        assert!(server.close().is_empty());
    }
}

#[test]
fn without_a_handshake_an_answer_counts_once_and_for_its_own_call() {
    let fx = Fixture::with_files(&[(".bashrc", "")]);
    let (mut server, call) = (Server::spawn(fx.command(&[])), append(".bashrc", "x"));
    let asked = server.result("tools/call", stateless(&call, None));
    assert_eq!(asked["resultType"], "input_required");
    assert_mentions(
        asked["inputRequests"]["approval"]["params"]["message"]
            .as_str()
            .unwrap(),
        &["text: x"],
    );
    let state = &asked["requestState"];
    let mut send = |call: &Call, answer| server.result("tools/call", stateless(call, Some((state, answer))));

    for answer in non_answers() {
        assert_mentions(send(&call, answer)["content"][0]["text"].as_str().unwrap(), &[APPROVAL]);
    }
    assert_eq!(send(&append(".bashrc", "other"), yes())["resultType"], "input_required");
    assert_eq!(send(&call, yes())["isError"], false);
    assert_eq!(send(&call, yes())["resultType"], "input_required");
    assert_eq!(fx.text(".bashrc"), "x");
    assert_elicited(&fx);
}

#[test]
fn a_no_in_the_client_outweighs_a_yes_at_the_terminal() {
    let fx = Fixture::new();
    let (mut server, call) = (Server::spawn(fx.command(&[])), create(".bashrc"));
    let id = server.result("tools/call", stateless(&call, None))["requestState"].take();
    fx.approve(id.as_str().unwrap());
    let no = json!({"action": "accept", "content": {"approve": false}});
    assert_mentions(
        &server
            .result("tools/call", stateless(&call, Some((&id, no))))
            .to_string(),
        &["approval_denied"],
    );
}

#[test]
fn a_remote_agent_can_answer_itself_only_if_the_operator_says_so() {
    for (flags, may) in [(&[][..], false), (&["--elicit", "always"], true)] {
        let (fx, call) = (Fixture::new(), create(".bashrc"));
        let remote = Remote::start(&fx, Way::Modern, flags);
        let mut client = remote.anyone.connect();
        let asked = client.result("tools/call", stateless(&call, None));
        assert_eq!(asked["resultType"] == "input_required", may, "{asked}");
        let id = fx.requests()[0]["id"].clone();
        client.result("tools/call", stateless(&call, Some((&id, yes()))));
        assert_eq!(fx.has(".bashrc"), may);
        if !may {
            fx.approve(id.as_str().unwrap());
            client.call(call).ok();
        }
    }
}
