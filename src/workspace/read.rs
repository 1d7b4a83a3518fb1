//! Permits to read a file, and to see an entry's metadata. A file's bytes reach a tool only from here, and masked.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{self, BufRead, Cursor, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;

use super::Access;
use super::bookmark::Bookmark;
use super::handle::{EntryHandle, kind_of, special_file};
use super::open_file::OpenFile;
use super::resolve::{Located, Lookup};
use super::reveal::Reveal;
use crate::authz::Proof;
use crate::base::failure::{At, Outcome};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::secrets::{BLOCK_BYTES, Block, Blocks, Format, Stored};

/// The bytes of one regular file that the agent may read. Unless it may `reveal` them, each secret reads as a mask.
pub(crate) struct ReadPermit<'a> {
    blocks: Blocks<'a, OpenFile<'a>>,
    reveal: Reveal<'a>,
    pub path: PathBuf,
    /// As stored.
    pub size: u64,
    ready: Cursor<Vec<u8>>,
    /// The index of the block in `ready`.
    ready_block: u64,
    /// `None` after the last.
    next_block: Option<u64>,
}

impl<'a> ReadPermit<'a> {
    /// `entry` must be a regular file, since merely opening a device can have effects.
    pub(super) fn open(proof: &Proof, entry: &Located, access: Access<'a>) -> io::Result<Self> {
        proof.require(Action::Read, &entry.handle.path)?;
        let (file, metadata) = entry.handle.open_file()?;
        access.require_open_objects(&entry.handle.path)?;
        access.require_as_judged(proof.judgements_of(&entry.handle.path), &entry.handle, &metadata)?;
        let file = OpenFile::new(file, metadata.len(), access.control);
        let reveal = Reveal::new(access, entry.names.clone(), entry.links.clone());
        Ok(Self::new(file, entry.handle.path.clone(), reveal, access))
    }

    /// `file` must have been opened with a proof.
    pub(super) fn new(file: OpenFile<'a>, path: PathBuf, reveal: Reveal<'a>, access: Access<'a>) -> Self {
        Self {
            size: file.size,
            blocks: Blocks::new(file, access.masker_for(&path)),
            reveal,
            path,
            ready: Cursor::default(),
            ready_block: 0,
            next_block: Some(0),
        }
    }

    fn shown(&self, block: Block) -> Vec<u8> {
        if block.secret_count() == 0 || self.reveal.is_allowed() {
            return block.into_stored();
        }
        let access = self.reveal.access;
        let open_values = &access.workspace.secrecy.open_values;
        open_values.add(access.authorizer.agent(), &self.path, block.secret_values());
        block.into_masked(&self.blocks.masker)
    }

    pub(crate) fn rewind(&mut self) {
        self.ready = Cursor::default();
        self.ready_block = 0;
        self.next_block = Some(0);
    }

    fn load(&mut self, index: u64) -> io::Result<()> {
        let block = self.blocks.get(index)?;
        self.ready_block = index;
        self.next_block = (!block.is_last).then_some(index + 1);
        self.ready = Cursor::new(self.shown(block));
        Ok(())
    }

    /// A file of one block is read whole in any case.
    pub(crate) fn has_use_for_bookmarks(&self) -> bool {
        self.size > BLOCK_BYTES
    }

    /// Differs once the file has changed.
    pub(crate) fn version(&self) -> io::Result<Vec<u8>> {
        self.blocks.stored.version()
    }

    /// Names the place of the next byte to read, for an agent to hand back. It is good only for this `label`, and while
    /// the file has this `version`.
    pub(crate) fn bookmark(&self, version: &[u8], label: &[u8]) -> String {
        let bookmark = Bookmark {
            block: self.ready_block,
            offset: self.ready.position() as u32,
            length: self.ready.get_ref().len() as u32,
        };
        bookmark.seal(self.blocks.masker.key(), &[version, label].concat())
    }

