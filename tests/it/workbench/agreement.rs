//! `test`, `explain` and `access` give the verdicts that a running server gives.

use serde_json::{Value, json};

use super::{policy, rootless};
use crate::harness::call::*;
use crate::harness::exec::command;
use crate::harness::{Call, Fixture, Server, code};

const RULES: &str = r#"
    forbid (principal, action == Action::"list", resource is Entry) when { resource.name == "hidden" };
    forbid (principal, action in Action::"change", resource is Entry) when { resource.path like "/fixed/*" };
    forbid (principal, action == Action::"read", resource) when { resource.path == "/by-inner" || resource.name == "sealed-link" };
    forbid (principal in Group::"temps", action == Action::"delete", resource) when { resource.extension == "md" } unless { context.approved };
    forbid (principal, action == Action::"execute", resource) unless { resource.program == "true" && resource.path != "/fixed/" };
    forbid (principal, action == Action::"list", resource) when { resource.name == "asked" } unless { context.approved };
    forbid (principal, action == Action::"create", resource) when { resource.name == "gate" } unless { context.approved };
    forbid (principal, action, resource == Tool::"fs_copy_file");
"#;

/// It permits little, so most folders cannot be listed and some files can be read but not listed.
const SPARSE: &str = r#"
    permit (principal, action == Action::"call", resource);
    permit (principal, action, resource is Entry) when { resource.path like "/open/deep/*" };
    permit (principal, action in [Action::"read", Action::"change"], resource is Entry) when { resource.extension == "md" };
"#;

const FILES: [&str; 12] = [
    "a.md",
    "fixed/asked",
    ".env",
    ".git/config.worktree",
    "hidden/a",
    "open/hidden",
    "open/deep/a",
    "fixed/a",
    "inner/by-inner",
    "inner/free",
    "by-inner",
    "rules.cedar",
];
const FOLDERS: [&str; 3] = ["empty/", "fixed/empty/", "open/deep/empty/"];
const LINKS: [(&str, &str); 7] = [
    ("to-plain", "a.md"),
    ("to-env", ".env"),
    ("to-hidden", "hidden/a"),
    ("sealed-link", "a.md"),
    ("fixed/to-plain", "../a.md"),
    ("to-outside", "../outside/a"),
    ("loop", "loop"),
];
const ACTIONS: [&str; 5] = ["list", "read", "create", "write", "delete"];

fn scene(rules: &str) -> Fixture {
    let fx = Fixture::with_files(&FILES.map(|file| (file, "x")));
    FOLDERS.iter().for_each(|folder| fx.mkdir(folder));
    LINKS.iter().for_each(|(link, target)| fx.link(link, target));
    fx.write("../outside/a", "x");
    fx.write("rules.cedar", rules);
    fx
}

fn verdict(server: &mut Server, call: &Call) -> &'static str {
    match server.call(call).outcome {
        Ok(_) => "allow",
        // A link's target stays in place, and a denial would have come first.
        Err(failure) if failure.reason == "already_exists" => "allow",
        Err(failure) if failure.code == code::APPROVAL => "approval",
        Err(failure)
            if [code::DENIED, code::ESCAPE].contains(&failure.code.as_str()) || failure.reason == "link_loop" =>
        {
            "deny"
        }
        Err(failure) => panic!("{call}: {failure:?}"),
    }
}

/// What a server does with `action` on `path`. The scene is left as it was.
fn served(fx: &Fixture, server: &mut Server, action: &str, path: &str) -> Option<&'static str> {
    let is_folder = path.ends_with('/');
    let call = match (action, is_folder) {
        ("list", _) => info(path),
        ("read", false) => read(path),
        ("write", false) => write(path, "x"),
        ("create", false) => {
            if FILES.contains(&path) && path != "rules.cedar" {
                std::fs::remove_file(fx.path(path)).unwrap();
            }
            create(path)
        }
        ("delete", false) => delete(path),
        ("create", true) => {
            std::fs::remove_dir(fx.path(path)).unwrap();
            create_dir(path)
        }
        ("delete", true) => delete_dir(path),
        _ => return None,
    };
    let verdict = verdict(server, &call);
    match LINKS.iter().find(|(link, _)| *link == path) {
        // A file for secrets stays open to the agent that made it, until a person changes it.
        None if action == "create" && path == ".env" => drop(fx.write(path, "x")),
        _ if fx.has(path) => {}
        Some((link, target)) => fx.link(link, target),
        None if is_folder => fx.mkdir(path),
        None => drop(fx.write(path, "x")),
    }
    Some(verdict)
}

