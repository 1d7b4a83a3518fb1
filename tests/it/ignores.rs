//! `respect_gitignore` leaves out what git ignores, and nothing else. Real git is the oracle.

use std::collections::BTreeSet;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::harness::call::{find, list};
use crate::harness::code::{INVALID, LIMIT};
use crate::harness::exec::on_host;
use crate::harness::{Call, Fixture, Server, assert_mentions, utf8};

fn heeding(call: Call) -> Call {
    call.with("respect_gitignore", true)
}

/// Relative to the root.
fn listed(fx: &Fixture, server: &mut Server, folder: &str) -> BTreeSet<String> {
    let paths = server.paths(heeding(list(folder)));
    let relative = |path: &String| utf8(Path::new(path).strip_prefix(&fx.root).unwrap()).to_owned();
    paths.iter().map(relative).collect()
}

/// The entries below `folder` that `git check-ignore` passes, each asked in the repository that it lies in.
fn kept_by_git(fx: &Fixture, folder: &str) -> BTreeSet<String> {
    let mut names = fx.names();
    names.retain(|name| name != folder && Path::new(name).starts_with(folder));
    names.retain(|name| !name.split('/').any(|part| part == ".git"));
    let asked_in = |name: &str| {
        let mut above = Path::new(name).ancestors().skip(1);
        utf8(above.find(|top| fx.has(top.join(".git"))).unwrap_or(Path::new(""))).to_owned()
    };
    let mut ignored = BTreeSet::new();
    for top in BTreeSet::from_iter(names.iter().map(|name| asked_in(name))) {
        let own = names.iter().filter(|name| asked_in(name) == top);
        let input: String = own
            .map(|name| format!("{}\0", Path::new(name).strip_prefix(&top).unwrap().display()))
            .collect();
        let input = fx.write(fx.outside.join("asked"), input);
        let output = on_host(
            fx,
            &top,
            &format!("git check-ignore -z --stdin < {input} || [ $? = 1 ]"),
        );
        ignored.extend(output.split_terminator('\0').map(|name| Path::new(&top).join(name)));
    }
    let is_kept = |name: &String| {
        let mut way = Path::new(name)
            .ancestors()
            .take_while(|path| *path != Path::new(folder));
        !way.any(|path| ignored.contains(path))
    };
    names.into_iter().filter(is_kept).collect()
}

#[track_caller]
fn assert_agrees(fx: &Fixture, expected: &[&str]) {
    let ours = listed(fx, &mut Server::start(fx), ".");
    assert_eq!(ours, kept_by_git(fx, ""));
    assert_eq!(Vec::from_iter(ours), expected);
}

fn with_empty_files(names: &[&str]) -> Fixture {
    Fixture::with_files(&Vec::from_iter(names.iter().map(|name| (*name, ""))))
}

const FOLDERS: &[&str] = &["", "d/", "d/e/", "d/e/d/", "E/", "n/", "n/d/", "x.o/"];
const FILES: &[&str] = &[
    "a", "b", "A", "ab", "a.o", "B.O", "a.c", "{a,b}", "#a", "!a", "a ", " a", "a-1", "é", "a]", "$a",
];
const PARTS: &[&str] = &[
    "a",
    "b",
    "A",
    "d",
    "d",
    "e",
    "E",
    "n",
    "root",
    "*",
    "*",
    "**",
    "*.o",
    "*.O",
    "a*",
    "*a*",
    "?",
    "??",
    "a.?",
    "*.[co]",
    "[ab]",
    "[!a]",
    "[^a-c]",
    "[a-]",
    "a[]]",
    "[a",
    "[[:upper:]]",
    "a-[[:digit:]]",
    "{a,b}",
    "*.{o,c}",
    r"\#a",
    "#a",
    r"\!a",
    r"a\ ",
    " a",
    r"\a",
    r"a\",
    "é",
    "$a",
    r"\$a",
    "x.o",
];

