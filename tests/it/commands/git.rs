//! Git must not take a masked file that it tracks for a deleted one.

use super::{Held, MASKING, changes, serve, serve_with};
use crate::harness::code::*;
use crate::harness::exec::{User, on_host};
use crate::harness::{Fixture, assert_mentions};

const MASKED: [&str; 4] = [".env", "d/sealed", "hidden", "hidden-d/f"];

/// A repository in `folder` that tracks `f` and the masked files.
fn repository(fx: &Fixture, folder: &str, init_flags: &str) {
    for path in MASKED.iter().chain(&["f"]) {
        fx.write(format!("{folder}/{path}"), "first\n");
    }
    let identity = "git config user.name Test; git config user.email test@example.com";
    on_host(
        fx,
        folder,
        &format!("git init -qb main {init_flags}; {identity}; git add -A; git commit -qm first"),
    );
}

#[track_caller]
fn assert_everyday_git_keeps_masked_files(fx: &Fixture, user: User, folder: &str) {
    let mut server = serve_with(fx, user, MASKING);
    let tracked = on_host(fx, folder, "git ls-files -v");
    for line in [
        "test -z \"$(git status --porcelain)\"",
        "echo second > f && git add -A && git commit -qm second",
        "echo third > f && git commit -qam third",
        "echo stashed > f && git stash -q && grep -q third f",
        "git checkout -qb side HEAD~1 && grep -q second f",
        "git checkout -q main && git stash pop -q && git commit -qm fourth f",
        "git reset -q --hard HEAD~1 && git checkout -q . && git clean -fdq",
    ] {
        server.run(&format!("cd {folder} && {line}")).ok();
        assert_eq!(on_host(fx, folder, "git ls-files -v"), tracked, "after {line}");
    }
    let history =
        "git fsck --strict --no-dangling; git status --porcelain; git log --all --format= --name-status main@{1}";
    let history = on_host(fx, folder, history);
    assert!(
        history.lines().all(|line| line == "M\tf" || line.starts_with("A\t")),
        "{history}"
    );
    assert_eq!(history.matches("M\tf").count(), 3);
    for path in MASKED {
        assert_eq!(fx.text(format!("{folder}/{path}")), "first\n");
    }
}

#[test]
fn git_never_records_the_removal_of_a_masked_file() {
    for user in User::BOTH {
        let fx = Fixture::new();
        repository(&fx, ".", "");
        assert_everyday_git_keeps_masked_files(&fx, user, ".");
    }
}

#[test]
fn that_holds_for_a_version_4_index_and_for_sha_256() {
    for (init_flags, version) in [("", 4), ("--object-format=sha256", 2), ("--object-format=sha256", 4)] {
        let fx = Fixture::new();
        repository(&fx, "project", init_flags);
        on_host(&fx, "project", &format!("git update-index --index-version {version}"));
        assert_everyday_git_keeps_masked_files(&fx, User::Ordinary, "project");
        assert_eq!(fx.bytes("project/.git/index")[7], version);
    }
}

#[test]
fn that_holds_in_a_submodule() {
    let fx = Fixture::new();
    repository(&fx, ".", "");
    repository(&fx, "sub", "");
    on_host(
        &fx,
        ".",
        "git submodule -q add ./sub sub; git submodule -q absorbgitdirs; git commit -qm sub",
    );
    assert!(fx.path("sub/.git").is_file());
    assert_everyday_git_keeps_masked_files(&fx, User::Root, "sub");
}

#[test]
fn the_users_own_marks_and_edits_survive() {
    let fx = Fixture::new();
    repository(&fx, ".", "");
    on_host(&fx, ".", "git update-index --skip-worktree hidden; echo edited > .env");
    let mut server = serve_with(&fx, User::Root, MASKING);
    assert_eq!(changes(&fx, &server.run("git --no-optional-locks status")), [""; 0]);
    server.run("echo second > f && git commit -qam second").ok();
    assert_eq!(
        on_host(&fx, ".", "git ls-files -v | grep -v ^H; git status --porcelain"),
        "S hidden\n M .env\n"
    );
    assert_eq!(fx.text(".env"), "edited\n");
}