fn assert_agreement(fx: &Fixture, policies: &[&str]) {
    let flags = [
        policies,
        &[
            "--policy",
            "root/rules.cedar",
            "--lock-root",
            "root/inner",
            "--group",
            "temps",
        ],
    ]
    .concat();
    // Before the subcommand, so that they add to the fixture's root.
    let ask = |words: &[&str]| fx.run(&[&flags[..], &["policy"], words].concat());
    let rows = super::finished(ask(&["access", "--all", "--json"]), 0).json_lines();
    let mut server = Server::with_flags(fx, &flags);
    let (mut cases, mut seen) = (String::from("version = 1\n"), Vec::new());
    for path in FILES.into_iter().chain(FOLDERS).chain(LINKS.map(|(link, _)| link)) {
        let row = rows
            .iter()
            .find(|row| row["path"] == fx.abs(path.trim_end_matches('/')));
        for action in ACTIONS {
            let expected = served(fx, &mut server, action, path);
            // What is missing from the tree lies in a closed folder.
            assert_eq!(
                row.map_or(json!("deny"), |row| row[action].clone()),
                json!(expected),
                "access: {action} {path}"
            );
            let Some(expected) = expected else { continue };
            let output = ask(&["explain", action, path, "--json"]);
            let explained: Value = super::finished(output, i32::from(expected != "allow")).json();
            assert_eq!(explained["verdict"], expected, "explain: {action} {path}");
            if !LINKS.iter().any(|(link, _)| *link == path) {
                cases += &format!("[[cases]]\naction = '{action}'\npath = '{path}'\nexpect = '{expected}'\n");
            }
            seen.push(expected);
        }
    }
    assert!(seen.contains(&"allow") && seen.contains(&"deny"));
    super::finished(ask(&["test", &fx.write("../all.cases.toml", cases)]), 0);
}

#[test]
fn they_agree_on_every_entry_under_forbids_links_and_nested_roots() {
    assert_agreement(&scene(RULES), &["--policy", "builtin:default"]);
}

#[test]
fn they_agree_on_every_entry_under_sparse_permits() {
    assert_agreement(&scene(SPARSE), &[]);
}

#[test]
fn they_agree_on_new_entries_commands_and_tools() {
    let fx = scene(RULES);
    fx.link("way", "fixed");
    let flags = [
        "--policy",
        "builtin:default",
        "--policy",
        "root/rules.cedar",
        "--tools",
        "fs,exec",
        "--sandbox",
        "off",
    ];
    let mut server = Server::with_flags(&fx, &flags);
    let run = |line, folder: &str| command(line).with("working_dir", folder);
    // The question, the call, the verdict, and whether that follows from the words alone.
    let questions: [(&[&str], Call, &str, bool); 12] = [
        (&["create", "gate/.ssh/id"], create("gate/.ssh/id"), "deny", true),
        (&["create", "new/deep/a"], create("new/deep/a"), "allow", true),
        (
            &["create", "open/deep/hidden/a"],
            create("open/deep/hidden/a"),
            "deny",
            true,
        ),
        (
            &["create", ".git/hooks/pre-push"],
            create(".git/hooks/pre-push"),
            "approval",
            true,
        ),
        (&["create", "way/b"], create("way/b"), "deny", false),
        (&["create", ".ssh/a.pub"], create(".ssh/a.pub"), "deny", false),
        (&["execute", "true"], command("true"), "allow", true),
        (&["execute", "true; true"], command("true; true"), "deny", true),
        (
            &["execute", "true", "--working-dir", "hidden"],
            run("true", "hidden"),
            "deny",
            true,
        ),
        (
            &["execute", "true", "--working-dir", "way"],
            run("true", "way"),
            "deny",
            false,
        ),
        (
            &["connect", "true"],
            command("true").with("network", true),
            "approval",
            true,
        ),
        (&["call", "fs_copy_file"], copy_file("a.md", "b.md"), "deny", true),
    ];
    let mut cases = String::from("version = 1\n");
    for (words, call, expected, needs_no_files) in questions {
        let explained = policy(
            &fx,
            &[&["explain", "--json"], words, &flags].concat(),
            i32::from(expected != "allow"),
        )
        .json();
        assert_eq!(
            [explained["verdict"].as_str().unwrap(), verdict(&mut server, &call)],
            [expected; 2],
            "{words:?}"
        );
        if needs_no_files {
            let key = match words[0] {
                "create" => "path",
                "call" => "tool",
                _ => "command",
            };
            let folder = words
                .get(3)
                .map(|folder| format!("working_dir = '{folder}'"))
                .unwrap_or_default();
            cases += &format!(
                "[[cases]]\naction = '{}'\n{key} = '{}'\nexpect = '{expected}'\n{folder}\n",
                words[0], words[1]
            );
        }
    }
    rootless(
        &fx,
        &[&["test", &fx.write("../all.cases.toml", cases)], &flags[..]].concat(),
        0,
    );
}
