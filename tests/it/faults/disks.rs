//! Disks that lack a feature, by strace's fault injection, and a container's overlay.

use std::fs::File;

use serde_json::Value;

use crate::harness::call::*;
use crate::harness::code::IO;
use crate::harness::exec::{User, command, with_system_path};
use crate::harness::tree::snapshot;
use crate::harness::{Fixture, Server, assert_mentions, utf8};

fn scene() -> Fixture {
    Fixture::with_files(&[
        ("a", "old"),
        ("b", "old"),
        ("from/sub/f", "new"),
        ("to/sub/g", "old"),
        ("gone/sub/f", "old"),
    ])
}

/// strace, failing every call that `fault` names, as in `flock:error=ENOLCK`.
fn failing(fault: &str) -> Vec<String> {
    let trace = format!("--trace={}", fault.split(':').next().unwrap());
    [
        "strace",
        "--follow-forks",
        "--output=/dev/null",
        &trace,
        &format!("--inject={fault}"),
    ]
    .map(Into::into)
    .into()
}

fn serve(fx: &Fixture, fault: &str) -> Server {
    let wrapper = failing(fault);
    let wrapper: Vec<&str> = wrapper.iter().map(String::as_str).collect();
    Server::connect(with_system_path(fx.wrapped(&wrapper, &["--tools", "fs,exec"])))
}

fn file_tools() -> Vec<Call> {
    vec![
        write("a", "new"),
        append("a", "er"),
        write("made/in/parents", "x"),
        move_file("a", "b").overwriting(),
        copy_dir("from", "to").overwriting(),
        move_dir("from", "moved"),
        delete("b"),
    ]
}

fn all_changes() -> Vec<Call> {
    [
        file_tools(),
        vec![command(
            "rm -r gone && echo new > to/sub/f && rm -r moved && touch moved",
        )],
    ]
    .concat()
}

/// Makes `calls` and then undoes them, and expects what an ordinary disk gives.
#[track_caller]
fn assert_works(mut server: Server, root: &std::path::Path, calls: &[Call]) {
    let usual = scene();
    let mut on_usual = Server::exec(&usual, User::Root, &[]);
    let mut ids = Vec::new();
    for call in calls {
        on_usual.call(call).ok();
        ids.push(server.call(call).ok()["call_id"].take());
        assert_eq!(snapshot(root), usual.tree(), "{call}");
    }
    ids.iter().rev().for_each(|id| drop(server.ok(undo(id))));
    assert_eq!(snapshot(root), scene().tree());
    server.close();
}

#[test]
fn changes_and_undo_work_without_rename_flags() {
    for code in ["EINVAL", "ENOSYS", "EOPNOTSUPP"] {
        let fx = scene();
        assert_works(serve(&fx, &format!("renameat2:error={code}")), &fx.root, &all_changes());
    }
}

#[test]
fn changes_and_undo_work_with_neither_rename_flags_nor_hard_links() {
    let fx = scene();
    assert_works(
        serve(&fx, "renameat2,linkat:error=EOPNOTSUPP"),
        &fx.root,
        &all_changes(),
    );
}

#[test]
fn file_tools_and_undo_work_without_extended_attributes() {
    let fx = scene();
    assert_works(
        serve(&fx, "flistxattr,fgetxattr,fsetxattr,fremovexattr:error=EOPNOTSUPP"),
        &fx.root,
        &file_tools(),
    );
}

#[test]
fn changes_and_undo_work_on_folders_that_came_with_a_containers_image() {
    let (image, fx) = (scene(), Fixture::new());
    let script = r#"mkdir upper work && mount -t overlay -o "userxattr,lowerdir=$0,upperdir=upper,workdir=work" image root && exec "$@""#;
    let wrapper = ["unshare", "-Urm", "sh", "-c", script, utf8(&image.root)];
    let server = Server::connect(with_system_path(fx.wrapped(&wrapper, &["--tools", "fs,exec"])));
    let root = format!("/proc/{}/root{}", server.pid(), fx.root.display());
    assert_works(server, root.as_ref(), &all_changes());
}

#[test]
fn without_locks_every_change_is_refused_with_the_cause_and_reads_go_on() {
    let fx = scene();
    Server::start(&fx).close();
    let mut server = serve(&fx, "flock:error=ENOLCK");
    for call in [
        write("a", "new"),
        append("a", "x"),
        write("new", "x"),
        delete("a"),
        move_dir("from", "moved"),
    ] {
        let failure = server.refused(call, IO);
        assert_eq!(failure.reason, "lock_failed");
        assert_mentions(&failure.message, &["No locks available", "fsgate doctor"]);
    }
    assert_eq!((server.content(read("a")).as_str(), fx.tree()), ("old", scene().tree()));
}

