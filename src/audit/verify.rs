//! Verifies every stream of a log, and that each still holds what checkpoint files say it held.
//! This module only reads.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use ed25519_dalek::VerifyingKey;
use serde::Serialize;

use super::chain::{Chain, DeadStream, Finding, is_damage};
use super::checkpoint_file::{Checkpoint, ExpectedHead, Head};
use super::pruned::{PrunedPart, read_accounts};
use super::rotation::{KeyRing, Rotation};
use super::segments::{Segment, Streams, digest_of_contents};

/// The keys and checkpoint files that a log is verified against.
pub(crate) struct Trust {
    /// Only signatures by one of these count, or by a key that follows from one by rotations.
    pub keys: Vec<VerifyingKey>,
    /// The log must reach each head in these.
    pub against: Vec<Checkpoint>,
    /// These replace archived segments that are not available.
    pub archived: Vec<Checkpoint>,
}

#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub streams: u64,
    pub records: u64,
    /// Records after a stream's last checkpoint, which anyone could have written.
    pub unsigned: u64,
    /// Records that an operator signed as they were found after a crash.
    pub operator_signed: u64,
    /// Records that were not read, because a checkpoint file replaced them.
    pub archived: u64,
    /// Records that were deleted, with a signed account.
    pub pruned: u64,
    /// The first bad record of each stream that has one.
    pub errors: Vec<Finding>,
    /// Findings that a running server also causes, or a crash that left no record unsigned.
    pub warnings: Vec<Finding>,
    /// Where each good stream ends.
    #[serde(skip)]
    pub heads: Vec<Head>,
    /// Streams that lack only a seal. One that ends in unsigned records is among the errors too.
    #[serde(skip)]
    pub dead: Vec<DeadStream>,
    /// The rotations that lead on from the trusted keys.
    #[serde(skip)]
    pub rotations: Vec<Rotation>,
    /// Segments that are accounted for as deleted, and still exist.
    #[serde(skip)]
    pub leftovers: Vec<Segment>,
}

/// `progress` is told how many bytes have been read.
pub(crate) fn verify(streams: &Streams, trust: &Trust, progress: impl Fn(u64)) -> io::Result<Report> {
    let mut keys = KeyRing::new(&trust.keys);
    for checkpoint in trust.against.iter().chain(&trust.archived) {
        keys.learn(&checkpoint.rotations);
    }
    let pruned = read_accounts(streams, &mut keys)?;
    let mut expected: BTreeMap<&str, Vec<ExpectedHead>> = streams
        .keys()
        .chain(pruned.keys())
        .map(|name| (name.as_str(), Vec::new()))
        .collect();
    for (checkpoints, is_archived) in [(&trust.against, false), (&trust.archived, true)] {
        for Checkpoint { file, heads, .. } in checkpoints {
            for head in heads {
                expected.entry(&head.stream).or_default().push(ExpectedHead {
                    head,
                    file,
                    is_archived,
                });
            }
        }
    }
    let mut report = Report::default();
    let nothing_pruned = PrunedPart::default();
    let mut done = 0;
    for (name, mut heads_to_reach) in expected {
        let segments = streams.get(name).map_or(&[][..], Vec::as_slice);
        let part = pruned.get(name).unwrap_or(&nothing_pruned);
        let remains = part.divide(segments);
        heads_to_reach.extend(remains.head);
        let pruned_through = remains.head.map_or(0, |last| last.head.seq);
        let mut chain = Chain::new(name, &mut keys, heads_to_reach, pruned_through);
        let mut error = chain.verify(remains.kept, |read| progress(done + read))?;
        if (error.is_none() || chain.dead.is_some())
            && let Some(wrong_file) = differing_copy(segments)?.or(part.altered_leftover(remains.leftovers)?)
        {
            error = Some(wrong_file);
            chain.dead = None;
        }
        report.dead.extend(chain.dead.take());
        done += segments.iter().map(|segment| segment.bytes).sum::<u64>();
        progress(done);
        report.records += chain.records_read();
        report.unsigned += chain.unsigned();
        report.archived = report.archived.saturating_add(chain.records_archived());
        report.pruned = report.pruned.saturating_add(chain.records_pruned());
        report.leftovers.extend_from_slice(remains.leftovers);
        if error.is_none() && chain.is_gone() {
            continue;
        }
        report.streams += 1;
        if let Some(error) = error {
            report.errors.push(error);
        } else {
            report.operator_signed += chain.operator_signed;
            report.warnings.append(&mut chain.warnings);
            report.heads.extend(chain.into_head());
        }
    }
    report.warnings.extend(keys.forked_keys().map(|key| Finding {
        file: format!("key {key}"),
        line: 0,
        seq: 0,
        problem: "it signed more than one successor: it was stolen, copied or restored from a backup".into(),
    }));
    report.rotations = keys.rotations;
    Ok(report)
}

/// Only one file of each segment is verified, so any other file of that segment must have the same contents.
fn differing_copy(segments: &[Segment]) -> io::Result<Option<Finding>> {
    for Segment { path, copies, .. } in segments {
        for copy in copies {
            if !have_same_contents(path, copy)? {
                return Ok(Some(Finding {
                    file: copy.display().to_string(),
                    line: 0,
                    seq: 0,
                    problem: format!(
                        "it differs from {}, which verified; remove the one that is wrong",
                        path.display()
                    ),
                }));
            }
        }
    }
    Ok(None)
}

pub(super) fn have_same_contents(original: &Path, copy: &Path) -> io::Result<bool> {
    match digest_of_contents(copy) {
        Err(error) if is_damage(&error) => Ok(false),
        found => Ok(found? == digest_of_contents(original)?),
    }
}
