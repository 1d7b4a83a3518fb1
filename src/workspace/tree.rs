//! Whole trees, for copies and moves: survey one, decide each entry, and copy it.

use std::ffi::OsString;
use std::fs::FileTimes;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::{File, FileType, Metadata};

use super::Access;
use super::decide::{Refused, names_of_child};
use super::reserved::is_staging;
use super::resolve::Located;
use super::spot::{Spot, kind_of, never_served};
use crate::digest::{Hashing, pour, sha256_of};
use crate::failure::{At, Code, Failure, Outcome, if_it_opens};
use crate::pace::Pace;
use crate::platform;
use crate::policy::{Action, Kind};

pub(super) struct Node {
    pub name: OsString,
    file_type: FileType,
    pub digest: Option<String>,
    /// Sorted by name.
    pub children: Vec<Node>,
}

impl Node {
    pub(super) fn kind(&self) -> Kind {
        kind_of(self.file_type)
    }

    pub(super) fn child(&self, name: &OsString) -> Option<&Self> {
        self.children.get(self.children.binary_search_by(|child| child.name.cmp(name)).ok()?)
    }
}

/// Moving or deleting reads no bytes, and must not time out for the log's sake. So only this
/// much is read to record digests, and only what the operating system lets be read.
pub(super) struct DigestBudget(u64);

impl Default for DigestBudget {
    fn default() -> Self {
        Self(1 << 30)
    }
}

impl DigestBudget {
    pub(super) fn digest(&mut self, spot: &Spot, pace: &Pace) -> Outcome<Option<String>> {
        let digest = if_it_opens(spot.open_file()).at(spot.name.display())?.and_then(|(file, metadata)| {
            self.0 = self.0.checked_sub(metadata.len())?;
            sha256_of(pace.reader(file)).ok()
        });
        pace.check().map(|()| digest)
    }
}

/// An entry of a tree that the agent named by its top.
pub(super) struct Place<'p> {
    asked: &'p str,
    within: PathBuf,
    pub names: Vec<PathBuf>,
}

impl<'p> Place<'p> {
    pub(super) fn top(entry: &Located<'p>) -> Self {
        Self { asked: entry.asked, within: PathBuf::new(), names: entry.names.clone() }
    }

    pub(super) fn child(&self, name: &OsString) -> Self {
        Self { asked: self.asked, within: self.within.join(name), names: names_of_child(&self.names, name) }
    }

    pub(super) fn path(&self) -> &Path {
        self.names.first().unwrap_or(&self.within)
    }

    /// The entry that has this place in the tree at `top`.
    pub(super) fn in_tree(&self, top: &Path) -> PathBuf {
        top.iter().chain(&self.within).collect()
    }

    fn is_top(&self) -> bool {
        self.within.as_os_str().is_empty()
    }

    fn shown(&self) -> String {
        if self.is_top() { self.asked.into() } else { Path::new(self.asked).join(&self.within).display().to_string() }
    }
}

