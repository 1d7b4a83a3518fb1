//! Settles what a file tool of journal version 1 left: staging names, and renames of which the last one commits.

use std::io;
use std::path::PathBuf;

use super::journal::{Line, Note};
use super::plan::Move;
use super::renames::unless_gone;
use crate::authz::is_staging;
use crate::workspace::handle::EntryHandle;
use crate::workspace::opener::Opener;

#[derive(Default)]
pub(super) struct Renames {
    pub scratch: Vec<PathBuf>,
    pub renames: Vec<(PathBuf, PathBuf)>,
}

impl Renames {
    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.scratch
            .iter()
            .chain(self.renames.iter().flat_map(|(from, to)| [from, to]))
    }

    /// Returns whether the change had finished.
    pub(super) fn settle(&self, opener: &mut Opener, note: &mut Note) -> io::Result<bool> {
        let moves: Vec<Move> = self
            .renames
            .iter()
            .cloned()
            .map(|(from, to)| Move { from, to })
            .collect();
        let is_finished = moves.last().map_or(Ok(false), |last| last.has_happened(opener))?;
        if !is_finished {
            moves.iter().rev().try_for_each(|rename| rename.roll_back(opener))?;
            // Once the staged copy is removed, its rename would look as if it had happened.
            note.add(&[Line::Renames(Vec::new())])?;
        }
        for path in &self.scratch {
            let handle = unless_gone(opener.entry_handle(path))?;
            handle
                .iter()
                .filter(|handle| is_staging(&handle.name))
                .try_for_each(EntryHandle::remove_all)?;
        }
        Ok(is_finished)
    }
}
