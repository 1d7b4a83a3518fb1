//! `fsgate policy diff`, with the real cvc5.

mod connections;
mod oracle;
mod process;

use serde_json::{Value, json};

use crate::harness::call::read;
use crate::harness::code::DENIED;
use crate::harness::{Fixture, Server, assert_mentions};

const DEFAULT: &str = include_str!("../../policies/default.cedar");
const ALL: &str = "permit (principal, action, resource);";
const READS: [&str; 2] = ["read", "reveal"];
const CHANGES: [&str; 3] = ["create", "write", "delete"];

struct Diff {
    code: i32,
    json: Value,
}

impl Diff {
    fn run(fx: &Fixture, words: &[&str]) -> Self {
        let (code, json) = fx.run_for_json(&[&["policy", "diff", "--json"], words].concat());
        Self { code, json }
    }

    fn in_fixture(fx: &Fixture, old: &str, new: &str) -> Self {
        let files = [fx.write("../old.cedar", old), fx.write("../new.cedar", new)];
        Self::run(fx, &without_guards(&[&files[0], &files[1]]))
    }

    /// Also requires that nothing is undecided, and that the exit code fits.
    #[track_caller]
    fn of(old: &str, new: &str) -> Self {
        let diff = Self::in_fixture(&Fixture::new(), old, new);
        assert!(!diff.json.to_string().contains("undecided"), "{:#}", diff.json);
        assert_eq!(diff.code, i32::from(!diff.wider().is_empty()), "{:#}", diff.json);
        diff
    }

    fn rows(&self) -> impl Iterator<Item = &Value> {
        self.json["actions"].as_array().unwrap().iter()
    }

    fn actions(&self, direction: &str, answer: &str) -> Vec<&str> {
        self.rows()
            .filter(|row| row[direction]["answer"] == answer)
            .map(|row| row["action"].as_str().unwrap())
            .collect()
    }

    fn wider(&self) -> Vec<&str> {
        self.actions("wider", "yes")
    }

    fn narrower(&self) -> Vec<&str> {
        self.actions("narrower", "yes")
    }

    #[track_caller]
    fn assert_moves(&self, wider: &[&str], narrower: &[&str]) {
        assert_eq!(
            (&self.wider()[..], &self.narrower()[..]),
            (wider, narrower),
            "{:#}",
            self.json
        );
    }

    fn example(&self, action: &str, direction: &str) -> &Value {
        &self.rows().find(|row| row["action"] == action).unwrap()[direction]["example"]
    }

    fn verdicts(&self, action: &str, direction: &str) -> [&str; 2] {
        ["old", "new"].map(|side| self.example(action, direction)[side]["verdict"].as_str().unwrap())
    }
}

/// `words`, and the flags that leave a policy's own rules alone in force.
fn without_guards<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let ids = DEFAULT
        .lines()
        .filter_map(|line| line.strip_prefix("@id(\"")?.strip_suffix("\")"));
    let flags = ids
        .filter(|id| *id != "ordinary-work")
        .flat_map(|id| ["--without-guard", id]);
    words.iter().copied().chain(flags).collect()
}

fn edited(from: &str, to: &str) -> String {
    assert!(DEFAULT.contains(from), "{from}");
    DEFAULT.replacen(from, to, 1)
}

fn forbidding(action: &str, condition: &str) -> String {
    format!("{ALL} @id(\"no\") forbid (principal, action == Action::\"{action}\", resource) when {{ {condition} }};")
}

