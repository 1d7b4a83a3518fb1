//! The permit to run a command: what it must not see of the roots, and the landing of its changes.
//!
//! The sandbox gives a command a view of each root with the [`Mask`]s applied, and catches its
//! changes in an upper layer. `survey` decides those, and `landing` puts them in place.

mod copier;
pub(super) mod exposure;
mod git_index;
mod landing;
mod listing;
mod masks;
pub(super) mod opener;
mod outside;
mod survey;
pub(super) mod swaps;
mod tracked;
mod upper;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::FileType;
use parking_lot::Mutex;

pub(crate) use git_index::tracked_paths;
use listing::{Listing, Look, Scanner, Sight};
pub(crate) use masks::{Attributes, Mask, MaskKind};
pub(crate) use outside::{Outside, Thoroughness};
pub(super) use tracked::MarkedIndexes;

use super::consent::Consent;
use super::decide::ANY_NAME;
use super::locks::Reach;
use super::roots::Root;
use super::spot::{Folder, identity, kind_of};
use super::{Access, reserved};
use crate::audit::Change;
use crate::failure::{At, Outcome};
use crate::pace::Pace;
use crate::platform::Dir;
use crate::policy::{Action, Command, CommandLine, Entry, Kind, Resource};

const MOST_REMEMBERED: usize = 16;

/// What each of the latest judges may see of a root, kept so that only changed folders are read again.
#[derive(Default)]
pub(super) struct Listings(Mutex<Vec<(JudgeAndRoot, Arc<Listing>)>>);

type JudgeAndRoot = (u64, PathBuf);

pub(crate) struct CommandPermit<'a> {
    access: &'a Access<'a>,
    pub working_dir: PathBuf,
    pub network: bool,
}

/// One outermost root, as a command is to see it.
pub(crate) struct Layer {
    pub path: PathBuf,
    /// The device and inode that the path must still lead to.
    pub identity: (u64, u64),
    pub attributes: Attributes,
    /// Parents come before what they hold.
    pub masks: Vec<Mask>,
    listing: Arc<Listing>,
    marks: Vec<tracked::Marks>,
}

/// The roots as they were when a command began.
pub(crate) struct View<'a> {
    access: &'a Access<'a>,
    pub layers: Vec<Layer>,
    /// A change after this is someone else's. The command must not start before file times pass it.
    pub taken: SystemTime,
    _watch: exposure::Watch<'a>,
}

/// A view whose command has ended: what is needed to land its changes, now or once they are approved.
pub(crate) struct Ended {
    pub layers: Vec<Layer>,
    taken: SystemTime,
    originals: upper::Originals,
}

impl<'a> Access<'a> {
    /// `asked` is the working folder; the first root if there is none.
    pub(crate) fn command(&'a self, line: &CommandLine, asked: &str, network: bool) -> Outcome<CommandPermit<'a>> {
        let folder = self.together(|access| {
            let folder = access.find(asked, [Kind::Directory])?;
            access.require_command(line, &folder.names, asked, network).map(|()| folder)
        })?;
        Ok(CommandPermit { access: self, working_dir: folder.path(), network })
    }

    /// `names` are those of the working folder.
    pub(super) fn require_command(
        &self,
        line: &CommandLine,
        names: &[PathBuf],
        asked: &str,
        network: bool,
    ) -> Outcome<()> {
        let what = if line.shell { "a shell line".into() } else { format!("the program '{:.64}'", line.program) };
        for name in names {
            for root in self.workspace.roots.holding(name) {
                let command = Command::new(&Entry::new(&root.path, name, Kind::Directory), line);
                for action in [Action::Execute].into_iter().chain(network.then_some(Action::Connect)) {
                    self.require_other(action, Resource::Command(command.clone()), || format!("{what} in '{asked}'"))?;
                }
            }
        }
        Ok(())
    }

    /// Whether the policy allows all of `actions` on an entry of any name in `folder`.
    fn allows_any_name(&self, actions: &[Action], folder: &Path) -> bool {
        self.allows(actions, &[folder.join(ANY_NAME)], Kind::File)
    }

    fn layer(&self, root: &Root) -> Outcome<Layer> {
        let (key, remembered) = ((self.judge.id, root.path.clone()), &self.workspace.listings.0);
        let known = remembered.lock().iter().find(|(known, _)| *known == key).map(|(_, listing)| Arc::clone(listing));
        let listing = Scanner::new(self, self).scan(&root.spot(), known.as_deref()).at(root.path.display())?;
        let listing = Arc::new(listing);
        let mut remembered = remembered.lock();
        remembered.retain(|(known, _)| *known != key);
        remembered.insert(0, (key, Arc::clone(&listing)));
        remembered.truncate(MOST_REMEMBERED);
        drop(remembered);

        let metadata = root.folder.dir.dir_metadata().at(root.path.display())?;
        let (path, masks) = (root.path.clone(), masks::of(&listing, &root.path));
        Ok(Layer {
            path,
            identity: identity(&metadata),
            attributes: listing.attributes,
            masks,
            listing,
            marks: Vec::new(),
        })
    }
}

/// In a root, a command sees what the file tools would show.
impl Look for Access<'_> {
    fn sight(&self, folder: &Folder, name: &OsStr, file_type: FileType) -> Sight {
        let (names, kind) = ([folder.path.join(name)], kind_of(file_type));
        if kind != Kind::Directory && self.allows(&[Action::List, Action::Read], &names, kind) {
            return Sight::Open;
        }
        match (self.allows(&[Action::List], &names, kind), kind) {
            (true, Kind::Directory) => Sight::Folder,
            // A link to a folder is passed through, not read.
            (true, Kind::Symlink) if folder.dir.metadata(name).is_ok_and(|target| target.is_dir()) => Sight::Open,
            (true, _) => Sight::Unreadable,
            (false, Kind::Directory) if names.iter().all(|name| self.is_passable(name)) => Sight::Passage,
            (false, _) => Sight::Hidden,
        }
    }

