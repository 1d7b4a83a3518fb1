//! Fuzzes `audit verify`. The input replaces the sample log, with a form feed where a new segment
//! begins. Every record that `verify` accepts as signed must have the sample's own bytes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::audit::{Report, Trust, public_key, segments, verify};

const STREAM: &str = "20261225T194707Z-7569701a";
const SAMPLE_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/audit/sample");
const SAMPLE: &[u8] = include_bytes!("../../audit/sample/20261225T194707Z-7569701a-000001.jsonl");

fn check_in(folder: &Path, input: &[u8]) -> Report {
    let parts: Vec<&[u8]> = input.splitn(4, |byte| *byte == b'\x0c').collect();
    let file = |number| folder.join(format!("{STREAM}-{number:06}.jsonl"));
    for (number, part) in (1..).zip(&parts) {
        fs::write(file(number), part).unwrap();
    }
    let trust = Trust {
        keys: vec![public_key(SAMPLE_FOLDER.as_ref()).unwrap()],
        against: Vec::new(),
        archived: Vec::new(),
    };
    let report = verify(&segments::by_stream(folder).unwrap(), &trust, |_| {}).unwrap();
    for number in 1..=parts.len() {
        fs::remove_file(file(number)).unwrap();
    }

    let log = parts.concat();
    let signed = |log: &[u8]| {
        log.split_inclusive(|byte| *byte == b'\n')
            .take((report.records - report.unsigned) as usize)
            .collect::<Vec<_>>()
            .concat()
    };
    assert!(signed(&log) == signed(SAMPLE), "a changed record passed for signed");
    let is_clean = report.errors.is_empty() && report.warnings.is_empty();
    assert!(!is_clean || log == SAMPLE, "a changed log passed without a warning");
    assert!(is_clean || input != SAMPLE, "the sample did not pass");
    report
}

/// Checks one input.
pub fn check(input: &[u8]) {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(super::scratch);
    check_in(&FOLDER, input);
}

#[test]
fn the_sample_passes_and_an_edit_does_not() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(check_in(folder.path(), SAMPLE).records, 7);
    let edited = str::from_utf8(SAMPLE).unwrap().replace("notes.md", "other.md");
    assert_eq!(check_in(folder.path(), edited.as_bytes()).errors.len(), 1);
}
