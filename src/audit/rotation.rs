//! How trust passes from one signing key to the next: the old key signs the new one. This module does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// No record begins with this, so a rotation's signature cannot pass for a checkpoint's.
const TAG: &str = "fsgate-key-rotation-v1";

/// One line, `TAG OLD NEW TIME SIGNATURE`. The old key signs all that comes before the last space.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Rotation(pub(super) String);

/// The keys of a rotation whose signature is right.
#[derive(Clone, Copy)]
pub(super) struct Succession {
    pub old: VerifyingKey,
    pub new: VerifyingKey,
}

impl Rotation {
    pub(super) fn sign(old: &SigningKey, new: &VerifyingKey) -> Self {
        let signed = format!(
            "{TAG} {} {} {:.0}",
            hex::encode(old.verifying_key()),
            hex::encode(new),
            Timestamp::now()
        );
        let signature = hex::encode(old.sign(signed.as_bytes()).to_bytes());
        Self(format!("{signed} {signature}"))
    }

    pub(super) fn verify(&self) -> Option<Succession> {
        let words: Vec<&str> = self.0.splitn(5, ' ').collect();
        let [TAG, old, new, _time, signature] = words.as_slice() else {
            return None;
        };
        let signed = self.0.strip_suffix(signature)?.strip_suffix(' ')?;
        let signature = Signature::from_slice(&hex::decode(signature).ok()?).ok()?;
        let keys = Succession {
            old: parse_key(old)?,
            new: parse_key(new)?,
        };
        keys.old.verify_strict(signed.as_bytes(), &signature).ok()?;
        Some(keys)
    }
}

pub(super) fn parse_key(text: &str) -> Option<VerifyingKey> {
    VerifyingKey::try_from(hex::decode(text).ok()?.as_slice()).ok()
}

/// The keys that an operator named, and those that a trusted key has signed.
pub(super) struct KeyRing {
    /// By their hex form, as records name them.
    keys: HashMap<String, VerifyingKey>,
    /// Every stream repeats its rotations, and each is verified once.
    verified: HashMap<Rotation, Succession>,
    /// The same rotations, each after the one that made its old key trusted.
    pub rotations: Vec<Rotation>,
}

impl KeyRing {
    pub(super) fn new(named: &[VerifyingKey]) -> Self {
        Self {
            keys: named.iter().map(|key| (hex::encode(key), *key)).collect(),
            verified: HashMap::new(),
            rotations: Vec::new(),
        }
    }

    pub(super) fn get(&self, named: &str) -> Option<VerifyingKey> {
        self.keys.get(named).copied()
    }

    /// Trusts each new key that a trusted key has signed. Any other rotation has no effect.
    pub(super) fn learn(&mut self, rotations: &[Rotation]) {
        for rotation in rotations {
            if !self.verified.contains_key(rotation)
                && let Some(keys) = rotation.verify()
                && self.keys.contains_key(&hex::encode(keys.old))
            {
                self.keys.insert(hex::encode(keys.new), keys.new);
                self.verified.insert(rotation.clone(), keys);
                self.rotations.push(rotation.clone());
            }
        }
    }

    /// The last key that `rotations` lead to from `key`.
    pub(super) fn follow(&self, key: VerifyingKey, rotations: &[Rotation]) -> VerifyingKey {
        rotations
            .iter()
            .filter_map(|rotation| self.verified.get(rotation))
            .fold(key, |key, step| if step.old == key { step.new } else { key })
    }

    /// The keys, in hex, that signed more than one successor. Only a copy of a key can do that.
    pub(super) fn forked_keys(&self) -> impl Iterator<Item = String> {
        let mut successors: BTreeMap<String, BTreeSet<[u8; 32]>> = BTreeMap::new();
        for step in self.verified.values() {
            let known = successors.entry(hex::encode(step.old)).or_default();
            known.insert(step.new.to_bytes());
        }
        successors
            .into_iter()
            .filter_map(|(old, new)| (new.len() > 1).then_some(old))
    }
}
