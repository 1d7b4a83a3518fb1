//! Whatever stops a command, the root is left whole.

use std::fs;
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use super::{Held, serve};
use crate::harness::call::write;
use crate::harness::code::*;
use crate::harness::exec::{User, command, runs_with_changes};
use crate::harness::wait::{eventually, wait_until};
use crate::harness::{Fixture, Server, assert_mentions, log};

const WORK: &str = "echo new > a && rm -r d && mkdir e && echo new > e/f";

fn scene() -> Fixture {
    Fixture::with_files(&[("a", "old"), ("d/f", "old"), ("z", "old")])
}

#[track_caller]
fn assert_nothing_is_left_over(fx: &Fixture) {
    // A run's folder goes after the reply.
    wait_until(|| runs_with_changes(&fx.state) == 0 && fx.state.join("journal").read_dir().unwrap().count() == 0);
}

#[test]
fn one_refused_change_rolls_back_all_and_is_named_with_its_rule() {
    for user in User::BOTH {
        let fx = scene();
        // What waits for approval is kept, but not for ever.
        let mut server = Server::exec(&fx, user, &["--approval-timeout", "0.5"]);
        for (more, code, named) in [
            ("mkdir e/.ssh", DENIED, ["create", "e/.ssh", "secret-credentials"]),
            ("touch .bashrc", APPROVAL, ["create", ".bashrc", "code-shell"]),
            // Approval would be asked for in vain.
            (
                "touch .bashrc && mkdir -p zz/.ssh",
                DENIED,
                ["create", "zz/.ssh", "secret-credentials"],
            ),
        ] {
            let ran = server.run(&format!("{WORK} && {more} && echo said"));
            assert_eq!((ran.stdout(), &ran.body["returncode"]), ("said\n", &json!(0)));
            let fate = if code == APPROVAL { "landed yet" } else { "rolled back" };
            assert_mentions(&ran.refused(code).message, &[&named[..], &[fate]].concat());
            assert_eq!(fx.tree(), scene().tree());
        }
        assert_nothing_is_left_over(&fx);
    }
}

#[test]
fn a_change_by_someone_else_to_the_same_entry_is_a_conflict() {
    type Meddle = fn(&Fixture);
    let cases: [(&str, Meddle); 8] = [
        ("a", |fx| drop(fx.write("a", "OLD"))),
        ("a", |fx| fx.set_mode("a", 0o700)),
        ("a", |fx| fs::remove_file(fx.path("a")).unwrap()),
        ("a", |fx| fs::rename(fx.path("z"), fx.path("a")).unwrap()),
        ("d/f", |fx| drop(fx.write("d/f", "theirs"))),
        ("d/added", |fx| drop(fx.write("d/added", "theirs"))),
        ("e", |fx| drop(fx.write("e", "theirs"))),
        ("e/f", |fx| drop(fx.write("e/f", "theirs"))),
    ];
    for (path, meddle) in cases {
        let fx = scene();
        let mut server = serve(&fx);
        let held = Held::start(&fx, &mut server, WORK);
        assert_eq!(fx.tree(), scene().tree(), "nothing shows before the end");
        meddle(&fx);
        let theirs = fx.tree();
        let failure = held.release(&mut server).refused(IO);
        assert_eq!(failure.reason, "conflict");
        assert_mentions(
            &failure.message,
            &[&format!("'{}'", fx.abs(path)), "again", "rolled back"],
        );
        assert_eq!(fx.tree(), theirs);
    }
}

#[test]
fn changes_to_other_entries_meanwhile_are_kept() {
    let fx = scene();
    let mut server = serve(&fx);
    let held = Held::start(&fx, &mut server, WORK);
    server.ok(write("z", "theirs"));
    server.run("mkdir e && printf theirs > e/g").ok();
    held.release(&mut server).ok();
    let both = [("a", "new\n"), ("e/f", "new\n"), ("e/g", "theirs"), ("z", "theirs")];
    assert_eq!(fx.tree(), Fixture::with_files(&both).tree());
}

