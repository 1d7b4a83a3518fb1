//! Whatever is done to a log without the key, plain `verify` fails, unless only signed tails or streams are gone.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use ed25519_dalek::{Signer, SigningKey};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

use super::used_server;
use crate::harness::{Fixture, log, sha256};

/// Each stream's segments, each with its bytes.
type Log = BTreeMap<String, Vec<(PathBuf, Vec<u8>)>>;

#[derive(Clone, Copy, Debug)]
enum Edit {
    FlipBit(u8),
    InsertByte(u8),
    /// Here, with all later segments.
    Cut,
    CutAtLine,
    RemoveLine,
    RepeatLine,
    SwapLines,
    Reword,
    AppendRecord,
    RemoveSegment,
    RemoveStream,
}

/// What the forger does to hide the edits.
#[derive(Clone, Copy, Debug)]
enum Cover {
    Nothing,
    Rechain,
    DropSignatures,
    /// Those that no longer fit.
    DropBrokenSignatures,
    SignWithOwnKey,
}

fn edits() -> impl Strategy<Value = Edit> {
    use Edit::*;
    let plain = [
        Cut,
        CutAtLine,
        RemoveLine,
        RepeatLine,
        SwapLines,
        Reword,
        AppendRecord,
        RemoveSegment,
        RemoveStream,
    ];
    prop_oneof![
        1 => (0..8_u8).prop_map(FlipBit),
        1 => any::<u8>().prop_map(InsertByte),
        9 => prop::sample::select(plain.to_vec()),
    ]
}

fn covers() -> impl Strategy<Value = Cover> {
    use Cover::*;
    prop::sample::select(vec![
        Nothing,
        Rechain,
        DropSignatures,
        DropBrokenSignatures,
        SignWithOwnKey,
    ])
}

/// A sealed stream in several files, an operator's, and one with a torn line that the operator sealed.
fn genuine(fx: &Fixture) -> Log {
    used_server(fx, &[]).kill();
    let [file] = log::files(fx).try_into().unwrap();
    let bytes = fx.bytes(&file);
    fx.write(&file, &bytes[..bytes.len() - 20]);
    assert!(fx.run(&["audit", "seal"]).status.success());
    used_server(fx, &["--audit-segment-bytes", "2048"]).close();
    fx.token("alice");
    let mut log = Log::new();
    for file in log::files(fx) {
        let stream = file.to_str().unwrap().rsplit_once('-').unwrap().0.to_owned();
        log.entry(stream).or_default().push((file.clone(), fx.bytes(file)));
    }
    log
}

fn lines_of(bytes: &[u8]) -> Vec<Vec<u8>> {
    bytes.split_inclusive(|byte| *byte == b'\n').map(Vec::from).collect()
}

fn apply(edit: Edit, segments: &mut Vec<(PathBuf, Vec<u8>)>, which: Index, place: Index) {
    segments.retain(|(_, bytes)| !bytes.is_empty());
    if segments.is_empty() {
        return;
    }
    let number = which.index(segments.len());
    let bytes = &mut segments[number].1;
    let (mut lines, at) = (lines_of(bytes), place.index(bytes.len()));
    let (line, last) = (place.index(lines.len()), lines.len() - 1);
    let whole = lines.clone();
    match edit {
        Edit::FlipBit(bit) => bytes[at] ^= 1 << bit,
        Edit::InsertByte(byte) => bytes.insert(at, byte),
        Edit::Cut => bytes.truncate(at),
        Edit::CutAtLine => lines.truncate(line),
        Edit::RemoveLine => drop(lines.remove(line)),
        Edit::RepeatLine => lines.insert(line, lines[line].clone()),
        Edit::SwapLines => lines.swap(line, last),
        Edit::Reword => {
            lines[line] = String::from_utf8_lossy(&lines[line])
                .replacen(r#""time":"2"#, r#""time":"1"#, 1)
                .into()
        }
        Edit::AppendRecord => lines.push(lines[line].clone()),
        Edit::RemoveSegment => return drop(segments.remove(number)),
        Edit::RemoveStream => return segments.clear(),
    }
    if lines != whole {
        *bytes = lines.concat();
    }
    if matches!(edit, Edit::Cut | Edit::CutAtLine) {
        segments.truncate(number + 1);
    }
}

fn cover_up(cover: Cover, segments: &mut [(PathBuf, Vec<u8>)]) {
    let (mut seq, mut prev) = (1_u64, "0".repeat(64));
    for (_, bytes) in segments {
        let mut covered = Vec::new();
        for line in lines_of(bytes) {
            let Some(mut record) = serde_json::from_slice::<Value>(&line).ok().filter(Value::is_object) else {
                covered.extend(line);
                continue;
            };
            let is_broken = record["seq"] != seq || record["prev"] != prev;
            (record["seq"], record["prev"]) = (seq.into(), prev.clone().into());
            match (cover, record["kind"] == "checkpoint") {
                (Cover::Nothing, _) => return,
                (Cover::DropSignatures, true) => continue,
                (Cover::DropBrokenSignatures, true) if is_broken => continue,
                (Cover::SignWithOwnKey, true) if is_broken => {
                    let text = record.to_string();
                    let signed = text.split(r#","signature":"#).next().unwrap();
                    let signature = SigningKey::from_bytes(&[7; 32]).sign(signed.as_bytes());
                    record["signature"] = hex::encode(signature.to_bytes()).into();
                }
                _ => {}
            }
            (seq, prev) = (seq + 1, sha256(record.to_string()));
            covered.extend(format!("{record}\n").bytes());
        }
        *bytes = covered;
    }
}

/// Whether `forged` is nothing, or the start of `genuine` up to one of its signatures.
fn is_signed_prefix(forged: &[(PathBuf, Vec<u8>)], genuine: &[(PathBuf, Vec<u8>)]) -> bool {
    let [forged, genuine] = [forged, genuine].map(|segments| {
        segments
            .iter()
            .flat_map(|(_, bytes)| lines_of(bytes))
            .collect::<Vec<_>>()
    });
    let is_signature =
        |line: &Vec<u8>| line.ends_with(b"\n") && String::from_utf8_lossy(line).contains(r#""signature":"#);
    genuine.starts_with(&forged) && forged.last().is_none_or(is_signature)
}

#[test]
fn no_forgery_verifies() {
    let fx = Fixture::new();
    let genuine = genuine(&fx);
    fx.assert_log_verifies(&["--strict"]);
    let config = Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let forgeries = (
        any::<Index>(),
        prop::collection::vec((edits(), any::<Index>(), any::<Index>()), 1..3),
        covers(),
    );
    let outcome = TestRunner::new(config).run(&forgeries, |(stream, edits, cover)| {
        let mut forged = genuine.clone();
        let (name, segments) = forged.iter_mut().nth(stream.index(genuine.len())).unwrap();
        edits
            .into_iter()
            .for_each(|(edit, which, place)| apply(edit, segments, which, place));
        cover_up(cover, segments);
        segments.retain(|(_, bytes)| !bytes.is_empty());
        let expected = i32::from(!is_signed_prefix(segments, &genuine[name]));

        log::files(&fx)
            .into_iter()
            .for_each(|file| fs::remove_file(file).unwrap());
        forged
            .values()
            .flatten()
            .for_each(|(file, bytes)| drop(fx.write(file, bytes)));
        let output = fx.verify(&[]);
        prop_assert_eq!(output.status.code(), Some(expected), "{:?}", output);
        Ok(())
    });
    outcome.unwrap();
}
