//! One repository in the roots: keeps its ledger current, reading only the objects and indexes that are new.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::SystemTime;

use super::checkout::Checkout;
use super::context::Context;
use super::id::Id;
use super::layout::{Layout, WorkTree};
use super::ledger::{ABSOLUTE, Ledger, Role, TOP};
use super::ledger_file::{LedgerFile, Progress};
use super::object::{Excess, Kind, read_exactly, unless_too_large};
use super::object_folder::{ObjectFolder, PackFile};
use super::objects::Objects;
use super::scan::{KnownEntries, Scan};
use crate::base::failure::{At, Code, if_it_opens};
use crate::workspace::git_index::StoredIndex;
use crate::workspace::handle::EntryHandle;
use crate::workspace::secrecy::Stamp;

const STATE: &str = "the state folder";
/// How often a scan is repeated for objects that came while it ran.
const MAX_PASSES: usize = 4;

#[derive(Default)]
pub(super) struct Repository {
    pub git_dir: PathBuf,
    pub layout: Layout,
    pub ledger: Ledger,
    progress: Progress,
    /// Its own comes first.
    pub folders: Vec<ObjectFolder>,
    /// Counts the changes to its objects.
    pub generation: u64,
    is_scanned: bool,
    /// Each with its stamp, if that was settled.
    pub indexes: HashMap<PathBuf, (Option<Stamp>, KnownEntries)>,
    /// The versions of the packs that cannot be read.
    pub damaged_packs: HashSet<Id>,
    /// By a pack's version, the blobs that it was last searched for.
    searched: HashMap<Id, Arc<BTreeSet<Id>>>,
    /// Why it cannot be scanned. None of its objects is open then.
    pub excess: Option<&'static str>,
    /// The ledger and its file have come apart, so this must be dropped.
    pub is_outdated: bool,
}

/// A fact to add, with its path as the ledger gives it.
pub(super) struct Note {
    pub role: Role,
    pub id: Id,
    pub path: Vec<u8>,
    pub is_absolute: bool,
}

impl Note {
    pub(super) fn at(role: Role, id: Id, absolute: &Path) -> Self {
        Self {
            role,
            id,
            path: absolute.as_os_str().as_encoded_bytes().into(),
            is_absolute: true,
        }
    }
}

pub(super) fn objects_in<'a>(folders: &'a [ObjectFolder], context: &Context<'a>) -> Objects<'a> {
    let add = |objects: Objects<'a>, folder| objects.with(folder, context.opener());
    folders.iter().fold(Objects::new(context.control), add)
}

impl Repository {
    pub(super) fn new(git_dir: &Path) -> Self {
        Self {
            git_dir: git_dir.into(),
            ..Self::default()
        }
    }

    pub(super) fn read_layout(&mut self, context: &Context, linked: &[WorkTree]) -> io::Result<()> {
        self.layout = Layout::read(&self.git_dir, linked, &mut context.opener())?;
        if let Some(outer) = context.roots.git_folder_at(&self.git_dir) {
            // Its other work trees lie outside the roots, where the policy says nothing.
            let work_tree = |checkout: &Checkout| WorkTree {
                path: checkout.top.clone(),
                git_dir: checkout.own_dir.clone(),
            };
            self.layout.work_trees = outer.checkouts.iter().map(work_tree).collect();
        }
        let paths = &self.layout.object_folders;
        if !self.folders.iter().map(|folder| &folder.path).eq(paths) {
            self.folders = paths.iter().cloned().map(ObjectFolder::new).collect();
        }
        self.indexes.retain(|path, _| self.layout.indexes.contains(path));
        Ok(())
    }

