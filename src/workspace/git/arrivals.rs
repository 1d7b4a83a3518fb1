//! Checks what a command would add to the roots: no stand-in, no forged object, and no new path for a closed blob.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::closed::{ClosedHistory, Holdings, beyond_roots, refusal, touches_view};
use super::closure::Known;
use super::context::Context;
use super::id::Id;
use super::judgement::{FolderVerdicts, Verdict};
use super::layout::{has_index_name, read_small_file};
use super::ledger::Role;
use super::object::{Excess, Kind, MAX_OBJECT_BYTES, if_readable, unless_too_large};
use super::object_folder::{ObjectFolder, PackFile};
use super::objects::{Objects, folder_holding};
use super::outer_changes::OuterChanges;
use super::repository::{Repository, objects_in};
use super::scan::{KnownEntries, Scan};
use super::stand_in::{MARKER, StandIn};
use crate::base::digest::copy_stream;
use crate::base::failure::{At, Failure, Outcome};
use crate::platform;
use crate::workspace::Access;
use crate::workspace::commit::{EntryChange, Form, Version};
use crate::workspace::git_index::{self, StoredIndex};
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::opener::Opener;

struct Arrivals<'a> {
    context: Context<'a>,
    history: &'a ClosedHistory,
    uppers: &'a [Folder],
    stand_ins: HashSet<Id>,
    /// The guarded blobs that the command has shown to have, by writing them.
    proved: HashSet<Id>,
    placements: Vec<Placement>,
    /// The same for blobs that have lain only outside the roots.
    from_outside: Vec<Placement>,
    /// For the repository that is being checked, if it is partly outside the roots: the blobs that have lain in one.
    inside: Option<&'a HashSet<Id>>,
}

/// A guarded blob under a path that its repository has not known it by.
struct Placement {
    blob: Id,
    path: Vec<u8>,
    /// The path in each of the repository's work trees.
    places: Vec<PathBuf>,
}

impl ClosedHistory {
    /// `uppers` hold the command's files, and `replaced` are the git folders that it removed and made anew.
    pub(crate) fn require_harmless(
        &self,
        access: &Access,
        changes: &[EntryChange],
        uppers: &[Folder],
        replaced: &[PathBuf],
    ) -> Outcome<()> {
        if self.repositories.is_empty() {
            return Ok(());
        }
        let context = access.git_context();
        let git_folders = context.roots.git_folders();
        let outer = git_folders.filter_map(|root| OuterChanges::new(&context, root, uppers, changes));
        let mut outer: Vec<OuterChanges> = outer.collect();
        for outer in &outer {
            outer.require_own_files(&self.foreign).at(outer.git_dir().display())?;
        }
        outer.retain(|outer| outer.partial_checkouts().next().is_some());
        self.require_kept(changes, replaced)?;
        let mut arrivals = Arrivals {
            context: access.git_context(),
            history: self,
            uppers,
            stand_ins: HashSet::new(),
            proved: HashSet::new(),
            placements: Vec::new(),
            from_outside: Vec::new(),
            inside: None,
        };
        let mut upper = arrivals.upper();
        let mut by_git_dir: BTreeMap<&Path, Vec<&Path>> =
            outer.iter().map(|outer| (outer.git_dir(), Vec::new())).collect();
        for change in changes {
            let path = change.path.as_path();
            let Some(after) = change.after.as_ref().filter(|after| after.form != Form::Folder) else {
                continue;
            };
            if self.would_borrow(change, changes) {
                return Err(touches_view(path));
            }
            arrivals.check_file(&mut upper, path, after).at(path.display())?;
            if let Some(git_dir) = git_dir_of(path).filter(|_| self.guards_blobs() || !outer.is_empty()) {
                by_git_dir.entry(git_dir).or_default().push(path);
            }
        }
        if by_git_dir.is_empty() {
            return Ok(());
        }
        arrivals.stand_ins = self.guarded.iter().map(|blob| StandIn::of(blob).id).collect();
        let mut known = access.known_repositories()?;
        for (git_dir, files) in by_git_dir {
            let holdings = self.repositories.iter().find(|holdings| holdings.git_dir == git_dir);
            arrivals.inside = holdings.and_then(|Holdings { inside, .. }| inside.as_deref());
            let outer = outer.iter().find(|outer| outer.git_dir() == git_dir);
            let checked = arrivals.check_repository(known.repository(git_dir), &files, outer);
            if let Some(excess) = checked.as_ref().err().and_then(Excess::of) {
                let git_dir = git_dir.display();
                return Err(refusal(format!(
                    "The gateway cannot check what the command adds to '{git_dir}', which would have {excess}. Ask the \
                     user to do this step."
                )));
            }
            checked.at(git_dir.display())?;
        }
        arrivals.check_placements(&mut known).at("git's history")
    }
}

