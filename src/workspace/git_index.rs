//! Recognises git's objects and index by their paths, and reads and edits the index.
//!
//! Running git for this would run the repository's hooks and helpers outside the sandbox.
//! The format is git's `Documentation/gitformat-index`.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::Digest;

use super::handle::EntryHandle;
use crate::base::digest::sha256;
use crate::base::failure::{Code, Failure, if_it_opens};

const MAX_INDEX_BYTES: u64 = 512 << 20;
const EXTENDED: u16 = 0x4000;
const SKIP_WORKTREE: u16 = 0x4000;

pub(crate) struct Index<'a> {
    version: u32,
    /// 20 in a SHA-1 repository, 32 in a SHA-256 one.
    hash_bytes: usize,
    pub entries: Vec<IndexEntry<'a>>,
    /// Each with its name and length.
    extensions: Vec<&'a [u8]>,
}

/// A blob, tree or submodule's commit that an index names, and where.
#[derive(Hash)]
pub(crate) struct NamedObject<'a> {
    pub path: Cow<'a, [u8]>,
    pub mode: u32,
    pub id: &'a [u8],
}

pub(crate) struct IndexEntry<'a> {
    pub stat: Stat,
    pub id: &'a [u8],
    flags: u16,
    more_flags: u16,
    /// As stored, which version 4 does relative to the entry before.
    stored_name: &'a [u8],
    pub path: Vec<u8>,
}

/// How the file looked when git last read it. Each number is cut to 32 bits.
#[derive(Clone, Copy)]
pub(crate) struct Stat {
    /// Seconds and nanoseconds.
    pub changed: [u32; 2],
    pub modified: [u32; 2],
    /// Device and inode.
    pub identity: [u32; 2],
    mode: u32,
    owner: [u32; 2],
    pub size: u32,
}

impl Stat {
    fn parse(rest: &mut &[u8]) -> Option<Self> {
        let mut word = || take(rest).map(u32::from_be_bytes);
        let changed = [word()?, word()?];
        let modified = [word()?, word()?];
        let identity = [word()?, word()?];
        Some(Self {
            changed,
            modified,
            identity,
            mode: word()?,
            owner: [word()?, word()?],
            size: word()?,
        })
    }

    fn to_bytes(self) -> impl Iterator<Item = u8> {
        let words = [self.changed, self.modified, self.identity].into_iter().flatten();
        words
            .chain([self.mode])
            .chain(self.owner)
            .chain([self.size])
            .flat_map(u32::to_be_bytes)
    }
}

/// For an index that [`Index::parse`] refuses.
pub(crate) fn unusable() -> Failure {
    let message = "Git's index is split or damaged, so the gateway cannot keep git from committing the removal of \
                   protected files. Ask the user to run `git update-index --no-split-index`.";
    Code::Io.because("git_index", message)
}

pub(crate) fn is_index(path: &Path) -> bool {
    path.ends_with("index") && path.iter().any(|name| name == ".git")
}

pub(crate) fn read(index: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    index.take(MAX_INDEX_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

/// A digest of what an index has staged. Any `git status` rewrites the file, and leaves this as it is.
pub(crate) fn staged_digest(index: impl Read) -> io::Result<Option<String>> {
    let bytes = read(index)?;
    let mut staged = Vec::new();
    let Some(index) = Index::parse(&bytes) else {
        return Ok(None);
    };
    for IndexEntry {
        stat,
        id,
        flags,
        more_flags,
        path,
        ..
    } in &index.entries
    {
        staged.extend(
            [
                &stat.mode.to_be_bytes()[..],
                id,
                &flags.to_be_bytes(),
                &more_flags.to_be_bytes(),
                path,
                &[0],
            ]
            .concat(),
        );
    }
    Ok(Some(sha256(staged)))
}

/// The [`staged_digest`] of the file at `handle`, if `path` is that of an index and the file can be opened.
pub(super) fn staged_digest_at(path: &Path, handle: &EntryHandle) -> io::Result<Option<String>> {
    if !is_index(path) {
        return Ok(None);
    }
    if_it_opens(handle.open_file())?.map_or(Ok(None), |(index, _)| staged_digest(index))
}

impl IndexEntry<'_> {
    pub(crate) fn skips_worktree(&self) -> bool {
        self.more_flags & SKIP_WORKTREE != 0
    }

    pub(crate) fn set_skips_worktree(&mut self, skips: bool) {
        self.more_flags = self.more_flags & !SKIP_WORKTREE | if skips { SKIP_WORKTREE } else { 0 };
    }
}

/// The paths in an index, relative to its work tree.
pub(crate) fn tracked_paths(index: &[u8]) -> Option<Vec<PathBuf>> {
    Some(
        Index::parse(index)?
            .entries
            .iter()
            .map(|entry| crate::platform::path_from_bytes(&entry.path))
            .collect(),
    )
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// Takes the bytes before `end`, and `end` itself.
fn take_until<'a>(rest: &mut &'a [u8], end: u8) -> Option<&'a [u8]> {
    let taken = rest.split_off(..memchr::memchr(end, rest)?)?;
    rest.split_off_first().map(|_| taken)
}

