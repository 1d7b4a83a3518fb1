//! Ordinary inputs that have broken other servers of this kind.

use std::fs;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::tree::{Node, snapshot};
use crate::harness::{Fixture, Server, assert_mentions, refused_start, utf8};

#[test]
fn dollar_signs_in_a_replacement_are_literal() {
    let fx = Fixture::with_files(&[("f", "Pay PRICE now")]);
    Server::start(&fx).ok(replace("f", "PRICE", "$$100 $&"));
    assert_eq!(fx.text("f"), "Pay $$100 $& now");
}

#[test]
fn a_replace_across_lines_keeps_crlf_and_the_mode() {
    let fx = Fixture::with_files(&[("f", "a\r\nb\r\nc\r\n")]);
    fx.set_mode("f", 0o755);
    assert_eq!(Server::start(&fx).ok(replace("f", "a\nb", "x\ny"))["count"], 1);
    assert_eq!(fx.text("f"), "x\r\ny\r\nc\r\n");
    assert_eq!(fx.mode("f"), 0o755);
}

#[test]
fn utf16_with_a_bom_needs_no_charset() {
    let fx = Fixture::new();
    fx.write("le", b"\xff\xfeh\0\xe9\0\n\0");
    fx.write("be", b"\xfe\xff\0h\0\xe9\0\n");
    let mut server = Server::start(&fx);
    assert_eq!(server.content(read("le")), "hé\n");
    assert_eq!(server.content(read("be")), "hé\n");
}

#[test]
fn ranges_and_hits_in_cjk_text_hold_whole_characters() {
    let line = "漢字かな交じり文".repeat(11);
    let hit = format!("{line}needle{line}");
    let fx = Fixture::with_files(&[("f", &(format!("{line}\n").repeat(2000) + &hit))]);
    let mut server = Server::start(&fx);
    assert!(server.content(read_lines("f", 1, 1500)) == vec![line; 1500].join("\n"));
    let found = server.ok(search_file("f", "needle"));
    assert_eq!(found["results"][0]["start_line"], 2001);
    assert_eq!(found["results"][0]["text"], hit);
}

#[test]
fn fifty_parallel_edits_all_land() {
    let lines = |state: &str| (0..50).map(|n| format!("<{state} {n}>\n")).collect::<Vec<_>>().concat();
    let fx = Fixture::with_files(&[("f", &lines("old"))]);
    let edit = |n| replace("f", &format!("<old {n}>"), &format!("<new {n}>"));
    for reply in Server::start(&fx).pipeline(&(0..50).map(edit).collect::<Vec<_>>()) {
        assert_eq!(reply.ok()["count"], 1);
    }
    assert_eq!(fx.text("f"), lines("new"));
}

#[test]
fn fifty_parallel_appends_all_land_whatever_they_call_the_file() {
    let fx = Fixture::new();
    fx.link("alias", ".");
    let names = ["f", "alias/f", &fx.abs("f")];
    let calls: Vec<_> = (0..50).map(|n| append(names[n % 3], &format!("{n}\n"))).collect();
    for reply in Server::start(&fx).pipeline(&calls) {
        reply.ok();
    }
    let mut landed: Vec<usize> = fx.text("f").lines().map(|line| line.parse().unwrap()).collect();
    landed.sort_unstable();
    assert_eq!(landed, (0..50).collect::<Vec<_>>());
}

#[test]
fn data_that_cannot_be_encoded_or_decoded_leaves_the_file_intact() {
    let fx = Fixture::with_files(&[("f", "old")]);
    let mut server = Server::start(&fx);
    server.refused(write("f", "é€").with("charset", "ascii"), INVALID);
    server.refused(write_base64("f", "!!!!"), INVALID);
    assert_eq!(fx.tree(), [("f".into(), Node::file("old"))].into());
}

#[test]
fn a_folder_cannot_overwrite_itself_or_its_parent() {
    let fx = Fixture::with_files(&[("parent/child/f", "x"), ("parent/sibling", "y")]);
    let before = fx.tree();
    let mut server = Server::start(&fx);
    server.refused(copy_dir("parent", "parent").overwriting(), IO);
    server.refused(move_dir("parent/child", "parent").overwriting(), IO);
    assert_eq!(fx.tree(), before);
}

