//! The guards: they lie on top of every policy, and only a flag drops one.

mod dependencies;
mod inert;
mod inert_policies;
mod secret_files;

use serde_json::json;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, assert_mentions, log, refused_start, utf8};

const ALL: &str = "permit (principal, action, resource);\n";

fn scene() -> Fixture {
    Fixture::with_files(&[(".env", "secret"), ("id_rsa", "key"), ("notes", "open")])
}

#[test]
fn a_policy_that_permits_everything_leaves_the_guards_on() {
    let fx = scene();
    let mut server = Server::exec(&fx, User::Root, &["--policy", &fx.policy(ALL)]);
    assert_eq!(server.content(read("notes")), "open");
    assert_mentions(&server.refused(read(".env"), DENIED).message, &["secret-env-files"]);
    assert_eq!(server.run("cat .env").stdout(), "");
    server.refused(write(".git/hooks/pre-commit", "x"), APPROVAL);
    assert!(!server.stderr().contains("WARN"), "{}", server.stderr());
}

#[test]
fn the_guards_bring_no_permit() {
    let fx = scene();
    let looking = r#"permit (principal, action in [Action::"call", Action::"observe"], resource);"#;
    let mut server = Server::with_flags(&fx, &["--policy", &fx.policy(looking)]);
    server.ok(read("notes"));
    assert_eq!(server.refused(write("notes", "x"), DENIED).reason, "not_permitted");
}

#[test]
fn a_policy_without_a_permit_does_not_start() {
    let fx = scene();
    for rules in [
        "",
        "// To do.",
        r#"forbid (principal, action == Action::"delete", resource);"#,
    ] {
        let said = refused_start(fx.command(&["--policy", &fx.policy(rules)]));
        assert_mentions(&said, &["--policy builtin:default"]);
    }
    let (code, report) = fx.run_for_json(&["doctor", "--json", "--policy", &fx.policy("")]);
    assert_eq!(code, 1);
    assert_mentions(&report.to_string(), &["--policy builtin:default"]);
}

#[test]
fn the_flag_drops_one_guard_and_the_start_and_the_log_say_which() {
    for policy in [None, Some(ALL)] {
        let fx = scene();
        let named = policy.map_or("builtin:default".into(), |rules| fx.policy(rules));
        let flags = [
            "--policy",
            &named,
            "--without-guard",
            "secret-env-files",
            "--without-guard",
            "code-shell",
        ];
        let mut server = Server::with_flags(&fx, &flags);
        assert_eq!(server.content(read(".env")), "secret");
        server.ok(write(".bashrc", "x"));
        server.refused(read("id_rsa"), DENIED);
        assert_mentions(&server.stderr(), &["guards are off: secret-env-files, code-shell"]);
        server.close();
        assert_eq!(
            log::of_kind(&fx, "start")[0]["guards_off"],
            json!(["secret-env-files", "code-shell"])
        );
        let shown = String::from_utf8(fx.run(&["audit", "show"]).stdout).unwrap();
        assert_mentions(&shown, &["guards off: secret-env-files, code-shell"]);
        log::assert_fits_schema(&fx);
    }
}

