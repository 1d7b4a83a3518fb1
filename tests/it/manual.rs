//! Runs the commands of the two guides, and holds them to the exit codes and output shown there.

use std::process::{Output, Stdio};

use regex::Regex;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{BINARY, Fixture, Server};

struct Step {
    script: String,
    shown: Vec<String>,
}

fn steps(page: &str) -> Vec<Step> {
    let mut steps = Vec::<Step>::new();
    for block in page.split("```console\n").skip(1) {
        let mut lines = block.lines().take_while(|line| *line != "```");
        while let Some(line) = lines.next() {
            let Some(command) = line.strip_prefix("$ ") else {
                steps.last_mut().unwrap().shown.push(line.into());
                continue;
            };
            let mut script = command.to_owned();
            if command.ends_with("<<'END'") {
                script.extend(
                    lines
                        .by_ref()
                        .take_while(|line| *line != "END")
                        .map(|line| format!("\n{line}")),
                );
                script.push_str("\nEND");
            }
            steps.push(Step {
                script,
                shown: Vec::new(),
            });
        }
    }
    steps
}

/// A shell in the fixture's base, with the binary on its `PATH`.
fn shell(fx: &Fixture, script: &str) -> std::process::Command {
    let folder = BINARY.parent().unwrap().display();
    fx.binary(&[
        "bash",
        "-o",
        "pipefail",
        "-c",
        &format!("PATH=\"{folder}:$PATH\"\n{script}"),
    ])
}

fn run(fx: &Fixture, script: &str) -> Output {
    shell(fx, script).stdin(Stdio::null()).output().unwrap()
}

/// What the guides assume: a project, and a log of work in it.
fn after_a_days_work() -> Fixture {
    let fx = Fixture::with_files(&[("../project/src/main.rs", "old"), ("../project/.env", "secret")]);
    let mut server = Server::connect(shell(&fx, "exec fsgate --lock-root project"));
    server.ok(write("src/main.rs", "new"));
    server.refused(read(".env"), DENIED);
    let id = server.call(&create(".bashrc")).approval_id();
    assert!(run(&fx, &format!("fsgate approvals approve {id}")).status.success());
    server.ok(create(".bashrc"));
    server.close();
    fx
}

fn follow(page: &str) {
    let (fx, steps) = (after_a_days_work(), steps(page));
    assert_eq!(steps.len(), page.matches("\n$ ").count());
    for Step { script, shown } in steps {
        let output = run(&fx, &script);
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(
            output.status.code(),
            Some(script.ends_with("# exit 1").into()),
            "{script}\n{said}"
        );
        let mut lines = said.lines();
        for line in shown {
            let pattern = Regex::new(&format!("^{}$", regex::escape(&line).replace('…', ".*"))).unwrap();
            assert!(
                lines.any(|line| pattern.is_match(line)),
                "{script}\nlacks {line:?} in:\n{said}"
            );
        }
    }
}

#[test]
fn the_policy_authors_guide_works_as_written() {
    follow(include_str!("../../docs/for-policy-authors.md"));
}

#[test]
fn the_auditors_guide_works_as_written() {
    follow(include_str!("../../docs/for-auditors.md"));
}
