//! Verifies one stream record by record: their order, digests and signatures. This module only reads.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use ed25519_dalek::VerifyingKey;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::chain_end::ChainEnd;
use super::checkpoint_file::{ExpectedHead, Head};
use super::header::Header;
use super::key::is_signed_by;
use super::link::parse_link;
use super::rotation::KeyRing;
use super::segments::{Line, Lines, Segment, is_being_written};
use crate::base::digest::BLOCK;

const UNTRUSTED: &str = "the stream names a key that is not trusted; if it is another server's, pass its --public-key";
const CUT_SHORT: &str = "the line is cut short, yet another segment follows";
/// A running server signs within a second, so `verify` waits for the signature of its newest records.
const MAX_WAIT_FOR_SIGNATURE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// An error or a warning about one record.
#[derive(Serialize)]
pub(crate) struct Finding {
    /// The stream's name, if none of its files is left.
    pub file: String,
    /// 0 if the problem is not in any one line.
    pub line: u64,
    pub seq: u64,
    pub problem: String,
}

/// A stream that is intact as far as it goes, but whose server is gone and will not seal it.
pub(crate) struct DeadStream {
    pub name: String,
    pub unsigned: u64,
    pub has_signature: bool,
    /// The digest of the incomplete line that it ends in, if there is one.
    pub torn_sha256: Option<String>,
    pub(super) end: ChainEnd,
    /// `None` if it has no record yet.
    pub(super) public_key: Option<String>,
    pub(super) last_segment: Segment,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a Path,
    line: u64,
    seq: u64,
}

impl<'a> Place<'a> {
    fn of_head(expected: ExpectedHead<'a>) -> Self {
        Self {
            file: expected.file,
            line: 0,
            seq: expected.head.seq,
        }
    }

    fn finding(self, problem: impl Into<String>) -> Finding {
        Finding {
            file: self.file.display().to_string(),
            line: self.line,
            seq: self.seq,
            problem: problem.into(),
        }
    }
}

pub(super) struct Chain<'a> {
    name: &'a str,
    trusted: &'a mut KeyRing,
    key: Option<VerifyingKey>,
    /// The heads from checkpoint files that are still to be compared, the nearest last.
    heads_to_reach: Vec<ExpectedHead<'a>>,
    /// The last good record, and the digest of its line in hex.
    last: Place<'a>,
    digest: [u8; 64],
    checkpoint: Option<String>,
    signed_through: u64,
    sealed: bool,
    /// The incomplete line that was read last, and its digest.
    torn: Option<(Place<'a>, [u8; 64])>,
    /// How many records a checkpoint file or an account of a `prune` replaced.
    skipped: u64,
    /// The last record that such an account covers.
    pruned_through: u64,
    /// The line of the last `operator` record.
    pub operator_record: Vec<u8>,
    /// How many records an operator signed as they were found.
    pub operator_signed: u64,
    /// Set if all that the stream lacks is a seal.
    pub dead: Option<DeadStream>,
    pub warnings: Vec<Finding>,
}

impl<'a> Chain<'a> {
    pub(super) fn new(
        name: &'a str,
        trusted: &'a mut KeyRing,
        mut heads_to_reach: Vec<ExpectedHead<'a>>,
        pruned_through: u64,
    ) -> Self {
        heads_to_reach.sort_by_key(|expected| std::cmp::Reverse(expected.head.seq));
        Self {
            name,
            trusted,
            key: None,
            heads_to_reach,
            last: Place {
                file: Path::new(name),
                line: 0,
                seq: 0,
            },
            digest: [b'0'; 64],
            checkpoint: None,
            signed_through: 0,
            sealed: false,
            torn: None,
            skipped: 0,
            pruned_through,
            operator_record: Vec::new(),
            operator_signed: 0,
            dead: None,
            warnings: Vec::new(),
        }
    }

