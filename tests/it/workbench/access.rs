//! `fsgate policy access`.

use serde_json::json;

use super::{finished, policy};
use crate::harness::exec::User;
use crate::harness::{Fixture, assert_mentions, utf8};

/// The tree, without its heading.
#[track_caller]
fn tree(fx: &Fixture, words: &[&str]) -> String {
    policy(fx, &[&["access"], words].concat(), 0)
        .out
        .split_once("\n\n")
        .unwrap()
        .1
        .replace(utf8(&fx.root), "ROOT")
}

fn project() -> Fixture {
    let fx = Fixture::with_files(&[
        (".env", "TOKEN=1"),
        (".git/config", ""),
        (".git/HEAD", ""),
        ("a/b/c/d/x.key", "key"),
        ("a/b/c/d/y", ""),
    ]);
    (0..1100).for_each(|number| drop(fx.write(format!("src/{}/{number}.rs", number % 10), "")));
    (0..20).for_each(|number| drop(fx.write(format!("tls/{number:02}.crt"), "")));
    fx.write("tls/z.key", "key");
    fx.link("link\n", ".env");
    fx
}

#[test]
fn uniform_folders_fold_and_long_runs_are_counted() {
    let certificates: String = (0..12).map(|number| format!("lrcwd      {number:02}.crt\n")).collect();
    let expected = format!(
        "l      ROOT/
l-c--    .env  [secret-env-files]
l c d    .git/
lrcwd      HEAD
lr???      config  [code-git]
l c d    a/
l c d      b/
l*c**        c/ (3 entries)  [secret-private-keys]
l-c-d    link\\n@  [secret-env-files]
lrcwd    src/ (1,110 entries)
l c d    tls/
{certificates}l-c--      z.key  [secret-private-keys]
lrcwd      ... 8 more
"
    );
    assert_eq!(tree(&project(), &[]), expected);
}

#[test]
fn the_start_and_the_depth_choose_what_is_shown_and_every_entry_is_accounted_for() {
    let fx = project();
    assert_eq!(
        tree(&fx, &["a/b", "--depth", "0"]),
        "l*c**  ROOT/a/b/ (4 entries)  [secret-private-keys]\n"
    );
    assert_eq!(tree(&fx, &[".env"]), "l-c--  ROOT/.env  [secret-env-files]\n");
    assert_eq!(
        tree(&fx, &["a", "--all", "--depth", "1"]),
        "l c d  ROOT/a/\nl c d    b/\n"
    );
    assert_mentions(&tree(&fx, &["--depth", "5"]), &["x.key"]);
    for flags in [
        &["--depth", "0"][..],
        &["--depth", "1"],
        &[],
        &["--depth", "9"],
        &["--all"],
    ] {
        let rows = policy(&fx, &[&["access", "--json"], flags].concat(), 0).json_lines();
        let counted = rows
            .iter()
            .map(|row| row["entries"].as_u64().unwrap() as usize + usize::from(row["kind"] != "more"));
        assert_eq!(counted.sum::<usize>(), 1 + fx.names().len(), "{flags:?}");
    }
    let row = json!({
        "path": fx.abs("a"), "kind": "directory", "depth": 0, "list": "allow", "read": "mixed", "create": "allow",
        "write": "mixed", "delete": "mixed", "causes": ["secret-private-keys"], "entries": 5,
    });
    assert_eq!(policy(&fx, &["access", "a", "--depth", "0", "--json"], 0).json(), row);
    assert_mentions(&policy(&fx, &["access", "gone"], 2).err, &["'gone' was not found"]);
    assert_mentions(&policy(&fx, &["access", "../outside"], 2).err, &["outside the roots"]);
}

#[test]
fn what_lies_below_an_unlisted_folder_is_found_and_a_hidden_one_is_closed() {
    let fx = Fixture::with_files(&[("teams/a/plan", ""), ("teams/a/hidden/x", ""), ("teams/b/plan", "")]);
    let rules = fx.policy(
        r#"permit (principal, action == Action::"call", resource);
           permit (principal, action in Action::"observe", resource is Entry) when { resource.path like "/teams/a/*" };
           @id("hide") forbid (principal, action, resource is Entry) when { resource.name == "hidden" };"#,
    );
    let expected = "- - -  ROOT/teams/  [not_permitted]
l - -    a/  [not_permitted]
- - -      hidden/  [hide]
lr---      plan  [not_permitted]
-----    b/ (1 entry)  [not_permitted]
";
    assert_eq!(tree(&fx, &["teams", "--policy", &rules]), expected);
    assert_eq!(
        tree(&fx, &["teams/a/hidden", "--policy", &rules]),
        "- - -  ROOT/teams/a/hidden/  [hide]\n"
    );
}

#[test]
fn each_outermost_root_gets_a_tree() {
    let fx = Fixture::with_files(&[("inner/a", ""), ("../outside/b", "")]);
    let rows = policy(
        &fx,
        &[
            "access",
            "--json",
            "--lock-root",
            "root/inner",
            "--lock-root",
            "outside",
            "--lock-root",
            "root",
        ],
        0,
    );
    let tops: Vec<_> = rows
        .json_lines()
        .into_iter()
        .filter(|row| row["depth"] == 0)
        .map(|row| row["path"].clone())
        .collect();
    assert_eq!(tops.len(), 2);
    assert!(tops.contains(&json!(fx.root)) && tops.contains(&json!(fx.outside)));
}

#[test]
fn an_agent_without_tools_gets_no_tree() {
    let fx = Fixture::with_files(&[("a", "")]);
    let said = policy(
        &fx,
        &[
            "access",
            "--policy",
            &fx.policy("permit (principal, action, resource is Entry);"),
        ],
        1,
    );
    assert_eq!(said.out, "");
    assert_mentions(&said.err, &["call no tool"]);
}

#[test]
fn a_folder_that_cannot_be_opened_is_not_passed_off_as_empty() {
    let fx = Fixture::with_files(&[("a/shut/x", ""), ("z", "")]);
    fx.set_mode("a/shut", 0o000);
    let said = finished(
        fx.wrapped(User::Ordinary.wrapper(), &["policy", "access"])
            .output()
            .unwrap(),
        2,
    );
    fx.set_mode("a/shut", 0o755);
    assert_mentions(&said.out, &["a/ (1 entry)  [not_opened]", " z\n"]);
    assert_mentions(&said.err, &["cannot look in", "a/shut"]);
}
