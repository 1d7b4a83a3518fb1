//! `policy explain`, `access`, `test` and `check`.

use std::collections::BTreeSet;

use serde_json::json;

use super::{ALL, CLOSE_SECRETS, explained, printed, project};
use crate::harness::call::write;
use crate::harness::{Fixture, Server, assert_mentions};
use crate::secrets::github_token;

#[test]
fn explain_judges_a_file_by_its_content_and_says_when_it_is_masked() {
    let (fx, token) = project();
    let cases: [(&[&str], &str, bool); 9] = [
        (&["read", ".env"], "deny", false),
        (&["read", "app/.env.development"], "allow", false),
        (&["read", "src/conf.py"], "allow", true),
        (&["read", "src/main.py"], "allow", false),
        (
            &["read", "src/conf.py", "--without-guard", "secret-values"],
            "allow",
            false,
        ),
        (&["reveal", "src/conf.py"], "approval", false),
        (&["reveal", ".env"], "deny", false),
        (&["read", ".env", "--for-command"], "approval", false),
        (&["create", "new/.env"], "allow", false),
    ];
    for (words, verdict, is_masked) in cases {
        let found = explained(&fx, words);
        assert_eq!(
            json!([found["verdict"], found["masked"]]),
            json!([verdict, is_masked]),
            "{words:?}"
        );
    }
    let closed = printed(&fx, &["policy", "explain", "read", ".env"], 1);
    assert_mentions(&closed, &["secret    true", "list    allow", "read    deny"]);
    assert_eq!(closed.matches("absolute").count(), 1, "{closed}");
    let open = printed(&fx, &["policy", "explain", "read", "src/conf.py"], 0);
    assert_mentions(&open, &["open, but its secrets are masked"]);
    assert!(!open.contains(&token) && !open.contains("secret    false"), "{open}");
    assert!(!fx.state.exists(), "a question stores nothing");
}

#[test]
fn explain_knows_which_agent_wrote_a_file() {
    let fx = Fixture::new();
    Server::start(&fx).ok(write(".env", &format!("API_TOKEN={}\n", github_token())));
    let own = explained(&fx, &["read", ".env"]);
    assert_eq!(json!([own["verdict"], own["masked"]]), json!(["allow", true]));
    assert_eq!(explained(&fx, &["read", ".env", "--agent", "other"])["verdict"], "deny");
}

#[test]
fn explain_takes_either_value_of_secret_and_presumes_it_for_a_missing_file() {
    let (fx, _) = project();
    let rules = fx.policy(&format!("{ALL}{CLOSE_SECRETS}"));
    let explain = |words: &[&str], status| printed(&fx, &[&["policy", "explain"], words].concat(), status);
    assert_mentions(&explain(&["read", "gone/.env"], 1), &["Nothing is there", "--secret"]);
    explain(&["read", "gone/.env", "--secret", "false"], 0);
    explain(&["read", ".env", "--secret", "false"], 0);
    explain(&["read", "gone.txt", "--policy", &rules], 0);
    explain(&["read", "gone.txt", "--policy", &rules, "--secret", "true"], 1);
    explain(&["read", "src/conf.py", "--policy", &rules], 1);
    assert_mentions(
        &explain(&["create", "a", "--secret", "true"], 2),
        &["only a file that exists"],
    );
    assert_mentions(&explain(&["write", "a", "--for-command"], 2), &["only a read"]);
}

#[test]
fn access_tells_closed_from_masked_from_open() {
    let (fx, _) = project();
    (0..20).for_each(|number| drop(fx.write(format!("src/a{number:02}.py"), "")));
    let tree = printed(&fx, &["policy", "access"], 0);
    let lines = [
        "l-c--    .env  [secret-env-files]\n",
        "lrcwd    app/ (1 entry)\n",
        "lrcwd      conf.py  [masked]\n",
        "lrcwd      ... 9 more\n",
    ];
    assert_mentions(&tree, &lines);
    assert_mentions(
        &printed(&fx, &["policy", "access", "src/conf.py"], 0),
        &["conf.py  [masked]"],
    );
    assert_mentions(
        &printed(&fx, &["policy", "access", "--for-command"], 0),
        &["l?c--    .env"],
    );
    let unguarded = printed(&fx, &["policy", "access", "--all", "--policy", "builtin:allow-all"], 0);
    assert!(!unguarded.contains("[masked]"), "{unguarded}");
}

