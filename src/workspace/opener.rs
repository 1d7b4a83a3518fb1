//! Opens the folders of many paths in turn, without following links, holding only those on the
//! way to the latest.

use std::io;
use std::path::Path;

use super::Access;
use super::handle::{EntryHandle, Folder};
use super::roots::{Root, Roots};

pub(super) struct Opener {
    tops: Vec<Folder>,
    way: Vec<Folder>,
}

impl Opener {
    pub(super) fn new(tops: Vec<Folder>) -> Self {
        Self { tops, way: Vec::new() }
    }

    pub(super) fn within(roots: &Roots) -> Self {
        Self::new(roots.tops().map(Root::folder).collect())
    }

    pub(super) fn on_roots(access: &Access) -> Self {
        Self::within(&access.workspace.roots)
    }

    pub(super) fn folder(&mut self, path: &Path) -> io::Result<Folder> {
        while self.way.pop_if(|folder| !path.starts_with(&folder.path)).is_some() {}
        let top = || self.tops.iter().find(|top| path.starts_with(&top.path));
        let mut folder = self.way.last().or_else(top).ok_or(io::ErrorKind::NotFound)?.clone();
        for name in path.iter().skip(folder.path.iter().count()) {
            folder = folder.entry_handle(name).open_folder()?.0;
            self.way.push(folder.clone());
        }
        Ok(folder)
    }

    pub(super) fn entry_handle(&mut self, path: &Path) -> io::Result<EntryHandle> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
        Ok(self.folder(parent)?.entry_handle(name))
    }
}
