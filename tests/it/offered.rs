//! Which tools an agent is shown, and how it learns that a reload has changed them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Client, Remote, Response, Way};
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, assert_mentions, log};

const ALL: &str = "permit (principal, action, resource);\n";
const NO_DELETING: &str = r#"forbid (principal, action == Action::"delete", resource);"#;
const LIST_CHANGED: &str = "notifications/tools/list_changed";
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// One tool of each kind.
const SAMPLES: [(&str, &str); 10] = [
    ("list", "fs_list_directory"),
    ("read", "fs_read_full_text"),
    ("create", "fs_create_file"),
    ("write", "fs_write_text"),
    ("edit", "fs_file_replace"),
    ("copy", "fs_copy_file"),
    ("move", "fs_move_file"),
    ("delete", "fs_delete_file"),
    ("undo", "fs_undo"),
    ("execute", "execute_command"),
];

fn serve(fx: &Fixture, policy: &str, flags: &[&str]) -> Server {
    Server::with_flags(fx, &[&["--policy", &fx.policy(policy)], flags].concat())
}

/// The kinds of tool that `bot`, of the group `staff`, is not shown.
fn hidden(policy: &str) -> String {
    let fx = Fixture::new();
    let mut server = serve(
        &fx,
        policy,
        &["--tools", "fs,exec", "--agent", "bot", "--group", "staff"],
    );
    let shown = server.catalog().names();
    let hidden = SAMPLES.iter().filter(|(_, tool)| !shown.contains(tool));
    Vec::from_iter(hidden.map(|(kind, _)| *kind)).join(" ")
}

