//! What a work tree's repository adds to its `.gitignore` files: more rules, letter case, and the tracked paths.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::files::{GitFiles, open_if_readable};
use super::settings::Settings;
use crate::base::failure::{Code, if_it_opens};
use crate::platform;
use crate::workspace::git::Config;
use crate::workspace::git_index::StoredIndex;
use crate::workspace::handle::Folder;
use crate::workspace::{Access, trace};

pub(super) struct Repository {
    pub ignores_case: bool,
    /// The person's global ignore file, and then `info/exclude`.
    pub rule_files: Vec<PathBuf>,
    index: Option<PathBuf>,
    /// Sorted. The index is read only once a pattern has matched.
    tracked: OnceLock<Vec<Vec<u8>>>,
}

/// Whether `folder` is the top of a work tree.
pub(super) fn is_top(folder: &Folder) -> io::Result<bool> {
    let metadata_of = |name: &str| if_it_opens(folder.metadata_of(name.as_ref())).map(Option::flatten);
    match metadata_of(".git")? {
        Some(git) if git.is_dir() => Ok(metadata_of(".git/HEAD")?.is_some()),
        other => Ok(other.is_some()),
    }
}

impl Repository {
    pub(super) fn of(files: &mut GitFiles, top: &Path) -> io::Result<Self> {
        let link = top.join(".git");
        let own_dir = named_in(files, &link, "gitdir:")?.unwrap_or_else(|| trace(&link).0);
        let shared = named_in(files, &own_dir.join("commondir"), "")?;
        let shared = shared.filter(|shared| own_dir.parent() == Some(&shared.join("worktrees")));
        // An agent may have written a `.git` file, so a git folder that it could not read must name the work tree too.
        let is_own = !files.is_in_roots(top) || files.is_served(&own_dir) || is_named_back(files, &own_dir, top)?;
        let git_dir = Some(shared.as_ref().unwrap_or(&own_dir)).filter(|_| is_own);
        let configs = git_dir.map(|git_dir| vec![git_dir.join("config"), own_dir.join("config.worktree")]);
        let settings = Settings::read(files, top, &own_dir, &configs.unwrap_or_default())?;
        let exclude = git_dir.map(|git_dir| git_dir.join("info/exclude"));
        Ok(Self {
            ignores_case: settings.ignores_case,
            rule_files: settings.excludes_file.into_iter().chain(exclude).collect(),
            index: is_own.then(|| own_dir.join("index")),
            tracked: OnceLock::new(),
        })
    }

    /// Whether `path`, which is relative to the top, is tracked or holds something that is.
    pub(super) fn tracks(&self, access: &Access, path: &[u8]) -> io::Result<bool> {
        let tracked = match self.tracked.get() {
            Some(tracked) => tracked,
            None => {
                let read = self.read_index(access)?;
                self.tracked.get_or_init(|| read)
            }
        };
        let first_from = |start: &[u8]| tracked.get(tracked.partition_point(|other| other.as_slice() < start));
        let inside = [path, b"/"].concat();
        Ok(first_from(path).is_some_and(|first| first == path)
            || first_from(&inside).is_some_and(|first| first.starts_with(&inside)))
    }

    fn read_index(&self, access: &Access) -> io::Result<Vec<Vec<u8>>> {
        let found = self
            .index
            .as_ref()
            .map(|index| GitFiles::new(access).find_visible(index));
        let Some(handle) = found.transpose()?.flatten() else {
            return Ok(Vec::new());
        };
        let Some(file) = open_if_readable(access, &handle)? else {
            return Ok(Vec::new());
        };
        let stored = StoredIndex::read(file)?;
        let Some(index) = stored.parse(std::slice::from_ref(&handle.folder))? else {
            let message = "Git's index is damaged, so tracked files cannot be told from ignored ones. \
                           Set 'respect_gitignore' to false, or ask the user to delete the index and run `git reset`.";
            return Err(Code::Io.because("git_index", message).into());
        };
        Ok(index.entries.into_iter().map(|entry| entry.path).collect())
    }
}

/// The real path that follows `prefix` in `file`. It may be relative to the file's folder.
fn named_in(files: &mut GitFiles, file: &Path, prefix: &str) -> io::Result<Option<PathBuf>> {
    let text = files.read_setting(file)?;
    let named = text.as_ref().and_then(|text| text.strip_prefix(prefix.as_bytes()));
    Ok(named.map(|named| trace(&file.with_file_name(platform::path_from_bytes(named.trim_ascii()))).0))
}

/// Whether `own_dir` names `top`, as the git folder of a linked work tree or of a submodule does.
fn is_named_back(files: &mut GitFiles, own_dir: &Path, top: &Path) -> io::Result<bool> {
    if named_in(files, &own_dir.join("gitdir"), "")?.is_some_and(|link| link == top.join(".git")) {
        return Ok(true);
    }
    let config = files.read_setting(&own_dir.join("config"))?;
    let named = config.and_then(|text| Config::parse(&text)?.core_path("worktree"));
    Ok(named.is_some_and(|named| trace(&own_dir.join(named)).0 == top))
}
