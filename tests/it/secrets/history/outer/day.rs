//! Ordinary work needs no approval, and can be undone.

use super::{Layout, Outer};
use crate::harness::call::undo;
use crate::harness::exec::{User, command};
use crate::harness::{sha256, wait};
use crate::secrets::history::{STAND_IN, printed, readable, serve_with};
use crate::secrets::random_word;

const DAY: [&str; 14] = [
    "test -z \"$(git status --porcelain)\" && test $(git branch --show-current) = work",
    "mkdir src && echo one > src/a && echo noise > debug.log && git add -A && git commit -qm one",
    "git clean -fdq && test -e debug.log && test -z \"$(git ls-files debug.log)\"",
    "echo two >> src/a && echo new > b && git stash -uq && test ! -e b",
    "git switch -qc topic && git stash pop -q && git add -A && git commit -qm two",
    "git switch -q work && echo three > c && git add c && git commit -qm three",
    "git rebase -q work topic && git switch -q work && git merge -q --no-ff -m merge topic",
    "git switch -qc clash && echo mine > c && git commit -qam mine && git switch -q work",
    "echo theirs > c && git commit -qam theirs && ! git rebase -q work clash",
    "echo both > c && git add c && GIT_EDITOR=true git rebase --continue",
    "git switch -q work && git cherry-pick clash && git revert --no-edit HEAD",
    "git mv b d && git commit -qm moved && git commit -q --amend -m renamed && git tag -am v v1",
    "echo oops > c && git commit -qam oops && git reset -q --hard HEAD~ && git branch -qD clash",
    "git log -p --all --stat > /dev/null && git blame c > /dev/null && git grep -q theirs && git show -q v1",
];

fn assert_a_day_works(layout: Layout) {
    for user in User::BOTH {
        let outer = Outer::new(layout);
        let env = format!("API_TOKEN={}\n", random_word(24));
        // As an ordinary user, with a closed file that git does not track and with a split index.
        if user == User::Ordinary {
            outer.fx.write(".env", &env);
            outer.person("git config core.splitIndex true; git update-index --split-index");
        }
        let mut server = outer.serve(user);
        for line in DAY {
            server.run(line).ok();
            let marks = outer.person("git ls-files -v :/ | grep '^[^HM]' || :");
            assert_eq!(marks, "", "{line}");
        }
        // This trusts the stat data in the index. An ordinary user's git has seen other owners.
        if user == User::Root {
            assert_eq!(outer.person("git diff-files --name-only"), "");
        }
        let state = "git fsck --strict --no-dangling; git status -s -uno; git stash list";
        assert_eq!(outer.person(state), "");
        assert_eq!(
            outer.person("git diff --name-only --relative main work"),
            "c\nd\nsrc/a\n"
        );
        assert_eq!(outer.person("git diff --name-only main work | wc -l"), "3\n");
        assert_eq!(outer.fx.has(".env"), user == User::Ordinary);
        let leftovers = format!("grep -rl 'closed by the policy' {} || :", outer.all.display());
        assert_eq!(outer.person(&leftovers), "");
    }
}

#[test]
fn a_day_in_a_plain_repository() {
    assert_a_day_works(Layout::Plain);
}

#[test]
fn a_day_in_a_linked_work_tree() {
    assert_a_day_works(Layout::Linked);
    assert_a_day_works(Layout::LinkedToBare);
}

#[test]
fn a_day_in_a_submodule() {
    assert_a_day_works(Layout::Submodule);
}

#[test]
fn a_day_in_a_folder_of_a_larger_repository() {
    assert_a_day_works(Layout::Folder);
    assert_a_day_works(Layout::FolderOfLinked);
}

