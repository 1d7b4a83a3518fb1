//! `fs_edit_file`, and the indentation of edits, which it shares with `edit_file`.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::on_host;
use crate::harness::{Call, Fixture, Server, assert_mentions, sha256};

fn edits(path: &str, edits: Value) -> Call {
    Call::new("fs_edit_file", json!({"file_path": path, "edits": edits}))
}

fn edit(path: &str, old: &str, new: &str) -> Call {
    edits(path, json!([{"old_text": old, "new_text": new}]))
}

fn edit_all(path: &str, old: &str, new: &str) -> Call {
    edits(path, json!([{"old_text": old, "new_text": new, "replace_all": true}]))
}

#[test]
fn edits_land_in_order_with_a_diff_and_can_be_undone() {
    let text = "a = 1\r\nb = a\r\nc = a\r\n";
    let fx = Fixture::with_files(&[("f", text)]);
    let mut server = Server::with_flags(&fx, &[]);
    let call = edits(
        "f",
        json!([{"old_text": "a", "new_text": "x", "replace_all": true}, {"old_text": "c = x\n", "new_text": ""}]),
    );
    let preview = server.ok(call.clone().with("dry_run", true));
    assert_eq!(fx.text("f"), text);
    let done = server.ok(call);
    assert_eq!(fx.text("f"), "x = 1\r\nb = x\r\n");
    assert_eq!(
        [&done["count"], &done["truncated"], &done["diff"]],
        [&json!(4), &json!(false), &preview["diff"]]
    );
    assert_mentions(
        done["diff"].as_str().unwrap(),
        &["@@ -1,3 +1,2 @@\n-a = 1\n-b = a\n-c = a\n+x = 1\n+b = x\n"],
    );
    server.ok(undo(&done["call_id"]));
    assert_eq!(fx.text("f"), text);
}

#[test]
fn one_edit_that_fails_lands_none() {
    let text = "one\ntwo\ntwo\n";
    let fx = Fixture::with_files(&[("f", text)]);
    let mut server = Server::with_flags(&fx, &[]);
    for (old, reason) in [("two", "ambiguous_edit"), ("three", "no_match"), ("", "ambiguous_edit")] {
        let both = json!([{"old_text": "one", "new_text": "1"}, {"old_text": old, "new_text": "x"}]);
        let failure = server.refused(edits("f", both), INVALID);
        assert_eq!(failure.reason, reason);
        assert_mentions(&failure.message, &["Edit 2 of 2"]);
    }
    server.refused(edit_all("f", "three", "x"), INVALID);
    for is_dry_run in [true, false] {
        let call = edit("f", "one", "1").with("dry_run", is_dry_run);
        let failure = server.refused(call.clone().with("expected_sha256", sha256("other")), IO);
        assert_eq!(failure.reason, "changed");
        assert_eq!(fx.text("f"), text);
        server.ok(call.with("expected_sha256", sha256(text)));
    }
    assert_eq!(fx.text("f"), "1\ntwo\ntwo\n");
}

#[test]
fn an_edit_takes_the_charset_and_changes_no_other_byte() {
    let fx = Fixture::new();
    fx.write("f", b"caf\xe9 \x81\n");
    let mut server = Server::with_flags(&fx, &[]);
    assert_mentions(&server.refused(edit("f", "café", "x"), INVALID).message, &["'charset'"]);
    server.ok(edit("f", "café", "thé €").with("charset", "windows-1252"));
    assert_eq!(fx.bytes("f"), b"th\xe9 \x80 \x81\n");
    server.refused(edit("f", "thé", "茶").with("charset", "windows-1252"), INVALID);

    // Shift_JIS has two spellings of this sign, and writes the other.
    fx.write("f", b"a \x87\x90\n");
    let failure = server.refused(edit("f", "a", "b").with("charset", "shift_jis"), INVALID);
    assert_mentions(&failure.message, &["fs_file_replace"]);
    assert_eq!(fx.bytes("f"), b"a \x87\x90\n");
}

const PYTHON: &str = "class A:\n    def f(self):\n        x = 1\n        if x:\n            y = 2\n        return x\n";

