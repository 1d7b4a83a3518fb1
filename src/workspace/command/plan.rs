//! What a command would change. No change joins the plan before the policy is asked.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::listing::Listing;
use super::swaps::Touch;
use crate::audit::Change;
use crate::failure::{Code, Outcome};
use crate::platform;
use crate::policy::{Action, Kind};
use crate::workspace::decide::Refused;
use crate::workspace::{Access, Attributes};

/// Changes that the policy allows.
#[derive(Default)]
pub(super) struct Plan {
    pub changes: Vec<Change>,
    /// The topmost entries that differ, each with what is there now and all that will be.
    pub steps: Vec<Step>,
    /// The files among what goes.
    pub outgoing: Vec<Changed>,
    /// Folders that stay.
    pub touches: Vec<Touch>,
}

pub(super) struct Step {
    pub path: PathBuf,
    pub old: Option<Metadata>,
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
        let (before, is_newer) = (Attributes::of(now), platform::change_time(now) > self.began);
        let seen = then.map_or(left, |then| then.attributes);
        let mut after = before;
        if left.has_other_rights(&seen) {
            let is_root = self.access.workspace.roots.iter().any(|root| root.path == path);
            let reserved = &self.access.workspace.reserved;
            if reserved.lies_in(path) || (reserved.pins(path) && !is_root) {
                return Err(self.access.refuse(&Refused::Reserved, &path.to_string_lossy()).into());
            }
            (after.mode, after.owner) = (left.mode, if platform::is_root() { left.owner } else { before.owner });
        }
        // A time from while the command ran is the mere echo of what it did in the folder.
        let is_echo = (self.began..=SystemTime::now()).contains(&left.modified_time());
        let sets_time = left.modified != seen.modified && !is_echo;
        if after != before || sets_time {
            self.change(Action::Write, path, Kind::Directory)?;
        }
        let may_echo = || {
            has_steps
                || self
                    .access
                    .aside()
                    .weigh_in_place(&[Action::Write], &[path.into()], Kind::Directory, |_, _, _| {})
                    .is_ok()
        };
        if sets_time || (!is_newer && then.is_some() && (has_steps || left.modified != seen.modified) && may_echo()) {
            after.modified = left.modified;
        }
        if after != before || has_steps {
            let keeps_time = sets_time || !is_newer;
            self.plan.touches.push(Touch { path: path.into(), before, after, keeps_time });
        }
        Ok(())
    }

    /// Decides a change and adds it. Returns its index.
    pub(super) fn change(&mut self, action: Action, path: &Path, kind: Kind) -> io::Result<usize> {
        self.decide(&[Action::List, action], path, kind)?;
        let limits = self.access.limits;
        if self.plan.changes.len() >= limits.walk_entries || path.iter().count() > limits.walk_depth {
            let message = format!(
                "The command changed more than {} entries (--max-walk-entries) or went deeper than {} levels \
                 (--max-walk-depth). Do it in parts.",
                limits.walk_entries, limits.walk_depth
            );
            return Err(Code::LimitExceeded.because("tree_too_large", message).into());
        }
        self.plan.changes.push(Change::new(action, path, kind));
        Ok(self.plan.changes.len() - 1)
    }

    /// Only a refusal goes on record: the list of changes implies each decision that allowed one.
    pub(super) fn decide(&self, actions: &[Action], path: &Path, kind: Kind) -> Outcome<()> {
        let (access, names) = (self.access, [path.to_owned()]);
        // A folder that is written to stays where it is.
        let weighed = match (actions, kind) {
            ([_, Action::Write], Kind::Directory) => access.weigh_in_place(actions, &names, kind, |_, _, _| {}),
            _ => access.weigh(actions, &names, kind, |_, _, _| {}),
        };
        let Err(refused) = weighed else { return Ok(()) };
        access.fail(refused.wants_approval(), || match &refused {
            // The command may not know this name, if it only removed the folder around it.
            Refused::Policy(Action::List, ..) | Refused::Reserved if actions.contains(&Action::Delete) => {
                access.refuse_unnamed(&refused, &path.parent().unwrap_or(path).to_string_lossy())
            }
            _ => access.refuse(&refused, &path.to_string_lossy()),
        })
    }
}
