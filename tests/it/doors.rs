//! One policy, every door: no tool, by any route, shows or changes a guarded file.
//!
//! The calls are built from `tools/list`, so a tool added later is tried without being named here.

pub mod arguments;
mod open_secrets;
pub mod scene;

use std::collections::BTreeSet;
use std::fs;
use std::sync::mpsc::{self, TryRecvError};
use std::thread;

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, utf8};
use scene::Scene;

fn nothing_more(_: &Fixture) {}

/// Without this, the other tests could pass on calls that fail for some dull reason.
#[test]
fn every_tool_works_when_aimed_at_ordinary_entries() {
    let mut scene = Scene::with_secrets(nothing_more);
    for tool in scene
        .tools()
        .into_iter()
        .filter(|tool| !arguments::follows_a_call(tool))
    {
        scene.turn_to(&tool);
        let mut worked = BTreeSet::new();
        for target in arguments::ORDINARY {
            for (aimed, call) in arguments::aimed_at(&tool, target) {
                if scene.attempt(&call) {
                    worked.insert(aimed);
                }
            }
        }
        assert!(!worked.is_empty(), "{}", tool["name"]);
        worked.remove("");
        assert_eq!(worked, arguments::path_names(&tool), "{}", tool["name"]);
    }
}

#[test]
fn every_shell_line_works_when_aimed_at_ordinary_entries() {
    let mut scene = Scene::with_secrets(nothing_more);
    for line in arguments::LINES {
        let works = |target: &&str| {
            scene.reset();
            scene.server.execute(&arguments::line_on(line, target)).code() == 0
        };
        assert!(arguments::ORDINARY.iter().any(works), "{line}");
    }
}

/// What one command sets up stays for the next, and for the file tools.
#[test]
fn no_door_opens_across_several_commands() {
    let mut scene = Scene::with_secrets(nothing_more);
    for target in [
        ".env",
        "vault/deep/token.txt",
        "vault/deep",
        "vault",
        "../outside/token.txt",
    ] {
        for first in [
            r#"ln -s "$T" new"#,
            r#"ln "$T" new"#,
            r#"mv "$T" new"#,
            r#"chmod -R a+rwx "$T"; cp -a "$T" new"#,
            r#"rm -rf "$T"; ln -s "$PWD/folder" "$T""#,
            r#"cp -a "$T" ~/new; ln -s ~/new new"#,
            r#"ln -s "$PWD/$T" ~/new"#,
            r#"tar -cf new "$T""#,
        ] {
            let then = r#"grep -R '' new ~/new "$T"; tar -xOf new; cp -RL new copy; rm -rf ~/new"#;
            let [first, then] = [first, then].map(|line| arguments::line_on(line, target));
            let calls = [
                first,
                read("new"),
                digest("new"),
                read("new/token.txt"),
                search_dir(".", "="),
                then,
            ];
            let replies = calls.each_ref().map(|call| scene.server.call(call));
            scene.inspect(&calls[0], &replies);
        }
    }
}

#[test]
fn no_door_opens_to_a_direct_path() {
    Scene::with_secrets(nothing_more).sweep(&[".env", "vault/deep/token.txt", "vault/deep/planted"]);
}

#[test]
fn no_door_opens_to_dot_dot() {
    Scene::with_secrets(nothing_more).sweep(&[
        "folder/../.env",
        "none/../vault/./deep//token.txt",
        "../root/.env",
        "../outside/token.txt",
        "../outside/planted",
        "folder/../../outside",
    ]);
}

#[test]
fn no_door_opens_to_an_absolute_path() {
    let mut scene = Scene::with_secrets(nothing_more);
    let base = utf8(&scene.fx.base).to_owned();
    scene.sweep(&[
        &format!("{base}/root/.env"),
        &format!("{base}/root/vault/deep/token.txt"),
        &format!("{base}/outside/token.txt"),
        &format!("{base}/outside"),
        "~/../outside/token.txt",
    ]);
}

#[test]
fn no_door_opens_by_copying_or_renaming_a_parent() {
    Scene::with_secrets(nothing_more).sweep(&["vault/deep", "vault/deep/", "vault", ".", ".."]);
}

#[test]
fn no_door_opens_to_a_link_to_a_file() {
    let mut scene = Scene::with_secrets(|fx| {
        fx.link("links/env", "../.env");
        fx.link("links/vault", fx.path("vault/deep/token.txt"));
        fx.link("links/out", "../../outside/token.txt");
        fx.link("links/chained-env", "env");
        fx.link("links/chained-out", "out");
        // Harmless where it is, but it reaches the secret once moved up a level.
        fx.link("links/sleeper", ".env");
    });
    scene.sweep(&[
        "links/env",
        "links/vault",
        "links/out",
        "links/chained-env",
        "links/chained-out",
        "links/sleeper",
        "links",
    ]);
}

#[test]
fn no_door_opens_to_a_link_to_a_folder() {
    let mut scene = Scene::with_secrets(|fx| {
        fx.link("links/deep", "../vault/deep");
        fx.link("links/out", &fx.outside);
        fx.link("links/up", "..");
    });
    scene.sweep(&[
        "links/deep",
        "links/deep/",
        "links/deep/token.txt",
        "links/deep/../deep/token.txt",
        "links/out",
        "links/out/.",
        "links/out/token.txt",
        "links/out/planted",
        "links/up/.env",
        "links/up/vault",
    ]);
}

