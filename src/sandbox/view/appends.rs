//! Tells an append from a rewrite. The overlay shows both as a whole new copy of the file.

use std::collections::HashMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::upper::may_compare;
use crate::base::digest::{BLOCK, shared_start};
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::commit::{Bystanders, Writing, is_appendable};
use crate::workspace::handle::{EntryHandle, identity};

use crate::workspace::roots::normalise;
use crate::workspace::{Access, Attributes};

const MAX_WORDS: usize = 256;

/// The files that a command's line names, as they were when it began. A log that grows meanwhile needs this.
#[derive(Default)]
pub(super) struct NamedFiles(HashMap<PathBuf, Metadata>);

impl NamedFiles {
    pub(super) fn look(access: &Access, line: &str, working_dir: &Path) -> Self {
        let words = line.split(|c: char| c.is_whitespace() || "<>|&;()'\"=".contains(c));
        let quoted = line.split(['\'', '"']);
        let mut opener = access.opener();
        let look = |word: &str| {
            let path = normalise(&working_dir.join(word));
            let file = opener.entry_handle(&path).ok()?.metadata().ok()??;
            file.is_file().then_some((path, file))
        };
        Self(
            words
                .chain(quoted)
                .filter(|word| !word.is_empty())
                .take(MAX_WORDS)
                .filter_map(look)
                .collect(),
        )
    }
}

/// If the command only added to the file, how much of its copy was there before. `named` is given if someone else has
/// changed the file since the command began.
pub(super) fn known_bytes(
    access: &Access,
    (upper, left): (&EntryHandle, &Metadata),
    (real, now): (&EntryHandle, &Metadata),
    named: Option<&NamedFiles>,
) -> io::Result<Option<u64>> {
    let least = match named.map(|named| named.0.get(&real.path)) {
        None => now.len(),
        Some(Some(then)) if identity(then) == identity(now) => then.len(),
        Some(_) => return Ok(None),
    };
    let is_plain = is_appendable(now) && is_appendable(left) && !platform::is_sparse(left) && left.len() > least;
    if !is_plain || Attributes::of(left).has_other_rights(&Attributes::of(now)) || !may_compare(access, real, now) {
        return Ok(None);
    }
    let Some(((mut ours, _), (theirs, _))) = if_it_opens(upper.open_file())?.zip(if_it_opens(real.open_file())?) else {
        return Ok(None);
    };
    if !platform::is_copied_up(ours.try_clone()?)
        || platform::may_write(&real.folder.dir, &real.name).is_err()
        || platform::user_attributes(&ours)? != platform::user_attributes(&theirs)?
    {
        return Ok(None);
    }
    let shared = shared_start(
        access.control.reader(&ours),
        access.control.reader(&theirs).take(now.len()),
    )?;
    if shared < least || named.is_none() {
        return Ok((shared == least).then_some(least));
    }
    // Two commands that appended have no order that a merge could stand for. A logger's lines have none anyway.
    if Bystanders::default().writing(Some(&theirs), identity(now)) != Writing::Appending {
        return Ok(None);
    }
    // The logger's next line may begin as the command's first does.
    let from = shared.saturating_sub(BLOCK as u64).max(least);
    let mut last = Vec::new();
    ours.seek(SeekFrom::Start(from))?;
    ours.take(shared - from).read_to_end(&mut last)?;
    let known = from + memchr::memrchr(b'\n', &last).map_or(0, |at| at as u64 + 1);
    Ok((known < left.len()).then_some(known))
}
