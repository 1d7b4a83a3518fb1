//! Creating, writing, deleting and describing one file.

use std::fs::{self, File, FileTimes};
use std::io::Read;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{CWD, FileType, Mode, mknodat};
use serde_json::json;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions, sha256, without_call_id};

#[test]
fn create_makes_parents_and_refuses_an_existing_file() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    assert_eq!(
        without_call_id(server.ok(create("a/b/c.txt").with("content", "héllo"))),
        json!({})
    );
    server.ok(create("empty"));
    let failure = server.refused(create("a/b/c.txt").with("content", "again"), IO);
    assert_eq!(failure.reason, "already_exists");
    assert_eq!(fx.names(), ["a", "a/b", "a/b/c.txt", "empty"]);
    assert_eq!(fx.text("a/b/c.txt"), "héllo");
    assert_eq!(fx.text("empty"), "");
}

#[test]
fn new_entries_follow_the_umask() {
    let fx = Fixture::new();
    let mut server = Server::connect(fx.wrapped(&["sh", "-c", r#"umask 027; exec "$@""#, "sh"], &[]));
    server.ok(write("dir/file", "x"));
    assert_eq!((fx.mode("dir"), fx.mode("dir/file")), (0o750, 0o640));
}

#[test]
fn one_of_many_racing_creates_wins() {
    let fx = Fixture::new();
    let calls: Vec<_> = (0..20)
        .map(|n| create("new/file").with("content", n.to_string()))
        .collect();
    let mut winners = Vec::new();
    for (n, reply) in Server::start(&fx).pipeline(&calls).into_iter().enumerate() {
        if reply.outcome.is_ok() {
            winners.push(n.to_string());
        } else {
            assert_eq!(reply.refused(IO).reason, "already_exists");
        }
    }
    assert_eq!(winners, [fx.text("new/file")]);
}

#[test]
fn writes_create_replace_and_append() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let steps: [(_, &[u8]); 5] = [
        (append("d/f", "a long first text"), b"a long first text"),
        (write("d/f", "two\r\n"), b"two\r\n"),
        (append("d/f", "three"), b"two\r\nthree"),
        (write_base64("d/f", "AP8="), b"\0\xff"),
        (write_base64("d/f", "AQID").with("append", true), b"\0\xff\x01\x02\x03"),
    ];
    for (call, expected) in steps {
        assert_eq!(without_call_id(server.ok(call)), json!({}));
        assert_eq!(fx.bytes("d/f"), expected);
    }
    assert_eq!(fx.names(), ["d", "d/f"]);
}

#[test]
fn a_write_swaps_in_a_whole_new_file() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let mut opened_before = File::open(fx.path("f")).unwrap();
    Server::start(&fx).ok(write("f", "new"));
    let mut seen = String::new();
    opened_before.read_to_string(&mut seen).unwrap();
    assert_eq!((seen.as_str(), fx.text("f").as_str()), ("old", "new"));
}

#[test]
fn changes_keep_the_mode_and_extended_attributes() {
    let fx = Fixture::with_files(&[("f", "old")]);
    fx.set_mode("f", 0o751);
    xattr::set(fx.path("f"), "user.note", b"kept").unwrap();
    let mut server = Server::start(&fx);
    for call in [
        write("f", "a"),
        append("f", "b"),
        replace("f", "a", "c"),
        write_base64("f", "AA=="),
    ] {
        server.call(&call).ok();
        assert_eq!(fx.mode("f"), 0o751, "{call}");
        assert_eq!(
            xattr::get(fx.path("f"), "user.note").unwrap(),
            Some(b"kept".to_vec()),
            "{call}"
        );
    }
}

#[test]
fn a_change_never_writes_through_a_hard_link() {
    let fx = Fixture::with_files(&[("original", "old")]);
    let mut server = Server::start(&fx);
    for (call, expected) in [
        (write("twin", "new"), "new"),
        (append("twin", "er"), "older"),
        (replace("twin", "o", "bo"), "bold"),
    ] {
        fs::hard_link(fx.path("original"), fx.path("twin")).unwrap();
        server.ok(call);
        assert_eq!([fx.text("original"), fx.text("twin")], ["old", expected]);
        fs::remove_file(fx.path("twin")).unwrap();
    }
}

#[test]
fn expected_sha256_refuses_a_file_that_has_changed() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for (call, expected) in [
        (write("f", "new"), "new"),
        (append("f", "er"), "older"),
        (write_base64("f", "bmV3"), "new"),
        (replace("f", "old", "new"), "new"),
    ] {
        fx.write("f", "old");
        let stale = call.clone().with("expected_sha256", sha256("older still"));
        assert_eq!(server.refused(stale, IO).reason, "changed");
        assert_eq!(fx.text("f"), "old");
        server.ok(call.with("expected_sha256", sha256("old")));
        assert_eq!(fx.text("f"), expected);
    }
}

#[test]
fn one_of_many_writers_with_the_same_expectation_wins() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let attempt = |n: usize| write("f", &n.to_string()).with("expected_sha256", sha256("old"));
    let replies = Server::start(&fx).pipeline(&(0..20).map(attempt).collect::<Vec<_>>());
    let winners = (0..20).filter(|&n| replies[n].outcome.is_ok());
    assert_eq!(winners.map(|n| n.to_string()).collect::<Vec<_>>(), [fx.text("f")]);
}