#[test]
fn what_lies_outside_the_root_is_closed_in_history_and_on_disk() {
    for (layout, user) in [(Layout::Folder, User::Root), (Layout::FolderOfLinked, User::Ordinary)] {
        let outer = Outer::new(layout);
        let [unnamed, patch, of_tool, of_module, large, secret] = [(); 6].map(|()| random_word(24));
        outer.person(&format!(
            "git=$(git rev-parse --path-format=absolute --git-common-dir); echo {unnamed} | git hash-object -w --stdin; \
             printf 'diff --git a/x b/x\\n+{patch}\\n' > $git/COMMIT_EDITMSG; echo {of_tool} > $git/tool-backup; \
             mkdir -p $git/lfs/objects/ab/ab; echo {large} > $git/lfs/objects/ab/ab/{}; \
             git init -q $HOME/lib; echo {of_module} > $HOME/lib/f; git -C $HOME/lib add f; git -C $HOME/lib commit -qm f; \
             git submodule -q add $HOME/lib ../lib; echo API_TOKEN={secret} > .env; git add .env; git commit -qm more",
            "ab".repeat(32)
        ));
        let mut server = outer.serve(user);
        let git_dir = outer.all.join("main/.git").display().to_string();
        let [packed, loose] = &outer.api_words;
        let words = [packed, loose, &unnamed, &secret, &outer.web_word];
        assert_eq!(readable(&mut server, &git_dir, &words), [&outer.web_word]);

        let all = outer.all.display();
        let plain = [packed, loose, &patch, &of_tool, &large, &outer.web_word].map(|word| format!("-e {word}"));
        let found = server.run(&format!("grep -rls {} {all}; :", plain.join(" "))).ok();
        assert_eq!(found, outer.fx.abs("page") + "\n");
        assert_eq!(server.run(&format!("find {git_dir} -path '*/modules/*/HEAD'")).ok(), "");
        assert_eq!(server.run("cat ../../.gitignore").ok(), "*.log\n");
        assert!(server.run("git log -p -- ../api").ok().contains(STAND_IN));
        let hint = server.run(&format!("git clone -q --no-local {git_dir} /tmp/copy")).body["hint"].to_string();
        assert!(hint.contains("outside the roots"), "{hint}");
    }
}

#[test]
fn a_file_that_equals_one_outside_can_be_committed_and_read() {
    let outer = Outer::new(Layout::Folder);
    let mut server = outer.serve(User::Root);
    server
        .run("echo {} > twin.json && git add -A && git commit -qm twin")
        .ok();
    assert_eq!(
        server.run("rm twin.json && git restore . && cat twin.json").ok(),
        "{}\n"
    );
    assert_eq!(
        outer.person("git fsck --strict --no-dangling; git show HEAD:./twin.json"),
        "{}\n"
    );
}

#[test]
fn work_is_merged_and_rebased_onto_the_persons_commits_that_changed_other_folders() {
    for line in [
        "git merge -q --no-edit topic",
        "git rebase -q work topic",
        "git cherry-pick topic",
        "git switch -qd topic && git merge -q --no-edit work",
    ] {
        let outer = Outer::new(Layout::Folder);
        let mut server = outer.serve(User::Root);
        server
            .run("git switch -qc topic && echo new > new && git add . && git commit -qm new && git switch -q work")
            .ok();
        outer.person(
            "echo third > ../api/code; git mv ../api/empty.json ../../moved.json; git commit -qam third; \
             echo unsaved >> ../api/code",
        );
        server.run(line).ok();
        let state = "git status --porcelain; git show HEAD:apps/api/code HEAD:apps/web/new";
        assert_eq!(outer.person(state), " M apps/api/code\nthird\nnew\n", "{line}");
    }
}

#[test]
fn a_push_sends_the_new_commits() {
    let outer = Outer::new(Layout::Folder);
    // A remote that already has the history, where a command can reach it.
    outer.person("git init -q --bare remote.git; git push -q $PWD/remote.git work; echo remote.git > .gitignore");
    let mut server = outer.serve(User::Root);
    server
        .run("echo more >> page && git commit -qam more && git push -q $PWD/remote.git work")
        .ok();
    let state = "git -C remote.git fsck --strict --no-dangling 2> /dev/null; git -C remote.git log -1 --format=%s work";
    assert_eq!(outer.person(state), "more\n");
}

#[test]
fn a_remote_is_added_and_tracked_under_any_name_of_the_git_folder() {
    for layout in [Layout::Linked, Layout::LinkedToBare, Layout::Submodule, Layout::Folder] {
        let outer = Outer::new(layout);
        outer.person("git init -q --bare remote.git; git remote add near $PWD/remote.git; git push -q near work");
        let mut server = outer.serve(User::Ordinary);
        server.run("git remote add far https://example.com/far.git").ok();
        server
            .run("git commit -qm more --allow-empty && git push -qu near work")
            .ok();
        let state = "git config remote.far.url; git config branch.work.remote";
        assert_eq!(outer.person(state), "https://example.com/far.git\nnear\n", "{layout:?}");
        assert_eq!(
            server.run("git remote add own ./own").body["success"],
            false,
            "{layout:?}"
        );
    }
}

#[test]
fn the_persons_sparse_checkout_of_a_larger_repository_stays_as_it_is() {
    let outer = Outer::new(Layout::Folder);
    outer.person("cd ../..; git sparse-checkout set --sparse-index apps/web");
    let state = "cd ../..; cat .git/info/sparse-checkout; git ls-files -v; git status -s; ls apps";
    let before = outer.person(state);
    let line = "echo more >> page && git stash -q && git stash pop -q && git commit -qam more";
    outer.serve(User::Root).run(line).ok();
    assert_eq!(outer.person(state), before);
    assert_eq!(outer.person("git show --format= --name-status"), "M\tapps/web/page\n");
}

