//! Loads the Ed25519 key that signs checkpoints and the key of the masks, and checks signatures. This module touches
//! only the key files in the state folder, and a public key that an operator names.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ed25519_dalek::{Signature, SigningKey, VerifyingKey};
use hex::FromHex;

use super::rotation::Rotation;
use crate::base::digest::random;
use crate::base::failure::Error;
use crate::secrets::MaskKey;
use crate::trusted::host;

/// A checkpoint's signature covers every byte of its line before this text.
pub(super) const SIGNATURE_FIELD: &str = r#","signature":""#;

pub(super) const SECRET_FILE: &str = "audit.key";
/// Each file is one line: a format tag, a space and 32 bytes in hex.
const SECRET: (&str, &str) = (SECRET_FILE, "fsgate-ed25519-secret-v1");
const PUBLIC: (&str, &str) = ("audit.pub", "fsgate-ed25519-public-v1");
const MASK: (&str, &str) = ("mask.key", "fsgate-mask-v1");
/// The tag of a key that replaced another. Each further line of its file is a rotation, the oldest first.
const ROTATED_SECRET_TAG: &str = "fsgate-ed25519-secret-v2";

/// The key that signs the log, with the proof that it follows from the first, which `audit.pub` holds.
pub(crate) struct AuditKey {
    pub(super) secret: SigningKey,
    pub(super) rotations: Vec<Rotation>,
    /// The keys that it replaced, the oldest first.
    earlier: Vec<VerifyingKey>,
    pub(super) file: PathBuf,
}

impl AuditKey {
    pub(super) fn first(secret: &[u8; 32], file: PathBuf) -> Self {
        Self {
            secret: SigningKey::from_bytes(secret),
            rotations: Vec::new(),
            earlier: Vec::new(),
            file,
        }
    }

    fn read(file: &Path) -> io::Result<Self> {
        let read = || Self::parse(&host::read_text(file)?, file);
        // A rotation overwrites the file that it has replaced, which may be the one that was just opened.
        read().or_else(|_| read())
    }

    fn parse(text: &str, file: &Path) -> io::Result<Self> {
        if !text.trim_start().starts_with(ROTATED_SECRET_TAG) {
            return Ok(Self::first(&parse_line(text, SECRET.1)?, file.into()));
        }
        let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        let secret = parse_line(lines.next().unwrap_or_default(), ROTATED_SECRET_TAG)?;
        let mut key = Self::first(&secret, file.into());
        key.rotations = lines.map(|line| Rotation(line.into())).collect();
        let unsigned = || io::Error::other("audit.key holds a key that the one before it did not sign");
        let mut newer = key.secret.verifying_key();
        for rotation in key.rotations.iter().rev() {
            let step = rotation.verify().filter(|step| step.new == newer);
            newer = step.ok_or_else(unsigned)?.old;
            key.earlier.push(newer);
        }
        key.earlier.reverse();
        Ok(key)
    }

    /// What `audit.key` holds once this key has replaced another.
    pub(super) fn file_text(&self) -> String {
        let first = format!("{ROTATED_SECRET_TAG} {}\n", hex::encode(self.secret.as_bytes()));
        self.rotations
            .iter()
            .fold(first, |text, rotation| text + &rotation.0 + "\n")
    }

    /// A random key that this one has signed.
    pub(super) fn with_new_secret(&self) -> Self {
        let secret = SigningKey::from_bytes(&random());
        let rotation = Rotation::sign(&self.secret, &secret.verifying_key());
        Self {
            secret,
            rotations: self.rotations.iter().cloned().chain([rotation]).collect(),
            earlier: self.public_keys().collect(),
            file: self.file.clone(),
        }
    }

    /// The key in `file`, if it has replaced `current`.
    pub(super) fn successor(file: &Path, current: &SigningKey) -> io::Result<Option<Self>> {
        // This is asked twice a second, so the rotations are verified only when the secret differs.
        if host::read_text(file)?.contains(&hex::encode(current.as_bytes())) {
            return Ok(None);
        }
        let found = Self::read(file)?;
        if found.earlier.contains(&current.verifying_key()) {
            Ok(Some(found))
        } else if found.secret == *current {
            Ok(None)
        } else {
            Err(io::Error::other("the key in it does not follow from this server's"))
        }
    }

