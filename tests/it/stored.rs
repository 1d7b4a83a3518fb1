//! Each version of each stored format, which every later release must still open.
//!
//! The samples are frozen: a new format gets new samples beside them, and these are never edited.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use ed25519_dalek::{Signature, VerifyingKey};
use serde_json::{Value, json};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::http::{Remote, Way};
use crate::harness::{Fixture, Server, assert_mentions, in_repository, log, utf8};

fn sample(name: &str) -> String {
    fs::read_to_string(in_repository("tests/samples/v1").join(name)).unwrap()
}

fn sample_log() -> String {
    log::files_in(&in_repository("audit/sample"))
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect()
}

#[test]
fn a_version_1_log_verifies_under_strict() {
    let folder = in_repository("audit/sample");
    let key = folder.join("audit.pub");
    Fixture::new().assert_log_verifies(&["--strict", "--audit-dir", utf8(&folder), "--public-key", utf8(&key)]);
    log::assert_chained(&sample_log());
}

#[test]
fn a_version_1_log_fits_the_published_schema() {
    let mut shown = Vec::new();
    for line in sample_log().lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        log::SCHEMA
            .validate(&record)
            .unwrap_or_else(|error| panic!("{line}: {error}"));
        shown.push(["kind", "tool", "outcome"].map(|field| record[field].as_str().unwrap_or("").to_owned()));
    }
    let expected = [
        ["start", "", ""],
        ["call", "fs_read_full_text", "ok"],
        ["call", "fs_read_full_text", DENIED],
        ["intent", "fs_write_text", ""],
        ["call", "fs_write_text", "ok"],
        ["invalid", "", ""],
        ["checkpoint", "", ""],
    ];
    assert_eq!(shown, expected);
}

