//! Checks every stream in an audit folder: order, chain and signatures.

use std::io::{self, BufRead, BufReader};
use std::path::Path;

use ed25519_dalek::{Signature, VerifyingKey};
use serde::{Deserialize, Serialize};

use super::record::{NO_PREVIOUS, SIGNATURE_FIELD, VERSION};
use super::segments;
use crate::digest::{BLOCK, sha256};
use crate::failure::Error;
use crate::host;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Report {
    pub streams: u64,
    pub records: u64,
    /// Those after a stream's last checkpoint, which anyone could have written.
    pub unsigned: u64,
    /// The first bad record of each stream that has one.
    pub errors: Vec<Finding>,
    /// What a crash or a running server also leaves.
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Finding {
    pub file: String,
    pub line: u64,
    pub seq: u64,
    pub problem: String,
}

/// Only signatures by one of the `trusted` keys count.
pub(crate) fn verify(folder: &Path, trusted: &[VerifyingKey]) -> Result<Report, Error> {
    let unreadable = |error: io::Error| {
        Error::new(format!(
            "cannot read the audit log in {}: {error}. Check --audit-dir or --state-dir.",
            folder.display()
        ))
    };
    let streams = segments::by_stream(folder).map_err(unreadable)?;
    let mut report = Report::default();
    for (name, segments) in &streams {
        let mut chain = Chain::new(name, trusted);
        let files: Vec<&Path> = segments.iter().map(|segment| segment.path.as_path()).collect();
        match chain.follow(&files).map_err(unreadable)? {
            Some(error) => report.errors.push(error),
            None => report.warnings.extend(chain.loose_ends()),
        }
        report.streams += 1;
        report.records += chain.last.seq;
        report.unsigned += chain.last.seq - chain.signed_through;
    }
    Ok(report)
}

/// The fields that the chain rests on.
#[derive(Deserialize)]
struct Link<'a> {
    v: u32,
    seq: u64,
    kind: &'a str,
    prev: &'a str,
    stream: Option<&'a str>,
    public_key: Option<&'a str>,
    sealed: Option<bool>,
}

#[derive(Clone, Copy)]
struct Place<'a> {
    file: &'a Path,
    line: u64,
    seq: u64,
}

impl Place<'_> {
    fn has(self, problem: impl Into<String>) -> Finding {
        Finding { file: self.file.display().to_string(), line: self.line, seq: self.seq, problem: problem.into() }
    }
}

struct Chain<'a> {
    name: &'a str,
    trusted: &'a [VerifyingKey],
    key: Option<&'a VerifyingKey>,
    /// The last good record, and the digest of its line.
    last: Place<'a>,
    head: String,
    signed_through: u64,
    sealed: bool,
    torn: Option<Place<'a>>,
}

impl<'a> Chain<'a> {
    fn new(name: &'a str, trusted: &'a [VerifyingKey]) -> Self {
        let last = Place { file: Path::new(name), line: 0, seq: 0 };
        Self { name, trusted, key: None, last, head: NO_PREVIOUS.into(), signed_through: 0, sealed: false, torn: None }
    }

    fn follow(&mut self, files: &[&'a Path]) -> io::Result<Option<Finding>> {
        let mut line = Vec::new();
        for &file in files {
            if let Some(torn) = self.torn {
                return Ok(Some(torn.has("the line is cut short, yet another segment follows")));
            }
            let mut reader = BufReader::with_capacity(BLOCK, host::open(file)?);
            for number in 1.. {
                line.clear();
                if reader.read_until(b'\n', &mut line)? == 0 {
                    break;
                }
                let here = Place { file, line: number, seq: self.last.seq + 1 };
                if self.sealed {
                    return Ok(Some(here.has("it was added after the stream was sealed")));
                }
                let Some(record) = line.strip_suffix(b"\n") else {
                    self.torn = Some(here);
                    break;
                };
                if let Err(finding) = self.accept(record, here, &mut reader)? {
                    return Ok(Some(finding));
                }
            }
        }
        Ok(None)
    }

    fn accept(&mut self, record: &[u8], here: Place<'a>, rest: &mut impl BufRead) -> io::Result<Result<(), Finding>> {
        let link = match self.parse(record, here.seq) {
            Ok(link) => link,
            Err(problem) => return Ok(Err(here.has(problem))),
        };
        let digest = sha256(record);
        if link.prev != self.head {
            // Either the line before changed, or this line's `prev` did. What follows vouches for
            // this line only in the first case.
            let mut next = Vec::new();
            rest.read_until(b'\n', &mut next)?;
            let vouched = match serde_json::from_slice::<Link>(&next) {
                Ok(next) => next.prev == digest,
                Err(_) => link.kind != "checkpoint" || self.is_signed(record),
            };
            return Ok(Err(if vouched && self.last.seq > 0 {
                self.last.has(format!("it was changed: its digest is not the one in record {}", here.seq))
            } else {
                here.has("its `prev` is not the digest of the record before it")
            }));
        }
        if link.kind == "start" {
            self.key = self.trusted.iter().find(|key| Some(hex::encode(key).as_str()) == link.public_key);
            if self.key.is_none() {
                return Ok(Err(here.has(
                    "the stream names a key that is not trusted; if it is another server's, pass its --public-key",
                )));
            }
        }
        if link.kind == "checkpoint" {
            if !self.is_signed(record) {
                let since = self.signed_through + 1;
                return Ok(Err(
                    here.has(format!("its signature is wrong: something from record {since} on was rewritten"))
                ));
            }
            (self.signed_through, self.sealed) = (here.seq, link.sealed == Some(true));
        }
        (self.last, self.head) = (here, digest);
        Ok(Ok(()))
    }

    fn parse<'r>(&self, record: &'r [u8], seq: u64) -> Result<Link<'r>, String> {
        if record.ends_with(b"\r") {
            return Err("the line ends in CRLF: the file was converted as text; copy it again byte for byte".into());
        }
        let link: Link = serde_json::from_slice(record).map_err(|_| "the line is not an audit record")?;
        if link.v != VERSION {
            Err(format!("it has format version {}, which this fsgate does not know", link.v))
        } else if link.seq != seq {
            Err(format!("record {} stands in its place: records were removed, added or reordered", link.seq))
        } else if (link.kind == "start") != (seq == 1) {
            Err("a stream has one `start` record, its first".into())
        } else if link.stream.is_some_and(|stream| stream != self.name) {
            Err("it belongs to another stream than its file's name says".into())
        } else {
            Ok(link)
        }
    }

    fn is_signed(&self, record: &[u8]) -> bool {
        let check = || {
            let (signed, tail) = std::str::from_utf8(record).ok()?.rsplit_once(SIGNATURE_FIELD)?;
            let text = tail.strip_suffix("\"}")?;
            // Upper-case hex would be an edit that the signature does not cover.
            let bytes = hex::decode(text).ok().filter(|bytes| hex::encode(bytes) == text)?;
            self.key?.verify_strict(signed.as_bytes(), &Signature::from_slice(&bytes).ok()?).ok()
        };
        check().is_some()
    }

    fn loose_ends(&self) -> impl Iterator<Item = Finding> {
        let torn = self.torn.map(|place| place.has("the last line is torn, as a crash leaves it"));
        let unsealed = (!self.sealed).then(|| {
            let unsigned = self.last.seq - self.signed_through;
            self.last.has(format!(
                "the stream is unsealed and its last {unsigned} records are unsigned: \
                 its server is running or was killed, or the tail was cut"
            ))
        });
        torn.into_iter().chain(unsealed)
    }
}
