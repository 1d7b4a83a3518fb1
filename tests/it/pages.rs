//! Narrowing a listing or search with `include` and `max_depth`, and taking it in pages.

use std::os::unix::fs::FileExt;

use serde_json::{Value, json};

use crate::harness::call::{find, list, search_dir, search_file};
use crate::harness::code::INVALID;
use crate::harness::{Call, Fixture, Server, assert_mentions, log, sha256};

const SMALL_PAGES: [&str; 2] = ["--max-page-bytes", "600"];

fn holding_x(names: &[&str]) -> Fixture {
    Fixture::with_files(&Vec::from_iter(names.iter().map(|name| (*name, "x"))))
}

/// All three tools must come to these files.
#[track_caller]
fn assert_picks(fx: &Fixture, server: &mut Server, name: &str, value: Value, expected: &[&str]) {
    let expected = fx.abs_all(expected);
    for call in [list(".").with("only_files", true), find(".", "x")] {
        assert_eq!(server.paths(call.with(name, value.clone())), expected, "{value}");
    }
    let blocks = server.pages(search_dir(".", "x").with(name, value), "results").concat();
    let paths = Vec::from_iter(blocks.iter().map(|block| block["file_path"].as_str().unwrap()));
    assert_eq!(paths, expected);
}

#[test]
fn include_takes_globs_as_coding_tools_do() {
    let all = [
        ".b.rs",
        "a.rs",
        "lib/src/c.ts",
        "src/d.ts",
        "src/e.js",
        "src/ui/f.test.ts",
        "src/ui/g.tsx",
        "src/ui/h.rs",
    ];
    let fx = holding_x(&all);
    let mut server = Server::start(&fx);
    let absolute = fx.abs("src/*.js");
    let cases: [(&[&str], &[&str]); 11] = [
        (&["*.rs"], &[".b.rs", "a.rs", "src/ui/h.rs"]),
        (&["**/*.rs"], &[".b.rs", "a.rs", "src/ui/h.rs"]),
        (
            &["src/**/*.{ts,tsx}"],
            &["src/d.ts", "src/ui/f.test.ts", "src/ui/g.tsx"],
        ),
        (&["./*.rs", "/src/*"], &[".b.rs", "a.rs", "src/d.ts", "src/e.js"]),
        (&["{h.rs,*/src/?.ts}"], &["lib/src/c.ts", "src/ui/h.rs"]),
        (&["ui/"], &all[5..]),
        (&["*.ts", "!*.test.ts", "!lib"], &["src/d.ts"]),
        (&["!src"], &all[..2]),
        (&[&absolute], &["src/e.js"]),
        (&["*.py"], &[]),
        (&[], &all),
    ];
    for (globs, expected) in cases {
        assert_picks(&fx, &mut server, "include", json!(globs), expected);
    }
    let both = list("src")
        .with("include", json!(["ui", "ui/*"]))
        .with("exclude", json!(["*.ts*"]));
    assert_eq!(server.paths(both), fx.abs_all(&["src/ui", "src/ui/h.rs"]));
    let failure = server.refused(list(".").with("include", json!(["[z-a]"])), INVALID);
    assert_eq!(failure.reason, "bad_glob");
}

#[test]
fn max_depth_counts_from_the_folder_and_truncates_nothing() {
    let fx = holding_x(&["a", "b/c", "b/d/e"]);
    let mut server = Server::start(&fx);
    assert_picks(&fx, &mut server, "max_depth", json!(1), &["a"]);
    assert_picks(&fx, &mut server, "max_depth", json!(2), &["a", "b/c"]);
    let page = server.ok(list("b").with("max_depth", 1));
    assert_eq!(page, json!({"paths": fx.abs_all(&["b/c", "b/d"]), "truncated": false}));
    let flat = server.ok(list(".").with("max_depth", 2).with("recursive", false));
    assert_mentions(flat["note"].as_str().unwrap(), &["recursive"]);
}

