//! What would reach beyond the root lands nothing.

use super::{Layout, Outer};
use crate::harness::call::{list, read, write};
use crate::harness::code::{APPROVAL, ESCAPE};
use crate::harness::exec::{User, command};

const ALTERS: &str = "would alter 'apps/api/";
const OUT_OF_STEP: &str = "HEAD would move";
const IN_INDEX: &str = "index would change for 'apps/api/";
const OTHER_TREE: &str = "belongs to a work tree outside the roots";

/// Makes the tree `$tree` of `HEAD` after `edit`, in an index of its own.
fn crafted(edit: &str) -> String {
    format!(
        "cd ../.. && tree=$(export GIT_INDEX_FILE=/tmp/crafted; git read-tree HEAD && git update-index {edit} && \
         git write-tree)"
    )
}

#[test]
fn a_commit_that_alters_a_path_outside_the_root_does_not_land() {
    for user in User::BOTH {
        let outer = Outer::new(Layout::Folder);
        outer.person("git switch -qc theirs; echo third > ../api/code; git commit -qam third; git switch -q work");
        let mut server = outer.serve(user);
        server.run("echo more >> page && git commit -qam more").ok();
        let added = crafted("--add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),apps/api/new");
        let removed = crafted("--force-remove apps/api/code");
        for line in [
            "git cherry-pick theirs",
            "git rebase -q work theirs && git switch -q work",
            "git revert --no-edit main",
            "git merge -q -s ours --no-edit theirs",
            "git rm -q --sparse --cached ../api/code && git commit -qm gone",
            "git commit-tree -p HEAD -m old HEAD~2^{tree}",
            &format!("{added} && git branch crafted $(git commit-tree -p HEAD -m crafted $tree)"),
            &format!("{removed} && git commit-tree -p HEAD -m unnamed $tree"),
            // A merge with an ancestor must not bring that one's versions back.
            "git commit-tree -p HEAD -p HEAD~2 -m back HEAD~2^{tree}",
        ] {
            assert_eq!(
                outer.assert_refused(&mut server, line, ALTERS).reason,
                "outer_repository"
            );
        }
    }
}

#[test]
fn the_persons_files_outside_the_root_stay_in_step_with_head_and_index() {
    for (layout, user) in [(Layout::Folder, User::Ordinary), (Layout::FolderOfLinked, User::Root)] {
        let outer = Outer::new(layout);
        outer.person("git switch -qc theirs; echo third > ../api/code; git commit -qam third; git switch -q work");
        let mut server = outer.serve(user);
        server.run("echo more >> page && git commit -qam more").ok();
        for (line, cause) in [
            ("git switch -q theirs", OUT_OF_STEP),
            ("git merge -q --no-edit theirs", OUT_OF_STEP),
            ("git pull -q --rebase . theirs", OUT_OF_STEP),
            ("git reset -q --soft HEAD~2", OUT_OF_STEP),
            ("git update-ref refs/heads/work theirs", OUT_OF_STEP),
            ("git update-ref -d refs/heads/work", OUT_OF_STEP),
            ("git rm -q --sparse --cached ../api/code", IN_INDEX),
            ("git cherry-pick -n theirs", IN_INDEX),
            ("git update-index --assume-unchanged ../api/code", IN_INDEX),
            ("rm $(git rev-parse --git-path index)", "index would change"),
        ] {
            outer.assert_refused(&mut server, line, cause);
        }
    }
}

#[test]
fn what_the_person_has_staged_or_stashed_outside_the_root_is_left_alone() {
    let outer = Outer::new(Layout::Folder);
    outer.person(
        "echo stashed > ../api/code; git stash -q; echo staged > ../api/code; git add ../api; echo more >> page",
    );
    let mut server = outer.serve(User::Root);
    for (line, cause) in [
        ("git commit -qam all", ALTERS),
        ("git add -A && git commit -qm all", "git commit -- ."),
        ("git stash -q", ALTERS),
        ("git reset -q --hard", IN_INDEX),
        ("git stash drop -q", "drop a stash"),
    ] {
        outer.assert_refused(&mut server, line, cause);
    }
    server.run("git commit -qm mine -- .").ok();
    let state = "git status --porcelain; git show --format= --name-only";
    assert_eq!(outer.person(state), "M  apps/api/code\napps/web/page\n");
}

