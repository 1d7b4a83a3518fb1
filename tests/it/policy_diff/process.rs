//! The solver as a process: missing, broken, too slow, or left behind.

use std::fs;
use std::process::{Command, Stdio};

use crate::harness::wait::eventually;
use crate::harness::{Fixture, assert_mentions, refused_start};

/// A diff whose solver is this shell script.
fn with_solver(fx: &Fixture, script: &str, flags: &[&str]) -> Command {
    let solver = fx.write(
        "../solver",
        format!("#!/bin/sh\n[ \"$1\" = --version ] && exit\n{script}\n"),
    );
    fx.set_mode(&solver, 0o755);
    let mut command = fx.command(&[&["policy", "diff", "builtin:default", "builtin:allow-all"], flags].concat());
    command.env("CVC5", solver);
    command
}

const HANGS: &str = "echo $$ >> pids; exec sleep 600";

fn solvers(fx: &Fixture) -> Vec<String> {
    fs::read_to_string(fx.base.join("pids"))
        .unwrap_or_default()
        .lines()
        .map(Into::into)
        .collect()
}

fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_missing_solver_is_explained() {
    let fx = Fixture::new();
    let mut command = fx.command(&["policy", "diff", "builtin:default", "builtin:default"]);
    command.env("PATH", &fx.home).env_remove("CVC5");
    assert_mentions(&refused_start(command), &["apt install cvc5", "CVC5"]);
}

#[test]
fn a_solver_that_fails_proves_nothing() {
    let fx = Fixture::new();
    for script in ["echo '(error \"no memory\")'; echo unsat", "echo sat", "exit 1"] {
        assert_mentions(&refused_start(with_solver(&fx, script, &[])), &["gave no answer"]);
    }
}

#[test]
fn a_slow_solver_is_ended_and_leaves_it_undecided() {
    let fx = Fixture::new();
    let output = with_solver(&fx, HANGS, &["--solver-timeout", "0.3"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert_mentions(
        &String::from_utf8_lossy(&output.stdout),
        &["UNDECIDED", "--solver-timeout"],
    );
    assert!(!solvers(&fx).iter().any(|pid| is_running(pid)));
}

#[test]
fn the_solver_ends_when_the_command_is_killed() {
    let fx = Fixture::new();
    let mut diff = with_solver(&fx, HANGS, &["--solver-timeout", "500"])
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let solver = eventually("the solver to start", || solvers(&fx).pop());
    assert!(is_running(&solver));
    diff.kill().unwrap();
    diff.wait().unwrap();
    eventually("the solver to end", || (!is_running(&solver)).then_some(()));
}