#[test]
fn a_loose_edit_is_indented_as_the_file_is() {
    let fx = Fixture::new();
    let mut server = Server::with_flags(&fx, &[]);
    // Each has the old and the new text, and then what the file has in their place.
    for [old, new, before, after] in [
        ["\tx = 1", "\tx = 1\n\tz = 3", "x = 1\n", "x = 1\n        z = 3\n"],
        ["x = 1\nif x:", "x = 1\nz = 3\nif z:", "if x:", "z = 3\n        if z:"],
        [
            "  if x:\n    y = 2\n",
            "  if x:\n    y = 2\n    z = 3\n  z = 4\n",
            "y = 2\n",
            "y = 2\n            z = 3\n        z = 4\n",
        ],
        [
            "    if x:\n      y = 2\n    return x",
            "    if x:\n      if y:\n        y = 2\n    return x\n\n  def g(self):\n    pass",
            "y = 2\n        return x",
            "if y:\n                y = 2\n        return x\n\n    def g(self):\n        pass",
        ],
        [
            "x = 1\nif x:",
            "x = 1\nif x:\n  z = 3",
            "if x:\n",
            "if x:\n            z = 3\n",
        ],
        [
            "if x:\n    y = 2",
            "if x:\n    y = (2,\n         3)",
            "y = 2",
            "y = (2,\n                 3)",
        ],
        ["  x = 1\n", "", "        x = 1\n", ""],
        ["x = 1\n", "", "        x = 1\n", ""],
        [
            "x = 1",
            "if self:\n            x = 1",
            "x = 1",
            "if self:\n            x = 1",
        ],
        [
            "return x",
            "return x\n\ndef g(): pass",
            "return x",
            "return x\n\ndef g(): pass",
        ],
        [
            "y = 2",
            "y = 2\n        else:\n            y = 3",
            "y = 2",
            "y = 2\n        else:\n            y = 3",
        ],
    ] {
        fx.write("a.py", PYTHON);
        server.ok(edit("a.py", old, new));
        assert_eq!(fx.text("a.py"), PYTHON.replace(before, after), "{old:?} to {new:?}");
    }
    fx.write("a.py", "if a:\n    x\n    y\nif b:\n\tx\n\ty\n");
    server.ok(edit_all("a.py", "x\ny", "x\nz\ny"));
    assert_eq!(fx.text("a.py"), "if a:\n    x\n    z\n    y\nif b:\n\tx\n\tz\n\ty\n");
}

#[test]
fn an_edit_whose_indentation_is_in_doubt_is_refused_by_both_tools() {
    let fx = Fixture::with_files(&[("a.py", PYTHON)]);
    let mut server = Server::with_flags(&fx, &["--tools=fs,reference"]);
    for [old, new] in [
        // These occur in the file letter for letter, but only as the end of a line.
        ["  x = 1", "  x = 1\n  z = 3"],
        ["    return x\n", "    z = 3\n    return x\n"],
        ["x = 1", "x = 1\nz = 3"],
        ["x = 1", "x = 1\n# Why.\n\nz = 3"],
        ["return x", "z = x\nreturn z"],
        ["return x", "return x\n\nprint(1)"],
        ["x = 1", "x = f(\n            1\n)\nz = 3"],
        ["x = 1", "x = 1\n\ndef g(): pass"],
        ["    x = 1\n        if x:", "    x = 1\n    z = 3\n        if x:"],
        ["x = 1", "if self:\n    x = 1"],
        // The quoted levels are not the file's, or do not show how far out a line goes.
        ["if x:\ny = 2", "if x:\nz = 3\ny = 2"],
        ["  if x:\ny = 2", "  if z:\ny = 2"],
        ["\t\treturn x", "\t\treturn x\n\tdef g(self): pass"],
        ["if x:\n  y = 2", "if x:\n  y = 2\n z = 3"],
    ] {
        let failure = server.refused(edit("a.py", old, new), INVALID);
        assert_eq!(failure.reason, "uncertain_indentation", "{old:?} to {new:?}");
        assert_mentions(&failure.message, &["\n4:         if x:"]);
        let arguments = json!({"path": "a.py", "edits": [{"oldText": old, "newText": new}]});
        let reply = server.call(&Call::new("edit_file", arguments));
        assert_mentions(&reply.text, &["not certain"]);
    }
    assert_eq!(fx.text("a.py"), PYTHON);
}

