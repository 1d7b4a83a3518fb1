//! The `reference` set, above all where it means to differ from the official server.

use std::fs::File;
use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use crate::harness::call::{read, read_lines, replace};
use crate::harness::code::INVALID;
use crate::harness::{Fixture, Server, assert_mentions, utf8};
use crate::vs::HIDE_ENV;

struct Client(Server);

impl Client {
    fn start(fx: &Fixture, flags: &[&str]) -> Self {
        Self(Server::connect(fx.rootless(&[&[utf8(&fx.root)], flags].concat())))
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.0
            .result("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    fn ok(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert_eq!(
            result["structuredContent"]["content"], result["content"][0]["text"],
            "{result}"
        );
        result["content"][0]["text"].as_str().unwrap().into()
    }

    #[track_caller]
    fn refused(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.call(tool, arguments);
        assert!(
            result["isError"] == true && result.get("structuredContent").is_none(),
            "{result}"
        );
        let text = result["content"][0]["text"].as_str().unwrap();
        assert_mentions(text, &[", call "]);
        text.into()
    }
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({"path": path, "edits": [{"oldText": old, "newText": new}]})
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn head_and_tail_count_lines_in_any_encoding_and_read_no_more_than_they_need() {
    let fx = Fixture::with_files(&[("a", "1\r\n2\n\n4\n")]);
    fx.write("wide", utf16("\u{feff}1\r\n2\n\n4\n"));
    fx.endless_file("huge");
    let huge = File::options().write(true).open(fx.path("huge")).unwrap();
    huge.write_all_at(b"first\n", 0).unwrap();
    huge.write_all_at(b"\nlast\n", 1 << 40).unwrap();
    let mut client = Client::start(&fx, &["--max-reply-bytes", "400000"]);
    for (end, count, text) in [
        ("head", 2, "1\n2"),
        ("tail", 2, "\n4"),
        ("tail", 9, "1\n2\n\n4"),
        ("head", 0, ""),
    ] {
        for path in ["a", "wide"] {
            assert_eq!(
                client.ok("read_text_file", json!({"path": path, end: count})),
                text,
                "{path} {end}"
            );
        }
    }
    assert_eq!(client.ok("read_file", json!({"path": "huge", "head": 1})), "first");
    assert_eq!(client.ok("read_file", json!({"path": "huge", "tail": 1})), "last");
    for end in ["head", "tail"] {
        assert_mentions(
            &client.refused("read_file", json!({"path": "huge", end: 2})),
            &["--max-reply-bytes"],
        );
    }
    client.refused("read_file", json!({"path": "a", "head": 1, "tail": 1}));
    let several = client.ok("read_multiple_files", json!({"paths": ["huge", "a"]}));
    assert_mentions(&several, &["huge: Error - ", "\n---\na:\n1\r\n2\n\n4\n\n"]);
}

#[test]
fn an_edit_keeps_every_byte_that_it_does_not_touch() {
    let cases: [(Vec<u8>, &str, &str, Vec<u8>); 7] = [
        (
            "\u{feff}a\r\nb\r\n".into(),
            "a\nb",
            "a\nx\nb",
            "\u{feff}a\r\nx\r\nb\r\n".into(),
        ),
        (
            "a\r\nb\nc\r\nd".into(),
            "a\nb\nc\nd",
            "x\nb\nc\nd",
            "x\r\nb\nc\r\nd".into(),
        ),
        ("a\nb\r\nc\n".into(), "b", "b\nx", "a\nb\r\nx\r\nc\n".into()),
        (b"caf\xe9\nb\n".into(), "b", "c", b"caf\xe9\nc\n".into()),
        (utf16("\u{feff}é\r\nb"), "b", "日\n本", utf16("\u{feff}é\r\n日\r\n本")),
        (
            "\tif a\r\n\t\tb\r\n".into(),
            "if a\n  b\n",
            "if a\n  c\n    d\n",
            "\tif a\r\n\t\tc\r\n\t\t\td\r\n".into(),
        ),
        (Vec::new(), "", "$& a", "$& a".into()),
    ];
    let fx = Fixture::new();
    let mut client = Client::start(&fx, &[]);
    for (before, old, new, after) in cases {
        fx.write("f", before);
        client.ok("edit_file", edit("f", old, new));
        assert_eq!(
            fx.bytes("f").escape_ascii().to_string(),
            after.escape_ascii().to_string()
        );
    }
    fx.write("f", b"caf\xe9\nb\n");
    assert_mentions(&client.refused("edit_file", edit("f", "b", "é")), &["not UTF-8"]);
}

#[test]
fn a_failed_edit_changes_nothing_and_shows_the_way() {
    let text = "one\n  same\ntwo\n\tsame\nlet total = price * count;\naaa\n";
    let fx = Fixture::with_files(&[("f", text)]);
    let mut client = Client::start(&fx, &["--max-reply-bytes", "60000"]);
    for old in ["same", "same  "] {
        assert_mentions(
            &client.refused("edit_file", edit("f", old, "x")),
            &["2 times", "lines 2, 4"],
        );
    }
    assert_mentions(&client.refused("edit_file", edit("f", "aa", "x")), &["2 times"]);
    let edits = json!([{"oldText": "one", "newText": "1"}, {"oldText": "let total = cost * count;", "newText": ""}]);
    let message = client.refused("edit_file", json!({"path": "f", "edits": edits}));
    assert_mentions(&message, &["Edit 2 of 2", "\n5: let total = price * count;\n"]);
    assert_mentions(
        &client.refused("edit_file", edit("f", "one", &"x".repeat(40_000))),
        &["--max-reply-bytes"],
    );
    assert_eq!(fx.text("f"), text);
}

#[test]
fn a_read_only_folder_allows_a_dry_run_and_no_change() {
    let fx = Fixture::with_files(&[("docs/f", "a\nb"), ("docs2/f", "")]);
    let (docs, before) = (fx.abs("docs"), fx.tree());
    let mut client = Client::start(&fx, &["--read-only-dir", &docs]);
    let mut preview = edit("docs/f", "b", "c");
    preview["dryRun"] = true.into();
    let header = format!(
        "Index: {docs}/f\n{}\n--- {docs}/f\toriginal\n+++ {docs}/f\tmodified",
        "=".repeat(67)
    );
    let hunk = "@@ -1,2 +1,2 @@\n a\n-b\n\\ No newline at end of file\n+c\n\\ No newline at end of file";
    assert_eq!(
        client.ok("edit_file", preview),
        format!("```diff\n{header}\n{hunk}\n```\n\n")
    );
    for (tool, arguments) in [
        ("edit_file", edit("docs/f", "b", "c")),
        ("write_file", json!({"path": "docs/new", "content": ""})),
        ("append_file", json!({"path": "docs/f", "content": "x"})),
        ("create_directory", json!({"path": "docs/new"})),
        ("move_file", json!({"source": "docs/f", "destination": "g"})),
        ("move_file", json!({"source": "docs", "destination": "g"})),
        ("copy_file", json!({"source": "docs2/f", "destination": "docs/g"})),
    ] {
        assert_mentions(&client.refused(tool, arguments), &["POLICY_DENIED"]);
    }
    assert_eq!(fx.tree(), before);
    client.ok("write_file", json!({"path": "docs2/f", "content": "x"}));
    assert!(
        client
            .ok("list_allowed_directories", json!({}))
            .ends_with(&format!("):\n  {docs}"))
    );
}

#[test]
fn moves_take_folders_and_copies_take_a_links_target_and_neither_overwrites() {
    let fx = Fixture::with_files(&[("d/a", "A"), ("b", "B")]);
    fx.link("link", "b");
    let mut client = Client::start(&fx, &[]);
    client.ok("move_file", json!({"source": "d", "destination": "e"}));
    client.ok("copy_file", json!({"source": "link", "destination": "e/c"}));
    for tool in ["move_file", "copy_file"] {
        let message = client.refused(tool, json!({"source": "b", "destination": "e/a"}));
        assert_mentions(&message, &["another destination"]);
    }
    assert_eq!([fx.text("e/a"), fx.text("e/c")], ["A", "B"]);
}

#[test]
fn listings_show_nothing_that_the_policy_hides() {
    let fx = Fixture::with_files(&[
        (".env", "secret"),
        ("B", &"x".repeat(1152)),
        ("a/é.rs", ""),
        ("a.rs", ""),
    ]);
    fx.link("link", ".env");
    let mut client = Client::start(&fx, &["--policy", &fx.policy(HIDE_ENV)]);
    let here = || json!({"path": "."});
    assert_eq!(
        client.ok("list_directory", here()),
        "[FILE] B\n[DIR] a\n[FILE] a.rs\n[FILE] link"
    );
    let sizes = client.ok("list_directory_with_sizes", here());
    let words = "[DIR] a [FILE] a.rs 0 B [FILE] B 1.13 KB [FILE] link unknown Total: 3 files, 1 directories \
                 Combined size: 1.13 KB (excludes 1 file of unknown size)";
    assert_eq!(Vec::from_iter(sizes.split_whitespace()).join(" "), words);
    let tree = client.ok(
        "directory_tree",
        json!({"path": ".", "depth": 1, "excludePatterns": ["*.rs", "link"]}),
    );
    assert_eq!(
        tree,
        format!(
            "{:#}",
            json!([{"name": "B", "type": "file"}, {"name": "a", "type": "directory"}])
        )
    );
    for (pattern, paths) in [
        ("**", &["B", "a", "a/é.rs", "a.rs"][..]),
        ("**/?.{rs,md}", &["a/é.rs", "a.rs"]),
        ("@(a|[A-C])", &["B", "a"]),
    ] {
        assert_eq!(
            client.ok("search_files", json!({"path": ".", "pattern": pattern})),
            fx.abs_all(paths).join("\n")
        );
    }
}

#[test]
fn a_listing_that_hits_a_limit_says_so_and_what_is_excluded_does_not_count() {
    let fx = Fixture::new();
    for number in 0..200 {
        fx.write(format!("many/file-{number}"), "");
    }
    for limit in [["--max-walk-entries", "5"], ["--max-reply-bytes", "4000"]] {
        let mut client = Client::start(&fx, &limit);
        for tool in ["list_directory", "list_directory_with_sizes", "directory_tree"] {
            assert_mentions(
                &client.ok(tool, json!({"path": "many"})),
                &["file-0", "incomplete", limit[0]],
            );
        }
        assert_mentions(
            &client.ok("search_files", json!({"path": ".", "pattern": "**"})),
            &["incomplete"],
        );
        assert_eq!(
            client.ok("directory_tree", json!({"path": ".", "excludePatterns": ["many"]})),
            "[]"
        );
    }
}

#[test]
fn a_sound_comes_as_audio_and_any_other_binary_file_as_a_resource() {
    let fx = Fixture::with_files(&[("a.WAV", "abc"), ("a b.bin", "abc")]);
    let mut client = Client::start(&fx, &[]);
    let uri = format!("file://{}", fx.abs("a%20b.bin"));
    let resource = json!({"uri": uri, "mimeType": "application/octet-stream", "blob": "YWJj"});
    for (path, block) in [
        (
            "a.WAV",
            json!({"type": "audio", "data": "YWJj", "mimeType": "audio/wav"}),
        ),
        ("a b.bin", json!({"type": "resource", "resource": resource})),
    ] {
        let result = client.call("read_media_file", json!({"path": path}));
        assert_eq!(
            [&result["content"], &result["structuredContent"]["content"]],
            [&json!([block]); 2]
        );
    }
}

/// The start of a Word document: the headers of its first entries, with their compressed bytes between them.
fn docx() -> Vec<u8> {
    let entry = |name: &str| {
        let mut header = b"PK\x03\x04\x14\0\0\0\x08\0\0\0\0\0\xde\xad\xbe\xef\x40\0\0\0\x40\0\0\0".to_vec();
        header.extend((name.len() as u32).to_le_bytes());
        [&header, name.as_bytes(), &[0xc5; 64]].concat()
    };
    let names = [
        "[Content_Types].xml",
        "_rels/.rels",
        "word/document.xml",
        "word/styles.xml",
    ];
    names.map(entry).concat()
}

#[test]
fn a_binary_file_is_refused_as_text_with_its_kind() {
    let mut tar = vec![0; 1024];
    tar[..5].copy_from_slice(b"a.txt");
    tar[257..262].copy_from_slice(b"ustar");
    let files: [(&str, Vec<u8>, &str); 6] = [
        ("a.docx", docx(), "wordprocessingml"),
        ("large.txt", [docx(), vec![0xc5; 200_000]].concat(), "wordprocessingml"),
        ("b", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n".into(), "application/pdf"),
        ("c", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".into(), "image/png"),
        ("d", b"\x01\x02\0\xfe\xfd".into(), "unknown kind"),
        ("e", tar, "application/x-tar"),
    ];
    let fx = Fixture::new();
    let mut client = Client::start(&fx, &["--tools=reference,fs", "--max-reply-bytes=100000"]);
    for (path, bytes, kind) in files {
        fx.write(path, bytes);
        assert_mentions(
            &client.refused("read_text_file", json!({"path": path})),
            &["binary", kind],
        );
        let several = client.ok("read_multiple_files", json!({"paths": [path]}));
        assert_mentions(&several, &["Error - ", "binary", kind]);
    }
    client.refused("read_text_file", json!({"path": "a.docx", "head": 1}));
    let edit = edit("a.docx", "styles", "x");
    assert_mentions(&client.refused("edit_file", edit), &["binary"]);
    for call in [
        read("a.docx"),
        read("large.txt"),
        read("a.docx").with("charset", "latin1"),
        read_lines("a.docx", 0, 1),
        replace("a.docx", "document", "report"),
    ] {
        let failure = client.0.refused(call, INVALID);
        assert_mentions(&failure.message, &["binary", "wordprocessingml"]);
    }
    // These only begin like a program or a bitmap, or hold a NUL.
    for text in ["MZ is a prefix\n", "BM\n", "\0\0\0a log that was truncated\n"] {
        fx.write("text", text);
        assert_eq!(client.ok("read_text_file", json!({"path": "text"})), text);
    }
}

#[test]
fn bytes_that_do_not_decode_are_not_dropped_unsaid() {
    let fx = Fixture::with_files(&[("real", "a\u{fffd}\n")]);
    fx.write("latin", b"plain\ncaf\xe9\n");
    let mut client = Client::start(&fx, &[]);
    for arguments in [json!({"path": "latin"}), json!({"path": "latin", "tail": 1})] {
        let text = client.ok("read_text_file", arguments);
        assert_mentions(&text, &["caf\u{fffd}\n", "Not part of the file", "not UTF-8"]);
    }
    assert_eq!(
        client.ok("read_text_file", json!({"path": "latin", "head": 1})),
        "plain"
    );
    assert_eq!(client.ok("read_text_file", json!({"path": "real"})), "a\u{fffd}\n");
}