    /// Returns the first bad record. `progress` is told how many bytes have been read.
    pub(super) fn verify(&mut self, segments: &'a [Segment], progress: impl Fn(u64)) -> io::Result<Option<Finding>> {
        let mut lines = Lines::new(segments);
        let mut bad = self.read(&mut lines, u64::MAX, progress)?;
        let due = self.last.seq + u64::from(self.torn.is_some());
        let started = Instant::now();
        let mut is_live = false;
        while bad.is_none() && !self.sealed {
            // This is tested before the last read. Otherwise a server that seals and stops in between would seem killed.
            is_live = segments.last().is_some_and(is_being_written);
            if self.signed_through >= due {
                break;
            }
            self.torn = None;
            lines = Lines::resume(segments, lines.position(), BLOCK);
            bad = self.read(&mut lines, due, |_| {})?;
            if self.signed_through >= due || !is_live || started.elapsed() > MAX_WAIT_FOR_SIGNATURE {
                break;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(bad.or_else(|| self.end(segments, is_live).err()))
    }

    /// Reads on to the end, or until record `due` is signed.
    fn read(&mut self, lines: &mut Lines<'a>, due: u64, progress: impl Fn(u64)) -> io::Result<Option<Finding>> {
        while self.signed_through < due {
            match lines.next_line().map(|line| line.is_some()) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) if is_damage(&error) => {
                    let here = self.next_place(lines.file(), 0);
                    return Ok(Some(here.finding(format!("the compressed file is damaged ({error})"))));
                }
                Err(error) => return Err(error),
            }
            let line = lines.current();
            if self.last.seq == 0
                && let Some(first) = Header::from_prefix(line.bytes)
                && let Err(finding) = self.skip_archived(|seq| seq.checked_add(1) == Some(first.seq))
            {
                return Ok(Some(finding));
            }
            let here = self.next_place(lines.file(), line.number);
            if let Some((torn, digest)) = self.torn {
                // Only an operator's seal that names the torn line's digest may follow it.
                let named = parse_link(line.bytes, here.seq, self.name)
                    .ok()
                    .and_then(|seal| seal.torn_sha256);
                if line.torn || named.is_none_or(|named| named.as_bytes() != digest) {
                    return Ok(Some(torn.finding(CUT_SHORT)));
                }
            }
            if self.sealed {
                return Ok(Some(here.finding("it was added after the stream was sealed")));
            } else if line.torn {
                self.torn = Some((here, digest(line.bytes)));
            } else if let Err(finding) = self.accept(line, here) {
                return Ok(Some(finding.unwrap_or_else(|| self.locate_broken_link(here, lines))));
            }
            if here.seq.is_multiple_of(1024) {
                progress(lines.bytes_read());
            }
        }
        Ok(None)
    }

