//! A command renames a folder in one call, as it would outside.

use super::serve;
use crate::harness::call::undo;
use crate::harness::exec::{User, on_host};
use crate::harness::{Fixture, Server, assert_mentions, sha256};

fn rename(from: &str, to: &str) -> String {
    format!(r#"python3 -c 'import os; os.rename("{from}", "{to}")'"#)
}

#[test]
fn a_program_that_knows_no_exdev_renames_a_folder() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("old/a", "a"), ("old/sub/b", "b"), ("full/c", "c")]);
        fx.link("old/link", "a");
        fx.mkdir("empty");
        fx.set_mode("old/sub", 0o750);
        let before = fx.tree();
        let mut server = Server::exec(&fx, user, &[]);
        for (to, error) in [
            ("full", "Directory not empty"),
            ("old/sub/in", "Invalid argument"),
            ("full/c", "Not a directory"),
        ] {
            assert_mentions(server.run(&rename("old", to)).stderr(), &[error]);
            assert_eq!(fx.tree(), before);
        }
        let ran = server.run(&format!(
            "cd full; {}; cat ../empty/link",
            rename("../old/", "../empty")
        ));
        assert_eq!(ran.ok(), "a");
        assert_eq!(
            fx.names(),
            [
                "empty",
                "empty/a",
                "empty/link",
                "empty/sub",
                "empty/sub/b",
                "full",
                "full/c"
            ]
        );
        assert_eq!(fx.mode("empty/sub"), 0o750);
        server.ok(undo(&ran.body["call_id"]));
        assert_eq!(fx.tree(), before);
    }
}

#[test]
fn git_moves_a_folder() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("src/a", "a"), ("src/sub/b", "b")]);
        on_host(
            &fx,
            ".",
            "git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm first",
        );
        Server::exec(&fx, user, &[]).run("git mv src lib").ok();
        assert_eq!(
            on_host(&fx, ".", "git status --short"),
            "R  src/a -> lib/a\nR  src/sub/b -> lib/sub/b\n"
        );
    }
}

#[test]
fn a_folder_with_a_closed_file_stays_whole_where_it_is() {
    let secret = format!("API_KEY={}\n", &sha256(std::process::id().to_string())[..32]);
    let fx = Fixture::with_files(&[
        ("app/a", "a"),
        ("app/m/.env", &secret),
        ("app/m/n", "n"),
        ("app/z", "z"),
    ]);
    let before = fx.tree();
    let ran = serve(&fx).run("mv app web");
    assert_eq!(ran.code(), 1);
    assert_mentions(ran.body["hint"].as_str().unwrap(), &["file tools"]);
    assert_eq!(fx.tree(), before);
}