    fn admits_newcomers(&self, folder: &Path) -> bool {
        self.allows_any_name(&[Action::List, Action::Read], folder)
    }
}

impl<'a> CommandPermit<'a> {
    pub(crate) fn pace(&self) -> &'a Pace {
        self.access.pace
    }

    /// Puts the command on record before it starts, so that it shows even if the gateway dies with
    /// it. If it can do what cannot be taken back, the record is synced.
    pub(crate) fn record_start(&self, can_be_taken_back: bool) -> Outcome<()> {
        self.access.trail.announce(!can_be_taken_back)
    }

    pub(crate) fn record_exit(&self, returncode: i32) {
        self.access.trail.command_exited(returncode);
    }

    /// The same for each repeat of this call, and for no other call.
    pub(crate) fn call_key(&self) -> Option<&str> {
        self.access.consent.map(Consent::key)
    }

    pub(crate) fn has_approved_changes(&self) -> bool {
        self.access.consent.is_some_and(|consent| !consent.grant().changes.is_empty())
    }

    pub(crate) fn awaits_approval(&self) -> bool {
        self.access.consent.is_some_and(|consent| consent.grant().is_pending)
    }

    pub(crate) fn agent(&self) -> &str {
        self.access.judge.agent()
    }

    /// Each root as the operator spelled it, and its real path.
    pub(crate) fn roots(&self) -> impl Iterator<Item = (&'a Path, &'a Path)> + use<'a> {
        self.access.workspace.roots.iter().map(|root| (root.given.as_path(), root.path.as_path()))
    }

    pub(crate) fn is_in_roots(&self, path: &Path) -> bool {
        self.access.workspace.roots.outermost(path).is_some()
    }

    pub(crate) fn roots_hold_gateway_files(&self) -> bool {
        self.roots().any(|(_, root)| self.access.workspace.reserved.lies_in(root))
    }

    pub(crate) fn view(&self) -> Outcome<View<'a>> {
        let (access, taken) = (self.access, SystemTime::now());
        let (roots, exposure) = (&access.workspace.roots, &access.workspace.exposure);
        let mut outermost: Vec<&Root> = roots.tops().collect();
        outermost.sort_by_key(|root| &root.path);
        let look = || outermost.iter().map(|root| access.layer(root)).collect::<Outcome<Vec<Layer>>>();
        let (layers, watch) = exposure.watch(look, access.pace)?;
        Ok(View { access, layers, taken, _watch: watch })
    }

    /// Where `path` leads, and each link on the way.
    pub(crate) fn trace(path: &Path) -> (PathBuf, Vec<PathBuf>) {
        let mut links = Vec::new();
        (reserved::trace(path, &mut links), links)
    }
}

impl View<'_> {
    /// The topmost folders in which the agent may change a file of any name.
    pub(crate) fn changeable_folders(&self) -> Vec<PathBuf> {
        let mut pending: Vec<_> = self.layers.iter().map(|layer| (layer.path.clone(), &*layer.listing)).collect();
        let mut found = Vec::new();
        while let Some((path, listing)) = pending.pop() {
            if self.access.allows_any_name(&[Action::List, Action::Create, Action::Write, Action::Delete], &path) {
                found.push(path);
            } else {
                pending.extend(listing.folders().filter_map(|(name, _, below)| Some((path.join(name), below?))));
            }
        }
        found
    }

    /// Every process of the command must have ended.
    pub(crate) fn end(self) -> Ended {
        Ended { layers: self.layers, taken: self.taken, originals: Default::default() }
    }
}

impl CommandPermit<'_> {
    /// Decides the changes in `uppers`, one for each layer, and lands all of them or none.
    pub(crate) fn land(&self, Ended { layers, taken, originals }: &Ended, uppers: Vec<Dir>) -> Outcome<Vec<Change>> {
        let access = self.access;
        let mut touched = Vec::new();
        for (layer, upper) in layers.iter().zip(uppers) {
            let metadata = originals.of(upper.dir_metadata().at(layer.path.display())?);
            let upper = Folder { dir: Arc::new(upper), path: layer.path.clone(), device: identity(&metadata).0 };
            if upper.entries().map_or(true, |mut entries| entries.next().is_some())
                || Attributes::of(&metadata).differs_from(&layer.attributes)
            {
                touched.push((layer, upper));
            }
        }
        if touched.is_empty() {
            return Ok(Vec::new());
        }
        let paths: Vec<PathBuf> = touched.iter().map(|(layer, _)| layer.path.clone()).collect();
        let _claim = access.claim_paths(Reach::WholeRoots, &paths)?;
        let uppers: Vec<Folder> = touched.iter().map(|(_, upper)| upper.clone()).collect();
        let plan = access.together(|access| {
            let mut survey = survey::Survey::new(access, *taken, originals);
            for (layer, upper) in &touched {
                survey.add(layer, upper).at(layer.path.display())?;
            }
            let plan = survey.finish()?;
            access.show(|previewer| landing::preview(access, &plan, uppers.clone(), previewer)).map(|()| plan)
        })?;
        landing::land(access, plan, uppers)
    }
}
