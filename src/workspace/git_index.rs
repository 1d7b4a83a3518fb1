//! Recognises git's objects and index by their paths, and reads and edits the index.
//!
//! Running git for this would run the repository's hooks and helpers outside the sandbox.
//! The format is git's `Documentation/gitformat-index`.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sha2::Digest;

use super::ewah;
use super::handle::{EntryHandle, Folder};
use crate::base::digest::sha256;
use crate::base::failure::{Code, Failure, if_it_opens};

const MAX_INDEX_BYTES: u64 = 512 << 20;
const EXTENDED: u16 = 0x4000;
const STAGE: u16 = 0x3000;
const NAME_LENGTH: u16 = 0xfff;
const SKIP_WORKTREE: u16 = 0x4000;
const SHARED_PREFIX: &str = "sharedindex.";

/// The bytes of an index. A split one has only what differs from a *shared index*, which is a second file.
pub(crate) struct StoredIndex {
    bytes: Vec<u8>,
    shared: OnceCell<Vec<u8>>,
}

pub(crate) struct Index<'a> {
    version: u32,
    /// 20 in a SHA-1 repository, 32 in a SHA-256 one.
    hash_bytes: usize,
    pub entries: Vec<IndexEntry<'a>>,
    /// Each with its name and length.
    extensions: Vec<&'a [u8]>,
    /// The checksum and the entries of its shared index.
    shared: Option<(&'a [u8], Vec<IndexEntry<'a>>)>,
}

/// A blob, tree or submodule's commit that an index names, and where.
#[derive(Hash)]
pub(crate) struct NamedObject<'a> {
    pub path: Cow<'a, [u8]>,
    pub mode: u32,
    pub id: &'a [u8],
}

#[derive(Clone, PartialEq)]
pub(crate) struct IndexEntry<'a> {
    pub stat: Stat,
    pub id: &'a [u8],
    flags: u16,
    more_flags: u16,
    pub path: Vec<u8>,
}

/// How the file looked when git last read it. Each number is cut to 32 bits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stat {
    /// Seconds and nanoseconds.
    pub changed: [u32; 2],
    pub modified: [u32; 2],
    /// Device and inode.
    pub identity: [u32; 2],
    pub mode: u32,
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

/// For an index that [`StoredIndex::parse`] refuses.
pub(crate) fn unusable() -> Failure {
    let message = "Git's index is damaged, or is split and lacks its shared index, so the gateway cannot keep git from \
                   committing the removal of protected files. Ask the user to delete the index and run `git reset`.";
    Code::Io.because("git_index", message)
}

pub(crate) fn is_index(path: &Path) -> bool {
    // The repository of a linked work tree may have any name.
    let is_linked = || {
        path.ancestors()
            .nth(2)
            .is_some_and(|above| above.ends_with("worktrees"))
    };
    path.ends_with("index") && (path.iter().any(|name| name == ".git") || is_linked())
}

pub(crate) fn read(index: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    index.take(MAX_INDEX_BYTES).read_to_end(&mut bytes).map(|_| bytes)
}

/// The [`Index::staged_digest`] of a file. `folders` are as for [`StoredIndex::parse`].
pub(crate) fn staged_digest(index: impl Read, folders: &[Folder]) -> io::Result<Option<String>> {
    let stored = StoredIndex::read(index)?;
    Ok(stored.parse(folders)?.map(|index| index.staged_digest()))
}

/// The [`staged_digest`] of the file at `handle`, if `path` is that of an index and the file can be opened.
pub(super) fn staged_digest_at(path: &Path, handle: &EntryHandle) -> io::Result<Option<String>> {
    if !is_index(path) {
        return Ok(None);
    }
    let folders = std::slice::from_ref(&handle.folder);
    if_it_opens(handle.open_file())?.map_or(Ok(None), |(index, _)| staged_digest(index, folders))
}

fn shared_name(checksum: &[u8]) -> OsString {
    format!("{SHARED_PREFIX}{}", hex::encode(checksum)).into()
}

impl StoredIndex {
    pub(crate) fn read(index: impl Read) -> io::Result<Self> {
        Ok(Self {
            bytes: read(index)?,
            shared: OnceCell::new(),
        })
    }

    pub(crate) fn has_signature(&self) -> bool {
        self.bytes.starts_with(b"DIRC")
    }

