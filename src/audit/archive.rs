//! Moves the segments that no server will write again to another folder, gzipped.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::Serialize;

use super::event::Event;
use super::frame::Frame;
use super::heads::Head;
use super::segments::{Contents, Lines, Segment, Streams, is_gzip};
use super::verify::have_same_contents;
use crate::base::digest::pour;
use crate::platform::{self, Dir};
use crate::trusted::host;

#[derive(Default, Serialize)]
pub(crate) struct Moved {
    pub segments: u64,
    pub bytes: u64,
    pub compressed_bytes: u64,
    /// Those that stay because their stream is unsealed and ends in them.
    pub open_segments: u64,
}

/// The segments that are to move.
pub(crate) struct Archiving<'a> {
    to: &'a Path,
    due: Vec<Due<'a>>,
    open_segments: u64,
}

struct Due<'a> {
    segment: &'a Segment,
    file_name: String,
    /// The segment's files, less the one that is in the archive already.
    originals: Vec<&'a PathBuf>,
}

impl<'a> Archiving<'a> {
    /// Each stream's oldest segments, as long as they end by `until`. `heads` are those of the verified log.
    pub(crate) fn plan(live: &'a Streams, heads: &[Head], to: &'a Path, until: Timestamp) -> io::Result<Self> {
        let sealed: HashSet<&String> = heads
            .iter()
            .filter(|head| head.signed().1)
            .map(|head| &head.stream)
            .collect();
        let mut plan = Self {
            to,
            due: Vec::new(),
            open_segments: 0,
        };
        host::private_folder(to)?;
        for (name, segments) in live {
            let open = usize::from(!sealed.contains(name));
            plan.open_segments += open as u64;
            let closed = segments.split_at(segments.len() - open).0;
            for segment in old_enough(closed, until)? {
                let file_name = format!("{name}-{:06}.jsonl.gz", segment.number);
                let target = host::real_path(to)?.join(&file_name);
                // The archive may be the audit folder itself, and may hold the file from a run that was cut off.
                let mut originals = Vec::new();
                for path in segment.copies.iter().chain([&segment.path]) {
                    originals.extend((host::real_path(path)? != target).then_some(path));
                }
                plan.due.extend((!originals.is_empty()).then_some(Due {
                    segment,
                    file_name,
                    originals,
                }));
            }
        }
        Ok(plan)
    }

    pub(crate) fn segments(&self) -> u64 {
        self.due.len() as u64
    }

    pub(crate) fn carry_out(self, progress: impl Fn(u64)) -> io::Result<Moved> {
        let folder = host::private_folder(self.to)?;
        let mut moved = Moved {
            open_segments: self.open_segments,
            ..Moved::default()
        };
        for Due {
            segment,
            file_name,
            originals,
        } in self.due
        {
            let target = self.to.join(&file_name);
            compress(&segment.path, &folder, &file_name)?;
            if !have_same_contents(&segment.path, &target)? {
                return Err(io::Error::other(format!(
                    "{} differs from {}",
                    target.display(),
                    segment.path.display()
                )));
            }
            for path in originals {
                let parent = host::private_folder(path.parent().unwrap_or(path))?;
                parent.remove_file(path.file_name().unwrap_or_default())?;
            }
            moved.segments += 1;
            moved.bytes += segment.bytes;
            moved.compressed_bytes += folder.metadata(&file_name)?.len();
            progress(moved.bytes);
        }
        Ok(moved)
    }
}

/// The first of `segments`, up to one that ends in a signature by `until`, so that the archive verifies alone.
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
            let frame = Frame::of(line.bytes).filter(|_| !line.torn);
            is_signed = frame.as_ref().is_some_and(|frame| frame.kind == "checkpoint");
            time = time.max(frame.and_then(|frame| frame.time.parse::<Timestamp>().ok()));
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
            let Ok(event) = serde_json::from_slice::<Event>(line.bytes) else {
                continue;
            };
            roots.extend(event.roots);
            if event.kind == "start" && !event.operator {
                break;
            }
            roots.extend(
                event
                    .decisions
                    .into_iter()
                    .filter_map(|decision| decision.resource.root),
            );
        }
    }
    roots
}

/// The file is whole and on disk before it gets its name. One that has the name already is left alone.
fn compress(source: &Path, folder: &Dir, name: &str) -> io::Result<()> {
    let published = host::publish_with(folder, name, |file| {
        if is_gzip(source) {
            return pour(host::open(source)?, file).map(drop);
        }
        let mut encoder = GzEncoder::new(file, Compression::default());
        pour(Contents::of(source, 0)?, &mut encoder)?;
        encoder.finish().map(drop)
    });
    match published {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => platform::sync_folder(folder),
        published => published,
    }
}
