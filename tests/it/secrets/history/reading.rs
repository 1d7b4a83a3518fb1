//! Which blobs are closed, and that no route in a command leads to them.

use super::{ALL_OBJECTS, HIDE, STAND_IN, Scene, person, printed, readable, serve, serve_with};
use crate::harness::exec::{User, command};
use crate::harness::{Fixture, Server, assert_mentions};
use crate::secrets::{approve, masks, random_word};

const PACKED: &str = "git repack -adfq";

/// Without their names, git makes the largest blob the base of the others, and that is a closed one.
fn packed_by_size(flags: &str) -> String {
    format!(
        "git cat-file --batch-all-objects --batch-check='%(objectname)' | git pack-objects -q {flags} .git/objects/pack/pack; \
         git prune-packed"
    )
}

#[test]
fn git_shows_stand_ins_and_no_route_gives_the_bytes() {
    let with_every_index = "git repack -adfqb; git multi-pack-index write --bitmap; git commit-graph write --reachable";
    let with_deltas_by_id = &*packed_by_size("");
    for (user, init_flags, finish) in [
        (User::Ordinary, "", ":"),
        (User::Root, "", with_every_index),
        (User::Root, "--object-format=sha256", PACKED),
        (User::Ordinary, "", with_deltas_by_id),
    ] {
        let scene = Scene::new(init_flags, finish);
        let mut server = serve_with(&scene.fx, user, &[]);
        for line in [
            "git show HEAD:.env",
            "git show HEAD~:private/plan",
            "git blame HEAD -- .env",
            "git grep closed HEAD",
        ] {
            assert_mentions(&server.run(line).ok(), &[STAND_IN]);
        }
        assert_mentions(
            &server.run("git log -p && git diff HEAD~2").ok(),
            &[STAND_IN, "private/plan", &scene.open],
        );
        scene.assert_closed_in(&mut server, ".git");
        let unpacked = format!(
            "git init -q {init_flags} /tmp/r; for p in .git/objects/pack/*.pack; do git -C /tmp/r unpack-objects < $p; \
             done; cp -rn .git/objects/?? /tmp/r/.git/objects; cd /tmp/r; {ALL_OBJECTS}"
        );
        assert_mentions(&printed(&mut server, &unpacked), &[&scene.open]);
        for route in [
            "git log -p --all",
            "git --no-replace-objects log -p --all",
            "git --no-replace-objects cat-file blob HEAD:.env",
            "git archive HEAD; git --no-replace-objects archive HEAD",
            &format!("git clone -q --no-hardlinks . /tmp/c; cd /tmp/c && {ALL_OBJECTS}"),
            &format!("git clone -q --no-local . /tmp/c; cd /tmp/c && {ALL_OBJECTS}"),
            &format!("git bundle create /tmp/b main; git clone -q /tmp/b /tmp/c; cd /tmp/c && {ALL_OBJECTS}"),
            &unpacked,
        ] {
            scene.assert_no_secret(&printed(&mut server, route), route);
        }
    }
}

#[test]
fn an_open_blob_that_is_a_delta_of_a_closed_one_is_whole_in_a_sound_pack() {
    let scene = Scene::new("", &packed_by_size("--delta-base-offset"));
    let stored = person(
        &scene.fx,
        "git cat-file --batch-all-objects --batch-check='%(objectname) %(deltabase)'",
    );
    let is_delta = |object, bases: [&str; 2]| {
        let mut pairs = bases
            .iter()
            .map(|base| format!("{} {}", scene.id(object), scene.id(base)));
        pairs.any(|pair| stored.contains(&pair))
    };
    assert!(
        is_delta("HEAD~:notes", ["HEAD~:private/plan", "HEAD:private/plan"]),
        "{stored}"
    );
    let check = "git verify-pack .git/objects/pack/*.idx && git show HEAD~:notes | git hash-object --stdin";
    assert_eq!(serve(&scene.fx).run(check).ok().trim(), scene.id("HEAD~:notes"));
}

#[test]
fn a_reftable_repository_works_too() {
    // The system's git may be too old for reftables.
    let path = format!("{}/target/tools/git/bin:/usr/bin:/bin", env!("CARGO_MANIFEST_DIR"));
    let migrate = format!("{PACKED}; PATH='{path}'; git refs migrate --ref-format=reftable");
    let scene = Scene::new("", &migrate);
    let policy = scene.fx.policy(HIDE);
    let mut gateway = scene
        .fx
        .exec_command(User::Root, &["--policy", "builtin:default", "--policy", &policy]);
    gateway.env("PATH", &path);
    let mut server = Server::connect(gateway);
    assert_mentions(&server.run("git log -p").ok(), &[STAND_IN, &scene.open]);
    scene.assert_closed_in(&mut server, ".git");
    server.run("echo more >> notes && git commit -qam more").ok();
    let check =
        format!("PATH='{path}'; git fsck --strict --no-dangling; git status -s; git rev-parse --show-ref-format");
    assert_eq!(person(&scene.fx, &check), "reftable\n");
}

