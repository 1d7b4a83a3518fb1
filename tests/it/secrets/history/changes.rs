//! What a command may not do to a repository that holds closed blobs.

use super::{STAND_IN, Scene, person, readable, serve, serve_with};
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, assert_mentions};
use crate::secrets::random_word;

/// With this, no approval stands before the check that is under test.
fn serve_unguarded(fx: &Fixture) -> Server {
    serve_with(fx, User::Root, &["--without-guard", "code-git"])
}

#[test]
fn a_closed_blob_gets_no_other_path() {
    let scene = Scene::new("", ":");
    let mut server = serve_unguarded(&scene.fx);
    let blob = scene.id("HEAD:private/plan");
    let tree = format!("printf '100644 blob {blob}\\topen\\n' | git mktree --missing");
    for line in [
        &format!("git update-index --add --cacheinfo 100644,{blob},open"),
        &format!("git update-index --add --cacheinfo 120000,{blob},open"),
        "git read-tree --prefix=open/ HEAD:private",
        "git commit-tree -m top HEAD:private",
        &tree,
        "printf '040000 tree %s\\topen\\n' $(git rev-parse HEAD:private) | git mktree",
        &format!("t=$({tree}); echo $t | git pack-objects -q .git/objects/pack/pack; git prune-packed"),
        &format!("git init -q other; cd other; {tree}"),
    ] {
        assert_mentions(
            &scene.assert_lands_nothing(&mut server, line),
            &["another path", "rolled back"],
        );
    }
    server.run("git mv --sparse .env open");
    assert_eq!(person(&scene.fx, "git status -s"), "");
}

#[test]
fn nor_does_it_get_one_in_two_steps() {
    let scene = Scene::new("", ":");
    let mut server = serve(&scene.fx);
    let inner = format!("printf '100644 blob {}\\t.env\\n'", scene.id("HEAD:.env"));
    let id = server
        .run(&format!(
            "mkdir /tmp/o; {inner} | GIT_OBJECT_DIRECTORY=/tmp/o git mktree --missing"
        ))
        .ok();
    server
        .run(&format!(
            "printf '040000 tree {}\\topen\\n' | git mktree --missing",
            id.trim()
        ))
        .ok();
    assert_mentions(
        &scene.assert_lands_nothing(&mut server, &format!("{inner} | git mktree")),
        &["open/.env"],
    );
}

#[test]
fn a_file_of_the_agents_own_that_equals_a_closed_blob_can_be_committed() {
    let scene = Scene::new("", "echo '{}' > private/settings; git add -A; git commit -qm settings");
    let mut server = serve(&scene.fx);
    assert_mentions(&server.run("git show HEAD:private/settings").ok(), &[STAND_IN]);
    server
        .run("echo '{}' > mine && git add mine && git commit -qm mine")
        .ok();
    assert_eq!(server.run("git show HEAD:mine").ok(), "{}\n");
    assert_eq!(person(&scene.fx, "git fsck --strict; git status -s"), "");
}

#[test]
fn no_stand_in_is_committed_or_checked_out() {
    let setup = "git switch -qc side HEAD~; echo other >> private/plan; git commit -qam side; git switch -q main; \
                 git mv start private/start; git commit -qm moved; echo fresh > start; git add start; git commit -qm fresh";
    let scene = Scene::new("", setup);
    let mut server = serve(&scene.fx);
    for line in [
        "git switch -qd HEAD~2",
        "git show HEAD:.env > copy",
        "git show HEAD:.env | git hash-object -w --stdin | xargs -I_ git update-index --cacheinfo 100644,_,.env",
        "git checkout -q side -- private",
        "git merge side",
        "git merge -X theirs -m merged side",
        "echo '* merge=union' > /tmp/a; git -c core.attributesFile=/tmp/a merge -m merged side",
    ] {
        scene.assert_lands_nothing(&mut server, line);
    }
    server
        .run("git log -p > log.txt && git add log.txt && git commit -qm quoted")
        .ok();
}

#[test]
fn maintenance_and_copies_of_the_view_do_not_land() {
    for finish in [":", "git gc -q"] {
        let scene = Scene::new("", finish);
        let mut server = serve_unguarded(&scene.fx);
        for line in [
            "git gc",
            "git pack-refs --all",
            "git for-each-ref --format='%(objectname) %(refname)' > /tmp/refs; cp /tmp/refs .git/packed-refs",
            "find .git/objects -type f -empty -delete",
            "cp -r .git copy.git",
            "git clone -q --no-hardlinks --no-checkout . copy",
            "cp -a .git /tmp/git; rm -rf .git; cp -a /tmp/git .git",
            "git sparse-checkout reapply; echo /start > .git/info/sparse-checkout",
            "git update-ref refs/replace/$(git rev-parse HEAD:notes) HEAD:.env",
            "git init -q other; echo $PWD/.git/objects > other/.git/objects/info/alternates",
        ] {
            assert_mentions(
                &scene.assert_lands_nothing(&mut server, line),
                &["policy closes", "user"],
            );
        }
        for line in [
            "git repack -ad",
            "git prune",
            "git maintenance run",
            "git multi-pack-index write",
        ] {
            server.run(line);
            assert_eq!(
                person(&scene.fx, "git fsck --strict --no-dangling; git replace -l"),
                "",
                "{line}"
            );
        }
        assert_eq!(person(&scene.fx, "git show HEAD:.env"), scene.fx.text(".env"));
    }
}

#[test]
fn an_object_under_a_false_name_does_not_land() {
    let scene = Scene::new("", "git gc -q");
    let mut server = serve(&scene.fx);
    let path = scene.loose_path("HEAD^{tree}");
    let forge = format!(
        "t=$(printf '100644 blob %s\\tx\\n' $(git rev-parse HEAD:notes) | git mktree); mkdir -p $(dirname {path}); \
         mv .git/objects/$(echo $t | sed 's|..|&/|') {path}"
    );
    scene.assert_lands_nothing(&mut server, &forge);
}

#[test]
fn taking_away_what_names_a_blob_opens_nothing_even_after_a_restart() {
    let fx = Fixture::with_files(&[("start", "start\n")]);
    let [staged, committed, open] = [(); 3].map(|()| random_word(24));
    let script = format!(
        "git init -q; git add -A; git commit -qm start; echo {open} | git hash-object -w --stdin; git switch -qc side; \
         mkdir private; echo {committed} > private/a; git add -A; git commit -qm a; git switch -q main; \
         mkdir private; echo {staged} > private/b; git add -A; rm -r private"
    );
    person(&fx, &script);
    let erase = "for o in $(git rev-parse side side^{tree} side:private); do rm -f .git/objects/$(echo $o | sed 's|..|&/|'); \
                 done; rm -r .git/refs/heads/side .git/logs; git read-tree HEAD";
    let mut server = serve(&fx);
    server.run(erase).ok();
    for mut server in [server, serve(&fx)] {
        assert_eq!(readable(&mut server, ".git", &[&staged, &committed, &open]), [&open]);
    }
}