#[test]
fn the_walk_stays_out_of_folders_that_cannot_match() {
    let fx = holding_x(&["src/a.rs", "other/b/c/d.rs"]);
    // A walk that goes into `other/b` is truncated by this limit.
    let mut server = Server::with_flags(&fx, &["--max-walk-depth", "2"]);
    let mut is_truncated = |call: Call| server.ok(call)["truncated"] == true;
    assert!(is_truncated(list(".").with("include", json!(["*.rs"]))));
    assert!(!is_truncated(list(".").with("include", json!(["src/**/*.rs"]))));
    assert!(!is_truncated(list(".").with("include", json!(["*/*.rs"]))));
    assert!(!is_truncated(list(".").with("max_depth", 2)));
}

fn with_many_files(folder: &str) -> Fixture {
    let fx = Fixture::new();
    for number in 0..600 {
        fx.write(format!("{folder}/{}/{number:0200}", number % 7), "x");
    }
    fx
}

#[test]
fn a_page_has_about_64_kib_and_the_pages_hold_everything() {
    let fx = with_many_files("src");
    let mut server = Server::start(&fx);
    let mut whole = Server::with_flags(&fx, &["--max-page-bytes", "9000000"]);
    for (call, field) in [
        (list("."), "paths"),
        (find(".", "x"), "paths"),
        (search_dir(".", "x"), "results"),
    ] {
        let first = server.call(&call);
        assert!((48 << 10..68 << 10).contains(&first.text.len()), "{}", first.text.len());
        assert_eq!(first.ok().get("note"), None);
        let all = server.pages(call.clone(), field).concat();
        assert_eq!(whole.pages(call, field), [all]);
    }
}

#[test]
fn a_page_says_when_ignored_folders_took_most_of_it() {
    let fx = with_many_files("app/node_modules");
    fx.write("app/.gitignore", "node_modules/\n");
    fx.write("src/main.js", "x");
    let mut server = Server::start(&fx);
    for call in [list("."), find(".", "x"), search_dir(".", "x")] {
        let page = server.ok(call.clone());
        assert_mentions(
            page["note"].as_str().unwrap(),
            &["app/node_modules", "respect_gitignore"],
        );
        let heeded = server.ok(call.with("respect_gitignore", true));
        assert!(heeded.get("note").is_none() && heeded["truncated"] == false, "{heeded}");
    }
    assert_eq!(
        server.ok(list("app/node_modules")).get("note"),
        None,
        "it was asked for"
    );
}

#[test]
fn a_cursor_tells_nothing_of_hidden_entries() {
    let names = Vec::from_iter((0..40).map(|number| format!("d{}/f{number}", number % 3)));
    let fx = holding_x(&Vec::from_iter(names.iter().map(String::as_str)));
    fx.write("d1.txt", "x");
    let policy = fx.policy(
        r#"permit(principal, action, resource);
        forbid(principal, action, resource is Entry) when { resource.name like "*hidden" };"#,
    );
    let mut server = Server::with_flags(&fx, &["--policy", &policy, "--max-page-bytes", "256"]);
    let mut replies = || {
        let mut replies = Vec::new();
        // The last two are forged, and name `d1/hidden` and `d1/hidden/a`.
        for start in ["", "c1.0.ZDEvaGlkZGVu", "c1.2.ZDEvaGlkZGVuL2E"] {
            for call in [list("."), find(".", "x"), search_dir(".", "x")] {
                let mut cursor = json!(start);
                while cursor.is_string() {
                    let page = server.ok(call.clone().with("cursor", cursor));
                    cursor = page["next_cursor"].clone();
                    replies.push(page);
                }
            }
        }
        replies
    };
    let before = replies();
    fx.write("d1/hidden/a", "x\nx");
    for name in &names {
        fx.write(format!("{name}hidden"), "x");
    }
    assert_eq!(replies(), before);
}

#[test]
fn a_later_page_does_not_look_at_the_entries_of_earlier_ones() {
    let fx = holding_x(&["a/hidden", "b-hidden", "c", "d"]);
    let policy = fx.policy(
        r#"permit(principal, action, resource);
        forbid(principal, action, resource is Entry) when { resource.name like "*hidden" };"#,
    );
    let mut server = Server::with_flags(&fx, &["--policy", &policy]);
    let first = server.ok(search_dir(".", "x").with("limit", 1));
    server.ok(search_dir(".", "x").with("cursor", first["next_cursor"].clone()));
    let met_hidden = |call: &Value| call.to_string().contains("hidden\",");
    assert_eq!(
        Vec::from_iter(log::of_kind(&fx, "call").iter().map(met_hidden)),
        [true, false]
    );
}

