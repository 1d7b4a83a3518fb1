//! How a closed file looks to a command that did not ask for it.

use super::{hint, run_approved, serve, serve_with, using, with_env};
use crate::harness::code::*;
use crate::harness::exec::{User, command, on_host};
use crate::harness::{Fixture, Server, assert_mentions};

const REPOSITORY: &str = "git init -qb main; git config user.name Test; git config user.email test@example.com";

#[test]
fn it_is_a_regular_empty_file_that_nobody_can_open() {
    let probe = r#"python3 -c '
import errno, os
for flags in os.O_RDONLY, os.O_WRONLY, os.O_RDWR | os.O_TRUNC:
    try: os.open(".env", flags)
    except OSError as error: print(errno.errorcode[error.errno])'"#;
    for user in User::BOTH {
        let (fx, _) = with_env();
        let mut server = Server::exec(&fx, user, &[]);
        server.run("[ -f .env ] && [ ! -s .env ] && [ ! -r .env ]").ok();
        assert_eq!(server.run(probe).ok(), "EACCES\n".repeat(3));
    }
}

#[test]
fn nothing_that_a_command_does_to_it_shows_it_or_commits_a_stand_in() {
    for user in User::BOTH {
        let (fx, password) = with_env();
        fx.write("d/.env", fx.text(".env"));
        fx.write("open", "text");
        let mut server = Server::exec(&fx, user, &[]);
        let before = fx.tree();
        for line in [
            "chmod 644 .env",
            "chown $(id -u) .env",
            "touch .env",
            "truncate -s0 .env",
            "echo more >> .env",
            "mv .env new",
            "mv .env open",
            "mv -f .env d/.env",
            "ln .env new",
            "cp -a .env new",
        ] {
            let ran = server.run(&format!("{line} || cat .env new"));
            assert_eq!((ran.code(), ran.stdout()), (1, ""), "{line}");
            assert!(!ran.body.to_string().contains(&password));
            assert_eq!(fx.tree(), before, "{line}");
        }
        for line in [
            "rm .env",
            "rm -r d",
            "mv open .env",
            "rm .env; touch .env",
            "mv d e; rm -r d",
        ] {
            server.run(line).refused(DENIED);
            assert_eq!(fx.tree(), before, "{line}");
        }
        assert_ne!(server.run("mv d e").code(), 0);
        assert_eq!((fx.text("d/.env"), fx.has("e/.env")), (fx.text(".env"), false));
    }
}

#[test]
fn git_passes_over_it_tracked_or_not_and_nothing_of_that_lands() {
    let untracked = [".env", "a b/[x]/prod.env", "#new/.env.local", "sub/.env"];
    for user in User::BOTH {
        let (fx, _) = with_env();
        let secret = fx.text(".env");
        fx.write("tracked/.env", &secret);
        fx.write("sub/f", "first");
        on_host(&fx, "sub", &format!("{REPOSITORY}; git add f; git commit -qm first"));
        let setup =
            "git add tracked; git submodule -q add ./sub sub; git submodule -q absorbgitdirs; git commit -qm first";
        on_host(&fx, ".", &format!("{REPOSITORY}; {setup}"));
        for path in untracked {
            fx.write(path, &secret);
        }
        let settings = || [".git/config", ".git/info/exclude"].map(|path| fx.text(path));
        let before = settings();
        let mut server = Server::exec(&fx, user, &[]);
        for line in [
            "test -z \"$(git status --porcelain)\"",
            "echo 1 > one && git add -A && git commit -qm one",
            "echo 2 > 'a b/two' && git add . && git commit -qm two",
            "echo 3 > three && git stash -uq && test ! -e three",
            "echo 4 > four && git clean -fdq && test ! -e four",
            "cd sub && git add -A && git clean -fdq",
        ] {
            assert_eq!(server.run(line).stderr(), "", "{line}");
        }
        assert_eq!(settings(), before);
        assert_eq!(
            on_host(&fx, ".", "git ls-files; git show --format= --name-only stash^3"),
            ".gitmodules\na b/two\none\nsub\ntracked/.env\nthree\n"
        );
        assert_eq!(untracked.map(|path| fx.text(path)), [secret.as_str(); 4]);
    }
}

#[test]
fn git_passes_over_it_in_a_new_repository_and_when_it_is_used() {
    let (fx, _) = with_env();
    fx.write("app.py", "");
    fx.write("notes.private", "");
    let mut server = serve(&fx);
    server
        .run("mkdir -p ~/.config/git && echo '*.private' > ~/.config/git/ignore")
        .ok();
    assert_eq!(server.run("git init -q && git add -A && git ls-files").ok(), "app.py\n");
    let used = using(&[".env"], "git add -A && git ls-files");
    assert_eq!(run_approved(&fx, &mut server, &used).ok(), "app.py\n");
}

#[test]
fn git_passes_over_it_where_the_repository_names_its_own_file_of_patterns() {
    for tier in ["overlay", "landlock"] {
        for (named, added) in [("mine", "mine\n"), ("'~/missing'", "mine\nnotes.private\n")] {
            let (fx, _) = with_env();
            fx.write("mine", "*.private");
            fx.write("notes.private", "");
            on_host(&fx, ".", &format!("{REPOSITORY}; git config core.excludesFile {named}"));
            let mut server = Server::exec(&fx, User::Root, &["--sandbox", tier]);
            assert_eq!(server.run("git add -A && git ls-files").ok(), added);
        }
    }
}

#[test]
fn a_failure_near_it_gets_a_hint_that_names_it() {
    let (fx, _) = with_env();
    fx.write("app/src/main.c", "Permission denied");
    fx.write("other/.env.local", fx.text(".env"));
    for tier in ["overlay", "landlock"] {
        let mut server = Server::exec(&fx, User::Root, &["--sandbox", tier]);
        for line in ["cat .env", "cat .env; true", "cat .env 2>&1; true", "false"] {
            assert_mentions(hint(&server.run(line)), &["use_files", r#"[".env"]"#]);
        }
        assert_mentions(hint(&server.run("cat other/.env.local")), &[r#"["other/.env.local""#]);
        let below = server.execute(&command("false").with("working_dir", "app/src"));
        assert_mentions(hint(&below), &[&format!("[\"{}\"]", fx.abs(".env"))]);
        for line in ["ls -A . other", "cat app/src/main.c"] {
            assert_eq!(hint(&server.run(line)), "", "{line}");
        }
    }
    assert_eq!(hint(&serve(&Fixture::new()).run("false")), "");
}

#[test]
fn the_hint_names_no_hidden_file() {
    let (fx, _) = with_env();
    let hide = r#"forbid (principal, action == Action::"list", resource is Entry) when { resource.name == ".env" };"#;
    let ran = serve_with(&fx, hide).run("echo .env: Permission denied >&2; false");
    assert_eq!((ran.code(), hint(&ran)), (1, ""));
}