#[test]
fn a_dropped_secret_pattern_gives_a_path_that_a_real_server_newly_serves() {
    let fx = Fixture::new();
    let diff = Diff::in_fixture(&fx, DEFAULT, &edited("  resource.folded like \"*/.netrc\" ||\n", ""));
    assert_eq!((diff.code, &diff.json["result"]), (1, &json!("wider")));
    diff.assert_moves(&["read", "write", "delete", "reveal"], &[]);
    let example = diff.example("read", "wider");
    assert_eq!(
        example["resource"],
        json!({"type": "Entry", "root": fx.root, "path": "/.netrc", "kind": "file", "secret": true})
    );
    assert_eq!(example["old"]["rules"], json!(["secret-credentials"]));

    fx.write(".netrc", "text");
    Server::with_flags(&fx, &without_guards(&["--policy", "old.cedar"])).refused(read(".netrc"), DENIED);
    assert_eq!(
        Server::with_flags(&fx, &without_guards(&["--policy", "new.cedar"])).content(read(".netrc")),
        "text"
    );
    // The guard of the same name holds what the copy lets go.
    assert_eq!(Diff::run(&fx, &["old.cedar", "new.cedar"]).code, 0);

    let words = without_guards(&["policy", "diff", "old.cedar", "new.cedar"]);
    let said = String::from_utf8(fx.run(&words).stdout).unwrap();
    assert_mentions(
        &said,
        &["list     same", "/.netrc", "deny: rule 'secret-credentials'", "WIDER"],
    );
}

#[test]
fn ordinary_edits_of_the_default_policy_are_decided() {
    Diff::of(DEFAULT, &format!("// A comment.\n{DEFAULT}")).assert_moves(&[], &[]);
    let locks =
        r#"forbid (principal, action in Action::"change", resource is Entry) when { resource.extension == "lock" };"#;
    Diff::of(DEFAULT, &format!("{DEFAULT}{locks}")).assert_moves(&[], &CHANGES);
    // Other patterns cover these two already.
    let covered = edited(
        "like \"*/.envrc\"",
        "like \"*/.envrc\" || resource.name == \".env.local\"",
    );
    Diff::of(DEFAULT, &covered).assert_moves(&[], &[]);
    let permit = r#"permit (principal in Group::"admins", action, resource);"#;
    Diff::of(DEFAULT, &format!("{DEFAULT}{permit}")).assert_moves(&[], &[]);

    let exempt = edited(
        "resource.folded like \"*/.ssh/*.pub\"",
        "principal in Group::\"ops\" || resource.folded like \"*/.ssh/*.pub\"",
    );
    let diff = Diff::of(DEFAULT, &exempt);
    diff.assert_moves(&["read", "create", "write", "delete", "reveal"], &[]);
    assert_eq!(diff.example("write", "wider")["groups"], json!(["ops"]));
}

#[test]
fn a_rule_with_hundreds_of_patterns_is_decided() {
    let patterns = |count| {
        (0..count)
            .map(|n| format!("resource.name == \"f{n}\""))
            .collect::<Vec<_>>()
            .join(" || ")
    };
    let diff = Diff::of(&forbidding("read", &patterns(240)), &forbidding("read", &patterns(239)));
    assert_eq!(diff.example("read", "wider")["resource"]["path"], "/f239");
}

#[test]
fn approval_lies_between_deny_and_allow() {
    let (denies, asks) = (forbidding("delete", "true"), forbidding("delete", "!context.approved"));
    assert_eq!(
        Diff::of(&denies, &asks).verdicts("delete", "wider"),
        ["deny", "approval"]
    );
    assert_eq!(Diff::of(&asks, ALL).verdicts("delete", "wider"), ["approval", "allow"]);
    assert_eq!(
        Diff::of(ALL, &asks).verdicts("delete", "narrower"),
        ["allow", "approval"]
    );
    // What is allowed outright is never asked about.
    Diff::of(ALL, &forbidding("delete", "context.approved")).assert_moves(&[], &[]);
}

#[test]
fn a_rule_that_fails_to_evaluate_denies() {
    let overflows = r#"permit (principal, action == Action::"read", resource)
        when { (if resource.name == "big" then 9223372036854775807 else 0) + 1 > 5 };"#;
    let fails = r#"permit (principal, action == Action::"read", resource)
        when { resource.name == "big" && 9223372036854775807 + 1 > 5 };"#;
    let diff = Diff::of(&format!("{ALL}{fails}"), ALL);
    diff.assert_moves(&READS, &[]);
    assert_eq!(diff.example("read", "wider")["old"]["errored"], true);
    assert_ne!(
        Diff::in_fixture(&Fixture::new(), &format!("{ALL}{overflows}"), ALL).code,
        0
    );
}