/// Each line of the blocks, with its number.
fn numbered_lines(blocks: &[Value]) -> Vec<(u64, String)> {
    let lines = |block: &Value| {
        let lines = block["text"].as_str().unwrap().split('\n').map(String::from);
        Vec::from_iter((block["start_line"].as_u64().unwrap()..).zip(lines))
    };
    blocks.iter().flat_map(lines).collect()
}

#[test]
fn pages_within_a_file_lose_no_line_however_it_was_saved() {
    let fx = Fixture::new();
    let mut server = Server::with_flags(&fx, &SMALL_PAGES);
    let is_hit = |number: u64| number % 2500 == 7;
    let line = |number: u64| format!("{} \u{10a} {number:040}", if is_hit(number) { "needle" } else { "hay" });
    for (newline, is_wide) in [("\n", false), ("\r\n", false), ("\r", false), ("\r\n", true)] {
        let text = format!("\u{feff}{}", Vec::from_iter((1..=12_000).map(line)).join(newline));
        let wide = || text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        fx.write("f", if is_wide { wide() } else { text.clone().into_bytes() });
        // With this much context, one block is larger than a page.
        let shown = (1..=12_000).filter(|number| (5..=22).contains(&(number % 2500)));
        let expected = Vec::from_iter(shown.map(|number| (number, line(number))));
        for call in [search_file("f", "needle"), search_dir(".", "needle")] {
            let pages = server.pages(call.with("lines_before", 2).with("lines_after", 15), "results");
            assert!(pages.len() > 5);
            assert_eq!(numbered_lines(&pages.concat()), expected, "{newline:?}");
        }
    }
}

fn bytes_read(server: &Server) -> u64 {
    let io = std::fs::read_to_string(format!("/proc/{}/io", server.pid())).unwrap();
    io.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_page_deep_in_a_file_does_not_read_its_start_again() {
    let fx = Fixture::new();
    let hay = format!("{}\n", ". ".repeat(512));
    fx.write("f", hay.repeat(12 << 10) + &"needle\n.\n".repeat(100));
    let mut server = Server::with_flags(&fx, &SMALL_PAGES);
    for call in [search_file("f", "needle"), search_dir(".", "needle")] {
        let first = server.ok(call.clone());
        let before = bytes_read(&server);
        let second = server.ok(call.with("cursor", first["next_cursor"].clone()));
        let read = bytes_read(&server) - before;
        assert!(read < 6 << 20, "{read}");
        let last = first["results"].as_array().unwrap().last().unwrap();
        assert_eq!(
            second["results"][0]["start_line"],
            last["start_line"].as_u64().unwrap() + 2
        );
    }
}

#[test]
fn a_stale_or_altered_cursor_gives_right_lines_and_no_secret() {
    let fx = Fixture::new();
    let secret = format!("ghp_{:.36}", sha256(fx.abs("seed")));
    let lines = format!("token = \"{secret}\"\n\n").repeat(40);
    fx.write("f.py", format!("{}\n", ". ".repeat(512)).repeat(600) + &lines);
    let mut server = Server::with_flags(&fx, &SMALL_PAGES);
    let call = search_file("f.py", "token");
    let cursor = server.ok(call.clone())["next_cursor"].as_str().unwrap().to_owned();
    let second = server.call(&call.clone().with("cursor", &*cursor));
    assert!(second.text.contains("[secret:") && !second.text.contains(&secret[8..20]));
    let second = second.ok()["results"].clone();

    let (start, bookmark) = cursor.rsplit_once('.').unwrap();
    let altered = format!("{start}.{}", bookmark.chars().rev().collect::<String>());
    assert_eq!(server.ok(call.clone().with("cursor", altered))["results"], second);

    // One more line at the start moves every match down by one.
    let file = std::fs::File::options().write(true).open(fx.path("f.py")).unwrap();
    file.write_all_at(b"\n", 1).unwrap();
    file.write_all_at(b"\n", file.metadata().unwrap().len()).unwrap();
    let after = server.ok(call.with("cursor", cursor));
    assert_eq!(
        after["results"][0]["start_line"],
        second[0]["start_line"].as_u64().unwrap() + 1
    );
}
