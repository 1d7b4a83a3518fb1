//! No caller, however busy or slow, takes the server from the others.

use serde_json::json;

use super::{reasons, records, scene};
use crate::harness::Fixture;
use crate::harness::call::*;
use crate::harness::http::{Caller, Remote, Response, Way};
use crate::harness::wait::{wait_for, wait_until};

fn two_agents(fx: &Fixture, way: Way, flags: &[&str]) -> (Remote, Caller, Caller) {
    let tokens = ["alice", "bob"].map(|name| fx.token(name));
    let server = Remote::start(fx, way, flags);
    let [alice, bob] = tokens.map(|token| server.with(&token));
    (server, alice, bob)
}

#[track_caller]
fn assert_busy(response: Response, flag: &str) {
    let wait = response
        .header("Retry-After")
        .map(|seconds| seconds.parse::<u32>().unwrap());
    response.refused(429, flag);
    assert!(wait >= Some(1));
}

/// Tries again if the test's own slowness runs into a short --client-timeout.
fn wait_until_served(caller: &Caller) {
    wait_until(|| caller.knock().try_send().is_ok_and(|response| response.status == 200));
}

#[test]
fn an_agent_over_its_rate_waits_while_another_is_served() {
    for way in [Way::Stateless, Way::Sse] {
        let fx = scene();
        let (_server, alice, bob) = two_agents(&fx, way, &["--rate-limit", "1"]);
        assert_busy(
            wait_for(|| Some(alice.knock().send()).filter(|response| response.status != 200)),
            "--rate-limit",
        );
        bob.knock().send().expect(200);
        assert_eq!(records(&fx, "rejected")[0]["agent"], "alice");
        wait_until_served(&alice);
    }
}

#[test]
fn an_agent_at_its_limit_of_calls_can_still_cancel_while_another_is_served() {
    for way in Way::ALL {
        let fx = scene();
        let (_server, alice, bob) = two_agents(&fx, way, &["--max-calls-per-agent", "1"]);
        let mut alice = alice.connect();
        let pending = alice.begin_endless();
        for size in [1, 100_000] {
            assert_busy(
                alice.post("tools/call", write("f", &"y".repeat(size)).params()).send(),
                "--max-calls-per-agent",
            );
        }
        assert_eq!(bob.connect().call(read("f")).ok()["content"], "x");
        alice.cancel(pending);
        wait_until(|| reasons(&fx, "call") == ["cancelled"]);
        wait_until(|| alice.status() != 429);
    }
}

#[test]
fn an_agent_that_awaits_each_answer_never_meets_its_limit_of_calls() {
    for way in Way::ALL {
        let fx = scene();
        let server = Remote::start(&fx, way, &["--max-calls-per-agent", "1", "--rate-limit", "100000"]);
        for _ in 0..40 {
            server.anyone.connect().call(read("f")).ok();
        }
    }
}

#[test]
fn hanging_up_on_a_session_does_not_free_the_slot() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Session, &["--max-calls-per-agent", "1"]);
    let (mut client, mut other) = (server.anyone.connect(), server.anyone.connect());
    let id = client.begin_endless().id;
    for _ in 0..20 {
        assert_eq!((other.status(), server.metric("calls_in_flight")), (429, Some(1.0)));
    }
    client.notify("notifications/cancelled", json!({"requestId": id}));
    wait_until(|| other.status() == 200);
}

#[test]
fn deleting_a_session_stops_its_calls() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Session, &[]);
    let mut client = server.anyone.connect();
    let _pending = client.begin_endless();
    client.http("DELETE").send().expect(202);
    wait_until(|| reasons(&fx, "call") == ["cancelled"]);
}

#[test]
fn an_agent_at_its_limit_of_sessions_loses_its_longest_idle_one() {
    let fx = scene();
    let (_server, alice, bob) = two_agents(&fx, Way::Session, &["--max-sessions-per-agent", "2"]);
    let [mut bobs, mut first, mut second] = [&bob, &alice, &alice].map(Caller::connect);
    assert_eq!(first.status(), 200);
    let mut third = alice.connect();
    assert_eq!(
        [&mut bobs, &mut first, &mut second, &mut third].map(|client| client.status()),
        [200, 200, 404, 200]
    );
}

#[test]
fn sessions_in_use_are_capped_and_never_evicted() {
    for way in [Way::Session, Way::Sse] {
        let fx = scene();
        let carol = fx.token("carol");
        let (server, alice, bob) = two_agents(&fx, way, &["--max-sessions-per-agent", "1", "--max-sessions", "2"]);
        let mut client = alice.connect();
        let stream = client.stream();
        assert_busy(alice.knock().send(), "(--max-sessions-per-agent)");
        let _bobs = bob.connect().stream();
        assert_busy(server.with(&carol).knock().send(), "(--max-sessions)");
        assert!(matches!(client.status(), 200 | 202));
        drop(stream);
        wait_until_served(&alice);
    }
}

