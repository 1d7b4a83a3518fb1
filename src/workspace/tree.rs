//! Whole trees, for copies and moves: list one, check each entry, and copy it.

use std::ffi::OsStr;
use std::fs::FileTimes;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{File, Metadata};

use super::commit::{Form, Staging, Version};
use super::handle::{EntryHandle, kind_of, special_file};
use super::resolve::Located;
use super::{Access, Attributes};
use crate::authz::{Checks, Proof, is_staging};
use crate::base::digest::copy_stream;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::base::spelling::Spelled;
use crate::platform;
use crate::policy::{Action, Kind};

/// A tree may have millions of these, so each holds only the part of a [`Version`] that metadata gives.
pub(super) struct Node {
    pub name: Box<OsStr>,
    pub form: Form,
    attributes: Attributes,
    size: u64,
    pub identity: (u64, u64),
    pub hard_links: u64,
    /// Sorted by name.
    pub children: Box<[Node]>,
}

impl Node {
    fn new(name: &OsStr, metadata: &Metadata, children: Vec<Self>) -> Self {
        let version = Version::of(metadata);
        Self {
            name: name.into(),
            form: version.form,
            attributes: version.attributes,
            size: version.size,
            identity: version.identity,
            hard_links: version.hard_links,
            children: children.into(),
        }
    }

    pub(super) fn version(&self) -> Version {
        Version {
            form: self.form,
            size: self.size,
            identity: self.identity,
            hard_links: self.hard_links,
            ..Version::folder(self.attributes)
        }
    }

    pub(super) fn kind(&self) -> Kind {
        self.version().kind()
    }

    pub(super) fn child(&self, name: &OsStr) -> Option<&Self> {
        self.children
            .get(self.children.binary_search_by_key(&name, |child| &child.name).ok()?)
    }
}

/// An entry of a tree that the agent named by its top.
pub(super) struct TreeEntry<'p> {
    asked: &'p str,
    within: PathBuf,
    pub names: Vec<PathBuf>,
}

impl<'p> TreeEntry<'p> {
    pub(super) fn top(entry: &Located<'p>) -> Self {
        Self {
            asked: entry.asked,
            within: PathBuf::new(),
            names: entry.names.clone(),
        }
    }

    pub(super) fn child(&self, name: &OsStr) -> Self {
        Self {
            asked: self.asked,
            within: self.within.join(name),
            names: self.names.iter().map(|folder| folder.join(name)).collect(),
        }
    }

    pub(super) fn path(&self) -> &Path {
        self.names.first().unwrap_or(&self.within)
    }

    /// The entry that has this place in the tree at `top`.
    pub(super) fn in_tree(&self, top: &Path) -> PathBuf {
        top.iter().chain(&self.within).collect()
    }

    pub(super) fn check(&self, checks: &Checks, actions: &[Action], kind: Kind) -> Outcome<()> {
        if self.is_top() {
            checks.entry(actions, &self.names, kind, self.asked)
        } else {
            checks.tree_entry(actions, &self.names, kind, self.asked, || self.shown())
        }
    }

    fn is_top(&self) -> bool {
        self.within.as_os_str().is_empty()
    }

    pub(super) fn shown(&self) -> String {
        if self.is_top() {
            self.asked.into()
        } else {
            Path::new(self.asked)
                .join(&*self.within.spelled())
                .display()
                .to_string()
        }
    }
}