/// The repository of which `path` would be an object, a pack or an index.
fn git_dir_of(path: &Path) -> Option<&Path> {
    if !has_index_name(path) {
        return folder_holding(path)?.parent();
    }
    let own_dir = path.parent()?;
    let linked = own_dir.parent().filter(|folder| folder.ends_with("worktrees"));
    Some(linked.and_then(Path::parent).unwrap_or(own_dir))
}

fn has_marker(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, MARKER.as_bytes()).is_some()
}

fn holds_stand_in(path: &Path) -> Failure {
    refusal(format!(
        "'{}' would hold the stand-in for a version of a file that the policy closes. Leave that file out of the \
         command, or ask the user to do this step.",
        path.display()
    ))
}

impl Arrivals<'_> {
    fn upper(&self) -> Opener {
        Opener::new(self.uppers.to_vec())
    }

    fn check_file(&self, upper: &mut Opener, path: &Path, after: &Version) -> io::Result<()> {
        let history = self.history;
        let is_in_store = history.guarded_around(path).is_some_and(|holdings| {
            path.starts_with(holdings.git_dir.join("objects")) || has_index_name(path) || path.ends_with("packed-refs")
        });
        let is_replace_ref = path.ancestors().any(|folder| folder.ends_with("refs/replace"));
        if (is_in_store && after.form == Form::Link) || (is_replace_ref && history.guards_blobs()) {
            return Err(touches_view(path).into());
        }
        if path.ends_with("packed-refs") && history.guards_blobs() {
            let real = replace_refs(&mut self.context.opener(), path)?;
            if !replace_refs(upper, path)?.is_subset(&real) {
                return Err(touches_view(path).into());
            }
        }
        // A merge mixes the text with other lines. Elsewhere, such a file merely quotes what git printed.
        let may_be_mixed = history.places.contains(path) || path.ends_with("info/sparse-checkout");
        if !may_be_mixed && !(MARKER.len() as u64..=StandIn::MAX_BYTES).contains(&after.size) {
            return Ok(());
        }
        let bytes = if after.form == Form::Link {
            let handle = upper.entry_handle(path)?;
            handle
                .folder
                .dir
                .read_link_contents(&handle.name)?
                .into_os_string()
                .into_encoded_bytes()
        } else {
            read_small_file(upper, path)?.unwrap_or_default()
        };
        if bytes.starts_with(MARKER.as_bytes()) || (may_be_mixed && has_marker(&bytes)) {
            return Err(holds_stand_in(path).into());
        }
        Ok(())
    }

    /// Records the new objects and indexes in the ledger to see what they add to it, and takes that back.
    fn check_repository(
        &mut self,
        repository: &mut Repository,
        files: &[&Path],
        outer: Option<&OuterChanges>,
    ) -> io::Result<()> {
        if repository.folders.is_empty() {
            repository.read_layout(&self.context, &[])?;
        }
        repository.update(&self.context, &BTreeMap::new())?;
        if let Some(excess) = repository.excess {
            return Err(Excess(excess).into());
        }
        let mut new_folder = ObjectFolder::new(repository.git_dir.join("objects"));
        new_folder.refresh(&mut self.upper(), None)?;
        let arrived = self.verified_objects(&new_folder, files)?;
        let checked = self.check_new_facts(repository, &new_folder, &arrived, files, outer);
        repository.ledger.discard_new();
        checked
    }

    fn check_new_facts(
        &mut self,
        repository: &mut Repository,
        new_folder: &ObjectFolder,
        arrived: &[(Id, Kind)],
        files: &[&Path],
        outer: Option<&OuterChanges>,
    ) -> io::Result<()> {
        let mut objects = objects_in(&repository.folders, &self.context).with(new_folder, self.upper());
        let mut scan = Scan::new(&mut repository.ledger, &mut objects);
        let indexes = files.iter().filter(|path| has_index_name(path));
        // A shared index gives the entries of the index beside it their paths.
        let indexes = indexes.flat_map(|path| [path.to_path_buf(), path.with_file_name("index")]);
        for path in indexes.collect::<BTreeSet<PathBuf>>() {
            let handles = [self.upper(), self.context.opener()].map(|mut opener| opener.entry_handle(&path));
            let handles: Vec<EntryHandle> = handles
                .into_iter()
                .map(if_readable)
                .filter_map(Result::transpose)
                .collect::<io::Result<_>>()?;
            // The upper layer has the folder, as one of `files` lies in it.
            let is_new = files.contains(&path.as_path());
            let Some(handle) = handles.get(usize::from(!is_new)) else {
                continue;
            };
            if !is_new && !handle.metadata()?.is_some_and(|found| found.is_file()) {
                continue;
            }
            let stored = StoredIndex::read(handle.open_file()?.0)?;
            if stored.has_signature() {
                let folders: Vec<Folder> = handles.into_iter().map(|handle| handle.folder).collect();
                let index = stored.parse(&folders)?.ok_or_else(git_index::unusable)?;
                let unknown = KnownEntries::default();
                scan.add_index(
                    &index,
                    repository.indexes.get(&path).map_or(&unknown, |(_, known)| known),
                )?;
            }
        }
        // This bounds the depth and the size of the trees, before anything else reads them.
        scan.add_objects(arrived)?;
        if let Some(outer) = outer {
            let facts = repository.ledger.new_facts().iter();
            let commits: Vec<Id> = facts
                .filter(|fact| fact.role == Role::Commit)
                .map(|fact| fact.id)
                .collect();
            outer.require_outside_kept(&mut objects, &commits)?;
        }
        let ledger = &repository.ledger;
        for fact in ledger
            .new_facts()
            .iter()
            .filter(|fact| Role::OF_BLOBS.contains(&fact.role))
        {
            let within = ledger.path(fact.path);
            let trees = repository.layout.work_trees.iter();
            let places: Vec<PathBuf> = trees.map(|tree| tree.path.join(&within)).collect();
            let may_be_mixed = places.iter().any(|place| self.history.places.contains(place))
                && objects.size(&fact.id)?.is_some_and(|size| size <= MAX_OBJECT_BYTES);
            if self.stand_ins.contains(&fact.id)
                || (may_be_mixed
                    && objects
                        .read(&fact.id, Kind::Blob)?
                        .is_some_and(|blob| has_marker(&blob)))
            {
                return Err(holds_stand_in(&within).into());
            }
            let placement = || Placement {
                blob: fact.id,
                path: ledger.path_bytes(fact.path),
                places: places.clone(),
            };
            self.placements
                .extend(self.history.guarded.contains(&fact.id).then(placement));
            let is_from_outside = self.inside.is_some_and(|inside| !inside.contains(&fact.id));
            self.from_outside.extend(is_from_outside.then(placement));
        }
        Ok(())
    }

    /// Lists the objects in `files`. Git believes the name that an object is stored under, so each one that could
    /// mislead it must have the id of its content.
    fn verified_objects(&mut self, folder: &ObjectFolder, files: &[&Path]) -> io::Result<Vec<(Id, Kind)>> {
        let mut objects = Objects::new(self.context.control).with(folder, self.upper());
        let mut arrived = Vec::new();
        let files: HashSet<&Path> = files.iter().copied().collect();
        for id in folder.loose() {
            let path = folder.path.join(id.loose_path());
            if files.contains(path.as_path()) && !self.add_loose(&mut objects, *id, &mut arrived)? {
                // Other programs have folders of hashed files too.
                if self.history.may_stand_in_for(id) || self.history.guarded_around(&path).is_some() {
                    return Err(touches_view(&path).into());
                }
            }
        }
        let is_pack_or_index = |path: &&&Path| path.extension().is_some_and(|end| end == "pack" || end == "idx");
        let packs: HashSet<PathBuf> = files
            .iter()
            .filter(is_pack_or_index)
            .map(|path| path.with_extension("pack"))
            .collect();
        for path in packs {
            let is_sound = match folder.packs().iter().find(|pack| pack.path == path) {
                Some(pack) => self.add_pack(&mut objects, pack, &mut arrived)?,
                None => false,
            };
            if !is_sound && self.history.guarded_around(&path).is_some() {
                return Err(touches_view(&path).into());
            }
        }
        match arrived.iter().find(|(id, _)| self.stand_ins.contains(id)) {
            Some((id, _)) => Err(holds_stand_in(&folder.path.join(id.loose_path())).into()),
            None => Ok(arrived),
        }
    }

    fn needs_proof(&self, id: &Id, kind: Kind) -> bool {
        kind != Kind::Blob || self.inside.is_some() || self.history.may_stand_in_for(id)
    }

    /// Returns whether it is sound.
    fn add_loose(&mut self, objects: &mut Objects, id: Id, arrived: &mut Vec<(Id, Kind)>) -> io::Result<bool> {
        let Some(loose) = objects.open_loose(&id)? else {
            return Ok(false);
        };
        if self.needs_proof(&id, loose.kind) {
            let mut hasher = loose.kind.hasher(id.format(), loose.size);
            let body = self.context.control.reader(loose.body.take(loose.size));
            if if_readable(copy_stream(body, &mut hasher))?.is_none() || hasher.finish() != id {
                return Ok(false);
            }
            self.proved.insert(id);
        }
        arrived.push((id, loose.kind));
        Ok(true)
    }

    fn add_pack(&mut self, objects: &mut Objects, pack: &PackFile, arrived: &mut Vec<(Id, Kind)>) -> io::Result<bool> {
        let Some(listed) = objects.list_pack(pack)? else {
            return Ok(false);
        };
        for (position, (id, kind)) in listed.into_iter().enumerate() {
            let Some(kind) = kind else { return Ok(false) };
            if self.needs_proof(&id, kind) {
                let object = unless_too_large(objects.read_packed(&pack.version, position))?;
                if object.is_none_or(|object| object.kind.id_of(id.format(), &object.bytes) != id) {
                    return Ok(false);
                }
                self.proved.extend((kind == Kind::Blob).then_some(id));
            }
            arrived.push((id, kind));
        }
        Ok(true)
    }

    /// A blob may get a path if the command had its bytes, or if a push or a fetch merely passes on a known one.
    fn check_placements(&mut self, known: &mut Known) -> io::Result<()> {
        let context = &self.context;
        let mut upper = self.upper();
        self.from_outside.retain(|new| !self.proved.contains(&new.blob));
        for Placement { blob, places, .. } in self.placements.iter().chain(&self.from_outside) {
            for place in places {
                let is_written = match upper.entry_handle(place) {
                    Ok(handle) => known.files.equals(context, &handle, *blob)?,
                    Err(_) => false,
                };
                let is_passable = place
                    .ancestors()
                    .skip(1)
                    .all(|folder| context.authorizer.allows_passing(folder));
                if is_written || (is_passable && known.files.equals_open(context, place, *blob)?) {
                    self.proved.insert(*blob);
                }
            }
        }
        if let Some(new) = self.from_outside.iter().find(|new| !self.proved.contains(&new.blob)) {
            return Err(beyond_roots(format!(
                "Git would have a version of a file from outside the roots under another path, '{}'. Leave that file \
                 where it is, or ask the user to do this step.",
                platform::path_from_bytes(&new.path).display()
            ))
            .into());
        }
        let mut folders = FolderVerdicts::default();
        for Placement { blob, path, places } in self.placements.iter().filter(|new| !self.proved.contains(&new.blob)) {
            let is_known = known
                .tracked
                .values()
                .map(|tracked| &tracked.repository.ledger)
                .any(|ledger| {
                    let path = ledger.find_path(path);
                    ledger.places_of(*blob).any(|fact| Some(fact.path) == path)
                });
            if !is_known
                || places
                    .iter()
                    .any(|place| folders.verdict(context, place, Role::File) == Verdict::Open)
            {
                return Err(refusal(format!(
                    "Git would have a version of a file that the policy closes under another path, '{}'. Leave that file \
                     where it is, or ask the user to do this step.",
                    platform::path_from_bytes(path).display()
                ))
                .into());
            }
        }
        Ok(())
    }
}

/// The lines of a `packed-refs` file that name replace refs.
fn replace_refs(opener: &mut Opener, path: &Path) -> io::Result<HashSet<Vec<u8>>> {
    let mut lines = HashSet::new();
    if let Some((file, _)) = if_readable(opener.entry_handle(path).and_then(|handle| handle.open_file()))? {
        let bytes = git_index::read(file)?;
        let is_replace_ref = |line: &&[u8]| memchr::memmem::find(line, b"refs/replace/").is_some();
        lines.extend(bytes.split(|byte| *byte == b'\n').filter(is_replace_ref).map(Vec::from));
    }
    Ok(lines)
}