#[test]
fn a_commit_is_recorded_and_can_be_undone_by_the_agent_and_by_the_person() {
    for (layout, user) in [(Layout::Linked, User::Ordinary), (Layout::Folder, User::Root)] {
        let outer = Outer::new(layout);
        let state = "git fsck --strict --no-dangling; git status -sb; git for-each-ref; git reflog";
        let before = outer.person(state);
        let mut server = outer.serve(user);
        let line = "git switch -qc topic && echo new > new && git add -A && git commit -qm new";
        let ran = server.run(line);
        ran.ok();
        outer.person("git status");
        server.ok(undo(&ran.body["call_id"]));
        assert_eq!(outer.person(state), before);

        let ran = server.run(line);
        ran.ok();
        server.close();
        let id = ran.body["call_id"].as_str().unwrap();
        let record = outer.fx.run(&["audit", "show", "--call", id]);
        assert!(
            String::from_utf8_lossy(&record.stdout).contains(".git/refs/heads/topic"),
            "{record:?}"
        );
        let undone = outer.fx.run(&["undo", id, "--yes"]);
        assert!(undone.status.success(), "{undone:?}");
        assert_eq!(outer.person(state), before);
    }
}

#[test]
fn a_crash_leaves_the_root_and_the_git_folder_in_step() {
    let outer = Outer::new(Layout::Linked);
    let mut server = outer.serve(User::Root);
    let line = "echo new > new && git add new && git commit -qm new && \
                seq -f 'create refs/tags/t%g HEAD' 500 | git update-ref --stdin";
    server.send("tools/call", command(line).with("timeout", 80).params());
    let tags = outer.all.join("main/.git/refs/tags");
    wait::wait_until(|| tags.read_dir().unwrap().next().is_some());
    server.kill();

    outer.serve(User::Root).run("true").ok();
    let all = outer.all.display();
    let state = outer.person(&format!(
        "git fsck --strict --no-dangling; git status -s; find {all} -name '.fsgate-*'; git log -1 --format=%s; git tag | wc -l"
    ));
    assert!(["second\n0\n", "new\n500\n"].contains(&state.as_str()), "{state}");
}

#[test]
fn two_folders_of_one_repository_are_committed_together() {
    let outer = Outer::new(Layout::Folder);
    outer.person("mkdir ../../docs; echo first > ../../docs/page; git add -A; git commit -qm docs");
    let docs = outer.all.join("main/docs").display().to_string();
    let mut server = serve_with(&outer.fx, User::Root, &["--exec-git", "--allowed", &docs]);
    let line = "echo more | tee -a page >> ../../docs/page && git stash -q && git stash pop -q && git commit -qam both";
    server.run(line).ok();
    let state = "git status -s; git show --format= --name-only";
    assert_eq!(outer.person(state), "apps/web/page\ndocs/page\n");
    outer.assert_refused(&mut server, "git revert --no-edit main", "would alter 'apps/api/code'");
}

#[test]
fn a_submodule_in_the_folder_works_too() {
    let outer = Outer::new(Layout::Folder);
    outer.person(
        "git init -q $HOME/lib; git -C $HOME/lib commit -qm start --allow-empty; git submodule -q add $HOME/lib lib; \
         git commit -qm lib",
    );
    let line = "echo new > lib/f && git -C lib add f && git -C lib commit -qm new && git commit -qam newer";
    outer.serve(User::Ordinary).run(line).ok();
    let state = "git status -s; git show --format= --name-only; git -C lib show HEAD:f";
    assert_eq!(outer.person(state), "apps/web/lib\nnew\n");
}

#[test]
fn the_large_files_of_the_folder_stay_open() {
    let outer = Outer::new(Layout::Folder);
    let words = [(); 2].map(|()| random_word(24));
    for (folder, word) in [".", "../api"].iter().zip(&words) {
        let id = sha256(word);
        let stored = format!("../../.git/lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]);
        let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 24\n");
        outer.fx.write(stored, word);
        outer.fx.write(format!("{folder}/large"), pointer);
    }
    outer.person("git add -A; git commit -qm large");
    let found = printed(
        &mut outer.serve(User::Root),
        "find ../../.git/lfs -type f -exec cat {} +",
    );
    assert_eq!(found.trim(), words[0]);
}
