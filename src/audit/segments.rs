//! Finds the files of an audit folder, plain or gzipped, and reads a stream's lines from them.
//! This module only reads.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use jiff::Timestamp;

use crate::base::digest::{BLOCK, random, sha256_of};
use crate::platform;
use crate::trusted::host;

#[derive(Clone, PartialEq)]
pub(crate) struct Segment {
    pub path: PathBuf,
    pub number: u64,
    /// Its size on disk when it was listed.
    pub bytes: u64,
    /// Other files with the same stream and number, as there are in the middle of archiving.
    pub copies: Vec<PathBuf>,
}

/// Each stream's name, with its segments in order.
pub(crate) type Streams = BTreeMap<String, Vec<Segment>>;

pub(super) fn new_stream_name() -> String {
    format!(
        "{}-{}",
        Timestamp::now().strftime("%Y%m%dT%H%M%SZ"),
        hex::encode(random::<4>())
    )
}

/// The digest of a segment as it was written, whether or not it is gzipped.
pub(super) fn digest_of_contents(path: &Path) -> io::Result<String> {
    sha256_of(Contents::of(path, 0)?)
}

pub(super) fn segment_name(stream: &str, number: u64) -> String {
    format!("{stream}-{number:06}.jsonl")
}

/// A folder without any stream is an error.
pub(crate) fn by_stream(folder: &Path) -> io::Result<Streams> {
    let mut streams = Streams::new();
    add_folder(&mut streams, folder)?;
    if streams.is_empty() {
        Err(io::Error::other("it holds no .jsonl file"))
    } else {
        Ok(streams)
    }
}

pub(crate) fn add_folder(streams: &mut Streams, folder: &Path) -> io::Result<()> {
    // Plain files are listed first, so that a file is not missed while it is being compressed.
    for extension in ["jsonl", "gz"] {
        for path in host::files_in(folder, extension)? {
            let Some((stream, number)) = stream_and_number(&path) else {
                continue;
            };
            let bytes = match host::open(&path).and_then(|file| file.metadata()) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                found => found.map_err(|error| in_file(&path, &error))?.len(),
            };
            let segments = streams.entry(stream).or_default();
            match segments.binary_search_by_key(&number, |segment| segment.number) {
                Ok(at) => {
                    if let Some(known) = segments.get_mut(at) {
                        known.copies.push(path);
                    }
                }
                Err(at) => segments.insert(
                    at,
                    Segment {
                        path,
                        number,
                        bytes,
                        copies: Vec::new(),
                    },
                ),
            }
        }
    }
    Ok(())
}

fn stream_and_number(path: &Path) -> Option<(String, u64)> {
    let plain = Path::new(if is_gzip(path) {
        path.file_stem()?
    } else {
        path.file_name()?
    });
    plain
        .extension()
        .filter(|extension| extension.eq_ignore_ascii_case("jsonl"))?;
    let stem = plain.file_stem()?.to_string_lossy();
    if let Some((stream, number)) = stem.rsplit_once('-')
        && let Ok(number) = number.parse()
    {
        Some((stream.into(), number))
    } else {
        Some((stem.into(), 0))
    }
}

pub(super) fn is_gzip(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

/// Whether a server holds the segment's lock. Where locks do not work, the answer is yes.
pub(super) fn is_being_written(segment: &Segment) -> bool {
    let is_locked = |file| platform::try_lock_file(&cap_std::fs::File::from_std(file)).is_err();
    !is_gzip(&segment.path) && host::open(&segment.path).is_ok_and(is_locked)
}

pub(crate) fn total_bytes(streams: &Streams) -> u64 {
    streams.values().flatten().map(|segment| segment.bytes).sum()
}

fn in_file(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// A file that is opened anew for each read, so that thousands of streams can be read with few descriptors.
pub(super) struct Reopened {
    path: PathBuf,
    offset: u64,
}

impl Read for Reopened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = host::open(&self.path)?;
        file.seek(SeekFrom::Start(self.offset))?;
        let read = file.read(buffer)?;
        self.offset += read as u64;
        Ok(read)
    }
}

/// A segment's bytes as they were written.
pub(super) enum Contents {
    Plain(Reopened),
    Gzip(Box<MultiGzDecoder<Reopened>>),
}

