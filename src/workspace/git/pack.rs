//! Reads the objects of one pack through its handle. Neither the pack nor a large object is ever held in memory.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cap_std::fs::File;
use flate2::bufread::ZlibDecoder;

use super::delta;
use super::id::Id;
use super::object::{Excess, Kind, Object, damaged, if_readable, read_exactly};
use super::pack_index::PackIndex;
use crate::base::control::CallControl;
use crate::workspace::handle::Folder;

pub(super) const SIGNATURE: &[u8] = b"PACK\0\0\0";
const HEADER_BYTES: u64 = 12;
const MAX_INDEX_BYTES: u64 = 1 << 30;
const MAX_ENTRY_HEADER_BYTES: u64 = 48;
/// Git makes no longer chain of deltas than 4095.
const MAX_CHAIN: usize = 10_000;
const CACHE_GENERATION_BYTES: usize = 32 << 20;
pub(super) const OFFSET_DELTA: u8 = 6;
const ID_DELTA: u8 = 7;

/// An object's number in its pack, in the order in which they are stored.
pub(super) type Position = usize;

pub(super) struct Pack {
    reader: BufReader<File>,
    pub index: PackIndex,
    /// By position, each object's offset and its row in the index.
    entries: Vec<(u64, u32)>,
    /// Where the last object ends.
    end: u64,
    /// Tells this pack's objects from others in a [`BaseCache`].
    serial: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    Whole(Kind),
    Delta { base: Position, is_by_offset: bool },
}

pub(super) struct Entry {
    pub form: Form,
    /// Of the object or the delta, once inflated.
    pub size: u64,
    pub start: u64,
    pub data_start: u64,
    pub end: u64,
}

/// The objects that were read last. Most deltas build on one of them.
pub(super) struct BaseCache<'a> {
    pub control: &'a CallControl,
    newer: HashMap<(u64, Position), Object>,
    older: HashMap<(u64, Position), Object>,
    newer_bytes: usize,
}

impl<'a> BaseCache<'a> {
    pub(super) fn new(control: &'a CallControl) -> Self {
        Self {
            control,
            newer: HashMap::new(),
            older: HashMap::new(),
            newer_bytes: 0,
        }
    }

    fn get(&self, key: (u64, Position)) -> Option<Object> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).cloned()
    }

    fn put(&mut self, key: (u64, Position), object: &Object) {
        if self.newer_bytes > CACHE_GENERATION_BYTES {
            self.older = std::mem::take(&mut self.newer);
            self.newer_bytes = 0;
        }
        if self.newer.insert(key, object.clone()).is_none() {
            self.newer_bytes += object.bytes.len() + 100;
        }
    }
}

impl Pack {
    /// Opens the pack `name` and its index.
    pub(super) fn open(folder: &Folder, name: &OsStr) -> io::Result<Self> {
        static NEXT_SERIAL: AtomicU64 = AtomicU64::new(0);
        let (mut file, metadata) = folder.open_file(name)?;
        let mut header = [0; HEADER_BYTES as usize];
        file.read_exact(&mut header)?;
        let mut last_bytes = [0; 32];
        file.seek(SeekFrom::End(-32))?;
        file.read_exact(&mut last_bytes)?;

        let (mut index_file, index_metadata) = folder.open_file(Path::new(name).with_extension("idx").as_os_str())?;
        if index_metadata.len() > MAX_INDEX_BYTES {
            return Err(Excess("a pack index of more than 1 GiB").into());
        }
        let mut bytes = vec![0; index_metadata.len() as usize];
        index_file.read_exact(&mut bytes)?;
        let index = PackIndex::parse(bytes, &last_bytes).ok_or_else(damaged)?;

        let entries = (0..index.count).map(|row| Some((index.offset(row)?, row as u32)));
        let mut entries: Vec<_> = entries.collect::<Option<_>>().ok_or_else(damaged)?;
        entries.sort_unstable();
        let end = metadata.len().saturating_sub(index.format.id_bytes() as u64);
        let offsets = entries.iter().map(|(offset, _)| *offset).chain([end]);
        let is_sound = header.starts_with(SIGNATURE)
            && header.ends_with(&(index.count as u32).to_be_bytes())
            && offsets.clone().next() == Some(HEADER_BYTES)
            && offsets.is_sorted_by(|earlier, later| earlier < later);
        if !is_sound {
            return Err(damaged());
        }
        Ok(Self {
            reader: BufReader::new(file),
            index,
            entries,
            end,
            serial: NEXT_SERIAL.fetch_add(1, Relaxed),
        })
    }

    pub(super) fn id(&self, position: Position) -> io::Result<Id> {
        let row = self.entries.get(position).map(|(_, row)| *row as usize);
        row.and_then(|row| self.index.id(row)).ok_or_else(damaged)
    }

    pub(super) fn position_of(&self, id: &Id) -> Option<Position> {
        self.position_at(self.index.offset(self.index.row_of(id)?)?)
    }

    fn position_at(&self, offset: u64) -> Option<Position> {
        self.entries.binary_search_by_key(&offset, |(offset, _)| *offset).ok()
    }

