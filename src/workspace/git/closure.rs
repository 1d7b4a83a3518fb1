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
use super::holdings::{self, Suspects, Tracked};
use super::id::Id;
use super::judgement::Verdict;
use super::layout::WorkTree;
use super::ledger::Role;
use super::repository::{Note, Repository};
use super::survey::Survey;
use super::tops::tops_of;
use super::working_files::WorkingFiles;
use crate::base::control::CallControl;
use crate::base::failure::{At, Outcome, if_it_opens};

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
    /// What was closed for the latest calls of file tools, with each call's id and when it was worked out.
    pub by_call: Vec<(String, SystemTime, Arc<ClosedHistory>)>,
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
                                   goes on from where it stopped, so repeat the call."
                            .into();
                }
                failure
            })
    }

    fn work_out(&mut self, context: &Context, survey: &Survey, used: &[PathBuf]) -> io::Result<ClosedHistory> {
        let git_dirs: BTreeSet<&Path> = survey
            .object_folders
            .iter()
            .filter_map(|folder| folder.parent())
            .collect();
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
            repository.update(context)?;
        }
        let present = self.tracked.values_mut();
        let present = present.filter(|tracked| git_dirs.contains(tracked.repository.git_dir.as_path()));
        let mut present: Vec<&mut Tracked> = present.collect();
        name_unnamed_blobs(context, &mut present, &mut self.files, survey)?;

        let repositories: Vec<&Repository> = present.iter().map(|tracked| &tracked.repository).collect();
        let all_tops = tops_of(context, &repositories);
        let mut suspects = Suspects::new();
        let mut pointers = HashMap::new();
        for (Tracked { repository, judge }, tops) in present.iter_mut().zip(all_tops) {
            judge.update(context, repository, tops)?;
            pointers.extend(&judge.latest().pointers);
            for (id, places) in &judge.latest().closed {
                suspects.entry(*id).or_default().extend(places.iter().cloned());
            }
        }
        let mut history = ClosedHistory::default();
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
                used,
                used_places: places_of_used(&mut present, used),
            };
            closed = sorting.sort(&mut present, &mut self.files, &suspects, &mut history)?;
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

/// A path has one history in all the work trees of its repository.
fn places_of_used(present: &mut [&mut Tracked], used: &[PathBuf]) -> HashSet<PathBuf> {
    let mut places: HashSet<PathBuf> = used.iter().cloned().collect();
    for tracked in present {
        let tops = &tracked.judge.latest().tops;
        for path in used {
            for within in tops.iter().filter_map(|top| path.strip_prefix(top).ok()) {
                places.extend(tops.iter().map(|top| top.join(within)));
            }
        }
    }
    places
}

/// Sorts the blobs that have lain under closed paths into the closed ones, and those that the agent can read anyway.
struct Sorting<'s> {
    context: &'s Context<'s>,
    pointers: HashMap<Id, Id>,
    used: &'s [PathBuf],
    used_places: HashSet<PathBuf>,
}

impl Sorting<'_> {
    /// Fills in what `history` guards, and returns what is closed for this call.
    fn sort(
        &self,
        present: &mut [&mut Tracked],
        files: &mut WorkingFiles,
        suspects: &Suspects,
        history: &mut ClosedHistory,
    ) -> io::Result<BTreeSet<Id>> {
        // A pointer is open only with its large file, since anyone who can list the large files can write it.
        let content = |id: &Id| *self.pointers.get(id).unwrap_or(id);
        let mut open = HashSet::new();
        let mut other_places = HashMap::new();
        for id in suspects.keys() {
            let places = self.places_that_may_be_open(present, *id)?;
            for place in &places {
                if !open.contains(&content(id)) && files.equals_open(self.context, place, content(id))? {
                    open.insert(content(id));
                }
            }
            other_places.insert(*id, places);
        }
        let mut closed = BTreeSet::new();
        for (id, places) in suspects.iter().filter(|(id, _)| !open.contains(&content(id))) {
            history.guarded.insert(*id);
            history.places.extend(places.iter().cloned());
            history.places.extend(other_places.remove(id).into_iter().flatten());
            let is_used = places.iter().all(|place| self.used_places.contains(place));
            if !is_used && !self.equals_used(files, content(id))? {
                closed.insert(*id);
            }
        }
        Ok(closed)
    }

    /// A working file is compared with a blob only under the paths that git knows the blob by.
    fn places_that_may_be_open(&self, present: &mut [&mut Tracked], id: Id) -> io::Result<BTreeSet<PathBuf>> {
        self.context.control.check()?;
        let mut places = BTreeSet::new();
        for Tracked { repository, judge } in present {
            let ledger = &repository.ledger;
            let judgement = judge.latest();
            for fact in ledger.places_of(id) {
                for top in 0..judgement.top_count(ledger, fact) {
                    if judgement.verdict(self.context, ledger, fact, top) != Verdict::Closed {
                        places.insert(judgement.place(ledger, fact, top));
                    }
                }
            }
        }
        Ok(places)
    }

    fn equals_used(&self, files: &mut WorkingFiles, content: Id) -> io::Result<bool> {
        for path in self.used {
            if let Some(handle) = if_it_opens(self.context.opener().entry_handle(path))?
                && files.equals(self.context, &handle, content)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
