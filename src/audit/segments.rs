//! Finds the files of an audit folder.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use crate::host;

/// Each stream's name, with its segments in order. A folder without any is an error.
pub(crate) fn by_stream(folder: &Path) -> io::Result<BTreeMap<String, Vec<PathBuf>>> {
    let mut streams = BTreeMap::<String, BTreeMap<(usize, String), PathBuf>>::new();
    for file in host::files_in(folder, "jsonl")? {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let (stream, number) = stem.rsplit_once('-').unwrap_or((&stem, ""));
        streams.entry(stream.into()).or_default().insert((number.len(), number.into()), file);
    }
    if streams.is_empty() {
        return Err(io::Error::other("it holds no .jsonl file"));
    }
    Ok(streams.into_iter().map(|(name, segments)| (name, segments.into_values().collect())).collect())
}
