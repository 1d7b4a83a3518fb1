//! `fsgate policy replay`, on logs that the real server wrote.

mod log_files;

use serde_json::{Value, json};

use crate::doors::arguments::{ORDINARY, aimed_at};
use crate::doors::scene::Scene;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::http::{Remote, Way};
use crate::harness::{Fixture, Server, assert_mentions, log};

const ALL: &str = "@id(\"all\") permit (principal, action, resource);";

struct Replayed {
    code: i32,
    json: Value,
}

impl Replayed {
    fn with_flags(fx: &Fixture, flags: &[&str]) -> Self {
        let (code, json) = fx.run_for_json(&[&["policy", "replay", "--json"], flags].concat());
        Self { code, json }
    }

    fn under(fx: &Fixture, draft: &str) -> Self {
        Self::with_flags(fx, &["--policy", &fx.write("../draft.cedar", draft)])
    }

    fn groups(&self) -> &[Value] {
        self.json["groups"].as_array().unwrap()
    }

    /// Each example as `verdict>verdict rule action path`.
    #[track_caller]
    fn changes(&self) -> Vec<String> {
        assert_eq!(self.code, i32::from(!self.groups().is_empty()), "{:#}", self.json);
        let line = |group: &Value, example: &Value| {
            let place = example["resource"].get("path").unwrap_or(&example["resource"]["name"]);
            let parts = [
                &group["logged"],
                &group["draft"],
                &group["rule"],
                &example["action"],
                place,
            ];
            let [logged, draft, rule, action, place] = parts.map(|part| part.as_str().unwrap_or("-"));
            format!("{logged}>{draft} {rule} {action} {place}")
        };
        let examples = self.groups().iter().flat_map(|group| {
            group["examples"]
                .as_array()
                .unwrap()
                .iter()
                .map(move |example| line(group, example))
        });
        examples.collect()
    }

    #[track_caller]
    fn assert_unchanged(&self) {
        assert_eq!((self.code, self.groups()), (0, &[][..]), "{:#}", self.json);
        assert_ne!(self.json["calls"], 0);
    }
}

fn forbidding(action: &str, condition: &str) -> String {
    format!("{ALL} @id(\"no\") forbid (principal, action == Action::\"{action}\", resource) when {{ {condition} }};")
}

fn serving(fx: &Fixture, policy: &str) -> Server {
    Server::exec(fx, User::Root, &["--policy", &fx.policy(policy)])
}

#[test]
fn the_same_policy_changes_nothing_for_any_tool_of_any_set() {
    let mut scene = Scene::with_secrets(|fx| fx.link("link", "folder"));
    for tool in scene.tools() {
        scene.turn_to(&tool);
        for target in ORDINARY.iter().chain(&["link/inner.txt", ".env", "vault"]) {
            for (_, call) in aimed_at(&tool, target) {
                scene.attempt(&call);
            }
        }
    }
    let fx = scene.close();
    // Each of the two servers has a stream, and `vs` adds rules of its own.
    let flags = ["--policy", "builtin:default", "--policy", "policy.cedar"];
    let vs = [
        "--tools=vs",
        "--allow-write",
        "--allowed-extensions=env,txt,md,png,json,jsonl,cedar,key,pub,out,vault",
    ];
    let mut calls = 0;
    for (number, file) in log::files(&fx).iter().enumerate() {
        let (text, folder) = (fx.text(file), format!("log-{number}"));
        fx.write(fx.base.join(&folder).join(file.file_name().unwrap()), &text);
        let own: &[&str] = if text.contains("builtin:--allowed-extensions") {
            &vs
        } else {
            &[]
        };
        let replayed = Replayed::with_flags(&fx, &[&["--audit-dir", &folder], &flags[..], own].concat());
        replayed.assert_unchanged();
        calls += replayed.json["calls"].as_u64().unwrap();
    }
    assert_eq!(calls, log::of_kind(&fx, "call").len() as u64);
}