#[test]
fn delete_removes_a_file_or_a_link_but_never_a_target() {
    let fx = Fixture::with_files(&[("doomed", ""), ("dir/kept", "x"), ("../outside/kept", "x")]);
    let links = [
        ("file", "dir/kept"),
        ("folder", "dir"),
        ("out", "../outside/kept"),
        ("dangling", "none"),
    ];
    let mut server = Server::start(&fx);
    for (name, target) in links {
        fx.link(name, target);
        server.ok(delete(name));
    }
    assert_eq!(without_call_id(server.ok(delete("doomed"))), json!({}));
    assert_eq!(fx.names(), ["dir", "dir/kept"]);
    assert_eq!(fx.text("../outside/kept"), "x");
}

#[test]
fn the_wrong_kind_of_entry_is_refused() {
    let fx = Fixture::with_files(&[("dir/f", "x"), ("file", "x")]);
    let before = fx.tree();
    let mut server = Server::start(&fx);
    for call in [
        delete("dir"),
        read("dir"),
        read_bytes("dir", 0, 0),
        write("dir", "x"),
        write("file/below", "x"),
        replace("dir", "x", "y"),
        search_file("dir", "x"),
        copy_file("dir", "new"),
        move_file("dir", "new"),
        list("file"),
        find("file", "x"),
        copy_dir("file", "new"),
        move_dir("file", "new"),
        delete_dir("file"),
    ] {
        server.refused(call, INVALID);
    }
    assert_eq!(fx.tree(), before);
}

#[test]
fn a_fifo_is_never_opened() {
    let fx = Fixture::with_files(&[("plain", "x")]);
    mknodat(CWD, fx.path("pipe"), FileType::Fifo, Mode::RUSR | Mode::WUSR, 0).unwrap();
    let mut server = Server::start(&fx);
    for call in [
        read("pipe"),
        read_bytes("pipe", 0, 1),
        append("pipe", "x"),
        copy_file("pipe", "new"),
    ] {
        server.refused(call, INVALID);
    }
    assert_eq!(server.paths(find(".", "x")), [fx.abs("plain")]);
}

#[test]
fn info_describes_a_file() {
    let fx = Fixture::with_files(&[("f", "hello")]);
    let at = |millis| UNIX_EPOCH + Duration::from_millis(millis);
    let times = FileTimes::new()
        .set_modified(at(1_600_000_000_123))
        .set_accessed(at(1_500_000_000_456));
    File::open(fx.path("f")).unwrap().set_times(times).unwrap();
    let mut server = Server::start(&fx);

    let described = server.ok(info("./f"));
    let expected = json!({
        "absolute_path": fx.abs("f"),
        "size": 5,
        "is_readable": true,
        "is_writable": true,
        "is_regular_file": true,
        "is_directory": false,
        "is_symbolic_link": false,
        "last_modified_millis": 1_600_000_000_123_u64,
        "last_access_millis": 1_500_000_000_456_u64,
        "sha256_digest": "",
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&described[field], value, "{field}");
    }
    assert!(described["creation_millis"].as_u64().unwrap() >= 1_600_000_000_123);
    assert_eq!(server.ok(digest("f"))["sha256_digest"], sha256("hello"));
}

#[test]
fn info_tells_folders_and_links_apart() {
    let fx = Fixture::with_files(&[("dir/f", "x")]);
    fx.link("link", "dir/f");
    let mut server = Server::start(&fx);
    let folder = server.ok(info("dir"));
    assert_eq!(folder["is_directory"], true);
    assert_eq!(folder["is_regular_file"], false);
    assert_eq!(folder["is_symbolic_link"], false);
    assert_eq!(server.ok(info("link"))["is_symbolic_link"], true);
}

#[test]
fn exists_answers_for_files_and_folders() {
    let fx = Fixture::with_files(&[("dir/f", "")]);
    let mut server = Server::start(&fx);
    for (path, expected) in [
        ("dir/f", true),
        ("dir", true),
        ("no", false),
        ("no/f", false),
        ("dir/f/x", false),
    ] {
        assert_eq!(server.ok(exists(path))["exists"], expected, "{path}");
    }
}

#[test]
fn a_schema_violation_names_the_argument_and_changes_nothing() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let mut server = Server::start(&fx);
    for (call, argument) in [
        (Call::new("fs_write_text", json!({"file_path": "f"})), "text"),
        (write("f", "x").with("append", "yes"), "append"),
        (write("f", "x").with("colour", "red"), "colour"),
        (read("f").with("file_path", 7), "file_path"),
        (read_lines("f", 0, 0).with("lines_to_skip", -1), "lines_to_skip"),
        (
            read_bytes("f", 0, 0).with("max_bytes_to_read", 1.5),
            "max_bytes_to_read",
        ),
        (search_dir(".", "x").with("limit", 0), "limit"),
    ] {
        assert_mentions(&server.refused(call, INVALID).message, &[argument]);
    }
    assert_eq!(fx.text("f"), "old");
}
