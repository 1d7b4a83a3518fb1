//! Recovers from a journal file of version 1, which earlier releases wrote.

use std::io;
use std::path::PathBuf;

use super::journal::{JournalFile, Line, Version1Plan};
use super::plan::Move;
use super::renames::unless_gone;
use crate::authz::is_staging;
use crate::workspace::opener::Opener;

impl Version1Plan {
    pub(super) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.scratch
            .iter()
            .chain(self.renames.iter().flat_map(|(from, to)| [from, to]))
    }

    /// Rolls the change back unless it had finished, and removes its staged entries. Returns whether it had finished.
    pub(super) fn recover(&self, opener: &mut Opener, journal: &mut JournalFile) -> io::Result<bool> {
        let moves: Vec<Move> = self
            .renames
            .iter()
            .cloned()
            .map(|(from, to)| Move { from, to })
            .collect();
        let is_finished = moves.last().map_or(Ok(false), |last| last.has_happened(opener))?;
        if !is_finished {
            moves.iter().rev().try_for_each(|rename| rename.roll_back(opener))?;
            // Once the staged copy is removed, a second recovery would think that its rename had happened.
            journal.add(&[Line::Renames(Vec::new())])?;
        }
        for path in &self.scratch {
            if let Some(handle) = unless_gone(opener.entry_handle(path))?.filter(|handle| is_staging(&handle.name)) {
                handle.remove_all()?;
            }
        }
        Ok(is_finished)
    }
}
