//! Git rewrites its index without staging anything, which must not block the undo of a move.

use super::{at_the_command_line, change, undone};
use crate::harness::call::move_dir;
use crate::harness::exec::{User, command, on_host};
use crate::harness::{Call, Fixture, Server, assert_mentions};

fn moves() -> [Call; 2] {
    [command("mv old new"), move_dir("old", "new")]
}

/// A repository that `call` has moved from `old` to `new`, and the id of that call.
fn moved_repository(call: Call) -> (Fixture, String) {
    let fx = Fixture::with_files(&[("old/f", "text\n")]);
    on_host(&fx, "old", "git init -q; git add f");
    let id = change(
        &mut Server::exec(&fx, User::Root, &["--without-guard", "code-git"]),
        call,
    );
    (fx, id)
}

#[test]
fn a_moved_repository_goes_back_after_git_rewrote_its_index() {
    // The second rewrite also changes the file's size.
    for rewrite in [
        "git update-index --force-write-index --refresh",
        "git update-index --untracked-cache",
    ] {
        for call in moves() {
            let (fx, id) = moved_repository(call);
            let digest = || on_host(&fx, "new", "sha256sum .git/index");
            let as_moved = digest();
            on_host(&fx, "new", &format!("touch -d 2020-01-01 f; {rewrite}"));
            assert_ne!(digest(), as_moved);
            undone(&fx, &[&id]);
            assert!(!fx.has("new"));
            assert_eq!(on_host(&fx, "old", "git status --porcelain"), "A  f\n");
        }
    }
}

#[test]
fn staging_something_else_in_a_moved_repository_is_a_conflict() {
    for call in moves() {
        let (fx, id) = moved_repository(call);
        on_host(&fx, "new", "git rm -q --cached f");
        assert_mentions(
            &at_the_command_line(&fx, &[&id, "--yes"], 1),
            &[".git/index", "changed since"],
        );
    }
}
