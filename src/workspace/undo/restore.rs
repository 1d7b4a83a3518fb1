//! Turns what the paths held before into a commit, which the policy decides like any other.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::rebuild::{Arrival, rebuild};
use super::rewind::{Held, Place, Rewind, Source, form};
use super::store::{KeptCall, Store, note_name};
use super::{Caches, Obstacle, Reason, Restoration, Restored, Undo};
use crate::approval::Preview;
use crate::audit::changes_at;
use crate::authz::Checks;
use crate::base::failure::{At, Code, Outcome};
use crate::policy::Action;
use crate::workspace::commit::{Bystanders, ChangeSet, EntryChange, Form, Operation, Step, Touch, Version};
use crate::workspace::{Access, Attributes, git_index};

const MAX_DIFFED_BYTES: u64 = 1 << 20;

pub(super) struct Restore<'a> {
    access: &'a Access<'a>,
    rewind: Rewind<'a>,
    changes: Vec<EntryChange>,
    steps: Vec<Step>,
    touches: Vec<Touch>,
    /// Parents first.
    arrivals: Vec<Arrival>,
    is_forced: bool,
    pub restoration: Restoration,
}

/// The changes of `call`, held against the log. If that part of the log is archived, the note's digests stand alone.
fn changes_of(store: &Store, call: &KeptCall) -> Outcome<Vec<EntryChange>> {
    let damaged = |what: &str| {
        let message = format!(
            "Call {} cannot be undone: {what}. The operator can run `fsgate audit verify`.",
            call.id()
        );
        Code::Io.because("undo_damaged", message)
    };
    let noted = store
        .read(&note_name(&call.header), usize::MAX)
        .at("the undo store")?
        .unwrap_or_default();
    let position = noted
        .intent
        .ok_or_else(|| damaged("its note in the undo store is incomplete"))?;
    let unlike = || damaged("its note in the undo store differs from the audit log");
    let logged = changes_at(&position, call.id()).map_err(|error| match error.kind() {
        io::ErrorKind::InvalidData => unlike(),
        _ => damaged(&format!("the audit log cannot be read ({error})")),
    })?;
    // An append's offset is known only afterwards.
    let info = |change: crate::audit::Change| {
        (
            change.path,
            change.before,
            change.after,
            change.appended.map(|added| added.sha256),
        )
    };
    let is_alike = |logged: Vec<_>| {
        logged
            .into_iter()
            .map(info)
            .eq(noted.changes.iter().map(EntryChange::for_the_log).map(info))
    };
    if logged.is_none_or(is_alike) {
        Ok(noted.changes)
    } else {
        Err(unlike())
    }
}

impl<'a> Restore<'a> {
    pub(super) fn plan(access: &'a Access<'a>, store: &'a Store, undo: &Undo) -> Outcome<Self> {
        let mut rewind = Rewind::new(access, store);
        for call in undo.calls.iter().rev() {
            let changes = changes_of(store, call)?;
            // Before any look at them, since what is found there shows in the answer.
            access
                .authorizer
                .authorize(|checks| {
                    changes
                        .iter()
                        .try_for_each(|change| access.require_known(checks, change))
                })
                .map(drop)?;
            rewind
                .undo(&call.header, &changes)
                .at(format!("the files of call {}", call.id()))?;
        }
        rewind.compare_alike_files().at("the files to restore")?;
        leave_alone(access, &mut rewind, undo).at("the files to restore")?;
        rewind.settle_folders().at("the folders to restore")?;
        let (changes, steps, touches, arrivals, restoration) = Default::default();
        let mut restore = Self {
            access,
            rewind,
            changes,
            steps,
            touches,
            arrivals,
            is_forced: undo.force,
            restoration,
        };
        for (path, place) in std::mem::take(&mut restore.rewind.places) {
            restore.add(&path, place, undo).at(path.display())?;
        }
        restore.pair_moves();
        restore.touches.reverse();
        Ok(restore)
    }

