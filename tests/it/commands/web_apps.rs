//! Real development servers as jobs: served, edited, reloaded and tested, with no approval.

use std::path::{Path, PathBuf};

use crate::harness::call::*;
use crate::harness::exec::User;
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, utf8};

/// Where scripts/install-test-tools puts Flask, pytest and Vite.
fn tools() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("target/tools")
        .canonicalize()
        .unwrap()
}

fn serve_with_programs(fx: &Fixture, user: User, folder: &Path, flags: &[&str]) -> Server {
    let mut command = fx.exec_command(user, flags);
    command.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", folder.display()));
    Server::connect(command)
}

const FLASK_APP: &str = r#"
import flask, greeting
app = flask.Flask(__name__)
app.get("/")(lambda: greeting.TEXT)
"#;

const FLASK_TEST: &str = r#"
import urllib.request, greeting
def test_the_server_has_the_latest_greeting():
    assert urllib.request.urlopen("http://127.0.0.1:5000").read().decode() == greeting.TEXT
"#;

#[test]
fn a_flask_app_is_served_edited_reloaded_and_tested() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[
            ("app.py", FLASK_APP),
            ("greeting.py", "TEXT = 'first'\n"),
            ("test_app.py", FLASK_TEST),
        ]);
        let mut server = serve_with_programs(&fx, user, &tools().join("venv/bin"), &[]);
        let mut job = server.start_job("flask run --debug");
        job.expect(&mut server, "Debugger PIN");
        server.run("pytest -q").ok();

        server.ok(replace("greeting.py", "first", "by the agent"));
        job.expect(&mut server, "Debugger PIN");
        server.run("pytest -q").ok();
        fx.write("greeting.py", "TEXT = 'by the person, in place'\n");
        job.expect(&mut server, "Debugger PIN");
        server.run("pytest -q").ok();
        let stopped = job.stop(&mut server);
        assert_eq!(stopped.body["success"], true, "{}", stopped.body);
        assert!(fx.text("greeting.py").contains("person"));
    }
}

const VITE_TEST: &str = r#"
import assert from "node:assert";
import { text } from "./src/text.js";
assert.ok((await (await fetch("http://127.0.0.1:5173/src/text.js")).text()).includes(text));
"#;

#[test]
fn a_vite_app_is_served_edited_reloaded_and_tested() {
    let packages = tools().join("npm/node_modules");
    let mut path = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect::<Vec<_>>();
    path.insert(0, tools().join("node/bin"));
    let node = path.iter().find(|folder| folder.join("node").exists()).unwrap();
    for user in User::BOTH {
        let fx = Fixture::with_files(&[
            (
                "package.json",
                r#"{"type": "module", "scripts": {"dev": "vite --host 127.0.0.1", "test": "node test.js"}}"#,
            ),
            ("index.html", r#"<script type="module" src="/src/text.js"></script>"#),
            ("src/text.js", "export const text = 'first';\n"),
            ("test.js", VITE_TEST),
        ]);
        fx.link("node_modules/.bin/vite", packages.join("vite/bin/vite.js"));
        let mut server = serve_with_programs(&fx, user, node, &["--exec-read", utf8(&packages)]);
        let mut job = server.start_job("npm run dev");
        job.expect(&mut server, "ready in");
        wait_until(|| server.run("npm test").code() == 0);

        // Vite serves a module from memory until its watcher fires.
        server.ok(replace("src/text.js", "first", "by the agent"));
        job.expect(&mut server, "page reload");
        server.run("npm test").ok();
        fx.write("src/text.js", "export const text = 'by the person';\n");
        job.expect(&mut server, "page reload");
        server.run("npm test").ok();
        let stopped = job.stop(&mut server);
        assert_eq!(stopped.body["success"], true, "{}", stopped.body);
    }
}
