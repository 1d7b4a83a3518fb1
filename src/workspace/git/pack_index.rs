//! Reads and writes version 2 of a pack's `.idx` file, which lists the pack's objects by id.

use super::id::{Format, Id};

const SIGNATURE: &[u8] = b"\xfftOc\0\0\0\x02";
const IDS_START: usize = SIGNATURE.len() + 256 * 4;
/// Marks an offset that stands in the table of 64-bit offsets.
const LARGE: u32 = 1 << 31;

pub(super) struct PackIndex {
    bytes: Vec<u8>,
    pub format: Format,
    pub count: usize,
}

/// One object of a pack that is being written.
pub(super) struct Indexed {
    pub id: Id,
    pub offset: u64,
    pub crc: u32,
}

impl PackIndex {
    /// `pack_end` has the last bytes of the pack. They hold its checksum, which tells the hash function.
    pub(super) fn parse(bytes: Vec<u8>, pack_end: &[u8]) -> Option<Self> {
        let names_pack = |format: &Format| {
            let length = format.id_bytes();
            let checksum = bytes
                .len()
                .checked_sub(2 * length)
                .and_then(|at| bytes.get(at..at + length));
            checksum.is_some_and(|checksum| pack_end.ends_with(checksum))
        };
        let format = Format::ALL.into_iter().find(names_pack)?;
        let count = u32::from_be_bytes(*bytes.get(IDS_START - 4..)?.first_chunk()?) as usize;
        let length = count.checked_mul(format.id_bytes() + 8)?.checked_add(IDS_START)?;
        let index = Self { bytes, format, count };
        let is_whole = index.bytes.starts_with(SIGNATURE) && length <= index.bytes.len();
        (is_whole && (0..count).map(|row| index.id_bytes(row)).is_sorted()).then_some(index)
    }

    fn id_bytes(&self, row: usize) -> &[u8] {
        let length = self.format.id_bytes();
        let start = IDS_START + row * length;
        self.bytes.get(start..start + length).unwrap_or_default()
    }

    pub(super) fn id(&self, row: usize) -> Option<Id> {
        Id::from_bytes(self.id_bytes(row))
    }

    pub(super) fn offset(&self, row: usize) -> Option<u64> {
        let offsets = self
            .bytes
            .get(IDS_START + self.count * (self.format.id_bytes() + 4)..)?;
        let offset = u32::from_be_bytes(*offsets.get(4 * row..)?.first_chunk()?);
        if offset & LARGE == 0 {
            return Some(offset.into());
        }
        let large = offsets
            .get(4 * self.count..)?
            .get(((offset & !LARGE) as usize).checked_mul(8)?..)?;
        Some(u64::from_be_bytes(*large.first_chunk()?))
    }

    pub(super) fn row_of(&self, id: &Id) -> Option<usize> {
        let mut rows = 0..self.count;
        while !rows.is_empty() {
            let middle = rows.start.midpoint(rows.end);
            match self.id_bytes(middle).cmp(id.as_bytes()) {
                std::cmp::Ordering::Less => rows.start = middle + 1,
                std::cmp::Ordering::Greater => rows.end = middle,
                std::cmp::Ordering::Equal => return Some(middle),
            }
        }
        None
    }
}

pub(super) fn index_bytes(mut objects: Vec<Indexed>, pack_checksum: Id) -> Vec<u8> {
    objects.sort_unstable_by_key(|object| object.id);
    let mut bytes = SIGNATURE.to_vec();
    for first in 0..=u8::MAX {
        let up_to = objects.partition_point(|object| object.id.as_bytes().first() <= Some(&first));
        bytes.extend((up_to as u32).to_be_bytes());
    }
    bytes.extend(objects.iter().flat_map(|object| object.id.as_bytes()));
    bytes.extend(objects.iter().flat_map(|object| object.crc.to_be_bytes()));
    let mut large = Vec::new();
    for object in &objects {
        if object.offset < u64::from(LARGE) {
            bytes.extend((object.offset as u32).to_be_bytes());
        } else {
            bytes.extend((LARGE | (large.len() / 8) as u32).to_be_bytes());
            large.extend(object.offset.to_be_bytes());
        }
    }
    bytes.extend(large);
    bytes.extend(pack_checksum.as_bytes());
    let checksum = pack_checksum.format().digest(&bytes);
    bytes.extend(checksum.as_bytes());
    bytes
}