#[test]
fn a_blob_from_outside_gets_no_path_in_the_root_and_its_stand_in_does_not_land() {
    let outer = Outer::new(Layout::Folder);
    let mut server = outer.serve(User::Root);
    for commit in ["HEAD", "HEAD~"] {
        let blob = format!("$(git rev-parse {commit}:apps/api/code)");
        for (line, cause) in [
            (
                format!("git update-index --add --cacheinfo 100644,{blob},apps/web/taken"),
                "another path",
            ),
            (format!("git cat-file -p {blob} > taken"), "stand-in"),
        ] {
            outer.assert_refused(&mut server, &line, cause);
        }
    }
    for (line, cause) in [
        ("git commit-graph write --reachable", "history outside the roots"),
        (
            "git rev-parse HEAD > ../../.git/info/grafts",
            "history outside the roots",
        ),
        (
            "rm -f ../../.git/objects/$(git rev-parse HEAD | sed 's,..,&/,')",
            "history outside the roots",
        ),
    ] {
        outer.assert_refused(&mut server, line, cause);
    }
}

#[test]
fn other_work_trees_cannot_be_changed() {
    for user in User::BOTH {
        let outer = Outer::new(Layout::Linked);
        outer.person("git worktree add -qb third ../third; git pack-refs --all");
        let mut server = outer.serve(user);
        let git = outer.all.join("main/.git").display().to_string();
        for (line, cause) in [
            (
                format!("git --git-dir={git} symbolic-ref HEAD refs/heads/work"),
                OTHER_TREE,
            ),
            (format!("git --git-dir={git} read-tree HEAD~"), OTHER_TREE),
            (
                format!("git --git-dir={git}/worktrees/third read-tree HEAD~"),
                OTHER_TREE,
            ),
            (
                format!("echo {git} > {git}/worktrees/linked/gitdir"),
                "ties the work tree",
            ),
            ("git worktree prune".into(), OTHER_TREE),
            ("git branch -m third renamed".into(), OTHER_TREE),
            ("git update-ref refs/heads/main HEAD~".into(), "would move the branch"),
            ("git update-ref -d refs/heads/third".into(), "would move the branch"),
        ] {
            outer.assert_refused(&mut server, &line, cause);
        }
        assert_ne!(server.run("git switch main").code(), 0);
    }
}

#[test]
fn hooks_and_config_stay_guarded_under_any_name_of_the_git_folder() {
    let hook = "echo 'echo hook' > $(git rev-parse --git-path hooks)/pre-commit";
    for line in [hook, "git config core.fsmonitor ./run"] {
        for layout in [Layout::Linked, Layout::Submodule, Layout::Folder] {
            let outer = Outer::new(layout);
            let before = outer.files();
            outer.serve(User::Root).run(line).refused(APPROVAL);
            assert!(outer.files() == before, "{layout:?}: {line}");
        }
        let outer = Outer::new(Layout::LinkedToBare);
        outer.assert_refused(&mut outer.serve(User::Root), line, "git may run");
    }
}

#[test]
fn the_git_folder_is_no_root_to_the_other_tools() {
    let outer = Outer::new(Layout::Folder);
    let git = outer.all.join("main/.git").display().to_string();
    outer.fx.link("link", &git);
    let mut server = outer.serve(User::Root);
    for call in [
        read(&format!("{git}/HEAD")),
        read("link/HEAD"),
        list(&git),
        write(&format!("{git}/refs/heads/new"), "x"),
    ] {
        let message = server.refused(call, ESCAPE).message;
        assert!(
            message.ends_with(&format!("in: {}", outer.fx.root.display())),
            "{message}"
        );
    }
    server
        .execute(&command("true").with("working_dir", git))
        .refused(ESCAPE);
}

#[test]
fn a_forged_cached_tree_does_not_reach_the_persons_next_commit() {
    let outer = Outer::new(Layout::Folder);
    outer.person("git write-tree");
    let script = "import sys\nold, new = map(bytes.fromhex, sys.argv[1:])\nfile = open('../../.git/index', 'r+b')\n\
                  data = file.read()\nassert old in data\nfile.seek(0)\nfile.write(data.replace(old, new))\n";
    outer.fx.write("forge.py", script);
    let mut server = outer.serve(User::Root);
    for folder in ["", "apps/api"] {
        let line = format!("python3 forge.py $(git rev-parse HEAD:{folder} HEAD~:{folder})");
        outer.assert_refused(&mut server, &line, "index would change");
    }
}
