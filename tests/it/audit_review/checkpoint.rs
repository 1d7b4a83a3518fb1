//! A checkpoint file, kept elsewhere, shows what the log alone cannot.

use std::fs;

use serde_json::json;

use super::written::{Written, call};
use super::*;
use crate::harness::{assert_mentions, log, sha256, utf8};

/// A machine with a copy of the log in `copy` and a checkpoint in `heads.json`, and no key or state.
fn auditor_of(server: &Fixture) -> Fixture {
    let auditor = Fixture::new();
    run(
        server,
        &["checkpoint", "--out", utf8(&auditor.base.join("heads.json"))],
        0,
    );
    for file in log::files(server) {
        auditor.write(
            auditor.base.join("copy").join(file.file_name().unwrap()),
            server.bytes(&file),
        );
    }
    auditor
}

const AGAINST: [&str; 5] = ["verify", "--audit-dir", "copy", "--against", "heads.json"];

#[track_caller]
fn only_error(fx: &Fixture, words: &[&str]) -> Value {
    let report = json(fx, words, 1);
    let [error] = report["errors"].as_array().unwrap().as_slice() else {
        panic!("{report}")
    };
    error.clone()
}

#[test]
fn a_checkpoint_holds_the_public_key_and_each_streams_signed_head() {
    let fx = scene();
    let text = says(&fx, &["checkpoint"], 0);
    let checkpoint: Value = serde_json::from_str(&text).unwrap();
    let key = |name| {
        fx.text(fx.state.join(name))
            .split_whitespace()
            .nth(1)
            .unwrap()
            .to_owned()
    };
    assert_eq!(checkpoint["public_keys"], json!([key("audit.pub")]));
    assert!(!text.contains(&key("audit.key")));
    assert_eq!(checkpoint["streams"].as_array().unwrap().len(), 2);
    for (head, file) in checkpoint["streams"].as_array().unwrap().iter().zip(log::files(&fx)) {
        let stored = fx.text(file);
        let last = stored.lines().last().unwrap();
        assert_eq!(
            [&head["seq"], &head["sha256"], &head["checkpoint"]],
            [&json!(stored.lines().count()), &json!(sha256(last)), &json!(last)]
        );
    }
}

#[test]
fn a_deleted_stream_is_found_without_key_or_state() {
    let auditor = auditor_of(&scene());
    assert_mentions(
        &says(&auditor, &[&AGAINST[..], &["--strict"]].concat(), 0),
        &["OK", "2 streams"],
    );
    let files = log::files_in(&auditor.base.join("copy"));
    fs::remove_file(&files[0]).unwrap();
    let error = only_error(&auditor, &AGAINST);
    assert_mentions(utf8(&files[0]), &[error["file"].as_str().unwrap()]);
    assert_mentions(&error.to_string(), &["deleted", "heads.json"]);
    fs::remove_file(&files[1]).unwrap();
    assert_mentions(&says(&auditor, &AGAINST, 1), &["FAILED: 2 of 2 streams"]);
    assert!(!auditor.state.exists());
}

#[test]
fn a_tail_that_is_cut_anywhere_is_found() {
    let auditor = auditor_of(&written::governed());
    let file = &log::files_in(&auditor.base.join("copy"))[0];
    let (text, mut end) = (auditor.text(file), 0);
    for (line, seq) in text.split_inclusive('\n').zip(1..) {
        for cut in [end, end + line.len() - 1] {
            auditor.write(file, &text[..cut]);
            let error = only_error(&auditor, &AGAINST);
            assert_eq!(error["seq"], seq, "{error}");
            assert_mentions(&error.to_string(), &[if seq == 1 { "deleted" } else { "tail was cut" }]);
        }
        end += line.len();
    }
}