    /// `None` for a damaged index, or a version to come. A shared index is read from the first of `folders` that has it.
    pub(crate) fn parse(&self, folders: &[Folder]) -> io::Result<Option<Index<'_>>> {
        let Some(index) = self.parse_part() else {
            return Ok(None);
        };
        let link = index.extension(b"link");
        let link = link.and_then(|link| link.split_at_checked(index.hash_bytes));
        let Some((checksum, bitmaps)) = link.filter(|(checksum, _)| checksum.iter().any(|byte| *byte != 0)) else {
            return Ok(Some(index));
        };
        let name = shared_name(checksum);
        for folder in folders {
            let found = if_it_opens(folder.metadata_of(&name))?.flatten();
            if found.is_some_and(|found| found.is_file())
                && let Some((file, _)) = if_it_opens(folder.open_file(&name))?
            {
                let bytes = read(file)?;
                let shared = Index::parse_with(self.shared.get_or_init(|| bytes), index.hash_bytes);
                return Ok(shared.and_then(|shared| index.joined(checksum, shared.entries, bitmaps)));
            }
        }
        Ok(None)
    }

    /// The same, but a split index gives only those of its entries that are in this file, some of them without a path.
    pub(crate) fn parse_part(&self) -> Option<Index<'_>> {
        [20, 32]
            .into_iter()
            .find_map(|hash_bytes| Index::parse_with(&self.bytes, hash_bytes))
    }
}

impl IndexEntry<'_> {
    /// What an index is sorted by.
    fn key(&self) -> (&[u8], u16) {
        (&self.path, self.flags & STAGE)
    }

    /// Its stage in a conflict, and the bits that tell git how to treat its file.
    pub(crate) fn marks(&self) -> [u16; 2] {
        [self.flags & !(EXTENDED | NAME_LENGTH), self.more_flags]
    }

    pub(crate) fn skips_worktree(&self) -> bool {
        self.more_flags & SKIP_WORKTREE != 0
    }

    pub(crate) fn set_skips_worktree(&mut self, skips: bool) {
        self.more_flags = self.more_flags & !SKIP_WORKTREE | if skips { SKIP_WORKTREE } else { 0 };
        self.flags = self.flags & !EXTENDED | if self.more_flags == 0 { 0 } else { EXTENDED };
    }
}

