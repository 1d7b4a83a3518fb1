//! Reads the signed accounts that `audit prune` leaves, to tell where each pruned stream resumes.
//! This module only reads.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::PathBuf;

use serde::Deserialize;

use super::chain::{Chain, Finding, is_damage};
use super::checkpoint_file::{ExpectedHead, Head};
use super::header::Header;
use super::record::{Operator, OperatorAction};
use super::rotation::KeyRing;
use super::segments::{Lines, ReadPosition, Segment, Streams, digest_of_contents};

/// Only the beginning of each stream is read, to find the accounts.
const PEEK_BYTES: usize = 8 << 10;

/// What all accounts say of one stream.
#[derive(Default)]
pub(super) struct PrunedPart {
    /// The digest of each deleted segment, by its number.
    digests: HashMap<u64, String>,
    /// Where each account's deletion ends, by the number of its last segment.
    ends: BTreeMap<u64, End>,
}

struct End {
    head: Head,
    account: PathBuf,
}

/// A stream's segments, divided at the end of what was pruned.
pub(super) struct Remains<'a> {
    /// The last record that is gone.
    pub head: Option<ExpectedHead<'a>>,
    /// Segments up to that record that still exist, as after an interrupted `prune`.
    pub leftovers: &'a [Segment],
    pub kept: &'a [Segment],
}

/// Whether a stream claims to be an account. One that cannot be read does not, and `verify` reports it.
pub(super) fn is_account(segments: &[Segment]) -> bool {
    #[derive(Deserialize)]
    struct Action<'a> {
        action: &'a str,
    }
    let [Segment { number: 1, .. }] = segments else {
        return false;
    };
    let mut lines = Lines::resume(segments, ReadPosition::default(), PEEK_BYTES);
    lines.next_line().is_ok()
        && lines.next_line().ok().flatten().is_some_and(|second| {
            Header::parse(second.bytes).is_some_and(|header| header.kind == "operator")
                && matches!(serde_json::from_slice(second.bytes), Ok(Action { action: "prune" }))
        })
}

/// The pruned part of each stream. An account counts only if its own stream verifies and is sealed.
pub(super) fn read_accounts(streams: &Streams, keys: &mut KeyRing) -> io::Result<BTreeMap<String, PrunedPart>> {
    let mut parts: BTreeMap<String, PrunedPart> = BTreeMap::new();
    for (name, segments) in streams.iter().filter(|(_, segments)| is_account(segments)) {
        let mut chain = Chain::new(name, keys, Vec::new(), 0);
        if chain.verify(segments, |_| {})?.is_some() || !chain.is_sealed() {
            continue;
        }
        let Ok(Operator {
            action: OperatorAction::Prune { streams: listed, .. },
            ..
        }) = serde_json::from_slice(&chain.operator_record)
        else {
            continue;
        };
        for pruned in listed {
            if let Some(last) = pruned.segments.last()
                && let Some(file) = segments.first()
                && let Some(head) = Head::at_checkpoint(&pruned.stream, &pruned.public_key, &pruned.checkpoint)
            {
                let part = parts.entry(pruned.stream).or_default();
                let account = file.path.clone();
                part.ends.insert(last.segment, End { head, account });
                part.digests
                    .extend(pruned.segments.into_iter().map(|gone| (gone.segment, gone.sha256)));
            }
        }
    }
    Ok(parts)
}

impl PrunedPart {
    /// An account is used only for segments that are missing, so a copy of the log that has them all is read in full.
    pub(super) fn divide<'a>(&'a self, segments: &'a [Segment]) -> Remains<'a> {
        let is_missing = |number: &&u64| segments.binary_search_by_key(*number, |found| found.number).is_err();
        let last_missing = self.digests.keys().filter(is_missing).max();
        let end = last_missing.and_then(|number| self.ends.range(*number..).next());
        let at = end.map_or(0, |(last, _)| segments.partition_point(|found| found.number <= *last));
        Remains {
            head: end.map(|(_, end)| ExpectedHead {
                head: &end.head,
                file: &end.account,
                is_archived: true,
            }),
            leftovers: segments.split_at(at).0,
            kept: segments.split_at(at).1,
        }
    }

    /// `show` lists the records of a leftover, so it must be the very file that was to be deleted.
    pub(super) fn altered_leftover(&self, leftovers: &[Segment]) -> io::Result<Option<Finding>> {
        for segment in leftovers {
            let digest = match digest_of_contents(&segment.path) {
                Err(error) if is_damage(&error) => None,
                found => Some(found?),
            };
            if digest.is_none_or(|digest| self.digests.get(&segment.number) != Some(&digest)) {
                return Ok(Some(Finding {
                    file: segment.path.display().to_string(),
                    line: 0,
                    seq: 0,
                    problem: "its segment was pruned, and this is not the file that was deleted".into(),
                }));
            }
        }
        Ok(None)
    }
}
