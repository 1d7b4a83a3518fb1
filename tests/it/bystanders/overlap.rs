//! Calls that overlap, on one server or several, and a person who saves in the middle of one.

use std::fs::{self, File};
use std::thread;

use crate::commands::Held;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, command, with_system_path};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, log};

/// A server with a state folder of its own, so that only the root tells it of the other.
fn stranger(fx: &Fixture) -> Server {
    let mut server = fx.binary(&[]);
    server
        .arg("--state-dir")
        .arg(fx.base.join("second-state"))
        .arg("--lock-root")
        .arg(&fx.root);
    Server::connect(server)
}

#[test]
fn no_append_is_lost_while_another_server_moves_the_file() {
    const APPENDS: usize = 300;
    let fx = Fixture::new();
    thread::scope(|scope| {
        let appending = scope.spawn(|| {
            let mut server = Server::start(&fx);
            (0..APPENDS).for_each(|number| drop(server.ok(append("log", &format!("{number}\n")))));
        });
        let mut server = stranger(&fx);
        for number in (0..).take_while(|_| !appending.is_finished()) {
            if let Err(failure) = server.call(&move_file("log", &format!("log.{number}"))).outcome {
                assert_eq!(failure.reason, "not_found", "{failure:?}");
            }
        }
    });
    let text: String = fx.names().iter().map(|name| fx.text(name)).collect();
    let mut numbers: Vec<usize> = text.lines().map(|line| line.parse().unwrap()).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..APPENDS));
}

#[test]
fn two_servers_make_the_same_missing_parents() {
    let fx = Fixture::new();
    let mut servers = [Server::start(&fx), stranger(&fx)];
    for round in 0..30 {
        let calls = ["a", "b"].map(|name| write(&format!("{round}/shared/{name}"), name));
        let ids = [0, 1].map(|side| servers[side].send("tools/call", calls[side].params()));
        for side in [0, 1] {
            let response = servers[side].response(ids[side]);
            servers[side].catalog().check(&calls[side], &response).ok();
        }
    }
    assert_eq!(fx.names().len(), 30 * 4);
}

#[test]
fn of_two_commands_on_one_file_the_later_is_a_conflict() {
    let pairs = [
        ("mv d/f a", "mv d/f b"),
        ("mv d e", "mv d/f b"),
        ("echo x >> d/f", "echo x >> d/f"),
        ("echo x >> new", "echo x >> new"),
    ];
    for (slow, quick) in pairs {
        let fx = Fixture::with_files(&[("d/f", "first\n")]);
        let mut server = Server::exec(&fx, User::Root, &[]);
        let held = Held::start(&fx, &mut server, slow);
        server.run(quick).ok();
        let after_one = fx.tree();
        assert_eq!(held.release(&mut server).refused(IO).reason, "conflict", "{slow}");
        assert_eq!(fx.tree(), after_one);
    }
}

#[test]
fn waiting_for_one_file_holds_up_no_other() {
    let fx = Fixture::with_files(&[("locked", "old"), ("dir/f", "x")]);
    let lock = File::open(fx.path("locked")).unwrap();
    lock.lock().unwrap();
    let (mut server, waiting) = (Server::exec(&fx, User::Root, &[]), write("locked", "new"));
    server.run("true").ok();
    let id = server.send("tools/call", waiting.params());
    for call in [move_dir("dir", "moved"), command("touch made"), write("other", "x")] {
        server.call(&call).ok();
    }
    assert_eq!(fx.text("locked"), "old");
    drop(lock);
    let response = server.response(id);
    server.catalog().check(&waiting, &response).ok();
    assert_eq!(fx.text("locked"), "new");
}

#[test]
fn what_a_person_saves_after_the_last_look_is_kept() {
    let calls = [
        command("mv dir moved"),
        command("rm -r dir"),
        move_dir("dir", "../second/dir"),
        copy_dir("new", "dir").overwriting(),
    ];
    for (call, saved) in calls
        .iter()
        .flat_map(|call| [(call, "dir/sub/saved"), (call, "dir/sub/f")])
    {
        let fx = Fixture::with_files(&[("dir/sub/f", "old"), ("new/f", "new")]);
        fx.mkdir("../second");
        Server::start(&fx).close();
        // Each rename waits, and the second root is another disk.
        let script = r#"mount -t tmpfs second second && exec strace -f -o /dev/null -e trace=renameat2 -e inject=renameat2:delay_enter=500ms "$@""#;
        let flags = ["--tools", "fs,exec", "--lock-root", "second"];
        let mut server = Server::connect(with_system_path(
            fx.wrapped(&["unshare", "-Urm", "sh", "-c", script, "sh"], &flags),
        ));
        let id = server.send("tools/call", call.params());
        wait_until(|| {
            log::of_kind(&fx, "intent")
                .iter()
                .any(|intent| intent["changes"][0].is_object())
        });
        // Unless the machine is so slow that the folder has gone by now.
        let is_saved = fs::write(fx.path(saved), "the person's").is_ok();
        let response = server.response(id);
        let outcome = server.catalog().check(call, &response).outcome;
        assert_eq!(
            outcome.err().map(|failure| failure.reason),
            is_saved.then(|| "conflict".into()),
            "{call}"
        );
        assert!(!is_saved || fx.text(saved) == "the person's");
        server.close();
    }
}
