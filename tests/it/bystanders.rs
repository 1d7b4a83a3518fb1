//! Beside other programs: nobody's bytes are lost.

mod overlap;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, chown};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::commands::Held;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, command, on_host};
use crate::harness::{Fixture, Server, assert_mentions, log, sha256};

fn open_log(fx: &Fixture, name: &str) -> File {
    File::options().create(true).append(true).open(fx.path(name)).unwrap()
}

fn inode(fx: &Fixture, name: &str) -> u64 {
    fx.path(name).metadata().unwrap().ino()
}

#[test]
fn a_file_that_is_open_for_writing_is_neither_replaced_nor_deleted() {
    let fx = Fixture::with_files(&[("dir/live", "old\n"), ("other/f", "x")]);
    let (before, live) = (fx.tree(), open_log(&fx, "dir/live"));
    let mut server = Server::exec(&fx, User::Root, &[]);
    let calls = [
        write("dir/live", "new"),
        replace("dir/live", "old", "new"),
        delete("dir/live"),
        copy_file("other/f", "dir/live").overwriting(),
        move_file("other/f", "dir/live").overwriting(),
        move_dir("other", "dir").overwriting(),
    ];
    for call in &calls {
        let failure = server.call(call).refused(IO);
        assert_eq!(failure.reason, "in_use", "{call}");
        assert_mentions(&failure.message, &["dir/live", "another program"]);
    }
    for line in [
        "rm -r dir",
        "sed -i s/old/new/ dir/live",
        ": > dir/live",
        "mv dir/live moved",
    ] {
        let ran = server.run(&format!("echo said; {line}"));
        assert_eq!(ran.stdout(), "said\n");
        assert_eq!(ran.refused(IO).reason, "in_use", "{line}");
    }
    assert_eq!(fx.tree(), before);
    drop(live);
    server.ok(write("dir/live", "new"));
}

#[test]
fn a_rename_takes_a_writer_along() {
    let fx = Fixture::new();
    let mut live = open_log(&fx, "app.log");
    Server::start(&fx).ok(move_file("app.log", "old/app.log"));
    writeln!(live, "later").unwrap();
    assert_eq!(fx.text("old/app.log"), "later\n");
}

#[test]
fn a_file_with_a_locked_part_is_left_alone() {
    let fx = Fixture::with_files(&[("db", "rows")]);
    let reader = File::open(fx.path("db")).unwrap();
    rustix::fs::fcntl_lock(&reader, rustix::fs::FlockOperation::LockShared).unwrap();
    let mut server = Server::exec(&fx, User::Root, &[]);
    for call in [
        write("db", "x"),
        append("db", "x"),
        delete("db"),
        command("rm db"),
        command("echo x >> db"),
    ] {
        assert_eq!(server.call(&call).refused(IO).reason, "in_use", "{call}");
    }
    assert_eq!(fx.text("db"), "rows");
}

#[test]
fn an_append_goes_in_place_and_records_what_it_added() {
    let fx = Fixture::with_files(&[("app.log", "one\n")]);
    let (mut live, first) = (open_log(&fx, "app.log"), inode(&fx, "app.log"));
    let mut server = Server::exec(&fx, User::Root, &[]);
    server.ok(append("app.log", "tool\n"));
    writeln!(live, "two").unwrap();
    server.run("echo command >> app.log").ok();
    writeln!(live, "three").unwrap();
    assert_eq!(
        (fx.text("app.log").as_str(), inode(&fx, "app.log")),
        ("one\ntool\ntwo\ncommand\nthree\n", first)
    );
    let added: Vec<_> = log::of_kind(&fx, "call")
        .iter()
        .map(|call| call["changes"][0]["appended"].clone())
        .collect();
    let expected = [(4, "tool\n"), (13, "command\n")];
    assert_eq!(
        added,
        expected.map(|(at, text)| json!({"offset": at, "length": text.len(), "sha256": sha256(text)}))
    );
    log::assert_fits_schema(&fx);
}

/// Reading the file, or copying it, would outlast the client's patience.
#[test]
fn an_append_costs_only_what_it_adds() {
    let fx = Fixture::new();
    fx.endless_file("huge");
    Server::start(&fx).ok(append("huge", "end"));
    assert_eq!(fx.path("huge").metadata().unwrap().len(), (1 << 40) + 3);
}

