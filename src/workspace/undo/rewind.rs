//! Works out, from the journal files of some calls, what each path held before them. It changes nothing.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use cap_std::fs::File;

use super::Reason;
use super::store::{Store, file_name, unless_evicted};
use crate::audit::Appended;
use crate::authz::is_staging;
use crate::base::digest::sha256_of;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::commit::{EntryChange, Form, Header, OtherProcesses, Version, Writing};
use crate::workspace::handle::Folder;
use crate::workspace::opener::Opener;
use crate::workspace::{Access, Attributes, git_index};

/// An entry, and where its bytes are.
#[derive(Clone)]
pub(super) struct Snapshot {
    pub version: Version,
    pub source: Source,
}

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    /// The file that is at this path now, or the start of it.
    InRoot(PathBuf),
    /// The file with this name in the undo store.
    Kept(String),
    /// It has no bytes.
    Empty,
    /// The bytes were never kept, or were evicted.
    Lost { is_cache: bool },
}

/// An entry that a call moved.
struct MovedEntry {
    source: Source,
    /// Its present version, if it was changed after the move. That version moves back, or it would be in neither place.
    changed: Option<Version>,
}

/// What is at a path, and what the undo is to leave there.
#[derive(Default)]
pub(super) struct PathState {
    pub current: Option<Snapshot>,
    pub wanted: Option<Snapshot>,
    pub obstacle: Option<Reason>,
    /// `--force` overrode an obstacle, so the undo replaces someone else's version.
    pub is_forced: bool,
    /// The path is skipped because of its obstacle, but it lies in a cache, so the rest of the undo goes ahead.
    pub is_skipped_cache: bool,
}

pub(super) struct Rewind<'a> {
    access: &'a Access<'a>,
    store: &'a Store,
    opener: Opener,
    others: OtherProcesses,
    /// Where the second file of a split git index may lie.
    index_folders: Vec<Folder>,
    /// Each path of the calls, and each folder above one.
    pub paths: BTreeMap<PathBuf, PathState>,
}

pub(super) fn form(snapshot: &Option<Snapshot>) -> Option<Form> {
    snapshot.as_ref().map(|snapshot| snapshot.version.form)
}

impl PathState {
    /// Whether the entry itself is to be created, removed or replaced.
    pub(super) fn is_swapped(&self) -> bool {
        let (
            Some(Snapshot {
                version: current,
                source,
            }),
            Some(wanted),
        ) = (&self.current, &self.wanted)
        else {
            return self.current.is_some() || self.wanted.is_some();
        };
        let has_same_bytes = (wanted.source == *source && wanted.version.size == current.size)
            || (wanted.version.sha256.is_some() && wanted.version.sha256 == current.sha256);
        current.form != wanted.version.form
            || match current.form {
                Form::File => {
                    !has_same_bytes
                        || current.extended != wanted.version.extended
                        || current.attributes.has_other_rights(&wanted.version.attributes)
                }
                Form::Link => current.target != wanted.version.target,
                Form::Folder | Form::Special => false,
            }
    }

    /// Whether a folder that stays is to get another mode or owner.
    pub(super) fn is_touched(&self) -> bool {
        self.current
            .as_ref()
            .zip(self.wanted.as_ref())
            .is_some_and(|(current, wanted)| current.version.attributes.has_other_rights(&wanted.version.attributes))
    }

    /// Whether the wanted entry still has its bytes from the current one.
    pub(super) fn is_current(&self) -> bool {
        self.current.as_ref().map(|current| &current.source) == self.wanted.as_ref().map(|wanted| &wanted.source)
    }

    /// Leaves the path as it is.
    pub(super) fn skip(&mut self, why: Option<Reason>) {
        self.wanted = self.current.clone();
        self.obstacle = why;
        self.is_forced = false;
        self.is_skipped_cache = false;
    }
}

impl<'a> Rewind<'a> {
    pub(super) fn new(access: &'a Access<'a>, store: &'a Store) -> Self {
        Self {
            access,
            store,
            opener: access.opener(),
            others: OtherProcesses::default(),
            index_folders: Vec::new(),
            paths: BTreeMap::new(),
        }
    }

