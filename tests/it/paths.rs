//! How a path may be spelled, where links may lead, and what lies outside.

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions, utf8};

#[test]
fn every_spelling_of_a_path_reaches_the_same_file() {
    let fx = Fixture::with_files(&[("dir/f", "x")]);
    let mut server = Server::start(&fx);
    for path in [
        "dir/f",
        "./dir//f",
        "dir/../dir/./f",
        &fx.abs("dir/f"),
        "../root/dir/f",
        "~/../root/dir/f",
    ] {
        assert_eq!(server.content(read(path)), "x", "{path}");
        assert_eq!(server.ok(info(path))["absolute_path"], fx.abs("dir/f"), "{path}");
    }
}

#[test]
fn odd_names_are_ordinary_files() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let longest = "n".repeat(255);
    for name in [
        " spaced ",
        "-rf",
        "a\\b",
        "quo\"te*",
        "new\nline",
        "%2e%2e",
        "...",
        "~tilde",
        "名前",
        &longest,
    ] {
        server.ok(write(name, "one"));
        server.ok(replace(name, "one", "two"));
        assert_eq!(fx.text(name), "two");
        assert_eq!(server.paths(list(".")), [fx.abs(name)]);
        server.ok(delete(name));
    }
}

#[test]
fn a_nul_in_a_path_is_refused() {
    let fx = Fixture::new();
    Server::start(&fx).refused(write("a\0b", "x"), INVALID);
    assert_eq!(fx.names(), [""; 0]);
}

#[test]
fn an_escape_names_the_path_and_the_roots_whether_or_not_it_exists() {
    let fx = Fixture::with_files(&[("../outside/f", "x"), ("dir/f", "x")]);
    let mut server = Server::start(&fx);
    let absolute = fx.outside.join("f");
    for path in [
        "../outside/f",
        "../outside/none",
        "dir/../../outside/f",
        utf8(&absolute),
        "~/f",
        "..",
    ] {
        for call in [read(path), exists(path), write(path, "y"), list(path)] {
            assert_mentions(&server.refused(call, ESCAPE).message, &[path, utf8(&fx.root)]);
        }
    }
}

#[test]
fn links_that_stay_inside_work_and_survive_a_write() {
    let fx = Fixture::with_files(&[("dir/f", "old")]);
    fx.link("relative", "dir/f");
    fx.link("absolute", fx.path("dir/f"));
    fx.link("chained", "relative");
    fx.link("folder", "dir");
    let mut server = Server::start(&fx);
    for path in ["relative", "absolute", "chained", "folder/f"] {
        let before = fx.tree();
        assert_eq!(server.content(read(path)), "old");
        server.ok(write(path, "new"));
        assert_eq!(fx.text("dir/f"), "new", "{path}");
        server.ok(replace(path, "new", "old"));
        assert_eq!(fx.tree(), before);
    }
    assert_eq!(server.paths(list("folder")), [fx.abs("dir/f")]);
}

#[test]
fn a_link_may_lead_to_another_root() {
    let fx = Fixture::with_files(&[("../second/f", "x")]);
    fx.link("link", fx.base.join("second/f"));
    assert_eq!(
        Server::with_flags(&fx, &["--lock-root", "second"]).content(read("link")),
        "x"
    );
}

#[test]
fn a_loop_of_links_is_an_error_and_does_not_trap_a_walk() {
    let fx = Fixture::new();
    fx.link("a", "b");
    fx.link("b", "a");
    fx.link("self", ".");
    let mut server = Server::start(&fx);
    assert!(server.call(&read("a")).outcome.is_err());
    assert_eq!(server.paths(list(".")), fx.abs_all(&["a", "b", "self"]));
}

#[test]
fn a_read_falls_back_to_the_one_name_equal_up_to_normalisation() {
    let fx = Fixture::with_files(&[
        ("cafe\u{301}", "decomposed"),
        ("a b", "exact"),
        ("a\u{a0}b", "near"),
        ("c\u{a0}d", "one"),
        ("c\u{202f}d", "another"),
    ]);
    let mut server = Server::start(&fx);
    assert_eq!(server.content(read("caf\u{e9}")), "decomposed");
    assert_eq!(server.content(read("a b")), "exact");
    server.refused(read("c d"), INVALID);
    // A guess is good enough for a read, but not for a change.
    assert_eq!(server.refused(delete("caf\u{e9}"), INVALID).reason, "not_found");
}

#[test]
fn procfs_is_not_served_even_under_an_unrestricted_root() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let mut server = Server::connect(fx.rootless(&["--lock-root", "/", "--policy", "builtin:allow-all"]));
    assert_eq!(server.content(read(&fx.abs("f"))), "x");
    let own_status = format!("/proc/{}/status", server.pid());
    assert!(server.call(&read(&own_status)).outcome.is_err());
}
