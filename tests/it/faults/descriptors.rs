//! Each call runs out of descriptors at each point where it opens one.

use std::fs;

use rustix::process::Resource::Nofile;
use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::exec::{User, command};
use crate::harness::http::{Remote, Way, open};
use crate::harness::process::Process;
use crate::harness::tree::Tree;
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Reply, Server, assert_mentions};

fn set_scene(fx: &Fixture) {
    for path in fx.root.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
    }
    for path in ["f", "dir/a/b/f", "dir/a/b/ignored", "dir/g", "target/c/d/h"] {
        fx.write(path, "old hit");
    }
    fx.mkdir("empty");
    fx.write("dir/a/b/no\u{a0}break", "spaced");
    fx.write("dir/a/b/.gitignore", "ignored");
    fx.write("deep/er/still/.env", "SECRET hit");
}

/// What cannot be removed for want of a descriptor keeps a staging name, which no agent is shown.
fn visible(fx: &Fixture) -> Tree {
    fx.tree()
        .into_iter()
        .filter(|(path, _)| !path.contains(".fsgate-stage-"))
        .collect()
}

/// Gives `call` one more descriptor at a time. It is refused and changes nothing until it does all its work.
fn squeeze(fx: &Fixture, server: &mut Server, call: &Call, fields: &[&str]) {
    let process = Process(server.pid());
    let answer = |info: &Value| fields.iter().map(|field| info[field].clone()).collect::<Vec<_>>();
    set_scene(fx);
    let (before, expected, after) = (fx.tree(), answer(&server.call(call).ok()), fx.tree());
    set_scene(fx);
    for most in 3..200 {
        process.cap(Nofile, most);
        let reply = server.call(call);
        process.uncap(Nofile);
        assert!(!reply.text.contains("SECRET"), "{call} with {most}");
        match reply.outcome {
            Err(failure) => {
                assert_mentions(&failure.message.to_lowercase(), &["open files"]);
                assert_eq!(visible(fx), before, "{call} with {most}: {failure:?}");
            }
            // The command itself had too few.
            Ok(info) if info["returncode"].as_i64().is_some_and(|code| code != 0) => set_scene(fx),
            Ok(info) => {
                assert!(most > 3, "{call} was never short");
                return assert_eq!((answer(&info), visible(fx)), (expected, after), "{call} with {most}");
            }
        }
    }
    panic!("{call} never succeeds");
}

#[test]
fn a_read_or_walk_short_of_descriptors_is_refused_and_never_answers_in_part() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let held = Process(server.pid()).descriptors();
    let heeding = |call: Call| call.with("respect_gitignore", true);
    let reads = [
        read("dir/a/b/f"),
        digest("dir/a/b/f"),
        exists("dir/a/b/f"),
        list("."),
        heeding(list("dir")),
    ];
    for call in reads
        .into_iter()
        .chain([read("dir/a/b/no break"), exists("dir/a/b/no break")])
        .chain([find(".", "hit"), search_dir(".", "hit"), heeding(list("dir/a/b"))])
    {
        squeeze(
            &fx,
            &mut server,
            &call,
            &["content", "sha256_digest", "exists", "paths", "results", "truncated"],
        );
    }
    wait_until(|| Process(server.pid()).descriptors() <= held);
}

#[test]
fn a_list_short_of_descriptors_leaves_out_no_link() {
    let fx = Fixture::with_files(&[("notes/no\u{a0}break.md", "text")]);
    // Finding a look-alike name takes more descriptors than the walk itself does.
    fx.link("notes/linked.md", "no break.md");
    let (root, notes) = (fx.abs(""), fx.abs("notes"));
    let (markdown, vs) = (
        ["--path", &notes, "--name", "kb", &root],
        ["--allowed-dirs", &root, "--allowed-extensions", "md"],
    );
    let cases: [(&[&str], _, _); 4] = [
        (&markdown, "list_kb_markdown_files", json!({})),
        (&[&root], "search_files", json!({"path": "notes", "pattern": "*.md"})),
        (&[&root], "list_directory_with_sizes", json!({"path": "notes"})),
        (
            &vs,
            "list_resources",
            json!({"directory": "notes", "report_progress": false}),
        ),
    ];
    for (flags, tool, arguments) in cases {
        let (mut server, call) = (Server::connect(fx.rootless(flags)), Call::new(tool, arguments));
        let (process, whole) = (Process(server.pid()), server.call(&call).text);
        let mut replies = (3..200).map(|most| {
            process.cap(Nofile, most);
            server.call(&call)
        });
        let is_refusal = |reply: &Reply| reply.outcome.is_err() && reply.text.contains("open files");
        assert!(
            replies.next().is_some_and(|reply| is_refusal(&reply)),
            "{call} was never short"
        );
        assert_eq!(replies.find(|reply| !is_refusal(reply)).unwrap().text, whole, "{call}");
    }
}

#[test]
fn a_change_short_of_descriptors_happens_wholly_or_not_at_all() {
    let changes = [
        write("dir/a/b/f", "new"),
        append("f", "more"),
        replace("f", "old", "new"),
        create("new/parents/f"),
        create_dir("new/parents"),
        delete("dir/g"),
        delete_dir("empty"),
        copy_file("f", "dir/g").overwriting(),
        move_file("f", "new/parents/f"),
        copy_dir("dir", "target").overwriting(),
        move_dir("dir", "target").overwriting(),
    ];
    for call in changes {
        let fx = Fixture::new();
        let mut server = Server::with_flags(&fx, &["--call-timeout", "3600"]);
        let held = Process(server.pid()).descriptors();
        squeeze(&fx, &mut server, &call, &[]);
        wait_until(|| Process(server.pid()).descriptors() <= held);
        assert_next_start_only_tidies(&fx, server);
    }
}

#[test]
fn a_command_short_of_descriptors_sees_no_secret_and_lands_wholly_or_not_at_all() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &[]);
    let line = "cat deep/er/still/.env; echo new > f && echo new > dir/a/b/f && rm -r target && mkdir -p x/y/z";
    squeeze(&fx, &mut server, &command(line).with("timeout", 80), &["stdout"]);
    assert_next_start_only_tidies(&fx, server);
}

#[test]
fn a_first_command_short_of_descriptors_costs_later_ones_nothing() {
    let fx = Fixture::new();
    fx.write(fx.home.join(".gitconfig"), "[user]\nname = Operator\n");
    let mut server = Server::exec(&fx, User::Root, &[]);
    let process = Process(server.pid());
    process.cap(Nofile, 3);
    assert_mentions(&server.call(&command("true")).text, &["open files"]);
    process.uncap(Nofile);
    assert_eq!(server.run("git config user.name").ok(), "Operator\n");
}

#[track_caller]
fn assert_next_start_only_tidies(fx: &Fixture, server: Server) {
    let shown = visible(fx);
    server.close();
    Server::start(fx).close();
    assert_eq!(fx.tree(), shown);
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn more_connections_than_descriptors_wait_and_are_then_served() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let server = Remote::start(&fx, Way::Modern, &["--client-timeout", "3600"]);
    let process = Process(server.pid());
    let most = process.descriptors() + 16;
    process.cap(Nofile, most);
    let crowd: Vec<_> = (0..40).map(|_| open(server.anyone.address).unwrap()).collect();
    wait_until(|| process.descriptors() >= most);
    let waiting = server.anyone.request("GET", "/healthz").write(0).unwrap();
    drop(crowd);
    crate::harness::http::Response::read(waiting).unwrap().expect(200);
    wait_until(|| process.descriptors() < most - 8);
    assert_eq!(server.anyone.connect().call(read("f")).ok()["content"], "x");
}
