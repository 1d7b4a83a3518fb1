//! `--replies text`: the same results, sent once.

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::{Call, Fixture, Server, assert_mentions};

const SETS: [&str; 2] = ["--tools", "fs,reference,exec"];

fn servers(fx: &Fixture, flags: &[&str]) -> [Server; 2] {
    ["both", "text"].map(|form| Server::with_flags(fx, &[&SETS, flags, &["--replies", form]].concat()))
}

fn result(server: &mut Server, call: &Call) -> Value {
    server.result("tools/call", call.params())
}

#[test]
fn text_replies_have_the_same_text_and_no_structured_copy_or_schema() {
    let fx = Fixture::with_files(&[("a.txt", "one \"two\"\n\tthree\n"), ("a.svg", "<svg/>")]);
    let [mut both, mut text] = servers(&fx, &[]);
    let mut tools = both.catalog().tools.clone();
    let schemas = tools
        .iter_mut()
        .filter_map(|tool| tool.as_object_mut().unwrap().shift_remove("outputSchema"));
    assert!(schemas.count() > 20);
    assert_eq!(text.catalog().tools, tools);

    for call in [
        read("a.txt"),
        search_dir(".", "two"),
        Call::new("read_text_file", json!({ "path": "a.txt" })),
        Call::new("read_media_file", json!({ "path": "a.svg" })),
    ] {
        let mut expected = result(&mut both, &call);
        assert!(
            expected
                .as_object_mut()
                .unwrap()
                .shift_remove("structuredContent")
                .is_some()
        );
        assert_eq!(result(&mut text, &call), expected, "{call}");
    }
    // A command that goes on as a job is answered early, on a way of its own.
    for arguments in [
        json!({ "command": "true" }),
        json!({ "command": "sleep 60", "background": true }),
    ] {
        let ran = result(&mut text, &Call::new("execute_command", arguments));
        assert_eq!(
            (&ran["isError"], ran.get("structuredContent")),
            (&json!(false), None),
            "{ran}"
        );
    }
}

#[test]
fn a_change_still_names_the_call_that_undoes_it() {
    let fx = Fixture::with_files(&[("a.txt", "old")]);
    let [_, mut text] = servers(&fx, &[]);
    let written = result(
        &mut text,
        &Call::new("write_file", json!({ "path": "a.txt", "content": "new" })),
    );
    assert_eq!(result(&mut text, &undo(&written["_meta"]["call_id"]))["isError"], false);
    assert_eq!(fx.text("a.txt"), "old");
}

#[test]
fn the_largest_read_doubles_and_the_limit_still_holds() {
    const LIMIT: usize = 200_000;
    let fx = Fixture::new();
    fx.write("fits", "a".repeat(LIMIT / 2 + 5_000));
    fx.write("over", "a".repeat(LIMIT));
    fx.write("over-when-escaped", "\"".repeat(LIMIT / 2 + 5_000));
    let [mut both, mut text] = servers(&fx, &["--max-reply-bytes", &LIMIT.to_string()]);
    let reads = |path| {
        [
            read(path),
            read_lines(path, 0, 0),
            Call::new("read_text_file", json!({ "path": path })),
        ]
    };
    for call in reads("fits").into_iter().chain([read_bytes("fits", 0, 0)]) {
        assert_mentions(&result(&mut both, &call).to_string(), &["counts the content twice"]);
        let reply = result(&mut text, &call);
        assert_eq!(reply["isError"], false, "{call}");
        assert!((LIMIT / 2..LIMIT).contains(&reply.to_string().len()));
    }
    for call in reads("over").into_iter().chain(reads("over-when-escaped")) {
        assert_mentions(&result(&mut text, &call).to_string(), &["(--max-reply-bytes). "]);
    }
}
