//! HTTPS, with certificates made for the occasion.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::scene;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, Response, Way, open};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, assert_mentions, refused_start, utf8};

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

/// Whether a client that trusts only `cert` gets an answer.
fn serves(server: &Remote, cert: &str) -> bool {
    let mut socket = connect(server, cert);
    socket
        .write_all(&server.anyone.request("GET", "/healthz").bytes())
        .is_ok()
        && Response::read(socket).is_ok()
}

fn connect(server: &Remote, cert: &str) -> StreamOwned<ClientConnection, std::net::TcpStream> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(cert).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots);
    let tls = ClientConnection::new(Arc::new(config.with_no_client_auth()), "localhost".try_into().unwrap()).unwrap();
    StreamOwned::new(tls, open(server.anyone.address).unwrap())
}

fn warnings(server: &Remote) -> usize {
    server.stderr().matches("stays in use").count()
}

#[test]
fn a_renewed_pair_is_taken_up_and_a_broken_one_gets_one_warning() {
    let fx = scene();
    let [old_cert, old_key] = pair(&fx, "old");
    let [new_cert, new_key] = pair(&fx, "new");
    let cert = fx.write("../cert.pem", fx.text(&old_cert));
    let key = fx.write("../key.pem", fx.text(&old_key));
    let server = Remote::start(&fx, Way::Modern, &["--tls-cert", &cert, "--tls-key", &key]);
    let replace = |file: &str, text: &str| fs::rename(fx.write("../next", text), file).unwrap();

    replace(&cert, &fx.text(&new_cert)[..200]);
    wait_until(|| server.stderr().contains("no certificate"));
    assert!(serves(&server, &old_cert));
    replace(&cert, &fx.text(&new_cert));
    wait_until(|| server.stderr().contains("do not make a pair"));
    assert!(serves(&server, &old_cert));
    replace(&key, &fx.text(&new_key));
    wait_until(|| serves(&server, &new_cert));
    assert!(!serves(&server, &old_cert));
    assert_eq!(warnings(&server), 2);
}

#[test]
fn a_swap_of_links_is_followed_unless_it_leads_into_a_root() {
    let fx = scene();
    // As Kubernetes updates a mounted Secret.
    let publish = |name: &str, folder: &Path| {
        let [cert, key] = pair(&fx, name);
        fs::create_dir(folder).unwrap();
        fs::copy(&cert, folder.join("tls.crt")).unwrap();
        fs::copy(&key, folder.join("tls.key")).unwrap();
        symlink(folder, fx.outside.join("..data_tmp")).unwrap();
        fs::rename(fx.outside.join("..data_tmp"), fx.outside.join("..data")).unwrap();
        cert
    };
    let first = publish("first", &fx.outside.join("..1"));
    let [cert, key] = ["tls.crt", "tls.key"].map(|name| {
        symlink(format!("..data/{name}"), fx.outside.join(name)).unwrap();
        fx.outside.join(name)
    });
    let server = Remote::start(&fx, Way::Modern, &["--tls-cert", utf8(&cert), "--tls-key", utf8(&key)]);
    assert!(serves(&server, &first));

    let second = publish("second", &fx.outside.join("..2"));
    fs::remove_dir_all(fx.outside.join("..1")).unwrap();
    wait_until(|| serves(&server, &second));
    assert_eq!(warnings(&server), 0);

    publish("third", &fx.root.join("open"));
    wait_until(|| server.stderr().contains("which agents can reach"));
    assert!(serves(&server, &second));
}

#[test]
fn https_is_served_with_a_key_that_no_agent_can_read() {
    let fx = scene();
    let [cert, key] = pair(&fx, "own");
    let flags = ["--tls-cert", &cert, "--tls-key", &key, "--policy", "builtin:allow-all"];
    let server = Remote::start(&fx, Way::Modern, &flags);
    assert!(server.url.starts_with("https://"));
    assert!(server.anyone.knock().try_send().is_err(), "plain HTTP was answered");

    let fetch = |path: &str| {
        let mut socket = connect(&server, &cert);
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
