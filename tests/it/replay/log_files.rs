//! Logs that are damaged, cut off, or large.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{ALL, Replayed, forbidding};
use crate::harness::call::*;
use crate::harness::{Fixture, Server, assert_mentions, log, refused_start};

/// A real log of one write, with its file and its lines: start, intent, call and checkpoint.
fn logged_write() -> (Fixture, PathBuf, Vec<String>) {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    server.ok(write("f", "text"));
    server.close();
    let file = log::files(&fx).remove(0);
    let records = ["start", "intent", "call", "checkpoint"].map(|kind| log::of_kind(&fx, kind)[0].to_string());
    (fx, file, records.into())
}

#[test]
fn a_damaged_line_is_named_and_leaves_the_answer_open() {
    let (fx, file, lines) = logged_write();
    let (start, call) = (&lines[0], &lines[2]);
    for (damaged, hint) in [
        (call[..200].to_owned(), "no record"),
        (call.replace("\"decisions\"", "\"d\""), "decisions"),
        (call.replace("\"v\":1", "\"v\":2"), "version 2"),
        (call.replace("\"stdio\"", "\"pigeon\""), "transport"),
    ] {
        fx.write(&file, format!("{start}\n{damaged}\n{call}\n"));
        let output = fx.run(&["policy", "replay"]);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &["000001.jsonl:2:", hint]);
        // A change is an answer, whatever else was lost.
        let replayed = Replayed::under(&fx, &forbidding("create", "true"));
        assert_eq!(
            (replayed.code, &replayed.json["damaged"]["first"][0]["line"]),
            (1, &json!(2))
        );
    }
}

#[test]
fn records_without_line_ends_do_not_pass_for_a_torn_line() {
    let (fx, file, lines) = logged_write();
    fx.write(&file, lines.join("\r"));
    let replayed = Replayed::under(&fx, ALL);
    assert_eq!((replayed.code, &replayed.json["result"]), (2, &json!("incomplete")));
}

#[test]
fn a_call_cut_off_by_a_crash_is_replayed_from_its_intent() {
    let (fx, file, lines) = logged_write();
    fx.write(&file, format!("{}\n{}\n{}", lines[0], lines[1], &lines[2][..200]));
    let replayed = Replayed::under(&fx, ALL);
    replayed.assert_unchanged();
    assert_eq!(replayed.json["torn"]["first"][0]["line"], 3);
    assert_eq!(
        Replayed::under(&fx, &forbidding("create", "true")).changes(),
        ["allow>deny no create /f"]
    );
}

#[test]
fn a_log_that_an_editor_saved_or_that_lacks_its_start_replays_the_same() {
    let (fx, file, lines) = logged_write();
    for text in [format!("\u{feff}{}\r\n\r\n", lines.join("\r\n")), lines[2].clone()] {
        fx.write(&file, text);
        assert_eq!(
            Replayed::under(&fx, &forbidding("create", "true")).changes(),
            ["allow>deny no create /f"]
        );
    }
}

#[test]
fn no_log_is_no_answer_and_the_first_release_s_log_replays() {
    let fx = Fixture::new();
    assert_mentions(&refused_start(fx.command(&["policy", "replay"])), &["--audit-dir"]);
    let sample = ["--audit-dir", concat!(env!("CARGO_MANIFEST_DIR"), "/audit/sample")];
    Replayed::with_flags(&fx, &sample).assert_unchanged();
}

#[test]
#[ignore = "needs the release build: an unoptimised decision takes a stack larger than the cap"]
fn memory_does_not_grow_with_the_log() {
    const CALLS: u64 = 40_000;
    const CAP: u64 = 32 << 20;
    let (fx, file, lines) = logged_write();
    let mut call: Value = serde_json::from_str(&lines[2]).unwrap();
    (call["id"], call["agent"]) = (json!("ID"), json!("agent-MANY"));
    let call = call.to_string().replace("/f\"", &format!("/ID{}\"", "f".repeat(200)));
    let mut out = BufWriter::new(File::create(&file).unwrap());
    for number in 0..CALLS {
        let call = call
            .replace("ID", &number.to_string())
            .replace("MANY", &(number / 100).to_string());
        writeln!(out, "{call}").unwrap();
    }
    out.flush().unwrap();
    assert!(file.metadata().unwrap().len() > CAP * 3 / 2);

    let draft = fx.policy(&forbidding("create", "true"));
    let flags = ["policy", "replay", "--json", "--policy", &draft];
    let output = fx
        .wrapped(&["prlimit", &format!("--data={CAP}")], &flags)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        json!([report["calls"], report["groups"][0]["calls"]]),
        json!([CALLS, CALLS])
    );
}
