//! Works out, from the notes of some calls, what each path held before them. It changes nothing.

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
use crate::workspace::commit::{Bystanders, EntryChange, Form, Header, Version, Writing};
use crate::workspace::opener::Opener;
use crate::workspace::{Access, Attributes, git_index};

/// An entry, and where its bytes are.
#[derive(Clone)]
pub(super) struct Held {
    pub version: Version,
    pub source: Source,
}

#[derive(Clone, PartialEq)]
pub(super) enum Source {
    /// The file that is at this path now, or the start of it.
    InRoot(PathBuf),
    Kept(String),
    /// It has no bytes.
    Empty,
    Lost {
        is_cache: bool,
    },
}

#[derive(Default)]
pub(super) struct Place {
    pub found: Option<Held>,
    pub wanted: Option<Held>,
    pub obstacle: Option<Reason>,
    /// It goes ahead in spite of an obstacle.
    pub is_forced: bool,
}

pub(super) struct Rewind<'a> {
    access: &'a Access<'a>,
    store: &'a Store,
    opener: Opener,
    bystanders: Bystanders,
    /// Each path of the calls, and each folder above one.
    pub places: BTreeMap<PathBuf, Place>,
}

pub(super) fn form(held: &Option<Held>) -> Option<Form> {
    held.as_ref().map(|held| held.version.form)
}

impl Place {
    /// Whether the entry itself is to be created, removed or replaced.
    pub(super) fn is_swapped(&self) -> bool {
        let (Some(Held { version: found, source }), Some(wanted)) = (&self.found, &self.wanted) else {
            return self.found.is_some() || self.wanted.is_some();
        };
        let has_same_bytes = (wanted.source == *source && wanted.version.size == found.size)
            || (wanted.version.sha256.is_some() && wanted.version.sha256 == found.sha256);
        found.form != wanted.version.form
            || match found.form {
                Form::File => {
                    !has_same_bytes
                        || found.extended != wanted.version.extended
                        || found.attributes.has_other_rights(&wanted.version.attributes)
                }
                Form::Link => found.target != wanted.version.target,
                Form::Folder | Form::Special => false,
            }
    }

    /// Whether a folder that stays is to get another mode or owner.
    pub(super) fn is_touched(&self) -> bool {
        let both = self.found.as_ref().zip(self.wanted.as_ref());
        both.is_some_and(|(found, wanted)| found.version.attributes.has_other_rights(&wanted.version.attributes))
    }

    /// Whether no earlier version has been found for it.
    pub(super) fn is_as_found(&self) -> bool {
        self.found.as_ref().map(|found| &found.source) == self.wanted.as_ref().map(|wanted| &wanted.source)
    }

    pub(super) fn leave(&mut self, why: Option<Reason>) {
        self.wanted = self.found.clone();
        self.obstacle = why;
        self.is_forced = false;
    }
}

impl<'a> Rewind<'a> {
    pub(super) fn new(access: &'a Access<'a>, store: &'a Store) -> Self {
        let (bystanders, places) = Default::default();
        Self {
            access,
            store,
            opener: access.opener(),
            bystanders,
            places,
        }
    }

    fn place(&mut self, path: &Path) -> io::Result<&mut Place> {
        if !self.places.contains_key(path) {
            let version = match path
                .parent()
                .filter(|parent| self.access.workspace.roots.outermost(parent).is_some())
            {
                None => Some(Version::of(&self.opener.folder(path)?.dir.dir_metadata()?)),
                Some(parent) if form(&self.place(parent)?.found) == Some(Form::Folder) => {
                    Version::read(&self.opener.entry_handle(path)?)?
                }
                Some(_) => None,
            };
            let found = version.map(|version| Held {
                version,
                source: Source::InRoot(path.into()),
            });
            self.places.insert(
                path.into(),
                Place {
                    wanted: found.clone(),
                    found,
                    ..Place::default()
                },
            );
        }
        Ok(self.places.entry(path.into()).or_default())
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
        self.open(index)?.map_or(Ok(None), git_index::staged_digest)
    }

