//! Works out what is closed in all the repositories of the roots. A blob that is closed in one is closed in all, which
//! covers clones, bare repositories and borrowed objects.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, MutexGuard};

use super::closed::ClosedHistory;
use super::context::Context;
use super::exceptions::{Sorting, places_of_used, read_used_versions};
use super::holdings::{self, Suspects, Tracked};
use super::id::Id;
use super::layout::WorkTree;
use super::ledger::Role;
use super::outer_files::foreign_entries;
use super::repository::{Note, Repository};
use super::survey::Survey;
use super::tops::tops_of;
use super::working_files::WorkingFiles;
use crate::base::control::CallControl;
use crate::base::failure::{At, Outcome};

/// Beyond this many, the repositories that a call did not come across are dropped from memory.
const MAX_TRACKED: usize = 256;

/// What a server knows of the repositories in its roots.
#[derive(Default)]
pub(in crate::trusted) struct Repositories(Mutex<Known>);

#[derive(Default)]
pub(super) struct Known {
    /// By git folder.
    pub tracked: BTreeMap<PathBuf, Tracked>,
    pub files: WorkingFiles,
    /// For the latest calls of file tools.
    pub by_call: Vec<ForCall>,
}

/// What was closed for a call at a time, in the repositories with these folders.
pub(super) struct ForCall {
    pub call: String,
    pub time: SystemTime,
    pub object_folders: BTreeSet<PathBuf>,
    pub history: Arc<ClosedHistory>,
}

impl Repositories {
    pub(super) fn lock(&self, control: &CallControl) -> Outcome<MutexGuard<'_, Known>> {
        loop {
            if let Some(known) = self.0.try_lock_for(Duration::from_millis(50)) {
                return Ok(known);
            }
            control.check()?;
        }
    }
}

impl Known {
    pub(super) fn repository(&mut self, git_dir: &Path) -> &mut Repository {
        let tracked = self
            .tracked
            .entry(git_dir.into())
            .or_insert_with(|| Tracked::new(git_dir));
        if tracked.repository.is_outdated {
            *tracked = Tracked::new(git_dir);
        }
        &mut tracked.repository
    }

    pub(super) fn closed_history(
        &mut self,
        context: &Context,
        survey: &Survey,
        used: &[PathBuf],
    ) -> Outcome<ClosedHistory> {
        self.work_out(context, survey, used)
            .at("git's history")
            .map_err(|mut failure| {
                if failure.reason == "timeout" {
                    failure.message =
                        "The gateway is still reading git's history, to learn what the policy closes in it. It \
                         goes on from where it stopped, so repeat the call. If that does not help, ask the user to raise \
                         --call-timeout."
                            .into();
                }
                failure
            })
    }

    /// Whether `after` closes a blob that `before` does not, in the repositories that calls have come across.
    pub(super) fn closes_more(&mut self, before: &Context, after: &Context) -> io::Result<bool> {
        for Tracked { repository, judge, .. } in self.tracked.values_mut() {
            let tops = judge.latest().tops.clone();
            judge.update(before, repository, tops.clone())?;
            let closed_before: HashSet<Id> = judge.latest().closed.keys().copied().collect();
            judge.update(after, repository, tops)?;
            if judge.latest().closed.keys().any(|id| !closed_before.contains(id)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn work_out(&mut self, context: &Context, survey: &Survey, used: &[PathBuf]) -> io::Result<ClosedHistory> {
        let mut git_dirs: BTreeSet<&Path> = survey
            .object_folders
            .keys()
            .filter_map(|folder| folder.parent())
            .collect();
        // An outer repository counts even if the policy keeps the survey from a part of it.
        git_dirs.extend(context.roots.git_folders().map(|root| root.path.as_path()));
        let foreign = foreign_entries(context, &git_dirs)?;
        git_dirs.retain(|git_dir| !foreign.iter().any(|foreign| git_dir.starts_with(foreign)));
        if self.tracked.len() > MAX_TRACKED {
            self.tracked.retain(|git_dir, _| git_dirs.contains(git_dir.as_path()));
        }
        let mut linked = Vec::new();
        for link in &survey.git_links {
            linked.extend(WorkTree::linked_by(link, &mut context.opener())?);
        }
        for git_dir in &git_dirs {
            let repository = self.repository(git_dir);
            repository.read_layout(context, &linked)?;
            repository.update(context, &survey.object_folders)?;
        }
        let present = self.tracked.values_mut();
        let present = present.filter(|tracked| git_dirs.contains(tracked.repository.git_dir.as_path()));
        let mut present: Vec<&mut Tracked> = present.collect();
        name_unnamed_blobs(context, &mut present, &mut self.files, survey)?;

        let repositories: Vec<&Repository> = present.iter().map(|tracked| &tracked.repository).collect();
        let all_tops = tops_of(context, &repositories);
        let mut suspects = Suspects::new();
        let mut pointers = HashMap::new();
        let mut own = HashSet::new();
        for (Tracked { repository, judge, .. }, tops) in present.iter_mut().zip(all_tops) {
            judge.update(context, repository, tops)?;
            pointers.extend(&judge.latest().pointers);
            own.extend(&judge.latest().own);
            for (id, places) in &judge.latest().closed {
                suspects.entry(*id).or_default().extend(places.iter().cloned());
            }
        }
        let mut history = ClosedHistory {
            foreign,
            ..ClosedHistory::default()
        };
        let mut closed = BTreeSet::new();
        if !suspects.is_empty() {
            let ids = Arc::new(suspects.keys().copied().collect());
            for Tracked { repository, .. } in &mut present {
                repository.search_packs(context, &ids)?;
                holdings::note_places(context, repository, &suspects)?;
            }
            let sorting = Sorting {
                context,
                pointers,
                own,
                used,
                used_places: places_of_used(&mut present, used),
            };
            closed = sorting.sort(&mut present, &mut self.files, &suspects, &mut history)?;
            read_used_versions(context, &present, &suspects, &mut history, &mut closed)?;
        }
        let withheld = survey.withheld.iter().filter(|(path, _)| !used.contains(path));
        let withheld: Vec<&(PathBuf, bool)> = withheld.collect();
        for tracked in present {
            holdings::add(&mut history, context, tracked, &closed, &withheld)?;
        }
        holdings::add_cut_off_objects(&mut history, context)?;
        Ok(history)
    }
}

/// A blob that nothing names is taken to have lain wherever a closed file equals it.
fn name_unnamed_blobs(
    context: &Context,
    present: &mut [&mut Tracked],
    files: &mut WorkingFiles,
    survey: &Survey,
) -> io::Result<()> {
    let mut unnamed = Vec::new();
    for tracked in present.iter().filter(|tracked| tracked.repository.excess.is_none()) {
        if !survey.withheld.is_empty() {
            unnamed.extend(files.unnamed_in(context, &tracked.repository)?);
        }
    }
    let found = files.find_withheld(context, unnamed, &survey.withheld)?;
    for Tracked { repository, .. } in present {
        let held = found
            .iter()
            .filter(|(blob, _)| repository.ledger.knows(Role::UnnamedBlob, *blob));
        let notes = held.map(|(blob, path)| Note::at(Role::File, *blob, path)).collect();
        repository.add_notes(context, notes)?;
    }
    Ok(())
}
