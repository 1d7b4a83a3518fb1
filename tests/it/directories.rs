//! Listing, creating and deleting folders, and the filters that all walks share.

use serde_json::json;

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::{Fixture, Server, without_call_id};

fn files_holding_x(paths: &[&str]) -> Fixture {
    Fixture::with_files(&paths.iter().map(|&path| (path, "x")).collect::<Vec<_>>())
}

/// Checks that the listing and both searches pick the same files when given one more argument.
#[track_caller]
fn assert_walks_pick(fx: &Fixture, server: &mut Server, dir: &str, filter: impl Fn(Call) -> Call, expected: &[&str]) {
    let expected = fx.abs_all(expected);
    for call in [filter(list(dir).with("only_files", true)), filter(find(dir, "x"))] {
        assert_eq!(server.paths(call.clone()), expected, "{call}");
    }
    let found = server.ok(filter(search_dir(dir, "x")));
    let blocks = found["results"].as_array().unwrap();
    let paths: Vec<_> = blocks
        .iter()
        .map(|block| block["file_path"].as_str().unwrap())
        .collect();
    assert_eq!(paths, expected);
}

#[test]
fn a_listing_is_absolute_and_holds_hidden_files_but_not_its_start() {
    let fx = files_holding_x(&["top/z", "top/.hidden", "top/sub/deep", "beside"]);
    fx.link("top/link", "sub");
    let mut server = Server::start(&fx);
    let cases: [(bool, bool, &[&str]); 4] = [
        (false, false, &["top/.hidden", "top/link", "top/sub", "top/z"]),
        (false, true, &["top/.hidden", "top/z"]),
        (
            true,
            false,
            &["top/.hidden", "top/link", "top/sub", "top/sub/deep", "top/z"],
        ),
        (true, true, &["top/.hidden", "top/sub/deep", "top/z"]),
    ];
    for (recursive, only_files, expected) in cases {
        let listing = server.ok(list("top").with("recursive", recursive).with("only_files", only_files));
        assert_eq!(listing["paths"], json!(fx.abs_all(expected)));
        assert_eq!(listing["truncated"], false);
    }
}

#[test]
fn files_come_sorted_by_their_whole_path() {
    let sorted = ["B", "a-b", "a.txt", "a/b", "a0", "é"];
    let fx = files_holding_x(&sorted);
    assert_walks_pick(&fx, &mut Server::start(&fx), ".", |call| call, &sorted);
}

#[test]
fn a_walk_that_is_not_recursive_stays_in_its_folder() {
    let fx = files_holding_x(&["a", "sub/b"]);
    assert_walks_pick(
        &fx,
        &mut Server::start(&fx),
        ".",
        |call| call.with("recursive", false),
        &["a"],
    );
}

#[test]
fn an_extension_may_be_spelled_in_several_ways() {
    let fx = files_holding_x(&["a.txt", "b.TXT", "c.tar.gz", "d.gz", "e.notxt", "notxt", "sub/f.txt"]);
    let mut server = Server::start(&fx);
    let cases: [(&[&str], &[&str]); 3] = [
        (&["txt", ".txt", "*.txt", "TXT"], &["a.txt", "b.TXT", "sub/f.txt"]),
        (&["tar.gz"], &["c.tar.gz"]),
        (&["gz"], &["c.tar.gz", "d.gz"]),
    ];
    for (spellings, expected) in cases {
        for &spelling in spellings {
            assert_walks_pick(
                &fx,
                &mut server,
                ".",
                |call| call.with("file_extension", spelling),
                expected,
            );
        }
    }
}

#[test]
fn exclude_takes_gitignore_style_globs() {
    let fx = files_holding_x(&["a.log", "build/o", "src/b.log", "src/build/p", "src/c"]);
    let mut server = Server::start(&fx);
    let cases: [(&[&str], &[&str]); 4] = [
        (&["*.log"], &["build/o", "src/build/p", "src/c"]),
        (&["build/"], &["a.log", "src/b.log", "src/c"]),
        (&["/build", "**/*.log"], &["src/build/p", "src/c"]),
        (&["src/*.log"], &["a.log", "build/o", "src/build/p", "src/c"]),
    ];
    for (globs, expected) in cases {
        assert_walks_pick(&fx, &mut server, ".", |call| call.with("exclude", globs), expected);
    }
}

#[test]
fn gitignore_counts_only_when_asked_for() {
    let all = [
        ".git/HEAD",
        ".gitignore",
        "a.o",
        "out/b",
        "src/.gitignore",
        "src/c",
        "src/d.o",
        "src/keep.o",
    ];
    let fx = files_holding_x(&all);
    fx.write(".gitignore", "# x\n*.o\nout/\n");
    fx.write("src/.gitignore", "# x\n!keep.o\n");
    let mut server = Server::start(&fx);
    let respecting = |call: Call| call.with("respect_gitignore", true);
    let kept = [".gitignore", "src/.gitignore", "src/c", "src/keep.o"];
    assert_walks_pick(&fx, &mut server, ".", |call| call, &all);
    assert_walks_pick(&fx, &mut server, ".", respecting, &kept);
    // The rules of the folders above still hold, as they do for git.
    assert_walks_pick(&fx, &mut server, "src", respecting, &kept[1..]);
}

#[test]
fn create_directory_makes_parents_and_accepts_one_that_exists() {
    let fx = files_holding_x(&["file"]);
    let mut server = Server::start(&fx);
    assert_eq!(without_call_id(server.ok(create_dir("a/b/c"))), json!({}));
    server.ok(create_dir("a/b"));
    assert!(server.call(&create_dir("file")).outcome.is_err());
    assert_eq!(fx.names(), ["a", "a/b", "a/b/c", "file"]);
    assert!(fx.path("a/b/c").is_dir());
    assert_eq!(fx.text("file"), "x");
}

#[test]
fn delete_directory_removes_only_an_empty_one() {
    let fx = files_holding_x(&["full/.hidden"]);
    fx.mkdir("empty");
    let mut server = Server::start(&fx);
    assert_eq!(without_call_id(server.ok(delete_dir("empty"))), json!({}));
    server.refused(delete_dir("full"), IO);
    assert_eq!(fx.names(), ["full", "full/.hidden"]);
}

#[test]
fn a_root_cannot_be_deleted() {
    let fx = Fixture::new();
    assert!(Server::start(&fx).call(&delete_dir(".")).outcome.is_err());
    assert!(fx.root.is_dir());
}
