//! Opens the folders of many paths in turn, without following links, holding only those on the
//! way to the latest path.

use std::io;
use std::path::Path;

use super::handle::{EntryHandle, Folder};
use super::roots::{Root, Roots};

pub(crate) struct Opener {
    tops: Vec<Folder>,
    ancestors: Vec<Folder>,
}

impl Opener {
    pub(crate) fn new(tops: Vec<Folder>) -> Self {
        Self {
            tops,
            ancestors: Vec::new(),
        }
    }

    pub(crate) fn within(roots: &Roots) -> Self {
        Self::new(roots.all_outermost().map(Root::folder).collect())
    }

    pub(crate) fn folder(&mut self, path: &Path) -> io::Result<Folder> {
        while self
            .ancestors
            .pop_if(|folder| !path.starts_with(&folder.path))
            .is_some()
        {}
        let top = || self.tops.iter().find(|top| path.starts_with(&top.path));
        let mut folder = self
            .ancestors
            .last()
            .or_else(top)
            .ok_or(io::ErrorKind::NotFound)?
            .clone();
        for name in path.iter().skip(folder.path.iter().count()) {
            folder = folder.entry_handle(name).open_folder()?.0;
            self.ancestors.push(folder.clone());
        }
        Ok(folder)
    }

    pub(crate) fn entry_handle(&mut self, path: &Path) -> io::Result<EntryHandle> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::NotFound)?;
        Ok(self.folder(parent)?.entry_handle(name))
    }
}
