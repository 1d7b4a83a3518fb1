//! What a command can and cannot reach, in each tier, and that real tools work in there.

mod doctor;
mod git_settings;
mod interpreters;
mod isolation;
mod limits;
mod network;
mod outside;
mod package_settings;
mod service;
mod shell;
mod tiers;
mod usability;

use std::path::{Path, PathBuf};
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

/// The folder in which the developer has `program`.
fn folder_of(program: &str) -> PathBuf {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("target/tools/{program}/bin"));
    let path = std::env::var_os("PATH").unwrap();
    let mut folders = std::env::split_paths(&path).chain([installed]);
    let folder = folders.find(|folder| folder.join(program).is_file());
    folder.unwrap_or_else(|| panic!("{program} is not on the PATH: run scripts/install-test-tools"))
}

/// The server of an operator who has no variables but `HOME`, these, and a `PATH` that begins with the folders `first`.
fn as_operator_with(fx: &Fixture, user: User, flags: &[&str], first: &[&Path], variables: &[(&str, &str)]) -> Server {
    let mut gateway = fx.exec_command(user, flags);
    let first: String = first.iter().map(|folder| format!("{}:", folder.display())).collect();
    gateway
        .env_clear()
        .env("HOME", &fx.home)
        .env("PATH", first + SYSTEM_PATH)
        .envs(variables.iter().copied());
    Server::connect(gateway)
}

fn write_script(fx: &Fixture, path: impl AsRef<Path>, body: &str) {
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
