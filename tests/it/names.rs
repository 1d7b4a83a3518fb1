//! Every name that a listing returns can be passed back, and a path may be a `file:` URI.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::call::{copy_dir, delete, find, info, list, move_file, read, search_dir, undo, write};
use crate::harness::code::{DENIED, ESCAPE, INVALID};
use crate::harness::exec::{User, command};
use crate::harness::{Call, Fixture, Server, assert_mentions, log, strings, utf8};

const ODD: [&[u8]; 19] = [
    b"a\xe9",
    b"a\xe8",
    b"\xff\xfe",
    "a\u{fffd}".as_bytes(),
    "a\u{fffd}e9".as_bytes(),
    "a\u{fffd}E9".as_bytes(),
    br"a\xe9",
    b"a%E9",
    b" a ",
    b"a b",
    "a\u{a0}b".as_bytes(),
    "\u{e9}".as_bytes(),
    "e\u{301}".as_bytes(),
    br"a\b",
    br"\\a",
    br"C:\a",
    b"C:",
    b"~",
    b"file:",
];

fn raw(fx: &Fixture, name: &[u8]) -> PathBuf {
    fx.path(OsStr::from_bytes(name))
}

/// Each file holds `text` and a number of its own.
fn with_odd_files(suffix: &str) -> Fixture {
    let fx = Fixture::new();
    for (number, name) in ODD.iter().enumerate() {
        let path = raw(&fx, &[name, suffix.as_bytes()].concat());
        std::fs::write(path, format!("text{number}.")).unwrap();
    }
    fx
}

#[track_caller]
fn text_of(server: &mut Server, tool: &str, arguments: Value) -> String {
    let result = server.result("tools/call", Call::new(tool, arguments).params());
    assert_ne!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap().into()
}

#[track_caller]
fn assert_each_opens(names: &[String], read: impl FnMut(&String) -> String) {
    let own_text = regex::Regex::new(r"text\d+\.").unwrap();
    let own = |text: String| own_text.find(&text).unwrap().as_str().to_owned();
    assert_eq!(BTreeSet::from_iter(names.iter().map(read).map(own)).len(), ODD.len());
}

#[test]
fn the_fs_set_takes_back_every_name() {
    let fx = with_odd_files("");
    let mut server = Server::start(&fx);
    let paths = server.paths(list("."));
    assert_each_opens(&paths, |path| server.content(read(path)));
    assert_eq!(server.paths(find(".", "text")), paths);
    let blocks = server
        .pages(search_dir(".", "text").with("limit", 1), "results")
        .concat();
    assert_eq!(
        strings(&blocks.iter().map(|block| block["file_path"].clone()).collect()),
        paths
    );
    for path in &paths {
        assert_eq!(server.ok(info(path))["absolute_path"], **path);
    }
    let one = list(".")
        .with("include", json!(["a\u{fffd}e[89]"]))
        .with("exclude", json!(["a\u{fffd}e8"]));
    assert_eq!(server.paths(one), [fx.abs("a\u{fffd}e9")]);
    for path in &paths {
        server.ok(delete(path));
    }
    assert_eq!(fx.root.read_dir().unwrap().count(), 0);
}

#[test]
fn the_reference_set_takes_back_every_name() {
    let fx = with_odd_files("");
    let mut server = Server::connect(fx.rootless(&[utf8(&fx.root)]));
    let mut lines = |tool, arguments| Vec::from_iter(text_of(&mut server, tool, arguments).lines().map(String::from));
    let listed = lines("list_directory", json!({"path": "."}));
    let names = Vec::from_iter(listed.iter().map(|line| line.replacen("[FILE] ", "", 1)));
    let found = lines("search_files", json!({"path": ".", "pattern": "*"}));
    let tree: Vec<Value> = serde_json::from_str(&lines("directory_tree", json!({"path": "."})).concat()).unwrap();
    let in_tree = strings(&tree.iter().map(|entry| entry["name"].clone()).collect());
    for paths in [names, found, in_tree] {
        assert_each_opens(&paths, |path| {
            text_of(&mut server, "read_text_file", json!({"path": path}))
        });
    }
    text_of(
        &mut server,
        "copy_file",
        json!({"source": "a\u{fffd}e9", "destination": "copy"}),
    );
    assert_eq!(fx.text("copy"), "text0.");
}

