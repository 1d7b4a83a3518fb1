//! What the three searches match, and the blocks they return.

use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server};

fn spans(found: &Value) -> Vec<(u64, u64)> {
    let line = |block: &Value, field| block[field].as_u64().unwrap();
    let blocks = found["results"].as_array().unwrap().iter();
    blocks
        .map(|block| (line(block, "start_line"), line(block, "end_line")))
        .collect()
}

#[test]
fn blocks_merge_and_close_as_the_context_says() {
    let lines = ["hit 1", "two", "hit 3", "hit 4", "five", "six", "hit 7"];
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    let cases: [(u64, u64, &[_]); 4] = [
        (0, 0, &[(1, 1), (3, 4), (7, 7)]),
        (1, 1, &[(1, 2), (3, 5), (6, 7)]),
        (2, 0, &[(1, 1), (2, 4), (5, 7)]),
        (0, 2, &[(1, 6), (7, 7)]),
    ];
    for stored in [lines.join("\n"), lines.join("\n") + "\n", lines.join("\r\n") + "\r\n"] {
        let path = fx.write("f", &stored);
        let block = |&(start, end): &(usize, usize)| {
            let text = lines[start - 1..end].join("\n");
            json!({"file_path": path, "start_line": start, "end_line": end, "text": text})
        };
        for (before, after, expected) in cases {
            for call in [search_file("f", "hit"), search_dir(".", "hit")] {
                let call = call.with("lines_before", before).with("lines_after", after);
                let found = server.call(&call).ok();
                assert_eq!(
                    found["results"],
                    expected.iter().map(block).collect::<Value>(),
                    "{call} in {stored:?}"
                );
                assert_eq!(found["truncated"], false);
            }
        }
    }
}

#[test]
fn terms_are_literal_and_ignore_case_unless_told_otherwise() {
    let fx = Fixture::with_files(&[("f", "a.c\r\n\r\nabc\r\n\r\nA.C\r\n\r\nÉTÉ (\r\n")]);
    let mut server = Server::start(&fx);
    let cases: [(&str, Value, &[u64]); 8] = [
        ("a.c", json!({}), &[1, 5]),
        ("a.c", json!({"ignore_case": false}), &[1]),
        ("a.c", json!({"is_regex": true}), &[1, 3, 5]),
        ("^a.c$", json!({"is_regex": true, "ignore_case": false}), &[1, 3]),
        (r"c\s+a", json!({"is_regex": true}), &[]),
        ("été", json!({}), &[7]),
        ("(", json!({}), &[7]),
        ("absent", json!({}), &[]),
    ];
    for (term, options, lines) in cases {
        let options = options.as_object().unwrap();
        let tuned = |call| {
            options
                .iter()
                .fold(call, |call: Call, (name, value)| call.with(name, value.clone()))
        };
        let expected: Vec<_> = lines.iter().map(|&line| (line, line)).collect();
        for call in [tuned(search_file("f", term)), tuned(search_dir(".", term))] {
            assert_eq!(spans(&server.call(&call).ok()), expected, "{call}");
        }
        assert_eq!(
            server.paths(tuned(find(".", term))).len(),
            usize::from(!lines.is_empty()),
            "{term}"
        );
    }
}

#[test]
fn an_empty_term_or_a_bad_pattern_is_refused() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let mut server = Server::start(&fx);
    for (term, is_regex) in [("", false), ("", true), ("(", true), ("a{2,1}", true)] {
        for call in [find(".", term), search_dir(".", term), search_file("f", term)] {
            server.refused(call.with("is_regex", is_regex), INVALID);
        }
    }
}

#[test]
fn the_limit_counts_blocks_and_says_when_it_cut() {
    let fx = Fixture::with_files(&[("a", "hit\nhit\n-\nhit\n"), ("b", "-\nhit\n"), ("c", "-\n")]);
    let mut server = Server::start(&fx);
    let all = [(1, 2), (4, 4), (2, 2)];
    for (limit, truncated) in [(1, true), (2, true), (3, false)] {
        let found = server.ok(search_dir(".", "hit").with("limit", limit));
        assert_eq!(spans(&found), all[..limit]);
        assert_eq!(found["truncated"], truncated, "limit {limit}");
    }
}

#[test]
fn a_cursor_goes_on_without_a_gap_or_a_repeat() {
    let fx = Fixture::new();
    for n in 0..6 {
        fx.write(format!("d{}/f{n}", n % 2), "hit\n-\nhit\n-\n-\n-\nhit\n");
    }
    let mut server = Server::start(&fx);
    let search = search_dir(".", "hit").with("lines_before", 2).with("lines_after", 1);
    let whole = server.pages(search.clone(), "results").concat();
    assert_eq!(whole.len(), 18);
    for limit in [1, 2, 3, 7] {
        let pages = server.pages(search.clone().with("limit", limit), "results");
        assert_eq!(pages.len(), whole.len().div_ceil(limit), "limit {limit}");
        assert_eq!(pages.concat(), whole, "limit {limit}");
    }
}

#[test]
fn a_huge_line_is_cut_around_its_match() {
    let padding = "é".repeat(1 << 20);
    let fx = Fixture::with_files(&[("f", &format!("first\n{padding}needle{padding}\n-\nneedle\n"))]);
    let found = Server::start(&fx).ok(search_file("f", "needle"));
    assert_eq!(spans(&found), [(2, 2), (4, 4)]);
    let text = found["results"][0]["text"].as_str().unwrap();
    assert!(text.len() < 1 << 20, "{} bytes", text.len());
    assert!(text.contains("éneedleé") && !text.contains('\u{fffd}'), "{text}");
    assert!(
        !text.starts_with('é') && !text.ends_with('é'),
        "the cuts do not show: {text}"
    );
}
