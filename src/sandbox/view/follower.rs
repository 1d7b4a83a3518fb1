//! Follows the roots while a command runs. It keeps closed files that appear from the command, has a job shown what
//! others change, and ends with the record of what the command read.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::layers::{CLOCK_TICK, EndedView, Scan, View};
use super::listing::{Listing, Visibility};
use super::masks::MaskKind;
use super::mirror::{Mirror, Round, is_gits};
use super::mirrored::{Mirrored, Shown};
use super::mounted::Mounted;
use super::object_folders;
use super::snapshot::{ListingCache, Snapshot};
use super::tree_watch::Changes;
use crate::audit::Reads;
use crate::authz::{STAGING_PREFIX, is_staging};
use crate::base::digest::random_id;
use crate::base::failure::{At, Code, Failure, Outcome, if_it_opens};
use crate::platform::{self, Dir};
use crate::policy::{Action, Kind};
use crate::workspace::CommandPermit;
use crate::workspace::git::{is_loose_object, is_unfinished_object};
use crate::workspace::git_index;
use crate::workspace::handle::Folder;
use crate::workspace::masked_paths::Registration;
use crate::workspace::opener::Opener;
use crate::workspace::undo::Caches;

/// The `reason` of the failure for a command that may have read a closed file.
pub(crate) const EXPOSED: &str = "closed_file_appeared";
/// How often a change that could not be shown is tried again.
const MAX_RETRIES: usize = 5;

pub(crate) struct Follower<'a> {
    permit: &'a CommandPermit<'a>,
    listings: &'a ListingCache,
    /// `None` under Landlock, where the command works on the roots themselves.
    pub mounted: Option<Mounted>,
    at_start: Snapshot,
    /// No closed file of this is within the command's reach.
    checked: Snapshot,
    /// The one before. What goes during a scan can be missing from that scan, and in the log only for the next.
    checked_earlier: Snapshot,
    /// What a job's view shows.
    shown: Snapshot,
    shown_earlier: Snapshot,
    /// What the command may not read, or was given something else for.
    masked: BTreeSet<PathBuf>,
    /// The loose objects among those that came while it ran.
    late_objects: Vec<PathBuf>,
    /// The object stores of the latest scan, until the view is prepared for them.
    stores: Vec<PathBuf>,
    registrations: Vec<Registration<'a>>,
    mirrored: Mirrored,
    failed: Changes,
    retries: usize,
    /// The paths that both a job and others have changed.
    pub contested: BTreeSet<PathBuf>,
    /// The closed files that have appeared or changed, which a job is not shown. No hidden one is among them.
    pub closed_and_changed: BTreeSet<PathBuf>,
}

pub(crate) fn exposed(what: &str) -> Failure {
    let message = format!(
        "{what} while the command ran, and it may have read that. Its output is withheld. Run it again: it is closed to \
         the command from the start then."
    );
    Code::PolicyDenied.because(EXPOSED, message)
}

impl<'a> Follower<'a> {
    pub(crate) fn new(permit: &'a CommandPermit<'a>, listings: &'a ListingCache, view: &View) -> Self {
        let replaced = view
            .masks()
            .filter(|mask| !matches!(mask.kind, MaskKind::Folder { .. }));
        Self {
            permit,
            listings,
            mounted: None,
            at_start: view.snapshot.clone(),
            checked: view.snapshot.clone(),
            checked_earlier: view.snapshot.clone(),
            shown: view.snapshot.clone(),
            shown_earlier: view.snapshot.clone(),
            masked: replaced.map(|mask| &mask.path).chain(&view.closed).cloned().collect(),
            late_objects: Vec::new(),
            stores: view.history.stores.clone(),
            registrations: Vec::new(),
            mirrored: Mirrored::default(),
            failed: Changes::new(),
            retries: 0,
            contested: BTreeSet::new(),
            closed_and_changed: BTreeSet::new(),
        }
    }

    /// The command had read no closed file by then.
    pub(crate) fn checked_at(&self) -> SystemTime {
        self.checked.time
    }

    pub(crate) fn take_opens(&mut self) {
        if let Some(mounted) = &mut self.mounted {
            mounted.opens.take_events();
        }
    }

