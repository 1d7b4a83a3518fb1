//! A command that is allowed to read closed files.

use std::fs;

use super::{run_approved, serve, serve_with, using, with_env};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::wait::eventually;
use crate::harness::{Server, assert_mentions, log};
use crate::secrets::{approve, masks};

#[test]
fn with_approval_it_reads_the_file_and_its_output_is_masked() {
    for (user, tier) in [
        (User::Root, "overlay"),
        (User::Ordinary, "overlay"),
        (User::Ordinary, "landlock"),
        (User::Root, "off"),
    ] {
        let (fx, password) = with_env();
        let mut server = Server::exec(&fx, user, &["--sandbox", tier]);
        let call = using(&[".env"], ". ./.env; echo ${#DB_PASSWORD} $DB_PASSWORD; cat .env >&2");
        let ran = run_approved(&fx, &mut server, &call);
        let mask = &masks(&ran.ok())[0];
        assert_eq!(ran.stdout(), format!("8 {mask}\n"));
        assert_eq!(ran.stderr(), format!("DB_PASSWORD={}\n", masks(ran.stderr())[0]));
        // The approval is used up.
        server.execute(&call).refused(APPROVAL);
        server.close();
        assert!(!log::text(&fx).contains(&password));
        log::assert_fits_schema(&fx);
    }
}

