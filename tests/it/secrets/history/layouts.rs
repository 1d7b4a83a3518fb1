//! Repositories that are not simply `.git` in the root: submodules, nested and bare ones, borrowed objects, and LFS.

use super::{ALL_OBJECTS, HIDE, STAND_IN, Scene, person, printed, readable, serve};
use crate::harness::call::{copy_file, move_dir, read, search_dir};
use crate::harness::code::DENIED;
use crate::harness::exec::{User, with_system_path};
use crate::harness::{Fixture, Server, assert_mentions, sha256};
use crate::secrets::random_word;

/// Makes a repository in `folder` whose history has the first word under `private`, and the second in an open file.
fn with_words(fx: &Fixture, folder: &str) -> [String; 2] {
    let words = [random_word(24), random_word(24)];
    let [secret, open] = &words;
    let script = format!(
        "mkdir -p {folder}/private; cd {folder}; git init -q; echo {secret} > private/a; echo {open} > a; git add -A; \
         git commit -qm a; git rm -qr private; echo b > a; git commit -qam b"
    );
    person(fx, &script);
    words
}

#[test]
fn a_submodule_is_judged_by_where_it_lies_even_when_it_is_not_checked_out() {
    for finish in [":", "git submodule -q deinit -f lib"] {
        let fx = Fixture::new();
        let [secret, open] = with_words(&fx, "../outside/lib");
        person(
            &fx,
            &format!("git init -q; git submodule -q add --name dep ../outside/lib lib; git commit -qm lib; {finish}"),
        );
        assert_eq!(
            readable(&mut serve(&fx), ".git/modules/dep", &[&secret, &open]),
            [&open],
            "{finish}"
        );
    }
}

#[test]
fn a_nested_repository_is_judged_by_its_own_folder() {
    let fx = Fixture::new();
    person(&fx, "git init -q");
    let [secret, open] = with_words(&fx, "lib");
    let [elsewhere, _] = with_words(&fx, "other");
    let mut server = serve(&fx);
    assert_eq!(readable(&mut server, "lib/.git", &[&secret, &open]), [&open]);
    assert_eq!(readable(&mut server, "other/.git", &[&elsewhere]), [&elsewhere]);
}

#[test]
fn a_blob_stays_closed_in_clones_and_when_the_original_has_gone() {
    let pushed = random_word(24);
    let setup = format!(
        "git gc -q; git clone -q --bare . bare.git; git clone -qn --shared . borrower; git clone -q bare.git ../clone; \
         cd ../clone; echo {pushed} > private/new; git add -A; git commit -qm new; git push -q"
    );
    let scene = Scene::new("", &setup);
    let mut server = serve(&scene.fx);
    scene.assert_closed_in(&mut server, "bare.git");
    scene.assert_closed_in(&mut server, "borrower/.git");
    assert_mentions(&server.run("git -C borrower log -p").ok(), &[STAND_IN]);
    assert_eq!(readable(&mut server, "bare.git", &[&pushed]), [&pushed; 0]);

    person(&scene.fx, "rm -rf .git borrower");
    scene.assert_closed_in(&mut serve(&scene.fx), "bare.git");
}

#[test]
fn a_root_inside_the_git_folder_gives_no_secret() {
    let scene = Scene::new("", "git gc -q");
    let env_words = [&scene.secrets[0], &scene.secrets[2]];
    for (root, shows_open) in [(".git", true), (".git/objects", true), (".git/objects/pack", false)] {
        let root = scene.fx.abs(root);
        let flags = ["--tools", "fs,exec", "--lock-root", &root];
        let mut server = Server::connect(with_system_path(scene.fx.rootless(&flags)));
        let unpack =
            "git init -q /tmp/r; for p in $(find . -name '*.pack'); do git -C /tmp/r unpack-objects < $p; done";
        let shown = printed(&mut server, &format!("{unpack}; cd /tmp/r; {ALL_OBJECTS}"));
        assert!(!env_words.iter().any(|word| shown.contains(*word)), "{root}");
        assert_eq!(shown.contains(&scene.open), shows_open, "{root}");
        let pack = person(&scene.fx, "ls $PWD/.git/objects/pack/*.pack");
        server.refused(read(pack.trim()), DENIED);
    }
}

#[test]
fn the_state_folder_may_lie_in_the_root() {
    let mut scene = Scene::new("", "git gc -q; echo state >> .git/info/exclude");
    scene.fx.state = scene.fx.path("state");
    let mut server = serve(&scene.fx);
    scene.assert_closed_in(&mut server, ".git");
    server
        .run("echo more >> notes && git add -A && git commit -qm more")
        .ok();
}

#[test]
fn a_large_file_is_closed_with_its_pointer() {
    let fx = Fixture::new();
    let [secret, open] = [random_word(24), random_word(24)];
    let [secret_path, open_path] = [("private/data", &secret), ("data", &open)].map(|(path, content)| {
        let id = sha256(content);
        fx.write(
            path,
            format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 24\n"),
        );
        let stored = format!(".git/lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]);
        fx.write(&stored, content);
        stored
    });
    person(&fx, "git init -q; git add -A; git commit -qm large");
    let mut server = Server::exec(
        &fx,
        User::Root,
        &["--policy", "builtin:default", "--policy", &fx.policy(HIDE)],
    );
    assert_eq!(server.run("cat .git/lfs/objects/*/*/*").ok(), open);
    assert_eq!(server.content(read(&open_path)), open);
    server.refused(read(&secret_path), DENIED);
    server.refused(copy_file(&secret_path, "copy"), DENIED);
    fx.write(".git/lfs/objects/00/tmp_obj_left", "");
    server.refused(move_dir(".git/lfs", "moved"), DENIED);
    for (word, is_found) in [(&open, true), (&secret, false)] {
        let found = server.ok(search_dir(".", &word[..12])).to_string();
        assert_eq!(found.contains(word), is_found, "{found}");
    }
}
