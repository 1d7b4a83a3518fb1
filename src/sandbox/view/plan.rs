//! What a command would change. No change joins the plan before the policy is asked.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::listing::Listing;
use crate::authz::{Checks, reserved_path};
use crate::base::failure::Code;
use crate::platform;
use crate::policy::Action;
use crate::workspace::commit::{EntryChange, Operation, Touch, Version};
use crate::workspace::{Access, Attributes};

/// Changes that the policy allows.
#[derive(Default)]
pub(super) struct Plan {
    pub changes: Vec<EntryChange>,
    /// The topmost entries that differ, each with all that will be there.
    pub steps: Vec<Step>,
    /// Folders that stay.
    pub touches: Vec<Touch>,
}

pub(super) struct Step {
    pub path: PathBuf,
    pub operation: Operation,
    /// For an append, how much of the command's copy was in the file already.
    pub known_bytes: u64,
    /// Parents first.
    pub incoming: Vec<Changed>,
}

/// An entry that comes or goes, and the index of that change.
pub(super) struct Changed {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub change: usize,
}

pub(super) struct Planner<'a> {
    pub access: &'a Access<'a>,
    pub checks: &'a Checks<'a>,
    /// When the command began.
    pub began: SystemTime,
    pub plan: Plan,
}

impl Planner<'_> {
    /// Plans the mode, owner and time of a folder that stays.
    pub(super) fn touch(
        &mut self,
        path: &Path,
        (then, now): (Option<&Listing>, &Metadata),
        left: Attributes,
        has_steps: bool,
    ) -> io::Result<()> {
        let before = Attributes::of(now);
        let is_newer = platform::change_time(now) > self.began;
        let seen = then.map_or(left, |then| then.attributes);
        let mut after = before;
        if left.has_other_rights(&seen) {
            let is_root = self.access.workspace.roots.iter().any(|root| root.path == path);
            let boundary = &self.access.workspace.boundary;
            if boundary.has_own_files_in(path) || (boundary.pins(path) && !is_root) {
                return Err(reserved_path(&path.to_string_lossy()).into());
            }
            after.mode = left.mode;
            after.owner = if platform::is_root() { left.owner } else { before.owner };
        }
        // A time from while the command ran is the mere echo of what it did in the folder.
        let is_echo = (self.began..=SystemTime::now()).contains(&left.modified_time());
        let sets_time = left.modified != seen.modified && !is_echo;
        if after != before || sets_time {
            let old = Version::of(now);
            let new = Version {
                attributes: after,
                ..Version::of(now)
            };
            self.change(EntryChange::new(path, Some(old), Some(new)))?;
        }
        let may_echo = || has_steps || self.access.authorizer.allows_touching(path);
        if sets_time || (!is_newer && then.is_some() && (has_steps || left.modified != seen.modified) && may_echo()) {
            after.modified = left.modified;
        }
        if after != before || has_steps {
            let keeps_time = sets_time || !is_newer;
            self.plan.touches.push(Touch {
                path: path.into(),
                before,
                after,
                keeps_time,
            });
        }
        Ok(())
    }

    /// Decides a change and adds it. Returns its index.
    pub(super) fn change(&mut self, change: EntryChange) -> io::Result<usize> {
        let path = &change.path;
        self.checks
            .change(&[Action::List, change.action()], path, change.kind())?;
        let limits = self.access.limits;
        if self.plan.changes.len() >= limits.walk_entries || path.iter().count() > limits.walk_depth {
            let message = format!(
                "The command changed more than {} entries (--max-walk-entries) or went deeper than {} levels \
                 (--max-walk-depth). Do it in parts.",
                limits.walk_entries, limits.walk_depth
            );
            return Err(Code::LimitExceeded.because("tree_too_large", message).into());
        }
        self.plan.changes.push(change);
        Ok(self.plan.changes.len() - 1)
    }
}