#[test]
fn a_move_onto_an_existing_file_leaves_both() {
    let fx = Fixture::with_files(&[("a", "first"), ("b", "second")]);
    Server::start(&fx).refused(move_file("a", "b"), IO);
    assert_eq!([fx.text("a"), fx.text("b")], ["first", "second"]);
}

#[test]
fn a_screenshot_is_found_when_asked_for_with_a_plain_space() {
    let fx = Fixture::with_files(&[("Screenshot at 9.41.00\u{202f}AM.png", "PNG")]);
    let chunk = Server::start(&fx).ok(read_bytes("Screenshot at 9.41.00 AM.png", 0, 0));
    assert_eq!(chunk["data_base64"], "UE5H");
}

#[test]
fn a_root_may_be_home_hold_a_tilde_be_a_link_or_end_in_a_slash() {
    let fx = Fixture::new();
    fx.link("../link", "real");
    let base = utf8(&fx.base);
    for (given, real) in [
        ("~".to_owned(), "home"),
        (format!("{base}/data/~Work"), "data/~Work"),
        (format!("{base}/link"), "real"),
        (format!("{base}/slash/"), "slash"),
    ] {
        let canonical = fx.write(fx.base.join(real).join("f"), real);
        let mut server = Server::connect(fx.rootless(&["--lock-root", &given]));
        for path in ["f", &format!("{given}/f"), &canonical] {
            assert_eq!(server.content(read(path)), real, "{path} under {given}");
        }
        assert_eq!(server.paths(list(&given)), [canonical]);
    }
}

#[test]
fn a_sibling_whose_name_starts_like_the_root_is_outside() {
    let fx = Fixture::new();
    let sibling = fx.write(fx.base.join("root2/x"), "x");
    Server::start(&fx).refused(read(&sibling), ESCAPE);
}

#[test]
fn a_link_to_the_outside_or_to_a_secret_is_refused() {
    let fx = Fixture::with_files(&[("../outside/f", "TOKEN"), (".env", "TOKEN"), ("plain", "x")]);
    fx.link("out", "../outside/f");
    fx.link("env", ".env");
    let before = fx.tree();
    let mut server = Server::start(&fx);
    for (link, code) in [("out", ESCAPE), ("env", DENIED)] {
        for call in [
            read(link),
            read_lines(link, 0, 0),
            read_bytes(link, 0, 0),
            digest(link),
            search_file(link, "TOKEN"),
            write(link, "x"),
            append(link, "x"),
            write_base64(link, "AA=="),
            replace(link, "TOKEN", "x"),
            copy_file(link, "new"),
            move_file(link, "new"),
        ] {
            server.refused(call, code);
        }
    }
    assert_eq!(fx.tree(), before);
    assert_eq!(fx.text("../outside/f"), "TOKEN");
}

#[test]
fn search_and_copy_do_not_follow_links() {
    let fx = Fixture::with_files(&[("../outside/f", "TOKEN"), (".env", "TOKEN"), ("dir/f", "TOKEN")]);
    fx.link("dir/out-file", fx.outside.join("f"));
    fx.link("dir/out-folder", &fx.outside);
    fx.link("dir/env", "../.env");
    let mut server = Server::start(&fx);
    assert_eq!(server.paths(find(".", "TOKEN")), [fx.abs("dir/f")]);
    server.ok(copy_dir("dir", "copy"));
    assert_eq!(snapshot(&fx.path("copy")), snapshot(&fx.path("dir")));
}

#[test]
fn a_dangling_link_is_not_written_through() {
    let fx = Fixture::new();
    fx.link("out", "../outside/new");
    fx.link("in", "new");
    let before = fx.tree();
    let mut server = Server::start(&fx);
    for link in ["out", "in"] {
        for call in [
            create(link),
            write(link, "x"),
            append(link, "x"),
            write_base64(link, "AA=="),
        ] {
            assert!(server.call(&call).outcome.is_err(), "{call}");
        }
    }
    server.refused(write("out", "x"), ESCAPE);
    assert_eq!(fx.tree(), before);
    assert!(!fx.has("../outside/new"));
}

