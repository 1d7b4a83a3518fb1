//! At start-up, finishes or rolls back the commits that a crash interrupted.

use std::io::{self, Write};
use std::path::PathBuf;

use super::cleanup;
use super::journal::{JournalContents, JournalFile, Line};
use crate::audit::{Log, Record, Recovery};
use crate::authz::is_staging;
use crate::base::spelling::Spelled;
use crate::workspace::Workspace;
use crate::workspace::opener::Opener;

impl Workspace {
    /// Finishes or rolls back what a killed server left half done in these roots.
    pub(crate) fn recover(&self, log: &Log) {
        for name in self.journal.names() {
            match self.recover_one(&name, log) {
                // Its server finished with it just now.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => tracing::error!("cannot clean up after the interrupted change journal/{name}: {error}"),
                Ok(()) => {}
            }
        }
    }

    fn recover_one(&self, name: &str, log: &Log) -> io::Result<()> {
        let Some(journal) = &mut self.journal.take_over(name)? else {
            return Ok(());
        };
        let JournalContents {
            header,
            changes,
            plan,
            committed,
            version_1,
            ..
        } = JournalContents::read(&journal.file, usize::MAX)?;
        let crash_time = journal.modified()?;
        let paths = || plan.paths().chain(version_1.paths());
        if paths().next().is_none() {
            // A new, empty file may belong to a live server that has not locked it yet.
            let is_old = crash_time.elapsed().is_ok_and(|age| age.as_secs() > 60);
            return if is_old { journal.remove() } else { Ok(()) };
        }
        // A server that has the other roots will recover it.
        if !paths().all(|path| self.roots.outermost(path).is_some()) {
            return Ok(());
        }
        let opener = &mut Opener::within(&self.roots);
        let end_torn_line = |journal: &mut JournalFile| journal.file.write_all(b"\n");
        let is_committed = match committed {
            _ if version_1.paths().next().is_some() => {
                end_torn_line(journal)?;
                version_1.recover(opener, journal)?
            }
            None if header.is_some() && !changes.is_empty() && plan.has_happened(opener)? => {
                end_torn_line(journal)?;
                journal.add(&[Line::Committed(true)])?;
                true
            }
            committed => committed == Some(true),
        };
        let left = if is_committed {
            Vec::new()
        } else {
            plan.roll_back(opener, usize::MAX, Some(crash_time))?
        };

        let id = journal.name.split('.').next().unwrap_or_default();
        let outcome = if is_committed { "finished" } else { "undone" };
        let to_text = |path: &PathBuf| path.spelled().into_owned();
        let appends_left: Vec<_> = left.iter().map(to_text).collect();
        tracing::warn!("call {id} was interrupted by a crash; its change is now {outcome}");
        for path in &appends_left {
            tracing::warn!("what call {id} appended to {path} stays, because another program writes to that file");
        }
        log.record(&Record::Recovery(Recovery {
            id: id.into(),
            outcome: outcome.into(),
            paths: paths()
                .filter(|path| !path.iter().any(is_staging))
                .map(to_text)
                .collect(),
            appends_left,
        }))?;
        match header.filter(|_| is_committed) {
            Some(header) => {
                let store = header.expires.map(|_| self.undo_store()).transpose()?;
                cleanup::after_commit(opener, &plan, &header, &changes, store.as_ref(), journal)
            }
            // The change was rolled back, or it is of version 1, which keeps nothing for undo.
            None => plan.clean_up(opener, is_committed).and_then(|()| journal.remove()),
        }
    }
}
