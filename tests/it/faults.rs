//! When the system says no: a clear error, nothing changed, and the server still serving.
//!
//! `LONG_FAULTS=1` gives the long forms. See docs/development.md.

mod boundaries;
mod clients;
mod descriptors;
mod disks;
mod flushes;
mod kills;
mod load;
mod renames;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::with_system_path;
use crate::harness::tree::snapshot_except;
use crate::harness::{Fixture, Server, assert_mentions, log, refused_start, utf8};

fn is_long() -> bool {
    std::env::var_os("LONG_FAULTS").is_some_and(|value| !value.is_empty() && value != "0")
}

/// A tmpfs of 1 MiB that is mounted for one server only.
struct SmallDisk {
    /// The way in from outside the server's namespace.
    path: PathBuf,
}

impl SmallDisk {
    fn serve(fx: &Fixture, mount_point: &Path, flags: &[&str]) -> (Server, Self) {
        fx.mkdir(mount_point);
        let script = r#"mount -t tmpfs -o size=1m small "$0" && exec "$@""#;
        let server = fx.wrapped(&["unshare", "-Urm", "sh", "-c", script, utf8(mount_point)], flags);
        let server = Server::connect(with_system_path(server));
        let path = format!("/proc/{}/root{}", server.pid(), mount_point.display()).into();
        (server, Self { path })
    }

    fn fill(&self) {
        let mut filler = File::create(self.path.join("filler")).unwrap();
        // Bounded, so that a mount that went missing cannot fill the real disk.
        let error = io::copy(&mut &vec![1; 2 << 20][..], &mut filler).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.path.join("filler")).unwrap();
    }
}

