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
use crate::workspace::handle::{EntryHandle, Folder, identity};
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
    /// The job knows only an earlier version, so what it writes there may lack another's edit.
    pub is_unread: bool,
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

    /// Removes the copy from the upper layer, unless the job has changed it.
    fn take_out(&self, upper: &EntryHandle) -> io::Result<()> {
        match upper.metadata()? {
            None if self.copy.is_some() && self.real.is_some() => {
                platform::make_whiteout(&upper.folder.dir, &upper.name)
            }
            Some(left) if left.is_dir() && self.is_untouched(Some(&left)) => {
                let (folder, _) = upper.open_folder()?;
                let _ = while_writable(&folder, || platform::make_transparent(&folder.dir));
                remove_if_idle(upper, self.copy.as_ref().map(Attributes::of))
            }
            Some(left) if self.is_untouched(Some(&left)) => upper.folder.dir.remove_file(&upper.name),
            _ => Ok(()),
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

    /// Whether the job has made a folder above `path` anew. Nothing of the real tree shows through that.
    pub(super) fn is_replaced_by_job(&self, mounted: &Mounted, path: &Path) -> io::Result<bool> {
        for folder in path.ancestors().skip(1) {
            if let Some(upper) = mounted.in_upper(folder)?
                && let Some((opened, metadata)) = if_it_opens(upper.open_folder())?
                && platform::is_opaque(&opened.dir)?
                && !self
                    .get(folder)
                    .is_some_and(|shown| shown.is_untouched(Some(&metadata)))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Leaves only the job's own work in the upper layer.
    pub(super) fn withdraw(&mut self, mounted: &Mounted, at_start: &Snapshot) -> io::Result<()> {
        for (path, shown) in &mut self.0 {
            shown.is_unread = mounted.opens.unread.contains(path);
        }
        for (path, shown) in self.0.iter().rev() {
            let Some(upper) = mounted.in_upper(path)? else { continue };
            // There, a copy that went would count as deleted.
            if self.is_replaced_by_job(mounted, path)? {
                continue;
            }
            while_writable(&upper.folder, || shown.take_out(&upper))?;
            // The overlay copied these up to hold it.
            for folder in path.ancestors().skip(1).filter(|folder| self.get(folder).is_none()) {
                if let Some(upper) = mounted.in_upper(folder)? {
                    let given = at_start.folder(folder).map(|listed| listed.attributes);
                    while_writable(&upper.folder, || remove_if_idle(&upper, given))?;
                }
            }
        }
        Ok(())
    }
}

/// A folder of the upper layer has the mode of the one that it stands for, which may be read-only.
fn while_writable(folder: &Folder, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let before = folder.dir.dir_metadata()?;
    let is_opened_up = platform::open_up(&folder.dir, ".".as_ref(), &before)?;
    let changed = change();
    if is_opened_up {
        platform::folder_as_file(&folder.dir)?.set_permissions(before.permissions())?;
    }
    changed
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
