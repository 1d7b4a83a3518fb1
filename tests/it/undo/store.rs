//! What the undo store keeps, for how long, and what gives way when it is full.

use std::fs;

use super::{at_the_command_line, change, kept_files, undone};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, command};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, assert_mentions, log};

const LIMIT_BYTES: u64 = 1 << 20;
const TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55";

fn small_store(fx: &Fixture) -> Server {
    Server::exec(fx, User::Root, &["--undo-bytes", &LIMIT_BYTES.to_string()])
}

fn kilobytes(count: usize, letter: &str) -> String {
    letter.repeat(count << 10)
}

#[track_caller]
fn assert_within_the_limit(fx: &Fixture) {
    let notes = fx
        .state
        .join("undo/calls")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let bytes: u64 = notes
        .chain(kept_files(fx))
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert!(bytes <= LIMIT_BYTES, "{bytes}");
}

#[test]
fn nothing_is_kept_with_undo_off_or_past_its_time() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let id = change(
        &mut Server::with_flags(&fx, &["--undo-days", "0", "--undo-bytes", "1"]),
        write("f", "new"),
    );
    assert_eq!(kept_files(&fx).len(), 0);
    at_the_command_line(&fx, &[&id, "--yes"], 2);

    let id = change(
        &mut Server::with_flags(&fx, &["--undo-days", "0.00001"]),
        write("f", "newer"),
    );
    wait_until(|| !fx.run(&["undo", "--dry-run", &id]).status.success());
    let _server = Server::start(&fx);
    wait_until(|| kept_files(&fx).is_empty());
}

#[test]
fn a_kept_file_is_out_of_reach_of_agents_and_of_its_other_names() {
    let fx = Fixture::with_files(&[("f", "old")]);
    fs::hard_link(fx.path("f"), fx.outside.join("twin")).unwrap();
    let mut server = Server::exec(&fx, User::Root, &[]);
    let id = change(&mut server, delete("f"));
    fs::write(fx.outside.join("twin"), "changed").unwrap();
    assert_ne!(server.run(&format!("cat {}", kept_files(&fx)[0].display())).code(), 0);
    assert_eq!(fx.mode(fx.state.join("undo")), 0o700);
    undone(&fx, &[&id]);
    assert_eq!(fx.text("f"), "old");
}

#[test]
fn a_file_that_loses_all_its_names_is_kept_without_a_copy() {
    let fx = Fixture::with_files(&[("d/f", "old")]);
    fs::hard_link(fx.path("d/f"), fx.path("d/twin")).unwrap();
    let inode = |path| std::os::unix::fs::MetadataExt::ino(&fs::metadata(path).unwrap());
    let old = inode(fx.path("d/f"));
    let mut server = Server::exec(&fx, User::Root, &[]);
    let id = server.run("rm -r d").body["call_id"].as_str().unwrap().to_owned();
    assert_eq!(Vec::from_iter(kept_files(&fx).into_iter().map(inode)), [old; 2]);
    undone(&fx, &[&id, "--path", "d/f"]);
    fx.write("d/f", "new");
    undone(&fx, &[&id, "--path", "d/twin"]);
    assert_eq!(fx.text("d/twin"), "old");
}

#[test]
fn neither_builds_nor_churn_push_out_a_persons_file() {
    let fx = Fixture::with_files(&[("thesis", &kilobytes(400, "t")), ("target/CACHEDIR.TAG", TAG)]);
    let mut server = small_store(&fx);
    let id = change(&mut server, delete("thesis"));
    server.ok(write("draft", &kilobytes(100, "d")));
    let draft = change(&mut server, delete("draft"));
    for cache in ["target", "node_modules/a", "target", "node_modules/b"] {
        fx.write(format!("{cache}/built"), kilobytes(300, "c"));
        fx.write(format!("{cache}/huge"), kilobytes(2000, "c"));
        server.run(&format!("rm {cache}/built {cache}/huge")).ok();
        assert_within_the_limit(&fx);
    }
    assert_mentions(&at_the_command_line(&fx, &[&draft, "--dry-run"], 0), &["restore"]);
    // What one server made, the next must know for the agent's own.
    for round in 0..8 {
        small_store(&fx).ok(write("churn", &kilobytes(200, &round.to_string())));
        assert_within_the_limit(&fx);
    }
    assert_mentions(
        &at_the_command_line(&fx, &[&draft, "--yes"], 1),
        &["not in the undo store"],
    );
    undone(&fx, &[&id]);
    assert_eq!(fx.text("thesis"), kilobytes(400, "t"));
}

