//! Git keeps working, and nothing of the view is left in the repository.

use super::{Scene, person, serve, serve_with};
use crate::harness::assert_mentions;
use crate::harness::call::undo;
use crate::harness::exec::User;
use crate::harness::{Fixture, Server};
use crate::secrets::random_word;

/// Whatever a view could leave behind.
const LEFTOVERS: &str = "git for-each-ref --format='%(refname)' refs/replace; cat .git/packed-refs .git/config; \
                         ls .git/objects/pack .git/info remote.git/objects/pack; git ls-files -v | grep -v ^H || :; \
                         find .git remote.git -type f -empty -path '*/objects/*'; find .git -name replace; \
                         grep -rl 'closed by the policy' . || :";

#[test]
fn a_day_of_git_leaves_a_sound_repository_with_the_real_secrets() {
    for (user, init_flags) in [(User::Root, ""), (User::Ordinary, "--object-format=sha256")] {
        let setup = "git config gc.auto 1; git gc -q; echo remote.git >> .git/info/exclude; \
                     git clone -q --bare --no-hardlinks . remote.git; git remote add origin remote.git; git fetch -q; \
                     git switch -qc rotate; echo API_TOKEN=x$(od -An -N12 -tx8 /dev/urandom | tr -d ' ') > .env; \
                     git -c gc.auto=0 commit -qam rotate; git switch -q main; git pack-refs --all";
        let scene = Scene::new(init_flags, setup);
        let fx = &scene.fx;
        let [env, plan] = [".env", "private/plan"].map(|path| fx.text(path));
        let [env_id, rotated_id] = ["main:.env", "rotate:.env"].map(|name| scene.id(name));
        let leftovers = person(fx, LEFTOVERS);
        let mut server = serve_with(fx, user, &[]);
        for line in [
            "test -z \"$(git status --porcelain)\"",
            "echo one > a && git add -A && git commit -qm one",
            "git push -q origin main && git fetch -q && git diff --quiet origin/main",
            "echo two >> a && echo new > b && git stash -uq && test ! -e b",
            "git switch -qc topic && git stash pop -q && git add -A && git commit -qm two",
            "git switch -q main && echo three > c && git add c && git commit -qm three",
            "git rebase -q main topic && git switch -q main && git merge -q --no-ff -m merge topic",
            "git switch -qd main~4 && test ! -e a",
            "git switch -q main && git switch -qd $(git rev-list --max-parents=0 main) && test ! -e notes",
            "git switch -q main && test -e notes",
            "git switch -qd $(git rev-list --max-parents=0 main) && git switch -q main",
            "git switch -qc picked && git cherry-pick rotate && git switch -q main",
            "git rebase -q main rotate && git switch -qc merged main && git merge -q --no-ff -m m rotate",
            "git switch -q main && echo oops > a && git commit -qam oops && git reset -q --hard HEAD~",
            "git revert --no-edit HEAD~ && git mv a d && git commit -qm moved && git tag -am v v1",
            "git add -A && git write-tree && git clean -fdq && git push -q origin main v1",
            "git log -p --all --stat > /dev/null && git blame notes > /dev/null && git grep -q start",
        ] {
            server.run(line).ok();
            assert_eq!([fx.text(".env"), fx.text("private/plan")], [&*env, &*plan], "{line}");
            assert_eq!(person(fx, LEFTOVERS), leftovers, "{line}");
        }
        let check = "git fsck --strict --no-dangling; git -C remote.git fsck --strict --no-dangling; git status -s";
        assert_eq!(person(fx, check), "");
        assert_eq!(
            person(fx, "git show main:.env; git -C remote.git show main:private/plan"),
            env + &plan
        );
        assert_eq!(scene.id("main:.env"), env_id);
        for branch in ["picked", "rotate", "merged"] {
            assert_eq!(scene.id(&format!("{branch}:.env")), rotated_id, "{branch}");
        }
        scene.assert_closed_in(&mut server, ".git");
        scene.assert_closed_in(&mut server, "remote.git");
    }
}

#[test]
fn a_file_that_git_once_tracked_survives_a_visit_to_that_time() {
    let scene = Scene::new(
        "",
        "git rm -qr --cached .env private; rm -r private; git commit -qm untrack",
    );
    let env = scene.fx.text(".env");
    let mut server = serve(&scene.fx);
    for line in [
        "git switch -qd HEAD~",
        "git add -A && git commit -qam none --allow-empty",
        "git switch -q main",
    ] {
        server.run(line).ok();
        assert_eq!(scene.fx.text(".env"), env, "{line}");
        assert!(!scene.fx.has("private"), "{line}");
    }
    assert_eq!(scene.id("HEAD@{1}^{tree}"), scene.id("main~^{tree}"));
}