    /// Every key that this gateway has signed with, the oldest first.
    pub(crate) fn public_keys(&self) -> impl DoubleEndedIterator<Item = VerifyingKey> {
        self.earlier.iter().copied().chain([self.secret.verifying_key()])
    }

    pub(crate) fn public_hex(&self) -> String {
        hex::encode(self.secret.verifying_key())
    }
}

/// Loads the key, and creates it on first use.
pub(crate) fn signing_key(state: &Path) -> Result<AuditKey, Error> {
    let load = || {
        let file = state.join(SECRET_FILE);
        let key = match AuditKey::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                AuditKey::first(&read_or_create(state, SECRET, random())?, file)
            }
            found => found?,
        };
        let public = key.earlier.first().copied().unwrap_or(key.secret.verifying_key());
        if read_or_create(state, PUBLIC, public.to_bytes())? != public.to_bytes() {
            return Err(io::Error::other("audit.pub does not belong to audit.key"));
        }
        Ok(key)
    };
    load().map_err(|error: io::Error| {
        Error::new(format!(
            "cannot use the signing key in {}: {error}. Mend it or choose another --state-dir.",
            state.display()
        ))
    })
}

/// Loads the key that the ids of masks are made with, and creates it on first use.
pub(crate) fn mask_key(state: &Path) -> Result<MaskKey, Error> {
    read_or_create(state, MASK, random())
        .map(MaskKey::new)
        .map_err(|error| {
            Error::new(format!(
                "cannot use mask.key in {}: {error}. Delete it to get a new one, which makes earlier masks plain text.",
                state.display()
            ))
        })
}

/// The same key if it is there and readable, for a command that must store nothing.
pub(crate) fn stored_mask_key(state: &Path) -> Option<MaskKey> {
    read(&state.join(MASK.0), MASK.1).ok().map(MaskKey::new)
}

pub(crate) fn has_signing_key(state: &Path) -> bool {
    host::is_file(&state.join(SECRET.0))
}

/// Loads a public key from its file, or from the state folder that holds it.
pub(crate) fn public_key(place: &Path) -> Result<VerifyingKey, Error> {
    let file = if host::is_folder(place) {
        place.join(PUBLIC.0)
    } else {
        place.to_owned()
    };
    let key = read(&file, PUBLIC.1).and_then(|bytes| VerifyingKey::from_bytes(&bytes).map_err(io::Error::other));
    key.map_err(|error| {
        Error::new(format!(
            "cannot read the public key {}: {error}. Name the server's --state-dir, its audit.pub with --public-key, or a checkpoint file with --against.", file.display()
        ))
    })
}

/// Whether `record` is a checkpoint's line that `key` signed.
pub(super) fn is_signed_by(key: &VerifyingKey, record: &[u8]) -> bool {
    split_signature(record).is_some_and(|(signed, signature)| key.verify_strict(signed.as_bytes(), &signature).is_ok())
}

/// Splits a checkpoint's line into the text that is signed and its signature.
fn split_signature(record: &[u8]) -> Option<(&str, Signature)> {
    let (signed, tail) = str::from_utf8(record).ok()?.rsplit_once(SIGNATURE_FIELD)?;
    let text = tail.strip_suffix("\"}")?;
    // Upper-case hex would be an edit that the signature does not cover.
    let bytes = hex::decode(text).ok().filter(|bytes| hex::encode(bytes) == text)?;
    Some((signed, Signature::from_slice(&bytes).ok()?))
}

fn read_or_create(state: &Path, (name, tag): (&str, &str), fresh: [u8; 32]) -> io::Result<[u8; 32]> {
    let file = state.join(name);
    match read(&file, tag) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        found => return found,
    }
    let line = format!("{tag} {}\n", hex::encode(fresh));
    match host::publish(&host::private_folder(state)?, name, line.as_bytes()) {
        // Another server started at the same moment, and created the key first.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => read(&file, tag),
        published => published.map(|()| fresh),
    }
}

fn read(file: &Path, tag: &str) -> io::Result<[u8; 32]> {
    parse_line(&host::read_text(file)?, tag)
}

fn parse_line(text: &str, tag: &str) -> io::Result<[u8; 32]> {
    text.trim()
        .strip_prefix(tag)
        .and_then(|rest| FromHex::from_hex(rest.trim()).ok())
        .ok_or_else(|| io::Error::other(format!("it is not an {tag} key")))
}