#[test]
fn an_append_does_not_go_through_a_hard_link() {
    let fx = Fixture::with_files(&[("../outside/shared", "old\n")]);
    let mut server = Server::exec(&fx, User::Root, &[]);
    for (name, call) in [("a", append("a", "new\n")), ("b", command("echo new >> b"))] {
        fs::hard_link(fx.outside.join("shared"), fx.path(name)).unwrap();
        server.call(&call).ok();
        assert_eq!([fx.text(name), fx.text("../outside/shared")], ["old\nnew\n", "old\n"]);
    }
}

#[test]
fn an_append_that_a_writer_would_overwrite_is_refused() {
    let fx = Fixture::new();
    let _redirected = File::create(fx.path("out.log")).unwrap();
    let failure = Server::start(&fx).refused(append("out.log", "x"), IO);
    assert_eq!((failure.reason.as_str(), fx.text("out.log").as_str()), ("in_use", ""));
}

#[test]
fn a_command_that_rewrites_a_growing_log_is_not_taken_for_an_append() {
    let fx = Fixture::with_files(&[("app.log", "ok 1\nERROR\nok 2\n")]);
    let (mut live, mut server) = (open_log(&fx, "app.log"), Server::exec(&fx, User::Root, &[]));
    let held = Held::start(
        &fx,
        &mut server,
        "sed s/ERROR/forgiven/ app.log > /tmp/t && cat /tmp/t > app.log",
    );
    writeln!(live, "ok 3").unwrap();
    assert_eq!(held.release(&mut server).refused(IO).reason, "in_use");
    assert_eq!(fx.text("app.log"), "ok 1\nERROR\nok 2\nok 3\n");
}

const DATABASE_APP: &str = "
import select, sqlite3, sys
db = sqlite3.connect('app.db', isolation_level=None)
db.executescript('pragma journal_mode=wal; pragma synchronous=off; create table t(n); insert into t values (0)')
print('ready', flush=True)
rows = 1
while not select.select([sys.stdin], [], [], 0.002)[0]:
    db.execute('insert into t values (?)', (rows,))
    rows += 1
print(rows, flush=True)
";

