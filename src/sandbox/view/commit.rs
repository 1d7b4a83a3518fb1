//! Has a command's changes authorized, shows them to whoever must approve them, and hands them to the commit engine.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copier::Copier;
use super::git_stat::refresh_indexes;
use super::layers::EndedView;
use super::moves;
use super::plan::{ChangePlan, IncomingEntry};
use super::upper_diff::UpperDiff;
use super::value_search::ValueSearch;
use crate::approval::Preview;
use crate::audit::Change;
use crate::authz::Proof;
use crate::base::failure::{At, Outcome};
use crate::policy::Action;
use crate::secrets::Origin;
use crate::workspace::commit::{Authorship, ChangeSet, EntryChange, Step};
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;
use crate::workspace::previewer::Previewer;
use crate::workspace::undo::Retention;
use crate::workspace::{Access, Attributes, CommandPermit, Reach};

#[derive(Default)]
pub(crate) struct Committed {
    pub changes: Vec<Change>,
    /// The closed files that changed in git's index, and not in the work tree.
    pub changed_in_index: Vec<PathBuf>,
    /// The files to which it wrote the values of closed files.
    pub with_used_values: Vec<PathBuf>,
}

/// Authorizes the changes in `uppers`, one for each layer, and commits all of them or none.
pub(crate) fn commit_changes(
    permit: &CommandPermit,
    view: &EndedView,
    values: &ValueSearch,
    uppers: &[Folder],
    has_used_network: bool,
) -> Outcome<Committed> {
    let access = permit.access;

    let mut touched = Vec::new();
    for (layer, upper) in view.layers.iter().zip(uppers.iter().cloned()) {
        let metadata = view.originals.of(upper.dir.dir_metadata().at(layer.path.display())?);
        if upper.entries().map_or(true, |mut entries| entries.next().is_some())
            || Attributes::of(&metadata).differs_from(&layer.attributes)
        {
            touched.push((layer, upper));
        }
    }
    if touched.is_empty() {
        return Ok(Committed::default());
    }
    let paths: Vec<PathBuf> = touched.iter().map(|(layer, _)| layer.path.clone()).collect();
    let _claim = access.claim_paths(Reach::WholeRoots, &paths)?;
    let uppers: Vec<Folder> = touched.iter().map(|(_, upper)| upper.clone()).collect();
    let used: Vec<PathBuf> = permit.used_paths().map(Into::into).collect();
    let withdrawn = view.withdraw_history(access, &uppers)?;
    let ((plan, retention), proof) = access.authorizer.authorize(|checks| {
        let mut diff = UpperDiff::new(access, checks, view, &used, &withdrawn.kept);
        for (layer, upper) in &touched {
            diff.add(layer, upper).at(layer.path.display())?;
        }
        let mut plan = diff.finish()?;
        let history = &view.history.closed;
        history.require_harmless(access, &plan.changes, &uppers, &withdrawn.replaced)?;
        moves::pair_moves(access, &mut plan, uppers.clone()).at("the moved files")?;
        let retention = access.decide_retention(checks, std::mem::take(&mut plan.changes))?;
        checks.as_previewed(|| {
            let previews = preview(access, &plan, &retention.changes, uppers.clone())?;
            Ok(mask_used_values(access, values, previews))
        })?;
        Ok((plan, retention))
    })?;
    let incoming = plan.steps.iter().flat_map(|step| &step.incoming);
    let mut upper = Opener::new(uppers.clone());
    let with_used_values = values.record(
        access,
        incoming.map(|entry| (entry.path.as_path(), &entry.metadata)),
        |path| upper.entry_handle(path),
    )?;
    let authorship = match has_used_network || !permit.used_files.is_empty() {
        true => Authorship::Unseen,
        false => Authorship::Own,
    };
    Ok(Committed {
        changes: apply(permit, &proof, plan, retention, uppers, authorship)?,
        changed_in_index: withdrawn.changed_in_index,
        with_used_values,
    })
}

fn apply(
    permit: &CommandPermit,
    proof: &Proof,
    plan: ChangePlan,
    retention: Retention,
    uppers: Vec<Folder>,
    authorship: Authorship,
) -> Outcome<Vec<Change>> {
    let access = permit.access;
    let ChangePlan { steps, touches, .. } = plan;
    if retention.changes.is_empty() {
        // Nothing is left to commit but the times of folders in which the command made a file and removed it again.
        let mut opener = access.opener();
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
        authorship,
        after_apply: Some(&refresh),
        is_from_command: true,
        ..ChangeSet::new(retention, tops)
    };
    access
        .commit(proof, set, |staging| Copier::new(staging, uppers).copy_all(&steps))
        .map(|((), changes)| changes)
}

/// Every change of the plan, with the text of each file that needs approval.
fn preview(access: &Access, plan: &ChangePlan, changes: &[EntryChange], uppers: Vec<Folder>) -> Outcome<Vec<Preview>> {
    let mut previewer = Previewer::new(access);
    let bare = |change: &EntryChange| Preview::without_contents(change.action(), &change.path, change.kind());
    let mut previews = changes.iter().map(bare).collect::<Vec<_>>();
    let mut upper = Opener::new(uppers);
    for IncomingEntry { path, change, metadata } in plan.steps.iter().flat_map(|step| &step.incoming) {
        let Some(preview) = previews.get_mut(*change) else {
            continue;
        };
        preview.mode = (!metadata.is_symlink()).then(|| Attributes::of(metadata).mode);
        let with_text = !access
            .authorizer
            .allows(&[preview.action], std::slice::from_ref(path), preview.kind);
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

/// A request is masked when it is filed, but only here are the short values of the used files known.
fn mask_used_values(access: &Access, values: &ValueSearch, mut previews: Vec<Preview>) -> Vec<Preview> {
    if let Some(used) = &values.used {
        let masker = access
            .workspace
            .secrecy
            .masker(Origin::Message)
            .with_known(Arc::clone(used));
        for text in previews.iter_mut().filter_map(|preview| preview.text.as_mut()) {
            *text = masker.mask_agent_text(text).into_owned();
        }
    }
    previews
}
