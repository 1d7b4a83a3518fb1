//! Turns what the paths held before into a commit, which the policy decides like any other.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::Caches;
use super::rebuild::{RestoredEntry, rebuild};
use super::report::{Obstacle, Reason, Restoration, Restored};
use super::rewind::{PathState, Rewind, Snapshot, Source, form};
use super::store::{KeptCall, Store, journal_file_name};
use crate::approval::Preview;
use crate::audit::changes_at;
use crate::authz::Checks;
use crate::base::failure::{At, Code, Outcome};
use crate::base::spelling::Spelled;
use crate::policy::{Action, Kind};
use crate::secrets::guarded::has_guarded_name;
use crate::workspace::commit::{
    Authorship, ChangeSet, EntryChange, Form, Operation, OtherProcesses, Step, Touch, Version,
};
use crate::workspace::{Access, Attributes, git_index};

const MAX_DIFFED_BYTES: u64 = 1 << 20;

/// What to undo, and how.
#[derive(Default)]
pub(crate) struct Undo<'a> {
    pub calls: &'a [KeptCall],
    /// Only what is at or below these paths is undone. If there are none, everything is.
    pub paths: &'a [PathBuf],
    /// Replace what was changed since, and skip what cannot be restored.
    pub force: bool,
    pub diffs: Diffs,
}

/// The diffs that the report of an undo has.
#[derive(Default, Clone, Copy, PartialEq)]
pub(crate) enum Diffs {
    #[default]
    None,
    /// For someone who could read the files anyway.
    PlainOfUndo,
    MaskedOfUndo,
    /// The other way round: from before the calls to now.
    MaskedOfCalls,
}

/// A planned undo.
pub(super) struct Restore<'a> {
    access: &'a Access<'a>,
    rewind: Rewind<'a>,
    changes: Vec<EntryChange>,
    steps: Vec<Step>,
    touches: Vec<Touch>,
    /// Parents first.
    entries: Vec<RestoredEntry>,
    is_forced: bool,
    pub restoration: Restoration,
}

/// The changes of `call`, verified against the audit log. If that part of the log is archived, they are not verified.
fn changes_of(store: &Store, call: &KeptCall) -> Outcome<Vec<EntryChange>> {
    let damaged = |what: &str| {
        let message = format!(
            "Call {} cannot be undone: {what}. The operator can run `fsgate audit verify`.",
            call.id()
        );
        Code::Io.because("undo_damaged", message)
    };
    let contents = store
        .read(&journal_file_name(&call.header), usize::MAX)
        .at("the undo store")?;
    // These changes were never made, so the log has none.
    if call.header.is_set_aside {
        return Ok(contents.changes);
    }
    let position = contents
        .intent
        .ok_or_else(|| damaged("its note in the undo store is incomplete"))?;
    let mismatch = || damaged("its note in the undo store differs from the audit log");
    let logged = changes_at(&position, call.id()).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => mismatch(),
        _ => damaged(&format!("the audit log cannot be read ({error})")),
    })?;
    // An append's offset is not compared, because it may change after the intent is recorded.
    let essentials = |change: crate::audit::Change| {
        (
            change.path,
            change.before,
            change.after,
            change.appended.map(|added| added.sha256),
        )
    };
    let is_same = |logged: Vec<_>| {
        logged
            .into_iter()
            .map(essentials)
            .eq(contents.changes.iter().map(EntryChange::audit_change).map(essentials))
    };
    if logged.is_none_or(is_same) {
        Ok(contents.changes)
    } else {
        Err(mismatch())
    }
}