#[test]
fn a_lock_test_that_fails_refuses_the_change() {
    let fx = scene();
    let (mut wrapper, only) = (failing("fcntl:error=ENOLCK"), format!("--trace-path={}", fx.abs("a")));
    wrapper.push(only);
    let wrapper: Vec<&str> = wrapper.iter().map(String::as_str).collect();
    let mut server = Server::connect(with_system_path(fx.wrapped(&wrapper, &[])));
    let _live = File::options().append(true).open(fx.path("a")).unwrap();
    assert_eq!(server.refused(delete("a"), IO).reason, "lock_failed");
    assert_eq!(fx.tree(), scene().tree());
}

#[test]
fn doctor_tries_each_feature_in_the_root() {
    let cases = [
        ("sethostname:error=EPERM", "ok", "locks, leases, atomic exchange"),
        ("renameat2:error=EINVAL", "warn", "no atomic exchange"),
        ("fsetxattr:error=EOPNOTSUPP", "warn", "no extended attributes"),
        ("flock:error=ENOLCK", "fail", "no locks"),
    ];
    for (fault, status, detail) in cases {
        let (fx, wrapper) = (scene(), failing(fault));
        let wrapper: Vec<&str> = wrapper.iter().map(String::as_str).collect();
        let output = with_system_path(fx.wrapped(&wrapper, &["doctor", "--json"]))
            .output()
            .unwrap();
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        let disk = report["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|check| check["name"] == "disk")
            .unwrap();
        assert_eq!(disk["status"], status, "{disk}");
        assert_mentions(disk["detail"].as_str().unwrap(), &[detail, utf8(&fx.root)]);
        assert_eq!(fx.tree(), scene().tree());
    }
}

/// Kills the server as it enters its `when`-th `system_call` on `path`, in the middle of `call`.
fn kill_at(fx: &Fixture, user: User, (system_call, when): (&str, u32), path: &str, call: &Call) {
    let mut strace = failing(&format!("{system_call}:signal=KILL:when={when}"));
    strace.push(format!("--trace-path={}", fx.abs(path).trim_end_matches('/')));
    let wrapper: Vec<&str> = strace
        .iter()
        .map(String::as_str)
        .chain(user.wrapper().iter().copied())
        .collect();
    let mut server = Server::connect(with_system_path(fx.wrapped(&wrapper, &["--tools", "fs,exec"])));
    server.send("tools/call", call.params());
    let stat = format!("/proc/{}/stat", server.pid());
    crate::harness::wait::wait_until(|| std::fs::read_to_string(&stat).unwrap().contains(") Z "));
}

#[test]
fn recovery_cuts_an_append_off_only_if_it_is_the_tail_and_nobody_writes() {
    for (is_open, later, expected) in [
        (false, "", "old"),
        (true, "", "oldnew\n"),
        (false, "later", "oldnew\nlater"),
    ] {
        let fx = scene();
        kill_at(
            &fx,
            User::Root,
            ("fsync", 1),
            "a",
            &command("echo new >> a; echo new > b"),
        );
        assert_eq!([fx.text("a"), fx.text("b")], ["oldnew\n", "new\n"]);
        let mut live = File::options().append(true).open(fx.path("a")).unwrap();
        std::io::Write::write_all(&mut live, later.as_bytes()).unwrap();
        let _live = is_open.then_some(live);
        let server = Server::start(&fx);
        assert_eq!([fx.text("a"), fx.text("b")], [expected, "old"]);
        let [record] = crate::harness::log::of_kind(&fx, "recovery").try_into().unwrap();
        assert_eq!(record["appends_left"][0] == fx.abs("a"), expected != "old");
        assert_eq!(server.stderr().contains("stays"), expected != "old");
    }
}

#[test]
fn recovery_takes_back_a_rewrite_in_place_unless_someone_has_written_since() {
    for is_written_since in [false, true] {
        let fx = Fixture::with_files(&[("shared", "the old and longer text")]);
        crate::bystanders::give_away(&fx, "shared");
        kill_at(&fx, User::Ordinary, ("ftruncate", 1), "shared", &write("shared", "NEW"));
        assert_eq!(fx.text("shared"), "NEW old and longer text");
        if is_written_since {
            fx.write("shared", "mended by hand");
        }
        Server::start(&fx).close();
        let texts: Vec<String> = fx.names().iter().map(|name| fx.text(name)).collect();
        assert_eq!(
            texts,
            &["mended by hand", "the old and longer text"][usize::from(!is_written_since)..]
        );
    }
}

#[test]
fn a_move_into_new_parents_that_was_killed_in_its_last_sync_can_be_undone() {
    for to in ["new/moved", "new/parents/moved"] {
        let fx = scene();
        kill_at(&fx, User::Root, ("fsync", 1), "", &move_dir("from", to));
        Server::start(&fx).close();
        assert_eq!(crate::harness::log::of_kind(&fx, "recovery")[0]["outcome"], "finished");
        assert!(fx.has(to) && fx.run(&["undo", "--yes", "--since", "1h"]).status.success());
        assert_eq!(fx.tree(), scene().tree());
    }
}