    fn state(&mut self, path: &Path) -> io::Result<&mut PathState> {
        if !self.paths.contains_key(path) {
            let version = match path
                .parent()
                .filter(|parent| self.access.workspace.roots.outermost(parent).is_some())
            {
                None => Some(Version::of(&self.opener.folder(path)?.dir.dir_metadata()?)),
                Some(parent) if form(&self.state(parent)?.current) == Some(Form::Folder) => {
                    let handle = self.opener.entry_handle(path)?;
                    self.index_folders
                        .extend(git_index::is_index(path).then(|| handle.folder.clone()));
                    Version::read(&handle)?
                }
                Some(_) => None,
            };
            let current = version.map(|version| Snapshot {
                version,
                source: Source::InRoot(path.into()),
            });
            self.paths.insert(
                path.into(),
                PathState {
                    wanted: current.clone(),
                    current,
                    ..PathState::default()
                },
            );
        }
        Ok(self.paths.entry(path.into()).or_default())
    }

    /// `None` if it has no bytes, or they are lost.
    pub(super) fn open(&mut self, source: &Source) -> io::Result<Option<File>> {
        match source {
            Source::InRoot(path) => if_it_opens(
                self.opener
                    .entry_handle(path)
                    .and_then(|handle| Ok(handle.open_file()?.0)),
            ),
            Source::Kept(name) => unless_evicted(self.store.files.metadata(name).and_then(|kept| {
                platform::open_up(&self.store.files, name.as_ref(), &kept)?;
                platform::open_entry(&self.store.files, name.as_ref())
            })),
            Source::Empty | Source::Lost { .. } => Ok(None),
        }
    }

    fn digest(&mut self, source: &Source, offset: u64, length: u64) -> io::Result<Option<String>> {
        let Some(mut file) = self.open(source)? else {
            return Ok(None);
        };
        file.seek(SeekFrom::Start(offset))?;
        sha256_of(self.access.control.reader(file).take(length)).map(Some)
    }

    fn staged(&mut self, index: &Source) -> io::Result<Option<String>> {
        let file = self.open(index)?;
        file.map_or(Ok(None), |file| git_index::staged_digest(file, &self.index_folders))
    }

    /// Whether `snapshot` is the entry that a call left behind. If this computes its digest, it stores that in it.
    fn matches(&mut self, snapshot: &mut Option<Snapshot>, expected: Option<&Version>) -> io::Result<bool> {
        let (Some(Snapshot { version, source }), Some(expected)) = (snapshot.as_mut(), expected) else {
            return Ok(snapshot.is_none() && expected.is_none());
        };
        if version.form != Form::File || expected.form != Form::File {
            return Ok(version.form == expected.form && version.target == expected.target);
        }
        if expected.staged.is_some()
            && version.attributes.mode == expected.attributes.mode
            && self.staged(source)? == expected.staged
        {
            return Ok(true);
        }
        if version.size == expected.size && version.sha256.is_none() && expected.sha256.is_some() {
            version.sha256 = self.digest(source, 0, version.size)?;
        }
        let has_same_bytes = match (&version.sha256, &expected.sha256) {
            (Some(one), Some(other)) => one == other,
            _ => version.attributes.modified == expected.attributes.modified,
        };
        Ok(version.size == expected.size && version.attributes.mode == expected.attributes.mode && has_same_bytes)
    }

    /// Goes back over the changes of one call. Calls must be given from the latest to the earliest.
    pub(super) fn undo(&mut self, header: &Header, changes: &[EntryChange]) -> io::Result<()> {
        // This is read first, since going back over a move's target forgets where the file is.
        let mut moved = HashMap::new();
        for (index, change) in changes.iter().enumerate() {
            if let Some(target) = change.moved_to.and_then(|target| changes.get(target)) {
                moved.extend(self.moved_entry(target)?.map(|entry| (index, entry)));
            }
        }
        for (index, change) in changes.iter().enumerate().rev() {
            self.access.control.step()?;
            let mut state = std::mem::take(self.state(&change.path)?);
            if let Some(appended) = &change.appended {
                self.undo_append(&mut state, appended)?;
            } else if let Some(MovedEntry { source, changed }) = moved.remove(&index) {
                self.undo_change(&mut state, change, source)?;
                if let Some((changed, wanted)) = changed.zip(state.wanted.as_mut()) {
                    wanted.version = changed;
                }
            } else {
                self.undo_change(&mut state, change, self.old_bytes(file_name(header, index), change)?)?;
            }
            self.paths.insert(change.path.clone(), state);
        }
        Ok(())
    }

