//! The `markdown` set: its names, its two tools, and what they keep back.

mod frontmatter;
mod resources;

use std::net::SocketAddr;

use fsgate::{Gateway, Http};
use serde_json::{Value, json};

use crate::harness::http::{Caller, Way};
use crate::harness::{Fixture, Server, assert_mentions, code, log, refused_start, utf8};

const LIST: &str = "list_kb_markdown_files";
const READ: &str = "read_kb_markdown_file";

fn serve(fx: &Fixture, flags: &[&str]) -> Server {
    Server::connect(fx.rootless(&[&["--path", utf8(&fx.root), "--name", "kb"], flags].concat()))
}

/// The JSON in a tool's text, of a success or a failure.
#[track_caller]
fn call(server: &mut Server, tool: &str, arguments: Value) -> Value {
    let result = server.result("tools/call", json!({"name": tool, "arguments": arguments}));
    assert_eq!(result.get("structuredContent"), None);
    let body: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(result["isError"] == true, body.get("code").is_some(), "{result}");
    body
}

fn list(server: &mut Server) -> Value {
    call(server, LIST, json!({}))
}

fn read(server: &mut Server, path: &str) -> Value {
    call(server, READ, json!({"path": path}))
}

fn each<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].as_str().unwrap())
        .collect()
}

#[test]
fn notes_are_listed_in_order_as_they_are_now_and_read_whole() {
    let note = "---\r\ntitle: B\r\ndraft: true\r\n---\r\nbody";
    let fx = Fixture::with_files(&[
        ("b.md", note),
        ("a/c.MarkDown", "# c"),
        ("a.txt", ""),
        ("d.md/e.mdx", ""),
    ]);
    let mut server = serve(&fx, &["--exclude-frontmatter", "draft,absent"]);
    let mut b = json!({"path": "b.md", "size": note.len(), "frontmatter": {"title": "B"}});
    assert_eq!(
        list(&mut server),
        json!({"files": [{"path": "a/c.MarkDown", "size": 3, "frontmatter": null}, b]})
    );
    b["content"] = note.into();
    for path in ["b.md", "./a/../b.md", &fx.abs("b.md")] {
        assert_eq!(read(&mut server, path), b);
    }
    fx.write("A.MD", b"a\ncaf\xe9");
    fx.link("link.md", "b.md");
    assert_eq!(
        each(&list(&mut server)["files"], "path"),
        ["A.MD", "a/c.MarkDown", "b.md", "link.md"]
    );
    assert_mentions(&read(&mut server, "A.MD").to_string(), &["not UTF-8 at line 2"]);
    for (path, reason) in [
        ("a.txt", "not_markdown"),
        ("d.md", "is_a_directory"),
        ("x.md", "not_found"),
    ] {
        assert_eq!(read(&mut server, path)["reason"], reason);
    }
}

#[test]
fn go_style_flags_name_the_server_and_its_tools() {
    let fx = Fixture::with_files(&[("a.md", "---\na: 1\nb: 2\nc: 3\n---\n")]);
    let flags = [
        "-path",
        "root",
        "-name=My é.kb",
        "-description",
        "Our notes",
        "-exclude-frontmatter",
        "a, c",
    ];
    let mut server = Server::spawn(fx.rootless(&flags));
    let hello = server.initialize("2025-11-25");
    assert_eq!(
        [&hello["serverInfo"]["name"], &hello["instructions"]],
        ["My é.kb", "Our notes"]
    );
    assert_eq!(
        server.catalog().names(),
        ["list_My___kb_markdown_files", "read_My___kb_markdown_file"]
    );
    assert_eq!(
        call(&mut server, "list_My___kb_markdown_files", json!({}))["files"][0]["frontmatter"],
        json!({"b": 2})
    );

    let mut unnamed = Server::spawn(fx.rootless(&["-path=root"]));
    assert_eq!(unnamed.initialize("2025-11-25")["serverInfo"]["name"], "mcp-server-mds");
    assert_eq!(unnamed.catalog().names()[0], "list_mcp-server-mds_markdown_files");
    let mut long = Server::connect(fx.rootless(&["-path=root", "-name", &"n".repeat(99)]));
    assert_eq!(long.catalog().names()[0].len(), 64);
}

#[test]
fn another_root_never_stands_in_for_a_missing_folder() {
    assert_mentions(
        &refused_start(Fixture::new().command(&["--path", "absent"])),
        &["absent", "--path"],
    );
}