    /// Returns false, and rewinds, if the bookmark is no good.
    pub(crate) fn go_to_bookmark(&mut self, sealed: &str, label: &[u8]) -> io::Result<bool> {
        let context = [&self.version()?, label].concat();
        if let Some(bookmark) = Bookmark::open(sealed, self.blocks.masker.key(), &context) {
            self.load(bookmark.block)?;
            if self.ready.get_ref().len() == bookmark.length as usize {
                self.ready.set_position(bookmark.offset.into());
                return Ok(true);
            }
        }
        self.rewind();
        Ok(false)
    }

    /// What reading would give, in pieces from the last to the first.
    pub(crate) fn pieces_from_end(&mut self) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        (0..self.size.div_ceil(BLOCK_BYTES)).rev().map(|index| {
            let block = self.blocks.get(index)?;
            Ok(self.shown(block))
        })
    }

    /// The SHA-256 that the agent may know, in hex.
    pub(crate) fn digest(&mut self) -> io::Result<String> {
        Ok(self.reveal.digests(&mut self.blocks)?.shown)
    }

    /// Returns a function that tells where text which was read from this gateway holds masks.
    pub(crate) fn mask_finder(&self) -> impl Fn(&[u8]) -> Vec<Range<usize>> + use<'a> {
        let key = self.blocks.masker.key();
        |bytes| key.masks_in(bytes)
    }

    /// Masks text that was made from the file, such as the words in an image.
    pub(crate) fn mask_derived(&self, text: &str) -> String {
        let masked = self.blocks.masker.clone().with_format(Format::Mixed).mask_text(text);
        if masked == text || self.reveal.is_allowed() {
            return text.into();
        }
        masked.into_owned()
    }

    /// For data in which a mask has no place.
    pub(crate) fn stored_bytes(&mut self) -> StoredBytes<'_, 'a> {
        StoredBytes {
            permit: self,
            offset: 0,
            searched: HashMap::new(),
            is_revealed: false,
        }
    }
}

impl Read for ReadPermit<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.ready.read(buffer)?;
            let Some(index) = self.next_block.filter(|_| length == 0 && !buffer.is_empty()) else {
                return Ok(length);
            };
            self.load(index)?;
        }
    }
}

impl BufRead for ReadPermit<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.ready.fill_buf()?.is_empty()
            && let Some(index) = self.next_block
        {
            self.load(index)?;
        }
        self.ready.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.ready.consume(length);
    }
}

/// A file's bytes as they are stored. A read that touches a secret fails, unless the agent may `reveal` it.
pub(crate) struct StoredBytes<'p, 'a> {
    permit: &'p mut ReadPermit<'a>,
    offset: u64,
    /// By index, each block that was searched: where it ended then, and what masks would hide in it.
    searched: HashMap<u64, (u64, Vec<Range<u64>>)>,
    is_revealed: bool,
}

impl Read for StoredBytes<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ReadPermit { blocks, reveal, .. } = self.permit;
        let index = self.offset / BLOCK_BYTES;
        let (searched_end, hidden) = match self.searched.entry(index) {
            Entry::Occupied(searched) => searched.into_mut(),
            Entry::Vacant(place) => {
                let block = blocks.get(index)?;
                place.insert((block.offsets().end, block.hidden_from(index * BLOCK_BYTES)))
            }
        };
        let end = (*searched_end).min(self.offset + buffer.len() as u64);
        let touched = hidden
            .iter()
            .find(|secret| secret.start < end && self.offset < secret.end);
        if let Some(secret) = touched.filter(|_| !self.is_revealed) {
            reveal.require(&format!(
                "The file holds a secret from byte {} on, and binary data cannot be masked. Read the file as text, \
                 or read other bytes.",
                secret.start
            ))?;
            self.is_revealed = true;
        }
        let length = blocks.stored.read_range(self.offset..end)?.as_slice().read(buffer)?;
        self.offset += length as u64;
        Ok(length)
    }
}

