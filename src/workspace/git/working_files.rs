//! Compares blobs with the files on disk, by hashing the files. What an index says of a file is never believed.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::context::Context;
use super::id::{Format, Id};
use super::ledger::Role;
use super::object::{Kind, unless_too_large};
use super::repository::{Repository, objects_in};
use crate::base::digest::copy_stream;
use crate::base::failure::if_it_opens;
use crate::policy::Action;
use crate::workspace::handle::{EntryHandle, kind_of};
use crate::workspace::secrecy::Stamp;

const MAX_CACHED: usize = 100_000;

/// How a file is hashed: as a blob, or plainly, as Git LFS does.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Hashed {
    AsBlob(Format),
    Plainly,
}

/// A blob that nothing names, and what a file must be to equal it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Unnamed {
    blob: Id,
    /// The blob, or the large file that it points to.
    content: Id,
    size: u64,
}

#[derive(Default)]
pub(super) struct WorkingFiles {
    digests: HashMap<(Stamp, Hashed), Id>,
    /// `None` for a blob that has gone.
    unnamed: HashMap<Id, Option<Unnamed>>,
    /// The hidden folders that were last searched, and for what.
    searched: (Vec<PathBuf>, Vec<Unnamed>),
}

struct Search<'s> {
    context: &'s Context<'s>,
    by_size: HashMap<u64, Vec<Unnamed>>,
    found: Vec<(Id, PathBuf)>,
}

