//! Arguments as clients and models really send them.

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Call, Fixture, Server, assert_mentions};

fn serve(fx: &Fixture) -> Server {
    Server::with_flags(fx, &["--tools=fs,reference"])
}

#[test]
fn null_leaves_an_optional_argument_out() {
    let fx = Fixture::with_files(&[("f", "a\nb\n")]);
    let mut server = serve(&fx);
    let arguments = json!({"path": "f", "head": null, "tail": 1});
    let result = server.result("tools/call", json!({"name": "read_text_file", "arguments": arguments}));
    assert_eq!(result["content"][0]["text"], "b");
    assert_eq!(server.content(read("f").with("charset", Value::Null)), "a\nb\n");
    let edits = json!([{"old_text": "a", "new_text": "c", "replace_all": null}]);
    server.ok(Call::new("fs_edit_file", json!({"file_path": "f", "edits": edits})));
    for name in ["text", "unknown"] {
        let failure = server.refused(write("f", "x").with(name, Value::Null), INVALID);
        assert_mentions(&failure.message, &[name]);
    }
    assert_eq!(fx.text("f"), "c\nb\n");
}

#[test]
fn a_string_that_spells_the_wanted_value_is_that_value() {
    let fx = Fixture::with_files(&[("f", "1\n2\n3\n"), ("d/g", "1\n")]);
    let mut server = serve(&fx);
    assert_eq!(
        server.ok(list(".").with("recursive", "false"))["paths"],
        json!(fx.abs_all(&["d", "f"]))
    );
    assert_eq!(server.content(read_lines("f", 0, 0).with("lines_to_skip", "2")), "3");
    let found = server.ok(search_dir(".", "1").with("limit", "10"));
    assert_eq!(found["results"].as_array().unwrap().len(), 2);
    let edits = json!([{"old_text": "\n", "new_text": "10", "replace_all": "true"}]);
    server.ok(Call::new("fs_edit_file", json!({"file_path": "f", "edits": edits})));
    server.ok(append("f", "true").with("append", "true"));
    assert_eq!(fx.text("f"), "110210310true");

    for nearly in ["False", "0", " false", "no", "", "null"] {
        server.refused(write("f", "x").with("append", nearly), INVALID);
    }
    for nearly in ["-1", "1.5", "1e1", "01", "+1", " 1", "1\n", "0x1", "true", "", "NaN"] {
        server.refused(read_lines("f", 0, 0).with("lines_to_skip", nearly), INVALID);
    }
    server.refused(write("f", "x").with("text", 1), INVALID);
}

#[test]
fn an_unknown_argument_is_refused_with_the_near_miss() {
    let fx = Fixture::with_files(&[("f", "a")]);
    let mut server = serve(&fx);
    let edit = |edit| json!({"file_path": "f", "edits": [edit]});
    for (tool, arguments, hint) in [
        (
            "fs_read_full_text",
            json!({"path": "f"}),
            "'path' (did you mean 'file_path'?)",
        ),
        (
            "fs_read_full_text",
            json!({"filePath": "f"}),
            "(did you mean 'file_path'?)",
        ),
        (
            "fs_write_text",
            json!({"file_path": "f", "text": "", "apend": true}),
            "(did you mean 'append'?)",
        ),
        (
            "fs_read_full_text",
            json!({"file_path": "f", "colour": 1}),
            "'colour'; this tool takes file_path, charset.",
        ),
        (
            "fs_edit_file",
            edit(json!({"oldText": "a", "new_text": ""})),
            "'edits/0/oldText' (did you mean 'old_text'?)",
        ),
        (
            "fs_edit_file",
            edit(json!({"old_string": "a", "new_string": ""})),
            "new_string' (did you mean 'new_text'?)",
        ),
    ] {
        assert_mentions(&server.refused(Call::new(tool, arguments), INVALID).message, &[hint]);
    }
    assert_eq!(fx.text("f"), "a");
}

#[test]
fn empty_text_and_empty_bytes_can_be_written() {
    let fx = Fixture::with_files(&[("a", "x"), ("b", "x"), ("c", "x")]);
    let mut server = serve(&fx);
    for call in [
        write("a", ""),
        write_base64("b", ""),
        append("c", ""),
        append("d", ""),
        write("e", ""),
    ] {
        server.ok(call);
    }
    server.refused(write_base64("c", "=="), INVALID);
    assert_eq!(
        ["a", "b", "c", "d", "e"].map(|name| fx.text(name)),
        ["", "", "x", "", ""]
    );
}
