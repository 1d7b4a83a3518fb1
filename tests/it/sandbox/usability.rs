//! Real tools in a project with an ignored `.env`, under the default policy and no flags.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::{env, thread};

use serde_json::json;

use super::{SECRET, SYSTEM_PATH, assert_no_secret, folder_of};
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, assert_mentions, sha256};

const MANIFEST: &str = "[package]\nname = 'demo'\nversion = '0.1.0'\nedition = '2021'\n";

fn project(files: &[(&str, &str)]) -> Fixture {
    Fixture::with_files(&[&[(".env", SECRET), (".gitignore", ".env\n")], files].concat())
}

/// The environment of an operator who has `program` wherever the developer has it.
fn set_environment<'a>(command: &'a mut Command, fx: &Fixture, program: &str) -> &'a mut Command {
    let folder = folder_of(program);
    command
        .env_clear()
        .env("HOME", &fx.home)
        .env("PATH", format!("{}:{SYSTEM_PATH}", folder.display()));
    let rustup = env::var_os("RUSTUP_HOME").map_or_else(|| env::home_dir().unwrap().join(".rustup"), PathBuf::from);
    command
        .env("RUSTUP_HOME", rustup)
        .envs(env::var_os("RUSTUP_TOOLCHAIN").map(|name| ("RUSTUP_TOOLCHAIN", name)))
}

fn serve(fx: &Fixture, user: User, program: &str) -> Server {
    let mut command = fx.exec_command(user, &[]);
    set_environment(&mut command, fx, program);
    Server::connect(command)
}

/// Runs `line` in the root without the gateway, and returns all that it printed.
#[track_caller]
fn as_operator(fx: &Fixture, program: &str, line: &str) -> String {
    let mut shell = Command::new("sh");
    let output = set_environment(&mut shell, fx, program)
        .args(["-c", line])
        .current_dir(&fx.root)
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[track_caller]
fn assert_changes_nothing(server: &mut Server, line: &str) {
    let ran = server.run(line);
    ran.ok();
    assert_eq!(ran.body["changes"]["paths"], json!([]), "{}", ran.body);
}

#[test]
fn git_commits_switches_and_stashes_in_the_operators_name() {
    for user in User::BOTH {
        let fx = project(&[("src/a", "one\n")]);
        let config = format!("[user]\nname = Ada O'Perator\nemail = ada@example.com\n[github]\ntoken = {SECRET}\n");
        fx.write(fx.home.join(".gitconfig"), config);
        as_operator(&fx, "git", "git init -q -b main");
        let mut server = serve(&fx, user, "git");
        assert_eq!(server.run("git status --short").ok(), "?? .gitignore\n?? src/\n");
        for line in [
            "git add -A",
            "git commit -m first",
            "git checkout -b topic",
            "echo two > src/a",
            "git stash",
        ] {
            server.run(line).ok();
        }
        assert_eq!(fx.text("src/a"), "one\n");
        for line in ["git stash pop", "git commit -am second", "git checkout main"] {
            server.run(line).ok();
        }
        assert_changes_nothing(&mut server, "git status");
        assert_no_secret(&server.run("git config --list"));

        let history = "git fsck --no-dangling && git status --short && git log topic --format='%s %an %ae'";
        let author = "Ada O'Perator ada@example.com";
        assert_eq!(
            as_operator(&fx, "git", history),
            format!("second {author}\nfirst {author}\n")
        );
        assert_eq!([fx.text("src/a"), fx.text(".env")], ["one\n", SECRET]);
    }
}

#[test]
fn cargo_tests_and_a_second_build_does_nothing() {
    for user in User::BOTH {
        let fx = project(&[
            ("Cargo.toml", MANIFEST),
            ("src/main.rs", "fn main() {}\n#[test]\nfn runs() { main() }"),
        ]);
        let mut server = serve(&fx, user, "cargo");
        assert_mentions(&server.run("cargo test").ok(), &["1 passed"]);
        server.run("cargo build").ok();
        assert_changes_nothing(&mut server, "cargo build");
        server.run("target/debug/demo").ok();
    }
}

/// Has the operator download the crate `answer` from a registry that is gone afterwards.
fn fetch_from_own_registry(fx: &Fixture) {
    fx.write(
        fx.outside.join("answer-0.1.0/Cargo.toml"),
        MANIFEST.replace("demo", "answer"),
    );
    fx.write(fx.outside.join("answer-0.1.0/src/lib.rs"), "pub const IS: u8 = 42;");
    as_operator(fx, "tar", "cd ../outside && tar czf packed answer-0.1.0");
    let packed = fx.bytes(fx.outside.join("packed"));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let config = format!("[registries.own]\nindex = 'sparse+{url}/'\ntoken = '{SECRET}'\n[env]\nKEY = '{SECRET}'\n");
    fx.write(fx.home.join(".cargo/config.toml"), config);
    fx.write(
        fx.home.join(".cargo/credentials.toml"),
        format!("[registry]\ntoken = '{SECRET}'\n"),
    );

    let entry = json!({"name": "answer", "vers": "0.1.0", "deps": [], "features": {}, "cksum": sha256(&packed)});
    let registry = thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let body = match request.split(' ').nth(1).unwrap() {
                "/config.json" => json!({"dl": url}).to_string().into_bytes(),
                "/an/sw/answer" => entry.to_string().into_bytes(),
                _ => packed.clone(),
            };
            let head = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nETag: 1\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).unwrap();
            if body == packed {
                return;
            }
        }
    });
    as_operator(fx, "cargo", "cargo fetch");
    registry.join().unwrap();
}

