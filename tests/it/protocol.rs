//! MCP on stdio: revisions, bad messages, cancellation, progress and the end of input.

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Catalog, Fixture, Server, assert_mentions, log, utf8};

const WITH_HANDSHAKE: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
const STATELESS: &str = "2026-07-28";

/// Adds what a request of the stateless revision carries in place of a handshake.
fn stateless(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS,
        "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "0"},
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

fn send_with_progress(server: &mut Server, call: &Call) -> u64 {
    let mut params = call.params();
    params["_meta"] = json!({"progressToken": "watched"});
    server.send("tools/call", params)
}

fn next_progress(server: &mut Server) -> f64 {
    let message = server.wait_for(|message| message["method"] == "notifications/progress");
    assert_eq!(message["params"]["progressToken"], "watched");
    message["params"]["progress"].as_f64().unwrap()
}

#[test]
fn each_revision_with_a_handshake_is_served() {
    let fx = Fixture::with_files(&[("f", "x")]);
    for revision in WITH_HANDSHAKE {
        let mut server = Server::spawn(fx.command(&[]));
        let hello = server.initialize(revision);
        assert_eq!(hello["protocolVersion"], revision);
        assert_eq!(hello["serverInfo"]["name"], "fsgate");
        assert!(hello["capabilities"]["tools"].is_object());
        assert_mentions(hello["instructions"].as_str().unwrap(), &[utf8(&fx.root)]);
        assert_eq!(server.result("ping", json!({})), json!({}));
        assert_eq!(server.content(read("f")), "x");
        server.refused(read("f").with("file_path", 1), INVALID);
        assert!(server.close().is_empty());
    }
}

#[test]
fn an_unknown_revision_is_offered_a_known_one() {
    let fx = Fixture::new();
    let hello = Server::spawn(fx.command(&[])).initialize("1999-01-01");
    assert_eq!(hello["protocolVersion"], "2025-11-25");
}

#[test]
fn the_stateless_revision_is_served_without_a_handshake() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let mut server = Server::spawn(fx.command(&[]));
    let discovered = server.result("server/discover", stateless(json!({})));
    for revision in WITH_HANDSHAKE.into_iter().chain([STATELESS]) {
        assert!(
            discovered["supportedVersions"]
                .as_array()
                .unwrap()
                .contains(&json!(revision)),
            "{discovered}"
        );
    }
    assert_mentions(discovered["instructions"].as_str().unwrap(), &[utf8(&fx.root)]);

    let listing = server.result("tools/list", stateless(json!({})));
    assert_eq!(listing["cacheScope"], "private");
    let response = server.request("tools/call", stateless(read("f").params()));
    assert_eq!(response["result"]["resultType"], "complete");
    assert_eq!(Catalog::new(&listing).check(&read("f"), &response).ok()["content"], "x");
    server.close();
}

#[test]
fn a_stateless_call_may_be_the_very_first_message() {
    let fx = Fixture::new();
    Server::spawn(fx.command(&[])).result("tools/call", stateless(write("f", "x").params()));
    assert_eq!(fx.text("f"), "x");
}

#[test]
fn malformed_json_is_answered_and_serving_goes_on() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let mut server = Server::spawn(fx.command(&[]));
    let garble = |server: &mut Server| {
        for line in [
            &b"not json\n"[..],
            b"{\"jsonrpc\": \"2.0\", \"method\":\n",
            b"\xff\xfe\n",
        ] {
            server.send_bytes(line);
            assert_eq!(server.response(Value::Null)["error"]["code"], -32700);
        }
    };
    garble(&mut server);
    server.initialize("2025-11-25");
    garble(&mut server);
    assert_eq!(server.content(read("f")), "x");
}

#[test]
fn json_that_is_no_request_is_an_invalid_request() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for line in ["42\n", "{}\n"] {
        server.send_bytes(line);
        assert_eq!(server.response(Value::Null)["error"]["code"], -32600, "{line}");
    }
    server.ok(list("."));
}

#[test]
fn blank_lines_crlf_and_string_ids_are_accepted() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    server.send_bytes("\n\r\n{\"jsonrpc\": \"2.0\", \"id\": \"a\", \"method\": \"ping\"}\r\n");
    assert_eq!(server.response("a")["result"], json!({}));
    assert_eq!(server.close(), [Value::Null; 0]);
}

#[test]
fn null_or_absent_arguments_count_as_none() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let call = Call::new("fs_read_full_text", Value::Null);
    for params in [call.params(), json!({"name": call.tool})] {
        let response = server.request("tools/call", params);
        let failure = server.catalog().check(&call, &response).refused(INVALID);
        assert_mentions(&failure.message, &["file_path"]);
    }
}

#[test]
fn an_unknown_tool_or_method_is_a_protocol_error() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let response = server.request("tools/call", Call::new("no_such_tool", json!({})).params());
    assert_eq!(response["error"]["code"], -32602);
    assert_eq!(server.request("no/such/method", json!({}))["error"]["code"], -32601);
}

#[test]
fn an_oversized_request_is_refused_by_its_id() {
    let fx = Fixture::new();
    for (flags, limit) in [(&[][..], 32 << 20), (&["--max-request-bytes", "4096"], 4096)] {
        let mut server = Server::with_flags(&fx, flags);
        let error = &server.request("tools/call", write("over", &"x".repeat(limit)).params())["error"];
        assert_eq!(error["code"], -32600);
        assert_mentions(error["message"].as_str().unwrap(), &["--max-request-bytes"]);
        server.ok(write("under", &"x".repeat(limit - 200)));
        assert_eq!(fx.path("under").metadata().unwrap().len(), limit as u64 - 200);
        assert!(!fx.has("over"));
    }
}