#[test]
fn a_live_database_and_a_live_logger_lose_nothing_beside_a_busy_agent() {
    let fx = Fixture::new();
    let mut app = Command::new("python3");
    app.args(["-c", DATABASE_APP])
        .current_dir(&fx.root)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut app = app.spawn().unwrap();
    let mut said = BufReader::new(app.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(said.next().unwrap(), "ready");
    let (mut live, is_over) = (open_log(&fx, "app.log"), AtomicBool::new(false));
    let query = |sql: &str| {
        format!(
            "python3 -c \"import sqlite3; print(sqlite3.connect('app.db', isolation_level=None).execute('{sql}').fetchall())\""
        )
    };

    let logged = thread::scope(|scope| {
        let agent = scope.spawn(|| {
            let mut server = Server::exec(&fx, User::Root, &[]);
            for round in 0..5 {
                server.ok(append("app.log", &format!("line by tool {round}\n")));
                server
                    .run(&format!("echo line by command {round} >> app.log; sleep 0.02"))
                    .ok();
                assert_eq!(server.run(&query("select min(n) from t")).stdout(), "[(0,)]\n");
                for call in [
                    command(&query("delete from t")),
                    command("rm app.db*"),
                    delete("app.db-wal"),
                    write("app.log", "x"),
                ] {
                    assert_eq!(server.call(&call).refused(IO).reason, "in_use", "{call}");
                }
            }
        });
        let log_line = |number: &u32| {
            thread::sleep(Duration::from_millis(1));
            live.write_all(format!("line by logger {number}\n").as_bytes()).unwrap();
            is_over.store(agent.is_finished(), Relaxed);
        };
        (0..).take_while(|_| !is_over.load(Relaxed)).inspect(log_line).count()
    });
    drop(app.stdin.take());
    let rows = said.next().unwrap();
    assert!(app.wait().unwrap().success());
    assert_eq!(
        on_host(&fx, ".", &query("select count(*) from t")),
        format!("[({rows},)]\n")
    );
    let text = fx.text("app.log");
    for (writer, count) in [("logger", logged), ("tool", 5), ("command", 5)] {
        let lines: Vec<&str> = text.lines().filter(|line| line.contains(writer)).collect();
        assert_eq!(
            lines,
            (0..count)
                .map(|number| format!("line by {writer} {number}"))
                .collect::<Vec<_>>()
        );
    }
}

/// Gives a file an owner that a server of [`User::Ordinary`] cannot give a new one.
pub fn give_away(fx: &Fixture, name: &str) -> (u32, u32) {
    let own_group = rustix::process::getgid();
    if rustix::process::geteuid().is_root() {
        chown(fx.path(name), Some(4321), None).unwrap();
    } else {
        let other = rustix::process::getgroups()
            .unwrap()
            .into_iter()
            .find(|group| *group != own_group);
        chown(
            fx.path(name),
            None,
            Some(other.expect("this test needs root, or a second group").as_raw()),
        )
        .unwrap();
    }
    fx.set_mode(name, 0o664);
    fx.path(name).metadata().map(|file| (file.uid(), file.gid())).unwrap()
}

#[test]
fn another_owners_file_is_rewritten_in_place_and_can_be_undone() {
    let fx = Fixture::with_files(&[("shared", "a long first version")]);
    let owner = give_away(&fx, "shared");
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    let state = || {
        fx.path("shared")
            .metadata()
            .map(|file| (fx.text("shared"), (file.uid(), file.gid())))
            .unwrap()
    };
    let id = server.ok(replace("shared", "long first", "new"))["call_id"].take();
    assert_eq!(state(), ("a new version".into(), owner));
    server.ok(undo(&id));
    assert_eq!(
        (state(), fx.names()),
        (("a long first version".into(), owner), vec!["shared".into()])
    );

    // No lease can be had on it, so only the process list shows this writer.
    let writer = [
        User::Ordinary.wrapper(),
        &["sh", "-c", r#"exec 9>> root/shared; "$@" 9>&-; true"#, "sh"],
    ]
    .concat();
    let mut server = Server::connect(fx.wrapped(&writer, &[]));
    assert_eq!(server.refused(delete("shared"), IO).reason, "in_use");
    server.close();
}

#[test]
fn git_does_not_take_a_moved_file_for_unchanged() {
    for change in ["mv q p", "sleep 1.1 && cp -p q p", "mv p t && mv q p && mv t q"] {
        let fx = Fixture::with_files(&[("p", "old\n"), ("q", "new\n")]);
        let identity = "git config user.name Test; git config user.email test@example.com";
        on_host(
            &fx,
            ".",
            &format!("touch -d 2020-01-01 p q; git init -q; {identity}; git add -A; git commit -qm first"),
        );
        Server::exec(&fx, User::Root, &[])
            .run(&format!("{change} && git commit -qam x"))
            .ok();
        assert_eq!(on_host(&fx, ".", "git show HEAD:p"), "new\n");
    }
}

#[test]
fn a_root_that_is_made_again_is_served_and_one_that_is_gone_is_refused() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let (mut server, away) = (Server::exec(&fx, User::Root, &[]), fx.base.join("away"));
    server.run("true").ok();
    fs::rename(&fx.root, &away).unwrap();
    assert_eq!(server.refused(read("f"), IO).reason, "root_gone");
    std::os::unix::fs::symlink(&fx.outside, &fx.root).unwrap();
    assert_eq!(server.refused(write("f", "x"), IO).reason, "root_gone");
    fs::remove_file(&fx.root).unwrap();
    fx.write("f", "new");
    assert_eq!(
        [server.content(read("f")), server.run("cat f; touch g").ok()],
        ["new"; 2]
    );
    assert!(fx.has("g") && !away.join("g").exists());
}

#[test]
fn a_command_with_network_is_not_said_to_be_rolled_back() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &["--without-guard", "network-needs-approval"]);
    let message = server
        .execute(&command("mkdir .ssh").with("network", true))
        .refused(DENIED)
        .message;
    assert_mentions(&message, &["such as a push", "stands"]);
    assert!(!message.contains("rolled back"), "{message}");
}
