//! Serialises a path that need not be UTF-8. It is stored as a string if it is UTF-8, and otherwise as its bytes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    Text(String),
    Bytes(OsString),
}

pub(crate) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_os_str()
        .to_owned()
        .into_string()
        .map_or_else(Stored::Bytes, Stored::Text)
        .serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    Ok(match Stored::deserialize(deserializer)? {
        Stored::Text(text) => text.into(),
        Stored::Bytes(bytes) => bytes.into(),
    })
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct AnyPath(#[serde(with = "self")] pub PathBuf);