/// Whatever step and margin an edit is written with, it is refused or gives the file that its author meant.
#[test]
fn a_reindented_edit_is_right_or_refused() {
    let fx = Fixture::new();
    let server = std::cell::RefCell::new(Server::with_flags(&fx, &[]));
    let applied = std::cell::Cell::new(0);
    let steps = || prop::sample::select(vec!["  ", "    ", "\t"]);
    let levels = prop::collection::vec(0..4_usize, 6..10);
    let cases = (levels, 1..4_usize, 1..4_usize, 0..4_usize, steps(), steps());
    let config = Config {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let check =
        |(mut levels, first, count, added, file_step, edit_step): (Vec<usize>, usize, usize, usize, &str, &str)| {
            // As in code, a line is at most one level deeper than the line before it.
            levels[0] = 0;
            for at in 1..levels.len() {
                levels[at] = levels[at].min(levels[at - 1] + 1);
            }
            let old = Vec::from_iter(
                levels
                    .iter()
                    .enumerate()
                    .map(|(at, level)| (*level, format!("line{at}"))),
            );
            let end = first + count;
            let mut new = old.clone();
            new.insert(end, (added.min(levels[end - 1] + 1), "added".into()));
            let text = |lines: &[(usize, String)], step: &str| {
                String::from_iter(
                    lines
                        .iter()
                        .map(|(level, word)| format!("{}{word}\n", step.repeat(*level))),
                )
            };
            // With no quoted indentation, the edit is exact and is taken letter for letter.
            if levels[first..end].iter().all(|level| *level == 0) {
                return Ok(());
            }
            fx.write("f", text(&old, file_step));
            let call = edit(
                "f",
                &text(&old[first..end], edit_step),
                &text(&new[first..=end], edit_step),
            );
            let reply = server.borrow_mut().call(&call);
            applied.set(applied.get() + usize::from(reply.outcome.is_ok()));
            let expected = if reply.outcome.is_ok() { &new } else { &old };
            prop_assert_eq!(fx.text("f"), text(expected, file_step), "{}", call);
            Ok(())
        };
    TestRunner::new(config).run(&cases, check).unwrap();
    assert!(applied.get() > 200, "{}", applied.get());
}

#[test]
fn the_diff_of_many_changes_is_one_that_git_applies() {
    let line = |number| format!("line {number}{}\n", if number % 10 == 0 { " old" } else { "" });
    let text = String::from_iter((0..30_000).map(line));
    let fx = Fixture::with_files(&[("f", &text)]);
    let mut server = Server::with_flags(&fx, &["--tools=fs,reference"]);
    let long = String::from_iter((100..2500).map(line));
    let edits = json!([
        {"oldText": long, "newText": long.replace("line", "row")},
        {"oldText": "line 2\nline 3\n", "newText": "line 2\n"},
        {"oldText": "line 29999\n", "newText": "line 29999\nlast"},
    ]);
    let arguments = json!({"path": "f", "edits": edits});
    let result = server.result("tools/call", json!({"name": "edit_file", "arguments": arguments}));
    let diff = result["content"][0]["text"].as_str().unwrap();
    let hunks = &diff[diff.find("@@").unwrap()..diff.rfind("```").unwrap()];
    fx.write("copy", &text);
    fx.write("patch", format!("--- a/copy\n+++ b/copy\n{hunks}"));
    on_host(&fx, "", "git apply patch");
    assert!(fx.text("copy") == fx.text("f") && fx.text("f") != text);

    fx.write("f", &text);
    let done = server.ok(edit_all("f", " old\n", "\nnew\n"));
    assert!(fx.text("f") == text.replace(" old\n", "\nnew\n"));
    assert_eq!([&done["count"], &done["truncated"]], [&json!(3000), &json!(true)]);
    let diff = done["diff"].as_str().unwrap();
    assert!(diff.len() <= 32 << 10);
    assert_mentions(diff, &[" line 9\n-line 10 old\n+line 10\n+new\n line 11\n"]);
}

#[test]
fn an_edit_cannot_grow_a_file_past_the_limit() {
    let text = "a\n".repeat(1000);
    let fx = Fixture::with_files(&[("f", &text)]);
    let mut server = Server::with_flags(&fx, &["--max-request-bytes=100000"]);
    for old in ["a", " a"] {
        let failure = server.refused(edit_all("f", old, &format!(" {}", "b".repeat(1000))), LIMIT);
        assert_mentions(&failure.message, &["--max-request-bytes"]);
    }
    assert_eq!(fx.text("f"), text);
}

#[test]
fn the_way_that_a_file_is_saved_makes_no_difference() {
    let fx = Fixture::new();
    let mut server = Server::with_flags(&fx, &[]);
    for [start, end] in [["", "\n"], ["\u{feff}", "\r\n"], ["", "\r"], ["", "  \n"]] {
        fx.write("f", format!("{start}if a:{end}    b{end}c{end}"));
        server.ok(edit("f", "if a:\n  b\n", "if a:\n  new\n  b\n"));
        let newline = end.trim_start_matches(' ');
        assert_eq!(
            fx.text("f"),
            format!("{start}if a:{end}    new{newline}    b{end}c{end}")
        );
    }
}

#[test]
fn a_wrong_charset_cannot_cut_a_mask() {
    let text = format!("TOKEN = \"{}\" \n", crate::secrets::github_token());
    let fx = Fixture::new();
    let mut server = Server::with_flags(&fx, &[]);
    for padding in ["", " "] {
        fx.write("f.py", format!(" {text}{padding}"));
        // In UTF-16, this character has the bytes of `[s`.
        server.refused(edit("f.py", "\u{735b}", "x").with("charset", "utf-16le"), INVALID);
        assert_eq!(fx.text("f.py"), format!(" {text}{padding}"));
    }
}

#[test]
fn an_edit_that_begins_at_the_first_word_is_judged_alike_in_other_languages() {
    let fx = Fixture::new();
    let mut server = Server::with_flags(&fx, &[]);
    // Each has a file, an old text, a new text with the file's indentation, and one without it.
    for [text, old, right, wrong] in [
        ["ports:\n  - 80\n", "- 80", "- 80\n  - 443", "- 80\n- 443"],
        ["steps:\n  - a: 1\n", "- a: 1", "- a: 1\n    b: 2", "- a: 1\n  b: 2"],
        ["all:\n\techo a\n", "echo a", "echo a\n\techo b", "echo a\necho b"],
        [
            "fn f() {\n\ta();\n}\n",
            "a();",
            "a();\n}\n\nfn g() {\n\tb();",
            "if b {\n\ta();\n}",
        ],
    ] {
        fx.write("f", text);
        assert_eq!(
            server.refused(edit("f", old, wrong), INVALID).reason,
            "uncertain_indentation"
        );
        server.ok(edit("f", old, right));
        assert_eq!(fx.text("f"), text.replace(old, right));
    }
}
