//! SHA-256 digests and random ids as lower-case hex, and helpers that copy and compare streams.

use std::io::{self, BufRead, BufReader, Read, Write};

use sha2::{Digest, Sha256};

/// How many bytes to read or write at once when streaming a file.
pub(crate) const BLOCK: usize = 128 << 10;
const SMALL_FILE_BYTES: u64 = 16 << 10;

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    to_hex(&Sha256::digest(bytes))
}

pub(crate) fn sha256_of(reader: impl Read) -> io::Result<String> {
    let mut hashing = Hashing::new(io::sink());
    copy_stream(reader, &mut hashing)?;
    Ok(hashing.finish())
}

/// `io::copy` in large blocks.
pub(crate) fn copy_stream(reader: impl Read, writer: &mut (impl Write + ?Sized)) -> io::Result<u64> {
    // Most files are small, and clearing a large buffer would take longer than copying them.
    let mut reader = reader.take(SMALL_FILE_BYTES);
    let head = io::copy(&mut reader, writer)?;
    if head == SMALL_FILE_BYTES {
        Ok(head + io::copy(&mut BufReader::with_capacity(BLOCK, reader.into_inner()), writer)?)
    } else {
        Ok(head)
    }
}

/// How many bytes two readers have in common before they differ or one ends.
pub(crate) fn common_prefix_len(one: impl Read, other: impl Read) -> io::Result<u64> {
    let mut one = BufReader::with_capacity(BLOCK, one);
    let mut other = BufReader::with_capacity(BLOCK, other);
    let mut shared = 0;
    loop {
        let a = one.fill_buf()?;
        let b = other.fill_buf()?;
        let length = a.len().min(b.len());
        if length == 0 || a.get(..length) != b.get(..length) {
            return Ok(shared + a.iter().zip(b).take_while(|(a, b)| a == b).count() as u64);
        }
        one.consume(length);
        other.consume(length);
        shared += length as u64;
    }
}

/// A writer that digests what passes through it.
pub(crate) struct Hashing<W> {
    inner: W,
    hasher: Sha256,
}

impl<W: Write> Hashing<W> {
    pub(crate) fn new(inner: W) -> Self {
        Self {
            inner,
            hasher: Sha256::new(),
        }
    }

    pub(crate) fn finish(self) -> String {
        to_hex(&self.hasher.finalize())
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(bytes.split_at(written).0);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[expect(clippy::expect_used, reason = "nothing is safe to do on a host without randomness")]
pub(crate) fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the operating system gives random bytes");
    bytes
}

pub(crate) fn random_id() -> String {
    to_hex(&random::<8>())
}

/// `hex::encode` pushes one character at a time, which takes longer than hashing a short input.
fn to_hex(bytes: &[u8]) -> String {
    let mut text = vec![0; 2 * bytes.len()];
    let _ = hex::encode_to_slice(bytes, &mut text);
    String::from_utf8(text).unwrap_or_default()
}