impl<'a> Restore<'a> {
    pub(super) fn plan(access: &'a Access<'a>, store: &'a Store, undo: &Undo) -> Outcome<Self> {
        let mut rewind = Rewind::new(access, store);
        for call in undo.calls.iter().rev() {
            let changes = changes_of(store, call)?;
            // `list` is decided before any path is read, because the reply reveals what is there.
            access
                .authorizer
                .authorize(|checks| {
                    changes
                        .iter()
                        .try_for_each(|change| access.require_visible(checks, change))
                })
                .map(drop)?;
            rewind
                .undo(&call.header, &changes)
                .at(format!("the files of call {}", call.id()))?;
        }
        rewind.compare_same_size_files().at("the files to restore")?;
        skip_paths(access, &mut rewind, undo).at("the files to restore")?;
        rewind.fix_up_folders().at("the folders to restore")?;
        let mut restore = Self {
            access,
            rewind,
            changes: Vec::new(),
            steps: Vec::new(),
            touches: Vec::new(),
            entries: Vec::new(),
            is_forced: undo.force,
            restoration: Restoration::default(),
        };
        for (path, state) in std::mem::take(&mut restore.rewind.paths) {
            restore.add(&path, state, undo).at(path.display())?;
        }
        restore.pair_moves();
        restore.touches.reverse();
        Ok(restore)
    }

    fn add(&mut self, path: &Path, state: PathState, undo: &Undo) -> io::Result<()> {
        if let Some(reason) = state.obstacle {
            let is_conflict = match reason {
                Reason::HoldsOthers | Reason::GitObject => false,
                Reason::NotKept | Reason::AppendStays => !undo.force && !state.is_skipped_cache,
                Reason::Changed => !state.is_skipped_cache,
                Reason::InUse | Reason::InTheWay => true,
            };
            let list = if is_conflict {
                &mut self.restoration.conflicts
            } else {
                &mut self.restoration.left
            };
            list.push(Obstacle {
                path: path.spelled().into(),
                reason,
            });
        }
        let first = self.changes.len();
        let is_swapped = state.is_swapped();
        let diff = if undo.diffs != Diffs::None && is_swapped {
            self.diff(path, &state, undo.diffs)?
        } else {
            None
        };
        let PathState {
            current,
            wanted,
            is_forced,
            ..
        } = state;
        let [before, after] =
            [&current, &wanted].map(|snapshot| snapshot.as_ref().map(|snapshot| snapshot.version.clone()));
        if is_swapped {
            if !self.steps.last().is_some_and(|step| path.starts_with(&step.path)) {
                self.steps.push(Step {
                    path: path.into(),
                    operation: Operation::between(before.as_ref(), after.as_ref()),
                });
            }
            let is_rewritten = form(&current) == form(&wanted);
            if before.is_some() && after.is_some() && !is_rewritten {
                self.changes.extend([
                    EntryChange::new(path, before, None),
                    EntryChange::new(path, None, after),
                ]);
            } else {
                self.changes.push(EntryChange::new(path, before, after));
            }
            if let Some(mut snapshot) = wanted {
                // With the old time, a build would think that its output from the newer contents is up to date.
                if is_rewritten
                    && snapshot.version.sha256
                        != current
                            .and_then(|current| current.version.sha256)
                            .or(Some(String::new()))
                {
                    snapshot.version.attributes.modified = Attributes::now();
                }
                self.entries.push(RestoredEntry {
                    path: path.into(),
                    snapshot,
                    change: self.changes.len() - 1,
                    step: self.steps.len() - 1,
                    moved_from: None,
                });
            }
        } else if let Some((old, new)) = before
            .zip(after)
            .filter(|(old, new)| old.attributes.has_other_rights(&new.attributes))
        {
            self.touches.push(Touch {
                path: path.into(),
                before: old.attributes,
                after: new.attributes,
                keeps_time: false,
            });
            self.changes.push(EntryChange::new(path, Some(old), Some(new)));
        }
        let restored = self.changes.iter().skip(first).map(|change| Restored {
            action: change.action(),
            path: path.spelled().into(),
            kind: change.kind(),
            forced: is_forced,
            diff: diff.clone().filter(|_| change.kind() == Kind::File),
        });
        self.restoration.changes.extend(restored);
        Ok(())
    }