#[test]
fn what_cannot_be_kept_needs_approval_and_a_move_needs_none() {
    let fx = Fixture::with_files(&[("scans/huge", &kilobytes(2000, "s")), ("small", "x")]);
    let mut server = small_store(&fx);
    let small = change(&mut server, delete("small"));
    for call in [
        move_dir("scans", "old"),
        command("mv old scans"),
        append("scans/huge", "x"),
    ] {
        server.call(&call).ok();
    }
    for call in [write("scans/huge", "x"), command("rm -r scans")] {
        assert_mentions(
            &server.call(&call).refused(APPROVAL).message,
            &["no-way-back", "scans/huge"],
        );
    }
    let request = server.call(&delete("scans/huge")).approval_id();
    assert!(fx.run(&["approvals", "approve", &request]).status.success());
    let id = change(&mut server, delete("scans/huge"));
    assert_mentions(
        &at_the_command_line(&fx, &[&id, "--yes"], 1),
        &["not in the undo store"],
    );
    undone(&fx, &[&small]);

    let record = log::of_kind(&fx, "call")
        .into_iter()
        .find(|record| record["id"] == id)
        .unwrap();
    assert!(
        record["decisions"]
            .as_array()
            .unwrap()
            .iter()
            .any(|decision| decision["undoable"] == false)
    );
    log::assert_fits_schema(&fx);
    assert!(
        fx.run(&["policy", "replay", "--policy", "builtin:default"])
            .status
            .success()
    );
    let (code, report) = fx.run_for_json(&["policy", "replay", "--json", "--without-guard", "no-way-back"]);
    assert_eq!(code, 1, "{report}");
}

#[test]
fn a_persons_file_gives_way_to_another_only_with_approval() {
    let fx = Fixture::with_files(&[("a", &kilobytes(600, "a")), ("b", &kilobytes(600, "b"))]);
    let mut server = small_store(&fx);
    let first = change(&mut server, delete("a"));
    let request = server.call(&delete("b")).approval_id();
    at_the_command_line(&fx, &[&first, "--dry-run"], 0);
    assert!(fx.run(&["approvals", "approve", &request]).status.success());
    let second = change(&mut server, delete("b"));
    assert_within_the_limit(&fx);
    undone(&fx, &[&second]);
    assert_eq!(fx.names(), ["b"]);
}

#[test]
fn leave_to_change_a_guarded_file_is_no_leave_to_destroy_it_for_good() {
    let fx = Fixture::with_files(&[(".bashrc", "x")]);
    let mut server = small_store(&fx);
    let request = server.call(&delete(".bashrc")).approval_id();
    assert!(fx.run(&["approvals", "approve", &request]).status.success());
    fx.write(".bashrc", kilobytes(2000, "x"));
    assert_mentions(&server.refused(delete(".bashrc"), APPROVAL).message, &["no-way-back"]);
}

#[test]
fn an_agent_cannot_pass_a_persons_folder_off_as_a_cache() {
    let disguises = [
        (format!("echo '{TAG}' > data/CACHEDIR.TAG"), "data"),
        ("mv data node_modules".into(), "node_modules"),
        (
            format!("mkdir fresh && echo '{TAG}' > fresh/CACHEDIR.TAG && mv data fresh/"),
            "fresh",
        ),
    ];
    for (disguise, folder) in disguises {
        let fx = Fixture::with_files(&[("data/huge", &kilobytes(2000, "d"))]);
        let mut server = small_store(&fx);
        server.run(&disguise).ok();
        // The note of so many changes pushes out every other that may go.
        for line in ["mkdir many", "cd many && touch $(seq 1200)", "touch more"] {
            server.run(line).ok();
        }
        server.run(&format!("rm -r {folder}")).refused(APPROVAL);
        assert_mentions(
            &at_the_command_line(&fx, &["--since", "1h", "--yes"], 2),
            &["no longer kept", "--force"],
        );
    }
}

#[test]
fn explain_and_diff_know_what_cannot_be_undone() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let explain = |flags: &[&str]| {
        fx.run_for_json(&[&["policy", "explain", "delete", "f", "--json"], flags].concat())
            .1
    };
    assert_eq!(
        [&explain(&[])["verdict"], &explain(&["--not-undoable"])["verdict"]],
        ["allow", "approval"]
    );
    let all = fx.write(fx.base.join("all.cedar"), "permit (principal, action, resource);");
    let careful = fx.policy("permit (principal, action, resource) when { context.undoable };");
    let said = String::from_utf8(fx.run(&["policy", "diff", &careful, &all]).stdout).unwrap();
    assert_mentions(&said, &["delete", "when it cannot be undone"]);
    assert!(!said.contains("wider: read"), "{said}");
}