fn vs_server(fx: &Fixture) -> Server {
    Server::connect(fx.rootless(&[
        "--allowed-dirs",
        utf8(&fx.root),
        "--allowed-extensions",
        ".md",
        "--allow-write",
    ]))
}

#[test]
fn the_vs_set_takes_back_every_name_and_still_splits_at_other_backslashes() {
    let fx = with_odd_files(".md");
    let mut server = vs_server(&fx);
    let listed = text_of(
        &mut server,
        "list_directory",
        json!({"directory": ".", "report_progress": false}),
    );
    let names: Vec<String> = serde_json::from_str(&listed).unwrap();
    for paths in [
        Vec::from_iter(names.iter().map(|name| format!("{}/{name}", utf8(&fx.root)))),
        names,
    ] {
        assert_each_opens(&paths, |path| {
            text_of(&mut server, "read_file", json!({"file_path": path}))
        });
    }
    fx.mkdir(r"x\y");
    text_of(
        &mut server,
        "write_file",
        json!({"file_path": r"x\y/z\new.md", "content": "new"}),
    );
    assert_eq!(fx.text(r"x\y/z/new.md"), "new");
}

fn markdown_server(fx: &Fixture) -> Server {
    Server::connect(fx.rootless(&["--path", utf8(&fx.root), "--name", "notes"]))
}

#[test]
fn the_markdown_set_takes_back_every_name() {
    let fx = with_odd_files(".md");
    let mut server = markdown_server(&fx);
    let listed: Value = serde_json::from_str(&text_of(&mut server, "list_notes_markdown_files", json!({}))).unwrap();
    let notes = listed["files"].as_array().unwrap();
    let paths = strings(&notes.iter().map(|note| note["path"].clone()).collect());
    assert_each_opens(&paths, |path| {
        text_of(&mut server, "read_notes_markdown_file", json!({"path": path}))
    });
    let resources = server.result("resources/list", json!({}));
    let uris = resources["resources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|note| note["uri"].clone());
    assert_each_opens(&strings(&uris.collect()), |uri| {
        server.result("resources/read", json!({"uri": uri})).to_string()
    });
}

#[test]
fn no_second_spelling_gets_around_a_rule() {
    let fx = with_odd_files("");
    fx.write("é-dir/a", "");
    fx.write(".env", format!("PASSWORD={}\n", crate::harness::sha256(fx.abs("seed"))));
    std::fs::create_dir(raw(&fx, b"d\xe9")).unwrap();
    std::fs::write(raw(&fx, b"d\xe9/a"), "").unwrap();
    let policy = fx.policy(
        r#"permit(principal, action, resource);
        forbid(principal, action, resource is Entry)
        when { ["a\u{fffd}e9", "d\u{fffd}e9", "é-dir"].contains(resource.name) };"#,
    );
    let mut server = Server::with_flags(&fx, &["--policy", &policy]);
    let uri = |rest: &str| format!("file://{}/{rest}", utf8(&fx.root));
    for path in [
        "a\u{fffd}e9".into(),
        uri("a%E9"),
        uri("a\u{fffd}e9"),
        "d\u{fffd}e9/a".into(),
        "\u{fffd}c3\u{fffd}a9-dir/a".into(),
        uri("%C3%A9-dir%2Fa"),
        uri("%2Eenv"),
    ] {
        server.refused(read(&path), DENIED);
    }
    assert_eq!(server.refused(read("\u{fffd}2eenv"), INVALID).reason, "not_found");
    assert_eq!(server.content(read("a\u{fffd}e8")), "text1.");
    let paths = server.paths(list("."));
    assert!(!paths.contains(&fx.abs("a\u{fffd}e9")) && paths.contains(&fx.abs("a\u{fffd}e8")));
    let replay = fx.run(&["policy", "replay", "--policy", &policy]);
    assert!(replay.status.success(), "{replay:?}");
}

#[test]
fn the_log_undo_and_commands_use_the_same_spelling() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &[]);
    let file = fx.abs("d\u{fffd}e9/a\u{fffd}e8");
    let ran = server.run(r#"d=$(printf 'd\351'); mkdir $d; echo old > $d/$(printf 'a\350')"#);
    ran.ok();
    assert_mentions(&ran.body.to_string(), &[&file]);
    let inside = command("cat a*").with("working_dir", "d\u{fffd}e9");
    assert_eq!(server.execute(&inside).ok(), "old\n");

    let written = server.ok(write(&file, "new"));
    let record = log::of_kind(&fx, "call").pop().unwrap();
    assert_eq!(record["changes"][0]["path"], file);
    assert_mentions(&record["decisions"].to_string(), &["\"/d\u{fffd}e9/a\u{fffd}e8\""]);
    assert_eq!(server.ok(undo(&written["call_id"]))["changes"][0]["path"], file);
    assert_eq!(fx.text(raw(&fx, b"d\xe9/a\xe8")), "old\n");

    server.ok(copy_dir("d\u{fffd}e9", "c\u{fffd}ff"));
    server.ok(move_file(&file, "m\u{fffd}80"));
    assert!(fx.has(raw(&fx, b"c\xff/a\xe8")) && fx.has(raw(&fx, b"m\x80")));
    log::assert_fits_schema(&fx);
}