    /// A file that goes from one path and comes back at another needs neither a copy nor keeping.
    fn pair_moves(&mut self) {
        let mut removed: HashMap<PathBuf, (usize, Version)> = self
            .changes
            .iter()
            .enumerate()
            .filter_map(|(index, change)| Some((change.path.clone(), (index, change.before.clone()?))))
            .collect();
        for entry in self
            .entries
            .iter_mut()
            .filter(|entry| matches!(entry.snapshot.version.form, Form::File | Form::Special))
        {
            let Snapshot {
                version,
                source: Source::InRoot(source),
            } = &entry.snapshot
            else {
                continue;
            };
            let is_whole = |(_, old): &(usize, Version)| {
                old.size == version.size && !old.attributes.has_other_rights(&version.attributes)
            };
            entry.moved_from = removed.remove(source).filter(is_whole).map(|(index, _)| index);
            if let Some(change) = entry.moved_from.and_then(|index| self.changes.get_mut(index)) {
                change.moved_to = Some(entry.change);
            }
        }
    }

    fn diff(&mut self, path: &Path, state: &PathState, diffs: Diffs) -> io::Result<Option<String>> {
        let masker = (diffs != Diffs::PlainOfUndo).then(|| self.access.masker_for(path));
        // Any line of such a file may be a secret, whatever it looks like.
        if masker.is_some() && has_guarded_name(path) {
            return Ok(None);
        }
        let mut text_of = |snapshot: &Option<Snapshot>| {
            let Some(Snapshot { version, source }) =
                snapshot.as_ref().filter(|snapshot| snapshot.version.form == Form::File)
            else {
                return Ok::<_, io::Error>(Some(String::new()));
            };
            let mut bytes = Vec::new();
            if let Some(file) = self.rewind.open(source)? {
                file.take(version.size.min(MAX_DIFFED_BYTES)).read_to_end(&mut bytes)?;
            }
            Ok(String::from_utf8(bytes)
                .ok()
                .filter(|text| text.len() as u64 == version.size && !text.contains('\0')))
        };
        let (Some(now), Some(then)) = (text_of(&state.current)?, text_of(&state.wanted)?) else {
            return Ok(None);
        };
        let mut texts = [&now, &then].map(|text| masker.as_ref().map_or(text.into(), |masker| masker.mask_text(text)));
        if diffs == Diffs::MaskedOfCalls {
            texts.reverse();
        }
        let [old, new] = &texts;
        let name = path.spelled();
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(old.as_ref(), new.as_ref());
        Ok(Some(diff.unified_diff().header(&name, &name).to_string()).filter(|text| !text.is_empty()))
    }

    /// The report of what the undo would do, with a conflict for each file that a commit would find in use.
    pub(super) fn dry_run(mut self) -> Outcome<Restoration> {
        let mut others = OtherProcesses::default();
        for EntryChange { path, before, .. } in &self.changes {
            let Some(old) = before.as_ref().filter(|old| old.form == Form::File) else {
                continue;
            };
            let file = self.rewind.open(&Source::InRoot(path.clone())).at(path.display())?;
            if others
                .require_no_writer(file.as_ref(), old.identity, path, false)
                .is_err()
            {
                self.restoration.conflicts.push(Obstacle {
                    path: path.spelled().into(),
                    reason: Reason::InUse,
                });
            }
        }
        Ok(self.restoration)
    }

    pub(super) fn commit(self) -> Outcome<Restoration> {
        if self.changes.is_empty() {
            return Ok(self.restoration);
        }
        let (retention, proof) = self.access.authorizer.authorize(|checks| {
            for entry in &self.entries {
                if let Some(moved) = entry.moved_from.and_then(|index| self.changes.get(index)) {
                    self.access.carry_if_closed(checks, &moved.path, &entry.path);
                }
            }
            for change in &self.changes {
                self.access
                    .judge_if_deletion(checks, change, std::slice::from_ref(&change.path));
                checks.change(&[Action::List, change.action()], &change.path, change.kind())?;
            }
            for RestoredEntry { path, snapshot, .. } in &self.entries {
                if let Source::InRoot(source) = &snapshot.source
                    && source != path
                    && snapshot.version.form == Form::File
                {
                    checks.change(&[Action::List, Action::Read], source, snapshot.version.kind())?;
                }
            }
            let retention = self.access.decide_retention(checks, self.changes.clone())?;
            checks
                .as_previewed(|| Ok(self.changes.iter().map(preview).collect()))
                .map(|()| retention)
        })?;
        if retention.may_lose && self.is_forced {
            let message = "The undo store has no room to keep the versions that this would replace. Free some space.";
            return Err(Code::Io.because("disk_full", message));
        }
        let set = ChangeSet {
            touches: self.touches,
            authorship: Authorship::Restored,
            ..ChangeSet::new(retention, self.steps)
        };
        // The rewind ends with the building. It has folders open, and Windows would not let the commit remove those.
        let mut rewind = self.rewind;
        let entries = &self.entries;
        self.access
            .commit(&proof, set, move |staging| rebuild(staging, &mut rewind, entries))?;
        Ok(self.restoration)
    }
}