    /// The stored bytes from `start` to `end`.
    pub(super) fn stored(&mut self, start: u64, end: u64) -> io::Result<io::Take<&mut BufReader<File>>> {
        // A relative seek keeps the buffer, which mostly holds the next object already.
        let current = self.reader.stream_position()?;
        self.reader.seek_relative(start.cast_signed() - current.cast_signed())?;
        Ok(self.reader.by_ref().take(end.saturating_sub(start)))
    }

    pub(super) fn entry(&mut self, position: Position) -> io::Result<Entry> {
        let (start, _) = *self.entries.get(position).ok_or_else(damaged)?;
        let end = self.entries.get(position + 1).map_or(self.end, |(offset, _)| *offset);
        let mut buffer = [0; MAX_ENTRY_HEADER_BYTES as usize];
        let header = buffer.split_at_mut(MAX_ENTRY_HEADER_BYTES.min(end - start) as usize).0;
        self.stored(start, end)?.read_exact(header)?;
        let mut rest = &*header;
        let (form, size) = self.parse_header(&mut rest, start).ok_or_else(damaged)?;
        Ok(Entry {
            form,
            size,
            start,
            data_start: start + (header.len() - rest.len()) as u64,
            end,
        })
    }

    fn parse_header(&self, rest: &mut &[u8], start: u64) -> Option<(Form, u64)> {
        let first = *rest.split_off_first()?;
        let high_bits = if first & 0x80 == 0 { 0 } else { delta::take_size(rest)? };
        let size = high_bits.checked_mul(16)? | u64::from(first & 15);
        let form = match first >> 4 & 7 {
            OFFSET_DELTA => Form::Delta {
                base: self.position_at(start.checked_sub(take_distance(rest)?)?)?,
                is_by_offset: true,
            },
            // Git keeps no pack whose deltas build on another pack.
            ID_DELTA => Form::Delta {
                base: self.position_of(&Id::from_bytes(rest.split_off(..self.index.format.id_bytes())?)?)?,
                is_by_offset: false,
            },
            code => Form::Whole(Kind::ALL.into_iter().find(|kind| *kind as u8 == code)?),
        };
        Some((form, size))
    }

    fn inflating(&mut self, entry: &Entry) -> io::Result<impl Read> {
        Ok(ZlibDecoder::new(self.stored(entry.data_start, entry.end)?))
    }

    /// By position, what each object is. `None` for a damaged one. This inflates nothing.
    pub(super) fn kinds(&mut self, control: &CallControl) -> io::Result<Vec<Option<Kind>>> {
        let mut forms = Vec::with_capacity(self.entries.len());
        for position in 0..self.entries.len() {
            control.check()?;
            forms.push(if_readable(self.entry(position))?.map(|entry| entry.form));
        }
        let mut kinds = Vec::with_capacity(forms.len());
        for mut position in 0..forms.len() {
            control.check()?;
            let mut kind = None;
            for _ in 0..MAX_CHAIN {
                match (kinds.get(position), forms.get(position)) {
                    (None, Some(Some(Form::Delta { base, .. }))) => {
                        position = *base;
                        continue;
                    }
                    (None, Some(Some(Form::Whole(whole)))) => kind = Some(*whole),
                    (known, _) => kind = known.copied().flatten(),
                }
                break;
            }
            kinds.push(kind);
        }
        Ok(kinds)
    }

    pub(super) fn size(&mut self, position: Position) -> io::Result<u64> {
        let entry = self.entry(position)?;
        if let Form::Whole(_) = entry.form {
            return Ok(entry.size);
        }
        let start = read_exactly(self.inflating(&entry)?, entry.size.min(20))?;
        let [_, size] = delta::take_sizes(&mut start.as_slice()).ok_or_else(damaged)?;
        Ok(size)
    }

    pub(super) fn read(&mut self, mut position: Position, cache: &mut BaseCache) -> io::Result<Object> {
        let mut deltas = Vec::new();
        let mut object = loop {
            if let Some(object) = cache.get((self.serial, position)) {
                break object;
            }
            let entry = self.entry(position)?;
            match entry.form {
                Form::Whole(kind) => {
                    let bytes = Rc::new(read_exactly(self.inflating(&entry)?, entry.size)?);
                    break Object { kind, bytes };
                }
                Form::Delta { .. } if deltas.len() == MAX_CHAIN => return Err(damaged()),
                Form::Delta { base, .. } => {
                    deltas.push((position, entry));
                    position = base;
                }
            }
        };
        cache.put((self.serial, position), &object);
        for (position, entry) in deltas.into_iter().rev() {
            cache.control.check()?;
            let delta = read_exactly(self.inflating(&entry)?, entry.size)?;
            object.bytes = Rc::new(delta::apply(&object.bytes, &delta)?);
            cache.put((self.serial, position), &object);
        }
        Ok(object)
    }
}

/// How far before a delta its base begins.
fn take_distance(rest: &mut &[u8]) -> Option<u64> {
    let distance = crate::workspace::git_index::varint(rest)?;
    (distance > 0).then_some(distance as u64)
}
