//! The file tools and the files that hold closed blobs.

use super::{Scene, person, readable, serve, serve_with};
use crate::harness::call::*;
use crate::harness::code::DENIED;
use crate::harness::exec::User;
use crate::harness::{Fixture, assert_mentions};
use crate::secrets::random_word;

#[test]
fn an_object_file_or_pack_with_a_closed_blob_is_not_read_copied_or_moved() {
    let scene = Scene::new("", "git repack -aq");
    let [closed, open] = ["HEAD~:private/plan", "HEAD~:notes"].map(|name| scene.loose_path(name));
    let pack = person(&scene.fx, "ls .git/objects/pack/*.pack");
    scene.fx.link("link", &closed);
    let mut server = serve_with(&scene.fx, User::Root, &["--without-guard", "code-git"]);
    let before = scene.fx.tree();
    for path in [&closed, pack.trim()] {
        for call in [
            read(path),
            read_bytes(path, 0, 100),
            digest(path),
            search_file(path, "a"),
            copy_file(path, "copy"),
            move_file(path, "moved"),
            append(path, "x"),
            delete(path),
        ] {
            assert_mentions(&server.refused(call, DENIED).message, &["policy closes"]);
        }
    }
    for call in [
        read_bytes("link", 0, 100),
        copy_dir(".git", "copy"),
        copy_dir(".git/objects", "copy"),
        move_dir(".git", "moved"),
        move_dir(".git/objects", ".git/moved"),
        move_dir(".git/objects/pack", "moved"),
        write(&pack.trim().replace(".pack", ".idx"), "forged"),
        write(".git/index", "forged"),
        write(&format!(".git/objects/00/{}", "0".repeat(38)), "forged"),
        write(
            &format!(".git/refs/replace/{}", scene.id("HEAD:notes")),
            &scene.id("HEAD:.env"),
        ),
    ] {
        assert_eq!(server.refused(call, DENIED).reason, "closed_history");
    }
    assert_eq!(scene.fx.tree(), before);
    server.ok(read_bytes(&open, 0, 100));
    server.ok(copy_file(&open, "copy"));
    server.ok(write(".git/info/exclude", "copy\n"));
}

#[test]
fn a_repository_moves_with_its_work_tree_and_its_blobs_stay_closed() {
    let fx = Fixture::new();
    let [secret, open] = [random_word(24), random_word(24)];
    let script = format!(
        "mkdir -p lib/private; cd lib; git init -q; echo {secret} > private/a; echo {open} > a; git add -A; \
         git commit -qm a; git rm -qr private; git commit -qm b"
    );
    person(&fx, &script);
    let mut server = serve_with(&fx, User::Root, &["--without-guard", "code-git"]);
    server.ok(move_dir("lib", "moved"));
    for mut server in [server, serve(&fx)] {
        assert_eq!(readable(&mut server, "moved/.git", &[&secret, &open]), [&open]);
    }
}

#[test]
fn no_place_for_a_repository_and_no_mode_opens_its_objects() {
    let scene = Scene::new("", "git clone -q --bare --no-hardlinks . bare.git");
    let closed = scene.loose_path("HEAD:.env");
    let in_bare = closed.strip_prefix(".git/").unwrap();
    let mut server = serve_with(&scene.fx, User::Ordinary, &[]);
    let mut at = "bare.git";
    for to in ["other/objects/ab/bare.git", "incoming-x/bare.git"] {
        server.ok(move_dir(at, to));
        server.refused(read_bytes(&format!("{to}/{in_bare}"), 0, 100), DENIED);
        server.refused(move_file(&format!("{to}/{in_bare}"), "moved"), DENIED);
        at = to;
    }
    scene
        .fx
        .write(".git/objects/pack/tmp_pack_left", scene.fx.bytes(&closed));
    server.refused(move_file(".git/objects/pack/tmp_pack_left", "moved"), DENIED);
    server.ok(delete(".git/objects/pack/tmp_pack_left"));
    for folder in closed.match_indices('/').map(|(end, _)| &closed[..end]) {
        scene.fx.set_mode(folder, 0o300);
        server.refused(read_bytes(&closed, 0, 100), DENIED);
        scene.fx.set_mode(folder, 0o755);
    }
}

#[test]
fn what_a_file_tool_removes_is_recorded_first() {
    let fx = Fixture::new();
    let [secret, open] = [random_word(24), random_word(24)];
    let script = format!(
        "mkdir -p lib/private; cd lib; git init -q --separate-git-dir ../store; echo {secret} > private/a; \
         echo {open} > a; git add -A; git commit -qm a; rm -r private"
    );
    person(&fx, &script);
    serve_with(&fx, User::Root, &["--without-guard", "code-git"]).ok(delete("lib/.git"));
    assert_eq!(readable(&mut serve(&fx), "store", &[&secret, &open]), [&open]);
}

#[test]
fn a_repository_without_closed_blobs_is_ordinary_files() {
    let fx = Fixture::with_files(&[("a", "open\n")]);
    person(&fx, "git init -q; git add -A; git commit -qm a; git gc -q");
    let mut server = serve_with(&fx, User::Root, &["--without-guard", "code-git"]);
    server.ok(read_bytes(person(&fx, "ls .git/objects/pack/*.pack").trim(), 0, 100));
    server.ok(copy_dir(".git", "copy.git"));
    let settings = server
        .run("git gc -q && git for-each-ref refs/replace && git config -l")
        .ok();
    assert!(
        !settings.contains("sparse") && !settings.contains("maintenance.auto="),
        "{settings}"
    );
    server.ok(move_dir(".git", "moved"));
    assert!(!fx.state.join("git/layers").exists());
}

#[test]
fn gits_plain_copies_of_closed_files_are_closed() {
    let word = random_word(20);
    let script = format!(
        "git config rerere.enabled true; git switch -qc other; echo other >> private/plan; git commit -qam other; \
         git switch -q main; echo main >> private/plan; git commit -qam main; git merge other || :; \
         echo {word} > private/plan; GIT_EDITOR='sed -i 1imerged' git commit -qav"
    );
    let scene = Scene::new("", &script);
    let copies = person(&scene.fx, &format!("grep -rl {word} .git"));
    assert_mentions(&copies, &["COMMIT_EDITMSG", "postimage"]);
    let mut server = serve(&scene.fx);
    let shown = super::printed(&mut server, "cat .git/COMMIT_EDITMSG .git/rr-cache/*/* .git/HEAD");
    assert!(shown.contains("refsheadsmain") && !shown.contains(&word), "{shown}");
    scene.assert_no_secret(&shown, "cat");
    for path in copies.lines() {
        for call in [read(path), copy_file(path, "out"), move_file(path, "out")] {
            server.refused(call, DENIED);
        }
    }
    assert!(!server.ok(search_dir(".", &word)).to_string().contains(&word));

    let line = "echo more >> notes && GIT_EDITOR='sed -i 1imore' git commit -qav";
    server.run(line).ok();
    assert_mentions(&server.content(read(".git/COMMIT_EDITMSG")), &["diff --git a/notes"]);
    assert_eq!(person(&scene.fx, "ls .git/rr-cache/*"), "postimage\npreimage\n");
}
