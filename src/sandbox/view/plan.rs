//! What a command would change. No change joins the plan before the policy is asked.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::listing::Listing;
use crate::authz::{Checks, reserved_path};
use crate::base::failure::Code;
use crate::base::spelling::Spelled;
use crate::platform;
use crate::policy::Action;
use crate::workspace::commit::{EntryChange, Operation, Touch, Version};
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;
use crate::workspace::{Access, Attributes};

/// Changes that the policy allows.
#[derive(Default)]
pub(super) struct ChangePlan {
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
    pub unchanged_bytes: u64,
    /// Parents first.
    pub incoming: Vec<IncomingEntry>,
}

/// An entry of the upper layer that is to be committed, and the index of that change.
pub(super) struct IncomingEntry {
    pub path: PathBuf,
    pub metadata: Metadata,
    pub change: usize,
}

pub(super) struct Planner<'a> {
    pub access: &'a Access<'a>,
    pub checks: &'a Checks<'a>,
    /// When the command started.
    pub started: SystemTime,
    /// The tops of the upper layers, which hold the new contents.
    pub uppers: Vec<Folder>,
    pub plan: ChangePlan,
}

impl Planner<'_> {
    /// Plans the mode, owner and time of a folder that stays. `listed` is how the command saw it, if it did.
    pub(super) fn touch(
        &mut self,
        path: &Path,
        listed: Option<&Listing>,
        current: &Metadata,
        upper: Attributes,
        has_steps: bool,
    ) -> io::Result<()> {
        let before = Attributes::of(current);
        let is_newer = platform::change_time(current) > self.started;
        let seen = listed.map_or(upper, |listed| listed.attributes);
        let mut after = before;
        if upper.has_other_rights(&seen) {
            let is_root = self.access.workspace.roots.iter().any(|root| root.path == path);
            let boundary = &self.access.workspace.boundary;
            if boundary.has_own_files_in(path) || (boundary.pins(path) && !is_root) {
                return Err(reserved_path(&path.spelled()).into());
            }
            after.mode = upper.mode;
            after.owner = if platform::is_root() { upper.owner } else { before.owner };
        }
        // A time from while the command ran is only a side effect of what it did in the folder.
        let is_side_effect = (self.started..=SystemTime::now()).contains(&upper.modified_time());
        let sets_time = upper.modified != seen.modified && !is_side_effect;
        if after != before || sets_time {
            let new = Version {
                attributes: after,
                ..Version::of(current)
            };
            self.change(EntryChange::new(path, Some(Version::of(current)), Some(new)))?;
        }
        let may_set_time = || has_steps || self.access.authorizer.allows_touching(path);
        if sets_time
            || (!is_newer && listed.is_some() && (has_steps || upper.modified != seen.modified) && may_set_time())
        {
            after.modified = upper.modified;
        }
        if after != before || has_steps {
            self.plan.touches.push(Touch {
                path: path.into(),
                before,
                after,
                keeps_time: sets_time || !is_newer,
            });
        }
        Ok(())
    }

    /// Decides a change and adds it. Returns its index.
    pub(super) fn change(&mut self, change: EntryChange) -> io::Result<usize> {
        let path = &change.path;
        let in_upper = || Opener::new(self.uppers.clone()).entry_handle(path);
        self.access
            .judge_change(self.checks, &change, std::slice::from_ref(path), in_upper);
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
