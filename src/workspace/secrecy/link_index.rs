//! Lists the files that have more than one name in the roots and among the gateway's own files.
//!
//! Folder listings give inode numbers for free, so only files whose numbers repeat are examined. The many files that
//! pnpm links to a store outside the roots take neither a system call nor memory.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use cap_fs_ext::MetadataExt;
use cap_std::fs::{FileType, Metadata};

use super::link_cache::{LIFETIME_FACTOR, LinkIndex, LinkedFiles};
use super::sweep::Sweep;
use crate::authz::is_staging;
use crate::base::failure::if_it_opens;
use crate::platform::{self, Dir};
use crate::trusted::host;
use crate::workspace::Access;
use crate::workspace::handle::{Folder, identity};

impl Access<'_> {
    /// Covers as many entries as one walk may, the top ones first.
    pub(super) fn index_links(&self) -> io::Result<LinkIndex> {
        let began = SystemTime::now();
        let began_at = Instant::now();
        let _in_place = self.keep_closed_files_in_place()?;
        let own_files = self.linked_own_files().linked;
        let (folders, mut inodes) = self.list_inodes()?;
        inodes.extend(own_files.iter().map(|(_, metadata)| (metadata.ino(), usize::MAX)));
        inodes.sort_unstable();
        let groups = inodes.chunk_by(|one, other| one.0 == other.0);
        let repeated = groups.filter(|group| group.len() > 1).flatten();
        let (repeated, holders): (HashSet<u64>, BTreeSet<usize>) = repeated.copied().unzip();
        drop(inodes);

        let mut names = HashMap::<_, Vec<Box<Path>>>::new();
        let mut add = |path: &Path, metadata: &Metadata| names.entry(identity(metadata)).or_default().push(path.into());
        for (path, metadata) in own_files {
            add(&path, &metadata);
        }
        let mut opener = self.opener();
        for path in holders.into_iter().filter_map(|number| folders.get(number)) {
            self.control.check()?;
            let Some(folder) = if_it_opens(opener.folder(path))? else {
                continue;
            };
            for (name, _, inode) in numbered_entries(&folder)? {
                if repeated.contains(&inode)
                    && let Some(metadata) = if_it_opens(folder.metadata_of(&name))?.flatten().filter(is_linked)
                {
                    add(&folder.path_of(&name), &metadata);
                }
            }
        }
        Ok(LinkIndex {
            began,
            began_at,
            expires: Instant::now() + began_at.elapsed() * LIFETIME_FACTOR,
            names,
        })
    }

    /// Each folder, and each file's inode with the index of its folder.
    fn list_inodes(&self) -> io::Result<(Vec<PathBuf>, Vec<InodeInFolder>)> {
        let mut sweep = Sweep::new(self.outermost_roots().map(Into::into));
        let mut opener = self.opener();
        let mut folders = Vec::new();
        let mut inodes = Vec::new();
        while folders.len() + inodes.len() < self.limits.walk_entries
            && let Some(folder) = sweep.next_folder(&mut opener, &self.workspace.boundary)?
        {
            self.control.check()?;
            for (name, is_folder, inode) in numbered_entries(&folder)? {
                if is_folder {
                    sweep.add(&folder, &name);
                } else {
                    inodes.push((inode, folders.len()));
                }
            }
            folders.push(folder.path);
        }
        Ok((folders, inodes))
    }

    /// Those with several names among the gateway's files and the files at the top of its folders: keys, tokens,
    /// policies and the log. Further down lie agents' caches, which a package manager may link to.
    pub(super) fn linked_own_files(&self) -> Searched {
        let mut linked = Vec::new();
        let mut count = 0;
        let mut add = |path: &Path, folder: &Dir, name: &OsStr| {
            count += 1;
            let metadata = folder.symlink_metadata(name).ok().filter(is_linked);
            linked.extend(metadata.map(|metadata| (path.join(name), metadata)));
        };
        for own in self.workspace.boundary.own_paths() {
            if let Ok(folder) = host::folder(own) {
                for entry in folder.entries().into_iter().flatten().flatten() {
                    add(own, &folder, &entry.file_name());
                }
            } else if let Some((parent, name)) = own.parent().zip(own.file_name())
                && let Ok(folder) = host::folder(parent)
            {
                add(parent, &folder, name);
            }
        }
        Searched { linked, count }
    }
}

/// The files with several names among `count` entries.
pub(super) struct Searched {
    pub linked: LinkedFiles,
    pub count: usize,
}

type InodeInFolder = (u64, usize);

pub(super) fn is_linked(metadata: &Metadata) -> bool {
    metadata.is_file() && metadata.nlink() > 1
}

/// The name of each entry, whether it is a folder, and its inode. A commit links a file that it moves to a staging name,
/// so those are left out.
fn numbered_entries(folder: &Folder) -> io::Result<impl Iterator<Item = (OsString, bool, u64)>> {
    let entries = if_it_opens(folder.dir.entries())?.into_iter().flatten().flatten();
    let numbered = entries.filter_map(|entry| {
        let inode = platform::listed_inode(&folder.dir, &entry).ok()?;
        let is_folder = match entry.file_type().ok()? {
            // Some disks leave the type out of their listings.
            unknown if unknown == FileType::unknown() => entry.metadata().ok()?.is_dir(),
            file_type => file_type.is_dir(),
        };
        Some((entry.file_name(), is_folder, inode))
    });
    Ok(numbered.filter(|(name, ..)| !is_staging(name)))
}
