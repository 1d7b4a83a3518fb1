//! Deletes the segments that `archive` would move, once a signed account of them is on disk.
//! This module touches only the audit folder and the archives that an operator names.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::archive::{compress, finished_segments, remove, sealed_streams, served_roots};
use super::checkpoint_file::Head;
use super::key::AuditKey;
use super::operator::OperatorRecorder;
use super::pruned::is_account;
use super::record::{OperatorAction, PrunedSegment, PrunedStream};
use super::segments::{Lines, Segment, Streams, digest_of_contents};
use super::verify::Report;
use crate::trusted::host;

/// Keeps an account, which is one record, to a few megabytes.
const MAX_STREAMS_IN_ACCOUNT: usize = 5000;

#[derive(Default, Serialize)]
pub(crate) struct PruneTotals {
    pub segments: u64,
    pub bytes: u64,
    pub files: Vec<String>,
    /// Segments that stay because their stream is unsealed and ends in them.
    pub open_segments: u64,
    /// Streams that stay because another gateway's key signed them.
    pub foreign_streams: u64,
}

/// The segments that are to be deleted.
pub(crate) struct Pruning {
    pub totals: PruneTotals,
    until: Timestamp,
    roots: BTreeSet<String>,
    accounts: Vec<PrunedStream>,
    files: Vec<PathBuf>,
}

impl Pruning {
    /// Selects each stream's oldest segments, as long as they end by `until`, and all that an interrupted run left.
    /// `report` is that of `streams`, which verified.
    pub(crate) fn plan(streams: &Streams, report: &Report, key: &AuditKey, until: Timestamp) -> io::Result<Self> {
        let mut plan = Self {
            totals: PruneTotals::default(),
            until,
            roots: served_roots(streams),
            accounts: Vec::new(),
            files: Vec::new(),
        };
        plan.add(&report.leftovers);
        let leftovers: HashSet<&PathBuf> = report.leftovers.iter().map(|segment| &segment.path).collect();
        let sealed = sealed_streams(&report.heads);
        for (name, segments) in streams.iter().filter(|(_, segments)| !is_account(segments)) {
            let at = segments.partition_point(|segment| leftovers.contains(&segment.path));
            let kept = segments.split_at(at).1;
            let is_sealed = sealed.contains(name);
            plan.totals.open_segments += u64::from(!is_sealed && !kept.is_empty());
            let due = finished_segments(kept, is_sealed, until)?;
            if due.is_empty() {
                continue;
            }
            match account_of(name, due, key)? {
                Some(account) => {
                    plan.accounts.push(account);
                    plan.add(due);
                }
                None => plan.totals.foreign_streams += 1,
            }
        }
        Ok(plan)
    }

    fn add(&mut self, segments: &[Segment]) {
        for segment in segments {
            self.totals.segments += 1;
            self.totals.bytes += segment.bytes;
            for path in segment.copies.iter().chain([&segment.path]) {
                self.totals.files.push(path.to_string_lossy().into_owned());
                self.files.push(path.clone());
            }
        }
    }

    /// Records the account, and only then deletes. Each of `archives` gets a copy, so that it still verifies alone.
    pub(crate) fn carry_out(&self, recorder: &OperatorRecorder, archives: &[PathBuf]) -> io::Result<()> {
        for streams in self.accounts.chunks(MAX_STREAMS_IN_ACCOUNT) {
            let name = recorder.write_stream(OperatorAction::Prune {
                until: self.until,
                segments: streams.iter().map(|stream| stream.segments.len() as u64).sum(),
                roots: self.roots.clone(),
                streams: streams.to_vec(),
            })?;
            for archive in archives {
                let copy = format!("{name}.gz");
                compress(&recorder.folder.join(&name), &host::folder(archive)?, &copy)?;
            }
        }
        self.files.iter().try_for_each(|path| remove(path))
    }
}

/// Returns `None` unless `segments` end in a signature by `key` or by a key that it replaced.
fn account_of(stream: &str, segments: &[Segment], key: &AuditKey) -> io::Result<Option<PrunedStream>> {
    let mut lines = Lines::new(segments.last().map_or(&[], std::slice::from_ref));
    let mut last = Vec::new();
    while let Some(line) = lines.next_line()? {
        line.bytes.clone_into(&mut last);
    }
    let checkpoint = String::from_utf8_lossy(&last).into_owned();
    let mut own_keys = key.public_keys().rev().map(hex::encode);
    let Some(public_key) = own_keys.find(|key| Head::at_checkpoint(stream, key, &checkpoint).is_some()) else {
        return Ok(None);
    };
    let describe = |segment: &Segment| {
        digest_of_contents(&segment.path).map(|sha256| PrunedSegment {
            segment: segment.number,
            sha256,
        })
    };
    Ok(Some(PrunedStream {
        stream: stream.into(),
        public_key,
        checkpoint,
        segments: segments.iter().map(describe).collect::<io::Result<_>>()?,
    }))
}
