//! What a command inherits from the gateway, and what it can do to other processes.

use super::{Bystander, SECRET, TIERS, assert_fails, assert_no_secret, behind, confined, in_tier};
use crate::harness::call::read;
use crate::harness::exec::{User, command};
use crate::harness::{Fixture, Server, assert_mentions};

#[test]
fn only_the_variables_that_the_operator_names_are_passed_on() {
    for (user, tier) in confined().chain([(User::Root, "off")]) {
        let fx = Fixture::new();
        let mut gateway = fx.exec_command(
            user,
            &["--sandbox", tier, "--exec-env", "WANTED", "--exec-env", "UNSET"],
        );
        gateway.env("TOKEN", SECRET).env("WANTED", "a b=c");
        let mut server = Server::connect(gateway);
        let ran = server.run("env");
        assert_mentions(&ran.ok(), &["WANTED=a b=c\n", "PATH=", "HOME="]);
        assert!(!ran.stdout().contains("UNSET"));
        assert_no_secret(&ran);
        if tier != "off" {
            let (_bystander, gateway) = (Bystander::start(), server.pid());
            let found = server.run(&format!(
                "grep -ahos -e TOKEN=marked -e WANTED /proc/{gateway}/environ /proc/*/environ"
            ));
            assert!(
                found.stdout().contains("WANTED") && !found.stdout().contains("TOKEN"),
                "{}",
                found.body
            );
        }
    }
}

#[test]
fn input_is_empty_and_not_the_next_request() {
    for tier in TIERS {
        let fx = Fixture::with_files(&[("f", "x")]);
        let mut replies = in_tier(&fx, tier, &[])
            .pipeline(&[command("head -n1"), read("f")])
            .into_iter();
        let ran = replies.next().unwrap().ok();
        assert_eq!((&ran["stdout"], &ran["returncode"]), (&"".into(), &0.into()));
        assert_eq!(replies.next().unwrap().ok()["content"], "x");
    }
}

#[test]
fn the_gateways_terminal_and_descriptors_are_not_inherited() {
    let on_a_terminal = "
import fcntl, os, sys, termios
os.setsid()
ends = os.openpty()
fcntl.ioctl(ends[1], termios.TIOCSCTTY, 0)
for end in ends: os.set_inheritable(end, True)
os.execv(sys.argv[1], sys.argv[1:])";
    let terminal_in = |stat: String| stat.split(' ').nth(6).unwrap().to_owned();
    for tier in TIERS {
        let fx = Fixture::new();
        let mut server = behind(&fx, &["python3", "-c", on_a_terminal], tier);
        assert_ne!(terminal_in(fx.text(format!("/proc/{}/stat", server.pid()))), "0");
        assert_eq!(terminal_in(server.run("cat /proc/self/stat").ok()), "0");
        assert_fails(&mut server, "true < /dev/tty");
        // The fourth is the listing itself.
        assert_eq!(server.run("ls /proc/self/fd").ok(), "0\n1\n2\n3\n");
    }
}

#[test]
fn other_processes_can_be_neither_seen_nor_signalled() {
    let (fx, mut bystander) = (Fixture::new(), Bystander::start());
    for user in User::BOTH {
        let mut server = Server::exec(&fx, user, &[]);
        for pid in [bystander.pid(), server.pid()] {
            assert_fails(&mut server, &format!("kill -KILL {pid}"));
            assert_fails(&mut server, &format!("cat /proc/{pid}/cmdline"));
        }
        assert_eq!(server.run("echo /proc/[0-9]*").ok(), "/proc/1 /proc/2\n");
    }
    assert_eq!(bystander.0.try_wait().unwrap(), None);
}