    /// Fails with [`EXPOSED`] if the command may have read a file that is closed. Any other such file is hidden from it.
    /// A job is also shown what has changed, for which it needs `forget_names`.
    pub(crate) fn check(&mut self, forget_names: Option<&mut dyn FnMut() -> bool>) -> Outcome<()> {
        let time = SystemTime::now();
        let position = self.listings.watch.position();
        if position == self.checked.position && self.checked.is_watched() {
            self.checked.time = time;
        } else {
            let Scan {
                snapshot,
                closed,
                history,
                ..
            } = Scan::new(self.permit, self.listings)?;
            self.release_objects(&snapshot, &closed);
            self.keep_from_command(&snapshot, closed)?;
            self.stores = history.stores;
            self.checked_earlier = std::mem::replace(&mut self.checked, snapshot);
        }
        let Some(mounted) = &mut self.mounted else {
            return Ok(());
        };
        mounted.opens.drop_folders_not_in(&self.checked);
        if let Some(forget_names) = forget_names {
            self.show_changes(forget_names).at("the job's view")?;
            if let Some(mounted) = &mut self.mounted {
                let stores = std::mem::take(&mut self.stores);
                let real = self.permit.access.opener();
                object_folders::prepare(mounted, &mut self.mirrored, &self.checked, &stores, real);
            }
        }
        if let Some(Mounted { opens, views, .. }) = &mut self.mounted {
            opens.follow(views, &self.checked, true);
        }
        Ok(())
    }

    /// Git writes a blob before the index that names it, so one that belongs in a root may be closed for a moment.
    fn release_objects(&mut self, now: &Snapshot, closed: &[PathBuf]) {
        if self.late_objects.is_empty() {
            return;
        }
        let closed: BTreeSet<&Path> = closed.iter().map(PathBuf::as_path).collect();
        let is_open = |object: &mut PathBuf| {
            now.visibility(object) == Some(Visibility::Readable)
                && !object.ancestors().any(|path| closed.contains(path))
        };
        for object in self.late_objects.extract_if(.., is_open) {
            self.masked.remove(&object);
            self.failed.insert(object);
            self.retries = 0;
        }
    }

    fn keep_from_command(&mut self, now: &Snapshot, mut closed: Vec<PathBuf>) -> Outcome<()> {
        self.take_opens();
        let is_dealt_with = |path: &Path| path.ancestors().any(|path| self.masked.contains(path));
        // What a staging name holds is covered by its own name.
        closed.retain(|path| !is_dealt_with(path) && !path.file_name().is_some_and(is_staging));
        closed.sort_unstable();
        closed.dedup_by(|path, folder| path.starts_with(folder));
        closed.retain(|path| self.is_there_and_closed(path));
        let appeared = |path: &Path| match now.visibility(path) {
            Some(Visibility::Unreadable) => exposed(&format!("'{}' became a closed file", path.display())),
            _ => exposed("Something that the policy closes appeared in the roots"),
        };
        let Some(mounted) = &mut self.mounted else {
            return closed.first().map_or(Ok(()), |path| Err(appeared(path)));
        };
        let changes = self.listings.watch.between(self.checked.position, now.position);
        let is_new = |folder: &&PathBuf| self.checked.visibility(folder).is_none();
        let has_come = |folder: &&PathBuf| {
            now.visibility(folder).is_some()
                || changes.as_ref().is_some_and(|changes| changes.contains(*folder))
                || closed.iter().any(|path| path.starts_with(folder))
        };
        for folder in Vec::from_iter(mounted.opens.ahead.iter().filter(is_new).filter(has_come).cloned()) {
            if !mounted.opens.has_stayed(&mounted.views, &folder) {
                return Err(exposed(
                    "Git stored objects that may be closed in a folder that the job had removed",
                ));
            }
        }
        for path in &closed {
            // It is hidden first, so that no open can come after the look at the opens.
            let is_hidden = hide(mounted, &mut self.mirrored, path).is_ok_and(|is_hidden| is_hidden);
            mounted.opens.take_events();
            let real = self.permit.access.opener().entry_handle(path);
            let is_folder = real.and_then(|real| real.is_folder()).unwrap_or(true);
            if !is_hidden || is_folder || mounted.opens.may_have_opened(path, now) {
                return Err(appeared(path));
            }
        }
        mounted.opens.take_events();
        let authorizer = self.permit.access.authorizer;
        // Nothing tells any more what these held.
        let is_beyond_judging = |path: &Path| {
            let actions = [Action::List, Action::Read];
            let has_come_and_gone = [now, &self.checked].iter().all(|then| then.visibility(path).is_none());
            let may_be_closed = || {
                if git_index::is_object(path) {
                    // Its name fixes its contents, so one that was judged before stays judged.
                    return self.checked_earlier.visibility(path) != Some(Visibility::Readable)
                        || path.ancestors().any(|path| self.masked.contains(path));
                }
                authorizer.allows_by_name(&actions, &[path.into()], Kind::File) != Some(true)
            };
            !path.iter().any(is_staging) && (is_unfinished_object(path) || (has_come_and_gone && may_be_closed()))
        };
        let mut opened = changes
            .iter()
            .flatten()
            .filter(|path| mounted.opens.opened.contains(*path));
        if let Some(path) = opened.find(|path| is_beyond_judging(path)) {
            return Err(appeared(path));
        }
        if !closed.is_empty() {
            self.masked.extend(closed.iter().cloned());
            self.late_objects
                .extend(closed.iter().filter(|path| is_loose_object(path)).cloned());
            self.registrations
                .push(self.permit.access.workspace.masked_paths.add_masked(closed));
        }
        Ok(())
    }

