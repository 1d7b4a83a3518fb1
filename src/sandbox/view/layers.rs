//! The roots as a command is to see them: what the file tools would show, and masks over the rest.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use cap_std::fs::FileType;

use super::appends::NamedFiles;
use super::history::ShownHistory;
use super::listing::{Classifier, Listing, Visibility};
use super::masks::{self, Mask, MaskKind};
use super::mirrored::Mirrored;
use super::open_indexes::OpenIndexes;
use super::snapshot::{ListingCache, Snapshot};
use super::tree_watch::Position;
use super::upper::OriginalMetadata;
use crate::authz::ANY_NAME;
use crate::base::failure::{At, Outcome};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::secrets::guarded;
use crate::workspace::handle::{EntryHandle, Folder, kind_of};
use crate::workspace::masked_paths::Registration;
use crate::workspace::roots::Root;
use crate::workspace::{Access, Attributes, CommandPermit};

/// How far file times may lag the clock.
pub(super) const CLOCK_TICK: Duration = Duration::from_millis(10);

/// One outermost root, as a command is to see it.
pub(crate) struct Layer {
    pub path: PathBuf,
    pub attributes: Attributes,
    /// Parents come before what they hold.
    pub masks: Vec<Mask>,
    pub(super) mount_points: Vec<PathBuf>,
    pub(super) listing: Arc<Listing>,
}

/// The roots as they were when a command started.
pub(crate) struct View<'a> {
    pub(super) access: &'a Access<'a>,
    pub layers: Vec<Layer>,
    /// A change after this is someone else's. The command must not start before file times pass it.
    pub started: SystemTime,
    pub history: ShownHistory,
    pub snapshot: Snapshot,
    /// All that the command may not read.
    pub(super) closed: Vec<PathBuf>,
    named: NamedFiles,
    indexes: OpenIndexes,
    _registration: Registration<'a>,
}

/// A view whose command has ended: what is needed to commit its changes, now or once they are approved.
pub(crate) struct EndedView {
    pub layers: Vec<Layer>,
    pub(super) started: SystemTime,
    pub(super) history: ShownHistory,
    pub(super) originals: OriginalMetadata,
    pub(super) named: NamedFiles,
    pub(super) indexes: OpenIndexes,
    pub(super) mirrored: Mirrored,
}

/// One look at all the roots.
pub(super) struct Scan {
    layers: Vec<Layer>,
    pub history: ShownHistory,
    pub snapshot: Snapshot,
    /// The files and folders that a command may not read, those that hold closed history too.
    pub closed: Vec<PathBuf>,
}

impl Scan {
    pub(super) fn new(permit: &CommandPermit, listings: &ListingCache) -> Outcome<Self> {
        let access = permit.access;
        let time = SystemTime::now();
        let position = listings.watch.position();
        let mounts = platform::mount_points();
        let mut outermost: Vec<&Root> = access.workspace.roots.all_outermost().collect();
        outermost.sort_by_key(|root| &root.path);
        let mut layers = outermost
            .iter()
            .map(|root| access.layer(root, listings, position, &mounts))
            .collect::<Outcome<Vec<Layer>>>()?;
        access.close_hard_links(&mut layers)?;
        let roots = layers
            .iter()
            .map(|layer| (&*layer.path, &*layer.listing, &*layer.masks));
        let history = ShownHistory::find(permit, roots)?;
        let closed = layers
            .iter()
            .flat_map(|layer| &layer.masks)
            .filter(|mask| mask.withholds())
            .map(|mask| mask.path.clone())
            .chain(history.closed.withheld.iter().cloned())
            .collect();
        let roots = layers
            .iter()
            .map(|layer| (layer.path.clone(), Arc::clone(&layer.listing)));
        Ok(Self {
            snapshot: Snapshot {
                roots: roots.collect(),
                position,
                time,
            },
            layers,
            history,
            closed,
        })
    }
}

impl<'a> View<'a> {
    pub(crate) fn new(permit: &CommandPermit<'a>, listings: &ListingCache) -> Outcome<Self> {
        let access = permit.access;
        let mut started = SystemTime::now();
        let scan = || {
            let scan = Scan::new(permit, listings)?;
            let closed = scan.closed.clone();
            Ok((scan, closed))
        };
        let (scan, _registration) = access.workspace.masked_paths.begin_command(scan, access.control)?;
        // If nothing has changed lately, an earlier time says the same, and the command need not wait.
        if scan.snapshot.is_watched() && listings.watch.is_quiet_since(started - CLOCK_TICK) {
            started -= CLOCK_TICK;
        }
        Ok(Self {
            access,
            layers: scan.layers,
            started,
            history: scan.history,
            indexes: OpenIndexes::new(&scan.snapshot, &permit.working_dir, access.opener()).at("git's index")?,
            snapshot: scan.snapshot,
            closed: scan.closed,
            named: NamedFiles::new(access, &permit.line, &permit.working_dir),
            _registration,
        })
    }

    pub(crate) fn masks(&self) -> impl Iterator<Item = &Mask> {
        self.layers.iter().flat_map(|layer| &layer.masks)
    }

    /// To be called before a command starts whose changes go straight to the roots.
    pub(crate) fn expect_direct_writes(&self) -> Outcome<()> {
        let closed: Vec<&Path> = self
            .masks()
            .filter(|mask| mask.withholds())
            .map(|mask| &*mask.path)
            .collect();
        self.access.expect_direct_writes(&closed).at("the state folder")
    }

