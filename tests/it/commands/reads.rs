//! What a command read is on record, and a closed file that appears while it runs gets no further.

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use super::{Held, serve};
use crate::harness::code::*;
use crate::harness::exec::{User, command, on_host};
use crate::harness::process::Process;
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, assert_mentions, in_repository, log, sha256};

fn last_reads(fx: &Fixture) -> Value {
    log::of_kind(fx, "call").pop().unwrap()["reads"].clone()
}

#[test]
fn the_record_names_what_a_command_opened_and_nothing_else() {
    for user in User::BOTH {
        let names = ["cat", "deep/er/mapped", "moved", "only-listed", "others", "run.sh"];
        let fx = Fixture::with_files(&names.map(|name| (name, "#!/bin/sh\n")));
        fx.set_mode("run.sh", 0o755);
        let mut server = Server::exec(&fx, user, &[]);
        // The second command gets a sandbox that was built before this folder was there.
        server.run("true").ok();
        fx.write("later/file", "");
        let map = r#"python3 -c 'import mmap; f = open("deep/er/mapped"); mmap.mmap(f.fileno(), 0, prot=1)'"#;
        let line = format!("cat c?t later/*; ls -lR; ./run.sh; {map}; mv moved new; echo own > own; cat own");
        let held = Held::start(&fx, &mut server, &line);
        fx.text("others");
        held.release(&mut server).ok();
        let paths = fx.abs_all(&["cat", "deep/er/mapped", "later/file", "moved", "run.sh"]);
        assert_eq!(last_reads(&fx), json!({"count": 5, "complete": true, "paths": paths}));
        log::assert_fits_schema(&fx);
    }
}

#[test]
fn a_long_list_is_cut_and_says_so_and_caches_go_first() {
    let fx = Fixture::with_files(&[("zz", "")]);
    on_host(&fx, ".", "mkdir node_modules; cd node_modules; touch $(seq 2500)");
    let mut server = serve(&fx);
    server.run("cat node_modules/* zz").ok();
    let reads = last_reads(&fx);
    assert_eq!((&reads["count"], &reads["complete"]), (&json!(2501), &json!(false)));
    assert_eq!(reads["paths"].as_array().unwrap().len(), 2000);
    assert_eq!(reads["paths"][0], fx.abs("zz"));
}

#[test]
fn audit_show_and_policy_replay_cover_what_a_command_read() {
    let fx = Fixture::with_files(&[("hr/salaries.csv", "1"), ("other", "")]);
    let mut server = serve(&fx);
    server.run("grep -r 1 .").ok();
    server.run("cat other").ok();
    server.close();
    let shown = fx
        .run(&["audit", "show", "--path", "hr/salaries.csv", "--verdict", "allow"])
        .stdout;
    let shown = String::from_utf8(shown).unwrap();
    assert!(shown.contains("grep -r") && !shown.contains("cat other"), "{shown}");

    let mut query = std::process::Command::new("jq");
    query.arg("-cf").arg(in_repository("audit/queries/reads.jq"));
    let answers = String::from_utf8(query.args(log::files(&fx)).output().unwrap().stdout).unwrap();
    assert_eq!(answers.matches("hr/salaries.csv").count(), 1, "{answers}");

    let rule = r#"@id("hr") forbid (principal, action == Action::"read", resource is Entry) when { resource.path like "/hr/*" };"#;
    let replayed = fx.run(&[
        "policy",
        "replay",
        "--policy",
        "builtin:default",
        "--policy",
        &fx.policy(rule),
    ]);
    assert_mentions(&String::from_utf8(replayed.stdout).unwrap(), &["hr", "salaries.csv"]);
}

#[test]
fn a_command_that_read_a_closed_file_that_appeared_returns_and_lands_nothing() {
    for user in User::BOTH {
        for (path, read) in [
            (".env", "rev .env"),
            (".env", "ln .env other; rm .env; rev other"),
            ("new/.env", "rev new/.env"),
        ] {
            let value = &sha256(format!("{}{path}", std::process::id()))[..32];
            let fx = Fixture::new();
            let mut server = Server::exec(&fx, user, &[]);
            let wait = "touch ~/held; while [ -e ~/held ]; do sleep 0.01; done";
            let line = format!("echo work > made; {wait}; {{ {read}; }} | tee /tmp/loot ~/loot; touch ~/done");
            let call = command(&line).with("timeout", 80);
            let id = server.send("tools/call", call.params());
            let flag = Held::await_flag(&fx);

            // The gateway is held up, so that the command gets there first.
            let gateway = Process(server.pid()).id();
            kill_process(gateway, Signal::STOP).unwrap();
            fx.write(path, format!("API_KEY={value}\n"));
            std::fs::remove_file(&flag).unwrap();
            wait_until(|| flag.with_file_name("done").exists());
            let reversed: String = value.chars().rev().collect();
            assert!(fx.text(flag.with_file_name("loot")).contains(&reversed));
            kill_process(gateway, Signal::CONT).unwrap();

            let ran = server.finish(&call, id);
            assert!(!ran.body.to_string().contains(&reversed), "{}", ran.body);
            assert_eq!(ran.refused(DENIED).reason, "closed_file_appeared");
            assert!(!fx.has("made") && !fx.has("other"));
            assert_eq!(server.run("cat /tmp/loot ~/loot").stdout(), "");
        }
    }
}

#[test]
fn a_closed_file_that_appears_and_is_not_opened_stops_nothing() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    let held = Held::start(&fx, &mut server, "echo work | tee made");
    fx.write(".env", format!("API_KEY={}\n", &sha256(fx.abs(""))[..32]));
    assert_eq!(held.release(&mut server).ok(), "work\n");
    assert_eq!(fx.names(), [".env", "made"]);
}