#[test]
fn a_full_disk_under_the_root_changes_nothing() {
    let fx = Fixture::with_files(&[("../second/dir/f", "other")]);
    let (mut server, disk) = SmallDisk::serve(&fx, &fx.root, &["--lock-root", "second"]);
    fx.write(disk.path.join("dir/f"), "old");
    fx.write(disk.path.join("target/g"), "old");
    let before = snapshot_except(&disk.path, &["filler"]);
    disk.fill();

    let long = "x".repeat(100_000);
    let calls = [
        create("new/parents/f").with("content", "x"),
        append("dir/f", &long),
        replace("dir/f", "old", &long),
        write("dir/f", &long),
        copy_file("dir/f", "copy"),
        copy_dir("dir", "target").overwriting(),
        move_file("../second/dir/f", "moved"),
        move_dir("../second/dir", "target").overwriting(),
    ];
    for call in &calls {
        assert_mentions(&server.call(call).refused(IO).message.to_lowercase(), &["space"]);
        assert_eq!(snapshot_except(&disk.path, &["filler"]), before, "{call}");
        assert_eq!(fx.text("../second/dir/f"), "other", "{call}");
    }
    assert_eq!(server.content(read("dir/f")), "old");

    disk.free();
    for call in calls {
        server.ok(call);
    }
    server.close();
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn an_append_or_an_undo_that_fits_only_in_part_changes_nothing() {
    let fx = Fixture::new();
    let (mut server, disk) = SmallDisk::serve(&fx, &fx.root, &["--tools", "fs,exec"]);
    for name in ["log", "dir/a", "dir/b"] {
        fx.write(disk.path.join(name), "x".repeat(200_000));
    }
    let first = snapshot_except(&disk.path, &[]);
    let removal = server.run("rm -r dir").body["call_id"].take();
    let before = snapshot_except(&disk.path, &[]);
    // There is room to stage these bytes, and for some of them in the file.
    assert_mentions(
        &server.refused(append("log", &"y".repeat(500_000)), IO).message,
        &["space"],
    );
    fx.write(disk.path.join("filler"), vec![1; 550_000]);
    assert_mentions(&server.refused(undo(&removal), IO).message, &["space"]);
    assert_eq!(snapshot_except(&disk.path, &["filler"]), before);

    disk.free();
    server.ok(undo(&removal));
    assert_eq!(snapshot_except(&disk.path, &[]), first);
}

#[test]
fn a_file_that_the_state_folder_has_no_room_to_keep_goes_only_with_approval() {
    let fx = Fixture::with_files(&[("large", &"x".repeat(900_000)), ("small", "x")]);
    let (mut server, _disk) = SmallDisk::serve(&fx, &fx.state, &["--audit-dir", "audit"]);
    assert_mentions(&server.refused(delete("large"), APPROVAL).message, &["no-way-back"]);
    let id = server.ok(delete("small"))["call_id"].take();
    server.ok(undo(&id));
    assert_eq!(fx.names(), ["large", "small"]);
}

#[test]
fn a_command_whose_changes_do_not_all_fit_lands_none() {
    let fx = Fixture::new();
    let (mut server, disk) = SmallDisk::serve(&fx, &fx.root, &["--tools", "fs,exec"]);
    fx.write(disk.path.join("a"), "old");
    fx.write(disk.path.join("gone"), "old");
    let before = snapshot_except(&disk.path, &[]);
    let line = |bytes: u32| format!("echo new > a && rm gone && mkdir d && yes | head -c {bytes} > d/large");

    assert_mentions(
        &server.run(&line(2 << 20)).refused(IO).message.to_lowercase(),
        &["space"],
    );
    assert_eq!(snapshot_except(&disk.path, &[]), before);
    server.run(&line(100)).ok();
    assert_eq!(fx.text(disk.path.join("a")), "new\n");
    server.close();
    fx.assert_log_verifies(&["--strict"]);
}

#[test]
fn a_full_disk_under_the_state_folder_refuses_changes_and_serves_reads() {
    let fx = Fixture::with_files(&[("dir/f", "old")]);
    let (mut server, disk) = SmallDisk::serve(&fx, &fx.state, &["--tools", "fs,exec", "--audit-dir", "audit"]);
    let before = fx.tree();
    server.run("true").ok();
    crate::harness::wait::wait_until(|| crate::harness::exec::runs_with_changes(&disk.path) == 0);
    disk.fill();

    let calls = [write("dir/f", "new"), copy_dir("dir", "copy"), move_dir("dir", "moved")];
    for call in &calls {
        assert_mentions(
            &server.call(call).outcome.unwrap_err().message.to_lowercase(),
            &["space"],
        );
    }
    assert_mentions(
        &server.call(&write(".bashrc", "needs approval")).text,
        &["cannot be read or stored", "state folder"],
    );
    let ran = server.run("echo new > dir/f");
    assert_mentions(&ran.body.to_string().to_lowercase(), &["space"]);
    assert_eq!(fx.tree(), before);
    assert_eq!(server.content(read("dir/f")), "old");

    disk.free();
    for call in calls {
        server.ok(call);
    }
    server.run("echo new > f").ok();
}

#[test]
fn a_full_disk_under_the_log_refuses_calls_until_there_is_room() {
    let fx = Fixture::with_files(&[("f", "private")]);
    let (mut server, disk) = SmallDisk::serve(&fx, &fx.state.join("audit"), &[]);
    let before = fx.tree();
    disk.fill();

    // The log's last page still has room for a few records.
    let served = (0..1000)
        .take_while(|_| server.call(&read("f")).outcome.is_ok())
        .count();
    // Longer than the record that did not fit.
    let deep = vec!["d".repeat(200); 5].join("/");
    for call in [read("f"), write(&deep, "x"), move_file("f", &deep)] {
        let reply = server.call(&call);
        assert!(!reply.text.contains("private"));
        reply.refused(NO_AUDIT);
    }
    assert_eq!(fx.tree(), before);

    disk.free();
    server.ok(write("f", "new"));
    assert_eq!(fx.text("f"), "new");

    // The disk goes when the server does, so the log is checked from a copy, once its end is signed.
    crate::harness::wait::wait_until(|| {
        for file in log::files_in(&disk.path) {
            fs::copy(&file, fx.state.join("audit").join(file.file_name().unwrap())).unwrap();
        }
        log::text(&fx)
            .lines()
            .last()
            .is_some_and(|line| line.contains(r#""kind":"checkpoint""#) && line.ends_with('}'))
    });
    log::assert_chained(&log::text(&fx));
    let calls = log::of_kind(&fx, "call");
    assert_eq!(
        calls.iter().filter(|record| record["outcome"] == "ok").count(),
        served + 1
    );
    fx.assert_log_verifies(&[]);
}

#[test]
fn a_log_that_cannot_be_opened_stops_the_start() {
    let fx = Fixture::new();
    fx.write("../in-the-way", "");
    assert_mentions(
        &refused_start(fx.command(&["--audit-dir", "in-the-way/audit"])),
        &["in-the-way"],
    );
}

#[test]
fn what_the_operating_system_refuses_is_permission_denied() {
    let fx = Fixture::with_files(&[("closed", "x"), ("frozen", "x"), ("fixed/f", "x"), ("shut/f", "x")]);
    let before = fx.tree();
    let modes = [("closed", 0), ("frozen", 0o444), ("fixed", 0o555), ("shut", 0)];
    for (path, mode) in modes {
        fx.set_mode(path, mode);
    }
    // The same user without capabilities, so that modes bind even when the tests run as root.
    let mut server = Server::connect(fx.wrapped(&["unshare", "-U", "--map-user=1000", "--map-group=1000"], &[]));
    for call in [
        read("closed"),
        list("shut"),
        create("fixed/new"),
        delete("fixed/f"),
        write("frozen", "y"),
    ] {
        server.refused(call, OS_DENIED);
    }
    assert_eq!(server.paths(find(".", "x")), fx.abs_all(&["fixed/f", "frozen"]));
    for (path, _) in modes {
        fx.set_mode(path, 0o700);
    }
    assert_eq!(fx.tree(), before);
}
