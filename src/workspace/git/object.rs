//! The formats of single objects: loose files, trees, commits and the pointers of Git LFS.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::rc::Rc;

use flate2::Compression;
use flate2::read::ZlibDecoder;
use flate2::write::ZlibEncoder;

use super::id::{Format, Hasher, Id};

/// No larger object is held in memory.
pub(super) const MAX_OBJECT_BYTES: u64 = 128 << 20;
const MAX_HEADER_BYTES: u64 = 32;
/// From the specification of Git LFS.
pub(super) const MAX_POINTER_BYTES: u64 = 1024;

/// Numbered as in a pack.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Commit = 1,
    Tree = 2,
    Blob = 3,
    Tag = 4,
}

#[derive(Clone)]
pub(super) struct Object {
    pub kind: Kind,
    pub bytes: Rc<Vec<u8>>,
}

/// The repository is more than the gateway will read. The text completes "It has".
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Excess(pub &'static str);

impl From<Excess> for io::Error {
    fn from(excess: Excess) -> Self {
        Self::other(excess)
    }
}

impl Excess {
    pub(super) fn of(error: &io::Error) -> Option<&'static str> {
        Some(error.get_ref()?.downcast_ref::<Self>()?.0)
    }
}

pub(super) fn damaged() -> io::Error {
    ErrorKind::InvalidData.into()
}

/// `None` for what git could not read either. Any other error says nothing about the object, and stays one.
pub(super) fn if_readable<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use ErrorKind::{InvalidData, InvalidInput, NotADirectory, NotFound, PermissionDenied, UnexpectedEof};
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) => match error.kind() {
            InvalidData | InvalidInput | UnexpectedEof | NotFound | NotADirectory | PermissionDenied => Ok(None),
            _ => Err(error),
        },
    }
}

pub(super) fn unless_too_large<T>(read: io::Result<Option<T>>) -> io::Result<Option<T>> {
    match read {
        Err(error) if Excess::of(&error).is_some() => Ok(None),
        read => read,
    }
}

pub(super) fn require_small(size: u64) -> io::Result<usize> {
    if size > MAX_OBJECT_BYTES {
        return Err(Excess("a tree, commit or delta of more than 128 MiB").into());
    }
    Ok(size as usize)
}

pub(super) fn read_exactly(reader: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(require_small(size)?);
    reader.take(size).read_to_end(&mut bytes)?;
    if bytes.len() as u64 == size {
        Ok(bytes)
    } else {
        Err(damaged())
    }
}

impl Kind {
    pub(super) const ALL: [Self; 4] = [Self::Commit, Self::Tree, Self::Blob, Self::Tag];

    fn name(self) -> &'static str {
        match self {
            Self::Commit => "commit",
            Self::Tree => "tree",
            Self::Blob => "blob",
            Self::Tag => "tag",
        }
    }

    fn header(self, size: u64) -> String {
        format!("{} {size}\0", self.name())
    }

    /// It gives an object's id once it has been fed the object's `size` bytes.
    pub(super) fn hasher(self, format: Format, size: u64) -> Hasher {
        let mut hasher = format.hasher();
        hasher.update(self.header(size).as_bytes());
        hasher
    }

    pub(super) fn id_of(self, format: Format, bytes: &[u8]) -> Id {
        let mut hasher = self.hasher(format, bytes.len() as u64);
        hasher.update(bytes);
        hasher.finish()
    }

    /// The bytes of a loose object's file.
    pub(super) fn loose_file(self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(self.header(bytes.len() as u64).as_bytes())?;
        encoder.write_all(bytes)?;
        encoder.finish()
    }
}

/// A loose object whose header has been read.
pub(super) struct Loose<R> {
    pub kind: Kind,
    pub size: u64,
    pub body: BufReader<ZlibDecoder<R>>,
}

impl<R: Read> Loose<R> {
    pub(super) fn open(file: R) -> io::Result<Self> {
        let mut body = BufReader::with_capacity(256, ZlibDecoder::new_with_buf(file, vec![0; 4096]));
        let mut header = Vec::new();
        body.by_ref().take(MAX_HEADER_BYTES).read_until(0, &mut header)?;
        let parse = || {
            let (name, size) = str::from_utf8(header.strip_suffix(&[0])?).ok()?.split_once(' ')?;
            let kind = Kind::ALL.into_iter().find(|kind| kind.name() == name)?;
            Some((kind, size.parse().ok()?))
        };
        let (kind, size) = parse().ok_or_else(damaged)?;
        Ok(Self { kind, size, body })
    }
}

pub(super) struct TreeEntry<'t> {
    pub mode: u32,
    pub name: &'t [u8],
    pub id: Id,
    /// The whole entry.
    pub stored: &'t [u8],
}

/// Takes the next entry off a tree. `None` at its end, or at damage, where git stops too.
pub(super) fn next_tree_entry<'t>(rest: &mut &'t [u8], format: Format) -> Option<TreeEntry<'t>> {
    let name_end = memchr::memchr(0, rest)?;
    let stored = rest.split_off(..name_end + 1 + format.id_bytes())?;
    let (text, id) = stored.split_at(name_end);
    let (digits, name) = text.split_at(text.iter().position(|byte| *byte == b' ')?);
    Some(TreeEntry {
        mode: digits.iter().fold(0, |mode, digit| mode << 3 | u32::from(digit & 7)),
        name: name.get(1..)?,
        id: Id::from_bytes(id.get(1..)?)?,
        stored,
    })
}

/// The ids in the lines of a commit's header that begin with `field`.
pub(super) fn commit_ids<'c>(commit: &'c [u8], field: &'c [u8]) -> impl Iterator<Item = Id> + 'c {
    commit
        .split(|byte| *byte == b'\n')
        .take_while(|line| !line.is_empty())
        .filter_map(move |line| Id::from_hex(line.strip_prefix(field)?.strip_prefix(b" ")?))
}

/// What Git LFS commits in place of a large file.
#[derive(Clone, Copy)]
pub(super) struct Pointer {
    /// The plain SHA-256 of the file.
    pub file: Id,
    pub size: u64,
}

impl Pointer {
    pub(super) fn parse(blob: &[u8]) -> Option<Self> {
        if blob.len() as u64 > MAX_POINTER_BYTES {
            return None;
        }
        let text = str::from_utf8(blob).ok().filter(|text| text.starts_with("version "))?;
        let field = |name: &str| text.lines().find_map(|line| line.strip_prefix(name));
        Some(Self {
            file: Id::from_hex(field("oid sha256:")?.as_bytes())?,
            size: field("size ")?.parse().ok()?,
        })
    }
}