#[test]
fn cargo_builds_with_the_operators_crates_and_without_their_tokens() {
    for user in User::BOTH {
        let manifest = format!("{MANIFEST}[dependencies]\nanswer = {{ version = '0.1', registry = 'own' }}\n");
        let fx = project(&[
            ("Cargo.toml", &manifest),
            ("src/main.rs", r#"fn main() { print!("{}", answer::IS) }"#),
        ]);
        fetch_from_own_registry(&fx);
        let mut server = serve(&fx, user, "cargo");
        assert_eq!(server.run("cargo run").ok(), "42");
        assert_changes_nothing(&mut server, "cargo build");
        assert!(!as_operator(&fx, "cargo", "cargo build").contains("Compiling"));

        let ran = server.run(r#"cat "$CARGO_HOME"/*.toml ../home/.cargo/*.toml; rm -r "$CARGO_HOME"/registry/src"#);
        assert_mentions(ran.stdout(), &["registries.own"]);
        assert_no_secret(&ran);
        assert!(fx.has(fx.home.join(".cargo/registry/src")));
    }
}

#[test]
fn python_makes_a_venv_and_tests_against_its_own_loopback_server() {
    let test = r#"
import http.server, threading, unittest, urllib.request

class Loopback(unittest.TestCase):
    def test_serves(self):
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.assertEqual(urllib.request.urlopen(f"http://localhost:{server.server_port}/page").read(), b"hello")
"#;
    for user in User::BOTH {
        let fx = project(&[("test_loopback.py", test), ("page", "hello")]);
        let mut server = serve(&fx, user, "python3");
        server.run("python3 -m venv .venv").ok();
        let ran = server.run(". .venv/bin/activate && pip --version && python -m unittest");
        assert_mentions(&ran.ok(), &[&fx.abs(".venv")]);
        assert_mentions(ran.stderr(), &["Ran 1 test"]);
        as_operator(&fx, "python3", ".venv/bin/pip --version");
    }
}

#[test]
fn npm_runs_a_projects_tests() {
    let test = "require('node:test')('writes', () => require('node:fs').writeFileSync('report', 'passed'));";
    for user in User::BOTH {
        let fx = project(&[
            ("package.json", r#"{"scripts": {"test": "node --test"}}"#),
            ("a.test.js", test),
        ]);
        serve(&fx, user, "npm").run("npm test").ok();
        assert_eq!(fx.text("report"), "passed");
    }
}

#[test]
fn npm_installs_and_removes_a_package_that_ships_dotfiles() {
    let shipped = [
        ".env",
        ".husky/pre-commit",
        ".githooks/pre-push",
        ".npmrc",
        ".mcp.json",
        ".claude/settings.json",
        ".bashrc",
        ".gitconfig",
        ".aws/config",
        ".github/workflows/ci.yml",
    ];
    for user in User::BOTH {
        let fx = project(&[("package.json", "{}")]);
        fx.write("../package/package.json", r#"{"name": "dep", "version": "1.0.0"}"#);
        for path in shipped {
            fx.write(format!("../package/{path}"), "# As its author has it.\n");
        }
        assert_eq!(as_operator(&fx, "tar", "tar czf dep.tgz -C .. package"), "");
        let mut server = serve(&fx, user, "npm");
        server.run("npm install --offline --no-audit ./dep.tgz").ok();
        for path in shipped {
            assert!(fx.has(format!("node_modules/dep/{path}")), "{path}");
        }
        server.run("npm uninstall --offline --no-audit dep").ok();
        assert!(!fx.has("node_modules/dep"));
    }
}

#[test]
fn cargo_makes_a_project_with_its_repository() {
    for user in User::BOTH {
        let fx = project(&[]);
        serve(&fx, user, "cargo").run("cargo new --offline demo").ok();
        assert_mentions(&fx.text("demo/.git/config"), &["[core]"]);
    }
}

#[test]
fn make_builds_in_parallel_and_then_has_nothing_to_do() {
    for user in User::BOTH {
        let fx = project(&[
            ("Makefile", "demo: a.o b.o\n\tcc -o $@ $^\n"),
            ("a.c", "int b(void);\nint main(void) { return b(); }\n"),
            ("b.c", "int b(void) { return 42; }\n"),
        ]);
        let mut server = serve(&fx, user, "make");
        server.run("make -j2").ok();
        assert_changes_nothing(&mut server, "make -j2");
        assert_eq!(server.run("./demo").code(), 42);
    }
}

#[test]
fn java_and_maven_find_the_kept_home_and_the_operators_mirror() {
    let settings = format!(
        "\u{feff}<?xml version='1.0'?>\r\n<settings xmlns='x'><!-- {SECRET} --><servers><server><id>corp</id>\
         <password>{SECRET}</password></server></servers><mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf>\r\n\
         <url><![CDATA[https://ada:{SECRET}@127.0.0.1:1/maven]]></url></mirror></mirrors><proxies/></settings>"
    );
    for (user, tier) in super::confined() {
        let fx = Fixture::new();
        fx.write(fx.home.join(".m2/settings.xml"), &settings);
        let mut server = super::as_operator_with(&fx, user, &["--sandbox", tier], &[&folder_of("mvn")], &[]);
        let home = server.run("printf $HOME").ok();
        let ran = server.run("java -XshowSettings:properties -version");
        assert_mentions(ran.stderr(), &[&format!("user.home = {home}\n")]);
        let ran = server.run("mvn --batch-mode --offline a.b:c:1:d; cat ~/.m2/settings.xml; test -d ~/.m2/repository");
        assert_mentions(&ran.ok(), &["Cannot access corp (https://127.0.0.1:1/maven)"]);
        assert_no_secret(&ran);
    }
}
