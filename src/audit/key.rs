//! Loads the Ed25519 key that signs checkpoints and the key of the masks, and checks signatures. This module touches
//! only the key files in the state folder, and a public key that an operator names.

use std::io::{self, ErrorKind};
use std::path::Path;

use ed25519_dalek::{Signature, SigningKey, VerifyingKey};
use hex::FromHex;

use crate::base::digest::random;
use crate::base::failure::Error;
use crate::secrets::MaskKey;
use crate::trusted::host;

/// A checkpoint's signature covers every byte of its line before this text.
pub(super) const SIGNATURE_FIELD: &str = r#","signature":""#;

/// Each file is one line: a format tag, a space and 32 bytes in hex.
const SECRET: (&str, &str) = ("audit.key", "fsgate-ed25519-secret-v1");
const PUBLIC: (&str, &str) = ("audit.pub", "fsgate-ed25519-public-v1");
const MASK: (&str, &str) = ("mask.key", "fsgate-mask-v1");

/// Loads the key, and creates it on first use.
pub(crate) fn signing_key(state: &Path) -> Result<SigningKey, Error> {
    let load = || {
        let key = SigningKey::from_bytes(&read_or_create(state, SECRET, random())?);
        let public = key.verifying_key().to_bytes();
        if read_or_create(state, PUBLIC, public)? != public {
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
    let text = host::read_text(file)?;
    text.trim()
        .strip_prefix(tag)
        .and_then(|rest| FromHex::from_hex(rest.trim()).ok())
        .ok_or_else(|| io::Error::other(format!("it is not an {tag} key")))
}
