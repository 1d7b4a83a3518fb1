//! `fsgate audit` as a reviewer uses it: show, checkpoint, archive, report, and what `audit/` ships.

mod archive;
mod browser;
mod checkpoint;
mod follow;
mod formats;
mod prune;
mod report;
mod rotate_key;
mod scale;
mod shipped;
mod show;
mod written;

use std::path::{Path, PathBuf};
use std::process::{Child, Output, Stdio};

use serde_json::Value;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, in_repository};

const POLICY: &str = r#"
@id("work") permit (principal, action, resource);
@id("no-env") forbid (principal, action == Action::"read", resource) when { resource.name == "env" };
@id("ask-first") forbid (principal, action == Action::"delete", resource) unless { context.approved };
"#;

/// Two servers that took turns. Their calls, in order, are [`CALLS`].
fn scene() -> Fixture {
    let fx = Fixture::with_files(&[("env", "secret"), ("src/main.rs", "code"), ("src2/lib.rs", "code")]);
    let policy = fx.policy(POLICY);
    let mut builder = Server::exec(&fx, User::Root, &["--agent", "builder", "--policy", &policy]);
    let mut local = Server::with_flags(&fx, &["--policy", &policy]);
    builder.ok(read("src/main.rs"));
    local.refused(read("env"), DENIED);
    builder.ok(write("src/main.rs", "new code"));
    local.ok(search_dir(".", "code"));
    builder.refused(delete("src2/lib.rs"), APPROVAL);
    local.refused(read("../outside/plans.txt"), ESCAPE);
    builder.run("echo made > out.txt").ok();
    local.refused(read("missing"), INVALID);
    builder.close();
    local.close();
    fx
}

/// Each call's agent and outcome.
const CALLS: [(&str, &str); 8] = [
    ("builder", "ok"),
    ("local", DENIED),
    ("builder", "ok"),
    ("local", "ok"),
    ("builder", APPROVAL),
    ("local", ESCAPE),
    ("builder", "ok"),
    ("local", INVALID),
];

#[track_caller]
fn run(fx: &Fixture, words: &[&str], exit: i32) -> Output {
    let output = fx
        .rootless(&[&["audit"], words].concat())
        .stdin(Stdio::null())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(exit), "{words:?}: {output:?}");
    output
}

#[track_caller]
fn says(fx: &Fixture, words: &[&str], exit: i32) -> String {
    String::from_utf8(run(fx, words, exit).stdout).unwrap()
}

#[track_caller]
fn cannot_answer(fx: &Fixture, words: &[&str]) -> String {
    String::from_utf8(run(fx, words, 2).stderr).unwrap()
}

#[track_caller]
fn json(fx: &Fixture, words: &[&str], exit: i32) -> Value {
    serde_json::from_str(&says(fx, &[words, &["--json"]].concat(), exit)).unwrap()
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn shown(fx: &Fixture, flags: &[&str]) -> Vec<Value> {
    json_lines(&says(fx, &[&["show", "--json"], flags].concat(), 0))
}

fn column<'a>(records: &'a [Value], field: &str) -> Vec<&'a str> {
    records
        .iter()
        .map(|record| record[field].as_str().unwrap_or(""))
        .collect()
}

/// A process that ends with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
