//! The arguments and the result of `execute_command`, and the flags that offer it.

use serde_json::json;

use super::serve;
use crate::harness::code::*;
use crate::harness::exec::{TOOL, TOOLS, User, command, with_system_path};
use crate::harness::{Fixture, Server, assert_mentions, utf8, without_call_id};

fn rootless(fx: &Fixture, flags: &[&str]) -> Server {
    Server::connect(with_system_path(fx.rootless(flags)))
}

#[test]
fn a_result_tells_the_output_the_exit_code_and_what_landed() {
    let fx = Fixture::with_files(&[("a", "old"), ("b", "old")]);
    let line = "echo out; echo err >&2; echo new > a; rm b; echo new > c; exit 3";
    let paths = [("write", "a"), ("delete", "b"), ("create", "c")]
        .map(|(action, path)| json!({"action": action, "path": fx.abs(path)}));
    let expected = json!({
        "success": true, "stdout": "out\n", "stderr": "err\n", "returncode": 3, "working_dir": fx.root,
        "command": line, "truncated": false, "sandbox": "overlay",
        "changes": {"created": 1, "written": 1, "deleted": 1, "truncated": false, "paths": paths,
            "folders": [{"path": fx.root, "created": 1, "written": 1, "deleted": 1}]},
    });
    assert_eq!(without_call_id(serve(&fx).run(line).body), expected);
    assert_eq!(fx.tree(), Fixture::with_files(&[("a", "new\n"), ("c", "new\n")]).tree());
}

#[test]
fn a_signal_or_a_missing_program_is_an_exit_code() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    assert_eq!(server.run("touch made; kill -TERM $$").code(), -15);
    assert!(fx.has("made"));
    let missing = server.run("no-such-program --help");
    assert_eq!(missing.code(), 127);
    assert_mentions(missing.stderr(), &["no-such-program"]);
    assert_eq!(server.run(r"printf 'a\377b'").ok(), "a\u{fffd}b");
}

#[test]
fn bad_arguments_run_nothing() {
    let fx = Fixture::with_files(&[("file", "")]);
    fx.link("out", &fx.outside);
    let (mut server, before, touch) = (serve(&fx), fx.tree(), || command("touch ran"));
    for (call, code) in [
        (command(""), INVALID),
        (command(" \n"), INVALID),
        (command("touch ran\0"), INVALID),
        (command(&format!("touch ran #{}", "x".repeat(128 << 10))), INVALID),
        (touch().with("timeout", 0), INVALID),
        (touch().with("timeout", 3601), INVALID),
        (touch().with("cwd", "."), INVALID),
        (touch().with("working_dir", "missing"), INVALID),
        (touch().with("working_dir", "file"), INVALID),
        (touch().with("working_dir", "../outside"), ESCAPE),
        (touch().with("working_dir", "out"), ESCAPE),
    ] {
        let ran = server.execute(&call);
        assert_eq!(ran.body["sandbox"], "overlay", "{call}");
        ran.refused(code);
    }
    assert_eq!(fx.tree(), before);
    assert_eq!(fx.outside.read_dir().unwrap().count(), 0);
}

#[test]
fn working_dir_is_resolved_as_any_path_is() {
    let fx = Fixture::with_files(&[("sub dir/f", "")]);
    fx.link("link", "sub dir");
    let (mut server, real) = (serve(&fx), fx.abs("sub dir"));
    for asked in ["sub dir", "./sub dir/", "link", &real] {
        let ran = server.execute(&command("pwd").with("working_dir", asked));
        assert_eq!(
            (ran.ok().trim_end(), &ran.body["working_dir"]),
            (real.as_str(), &json!(real))
        );
    }
}

#[test]
fn dir_alone_is_the_root_and_offers_only_commands() {
    let fx = Fixture::new();
    let mut server = rootless(&fx, &["--dir", "root"]);
    assert_eq!(server.catalog().names(), TOOLS);
    server.run("touch made").ok();
    assert_eq!(fx.names(), ["made"]);
    server
        .execute(&command("true").with("working_dir", utf8(&fx.outside)))
        .refused(ESCAPE);
}

#[test]
fn allowed_names_the_roots_and_dir_the_start() {
    let fx = Fixture::with_files(&[("sub/f", "")]);
    let root = utf8(&fx.root);
    rootless(&fx, &["--allowed", root, "--dir", &fx.abs("sub")])
        .run("touch here ../above")
        .ok();
    assert_eq!(fx.names(), ["above", "sub", "sub/f", "sub/here"]);

    let mut server = rootless(&fx, &["--allowed", root, "--dir", utf8(&fx.outside)]);
    assert_mentions(&server.run("true").refused(ESCAPE).message, &["working_dir", root]);
    server.execute(&command("true").with("working_dir", root)).ok();
}

#[test]
fn commands_are_offered_only_on_request_and_never_when_read_only() {
    let fx = Fixture::new();
    let both = serve(&fx).catalog().names().len();
    assert_eq!(both, Server::start(&fx).catalog().names().len() + TOOLS.len());
    for mut server in [Server::start(&fx), Server::exec(&fx, User::Root, &["--read-only"])] {
        assert!(!server.catalog().names().contains(&TOOL));
        let response = server.request("tools/call", command("touch ran").params());
        assert!(
            response["error"].is_object() || response["result"]["isError"] == true,
            "{response}"
        );
    }
    assert!(fx.names().is_empty());
}