#[test]
fn the_parent_of_a_protected_folder_cannot_be_moved() {
    let fx = Fixture::with_files(&[("app/secrets/key", "x"), ("app/readme", "x")]);
    let policy = fx.policy(
        r#"permit(principal, action, resource);
           forbid(principal, action, resource is Entry)
           when { resource.path like "/app/secrets/*" };"#,
    );
    let before = fx.tree();
    Server::with_flags(&fx, &["--policy", &policy]).refused(move_dir("app", "elsewhere"), DENIED);
    assert_eq!(fx.tree(), before);
}

#[test]
fn one_odd_file_does_not_fail_a_search() {
    let fx = Fixture::with_files(&[("a", "needle"), ("z", "needle")]);
    fx.write("binary", b"\0\x01needle\0\xff");
    fx.write("latin-1", b"caf\xe9\n");
    let mut server = Server::start(&fx);
    assert_eq!(server.paths(find(".", "needle")), fx.abs_all(&["a", "z"]));
    let blocks = server.pages(search_dir(".", "needle"), "results").concat();
    let paths: Vec<_> = blocks
        .iter()
        .map(|block| block["file_path"].as_str().unwrap())
        .collect();
    assert_eq!(paths, fx.abs_all(&["a", "z"]));
}

#[test]
#[ignore = "needs a release build; scripts/test runs it"]
fn a_tree_of_80_000_files_is_searched_with_1024_descriptors() {
    let fx = Fixture::new();
    let mut expected = Vec::new();
    // More folders side by side than there are descriptors.
    for folder in 0..4000 {
        expected.push(fx.write(format!("{folder:04}/hit"), "a needle\n"));
        for file in 1..20 {
            fs::write(fx.path(format!("{folder:04}/{file}")), "hay\n").unwrap();
        }
    }
    let mut server = Server::connect(fx.wrapped(&["sh", "-c", r#"ulimit -n 1024; exec "$@""#, "sh"], &[]));
    let found = server.pages(find(".", "needle"), "paths").concat();
    assert!(found == expected, "found {} of 4000", found.len());
    let pages = server.pages(search_dir(".", "needle"), "results");
    assert_eq!(pages.concat().len(), 4000);
}

#[test]
fn a_missing_file_is_not_found_rather_than_denied() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for path in ["none", "no/such/file"] {
        for call in [
            read(path),
            read_lines(path, 0, 0),
            read_bytes(path, 0, 0),
            info(path),
            delete(path),
            replace(path, "a", "b"),
            search_file(path, "a"),
            copy_file(path, "new/f"),
            move_file(path, "new/f"),
            list(path),
            find(path, "a"),
            search_dir(path, "a"),
            copy_dir(path, "new/d"),
            move_dir(path, "new/d"),
            delete_dir(path),
        ] {
            let failure = server.refused(call, INVALID);
            assert_eq!(failure.reason, "not_found");
            assert_mentions(&failure.message, &[path]);
        }
    }
    assert_eq!(fx.names(), [""; 0]);
}

#[test]
fn a_windows_path_is_refused_with_the_roots_named() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for path in [r"C:\Users\me\a.md", "c:/Users/me/a.md"] {
        assert_mentions(&server.refused(write(path, "x"), ESCAPE).message, &[utf8(&fx.root)]);
    }
    assert_eq!(fx.names(), [""; 0]);
}

#[test]
fn a_policy_with_an_unknown_attribute_is_refused_with_its_line() {
    let fx = Fixture::new();
    let policy = fx.policy(concat!(
        "permit(principal, action, resource);\n\n",
        "forbid(principal, action == Action::\"read\", resource)\n",
        "when { resource.extention == \"pem\" };\n",
    ));
    let complaint = refused_start(fx.command(&["--policy", &policy]));
    assert_mentions(&complaint, &["policy.cedar:4", "extention", "extension"]);
}
