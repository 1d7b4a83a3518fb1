//! Where the server listens, and when it will not.

use std::net::TcpListener;

use crate::harness::http::{Remote, Way};
use crate::harness::{Fixture, assert_mentions, refused_start};

/// A network of the server's own, with no way in or out and every port free.
const ISOLATED: [&str; 2] = ["unshare", "-Urn"];
const EVERYWHERE: [&str; 4] = ["--transport", "http", "--host", "0.0.0.0"];

#[test]
fn the_url_is_printed_at_any_log_level_and_is_on_loopback() {
    let fx = Fixture::new();
    for (way, path) in [(Way::Session, "mcp"), (Way::Sse, "sse")] {
        let server = Remote::start(&fx, way, &["--log-level", "off"]);
        assert_eq!(
            server.url,
            format!("http://127.0.0.1:{}/{path}", server.anyone.address.port())
        );
        server.anyone.connect();
    }
}

#[test]
fn a_network_transport_needs_a_named_root() {
    let fx = Fixture::new();
    for transport in ["http", "sse"] {
        assert_mentions(
            &refused_start(fx.rootless(&["--transport", transport, "--port", "0"])),
            &["--lock-root"],
        );
    }
}

#[test]
fn a_scope_needs_an_issuer_and_must_fit_in_a_header() {
    let fx = Fixture::new();
    let start = |flags: &[&str]| refused_start(fx.command(&[&["--transport", "http", "--port", "0"], flags].concat()));
    assert_mentions(&start(&["--oidc-scope", "files"]), &["needs --oidc-issuer"]);
    let issuer = TcpListener::bind("127.0.0.1:0").unwrap();
    let issuer = format!("http://{}", issuer.local_addr().unwrap());
    let quoted = ["--oidc-issuer", &issuer, "--oidc-audience", "a", "--oidc-scope", "a\"b"];
    assert_mentions(&start(&quoted), &["is not a scope"]);
}

#[test]
fn the_default_port_gives_way_to_a_free_one() {
    let fx = Fixture::new();
    fx.token("alice");
    let first = Remote::spawn(fx.wrapped(&ISOLATED, &EVERYWHERE), Way::Session);
    assert_eq!(first.anyone.address.port(), 8000);
    let beside = [
        "nsenter",
        "--preserve-credentials",
        "-U",
        "-n",
        "-t",
        &first.pid().to_string(),
    ];
    let second = Remote::spawn(fx.wrapped(&beside, &EVERYWHERE), Way::Session);
    let port = second.anyone.address.port();
    assert!(port > 1024 && port != 8000, "{port}");
    assert_mentions(&second.stderr(), &["8000 is taken"]);
}

#[test]
fn a_named_port_that_is_taken_stops_the_start() {
    let (fx, taken) = (Fixture::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port().to_string();
    assert_mentions(
        &refused_start(fx.command(&["--transport", "http", "--port", &port, "--allow-anonymous"])),
        &[&port, "--port"],
    );
    assert!(!fx.has(fx.state.join("audit")));
}

#[test]
fn on_loopback_the_start_needs_a_login_or_allow_anonymous() {
    let fx = Fixture::new();
    let assert_refused = || {
        for transport in ["http", "sse"] {
            let said = refused_start(fx.command(&["--transport", transport, "--port", "0"]));
            assert_mentions(&said, &["fsgate token create", "--allow-anonymous"]);
        }
    };
    assert_refused();
    fx.token("alice");
    Remote::start(&fx, Way::Session, &[]);
    std::fs::remove_file(fx.state.join("tokens.json")).unwrap();
    assert_refused();
}

#[test]
fn beyond_loopback_the_start_needs_a_login_or_allow_anonymous() {
    let fx = Fixture::new();
    let command = |flags: &[&str]| fx.wrapped(&ISOLATED, &[&EVERYWHERE, &["--port", "0"][..], flags].concat());
    assert_mentions(
        &refused_start(command(&[])),
        &["fsgate token create", "--allow-anonymous"],
    );
    let open = Remote::spawn(command(&["--allow-anonymous"]), Way::Session);
    assert_mentions(&open.stderr(), &["anonymous", "unencrypted"]);
    fx.token("alice");
    assert!(!Remote::spawn(command(&[]), Way::Session).stderr().contains("anonymous"));
}

#[test]
fn senseless_network_settings_stop_the_start() {
    let fx = Fixture::new();
    for flag in [
        "--origin=app.example",
        "--origin=https://app.example/page",
        "--origin=https://*.example",
        "--allowed-host=https://files.example",
        "--trusted-proxy=proxy",
        "--stateless",
    ] {
        let said = refused_start(fx.command(&["--transport", "sse", "--port", "0", flag]));
        assert_mentions(&said, &[flag.split('=').next().unwrap()]);
    }
}
