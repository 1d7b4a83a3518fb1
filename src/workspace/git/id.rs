//! The ids of git's objects, in both of its hash functions.

use std::fmt;
use std::io::{self, Write};
use std::path::PathBuf;

use sha2::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Format {
    Sha1,
    Sha256,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Id {
    /// A SHA-1 is padded with zeros.
    bytes: [u8; 32],
    format: Format,
}

#[derive(Clone)]
pub(super) enum Hasher {
    Sha1(sha1::Sha1),
    Sha256(sha2::Sha256),
}

impl Format {
    pub(super) const ALL: [Self; 2] = [Self::Sha1, Self::Sha256];

    pub(super) fn id_bytes(self) -> usize {
        match self {
            Self::Sha1 => 20,
            Self::Sha256 => 32,
        }
    }

    pub(super) fn hasher(self) -> Hasher {
        match self {
            Self::Sha1 => Hasher::Sha1(Digest::new()),
            Self::Sha256 => Hasher::Sha256(Digest::new()),
        }
    }

    pub(super) fn digest(self, bytes: &[u8]) -> Id {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        hasher.finish()
    }
}

impl Id {
    fn new(format: Format, digest: &[u8]) -> Self {
        let mut bytes = [0; 32];
        let length = digest.len().min(bytes.len());
        bytes.split_at_mut(length).0.copy_from_slice(digest.split_at(length).0);
        Self { bytes, format }
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let format = Format::ALL
            .into_iter()
            .find(|format| format.id_bytes() == bytes.len())?;
        Some(Self::new(format, bytes))
    }

    pub(super) fn from_hex(text: &[u8]) -> Option<Self> {
        let mut buffer = [0; 32];
        let bytes = buffer.get_mut(..text.len() / 2)?;
        hex::decode_to_slice(text, bytes).ok()?;
        Self::from_bytes(bytes)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        self.bytes.split_at(self.format.id_bytes()).0
    }

    pub(super) fn format(&self) -> Format {
        self.format
    }

    /// Where the loose object lies in an `objects` folder.
    pub(crate) fn loose_path(&self) -> PathBuf {
        let hex = self.to_string();
        let (folder, name) = hex.split_at(2);
        [folder, name].iter().collect()
    }

    /// Where Git LFS keeps the file with this SHA-256, in a git folder.
    pub(super) fn large_file_path(&self) -> PathBuf {
        let hex = self.to_string();
        let (first, rest) = hex.split_at(2);
        ["lfs", "objects", first, rest.split_at(2).0, &hex].iter().collect()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.as_bytes()))
    }
}

impl Hasher {
    pub(super) fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Sha1(hasher) => hasher.update(bytes),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    pub(super) fn finish(self) -> Id {
        match self {
            Self::Sha1(hasher) => Id::new(Format::Sha1, &hasher.finalize()),
            Self::Sha256(hasher) => Id::new(Format::Sha256, &hasher.finalize()),
        }
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