#[test]
fn a_version_1_key_pair_still_signs() {
    let fx = Fixture::new();
    for name in ["audit.key", "audit.pub"] {
        fx.set_mode(fx.write(fx.state.join(name), sample(name)), 0o600);
    }
    Server::start(&fx).close();
    fx.assert_log_verifies(&[
        "--strict",
        "--public-key",
        utf8(&in_repository("tests/samples/v1/audit.pub")),
    ]);

    // The signature is checked here too, as the schema describes it, in case writer and verifier drift together.
    let public = hex::decode(sample("audit.pub").split_whitespace().last().unwrap()).unwrap();
    let key = VerifyingKey::from_bytes(&public.try_into().unwrap()).unwrap();
    let text = log::text(&fx);
    let (signed, signature) = text.lines().last().unwrap().rsplit_once(r#","signature":""#).unwrap();
    let signature = hex::decode(signature.strip_suffix("\"}").unwrap()).unwrap();
    key.verify_strict(signed.as_bytes(), &Signature::from_slice(&signature).unwrap())
        .unwrap();
}

#[test]
fn a_version_1_mask_key_still_knows_its_masks() {
    let fx = Fixture::new();
    let key = fs::read(in_repository("tests/samples/v2/mask.key")).unwrap();
    fx.set_mode(fx.write(fx.state.join("mask.key"), key), 0o600);
    let call = write("f", "[secret:password:dc15fa23d9eec49a]");
    assert_eq!(Server::start(&fx).refused(call, INVALID).reason, "misplaced_mask");
}

#[test]
fn a_version_1_config_file_still_sets_up_the_server() {
    let fx = Fixture::with_files(&[("f", "text"), (".env", "secret")]);
    fx.write("big", "x".repeat(1 << 20));
    fx.policy(&sample("policy.cedar"));
    let config = fx.write(fx.base.join("config.json"), sample("config.json"));
    let mut server = Server::connect(fx.rootless(&["--config", &config]));
    assert_eq!(server.content(read("f")), "text");
    server.refused(read(".env"), DENIED);
    assert_mentions(&server.refused(read("big"), LIMIT).message, &["65536"]);
    server.close();

    let [file] = log::files_in(&fx.base.join("log")).try_into().unwrap();
    let records: Vec<Value> = fx
        .text(file)
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(records[0]["roots"], json!([fx.root]));
    assert_eq!(records[0]["policy_sources"][0]["text"], sample("policy.cedar"));
    assert_eq!(records[0]["policy"], log::digest_of_sources(&records[0]));
    let call = records.iter().find(|record| record["kind"] == "call").unwrap();
    assert_eq!(
        (&call["agent"], &call["groups"]),
        (&json!("builder"), &json!(["editors"]))
    );
}

#[test]
fn a_version_1_policy_still_decides_the_same() {
    let fx = Fixture::with_files(&[
        ("docs/a.md", "old"),
        ("docs/a.txt", "old"),
        ("b.md", "old"),
        (".env", "secret"),
    ]);
    let policy = fx.policy(&sample("policy.cedar"));
    let mut editor = Server::with_flags(&fx, &["--policy", &policy, "--group", "editors"]);
    editor.ok(write("docs/a.md", "new"));
    editor.refused(write("docs/a.txt", "new"), DENIED);
    editor.refused(write("b.md", "new"), DENIED);
    editor.refused(delete("docs/a.md"), APPROVAL);
    assert_mentions(
        &editor.refused(read(".env"), DENIED).message,
        &["no-env", "It holds credentials."],
    );

    let mut reader = Server::with_flags(&fx, &["--policy", &policy]);
    assert_eq!(reader.content(read("docs/a.md")), "new");
    reader.refused(write("docs/a.md", "newer"), DENIED);
}

#[test]
fn a_version_1_journal_note_is_still_acted_on() {
    const NOTE: &str = "5f0c2a9e7b3d4c18.9d41e6b07a2c8f35.v1.jsonl";
    // A copy over `docs` stopped between its two renames.
    let fx = Fixture::with_files(&[
        (".fsgate-stage-1c7e40d9a5b3f268/f", "new"),
        (".fsgate-stage-8b2f6d03c9e1a754/f", "old"),
    ]);
    fx.write(
        fx.state.join("journal").join(NOTE),
        sample(&format!("journal/{NOTE}")).replace("{root}", utf8(&fx.root)),
    );
    Server::start(&fx).close();
    assert_eq!(fx.names(), ["docs", "docs/f"]);
    assert_eq!(fx.text("docs/f"), "old");
    let [record] = log::of_kind(&fx, "recovery").try_into().unwrap();
    assert_eq!(
        (&record["id"], &record["outcome"]),
        (&json!("5f0c2a9e7b3d4c18"), &json!("undone"))
    );
}

#[test]
fn a_version_1_note_of_a_landing_is_still_acted_on() {
    const NOTE: &str = "b81d5e07c3a9f246.4e92c7a01f6b3d58.v1.jsonl";
    let before = [("deleted", "old"), ("written", "old")];
    let after = [("created", "new"), ("written", "new")];
    // The last line says that all has landed. Every swap has happened either way.
    for (lines, outcome, files, mode) in [(2, "undone", before, 0o755), (3, "finished", after, 0o750)] {
        let fx = Fixture::with_files(&after);
        let mut note: String = sample(&format!("journal/{NOTE}"))
            .split_inclusive('\n')
            .take(lines)
            .collect();
        for ((name, _), number) in after.iter().zip(1..) {
            fx.write(format!(".fsgate-stage-6a3f90c2d7e1b485-{number}"), "old");
            let file = fs::File::open(fx.path(name)).unwrap();
            file.set_modified(UNIX_EPOCH + Duration::new(1_700_000_000, 0)).unwrap();
            note = note.replace(
                &format!(r#""{{inode of {name}}}""#),
                &file.metadata().unwrap().ino().to_string(),
            );
        }
        fx.write(
            fx.state.join("journal").join(NOTE),
            note.replace("{root}", utf8(&fx.root)),
        );
        Server::connect(fx.wrapped(User::Root.wrapper(), &[])).close();
        assert_eq!((fx.tree(), fx.mode(".")), (Fixture::with_files(&files).tree(), mode));
        let [record] = log::of_kind(&fx, "recovery").try_into().unwrap();
        assert_eq!(
            (&record["id"], &record["outcome"]),
            (&json!("b81d5e07c3a9f246"), &json!(outcome))
        );
    }
}

#[test]
fn a_version_1_token_store_still_decides_who_gets_in() {
    let fx = Fixture::with_files(&[("docs/a.md", "old")]);
    fx.write(fx.state.join("tokens.json"), sample("tokens.json"));
    // Rewriting the store must keep what was there.
    fx.token("newcomer");
    let server = Remote::start(&fx, Way::Session, &["--policy", &fx.policy(&sample("policy.cedar"))]);
    let [builder, lapsed, dismissed] =
        ["1", "2", "3"].map(|digit| server.with(&format!("fsgate_{}", digit.repeat(64))));
    builder.connect().call(write("docs/a.md", "new")).ok();
    lapsed.knock().send().refused(401, "expired");
    dismissed.knock().send().refused(401, "revoked");
}

/// The root as the call in `tests/samples/v2/undo` left it, and that call's note.
fn after_the_sample_call() -> (Fixture, PathBuf, String) {
    let fx = Fixture::with_files(&[
        ("written", "new\n"),
        ("appended", "old appended\nnew\n"),
        ("created", "new\n"),
        ("renamed", "old moved\n"),
    ]);
    fx.names().iter().for_each(|name| fx.set_mode(name, 0o644));
    let note = in_repository("tests/samples/v2/undo/calls")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    let owner = format!(
        "[{},{}]",
        rustix::process::getuid().as_raw(),
        rustix::process::getgid().as_raw()
    );
    let text = fx
        .text(&note)
        .replace("{root}", utf8(&fx.root))
        .replace("{state}", utf8(&fx.state));
    (
        fx,
        note,
        text.replace(r#""owner":[0,0]"#, &format!(r#""owner":{owner}"#)),
    )
}

#[test]
fn a_call_in_the_undo_store_with_a_version_2_note_can_still_be_undone() {
    let (fx, note, text) = after_the_sample_call();
    fx.write(fx.state.join("undo/calls").join(note.file_name().unwrap()), text);
    for kept in in_repository("tests/samples/v2/undo/files")
        .read_dir()
        .unwrap()
        .map(Result::unwrap)
    {
        fx.write(
            fx.state.join("undo/files").join(kept.file_name()),
            fx.bytes(kept.path()),
        );
    }
    let output = fx.run(&["undo", "--yes", "--since", "2026-01-01"]);
    let before = Fixture::new();
    for name in ["written", "appended", "moved", "gone/f"] {
        before.write(name, format!("old {name}\n"));
    }
    before.link("gone/link", "f");
    assert_eq!(fx.tree(), before.tree(), "{output:?}");
}

#[test]
fn a_version_2_journal_note_is_still_acted_on() {
    let (fx, _, text) = after_the_sample_call();
    let staged = regex::Regex::new(r#"/gone","staged":"([^"]+)""#)
        .unwrap()
        .captures(&text)
        .unwrap()[1]
        .to_owned();
    fx.write(format!("{staged}/f"), "old gone/f\n");
    fx.write(fx.state.join("journal/sample.0.v2.jsonl"), text);
    Server::start(&fx).close();
    assert_eq!(fx.names(), ["appended", "created", "renamed", "written"]);
    assert_eq!(log::of_kind(&fx, "recovery")[0]["outcome"], "finished");
    assert!(
        fx.run(&["undo", "--yes", "--since", "2026-01-01", "--path", "gone"])
            .status
            .success()
    );
    assert_eq!(fx.text("gone/f"), "old gone/f\n");
}