/// Skips each path that was not asked for, cannot be restored or must stay, and clears harmless obstacles.
fn skip_paths(access: &Access, rewind: &mut Rewind, undo: &Undo) -> io::Result<()> {
    // The present path and the original path of each file that moves back.
    let moving_back: HashMap<PathBuf, PathBuf> = rewind
        .paths
        .iter()
        .filter_map(|(origin, state)| match &state.wanted.as_ref()?.source {
            Source::InRoot(now) if now != origin => Some((now.clone(), origin.clone())),
            _ => None,
        })
        .collect();
    let mut caches = Caches::new(access);
    let is_asked = |path: &Path| undo.paths.is_empty() || undo.paths.iter().any(|asked| path.starts_with(asked));
    // If a moved file is asked for by its new path, its original path is restored too.
    let origins: HashSet<&PathBuf> = moving_back
        .iter()
        .filter(|(now, _)| is_asked(now))
        .map(|(_, origin)| origin)
        .collect();
    let needed: HashSet<&Path> = undo
        .paths
        .iter()
        .chain(origins.iter().copied())
        .flat_map(|path| path.ancestors())
        .collect();
    for (path, state) in &mut rewind.paths {
        if !(is_asked(path) || origins.contains(path) || (state.current.is_none() && needed.contains(&**path))) {
            state.skip(None);
        } else if state.obstacle == Some(Reason::AppendStays) && (state.is_swapped() || state.is_current()) {
            state.skip(state.obstacle);
        } else if !state.is_swapped() && !state.is_touched() {
            state.obstacle = None;
        } else if state.wanted.is_none() && git_index::is_named_by_content(path) && !moving_back.contains_key(path) {
            state.skip(Some(Reason::GitObject));
        } else if let Some(Snapshot {
            source: Source::Lost { is_cache },
            ..
        }) = state.wanted
        {
            state.skip(Some(Reason::NotKept));
            state.is_skipped_cache = is_cache;
        } else if matches!(&state.wanted, Some(Snapshot { version, source: Source::Empty }) if version.form == Form::Special)
        {
            state.skip(None);
        } else if undo.force {
            state.is_forced = state.obstacle.take().is_some();
        } else if state.obstacle == Some(Reason::Changed)
            && !moving_back.contains_key(path)
            && caches.around(path)?.is_some()
        {
            // A cache can be made again, so a change in it does not block the undo.
            state.skip(state.obstacle);
            state.is_skipped_cache = true;
        }
    }
    Ok(())
}

fn preview(change: &EntryChange) -> Preview {
    let mut preview = Preview::without_contents(change.action(), &change.path, change.kind());
    if let Some(after) = &change.after {
        preview.text = after.target.as_ref().map(|target| target.0.spelled().into());
        preview.mode = (after.form != Form::Link).then_some(after.attributes.mode);
        preview.size = (after.form == Form::File).then_some(after.size);
        preview.sha256 = after.sha256.clone();
    }
    preview
}

impl Access<'_> {
    fn require_visible(&self, checks: &Checks, change: &EntryChange) -> Outcome<()> {
        let shown = change.path.spelled();
        if self.workspace.roots.outermost(&change.path).is_none() {
            return Err(self.workspace.roots.escape(&shown));
        }
        checks.folders_above(&change.path, &shown)?;
        checks.change(&[Action::List], &change.path, change.kind())
    }
}