    /// Whether `held` is the entry that a call left. It learns its digest on the way.
    fn matches(&mut self, held: &mut Option<Held>, left: Option<&Version>) -> io::Result<bool> {
        let (Some(Held { version, source }), Some(left)) = (held.as_mut(), left) else {
            return Ok(held.is_none() && left.is_none());
        };
        if version.form != Form::File || left.form != Form::File {
            return Ok(version.form == left.form && version.target == left.target);
        }
        if left.staged.is_some()
            && version.attributes.mode == left.attributes.mode
            && self.staged(source)? == left.staged
        {
            return Ok(true);
        }
        if version.size == left.size && version.sha256.is_none() && left.sha256.is_some() {
            version.sha256 = self.digest(source, 0, version.size)?;
        }
        let has_same_bytes = match (&version.sha256, &left.sha256) {
            (Some(one), Some(other)) => one == other,
            _ => version.attributes.modified == left.attributes.modified,
        };
        Ok(version.size == left.size && version.attributes.mode == left.attributes.mode && has_same_bytes)
    }

    /// Goes back over one call. The latest must come first.
    pub(super) fn undo(&mut self, header: &Header, changes: &[EntryChange]) -> io::Result<()> {
        let mut moved = HashMap::new();
        for (index, arrival) in changes
            .iter()
            .enumerate()
            .filter_map(|(index, change)| Some((index, changes.get(change.moved_to?)?)))
        {
            let mut held = self.place(&arrival.path)?.wanted.take();
            // If it was changed since, that version goes back, or it would be in neither place.
            let is_changed = !self.matches(&mut held, arrival.after.as_ref())?;
            let is_same_kind = |held: &&Held| {
                arrival
                    .after
                    .as_ref()
                    .is_some_and(|after| after.form == held.version.form)
            };
            let changed = |held: &Held| (is_changed && held.version.form != Form::Folder).then(|| held.version.clone());
            moved.extend(
                held.as_ref()
                    .filter(is_same_kind)
                    .map(|held| (index, (held.source.clone(), changed(held)))),
            );
            self.place(&arrival.path)?.wanted = held;
        }
        for (index, change) in changes.iter().enumerate().rev() {
            self.access.control.step()?;
            let mut place = std::mem::take(self.place(&change.path)?);
            match &change.appended {
                Some(appended) => self.undo_append(&mut place, appended)?,
                None => {
                    let name = file_name(header, index);
                    let (source, changed) = moved.remove(&index).unzip();
                    let source = match source {
                        Some(source) => source,
                        None if change.is_kept && unless_evicted(self.store.files.metadata(&name))?.is_some() => {
                            Source::Kept(name)
                        }
                        None if change
                            .before
                            .as_ref()
                            .is_some_and(|old| old.form != Form::File || old.size == 0) =>
                        {
                            Source::Empty
                        }
                        None => Source::Lost {
                            is_cache: change.cache.is_some(),
                        },
                    };
                    self.undo_change(&mut place, change, source)?;
                    if let Some((changed, wanted)) = changed.flatten().zip(place.wanted.as_mut()) {
                        wanted.version = changed;
                    }
                }
            }
            self.places.insert(change.path.clone(), place);
        }
        Ok(())
    }

    fn undo_change(&mut self, place: &mut Place, change: &EntryChange, source: Source) -> io::Result<()> {
        let before = change.before.as_ref();
        let after = change.after.as_ref();
        let is_as_left = self.matches(&mut place.wanted, after)?;
        // A call that only refreshed git's index has no claim on what someone has staged since.
        if !is_as_left
            && after.is_some_and(|after| after.staged.is_some())
            && self.staged(&source)? == after.and_then(|after| after.staged.clone())
        {
            return Ok(());
        }
        if let (Some(Held { version, source: own }), Some(found)) = (&place.wanted, &mut place.found)
            && (own, version.size) == (&found.source, found.version.size)
        {
            found.version.sha256.clone_from(&version.sha256);
        }
        // The later calls may have been undone already, and this one too.
        if self.matches(&mut place.found, after)? {
            place.obstacle = None;
        } else if !is_as_left {
            place.obstacle = Some(Reason::Changed);
        }
        self.matches(&mut place.found, before)?;
        let is_folder = |version: &&Version| version.form == Form::Folder;
        match (before.filter(is_folder), after.filter(is_folder), &mut place.wanted) {
            (Some(before), Some(after), Some(Held { version, .. })) if version.form == Form::Folder => {
                if before.attributes.has_other_rights(&after.attributes) {
                    if version.attributes.has_other_rights(&after.attributes) {
                        place.obstacle = Some(Reason::Changed);
                    }
                    version.attributes = before.attributes;
                }
            }
            // Someone has made the folder again, and it can take what comes back.
            (Some(_), None, Some(Held { version, .. })) if version.form == Form::Folder => place.obstacle = None,
            _ => {
                place.wanted = before.map(|before| Held {
                    version: before.clone(),
                    source,
                })
            }
        }
        Ok(())
    }