    fn add(&mut self, path: &Path, place: Place, undo: &Undo) -> io::Result<()> {
        if let Some(reason) = place.obstacle {
            let stands = match reason {
                Reason::HoldsOthers | Reason::GitObject => false,
                Reason::NotKept | Reason::AppendStays => !undo.force && !place.is_forced,
                Reason::Changed => !place.is_forced,
                Reason::InUse | Reason::InTheWay => true,
            };
            let list = if stands {
                &mut self.restoration.conflicts
            } else {
                &mut self.restoration.left
            };
            list.push(Obstacle {
                path: path.to_string_lossy().into(),
                reason,
            });
        }
        let first = self.changes.len();
        let is_swapped = place.is_swapped();
        let diff = if undo.with_diffs && is_swapped {
            self.diff(path, &place)?
        } else {
            None
        };
        let Place {
            found,
            wanted,
            is_forced,
            ..
        } = place;
        let [before, after] = [&found, &wanted].map(|held| held.as_ref().map(|held| held.version.clone()));
        if is_swapped {
            if !self.steps.last().is_some_and(|step| path.starts_with(&step.path)) {
                let operation = match (&before, &after) {
                    (None, _) => Operation::Create,
                    (_, None) => Operation::Remove,
                    _ => Operation::Replace,
                };
                self.steps.push(Step {
                    path: path.into(),
                    operation,
                });
            }
            let is_rewritten = form(&found) == form(&wanted);
            if before.is_some() && after.is_some() && !is_rewritten {
                self.changes.extend([
                    EntryChange::new(path, before, None),
                    EntryChange::new(path, None, after),
                ]);
            } else {
                self.changes.push(EntryChange::new(path, before, after));
            }
            if let Some(mut held) = wanted {
                // With its old time, a build would take its output from the newer contents for current.
                if is_rewritten
                    && held.version.sha256 != found.and_then(|found| found.version.sha256).or(Some(String::new()))
                {
                    held.version.attributes.modified = Attributes::now();
                }
                let change = self.changes.len() - 1;
                let step = self.steps.len() - 1;
                self.arrivals.push(Arrival {
                    path: path.into(),
                    held,
                    change,
                    step,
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
            path: path.to_string_lossy().into(),
            kind: change.kind(),
            forced: is_forced,
            diff: diff.clone().filter(|_| change.kind() == crate::policy::Kind::File),
        });
        self.restoration.changes.extend(restored);
        Ok(())
    }

    /// A file that goes from one path and comes back at another needs neither a copy nor keeping.
    fn pair_moves(&mut self) {
        let going = self
            .changes
            .iter()
            .enumerate()
            .filter_map(|(index, change)| Some((change.path.clone(), (index, change.before.clone()?))));
        let mut going: HashMap<PathBuf, (usize, Version)> = going.collect();
        for arrival in self
            .arrivals
            .iter_mut()
            .filter(|arrival| matches!(arrival.held.version.form, Form::File | Form::Special))
        {
            let Held {
                version,
                source: Source::InRoot(source),
            } = &arrival.held
            else {
                continue;
            };
            let is_whole = |(_, old): &(usize, Version)| {
                old.size == version.size && !old.attributes.has_other_rights(&version.attributes)
            };
            arrival.moved_from = going.remove(source).filter(is_whole).map(|(index, _)| index);
            if let Some(change) = arrival.moved_from.and_then(|index| self.changes.get_mut(index)) {
                change.moved_to = Some(arrival.change);
            }
        }
    }

    fn diff(&mut self, path: &Path, place: &Place) -> io::Result<Option<String>> {
        let mut text_of = |held: &Option<Held>| {
            let Some(Held { version, source }) = held.as_ref().filter(|held| held.version.form == Form::File) else {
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
        let (Some(now), Some(then)) = (text_of(&place.found)?, text_of(&place.wanted)?) else {
            return Ok(None);
        };
        let name = path.to_string_lossy();
        let mut differ = similar::TextDiff::configure();
        let diff = differ
            .timeout(std::time::Duration::from_secs(1))
            .diff_lines(&now, &then);
        Ok(Some(diff.unified_diff().header(&name, &name).to_string()).filter(|text| !text.is_empty()))
    }

    /// Also names the files that a commit would find in use.
    pub(super) fn foresee(mut self) -> Outcome<Restoration> {
        let mut bystanders = Bystanders::default();
        for EntryChange { path, before, .. } in &self.changes {
            let Some(old) = before.as_ref().filter(|old| old.form == Form::File) else {
                continue;
            };
            let file = self.rewind.open(&Source::InRoot(path.clone())).at(path.display())?;
            if bystanders
                .require_no_writer(file.as_ref(), old.identity, path, false)
                .is_err()
            {
                self.restoration.conflicts.push(Obstacle {
                    path: path.to_string_lossy().into(),
                    reason: Reason::InUse,
                });
            }
        }
        Ok(self.restoration)
    }

    pub(super) fn commit(mut self) -> Outcome<Restoration> {
        if self.changes.is_empty() {
            return Ok(self.restoration);
        }
        let (keeping, proof) = self.access.authorizer.authorize(|checks| {
            for change in &self.changes {
                checks.change(&[Action::List, change.action()], &change.path, change.kind())?;
            }
            for Arrival { path, held, .. } in &self.arrivals {
                if let Source::InRoot(source) = &held.source
                    && source != path
                    && held.version.form == Form::File
                {
                    checks.change(&[Action::List, Action::Read], source, held.version.kind())?;
                }
            }
            let keeping = self.access.decide_keeping(checks, self.changes.clone())?;
            checks
                .as_previewed(|| Ok(self.changes.iter().map(preview).collect()))
                .map(|()| keeping)
        })?;
        if keeping.may_lose && self.is_forced {
            let message = "The undo store has no room to keep the versions that this would replace. Free some space.";
            return Err(Code::Io.because("disk_full", message));
        }
        let set = ChangeSet {
            touches: self.touches,
            is_undo: true,
            ..ChangeSet::new(keeping, self.steps)
        };
        self.access.commit(&proof, set, |staging| {
            rebuild(staging, &mut self.rewind, &self.arrivals)
        })?;
        Ok(self.restoration)
    }
}

/// Takes out what was not asked for, cannot be restored or must stay. Then only real obstacles are left.
fn leave_alone(access: &Access, rewind: &mut Rewind, undo: &Undo) -> io::Result<()> {
    let moving_back = rewind
        .places
        .iter()
        .filter_map(|(home, place)| match &place.wanted.as_ref()?.source {
            Source::InRoot(now) if now != home => Some((now.clone(), home.clone())),
            _ => None,
        });
    let (moving_back, mut caches): (HashMap<PathBuf, PathBuf>, _) = (moving_back.collect(), Caches::new(access));
    let is_asked = |path: &Path| undo.paths.is_empty() || undo.paths.iter().any(|asked| path.starts_with(asked));
    // A moved file leaves its new place only for its old one.
    let homes = moving_back
        .iter()
        .filter(|(now, _)| is_asked(now))
        .map(|(_, home)| home);
    let needed: HashSet<&Path> = undo
        .paths
        .iter()
        .chain(homes.clone())
        .flat_map(|path| path.ancestors())
        .collect();
    let homes: HashSet<&PathBuf> = homes.collect();
    for (path, place) in &mut rewind.places {
        if !(is_asked(path) || homes.contains(path) || (place.found.is_none() && needed.contains(&**path))) {
            place.leave(None);
        } else if place.obstacle == Some(Reason::AppendStays) && (place.is_swapped() || place.is_as_found()) {
            place.leave(place.obstacle);
        } else if !place.is_swapped() && !place.is_touched() {
            place.obstacle = None;
        } else if place.wanted.is_none() && git_index::is_object(path) && !moving_back.contains_key(path) {
            place.leave(Some(Reason::GitObject));
        } else if let Some(Held {
            source: Source::Lost { is_cache },
            ..
        }) = place.wanted
        {
            place.leave(Some(Reason::NotKept));
            place.is_forced = is_cache;
        } else if matches!(&place.wanted, Some(Held { version, source: Source::Empty }) if version.form == Form::Special)
        {
            place.leave(None);
        } else if undo.force {
            place.is_forced = place.obstacle.take().is_some();
        } else if place.obstacle == Some(Reason::Changed)
            && !moving_back.contains_key(path)
            && caches.around(path)?.is_some()
        {
            // A cache can be made again, and holds nothing up.
            place.leave(place.obstacle);
            place.is_forced = true;
        }
    }
    Ok(())
}

fn preview(change: &EntryChange) -> Preview {
    let mut preview = Preview::without_contents(change.action(), &change.path, change.kind());
    if let Some(after) = &change.after {
        preview.text = after.target.as_ref().map(|target| target.0.to_string_lossy().into());
        preview.mode = (after.form != Form::Link).then_some(after.attributes.mode);
        preview.size = (after.form == Form::File).then_some(after.size);
        preview.sha256 = after.sha256.clone();
    }
    preview
}

impl Access<'_> {
    fn require_known(&self, checks: &Checks, change: &EntryChange) -> Outcome<()> {
        let shown = change.path.to_string_lossy();
        if self.workspace.roots.outermost(&change.path).is_none() {
            return Err(self.workspace.roots.escape(&shown));
        }
        checks.folders_above(&change.path, &shown)?;
        checks.change(&[Action::List], &change.path, change.kind())
    }
}