#[test]
fn whatever_names_a_blob_closes_it() {
    let conflict = "git switch -qc side; echo side > private/x; git add -A; git commit -qm side; git switch -q main; \
                    b=$(git hash-object -w word); printf '100644 %s 2\\tprivate/x\\n' $b | git update-index --index-info; \
                    mkdir -p private; echo resolved > private/x; git add private/x";
    let ways = [
        ("the index", "mv word private/x; git add private; rm private/x"),
        ("a stash", "mv word private/x; git stash -uq"),
        (
            "a reflog",
            "mv word private/x; git add private; git commit -qm x; git reset -q --hard HEAD~",
        ),
        (
            "a tree alone",
            "mv word private/x; git add private; git write-tree; git reset -q --hard",
        ),
        ("a resolved conflict", conflict),
        (
            "a closed file that equals it",
            "mv word private/x; git add private; git reset -q",
        ),
        (
            "an unreachable commit in a cruft pack",
            "mv word private/x; git add private; git commit -qm x; git reset -q --hard HEAD~; \
             git reflog expire --expire=now --all; git gc -q --cruft",
        ),
        (
            "the index of a linked work tree",
            "git worktree add -q ../linked; mkdir ../linked/private; mv word ../linked/private/x; \
             git -C ../linked add private",
        ),
    ];
    for (way, script) in ways {
        let fx = Fixture::new();
        let [secret, open] = [random_word(24), random_word(24)];
        person(
            &fx,
            "git init -q; echo word > .gitignore; git add -A; git commit -qm start",
        );
        person(
            &fx,
            &format!(
                "echo {open} | git hash-object -w --stdin; echo {secret} > word; mkdir private; {script}; rm -f word"
            ),
        );
        assert_eq!(readable(&mut serve(&fx), ".git", &[&secret, &open]), [&open], "{way}");
    }
}

#[test]
fn a_blob_that_is_harmless_empty_or_equal_to_an_open_file_stays_open() {
    let token = format!("//registry.example.com/:_authToken={}\n", random_word(36));
    let fx = Fixture::with_files(&[(".npmrc", "ignore-scripts=true\n"), ("private/empty", "")]);
    fx.write("LICENSE", "The same licence\n");
    fx.write("private/LICENSE", "The same licence\n");
    person(&fx, "git init -q; git add -A; git commit -qm harmless");
    fx.write(".npmrc", &token);
    person(
        &fx,
        "git commit -qam secret; echo fund=false > .npmrc; git commit -qam last",
    );
    let mut server = serve(&fx);
    let shown = server
        .run("git show HEAD~2:.npmrc HEAD:private/LICENSE HEAD:private/empty HEAD:.npmrc")
        .ok();
    assert_eq!(shown, "ignore-scripts=true\nThe same licence\nfund=false\n");
    assert_mentions(&server.run("git show HEAD~:.npmrc").ok(), &[STAND_IN]);
    server
        .run("git switch -qd HEAD~2 && grep -q scripts .npmrc && git switch -q main")
        .ok();

    fx.write("LICENSE", "Another licence!\n");
    assert_mentions(&server.run("git show HEAD:private/LICENSE").ok(), &[STAND_IN]);
}

#[test]
fn it_follows_new_commits_new_packs_and_another_policy() {
    let scene = Scene::new("", ":");
    let mut server = serve(&scene.fx);
    scene.assert_closed_in(&mut server, ".git");
    let new = random_word(24);
    for script in [
        &format!("echo {new} > private/new; git add -A; git commit -qm new"),
        "git gc -q",
    ] {
        person(&scene.fx, script);
        assert_eq!(readable(&mut server, ".git", &[&new, &scene.open]), [&scene.open]);
    }
    let mut other = Server::exec(&scene.fx, User::Root, &[]);
    assert_eq!(readable(&mut other, ".git", &[&new, &scene.secrets[0]]), [&new]);
    scene.assert_closed_in(&mut server, ".git");
}

#[test]
fn a_pack_that_the_person_makes_while_a_command_runs_is_not_seen() {
    for is_state_in_root in [false, true] {
        let mut scene = Scene::new("", "echo state >> .git/info/exclude");
        if is_state_in_root {
            scene.fx.state = scene.fx.path("state");
        }
        let mut server = serve(&scene.fx);
        let line = "touch ~/started; until test -e ~/packed; do sleep 0.02; done; ls .git/objects/pack";
        let call = command(line).with("timeout", 80);
        let id = server.send("tools/call", call.params());
        let wait = "for n in $(seq 3000); do s=$(find .. -name started); test -n \"$s\" && break; sleep 0.02; done";
        person(
            &scene.fx,
            &format!("{wait}; git repack -aq; touch $(dirname $s)/packed"),
        );
        assert_eq!(server.finish(&call, id).ok(), "");
    }
}

