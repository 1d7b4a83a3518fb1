//! A limit refuses by name or says `truncated`. Nothing is cut silently.

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, assert_mentions};

#[test]
fn a_read_too_large_for_a_reply_names_the_limit_and_the_way_round() {
    let fx = Fixture::with_files(&[("f", &"0123456789\n".repeat(2000))]);
    let mut server = Server::with_flags(&fx, &["--max-reply-bytes", "16384"]);
    let failure = server.refused(read("f"), LIMIT);
    assert_mentions(&failure.message, &["--max-reply-bytes", "fs_read_text_range"]);
    for call in [read_lines("f", 0, 0), read_bytes("f", 0, 0)] {
        assert_mentions(&server.refused(call, LIMIT).message, &["--max-reply-bytes"]);
    }
    assert_eq!(server.content(read_lines("f", 1999, 0)), "0123456789");
}

#[test]
fn the_reply_limit_counts_both_copies_and_their_escapes() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for (unit, count, fits) in [
        ("x", 4 << 20, true),
        ("x", 5 << 20, false),
        ("\"", 2 << 20, false),
        ("\u{1}", 1 << 20, false),
    ] {
        fx.write("f", unit.repeat(count));
        if fits {
            assert_eq!(server.content(read("f")).len(), count);
        } else {
            server.refused(read("f"), LIMIT);
        }
    }
}

#[test]
fn walks_cut_by_a_limit_go_on_from_their_cursor() {
    let fx = Fixture::new();
    for n in 0..300 {
        fx.write(format!("d{}/{n:0>60}", n % 7), "hit");
    }
    let mut unlimited = Server::start(&fx);
    for flags in [["--max-reply-bytes", "16384"], ["--max-walk-entries", "50"]] {
        let mut server = Server::with_flags(&fx, &flags);
        for (call, field) in [
            (list("."), "paths"),
            (find(".", "hit"), "paths"),
            (search_dir(".", "hit"), "results"),
        ] {
            let pages = server.pages(call.clone(), field);
            assert!(pages.len() > 1, "{call} under {flags:?}");
            assert_eq!([pages.concat()], *unlimited.pages(call, field), "{flags:?}");
        }
    }
}

#[test]
fn a_search_of_one_file_that_overflows_the_reply_says_so() {
    let fx = Fixture::with_files(&[("f", &"hit\n-\n".repeat(1000))]);
    let mut server = Server::with_flags(&fx, &["--max-reply-bytes", "16384"]);
    let call = search_file("f", "hit");
    let response = server.request("tools/call", call.params());
    assert!(response.to_string().len() <= 16384);
    let found = server.catalog().check(&call, &response).ok();
    assert_eq!(found["truncated"], true);
    assert_eq!(found["results"][0]["start_line"], 1);
}

#[test]
fn a_walk_stopped_by_depth_says_so() {
    let fx = Fixture::with_files(&[("a/b/c/d/f", "hit"), ("top", "hit")]);
    let mut server = Server::with_flags(&fx, &["--max-walk-depth", "2"]);
    for call in [list(".").with("only_files", true), find(".", "hit")] {
        let walk = server.ok(call);
        assert_eq!(walk["truncated"], true);
        assert_eq!(walk["paths"], serde_json::json!([fx.abs("top")]));
    }
    assert_eq!(server.ok(list("a/b/c"))["truncated"], false);
}

#[test]
fn a_folder_too_large_to_walk_is_not_copied_or_moved_in_part() {
    let fx = Fixture::with_files(&[("dir/a/b/c/f", "x"), ("dir/g", "x")]);
    let before = fx.tree();
    for flag in ["--max-walk-entries", "--max-walk-depth"] {
        let mut server = Server::with_flags(&fx, &[flag, "2"]);
        for call in [copy_dir("dir", "new"), move_dir("dir", "new")] {
            assert_mentions(&server.refused(call, LIMIT).message, &[flag]);
        }
    }
    assert_eq!(fx.tree(), before);
}

#[test]
fn a_call_that_outlasts_its_time_is_stopped() {
    let fx = Fixture::new();
    fx.endless_file("endless");
    let mut server = Server::with_flags(&fx, &["--call-timeout", "1"]);
    for call in [digest("endless"), read_lines("endless", 1, 1)] {
        assert_mentions(&server.refused(call, LIMIT).message, &["--call-timeout"]);
    }
    // No call asked for progress, so none was sent.
    assert!(server.close().is_empty());
}

#[test]
fn calls_beyond_those_in_flight_wait_their_turn() {
    let fx = Fixture::with_files(&[("f", "x")]);
    for reply in Server::with_flags(&fx, &["--max-calls", "2"]).pipeline(&vec![read("f"); 200]) {
        assert_eq!(reply.ok()["content"], "x");
    }
}
