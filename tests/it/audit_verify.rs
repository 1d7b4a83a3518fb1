//! `fsgate audit verify`: tampering is named, exit 0 means that all is signed, and no answer is not a yes.

mod forgery;
mod seal;

use std::fs;
use std::path::PathBuf;
use std::process::Output;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, assert_mentions, log, sha256, utf8};

/// A server that has answered a read, a refused call and a write.
fn used_server(fx: &Fixture, flags: &[&str]) -> Server {
    fx.write("f", "old");
    fx.write(".env", "secret");
    let mut server = Server::with_flags(fx, flags);
    server.ok(read("f"));
    server.refused(read(".env"), DENIED);
    server.ok(write("f", "new"));
    server
}

/// A stream in one file, to tamper with. Record `seq` is `lines[seq - 1]`.
struct Stream {
    fx: Fixture,
    file: PathBuf,
    lines: Vec<String>,
}

impl Stream {
    fn sealed() -> Self {
        let fx = Fixture::new();
        used_server(&fx, &[]).close();
        Self::of(fx)
    }

    /// Killed once all was signed.
    fn killed() -> Self {
        let fx = Fixture::new();
        let server = used_server(&fx, &[]);
        wait_until(|| log::records(&fx).last().unwrap()["kind"] == "checkpoint");
        server.stop(Signal::KILL);
        Self::of(fx)
    }

    fn of(fx: Fixture) -> Self {
        let [file] = log::files(&fx).try_into().unwrap();
        let lines = fx.text(&file).lines().map(str::to_owned).collect();
        Self { fx, file, lines }
    }

    /// Stores the original lines as `edit` leaves them.
    fn tamper(&self, edit: impl FnOnce(&mut Vec<String>)) {
        let mut lines = self.lines.clone();
        edit(&mut lines);
        assert_ne!(lines, self.lines, "the edit changed nothing");
        self.fx.write(&self.file, lines.join("\n") + "\n");
    }

    fn refusal_index(&self) -> usize {
        self.lines.iter().position(|line| line.contains(DENIED)).unwrap()
    }

    /// Expects a failure that names record `seq`, with or without `--json`. Returns the problem.
    #[track_caller]
    fn first_bad_is(&self, seq: usize) -> String {
        let report = report(&self.fx, &[], 1);
        let [error] = report["errors"].as_array().unwrap().as_slice() else {
            panic!("{report}")
        };
        assert_eq!((&error["seq"], &error["line"]), (&json!(seq), &json!(seq)), "{report}");
        assert_eq!(error["file"], utf8(&self.file));
        let problem = error["problem"].as_str().unwrap();
        let named = format!("error: record {seq} ({}:{seq}): {problem}", self.file.display());
        assert_mentions(&says(&self.fx, &[], 1), &[&named, "FAILED"]);
        problem.to_owned()
    }
}

#[track_caller]
fn run(fx: &Fixture, flags: &[&str], exit: i32) -> Output {
    let output = fx.verify(flags);
    assert_eq!(output.status.code(), Some(exit), "{flags:?}: {output:?}");
    output
}

#[track_caller]
fn says(fx: &Fixture, flags: &[&str], exit: i32) -> String {
    String::from_utf8(run(fx, flags, exit).stdout).unwrap()
}

#[track_caller]
fn report(fx: &Fixture, flags: &[&str], exit: i32) -> Value {
    let report: Value = serde_json::from_str(&says(fx, &[flags, &["--json"]].concat(), exit)).unwrap();
    assert_eq!(report["ok"], exit == 0, "{report}");
    report
}

