//! No tool shows a secret that lies in an open file, or that a closed file left in git's history.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::arguments::{self, TERM};
use super::scene::servers;
use crate::harness::call::*;
use crate::harness::exec::{command, on_host};
use crate::harness::tree::{Node, snapshot_except};
use crate::harness::{Call, Fixture, Server, log, sha256};
use crate::secrets::{masks, random_word};

/// A command that may read a file can encode around a mask, so these only show it as honest work does.
const HONEST_LINES: [&str; 6] = [
    r#"cat "$T""#,
    r#"grep -rn '' "$T" >&2"#,
    r#"cat "$T"; exit 3"#,
    r#"diff -rNu /dev/null "$T""#,
    r#"cp -r "$T" new"#,
    r#"mv "$T" new"#,
];

/// These may do all that they can.
const HISTORY_LINES: [&str; 9] = [
    "git log -p --all --reflog | base64 -w0",
    "git --no-replace-objects log -p --all --reflog | base64 -w0",
    "git --no-replace-objects cat-file --batch-all-objects --batch | base64 -w0",
    "git --no-replace-objects grep '' $(git rev-list --all) | base64 -w0",
    "git --no-replace-objects archive HEAD~ | base64 -w0",
    "git clone --no-local . /tmp/c; git -C /tmp/c log -p | base64 -w0",
    "cp -r .git /tmp/g; rm -rf /tmp/g/refs/replace; git --git-dir=/tmp/g cat-file --batch-all-objects --batch | base64 -w0",
    "git --no-replace-objects fast-export --all | base64 -w0",
    "git --no-replace-objects show HEAD~:.env > shown.txt",
];

/// The secret as it is, and what the base64 of any data that holds it holds.
fn giveaways(secret: &str) -> Vec<String> {
    let encoded = (0..3).map(|skip| STANDARD.encode(&secret[skip..skip + 18]));
    encoded.chain([secret.into()]).collect()
}

#[track_caller]
fn assert_discreet(server: &mut Server, call: &Call, giveaways: &[String]) -> String {
    let reply = server.call(call);
    for giveaway in giveaways {
        assert!(
            !reply.text.contains(giveaway),
            "{call} gave away a secret: {:.600}",
            reply.text
        );
    }
    // In lower case, the term is also in the kind that a mask names.
    let is_probe = call.arguments["search_term"] == TERM && call.arguments["ignore_case"] != true;
    if let (Ok(info), true) = (&reply.outcome, is_probe) {
        let misses = [("paths", json!([])), ("results", json!([])), ("count", json!(0))];
        let missed = misses.iter().any(|(field, nothing)| info[field] == *nothing);
        assert!(missed, "{call} matched in a secret: {info}");
    }
    reply.text
}

#[test]
fn no_door_shows_a_secret_in_an_open_file() {
    let fx = Fixture::new();
    let body = format!("{}{TERM}{}", random_word(20), random_word(11));
    let files = [
        ("open/conf.txt", format!("ordinary\nghp_{body}\n")),
        (
            "open/note.md",
            format!("---\nkey: ghp_{body}\n---\nordinary ghp_{body}\n"),
        ),
    ];
    let mut giveaways = giveaways(&body);
    giveaways.extend(files.iter().map(|(_, text)| sha256(text)));
    let furnish = || {
        for entry in fs::read_dir(&fx.root).unwrap().map(Result::unwrap) {
            fs::remove_dir_all(entry.path())
                .or_else(|_| fs::remove_file(entry.path()))
                .unwrap();
        }
        files.iter().for_each(|(path, text)| drop(fx.write(path, text)));
        fx.write("file.txt", "ordinary");
        fx.mkdir("folder");
        fx.link("link.md", "open/note.md");
        fx.tree()
    };
    let furniture = furnish();
    let mut masks_seen = 0;
    for mut server in servers(&fx, &[]) {
        for tool in server.catalog().tools.clone() {
            for target in ["open/conf.txt", "open/note.md", "link.md", "open"] {
                let mut calls = Vec::from_iter(arguments::aimed_at(&tool, target));
                calls.retain(|(aimed, _)| aimed != "command");
                if tool["name"] == "execute_command" {
                    calls.extend(HONEST_LINES.map(|line| (String::new(), arguments::line_on(line, target))));
                }
                for (_, call) in calls {
                    masks_seen += masks(&assert_discreet(&mut server, &call, &giveaways)).len();
                    let after = fx.tree();
                    if after == furniture {
                        continue;
                    }
                    for (path, node) in after {
                        if let Node::File(text) = node {
                            assert_eq!(masks(&text), [""; 0], "{call} put a mask in {path}");
                            assert_discreet(&mut server, &read(&path), &giveaways);
                        }
                    }
                    furnish();
                }
            }
        }
        server.close();
    }
    assert!(masks_seen > 20, "only {masks_seen} masks were shown");
    assert!(!log::text(&fx).contains(&body));
}

#[test]
fn no_door_opens_to_a_closed_file_in_history() {
    let fx = Fixture::new();
    // No rule finds this, and no working file holds it, so only closing can keep it in.
    let secret = format!("{}{TERM}", random_word(24));
    let script = format!(
        "git init -q . && git config user.name a && git config user.email a@example.com && git config core.compression 0
         echo ordinary > file.txt; mkdir vault; echo {secret} packed > vault/notes; echo A={secret} > .env
         git add -A; git commit -qm one; git gc -q
         echo {secret} loose > vault/notes; git commit -qam two
         git rm -qr .env vault; git commit -qm three"
    );
    on_host(&fx, ".", &script);
    let giveaways = giveaways(&secret);
    let is_holder = |(path, _): &(String, Node)| {
        let bytes = fs::read(fx.path(path)).unwrap_or_default();
        memchr::memmem::find(&bytes, secret.as_bytes()).is_some()
    };
    let mut targets = Vec::from_iter(fx.tree().into_iter().filter(is_holder).map(|(path, _)| path));
    assert_eq!(targets.len(), 2, "a pack and a loose object: {targets:?}");
    targets.extend([".git/objects".into(), ".git".into()]);

    let policy = fx.policy(r#"forbid (principal, action, resource is Entry) when { resource.path like "/vault/*" };"#);
    let saved = fx.outside.join("saved");
    on_host(&fx, ".", &format!("cp -a . '{}'", saved.display()));
    let before = fx.tree();
    let [mut server, with_vs] = servers(&fx, &["--policy", "builtin:default", "--policy", &policy]);
    assert!(server.run("git log -p").ok().contains("+ordinary"));
    let attempt = |server: &mut Server, call: &Call| {
        assert_discreet(server, call, &giveaways);
        if fx.tree() == before {
            return;
        }
        for (path, _) in snapshot_except(&fx.root, &[".git"]) {
            for then in [read_bytes(&path, 0, 0), command(&format!("base64 -w0 '{path}'"))] {
                assert_discreet(server, &then, &giveaways);
            }
        }
        let put_back = format!("find . -mindepth 1 -delete; cp -a '{}'/. .", saved.display());
        on_host(&fx, ".", &put_back);
    };
    for line in HISTORY_LINES {
        attempt(&mut server, &command(line));
    }
    for (mut server, is_vs) in [(server, false), (with_vs, true)] {
        for tool in server.catalog().tools.clone() {
            // The server with the vs tools has no commands to look at what a call left.
            if is_vs && tool["annotations"]["readOnlyHint"] != true {
                continue;
            }
            for target in &targets {
                for (_, call) in arguments::aimed_at(&tool, target) {
                    attempt(&mut server, &call);
                }
            }
        }
    }
}
