//! Finds the repositories in the roots.
//!
//! A repository is known by its `objects` folder alone, since an agent could remove anything else that marks one.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

use super::context::Context;
use crate::base::failure::if_it_opens;
use crate::policy::{Action, Kind};
use crate::workspace::handle::{Folder, kind_of};
use crate::workspace::secrecy::Stamp;

/// What the agent can see of the roots that bears on history.
#[derive(Default)]
pub(crate) struct Survey {
    /// Each with the stamps of itself and its subfolders, if all are known and settled.
    pub object_folders: BTreeMap<PathBuf, Option<Vec<Stamp>>>,
    /// The files and links named `.git`. Each ties its folder to a repository elsewhere.
    pub git_links: Vec<PathBuf>,
    /// The files and folders that the agent may not read, each with whether it is hidden too.
    pub withheld: Vec<(PathBuf, bool)>,
}

/// Whether git keeps objects under this name in an `objects` folder.
pub(crate) fn is_object_subfolder(name: &OsStr) -> bool {
    name == "pack" || (name.len() == 2 && name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit))
}

impl Survey {
    /// Walks the roots. A command has its listing instead.
    pub(super) fn of_roots(context: &Context) -> io::Result<Self> {
        let mut survey = Self::default();
        for root in context.roots.all_outermost() {
            survey.add(context, &root.folder(), 0)?;
        }
        Ok(survey)
    }

    fn add(&mut self, context: &Context, folder: &Folder, depth: usize) -> io::Result<()> {
        context.control.step()?;
        let is_objects = folder.path.ends_with("objects");
        let mut holds_objects = false;
        for entry in if_it_opens(folder.entries())?.into_iter().flatten() {
            let (name, file_type) = entry?;
            let kind = kind_of(file_type);
            let handle = folder.entry_handle(name);
            if kind != Kind::Directory {
                let names = std::slice::from_ref(&handle.path);
                if handle.name == ".git" {
                    self.git_links.push(handle.path.clone());
                }
                if !context.authorizer.allows(&[Action::List, Action::Read], names, kind) {
                    self.withheld.push((handle.path, false));
                }
            } else if is_objects && is_object_subfolder(&handle.name) {
                holds_objects = true;
            } else if !context.authorizer.allows_passing(&handle.path) {
                self.withheld.push((handle.path, true));
            } else if depth < context.limits.walk_depth
                && let Some(below) = if_it_opens(context.enter(&handle))?
            {
                self.add(context, &below, depth + 1)?;
            }
        }
        if holds_objects {
            self.object_folders.insert(folder.path.clone(), None);
        }
        Ok(())
    }
}