    /// The topmost folders in which the agent may change a file of any name.
    pub(crate) fn changeable_folders(&self) -> Vec<PathBuf> {
        let mut pending: Vec<_> = self
            .layers
            .iter()
            .map(|layer| (layer.path.clone(), &*layer.listing))
            .collect();
        let mut found = Vec::new();
        while let Some((path, listing)) = pending.pop() {
            if self
                .access
                .allows_any_name(&[Action::List, Action::Create, Action::Write, Action::Delete], &path)
            {
                found.push(path);
            } else {
                pending.extend(
                    listing
                        .folders()
                        .filter_map(|(name, _, below)| Some((path.join(name), below?))),
                );
            }
        }
        found
    }

    /// Every process of the command must have ended.
    pub(super) fn end(self, mirrored: Mirrored) -> EndedView {
        EndedView {
            layers: self.layers,
            started: self.started,
            history: self.history,
            originals: Default::default(),
            named: self.named,
            indexes: self.indexes,
            mirrored,
        }
    }
}

impl Access<'_> {
    /// Whether the policy allows all of `actions` on an entry of any name in `folder`.
    fn allows_any_name(&self, actions: &[Action], folder: &Path) -> bool {
        self.authorizer.allows(actions, &[folder.join(ANY_NAME)], Kind::File)
    }

    /// `None` as soon as `allows` has no answer.
    fn visibility_where(
        &self,
        folder: &Folder,
        name: &OsStr,
        kind: Kind,
        allows: impl Fn(&[Action]) -> Option<bool>,
    ) -> Option<Visibility> {
        if kind != Kind::Directory && allows(&[Action::List, Action::Read])? {
            return Some(Visibility::Readable);
        }
        Some(match (allows(&[Action::List])?, kind) {
            (true, Kind::Directory) => Visibility::Folder,
            // A link to a folder is passed through, not read.
            (true, Kind::Symlink) if folder.dir.metadata(name).is_ok_and(|target| target.is_dir()) => {
                Visibility::Readable
            }
            (true, _) => Visibility::Unreadable,
            (false, Kind::Directory) if self.authorizer.allows_passing(&folder.path_of(name)) => Visibility::Passage,
            (false, _) => Visibility::Hidden,
        })
    }

    /// A link can be made or removed far from the folder that it affects, so the cached listings never include this.
    fn close_hard_links(&self, layers: &mut [Layer]) -> Outcome<()> {
        let mut files = Vec::new();
        let mut folders = Vec::new();
        for mask in layers.iter().flat_map(|layer| &layer.masks) {
            match mask.kind {
                MaskKind::Hidden { is_folder: true } => folders.push(&*mask.path),
                _ if mask.withholds() => files.push(&*mask.path),
                _ => {}
            }
        }
        let links = self.hard_links_to(&files, &folders).at("the closed files")?;
        for layer in layers {
            let mut has_links = false;
            for within in links.iter().filter_map(|link| link.strip_prefix(&layer.path).ok()) {
                has_links |= Arc::make_mut(&mut layer.listing).close(within).is_some();
            }
            if has_links {
                layer.masks = masks::for_listing(&layer.listing, &layer.path);
            }
        }
        Ok(())
    }

    fn layer(
        &self,
        root: &Root,
        listings: &ListingCache,
        position: Position,
        mounts: &[(u64, PathBuf)],
    ) -> Outcome<Layer> {
        let is_inside = |(_, point): &&(u64, PathBuf)| point.starts_with(&root.path) && *point != root.path;
        let mounts = Vec::from_iter(mounts.iter().filter(is_inside).cloned());
        let listing = listings.scan(self, root, position, &mounts)?;
        Ok(Layer {
            path: root.path.clone(),
            attributes: listing.attributes,
            masks: masks::for_listing(&listing, &root.path),
            mount_points: mounts.into_iter().map(|(_, point)| point).collect(),
            listing,
        })
    }
}

/// In a root, a command sees what the file tools would show.
impl Classifier for Access<'_> {
    fn visibility(&self, folder: &Folder, name: &OsStr, file_type: FileType) -> Option<Visibility> {
        let names = [folder.path_of(name)];
        let [path] = &names;
        let kind = kind_of(file_type);
        // A link with a guarded name is judged as the file that it stands for.
        if kind == Kind::Symlink && guarded::has_guarded_name(path) {
            return None;
        }
        self.visibility_where(folder, name, kind, |actions| {
            self.authorizer.allows_by_name(actions, &names, kind)
        })
    }

    fn visibility_by_content(&self, handle: &EntryHandle, file_type: FileType) -> Visibility {
        let names = std::slice::from_ref(&handle.path);
        let kind = kind_of(file_type);
        let is_secret = match kind {
            Kind::Symlink => self.is_secret_behind(&handle.path),
            _ => self.is_secret_at(handle),
        };
        let allows = |actions: &[Action]| {
            let allows_as = |kind| self.authorizer.allows_if(actions, names, kind, is_secret);
            Some(allows_as(kind) && (!is_secret || allows_as(Kind::File)))
        };
        self.visibility_where(&handle.folder, &handle.name, kind, allows)
            .unwrap_or(Visibility::Hidden)
    }

    fn new_files_readable(&self, folder: &Path) -> bool {
        self.allows_any_name(&[Action::List, Action::Read], folder)
    }
}