impl Contents {
    pub(super) fn of(path: &Path, from: u64) -> io::Result<Self> {
        let file = |offset| Reopened {
            path: path.to_owned(),
            offset,
        };
        if !is_gzip(path) {
            return Ok(Self::Plain(file(from)));
        }
        let mut decoder = Box::new(MultiGzDecoder::new(file(0)));
        io::copy(&mut decoder.by_ref().take(from), &mut io::sink())?;
        Ok(Self::Gzip(decoder))
    }

    fn file(&self) -> &Reopened {
        match self {
            Self::Plain(file) => file,
            Self::Gzip(decoder) => decoder.get_ref(),
        }
    }
}

impl Read for Contents {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(file) => file.read(buffer),
            Self::Gzip(decoder) => decoder.read(buffer),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    /// Without the newline.
    pub bytes: &'a [u8],
    pub file: &'a Path,
    /// The line's number in that file, from 1.
    pub number: u64,
    /// True if the file ends before the line does, after a crash or during a write. Such a line is not a record.
    pub torn: bool,
}

/// The place after a complete line, where reading can resume.
#[derive(Clone, Copy, Default)]
pub(super) struct ReadPosition {
    segment: u64,
    offset: u64,
    line: u64,
}

/// Reads the lines of one stream. It holds only one line in memory.
pub(crate) struct Lines<'a> {
    rest: &'a [Segment],
    file: &'a Path,
    reader: Option<BufReader<Contents>>,
    buffer_bytes: usize,
    line: Vec<u8>,
    position: ReadPosition,
    /// The size of the segments that are done.
    finished_bytes: u64,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(segments: &'a [Segment]) -> Self {
        Self::resume(segments, ReadPosition::default(), BLOCK)
    }

    pub(super) fn resume(segments: &'a [Segment], position: ReadPosition, buffer_bytes: usize) -> Self {
        Self {
            rest: segments
                .split_at(segments.partition_point(|segment| segment.number < position.segment))
                .1,
            file: Path::new(""),
            reader: None,
            buffer_bytes,
            line: Vec::new(),
            position,
            finished_bytes: 0,
        }
    }

    /// An error names the file.
    pub(crate) fn next_line(&mut self) -> io::Result<Option<Line<'_>>> {
        let found = self.advance().map_err(|error| in_file(self.file, &error))?;
        Ok(found.then(|| self.current()))
    }

    fn advance(&mut self) -> io::Result<bool> {
        let is_done_with_file = self.line.last().is_some_and(|last| *last != b'\n');
        self.line.clear();
        self.line.shrink_to(self.buffer_bytes);
        let mut reader = self.reader.as_mut().filter(|_| !is_done_with_file);
        while reader.map_or(Ok(0), |reader| reader.read_until(b'\n', &mut self.line))? == 0 {
            self.finished_bytes = self.bytes_read();
            self.reader = None;
            let Some(segment) = self.rest.split_off_first() else {
                return Ok(false);
            };
            if segment.number != self.position.segment {
                self.position = ReadPosition {
                    segment: segment.number,
                    ..ReadPosition::default()
                };
            }
            self.file = &segment.path;
            let contents = Contents::of(self.file, self.position.offset)?;
            reader = Some(
                self.reader
                    .insert(BufReader::with_capacity(self.buffer_bytes, contents)),
            );
        }
        if self.line.ends_with(b"\n") {
            self.position.offset += self.line.len() as u64;
            self.position.line += 1;
        }
        Ok(true)
    }

    /// The line that [`Self::next_line`] gave last.
    pub(super) fn current(&self) -> Line<'_> {
        let whole = self.line.strip_suffix(b"\n");
        Line {
            bytes: whole.unwrap_or(&self.line),
            file: self.file,
            number: self.position.line + u64::from(whole.is_none()),
            torn: whole.is_none(),
        }
    }

    pub(super) fn file(&self) -> &'a Path {
        self.file
    }

    pub(super) fn position(&self) -> ReadPosition {
        self.position
    }

    /// How much of the segments' size on disk has been read, for a progress bar.
    pub(crate) fn bytes_read(&self) -> u64 {
        self.finished_bytes + self.reader.as_ref().map_or(0, |reader| reader.get_ref().file().offset)
    }
}