    /// A scan also hides what goes while it looks, and a folder that the system keeps from the command anyway.
    fn is_there_and_closed(&self, path: &Path) -> bool {
        let access = self.permit.access;
        // What was open at the last look, such as an object that `git gc` has packed since, was the command's to read.
        let was_open = matches!(
            self.checked.visibility(path),
            Some(Visibility::Readable | Visibility::Folder)
        );
        let mounted = self.mounted.as_ref();
        let was_read_unjudged = !was_open && mounted.is_some_and(|mounted| mounted.opens.opened.contains(path));
        match access.opener().entry_handle(path).and_then(|real| real.metadata()) {
            Ok(None) => was_read_unjudged,
            Err(error) if error.kind() == io::ErrorKind::NotFound => was_read_unjudged,
            Ok(Some(real)) if real.is_dir() && !is_gits(path) => {
                !access
                    .authorizer
                    .allows(&[Action::List], &[path.into()], Kind::Directory)
            }
            _ => true,
        }
    }

    fn show_changes(&mut self, forget_names: &mut dyn FnMut() -> bool) -> io::Result<()> {
        let access = self.permit.access;
        let logged = self.listings.watch.between(self.shown.position, self.checked.position);
        let mut finder = ChangeFinder {
            real: access.opener(),
            since: self.shown.time - CLOCK_TICK,
            trusts_log: logged.is_some(),
            changes: logged.unwrap_or_default(),
        };
        for ((root, now), (_, before)) in self.checked.roots.iter().zip(&self.shown.roots) {
            finder.add(root, before, now)?;
        }
        let mut changes = finder.changes;
        let is_closed =
            |path: &&PathBuf| self.checked.visibility(path) == Some(Visibility::Unreadable) && !is_gits(path);
        self.closed_and_changed
            .extend(changes.iter().filter(is_closed).cloned());
        self.retries = if changes.is_empty() { self.retries + 1 } else { 0 };
        let mut retried = std::mem::take(&mut self.failed);
        retried.retain(|_| self.retries <= MAX_RETRIES);
        changes.extend(retried.iter().cloned());
        if let Some(mounted) = self.mounted.as_mut().filter(|_| !changes.is_empty()) {
            mounted.opens.take_events();
            let mirror = Mirror {
                mounted,
                mirrored: &mut self.mirrored,
                masked: &self.masked,
                at_start: &self.at_start,
                before: &self.shown,
                now: &self.checked,
                earlier: &self.shown_earlier,
                retried: &retried,
                caches: Caches::new(access),
                real: access.opener(),
                round: Round::default(),
            };
            let round = mirror.apply(&changes, forget_names);
            self.contested.extend(round.contested);
            self.failed = round.failed;
        }
        self.shown_earlier = std::mem::replace(&mut self.shown, self.checked.clone());
        Ok(())
    }