#[test]
fn a_case_sets_secret_and_for_command_and_reads_no_file() {
    let (fx, _) = project();
    fx.policy(&format!("{ALL}{CLOSE_SECRETS}"));
    let test = |cases: &str, flags: &[&str], status| {
        let file = fx.write("../x.cases.toml", format!("version = 1\ncases = [{cases}]"));
        printed(&fx, &[&["policy", "test", &file], flags].concat(), status)
    };
    let by_default = r#"
        { action = "read", path = "app/.env.development", expect = "deny", rule = "secret-env-files" },
        { action = "read", path = ".env", secret = false, expect = "allow" },
        { action = "create", path = ".env", expect = "allow" },
        { action = "read", path = ".env", for_command = true, expect = "approval" },
        { action = "reveal", path = "a.py", expect = "approval", rule = "secret-values" },
        { action = "reveal", path = ".env", expect = "deny", rule = "secret-env-files" },
    "#;
    assert_mentions(&test(by_default, &[], 0), &["6 passed"]);
    let closing = r#"
        { action = "read", path = "src/conf.py", expect = "allow" },
        { action = "read", path = "a.py", secret = true, expect = "deny", rule = "close" },
    "#;
    assert_mentions(&test(closing, &["--policy", "policy.cedar"], 0), &["2 passed"]);
    for impossible in [
        r#"{ action = "create", path = "a", secret = true, expect = "allow" }"#,
        r#"{ action = "list", path = "a/", secret = true, expect = "allow" }"#,
        r#"{ action = "execute", command = "ls", for_command = true, expect = "allow" }"#,
    ] {
        assert_mentions(&test(impossible, &[], 2), &["at line 2, only a"]);
    }
}

#[test]
fn a_copy_of_the_guards_gets_no_warning_about_its_patterns() {
    let fx = Fixture::new();
    let copy = fx.policy(include_str!("../../../../policies/default.cedar"));
    let (_, report) = fx.run_for_json(&["policy", "check", "--json", &copy]);
    let findings = report["findings"].as_array().unwrap();
    let codes = BTreeSet::from_iter(findings.iter().filter_map(|finding| finding["code"].as_str()));
    assert_eq!(codes, ["guard-id"].into());
}

#[test]
fn check_warns_only_of_rules_that_cannot_do_what_they_say() {
    let fx = Fixture::new();
    let reveal = r#"permit (principal, action == Action::"reveal", resource)"#;
    let cases: [(&str, &[&str], &[&str]); 9] = [
        (CLOSE_SECRETS, &[], &[]),
        (CLOSE_SECRETS, &["--without-guard", "secret-env-files"], &[]),
        (
            "forbid (principal, action, resource is Entry) when { resource.secret };",
            &[],
            &[],
        ),
        (
            r#"forbid (principal, action == Action::"reveal", resource) when { resource.path == "/a.d/b.txt" };"#,
            &[],
            &[],
        ),
        (
            r#"forbid (principal, action == Action::"create", resource) when { resource.secret };"#,
            &[],
            &["always-false"],
        ),
        (
            r#"forbid (principal, action == Action::"execute", resource) when { context.for_command };"#,
            &[],
            &["always-false"],
        ),
        (&format!("{reveal};"), &[], &["reveal-guarded"]),
        (&format!("{reveal};"), &["--without-guard", "secret-values"], &[]),
        (&format!("{reveal} when {{ context.approved }};"), &[], &[]),
    ];
    for (rule, flags, expected) in cases {
        let file = fx.policy(&format!("{ALL}{rule}"));
        let (_, report) = fx.run_for_json(&[&["policy", "check", "--json", &file], flags].concat());
        let codes = Vec::from_iter(
            report["findings"]
                .as_array()
                .unwrap()
                .iter()
                .map(|finding| &finding["code"]),
        );
        assert_eq!(codes, expected, "{rule}");
    }
}