    fn undo_append(&mut self, place: &mut Place, Appended { offset, length, sha256 }: &Appended) -> io::Result<()> {
        let Some(Held { version, source }) = place.wanted.as_mut().filter(|held| held.version.form == Form::File)
        else {
            place.obstacle = Some(Reason::Changed);
            return Ok(());
        };
        // It has been cut off already, and any later one with it.
        if version.size == *offset {
            place.obstacle.take_if(|reason| *reason == Reason::AppendStays);
            return Ok(());
        }
        let is_tail = offset.checked_add(*length) == Some(version.size)
            && (matches!(source, Source::Lost { .. })
                || self.digest(source, *offset, *length)?.as_ref() == Some(sha256));
        let file = self.open(source)?.filter(|_| matches!(source, Source::InRoot(_)));
        if is_tail && file.is_none_or(|file| self.bystanders.writing(Some(&file), version.identity) == Writing::Nobody)
        {
            version.size = *offset;
            version.sha256 = None;
        } else {
            place.obstacle = Some(Reason::AppendStays);
        }
        Ok(())
    }

    /// Learns what tells a file from an earlier version of the same size: its digest, and its extended attributes.
    pub(super) fn compare_alike_files(&mut self) -> io::Result<()> {
        let mut places = std::mem::take(&mut self.places);
        for place in places.values_mut().filter(|place| !place.is_as_found()) {
            let Place {
                found: Some(found),
                wanted: Some(wanted),
                ..
            } = place
            else {
                continue;
            };
            if [found.version.form, wanted.version.form] != [Form::File; 2] || found.version.size != wanted.version.size
            {
                continue;
            }
            let mut extended = Vec::new();
            for Held { version, source } in [&mut *found, &mut *wanted] {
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
                found.version.extended = now;
                wanted.version.extended = then;
            }
        }
        self.places = places;
        Ok(())
    }

    /// Makes the wanted entries a tree: a folder that holds anything stays, and what comes back gets its folders.
    pub(super) fn settle_folders(&mut self) -> io::Result<()> {
        let paths: Vec<PathBuf> = self.places.keys().rev().cloned().collect();
        for path in paths {
            let mut place = std::mem::take(self.place(&path)?);
            if form(&place.found) == Some(Form::Folder)
                && form(&place.wanted) != Some(Form::Folder)
                && self.holds_others(&path)?
            {
                place.leave(Some(if place.wanted.is_none() {
                    Reason::HoldsOthers
                } else {
                    Reason::InTheWay
                }));
            }
            let owner = place
                .wanted
                .as_ref()
                .filter(|_| place.is_swapped())
                .map(|held| held.version.attributes.owner);
            if let Some((owner, parent)) = owner.zip(path.parent().and_then(|parent| self.places.get_mut(parent))) {
                match (form(&parent.wanted), form(&parent.found)) {
                    (Some(Form::Folder), _) | (None, Some(Form::Folder)) => {}
                    (None, _) => {
                        let attributes = Attributes {
                            mode: 0o755,
                            owner,
                            modified: Attributes::now(),
                        };
                        parent.wanted = Some(Held {
                            version: Version::folder(attributes),
                            source: Source::Empty,
                        });
                    }
                    (Some(_), _) => parent.leave(Some(Reason::InTheWay)),
                }
            }
            self.places.insert(path, place);
        }
        Ok(())
    }

    fn holds_others(&mut self, path: &Path) -> io::Result<bool> {
        for entry in self.opener.folder(path)?.entries()? {
            let (name, _) = entry?;
            if !is_staging(&name) && !self.places.contains_key(&path.join(name)) {
                return Ok(true);
            }
        }
        let mut below = self
            .places
            .range(path.to_owned()..)
            .skip(1)
            .take_while(|(other, _)| other.starts_with(path));
        Ok(below.any(|(_, place)| place.wanted.is_some()))
    }
}
