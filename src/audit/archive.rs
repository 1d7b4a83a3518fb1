//! Moves the segments that no server will write again to another folder, gzipped.
//! This module touches only the audit folder and the archive that an operator names.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::Serialize;

use super::checkpoint_file::Head;
use super::event::Event;
use super::header::Header;
use super::pruned;
use super::record::Record;
use super::segments::{Contents, Lines, Segment, Streams, is_gzip, segment_name};
use super::verify::have_same_contents;
use crate::base::digest::copy_stream;
use crate::platform::{self, Dir};
use crate::trusted::host;

#[derive(Default, Serialize)]
pub(crate) struct Moved {
    pub segments: u64,
    pub bytes: u64,
    pub compressed_bytes: u64,
    /// Segments that stay because their stream is unsealed and ends in them.
    pub open_segments: u64,
}

/// The segments that are to be moved.
pub(crate) struct Archiving<'a> {
    to: &'a Path,
    /// A handle on `to`.
    folder: Dir,
    due: Vec<DueSegment<'a>>,
    open_segments: u64,
}

struct DueSegment<'a> {
    segment: &'a Segment,
    file_name: String,
    /// The files to delete afterwards: all of the segment's but one that is already in the archive.
    originals: Vec<&'a PathBuf>,
}

impl<'a> Archiving<'a> {
    /// Selects each stream's oldest segments, as long as they end by `until`. `heads` are those of the verified log.
    pub(crate) fn plan(live: &'a Streams, heads: &[Head], to: &'a Path, until: Timestamp) -> io::Result<Self> {
        let sealed = sealed_streams(heads);
        let mut plan = Self {
            to,
            folder: host::private_folder(to)?,
            due: Vec::new(),
            open_segments: 0,
        };
        for (name, segments) in live {
            let is_sealed = sealed.contains(name);
            // Both folders need the account of a `prune` to verify alone, so it is copied, whatever its age.
            let is_account = pruned::is_account(segments);
            let until = if is_account { Timestamp::MAX } else { until };
            plan.open_segments += u64::from(!is_sealed);
            for segment in finished_segments(segments, is_sealed, until)? {
                let file_name = segment_name(name, segment.number) + ".gz";
                let target = host::real_path(to)?.join(&file_name);
                // The archive may be the audit folder itself, and may hold the file from a run that was cut off.
                let mut originals = Vec::new();
                for path in segment.copies.iter().chain([&segment.path]) {
                    if !is_account && host::real_path(path)? != target {
                        originals.push(path);
                    }
                }
                if !originals.is_empty() || (is_account && !host::exists(&target)) {
                    plan.due.push(DueSegment {
                        segment,
                        file_name,
                        originals,
                    });
                }
            }
        }
        Ok(plan)
    }

    pub(crate) fn segments(&self) -> u64 {
        self.due.len() as u64
    }

    pub(crate) fn carry_out(self, progress: impl Fn(u64)) -> io::Result<Moved> {
        let mut moved = Moved {
            segments: self.segments(),
            open_segments: self.open_segments,
            ..Moved::default()
        };
        for DueSegment {
            segment,
            file_name,
            originals,
        } in self.due
        {
            let target = self.to.join(&file_name);
            compress(&segment.path, &self.folder, &file_name)?;
            if !have_same_contents(&segment.path, &target)? {
                return Err(io::Error::other(format!(
                    "{} differs from {}",
                    target.display(),
                    segment.path.display()
                )));
            }
            for path in originals {
                remove(path)?;
            }
            moved.bytes += segment.bytes;
            moved.compressed_bytes += self.folder.metadata(&file_name)?.len();
            progress(moved.bytes);
        }
        Ok(moved)
    }
}

pub(super) fn sealed_streams(heads: &[Head]) -> HashSet<&String> {
    heads
        .iter()
        .filter(|head| head.signed().1)
        .map(|head| &head.stream)
        .collect()
}

/// The segments of a stream that may leave the audit folder. A server may still write to the last of an unsealed one.
pub(super) fn finished_segments(segments: &[Segment], is_sealed: bool, until: Timestamp) -> io::Result<&[Segment]> {
    let closed = segments.len().saturating_sub(usize::from(!is_sealed));
    old_enough(segments.split_at(closed).0, until)
}

/// Another run may have removed the file already.
pub(super) fn remove(path: &Path) -> io::Result<()> {
    let folder = host::private_folder(path.parent().unwrap_or(path))?;
    match folder.remove_file(path.file_name().unwrap_or_default()) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// The leading `segments` that end by `until`. The last of them ends in a signature, so that the archive verifies alone.
fn old_enough(segments: &[Segment], until: Timestamp) -> io::Result<&[Segment]> {
    if until == Timestamp::MAX {
        return Ok(segments);
    }
    let mut count = 0;
    for (index, segment) in segments.iter().enumerate() {
        let mut lines = Lines::new(std::slice::from_ref(segment));
        let mut time = None;
        let mut is_signed = false;
        while let Some(line) = lines.next_line()? {
            let header = Header::parse(line.bytes).filter(|_| !line.torn);
            is_signed = header.as_ref().is_some_and(|header| header.kind == "checkpoint");
            time = time.max(header.and_then(|header| header.time.parse::<Timestamp>().ok()));
        }
        if time.is_some_and(|time| time > until) {
            break;
        }
        if is_signed {
            count = index + 1;
        }
    }
    Ok(segments.split_at(count).0)
}

/// The roots that the streams' servers have served. A stream whose start is archived names them in its decisions.
/// A damaged file names none: `verify` reports it.
pub(crate) fn served_roots(streams: &Streams) -> BTreeSet<String> {
    let mut roots = BTreeSet::new();
    for segments in streams.values() {
        let mut lines = Lines::new(segments);
        while let Ok(Some(line)) = lines.next_line() {
            let Some(event) = Event::parse(line.bytes) else {
                continue;
            };
            roots.extend(event.roots().into_iter().cloned());
            if matches!(event.record, Record::Start(start) if !start.operator) {
                break;
            }
        }
    }
    roots
}

/// Writes and syncs the compressed file before giving it its name. An existing file of that name is kept.
pub(super) fn compress(source: &Path, folder: &Dir, name: &str) -> io::Result<()> {
    let published = host::publish_with(folder, name, |file| {
        if is_gzip(source) {
            return copy_stream(host::open(source)?, file).map(drop);
        }
        let mut encoder = GzEncoder::new(file, Compression::default());
        copy_stream(Contents::of(source, 0)?, &mut encoder)?;
        encoder.finish().map(drop)
    });
    match published {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => platform::sync_folder(folder),
        published => published,
    }
}
