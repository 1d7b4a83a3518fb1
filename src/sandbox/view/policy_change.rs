//! Searches the roots for an entry that one policy allows and another denies. A running command's masks are fixed,
//! so this tells whether a new policy must stop it.

use std::cell::Cell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use cap_std::fs::FileType;

use super::listing::{Classifier, Scanner, Visibility};
use crate::authz::ANY_NAME;
use crate::base::failure::{At, Outcome};
use crate::policy::{Action, Kind};
use crate::workspace::Access;
use crate::workspace::handle::{EntryHandle, Folder, kind_of};

struct Comparison<'a> {
    before: &'a Access<'a>,
    after: &'a Access<'a>,
    actions: &'a [Action],
    has_found: Cell<bool>,
}

/// Whether `after` denies one of `actions` on something in the roots where `before` allows it, or closes more of
/// git's history.
pub(crate) fn closes_anything(before: &Access, after: &Access, actions: &[Action]) -> Outcome<bool> {
    let comparison = Comparison {
        before,
        after,
        actions,
        has_found: Cell::new(false),
    };
    for root in before.workspace.roots.all_outermost() {
        Scanner::new(before, &comparison)
            .scan(&root.entry_handle(), None)
            .at(root.path.display())?;
    }
    Ok(comparison.has_found.get() || before.has_history_closed_by(after)?)
}

impl Comparison<'_> {
    fn compare(&self, path: PathBuf, kind: Kind) {
        let names = [path];
        let is_lost = |&action| {
            self.before.authorizer.allows(&[action], &names, kind)
                && !self.after.authorizer.allows(&[action], &names, kind)
        };
        let is_closed = |folder: &PathBuf| {
            self.before.authorizer.allows_passing(folder) && !self.after.authorizer.allows_passing(folder)
        };
        if self.actions.iter().any(is_lost) || (kind == Kind::Directory && names.iter().any(is_closed)) {
            self.has_found.set(true);
        }
    }
}

impl Classifier for Comparison<'_> {
    fn visibility(&self, folder: &Folder, name: &OsStr, file_type: FileType) -> Option<Visibility> {
        // One is enough, and what is hidden is not walked.
        if self.has_found.get() {
            return Some(Visibility::Hidden);
        }
        self.compare(folder.path.join(name), kind_of(file_type));
        if file_type.is_dir() {
            self.before.visibility(folder, name, file_type)
        } else {
            Some(Visibility::Readable)
        }
    }

    fn visibility_by_content(&self, handle: &EntryHandle, file_type: FileType) -> Visibility {
        self.before.visibility_by_content(handle, file_type)
    }

    fn new_files_readable(&self, folder: &Path) -> bool {
        self.compare(folder.join(ANY_NAME), Kind::File);
        true
    }
}
