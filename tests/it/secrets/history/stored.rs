//! What is kept of history in the state folder.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use super::{STAND_IN, Scene, person, serve};
use crate::harness::{Fixture, assert_mentions, sha256};

fn files_in(fx: &Fixture, folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(fx.state.join("git").join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn ledger_path(fx: &Fixture) -> PathBuf {
    fx.state.join("git/ledgers").join(sha256(fx.abs(".git")))
}

#[test]
fn a_filtered_pack_is_made_once_for_all_commands_and_servers() {
    let scene = Scene::new("", "git gc -q");
    let fx = &scene.fx;
    let inodes = || Vec::from_iter(files_in(fx, "packs").iter().map(|path| path.metadata().unwrap().ino()));
    let mut server = serve(fx);
    server.run("git log -p").ok();
    let first = inodes();
    server.run("echo more >> notes && git commit -qam more").ok();
    serve(fx).run("git log -p").ok();
    assert_eq!((first.len(), files_in(fx, "layers").len()), (2, 1));
    assert_eq!(inodes(), first);
    for folder in ["git", "git/ledgers", "git/packs", "git/layers"] {
        assert_eq!(fx.mode(fx.state.join(folder)), 0o700, "{folder}");
    }
}

#[test]
fn old_layers_and_their_packs_are_removed() {
    let scene = Scene::new("", "git gc -q");
    let mut server = serve(&scene.fx);
    for round in 0..18 {
        person(
            &scene.fx,
            &format!("echo {round} > private/plan; git commit -qam {round}; git repack -adq"),
        );
        assert_mentions(&server.run("git show HEAD:private/plan").ok(), &[STAND_IN]);
    }
    assert_eq!(
        ["layers", "packs"].map(|folder| files_in(&scene.fx, folder).len()),
        [16, 32]
    );
}

#[test]
fn a_ledger_that_was_cut_short_is_completed() {
    let scene = Scene::new("", "git gc -q");
    serve(&scene.fx).run("true").ok();
    let path = ledger_path(&scene.fx);
    let whole = fs::read(&path).unwrap();
    for length in [whole.len() - 3, 60, 10] {
        fs::write(&path, &whole[..length]).unwrap();
        scene.assert_closed_in(&mut serve(&scene.fx), ".git");
    }
}

/// The sample says that the blob with the text `sample` once lay at `private/plan`.
#[test]
fn a_stored_ledger_of_version_1_still_closes_its_blob() {
    let fx = Fixture::new();
    let blob = person(&fx, "git init -q; echo sample | git hash-object -w --stdin");
    let show = format!("git show {blob}");
    assert_eq!(serve(&fx).run(show.trim()).ok(), "sample\n");
    fs::write(ledger_path(&fx), include_bytes!("../../../samples/v2/git-ledger")).unwrap();
    assert_mentions(&serve(&fx).run(show.trim()).ok(), &[STAND_IN]);
}