impl Seek for StoredBytes<'_, '_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.permit.size.checked_add_signed(step),
        };
        // The system allows no larger offset either, and sums of offsets then cannot overflow.
        let offset = offset.filter(|offset| i64::try_from(*offset).is_ok());
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// What `list` lets an agent know. For a link, all but `is_link` describe its target.
pub(crate) struct EntryInfo {
    pub path: PathBuf,
    pub size: u64,
    pub mode: u32,
    pub hard_links: u64,
    pub is_file: bool,
    pub is_directory: bool,
    pub is_link: bool,
    pub readable: bool,
    pub writable: bool,
    pub created: Option<SystemTime>,
    pub modified: Option<SystemTime>,
    pub accessed: Option<SystemTime>,
}

impl<'a> Access<'a> {
    pub(crate) fn read(&self, asked: &str) -> Outcome<ReadPermit<'a>> {
        let (entry, proof) = self.authorizer.authorize(|checks| {
            let entry = self.find(checks, asked, &[Kind::File])?;
            self.check_readable(checks, &entry).map(|()| entry)
        })?;
        require_regular(&entry)?;
        ReadPermit::open(&proof, &entry, *self).at(asked)
    }

    /// If not, a masked file holds `term`, in any letter case, only where the stored file does.
    pub(crate) fn could_overlap_mask(&self, term: &str) -> bool {
        self.workspace.secrecy.secrets.could_overlap_mask(term)
    }

    pub(crate) fn exists(&self, asked: &str) -> Outcome<bool> {
        let (exists, _) = self.authorizer.authorize(|checks| {
            let entry = self.locate(checks, asked, Lookup::Read, Kind::File)?;
            if entry.found.is_none() {
                entry.check_absence(checks)?;
            }
            Ok(entry.found.is_some())
        })?;
        Ok(exists)
    }

    pub(crate) fn inspect(&self, asked: &str) -> Outcome<EntryInfo> {
        let (entry, _) = self
            .authorizer
            .authorize(|checks| self.find(checks, asked, &[Kind::File, Kind::Directory]))?;
        let metadata = entry.found.as_ref().ok_or(io::ErrorKind::NotFound.into()).at(asked)?;
        Ok(self.entry_info(&entry.handle, metadata, &entry.names, &entry.links))
    }

    pub(super) fn entry_info(
        &self,
        handle: &EntryHandle,
        metadata: &Metadata,
        names: &[PathBuf],
        links: &[PathBuf],
    ) -> EntryInfo {
        let kind = kind_of(metadata.file_type());
        let allows = |action| {
            self.authorizer.allows(&[action], names, kind) && self.authorizer.allows(&[action], links, Kind::Symlink)
        };
        let dir = &handle.folder.dir;
        let name = &handle.name;
        let (to_read, to_write) = match kind {
            Kind::Directory => (Action::List, Action::Create),
            _ => (Action::Read, Action::Write),
        };
        let time = |time: io::Result<cap_std::time::SystemTime>| time.ok().map(|time| time.into_std());
        EntryInfo {
            path: links.first().unwrap_or(&handle.path).clone(),
            size: metadata.len(),
            mode: platform::mode(metadata),
            hard_links: metadata.nlink(),
            is_file: metadata.is_file(),
            is_directory: metadata.is_dir(),
            is_link: !links.is_empty(),
            readable: allows(to_read)
                && matches!(self.closed_hard_link(|| handle.path.clone(), metadata), Ok(None))
                && platform::may_read(dir, name).is_ok(),
            writable: allows(to_write) && platform::may_write(dir, name).is_ok(),
            created: time(metadata.created()),
            modified: time(metadata.modified()),
            accessed: time(metadata.accessed()),
        }
    }
}

/// Merely opening a device can have effects, so the kind is checked before as well as after.
pub(super) fn require_regular(entry: &Located) -> Outcome<()> {
    if entry.found.as_ref().is_some_and(Metadata::is_file) {
        return Ok(());
    }
    Err(special_file()).at(entry.asked)
}