fn rule_file() -> impl Strategy<Value = String> {
    let parts = prop_oneof![
        3 => prop::collection::vec(select(PARTS), 1),
        2 => prop::collection::vec(select(PARTS), 2..4),
    ];
    let line = (
        select(&["", "", "", "", "!", "!", "/", "!/", "**/"][..]),
        parts,
        select(&["", "", "", "", "/", "  ", "/ ", "/**"][..]),
    )
        .prop_map(|(start, parts, end)| format!("{start}{}{end}", parts.join("/")));
    (
        select(&["", "", "\u{feff}"][..]),
        prop::collection::vec(line, 0..5),
        select(&["\n", "\r\n"][..]),
        select(&["", "\n", "\r"][..]),
    )
        .prop_map(|(bom, lines, newline, end)| format!("{bom}{}{end}", lines.join(newline)))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        max_shrink_iters: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn generated_rules_agree_with_git(
        texts in prop::collection::vec(rule_file(), 7),
        tracked in prop::collection::vec((select(&FOLDERS[..5]), select(FILES)), 0..5),
        [is_top_above, ignores_case, is_nested] in any::<[bool; 3]>(),
    ) {
        let fx = Fixture::new();
        for folder in FOLDERS {
            for file in FILES {
                fx.write(format!("{folder}{file}"), "");
            }
        }
        let top = if is_top_above { ".." } else { "." };
        let mut script = format!("git init -q {top}; git config core.ignoreCase {ignores_case}");
        for (folder, file) in tracked {
            script += &format!("; git -c core.ignoreCase=false add -f './{folder}{file}'");
        }
        on_host(&fx, "", &(script + if is_nested { "; git init -q n" } else { "" }));
        let exclude = format!("{top}/.git/info/exclude");
        let places = ["../home/.config/git/ignore", &exclude, "../.gitignore", ".gitignore", "d/.gitignore", "d/e/.gitignore", "n/.gitignore"];
        for (place, text) in places.iter().zip(&texts) {
            fx.write(place, text);
        }
        let mut server = Server::start(&fx);
        for folder in ["", "d/e", "n"] {
            let ours = listed(&fx, &mut server, &format!("./{folder}"));
            let gits = kept_by_git(&fx, folder);
            prop_assert!(ours == gits, "in {folder:?}: {:?}", Vec::from_iter(ours.symmetric_difference(&gits)));
        }
    }
}

#[test]
fn rules_above_the_root_count_up_to_the_top_and_are_never_shown() {
    let fx = with_empty_files(&["a.log", "b", "out/c"]);
    fx.write("../.gitignore", "*.log\n/root/out\n/b\nprivate-word\n");
    let mut server = Server::start(&fx);
    assert_eq!(listed(&fx, &mut server, ".").len(), 4, "there is no repository yet");
    on_host(&fx, "..", "git init -q");
    assert_agrees(&fx, &["b"]);

    fx.write("../.gitignore", format!("private-word{}\n", "/**/a".repeat(9)));
    let failure = server.refused(heeding(list(".")), LIMIT);
    assert!(!failure.message.contains("private-word"), "{failure:?}");
}

#[test]
fn no_rule_shows_what_the_policy_hides() {
    let fx = with_empty_files(&["hidden", "open"]);
    on_host(
        &fx,
        "",
        "git init -q ..; git add hidden; echo '!hidden' > ../.gitignore",
    );
    let policy = fx.policy(
        r#"permit(principal, action, resource);
        forbid(principal, action, resource is Entry) when { resource.name == "hidden" };"#,
    );
    let mut server = Server::with_flags(&fx, &["--policy", &policy]);
    assert_eq!(Vec::from_iter(listed(&fx, &mut server, ".")), ["open"]);
}

#[test]
fn braces_are_literal_and_an_ignored_folder_stays_so() {
    let fx = with_empty_files(&["a", "{a,b}", "out/keep", "*", "c"]);
    fx.write(".gitignore", "{a,b}\nout/\n!out/keep\n\\*\n");
    on_host(&fx, "", "git init -q");
    assert_agrees(&fx, &[".gitignore", "a", "c"]);
    let inside = Server::start(&fx).ok(heeding(list("out")));
    assert_eq!(inside["paths"], serde_json::json!([]));
    assert_mentions(inside["note"].as_str().unwrap(), &["ignores", "respect_gitignore"]);
}

#[test]
fn a_tracked_file_is_not_ignored_and_nor_is_the_way_to_it() {
    let fx = with_empty_files(&["a.o", "b.o", "out/deep/new", "out/other/c"]);
    fx.write("out/deep/kept", "needle");
    fx.write(".gitignore", "*.o\nout/\n");
    on_host(&fx, "", "git init -q; git add -f a.o out/deep/kept");
    for form in ["--index-version 2", "--index-version 4", "--split-index"] {
        on_host(&fx, "", &format!("git update-index {form}"));
        assert_agrees(&fx, &[".gitignore", "a.o", "out", "out/deep", "out/deep/kept"]);
    }
    let found = Server::start(&fx).paths(heeding(find(".", "needle")));
    assert_eq!(found, fx.abs_all(&["out/deep/kept"]));
}