    fn next_place(&self, file: &'a Path, line: u64) -> Place<'a> {
        Place {
            file,
            line,
            seq: self.last.seq + 1,
        }
    }

    /// Checks a whole line. The error is `None` if its `prev` is wrong, because either of two lines may be at fault.
    fn accept(&mut self, line: Line, here: Place<'a>) -> Result<(), Option<Finding>> {
        // Digests and signatures cover a line's bytes, not its meaning. So unless a record opens a
        // file, signs, or is an operator's, only its header must be read.
        let is_plain = Header::from_prefix(line.bytes).is_some_and(|header| {
            let is_special = here.seq == 1 || matches!(header.kind, "start" | "segment" | "operator" | "checkpoint");
            !is_special && self.torn.is_none() && header.seq == here.seq && header.prev.as_bytes() == self.digest
        });
        if !is_plain {
            self.check_in_full(line.bytes, here)?;
        }
        self.last = here;
        self.digest = digest(line.bytes);
        Ok(self.compare_heads()?)
    }

    fn check_in_full(&mut self, record: &[u8], here: Place) -> Result<(), Option<Finding>> {
        let link = parse_link(record, here.seq, self.name).map_err(|problem| here.finding(problem))?;
        if link.prev.as_bytes() != self.digest {
            return Err(None);
        }
        // An archive's checkpoint file never ends in a torn line, so this one was there to be read.
        if self.torn.take().is_none() && link.torn_sha256.is_some() {
            return Err(Some(here.finding("the torn line that it follows was removed")));
        }
        if link.kind == "operator" {
            self.operator_signed = link.unsigned.unwrap_or_default();
            self.operator_record = record.into();
        }
        self.trusted.learn(&link.rotations);
        if link.kind == "start" {
            self.key = Some(
                self.trusted_key(link.public_key)
                    .ok_or_else(|| here.finding(UNTRUSTED))?,
            );
        }
        if link.kind == "checkpoint" {
            self.key = self.key.map(|key| self.trusted.follow(key, &link.rotations));
            if !self.is_signed(record) {
                return Err(Some(here.finding(format!(
                    "its signature is wrong: something from record {} on was rewritten",
                    self.signed_through + 1
                ))));
            }
            self.checkpoint = Some(String::from_utf8_lossy(record).into());
            self.signed_through = here.seq;
            self.sealed = link.sealed == Some(true);
        }
        Ok(())
    }

    /// Either the previous line was changed, or this line's `prev` was. Only in the first case does
    /// the next line still hold this line's digest.
    fn locate_broken_link(&self, here: Place, lines: &mut Lines) -> Finding {
        let record = lines.current().bytes;
        let is_checkpoint = Header::parse(record).is_some_and(|header| header.kind == "checkpoint");
        let own_digest = digest(record);
        let stands_alone = !is_checkpoint || self.is_signed(record);
        let next = lines
            .next_line()
            .ok()
            .flatten()
            .and_then(|next| Header::parse(next.bytes));
        if self.last.seq > 0 && next.map_or(stands_alone, |next| next.prev.as_bytes() == own_digest) {
            self.last.finding(format!(
                "it was changed: its digest is not the one in record {}",
                here.seq
            ))
        } else {
            here.finding("its `prev` is not the digest of the record before it")
        }
    }

    /// Continues the chain from a head in an archive's checkpoint file or an account of a `prune`, if the number of one `fits`.
    fn skip_archived(&mut self, fits: impl Fn(u64) -> bool) -> Result<(), Finding> {
        let Some(&found) = self
            .heads_to_reach
            .iter()
            .find(|expected| expected.is_archived && fits(expected.head.seq))
        else {
            return Ok(());
        };
        let head = found.head;
        self.last = Place::of_head(found);
        self.key = Some(
            self.trusted_key(Some(&head.public_key))
                .ok_or_else(|| self.last.finding(UNTRUSTED))?,
        );
        self.digest = head.sha256.as_bytes().try_into().unwrap_or([0; 64]);
        (self.signed_through, self.sealed) = head.signed();
        self.checkpoint = head.checkpoint.clone();
        self.skipped = head.seq;
        while let Some(passed) = self.heads_to_reach.pop_if(|expected| expected.head.seq < head.seq) {
            // An archived record can be fetched and compared. A pruned one is gone, and the account says so.
            if !passed.is_archived && passed.head.seq > self.pruned_through {
                self.warnings.push(Place::of_head(passed).finding(format!(
                    "it is archived, so this head of {} was not compared: name the archive's folder",
                    self.name
                )));
            }
        }
        self.compare_heads()
    }

    fn compare_heads(&mut self) -> Result<(), Finding> {
        while let Some(expected) = self
            .heads_to_reach
            .pop_if(|expected| expected.head.seq == self.last.seq)
        {
            if expected.head.sha256.as_bytes() != self.digest {
                return Err(self.last.finding(format!(
                    "it is not the one in {}: the stream was rewritten since",
                    expected.file.display()
                )));
            }
        }
        Ok(())
    }

    fn end(&mut self, segments: &[Segment], is_live: bool) -> Result<(), Finding> {
        if let Some((torn, _)) = self
            .torn
            .filter(|(torn, _)| segments.last().is_some_and(|last| last.path != torn.file))
        {
            return Err(torn.finding(CUT_SHORT));
        }
        if self.last.seq == 0 {
            self.skip_archived(|_| true)?;
        }
        if let Some(expected) = self.heads_to_reach.first() {
            let seq = self.last.seq;
            let next = self.next_place(self.last.file, self.last.line + u64::from(self.last.line > 0));
            let loss = if seq == 0 { "it was deleted" } else { "its tail was cut" };
            return Err(next.finding(format!(
                "the stream has {seq} records, but had {} in {}: {loss}, or is in an --archive that is not named",
                expected.head.seq,
                expected.file.display()
            )));
        }
        if self.sealed {
            Ok(())
        } else {
            self.end_unsealed(segments.last(), is_live)
        }
    }

    fn end_unsealed(&mut self, last: Option<&Segment>, is_live: bool) -> Result<(), Finding> {
        let name = self.name;
        let unsigned = self.unsigned();
        self.dead = last.filter(|_| !is_live).map(|last| DeadStream {
            name: name.into(),
            unsigned,
            has_signature: self.signed_through > 0,
            torn_sha256: self.torn.as_ref().map(|(_, digest)| digest_text(digest)),
            end: ChainEnd {
                seq: self.last.seq,
                digest: digest_text(&self.digest),
            },
            public_key: self.key.map(hex::encode),
            last_segment: last.clone(),
        });
        let tail = if unsigned == 1 {
            "its last record is".into()
        } else {
            format!("its last {unsigned} records are")
        };
        let (place, flaw) = match self.torn {
            None if unsigned == 0 => {
                let cause = if is_live {
                    "is running"
                } else {
                    "was killed, or a signed tail was cut"
                };
                self.warnings.push(
                    self.last
                        .finding(format!("the stream {name} is unsealed: its server {cause}")),
                );
                return Ok(());
            }
            Some((torn, _)) if unsigned == 0 => (torn, "its last line is torn".into()),
            Some(_) => (self.last, format!("{tail} unsigned, and a torn line follows")),
            None => (self.last, format!("{tail} unsigned")),
        };
        let cause = if is_live {
            format!(
                "its server has not signed for {} s: it hangs, or its disk is full",
                MAX_WAIT_FOR_SIGNATURE.as_secs()
            )
        } else {
            "its server was killed, or the log was forged. If you know of a crash, run `fsgate audit seal`".into()
        };
        Err(place.finding(format!("the stream {name} is unsealed and {flaw}: {cause}")))
    }

    fn trusted_key(&self, named: Option<&str>) -> Option<VerifyingKey> {
        self.trusted.get(named?)
    }

    fn is_signed(&self, record: &[u8]) -> bool {
        self.key.is_some_and(|key| is_signed_by(&key, record))
    }

    pub(super) fn records_read(&self) -> u64 {
        self.last.seq - self.skipped
    }

    pub(super) fn records_pruned(&self) -> u64 {
        self.skipped.min(self.pruned_through)
    }

    pub(super) fn records_archived(&self) -> u64 {
        self.skipped - self.records_pruned()
    }

    pub(super) fn is_sealed(&self) -> bool {
        self.sealed
    }

    /// Whether all of the stream was pruned, so that only the account of it is left.
    pub(super) fn is_gone(&self) -> bool {
        self.sealed && self.last.seq == self.records_pruned()
    }

    pub(super) fn unsigned(&self) -> u64 {
        self.last.seq - self.signed_through
    }

    pub(super) fn into_head(self) -> Option<Head> {
        Some(Head {
            stream: self.name.into(),
            public_key: hex::encode(self.key?),
            seq: self.last.seq,
            sha256: digest_text(&self.digest),
            checkpoint: self.checkpoint,
        })
    }
}

/// Whether the error is a decompressor's complaint about its input, and not a failure of the disk.
pub(super) fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof
    )
}

fn digest_text(digest: &[u8; 64]) -> String {
    String::from_utf8_lossy(digest).into_owned()
}

/// The digest in hex, without an allocation for each record.
fn digest(line: &[u8]) -> [u8; 64] {
    let mut text = [0; 64];
    // It fails only on a wrong length.
    let _ = hex::encode_to_slice(Sha256::digest(line), &mut text);
    text
}
