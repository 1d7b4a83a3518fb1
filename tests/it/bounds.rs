//! No small input is expensive: globs, exclude lists and regexes.

use serde_json::json;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::process::Process;
use crate::harness::{Call, Fixture, Server, assert_mentions};

const MAX_PEAK_MIB: u64 = 200;

/// One line of `a` and `b` that does not repeat, so no automaton gets to reuse its states.
fn noise(bytes: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next)
        .take(bytes)
        .map(|state| b'a' + (state >> 63) as u8)
        .collect()
}

#[test]
fn a_costly_glob_is_refused() {
    let fx = Fixture::with_files(&[("a.rs", "x")]);
    let mut server = Server::with_flags(&fx, &["--tools", "reference"]);
    let costly = format!("{}{}", "{a,b}".repeat(9), "*".repeat(4000));
    let many = vec![format!("{}{}", "{a,b}".repeat(4), "*a".repeat(100)); 1000];
    for call in [
        Call::new("search_files", json!({"path": fx.root, "pattern": costly})),
        Call::new(
            "search_files",
            json!({"path": fx.root, "pattern": "*", "excludePatterns": [costly]}),
        ),
        Call::new(
            "search_files",
            json!({"path": fx.root, "pattern": "*", "excludePatterns": many}),
        ),
        Call::new("directory_tree", json!({"path": fx.root, "excludePatterns": many})),
    ] {
        let reply = server.call(&call);
        assert!(reply.outcome.is_err(), "{call}");
        assert_mentions(&reply.text, &["Cannot use the glob", "several calls"]);
    }
    let usual = Call::new(
        "search_files",
        json!({"path": fx.root, "pattern": "**/*.{rs,ts,tsx,py}"}),
    );
    assert_mentions(&server.call(&usual).text, &["a.rs"]);
    Process(server.pid()).assert_peak_below(MAX_PEAK_MIB);
}

#[test]
fn a_long_exclude_list_is_refused() {
    let fx = Fixture::with_files(&[("a", "x"), ("b.log", "x")]);
    let mut server = Server::start(&fx);
    for exclude in [
        vec!["*a".repeat(2 << 20)],
        vec!["*a".repeat(2000); 1000],
        vec!["a".repeat(4000); 1000],
    ] {
        for call in [list("."), find(".", "x")] {
            let failure = server.refused(call.with("exclude", exclude.clone()), INVALID);
            assert_mentions(&failure.message, &["exclude", "fewer or shorter"]);
        }
    }
    let usual: Vec<String> = (1..1000)
        .map(|n| format!("build-{n}/**/*.tmp"))
        .chain(["*.log".into()])
        .collect();
    assert_eq!(server.paths(list(".").with("exclude", usual)), fx.abs_all(&["a"]));
    Process(server.pid()).assert_peak_below(MAX_PEAK_MIB);
}

#[test]
fn a_costly_ignore_file_is_refused() {
    let fx = Fixture::with_files(&[
        ("a", "x"),
        (".gitignore", &format!("{}\n", "*a".repeat(100)).repeat(4000)),
    ]);
    let mut server = Server::start(&fx);
    let failure = server.refused(list(".").with("respect_gitignore", true), LIMIT);
    assert_mentions(&failure.message, &["respect_gitignore"]);
    Process(server.pid()).assert_peak_below(MAX_PEAK_MIB);
}

#[test]
fn a_costly_regex_is_refused() {
    let fx = Fixture::with_files(&[("a", "x")]);
    let mut server = Server::start(&fx);
    for term in [
        r"(\w{100}){100}".to_owned(),
        "((a{100}){100}){100}".into(),
        r"\pL".repeat(1000),
    ] {
        let failure = server.refused(search_file("a", &term).with("is_regex", true), INVALID);
        assert_mentions(&failure.message, &["too complex"]);
    }
    Process(server.pid()).assert_peak_below(MAX_PEAK_MIB);
}

/// Unchecked, each of these searches would outlast the client's patience.
#[test]
fn the_call_timeout_holds_within_a_line() {
    let fx = Fixture::new();
    fx.write("line", noise(20 << 20));
    let mut server = Server::with_flags(&fx, &["--call-timeout", "1"]);
    for term in [r"a[ab]{200}c\b", r"a[ab]{20000}[^ab]\b"] {
        for call in [search_file("line", term), search_dir(".", term), find(".", term)] {
            let failure = server.refused(call.with("is_regex", true), LIMIT);
            assert_eq!(failure.reason, "timeout");
        }
    }
}

#[test]
fn a_match_is_found_in_a_line_that_is_searched_in_steps() {
    let fx = Fixture::new();
    fx.write(
        "lines",
        [
            &b"first\n"[..],
            &b"-".repeat(400_000),
            b"a",
            &noise(200),
            b"c end\nlast\n",
        ]
        .concat(),
    );
    let found = Server::start(&fx).ok(search_file("lines", r"a[ab]{200}c\b").with("is_regex", true));
    assert_eq!(found["results"][0]["start_line"], 2);
    assert_mentions(found["results"][0]["text"].as_str().unwrap(), &["c end"]);
}