#[test]
fn the_same_policy_changes_nothing_where_folders_are_hidden_or_only_passed_through() {
    let policy = r#"
        permit (principal, action in [Action::"call", Action::"execute", Action::"create"], resource);
        permit (principal, action, resource is Entry) when { resource.path like "/teams/a/*" || resource.path like "/new/a/*" };
        forbid (principal, action, resource is Entry) when { resource.name == "hidden" };
        forbid (principal, action, resource is Entry) when { resource.name == "asks" } unless { context.approved };"#;
    let files = ["teams/a/d/f", "teams/a/hidden/asks/f", "teams/a/asks/f", "teams/b/f"].map(|path| (path, "text"));
    let fx = Fixture::with_files(&files);
    fx.link("teams/a/link", "d");
    let flags = ["--policy", &fx.policy(policy), "--lock-root", &fx.abs("teams/a/d")];
    let mut server = Server::exec(&fx, User::Root, &flags);
    for (path, _) in files.iter().chain(&[("teams/a/link/f", ""), ("new/a/f", "")]) {
        server.pipeline(&[read(path), write(path, "text")]);
    }
    server.pipeline(&[
        search_dir("teams/a", "text"),
        list("teams/a"),
        list("teams"),
        copy_dir("teams/a", "new/a/c"),
    ]);
    server.ok(copy_dir("new/a", "teams/a/copy"));
    server
        .execute(&crate::harness::exec::command("touch copy/g").with("working_dir", "teams/a"))
        .ok();
    server.close();
    Replayed::under(&fx, policy).assert_unchanged();
}

