//! Text in encodings other than plain UTF-8.

use serde_json::json;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions};

#[test]
fn each_charset_writes_its_exact_bytes_and_reads_them_back() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let cases: [(&[&str], &str, &[u8]); 9] = [
        (&["utf-8", "UTF-8", "UTF_8"], "é", b"\xc3\xa9"),
        (&["iso-8859-1", "ISO_8859_1", "latin-1"], "é\u{80}", b"\xe9\x80"),
        (&["windows-1252"], "é€", b"\xe9\x80"),
        (&["ascii", "US_ASCII"], "a~", b"a~"),
        (&["utf-16", "UTF_16"], "aé", b"\xfe\xff\0a\0\xe9"),
        (&["utf-16be", "UTF_16BE"], "a😀", b"\0a\xd8\x3d\xde\x00"),
        (&["utf-16le", "UTF_16LE"], "a😀", b"a\0\x3d\xd8\x00\xde"),
        (&["gbk", "GBK"], "中文", b"\xd6\xd0\xce\xc4"),
        (&["shift_jis"], "日本", b"\x93\xfa\x96\x7b"),
    ];
    for (labels, text, bytes) in cases {
        for &label in labels {
            server.ok(write("f", text).with("charset", label));
            assert_eq!(fx.bytes("f"), bytes, "{label}");
            assert_eq!(server.content(read("f").with("charset", label)), text, "{label}");
            server.ok(create("new").with("content", text).with("charset", label));
            assert_eq!(fx.bytes("new"), bytes, "{label}");
            server.ok(delete("new"));
        }
    }
}

#[test]
fn a_bom_wins_over_the_charset() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let cases: [(&[u8], &str); 3] = [
        (b"\xef\xbb\xbf\xc3\xa9", "iso-8859-1"),
        (b"\xff\xfe\xe9\0", "utf-16be"),
        (b"\xfe\xff\0\xe9", "ascii"),
    ];
    for (bytes, charset) in cases {
        fx.write("f", bytes);
        assert_eq!(server.content(read("f").with("charset", charset)), "é");
        assert_eq!(server.content(read_lines("f", 0, 0).with("charset", charset)), "é");
    }
}

#[test]
fn bytes_that_do_not_fit_the_charset_are_an_error() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let cases: [(&[u8], &str); 5] = [
        (b"caf\xe9 au lait", "utf-8"),
        (b"cut short \xe4\xb8", "utf-8"),
        (b"caf\xe9", "ascii"),
        (b"a\0b", "utf-16le"),
        (b"fine", "no-such-encoding"),
    ];
    for (bytes, charset) in cases {
        fx.write("f", bytes);
        for call in [read("f"), read_lines("f", 0, 0)] {
            let failure = server.refused(call.with("charset", charset), INVALID);
            assert_mentions(&failure.message, &["charset"]);
        }
    }
}

#[test]
fn text_that_does_not_fit_the_charset_changes_nothing() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let before = fx.tree();
    let mut server = Server::start(&fx);
    for (text, charset) in [
        ("€", "iso-8859-1"),
        ("é", "ascii"),
        ("😀", "shift_jis"),
        ("a", "no-such-encoding"),
    ] {
        for call in [
            write("f", text),
            append("f", text),
            create("dir/new").with("content", text),
        ] {
            let failure = server.refused(call.with("charset", charset), INVALID);
            assert_mentions(&failure.message, &["charset"]);
        }
    }
    assert_eq!(fx.tree(), before);
}

#[test]
fn an_append_follows_the_bom_of_the_file_and_adds_none() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let cases: [(&[u8], &str, &[u8]); 4] = [
        (b"\xfe\xff\0a", "utf-16", b"\0\xe9"),
        (b"\xff\xfea\0", "utf-16", b"\xe9\0"),
        (b"\xff\xfea\0", "utf-8", b"\xe9\0"),
        (b"\xef\xbb\xbfa", "iso-8859-1", b"\xc3\xa9"),
    ];
    for (stored, charset, added) in cases {
        fx.write("f", stored);
        server.ok(append("f", "é").with("charset", charset));
        assert_eq!(fx.bytes("f"), [stored, added].concat(), "{charset}");
    }
}

#[test]
fn ranges_and_searches_decode_before_they_split() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    // In UTF-16 one byte of U+4E0A is a line feed.
    let text = "上\nnaïve\n下\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, charset) in [
        ([b"\xff\xfe", &utf16[..]].concat(), "utf-8"),
        (utf16, "utf-16le"),
        (b"up\nna\xefve\ndown\n".to_vec(), "iso-8859-1"),
    ] {
        fx.write("f", bytes);
        assert_eq!(server.content(read_lines("f", 1, 1).with("charset", charset)), "naïve");
        assert_eq!(
            server.paths(find(".", "ï").with("charset", charset)),
            [fx.abs("f")],
            "{charset}"
        );
        for call in [search_file("f", "ï"), search_dir(".", "ï")] {
            let found = server.ok(call.with("charset", charset));
            assert_eq!(found["results"][0]["start_line"], 2, "{charset}");
            assert_eq!(found["results"][0]["text"], "naïve", "{charset}");
        }
    }
}

#[test]
fn a_search_of_a_folder_names_the_charset_if_it_may_have_missed_the_term() {
    let fx = Fixture::with_files(&[("utf8", "café\n"), ("plain", "tea\n")]);
    fx.write("latin", b"caf\xe9\n");
    let mut server = Server::with_flags(&fx, &[]);
    for call in [find(".", "café"), find(".", "^caf.?é").with("is_regex", true)] {
        let found = server.ok(call);
        assert_eq!(
            [&found["paths"], &found["skipped"]],
            [&json!([fx.abs("utf8")]), &json!(1)]
        );
        assert_mentions(found["note"].as_str().unwrap(), &["'charset'"]);
    }
    let found = server.ok(find(".", "café").with("charset", "windows-1252"));
    assert_eq!(found, json!({"paths": [fx.abs("latin")], "truncated": false}));
    assert_eq!(server.ok(find(".", "tea")).get("note"), None);
}

#[test]
fn an_append_does_not_mix_two_charsets() {
    let fx = Fixture::new();
    fx.write("latin", b"caf\xe9\n");
    fx.write("long", format!(".{}", "é".repeat(200_000)));
    let mut server = Server::with_flags(&fx, &[]);
    assert_mentions(&server.refused(append("latin", "é"), INVALID).message, &["'charset'"]);
    server.ok(append("latin", "th"));
    server.ok(append("latin", "é").with("charset", "windows-1252"));
    assert_eq!(fx.bytes("latin"), b"caf\xe9\nth\xe9");
    server.ok(append("long", "é"));
}