#[test]
fn use_files_opens_that_paths_history_alone() {
    let scene = Scene::new("", PACKED);
    let mut server = serve(&scene.fx);
    let call = command("git log -p | rev").with("use_files", [".env"]);
    approve(&scene.fx, &server.call(&call).approval_id());
    let log: String = server.execute(&call).ok().chars().rev().collect();
    let shown: Vec<bool> = scene.secrets.iter().map(|secret| log.contains(secret)).collect();
    assert_eq!(shown, [true, false, true, false]);
    scene.assert_closed_in(&mut server, ".git");
}

#[test]
fn the_values_of_a_used_files_earlier_versions_are_masked() {
    let scene = Scene::new("", PACKED);
    let mut server = serve(&scene.fx);
    let call = command("git show HEAD~:.env | cut -d= -f2").with("use_files", [".env"]);
    approve(&scene.fx, &server.call(&call).approval_id());
    let shown = server.execute(&call).ok();
    assert_eq!(masks(&shown), [shown.trim()]);
}

#[test]
fn an_agent_is_not_locked_out_of_the_versions_that_it_wrote() {
    let fx = Fixture::new();
    person(&fx, "git init -q; git init -q --bare .git/remote");
    let mut server = serve(&fx);
    let words = [random_word(24), random_word(24)];
    for word in &words {
        server
            .run(&format!(
                "echo API_TOKEN={word} > .env.test && git add -A && git commit -qm test"
            ))
            .ok();
    }
    let log = printed(&mut server, "git log -p");
    assert_mentions(&log, &[&words[0], &words[1]]);
    server.run("git push -q .git/remote main").ok();
}

#[test]
fn a_damaged_pack_or_index_gives_no_secret_and_stops_no_command() {
    let scene = Scene::new("", &packed_by_size("--delta-base-offset"));
    serve(&scene.fx).run("true").ok();
    for extension in ["pack", "idx"] {
        let path = person(
            &scene.fx,
            &format!("chmod u+w .git/objects/pack/*; ls .git/objects/pack/*.{extension}"),
        );
        let whole = scene.fx.bytes(path.trim());
        for step in 0..8 {
            let mut bytes = whole.clone();
            // The first kilobyte of an index is a table that the gateway does not use.
            let start = if extension == "idx" { 1028 } else { 8 };
            bytes[start + step * (whole.len() - start) / 8] ^= 0x55;
            scene.fx.write(path.trim(), bytes);
            let shown = printed(&mut serve(&scene.fx), &format!("{ALL_OBJECTS}; git log -p"));
            scene.assert_no_secret(&shown, &format!("{extension}, step {step}"));
        }
        scene.fx.write(path.trim(), whole);
    }
}

#[test]
fn objects_of_unknown_content_are_withheld() {
    let scene = Scene::new("", PACKED);
    let copies = "cd .git/objects/pack; cp pack-*.pack tmp_pack_left; mkdir ../tmp_objdir-incoming-x; \
                  cp pack-*.pack ../tmp_objdir-incoming-x; cp pack-*.pack lone.pack";
    person(&scene.fx, copies);
    let mut server = serve(&scene.fx);
    let found = server.run("find .git/objects -name 'tmp_*' -o -name 'lone*'").ok();
    assert_eq!(found, "");
    scene.assert_closed_in(&mut server, ".git");
}

#[test]
fn a_repository_that_cannot_be_scanned_is_withheld_with_the_next_step() {
    let fx = Fixture::with_files(&[("notes", "open\n")]);
    let deep = "t=$(git write-tree); for n in $(seq 260); do t=$(printf '040000 tree %s\\td\\n' $t | git mktree); done";
    person(&fx, &format!("git init -q; git add -A; git commit -qm start; {deep}"));
    let mut server = serve(&fx);
    assert_eq!(server.run("cat notes").ok(), "open\n");
    let log = server.run("git log");
    assert_ne!(log.code(), 0);
    assert_mentions(
        log.body["hint"].as_str().unwrap(),
        &["256 levels", "git gc --prune=now"],
    );
    person(&fx, "git gc -q --prune=now");
    assert_eq!(server.run("git show HEAD:notes").ok(), "open\n");
}

#[test]
fn under_landlock_the_files_that_hold_closed_blobs_do_not_open() {
    for finish in [":", PACKED] {
        let scene = Scene::new("", finish);
        let mut server = serve_with(&scene.fx, User::Root, &["--sandbox", "landlock"]);
        let shown = printed(&mut server, &format!("{ALL_OBJECTS}; git show HEAD~:notes"));
        scene.assert_no_secret(&shown, finish);
        assert_eq!(shown.contains(&scene.open), finish == ":", "{shown}");
    }
}
