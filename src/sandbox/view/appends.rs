//! Tells an append from a rewrite. The overlay shows both as a whole new copy of the file.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::upper::Pair;
use crate::base::digest::{BLOCK, common_prefix_len};
use crate::platform;
use crate::workspace::commit::{OtherProcesses, Writing, is_appendable};
use crate::workspace::handle::identity;

use crate::workspace::Access;
use crate::workspace::roots::normalise;

const MAX_WORDS: usize = 256;

/// The files that a command's line names, as they were when it started. A log that grows meanwhile needs this.
#[derive(Default)]
pub(super) struct NamedFiles(HashMap<PathBuf, Metadata>);

/// Each word of `line` as a path, whether or not anything is there.
pub(super) fn named_paths(line: &str, working_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let words = line.split(|c: char| c.is_whitespace() || "<>|&;()'\"=".contains(c));
    let words = words.chain(line.split(['\'', '"'])).filter(|word| !word.is_empty());
    words.take(MAX_WORDS).map(|word| normalise(&working_dir.join(word)))
}

impl NamedFiles {
    pub(super) fn new(access: &Access, line: &str, working_dir: &Path) -> Self {
        let mut opener = access.opener();
        let stat = |path: PathBuf| {
            let file = opener.entry_handle(&path).ok()?.metadata().ok()??;
            file.is_file().then_some((path, file))
        };
        Self(named_paths(line, working_dir).filter_map(stat).collect())
    }

    pub(super) fn paths(&self) -> Vec<&Path> {
        self.0.keys().map(PathBuf::as_path).collect()
    }
}

/// If the command only added to the file, how much of its copy was there before. `named` is given if someone else has
/// changed the file since the command started.
pub(super) fn unchanged_prefix(access: &Access, pair: Pair, named: Option<&NamedFiles>) -> io::Result<Option<u64>> {
    let Pair {
        upper_metadata: upper,
        real,
        real_metadata: current,
        ..
    } = pair;
    let min_bytes = match named.map(|named| named.0.get(&real.path)) {
        None => current.len(),
        Some(Some(at_start)) if identity(at_start) == identity(current) => at_start.len(),
        Some(_) => return Ok(None),
    };
    let is_plain =
        is_appendable(current) && is_appendable(upper) && !platform::is_sparse(upper) && upper.len() > min_bytes;
    if !is_plain || !pair.is_comparable(access) {
        return Ok(None);
    }
    let Some((mut ours, theirs)) = pair.open_if_attributes_match()? else {
        return Ok(None);
    };
    if !platform::is_copied_up(ours.try_clone()?) || platform::may_write(&real.folder.dir, &real.name).is_err() {
        return Ok(None);
    }
    let shared = common_prefix_len(
        access.control.reader(&ours),
        access.control.reader(&theirs).take(current.len()),
    )?;
    if shared < min_bytes || named.is_none() {
        return Ok((shared == min_bytes).then_some(min_bytes));
    }
    // Appends are merged only with those of a program that keeps the file open to append, such as a logger.
    // For two commands that appended, no order would be the right one.
    if OtherProcesses::default().writing(Some(&theirs), identity(current)) != Writing::Appending {
        return Ok(None);
    }
    // The logger's next line may begin as the command's first does.
    let from = shared.saturating_sub(BLOCK as u64).max(min_bytes);
    let mut last = Vec::new();
    ours.seek(SeekFrom::Start(from))?;
    ours.take(shared - from).read_to_end(&mut last)?;
    let known = from + memchr::memrchr(b'\n', &last).map_or(0, |at| at as u64 + 1);
    Ok((known < upper.len()).then_some(known))
}
