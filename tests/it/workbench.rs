//! `fsgate policy init`, `check`, `test`, `explain` and `access`.

mod access;
mod agreement;
mod cases;
mod check;
mod connections;
mod explain;

use std::fs;

use serde_json::Value;

use crate::harness::{Fixture, Server, assert_mentions, call, code};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// What a subcommand printed.
struct Said {
    out: String,
    err: String,
}

impl Said {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    fn json_lines(&self) -> Vec<Value> {
        self.out
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

#[track_caller]
fn finished(output: std::process::Output, status: i32) -> Said {
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{out}\n{err}");
    Said { out, err }
}

/// Runs `fsgate policy WORDS` on the fixture's root, and expects `status`.
#[track_caller]
fn policy(fx: &Fixture, words: &[&str], status: i32) -> Said {
    finished(fx.run(&[&["policy"], words].concat()), status)
}

/// As [`policy`], with no root.
#[track_caller]
fn rootless(fx: &Fixture, words: &[&str], status: i32) -> Said {
    finished(fx.rootless(&[&["policy"], words].concat()).output().unwrap(), status)
}

#[test]
fn what_init_writes_checks_passes_and_serves() {
    let fx = Fixture::with_files(&[(".env", "x"), ("a", "x")]);
    let said = rootless(&fx, &["init", "new/my rules"], 0);
    let (rules, cases) = ("new/my rules/policy.cedar", "new/my rules/policy.cases.toml");
    assert_mentions(
        &said.out,
        &[
            &format!("fsgate policy check '{rules}'"),
            &format!("fsgate policy test '{cases}'"),
        ],
    );
    assert_eq!(
        fx.text("../new/my rules/fsgate.cedarschema"),
        include_str!("../../policies/fsgate.cedarschema")
    );
    rootless(&fx, &["check", "--strict", rules], 0);
    assert_mentions(
        &rootless(&fx, &["test", cases], 0).out,
        &[&format!("0 failed, under {rules}")],
    );
    let mut server = Server::with_flags(&fx, &["--policy", "new/my rules"]);
    assert_eq!(server.content(call::read("a")), "x");
    server.refused(call::read(".env"), code::DENIED);

    // The cases are about this policy, so they notice an edit.
    let path = fx.base.join(rules);
    fs::write(
        &path,
        fx.text(&path) + r#"forbid (principal, action == Action::"read", resource);"#,
    )
    .unwrap();
    assert!(!rootless(&fx, &["test", cases], 1).out.contains(" 0 failed"));
}

#[test]
fn init_writes_nothing_if_one_of_its_names_is_taken() {
    let fx = Fixture::with_files(&[("policy.cases.toml", "mine"), ("file", "mine")]);
    fx.link("linked/policy.cedar", "../elsewhere");
    let before = fx.tree();
    assert_mentions(&rootless(&fx, &["init", "root"], 2).err, &["policy.cases.toml exists"]);
    assert_mentions(
        &rootless(&fx, &["init", "root/linked"], 2).err,
        &["policy.cedar exists"],
    );
    assert_mentions(
        &rootless(&fx, &["init", "root/file"], 2).err,
        &["cannot write to root/file"],
    );
    assert_eq!(fx.tree(), before);
    assert_eq!(
        rootless(&fx, &["init", "fresh", "--json"], 0).json()["policy"],
        "fresh/policy.cedar"
    );
}
