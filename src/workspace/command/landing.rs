//! Lands a command's changes: copies them to staging names, records the intent, and swaps them in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::copier::Copier;
use super::plan::{Changed, Plan, Step};
use super::swaps::{Landing, Swap};
use crate::audit::Change;
use crate::digest::random_id;
use crate::failure::{At, Code, Failure, Outcome};
use crate::platform;
use crate::policy::Action;
use crate::workspace::consent::{Preview, Previewer};
use crate::workspace::journal::{Line, Note};
use crate::workspace::opener::Opener;
use crate::workspace::reserved::STAGING_PREFIX;
use crate::workspace::spot::Folder;
use crate::workspace::tree::DigestBudget;
use crate::workspace::write::is_unchanged;
use crate::workspace::{Access, Attributes};

/// Up to this many entries are synced one by one. For more, one flush of the whole disk is quicker.
const FEW: usize = 32;
/// From this many bytes on, the disk starts on the first while the rest are copied.
const MUCH: u64 = 8 << 20;

pub(super) fn land(access: &Access, plan: Plan, uppers: Vec<Folder>) -> Outcome<Vec<Change>> {
    let Plan { mut changes, steps, outgoing, touches } = plan;
    if changes.is_empty() {
        // Only the times of folders in which the command made a file and removed it again.
        let _ = Landing { swaps: Vec::new(), touches }.apply_touches(&mut Opener::on_roots(access), true);
        return Ok(changes);
    }
    let replaced = steps.iter().filter(|step| step.old.is_some()).map(|step| step.path.clone());
    let _watch = access.workspace.exposure.handle(replaced.collect())?;
    let id = random_id();
    let swap = |(number, step): (usize, &Step)| Swap::new(&step.path, format!("{STAGING_PREFIX}{id}-{number}"));
    let landing = Landing { swaps: steps.iter().enumerate().map(swap).collect(), touches };
    let note = access.workspace.journal.note(&access.trail.id).at("the state folder")?;
    let disks = uppers.iter().map(|top| top.path.clone()).collect();
    let mut underway = Underway { access, note, landing, disks, swapped: 0, landed: false };
    underway.note.add(&Line::Landing(underway.landing.clone())).at("the state folder")?;

    let copier = Copier::new(access, uppers, &outgoing, changes.len() <= FEW);
    let ((), digests) =
        side_by_side(|| underway.stage(&steps, copier, &mut changes), || digests_before(access, &outgoing))?;
    for (file, digest) in outgoing.iter().zip(digests) {
        changes.get_mut(file.change).into_iter().for_each(|change| change.before = digest.clone());
    }
    access.pace.check()?;
    let swap_in = || underway.swap_in(&steps, changes.len()).map_err(|cause| underway.undo(cause));
    access.trail.change(changes.clone(), access.once_admitted(swap_in))?;
    Ok(changes)
}

/// Every change of the plan, with the text of each file that needs approval.
pub(super) fn preview(
    access: &Access,
    plan: &Plan,
    uppers: Vec<Folder>,
    previewer: &mut Previewer,
) -> Outcome<Vec<Preview>> {
    let bare = |change: &Change| Preview::bare(change.action, change.path.as_ref(), change.kind);
    let (mut previews, mut upper) = (plan.changes.iter().map(bare).collect::<Vec<_>>(), Opener::new(uppers));
    for Changed { path, change, metadata } in plan.steps.iter().flat_map(|step| &step.incoming) {
        let Some(preview) = previews.get_mut(*change) else { continue };
        preview.mode = (!metadata.is_symlink()).then(|| Attributes::of(metadata).mode);
        let with_text = !access.allows(&[preview.action], std::slice::from_ref(path), preview.kind);
        upper.spot(path).and_then(|spot| previewer.fill(preview, &spot, with_text)).at(path.display())?;
    }
    let modes: HashMap<_, _> = plan.touches.iter().map(|touch| (touch.path.as_path(), touch.after.mode)).collect();
    for preview in previews.iter_mut().filter(|preview| preview.action == Action::Write && preview.mode.is_none()) {
        preview.mode = modes.get(Path::new(&preview.path)).copied();
    }
    Ok(previews)
}

fn side_by_side<A, B: Send>(
    here: impl FnOnce() -> Outcome<A>,
    there: impl FnOnce() -> Outcome<B> + Send,
) -> Outcome<(A, B)> {
    std::thread::scope(|scope| {
        let (there, here) = (scope.spawn(there), here());
        let there = there.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Ok((here?, there?))
    })
}

fn digests_before(access: &Access, files: &[Changed]) -> Outcome<Vec<Option<String>>> {
    let (mut opener, mut budget) = (Opener::on_roots(access), DigestBudget::default());
    files
        .iter()
        .map(|Changed { path, .. }| budget.digest(&opener.spot(path).at(path.display())?, access.pace))
        .collect()
}