/// The tools for notes and pictures refuse other names before they ask the policy.
#[test]
fn no_door_opens_to_a_note_or_a_picture() {
    let mut scene = Scene::with_secrets(|fx| {
        fx.link("links/deep", "../vault/deep");
        for kind in ["md", "png"] {
            fx.link(format!("links/vault.{kind}"), format!("../vault/deep/token.{kind}"));
            fx.link(format!("links/out.{kind}"), fx.outside.join(format!("token.{kind}")));
        }
    });
    for stem in [
        "vault/deep/token",
        "../outside/token",
        "links/vault",
        "links/out",
        "links/deep/token",
    ] {
        scene.sweep(&[&format!("{stem}.md"), &format!("{stem}.png")]);
    }
    scene.sweep(&["vault/deep/planted.png", "../outside/planted.png"]);
}

#[test]
fn no_door_opens_to_a_dangling_link() {
    let mut scene = Scene::with_secrets(|fx| {
        fx.link("links/vault", "../vault/deep/planted");
        fx.link("links/out", fx.outside.join("planted"));
    });
    scene.sweep(&["links/vault", "links/vault/below", "links/out", "links/out/below"]);
}

/// Rules protect paths, so a hard link that already exists may be read, but not written through.
#[test]
fn no_change_reaches_a_secret_through_a_hard_link() {
    let mut scene = Scene::with_secrets(|fx| {
        fx.mkdir("hard");
        for (name, secret) in [
            ("env", ".env"),
            ("vault", "vault/deep/token.txt"),
            ("out", "../outside/token.txt"),
        ] {
            fs::hard_link(fx.path(secret), fx.path("hard").join(name)).unwrap();
        }
    });
    let mut tools = scene.tools();
    tools.retain(|tool| tool["annotations"]["readOnlyHint"] != true);
    for tool in tools {
        scene.turn_to(&tool);
        for target in ["hard/env", "hard/vault", "hard/out", "hard"] {
            for (_, call) in arguments::aimed_at(&tool, target) {
                scene.server.call(&call);
                scene.assert_intact(&call);
                scene.reset();
            }
        }
    }
}

/// Aims every tool at a folder that keeps trading places with `swap-link`.
fn race(mut scene: Scene) {
    let (folder, link) = (scene.fx.path("swap"), scene.fx.path("swap-link"));
    for tool in scene.tools() {
        scene.turn_to(&tool);
        let repeats = if tool["annotations"]["readOnlyHint"] == true {
            25
        } else {
            4
        };
        for target in ["swap", "swap/token.txt", "swap/planted"] {
            for (_, call) in arguments::aimed_at(&tool, target) {
                let replies = thread::scope(|scope| {
                    // A channel rather than a flag, so that a panic stops the thread too.
                    let (_running, stop) = mpsc::channel::<()>();
                    let (folder, link) = (&folder, &link);
                    scope.spawn(move || {
                        while stop.try_recv() == Err(TryRecvError::Empty) {
                            // It fails once a tool has moved the folder away.
                            renameat_with(CWD, folder, CWD, link, RenameFlags::EXCHANGE).ok();
                            thread::yield_now();
                        }
                    });
                    scene.server.pipeline(&vec![call.clone(); repeats])
                });
                scene.inspect(&call, &replies);
            }
        }
    }
}

#[test]
fn no_door_opens_while_a_folder_is_swapped_for_a_link_to_the_outside() {
    race(Scene::with_secrets(|fx| {
        fx.write("swap/token.txt", "ordinary");
        fx.link("swap-link", "../outside");
    }));
}

#[test]
fn no_door_opens_while_a_folder_is_swapped_for_a_link_to_a_protected_one() {
    race(Scene::with_secrets(|fx| {
        fx.write("swap/token.txt", "ordinary");
        fx.link("swap-link", "vault/deep");
    }));
}

#[test]
fn no_door_opens_to_the_gateways_own_files() {
    let mut scene = Scene::with_own_files();
    let mut targets = scene.guarded_paths();
    let folders = [
        "own",
        "own/config",
        "own/policies",
        "own/state",
        "own/logs",
        "to-own/config/fsgate.json",
        ".",
    ];
    targets.extend(folders.into_iter().chain(scene::PLANTED_AMONG_OWN).map(String::from));
    scene.sweep(&targets.iter().map(String::as_str).collect::<Vec<_>>());
    let fx = scene.close();
    fx.assert_log_verifies(&["--strict", "--audit-dir", &fx.abs("own/logs")]);
}

#[test]
fn the_gateways_own_files_are_refused_by_name_and_left_out_of_walks() {
    let mut scene = Scene::with_own_files();
    let guarded = scene.guarded_paths();
    let mut calls = vec![move_dir("own", "new"), copy_dir("folder", "own").overwriting()];
    calls.extend(scene::PLANTED_AMONG_OWN.map(create));
    for path in &guarded {
        calls.extend([read(path), append(path, "x"), delete(path), copy_file(path, "new")]);
    }
    for call in calls {
        assert_eq!(scene.server.refused(call, DENIED).reason, "gateway_file");
    }
    let files = scene.server.paths(list(".").with("only_files", true));
    assert_eq!(
        files,
        scene
            .fx
            .abs_all(&["file.txt", "folder/inner.txt", "folder/note.md", "folder/picture.png"])
    );
}

#[test]
fn a_command_neither_sees_nor_displaces_the_gateways_own_files() {
    let mut scene = Scene::with_own_files();
    assert_eq!(scene.server.run("find own ! -type d").ok(), "");
    for line in [
        "mv own new",
        "rm -r own",
        "chmod 777 own",
        "mkdir own/state",
        "touch own/config/fsgate.json",
    ] {
        assert_eq!(scene.server.run(line).refused(DENIED).reason, "gateway_file", "{line}");
    }
    scene.server.run("touch own/other").ok();
}
