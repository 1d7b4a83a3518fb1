//! `fsgate audit seal`: after a crash, the operator signs what was found.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::{Stream, edit_byte, report, says, used_server};
use crate::harness::call::*;
use crate::harness::{Fixture, assert_mentions, log, utf8};

/// As a kill leaves it that comes before the last record is signed, `torn` bytes into the signature's line.
fn crashed(torn: usize) -> Stream {
    let stream = Stream::killed();
    let (signature, records) = stream.lines.split_last().unwrap();
    stream
        .fx
        .write(&stream.file, format!("{}\n{}", records.join("\n"), &signature[..torn]));
    stream
}

#[test]
fn an_unsigned_tail_fails_until_the_operator_signs_it() {
    for torn in [0, 40] {
        let Stream { fx, file, .. } = crashed(torn);
        assert_mentions(&says(&fx, &[], 1), &["unsigned", "fsgate audit seal"]);
        let found = fx.bytes(&file);
        let (code, result) = fx.run_for_json(&["audit", "seal", "--json"]);
        assert_eq!((code, &result["sealed"][0]["unsigned"]), (0, &json!(1)), "{result}");
        assert_eq!(fx.bytes(&file), found);
        assert_mentions(&says(&fx, &["--strict"], 0), &["An operator signed 1"]);
        let [act] = log::of_kind(&fx, "operator").try_into().unwrap();
        assert_eq!((&act["action"], &act["unsigned"]), (&json!("seal"), &json!(1)));
        log::assert_fits_schema(&fx);
        assert_mentions(
            &String::from_utf8(fx.run(&["audit", "show"]).stdout).unwrap(),
            &["fs_write_text", "sealed"],
        );
        assert!(fx.run(&["audit", "show"]).status.success());
        assert!(fx.run(&["policy", "replay"]).status.success());
        assert_eq!(fx.run_for_json(&["audit", "seal", "--json"]).1["sealed"], json!([]));

        // What was found is now as fixed as the rest.
        for changed in [&found[..found.len() - 1], &[&found[..], b"x"].concat()] {
            fx.write(&file, changed);
            report(&fx, &[], 1);
        }
    }
}

#[test]
fn every_dead_stream_is_sealed_and_no_live_one() {
    let fx = crashed(0).fx;
    used_server(&fx, &[]).kill();
    let mut live = used_server(&fx, &[]);
    let (code, result) = fx.run_for_json(&["audit", "seal", "--json"]);
    assert_eq!((code, result["sealed"].as_array().unwrap().len()), (0, 2), "{result}");
    live.ok(read("f"));
    live.close();
    assert_eq!(report(&fx, &["--strict"], 0)["streams"], 3);
}

#[test]
fn a_stream_that_was_edited_is_not_sealed() {
    let stream = Stream::killed();
    stream.tamper(|lines| edit_byte(&mut lines[stream.refusal_index()], "time"));
    let (code, result) = stream.fx.run_for_json(&["audit", "seal", "--json"]);
    assert_eq!((code, &result["sealed"]), (1, &json!([])));
    assert_eq!(log::files(&stream.fx), [stream.file]);
}

#[test]
fn sealing_needs_the_servers_key() {
    let (stream, auditor) = (crashed(0), Fixture::new());
    let (folder, key) = (stream.fx.state.join("audit"), stream.fx.state.join("audit.pub"));
    let output = auditor.run(&[
        "audit",
        "seal",
        "--audit-dir",
        utf8(&folder),
        "--public-key",
        utf8(&key),
    ]);
    assert_eq!(output.status.code(), Some(2));
    assert_mentions(
        &String::from_utf8(output.stderr).unwrap(),
        &["no signing key", "--state-dir"],
    );
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
}

#[test]
fn at_a_terminal_it_asks_first() {
    let fx = crashed(0).fx;
    let on_a_terminal = ["python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])"];
    for (typed, exit) in [("n\n", 1), ("y\n", 0)] {
        let mut command = fx.binary(&on_a_terminal);
        command.args(["audit", "seal", "--state-dir", utf8(&fx.state)]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
        let shown = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert_mentions(&shown, &["1 unsigned record", "[y/N]"]);
        report(&fx, &[], exit);
    }
}
