//! Serde for a path that need not be UTF-8: text if it is, else its bytes.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelling {
    Text(String),
    Bytes(OsString),
}

pub(crate) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_os_str()
        .to_owned()
        .into_string()
        .map_or_else(Spelling::Bytes, Spelling::Text)
        .serialize(serializer)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
    Ok(match Spelling::deserialize(deserializer)? {
        Spelling::Text(text) => text.into(),
        Spelling::Bytes(bytes) => bytes.into(),
    })
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct AnyPath(#[serde(with = "self")] pub PathBuf);
