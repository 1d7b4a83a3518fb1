//! What a command can and cannot reach, in each tier, and that real tools work in there.

mod doctor;
mod isolation;
mod limits;
mod network;
mod outside;
mod tiers;
mod usability;

use std::process::{Child, Command};

use crate::harness::exec::{Ran, User, with_system_path};
use crate::harness::{Fixture, Server};

const SECRET: &str = "marked-secret-7f3a";
const TIERS: [&str; 3] = ["overlay", "landlock", "off"];
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A wrapper for a host that forbids user namespaces. The limit is the new namespace's own.
const NO_NAMESPACES: [&str; 6] = [
    "unshare",
    "-Ur",
    "sh",
    "-c",
    r#"echo 0 > /proc/sys/user/max_user_namespaces && exec "$@""#,
    "sh",
];

fn in_tier(fx: &Fixture, tier: &str, flags: &[&str]) -> Server {
    Server::exec(fx, User::Root, &[&["--sandbox", tier], flags].concat())
}

fn behind(fx: &Fixture, wrapper: &[&str], tier: &str) -> Server {
    Server::connect(with_system_path(
        fx.wrapped(wrapper, &["--tools", "fs,exec", "--sandbox", tier]),
    ))
}

/// Each user in each tier that confines.
fn confined() -> impl Iterator<Item = (User, &'static str)> {
    User::BOTH
        .into_iter()
        .flat_map(|user| [(user, "overlay"), (user, "landlock")])
}

fn write_script(fx: &Fixture, path: impl AsRef<std::path::Path>, body: &str) {
    fx.set_mode(fx.write(path, format!("#!/bin/sh\n{body}\n")), 0o755);
}

#[track_caller]
fn assert_no_secret(ran: &Ran) {
    // The result repeats the command, so no line may spell the secret out.
    assert!(!ran.body.to_string().contains(SECRET), "{}", ran.body);
}

#[track_caller]
fn assert_fails(server: &mut Server, line: &str) {
    let ran = server.run(line);
    // Not 127: a missing program proves nothing.
    assert!(![0, 127].contains(&ran.code()), "{}", ran.body);
    assert_no_secret(&ran);
}

/// A process of the test's own, with a secret in its environment.
struct Bystander(Child);

impl Bystander {
    fn start() -> Self {
        Self(Command::new("sleep").arg("600").env("TOKEN", SECRET).spawn().unwrap())
    }

    fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
