//! A command that was rolled back only for want of approval.

use std::fs;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, command};
use crate::harness::wait::eventually;
use crate::harness::{Fixture, Server, assert_mentions, log};

/// Each run of this writes something else.
const NEVER_THE_SAME: &str = "cat /proc/sys/kernel/random/uuid | tee .bashrc; echo more > plain";

#[test]
fn a_repository_with_a_local_remote_lands_once_approved() {
    for user in User::BOTH {
        let fx = Fixture::new();
        let (mut server, call) = (
            Server::exec(&fx, user, &[]),
            command("git init && git remote add own ../own"),
        );
        let id = server.ask(&call);
        assert_eq!(fx.names(), [""; 0]);
        assert_mentions(
            &fx.approve(&id),
            &["command: git init", "code-git", "| [core]", &fx.abs(".git/HEAD")],
        );
        assert_mentions(&server.execute(&call).ok(), &["Initialized empty"]);
        assert_eq!(server.run("git status --short").ok(), "");
        server.close();
        assert_eq!(log::of_kind(&fx, "call")[1]["approval"]["status"], "approved");
        log::assert_fits_schema(&fx);
    }
}

#[test]
fn the_changes_that_were_shown_land_without_a_second_run() {
    let fx = Fixture::new();
    let (mut server, call) = (Server::exec(&fx, User::Root, &[]), command(NEVER_THE_SAME));
    let first = server.execute(&call);
    let id = first.body["approval_id"].as_str().unwrap();
    assert_eq!(server.ask(&call), id);
    assert_mentions(&fx.approve(id), &[first.stdout().trim(), &fx.abs("plain")]);
    server.ok(create("meanwhile"));
    assert_eq!(server.execute(&call).ok(), first.stdout());
    assert_eq!(fx.text(".bashrc"), first.stdout());
    assert_eq!(fx.names(), [".bashrc", "meanwhile", "plain"]);
    assert_ne!(server.ask(&call), id);
}

#[test]
fn modes_that_shut_the_owner_out_survive_the_wait() {
    let fx = Fixture::new();
    let call = command("touch .bashrc shut; mkdir fixed; chmod 200 shut; chmod 555 fixed");
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    fx.approve(&server.ask(&call));
    server.execute(&call).ok();
    assert_eq!([fx.mode("shut"), fx.mode("fixed")], [0o200, 0o555]);
}

#[test]
fn on_another_server_it_runs_again_and_lands_only_the_same_changes() {
    let fx = Fixture::new();
    let (same, other) = (command("echo fixed > .zshrc"), command(NEVER_THE_SAME));
    let mut server = Server::exec(&fx, User::Root, &[]);
    for call in [&same, &other] {
        fx.approve(&server.ask(call));
    }
    server.close();
    assert_eq!(fs::read_dir(fx.state.join("commands")).unwrap().count(), 0);

    let mut server = Server::exec(&fx, User::Root, &[]);
    assert_mentions(
        &server.execute(&other).refused(APPROVAL).message,
        &["no longer what a person approved"],
    );
    server.execute(&same).ok();
    assert_eq!(fx.names(), [".zshrc"]);
}

#[test]
fn an_edit_made_during_the_wait_is_not_overwritten() {
    let fx = Fixture::with_files(&[("dir/old", "x"), ("plain", "old")]);
    let mut server = Server::exec(&fx, User::Root, &[]);
    for (line, edited) in [(NEVER_THE_SAME, "plain"), ("rm -r dir; touch .bashrc", "dir/new")] {
        fx.approve(&server.ask(&command(line)));
        fx.write(edited, "the user's");
        assert_eq!(server.execute(&command(line)).refused(IO).reason, "conflict");
        assert_eq!((fx.text(edited), fx.has(".bashrc")), ("the user's".into(), false));
    }
}

#[test]
fn an_agent_that_mends_its_script_gets_a_fresh_run() {
    let fx = Fixture::with_files(&[("setup", "touch .bashrc")]);
    let mut server = Server::exec(&fx, User::Root, &[]);
    server.ask(&command("sh setup"));
    server.ok(write("setup", "touch plain"));
    server.execute(&command("sh setup")).ok();
    assert_eq!(fx.names(), ["plain", "setup"]);
}

