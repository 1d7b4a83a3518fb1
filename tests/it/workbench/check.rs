//! `fsgate policy check`, and the same warnings from a server.

use serde_json::{Value, json};

use super::{REPOSITORY, policy, rootless};
use crate::harness::wait::eventually;
use crate::harness::{Fixture, Server, assert_mentions, call, code};

fn findings(fx: &Fixture, words: &[&str], status: i32) -> Vec<Value> {
    policy(fx, &[&["check", "--json"], words].concat(), status).json()["findings"]
        .as_array()
        .unwrap()
        .clone()
}

fn codes(findings: &[Value]) -> Vec<&str> {
    findings
        .iter()
        .map(|finding| finding["code"].as_str().unwrap())
        .collect()
}

fn forbid(condition: &str) -> String {
    format!("forbid (principal, action in Action::\"change\", resource is Entry) when {{ {condition} }};\n")
}

#[test]
fn each_error_in_each_file_has_its_place_and_a_suggestion() {
    let fx = Fixture::new();
    fx.write(
        "../a.cedar",
        format!(
            "// é\n{}{}",
            forbid(r#""é" == resource.pth"#),
            forbid("context.aproved")
        ),
    );
    fx.write(
        "../b.cedar",
        "permit (principal, action, resource)\npermit (principal, action, resource);",
    );
    fx.write("../c.cedar", "\n\npermit (principal == ?principal, action, resource);");
    fx.write(
        "../d.cedar",
        r#"forbid (principal, action, resource) when { resource.name == "x" };"#,
    );
    let found = findings(&fx, &["a.cedar", "b.cedar", "c.cedar", "--policy", "d.cedar"], 1);
    let places: Vec<Value> = found
        .iter()
        .map(|found| json!([found["file"], found["line"], found["column"], found["code"]]))
        .collect();
    let expected = json!([
        ["d.cedar", 1, 45, "schema"],
        ["a.cedar", 2, 81, "schema"],
        ["a.cedar", 3, 74, "schema"],
        ["b.cedar", 2, 8, "syntax"],
        ["c.cedar", 3, 1, "template"],
    ]);
    assert_eq!(json!(places), expected);
    for (found, hint) in found
        .iter()
        .zip(["resource is Entry", "`path`", "`approved`", "`;`", "write"])
    {
        assert_eq!(found["severity"], "error");
        assert_mentions(found["suggestion"].as_str().unwrap(), &[hint]);
    }
    let said = policy(&fx, &["check", "a.cedar"], 1).out;
    assert_mentions(
        &said,
        &[
            "a.cedar:2:81",
            "resource.pth",
            "^^^^^^^^^^^^",
            "did you mean `path`?",
            "invalid, 2 errors",
        ],
    );
}

#[test]
fn habits_from_other_languages_get_a_suggestion() {
    let fx = Fixture::new();
    let habits = [
        ("# a comment", "//"),
        ("forbid (principal == Agent::“a”, action, resource);", "straight"),
        ("forbid (principal, action, resource is File);", "Entry"),
        (
            "permit (principal, action, resource)\n@id(\"a\") forbid (principal, action, resource);",
            "`;`",
        ),
    ];
    for (text, hint) in habits {
        assert_mentions(
            findings(&fx, &[&fx.policy(text)], 1)[0]["suggestion"].as_str().unwrap(),
            &[hint],
        );
    }
}

#[test]
fn a_rule_too_deep_for_the_stack_is_refused_and_one_within_the_limit_loads() {
    let fx = Fixture::new();
    let chain = |count| {
        fx.policy(&forbid(
            &Vec::from_iter((0..count).map(|n| format!("resource.name == \"{n}\""))).join(" || "),
        ))
    };
    assert_mentions(
        &policy(&fx, &["check", &chain(5000)], 1).out,
        &["limit of 256", "split the rule"],
    );
    let mut server = Server::with_flags(&fx, &["--policy", "builtin:default", "--policy", &chain(1)]);
    chain(240);
    eventually("the reload", || {
        server.stderr().contains("reloaded the policy").then_some(())
    });
    server.ok(call::write("240", "x"));
    assert_eq!(
        server.refused(call::write("239", "x"), code::DENIED).reason,
        "forbidden"
    );
}

#[test]
fn a_policy_that_cannot_be_read_is_no_answer() {
    let fx = Fixture::new();
    fx.write("../latin.cedar", b"// \xe9");
    for (name, cause) in [
        ("missing.cedar", "missing.cedar"),
        ("latin.cedar", "UTF-8"),
        ("root", "no .cedar file"),
    ] {
        assert_mentions(&policy(&fx, &["check", name], 2).err, &[cause]);
    }
}

/// A condition, the warning that it draws, and part of the suggestion.
const MISTAKES: [(&str, &str, &str); 26] = [
    (r#"resource.path like "/src*""#, "open-prefix", r#""/src/*""#),
    (r#"resource.folded like "*/.git*""#, "open-prefix", r#""*/.git/*""#),
    (r#"resource.path like "src/*""#, "leading-slash", r#""/src/*""#),
    (r#"resource.path == "./a.txt""#, "leading-slash", r#""/a.txt""#),
    (r#"resource.absolute like "~/notes/*""#, "leading-slash", "whole path"),
    (r#"resource.path == "/payroll""#, "final-slash", r#""/payroll/*""#),
    (
        r#"resource.folded like "*/node_modules""#,
        "final-slash",
        r#""*/node_modules/*""#,
    ),
    (
        r#"resource.kind == "directory" && resource.path == "/Payroll""#,
        "final-slash",
        r#""/Payroll/*""#,
    ),
    (r#"resource.root == "/srv/app/""#, "final-slash", r#""/srv/app""#),
    (r#"resource.path == "/payroll/""#, "folder-only", r#""/payroll/*""#),
    (
        r#"resource in Entry::"/srv/app/payroll/""#,
        "folder-only",
        r#""/srv/app/payroll/*""#,
    ),
    (
        r#"resource.folded like "*/README.md""#,
        "upper-case",
        r#""*/readme.md""#,
    ),
    (r#""PDF" == resource.extension"#, "upper-case", r#""pdf""#),
    (
        r#"["md", ".txt"].contains(resource.extension)"#,
        "extension-dot",
        r#""txt""#,
    ),
    (r#"resource.extension != "tar.gz""#, "extension-dot", r#""gz""#),
    (r#"resource.name == "docs/a.md""#, "name-slash", "`path`"),
    (r#"resource.path like "/src/**/*.rs""#, "glob", "one *"),
    (r#"resource.name like "file?.txt""#, "glob", "only wildcard"),
    (r#"resource.name like "*.{js,ts}""#, "glob", "||"),
    (r#"resource.path == "/src/*""#, "glob", "`like`"),
    (r#"resource.kind == "dir""#, "unknown-kind", r#""directory""#),
    (r#"resource.kind == "File""#, "unknown-kind", r#"did you mean "file""#),
    (
        r#"context.transport == "https""#,
        "unknown-transport",
        r#"did you mean "http""#,
    ),
    (
        r#"["stdio", "tcp"].contains(context.transport)"#,
        "unknown-transport",
        r#""sse""#,
    ),
    (
        r#"if context.approved then resource.path like "/a*" else false"#,
        "open-prefix",
        r#""/a/*""#,
    ),
    ("false", "cedar", ""),
];

#[test]
fn each_likely_mistake_is_warned_of_by_check_and_by_the_server() {
    let fx = Fixture::new();
    let rules = fx.policy(&MISTAKES.map(|(condition, ..)| forbid(condition)).concat());
    let flags = ["--policy", "builtin:default", "--policy", &rules];
    let (found, logged) = (findings(&fx, &flags, 0), Server::with_flags(&fx, &flags).stderr());
    assert_eq!(codes(&found), MISTAKES.map(|(_, code, _)| code));
    for (line, (found, (condition, _, hint))) in (1..).zip(found.iter().zip(MISTAKES)) {
        assert_eq!(
            json!([found["severity"], found["line"]]),
            json!(["warning", line]),
            "{condition}"
        );
        assert_mentions(found["suggestion"].as_str().unwrap_or_default(), &[hint]);
        let marked = forbid(condition)
            .chars()
            .nth(found["column"].as_u64().unwrap() as usize - 1);
        assert_eq!(
            marked,
            Some(if condition == "false" { 'f' } else { '"' }),
            "{condition}"
        );
        assert_mentions(
            &logged,
            &[&format!(
                "{rules}:{line}:{}: {}",
                found["column"],
                found["message"].as_str().unwrap()
            )],
        );
    }
    assert_eq!(findings(&fx, &[&flags[..], &["--strict"]].concat(), 1), found);
}

#[test]
fn what_only_resembles_a_mistake_draws_no_warning() {
    let fx = Fixture::new();
    let fine = [
        r#"resource.path like "/src/*""#,
        r#"resource.path like "*/.env*" || resource.path like "/config.json*" || resource.path like "/test_*""#,
        r#"resource.path == "/Makefile" || resource.path == "/README.md" || resource.folded like "*/makefile""#,
        r#"resource.kind == "file" && resource.path == "/configure""#,
        r#"resource.path like "/pages/[id]/*" && resource.name like "secret*" && resource.extension == """#,
        r#"resource.root == "/" || resource.root like "/srv/*" || resource.kind like "sym*""#,
        r#"resource.path == "/teams/" || resource.path like "/teams/a/*""#,
    ];
    let others = r#"
        forbid (principal, action, resource is Entry) when { resource.path == "/payroll/" };
        forbid (principal, action, resource == Tool::"read_my-notes_markdown_file");
        forbid (principal, action == Action::"execute", resource) unless { resource.path == "/" && resource.line like "ls ?*" };
        @intended("upper-case, open-prefix")
        forbid (principal, action, resource is Entry) when { resource.path like "/tmp*" };"#;
    let rules = fx.policy(&(fine.map(forbid).concat() + others));
    assert_eq!(
        findings(&fx, &["--strict", "builtin:default", &rules, "--read-only"], 0),
        [] as [Value; 0]
    );
}

#[test]
fn a_policy_with_a_gap_is_warned_of_by_check_and_by_the_server() {
    let fx = Fixture::new();
    let call = "permit (principal, action == Action::\"call\", resource);\n";
    let list = "permit (principal, action == Action::\"list\", resource);\n";
    let team = r#"permit (principal in Group::"a", action in Action::"observe", resource is Entry) when { resource.path like "/teams/a/*" };"#;
    assert_eq!(
        codes(&findings(&fx, &[&fx.policy("// later")], 0)),
        ["empty", "no-permit"]
    );
    let cases: [(String, &[&str], &str); 8] = [
        (list.into(), &["no-call"], "`call`"),
        (
            format!("{list}permit (principal, action, resource) when {{ resource is Command }};"),
            &["no-call"],
            "`call`",
        ),
        (
            format!("{call}permit (principal, action == Action::\"read\", resource);"),
            &["no-list"],
            "observe",
        ),
        (
            "permit (principal, action, resource);".into(),
            &["env-readable"],
            ".env readable",
        ),
        (format!("{call}{team}"), &["env-readable"], "root/teams/a"),
        (
            format!("{call}{list}forbid (principal, action, resource == Tool::\"fs_delete_fiel\");"),
            &["unknown-tool"],
            "\"fs_delete_file\"",
        ),
        (
            format!("@id(\"a\") {call}@id(\"a\") {list}"),
            &["duplicate-id"],
            "policy.cedar:1",
        ),
        (
            format!(
                "{call}{list}forbid (principal, action, resource is Command) when {{ resource.program == \"rm\" }};"
            ),
            &["command-ban"],
            "env rm",
        ),
    ];
    for (text, expected, hint) in cases {
        let rules = fx.policy(&text);
        let found = findings(&fx, &[&rules, "--without-guard", "secret-env-files"], 0);
        let logged = Server::with_flags(&fx, &["--policy", &rules, "--without-guard", "secret-env-files"]).stderr();
        assert_eq!(codes(&found), expected, "{text}");
        assert_mentions(&logged, &[hint]);
        found
            .iter()
            .for_each(|found| assert_mentions(&logged, &[found["message"].as_str().unwrap()]));
    }
}

#[test]
fn shipped_policies_draw_no_warning_but_that_allow_all_opens_secrets() {
    let fx = Fixture::new();
    let mut checked = 0;
    for entry in std::fs::read_dir(format!("{REPOSITORY}/policies")).unwrap() {
        let file = entry.unwrap().path().display().to_string();
        // As a file, the default would be a copy of the guards.
        if file.ends_with(".cedar") && !file.ends_with("/default.cedar") {
            let said = rootless(&fx, &["check", "--strict", "builtin:default", &file], 0);
            assert_mentions(&said.out, &["valid, 0 warnings"]);
            checked += 1;
        }
    }
    assert!(checked >= 7);
    assert_eq!(codes(&findings(&fx, &["builtin:allow-all"], 0)), ["env-readable"]);
}

#[test]
fn a_root_among_dependencies_is_told_why_its_env_files_are_open() {
    let fx = Fixture::new();
    let root = fx.base.join("node_modules/app");
    std::fs::create_dir_all(&root).unwrap();
    let said = rootless(
        &fx,
        &["check", "builtin:default", "--lock-root", root.to_str().unwrap()],
        0,
    );
    assert_mentions(&said.out, &[".env readable", "folder of dependencies"]);
}

#[test]
fn a_file_saved_on_windows_gives_the_same_findings() {
    let fx = Fixture::new();
    let text = format!(
        "// {}{}",
        forbid(r#"resource.path like "/a*""#),
        forbid("\n\tresource.path like \"/a*\"\n")
    );
    let clean = findings(&fx, &["builtin:default", &fx.policy(&text)], 0);
    assert_eq!(json!([clean[0]["line"], clean[0]["column"]]), json!([3, 21]));
    let rules = fx.policy(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert_eq!(findings(&fx, &["builtin:default", &rules], 0), clean);
    assert!(!policy(&fx, &["check", &rules], 0).out.contains("\\u00"));
}