#[test]
fn an_oversized_request_is_refused_by_its_id_when_that_comes_last() {
    let fx = Fixture::new();
    let mut server = Server::with_flags(&fx, &["--max-request-bytes", "4096"]);
    // The TypeScript SDK orders the fields so.
    let params = write("f", &"x".repeat(100_000)).with("id", 1).params();
    server.send_bytes(format!(
        "{{\"method\":\"tools/call\",\"params\":{params},\"jsonrpc\":\"2.0\",\"id\":77}}\n"
    ));
    let answer = server.wait_for(|message| message["error"]["code"] == -32600);
    assert_eq!(answer["id"], 77);
}

#[test]
fn a_request_nested_too_deep_is_refused_by_its_id() {
    let fx = Fixture::new();
    for (flags, depth) in [(&[][..], 65), (&[], 100_000), (&["--max-json-depth", "10"], 11)] {
        let mut server = Server::with_flags(&fx, flags);
        let nest = "[".repeat(depth) + &"]".repeat(depth);
        let params = read("NEST").params();
        let request = json!({"jsonrpc": "2.0", "id": "deep", "method": "tools/call", "params": params});
        server.send_bytes(format!("{request}\n").replace("\"NEST\"", &nest));
        let error = &server.response("deep")["error"];
        assert_eq!(error["code"], -32600);
        assert_mentions(error["message"].as_str().unwrap(), &["--max-json-depth"]);
        // Brackets in a string are not nesting.
        server.ok(write("f", &format!("\\\"{nest}")));
    }
}

#[test]
fn progress_rises_while_a_call_runs_and_other_calls_go_on() {
    let fx = Fixture::with_files(&[("f", "x")]);
    fx.endless_file("endless");
    let mut server = Server::start(&fx);
    send_with_progress(&mut server, &digest("endless"));
    let first = next_progress(&mut server);
    assert_eq!(server.content(read("f")), "x");
    assert!(next_progress(&mut server) > first);
}

#[test]
fn a_cancelled_call_stops_and_is_on_record() {
    let fx = Fixture::with_files(&[("f", "x")]);
    fx.endless_file("endless");
    // With one slot and no deadline to speak of, only the cancellation lets the next call run.
    let mut server = Server::with_flags(&fx, &["--call-timeout", "3600", "--max-calls", "1"]);
    let id = send_with_progress(&mut server, &digest("endless"));
    next_progress(&mut server);
    server.notify("notifications/cancelled", json!({"requestId": id}));
    assert_eq!(server.content(read("f")), "x");
    server.close();
    let calls = log::of_kind(&fx, "call");
    let cancelled = calls
        .iter()
        .find(|record| record["tool"] == "fs_get_file_info")
        .unwrap();
    assert_ne!(cancelled["outcome"], "ok");
}

#[test]
fn a_call_that_is_cancelled_while_it_waits_decides_nothing_on_its_file() {
    let fx = Fixture::with_files(&[("f", "x")]);
    fx.endless_file("endless");
    let mut server = Server::with_flags(&fx, &["--call-timeout", "3600", "--max-calls", "1"]);
    let running = send_with_progress(&mut server, &digest("endless"));
    next_progress(&mut server);
    let waiting = server.send("tools/call", delete("f").params());
    for id in [waiting, running] {
        server.notify("notifications/cancelled", json!({"requestId": id}));
    }
    assert_eq!(server.content(read("f")), "x");
    server.close();
    let calls = log::of_kind(&fx, "call");
    let deletion = calls.iter().find(|record| record["tool"] == "fs_delete_file").unwrap();
    assert_eq!(
        (&deletion["reason"], deletion["decisions"].as_array().unwrap().len()),
        (&json!("cancelled"), 1)
    );
}

#[test]
fn cancelling_an_unknown_request_does_nothing() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    server.notify("notifications/cancelled", json!({"requestId": 999}));
    server.ok(list("."));
    assert_eq!(server.close(), [Value::Null; 0]);
}

#[test]
fn requests_piped_in_before_the_end_of_input_all_get_answers() {
    let fx = Fixture::new();
    let mut server = Server::spawn(fx.command(&[]));
    let client = json!({"name": "tests", "version": "0"});
    server.send(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}),
    );
    server.notify("notifications/initialized", json!({}));
    for n in 0..300 {
        server.send("tools/call", create(&n.to_string()).params());
    }
    // The last line may lack its newline.
    server.send_bytes(r#"{"jsonrpc": "2.0", "id": 302, "method": "ping"}"#);

    let answers = server.close();
    let results = answers.iter().filter(|answer| answer["result"].is_object());
    let mut ids: Vec<_> = results.map(|answer| answer["id"].as_u64().unwrap()).collect();
    ids.sort_unstable();
    assert_eq!(ids, (1..=302).collect::<Vec<_>>());
    assert_eq!(fx.names().len(), 300);
}

#[test]
fn empty_input_is_a_clean_exit() {
    let fx = Fixture::new();
    assert_eq!(Server::spawn(fx.command(&[])).close(), [Value::Null; 0]);
}
