//! Reads the small files by which a repository names its work trees, its indexes and the objects that it borrows.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::config::Config;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::workspace::git_index;
use crate::workspace::opener::Opener;
use crate::workspace::roots::normalise;

pub(super) const MAX_SMALL_FILE_BYTES: u64 = 4 << 20;
/// Git follows alternates five levels deep, and a real repository has one or two.
const MAX_OBJECT_FOLDERS: usize = 32;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WorkTree {
    pub path: PathBuf,
    /// The folder with its index and its `HEAD`.
    pub git_dir: PathBuf,
}

#[derive(Default)]
pub(super) struct Layout {
    pub work_trees: Vec<WorkTree>,
    pub indexes: Vec<PathBuf>,
    /// Its own comes first.
    pub object_folders: Vec<PathBuf>,
    pub has_large_files: bool,
    pub has_reftable: bool,
}

/// `None` if it is not a regular file that opens.
pub(crate) fn read_small_file(opener: &mut Opener, path: &Path) -> io::Result<Option<Vec<u8>>> {
    let mut read = || {
        let handle = opener.entry_handle(path)?;
        // Merely opening a device can have effects.
        handle
            .metadata()?
            .filter(|found| found.is_file())
            .ok_or(io::ErrorKind::NotFound)?;
        let mut bytes = Vec::new();
        handle
            .open_file()?
            .0
            .take(MAX_SMALL_FILE_BYTES)
            .read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    if_it_opens(read())
}

/// The settings in the config files of `git_dirs`, in that order. A file that does not parse has none.
pub(crate) fn read_config(opener: &mut Opener, git_dirs: &[&Path]) -> io::Result<Config> {
    let mut settings = Vec::new();
    for file in git_dirs
        .iter()
        .flat_map(|dir| [dir.join("config"), dir.join("config.worktree")])
    {
        let config = read_small_file(opener, &file)?.and_then(|text| Config::parse(&text));
        settings.extend(config.into_iter().flat_map(|config| config.settings));
    }
    Ok(Config { settings })
}

fn resolve(from: &Path, written: &[u8]) -> PathBuf {
    normalise(&from.join(platform::path_from_bytes(written.trim_ascii())))
}

impl WorkTree {
    /// In a submodule or linked work tree, `.git` is a file that names the real folder.
    pub(crate) fn linked_by(link: &Path, opener: &mut Opener) -> io::Result<Option<Self>> {
        let Some(path) = link.parent() else { return Ok(None) };
        let git_dir = match read_small_file(opener, link)? {
            Some(text) => text.strip_prefix(b"gitdir:").map(|named| resolve(path, named)),
            None => {
                let handle = opener.entry_handle(link);
                let target = handle.and_then(|handle| handle.folder.dir.read_link_contents(&handle.name));
                if_it_opens(target)?.map(|target| normalise(&path.join(target)))
            }
        };
        Ok(git_dir.map(|git_dir| Self {
            path: path.into(),
            git_dir,
        }))
    }
}

impl Layout {
    /// `linked` has the work trees of all repositories that have a file or link for their `.git`.
    pub(super) fn read(git_dir: &Path, linked: &[WorkTree], opener: &mut Opener) -> io::Result<Self> {
        let mut layout = Self::default();
        let names = names_in(opener, git_dir)?;
        let has = |name: &str| names.iter().any(|path| path.ends_with(name));
        // The folder may have a mode that lets it be entered and not listed.
        layout.has_large_files = if_it_opens(opener.folder(&git_dir.join("lfs")))?.is_some();
        layout.has_reftable = has("reftable");

        let mut tops = Vec::from_iter(
            git_dir
                .parent()
                .filter(|_| git_dir.ends_with(".git"))
                .map(PathBuf::from),
        );
        let config = read_config(opener, &[git_dir])?;
        tops.extend(
            config
                .core_path("worktree")
                .map(|named| normalise(&git_dir.join(named))),
        );
        layout.add_work_trees(git_dir, tops, linked, &names);
        if has("worktrees") {
            for own_dir in names_in(opener, &git_dir.join("worktrees"))? {
                let link = read_small_file(opener, &own_dir.join("gitdir"))?;
                let top = link.and_then(|link| Some(resolve(&own_dir, &link).parent()?.to_owned()));
                layout.add_work_trees(&own_dir, Vec::from_iter(top), linked, &names_in(opener, &own_dir)?);
            }
        }
        layout.add_object_folders(git_dir.join("objects"), opener)?;
        Ok(layout)
    }

    /// `entries` are those of `git_dir`.
    fn add_work_trees(&mut self, git_dir: &Path, mut tops: Vec<PathBuf>, linked: &[WorkTree], entries: &[PathBuf]) {
        tops.extend(
            linked
                .iter()
                .filter(|tree| tree.git_dir == git_dir)
                .map(|tree| tree.path.clone()),
        );
        tops.sort_unstable();
        tops.dedup();
        self.work_trees.extend(tops.into_iter().map(|path| WorkTree {
            path,
            git_dir: git_dir.into(),
        }));
        self.indexes
            .extend(entries.iter().filter(|path| has_index_name(path)).cloned());
    }

    fn add_object_folders(&mut self, folder: PathBuf, opener: &mut Opener) -> io::Result<()> {
        if self.object_folders.contains(&folder) || self.object_folders.len() == MAX_OBJECT_FOLDERS {
            return Ok(());
        }
        self.object_folders.push(folder.clone());
        let alternates = read_small_file(opener, &folder.join("info/alternates"))?.unwrap_or_default();
        for line in alternates.split(|byte| *byte == b'\n') {
            let other = resolve(&folder, line);
            if other.ends_with("objects") && if_it_opens(opener.folder(&other))?.is_some() {
                self.add_object_folders(other, opener)?;
            }
        }
        Ok(())
    }
}

/// A split index keeps most of its entries in a second file.
pub(super) fn has_index_name(path: &Path) -> bool {
    path.ends_with("index") || git_index::is_shared_index(path)
}

/// The paths of a folder's entries, sorted.
pub(super) fn names_in(opener: &mut Opener, path: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = if_it_opens(opener.folder(path).and_then(|folder| folder.entries()))?;
    let paths = entries.into_iter().flatten().map(|entry| Ok(path.join(entry?.0)));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort_unstable();
    Ok(paths)
}
