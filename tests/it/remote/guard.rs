//! Host, Origin, CORS and forwarded addresses. The names here are only ever header values.

use super::{reasons, records, scene};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, Way};
use crate::harness::{Fixture, assert_mentions};

const ALLOW_ORIGIN: &str = "Access-Control-Allow-Origin";

#[test]
fn every_route_refuses_a_foreign_host_or_any_origin() {
    for (way, own) in [(Way::Session, &["/mcp"][..]), (Way::Sse, &["/sse", "/messages"])] {
        let fx = Fixture::new();
        let server = Remote::start(&fx, way, &[]);
        let mut expected = Vec::new();
        for path in own.iter().chain(&["/healthz", "/readyz", "/metrics", "/nowhere"]) {
            for method in ["GET", "POST", "DELETE", "OPTIONS"] {
                let request = || server.anyone.request(method, path);
                request()
                    .header("Host", "other.example")
                    .send()
                    .refused(403, "--allowed-host");
                let response = request().header("Origin", "http://localhost:3000").send();
                assert_eq!(response.header(ALLOW_ORIGIN), None);
                response.refused(403, "--origin");
                expected.extend(["bad_host", "bad_origin"]);
            }
        }
        assert_eq!(reasons(&fx, "rejected"), expected);
    }
}

#[test]
fn a_refusal_reaches_a_client_that_is_still_sending() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Session, &[]);
    for (name, value, status) in [("Host", "other.example", 403), ("Authorization", "Bearer wrong", 401)] {
        server
            .anyone
            .knock()
            .header(name, value)
            .body(vec![b' '; 8 << 20])
            .send()
            .expect(status);
    }
}

#[test]
fn only_loopback_and_allowed_hosts_are_answered() {
    let fx = Fixture::new();
    let server = Remote::start(
        &fx,
        Way::Session,
        &["--allowed-host", "files.example,exact.example:8443,tls.example:443"],
    );
    let status = |host| server.anyone.knock().header("Host", host).send().status;
    for host in [
        "localhost",
        "[::1]:1",
        "files.example",
        "FILES.example:443",
        "exact.example:8443",
        "tls.example",
    ] {
        assert_eq!(status(host), 200, "{host}");
    }
    for host in [
        "",
        "exact.example",
        "a.files.example",
        "localhost.example",
        "a@localhost",
        "192.0.2.1",
    ] {
        assert_eq!(status(host), 403, "{host}");
    }
    server.anyone.knock().without("Host").send().expect(403);
}

#[test]
fn a_named_origin_gets_a_preflight_without_a_token_and_can_read_the_answers() {
    const PAGE: &str = "https://app.example";
    for (way, path) in [(Way::Session, "/mcp"), (Way::Sse, "/messages")] {
        let fx = Fixture::new();
        let token = fx.token("alice");
        let server = Remote::start(&fx, way, &["--origin", "http://b.example,https://App.example:443"]);
        let page = server.anyone.sending("Origin", PAGE);
        let preflight = page
            .request("OPTIONS", path)
            .header("Access-Control-Request-Method", "POST");
        let preflight = preflight
            .header("Access-Control-Request-Headers", "authorization")
            .send()
            .expect(200);
        assert_eq!(preflight.header(ALLOW_ORIGIN), Some(PAGE));
        assert_eq!(preflight.header("Access-Control-Allow-Headers"), Some("authorization"));
        assert_mentions(
            preflight.header("Access-Control-Allow-Methods").unwrap(),
            &["GET", "POST", "DELETE"],
        );

        for response in [
            page.knock().send().expect(401),
            page.with(&token).knock().send().expect(200),
        ] {
            assert_eq!(response.header(ALLOW_ORIGIN), Some(PAGE));
            let exposed = response.header("Access-Control-Expose-Headers").unwrap();
            assert_mentions(exposed, &["mcp-session-id", "www-authenticate", "retry-after"]);
        }
        for near in [
            "http://app.example",
            "https://app.example:444",
            "https://app.example.test",
            "null",
            "",
        ] {
            server
                .with(&token)
                .knock()
                .header("Origin", near)
                .send()
                .refused(403, "--origin");
        }
    }
}

#[test]
fn a_star_allows_any_origin_but_not_any_host() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Session, &["--origin", "*"]);
    for origin in ["https://any.example", "null"] {
        let request = server.anyone.knock().header("Origin", origin);
        let response = request.send().expect(200);
        assert_eq!(response.header(ALLOW_ORIGIN), Some(origin));
        assert_eq!(response.header("Access-Control-Allow-Credentials"), None);
        request.header("Host", "any.example").send().expect(403);
    }
}

#[test]
fn a_forwarded_address_counts_only_from_a_trusted_proxy() {
    const POLICY: &str = r#"permit (principal, action, resource)
        when { context has ip && context.ip.isInRange(ip("192.0.2.0/24")) };"#;
    for (way, trusted, forwarded, peer) in [
        (Way::Modern, None, "192.0.2.7", "127.0.0.1"),
        (Way::Modern, Some("198.51.100.0/24"), "192.0.2.7", "127.0.0.1"),
        (Way::Session, Some("127.0.0.1"), "192.0.2.7", "192.0.2.7"),
        (
            Way::Modern,
            Some("127.0.0.1"),
            "192.0.2.7, 198.51.100.1",
            "198.51.100.1",
        ),
        (
            Way::Sse,
            Some("127.0.0.1,198.51.100.0/24"),
            "junk, 192.0.2.7:99, 198.51.100.1",
            "192.0.2.7",
        ),
    ] {
        let fx = scene();
        let policy = fx.policy(POLICY);
        let flags: Vec<_> = trusted.iter().flat_map(|range| ["--trusted-proxy", range]).collect();
        let server = Remote::start(&fx, way, &[&flags, &["--policy", &policy][..]].concat());
        let caller = server.anyone.sending("X-Forwarded-For", forwarded);
        let refusal = caller
            .connect()
            .call(read("f"))
            .outcome
            .err()
            .map(|failure| failure.code);
        assert_eq!(
            refusal.as_deref(),
            (peer != "192.0.2.7").then_some(DENIED),
            "{forwarded}"
        );
        caller.with("wrong").knock().send().expect(401);
        for kind in ["call", "rejected"] {
            assert_eq!(records(&fx, kind)[0]["peer"], peer);
        }
    }
}

#[test]
fn a_garbled_address_from_a_trusted_proxy_is_not_taken_for_the_proxys_own() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Session, &["--trusted-proxy", "127.0.0.0/8"]);
    server
        .anyone
        .knock()
        .header("X-Forwarded-For", "unknown")
        .send()
        .refused(400, "X-Forwarded-For");
}

#[test]
fn the_gateways_own_url_is_an_allowed_origin_on_loopback_only() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Session, &["--allowed-host", "files.example"]);
    let own = |host| {
        server
            .anyone
            .knock()
            .header("Host", host)
            .header("Origin", &format!("http://{host}"))
            .send()
    };
    own("localhost:8000").expect(200);
    own("files.example").refused(403, "--origin");
}

#[test]
fn a_wrong_route_names_the_right_one_and_a_wrong_header_is_on_record() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Session, &[]);
    assert_mentions(&server.get("/sse").expect(404).text(), &["/mcp"]);
    server
        .anyone
        .knock()
        .header("Content-Type", "text/plain")
        .send()
        .expect(415);
    assert_eq!(reasons(&fx, "rejected"), ["against_protocol"]);
}