#[test]
fn ten_thousand_patterns_all_count() {
    let fx = with_empty_files(&["first-0-a", "last-9999-a", "middle.x5000", "kept"]);
    let many = |shape: fn(u32) -> String| (0..10_000).map(shape).collect::<String>();
    on_host(&fx, "", "git init -q");
    fx.write(".git/info/exclude", many(|n| format!("**/*.x{n}\n")));
    fx.write(".gitignore", many(|n| format!("*st-{n}-*\n")));
    assert_agrees(&fx, &[".gitignore", "kept"]);

    fx.write("sub/.gitignore", "a\n".repeat(100_000));
    let failure = Server::start(&fx).refused(heeding(list(".")), LIMIT);
    assert_mentions(&failure.message, &["sub/.gitignore", "respect_gitignore"]);
}

#[test]
fn the_global_file_is_found_through_the_persons_config() {
    let fx = with_empty_files(&["a.default", "a.named", "a.included", "a.own"]);
    on_host(&fx, "", "git init -q");
    fx.write(fx.home.join(".config/git/ignore"), "*.default");
    assert_agrees(&fx, &["a.included", "a.named", "a.own"]);

    fx.write(fx.home.join("dotfiles/rules"), "*.NAMED");
    fx.link(fx.home.join("rules"), "dotfiles/rules");
    let config =
        "[core]\r\n\tExcludesFile = ~/rules\r\n\tignoreCase\r\n[includeIf \"gitdir:/elsewhere/\"]\r\n\tpath = more\r\n";
    fx.write(fx.home.join(".gitconfig"), config);
    fx.write(fx.home.join("more"), "[core]\nexcludesfile = ~/other");
    fx.write(fx.home.join("other"), "*.included");
    assert_agrees(&fx, &["a.default", "a.included", "a.own"]);

    fx.write(fx.home.join(".gitconfig"), config.replace("/elsewhere/", "root/"));
    assert_agrees(&fx, &["a.default", "a.named", "a.own"]);

    fx.write(fx.home.join("own.ignore"), "*.own");
    on_host(&fx, "", "git config core.excludesFile '~/own.ignore'");
    assert_agrees(&fx, &["a.default", "a.included", "a.named"]);
}

#[test]
fn a_linked_work_tree_has_its_own_index_and_the_shared_excludes() {
    let fx = Fixture::new();
    let script = "git init -q; git -c user.name=a -c user.email=a@example.com commit -qm a --allow-empty; \
                  git worktree add -q ../root; echo '*.o' > .git/info/exclude; \
                  cd ../root; touch a.o b.o c; git add -f a.o";
    on_host(&fx, "../outside", script);
    assert_agrees(&fx, &["a.o", "c"]);
}

#[test]
fn files_in_a_root_cannot_make_rules_of_just_any_file() {
    let fx = with_empty_files(&["a/guess", "b/guess", "c/guess"]);
    let other = fx.write(fx.outside.join("password"), "guess\n");
    on_host(&fx, "../outside", "git init -q; echo guess > .git/info/exclude");
    fx.link("a/.gitignore", &other);
    fx.write("b/.git", format!("gitdir: {}/.git\n", fx.outside.display()));
    on_host(&fx, "c", &format!("git init -q; ln -sf {other} .git/info/exclude"));
    let mut server = Server::start(&fx);
    let shown = listed(&fx, &mut server, ".");
    assert_eq!(shown.iter().filter(|path| path.ends_with("guess")).count(), 3);

    on_host(&fx, "c", "ln -sf ../../guess .git/info/exclude");
    assert_eq!(server.refused(heeding(list(".")), INVALID).reason, "bad_ignore_file");
    on_host(&fx, "c", "rm .git/info/exclude");

    on_host(&fx, "c", &format!("git config core.excludesFile {other}"));
    let failure = server.refused(heeding(list(".")), INVALID);
    assert_mentions(&failure.message, &["core.excludesFile", "respect_gitignore"]);
}

#[test]
fn a_masked_secret_in_an_ignore_file_matches_no_name() {
    let token = crate::secrets::github_token();
    let fx = Fixture::with_files(&[("g", ""), ("s", ""), ("x.log", ""), (&token, "")]);
    fx.write(".gitignore", format!("{token}\n[{token}]\n*.log\n"));
    let expected = [".gitignore", "g", "s", &token].map(String::from);
    assert_eq!(listed(&fx, &mut Server::start(&fx), "."), BTreeSet::from(expected));
}
