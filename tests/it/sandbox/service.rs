//! The shipped systemd unit allows the system calls that the gateway makes.

use std::collections::BTreeSet;
use std::process::Command;

use image::GrayImage;
use serde_json::json;

use crate::harness::call::read;
use crate::harness::{Call, Fixture, Server, utf8};

const UNIT: &str = include_str!("../../../deploy/fsgate.service");

/// The system calls that a word of `SystemCallFilter` stands for, as this host's systemd reads it.
fn expand(word: &str) -> Vec<String> {
    if !word.starts_with('@') {
        return vec![word.into()];
    }
    let output = Command::new("systemd-analyze")
        .args(["syscall-filter", word])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let listed = String::from_utf8(output.stdout).unwrap();
    let members = listed
        .lines()
        .skip(1)
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    members.flat_map(expand).collect()
}

#[test]
fn its_filter_allows_confined_ocr() {
    let filters = UNIT.lines().filter_map(|line| line.strip_prefix("SystemCallFilter="));
    let allowed: BTreeSet<String> = filters.flat_map(str::split_whitespace).flat_map(expand).collect();

    let fx = Fixture::with_files(&[("f", "x")]);
    GrayImage::new(64, 64).save(fx.path("a.png")).unwrap();
    let trace = fx.outside.join("trace");
    let mut server = Server::connect(fx.wrapped(&["strace", "-fqq", "-e", "raw=all", "-o", utf8(&trace)], &[]));
    assert_eq!(
        server.content(Call::new("fs_ocr_extract_text", json!({"image_path": "a.png"}))),
        ""
    );
    assert_eq!(server.content(read("f")), "x");
    server.close();

    let trace = fx.text(trace);
    let calls = trace
        .lines()
        .filter_map(|line| Some(line.split_whitespace().nth(1)?.split_once('(')?.0.to_owned()));
    let made: BTreeSet<String> = calls.filter(|call| call != "???").collect();
    // With the library linked in, there is no program to confine.
    assert_eq!(made.contains("landlock_restrict_self"), !cfg!(feature = "libtesseract"));
    assert_eq!(made.difference(&allowed).collect::<Vec<_>>(), [""; 0]);
}
