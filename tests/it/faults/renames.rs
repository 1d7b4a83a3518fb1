//! A disk that fails renames in the middle of a change, by strace's fault injection.

use crate::harness::call::*;
use crate::harness::code::IO;
use crate::harness::exec::{command, with_system_path};
use crate::harness::{Failure, Fixture, Server, assert_mentions, log};

fn scene() -> Fixture {
    Fixture::with_files(&[
        ("a", "old"),
        ("b", "old"),
        ("c", "old"),
        ("from/f", "new"),
        ("to/f", "old"),
    ])
}

fn rewrite_files() -> Call {
    command("echo new | tee a b c").with("timeout", 80)
}

fn replace_folder() -> Call {
    move_dir("from", "to").overwriting()
}

/// Makes `call` while the renames that `when` numbers fail.
fn refusal(fx: &Fixture, call: Call, when: &str) -> Failure {
    // A first start renames its new keys into place.
    Server::start(fx).close();
    let fault = format!("--inject=renameat2:error=EIO:when={when}");
    let strace = [
        "strace",
        "--follow-forks",
        "--output=/dev/null",
        "--trace=renameat2",
        &fault,
    ];
    let mut server = Server::connect(with_system_path(fx.wrapped(&strace, &["--tools", "fs,exec"])));
    let failure = server.refused(call, IO);
    server.close();
    failure
}

#[test]
fn a_change_whose_rename_fails_is_undone_at_once() {
    for (call, told) in [(rewrite_files(), "rolled back"), (replace_folder(), "Try again")] {
        let fx = scene();
        assert_mentions(&refusal(&fx, call, "2").message, &["Input/output error", told]);
        assert_eq!(fx.tree(), scene().tree());
    }
}

#[test]
fn a_change_that_cannot_be_undone_says_so_and_the_next_start_undoes_it() {
    for call in [rewrite_files(), replace_folder()] {
        let fx = scene();
        let failure = refusal(&fx, call, "2+");
        assert_eq!(failure.reason, "undo_failed");
        assert_mentions(&failure.message, &["Input/output error", "may be in place", "restart"]);
        assert!(!failure.message.contains("rolled back"), "{}", failure.message);
        assert!(fx.text("a") == "new\n" || !fx.has("from"), "nothing is half done");

        Server::start(&fx).close();
        assert_eq!(fx.tree(), scene().tree());
        assert_eq!(log::of_kind(&fx, "recovery")[0]["id"], failure.call_id);
        log::assert_fits_schema(&fx);
    }
}
