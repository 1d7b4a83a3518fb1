//! The overlays of a command's roots, as the gateway reaches them: through the view itself, and through its upper layers.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::opens::Opens;
use super::snapshot::{ListingCache, Snapshot};
use crate::base::failure::if_it_opens;
use crate::platform::{self, Dir};
use crate::workspace::Attributes;
use crate::workspace::handle::{EntryHandle, Folder, identity};
use crate::workspace::opener::Opener;

pub(crate) struct Mounted {
    /// The top folder of each root's view, under the root's path.
    pub(super) views: Vec<Folder>,
    /// Parents first.
    uppers: Vec<Upper>,
    pub(super) opens: Opens,
}

struct Upper {
    /// In the run's folder.
    name: String,
    folder: Folder,
    /// As the command was given it.
    attributes: Attributes,
}

pub(crate) fn as_folder(dir: Dir, path: &Path) -> io::Result<Folder> {
    Ok(Folder {
        device: identity(&dir.dir_metadata()?).0,
        dir: Arc::new(dir),
        path: path.into(),
    })
}

impl Mounted {
    /// `views` has one folder for each root of `snapshot`. This takes a while in a large tree.
    pub(crate) fn new(views: Vec<Dir>, snapshot: &Snapshot) -> io::Result<Self> {
        let views = views.into_iter().zip(&snapshot.roots);
        let views: Vec<Folder> = views
            .map(|(dir, (root, _))| as_folder(dir, root))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            opens: Opens::new(&views, snapshot),
            uppers: Vec::new(),
            views,
        })
    }

    /// Brings a view that was mounted earlier up to date. `forget_names` returns whether it succeeded.
    pub(crate) fn catch_up(
        &mut self,
        now: &Snapshot,
        listings: &ListingCache,
        forget_names: impl FnOnce() -> bool,
    ) -> bool {
        self.opens.catch_up(&self.views, now, &listings.watch, forget_names)
    }

    /// Takes the folder `name` of `run_dir` for the upper layer at `path`. An overlay's top has that layer's attributes.
    pub(crate) fn add_upper(
        &mut self,
        run_dir: &Dir,
        name: String,
        path: &Path,
        attributes: Attributes,
    ) -> io::Result<()> {
        let folder = as_folder(run_dir.open_dir(&name)?, path)?;
        let file = platform::folder_as_file(&folder.dir)?;
        file.try_clone()?.into_std().set_modified(attributes.modified_time())?;
        // In a user namespace, root may have no such owner to give.
        platform::set_rights(&file, attributes.mode, attributes.owner)
            .or_else(|_| platform::set_rights(&file, attributes.mode, platform::owner(&file.metadata()?)))?;
        self.uppers.push(Upper {
            name,
            folder,
            attributes,
        });
        Ok(())
    }

    /// Innermost first.
    pub(crate) fn upper_folders(&self) -> Vec<Folder> {
        Vec::from_iter(self.uppers.iter().rev().map(|upper| upper.folder.clone()))
    }

    /// `None` if the view has no such folder.
    pub(super) fn in_view(&self, path: &Path) -> io::Result<Option<EntryHandle>> {
        if_it_opens(Opener::new(self.views.clone()).entry_handle(path))
    }

    /// `None` if the upper layer has no such folder.
    pub(super) fn in_upper(&self, path: &Path) -> io::Result<Option<EntryHandle>> {
        let mut folders = self.uppers.iter().map(|upper| &upper.folder);
        let innermost = folders.rfind(|folder| path.starts_with(&folder.path) && path != folder.path);
        if_it_opens(Opener::new(Vec::from_iter(innermost.cloned())).entry_handle(path))
    }

    /// Moves the upper layer of each [`Part`](super::parts::Part) into that of its root, once no process is left.
    /// Returns those of the roots.
    pub(super) fn join_uppers(&mut self, run_dir: &Dir) -> io::Result<Vec<Folder>> {
        let roots: Vec<PathBuf> = self.views.iter().map(|view| view.path.clone()).collect();
        let mut joined = Vec::new();
        while let Some(upper) = self.uppers.pop() {
            let Folder { dir, path, .. } = &upper.folder;
            if roots.contains(path) {
                joined.insert(0, upper.folder);
                continue;
            }
            let is_untouched = upper.folder.entries().is_ok_and(|mut entries| entries.next().is_none())
                && !Attributes::of(&dir.dir_metadata()?).differs_from(&upper.attributes);
            if let Some(place) = self.in_upper(path)?.filter(|_| !is_untouched) {
                let parent = platform::folder_as_file(&place.folder.dir)?.into_std();
                let modified = parent.metadata()?.modified()?;
                run_dir.rename(&upper.name, &place.folder.dir, &place.name)?;
                parent.set_modified(modified)?;
            }
        }
        Ok(joined)
    }
}
