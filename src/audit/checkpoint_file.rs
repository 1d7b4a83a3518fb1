//! The checkpoint file: the public keys, and the head (last record) of each stream. An operator keeps it
//! away from the server, so that a later deletion shows. This module reads only the file that is named.

use std::path::{Path, PathBuf};

use ed25519_dalek::VerifyingKey;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::key::is_signed_by;
use super::link::Link;
use super::rotation::{Rotation, parse_key};
use crate::base::digest::sha256;
use crate::base::failure::Error;
use crate::trusted::host;

const FORMAT: &str = "fsgate-checkpoint";
const VERSION: u64 = 1;
/// Adds `rotations`. A log whose key was never rotated still gets version 1.
const VERSION_WITH_ROTATIONS: u64 = 2;
/// About 400,000 streams.
const MAX_BYTES: u64 = 256 << 20;

/// A stream's last record. Its digest covers all before it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    pub(super) stream: String,
    pub(super) public_key: String,
    pub(super) seq: u64,
    pub(super) sha256: String,
    /// The stream's last `checkpoint` record, as written.
    pub(super) checkpoint: Option<String>,
}

/// A head, and the file that it came from.
#[derive(Clone, Copy)]
pub(super) struct ExpectedHead<'a> {
    pub head: &'a Head,
    pub file: &'a Path,
    /// True if the records up to it are archived or pruned, and so may be absent.
    pub is_archived: bool,
}

impl Head {
    /// The head that `line` is, if it is a `checkpoint` record that `public_key` signed.
    pub(super) fn at_checkpoint(stream: &str, public_key: &str, line: &str) -> Option<Self> {
        let head = Self {
            stream: stream.into(),
            public_key: public_key.into(),
            seq: serde_json::from_str::<Link>(line).ok()?.seq,
            sha256: sha256(line),
            checkpoint: Some(line.into()),
        };
        head.is_valid().then_some(head)
    }

    /// Returns the number of the last signed record, and whether it seals the stream.
    pub(super) fn signed(&self) -> (u64, bool) {
        match self.checkpoint.as_deref().map(serde_json::from_str) {
            Some(Ok(Link {
                seq,
                sealed: Some(sealed),
                ..
            })) => (seq, sealed),
            _ => (0, false),
        }
    }

    fn is_valid(&self) -> bool {
        let is_digest = self.sha256.len() == 64 && self.sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
        let (signed_through, sealed) = self.signed();
        let agrees = |line: &String| {
            let is_head = signed_through == self.seq && sha256(line) == self.sha256;
            parse_key(&self.public_key).is_some_and(|key| is_signed_by(&key, line.as_bytes()))
                && (is_head || (signed_through < self.seq && !sealed))
        };
        is_digest && (1..1 << 53).contains(&self.seq) && self.checkpoint.as_ref().is_none_or(agrees)
    }
}

pub(crate) struct Checkpoint {
    pub(super) file: PathBuf,
    pub keys: Vec<VerifyingKey>,
    pub(super) rotations: Vec<Rotation>,
    pub(super) heads: Vec<Head>,
}

#[derive(Deserialize)]
struct Stored {
    public_keys: Vec<String>,
    #[serde(default)]
    rotations: Vec<Rotation>,
    streams: Vec<Head>,
}

impl Checkpoint {
    pub(crate) fn text(keys: &[VerifyingKey], rotations: &[Rotation], heads: &[Head]) -> String {
        let mut stored = json!({
            "format": FORMAT,
            "version": VERSION,
            "created": format!("{:.0}", Timestamp::now()),
            "public_keys": keys.iter().map(hex::encode).collect::<Vec<_>>(),
            "streams": heads,
        });
        if let Some(fields) = stored.as_object_mut().filter(|_| !rotations.is_empty()) {
            fields.insert("version".into(), VERSION_WITH_ROTATIONS.into());
            fields.insert("rotations".into(), json!(rotations));
        }
        format!("{stored:#}")
    }

    pub(crate) fn read(file: &Path) -> Result<Self, Error> {
        Self::parse(file).map_err(|problem| {
            Error::new(format!(
                "cannot use the checkpoint file {}: {problem}. Name a file as `fsgate audit checkpoint` wrote it.",
                file.display()
            ))
        })
    }

    fn parse(file: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        // A pipe must be opened only once.
        if host::is_file(file) && host::open(file)?.metadata()?.len() > MAX_BYTES {
            return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20).into());
        }
        let text = host::read_text(file)?;
        let stored: Value = serde_json::from_str(&text).map_err(|error| format!("it is not JSON ({error})"))?;
        if stored.get("format") != Some(&FORMAT.into()) {
            return Err(format!("its format is not {FORMAT}").into());
        }
        let version = stored.get("version").unwrap_or(&Value::Null);
        if version != VERSION && version != VERSION_WITH_ROTATIONS {
            return Err(format!("it has version {version}, which this fsgate does not know").into());
        }
        let Stored {
            public_keys,
            rotations,
            streams,
        } = serde_json::from_str(&text)?;
        let keys = public_keys
            .iter()
            .map(|text| parse_key(text))
            .collect::<Option<_>>()
            .ok_or("a public key is damaged")?;
        match streams.iter().find(|head| !head.is_valid()) {
            Some(head) => Err(format!("the head of {:?} is damaged, or its signature is wrong", head.stream).into()),
            None => Ok(Self {
                file: file.to_owned(),
                keys,
                rotations,
                heads: streams,
            }),
        }
    }
}
