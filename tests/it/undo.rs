//! The way back, by an agent's tool and at the command line.

mod any_sequence;
mod moved_index;
mod store;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, command, on_host};
use crate::harness::tree::Node;
use crate::harness::{Fixture, Server, assert_mentions, log};

/// Every entry, with its mode.
fn exact_tree(fx: &Fixture) -> BTreeMap<String, (Node, u32)> {
    let with_mode = |(name, node): (String, Node)| {
        let mode = fx.path(&name).symlink_metadata().unwrap().mode();
        (name, (node, mode))
    };
    fx.tree().into_iter().map(with_mode).collect()
}

/// Makes a change, and returns its call's id.
#[track_caller]
fn change(server: &mut Server, call: Call) -> String {
    server.call(&call).ok()["call_id"]
        .as_str()
        .unwrap_or_else(|| panic!("{call} changed nothing"))
        .into()
}

/// Runs `fsgate undo`, which must exit with `code`, and returns all that it says.
#[track_caller]
fn at_the_command_line(fx: &Fixture, words: &[&str], code: i32) -> String {
    let output = fx
        .rootless(&[&["undo"], words].concat())
        .stdin(std::process::Stdio::null())
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(code), "{words:?}: {output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[track_caller]
fn undone(fx: &Fixture, words: &[&str]) -> Value {
    serde_json::from_str(&at_the_command_line(fx, &[words, &["--yes", "--json"]].concat(), 0)).unwrap()
}

fn kept_files(fx: &Fixture) -> Vec<PathBuf> {
    fx.state
        .join("undo/files")
        .read_dir()
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn project() -> Fixture {
    let fx = Fixture::with_files(&[
        ("wip/run.sh", "script"),
        ("wip/private/notes", "notes"),
        ("wip/empty-file", ""),
        ("f", "old\n"),
    ]);
    fx.mkdir("wip/empty");
    fx.link("wip/link", "../f");
    fs::hard_link(fx.path("wip/run.sh"), fx.path("wip/twin")).unwrap();
    fx.set_mode("wip/run.sh", 0o751);
    fx.set_mode("wip/private", 0o500);
    fx
}

#[test]
fn a_removed_tree_comes_back_with_its_modes_links_and_empty_folders() {
    for (user, line) in User::BOTH
        .into_iter()
        .zip(["mv wip /tmp/", "chmod -R u+w wip && rm -rf wip"])
    {
        let fx = project();
        rustix::fs::setxattr(fx.path("wip"), "user.tag", b"red", rustix::fs::XattrFlags::empty()).unwrap();
        let (before, time) = (
            exact_tree(&fx),
            fx.path("wip/run.sh").metadata().unwrap().modified().unwrap(),
        );
        let mut server = Server::exec(&fx, user, &[]);
        let id = change(&mut server, command(line));
        assert_eq!(fx.names(), ["f"]);
        assert_eq!(server.ok(undo(&id.into()))["count"], 8);
        assert_eq!(exact_tree(&fx), before);
        let [script, twin] = ["wip/run.sh", "wip/twin"].map(|name| fx.path(name).metadata().unwrap());
        assert_eq!((script.ino(), script.modified().unwrap()), (twin.ino(), time));
        assert_eq!(rustix::fs::getxattr(fx.path("wip"), "user.tag", &mut [0; 8]), Ok(3));
        fx.set_mode("wip/private", 0o700);
    }
}

#[test]
fn the_command_line_shows_asks_and_is_itself_undoable_and_on_record() {
    let fx = Fixture::with_files(&[("f", "old\n")]);
    let mut server = Server::exec(&fx, User::Root, &[]);
    let id = change(&mut server, command("echo new > f; touch made"));
    let changed = fx.tree();
    let shown = at_the_command_line(&fx, &[&id, "--dry-run", "--diff"], 0);
    assert_mentions(
        &shown,
        &[
            &format!("restore {}", fx.abs("f")),
            &format!("remove  {}", fx.abs("made")),
            "-new\n+old",
        ],
    );
    assert_mentions(&at_the_command_line(&fx, &[&id], 2), &["[y/N]", "--yes"]);
    assert_eq!(fx.tree(), changed);

    let result = undone(&fx, &[&id]);
    assert_eq!(
        (&result["status"], fx.names(), fx.text("f")),
        (&json!("undone"), vec!["f".into()], "old\n".into())
    );
    assert_eq!(undone(&fx, &[&id])["status"], "nothing");
    server.close();
    undone(&fx, &[result["call_id"].as_str().unwrap()]);
    assert_eq!(fx.tree(), changed);

    let record = log::of_kind(&fx, "call")
        .into_iter()
        .find(|record| record["id"] == result["call_id"])
        .unwrap();
    assert_eq!(
        (&record["transport"], &record["arguments"]["call_ids"]),
        (&json!("cli"), &json!([id]))
    );
    assert_eq!(record["changes"].as_array().unwrap().len(), 2);
    log::assert_fits_schema(&fx);
    fx.assert_log_verifies(&["--strict"]);
    assert!(
        fx.run(&["policy", "replay", "--policy", "builtin:default"])
            .status
            .success()
    );
    assert_mentions(
        &at_the_command_line(&fx, &["0123456789abcdef"], 2),
        &["no change", "--undo-days"],
    );
}

#[test]
fn a_file_that_was_changed_since_is_a_conflict_and_force_keeps_that_version() {
    let fx = Fixture::with_files(&[("f", "old"), ("g", "old")]);
    let mut server = Server::exec(&fx, User::Root, &[]);
    let id = change(&mut server, command("echo agent | tee f g"));
    fx.write("f", "person");
    let edited = fx.tree();
    assert_mentions(
        &at_the_command_line(&fx, &[&id, "--yes"], 1),
        &[&fx.abs("f"), "changed since", "--force"],
    );
    assert_mentions(
        &server.refused(undo(&id.clone().into()), IO).message,
        &[&fx.abs("f"), "changed since"],
    );
    assert_eq!(fx.tree(), edited);

    let forced = undone(&fx, &[&id, "--force"]);
    assert_eq!([fx.text("f"), fx.text("g")], ["old"; 2]);
    undone(&fx, &[forced["call_id"].as_str().unwrap()]);
    assert_eq!(fx.tree(), edited);
}

#[test]
fn a_path_restores_a_part_with_its_folders() {
    let fx = Fixture::with_files(&[("a/b/wanted", "1"), ("a/b/other", "2"), ("c", "3")]);
    fx.set_mode("a", 0o750);
    let id = change(&mut Server::exec(&fx, User::Root, &[]), command("rm -r a c"));
    undone(&fx, &[&id, "--path", "a/b/wanted"]);
    assert_eq!(
        (fx.names(), fx.mode("a")),
        (["a", "a/b", "a/b/wanted"].map(String::from).into(), 0o750)
    );
    undone(&fx, &[&id]);
    assert_eq!([fx.text("a/b/other"), fx.text("c")], ["2", "3"]);
}

#[test]
fn since_undoes_one_agents_work_at_once_and_leaves_what_others_added() {
    let fx = Fixture::with_files(&[("f", "first")]);
    let [mut wild, mut tame] = ["wild", "tame"].map(|agent| Server::with_flags(&fx, &["--agent", agent]));
    for call in [
        write("f", "second"),
        move_file("f", "dir/g"),
        append("dir/g", "!"),
        write("dir/g", "third"),
    ] {
        wild.ok(call);
    }
    tame.ok(write("dir/other", "x"));
    let result = undone(&fx, &["--since", "1h", "--agent", "wild"]);
    assert_eq!(
        (fx.names(), fx.text("f")),
        (["dir", "dir/other", "f"].map(String::from).into(), "first".into())
    );
    assert_eq!(
        result["left"],
        json!([{"path": fx.abs("dir"), "reason": "holds_others"}])
    );
}

#[test]
fn an_agent_undoes_only_its_own_calls_and_only_as_the_policy_allows() {
    let fx = Fixture::with_files(&[(".bashrc", "old"), ("f", "old"), ("secret", "x")]);
    let mut open = Server::with_flags(&fx, &["--policy", "builtin:allow-all"]);
    let [shell, plain, moved] = [
        write(".bashrc", "new"),
        write("f", "new"),
        move_file("secret", "sealed"),
    ]
    .map(|call| json!(change(&mut open, call)));
    assert_eq!(
        Server::with_flags(&fx, &["--agent", "other"])
            .refused(undo(&plain), INVALID)
            .reason,
        "unknown_call"
    );
    Server::with_flags(&fx, &["--read-only"]).refused(undo(&plain), DENIED);
    let seal =
        fx.policy(r#"forbid (principal, action == Action::"read", resource) when { resource.name == "sealed" };"#);
    let mut guarded = Server::with_flags(&fx, &["--policy", "builtin:default", "--policy", &seal]);
    guarded.refused(undo(&moved), DENIED);
    let request = guarded.call(&undo(&shell)).approval_id();
    assert_eq!(
        [fx.text(".bashrc"), fx.text("f"), fx.text("sealed")],
        ["new", "new", "x"]
    );
    assert!(fx.run(&["approvals", "approve", &request]).status.success());
    guarded.ok(undo(&shell));
    assert_eq!(fx.text(".bashrc"), "old");
}

#[test]
fn every_tool_set_gives_a_call_id_that_undoes() {
    let fx = Fixture::with_files(&[("f.txt", "old")]);
    let sets = [
        (
            &["--tools", "reference"][..],
            json!({"path": fx.abs("f.txt"), "content": "new"}),
            "/structuredContent/call_id",
        ),
        (
            &[
                "--allowed-dirs",
                &fx.abs(""),
                "--allow-write",
                "--allowed-extensions",
                ".txt",
            ],
            json!({"file_path": fx.abs("f.txt"), "content": "new"}),
            "/_meta/call_id",
        ),
    ];
    for (flags, arguments, place) in sets {
        let mut server = Server::connect(if flags[0] == "--tools" {
            fx.command(flags)
        } else {
            fx.rootless(flags)
        });
        for _ in 0..2 {
            let result = server.result("tools/call", Call::new("write_file", arguments.clone()).params());
            undone(
                &fx,
                &[result
                    .pointer(place)
                    .and_then(Value::as_str)
                    .unwrap_or_else(|| panic!("{result}"))],
            );
            assert_eq!(fx.text("f.txt"), "old");
        }
    }
}

#[test]
fn an_append_is_cut_off_only_if_it_is_the_tail_and_nobody_writes() {
    let fx = Fixture::with_files(&[("log", "one\n")]);
    let mut server = Server::start(&fx);
    let id = change(&mut server, append("log", "agent\n"));
    let mut live = File::options().append(true).open(fx.path("log")).unwrap();
    assert_mentions(
        &at_the_command_line(&fx, &[&id, "--yes"], 1),
        &["keeps what was appended"],
    );
    writeln!(live, "two").unwrap();
    drop(live);
    assert_mentions(
        &at_the_command_line(&fx, &[&id, "--yes", "--force"], 1),
        &["keeps what was appended"],
    );
    let id = change(&mut server, append("log", "last\n"));
    undone(&fx, &[&id]);
    assert_eq!(fx.text("log"), "one\nagent\ntwo\n");
}

#[test]
fn gits_objects_are_restored_and_never_removed() {
    let fx = Fixture::with_files(&[("f", "first")]);
    on_host(
        &fx,
        ".",
        "git init -q; git config user.name Test; git config user.email test@example.com; git add -A; git commit -qm first",
    );
    let mut server = Server::exec(&fx, User::Root, &[]);
    undone(&fx, &[&change(&mut server, command("rm -rf .git/objects"))]);
    let id = change(
        &mut server,
        command("echo shared > g && git add g && git commit -qm agent"),
    );
    let commit = on_host(
        &fx,
        ".",
        "git branch mine; touch f; git status > /dev/null; git rev-parse mine",
    );
    undone(&fx, &[&id]);
    assert_eq!(
        on_host(
            &fx,
            ".",
            "git fsck --no-dangling; git log --format=%s; git status --porcelain"
        ),
        "first\n"
    );
    assert_eq!(on_host(&fx, ".", &format!("git show {}:g", commit.trim())), "shared\n");
}

#[test]
fn what_is_restored_must_have_the_digest_that_the_log_names() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let id = change(&mut Server::start(&fx), write("f", "new"));
    fs::write(&kept_files(&fx)[0], "bad").unwrap();
    assert_mentions(&at_the_command_line(&fx, &[&id, "--yes"], 2), &[&fx.abs("f"), "digest"]);
    let note = fx
        .state
        .join("undo/calls")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    fx.write(
        &note,
        fx.text(&note)
            .replace(&crate::harness::sha256("old"), &crate::harness::sha256("bad")),
    );
    assert_mentions(
        &at_the_command_line(&fx, &[&id, "--yes"], 2),
        &["differs from the audit log"],
    );
    assert_eq!((fx.text("f"), fx.names().len()), ("new".into(), 1));
}

#[test]
fn a_call_can_be_undone_when_its_part_of_the_log_is_archived() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let mut server = Server::start(&fx);
    let id = change(&mut server, delete("f"));
    server.close();
    assert!(fx.run(&["audit", "archive", "--to", "archive"]).status.success());
    undone(&fx, &[&id]);
    assert_eq!(fx.text("f"), "old");
}

#[test]
fn a_restored_file_is_newer_than_what_was_built_from_the_other_version() {
    let fx = Fixture::with_files(&[("source", "old"), ("Makefile", "built: source\n\t@cp source built\n")]);
    on_host(&fx, ".", "touch -d 2020-01-01 source");
    let id = change(&mut Server::start(&fx), write("source", "new"));
    on_host(&fx, ".", "make; touch -d 2021-01-01 built");
    undone(&fx, &[&id]);
    assert_eq!(on_host(&fx, ".", "make; cat built"), "old");
}

#[test]
fn a_moved_file_is_never_left_in_neither_place() {
    for call in [move_dir("src", "lib"), command("mv src lib")] {
        let fx = Fixture::with_files(&[("src/a", "first\n"), ("src/b", "other\n")]);
        let id = change(&mut Server::exec(&fx, User::Root, &[]), call);
        undone(&fx, &[&id, "--path", "lib/b"]);
        assert_eq!(fx.names(), ["lib", "lib/a", "src", "src/b"]);
        fx.write("lib/a", "edited\n");
        at_the_command_line(&fx, &[&id, "--yes"], 1);
        undone(&fx, &[&id, "--force"]);
        assert_eq!(
            fx.tree(),
            Fixture::with_files(&[("src/a", "edited\n"), ("src/b", "other\n")]).tree()
        );
    }
}

#[test]
fn each_kind_of_later_change_is_a_conflict() {
    let cases = [
        ("echo BAD >> d/f", "sed -i 1d d/f"),
        ("chmod 775 d", "chmod 700 d"),
        ("ln -s f d/l", "ln -sf g d/l"),
    ];
    for (agents, persons) in cases {
        let fx = Fixture::with_files(&[("d/f", "a long first line\nb\n")]);
        fx.set_mode("d", 0o755);
        let id = change(&mut Server::exec(&fx, User::Root, &[]), command(agents));
        on_host(&fx, ".", persons);
        let before = exact_tree(&fx);
        assert_mentions(&at_the_command_line(&fx, &[&id, "--yes"], 1), &["changed since"]);
        assert_eq!(exact_tree(&fx), before);
    }
    let fx = Fixture::with_files(&[("f", "old")]);
    let id = change(&mut Server::start(&fx), write("f", "new"));
    let _live = File::options().append(true).open(fx.path("f")).unwrap();
    assert_mentions(&at_the_command_line(&fx, &[&id, "--dry-run"], 1), &["open for writing"]);
}

#[test]
fn neither_a_rebuilt_cache_nor_an_earlier_undo_is_a_conflict() {
    let fx = Fixture::with_files(&[("f", "old\n"), ("g", "old\n")]);
    let mut server = Server::exec(&fx, User::Root, &[]);
    for line in [
        "echo 1 | tee -a f g",
        "echo 2 >> g; echo new > f; mkdir __pycache__; echo 1 > __pycache__/f.pyc",
    ] {
        server.run(line).ok();
    }
    fx.write("__pycache__/f.pyc", "rebuilt");
    for status in ["undone", "nothing"] {
        assert_eq!(undone(&fx, &["--since", "1h", "--agent", "local"])["status"], status);
        assert_eq!(
            ["f", "g", "__pycache__/f.pyc"].map(|name| fx.text(name)),
            ["old\n", "old\n", "rebuilt"]
        );
    }
}

#[test]
fn an_extended_attribute_comes_back() {
    let fx = Fixture::with_files(&[("f", "same")]);
    let set = |value: &str| format!("python3 -c \"import os; os.setxattr('f', 'user.k', b'{value}')\"");
    on_host(&fx, ".", &set("old"));
    undone(
        &fx,
        &[&change(&mut Server::exec(&fx, User::Root, &[]), command(&set("new")))],
    );
    assert_eq!(
        on_host(&fx, ".", "python3 -c \"import os; print(os.getxattr('f', 'user.k'))\""),
        "b'old'\n"
    );
}

#[test]
fn a_pack_whose_time_git_sets_is_no_change() {
    let fx = Fixture::with_files(&[("f", "first")]);
    on_host(
        &fx,
        ".",
        "git init -q; git add f; git -c user.name=T -c user.email=t@example.com commit -qm x; git gc -q",
    );
    let ran = Server::exec(&fx, User::Root, &[]).run("cp f g && git add g");
    assert!(
        ran.code() == 0 && !ran.body["changes"].to_string().contains("objects"),
        "{}",
        ran.body
    );
}