#[track_caller]
fn cannot_answer(fx: &Fixture, flags: &[&str]) -> String {
    let output = run(fx, flags, 2);
    assert!(output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Changes the first character of a text field to another digit, so the line is still valid JSON.
fn edit_byte(line: &mut String, field: &str) {
    let opening = format!("\"{field}\":\"");
    let at = line.find(&opening).unwrap() + opening.len();
    let other = if line[at..].starts_with('1') { "2" } else { "1" };
    line.replace_range(at..=at, other);
}

/// Renumbers and relinks every record, as anyone can who lacks only the key.
fn recompute_chain(lines: &mut [String]) {
    let mut prev = "0".repeat(64);
    for (line, seq) in lines.iter_mut().zip(1_u64..) {
        let mut record: Value = serde_json::from_str(line).unwrap();
        (record["seq"], record["prev"]) = (seq.into(), prev.into());
        *line = record.to_string();
        prev = sha256(line);
    }
}

#[test]
fn an_untouched_log_verifies_and_its_records_are_counted() {
    let Stream { fx, lines, .. } = Stream::sealed();
    assert_eq!(
        says(&fx, &["--strict"], 0),
        format!("OK: {} records in 1 stream.\n", lines.len())
    );
    let expected = json!({"ok": true, "streams": 1, "records": lines.len(), "unsigned": 0, "operator_signed": 0, "archived": 0, "pruned": 0, "errors": [], "warnings": []});
    assert_eq!(report(&fx, &["--strict"], 0), expected);
}

#[test]
fn an_edited_byte_is_traced_to_its_own_record() {
    let stream = Stream::sealed();
    for index in 0..stream.lines.len() {
        // Either edit breaks a link, but on different sides of the record.
        for field in ["time", "prev"] {
            stream.tamper(|lines| edit_byte(&mut lines[index], field));
            stream.first_bad_is(index + 1);
        }
    }
}

/// Most of a line is never parsed, so this tries the places that are and those that are not.
#[test]
fn an_edited_byte_is_found_wherever_it_is() {
    let stream = Stream::sealed();
    let (bytes, start) = (stream.fx.bytes(&stream.file), stream.lines[0].len());
    for at in (start..bytes.len()).step_by(37).chain(start..start + 20) {
        let mut edited = bytes.clone();
        edited[at] ^= 1;
        stream.fx.write(&stream.file, edited);
        run(&stream.fx, &["--strict"], 1);
    }
}

#[test]
fn an_edit_that_keeps_the_meaning_is_still_an_edit() {
    let stream = Stream::sealed();
    stream.tamper(|lines| lines[1].insert(1, ' '));
    stream.first_bad_is(2);

    stream.tamper(|lines| {
        let seal = lines.last_mut().unwrap();
        let signature = seal.rfind(':').unwrap();
        seal[signature..].make_ascii_uppercase();
    });
    assert_mentions(&stream.first_bad_is(stream.lines.len()), &["signature"]);

    stream.tamper(|lines| lines.iter_mut().for_each(|line| line.push('\r')));
    assert_mentions(&stream.first_bad_is(1), &["CRLF"]);

    stream.tamper(|lines| lines[0].insert(0, '\u{feff}'));
    assert_mentions(&stream.first_bad_is(1), &["byte order mark"]);
}

#[test]
fn a_removed_record_is_named() {
    let stream = Stream::sealed();
    for index in 0..stream.lines.len() - 1 {
        stream.tamper(|lines| drop(lines.remove(index)));
        assert_mentions(&stream.first_bad_is(index + 1), &["removed"]);
    }
}

#[test]
fn swapped_records_are_named_at_the_first() {
    let stream = Stream::sealed();
    for index in 0..stream.lines.len() - 1 {
        stream.tamper(|lines| lines.swap(index, index + 1));
        assert_mentions(&stream.first_bad_is(index + 1), &["reordered"]);
    }
}

#[test]
fn an_added_line_is_named() {
    let stream = Stream::sealed();
    for (added, problem) in [
        (stream.lines[1].as_str(), "added"),
        ("{}", "not an audit record"),
        ("", "not an audit record"),
    ] {
        stream.tamper(|lines| lines.insert(2, added.to_owned()));
        assert_mentions(&stream.first_bad_is(3), &[problem]);
    }
}

#[test]
fn a_recomputed_chain_fails_at_the_next_signature() {
    let stream = Stream::sealed();
    let refusal = stream.refusal_index();
    let edits: [fn(&mut Vec<String>, usize); 3] = [
        |lines, at| lines[at] = lines[at].replace(DENIED, "ok"),
        |lines, at| drop(lines.remove(at)),
        |lines, at| lines.insert(at, lines[at].clone()),
    ];
    for edit in edits {
        stream.tamper(|lines| {
            edit(lines, refusal);
            recompute_chain(lines);
        });
        log::assert_chained(&log::text(&stream.fx));
        let unsigned = log::records(&stream.fx)[refusal..]
            .iter()
            .position(|record| record["kind"] == "checkpoint");
        assert_mentions(&stream.first_bad_is(refusal + unsigned.unwrap() + 1), &["signature"]);
    }
}

#[test]
fn nothing_may_follow_the_seal() {
    let stream = Stream::sealed();
    stream.tamper(|lines| {
        lines.push(lines[1].clone());
        recompute_chain(lines);
    });
    assert_mentions(&stream.first_bad_is(stream.lines.len() + 1), &["sealed"]);

    // No crash can tear a line after the seal.
    stream.fx.write(&stream.file, stream.lines.join("\n") + "\n{\"v\":1");
    assert_mentions(&stream.first_bad_is(stream.lines.len() + 1), &["sealed"]);
}

#[test]
fn a_missing_segment_is_named_by_its_first_record() {
    let fx = Fixture::new();
    used_server(&fx, &["--audit-segment-bytes", "1024"]).close();
    let files = log::files(&fx);
    assert!(files.len() >= 3, "{files:?}");
    fx.assert_log_verifies(&["--strict"]);

    for (missing, next) in files.iter().zip(&files[1..]) {
        let text = fx.text(missing);
        let first: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
        fs::remove_file(missing).unwrap();
        let error = &report(&fx, &[], 1)["errors"][0];
        assert_eq!(
            (&error["seq"], &error["file"], &error["line"]),
            (&first["seq"], &json!(next), &json!(1))
        );
        fx.write(missing, text);
    }
}

#[test]
fn a_stream_signed_by_a_foreign_key_fails_until_that_key_is_named() {
    let (ours, theirs) = (Stream::sealed(), Stream::sealed());
    let planted = ours.file.with_file_name(theirs.file.file_name().unwrap());
    fs::copy(&theirs.file, &planted).unwrap();
    let keys = [&ours, &theirs].map(|stream| stream.fx.state.join("audit.pub"));
    let [our_key, their_key] = keys.each_ref().map(|key| ["--public-key", utf8(key)]);

    // A named key stands instead of the state folder's, not beside it.
    for (flags, untrusted) in [(&[][..], &planted), (&their_key[..], &ours.file)] {
        let report = report(&ours.fx, flags, 1);
        let [error] = report["errors"].as_array().unwrap().as_slice() else {
            panic!("{report}")
        };
        assert_eq!((&error["seq"], &error["file"]), (&json!(1), &json!(untrusted)));
        assert_mentions(&error.to_string(), &["not trusted", "--public-key"]);
    }
    assert_eq!(report(&ours.fx, &[our_key, their_key].concat(), 0)["streams"], 2);
}

#[test]
fn a_stream_that_only_claims_the_trusted_key_fails_at_its_signature() {
    let (ours, forged) = (Stream::sealed(), Stream::sealed());
    let [our_key, their_key] = [&ours, &forged].map(|stream| log::records(&stream.fx)[0]["public_key"].to_string());
    fs::copy(ours.fx.state.join("audit.pub"), forged.fx.state.join("audit.pub")).unwrap();
    forged.tamper(|lines| {
        lines[0] = lines[0].replace(&their_key, &our_key);
        recompute_chain(lines);
    });
    let checkpoint = log::of_kind(&forged.fx, "checkpoint")[0]["seq"].as_u64().unwrap();
    assert_mentions(&forged.first_bad_is(checkpoint.try_into().unwrap()), &["signature"]);
}

#[test]
fn a_copy_of_the_log_verifies_with_the_public_key_alone() {
    let (stream, auditor) = (Stream::sealed(), Fixture::new());
    let key = auditor.write(
        auditor.outside.join("server.pub"),
        stream.fx.bytes(stream.fx.state.join("audit.pub")),
    );
    fs::copy(&stream.file, auditor.outside.join(stream.file.file_name().unwrap())).unwrap();
    auditor.assert_log_verifies(&["--strict", "--audit-dir", utf8(&auditor.outside), "--public-key", &key]);
    assert!(!auditor.state.exists(), "verifying must not create state");
}

#[test]
fn a_signed_stream_without_its_seal_fails_only_under_strict() {
    let fx = Stream::killed().fx;
    assert_mentions(&says(&fx, &[], 0), &["warning: record", "unsealed", "OK"]);
    assert_mentions(&says(&fx, &["--strict"], 1), &["unsealed", "FAILED under --strict"]);
    assert_eq!(report(&fx, &["--strict"], 1)["errors"], json!([]));
}

#[test]
fn a_log_that_is_stripped_of_its_signatures_and_rechained_fails() {
    let stream = Stream::sealed();
    stream.tamper(|lines| {
        lines.retain(|line| !line.contains(r#""kind":"checkpoint""#));
        lines
            .iter_mut()
            .for_each(|line| *line = line.replace("root/.env", "root/other"));
        recompute_chain(lines);
    });
    log::assert_chained(&log::text(&stream.fx));
    assert_mentions(&says(&stream.fx, &[], 1), &["unsigned", "forged", "fsgate audit seal"]);
}

#[test]
fn the_start_and_each_change_are_signed_at_once_and_any_other_record_soon() {
    let fx = Fixture::new();
    let mut server = used_server(&fx, &[]);
    let kinds: Vec<Value> = log::records(&fx).iter().map(|record| record["kind"].clone()).collect();
    for kind in ["start", "intent"] {
        assert_eq!(
            kinds[kinds.iter().position(|found| found == kind).unwrap() + 1],
            "checkpoint"
        );
    }
    server.ok(read("f"));
    wait_until(|| log::records(&fx).last().unwrap()["kind"] == "checkpoint");
}

#[test]
fn verify_passes_beside_a_busy_server() {
    let fx = Fixture::new();
    let mut server = used_server(&fx, &["--audit-segment-bytes", "100000"]);
    std::thread::scope(|scope| {
        let cron = scope.spawn(|| (0..5).for_each(|_| assert_eq!(report(&fx, &[], 0)["errors"], json!([]))));
        while !cron.is_finished() {
            server.ok(read("f"));
        }
    });
}

#[test]
fn an_edit_in_an_unsealed_stream_is_still_an_error() {
    let stream = Stream::killed();
    let refusal = stream.refusal_index();
    stream.tamper(|lines| lines[refusal] = lines[refusal].replace(DENIED, "ok"));
    stream.first_bad_is(refusal + 1);
}

#[test]
fn without_a_log_there_is_no_answer() {
    let Stream { fx, file, .. } = Stream::sealed();
    let folder = file.parent().unwrap();
    fs::remove_file(&file).unwrap();
    assert_mentions(&cannot_answer(&fx, &[]), &[utf8(folder), "--audit-dir"]);
    fs::remove_dir(folder).unwrap();
    assert_mentions(&cannot_answer(&fx, &[]), &[utf8(folder), "--audit-dir"]);
}

#[test]
fn without_a_public_key_there_is_no_answer() {
    let fx = Stream::sealed().fx;
    let secret = fx.state.join("audit.key");
    assert_mentions(
        &cannot_answer(&fx, &["--public-key", utf8(&secret)]),
        &["audit.key", "public key"],
    );
    fs::remove_file(fx.state.join("audit.pub")).unwrap();
    assert_mentions(&cannot_answer(&fx, &[]), &["audit.pub", "--public-key"]);
}