#[test]
fn a_tool_is_hidden_if_an_action_that_it_needs_is_always_forbidden() {
    for (action, expected) in [
        ("change", "create write edit copy move delete undo"),
        ("create", "create"),
        ("write", "edit"),
        ("delete", "move delete"),
        ("read", "read edit copy"),
        ("execute", "execute"),
        ("connect", ""),
        ("reveal", ""),
        ("list", "list read create write edit copy move delete undo execute"),
    ] {
        let rule = format!(r#"forbid (principal, action in Action::"{action}", resource);"#);
        assert_eq!(hidden(&format!("{ALL}{rule}")), expected, "{action}");
    }
}

#[test]
fn a_condition_hides_a_tool_only_if_the_caller_settles_it() {
    let no_way = [
        r#"principal == Agent::"bot""#,
        r#"principal in [Group::"staff", Group::"guests"] && resource is Command"#,
        r#"!(principal in Group::"admins")"#,
        r#"context.transport == "stdio" || !context.approved"#,
        r#"if context.approved then principal in Group::"staff" else true"#,
    ];
    let some_way = [
        r#"principal == Agent::"other""#,
        r#"context.transport like "ht*""#,
        "!context.approved",
        r#"resource.program != "git""#,
        r#"principal in Group::"staff" && resource.path != "/build/""#,
        r#"resource != Command::"ls""#,
        r#"context.time < datetime("2999-01-01")"#,
        "!(context has ip)",
        r#"!(Command::"ls" has line)"#,
    ];
    for (conditions, expected) in [(&no_way[..], "execute"), (&some_way[..], "")] {
        for condition in conditions {
            let scope = r#"(principal, action == Action::"execute", resource)"#;
            let others = r#"permit (principal, action, resource) unless { action == Action::"execute" };"#;
            let forbidding = format!("{ALL}forbid {scope} when {{ {condition} }};");
            let not_permitting = format!("{others}permit {scope} unless {{ {condition} }};");
            for policy in [forbidding, not_permitting] {
                assert_eq!(hidden(&policy), expected, "{policy}");
            }
        }
    }
}

#[test]
fn an_agent_that_may_only_look_is_shown_exactly_the_read_only_tools_of_each_set() {
    let looking = r#"permit (principal, action in [Action::"call", Action::"observe"], resource);"#;
    let fx = Fixture::new();
    for set in ["fs", "reference", "markdown", "vs"] {
        let flags = ["--tools", set, "--allow-write"];
        let flags = &flags[..if set == "vs" { 3 } else { 2 }];
        let all = serve(&fx, ALL, flags).catalog().tools.clone();
        let read_only = all.iter().filter(|tool| tool["annotations"]["readOnlyHint"] == true);
        let expected: BTreeSet<_> = read_only.map(|tool| tool["name"].as_str().unwrap()).collect();
        assert_eq!(
            serve(&fx, looking, flags).catalog().names(),
            Vec::from_iter(expected),
            "{set}"
        );
    }
}

#[test]
fn a_hidden_tool_is_still_refused_by_its_rule() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let mut server = serve(&fx, &format!(r#"{ALL}@id("keep") {NO_DELETING}"#), &[]);
    assert_mentions(&server.refused(delete("f"), DENIED).message, &["keep"]);
}

/// Puts `ALL` and `rules` in force.
fn reload(fx: &Fixture, rules: &str) {
    let reloads = || log::text(fx).matches(r#""outcome":"applied""#).count();
    let before = reloads();
    // A file that is rewritten in place could be read while it is empty.
    let draft = fx.write(fx.base.join("draft"), format!("{ALL}{rules}"));
    std::fs::rename(draft, fx.base.join("policy.cedar")).unwrap();
    wait_until(|| reloads() > before);
}

const SAME_TOOLS: &str = r#"forbid (principal, action, resource is Entry) when { resource.name == "a" };"#;

#[test]
fn on_stdio_each_reload_that_changes_the_tools_is_announced_once() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let fx = Fixture::new();
        let mut server = Server::spawn(fx.command(&["--policy", &fx.policy(ALL)]));
        assert_eq!(
            server.initialize(revision)["capabilities"]["tools"]["listChanged"],
            true
        );
        reload(&fx, SAME_TOOLS);
        for (rules, may_delete) in [(NO_DELETING, false), ("", true)] {
            reload(&fx, rules);
            server.wait_for(|message| message["method"] == LIST_CHANGED);
            let listed = server.result("tools/list", json!({})).to_string();
            assert_eq!(listed.contains(r#""name":"fs_delete_file""#), may_delete);
        }
        assert_eq!(server.close(), [Value::Null; 0]);
    }
}

fn modern(mut params: Value) -> Value {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    params
}

#[test]
fn on_stdio_without_a_handshake_only_a_subscription_is_told() {
    let fx = Fixture::new();
    let mut server = Server::spawn(fx.command(&["--policy", &fx.policy(ALL), "--max-calls", "1"]));
    let mut subscribe = |asked: Value, granted: Value| {
        let id = server.send("subscriptions/listen", modern(json!({"notifications": asked})));
        let first = server.wait_for(|message| message["params"]["_meta"][SUBSCRIPTION_ID] == id);
        assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
        assert_eq!(first["params"]["notifications"], granted);
        id
    };
    let tools = json!({"toolsListChanged": true});
    let kept = subscribe(
        json!({"toolsListChanged": true, "promptsListChanged": true}),
        tools.clone(),
    );
    let cancelled = subscribe(tools.clone(), tools.clone());
    for _ in 2..16 {
        subscribe(json!({"resourcesListChanged": true}), json!({}));
    }
    let refused = server.request("subscriptions/listen", modern(json!({"notifications": tools})));
    assert_mentions(&refused["error"].to_string(), &["16 subscriptions"]);
    server.notify("notifications/cancelled", json!({"requestId": cancelled}));
    let discovered = server.result("server/discover", modern(json!({})));
    assert_eq!(discovered["capabilities"]["tools"]["listChanged"], true);

    reload(&fx, NO_DELETING);
    let told = server.wait_for(|message| message["method"] == LIST_CHANGED);
    assert_eq!(told["params"]["_meta"][SUBSCRIPTION_ID], kept);
    assert_eq!(server.close(), [Value::Null; 0]);
}

fn listen(client: &mut Client, way: Way) -> Response {
    if way != Way::Modern {
        return client.stream();
    }
    let params = json!({"notifications": {"toolsListChanged": true}});
    let mut stream = client.post("subscriptions/listen", params).send().expect(200);
    assert_eq!(
        stream.message().unwrap()["method"],
        "notifications/subscriptions/acknowledged"
    );
    stream
}

#[test]
fn over_http_only_the_agents_whose_tools_changed_are_told() {
    for way in [Way::Session, Way::Modern, Way::Sse] {
        let fx = Fixture::new();
        let tokens = ["alice", "bob"].map(|name| fx.token(name));
        let mut server = Remote::start(&fx, way, &["--policy", &fx.policy(ALL), "--drain-timeout", "3600"]);
        let [mut alice, mut bob] = tokens.map(|token| listen(&mut server.with(&token).connect(), way));
        for rules in [
            r#"forbid (principal == Agent::"alice", action == Action::"delete", resource);"#,
            "",
        ] {
            reload(&fx, rules);
            assert_eq!(alice.message().unwrap()["method"], LIST_CHANGED, "{way:?}");
        }
        fx.tokens(&["revoke", "alice"]);
        assert_eq!(alice.message(), None);
        // An open stream does not hold up the shutdown.
        server.terminate();
        assert_eq!(bob.message(), None, "{way:?}");
        server.assert_exits_cleanly();
    }
}

#[test]
fn a_session_that_had_no_stream_during_the_reload_is_told_when_it_opens_one() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Session, &["--policy", &fx.policy(ALL)]);
    let mut client = server.anyone.connect();
    reload(&fx, NO_DELETING);
    assert_eq!(client.stream().message().unwrap()["method"], LIST_CHANGED);
}

#[test]
fn a_stateless_server_promises_notifications_only_to_clients_that_can_subscribe() {
    let fx = Fixture::new();
    let server = Remote::start(&fx, Way::Modern, &["--stateless", "--max-sessions-per-agent", "1"]);
    let hello = server.anyone.knock().send().message().unwrap();
    assert_eq!(hello["result"]["capabilities"]["tools"], json!({}));
    let mut client = server.anyone.connect();
    assert_eq!(
        client.result("server/discover", json!({}))["capabilities"]["tools"]["listChanged"],
        true
    );

    let _streams = [(); 2].map(|()| listen(&mut client, Way::Modern));
    let third = client.post("subscriptions/listen", json!({"notifications": {}}));
    third.send().refused(429, "streams open");
}

#[test]
fn no_tool_that_changes_files_is_shown_if_every_root_is_read_only() {
    let fx = Fixture::with_files(&[("docs/f", "")]);
    let shows_write = |flags: &[&str]| {
        let mut server = Server::connect(fx.rootless(flags));
        let tools = &server.catalog().tools;
        assert!(tools.iter().any(|tool| tool["name"] == "read_text_file"));
        tools.iter().any(|tool| tool["name"] == "write_file")
    };
    assert!(!shows_write(&["--read-only-dir", &fx.abs("docs")]));
    assert!(shows_write(&[&fx.abs(""), "--read-only-dir", &fx.abs("docs")]));
}
