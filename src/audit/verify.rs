//! Checks every stream of a log, and that it still holds what checkpoint files say it held.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use ed25519_dalek::VerifyingKey;
use serde::Serialize;

use super::chain::{Chain, is_damage};
use super::heads::{Checkpoint, Head, Known};
use super::operator::DeadStream;
use super::segments::{Contents, Segment, Streams};
use crate::base::digest::sha256_of;

/// What a log is held against.
pub(crate) struct Trust {
    /// Only signatures by one of these count.
    pub keys: Vec<VerifyingKey>,
    /// The log must reach each head in these.
    pub against: Vec<Checkpoint>,
    /// These stand in for archived segments that are not at hand.
    pub archived: Vec<Checkpoint>,
}

#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub streams: u64,
    pub records: u64,
    /// Those after a stream's last checkpoint, which anyone could have written.
    pub unsigned: u64,
    /// Those that an operator signed as they were found after a crash.
    pub operator_signed: u64,
    /// Further records, which were not read: a checkpoint file stood in for them.
    pub archived: u64,
    /// The first bad record of each stream that has one.
    pub errors: Vec<Finding>,
    /// What a running server also leaves, or a crash that cost no signature.
    pub warnings: Vec<Finding>,
    /// Where each good stream ends.
    #[serde(skip)]
    pub heads: Vec<Head>,
    /// Those that lack nothing but a seal. One with an unsigned tail is among the errors too.
    #[serde(skip)]
    pub dead: Vec<DeadStream>,
}

#[derive(Serialize)]
pub(crate) struct Finding {
    /// The stream's name, if none of its files is left.
    pub file: String,
    /// 0 if no line is to blame.
    pub line: u64,
    pub seq: u64,
    pub problem: String,
}

/// `progress` is told how many bytes have been read.
pub(crate) fn verify(streams: &Streams, trust: &Trust, progress: impl Fn(u64)) -> io::Result<Report> {
    let mut expected: BTreeMap<&str, Vec<Known>> = streams.keys().map(|name| (name.as_str(), Vec::new())).collect();
    for (checkpoints, stands_in) in [(&trust.against, false), (&trust.archived, true)] {
        for Checkpoint { file, heads, .. } in checkpoints {
            for head in heads {
                expected
                    .entry(&head.stream)
                    .or_default()
                    .push(Known { head, file, stands_in });
            }
        }
    }
    let mut report = Report::default();
    let mut done = 0;
    for (name, known) in expected {
        let segments = streams.get(name).map_or(&[][..], Vec::as_slice);
        let mut chain = Chain::new(name, &trust.keys, known);
        let mut error = chain.follow(segments, |read| progress(done + read))?;
        if (error.is_none() || chain.dead.is_some())
            && let Some(copy) = differing_copy(segments)?
        {
            error = Some(copy);
            chain.dead = None;
        }
        report.dead.extend(chain.dead.take());
        done += segments.iter().map(|segment| segment.bytes).sum::<u64>();
        progress(done);
        report.streams += 1;
        report.records += chain.records_read();
        report.unsigned += chain.unsigned();
        report.archived = report.archived.saturating_add(chain.archived);
        if let Some(error) = error {
            report.errors.push(error);
        } else {
            report.operator_signed += chain.operator_signed;
            report.warnings.append(&mut chain.warnings);
            report.heads.extend(chain.into_head());
        }
    }
    Ok(report)
}

/// A second file for a segment must not pass for verified unless it is the same.
fn differing_copy(segments: &[Segment]) -> io::Result<Option<Finding>> {
    for Segment { path, copies, .. } in segments {
        for copy in copies {
            if !have_same_contents(path, copy)? {
                let problem = format!(
                    "it differs from {}, which verified; remove the one that is wrong",
                    path.display()
                );
                return Ok(Some(Finding {
                    file: copy.display().to_string(),
                    line: 0,
                    seq: 0,
                    problem,
                }));
            }
        }
    }
    Ok(None)
}

pub(super) fn have_same_contents(original: &Path, copy: &Path) -> io::Result<bool> {
    let digest = |path| sha256_of(Contents::of(path, 0)?);
    match digest(copy) {
        Err(error) if is_damage(&error) => Ok(false),
        found => Ok(found? == digest(original)?),
    }
}