    /// The entry at the `target` of a move, or `None` if no entry of that form is there any more.
    fn moved_entry(&mut self, target: &EntryChange) -> io::Result<Option<MovedEntry>> {
        let mut snapshot = self.state(&target.path)?.wanted.take();
        // A git index matches as long as it stages the same things, so its bytes may differ all the same.
        let is_changed = !self.matches(&mut snapshot, target.after.as_ref())?
            || target.after.as_ref().is_some_and(|after| after.staged.is_some());
        self.state(&target.path)?.wanted.clone_from(&snapshot);
        Ok(snapshot
            .filter(|now| {
                target
                    .after
                    .as_ref()
                    .is_some_and(|after| after.form == now.version.form)
            })
            .map(|Snapshot { version, source }| MovedEntry {
                source,
                changed: (is_changed && version.form != Form::Folder).then_some(version),
            }))
    }

    /// Where the bytes are that `change` displaced. `kept_name` is the name that they would have in the store.
    fn old_bytes(&self, kept_name: String, change: &EntryChange) -> io::Result<Source> {
        Ok(
            if change.is_kept && unless_evicted(self.store.files.metadata(&kept_name))?.is_some() {
                Source::Kept(kept_name)
            } else if change
                .before
                .as_ref()
                .is_some_and(|old| old.form != Form::File || old.size == 0)
            {
                Source::Empty
            } else {
                Source::Lost {
                    is_cache: change.cache.is_some(),
                }
            },
        )
    }

    fn undo_change(&mut self, state: &mut PathState, change: &EntryChange, source: Source) -> io::Result<()> {
        let before = change.before.as_ref();
        let after = change.after.as_ref();
        let is_unchanged = self.matches(&mut state.wanted, after)?;
        // If the call only refreshed git's index, what someone has staged since stays as it is.
        if !is_unchanged
            && after.is_some_and(|after| after.staged.is_some())
            && self.staged(&source)? == after.and_then(|after| after.staged.clone())
        {
            return Ok(());
        }
        if let (Some(Snapshot { version, source: own }), Some(current)) = (&state.wanted, &mut state.current)
            && (own, version.size) == (&current.source, current.version.size)
        {
            current.version.sha256.clone_from(&version.sha256);
        }
        // The later calls may have been undone already, and this one too.
        if self.matches(&mut state.current, after)? {
            state.obstacle = None;
        } else if !is_unchanged {
            state.obstacle = Some(Reason::Changed);
        }
        // This is called only to compute the digest, which `PathState::is_swapped` compares.
        self.matches(&mut state.current, before)?;
        let is_folder = |version: &&Version| version.form == Form::Folder;
        match (before.filter(is_folder), after.filter(is_folder), &mut state.wanted) {
            (Some(before), Some(after), Some(Snapshot { version, .. })) if version.form == Form::Folder => {
                if before.attributes.has_other_rights(&after.attributes) {
                    if version.attributes.has_other_rights(&after.attributes) {
                        state.obstacle = Some(Reason::Changed);
                    }
                    version.attributes = before.attributes;
                }
            }
            // Someone has made the folder again, and it can take what comes back.
            (Some(_), None, Some(Snapshot { version, .. })) if version.form == Form::Folder => state.obstacle = None,
            _ => {
                state.wanted = before.map(|before| Snapshot {
                    version: before.clone(),
                    source,
                })
            }
        }
        Ok(())
    }

