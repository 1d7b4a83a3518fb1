//! Whole files, line ranges and byte ranges.

use serde_json::json;

use crate::harness::call::*;
use crate::harness::{Fixture, Server};

#[test]
fn full_text_is_exactly_as_stored_less_a_bom() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for text in ["", "no newline", "a\r\nb\rc\n\n", "\t\"\\\u{1}\u{2028} 😀 \0"] {
        for bom in ["", "\u{feff}"] {
            fx.write("f", format!("{bom}{text}"));
            assert_eq!(server.content(read("f")), text);
        }
    }
}

#[test]
fn a_range_gives_the_lines_asked_for() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for (stored, skip, max, count, content) in [
        ("a\nb\nc\n", 0, 2, 2, "a\nb"),
        ("a\nb\nc\n", 1, 0, 2, "b\nc"),
        ("a\nb\nc", 2, 9, 1, "c"),
        ("a\nb\nc\n", 3, 1, 0, ""),
        ("a\nb\nc\n", 99, 0, 0, ""),
        ("a\r\nb\rc\nd", 0, 0, 4, "a\nb\nc\nd"),
        ("a\r\nb\rc\nd", 2, 1, 1, "c"),
        ("\n\na\n\n", 0, 0, 4, "\n\na\n"),
        ("\u{feff}a\nb", 0, 1, 1, "a"),
        ("", 0, 0, 0, ""),
        ("a\nb", 1, i64::MAX.unsigned_abs(), 1, "b"),
    ] {
        fx.write("f", stored);
        let range = server.ok(read_lines("f", skip, max));
        let got = (&range["lines_count"], &range["content"]);
        assert_eq!(got, (&json!(count), &json!(content)), "{stored:?} {skip} {max}");
    }
}

#[test]
fn the_separator_joins_lines_and_splits_them_if_it_is_no_line_ending() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for (stored, separator, content) in [
        ("a\nb\nc\nd", "\r\n", "b\r\nc"),
        ("a\r\nb\r\nc\r\nd", "\r", "b\rc"),
        ("a;b;c;d", ";", "b;c"),
        ("a\0b\0c\0d\0", "\0", "b\0c"),
        ("a<>b<>c<>d", "<>", "b<>c"),
    ] {
        fx.write("f", stored);
        let range = read_lines("f", 1, 2).with("line_separator", separator);
        assert_eq!(server.content(range), content, "{stored:?}");
    }
}

#[test]
fn a_crlf_that_straddles_two_buffers_is_one_ending() {
    // Three bytes a line: some pair is split by any buffer whose size is a power of two.
    let fx = Fixture::with_files(&[("f", &format!("{}last", "x\r\n".repeat(400_000)))]);
    assert_eq!(Server::start(&fx).content(read_lines("f", 399_999, 0)), "x\nlast");
}

#[test]
fn a_chunk_gives_the_bytes_asked_for_and_says_if_they_are_the_last() {
    let fx = Fixture::new();
    fx.write("f", [0, 1, 2, 253, 254, 255]);
    let mut server = Server::start(&fx);
    for (skip, max, data, length, end) in [
        (0, 3, "AAEC", 3, false),
        (3, 3, "/f7/", 3, true),
        (0, 0, "AAEC/f7/", 6, true),
        (5, 1_u64 << 50, "/w==", 1, true),
        (6, 1, "", 0, true),
        (99, 0, "", 0, true),
    ] {
        let expected = json!({"data_base64": data, "raw_bytes_length": length, "end_of_stream": end});
        assert_eq!(server.ok(read_bytes("f", skip, max)), expected, "{skip} {max}");
    }
}
