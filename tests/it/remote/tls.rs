//! HTTPS, with certificates made for the occasion.

use std::io::Write;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::scene;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, Response, Way, open};
use crate::harness::{Fixture, assert_mentions, refused_start};

/// The paths of a new certificate and its key, both inside the root.
fn pair(fx: &Fixture, name: &str) -> [String; 2] {
    let [cert, key] = ["public", "private"].map(|part| fx.abs(&format!("{name}-{part}")));
    let words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=localhost \
                 -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE";
    let output = Command::new("openssl")
        .args(words.split(' '))
        .args(["-out", &cert, "-keyout", &key])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    [cert, key]
}

#[test]
fn https_is_served_with_a_key_that_no_agent_can_read() {
    let fx = scene();
    let [cert, key] = pair(&fx, "own");
    let flags = ["--tls-cert", &cert, "--tls-key", &key, "--policy", "builtin:allow-all"];
    let server = Remote::start(&fx, Way::Modern, &flags);
    assert!(server.url.starts_with("https://"));
    assert!(server.anyone.knock().try_send().is_err(), "plain HTTP was answered");

    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(&cert).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    let config = Arc::new(config.with_no_client_auth());
    let fetch = |path: &str| {
        let tls = ClientConnection::new(Arc::clone(&config), "localhost".try_into().unwrap()).unwrap();
        let mut socket = StreamOwned::new(tls, open(server.anyone.address).unwrap());
        socket
            .write_all(&server.anyone.connect().post("tools/call", read(path).params()).bytes())
            .unwrap();
        Response::read(socket).unwrap().expect(200).message().unwrap()["result"].take()
    };
    assert_eq!(fetch("f")["structuredContent"]["res"]["info"]["content"], "x");
    assert_mentions(&fetch(&key).to_string(), &[DENIED, "gateway_file"]);
}

#[test]
fn a_bad_certificate_or_key_stops_the_start() {
    let fx = scene();
    let ([cert, key], [_, other_key]) = (pair(&fx, "own"), pair(&fx, "other"));
    let secret = fx.text(&key).lines().nth(1).unwrap().to_owned();
    let torn = fx.write("torn", &fx.text(&key)[..120]);
    for (flags, hint) in [
        (&["--tls-cert", &cert][..], "go together"),
        (&["--tls-key", &key], "go together"),
        (&["--tls-cert", &cert, "--tls-key", &other_key], "do not make a pair"),
        (&["--tls-cert", &key, "--tls-key", &cert], "no certificate"),
        (&["--tls-cert", &cert, "--tls-key", &torn], "no private key"),
        (&["--tls-cert", &cert, "--tls-key", "absent"], "absent"),
    ] {
        let listening = ["--transport", "http", "--port", "0", "--allow-anonymous"];
        let said = refused_start(fx.command(&[&listening, flags].concat()));
        assert!(said.contains(hint) && !said.contains(&secret), "{said}");
    }
}