impl<'a> Index<'a> {
    /// `None` for a damaged or split index, or a version to come.
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        Self::parse_part(bytes).filter(|index| index.extension(b"link").is_none())
    }

    /// The same, but a split index gives those of its entries that are in this file.
    pub(crate) fn parse_part(bytes: &'a [u8]) -> Option<Self> {
        [20, 32]
            .into_iter()
            .find_map(|hash_bytes| Self::parse_with(bytes, hash_bytes))
    }

    fn parse_with(bytes: &'a [u8], hash_bytes: usize) -> Option<Self> {
        let mut rest = bytes
            .get(..bytes.len().checked_sub(hash_bytes)?)?
            .strip_prefix(b"DIRC")?;
        let version = take(&mut rest)
            .map(u32::from_be_bytes)
            .filter(|version| (2..=4).contains(version))?;
        let mut index = Self {
            version,
            hash_bytes,
            entries: Vec::new(),
            extensions: Vec::new(),
        };
        let mut name_bytes = 0;
        for _ in 0..u32::from_be_bytes(take(&mut rest)?) {
            let entry = index.parse_entry(&mut rest)?;
            // Version 4 could otherwise make a small file stand for gigabytes of names.
            name_bytes = Some(name_bytes + entry.path.len()).filter(|total| *total <= 16 * bytes.len())?;
            index.entries.push(entry);
        }
        while !rest.is_empty() {
            let length = u32::from_be_bytes(take(&mut rest.get(4..)?)?) as usize;
            let extension = rest.split_off(..length.checked_add(8)?)?;
            match extension.get(..4)? {
                // These hold offsets, which a longer entry shifts. Git does without them.
                b"EOIE" | b"IEOT" => {}
                _ => index.extensions.push(extension),
            }
        }
        Some(index)
    }

    fn parse_entry(&self, rest: &mut &'a [u8]) -> Option<IndexEntry<'a>> {
        let length_before = rest.len();
        let stat = Stat::parse(rest)?;
        let id = rest.split_off(..self.hash_bytes)?;
        let flags = u16::from_be_bytes(take(rest)?);
        let more_flags = if flags & EXTENDED == 0 {
            0
        } else {
            u16::from_be_bytes(take(rest)?)
        };
        let name_start = *rest;
        let mut path = Vec::new();
        if self.version == 4 {
            let previous = self.entries.last().map_or(&[][..], |entry| &entry.path);
            path.extend(previous.get(..previous.len().checked_sub(varint(rest)?)?)?);
        }
        path.extend(rest.split_off(..memchr::memchr(0, rest)?)?);
        let stored_name = name_start.get(..name_start.len() - rest.len())?;
        rest.split_off(..self.padding(length_before - rest.len()))?;
        let length_fits = usize::from(flags & 0xfff) == path.len().min(0xfff);
        length_fits.then_some(IndexEntry {
            stat,
            id,
            flags,
            more_flags,
            stored_name,
            path,
        })
    }

    fn extension(&self, name: &[u8]) -> Option<&'a [u8]> {
        self.extensions
            .iter()
            .find(|extension| extension.starts_with(name))?
            .get(8..)
    }

    /// Its entries, the sides of the conflicts that were resolved in it, and the trees that it has cached.
    pub(crate) fn named_objects(&self) -> impl Iterator<Item = NamedObject<'_>> {
        let entries = self.entries.iter().map(|entry| NamedObject {
            path: Cow::Borrowed(&entry.path),
            mode: entry.stat.mode,
            id: entry.id,
        });
        let mut rest = self.extension(b"REUC").unwrap_or_default();
        let resolved = std::iter::from_fn(move || self.take_resolved(&mut rest));
        entries.chain(resolved.flatten()).chain(self.cached_trees())
    }

    fn take_resolved<'r>(&self, rest: &mut &'r [u8]) -> Option<Vec<NamedObject<'r>>> {
        let path = take_until(rest, 0)?;
        let mut take_mode = || u32::from_str_radix(str::from_utf8(take_until(rest, 0)?).ok()?, 8).ok();
        let modes = [take_mode()?, take_mode()?, take_mode()?];
        let sides = modes.into_iter().filter(|mode| *mode != 0).map(|mode| {
            Some(NamedObject {
                path: Cow::Borrowed(path),
                mode,
                id: rest.split_off(..self.hash_bytes)?,
            })
        });
        sides.collect()
    }

    /// Each path ends with a slash, but for the top one's, which is empty.
    fn cached_trees(&self) -> impl Iterator<Item = NamedObject<'_>> {
        let mut rest: &[u8] = self.extension(b"TREE").unwrap_or_default();
        let mut path = Vec::new();
        // For each folder above the next: the length of its path, and how many of its subfolders are still to come.
        let mut above: Vec<(usize, u32)> = Vec::new();
        let take_number = |rest: &mut &[u8], end| str::from_utf8(take_until(rest, end)?).ok()?.parse::<i32>().ok();
        std::iter::from_fn(move || {
            loop {
                while above.pop_if(|(_, left)| *left == 0).is_some() {}
                let name = take_until(&mut rest, 0)?;
                if let Some((length, left)) = above.last_mut() {
                    *left -= 1;
                    path.truncate(*length);
                    path.extend(name.iter().chain(b"/"));
                }
                let is_valid = take_number(&mut rest, b' ')? >= 0;
                above.push((path.len(), take_number(&mut rest, b'\n')?.try_into().ok()?));
                if is_valid {
                    return Some(NamedObject {
                        path: Cow::Owned(path.clone()),
                        mode: 0o040_000,
                        id: rest.split_off(..self.hash_bytes)?,
                    });
                }
            }
        })
    }

    /// The NULs that end an entry of this length.
    fn padding(&self, length: usize) -> usize {
        if self.version == 4 { 1 } else { 8 - length % 8 }
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let is_extended = self.entries.iter().any(|entry| entry.more_flags != 0);
        let version = if self.version == 4 {
            4
        } else {
            2 + u32::from(is_extended)
        };
        let mut bytes = [
            *b"DIRC",
            version.to_be_bytes(),
            (self.entries.len() as u32).to_be_bytes(),
        ]
        .concat();
        for entry in &self.entries {
            let start = bytes.len();
            let is_extended = entry.more_flags != 0;
            bytes.extend(entry.stat.to_bytes().chain(entry.id.iter().copied()));
            bytes.extend((entry.flags & !EXTENDED | if is_extended { EXTENDED } else { 0 }).to_be_bytes());
            bytes.extend(
                is_extended
                    .then(|| entry.more_flags.to_be_bytes())
                    .into_iter()
                    .flatten(),
            );
            bytes.extend(entry.stored_name);
            bytes.resize(bytes.len() + self.padding(bytes.len() - start), 0);
        }
        bytes.extend(self.extensions.iter().copied().flatten());
        let checksum = if self.hash_bytes == 20 {
            sha1::Sha1::digest(&bytes).to_vec()
        } else {
            sha2::Sha256::digest(&bytes).to_vec()
        };
        bytes.extend(checksum);
        bytes
    }
}

/// Packs store the distance to a delta's base in the same way.
pub(super) fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let [byte] = take(rest)?;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

/// A loose object, a pack or a large file, in a repository of any name.
pub(crate) fn is_object(path: &Path) -> bool {
    let names: Vec<&str> = path
        .iter()
        .rev()
        .take(5)
        .map(|name| name.to_str().unwrap_or_default())
        .collect();
    let is_hex = |name: &str, lengths: &[usize]| {
        lengths.contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    match names[..] {
        [name, "pack", "objects", ..] => name
            .strip_prefix("pack-")
            .and_then(|name| name.split_once('.'))
            .is_some_and(|(id, _)| is_hex(id, &[40, 64])),
        [name, folder, "objects", ..] => is_hex(folder, &[2]) && is_hex(name, &[38, 62]),
        [name, _, _, "objects", "lfs"] => is_hex(name, &[64]),
        _ => false,
    }
}