#[test]
fn a_file_uri_means_that_file() {
    let fx = Fixture::new();
    let root = utf8(&fx.root);
    let mut server = Server::start(&fx);
    for start in ["file://", "file://localhost", "FILE://LocalHost", "file:"] {
        server.ok(write(&format!("{start}{root}/a%20b/caf%C3%A9%23 100%.txt"), start));
        assert_eq!(fx.text("a b/café# 100%.txt"), start);
        assert_eq!(server.paths(list(&format!("{start}{root}/"))).len(), 2);
    }
    for (uri, code, words) in [
        (format!("file://example.com{root}/a"), INVALID, "another host"),
        ("file://a.txt".into(), INVALID, "another host"),
        ("file://".into(), INVALID, "no file"),
        (format!("file://{root}/a#L3"), INVALID, "%23"),
        (format!("file://{root}/a%00"), INVALID, "NUL"),
        (format!("file://{root}/%2E%2E/outside/a"), ESCAPE, "outside the roots"),
        (format!("file://{}/a", utf8(&fx.outside)), ESCAPE, "outside the roots"),
    ] {
        assert_mentions(&server.refused(write(&uri, "x"), code).message, &[words]);
    }
    assert_eq!(fx.names(), ["a b", "a b/café# 100%.txt"]);
}

#[test]
fn every_set_takes_a_file_uri() {
    let fx = Fixture::with_files(&[("a b/100%41.txt", "used")]);
    let folder = format!("file://{}/a%20b", utf8(&fx.root));
    let uri = format!("{folder}/c.md");
    text_of(
        &mut vs_server(&fx),
        "write_file",
        json!({"file_path": uri, "content": "words"}),
    );
    let mut reference = Server::connect(fx.rootless(&[utf8(&fx.root)]));
    assert_eq!(text_of(&mut reference, "read_text_file", json!({"path": uri})), "words");
    let note = text_of(
        &mut markdown_server(&fx),
        "read_notes_markdown_file",
        json!({"path": uri}),
    );
    assert_mentions(&note, &["a b/c.md", "words"]);
    let run = command("cat c.md").with("working_dir", folder);
    let run = run.with("use_files", json!([uri, "100%41.txt"]));
    assert_eq!(Server::exec(&fx, User::Root, &[]).execute(&run).ok(), "words");
    assert_eq!(fx.names(), ["a b", "a b/100%41.txt", "a b/c.md"]);
}
