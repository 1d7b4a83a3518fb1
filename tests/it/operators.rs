//! What operators do is on the signed record.

use std::fs;

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::{Fixture, Server, assert_mentions, log, utf8};

#[track_caller]
fn printed(fx: &Fixture, words: &[&str]) -> String {
    let output = fx.run(words);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn report(fx: &Fixture, flags: &[&str]) -> String {
    let page = fx.outside.join("report.html");
    printed(fx, &[&["audit", "report", "--out", utf8(&page)], flags].concat());
    fx.text(page)
}

#[test]
fn each_act_is_signed_and_shown_with_who_and_when() {
    let fx = Fixture::new();
    let token = fx.tokens(&["create", "alice", "--group", "writers", "--expires", "1h"]);
    fx.tokens(&["revoke", "alice"]);
    let mut server = Server::start(&fx);
    let [yes, no] = [".bashrc", ".zshrc"].map(|path| server.call(&write(path, "x")).approval_id());
    printed(&fx, &["approvals", "approve", &yes]);
    printed(&fx, &["approvals", "deny", &no]);
    server.kill();
    printed(&fx, &["audit", "seal"]);
    log::assert_fits_schema(&fx);
    assert!(!log::text(&fx).contains(&token[7..]));
    let archive = fx.outside.join("archive");
    printed(&fx, &["audit", "archive", "--to", utf8(&archive)]);
    log::assert_fits_schema(&fx);

    let both = ["--archive", utf8(&archive)];
    fx.assert_log_verifies(&[&both[..], &["--strict"]].concat());
    let records = printed(
        &fx,
        &[&["audit", "show", "--json", "--kind", "operator"], &both[..]].concat(),
    );
    let records: Vec<Value> = records
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let actions: Vec<_> = records.iter().map(|record| &record["action"]).collect();
    assert_eq!(
        json!(actions),
        json!(["token_create", "token_revoke", "approve", "deny", "seal", "archive"])
    );
    let user = whoami::username().unwrap();
    for record in &records {
        assert!(record["by"].as_str().unwrap().ends_with(&user), "{record}");
        record["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }

    let (approved, denied) = (format!("approved request {yes}"), format!("denied request {no}"));
    let made = format!("{user} made a token for alice in writers, until");
    let acts = [
        &made,
        "revoked the token of alice",
        &approved,
        &denied,
        "sealed the dead stream",
        "archived to",
    ];
    assert_mentions(&printed(&fx, &[&["audit", "show"], &both[..]].concat()), &acts);
    assert_mentions(report(&fx, &both).split_once(r#"id="operators""#).unwrap().1, &acts);
}

#[test]
fn without_a_log_nothing_is_granted_but_access_can_still_be_withdrawn() {
    let fx = Fixture::new();
    fx.token("alice");
    let id = Server::start(&fx).call(&write(".bashrc", "x")).approval_id();
    let blocked = fx.write(fx.outside.join("file"), "");
    let fails = |words: &[&str]| {
        let output = fx.run(&[words, &["--audit-dir", &blocked]].concat());
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    assert_mentions(&fails(&["token", "create", "bob"]), &["audit log"]);
    assert_mentions(&fails(&["approvals", "approve", &id]), &["audit log"]);
    assert_mentions(
        &fails(&["token", "revoke", "alice"]),
        &["is revoked, but that is not on record"],
    );
    let listed = fx.tokens(&["list"]);
    assert!(listed.contains("revoked") && !listed.contains("bob"), "{listed}");
    assert_eq!(Server::start(&fx).call(&write(".bashrc", "x")).approval_id(), id);
}

#[test]
fn a_removed_folder_shows_as_a_deletion() {
    let fx = Fixture::with_files(&[("full/a", "x"), ("full/b", "x")]);
    fx.mkdir("empty");
    let mut server = Server::exec(&fx, crate::harness::exec::User::Root, &[]);
    server.ok(delete_dir("empty"));
    server.run("rm -r full").ok();
    server.close();
    let shown = printed(&fx, &["audit", "show", "--kind", "call"]);
    assert_mentions(&shown, &["/empty", "[delete]", "rm -r full", "3 deleted]"]);
    let page = report(&fx, &[]);
    let files = page
        .split_once(r#"id="files""#)
        .unwrap()
        .1
        .split_once("</section>")
        .unwrap()
        .0;
    assert_mentions(files, &["empty", "full"]);
}

#[test]
fn neither_the_log_nor_its_report_is_put_in_a_root_that_it_names() {
    let fx = Fixture::new();
    Server::start(&fx).close();
    fx.link(fx.outside.join("way-in"), &fx.root);
    fx.link("way-out", &fx.outside);
    let before = (log::text(&fx), fx.tree());
    for to in [
        "root",
        "root/new/archive",
        "outside/../root/a",
        "outside/way-in/a",
        "root/way-out/a",
    ] {
        for words in [
            ["audit", "archive", "--to", to],
            ["audit", "report", "--out", &format!("{to}/page.html")],
        ] {
            let output = fx.rootless(&words).output().unwrap();
            assert_eq!(output.status.code(), Some(2), "{words:?}: {output:?}");
            assert_mentions(
                &String::from_utf8(output.stderr).unwrap(),
                &[utf8(&fx.root), "outside every root"],
            );
        }
    }
    assert_eq!((log::text(&fx), fx.tree()), before);
    assert_eq!(fs::read_dir(&fx.outside).unwrap().count(), 1);
}