#[test]
fn one_request_names_all_that_it_needs_and_says_what_masks_do_not_stop() {
    let (fx, _) = with_env();
    fx.write("app/.env.local", fx.text(".env"));
    fx.write("app/.env.production", fx.text(".env"));
    let mut server = serve(&fx);
    let call = using(&["../.env", ".env.local"], "cat ../.env .env.local .env.production")
        .with("working_dir", "app")
        .with("network", true);
    let id = server.call(&call).approval_id();
    let shown = String::from_utf8(fx.run(&["approvals", "list", &id]).stdout).unwrap();
    let files = fx.abs_all(&[".env", "app/.env.local"]);
    assert_mentions(
        &shown,
        &[&files[0], &files[1], "connect", "can read", "masked", "encod"],
    );
    approve(&fx, &id);
    let ran = server.execute(&call);
    assert_eq!(masks(ran.stdout()).len(), 2);
    assert_mentions(ran.stderr(), &[".env.production: Permission denied"]);
    assert_mentions(super::hint(&ran), &[r#"[".env.production"]"#]);
}

#[test]
fn a_users_own_forbid_still_refuses() {
    let (fx, _) = with_env();
    let forbid = r#"@id("mine") forbid (principal, action == Action::"read", resource is Entry)
        when { resource.name == ".env" };"#;
    let refusal = serve_with(&fx, forbid).execute(&using(&[".env"], "touch ran"));
    assert_mentions(&refusal.refused(DENIED).message, &["mine"]);
    assert!(!fx.has("ran"));
}

#[test]
fn an_open_file_is_harmless_and_other_mistakes_are_named() {
    let (fx, _) = with_env();
    fx.write("d/open.ini", "name = some-project\n");
    fx.write("../outside/.env", fx.text(".env"));
    let mut server = serve(&fx);
    let ran = server.execute(&using(&["d/open.ini"], "cat d/open.ini; touch ~/kept"));
    assert_eq!(ran.ok(), "name = some-project\n");
    server.run("test -e ~/kept").ok();
    let mut refused = |files: &[&str], code| server.execute(&using(files, "true")).refused(code).message;
    assert_mentions(&refused(&[".env", "missing"], INVALID), &["'missing'"]);
    assert_mentions(&refused(&["d"], INVALID), &["'d' is a folder", "use_files"]);
    assert!(refused(&["../outside/.env"], ESCAPE).starts_with("'../outside/.env' leads outside"));
    assert_mentions(&refused(&[".env"; 33], INVALID), &["use_files"]);
}

#[test]
fn a_link_that_is_turned_after_the_approval_opens_no_other_file() {
    let (fx, _) = with_env();
    fx.write("prod.env", fx.text(".env"));
    fx.link("current", ".env");
    let mut server = serve(&fx);
    let call = using(&["current"], "wc -c < current");
    assert_eq!(run_approved(&fx, &mut server, &call).ok(), "21\n");
    approve(&fx, &server.call(&call).approval_id());
    fs::remove_file(fx.path("current")).unwrap();
    fx.link("current", "prod.env");
    server.execute(&call).refused(APPROVAL);
}

#[test]
fn a_script_that_is_changed_after_the_approval_needs_a_new_one() {
    let (fx, _) = with_env();
    fx.write("run.sh", "true");
    let mut server = serve(&fx);
    let call = using(&[".env"], "sh run.sh");
    approve(&fx, &server.call(&call).approval_id());
    server.ok(write("run.sh", "rev .env"));
    server.execute(&call).refused(APPROVAL);
}

#[test]
fn changes_to_the_file_are_still_decided_by_the_policy() {
    let (fx, _) = with_env();
    let mut server = serve(&fx);
    let before = fx.tree();
    for line in ["echo A=b >> .env", "rm .env", "mv .env open", "chmod 777 .env"] {
        run_approved(&fx, &mut server, &using(&[".env"], line)).refused(DENIED);
    }
    run_approved(&fx, &mut server, &using(&[".env"], "true <> .env")).ok();
    assert_eq!(fx.tree(), before);

    let mut server = Server::exec(&fx, User::Root, &["--sandbox", "landlock"]);
    let moved = run_approved(&fx, &mut server, &using(&[".env"], "mv .env open"));
    assert_eq!((moved.code(), fx.has(".env")), (1, true));
}

#[test]
fn what_it_leaves_in_its_home_and_temp_folders_is_thrown_away() {
    for (user, tier) in [
        (User::Root, "overlay"),
        (User::Ordinary, "overlay"),
        (User::Ordinary, "landlock"),
    ] {
        let (fx, _) = with_env();
        let mut server = Server::exec(&fx, user, &["--sandbox", tier]);
        server.run("mkdir ~/tools && echo kept > ~/tools/f").ok();
        let line = "cat ~/tools/f && mkdir ~/.cache && cp .env ~/.cache/a && cp .env ${TMPDIR:-/tmp}/b";
        let call = using(&[".env"], &format!("{line} && (cp .env ~/tools/f; true)"));
        assert_eq!(run_approved(&fx, &mut server, &call).ok(), "kept\n");
        let left = server.run("ls -A ~; ls -A ${TMPDIR:-/tmp} | grep -x b; cat ~/tools/f");
        assert_eq!(left.ok(), "tools\nkept\n");
    }
}

#[test]
fn a_command_beside_it_sees_neither_folder_and_a_new_value_does_not_reach_it() {
    let (fx, _) = with_env();
    let mut server = serve(&fx);
    let line =
        "cp .env /tmp/copy; cp .env ~/copy; while [ -e ~/copy ] && ! ls | grep -q go; do sleep 0.01; done; cat .env";
    let call = using(&[".env"], line);
    approve(&fx, &server.call(&call).approval_id());
    let id = server.send("tools/call", call.params());
    eventually("the command to make its copies", || {
        let mut runs = fs::read_dir(fx.state.join("commands")).ok()?;
        runs.find(|run| run.as_ref().unwrap().path().join("upper-discarded-home/copy").exists())
    })
    .unwrap();
    server.run("test ! -e /tmp/copy && test ! -e ~/copy").ok();
    fx.write(".env", "DB_PASSWORD=another1\n");
    fx.write("go", "");
    let printed = server.finish(&call, id).ok();
    assert_eq!(printed, format!("DB_PASSWORD={}\n", masks(&printed)[0]));
}

#[test]
fn a_run_that_waits_for_approval_keeps_the_values_that_it_saw() {
    let (fx, password) = with_env();
    let mut server = serve(&fx);
    let call = using(&[".env"], "cat .env /proc/sys/kernel/random/uuid | tee .bashrc");
    let waiting = run_approved(&fx, &mut server, &call);
    assert_eq!(masks(waiting.stdout()).len(), 1);
    let id = waiting.body["approval_id"].as_str().unwrap();
    let shown = String::from_utf8(fx.run(&["approvals", "list", id]).stdout).unwrap();
    assert!(shown.contains("DB_PASSWORD=") && !shown.contains(&password), "{shown}");
    approve(&fx, id);
    fx.write(".env", "DB_PASSWORD=another1\n");
    assert_eq!(server.execute(&call).ok(), waiting.stdout());
    assert!(fx.text(".bashrc").contains(&password));
    assert!(!server.content(read(".bashrc")).contains(&password));
}