#[test]
fn a_rewrite_is_found_even_if_it_is_signed_with_the_real_key() {
    let fx = Fixture::new();
    let write = |path| {
        let mut stream = Written::start(&fx, 1, 0);
        stream.add(1, "call", &call("id", path, json!({})));
        stream.seal();
    };
    write("/secret");
    run(&fx, &["checkpoint", "--out", "heads.json"], 0);
    write("/harmless");
    run(&fx, &["verify"], 0);
    assert_mentions(
        &only_error(&fx, &["verify", "--against", "heads.json"]).to_string(),
        &["rewritten"],
    );
}

#[test]
fn the_log_may_grow_but_not_under_a_swapped_key() {
    let fx = Fixture::with_files(&[("f", "")]);
    let mut server = Server::start(&fx);
    server.ok(read("f"));
    run(&fx, &["checkpoint", "--out", "heads.json"], 0);
    server.ok(read("f"));
    server.close();
    Server::start(&fx).close();
    assert_eq!(
        json(&fx, &["verify", "--strict", "--against", "heads.json"], 0)["streams"],
        2
    );
    // This puts its own key in the state folder.
    Written::start(&fx, 1, 0).seal();
    assert_mentions(
        &only_error(&fx, &["verify", "--against", "heads.json"]).to_string(),
        &["not trusted"],
    );
}

#[test]
fn no_checkpoint_is_made_of_a_loss_and_no_file_is_replaced_unasked() {
    let fx = scene();
    assert_eq!(
        json(&fx, &["checkpoint", "--out", "heads.json"], 0)["out"],
        "heads.json"
    );
    let saved = fx.text(fx.base.join("heads.json"));
    assert_mentions(
        &cannot_answer(&fx, &["checkpoint", "--out", "heads.json"]),
        &["exists", "--force"],
    );
    assert_mentions(
        &cannot_answer(&fx, &["checkpoint", "--out", "home", "--force"]),
        &["no ordinary file"],
    );
    fs::remove_file(&log::files(&fx)[0]).unwrap();
    let renew = [
        "checkpoint",
        "--out",
        "heads.json",
        "--force",
        "--against",
        "heads.json",
    ];
    assert_mentions(&says(&fx, &renew, 1), &["deleted", "No checkpoint was made"]);
    assert_eq!(says(&fx, &["checkpoint", "--against", "heads.json"], 1), "");
    assert_eq!(fx.text(fx.base.join("heads.json")), saved);
    assert_mentions(&says(&fx, &renew[..4], 0), &["Wrote 1 head to heads.json"]);
}

#[test]
fn a_version_1_checkpoint_opens_however_it_was_saved_and_a_damaged_one_is_refused() {
    let (fx, log) = (Fixture::new(), in_repository("audit/sample"));
    let sample = fx.text(in_repository("tests/samples/v1/checkpoint.json"));
    let verify = [
        "verify",
        "--strict",
        "--audit-dir",
        utf8(&log),
        "--against",
        "heads.json",
    ];
    let utf16 = format!("\u{feff}{sample}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        sample.clone().into_bytes(),
        format!("\u{feff}{}", sample.replace('\n', "\r\n")).into_bytes(),
        utf16,
    ] {
        fx.write(fx.base.join("heads.json"), saved);
        assert_eq!(says(&fx, &verify, 0), "OK: 7 records in 1 stream.\n");
    }
    let damaged = [
        (sample[..200].to_owned(), "not JSON"),
        ("{}".into(), "format"),
        (sample.replace(r#""version": 1"#, r#""version": 3"#), "version 3"),
        (sample.replace(r#""seq": 7"#, r#""seq": 3"#), "damaged"),
        (sample.replace(r#"sealed\":true"#, r#"sealed\":false"#), "signature"),
    ];
    for (text, cause) in damaged {
        fx.write(fx.base.join("heads.json"), text);
        assert_mentions(&cannot_answer(&fx, &verify), &["heads.json", cause]);
    }
    fx.endless_file("huge");
    assert_mentions(&cannot_answer(&fx, &["verify", "--against", "root/huge"]), &["256 MiB"]);
}
