//! Under random policies and trees, a command can do exactly what the file tools can.

use std::collections::BTreeSet;
use std::path::Path;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::harness::call::*;
use crate::harness::exec::User;
use crate::harness::{Call, Fixture, Server, utf8};

const FOLDERS: &[&str] = &["", "a/", "b/", "a/a/", "a/b/", "b/a/"];

fn file() -> impl Strategy<Value = String> {
    (select(FOLDERS), select(&["x.txt", "y.txt", "x.md"][..])).prop_map(|(folder, name)| format!("{folder}{name}"))
}

fn rule(effect: &'static str) -> impl Strategy<Value = String> {
    let actions = vec(
        select(&["list", "read", "create", "write", "delete", "observe", "change"][..]),
        1..3,
    );
    let condition = prop_oneof![
        select(&FOLDERS[1..]).prop_map(|folder| format!(r#"path like "/{folder}*""#)),
        select(&FOLDERS[1..]).prop_map(|folder| format!(r#"path == "/{folder}""#)),
        file().prop_map(|file| format!(r#"path == "/{file}""#)),
        select(
            &[
                r#"extension == "md""#,
                r#"name like "x*""#,
                r#"name == "b""#,
                r#"kind == "file""#
            ][..]
        )
        .prop_map(String::from),
    ];
    (actions, condition).prop_map(move |(actions, condition)| {
        let actions: Vec<_> = actions.iter().map(|action| format!(r#"Action::"{action}""#)).collect();
        format!(
            "{effect}(principal, action in [{}], resource is Entry) when {{ resource.{condition} }};",
            actions.join(", ")
        )
    })
}

/// Some policies leave a folder without a `permit`, which is not the same as a `forbid`.
fn policy() -> impl Strategy<Value = String> {
    let base = select(
        &[
            "true",
            "true",
            r#"resource.kind == "file""#,
            r#"resource.path like "/a/b/*""#,
        ][..],
    );
    (base, vec(rule("permit"), 0..4), vec(rule("forbid"), 1..4)).prop_map(|(base, permits, forbids)| {
        format!(
            r#"permit(principal, action in [Action::"call", Action::"execute"], resource);
               permit(principal, action, resource is Entry) when {{ resource.path == "/" || {base} }};
               {}"#,
            [permits, forbids].concat().join("\n")
        )
    })
}

/// One change, as a tool call and as a shell line.
fn change() -> impl Strategy<Value = (Call, String)> {
    let folder = || select(&FOLDERS[1..]).prop_map(|folder| folder.trim_end_matches('/'));
    prop_oneof![
        3 => file().prop_map(|file| {
            let line = format!("mkdir -p $(dirname {file}) && rm -f {file} && printf changed > {file}");
            (write(&file, "changed"), line)
        }),
        2 => file().prop_map(|file| (delete(&file), format!("rm {file}"))),
        1 => folder().prop_map(|folder| (create_dir(&format!("{folder}/new")), format!("mkdir -p {folder}/new"))),
        1 => folder().prop_map(|folder| (delete_dir(folder), format!("rmdir {folder}"))),
    ]
}

fn serve(files: &BTreeSet<String>, policy: &str, user: User) -> (Server, Fixture) {
    let fx = Fixture::new();
    for file in files {
        fx.write(file, format!("{file}\n"));
    }
    (Server::exec(&fx, user, &["--policy", &fx.policy(policy)]), fx)
}

fn lines(text: &str) -> BTreeSet<String> {
    text.lines().map(Into::into).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: RngSeed::Fixed(0x5eed), max_shrink_iters: 40, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_command_reads_and_sees_what_the_file_tools_do(
        files in btree_set(file(), 4..14), policy in policy(), user in select(&User::BOTH[..]),
    ) {
        let (mut server, fx) = serve(&files, &policy, user);
        let readable: BTreeSet<_> = files.iter().filter(|file| server.call(&read(file)).outcome.is_ok()).cloned().collect();
        let all = Vec::from_iter(files.iter().map(String::as_str)).join(" ");
        prop_assert_eq!(lines(server.run(&format!("cat {all}")).stdout()), readable);

        // A folder also shows as the way to something that may be listed.
        let listed = fx.names().into_iter().filter(|name| {
            server.call(&info(name)).outcome.is_ok() || server.call(&list(name)).outcome.is_ok()
        });
        let ways = |name: String| Vec::from_iter(Path::new(&name).ancestors().map(|path| utf8(path).to_owned()));
        let visible: BTreeSet<_> = listed.flat_map(ways).chain([String::new()]).collect();
        prop_assert_eq!(lines(&server.run(r"find . -printf '%P\n'").ok()), visible);
    }

    #[test]
    fn a_change_lands_exactly_when_the_file_tools_allow_it(
        files in btree_set(file(), 2..10), policy in policy(), changes in vec(change(), 10), user in select(&User::BOTH[..]),
    ) {
        let ((mut tools, by_tools), (mut shell, by_shell)) = (serve(&files, &policy, user), serve(&files, &policy, user));
        for (call, line) in changes {
            let (reply, ran) = (tools.call(&call), shell.run(&line));
            prop_assert_eq!(by_shell.tree(), by_tools.tree(), "{}\n{}", reply.text, ran.body);
        }
    }
}