#[test]
fn a_file_that_was_only_opened_does_not_undo_what_someone_wrote_meanwhile() {
    let fx = scene();
    let mut server = serve(&fx);
    let held = Held::start(&fx, &mut server, ": >> a");
    fx.write("a", "theirs");
    held.release(&mut server);
    assert_eq!(fx.text("a"), "theirs");
}

#[test]
fn a_timeout_lands_nothing_and_keeps_the_output() {
    let fx = scene();
    let mut server = serve(&fx);
    // On a busy machine the time may run out before the work is done, which would prove nothing.
    let attempt =
        |seconds: f64| server.execute(&command(&format!("{WORK} && echo done; sleep 100")).with("timeout", seconds));
    let ran = [0.5, 4.0, 40.0]
        .into_iter()
        .map(attempt)
        .find(|ran| ran.stdout() == "done\n")
        .unwrap();
    assert_mentions(&ran.refused(LIMIT).message, &["timed out", "'timeout'", "rolled back"]);
    assert_eq!(fx.tree(), scene().tree());
    assert_nothing_is_left_over(&fx);
}

#[test]
fn a_cancellation_lands_nothing() {
    let fx = scene();
    let mut server = serve(&fx);
    let held = Held::start(&fx, &mut server, WORK);
    server.notify("notifications/cancelled", json!({"requestId": held.id}));
    eventually("the call's record", || {
        log::text(&fx).contains(r#""reason":"cancelled""#).then_some(())
    });
    server.close();
    assert_eq!(fx.tree(), scene().tree());
    assert_nothing_is_left_over(&fx);
}

#[test]
fn killing_the_gateway_during_a_command_lands_nothing_and_leaves_it_on_record() {
    for user in User::BOTH {
        let fx = scene();
        let mut server = Server::exec(&fx, user, &[]);
        Held::start(&fx, &mut server, WORK);
        server.stop(Signal::KILL);
        assert_mentions(
            log::of_kind(&fx, "intent")[0]["arguments"]["command"].as_str().unwrap(),
            &[WORK],
        );
        Server::exec(&fx, user, &[]).close();
        assert_eq!(fx.tree(), scene().tree());
        assert_nothing_is_left_over(&fx);
    }
}

/// Kills the gateway once `is_time`, and restarts it. Returns whether that caught a landing under way.
fn kill_while_landing(is_time: fn(&Fixture) -> bool) -> bool {
    let (fx, landed) = (
        scene(),
        Fixture::with_files(&[("a", "new\n"), ("e/f", "new\n"), ("z", "old")]),
    );
    fx.write("c", "moved");
    landed.write("b/c", "moved");
    for number in 0..400 {
        fx.write(format!("many/{number}"), "old");
        landed.write(format!("many/{number}"), "new\n");
    }
    let (before, mut server) = (fx.tree(), Server::exec(&fx, User::Ordinary, &[]));
    let line = format!("{WORK} && mkdir b && mv c b && for f in many/*; do echo new > $f; done");
    server.send("tools/call", command(&line).with("timeout", 80).params());
    let deadline = Instant::now() + Duration::from_secs(90);
    while !is_time(&fx) && !fx.has("e") {
        assert!(Instant::now() < deadline, "nothing lands: {}", server.stderr());
        thread::sleep(Duration::from_micros(200));
    }
    server.stop(Signal::KILL);

    Server::exec(&fx, User::Ordinary, &[]).close();
    let recovery = log::of_kind(&fx, "recovery").pop();
    let is_undone = recovery.as_ref().is_some_and(|record| record["outcome"] == "undone");
    assert!(
        fx.tree() == if is_undone { before } else { landed.tree() },
        "undone: {is_undone}, {:?}",
        fx.names()
    );
    assert_nothing_is_left_over(&fx);
    is_undone
}

#[test]
fn killing_the_gateway_while_it_stages_or_swaps_is_undone_at_the_next_start() {
    let is_staging = |fx: &Fixture| fx.root.read_dir().unwrap().count() > 5;
    let is_swapping = |fx: &Fixture| fx.has("e");
    for is_time in [is_staging, is_swapping] {
        assert!((0..20).any(|_| kill_while_landing(is_time)), "every kill came too late");
    }
}
