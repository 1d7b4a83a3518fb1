//! Sockets of the host. Each is the test's own.

use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use super::confined;
use crate::harness::exec::{User, command};
use crate::harness::{Fixture, Server, code, utf8};

/// Prints the kinds of address that take a connection.
const PROBE: &str = r#"
import socket, sys
port, name = sys.argv[1:]
for kind, family, address in [
    ("tcp", socket.AF_INET, ("127.0.0.1", int(port))),
    ("abstract", socket.AF_UNIX, "\0" + name),
    ("root", socket.AF_UNIX, "socket"),
    ("readable", socket.AF_UNIX, "../outside/socket"),
]:
    try:
        socket.socket(family).connect(address)
        print(kind)
    except OSError:
        pass
"#;

fn reached(user: User, tier: &str, network: bool) -> String {
    let fx = Fixture::with_files(&[("probe.py", PROBE)]);
    let (tcp, name) = (TcpListener::bind("127.0.0.1:0").unwrap(), utf8(&fx.base));
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    let _by_path = [&fx.root, &fx.outside].map(|folder| UnixListener::bind(folder.join("socket")).unwrap());
    let flags = [
        "--sandbox",
        tier,
        "--policy",
        "builtin:allow-all",
        "--exec-read",
        utf8(&fx.outside),
    ];
    let probe = command(&format!("python3 probe.py {} {name}", tcp.local_addr().unwrap().port()));
    Server::exec(&fx, user, &flags)
        .execute(&probe.with("network", network))
        .ok()
}

#[test]
fn unconfined_the_probe_reaches_every_socket() {
    assert_eq!(reached(User::Root, "off", false), "tcp\nabstract\nroot\nreadable\n");
}

#[test]
fn no_socket_of_the_host_is_reachable_unless_the_call_asks() {
    for (user, tier) in confined() {
        assert_eq!(reached(user, tier, false), "", "{user:?} in {tier}");
    }
}

#[test]
fn with_the_network_tcp_is_reachable_but_no_unix_socket() {
    for (user, tier) in confined() {
        assert_eq!(reached(user, tier, true), "tcp\n", "{user:?} in {tier}");
    }
}

#[test]
fn by_default_the_network_needs_approval() {
    let fx = Fixture::new();
    Server::exec(&fx, User::Root, &[]).refused(command("touch ran").with("network", true), code::APPROVAL);
    assert!(!fx.has("ran"));
}

#[test]
fn a_command_can_use_unix_sockets_of_its_own() {
    let script = r#"
import socket
for address in ["/tmp/own", "\0own"]:
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    socket.socket(socket.AF_UNIX).connect(address)
"#;
    let fx = Fixture::with_files(&[("own.py", script)]);
    for user in User::BOTH {
        Server::exec(&fx, user, &[]).run("python3 own.py").ok();
    }
}
