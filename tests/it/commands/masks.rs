//! How unreadable and hidden entries look to a command, and what becomes of them.

use std::fs;

use super::{Held, MASKING, changes, serve_with};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::{Fixture, assert_mentions};

#[test]
fn an_unreadable_file_shows_its_name_and_a_hidden_one_nothing() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[
            ("open", "text"),
            ("sealed", "x"),
            ("hidden", "x"),
            ("d/hidden-d/f", "x"),
        ]);
        let mut server = serve_with(&fx, user, MASKING);
        assert_eq!(server.run("find . | sort").ok(), ".\n./d\n./open\n./sealed\n");
        let ran = server.run("chmod 644 sealed; cat sealed hidden d/hidden-d/f open");
        assert_eq!(
            (changes(&fx, &server.run("! touch sealed")).len(), ran.stdout()),
            (0, "text")
        );
        assert_mentions(ran.body["hint"].as_str().unwrap(), &["policy", "use_files", "sealed"]);
    }
}

#[test]
fn a_mask_gets_no_other_name_even_where_the_file_may_be_changed() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("d/sealed", "one"), ("sealed-too", "two"), ("open", "text")]);
        let (mut server, before) = (serve_with(&fx, user, MASKING), fx.tree());
        for line in [
            "mv d/sealed new",
            "mv d/sealed open",
            "mv -f d/sealed sealed-too",
            "chmod 644 d/sealed; mv d/sealed new",
            "ln d/sealed new",
            "truncate -s0 d/sealed",
        ] {
            assert_eq!(server.run(line).code(), 1, "{line}");
            assert_eq!(fx.tree(), before, "{line}");
        }
        for line in ["cp -a d copy", "mv d moved"] {
            assert_eq!(server.run(line).code(), 1, "{line}");
        }
        assert!(!fx.has("copy/sealed") && !fx.has("moved/sealed"));
        assert_eq!(fx.text("d/sealed"), "one");
        assert_eq!(
            changes(&fx, &server.run("rm d/sealed && mv open sealed-too")),
            ["delete d/sealed", "delete open", "write sealed-too"]
        );
    }
}

#[test]
fn a_folder_with_hidden_entries_cannot_go_and_the_refusal_does_not_name_them() {
    for hidden in ["d/sub/hidden-name", "d/sub/hidden-name/f"] {
        let fx = Fixture::with_files(&[(hidden, "x"), ("d/open", "x")]);
        let (mut server, before) = (serve_with(&fx, User::Ordinary, MASKING), fx.tree());
        for line in ["rm -r d", "mv d e", "rm -r d && mkdir -p d/sub", "rm -r d && touch d"] {
            let message = server.run(line).refused(DENIED).message;
            assert!(
                message.contains("Rule 'hide'") && !message.contains("hidden-name"),
                "{line}: {message}"
            );
            assert_eq!(fx.tree(), before, "{line}");
        }
    }
}

#[test]
fn a_hidden_entry_cannot_be_made_over() {
    let fx = Fixture::with_files(&[("hidden", "x"), ("hidden-d/f", "x")]);
    let (mut server, before) = (serve_with(&fx, User::Root, MASKING), fx.tree());
    for line in [
        "echo y > hidden",
        "mkdir hidden",
        "mkdir hidden-d",
        "touch hidden-d",
        "ln -s f hidden",
    ] {
        server.run(line).refused(DENIED);
    }
    assert_eq!(
        changes(
            &fx,
            &server.run("touch hidden && rm hidden && mkdir hidden-d && rmdir hidden-d")
        ),
        [""; 0]
    );
    assert_eq!(fx.tree(), before);
}

#[test]
fn masks_follow_what_changes_between_commands() {
    let fx = Fixture::with_files(&[("a/b/f", "public\n"), ("c/f", "public\n")]);
    let mut server = serve_with(&fx, User::Root, MASKING);
    let mut readable = || server.run("find . -type f -readable | sort").ok().replace('\n', " ");
    assert_eq!(readable(), "./a/b/f ./c/f ");
    // Neither the folder's size nor its modification time gives this one away.
    let time = fx.path("a/b").metadata().unwrap().modified().unwrap();
    fs::rename(fx.path("a/b/f"), fx.path("a/b/.env")).unwrap();
    fs::File::open(fx.path("a/b")).unwrap().set_modified(time).unwrap();
    assert_eq!(readable(), "./c/f ");
    fs::rename(fx.path("c"), fx.path(".ssh")).unwrap();
    fx.write("new/deep/sealed", "x");
    assert_eq!(readable(), "");
    fs::rename(fx.path(".ssh"), fx.path("a/b/c")).unwrap();
    assert_eq!(readable(), "./a/b/c/f ");
    assert_eq!(server.run("echo own > own-sealed; cat own-sealed").ok(), "own\n");
    assert_eq!(server.run("cat own-sealed").stdout(), "");
}

#[test]
fn what_a_running_command_may_not_read_is_not_changed_beside_it() {
    let fx = Fixture::with_files(&[("d/sealed", "secret"), ("open", "old")]);
    let mut server = serve_with(&fx, User::Root, MASKING);
    let held = Held::start(&fx, &mut server, "true");
    // Each would put the secret under a name that the command has no mask for.
    assert_eq!(server.refused(write("d/sealed", "new"), IO).reason, "command_running");
    assert_eq!(server.run("rm -r d").refused(IO).reason, "command_running");
    server.ok(write("open", "new"));
    server.run("touch d/other").ok();
    assert_eq!(fx.text("d/sealed"), "secret");
    held.release(&mut server).ok();
    server.ok(write("d/sealed", "new"));
}
