//! `fs_file_replace` changes what matches and no other byte.

use std::os::unix::fs::MetadataExt;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions};

#[test]
fn every_literal_occurrence_is_replaced() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for (stored, term, replacement, count, expected) in [
        ("a A a\na", "a", "b", 3, "b A b\nb"),
        ("a.c abc", "a.c", "-", 1, "- abc"),
        ("aaaaa", "aa", "b", 2, "bba"),
        ("ab", "a", "aa", 1, "aab"),
        ("all", "all", "", 1, ""),
        ("a\nb\nc\n", "a\nb", "x", 1, "x\nc\n"),
        ("\u{feff}a\r\nb\nc\r", "b", "é", 1, "\u{feff}a\r\né\nc\r"),
        // A newline in the term matches either ending; one in the replacement follows the file.
        ("a\r\nb a\nb", "a\nb", "-", 2, "- -"),
        ("a\r\nb\r\n", "a", "1\n2", 1, "1\r\n2\r\nb\r\n"),
        ("a\nb\n", "a", "1\n2", 1, "1\n2\nb\n"),
        ("a\r\nb\r\n", "\nb", "", 1, "a\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "1\r\n2", 1, "1\r\n2\r\n"),
    ] {
        fx.write("f", stored);
        assert_eq!(
            server.ok(replace("f", term, replacement))["count"],
            count,
            "{term:?} in {stored:?}"
        );
        assert_eq!(fx.text("f"), expected, "{term:?} in {stored:?}");
    }
}

#[test]
fn a_named_separator_sets_the_newlines_of_the_replacement_only() {
    let fx = Fixture::with_files(&[("f", "a\nb\n")]);
    Server::start(&fx).ok(replace("f", "a", "1\n2").with("line_separator", "\r\n"));
    assert_eq!(fx.text("f"), "1\r\n2\nb\n");
}

#[test]
fn the_encoding_is_kept() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let cases: [(&[u8], &[u8]); 4] = [
        (b"\xff\xfea\0\r\0\n\0", b"\xff\xfeb\0\r\0\n\0"),
        (b"\xfe\xff\0a\0\n", b"\xfe\xff\0b\0\n"),
        // The bytes of "a" also appear across the first two characters.
        (b"\xff\xfe\x01a\0\x01a\0", b"\xff\xfe\x01a\0\x01b\0"),
        (b"\xe9 a \xff", b"\xe9 b \xff"),
    ];
    for (stored, expected) in cases {
        fx.write("f", stored);
        assert_eq!(server.ok(replace("f", "a", "b"))["count"], 1);
        assert_eq!(fx.bytes("f"), expected);
    }
}

#[test]
fn matches_that_straddle_two_buffers_are_found() {
    // Seven bytes a unit, so that buffers end at every offset within one.
    let fx = Fixture::with_files(&[("f", &"ab\r\ncd.".repeat(300_000))]);
    assert_eq!(Server::start(&fx).ok(replace("f", "ab\ncd", "x"))["count"], 300_000);
    assert!(fx.text("f") == "x.".repeat(300_000));
}

#[test]
fn no_match_leaves_the_file_alone() {
    let fx = Fixture::with_files(&[("f", "text")]);
    let identity = || {
        let meta = fx.path("f").metadata().unwrap();
        (meta.ino(), meta.modified().unwrap())
    };
    let before = identity();
    let mut server = Server::start(&fx);
    assert_eq!(server.ok(replace("f", "TEXT", "x"))["count"], 0);
    server.refused(replace("f", "", "x"), INVALID);
    assert_eq!(identity(), before);
    assert_eq!(fx.names(), ["f"]);
}

#[test]
fn a_file_in_another_charset_needs_its_name() {
    let fx = Fixture::new();
    fx.write("f", b"un caf\xe9\r\n\x80 3\r\n");
    let mut server = Server::with_flags(&fx, &[]);
    for call in [replace("f", "café", "tea"), replace("f", "un", "thé")] {
        assert_mentions(&server.refused(call, INVALID).message, &["'charset'"]);
    }
    assert_eq!(server.ok(replace("f", "absent", "x"))["count"], 0);
    let call = replace("f", "café\n€", "thé\n£").with("charset", "windows-1252");
    assert_eq!(server.ok(call)["count"], 1);
    assert_eq!(fx.bytes("f"), b"un th\xe9\r\n\xa3 3\r\n");
    server.refused(replace("f", "thé", "茶").with("charset", "windows-1252"), INVALID);

    fx.write("f", b"a\0\xe9\0\n\0");
    server.ok(replace("f", "é", "e").with("charset", "utf-16le"));
    assert_eq!(fx.bytes("f"), b"a\0e\0\n\0");
}

#[test]
fn no_match_begins_inside_a_character() {
    // In Shift_JIS, the second byte of this character is a backslash.
    let line = b"\x95\\\\.";
    let fx = Fixture::new();
    let mut server = Server::with_flags(&fx, &[]);
    for padding in 0..line.len() {
        let file = |line: &[u8]| [b".".repeat(padding), line.repeat(100_000 / 2)].concat();
        fx.write("f", file(line));
        assert_mentions(
            &server.refused(replace("f", "\\", "/"), INVALID).message,
            &["'charset'"],
        );
        let call = replace("f", "\\", "/").with("charset", "shift_jis");
        assert_eq!(server.ok(call)["count"], 50_000);
        assert!(fx.bytes("f") == file(b"\x95\\/."));
    }
}
