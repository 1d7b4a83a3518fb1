//! Visits the folders of trees whatever the policy says, the top ones first. It can pause without holding a handle.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use crate::authz::{Boundary, is_staging};
use crate::base::failure::if_it_opens;
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;

/// In a search's allowance, a folder counts as this many names.
pub(super) const FOLDER_COST: usize = 16;

/// With this many folders waiting, the sweep goes down before it goes on, which keeps it small.
const MAX_WAITING: usize = 4096;
/// Each level takes a descriptor.
const MAX_DEPTH: usize = 256;

pub(super) struct Sweep {
    waiting: VecDeque<PathBuf>,
}

impl Sweep {
    pub(super) fn new(tops: impl IntoIterator<Item = PathBuf>) -> Self {
        Self {
            waiting: tops.into_iter().collect(),
        }
    }

    /// The next folder that opens and is not the gateway's own.
    pub(super) fn next_folder(&mut self, opener: &mut Opener, boundary: &Boundary) -> io::Result<Option<Folder>> {
        while let Some(path) = self.waiting.pop_front() {
            if !boundary.hides(&path)
                && let Some(folder) = if_it_opens(opener.folder(&path))?
            {
                return Ok(Some(folder));
            }
        }
        Ok(None)
    }

    /// Has the subfolder `name` visited later.
    pub(super) fn add(&mut self, folder: &Folder, name: &OsStr) {
        if is_staging(name) || folder.path.iter().count() >= MAX_DEPTH {
            return;
        }
        if self.waiting.len() < MAX_WAITING {
            self.waiting.push_back(folder.path_of(name));
        } else {
            self.waiting.push_front(folder.path_of(name));
        }
    }
}