#[test]
fn an_idle_session_expires_and_makes_room() {
    let fx = scene();
    let (_server, alice, bob) = two_agents(&fx, Way::Session, &["--max-sessions", "1", "--session-timeout", "0.5"]);
    wait_until_served(&alice);
    wait_until_served(&bob);
}

#[test]
fn a_client_that_stalls_in_its_headers_loses_its_connection_to_the_next() {
    let fx = scene();
    let server = Remote::start(
        &fx,
        Way::Stateless,
        &["--client-timeout", "1", "--max-connections", "1"],
    );
    let _stalled = server.anyone.request("GET", "/healthz").write(2).unwrap();
    wait_until_served(&server.anyone);
}

#[test]
fn a_client_that_stalls_in_its_body_gets_408_and_its_slot_back() {
    let fx = scene();
    let server = Remote::start(
        &fx,
        Way::Stateless,
        &["--client-timeout", "1", "--max-calls-per-agent", "1"],
    );
    wait_for(|| server.anyone.knock().write(1).and_then(Response::read).ok()).refused(408, "--client-timeout");
    wait_until_served(&server.anyone);
}

/// A fixture and flags for the reply to `read("big")`, which is more than any socket buffers.
fn large_reply() -> (Fixture, [&'static str; 4]) {
    let fx = scene();
    fx.write("big", "x".repeat(8 << 20));
    (fx, ["--max-reply-bytes", "100000000", "--max-calls-per-agent", "1"])
}

#[test]
fn a_reply_that_is_not_read_counts_against_its_agent() {
    for way in Way::ALL {
        let (fx, flags) = large_reply();
        let (_server, alice, bob) = two_agents(&fx, way, &[&flags[..], &["--client-timeout", "3600"]].concat());
        let mut alice = alice.connect();
        let posted = alice.post("tools/call", read("big").params()).send();
        let mut unread = if way == Way::Sse { alice.stream() } else { posted };
        // Past any keep-alive, so the reply itself is on its way.
        unread.skip(4096);
        bob.connect().call(read("f")).ok();
        assert_eq!(alice.status(), 429);
        unread.skip((16 << 20) - 4096);
        wait_until(|| matches!(alice.status(), 200 | 202));
    }
}

#[test]
fn a_client_that_never_reads_loses_its_connection_to_the_next() {
    let (fx, flags) = large_reply();
    let flags = [&flags[..], &["--client-timeout", "1", "--max-connections", "1"]].concat();
    let server = Remote::start(&fx, Way::Modern, &flags);
    let request = server.anyone.connect().post("tools/call", read("big").params());
    let _unread = wait_for(|| request.try_send().ok().filter(|response| response.status == 200));
    wait_until_served(&server.anyone);
}

#[test]
fn a_flood_of_strangers_is_counted_but_not_recorded_one_by_one() {
    let fx = scene();
    let server = Remote::start(&fx, Way::Session, &[]);
    let (stranger, mut sent) = (server.with("wrong"), 0);
    let rejected = wait_for(|| {
        stranger.knock().send().expect(401);
        sent += 1;
        Some(records(&fx, "rejected")).filter(|records| records.last().unwrap()["unrecorded"] != 0)
    });
    assert_eq!(
        rejected
            .iter()
            .map(|record| 1 + record["unrecorded"].as_u64().unwrap())
            .sum::<u64>(),
        sent
    );
    assert_eq!(
        server.metric(r#"http_rejections_total{reason="unknown_token"}"#),
        Some(sent as f64)
    );
    // One kind of refusal does not crowd out another.
    server.anyone.knock().header("Host", "other.example").send().expect(403);
    assert_eq!(reasons(&fx, "rejected").last().unwrap(), "bad_host");
}

#[test]
fn idle_sessions_of_one_agent_do_not_lock_another_out() {
    let fx = scene();
    let (_server, alice, bob) = two_agents(&fx, Way::Session, &["--max-sessions", "2"]);
    let [mut first, mut second, mut bobs] = [&alice, &alice, &bob].map(Caller::connect);
    assert_eq!(
        [&mut first, &mut second, &mut bobs].map(|client| client.status()),
        [404, 200, 200]
    );
}

#[test]
fn a_session_with_an_open_stream_outlasts_an_idle_one() {
    let fx = scene();
    let (_server, alice, bob) = two_agents(&fx, Way::Session, &["--max-sessions", "2", "--session-timeout", "2"]);
    let mut listening = alice.connect();
    let (_stream, _idle) = (listening.stream(), bob.connect());
    // Carol gets in only once Bob's session has expired.
    wait_until_served(&alice.with(&fx.token("carol")));
    assert_eq!(listening.status(), 200);
}

#[test]
fn connections_are_not_kept_alive_when_few_are_left() {
    let fx = scene();
    for (most, expected) in [("100", None), ("1", Some("close"))] {
        let server = Remote::start(&fx, Way::Session, &["--max-connections", most]);
        let response = server.anyone.request("GET", "/healthz").without("Connection").send();
        assert_eq!(response.header("Connection"), expected);
    }
}
