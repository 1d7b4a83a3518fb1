//! Policies and cases that were written before secrets were known by content.

use super::{ALL, explained, printed, project};
use crate::harness::call::{read, read_bytes, write};
use crate::harness::code::DENIED;
use crate::harness::{Server, assert_mentions};
use crate::secrets::masks;

const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples");

#[test]
fn the_cases_of_the_first_default_pass_under_it_and_under_the_present_one() {
    let (fx, _) = project();
    let cases = format!("{SAMPLES}/v1-default/default.cases.toml");
    let copy = format!("{SAMPLES}/v1-default/default.cedar");
    for policy in ["builtin:default", &copy] {
        let said = printed(&fx, &["policy", "test", &cases, "--policy", policy], 0);
        assert_mentions(&said, &["14 passed, 0 failed"]);
    }
}

#[test]
fn a_copy_of_the_first_default_still_closes_by_name_alone() {
    let (fx, _) = project();
    let copy = format!("{SAMPLES}/v1-default/default.cedar");
    let mut server = Server::with_flags(&fx, &["--policy", &copy]);
    server.refused(read("app/.env.development"), DENIED);
    server.refused(write(".env.test", "PORT=1\n"), DENIED);
    assert_eq!(masks(&server.content(read("src/conf.py"))).len(), 1);
    assert_eq!(
        explained(&fx, &["read", ".env", "--for-command", "--policy", &copy])["verdict"],
        "deny"
    );
}

#[test]
fn a_forbid_of_read_binds_commands_and_a_permit_of_observe_reveals_nothing() {
    let (fx, token) = project();
    let sample = format!("{SAMPLES}/v1/policy.cedar");
    let flags = [
        "--policy",
        &sample,
        "--without-guard",
        "secret-values",
        "--without-guard",
        "secret-env-files",
    ];
    let for_command = explained(&fx, &[&["read", ".env", "--for-command"], &flags[..]].concat());
    assert_eq!([&for_command["verdict"], &for_command["rules"][0]], ["deny", "no-env"]);

    let mut server = Server::with_flags(&fx, &flags);
    assert_eq!(masks(&server.content(read("src/conf.py"))).len(), 1);
    assert_eq!(
        server.refused(read_bytes("src/conf.py", 0, 100), DENIED).reason,
        "not_permitted"
    );
    let mut unguarded = Server::with_flags(&fx, &["--policy", "builtin:allow-all"]);
    assert_mentions(&unguarded.content(read("src/conf.py")), &[&token]);
}

#[test]
fn the_rules_of_flags_keep_their_meaning() {
    let (fx, _) = project();
    let vs = ["--tools=vs", "--allowed-extensions=.md", "--policy=builtin:allow-all"];
    for question in [
        &["read", "src/conf.py", "--for-command"][..],
        &["reveal", "src/conf.py"],
    ] {
        assert_eq!(
            explained(&fx, &[&vs[..], question].concat())["rules"][0],
            "allowed-extensions"
        );
    }
    assert_eq!(
        explained(&fx, &["create", ".env.test", "--read-only"])["verdict"],
        "deny"
    );
    assert_eq!(explained(&fx, &["read", "src/conf.py", "--read-only"])["masked"], true);
}

#[test]
fn a_rule_that_reaches_commands_by_ruling_out_all_else_still_loads() {
    let (fx, _) = project();
    let rule = r#"@id("only-git") forbid (principal, action, resource)
        unless { action in [Action::"call", Action::"observe", Action::"change"] || resource.program == "git" };"#;
    let file = fx.policy(&format!("{ALL}{rule}"));
    printed(&fx, &["policy", "check", "--strict", &file], 0);
    let cases = [
        ("execute", "ls", "deny"),
        ("execute", "git log", "allow"),
        ("reveal", "src/conf.py", "approval"),
    ];
    for (action, subject, verdict) in cases {
        assert_eq!(
            explained(&fx, &[action, subject, "--policy", &file])["verdict"],
            verdict,
            "{subject}"
        );
    }
    let diff = printed(&fx, &["policy", "diff", "builtin:default", &file], 0);
    assert_mentions(&diff, &["reveal   same", "execute  narrower"]);

    // A rule that was written for `reveal` gets no such help.
    fx.policy(r#"forbid (principal, action, resource) when { action == Action::"reveal" && resource.program == "" };"#);
    assert_mentions(&printed(&fx, &["policy", "check", &file], 1), &["invalid"]);
}
