//! `fsgate policy explain`.

use serde_json::json;

use super::policy;
use crate::harness::{Fixture, assert_mentions, utf8};

#[test]
fn a_verdict_comes_with_its_rules_and_what_they_saw() {
    let fx = Fixture::with_files(&[("Pay/Q1.CSV", "x")]);
    let rule = r#"forbid (principal, action == Action::"read", resource) when { resource.extension == "csv" };"#;
    fx.policy(&format!(
        "permit (principal, action, resource);\n// {rule}\n{rule}\n@id(\"named\") @reason(\"Ask first.\")\n{rule}"
    ));
    let words = [
        "explain",
        "read",
        "Pay/Q1.CSV",
        "--policy",
        "policy.cedar",
        "--agent",
        "bot",
        "--group",
        "a,b",
    ];
    let expected = r#"deny: read Pay/Q1.CSV
As bot in a, b on stdio, under policy.cedar, builtin:guards

ROOT/Pay/Q1.CSV
    root      "ROOT"
    path      "/Pay/Q1.CSV"
    name      "Q1.CSV"
    extension "csv"
    kind      "file"
    absolute  "ROOT/Pay/Q1.CSV"
    folded    "LOWER/pay/q1.csv"
  list    allow    permit at policy.cedar:1
  read    deny     forbid named at policy.cedar:4
                   Ask first.
                   forbid at policy.cedar:3
"#;
    let expected = expected
        .replace("LOWER", &utf8(&fx.root).to_lowercase())
        .replace("ROOT", utf8(&fx.root));
    assert_eq!(policy(&fx, &words, 1).out, expected);
    let found = policy(&fx, &[&words[..], &["--json"]].concat(), 1).json();
    assert_eq!(
        json!([found["verdict"], found["rules"], found["exists"]]),
        json!(["deny", ["named", "policy.cedar:3"], true])
    );
    let cited = json!({"id": "named", "effect": "forbid", "reason": "Ask first.", "file": "policy.cedar", "line": 4});
    assert_eq!(found["decisions"][1]["rules"][0], cited);
    assert!(!fx.state.exists(), "a rehearsal keeps no log");
}

#[test]
fn a_link_is_explained_under_both_names() {
    let fx = Fixture::with_files(&[(".env", "x")]);
    fx.link("notes\u{1b}[2J.txt", ".env");
    let said = policy(&fx, &["explain", "read", "notes\u{1b}[2J.txt"], 1).out;
    assert_mentions(
        &said,
        &["\"symlink\"", "\"/.env\"", "secret-env-files at builtin:default:"],
    );
    assert!(!said.contains('\u{1b}'));
}

#[test]
fn what_no_rule_settles_says_what_does() {
    let fx = Fixture::with_files(&[
        (
            "rules.cedar",
            r#"permit (principal, action in Action::"observe", resource);"#,
        ),
        ("d/a", ""),
    ]);
    let explain = |words: &[&str], status| policy(&fx, &[&["explain"], words].concat(), status);
    assert_mentions(
        &explain(&["read", "rules.cedar", "--policy", "root/rules.cedar"], 1).out,
        &["gateway's own"],
    );
    assert_mentions(
        &explain(&["read", "d/a", "--policy", "root/rules.cedar"], 1).out,
        &["call no tool"],
    );
    assert_mentions(
        &explain(&["write", "d/a", "--policy", "root/rules.cedar"], 1).out,
        &["no rule permits it"],
    );
    assert_mentions(
        &explain(&["read", "/d/a"], 1).out,
        &["outside the roots", "no leading /"],
    );
    assert_mentions(
        &explain(&["write", "d/new"], 0).out,
        &["Nothing is there", "needs create"],
    );
    assert_mentions(&explain(&["create", "e/f/"], 0).out, &["\"/e/\"", "\"/e/f/\""]);
    assert_mentions(&explain(&["read", "d"], 2).err, &["is a folder"]);
    assert_mentions(
        &explain(&["call", "write_fil"], 2).err,
        &["did you mean \"write_file\""],
    );
    assert_mentions(
        &explain(&["read", "d/a", "--working-dir", "d"], 2).err,
        &["execute and connect"],
    );
    assert_eq!(fx.names(), ["d", "d/a", "rules.cedar"]);
}

#[test]
fn a_command_is_explained_as_it_is_parsed_and_is_not_run() {
    let fx = Fixture::with_files(&[("sub/a", "")]);
    let found = policy(
        &fx,
        &["explain", "connect", "touch 'a b'", "--working-dir", "sub", "--json"],
        1,
    )
    .json();
    assert_eq!(
        json!([found["verdict"], found["rules"]]),
        json!(["approval", ["network-needs-approval"]])
    );
    let decisions = found["decisions"].as_array().unwrap();
    assert_eq!(
        Vec::from_iter(decisions.iter().map(|decision| &decision["action"])),
        ["call", "list", "execute", "connect"]
    );
    let seen = json!({"root": fx.root, "path": "/sub/", "line": "touch 'a b'", "shell": false, "program": "touch", "first_arg": "a b"});
    assert_eq!(decisions[3]["attributes"], seen);
    policy(&fx, &["explain", "execute", "touch b"], 0);
    assert_eq!(fx.names(), ["sub", "sub/a"]);
}

#[test]
fn the_way_in_and_the_time_can_be_set() {
    let fx = Fixture::new();
    let rules = fx.policy(
        r#"permit (principal, action, resource) when { context.transport == "sse" || context.time < datetime("2020-01-01") };
           permit (principal, action, resource) when { context has ip && context.ip.isInRange(ip("10.0.0.0/8")) };"#,
    );
    let occasions: [(&[&str], i32); 6] = [
        (&[], 1),
        (&["--transport", "sse"], 0),
        (&["--ip", "10.1.2.3"], 0),
        (&["--ip", "11.1.2.3"], 1),
        (&["--time", "2020-01-01T00:30:00+01:00"], 0),
        (&["--transport", "stdio", "--ip", "10.1.2.3"], 2),
    ];
    for (flags, status) in occasions {
        policy(
            &fx,
            &[&["explain", "call", "read_file", "--policy", &rules], flags].concat(),
            status,
        );
    }
}