impl WorkingFiles {
    /// Whether the file or link at `handle` has the content of this blob or large file.
    pub(super) fn equals(&mut self, context: &Context, handle: &EntryHandle, id: Id) -> io::Result<bool> {
        let Some(metadata) = if_it_opens(handle.metadata())?.flatten() else {
            return Ok(false);
        };
        if metadata.is_symlink() {
            let target = if_it_opens(handle.folder.dir.read_link_contents(&handle.name))?;
            return Ok(target.is_some_and(|to| Kind::Blob.id_of(id.format(), to.as_os_str().as_encoded_bytes()) == id));
        }
        let plainly = (id.format() == Format::Sha256).then_some(Hashed::Plainly);
        for hashed in plainly.into_iter().chain([Hashed::AsBlob(id.format())]) {
            if metadata.is_file() && self.digest(context, handle, &metadata, hashed)? == Some(id) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The same for a path in the roots, if the agent may read the file there.
    pub(super) fn equals_open(&mut self, context: &Context, path: &PathBuf, id: Id) -> io::Result<bool> {
        let Some(handle) = if_it_opens(context.opener().entry_handle(path))? else {
            return Ok(false);
        };
        let Some(metadata) = if_it_opens(handle.metadata())?.flatten() else {
            return Ok(false);
        };
        let names = std::slice::from_ref(path);
        let is_open = context
            .authorizer
            .allows(&[Action::List, Action::Read], names, kind_of(metadata.file_type()));
        if !is_open || !self.equals(context, &handle, id)? {
            return Ok(false);
        }
        // The file that was judged must be the one that was hashed.
        let current = if_it_opens(handle.metadata())?.flatten();
        Ok(current.is_some_and(|current| Stamp::of(&current) == Stamp::of(&metadata)))
    }

    fn digest(
        &mut self,
        context: &Context,
        handle: &EntryHandle,
        listed: &Metadata,
        hashed: Hashed,
    ) -> io::Result<Option<Id>> {
        if let Some(known) = self.digests.get(&(Stamp::of(listed), hashed)) {
            return Ok(Some(*known));
        }
        let now = SystemTime::now();
        let Some((file, metadata)) = if_it_opens(handle.open_file())? else {
            return Ok(None);
        };
        let mut hasher = match hashed {
            Hashed::AsBlob(format) => Kind::Blob.hasher(format, metadata.len()),
            Hashed::Plainly => Format::Sha256.hasher(),
        };
        copy_stream(context.control.reader(file.take(metadata.len())), &mut hasher)?;
        let digest = hasher.finish();
        let stamp = Stamp::of(&metadata);
        if self.digests.len() >= MAX_CACHED {
            self.digests.clear();
        }
        self.digests
            .extend(stamp.is_settled_at(now).then_some(((stamp, hashed), digest)));
        Ok(Some(digest))
    }

    /// The blobs that have lain nowhere, as far as is known. `git add` and then `git reset` leave one.
    pub(super) fn unnamed_in(&mut self, context: &Context, repository: &Repository) -> io::Result<Vec<Unnamed>> {
        let ledger = &repository.ledger;
        let mut objects = objects_in(&repository.folders, context);
        let mut unnamed = Vec::new();
        for blob in ledger.all(Role::UnnamedBlob).map(|fact| fact.id) {
            if ledger.places_of(blob).next().is_some() {
                continue;
            }
            let is_back = || repository.folders.iter().any(|folder| folder.has_loose(&blob));
            if self.unnamed.get(&blob).is_none_or(|known| known.is_none() && is_back()) {
                let pointer = repository.layout.has_large_files.then(|| objects.pointer(&blob));
                let measured = match unless_too_large(pointer.unwrap_or(Ok(None)))? {
                    Some(pointer) => Some((pointer.file, pointer.size)),
                    None => objects.size(&blob)?.map(|size| (blob, size)),
                };
                self.unnamed
                    .insert(blob, measured.map(|(content, size)| Unnamed { blob, content, size }));
            }
            unnamed.extend(self.unnamed.get(&blob).copied().flatten());
        }
        Ok(unnamed)
    }

    /// Each of the `unnamed` blobs that equals a withheld file, with that file's path. Only a file of the same size is
    /// read, and hidden folders are searched again only for other blobs.
    pub(super) fn find_withheld(
        &mut self,
        context: &Context,
        unnamed: Vec<Unnamed>,
        withheld: &[(PathBuf, bool)],
    ) -> io::Result<Vec<(Id, PathBuf)>> {
        let mut search = Search {
            context,
            by_size: HashMap::new(),
            found: Vec::new(),
        };
        for blob in unnamed.iter().filter(|blob| blob.size > 0) {
            search.by_size.entry(blob.size).or_default().push(*blob);
        }
        if search.by_size.is_empty() {
            return Ok(Vec::new());
        }
        let hidden = withheld
            .iter()
            .filter(|(_, is_hidden)| *is_hidden)
            .map(|(path, _)| path.clone());
        let searched = (hidden.collect(), unnamed);
        let levels = if searched == self.searched {
            0
        } else {
            context.limits.walk_depth
        };
        let mut opener = context.opener();
        for (path, _) in withheld {
            if let Some(handle) = if_it_opens(opener.entry_handle(Path::new(path)))? {
                self.search(&mut search, &handle, levels)?;
            }
        }
        // What was found is not recorded yet, so it must be found again if this call fails.
        if search.found.is_empty() {
            self.searched = searched;
        }
        Ok(search.found)
    }

    fn search(&mut self, search: &mut Search, handle: &EntryHandle, levels: usize) -> io::Result<()> {
        search.context.control.check()?;
        let Some(metadata) = if_it_opens(handle.metadata())?.flatten() else {
            return Ok(());
        };
        if !metadata.is_dir() {
            for unnamed in search.by_size.get(&metadata.len()).into_iter().flatten() {
                if self.equals(search.context, handle, unnamed.content)? {
                    search.found.push((unnamed.blob, handle.path.clone()));
                }
            }
        } else if levels > 0
            && let Some(folder) = if_it_opens(search.context.enter(handle))?
        {
            for entry in if_it_opens(folder.entries())?.into_iter().flatten() {
                self.search(search, &folder.entry_handle(entry?.0), levels - 1)?;
            }
        }
        Ok(())
    }
}