#[test]
fn no_path_or_uri_reveals_what_is_not_a_readable_note() {
    let fx = Fixture::with_files(&[("notes/open.md", "open")]);
    let secrets = [
        "beside.md",
        "../outside/far.md",
        "notes/plain.txt",
        "notes/hidden/a.md",
        "notes/locked.md",
    ];
    let mut paths = vec![
        "up/beside.md".to_owned(),
        "hidden/../../beside.md".into(),
        "plain.txt\0.md".into(),
    ];
    for (number, secret) in secrets.into_iter().enumerate() {
        let absolute = fx.write(secret, "---\nkey: MARKED\n---\nMARKED");
        fx.link(format!("notes/link{number}.md"), &absolute);
        paths.extend([format!("link{number}.md"), format!("../{secret}"), absolute]);
    }
    fx.link("notes/up", "..");
    let policy = fx.policy(
        r#"permit (principal, action, resource);
        forbid (principal, action, resource is Entry) when { resource.path like "*/hidden/*" };
        forbid (principal, action == Action::"read", resource is Entry) when { resource.path like "*/locked.md" };"#,
    );
    // The fs set is served too, from the folder above.
    let mut server = Server::with_flags(&fx, &["--path", &fx.abs("notes"), "--name", "kb", "--policy", &policy]);
    assert_eq!(read(&mut server, "open.md")["content"], "open");
    let listed = json!({"files": [{"path": "open.md", "size": 4, "frontmatter": null}], "skipped": 1});
    assert_eq!(list(&mut server), listed);
    assert_eq!(
        each(&server.result("resources/list", json!({}))["resources"], "uri"),
        ["file:///open.md"]
    );
    for path in paths {
        let mut answers = vec![read(&mut server, &path)];
        for spelt in [path.clone(), path.bytes().map(|byte| format!("%{byte:02x}")).collect()] {
            answers.push(server.request("resources/read", json!({"uri": format!("file://{spelt}")}))["error"].take());
        }
        for answer in answers {
            assert!(
                answer.get("code").is_some() && !answer.to_string().contains("MARKED"),
                "{path}: {answer}"
            );
        }
    }
    assert_eq!(read(&mut server, "../beside.md")["code"], code::ESCAPE);
}

#[test]
fn ten_thousand_notes_fit_a_reply_and_each_is_on_record() {
    let fx = Fixture::new();
    for number in 0..10_000 {
        fx.write(
            format!("{}/{number}.md", number % 20),
            format!("---\nsummary: {number:x<500}\n---\n"),
        );
    }
    assert_eq!(list(&mut serve(&fx, &[]))["files"].as_array().unwrap().len(), 10_000);
    let record = log::of_kind(&fx, "call").remove(0);
    assert_eq!(
        each(&record["decisions"], "action")
            .iter()
            .filter(|action| **action == "read")
            .count(),
        10_000
    );

    fx.write("long.md", "x".repeat(200_000));
    let mut tight = serve(&fx, &["--max-reply-bytes", "100000"]);
    assert_mentions(
        &list(&mut tight).to_string(),
        &["LIMIT_EXCEEDED", "--max-reply-bytes", "resources/list"],
    );
    assert_eq!(read(&mut tight, "long.md")["reason"], "reply_too_large");
}

#[test]
fn the_library_serves_its_first_root_as_notes() {
    let (fx, runtime) = (
        Fixture::with_files(&[("a.md", "text")]),
        tokio::runtime::Runtime::new().unwrap(),
    );
    let token = fx.token("reader");
    let notes = Gateway::builder()
        .tools("markdown")
        .root(&fx.root)
        .root(&fx.outside)
        .state_dir(&fx.state);
    let app = notes
        .name("kb")
        .description("Our notes")
        .build()
        .unwrap()
        .router(&Http::new())
        .unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).into_future());

    let mut client = Caller::new(address, "", Way::Modern).with(&token).connect();
    assert_eq!(client.result("server/discover", json!({}))["instructions"], "Our notes");
    let result = client.result("tools/call", json!({"name": READ, "arguments": {"path": "a.md"}}));
    assert_mentions(result["content"][0]["text"].as_str().unwrap(), &[r#""content":"text""#]);
}

#[test]
fn a_vaults_trash_and_settings_are_not_listed_as_notes() {
    let others = [
        ".trash/a.md",
        ".obsidian/plugins/p/README.md",
        "inner/.Trash/a.md",
        "graph/logseq/bak/pages/a.md",
    ];
    let notes = [".github/a.md", ".trash.md", "a.md", "bak/a.md"];
    let files = Vec::from_iter(others.into_iter().chain(notes).map(|path| (path, "text")));
    let fx = Fixture::with_files(&files);
    let mut server = serve(&fx, &[]);
    assert_eq!(each(&list(&mut server)["files"], "path"), notes);
    let resources = server.result("resources/list", json!({}));
    assert_eq!(resources["resources"].as_array().unwrap().len(), notes.len());
    assert_eq!(read(&mut server, ".trash/a.md")["content"], "text");
}