impl Access<'_> {
    /// Requires `actions` on one entry of a tree. Below the top, only a refusal goes on record:
    /// the list of changes already implies each decision that allowed one.
    pub(super) fn require_in_tree(&self, actions: &[Action], place: &Place, kind: Kind) -> Outcome<()> {
        if place.is_top() {
            return self.require(actions, &place.names, kind, place.asked);
        }
        let Err(refused) = self.weigh(actions, &place.names, kind, |_, _, _| {}) else { return Ok(()) };
        self.fail(refused.wants_approval(), || match &refused {
            Refused::Policy(Action::List, ..) | Refused::Reserved => self.refuse_unnamed(&refused, place.asked),
            Refused::Policy(..) => self.refuse(&refused, &place.shown()),
        })
    }

    /// Lists an existing entry and all below it. All of it must be visible to the agent.
    pub(super) fn survey(&self, top: &Located) -> Outcome<Node> {
        let file_type = top.found.as_ref().ok_or_else(|| Failure::not_found(top.asked))?.file_type();
        let mut entries = 0;
        let node = self.survey_at(&top.spot, file_type, &Place::top(top), &mut entries)?;
        self.trail.listed(entries as u64);
        Ok(node)
    }

    fn survey_at(&self, spot: &Spot, file_type: FileType, place: &Place, entries: &mut usize) -> Outcome<Node> {
        let mut node = Node { name: spot.name.clone(), file_type, digest: None, children: Vec::new() };
        if !file_type.is_dir() {
            return Ok(node);
        }
        self.pace.step()?;
        let folder = self.enter(spot, place.asked).at(place.shown())?;
        let mut listed = folder.entries().and_then(Iterator::collect::<io::Result<Vec<_>>>).at(place.shown())?;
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
        for (name, file_type) in listed {
            let place = place.child(&name);
            self.require_in_tree(&[Action::List], &place, kind_of(file_type))?;
            node.children.push(self.survey_at(&folder.spot(name), file_type, &place, entries)?);
        }
        Ok(node)
    }

    /// Fills in the digests of a tree that is about to be moved or removed.
    pub(super) fn digest_tree(&self, node: &mut Node, spot: &Spot, budget: &mut DigestBudget) -> io::Result<()> {
        if node.file_type.is_file() {
            node.digest = budget.digest(spot, self.pace)?;
        } else if node.file_type.is_dir() {
            let (folder, _) = spot.open_folder()?;
            for child in &mut node.children {
                self.digest_tree(child, &folder.spot(&child.name), budget)?;
            }
        }
        Ok(())
    }

    /// Copies exactly the surveyed entries, durably, and fills in their digests.
    pub(super) fn copy_tree(&self, node: &mut Node, from: &Spot, to: &Spot, keep_owner: bool) -> io::Result<()> {
        self.copy_node(node, from, to, keep_owner)?;
        match node.kind() {
            // One flush for all: a sync for each of 80,000 files would take minutes.
            Kind::Directory => platform::sync_disk(&to.folder.dir),
            Kind::File if platform::SYNCS_WHOLE_DISKS => to.open_file()?.0.sync_all(),
            Kind::File | Kind::Symlink => Ok(()),
        }
    }

    fn copy_node(&self, node: &mut Node, from: &Spot, to: &Spot, keep_owner: bool) -> io::Result<()> {
        self.pace.step()?;
        let (source, metadata, copy) = match node.kind() {
            Kind::Symlink => return platform::copy_link(&from.folder.dir, &from.name, &to.folder.dir, &to.name),
            Kind::File if !node.file_type.is_file() => return Err(never_served()),
            Kind::File => {
                let (source, metadata) = from.open_file()?;
                let copy = to.folder.dir.open_with(&to.name, platform::private_file().write(true))?;
                let mut out = Hashing::new(&copy);
                pour(self.pace.reader(&source), &mut out)?;
                node.digest = Some(out.finish());
                if !platform::SYNCS_WHOLE_DISKS {
                    copy.sync_all()?;
                }
                (source, metadata, copy)
            }
            Kind::Directory => {
                let (source, metadata) = from.open_folder()?;
                platform::create_private_folder(&to.folder.dir, &to.name)?;
                let (copy, _) = to.open_folder()?;
                for child in &mut node.children {
                    self.copy_node(child, &source.spot(&child.name), &copy.spot(&child.name), keep_owner)?;
                }
                (platform::folder_as_file(&source.dir)?, metadata, platform::folder_as_file(&copy.dir)?)
            }
        };
        if keep_owner {
            // Only root may give a file away; anyone else's move keeps it, as with `mv`.
            let _ = platform::copy_owner(&metadata, &copy);
        }
        platform::copy_attributes(&source, &copy)?;
        copy_times(&metadata, copy)
    }
}

fn copy_times(from: &Metadata, to: File) -> io::Result<()> {
    let times = FileTimes::new().set_accessed(from.accessed()?.into_std()).set_modified(from.modified()?.into_std());
    to.into_std().set_times(times)
}
