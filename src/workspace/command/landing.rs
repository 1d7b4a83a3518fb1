//! Hands a command's decided changes to the commit engine, and shows them to whoever must approve them.

use std::collections::HashMap;
use std::path::Path;

use super::copier::Copier;
use super::git_stat::refresh_indexes;
use super::plan::{Changed, Plan};
use crate::audit::Change;
use crate::base::failure::{At, Outcome};
use crate::policy::Action;
use crate::workspace::commit::{ChangeSet, EntryChange, Step};
use crate::workspace::consent::{Preview, Previewer};
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;
use crate::workspace::undo::Keeping;
use crate::workspace::{Access, Attributes};

pub(super) fn land(access: &Access, plan: Plan, keeping: Keeping, uppers: Vec<Folder>) -> Outcome<Vec<Change>> {
    let Plan { steps, touches, .. } = plan;
    if keeping.changes.is_empty() {
        // Only the times of folders in which the command made a file and removed it again.
        let mut opener = Opener::on_roots(access);
        let _ = touches.iter().try_for_each(|touch| touch.apply(&mut opener, true));
        return Ok(Vec::new());
    }
    let tops = steps
        .iter()
        .map(|step| Step {
            path: step.path.clone(),
            operation: step.operation,
        })
        .collect();
    let refresh = |opener: &mut Opener, changes: &mut [EntryChange]| refresh_indexes(&steps, opener, changes);
    let set = ChangeSet {
        touches,
        once_in_place: Some(&refresh),
        ..ChangeSet::new(keeping, tops)
    };
    access
        .commit(set, |staging| Copier::new(staging, uppers).copy_all(&steps))
        .map(|((), changes)| changes)
}

/// Every change of the plan, with the text of each file that needs approval.
pub(super) fn preview(
    access: &Access,
    (plan, changes): (&Plan, &[EntryChange]),
    uppers: Vec<Folder>,
    previewer: &mut Previewer,
) -> Outcome<Vec<Preview>> {
    let bare = |change: &EntryChange| Preview::bare(change.action(), &change.path, change.kind());
    let mut previews = changes.iter().map(bare).collect::<Vec<_>>();
    let mut upper = Opener::new(uppers);
    for Changed { path, change, metadata } in plan.steps.iter().flat_map(|step| &step.incoming) {
        let Some(preview) = previews.get_mut(*change) else {
            continue;
        };
        preview.mode = (!metadata.is_symlink()).then(|| Attributes::of(metadata).mode);
        let with_text = !access.allows(&[preview.action], std::slice::from_ref(path), preview.kind);
        upper
            .entry_handle(path)
            .and_then(|handle| previewer.fill(preview, &handle, with_text))
            .at(path.display())?;
    }
    let modes: HashMap<_, _> = plan
        .touches
        .iter()
        .map(|touch| (touch.path.as_path(), touch.after.mode))
        .collect();
    for preview in previews
        .iter_mut()
        .filter(|preview| preview.action == Action::Write && preview.mode.is_none())
    {
        preview.mode = modes.get(Path::new(&preview.path)).copied();
    }
    Ok(previews)
}
