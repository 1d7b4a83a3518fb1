//! Decides the entries of one folder in a row, which is most of what a walk costs beside the disk.
//!
//! It only recognises what is plainly allowed. Any other entry is weighed in the usual way.

use std::ffi::OsStr;
use std::path::PathBuf;

use super::Access;
use super::reserved::STAGING_PREFIX;
use crate::policy::{Entry, Kind, LastObserved, Verdict};

pub(super) struct Siblings<'a> {
    access: &'a Access<'a>,
    /// The folder under each of its names and roots, each with the entry last decided in it.
    views: Vec<(Entry, Entry)>,
    last: LastObserved,
}

impl<'a> Access<'a> {
    /// `None` if a name in the folder could be a root's or the gateway's, or a draft must hear of each.
    pub(super) fn siblings(&'a self, folder_names: &[PathBuf]) -> Option<Siblings<'a>> {
        let roots = &self.workspace.roots;
        let reserved = &self.workspace.reserved;
        let mut views = Vec::new();
        for name in folder_names {
            let holds_root = roots.iter().any(|root| root.path.parent() == Some(name));
            (self.trial.is_none() && !holds_root && !reserved.hides(name) && !reserved.lies_in(name)).then_some(())?;
            let folders = roots
                .holding(name)
                .map(|root| Entry::new(&root.path, name, Kind::Directory));
            views.extend(folders.map(|folder| (folder.clone(), folder)));
        }
        Some(Siblings {
            access: self,
            views,
            last: LastObserved::default(),
        })
    }
}

impl Siblings<'_> {
    /// If the entry may plainly be listed, whether it may plainly be read too.
    pub(super) fn plainly_visible(&mut self, name: &OsStr, kind: Kind) -> Option<bool> {
        let is_staging = |name: &str| {
            name.get(..STAGING_PREFIX.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(STAGING_PREFIX))
        };
        let name = name.to_str().filter(|name| name.is_ascii() && !is_staging(name))?;
        let mut is_readable = true;
        for (folder, entry) in &mut self.views {
            entry.become_child(folder, name, kind);
            let [list, read] = self.access.policy.observe(self.access.cache, entry, &mut self.last);
            (list == Verdict::Allow).then_some(())?;
            is_readable &= read == Verdict::Allow;
        }
        Some(is_readable)
    }
}
