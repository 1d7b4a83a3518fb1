//! Copying and moving files and folders, on one device and across two.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::tree::{Node, snapshot};
use crate::harness::{Fixture, Server, utf8, without_call_id};

type Transfer = fn(&str, &str) -> Call;

/// Each tool, and whether it leaves its source.
const FILE_TOOLS: [(Transfer, bool); 2] = [(copy_file, true), (move_file, false)];
const FOLDER_TOOLS: [(Transfer, bool); 2] = [(copy_dir, true), (move_dir, false)];

const MODIFIED: Duration = Duration::new(1_600_000_000, 123_456_789);

fn write_with_metadata(fx: &Fixture, path: &str) {
    fx.write(path, b"\0payload\xff");
    fx.set_mode(path, 0o751);
    xattr::set(fx.path(path), "user.note", b"kept").unwrap();
    File::open(fx.path(path))
        .unwrap()
        .set_modified(UNIX_EPOCH + MODIFIED)
        .unwrap();
}

#[track_caller]
fn assert_metadata_kept(fx: &Fixture, path: &Path) {
    assert_eq!(fx.bytes(path), b"\0payload\xff");
    assert_eq!(fx.mode(path), 0o751);
    assert_eq!(path.metadata().unwrap().modified().unwrap(), UNIX_EPOCH + MODIFIED);
    assert_eq!(xattr::get(path, "user.note").unwrap(), Some(b"kept".to_vec()));
}

/// Runs `check` with an empty folder on the root's own device, then with one on another.
fn on_both_devices(check: impl Fn(&Fixture, &mut Server, &Path)) {
    let fx = Fixture::new();
    let other = tempfile::tempdir_in("/dev/shm").unwrap();
    let device = |path: &Path| path.metadata().unwrap().dev();
    assert_ne!(device(other.path()), device(&fx.root));
    fx.mkdir("near");
    let mut server = Server::with_flags(&fx, &["--lock-root", utf8(other.path())]);
    check(&fx, &mut server, &fx.path("near"));
    check(&fx, &mut server, other.path());
}

#[test]
fn a_file_arrives_with_its_mode_time_and_attributes() {
    on_both_devices(|fx, server, folder| {
        for (transfer, keeps_source) in FILE_TOOLS {
            write_with_metadata(fx, "source");
            let target = folder.join(format!("new/{keeps_source}/file"));
            assert_eq!(without_call_id(server.ok(transfer("source", utf8(&target)))), json!({}));
            assert_metadata_kept(fx, &target);
            assert_eq!(fx.has("source"), keeps_source);
        }
    });
}

#[test]
fn a_file_replaces_another_only_with_overwrite() {
    on_both_devices(|fx, server, folder| {
        for (transfer, keeps_source) in FILE_TOOLS {
            write_with_metadata(fx, "source");
            let target = fx.write(folder.join("target"), "old");
            assert_eq!(server.refused(transfer("source", &target), IO).reason, "already_exists");
            assert_eq!(fx.text(&target), "old");
            fx.set_mode(&target, 0o600);
            server.ok(transfer("source", &target).overwriting());
            assert_metadata_kept(fx, Path::new(&target));
            assert_eq!(fx.has("source"), keeps_source);
            assert_eq!(snapshot(folder).len(), 1);
        }
    });
}

#[test]
fn a_folder_arrives_whole_with_its_links_as_links() {
    on_both_devices(|fx, server, folder| {
        write_with_metadata(fx, "source/sub/file");
        fx.mkdir("source/empty");
        fx.set_mode("source/sub", 0o710);
        fx.link("source/to-file", "sub/file");
        fx.link("source/to-folder", "sub");
        fx.link("source/dangling", "none");
        let original = snapshot(&fx.path("source"));
        for (transfer, keeps_source) in FOLDER_TOOLS {
            let target = folder.join(format!("new/{keeps_source}"));
            assert_eq!(without_call_id(server.ok(transfer("source", utf8(&target)))), json!({}));
            assert_eq!(snapshot(&target), original);
            assert_metadata_kept(fx, &target.join("sub/file"));
            assert_eq!(fx.mode(target.join("sub")), 0o710);
            assert_eq!(fx.has("source"), keeps_source);
        }
    });
}

