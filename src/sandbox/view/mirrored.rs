//! What the gateway itself put in a job's upper layer, to show it others' changes. None of it is the job's work, so it is
//! taken out again before the commit.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::mounted::Mounted;
use super::snapshot::Snapshot;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::Attributes;
use crate::workspace::handle::{EntryHandle, identity};
use crate::workspace::secrecy::Stamp;

#[derive(Default)]
pub(super) struct Mirrored(BTreeMap<PathBuf, Shown>);

/// What the job was last shown at a path. Both are `None` if it was shown that nothing is there. A folder that was
/// prepared for git's objects has only a copy, until the real one comes.
#[derive(Default)]
pub(super) struct Shown {
    pub real: Option<Metadata>,
    /// The copy of it in the upper layer.
    pub copy: Option<Metadata>,
}

impl Shown {
    /// Whether `current` is still the entry of the real tree that was shown.
    pub(super) fn is_current(&self, current: Option<&Metadata>) -> bool {
        match (&self.real, current) {
            (Some(shown), Some(current)) if shown.is_dir() => identity(shown) == identity(current),
            (shown, current) => shown.as_ref().map(Stamp::of) == current.map(Stamp::of),
        }
    }

    /// Whether `upper` is still what the gateway put there.
    pub(super) fn is_untouched(&self, upper: Option<&Metadata>) -> bool {
        match (&self.copy, upper) {
            (Some(copy), Some(upper)) if copy.is_dir() => upper.is_dir() && identity(copy) == identity(upper),
            (Some(copy), Some(upper)) => {
                identity(copy) == identity(upper)
                    && copy.len() == upper.len()
                    && Attributes::of(copy) == Attributes::of(upper)
            }
            (Some(_), None) => false,
            (None, upper) => upper.is_none_or(platform::is_whiteout),
        }
    }
}

impl Mirrored {
    pub(super) fn get(&self, path: &Path) -> Option<&Shown> {
        self.0.get(path)
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    /// Those at `top` and below, parents first.
    pub(super) fn paths_in(&self, top: &Path) -> Vec<PathBuf> {
        let later = self.0.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
        let paths = later.map(|(path, _)| path).take_while(|path| path.starts_with(top));
        paths.cloned().collect()
    }

    pub(super) fn insert(&mut self, path: &Path, shown: Shown) {
        self.0.insert(path.into(), shown);
    }

    pub(super) fn forget(&mut self, top: &Path) {
        for path in self.paths_in(top) {
            self.0.remove(&path);
        }
    }

    /// Whether `path` lies in a folder that is a copy, through which nothing of the real tree shows.
    pub(super) fn is_in_copy(&self, path: &Path) -> bool {
        let folder = path.parent().and_then(|folder| self.get(folder));
        folder.is_some_and(|folder| folder.copy.is_some())
    }

    /// Leaves only the job's own work in the upper layer.
    pub(super) fn withdraw(&self, mounted: &Mounted, at_start: &Snapshot) -> io::Result<()> {
        for (path, shown) in self.0.iter().rev() {
            let Some(upper) = mounted.in_upper(path)? else { continue };
            match upper.metadata()? {
                None if shown.copy.is_some() && shown.real.is_some() => {
                    platform::make_whiteout(&upper.folder.dir, &upper.name)?
                }
                Some(left) if left.is_dir() && shown.is_untouched(Some(&left)) => {
                    let _ = platform::make_transparent(&upper.open_folder()?.0.dir);
                    remove_if_idle(&upper, shown.copy.as_ref().map(Attributes::of))?;
                }
                Some(left) if shown.is_untouched(Some(&left)) => upper.folder.dir.remove_file(&upper.name)?,
                _ => {}
            }
            // The overlay copied these up to hold it.
            for folder in path.ancestors().skip(1).filter(|folder| self.get(folder).is_none()) {
                if let Some(upper) = mounted.in_upper(folder)? {
                    remove_if_idle(&upper, at_start.folder(folder).map(|listed| listed.attributes))?;
                }
            }
        }
        Ok(())
    }
}

/// Removes a folder that is empty, hides nothing, and has the rights that it was `given`.
fn remove_if_idle(upper: &EntryHandle, given: Option<Attributes>) -> io::Result<()> {
    if let Some((folder, metadata)) = if_it_opens(upper.open_folder())?
        && given.is_some_and(|given| !given.has_other_rights(&Attributes::of(&metadata)))
        && !platform::is_opaque(&folder.dir)?
    {
        let _ = upper.folder.dir.remove_dir(&upper.name);
    }
    Ok(())
}