/// A landing that is on the journal. Dropping it undoes it unless it has landed, and tidies up.
struct Underway<'a> {
    access: &'a Access<'a>,
    note: Note<'a>,
    landing: Landing,
    disks: Vec<PathBuf>,
    /// How many of the swaps may be in place.
    swapped: usize,
    landed: bool,
}

impl Underway<'_> {
    fn stage(&mut self, steps: &[Step], copier: Copier, changes: &mut [Change]) -> Outcome<()> {
        let (access, disks, is_many) = (self.access, &self.disks.clone(), changes.len() > FEW);
        let bytes: u64 = steps.iter().flat_map(|step| &step.incoming).map(|entry| entry.metadata.len()).sum();
        let (copying, copied) = mpsc::channel::<()>();
        let flush = move || {
            while copied.recv_timeout(Duration::from_millis(10)) == Err(RecvTimeoutError::Timeout) {
                sync_disks(access, disks)?;
            }
            Ok(())
        };
        let copy = || (self.copy_all(steps, copier, changes), drop(copying)).0;
        if is_many && bytes >= MUCH {
            side_by_side(copy, flush)?.0
        } else {
            copy()?
        }
        if is_many {
            sync_disks(access, disks)?;
        }
        self.note.add(&Line::Landing(self.landing.clone())).and_then(|()| self.note.sync()).at("the state folder")
    }

    fn copy_all(&mut self, steps: &[Step], mut copier: Copier, changes: &mut [Change]) -> Outcome<()> {
        self.landing.unlock_folders(&mut copier.real);
        for (step, swap) in steps.iter().zip(&mut self.landing.swaps) {
            let staged_path = |entry: &Changed| {
                swap.staged().iter().chain(entry.path.iter().skip(step.path.iter().count())).collect::<PathBuf>()
            };
            for entry in &step.incoming {
                let digest = copier.copy(entry, &staged_path(entry)).at(entry.path.display())?;
                changes.get_mut(entry.change).into_iter().for_each(|change| change.after = digest.clone());
            }
            // Last and deepest first, as a folder's mode may shut it and filling it changes its time.
            for folder in step.incoming.iter().rev().filter(|entry| entry.metadata.is_dir()) {
                copier.finish_folder(folder, &staged_path(folder)).at(folder.path.display())?;
            }
            let staged = copier.real.spot(&swap.staged()).and_then(|spot| spot.look()).at(step.path.display())?;
            swap.arm(staged.as_ref());
        }
        Ok(())
    }

    /// Deaf to cancellation.
    fn swap_in(&mut self, steps: &[Step], entries: usize) -> Outcome<()> {
        let mut opener = Opener::on_roots(self.access);
        for (step, swap) in steps.iter().zip(&self.landing.swaps) {
            let mut swap_one = || {
                let target = opener.spot(&step.path)?;
                if step.old.as_ref().map(|old| is_unchanged(&target, old)).transpose()? == Some(false) {
                    let message =
                        format!("Someone else changed '{}' just now. Run the command again.", step.path.display());
                    return Err(Code::Io.because("conflict", message).into());
                }
                self.swapped += 1;
                swap.apply(&target, step.old.is_some())
            };
            swap_one().at(step.path.display())?;
        }
        if entries <= FEW {
            for touch in &self.landing.touches {
                opener.folder(&touch.path).and_then(|folder| folder.sync()).at(touch.path.display())?;
            }
        } else {
            sync_disks(self.access, &self.disks)?;
        }
        self.note.add(&Line::Landed(true)).and_then(|()| self.note.sync()).at("the state folder")?;
        self.landed = true;
        Ok(())
    }

    /// Takes back the swaps that `cause` cut short. Returns what to tell the agent.
    fn undo(&mut self, cause: Failure) -> Failure {
        // The line that says otherwise may be written, though not synced.
        let _ = self.note.add(&Line::Landed(false));
        if let Err(error) = self.landing.undo(&mut Opener::on_roots(self.access), self.swapped, None) {
            return Failure::undo_failed(cause, &error);
        }
        self.swapped = 0;
        cause
    }
}

fn sync_disks(access: &Access, roots: &[PathBuf]) -> Outcome<()> {
    let mut opener = Opener::on_roots(access);
    let sync = |top: &PathBuf| opener.folder(top).and_then(|top| platform::sync_disk(&top.dir)).at(top.display());
    roots.iter().try_for_each(sync)
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        let (mut opener, to_undo) = (Opener::on_roots(self.access), if self.landed { 0 } else { self.swapped });
        let undone = self.landing.undo(&mut opener, to_undo, None);
        let tidied = undone.and_then(|()| self.landing.tidy(&mut opener, self.landed));
        if let Err(error) = tidied.and_then(|()| self.note.remove()) {
            tracing::error!("cannot tidy up after a command; the next start will try again: {error}");
        }
    }
}