#[test]
fn changes_are_grouped_by_rule_with_counts_and_call_ids() {
    let fx = Fixture::with_files(&[
        ("a.lock", ""),
        ("b\n\u{1b}.lock", ""),
        (".env", "TOKEN=1"),
        ("notes", ""),
    ]);
    let mut server = Server::start(&fx);
    for path in ["b\n\u{1b}.lock", "a.lock", "a.lock", "a.lock", "notes"] {
        server.ok(write(path, "text"));
    }
    let refused = server.refused(read(".env"), DENIED);
    server.refused(write(".bashrc", "text"), APPROVAL);
    server.ok(list("."));
    server.close();
    Replayed::with_flags(&fx, &[]).assert_unchanged();

    fx.write(
        "../draft.cedar",
        forbidding("write", r#"resource.extension == "lock" && !context.approved"#),
    );
    let draft = [
        "--policy",
        "draft.cedar",
        "--without-guard",
        "code-shell",
        "--without-guard",
        "secret-env-files",
    ];
    let replayed = Replayed::with_flags(&fx, &draft);
    let changes = replayed.changes();
    assert_eq!(
        changes[2..],
        [
            "allow>approval no write /a.lock",
            "approval>allow code-shell create /.bashrc",
            "deny>allow secret-env-files read /.env"
        ]
    );
    let groups = replayed.groups();
    assert_eq!(
        json!([groups[0]["calls"], groups[0]["decisions"], groups[0]["rule_in"]]),
        json!([4, {"write": 4}, "draft"])
    );
    assert_eq!(
        json!([groups[2]["examples"][0]["call_id"], groups[2]["rule_in"]]),
        json!([refused.call_id, "log"])
    );
    assert_eq!(
        json!([replayed.json["calls"], replayed.json["changed_calls"]]),
        json!([8, 6])
    );
    assert_eq!(
        replayed.json["unknown"],
        json!({"walked_entries": 4, "refused_calls": 2, "commands": 0, "contents": 0, "changes": 0})
    );

    let said = String::from_utf8(fx.run(&[&["policy", "replay"], &draft[..]].concat()).stdout).unwrap();
    let parts = [
        "allow -> approval, rule 'no': 4 calls",
        &refused.call_id,
        r"b\n\u001b.lock",
        "4 entries",
        "6 of 8 calls",
    ];
    assert_mentions(&said, &parts);
    assert!(
        Replayed::under(&fx, "")
            .changes()
            .contains(&"allow>deny - call fs_write_text".into())
    );
}

#[test]
fn list_and_the_folders_above_are_implied() {
    let fx = Fixture::with_files(&[("a/b/f", "text"), ("c/d/g", "text")]);
    let mut server = serving(&fx, ALL);
    server.ok(read("a/b/f"));
    server.ok(search_dir("c", "text"));
    server.close();
    let hiding = |path| Replayed::under(&fx, &forbidding("list", &format!("resource.path == {path:?}")));
    assert_eq!(hiding("/a/").changes(), ["allow>deny no read /a/b/f"]);
    assert_eq!(hiding("/a/").groups()[0]["examples"][0]["needs_list_on"]["path"], "/a/");
    assert_eq!(hiding("/c/d/g").changes(), ["allow>deny no read /c/d/g"]);
    hiding("/").assert_unchanged();
    // A path may lead through a folder that no rule permits, but a walk does not enter it.
    let all_but =
        r#"permit (principal, action, resource) unless { resource is Entry && ["b", "d"].contains(resource.name) };"#;
    assert_eq!(Replayed::under(&fx, all_but).changes(), ["allow>deny - read /c/d/g"]);
}

#[test]
fn a_folder_that_is_no_longer_forbidden_lets_a_path_through_but_stays_unlisted() {
    let fx = Fixture::with_files(&[("teams/a/f", "text")]);
    let open = r#"permit (principal, action, resource) unless { resource is Entry && resource.path == "/teams/" };"#;
    let mut server = serving(&fx, &forbidding("list", r#"resource.path == "/teams/""#));
    let passing = server.refused(read("teams/a/f"), DENIED);
    server.refused(list("teams"), DENIED);
    server.close();
    let replayed = Replayed::under(&fx, open);
    assert_eq!(replayed.changes(), ["deny>allow no list /teams/"]);
    assert_eq!(replayed.groups()[0]["examples"][0]["call_id"], passing.call_id);
    assert_eq!(replayed.groups()[0]["examples"][0]["only_passes"], true);
}

#[test]
fn the_changes_of_commands_and_trees_imply_their_decisions() {
    let fx = Fixture::with_files(&[("src/d/f", "text"), ("old", "")]);
    let mut server = serving(&fx, ALL);
    server.run("mkdir out && touch out/made && rm old").ok();
    server.ok(copy_dir("src", "deep/copy"));
    server.ok(move_dir("deep/copy", "moved"));
    server.close();
    let changes =
        |action, path| Replayed::under(&fx, &forbidding(action, &format!("resource.path == {path:?}"))).changes();
    for (action, path) in [
        ("execute", "/"),
        ("create", "/out/made"),
        ("delete", "/old"),
        ("read", "/src/d/f"),
        ("create", "/deep/copy/d/f"),
        ("read", "/deep/copy/d/f"),
        ("delete", "/deep/copy/d/"),
    ] {
        assert_eq!(changes(action, path), [format!("allow>deny no {action} {path}")]);
    }
    assert_eq!(changes("list", "/out/made"), ["allow>deny no create /out/made"]);
    assert!(changes("read", "/moved/d/f").is_empty());
}

#[test]
fn each_call_is_decided_for_its_own_caller_and_time() {
    let fx = Fixture::with_files(&[("local", ""), ("remote", "")]);
    let mut server = Server::with_flags(&fx, &["--agent", "writer", "--group", "docs"]);
    server.ok(read("local"));
    server.close();
    let mut remote = Remote::start(&fx, Way::Session, &[]);
    remote.anyone.connect().call(read("remote")).ok();
    remote.terminate();
    remote.assert_exits_cleanly();

    let calls = log::of_kind(&fx, "call");
    let later = calls.iter().find(|call| call["transport"] == "http").unwrap()["started"]
        .as_str()
        .unwrap();
    for (condition, path) in [
        (r#"principal == Agent::"writer""#, "/local"),
        (r#"principal in Group::"docs""#, "/local"),
        (r#"context.transport == "http""#, "/remote"),
        ("context has ip && context.ip.isLoopback()", "/remote"),
        (&format!("context.time == datetime({later:?})"), "/remote"),
    ] {
        assert_eq!(
            Replayed::under(&fx, &forbidding("read", condition)).changes(),
            [format!("allow>deny no read {path}")]
        );
    }

    let draft = fx.policy(&forbidding("read", "true"));
    let chosen = |flags: &[&str]| Replayed::with_flags(&fx, &[&["--policy", &draft], flags].concat()).changes();
    assert_eq!(chosen(&["--agent", "writer"]), ["allow>deny no read /local"]);
    assert_eq!(chosen(&["--since", later]), ["allow>deny no read /remote"]);
    assert!(chosen(&["--until", "2020-01-01"]).is_empty());
    assert_eq!(
        chosen(&["--config", &fx.write("../config.json", r#"{"agent": "writer"}"#)]).len(),
        2
    );
}

#[test]
fn approved_calls_replay_as_they_were_decided() {
    let fx = Fixture::with_files(&[("asks/d/f", "text")]);
    let asks = r#"resource.name == "asks" && !context.approved"#;
    let hooks = r#"@id("hooks") forbid (principal, action == Action::"create", resource)
        when { resource.name like "*f" } unless { context.approved };"#;
    let policy = forbidding("list", asks) + hooks;
    let mut server = serving(&fx, &policy);
    let touch = crate::harness::exec::command("touch af bf");
    for call in [
        read("asks/d/f"),
        search_dir("asks", "text"),
        copy_dir("asks/d", "copy"),
        touch,
    ] {
        let id = server.call(&call).approval_id();
        assert!(fx.run(&["approvals", "approve", &id]).status.success());
        server.call(&call).ok();
    }
    server.close();
    Replayed::under(&fx, &policy).assert_unchanged();
    let stricter = policy + r#"@id("more") forbid (principal, action == Action::"read", resource);"#;
    assert_eq!(Replayed::under(&fx, &stricter).groups()[0]["calls"], 4);
}