#[test]
fn a_guard_that_does_not_exist_stops_the_start() {
    let fx = scene();
    let said = refused_start(fx.command(&["--without-guard", "secret-env-file"]));
    assert_mentions(&said, &[r#"did you mean "secret-env-files""#]);
    assert_mentions(
        &refused_start(fx.command(&["--without-guard", "ordinary-work"])),
        &["no guard"],
    );
}

#[test]
fn allow_all_has_no_guards() {
    let fx = scene();
    let mut server = Server::with_flags(&fx, &["--policy", "builtin:allow-all"]);
    assert_eq!(server.content(read(".env")), "secret");
    assert_mentions(&server.stderr(), &["guards are off", "secret-env-files", "code-git"]);
}

#[test]
fn a_rule_with_a_guards_id_adds_to_it_and_the_start_names_the_flag() {
    let fx = scene();
    let own = r#"@id("secret-env-files") forbid (principal, action == Action::"read", resource is Entry)
                 when { resource.name == "notes" };"#;
    let policy = fx.policy(&format!("{ALL}{own}"));
    let mut both = Server::with_flags(&fx, &["--policy", &policy]);
    both.refused(read("notes"), DENIED);
    both.refused(read(".env"), DENIED);
    assert_mentions(&both.stderr(), &["--without-guard secret-env-files"]);

    let mut only_own = Server::with_flags(&fx, &["--policy", &policy, "--without-guard", "secret-env-files"]);
    only_own.refused(read("notes"), DENIED);
    only_own.ok(read(".env"));
}

#[test]
fn every_policy_command_decides_with_the_guards() {
    let fx = scene();
    let mut server = Server::with_flags(&fx, &["--policy", "builtin:allow-all"]);
    server.ok(read(".env"));
    server.close();
    let policy = fx.policy(ALL);
    let case = "version = 1\ncases = [{ action = 'read', path = '.env', expect = 'allow' }]";
    let cases = fx.write(fx.base.join("open.cases.toml"), case);
    let without = ["--without-guard", "secret-env-files"];
    for words in [&["explain", "read", ".env"][..], &["test", &cases], &["replay"]] {
        let words = [&["policy"], words, &["--policy", &policy]].concat();
        assert_eq!(fx.run(&words).status.code(), Some(1), "{words:?}");
        assert_eq!(
            fx.run(&[&words[..], &without].concat()).status.code(),
            Some(0),
            "{words:?}"
        );
    }
    let access = String::from_utf8(fx.run(&["policy", "access", "--policy", &policy]).stdout).unwrap();
    assert_mentions(&access, &[".env  [secret-env-files]"]);
    assert_eq!(fx.run(&["policy", "check", &policy, "--strict"]).status.code(), Some(0));
    assert_eq!(
        fx.run(&["policy", "diff", "builtin:default", &policy]).status.code(),
        Some(0)
    );
}

#[test]
fn files_that_run_unasked_need_approval() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for (path, guard) in [
        (".vscode/tasks.json", "code-editor"),
        ("app/.vscode/launch.json", "code-editor"),
        (".idea/runConfigurations/a.xml", "code-editor"),
        ("team.code-workspace", "code-editor"),
        (".github/workflows/ci.yml", "code-ci"),
        (".gitlab-ci.yml", "code-ci"),
        ("Jenkinsfile", "code-ci"),
        (".pre-commit-config.yaml", "code-hook-managers"),
        ("lefthook.yml", "code-hook-managers"),
        (".devcontainer/devcontainer.json", "code-dev-environment"),
        ("mise.toml", "code-dev-environment"),
        (".claude/hooks/a.sh", "code-agents"),
        (".claude/hooks/node_modules/a/index.js", "code-agents"),
        (".cursor/hooks.json", "code-agents"),
        (".agents/skills/a/SKILL.md", "code-agents"),
        (".config/Code/User/settings.json", "code-editor"),
        (".vite-hooks/pre-commit", "code-hook-managers"),
        (".config/autostart/a.desktop", "code-login"),
        ("config.json", "code-vs-config"),
        (".npmrc", "code-tool-config"),
        ("app/.envrc", "code-tool-config"),
        (".yarnrc.yml", "code-tool-config"),
        (".config/pip/pip.conf", "code-tool-config"),
        (".pypirc", "code-tool-config"),
        (".m2/settings.xml", "code-tool-config"),
        (".terraformrc", "code-tool-config"),
        (".terraform.d/credentials.tfrc.json", "code-tool-config"),
        (".kube/config", "code-tool-config"),
        ("deploy/kubeconfig-prod", "code-tool-config"),
        (".docker/config.json", "code-tool-config"),
        (".config/containers/auth.json", "code-tool-config"),
        (".config/gh/hosts.yml", "code-tool-config"),
        (".cargo/credentials.toml", "code-tool-config"),
        (".netrc", "code-tool-config"),
        ("node_modules/.npmrc", "code-tool-config"),
    ] {
        assert_mentions(&server.refused(write(path, "x"), APPROVAL).message, &[guard]);
    }
    assert_eq!(fx.names(), [""; 0]);
}

#[test]
fn ordinary_work_beside_them_needs_none() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for path in [
        "Makefile",
        "src/user/settings.json",
        "package.json",
        "Dockerfile",
        "CLAUDE.md",
        "src/hooks/use_tasks.js",
        "src/config.json",
        ".vscode/extensions.json",
        ".github/ISSUE_TEMPLATE/bug.md",
        "node_modules/a/.github/workflows/ci.yml",
        "node_modules/a/.travis.yml",
        "node_modules/a/.npmrc",
        ".envrc.example",
        "pkg/kubeconfig/kubeconfig.go",
    ] {
        server.ok(write(path, "x"));
    }
}

#[test]
fn a_vs_config_deep_in_a_root_is_guarded_where_a_start_would_look_for_it() {
    let fx = Fixture::new();
    let mut server = Server::connect(fx.rootless(&["--lock-root", utf8(&fx.base)]));
    assert_mentions(
        &server.refused(write("home/config.json", "{}"), APPROVAL).message,
        &["code-vs-config"],
    );
    server.ok(write("outside/config.json", "{}"));
}

#[test]
fn a_name_that_a_disk_folds_to_a_guarded_one_is_guarded() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for path in [
        ".mcp.j\u{17f}on",
        ".v\u{17f}code/tas\u{212a}s.json",
        ".github/work\u{fb02}ows/a.yml",
    ] {
        server.refused(write(path, "x"), APPROVAL);
    }
    server.refused(write(".\u{df}h/authorized_keys", "x"), DENIED);
}

#[test]
fn a_rule_in_lower_case_holds_though_folding_changes_its_text() {
    let fx = Fixture::with_files(&[("Straße/a", "x"), ("STRASSE/a", "x"), ("weg/a", "x")]);
    let rule = r#"forbid (principal, action == Action::"read", resource) when { resource.folded like "*/straße/*" };"#;
    let mut server = Server::with_flags(&fx, &["--policy", &fx.policy(&format!("{ALL}{rule}"))]);
    server.refused(read("Straße/a"), DENIED);
    server.refused(read("STRASSE/a"), DENIED);
    server.ok(read("weg/a"));
}