    pub(super) fn update(
        &mut self,
        context: &Context,
        surveyed: &BTreeMap<PathBuf, Option<Vec<Stamp>>>,
    ) -> io::Result<()> {
        for pass in 0..MAX_PASSES {
            let generation = self.generation;
            for folder in &mut self.folders {
                let stamps = surveyed.get(&folder.path).filter(|_| pass == 0);
                if folder.refresh(&mut context.opener(), stamps.and_then(Option::as_deref))? {
                    self.generation += 1;
                    self.is_scanned = false;
                }
            }
            let was_scanned = self.is_scanned;
            if (pass > 0 && generation == self.generation) || self.folders.iter().all(ObjectFolder::is_empty) {
                break;
            }
            if let Err(error) = self.recording(context, |repository| repository.scan(context)) {
                let excess = Excess::of(&error).ok_or(error)?;
                tracing::warn!(
                    "no agent gets the objects of {}, as it has {excess}",
                    self.git_dir.display()
                );
                self.excess = Some(excess);
                self.is_scanned = true;
            }
            if was_scanned {
                break;
            }
        }
        Ok(())
    }

    /// Runs `work` while no other server adds to the ledger, and stores what it adds. That is kept even if the call runs
    /// out of time, so that the next one gets further.
    fn recording(&mut self, context: &Context, work: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let state = context.state;
        let file = state.map(|state| LedgerFile::lock(state, &self.git_dir, context.control));
        let mut file = file.transpose().at(STATE)?;
        if let Some(file) = &mut file
            && !file.catch_up(&mut self.ledger, &mut self.progress).at(STATE)?
        {
            self.is_outdated = true;
            return Err(Code::Io
                .because("git_history", "The state folder was changed just now. Try again.")
                .into());
        }
        let worked = work(self);
        if worked.as_ref().err().and_then(Excess::of).is_some() {
            self.ledger.discard_new();
            return worked;
        }
        let stored = file.map_or(Ok(()), |mut file| file.append(&self.ledger, &mut self.progress));
        self.ledger.keep_new();
        self.is_outdated |= stored.is_err();
        stored.at(STATE)?;
        worked
    }

    fn scan(&mut self, context: &Context) -> io::Result<()> {
        let now = SystemTime::now();
        let mut opener = context.opener();
        let mut stamps = Vec::new();
        for path in &self.layout.indexes {
            let found = if_it_opens(opener.entry_handle(path).and_then(|handle| handle.metadata()))?;
            stamps.extend(
                found
                    .flatten()
                    .filter(|found| found.is_file())
                    .map(|found| (path, Stamp::of(&found))),
            );
        }
        let is_known = |path: &PathBuf, stamp| self.indexes.get(path).is_some_and(|(known, _)| *known == Some(stamp));
        if self.is_scanned && stamps.iter().all(|(path, stamp)| is_known(path, *stamp)) {
            return Ok(());
        }
        if self.excess.take().is_some() {
            self.indexes.clear();
            self.is_scanned = false;
        }
        let mut objects = objects_in(&self.folders, context);
        let mut scan = Scan::new(&mut self.ledger, &mut objects);
        for (path, stamp) in stamps {
            let (known_stamp, known) = self.indexes.entry(path.clone()).or_default();
            if *known_stamp == Some(stamp) {
                continue;
            }
            let open = |handle: EntryHandle| Ok((handle.open_file()?.0, handle.folder));
            if let Some((file, folder)) = if_it_opens(opener.entry_handle(path).and_then(open))? {
                let stored = StoredIndex::read(file)?;
                if let Some(index) = stored.parse(&[folder])?.or_else(|| stored.parse_part()) {
                    *known = scan.add_index(&index, known)?;
                }
            }
            *known_stamp = stamp.is_settled_at(now).then_some(stamp);
        }
        if !self.is_scanned {
            scan_objects(&mut scan, &self.folders, &mut self.damaged_packs)?;
            self.is_scanned = true;
        }
        Ok(())
    }

    pub(super) fn add_notes(&mut self, context: &Context, notes: Vec<Note>) -> io::Result<()> {
        if notes.is_empty() {
            return Ok(());
        }
        self.recording(context, |Self { ledger, .. }| {
            for note in notes {
                let path = if note.is_absolute {
                    ledger.child(ABSOLUTE, &note.path)?
                } else {
                    ledger.below(TOP, &note.path)?
                };
                ledger.add(note.role, note.id, path)?;
            }
            Ok(())
        })
    }