#[test]
fn a_denied_command_lands_nothing_and_a_forbidden_one_asks_nobody() {
    let fx = Fixture::new();
    let (mut server, call) = (Server::exec(&fx, User::Root, &[]), command(NEVER_THE_SAME));
    server.run("touch .bashrc; mkdir .ssh").refused(DENIED);
    assert!(fx.requests().is_empty());
    fx.approvals(&["deny", &server.ask(&call)], 0);
    assert_eq!(server.execute(&call).refused(DENIED).reason, "approval_denied");
    assert_eq!(fx.names(), [""; 0]);
}

#[test]
fn leave_to_connect_is_no_leave_to_change_what_needs_approval() {
    let fx = Fixture::new();
    let (mut server, call) = (
        Server::exec(&fx, User::Root, &[]),
        command(NEVER_THE_SAME).with("network", true),
    );
    assert_mentions(&fx.approve(&server.ask(&call)), &["network-needs-approval"]);
    let ran = server.execute(&call);
    let id = ran.body["approval_id"].as_str().unwrap();
    assert_eq!((server.ask(&call), fx.names()), (id.into(), vec![]));
    fx.approve(id);
    assert_eq!(server.execute(&call).ok(), ran.stdout());
}

#[test]
fn an_approved_command_still_cannot_read_what_needs_approval() {
    let fx = Fixture::with_files(&[("plan", "needle")]);
    let policy = fx.policy(&super::gated("read", "/plan"));
    let mut server = Server::exec(&fx, User::Root, &["--policy", "builtin:default", "--policy", &policy]);
    let call = command("cat plan").with("network", true);
    fx.approve(&server.ask(&call));
    let ran = server.execute(&call);
    assert_eq!((ran.code(), ran.stdout()), (1, ""));
}

#[test]
fn a_command_approved_to_start_in_a_hidden_folder_is_told_why_it_cannot() {
    let fx = Fixture::with_files(&[("private/inner/f", "x")]);
    let policy = fx.policy(&super::gated("list", "/private/"));
    let mut server = Server::exec(&fx, User::Root, &["--policy", "builtin:default", "--policy", &policy]);
    for folder in ["private", "private/inner"] {
        let call = command("ls").with("working_dir", folder);
        fx.approve(&server.ask(&call));
        let failure = server.execute(&call).refused(OS_DENIED);
        assert_eq!(failure.reason, "hidden_working_dir");
        assert_mentions(&failure.message, &["did not run", &fx.abs(folder), "file tools"]);
    }
}

#[test]
fn an_agent_has_only_a_few_runs_held() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &[]);
    for number in 0..12 {
        server.ask(&command(&format!("echo {number} > .bashrc")));
    }
    eventually("the oldest to go", || {
        (crate::harness::exec::runs_with_changes(&fx.state) == 8).then_some(())
    });
}

#[test]
fn another_mode_is_another_request() {
    let fx = Fixture::with_files(&[("setup", "echo x > .bashrc")]);
    let mut server = Server::exec(&fx, User::Root, &[]);
    let id = server.ask(&command("sh setup"));
    server.ok(append("setup", "; chmod 777 .bashrc"));
    let second = server.ask(&command("sh setup"));
    assert_ne!(second, id);
    assert_mentions(&fx.approve(&second), &["[mode 777]"]);
}

#[test]
fn a_command_learns_nothing_of_hidden_names_and_can_be_approved_to_remove_them() {
    let fx = Fixture::with_files(&[("s/h1/inner", "x"), ("s/h2", "x")]);
    let policy = fx.policy(&super::gated("list", "/s/h*"));
    let mut server = Server::exec(&fx, User::Root, &["--policy", "builtin:default", "--policy", &policy]);
    for verb in ["touch", "mkdir"] {
        for name in ["h1", "h2", "h3"] {
            let message = server.run(&format!("{verb} s/{name}")).refused(APPROVAL).message;
            assert_mentions(&message, &[&format!("list on '{}'", fx.abs(&format!("s/{name}")))]);
        }
    }
    fx.approve(&server.ask(&command("rm -r s")));
    server.execute(&command("rm -r s")).ok();
    assert!(!fx.has("s"));
}