#[test]
fn a_closed_file_stays_when_git_removes_its_folder() {
    // This rule lets an agent delete the file.
    let rule = r#"forbid(principal, action == Action::"read", resource is Entry) when { resource.path like "*.ini" };"#;
    for line in [
        "git switch -q main",
        "git switch -q main && git switch -q topic",
        "git revert --no-edit HEAD",
    ] {
        let fx = Fixture::new();
        person(
            &fx,
            &format!(
                "git init -q; git commit -qm start --allow-empty; git switch -qc topic; mkdir -p web/conf web/lib; \
                 echo 1 | tee web/page web/lib/code; echo old > web/conf/db.ini; echo API_TOKEN={} > web/.env; \
                 git add -A; git commit -qm web; echo edited > web/conf/db.ini",
                random_word(20)
            ),
        );
        let before = fx.text("web/.env");
        let policy = fx.policy(rule);
        let mut server = Server::exec(&fx, User::Root, &["--policy", "builtin:default", "--policy", &policy]);
        let ran = server.run(line);
        ran.ok();
        assert_eq!(
            [fx.text("web/conf/db.ini"), fx.text("web/.env")],
            ["edited\n", &before],
            "{line}"
        );
        let has_left = !line.ends_with("topic");
        assert_eq!([fx.has("web/page"), fx.has("web/lib")], [!has_left; 2], "{line}");
        let hint = ran.body["hint"].as_str().unwrap_or_default();
        assert_eq!(
            hint.contains(r#"["web/.env","web/conf/db.ini"]"#),
            has_left,
            "{line}: {hint}"
        );
        server.ok(undo(&ran.body["call_id"]));
        assert_eq!(
            person(&fx, "git status -sb"),
            "## topic\n M web/conf/db.ini\n",
            "{line}"
        );
    }
}

#[test]
fn a_stash_that_changes_a_closed_file_is_not_half_applied() {
    let scene = Scene::new("", "echo PORT=1 >> .env; echo more >> notes; git stash -q");
    scene.assert_lands_nothing(&mut serve(&scene.fx), "git stash pop");
}

#[test]
fn a_failure_of_git_gets_only_a_hint_that_helps() {
    let scene = Scene::new("", ":");
    let mut server = serve(&scene.fx);
    assert_eq!(server.run("git switch nowhere").body.get("hint"), None);
    let hint = server.run("git rm --cached .env").body["hint"].to_string();
    assert!(hint.contains("--sparse") && !hint.contains("use_files"), "{hint}");
    server.run("git rm --cached --sparse .env").ok();
    assert_eq!(person(&scene.fx, "git status -s"), "D  .env\n?? .env\n");
}

#[test]
fn a_push_or_bundle_that_must_hold_a_closed_blob_fails_with_a_hint() {
    let scene = Scene::new("", "git init -q --bare remote.git");
    let mut server = serve(&scene.fx);
    for line in ["git push remote.git main", "git bundle create /tmp/all main"] {
        let ran = server.run(line);
        assert_ne!(ran.code(), 0, "{line}");
        assert_mentions(ran.body["hint"].as_str().unwrap(), &["policy closes", "user"]);
    }
    assert_eq!(
        person(
            &scene.fx,
            "cd remote.git; git for-each-ref; git fsck --strict 2> /dev/null"
        ),
        ""
    );
}

#[test]
fn a_fetch_of_many_objects_lands_its_pack() {
    let commits = "for n in $(seq 40); do echo $n > f$n; git add f$n; git commit -qm $n; done";
    let scene = Scene::new(
        "",
        &format!("git clone -q --no-hardlinks . other; cd other; {commits}; rm -r private"),
    );
    let mut server = serve(&scene.fx);
    server
        .run("git fetch -q other main && git merge -q FETCH_HEAD && ls .git/objects/pack/*.pack")
        .ok();
    assert_eq!(person(&scene.fx, "git fsck --strict --no-dangling; cat f40"), "40\n");
    scene.assert_closed_in(&mut server, "other/.git");
}

#[test]
fn the_persons_own_sparse_checkout_stays_as_it_is() {
    let setup = "mkdir in out; echo 1 | tee in/f out/f; git add -A; git commit -qm more; \
                 git sparse-checkout set --sparse-index in private";
    let scene = Scene::new("", setup);
    let state = "cat .git/info/sparse-checkout; git ls-files -v; git status -s; ls";
    let before = person(&scene.fx, state);
    let line = "echo 2 > in/f && git commit -qam two && git switch -qd HEAD~2 && git switch -q main";
    serve(&scene.fx).run(line).ok();
    assert_eq!(person(&scene.fx, state), before);
    assert_eq!(person(&scene.fx, "git show --format= --name-status"), "M\tin/f\n");
}

#[test]
fn a_new_work_tree_gets_no_stand_in() {
    let scene = Scene::new("", ":");
    let mut server = serve(&scene.fx);
    server.run("git worktree add -q linked").ok();
    let left = "find .git -name sparse-checkout; cd linked; ls -A; git ls-files -v | grep -v ^H || :";
    assert_eq!(person(&scene.fx, left), ".git\nnotes\nstart\n");
    server
        .run("cd linked && echo more >> notes && git commit -qam more")
        .ok();
    assert_eq!(scene.id("linked:.env"), scene.id("main:.env"));
}

#[test]
fn a_commit_and_the_removal_of_a_repository_can_be_undone() {
    let scene = Scene::new("", "git gc -q; rm .git/config; git config core.bare false");
    let mut server = serve_with(&scene.fx, User::Root, &["--without-guard", "code-git"]);
    let head = scene.id("HEAD");
    for line in [
        &format!("echo {} > new && git add -A && git commit -qm new", random_word(8)),
        "rm -rf .git",
    ] {
        let ran = server.run(line);
        ran.ok();
        server.ok(undo(&ran.body["call_id"]));
        assert_eq!(scene.id("HEAD"), head);
        assert_eq!(person(&scene.fx, "git fsck --strict --no-dangling; git status -s"), "");
        scene.assert_closed_in(&mut server, ".git");
    }
}
