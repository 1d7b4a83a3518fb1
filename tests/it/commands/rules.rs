//! Rules on `execute` and `connect`.

use serde_json::json;

use super::{serve, serve_with};
use crate::harness::code::*;
use crate::harness::exec::{User, command};
use crate::harness::http::{Remote, Way};
use crate::harness::{Fixture, Server, assert_mentions, log};

#[test]
fn the_policy_sees_plain_words_as_a_program_and_all_else_as_a_shell() {
    let fx = Fixture::new();
    let mut server = serve_with(
        &fx,
        User::Root,
        r#"forbid(principal, action == Action::"execute", resource);"#,
    );
    let plain = [
        ("git", "git", ""),
        ("  git\tstatus -s\n", "git", "status"),
        (r#"'git' "com"mit -m 'a; $b | c'"#, "git", "commit"),
        (r"g\it a\ b", "git", "a b"),
        ("git show HEAD@{1} a=b", "git", "show"),
    ];
    let shell = "git a; rm x|git a && rm x|git a\nrm x|git a > x|git $A|git \"$(rm x)\"|git `rm x`|git add *|git ~\
                 |A=b git a|cd x|exec git|./git a|/usr/bin/git a|git 'open|git a &|(git a)|git a # b";
    let plain = plain.map(|(line, program, first_arg)| (line, json!([false, program, first_arg])));
    let shell = shell
        .split('|')
        .chain(["git a | cat"])
        .map(|line| (line, json!([true, "sh", "-c"])));
    for (line, expected) in plain.into_iter().chain(shell) {
        server.run(line).refused(DENIED);
        let record = log::of_kind(&fx, "call").pop().unwrap();
        let seen = &record["decisions"].as_array().unwrap().last().unwrap()["resource"];
        assert_eq!(
            json!([seen["shell"], seen["program"], seen["first_arg"]]),
            expected,
            "{line}"
        );
        assert_eq!(seen["line"], line);
    }
}

#[test]
fn the_example_policy_allows_build_tools_and_nothing_around_them() {
    let fx = Fixture::with_files(&[("x", ""), ("git", "#!/bin/sh\nrm x\n")]);
    fx.set_mode("git", 0o755);
    let mut server = serve_with(
        &fx,
        User::Root,
        include_str!("../../../policies/build-tools-only.cedar"),
    );
    assert_mentions(&server.run("git --version").ok(), &["git version"]);
    for line in [
        "rm x",
        "git --version; rm x",
        "sh -c 'rm x'",
        "env git",
        "./git",
        "PATH=. git",
    ] {
        assert_mentions(
            &server.run(line).refused(DENIED).message,
            &["build-tools-only", "Only git, cargo and npm"],
        );
    }
    assert!(fx.has("x"));
    assert!(!server.stderr().contains("bans commands"), "{}", server.stderr());
}

#[test]
fn a_rule_that_bans_by_words_gets_a_warning() {
    let fx = Fixture::new();
    for (effect, condition, warns) in [
        ("forbid", r#"when { resource.program == "rm" }"#, true),
        ("forbid", r#"when { resource.line like "*push*" }"#, true),
        ("permit", r#"unless { resource.first_arg == "push" }"#, true),
        ("permit", r#"when { !["rm"].contains(resource.program) }"#, true),
        ("forbid", r#"when { resource.program != "git" }"#, false),
        ("permit", r#"when { resource.program == "git" }"#, false),
        ("forbid", "when { resource.shell }", false),
    ] {
        let rule = format!(r#"@id("mine") {effect}(principal, action == Action::"execute", resource) {condition};"#);
        let said = serve_with(&fx, User::Root, &rule).stderr();
        assert_eq!(said.contains("rule 'mine' bans commands"), warns, "{rule}: {said}");
    }
}

#[test]
fn a_rule_on_the_working_folder_holds_through_a_link() {
    let fx = Fixture::with_files(&[("quiet/f", "")]);
    fx.link("link", "quiet");
    let rule = r#"forbid(principal, action == Action::"execute", resource) when { resource.path like "/quiet/*" };"#;
    let mut server = serve_with(&fx, User::Root, rule);
    server.run("true").ok();
    for folder in ["quiet", "link"] {
        server
            .execute(&command("true").with("working_dir", folder))
            .refused(DENIED);
    }
}

#[test]
fn asking_for_the_network_needs_connect() {
    let (fx, call) = (Fixture::new(), command("touch ran").with("network", true));
    assert_mentions(
        &serve(&fx).execute(&call).refused(APPROVAL).message,
        &["connect", "network-needs-approval"],
    );
    let never = r#"@id("offline") forbid(principal, action == Action::"connect", resource);"#;
    assert_mentions(
        &serve_with(&fx, User::Root, never)
            .execute(&call)
            .refused(DENIED)
            .message,
        &["offline"],
    );
    assert!(!fx.has("ran"));
    Server::exec(&fx, User::Root, &["--policy", "builtin:allow-all"])
        .execute(&call)
        .ok();
    assert!(fx.has("ran"));
}

#[test]
fn a_caller_without_a_name_runs_nothing() {
    let fx = Fixture::new();
    let token = fx.token("alice");
    let server = Remote::start(&fx, Way::Session, &["--tools", "fs,exec", "--allow-anonymous"]);
    let refusal = server.anyone.connect().call(command("touch stranger")).refused(DENIED);
    assert_mentions(&refusal.message, &["anonymous-runs-nothing", "token"]);
    server.with(&token).connect().call(command("touch alice")).ok();
    assert_eq!(fx.names(), ["alice"]);
}
