//! Reads the audit log as an outsider would, with nothing but JSON and SHA-256.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jsonschema::Validator;
use serde_json::Value;

use super::{Fixture, sha256};

/// The `*.jsonl` files in `dir`, by stream and then by segment.
pub fn files_in(dir: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|suffix| suffix == "jsonl"))
        .collect();
    files.sort();
    files
}

pub fn files(fixture: &Fixture) -> Vec<PathBuf> {
    files_in(&fixture.state.join("audit"))
}

pub fn text(fixture: &Fixture) -> String {
    files(fixture).iter().map(|file| fixture.text(file)).collect()
}

/// A last line without its newline is no record: its server is writing it, or was killed in the write.
pub fn records_in(file: &Path) -> Vec<Value> {
    let bytes = fs::read(file).unwrap();
    let lines = bytes
        .split_inclusive(|byte| *byte == b'\n')
        .filter(|line| line.ends_with(b"\n"));
    lines.map(|line| serde_json::from_slice(line).unwrap()).collect()
}

pub fn records(fixture: &Fixture) -> Vec<Value> {
    files(fixture).iter().flat_map(|file| records_in(file)).collect()
}

pub fn of_kind(fixture: &Fixture, kind: &str) -> Vec<Value> {
    records(fixture)
        .into_iter()
        .filter(|record| record["kind"] == kind)
        .collect()
}

/// Checks that `stream`, the text of one whole stream, is numbered and chained from its start.
#[track_caller]
pub fn assert_chained(stream: &str) {
    assert!(stream.ends_with('\n'), "the last line is torn");
    let mut prev = "0".repeat(64);
    for (line, seq) in stream.lines().zip(1_u64..) {
        let record: Value = serde_json::from_str(line).unwrap();
        assert_eq!(record["seq"], seq, "{line}");
        assert_eq!(record["prev"], prev, "{line}");
        prev = sha256(line);
    }
}

/// The published schema of a record.
pub static SCHEMA: LazyLock<Validator> = LazyLock::new(|| {
    let schema: Value = serde_json::from_str(include_str!("../../../audit/record.schema.json")).unwrap();
    jsonschema::draft202012::new(&schema).unwrap()
});

#[track_caller]
pub fn assert_fits_schema(fixture: &Fixture) {
    for record in records(fixture) {
        SCHEMA
            .validate(&record)
            .unwrap_or_else(|error| panic!("{record}: {error}"));
    }
}

/// The digest that a `start` or `reload` record must have: that of its policy's texts, one after the other.
pub fn digest_of_sources(record: &Value) -> String {
    let texts = record["policy_sources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|source| source["text"].as_str().unwrap());
    super::sha256(texts.collect::<Vec<_>>().join("\n"))
}