    /// Records which packs hold which of `blobs`.
    pub(super) fn search_packs(&mut self, context: &Context, blobs: &Arc<BTreeSet<Id>>) -> io::Result<()> {
        let mut notes = Vec::new();
        let mut searched = HashMap::new();
        for file in self.folders.iter().flat_map(ObjectFolder::packs) {
            let earlier = self.searched.get(&file.version);
            if !earlier.is_some_and(|earlier| blobs.is_subset(earlier)) {
                match objects_in(&self.folders, context).pack(file) {
                    Ok(Some(pack)) => {
                        let held = blobs.iter().filter(|blob| pack.index.row_of(blob).is_some());
                        notes.extend(held.map(|blob| Note::at(Role::InPack, *blob, &file.path)));
                    }
                    Err(error) if Excess::of(&error).is_none() => return Err(error),
                    _ => drop(self.damaged_packs.insert(file.version)),
                }
            }
            searched.insert(file.version, Arc::clone(blobs));
        }
        self.add_notes(context, notes)?;
        self.searched = searched;
        Ok(())
    }

    /// The packs, its own and borrowed ones, that [`Self::search_packs`] has ever found `blob` in.
    pub(super) fn packs_holding(&self, blob: Id) -> impl Iterator<Item = &PackFile> {
        self.ledger.paths_of(Role::InPack, blob).filter_map(|path| {
            let path = self.ledger.path(path);
            self.folders
                .iter()
                .flat_map(ObjectFolder::packs)
                .find(|pack| pack.path == path)
        })
    }

    /// The blob or the large file with this id, if the repository has it and it has at most `max_bytes`.
    pub(super) fn content(
        &self,
        context: &Context,
        objects: &mut Objects,
        id: Id,
        max_bytes: u64,
    ) -> io::Result<Option<Rc<Vec<u8>>>> {
        match unless_too_large(objects.size(&id))? {
            Some(size) if size > max_bytes => return Ok(None),
            Some(_) => return unless_too_large(objects.read(&id, Kind::Blob)),
            None => {}
        }
        let read_large_file = || {
            let handle = context
                .opener()
                .entry_handle(&self.git_dir.join(id.large_file_path()))?;
            let metadata = handle
                .metadata()?
                .filter(|found| found.is_file() && found.len() <= max_bytes);
            let size = metadata.ok_or(io::ErrorKind::NotFound)?.len();
            read_exactly(handle.open_file()?.0, size).map(Rc::new)
        };
        if_it_opens(read_large_file())
    }

    pub(super) fn holds(&self, blob: Id) -> bool {
        self.folders.iter().any(|folder| folder.has_loose(&blob)) || self.packs_holding(blob).next().is_some()
    }
}

fn scan_objects(scan: &mut Scan, folders: &[ObjectFolder], damaged_packs: &mut HashSet<Id>) -> io::Result<()> {
    let mut arrived: Vec<(Id, Kind)> = Vec::new();
    for &id in folders.iter().flat_map(ObjectFolder::loose) {
        let roles = [Role::File, Role::Tree, Role::Commit, Role::Link, Role::UnnamedBlob];
        if scan.ledger.knows(Role::MissingTree, id) || !roles.iter().any(|role| scan.ledger.knows(*role, id)) {
            arrived.extend(scan.objects.open_loose(&id)?.map(|loose| (id, loose.kind)));
        }
    }
    damaged_packs.clear();
    let mut versions = Vec::new();
    for pack in folders.iter().flat_map(ObjectFolder::packs) {
        if scan.ledger.knows(Role::ScannedPack, pack.version) {
            continue;
        }
        match scan.objects.list_pack(pack)? {
            Some(listed) => {
                arrived.extend(listed.into_iter().filter_map(|(id, kind)| Some((id, kind?))));
                versions.push(pack.version);
            }
            None => drop(damaged_packs.insert(pack.version)),
        }
    }
    scan.add_objects(&arrived)?;
    versions
        .into_iter()
        .try_for_each(|version| scan.ledger.add(Role::ScannedPack, version, TOP))
}
