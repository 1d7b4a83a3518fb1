//! The roots as a command is to see them: what the file tools would show, and masks over the rest.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::FileType;
use parking_lot::Mutex;

use super::appends::NamedFiles;
use super::listing::{Listing, Look, Scanner, Sight};
use super::tracked::Marks;
use super::upper::Originals;
use super::{Mask, masks};
use crate::authz::ANY_NAME;
use crate::base::failure::{At, Outcome};
use crate::policy::{Action, Kind};
use crate::workspace::handle::{Folder, identity, kind_of};
use crate::workspace::masked_paths::Registration;
use crate::workspace::roots::Root;
use crate::workspace::{Access, Attributes, CommandPermit};

const MAX_REMEMBERED: usize = 16;

/// What each of the latest callers may see of a root, kept so that only changed folders are read again.
#[derive(Default)]
pub(crate) struct Listings(Mutex<Vec<(CacheAndRoot, Arc<Listing>)>>);

type CacheAndRoot = (u64, PathBuf);

/// One outermost root, as a command is to see it.
pub(crate) struct Layer {
    pub path: PathBuf,
    /// The device and inode that the path must still lead to.
    pub identity: (u64, u64),
    pub attributes: Attributes,
    /// Parents come before what they hold.
    pub masks: Vec<Mask>,
    pub(super) listing: Arc<Listing>,
    pub(super) marks: Vec<Marks>,
}

/// The roots as they were when a command began.
pub(crate) struct View<'a> {
    pub(super) access: &'a Access<'a>,
    pub layers: Vec<Layer>,
    /// A change after this is someone else's. The command must not start before file times pass it.
    pub taken: SystemTime,
    named: NamedFiles,
    _registration: Registration<'a>,
}

/// A view whose command has ended: what is needed to land its changes, now or once they are approved.
pub(crate) struct Ended {
    pub layers: Vec<Layer>,
    pub(super) taken: SystemTime,
    pub(super) originals: Originals,
    pub(super) named: NamedFiles,
}

impl<'a> View<'a> {
    pub(crate) fn new(permit: &CommandPermit<'a>, listings: &Listings) -> Outcome<Self> {
        let access = permit.access;
        let taken = SystemTime::now();
        let mut outermost: Vec<&Root> = access.workspace.roots.all_outermost().collect();
        outermost.sort_by_key(|root| &root.path);
        let scan = || {
            let layers = outermost
                .iter()
                .map(|root| access.layer(root, listings))
                .collect::<Outcome<Vec<Layer>>>()?;
            let masks = layers
                .iter()
                .flat_map(|layer| &layer.masks)
                .filter(|mask| mask.withholds());
            let masked = masks.map(|mask| mask.path.clone()).collect();
            Ok((layers, masked))
        };
        let (layers, _registration) = access.workspace.masked_paths.begin_command(scan, access.control)?;
        Ok(Self {
            access,
            layers,
            taken,
            named: NamedFiles::look(access, &permit.line, &permit.working_dir),
            _registration,
        })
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
    pub(crate) fn end(self) -> Ended {
        Ended {
            layers: self.layers,
            taken: self.taken,
            originals: Default::default(),
            named: self.named,
        }
    }
}

impl Access<'_> {
    /// Whether the policy allows all of `actions` on an entry of any name in `folder`.
    fn allows_any_name(&self, actions: &[Action], folder: &Path) -> bool {
        self.authorizer.allows(actions, &[folder.join(ANY_NAME)], Kind::File)
    }

    fn layer(&self, root: &Root, Listings(remembered): &Listings) -> Outcome<Layer> {
        root.refresh()?;
        let key = (self.authorizer.cache_id(), root.path.clone());

        let known = remembered
            .lock()
            .iter()
            .find(|(known, _)| *known == key)
            .map(|(_, listing)| Arc::clone(listing));
        let listing = Scanner::new(self, self)
            .scan(&root.entry_handle(), known.as_deref())
            .at(root.path.display())?;
        let listing = Arc::new(listing);
        let mut remembered = remembered.lock();
        remembered.retain(|(known, _)| *known != key);
        remembered.insert(0, (key, Arc::clone(&listing)));
        remembered.truncate(MAX_REMEMBERED);
        drop(remembered);

        let metadata = root.folder().dir.dir_metadata().at(root.path.display())?;
        let path = root.path.clone();
        let masks = masks::of(&listing, &root.path);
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
        let names = [folder.path.join(name)];
        let kind = kind_of(file_type);
        if kind != Kind::Directory && self.authorizer.allows(&[Action::List, Action::Read], &names, kind) {
            return Sight::Open;
        }
        match (self.authorizer.allows(&[Action::List], &names, kind), kind) {
            (true, Kind::Directory) => Sight::Folder,
            // A link to a folder is passed through, not read.
            (true, Kind::Symlink) if folder.dir.metadata(name).is_ok_and(|target| target.is_dir()) => Sight::Open,
            (true, _) => Sight::Unreadable,
            (false, Kind::Directory) if names.iter().all(|name| self.authorizer.allows_passing(name)) => Sight::Passage,
            (false, _) => Sight::Hidden,
        }
    }

    fn admits_newcomers(&self, folder: &Path) -> bool {
        self.allows_any_name(&[Action::List, Action::Read], folder)
    }
}
