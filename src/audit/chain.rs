//! Follows one stream from record to record: order, digests and signatures.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};

use ed25519_dalek::VerifyingKey;
use sha2::{Digest, Sha256};

use super::frame::{Frame, link};
use super::heads::{Head, Known};
use super::key::is_signed_by;
use super::operator::DeadStream;
use super::segments::{Line, Lines, Segment, is_being_written};
use super::tip::Tip;
use super::verify::Finding;
use crate::base::digest::BLOCK;

const UNTRUSTED: &str = "the stream names a key that is not trusted; if it is another server's, pass its --public-key";
const CUT_SHORT: &str = "the line is cut short, yet another segment follows";
/// A server signs within a second. Its newest records are not taken on trust: they are waited for.
const MAX_WAIT_FOR_SIGNATURE: Duration = Duration::from_secs(5);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a Path,
    line: u64,
    seq: u64,
}

impl Place<'_> {
    fn has(self, problem: impl Into<String>) -> Finding {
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
    trusted: &'a [VerifyingKey],
    key: Option<&'a VerifyingKey>,
    /// Heads that are still to be met, the nearest last.
    ahead: Vec<Known<'a>>,
    /// The last good record, and the digest of its line in hex.
    last: Place<'a>,
    digest: [u8; 64],
    checkpoint: Option<String>,
    signed_through: u64,
    sealed: bool,
    /// The part of a line that came last, and its digest.
    torn: Option<(Place<'a>, [u8; 64])>,
    /// The records that a checkpoint file stood in for.
    pub archived: u64,
    /// The records that an operator signed as they were found.
    pub operator_signed: u64,
    /// Set if all that the stream lacks is a seal.
    pub dead: Option<DeadStream>,
    pub warnings: Vec<Finding>,
}

impl<'a> Chain<'a> {
    pub(super) fn new(name: &'a str, trusted: &'a [VerifyingKey], mut ahead: Vec<Known<'a>>) -> Self {
        ahead.sort_by_key(|known| std::cmp::Reverse(known.head.seq));
        Self {
            name,
            trusted,
            key: None,
            ahead,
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
            archived: 0,
            operator_signed: 0,
            dead: None,
            warnings: Vec::new(),
        }
    }

    /// Returns the first bad record. `progress` is told how many bytes have been read.
    pub(super) fn follow(&mut self, segments: &'a [Segment], progress: impl Fn(u64)) -> io::Result<Option<Finding>> {
        let mut lines = Lines::new(segments);
        let mut bad = self.read(&mut lines, u64::MAX, progress)?;
        let due = self.last.seq + u64::from(self.torn.is_some());
        let started = Instant::now();
        let mut is_live = false;
        while bad.is_none() && !self.sealed {
            // Asked before the last read, or a server that seals and stops in between would pass for killed.
            is_live = segments.last().is_some_and(is_being_written);
            if self.signed_through >= due {
                break;
            }
            self.torn = None;
            lines = Lines::resume(segments, lines.mark(), BLOCK);
            bad = self.read(&mut lines, due, |_| {})?;
            if self.signed_through >= due || !is_live || started.elapsed() > MAX_WAIT_FOR_SIGNATURE {
                break;
            }
            std::thread::sleep(LOOK_AGAIN_AFTER);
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
                    let here = Place {
                        file: lines.file(),
                        line: 0,
                        seq: self.last.seq + 1,
                    };
                    return Ok(Some(here.has(format!("the compressed file is damaged ({error})"))));
                }
                Err(error) => return Err(error),
            }
            let line = lines.current();
            if self.last.seq == 0
                && let Some(first) = Frame::quick(line.bytes)
                && let Err(finding) = self.skip_archived(|seq| seq.checked_add(1) == Some(first.seq))
            {
                return Ok(Some(finding));
            }
            let here = Place {
                file: lines.file(),
                line: line.number,
                seq: self.last.seq + 1,
            };
            if let Some((torn, digest)) = self.torn {
                let seal = link(line.bytes, here.seq, self.name).ok().filter(|_| !line.torn);
                if seal
                    .and_then(|seal| seal.torn_sha256)
                    .is_none_or(|named| named.as_bytes() != digest)
                {
                    return Ok(Some(torn.has(CUT_SHORT)));
                }
            }
            if self.sealed {
                return Ok(Some(here.has("it was added after the stream was sealed")));
            } else if line.torn {
                self.torn = Some((here, digest(line.bytes)));
            } else if let Err(finding) = self.accept(line, here) {
                return Ok(Some(finding.unwrap_or_else(|| self.blame(here, lines))));
            }
            if here.seq.is_multiple_of(1024) {
                progress(lines.bytes_read());
            }
        }
        Ok(None)
    }

    /// Fails without a finding where the link to the record before is broken.
    fn accept(&mut self, line: Line, here: Place<'a>) -> Result<(), Option<Finding>> {
        // Digests and signatures cover a line's bytes, not its meaning. So where a record bears on
        // nothing but the chain, its opening fields are all that must be read.
        let is_plain = Frame::quick(line.bytes).is_some_and(|frame| {
            let is_special = here.seq == 1 || matches!(frame.kind, "start" | "segment" | "operator" | "checkpoint");
            !is_special && self.torn.is_none() && frame.seq == here.seq && frame.prev.as_bytes() == self.digest
        });
        if !is_plain {
            self.examine(line.bytes, here)?;
        }
        self.last = here;
        self.digest = digest(line.bytes);
        Ok(self.meet_heads()?)
    }

    fn examine(&mut self, record: &[u8], here: Place) -> Result<(), Option<Finding>> {
        let link = link(record, here.seq, self.name).map_err(|problem| here.has(problem))?;
        if link.prev.as_bytes() != self.digest {
            return Err(None);
        }
        // An archive's checkpoint file never ends in a torn line, so this one was there to be read.
        if self.torn.take().is_none() && link.torn_sha256.is_some() {
            return Err(Some(here.has("the torn line that it follows was removed")));
        }
        if link.kind == "operator" {
            self.operator_signed = link.unsigned.unwrap_or_default();
        }
        if link.kind == "start" {
            self.key = Some(self.trusted_key(link.public_key).ok_or_else(|| here.has(UNTRUSTED))?);
        }
        if link.kind == "checkpoint" {
            if !self.is_signed(record) {
                let since = self.signed_through + 1;
                let problem = format!("its signature is wrong: something from record {since} on was rewritten");
                return Err(Some(here.has(problem)));
            }
            self.checkpoint = Some(String::from_utf8_lossy(record).into());
            self.signed_through = here.seq;
            self.sealed = link.sealed == Some(true);
        }
        Ok(())
    }

    /// Either the line before changed, or this line's `prev` did. What follows vouches for this
    /// line only in the first case.
    fn blame(&self, here: Place, lines: &mut Lines) -> Finding {
        let record = lines.current().bytes;
        let is_checkpoint = Frame::of(record).is_some_and(|frame| frame.kind == "checkpoint");
        let own_digest = digest(record);
        let stands_alone = !is_checkpoint || self.is_signed(record);
        let next = lines.next_line().ok().flatten().and_then(|next| Frame::of(next.bytes));
        if self.last.seq > 0 && next.map_or(stands_alone, |next| next.prev.as_bytes() == own_digest) {
            self.last.has(format!(
                "it was changed: its digest is not the one in record {}",
                here.seq
            ))
        } else {
            here.has("its `prev` is not the digest of the record before it")
        }
    }

    /// Takes up the chain where an archive's checkpoint file leaves it, if one `fits`.
    fn skip_archived(&mut self, fits: impl Fn(u64) -> bool) -> Result<(), Finding> {
        let found = self.ahead.iter().find(|known| known.stands_in && fits(known.head.seq));
        let Some(&Known { head, file, .. }) = found else {
            return Ok(());
        };
        self.last = Place {
            file,
            line: 0,
            seq: head.seq,
        };
        self.key = Some(
            self.trusted_key(Some(&head.public_key))
                .ok_or_else(|| self.last.has(UNTRUSTED))?,
        );
        self.digest = head.sha256.as_bytes().try_into().unwrap_or([0; 64]);
        (self.signed_through, self.sealed) = head.signed();
        self.checkpoint = head.checkpoint.clone();
        self.archived = head.seq;
        while let Some(passed) = self.ahead.pop_if(|known| known.head.seq < head.seq) {
            let problem = format!(
                "it is archived, so this head of {} was not compared: name the archive's folder",
                self.name
            );
            let place = Place {
                file: passed.file,
                line: 0,
                seq: passed.head.seq,
            };
            self.warnings.extend((!passed.stands_in).then(|| place.has(problem)));
        }
        self.meet_heads()
    }

    fn meet_heads(&mut self) -> Result<(), Finding> {
        while let Some(known) = self.ahead.pop_if(|known| known.head.seq == self.last.seq) {
            if known.head.sha256.as_bytes() != self.digest {
                let file = known.file.display();
                return Err(self
                    .last
                    .has(format!("it is not the one in {file}: the stream was rewritten since")));
            }
        }
        Ok(())
    }

    fn end(&mut self, segments: &[Segment], is_live: bool) -> Result<(), Finding> {
        if let Some((torn, _)) = self
            .torn
            .filter(|(torn, _)| segments.last().is_some_and(|last| last.path != torn.file))
        {
            return Err(torn.has(CUT_SHORT));
        }
        if self.last.seq == 0 {
            self.skip_archived(|_| true)?;
        }
        if let Some(known) = self.ahead.first() {
            let file = known.file.display();
            let reached = known.head.seq;
            let seq = self.last.seq;
            let next = Place {
                line: self.last.line + u64::from(self.last.line > 0),
                seq: seq + 1,
                ..self.last
            };
            let loss = if seq == 0 { "it was deleted" } else { "its tail was cut" };
            return Err(next.has(format!(
                "the stream has {seq} records, but had {reached} in {file}: {loss}, or is in an --archive that is not named"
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
        let text = |digest: &[u8; 64]| String::from_utf8_lossy(digest).into_owned();
        self.dead = last.filter(|_| !is_live).map(|last| DeadStream {
            name: name.into(),
            unsigned,
            has_signature: self.signed_through > 0,
            torn_sha256: self.torn.as_ref().map(|(_, digest)| text(digest)),
            tip: Tip {
                seq: self.last.seq,
                digest: text(&self.digest),
            },
            public_key: self.key.map(hex::encode),
            last: last.clone(),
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
                        .has(format!("the stream {name} is unsealed: its server {cause}")),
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
        Err(place.has(format!("the stream {name} is unsealed and {flaw}: {cause}")))
    }

    fn trusted_key(&self, named: Option<&str>) -> Option<&'a VerifyingKey> {
        self.trusted.iter().find(|key| Some(hex::encode(key).as_str()) == named)
    }

    fn is_signed(&self, record: &[u8]) -> bool {
        self.key.is_some_and(|key| is_signed_by(key, record))
    }

    pub(super) fn records_read(&self) -> u64 {
        self.last.seq - self.archived
    }

    pub(super) fn unsigned(&self) -> u64 {
        self.last.seq - self.signed_through
    }

    pub(super) fn into_head(self) -> Option<Head> {
        Some(Head {
            stream: self.name.into(),
            public_key: hex::encode(self.key?),
            seq: self.last.seq,
            sha256: String::from_utf8_lossy(&self.digest).into(),
            checkpoint: self.checkpoint,
        })
    }
}

/// What a decompressor says of bad input, as against what a disk says.
pub(super) fn is_damage(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::InvalidInput | ErrorKind::InvalidData | ErrorKind::UnexpectedEof
    )
}

fn digest(line: &[u8]) -> [u8; 64] {
    let mut text = [0; 64];
    // It fails only on a wrong length.
    let _ = hex::encode_to_slice(Sha256::digest(line), &mut text);
    text
}