#[test]
fn an_approved_command_asks_again_once_the_agent_has_changed_a_file() {
    let make = command("make").with("network", true);
    let rewrites = [
        write("Makefile", "all:\n\t@echo new\n"),
        command(r"printf 'all:\n\t@echo new\n' > Makefile"),
    ];
    for (rewrite, is_approved_first) in rewrites.iter().flat_map(|rewrite| [(rewrite, true), (rewrite, false)]) {
        let fx = Fixture::with_files(&[("Makefile", "all:\n\t@echo old\n")]);
        let mut server = Server::exec(&fx, User::Root, &[]);
        let id = server.ask(&make);
        if is_approved_first {
            fx.approve(&id);
        }
        // The change may come through any server.
        Server::exec(&fx, User::Root, &[]).call(rewrite).ok();
        fx.approvals(&["approve", &id], 1);
        fx.approve(&server.ask(&make));
        assert_eq!(server.execute(&make).ok(), "new\n");
    }
}

#[test]
fn an_approved_command_asks_again_once_the_agent_has_changed_its_home() {
    let fx = Fixture::new();
    let (mut server, script) = (
        Server::exec(&fx, User::Root, &[]),
        command("sh ~/m/script").with("network", true),
    );
    server
        .run("mkdir ~/m ~/n; echo 'echo old' > ~/m/script; echo 'echo moved' > ~/n/script")
        .ok();
    for (change, output) in [
        ("echo 'echo new' > ~/m/script", "new\n"),
        ("rm -r ~/m; mv ~/n ~/m", "moved\n"),
    ] {
        fx.approve(&server.ask(&script));
        server.run(change).ok();
        fx.approve(&server.ask(&script));
        assert_eq!(server.execute(&script).ok(), output);
    }
}

#[test]
fn reads_and_the_changes_of_others_leave_a_commands_approval_standing() {
    let fx = Fixture::with_files(&[("Makefile", "all:\n\t@echo old\n")]);
    let (mut server, make) = (
        Server::exec(&fx, User::Root, &[]),
        command("make").with("network", true),
    );
    fx.approve(&server.ask(&make));
    server.ok(read("Makefile"));
    server.run("cat Makefile").ok();
    server.refused(write(".ssh/config", "x"), DENIED);
    Server::with_flags(&fx, &["--agent", "other"]).ok(write("notes", "x"));
    assert_eq!(server.execute(&make).ok(), "old\n");
}

#[test]
fn the_agent_cannot_change_a_file_under_its_approved_command() {
    let fx = Fixture::with_files(&[("script", "echo old")]);
    let call = command("while [ ! -e ~/go ]; do touch ~/waiting; sleep 0.01; done; sh script").with("network", true);
    let mut server = Server::exec(&fx, User::Root, &[]);
    fx.approve(&server.ask(&call));
    let id = server.send("tools/call", call.params());
    let home = eventually("the command to start", || {
        let mut homes = fs::read_dir(fx.state.join("homes"))
            .ok()?
            .map(|home| home.unwrap().path().join("home"));
        homes.find(|home| home.join("waiting").exists())
    });
    assert_eq!(
        server.refused(write("script", "echo new"), IO).reason,
        "command_running"
    );
    fx.write(home.join("go"), "");
    assert_eq!(server.finish(&call, id).ok(), "old\n");
    server.ok(write("script", "echo new"));
}

#[test]
fn a_diff_masks_the_files_secrets_and_hides_no_new_code() {
    let [old, new] = [12, 16].map(crate::secrets::random_word);
    let fx = Fixture::with_files(&[(".bashrc", &format!("export DB_PASSWORD='{old}!9(x'\n"))]);
    fx.write("line", format!("export API_PASSWORD=\"{new}$(touch${{IFS}}ran)\"\n"));
    let mut server = Server::exec(&fx, User::Root, &[]);
    let shown = fx.approve(&server.ask(&command("cat line >> .bashrc")));
    assert_mentions(&shown, &["shown as a diff", "$(touch${IFS}ran)"]);
    assert!(!shown.contains(&old), "{shown}");
}

#[test]
fn a_file_that_only_becomes_executable_is_shown_whole() {
    let fx = Fixture::with_files(&[(".githooks/pre-commit", "echo what would run\n")]);
    let mut server = Server::exec(&fx, User::Root, &[]);
    let id = server.ask(&command("chmod +x .githooks/pre-commit"));
    assert_mentions(&fx.approve(&id), &["| echo what would run"]);
}