#[test]
fn overwrite_replaces_a_folder_and_never_merges() {
    on_both_devices(|fx, server, folder| {
        fx.write("source/both", "new");
        for (transfer, keeps_source) in FOLDER_TOOLS {
            let target = folder.join("target");
            fx.write(target.join("both"), "old");
            fx.write(target.join("sub/only-old"), "old");
            let before = snapshot(folder);
            assert_eq!(
                server.refused(transfer("source", utf8(&target)), IO).reason,
                "already_exists"
            );
            assert_eq!(snapshot(folder), before);

            server.ok(transfer("source", utf8(&target)).overwriting());
            let expected = [("target".into(), Node::Dir), ("target/both".into(), Node::file("new"))];
            assert_eq!(snapshot(folder), expected.into());
            assert_eq!(fx.has("source"), keeps_source);
        }
    });
}

#[test]
fn an_empty_folder_is_not_replaced_without_overwrite() {
    let fx = Fixture::with_files(&[("source/f", "x")]);
    fx.mkdir("target");
    let mut server = Server::start(&fx);
    for (transfer, _) in FOLDER_TOOLS {
        server.refused(transfer("source", "target"), IO);
    }
    assert_eq!(fx.names(), ["source", "source/f", "target"]);
}

#[test]
fn a_link_is_copied_and_moved_as_a_link() {
    let fx = Fixture::with_files(&[("file", "x")]);
    fx.link("link", "file");
    let mut server = Server::start(&fx);
    server.ok(copy_file("link", "copied"));
    server.ok(move_file("link", "moved"));
    assert_eq!(fx.names(), ["copied", "file", "moved"]);
    for name in ["copied", "moved"] {
        assert_eq!(fs::read_link(fx.path(name)).unwrap(), Path::new("file"));
    }
}

#[test]
fn nothing_goes_onto_or_into_itself() {
    let fx = Fixture::with_files(&[("dir/f", "x")]);
    fx.link("alias", "dir");
    let before = fx.tree();
    let mut server = Server::start(&fx);
    for (transfer, _) in FILE_TOOLS {
        for target in ["dir/f", "dir/../dir/f", "alias/f"] {
            server.refused(transfer("dir/f", target).overwriting(), IO);
        }
    }
    for (transfer, _) in FOLDER_TOOLS {
        for target in ["dir", "dir/", "dir/new/deep", "alias/new"] {
            server.refused(transfer("dir", target).overwriting(), IO);
        }
    }
    assert_eq!(fx.tree(), before);
}

#[test]
fn racing_moves_to_one_name_lose_no_file() {
    let fx = Fixture::new();
    let calls: Vec<_> = (0..20)
        .map(|n| move_file(&fx.write(n.to_string(), n.to_string()), "target"))
        .collect();
    let replies = Server::start(&fx).pipeline(&calls);
    assert_eq!(replies.iter().filter(|reply| reply.outcome.is_ok()).count(), 1);
    let mut survivors: Vec<u32> = fx.names().iter().map(|name| fx.text(name).parse().unwrap()).collect();
    survivors.sort_unstable();
    assert_eq!(survivors, (0..20).collect::<Vec<_>>());
}

#[test]
fn opposite_copies_do_not_deadlock() {
    let fx = Fixture::with_files(&[("a", "same"), ("b", "same")]);
    let before = fx.tree();
    let pair = [copy_file("a", "b").overwriting(), copy_file("b", "a").overwriting()];
    let calls: Vec<_> = pair.into_iter().cycle().take(40).collect();
    for reply in Server::start(&fx).pipeline(&calls) {
        reply.ok();
    }
    assert_eq!(fx.tree(), before);
}