    /// To be called once no process is left.
    pub(crate) fn record_reads(&mut self) {
        self.take_opens();
        let Some(Mounted { opens, .. }) = &self.mounted else {
            return;
        };
        let mut caches = Caches::new(self.permit.access);
        let mut paths: Vec<&Path> = opens.files_read(&self.at_start).collect();
        if paths.len() > Reads::MAX_PATHS {
            // A reviewer can best do without these.
            paths.sort_by_cached_key(|path| is_gits(path) || caches.around(path).is_ok_and(|cache| cache.is_some()));
        }
        // A replay must know which of them were found to hold no secret.
        let authorizer = self.permit.access.authorizer;
        for path in paths.iter().take(Reads::MAX_PATHS) {
            if authorizer.depends_on_content(Action::Read, path)
                && authorizer.allows(&[Action::Read], &[path.into()], Kind::File)
            {
                let _ = authorizer.authorize(|checks| checks.change(&[Action::Read], path, Kind::File));
            }
        }
        authorizer.recorder().set_reads(Reads::new(paths, opens.is_incomplete));
    }

    /// Returns the view, and the upper layer of each root with only the command's own work in it.
    pub(crate) fn end(&mut self, view: View, run_dir: &Dir) -> io::Result<(EndedView, Vec<Folder>)> {
        let mounted = self.mounted.as_mut().ok_or(io::ErrorKind::NotFound)?;
        self.mirrored.withdraw(mounted, &self.at_start)?;
        let uppers = mounted.join_uppers(run_dir)?;
        self.registrations.clear();
        Ok((view.end(std::mem::take(&mut self.mirrored)), uppers))
    }
}

/// Takes `path` out of the view. Returns false if the command has done something with it, such as linking to it.
fn hide(mounted: &Mounted, mirrored: &mut Mirrored, path: &Path) -> io::Result<bool> {
    let left = mounted.in_upper(path)?.map_or(Ok(None), |upper| upper.metadata())?;
    if !mirrored
        .get(path)
        .map_or(left.is_none(), |shown| shown.is_untouched(left.as_ref()))
    {
        return Ok(false);
    }
    let Some(view) = mounted
        .in_view(path)?
        .filter(|_| !mirrored.is_in_copy(path) || left.is_some())
    else {
        return Ok(true);
    };
    // The view may remember that nothing was there. It then needs a whiteout for when it looks again.
    if view.metadata()?.is_none() {
        let staged = view.folder.entry_handle(format!("{STAGING_PREFIX}{}", random_id()));
        view.folder
            .dir
            .open_with(&staged.name, platform::private_file().write(true))?;
        view.folder.dir.rename(&staged.name, &view.folder.dir, &view.name)?;
    }
    view.folder.dir.remove_file(&view.name)?;
    if let Some(upper) = mounted.in_upper(path)?
        && upper.metadata()?.is_none()
    {
        platform::make_whiteout(&upper.folder.dir, &upper.name)?;
    }
    mirrored.insert(path, Shown::default());
    Ok(true)
}

/// Finds the changes that no watch has logged, by comparing listings and change times.
struct ChangeFinder {
    real: Opener,
    since: SystemTime,
    trusts_log: bool,
    changes: Changes,
}

impl ChangeFinder {
    fn add(&mut self, path: &Path, before: &Listing, now: &Listing) -> io::Result<()> {
        if self.trusts_log && before.is_watched && now.is_watched {
            return Ok(());
        }
        let Some(folder) = if_it_opens(self.real.folder(path))? else {
            return Ok(());
        };
        for name in before
            .names
            .readable
            .iter()
            .chain(before.folders().map(|(name, ..)| name))
        {
            self.changes
                .extend(now.visibility(name).is_none().then(|| path.join(name)));
        }
        for name in &now.names.readable {
            let is_newer = |file| platform::change_time(&file) > self.since;
            if before.visibility(name).is_none()
                || if_it_opens(folder.metadata_of(name))?.flatten().is_some_and(is_newer)
            {
                self.changes.insert(path.join(name));
            }
        }
        for (name, _, below) in now.folders() {
            match before
                .folder(name)
                .zip(below)
                .filter(|(old, new)| old.identity == new.identity)
            {
                Some((old, new)) => self.add(&path.join(name), old, new)?,
                None => drop(self.changes.insert(path.join(name))),
            }
        }
        Ok(())
    }
}