#[test]
fn list_and_the_folders_above_count() {
    let below = [
        "list", "read", "create", "write", "delete", "execute", "connect", "reveal",
    ];
    let (folder, tree) = (
        forbidding("list", r#"resource.path == "/hr/""#),
        forbidding("list", r#"resource.path like "/hr/*""#),
    );
    let diff = Diff::of(&folder, ALL);
    diff.assert_moves(&below, &[]);
    assert_eq!(diff.example("read", "wider")["old"]["action"], "list");
    Diff::of(&tree, &folder).assert_moves(&[], &[]);
    // A hidden file cannot be read in any case.
    let unreadable = format!(
        r#"{tree} forbid (principal, action == Action::"read", resource) when {{ resource.path like "/hr/a*" }};"#
    );
    Diff::of(&unreadable, &tree).assert_moves(&[], &[]);

    // No single decision changes here, but the path through /teams/ opens.
    let team = r#"permit (principal, action, resource is Entry) when { resource.path like "/teams/a/*" };"#;
    let closed =
        format!(r#"{team} forbid (principal, action, resource is Entry) when {{ resource.path == "/teams/" }};"#);
    let diff = Diff::of(&closed, team);
    diff.assert_moves(&["list", "read", "create", "write", "delete", "reveal"], &[]);
    assert_eq!(diff.example("write", "wider")["old"]["resource"]["path"], "/teams/");
}

#[test]
fn the_attributes_of_an_entry_follow_from_its_path() {
    let reads = |old: &str, new: &str| Diff::of(&forbidding("read", old), &forbidding("read", new));
    let by_path = r#"resource.path like "*/id" && resource.kind != "directory""#;
    reads(r#"resource.name == "id" && resource.kind != "directory""#, by_path).assert_moves(&[], &[]);
    reads(r#"resource.extension == "pem""#, r#"resource.folded like "*.pem""#).assert_moves(&[], &READS);
    reads(
        r#"resource.root == "/a" && resource.path == "/b""#,
        r#"resource == Entry::"/a/b""#,
    )
    .assert_moves(&[], &READS);
    reads(r#"resource.extension == "PEM" || resource.path like "a*""#, "false").assert_moves(&[], &[]);

    let diff = reads(r#"resource.folded like "*.md""#, r#"resource.name like "*.md""#);
    assert!(
        diff.example("read", "wider")["resource"]["path"]
            .as_str()
            .unwrap()
            .contains(char::is_uppercase)
    );
    // Folding merges the accent with the e.
    let diff = reads(r#"resource.path like "/safe*""#, r#"resource.folded like "*/safe*""#);
    assert_eq!(diff.example("read", "wider")["resource"]["path"], "/safe\u{300}");
    let diff = reads(r#"resource.path like "/Büro/*""#, r#"resource.path like "/Büro/alt/*""#);
    diff.assert_moves(&READS, &[]);
}

#[test]
fn examples_name_a_secret_and_a_command_where_they_take_one() {
    let fx = Fixture::new();
    let closed = forbidding("read", "resource.secret");
    let usable = forbidding("read", "resource.secret && !context.for_command");
    let diff = Diff::in_fixture(&fx, &closed, &usable);
    diff.assert_moves(&["read"], &[]);
    let example = diff.example("read", "wider");
    assert_eq!([&example["resource"]["secret"], &example["for_command"]], [true, true]);
    let said = fx
        .run(&without_guards(&["policy", "diff", "old.cedar", "new.cedar"]))
        .stdout;
    assert_mentions(
        &String::from_utf8(said).unwrap(),
        &["which holds a secret", "for a command"],
    );

    Diff::of(ALL, &forbidding("reveal", "true")).assert_moves(&[], &["reveal"]);
    // No request is like any of these.
    for (action, condition) in [
        ("create", "resource.secret"),
        ("list", r#"resource.secret && resource.kind != "file""#),
        ("reveal", "context.for_command"),
    ] {
        Diff::of(&forbidding(action, condition), ALL).assert_moves(&[], &[]);
    }
}

#[test]
fn the_words_of_a_command_follow_from_its_line() {
    let runs = |old: &str, new: &str| {
        Diff::of(
            &forbidding("execute", &format!("!({old})")),
            &forbidding("execute", &format!("!({new})")),
        )
    };
    let both = ["execute", "connect"];
    let diff = runs(
        r#"["git"].contains(resource.program)"#,
        r#"["git", "npm"].contains(resource.program)"#,
    );
    diff.assert_moves(&both, &[]);
    assert_eq!(diff.example("execute", "wider")["resource"]["line"], "npm");
    let words = r#"resource.program == "cargo" && resource.first_arg == "test""#;
    runs(words, r#"resource.line == "cargo test""#).assert_moves(&[], &both);
    runs(words, r#"!resource.shell && resource.line like "cargo test *""#).assert_moves(&[], &both);
    runs(words, &format!("{words} && !resource.shell")).assert_moves(&[], &[]);
    let diff = runs(words, r#"resource.line like "cargo test *""#);
    assert_eq!(diff.example("execute", "wider")["resource"]["shell"], true);
}

#[test]
fn examples_name_the_caller_that_it_takes() {
    let example = |old: &str, new: &str| {
        Diff::of(&forbidding("call", old), &forbidding("call", new))
            .example("call", "wider")
            .clone()
    };
    let from = |range| format!(r#"!(context has ip && context.ip.isInRange(ip("{range}")))"#);
    let (near, far) = (from("10.1.0.0/16"), from("10.0.0.0/8"));
    let remote = example(&near, &far);
    let peer = remote["peer"].as_str().unwrap();
    assert!(
        remote["transport"] == "http" && peer.starts_with("10.") && !peer.starts_with("10.1."),
        "{remote}"
    );
    let later = example(
        r#"context.time > datetime("3000-01-01")"#,
        r#"context.time > datetime("3001-01-01")"#,
    );
    assert_eq!(later["time"], "3000-01-01T00:00:00.001Z");
    let named = example(
        r#"principal == Agent::"c\"i" && resource == Tool::"edit_file""#,
        "false",
    );
    assert_eq!(
        (&named["agent"], &named["resource"]["name"]),
        (&json!("c\"i"), &json!("edit_file"))
    );
    // No caller is like this.
    assert_eq!(
        example(
            r#"context.transport == "ftp" || (context.transport == "stdio" && context has ip)"#,
            "false"
        ),
        Value::Null
    );
}

#[test]
fn narrowing_flags_and_shared_rules_apply_to_both() {
    let fx = Fixture::new();
    fx.write(
        "../old/rules.cedar",
        r#"forbid (principal, action == Action::"delete", resource);"#,
    );
    fx.write("../new.cedar", "\u{feff}// Nothing more.\r\n");
    let diff = |flags: &[&str]| Diff::run(&fx, &[&["old", "new.cedar"], flags].concat());
    diff(&["--with", "builtin:default"]).assert_moves(&["delete"], &[]);
    diff(&["--with", "builtin:default", "--read-only"]).assert_moves(&[], &[]);
    // The policy in use must not end up in NEW.
    diff(&["--with", "builtin:default", "--policy", "old"]).assert_moves(&["delete"], &[]);
    let diff = Diff::run(&fx, &["builtin:default", "builtin:read-only"]);
    diff.assert_moves(&[], &["call", "create", "write", "delete", "execute", "connect"]);
}

#[test]
fn with_neither_proof_nor_example_the_answer_is_undecided() {
    // The first is never true. The second is an error, where the solver would take it for true.
    for condition in [
        "resource.extension == resource.absolute",
        r#"!(Entry::"/a".name like "*")"#,
    ] {
        let diff = Diff::in_fixture(&Fixture::new(), &forbidding("read", condition), ALL);
        assert_eq!(
            (diff.code, &diff.json["result"]),
            (2, &json!("undecided")),
            "{:#}",
            diff.json
        );
        assert!(diff.actions("wider", "undecided").contains(&"read"));
    }
}

#[test]
fn a_bad_policy_is_named() {
    let fx = Fixture::new();
    fx.write(
        "../bad.cedar",
        "permit (principal, action, resource) when { resource.nmae == \"a\" };",
    );
    for (new, hint) in [
        ("bad.cedar", "bad.cedar:1"),
        ("gone.cedar", "gone.cedar"),
        ("builtin:x", "builtin:default"),
    ] {
        assert_mentions(
            &crate::harness::refused_start(fx.command(&["policy", "diff", "builtin:default", new])),
            &[hint],
        );
    }
}