    fn undo_append(&mut self, state: &mut PathState, Appended { offset, length, sha256 }: &Appended) -> io::Result<()> {
        let Some(Snapshot { version, source }) = state
            .wanted
            .as_mut()
            .filter(|snapshot| snapshot.version.form == Form::File)
        else {
            state.obstacle = Some(Reason::Changed);
            return Ok(());
        };
        // The file was truncated already, which also removed any later append.
        if version.size == *offset {
            state.obstacle.take_if(|reason| *reason == Reason::AppendStays);
            return Ok(());
        }
        let is_tail = offset.checked_add(*length) == Some(version.size)
            && (matches!(source, Source::Lost { .. })
                || self.digest(source, *offset, *length)?.as_ref() == Some(sha256));
        let file = self.open(source)?.filter(|_| matches!(source, Source::InRoot(_)));
        if is_tail && file.is_none_or(|file| self.others.writing(Some(&file), version.identity) == Writing::Nobody) {
            version.size = *offset;
            version.sha256 = None;
        } else {
            state.obstacle = Some(Reason::AppendStays);
        }
        Ok(())
    }

    /// Reads what tells a file from an earlier version of the same size: its digest and its extended attributes.
    pub(super) fn compare_same_size_files(&mut self) -> io::Result<()> {
        let mut paths = std::mem::take(&mut self.paths);
        for state in paths.values_mut().filter(|state| !state.is_current()) {
            let PathState {
                current: Some(current),
                wanted: Some(wanted),
                ..
            } = state
            else {
                continue;
            };
            if [current.version.form, wanted.version.form] != [Form::File; 2]
                || current.version.size != wanted.version.size
            {
                continue;
            }
            let mut extended = Vec::new();
            for Snapshot { version, source } in [&mut *current, &mut *wanted] {
                if version.sha256.is_none() {
                    version.sha256 = self.digest(source, 0, version.size)?;
                }
                extended.extend(
                    self.open(source)?
                        .map(|file| platform::user_attributes(&file))
                        .transpose()?,
                );
            }
            if let Ok([now, then]) = <[_; 2]>::try_from(extended) {
                current.version.extended = now;
                wanted.version.extended = then;
            }
        }
        self.paths = paths;
        Ok(())
    }

    /// Makes the wanted entries a tree: a folder that holds anything stays, and what comes back gets its folders.
    pub(super) fn fix_up_folders(&mut self) -> io::Result<()> {
        let paths: Vec<PathBuf> = self.paths.keys().rev().cloned().collect();
        for path in paths {
            let mut state = std::mem::take(self.state(&path)?);
            if form(&state.current) == Some(Form::Folder)
                && form(&state.wanted) != Some(Form::Folder)
                && self.holds_others(&path)?
            {
                state.skip(Some(if state.wanted.is_none() {
                    Reason::HoldsOthers
                } else {
                    Reason::InTheWay
                }));
            }
            let owner = state
                .wanted
                .as_ref()
                .filter(|_| state.is_swapped())
                .map(|snapshot| snapshot.version.attributes.owner);
            if let Some((owner, parent)) = owner.zip(path.parent().and_then(|parent| self.paths.get_mut(parent))) {
                match (form(&parent.wanted), form(&parent.current)) {
                    (Some(Form::Folder), _) | (None, Some(Form::Folder)) => {}
                    (None, _) => {
                        let attributes = Attributes {
                            mode: 0o755,
                            owner,
                            modified: Attributes::now(),
                        };
                        parent.wanted = Some(Snapshot {
                            version: Version::folder(attributes),
                            source: Source::Empty,
                        });
                    }
                    (Some(_), _) => parent.skip(Some(Reason::InTheWay)),
                }
            }
            self.paths.insert(path, state);
        }
        Ok(())
    }

    fn holds_others(&mut self, path: &Path) -> io::Result<bool> {
        for entry in self.opener.folder(path)?.entries()? {
            let (name, _) = entry?;
            if !is_staging(&name) && !self.paths.contains_key(&path.join(name)) {
                return Ok(true);
            }
        }
        Ok(self
            .paths
            .range(path.to_owned()..)
            .skip(1)
            .take_while(|(other, _)| other.starts_with(path))
            .any(|(_, state)| state.wanted.is_some()))
    }
}
