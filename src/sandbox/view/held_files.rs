//! Tells a command that a file it touched has a newer version in a running job, which it cannot see yet.

use std::path::PathBuf;

use cap_std::fs::Metadata;

use super::appends::named_paths;
use super::mirror::is_gits;
use super::mounted::Mounted;
use crate::platform;
use crate::workspace::CommandPermit;
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;
use crate::workspace::undo::Caches;

const MAX_LOOKED_AT: usize = 1000;
const MAX_NAMED: usize = 5;

/// The files that the command named or opened, and that a job has written to `job_uppers`. It must not have committed yet.
pub(crate) fn held_files(permit: &CommandPermit, mounted: &Mounted, job_uppers: Vec<Folder>) -> Vec<PathBuf> {
    let mut upper = Opener::new(job_uppers);
    let mut real = permit.access.opener();
    let mut caches = Caches::new(permit.access);
    let is_held = |path: &PathBuf| {
        let look = |opener: &mut Opener| -> Option<Metadata> { opener.entry_handle(path).ok()?.metadata().ok()? };
        // A copy that only shows the job an edit has the real file's time.
        look(&mut upper).is_some_and(|own| {
            own.is_file()
                && look(&mut real).is_none_or(|real| platform::modified(&real) < platform::modified(&own))
                && !is_gits(path)
                && caches.around(path).is_ok_and(|cache| cache.is_none())
        })
    };
    let touched = named_paths(&permit.line, &permit.working_dir).chain(mounted.opens.opened.iter().cloned());
    let mut held = Vec::from_iter(touched.take(MAX_LOOKED_AT).filter(is_held));
    held.sort();
    held.dedup();
    held.truncate(MAX_NAMED);
    held
}
