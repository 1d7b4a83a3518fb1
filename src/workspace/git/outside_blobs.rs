//! Finds the blobs of an outer repository that are closed because they have never lain in a root.
//!
//! There may be millions. So they are not judged one by one, and get no file of their own in a command's view: each pack
//! keeps a list, which is made once and changes only when one of its blobs comes to lie in a root.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::checkout::Scope;
use super::context::Context;
use super::id::{Format, Id};
use super::layout::names_in;
use super::ledger::Role;
use super::object::{Kind, unless_too_large};
use super::object_folder::{ObjectFolder, PackFile};
use super::repository::{Repository, objects_in};

#[derive(Default)]
pub(super) struct OutsideBlobs {
    seen_facts: usize,
    /// The blobs that have lain in a root, and the empty ones.
    pub inside: Arc<HashSet<Id>>,
    /// The large files that those point to, once the repository has any.
    large_files: Option<HashSet<Id>>,
    /// By a pack's version.
    packs: HashMap<Id, Arc<PackedBlobs>>,
}

/// The closed blobs of one pack.
pub(crate) struct PackedBlobs {
    pub(super) format: Format,
    /// Sorted.
    pub(super) ids: Vec<Id>,
    pub digest: Id,
}

impl PackedBlobs {
    fn new(format: Format, mut ids: Vec<Id>) -> Arc<Self> {
        ids.sort_unstable();
        let mut hasher = Format::Sha256.hasher();
        ids.iter().for_each(|id| hasher.update(id.as_bytes()));
        let digest = hasher.finish();
        Arc::new(Self { format, ids, digest })
    }
}

impl OutsideBlobs {
    /// Takes in what the ledger has gained.
    pub(super) fn update(&mut self, context: &Context, repository: &Repository, scope: &Scope) -> io::Result<()> {
        let ledger = &repository.ledger;
        if repository.layout.has_large_files && self.large_files.is_none() {
            *self = Self::default();
            self.large_files = Some(HashSet::new());
        }
        let mut new = HashSet::from(Format::ALL.map(|format| Kind::Blob.id_of(format, b"")));
        let mut is_inside = HashMap::new();
        for fact in ledger.blob_facts_after(self.seen_facts) {
            context.control.check()?;
            let look_up = || !ledger.is_absolute(fact.path) && scope.holds(&ledger.path_bytes(fact.path));
            new.extend(is_inside.entry(fact.path).or_insert_with(look_up).then_some(fact.id));
        }
        if let Some(large_files) = &mut self.large_files {
            let mut objects = objects_in(&repository.folders, context);
            for blob in &new {
                large_files.extend(unless_too_large(objects.pointer(blob))?.map(|pointer| pointer.file));
            }
        }
        new.retain(|blob| !self.inside.contains(blob));
        let packs = repository.folders.iter().flat_map(ObjectFolder::packs);
        let present: HashSet<Id> = packs.map(|pack| pack.version).collect();
        self.packs.retain(|version, packed| {
            present.contains(version) && new.iter().all(|blob| packed.ids.binary_search(blob).is_err())
        });
        if !new.is_empty() {
            Arc::make_mut(&mut self.inside).extend(new);
        }
        self.seen_facts = ledger.blob_facts();
        Ok(())
    }

    /// `None` if the pack cannot be read, or is empty.
    pub(super) fn in_pack(
        &mut self,
        context: &Context,
        repository: &Repository,
        pack: &PackFile,
    ) -> io::Result<Option<Arc<PackedBlobs>>> {
        if !self.packs.contains_key(&pack.version) {
            let listed = unless_too_large(objects_in(&repository.folders, context).list_pack(pack))?;
            let listed = listed.unwrap_or_default();
            let Some(format) = listed.first().map(|(id, _)| id.format()) else {
                return Ok(None);
            };
            let blobs = listed
                .into_iter()
                .filter(|(_, kind)| kind.is_none_or(|kind| kind == Kind::Blob));
            let closed = blobs.map(|(id, _)| id).filter(|id| !self.inside.contains(id));
            self.packs
                .insert(pack.version, PackedBlobs::new(format, closed.collect()));
        }
        Ok(self.packs.get(&pack.version).cloned())
    }

    /// Sorted.
    pub(super) fn loose(&self, context: &Context, repository: &Repository, own: &ObjectFolder) -> io::Result<Vec<Id>> {
        let ledger = &repository.ledger;
        let mut objects = objects_in(&repository.folders, context);
        let mut closed = Vec::new();
        for &id in own.loose().filter(|id| !self.inside.contains(*id)) {
            if ledger.knows(Role::Tree, id) || ledger.knows(Role::Commit, id) {
                continue;
            }
            let is_blob = ledger.places_of(id).next().is_some() || ledger.knows(Role::UnnamedBlob, id);
            if is_blob || objects.open_loose(&id)?.is_none_or(|loose| loose.kind == Kind::Blob) {
                closed.push(id);
            }
        }
        closed.sort_unstable();
        Ok(closed)
    }

    /// The files of Git LFS that no open blob points to, and those that are not complete.
    pub(super) fn closed_large_files(&self, context: &Context, repository: &Repository) -> io::Result<Vec<PathBuf>> {
        let Some(open) = &self.large_files else {
            return Ok(Vec::new());
        };
        let mut opener = context.opener();
        let mut below = |folders: &[PathBuf]| {
            let entries = folders.iter().map(|folder| names_in(&mut opener, folder));
            io::Result::Ok(entries.collect::<io::Result<Vec<_>>>()?.concat())
        };
        let store = repository.git_dir.join("lfs");
        let mut files = vec![store.join("objects")];
        for _ in 0..3 {
            files = below(&files)?;
        }
        let id_of = |path: &PathBuf| Id::from_hex(path.file_name()?.as_encoded_bytes());
        files.retain(|path| id_of(path).is_none_or(|id| !open.contains(&id)));
        files.extend(below(&["tmp", "incomplete", "bad"].map(|name| store.join(name)))?);
        Ok(files)
    }
}
