//! A split index works in commands, and stays split.

use super::{Scene, person, readable, serve, serve_with};
use crate::harness::Fixture;
use crate::harness::call::undo;
use crate::harness::exec::User;
use crate::secrets::random_word;

const MANY_FILES: &str =
    "mkdir many; for n in $(seq 150); do echo $n > many/file-$n; done; git add -A; git commit -qm many";
const STATE: &str = "git ls-files -v | grep -v ^H || :; git rev-parse --shared-index-path | cut -c-17";

#[test]
fn a_day_of_git_keeps_a_split_index_and_its_closed_files() {
    for (user, init_flags, settings) in [
        (User::Root, "", ":"),
        (
            User::Ordinary,
            "--object-format=sha256",
            "git update-index --index-version 4",
        ),
        // Every change then makes a new shared index.
        (User::Root, "", "git config splitIndex.maxPercentChange 0"),
    ] {
        let setup =
            format!("{MANY_FILES}; {settings}; git config core.splitIndex true; git update-index --split-index");
        let scene = Scene::new(init_flags, &setup);
        let fx = &scene.fx;
        let closed = ["HEAD:.env", "HEAD:private/plan"].map(|name| scene.id(name));
        let mut server = serve_with(fx, user, &[]);
        for line in [
            "test -z \"$(git status --porcelain)\"",
            "echo one > a && echo one >> many/file-7 && git rm -q many/file-99 && git add -A && git commit -qm one",
            "echo two >> a && echo new > b && git stash -uq && test ! -e b",
            "git switch -qc topic && git stash pop -q && git add -A && git commit -qm two",
            "git switch -q main && git rm -qr 'many/file-1*' && git commit -qm three",
            "git rebase -q main topic && git switch -q main && git merge -q --no-ff -m merge topic",
            "git update-index --split-index && git reset -q --hard HEAD~",
        ] {
            server.run(line).ok();
            assert_eq!(person(fx, STATE), ".git/sharedindex.\n", "{settings}: {line}");
            // This trusts the stat data in the index. An ordinary user's git has seen other owners.
            if user == User::Root {
                assert_eq!(person(fx, "git diff-files --name-only"), "", "{settings}: {line}");
            }
        }
        assert_eq!(person(fx, "git fsck --strict --no-dangling; git status -s"), "");
        assert_eq!(["HEAD:.env", "HEAD:private/plan"].map(|name| scene.id(name)), closed);
        scene.assert_closed_in(&mut server, ".git");
    }
}

#[test]
fn reading_a_split_index_changes_nothing_and_a_refresh_does_not_block_an_undo() {
    for percent in [0, 100] {
        let fx = Fixture::new();
        let settings = format!("git config core.splitIndex true; git config splitIndex.maxPercentChange {percent}");
        person(&fx, &format!("git init -q; {settings}; {MANY_FILES}"));
        let mut server = serve(&fx);
        assert_eq!(server.run("git status").body["changes"]["written"], 0);

        let ran = server.run("echo new | tee new > many/file-1 && git add -A");
        ran.ok();
        let index = fx.bytes(".git/index");
        person(&fx, "touch -d 2020-01-01 many/file-2; git status");
        assert_ne!(fx.bytes(".git/index"), index);
        server.ok(undo(&ran.body["call_id"]));
        assert_eq!(person(&fx, "git status -s; cat many/file-1"), "1\n");
    }
}

#[test]
fn a_version_that_only_a_split_index_names_is_closed() {
    let [staged, saved] = [(); 2].map(|()| random_word(24));
    let scene = Scene::new(
        "",
        &format!(
            "{MANY_FILES}; git update-index --split-index; echo API_TOKEN={staged} > .env; git add .env; \
             echo API_TOKEN={saved} > .env"
        ),
    );
    let found = readable(&mut serve(&scene.fx), ".git", &[&staged, &scene.open]);
    assert_eq!(found, [&scene.open]);
}
