//! Writes a copy of a pack without its closed blobs.
//!
//! Objects are copied as they are stored. Only a delta whose base is closed is rebuilt and stored whole, since it could
//! not be read otherwise. A delta on an open base holds nothing but bytes of its own object.
//!
//! A blob from outside the roots keeps its id in the copy, with its stand-in for content. Git checks the id only to send
//! the blob or to show it by itself.

use std::collections::HashSet;
use std::io::{self, BufWriter, Seek, Write};

use cap_std::fs::File;
use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

use super::closed::HeldPack;
use super::id::{Format, Hasher, Id};
use super::object::{Excess, Kind, damaged, if_readable};
use super::pack::{BaseCache, Form, OFFSET_DELTA, Pack, SIGNATURE};
use super::pack_index::{Indexed, index_bytes};
use super::stand_in::StandIn;
use crate::base::digest::BLOCK;
use crate::workspace::Access;
use crate::workspace::git_index::varint_bytes;

struct PackWriter<'f> {
    file: BufWriter<&'f mut File>,
    hasher: Hasher,
    /// Of the present object.
    crc: Crc,
    offset: u64,
    objects: Vec<Indexed>,
}

/// Writes the pack to `file`, and returns its index. If a part of the pack cannot be read, the copy is empty.
pub(crate) fn filter_pack(access: &Access, closed: &HeldPack, file: &mut File) -> io::Result<Vec<u8>> {
    let handle = access.opener().entry_handle(&closed.path)?;
    let copy = Pack::open(&handle.folder, &handle.name).and_then(|pack| copy_open(access, pack, closed, file));
    match if_readable(copy) {
        Ok(Some(index)) => return Ok(index),
        Err(error) if Excess::of(&error).is_none() => return Err(error),
        _ => tracing::warn!(
            "commands get none of {}, as it is damaged or has too large a delta. Run `git repack -adf` there",
            closed.path.display()
        ),
    }
    file.set_len(0)?;
    file.rewind()?;
    PackWriter::new(file, closed.format, 0)?.finish()
}

fn copy_open(access: &Access, mut pack: Pack, closed: &HeldPack, file: &mut File) -> io::Result<Vec<u8>> {
    let blobs = &closed.blobs;
    let outside = closed.outside.as_ref().map_or(&[][..], |outside| &outside.ids);
    // An index that lacks one of them is not the pack's own.
    if blobs.iter().any(|blob| pack.position_of(blob).is_none()) {
        return Err(damaged());
    }
    let blobs: HashSet<&Id> = blobs.iter().collect();
    let mut open = Vec::new();
    for position in 0..pack.index.count {
        let id = pack.id(position)?;
        if !blobs.contains(&id) && outside.binary_search(&id).is_err() {
            open.push(position);
        }
    }
    let stood_in: Vec<&Id> = outside.iter().filter(|blob| !blobs.contains(blob)).collect();
    let mut writer = PackWriter::new(file, pack.index.format, open.len() + stood_in.len())?;
    let mut cache = BaseCache::new(access.control);
    for &position in &open {
        access.control.check()?;
        let entry = pack.entry(position)?;
        let offset = writer.offset;
        writer.crc.reset();
        match entry.form {
            Form::Delta { base, .. } if open.binary_search(&base).is_err() => {
                let object = pack.read(position, &mut cache)?;
                writer.write_all(&entry_header(object.kind as u8, object.bytes.len() as u64))?;
                let mut encoder = ZlibEncoder::new(&mut writer, Compression::fast());
                encoder.write_all(&object.bytes)?;
                encoder.finish()?;
            }
            Form::Delta { base, is_by_offset } if is_by_offset => {
                let copied = open.binary_search(&base).ok().and_then(|at| writer.objects.get(at));
                let distance = offset - copied.ok_or_else(damaged)?.offset;
                writer.write_all(&entry_header(OFFSET_DELTA, entry.size))?;
                writer.write_all(&varint_bytes(distance))?;
                io::copy(&mut pack.stored(entry.data_start, entry.end)?, &mut writer)?;
            }
            _ => drop(io::copy(&mut pack.stored(entry.start, entry.end)?, &mut writer)?),
        }
        writer.objects.push(Indexed {
            id: pack.id(position)?,
            offset,
            crc: writer.crc.sum(),
        });
    }
    for &id in stood_in {
        access.control.check()?;
        let offset = writer.offset;
        let text = StandIn::text_for(&id);
        writer.crc.reset();
        writer.write_all(&entry_header(Kind::Blob as u8, text.len() as u64))?;
        writer.write_all(&uncompressed_zlib(text.as_bytes()))?;
        let crc = writer.crc.sum();
        writer.objects.push(Indexed { id, offset, crc });
    }
    writer.finish()
}

fn entry_header(code: u8, size: u64) -> Vec<u8> {
    let mut header = Vec::new();
    let mut byte = code << 4 | (size & 15) as u8;
    let mut rest = size >> 4;
    while rest > 0 {
        header.push(byte | 0x80);
        byte = (rest & 0x7f) as u8;
        rest >>= 7;
    }
    header.push(byte);
    header
}

/// One stored block (RFC 1950 and 1951), for less than 64 KiB. Setting up a compressor would take most of the time.
fn uncompressed_zlib(bytes: &[u8]) -> Vec<u8> {
    const ADLER_MODULUS: u32 = 65521;
    let mut low = 1;
    let mut high = 0;
    for byte in bytes {
        low = (low + u32::from(*byte)) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    let length = bytes.len() as u16;
    let lengths = [length, !length].map(u16::to_le_bytes).concat();
    [
        &[0x78, 0x01, 0x01][..],
        &lengths,
        bytes,
        &(high << 16 | low).to_be_bytes(),
    ]
    .concat()
}

impl<'f> PackWriter<'f> {
    fn new(file: &'f mut File, format: Format, count: usize) -> io::Result<Self> {
        let mut writer = Self {
            file: BufWriter::with_capacity(BLOCK, file),
            hasher: format.hasher(),
            crc: Crc::new(),
            offset: 0,
            objects: Vec::with_capacity(count),
        };
        writer.write_all(&[SIGNATURE, &[2], &(count as u32).to_be_bytes()].concat())?;
        Ok(writer)
    }

    /// Returns the index.
    fn finish(mut self) -> io::Result<Vec<u8>> {
        let checksum = self.hasher.finish();
        self.file.write_all(checksum.as_bytes())?;
        self.file.flush()?;
        Ok(index_bytes(self.objects, checksum))
    }
}

impl Write for PackWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes)?;
        self.hasher.update(bytes);
        self.crc.update(bytes);
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
