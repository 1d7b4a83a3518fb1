//! Builds what an undo brings back under its staging names, and holds each file to its digest.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::rewind::{Held, Rewind};
use crate::base::digest::pour;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::platform;
use crate::workspace::commit::{Form, Staging, Version};
use crate::workspace::handle::EntryHandle;

/// An entry that comes back, with the indexes of its change and its step.
pub(super) struct Arrival {
    pub path: PathBuf,
    pub held: Held,
    pub change: usize,
    pub step: usize,
    /// The change that takes the same file from another path.
    pub moved_from: Option<usize>,
}

/// `arrivals` has parents first.
pub(super) fn rebuild(staging: &mut Staging, rewind: &mut Rewind, arrivals: &[Arrival]) -> Outcome<()> {
    let mut builder = Builder {
        rewind,
        linked: HashMap::new(),
    };
    for arrival in arrivals {
        builder.build(staging, arrival).at(arrival.path.display())?;
    }
    // Last and deepest first, as a folder's mode may shut it and filling it changes its time.
    let mut folders = arrivals
        .iter()
        .rev()
        .filter(|arrival| arrival.held.version.form == Form::Folder);
    folders.try_for_each(|folder| finish_folder(staging, folder).at(folder.path.display()))
}

struct Builder<'r, 'a> {
    rewind: &'r mut Rewind<'a>,
    /// For each file that had several names, where its first copy is staged.
    linked: HashMap<((u64, u64), String), PathBuf>,
}

impl Builder<'_, '_> {
    fn build(&mut self, staging: &mut Staging, arrival: &Arrival) -> io::Result<()> {
        staging.access.control.step()?;
        let to = staging.entry_handle(arrival.step, &arrival.path)?;
        let version = &arrival.held.version;
        if version.form == Form::Folder {
            return platform::create_private_folder(&to.folder.dir, &to.name);
        } else if let Some(target) = &version.target {
            platform::create_link(&target.0, version.attributes.owner, &to.folder.dir, &to.name)?;
        } else if !arrival
            .moved_from
            .map_or(Ok(false), |from| staging.link_moved(from, &to))?
            && !self.link(staging, version, &to)
        {
            return self.copy(staging, arrival, &to);
        }
        staging.built(arrival.change, &to, version.sha256.clone())
    }

    fn link(&mut self, staging: &Staging, version: &Version, to: &EntryHandle) -> bool {
        let Some(digest) = version.sha256.clone().filter(|_| version.hard_links > 1) else {
            return false;
        };
        let first = self
            .linked
            .entry((version.identity, digest))
            .or_insert_with(|| to.path.clone());
        let link = |first: EntryHandle| first.folder.dir.hard_link(&first.name, &to.folder.dir, &to.name);
        *first != to.path && staging.access.opener().entry_handle(first).and_then(link).is_ok()
    }

    fn copy(&mut self, staging: &mut Staging, arrival: &Arrival, to: &EntryHandle) -> io::Result<()> {
        let Held { version, source } = &arrival.held;
        let control = staging.access.control;
        let source = self.rewind.open(source)?;
        let (length, copy, digest) = Staging::write_file(to, platform::private_file(), |out| {
            source
                .as_ref()
                .map_or(Ok(0), |source| pour(control.reader(source).take(version.size), out))
        })?;
        if length != version.size || version.sha256.as_ref().is_some_and(|logged| *logged != digest) {
            return Err(damaged(&arrival.path).into());
        }
        source.map_or(Ok(()), |source| platform::carry_extended_attributes(&source, &copy))?;
        let replaced = staging
            .changes
            .get(arrival.change)
            .and_then(|change| change.before.as_ref());
        let is_alike =
            replaced.is_some_and(|old| old.hard_links == 1 && old.attributes.mode == version.attributes.mode);
        let is_others = platform::set_owner(&copy, version.attributes.owner).is_err() && is_alike;
        staging.finish(copy, &version.attributes)?;
        staging.built(arrival.change, to, Some(digest))?;
        if is_others {
            staging.rewrite_in_place(arrival.step, arrival.change);
        }
        Ok(())
    }
}

fn damaged(path: &Path) -> Failure {
    let message = format!(
        "Nothing was undone: what is kept of '{}' does not have the digest that the audit log names. \
         Restore the other paths with `fsgate undo --path`.",
        path.display()
    );
    Code::Io.because("undo_damaged", message)
}

fn finish_folder(staging: &mut Staging, arrival: &Arrival) -> io::Result<()> {
    let staged = staging.path(arrival.step, &arrival.path);
    let version = &arrival.held.version;
    let folder = platform::folder_as_file(&staging.opener.folder(&staged)?.dir)?;
    platform::set_user_attributes(&folder, &version.extended)?;
    let _ = platform::set_owner(&folder, version.attributes.owner);
    staging.finish(folder, &version.attributes)
}
