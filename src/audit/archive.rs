//! Moves the segments that no server will write again to another folder, gzipped.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::Serialize;

use super::frame::Frame;
use super::heads::Head;
use super::segments::{Contents, Lines, Segment, Streams, is_gzip};
use super::verify::have_same_contents;
use crate::digest::pour;
use crate::host;
use crate::platform::{self, Dir};

#[derive(Default, Serialize)]
pub(crate) struct Moved {
    pub segments: u64,
    pub bytes: u64,
    pub compressed_bytes: u64,
    /// Those that stay because their stream is unsealed and ends in them.
    pub open_segments: u64,
}

/// Moves each stream's oldest segments, as long as they end by `until`. `heads` are those of the verified log.
pub(crate) fn archive(
    live: &Streams,
    heads: &[Head],
    to: &Path,
    until: Timestamp,
    progress: impl Fn(u64),
) -> io::Result<Moved> {
    let sealed: HashSet<&String> = heads.iter().filter(|head| head.signed().1).map(|head| &head.stream).collect();
    let (folder, mut moved) = (host::private_folder(to)?, Moved::default());
    for (name, segments) in live {
        let open = usize::from(!sealed.contains(name));
        moved.open_segments += open as u64;
        for segment in segments.iter().take(segments.len() - open) {
            if until != Timestamp::MAX && last_time(segment)?.is_none_or(|time| time > until) {
                break;
            }
            let file_name = format!("{name}-{:06}.jsonl.gz", segment.number);
            let target = host::real_path(to)?.join(&file_name);
            // The archive may be the audit folder itself, and may hold the file from a run that was cut off.
            let mut originals = Vec::new();
            for path in segment.copies.iter().chain([&segment.path]) {
                originals.extend((host::real_path(path)? != target).then_some(path));
            }
            if originals.is_empty() {
                continue;
            }
            compress(&segment.path, &folder, &file_name)?;
            if !have_same_contents(&segment.path, &target)? {
                return Err(io::Error::other(format!("{} differs from {}", target.display(), segment.path.display())));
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
    }
    Ok(moved)
}

fn last_time(segment: &Segment) -> io::Result<Option<Timestamp>> {
    let (mut lines, mut time) = (Lines::new(std::slice::from_ref(segment)), None);
    while let Some(line) = lines.next_line()? {
        time = time.max(Frame::of(line.bytes).and_then(|frame| frame.time.parse().ok()));
    }
    Ok(time)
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