/// The paths in the index that lies in `folder`, relative to its work tree.
pub(crate) fn tracked_paths(folder: &Folder) -> Option<Vec<PathBuf>> {
    let stored = StoredIndex::read(folder.open_file("index".as_ref()).ok()?.0).ok()?;
    let index = stored.parse(std::slice::from_ref(folder)).ok()??;
    let paths = index.entries.iter().map(|entry| entry.path.as_slice());
    Some(paths.map(crate::platform::path_from_bytes).collect())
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
    /// Applies a split index to the entries of its shared one. `bitmaps` say which of those are deleted, and which are
    /// replaced by its first entries. Its other entries are new.
    fn joined(mut self, checksum: &'a [u8], shared: Vec<IndexEntry<'a>>, mut bitmaps: &[u8]) -> Option<Self> {
        let is_unchanged = bitmaps.is_empty();
        let mut take_bitmap = || match is_unchanged {
            true => Some(vec![false; shared.len()]),
            false => ewah::take(&mut bitmaps, shared.len()),
        };
        let deleted = take_bitmap()?;
        let replaced = take_bitmap()?;
        let mut own = std::mem::take(&mut self.entries).into_iter();
        for ((entry, is_deleted), is_replaced) in shared.iter().zip(deleted).zip(replaced) {
            if is_replaced {
                let mut new = own.next().filter(|new| new.path.is_empty() && !is_deleted)?;
                new.flags |= entry.flags & NAME_LENGTH;
                new.path.clone_from(&entry.path);
                self.entries.push(new);
            } else if !is_deleted {
                self.entries.push(entry.clone());
            }
        }
        self.entries.extend(own);
        self.entries.sort_by(|one, other| one.key().cmp(&other.key()));
        // Git writes no entry that would displace another.
        let is_sound = |entries: &[IndexEntry]| {
            entries.is_sorted_by(|one, next| one.path < next.path || (one.key() < next.key() && one.key().1 != 0))
        };
        if !is_sound(&shared) || !is_sound(&self.entries) {
            return None;
        }
        self.extensions.retain(|extension| !extension.starts_with(b"link"));
        self.shared = Some((checksum, shared));
        Some(self)
    }

    /// The file beside it that a split index depends on.
    pub(crate) fn shared_name(&self) -> Option<OsString> {
        self.shared.as_ref().map(|(checksum, _)| shared_name(checksum))
    }

    /// A digest of what is staged. Any `git status` rewrites the file, and leaves this as it is.
    fn staged_digest(&self) -> String {
        let mut staged = Vec::new();
        for entry in &self.entries {
            staged.extend(entry.stat.mode.to_be_bytes());
            staged.extend(entry.id);
            staged.extend(entry.flags.to_be_bytes());
            staged.extend(entry.more_flags.to_be_bytes());
            staged.extend(&entry.path);
            staged.push(0);
        }
        sha256(staged)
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
            shared: None,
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
        let mut path = Vec::new();
        if self.version == 4 {
            let previous = self.entries.last().map_or(&[][..], |entry| &entry.path);
            path.extend(previous.get(..previous.len().checked_sub(varint(rest)?)?)?);
        }
        path.extend(rest.split_off(..memchr::memchr(0, rest)?)?);
        rest.split_off(..self.padding(length_before - rest.len()))?;
        let length_fits = usize::from(flags & NAME_LENGTH) == path.len().min(NAME_LENGTH.into());
        length_fits.then_some(IndexEntry {
            stat,
            id,
            flags,
            more_flags,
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
        entries
            .chain(resolved.flatten())
            .chain(self.cached_trees().map(|(tree, _)| tree))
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

    /// Each with the number of entries that it stands for. Its path ends with a slash, but for the top one's, which is
    /// empty.
    pub(crate) fn cached_trees(&self) -> impl Iterator<Item = (NamedObject<'_>, usize)> {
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
                let count = usize::try_from(take_number(&mut rest, b' ')?);
                above.push((path.len(), take_number(&mut rest, b'\n')?.try_into().ok()?));
                if let Ok(count) = count {
                    let tree = NamedObject {
                        path: Cow::Owned(path.clone()),
                        mode: 0o040_000,
                        id: rest.split_off(..self.hash_bytes)?,
                    };
                    return Some((tree, count));
                }
            }
        })
    }

    /// The NULs that end an entry of this length.
    fn padding(&self, length: usize) -> usize {
        if self.version == 4 { 1 } else { 8 - length % 8 }
    }

    /// The reverse of [`Self::joined`]: the entries to write, each with the path to store, and the extension `link`.
    fn split(&self) -> (Vec<(&IndexEntry<'a>, &[u8])>, Vec<u8>) {
        let entries = self.entries.iter().map(|entry| (entry, entry.path.as_slice()));
        let Some((checksum, shared)) = &self.shared else {
            return (entries.collect(), Vec::new());
        };
        let mut written = Vec::new();
        let mut deleted = Vec::new();
        let mut replaced = Vec::new();
        let mut added = Vec::new();
        let mut entries = entries.peekable();
        for old in shared {
            added.extend(std::iter::from_fn(|| entries.next_if(|(new, _)| new.key() < old.key())));
            let new = entries.next_if(|(new, _)| new.key() == old.key()).map(|(new, _)| new);
            let replacement = new.filter(|new| *new != old);
            deleted.push(new.is_none());
            replaced.push(replacement.is_some());
            written.extend(replacement.map(|new| (new, &[][..])));
        }
        written.extend(added.into_iter().chain(entries));
        let link = [checksum.to_vec(), ewah::to_bytes(&deleted), ewah::to_bytes(&replaced)].concat();
        (
            written,
            [&b"link"[..], &(link.len() as u32).to_be_bytes(), &link].concat(),
        )
    }

    /// A split index stays split, on the same shared index.
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let (entries, link) = self.split();
        let is_extended = entries.iter().any(|(entry, _)| entry.flags & EXTENDED != 0);
        let version = if self.version == 4 {
            4
        } else {
            2 + u32::from(is_extended)
        };
        let mut bytes = [*b"DIRC", version.to_be_bytes(), (entries.len() as u32).to_be_bytes()].concat();
        let mut previous: &[u8] = &[];
        for (entry, path) in entries {
            let start = bytes.len();
            bytes.extend(entry.stat.to_bytes());
            bytes.extend(entry.id);
            bytes.extend((entry.flags & !NAME_LENGTH | path.len().min(NAME_LENGTH.into()) as u16).to_be_bytes());
            if entry.flags & EXTENDED != 0 {
                bytes.extend(entry.more_flags.to_be_bytes());
            }
            let mut common = 0;
            if version == 4 {
                common = previous.iter().zip(path).take_while(|(old, new)| old == new).count();
                bytes.extend(varint_bytes((previous.len() - common) as u64));
                previous = path;
            }
            bytes.extend(path.split_at(common).1);
            bytes.resize(bytes.len() + self.padding(bytes.len() - start), 0);
        }
        bytes.extend(link);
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

pub(super) fn varint_bytes(mut value: u64) -> Vec<u8> {
    let mut bytes = vec![(value & 0x7f) as u8];
    while value > 0x7f {
        value = (value >> 7) - 1;
        bytes.push(0x80 | (value & 0x7f) as u8);
    }
    bytes.reverse();
    bytes
}

pub(crate) fn is_shared_index(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    name.as_encoded_bytes().starts_with(SHARED_PREFIX.as_bytes())
}

/// Whether git names the file after its content. It sets the time of such a file when it uses it, and whatever it has
/// written since may depend on it.
pub(crate) fn is_named_by_content(path: &Path) -> bool {
    is_object(path) || is_shared_index(path)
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
