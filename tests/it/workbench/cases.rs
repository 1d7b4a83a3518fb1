//! `fsgate policy test`.

use serde_json::json;

use super::{REPOSITORY, policy, rootless};
use crate::harness::{Fixture, assert_mentions};

fn cases(fx: &Fixture, text: &str) -> String {
    fx.write("../x.cases.toml", format!("version = 1\n{text}"));
    "x.cases.toml".into()
}

#[test]
fn each_shipped_policy_has_cases_that_pass_and_name_each_of_its_rules() {
    let (fx, folder) = (Fixture::new(), format!("{REPOSITORY}/policies"));
    let report = rootless(&fx, &["test", &folder, "--json"], 0).json();
    let mut policies = 0;
    for entry in std::fs::read_dir(&folder).unwrap() {
        let file = entry.unwrap().path().display().to_string();
        let Some(stem) = file.strip_suffix(".cedar") else {
            continue;
        };
        let ran = report["files"]
            .as_array()
            .unwrap()
            .iter()
            .find(|ran| ran["file"] == format!("{stem}.cases.toml"));
        let ran = ran.unwrap_or_else(|| panic!("{file} has no cases"))["cases"]
            .as_array()
            .unwrap();
        for id in fx
            .text(&file)
            .split("@id(\"")
            .skip(1)
            .map(|rest| rest.split_once('"').unwrap().0)
        {
            assert!(ran.iter().any(|case| case["rule"] == id), "no case names {id}");
        }
        policies += 1;
    }
    assert_eq!(report["files"].as_array().unwrap().len(), policies);
    assert!(!fx.state.exists(), "a test keeps no log");
}

#[test]
fn a_version_1_file_still_runs() {
    let said = rootless(
        &Fixture::new(),
        &["test", &format!("{REPOSITORY}/tests/samples/v1/policy.cases.toml")],
        0,
    );
    assert_mentions(&said.out, &["8 passed, 0 failed"]);
}

#[test]
fn a_wrong_verdict_or_rule_fails_with_its_line() {
    let fx = Fixture::new();
    let file = cases(
        &fx,
        r#"cases = [
          { action = "read", path = "a", expect = "allow" },
          { action = "read", path = ".env", expect = "allow", name = "open\u001b[2J" },
          { action = "read", path = ".env", expect = "deny", rule = "code-git" },
        ]"#,
    );
    let expected = r"FAIL x.cases.toml:4: open\u001b[2J: read .env, as local on stdio
     expected allow, got deny by secret-env-files
FAIL x.cases.toml:5: read .env, as local on stdio
     expected deny by code-git, got deny by secret-env-files
x.cases.toml: 1 passed, 2 failed, under builtin:default
";
    assert_eq!(rootless(&fx, &["test", &file], 1).out, expected);
    let report = rootless(&fx, &["test", &file, "--json"], 1).json();
    let case = &report["files"][0]["cases"][2];
    assert_eq!(
        json!([report["ok"], case["ok"], case["line"], case["rules"]]),
        json!([false, false, 5, ["secret-env-files"]])
    );
}

#[test]
fn flags_replace_the_policy_and_roots_and_fill_in_the_caller() {
    let fx = Fixture::new();
    let only = r#"permit (principal in Group::"a", action, resource) unless { resource is Entry && resource.root != "/not/here" };"#;
    let (rules, case) = (
        fx.policy(only),
        r#"cases = [{ action = "write", path = "a", expect = "allow" }]"#,
    );
    let file = cases(
        &fx,
        &format!("policy = ['builtin:read-only']\nroots = ['/not/here']\n{case}"),
    );
    rootless(&fx, &["test", &file], 1);
    rootless(&fx, &["test", &file, "--policy", &rules], 1);
    rootless(&fx, &["test", &file, "--policy", &rules, "--group", "a"], 0);
    rootless(
        &fx,
        &["test", &file, "--policy", &rules, "--group", "a", "--read-only"],
        1,
    );
    policy(&fx, &["test", &file, "--policy", &rules, "--group", "a"], 1);
}

#[test]
fn a_file_that_could_prove_nothing_is_refused_with_the_cause() {
    let fx = Fixture::new();
    let one = |fields: &str| format!("version = 1\n\n[[cases]]\nexpect = 'deny'\n{fields}");
    let read = "action = 'read'\npath = 'a'";
    let bad: [(String, &[&str]); 15] = [
        (String::new(), &["version = 1"]),
        ("version = 2\nnovel = true".into(), &["version 2", "Upgrade"]),
        ("version = 1".into(), &["no case"]),
        (r#"{"version": 1}"#.into(), &["TOML"]),
        (one("action = 'raed'\npath = 'a'"), &["line 5", "`read`"]),
        (one(&format!("{read}\ngroup = 'a'")), &["line 7", "`groups`"]),
        (one("action = 'execute'\npath = 'a'"), &["line 3", "needs a `command`"]),
        (one(&format!("{read}\ntool = 'a'")), &["`tool` does not go with"]),
        (
            one("action = 'read'\npath = '/secrets/key'"),
            &["x.cases.toml:3", "no leading /"],
        ),
        (one("action = 'read'\npath = 'docs/'"), &["is a folder"]),
        (
            one("action = 'call'\ntool = 'fs_write_txt'"),
            &["did you mean \"fs_write_text\""],
        ),
        (one(&format!("{read}\ntime = 2026-01-01")), &["offset"]),
        (
            one(&format!("{read}\ntransport = 'stdio'\nip = '10.0.0.1'")),
            &["no address"],
        ),
        (format!("roots = ['here']\n{}", one(read)), &["not absolute"]),
        (
            format!("policy = ['gone.cedar']\n{}", one(read)),
            &["x.cases.toml", "gone.cedar"],
        ),
    ];
    for (text, causes) in bad {
        fx.write("../x.cases.toml", text);
        assert_mentions(&rootless(&fx, &["test", "x.cases.toml"], 2).err, causes);
    }
    assert_mentions(&rootless(&fx, &["test", "root"], 2).err, &[".cases.toml"]);
    assert_mentions(&rootless(&fx, &["test", "gone.toml"], 2).err, &["gone.toml"]);
}

#[test]
fn a_file_saved_on_windows_gives_the_same_report() {
    let (fx, text) = (Fixture::new(), include_str!("../../../policies/default.cases.toml"));
    let report = |bytes: Vec<u8>| rootless(&fx, &["test", "--json", &fx.write("a.toml", bytes)], 0).out;
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(report(windows.clone().into()), report(text.into()));
    assert_eq!(
        report(windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        report(text.into())
    );
}
