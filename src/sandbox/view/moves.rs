//! Finds the files that a command only moved. Those need no copy, and nothing in the undo store.

use std::collections::{HashMap, VecDeque};
use std::io;

use super::plan::ChangePlan;
use super::upper::Pair;
use crate::workspace::commit::{Form, Operation};
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;
use crate::workspace::{Access, Attributes};

pub(super) fn pair_moves(access: &Access, plan: &mut ChangePlan, uppers: Vec<Folder>) -> io::Result<()> {
    // By size and time. Files that are alike in those mostly arrive in the order in which they left.
    let mut leaving = HashMap::<_, VecDeque<usize>>::new();
    for (index, change) in plan.changes.iter().enumerate() {
        // Under a new name, a set-id program would be one that the command made.
        if let Some(old) = &change.before
            && old.form == Form::File
            && old.hard_links == 1
            && old.attributes.mode < 0o2000
        {
            leaving
                .entry((old.size, old.attributes.modified))
                .or_default()
                .push_back(index);
        }
    }
    let mut upper = Opener::new(uppers);
    let mut real = access.opener();
    let copied = plan
        .steps
        .iter()
        .filter(|step| !matches!(step.operation, Operation::Append(_)));
    for new in copied
        .flat_map(|step| &step.incoming)
        .filter(|new| new.metadata.is_file())
    {
        let alike = leaving.get_mut(&(new.metadata.len(), Attributes::of(&new.metadata).modified));
        let Some(old) = alike.and_then(|alike| plan.changes.get_mut(alike.pop_front()?)) else {
            continue;
        };
        let handle = real.entry_handle(&old.path)?;
        if let Some(current) = handle.metadata()?
            && (Pair {
                upper: &upper.entry_handle(&new.path)?,
                upper_metadata: &new.metadata,
                real: &handle,
                real_metadata: &current,
                is_used: false,
            })
            .is_same(access, false)?
        {
            old.moved_to = Some(new.change);
        }
    }
    Ok(())
}