#[test]
fn what_would_change_a_hidden_file_or_drop_it_from_the_index_lands_nothing() {
    let fx = Fixture::new();
    repository(&fx, ".", "");
    on_host(
        &fx,
        ".",
        "git rm -q .env d/sealed; git commit -qm second; echo third | tee f > hidden; git commit -qam third",
    );
    let (mut server, before) = (serve_with(&fx, User::Root, MASKING), fx.tree());
    for line in [
        "git checkout -q HEAD~1",
        "git rm -q --cached --sparse hidden && git commit -qm lost",
        "rm .git/index && git add -A && git commit -qm lost",
    ] {
        assert_mentions(&server.run(line).refused(DENIED).message, &["rolled back"]);
        assert_eq!(fx.tree(), before, "{line}");
    }
    assert_ne!(server.run("git read-tree HEAD && git commit -qam lost").code(), 0);
    assert_eq!(
        on_host(&fx, ".", "git status --porcelain; git log -1 --format=%s"),
        "third\n"
    );
}

#[test]
fn an_unreadable_file_leaves_the_index_only_on_purpose() {
    let fx = Fixture::new();
    repository(&fx, ".", "");
    let mut server = serve_with(&fx, User::Root, "");
    assert_ne!(server.run("git read-tree HEAD && git commit -qam lost").code(), 0);
    assert_eq!(
        on_host(&fx, ".", "git status --porcelain; git log --format=%s"),
        "first\n"
    );
    server.run("git rm -q --cached --sparse .env").ok();
    assert_eq!(on_host(&fx, ".", "git status --porcelain"), "D  .env\n?? .env\n");
}

#[test]
fn a_split_index_without_its_shared_index_is_refused_with_the_cure() {
    let fx = Fixture::new();
    repository(&fx, ".", "");
    let mut server = serve_with(&fx, User::Root, MASKING);
    on_host(&fx, ".", "git update-index --split-index; rm .git/sharedindex.*");
    let failure = server.run("git commit -am x").refused(IO);
    assert_eq!(failure.reason, "git_index");
    assert_mentions(&failure.message, &["delete the index", "git reset"]);
    on_host(&fx, ".", "rm .git/index; git reset -q");
    assert_eq!(server.run("git status --porcelain").ok(), "");
}

#[test]
fn git_goes_on_from_what_landed_and_can_rewrite_its_config_unchanged() {
    let fx = Fixture::with_files(&[("g", "first\n")]);
    repository(&fx, ".", "");
    on_host(
        &fx,
        ".",
        "git checkout -qb side; echo 1 | tee f g; git commit -qam side; git checkout -q main",
    );
    let mut server = serve_with(&fx, User::Root, "");
    let is_clean = "git diff-files --quiet";
    for line in [
        "echo 2 > f; git commit -qam main",
        is_clean,
        "! git merge side",
        "git merge --abort",
        is_clean,
        "git branch -D side",
    ] {
        server.run(line).ok();
    }
    assert_eq!(
        (fx.text("g"), on_host(&fx, ".", "git branch")),
        ("first\n".into(), "* main\n".into())
    );
    server.run("chmod +x .git/config").refused(APPROVAL);
}

#[test]
fn an_editors_refresh_of_the_index_is_no_conflict_and_staging_is() {
    let fx = Fixture::with_files(&[("a", "0"), ("b", "0"), ("c", "0")]);
    on_host(
        &fx,
        ".",
        "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first",
    );
    let mut server = serve(&fx);
    let held = Held::start(&fx, &mut server, "echo 1 > a; git add a");
    let index = fx.bytes(".git/index");
    on_host(&fx, ".", "touch -d yesterday b; git status");
    assert_ne!(fx.bytes(".git/index"), index);
    held.release(&mut server).ok();
    assert_eq!(on_host(&fx, ".", "git status --short"), "M  a\n");

    let held = Held::start(&fx, &mut server, "echo 1 > b; git add b");
    on_host(&fx, ".", "echo 1 > c; git add c");
    assert_eq!(held.release(&mut server).body["reason"], "conflict");
    assert_eq!(on_host(&fx, ".", "git status --short"), "M  a\nM  c\n");
}