impl Access<'_> {
    /// Lists an existing entry and all below it. All of it must be visible to the agent.
    pub(super) fn list_tree(&self, checks: &Checks, top: &Located) -> Outcome<Node> {
        let metadata = top.found.as_ref().ok_or_else(|| Failure::not_found(top.asked))?;
        let mut entries = 0;
        let node = self.list_subtree(checks, &top.handle, metadata, &TreeEntry::top(top), &mut entries)?;
        self.recorder.add_listed(entries as u64);
        Ok(node)
    }

    fn list_subtree(
        &self,
        checks: &Checks,
        handle: &EntryHandle,
        metadata: &Metadata,
        place: &TreeEntry,
        entries: &mut usize,
    ) -> Outcome<Node> {
        if !metadata.is_dir() {
            return Ok(Node::new(&handle.name, metadata, Vec::new()));
        }
        self.control.step()?;
        let folder = self.enter(handle, place.asked).at(place.shown())?;
        let mut listed = folder
            .entries()
            .and_then(Iterator::collect::<io::Result<Vec<_>>>)
            .at(place.shown())?;
        listed.retain(|(name, _)| !is_staging(name));
        listed.sort_by(|a, b| a.0.cmp(&b.0));
        *entries += listed.len();
        let limits = self.limits;
        if *entries > limits.walk_entries || (!listed.is_empty() && place.within.iter().count() >= limits.walk_depth) {
            let message = format!(
                "'{}' holds more than {} entries (--max-walk-entries) or {} levels (--max-walk-depth). Take it in parts.",
                place.asked, limits.walk_entries, limits.walk_depth
            );
            return Err(Code::LimitExceeded.because("tree_too_large", message));
        }
        let mut children = Vec::with_capacity(listed.len());
        for (name, file_type) in listed {
            let place = place.child(&name);
            place.check(checks, &[Action::List], kind_of(file_type))?;
            let handle = folder.entry_handle(name);
            if let Some(metadata) = handle.metadata().at(place.shown())? {
                children.push(self.list_subtree(checks, &handle, &metadata, &place, entries)?);
            }
        }
        Ok(Node::new(&handle.name, metadata, children))
    }
}

/// Copies exactly the listed entries. `changes` gives the index of each one's change, parents first.
pub(super) fn copy_tree(
    staging: &mut Staging,
    proof: &Proof,
    node: &Node,
    from: &EntryHandle,
    to: &EntryHandle,
    changes: &mut impl Iterator<Item = usize>,
    keep_owner: bool,
) -> io::Result<()> {
    let control = staging.access.control;
    let change = changes.next().unwrap_or(usize::MAX);
    control.step()?;
    if node.kind() != Kind::Directory {
        proof.require(Action::Read, &from.path)?;
    }
    let (source, metadata, copy, digest) = match node.form {
        Form::Link => {
            platform::copy_link(&from.folder.dir, &from.name, &to.folder.dir, &to.name)?;
            return staging.built(change, to, None);
        }
        Form::Special => return Err(special_file()),
        Form::File => {
            let (source, metadata) = from.open_file()?;
            let judgements = proof.judgements_of(&from.path);
            staging.access.require_as_judged(judgements, from, &metadata)?;
            let (_, copy, digest) = Staging::write_file(to, platform::private_file(), |out| {
                copy_stream(control.reader(&source), out)
            })?;
            (source, metadata, copy, Some(digest))
        }
        Form::Folder => {
            let (source, metadata) = from.open_folder()?;
            platform::create_private_folder(&to.folder.dir, &to.name)?;
            let (copy, _) = to.open_folder()?;
            for child in &node.children {
                copy_tree(
                    staging,
                    proof,
                    child,
                    &source.entry_handle(&*child.name),
                    &copy.entry_handle(&*child.name),
                    changes,
                    keep_owner,
                )?;
            }
            (
                platform::folder_as_file(&source.dir)?,
                metadata,
                platform::folder_as_file(&copy.dir)?,
                None,
            )
        }
    };
    if keep_owner {
        // Only root may give a file away; anyone else's move keeps it, as with `mv`.
        let _ = platform::copy_owner(&metadata, &copy);
    }
    platform::copy_attributes(&source, &copy)?;
    let copy = copy_times(&metadata, copy)?;
    staging.built(change, to, digest)?;
    staging.sync_later(copy)
}

fn copy_times(from: &Metadata, to: File) -> io::Result<File> {
    let times = FileTimes::new()
        .set_accessed(from.accessed()?.into_std())
        .set_modified(from.modified()?.into_std());
    let to = to.into_std();
    to.set_times(times).map(|()| File::from_std(to))
}
