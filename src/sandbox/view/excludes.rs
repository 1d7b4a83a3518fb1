//! Has git ignore the closed files that it does not track. `git add -A` would stop at one that it cannot open, or add
//! one that the command uses, and `git clean` would remove it.
//!
//! Each work tree gets a file of patterns, which git's system config names for that repository alone. All of it lies
//! outside the roots, so none of it can be committed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::git_syntax::{include_for, pattern, quoted};
use super::layers::{Layer, View};
use super::masks::MaskKind;
use crate::base::failure::{At, Outcome, if_it_opens};
use crate::platform;
use crate::trusted::host;
use crate::workspace::git::WorkTree;
use crate::workspace::opener::Opener;

/// The file in `$HOME` that git reads unless `core.excludesFile` names another.
const DEFAULT_EXCLUDES: &str = ".config/git/ignore";
const MAX_DEFAULT_EXCLUDES_BYTES: u64 = 64 << 10;

/// Files to give the command, and the lines of git's config that name them.
#[derive(Default)]
pub(crate) struct Excludes {
    pub config: String,
    /// Each with its name.
    pub files: Vec<(String, String)>,
}

impl View<'_> {
    /// The command will find the files in `folder`. `home` is the agent's kept home.
    pub(crate) fn excludes(&self, working_dir: &Path, home: &Path, folder: &Path) -> Outcome<Excludes> {
        let mut by_folder = BTreeMap::<&Path, Vec<&Path>>::new();
        for layer in &self.layers {
            for path in closed_paths(layer) {
                for top in path.ancestors().skip(1).take_while(|top| top.starts_with(&layer.path)) {
                    by_folder.entry(top).or_default().extend(path.strip_prefix(top));
                }
            }
        }
        let mut excludes = Excludes::default();
        if by_folder.is_empty() {
            return Ok(excludes);
        }
        let agents_own = default_excludes(home).unwrap_or_default();
        let mut opener = self.access.opener();
        for (number, (top, closed)) in by_folder.into_iter().enumerate() {
            let git = top.join(".git");
            // The command may make a repository where it runs, or one step from there.
            let is_near = working_dir.starts_with(top) || top.parent() == Some(working_dir);
            let git_dir = match git_dir_at(&git, &mut opener).at(top.display())? {
                Some(git_dir) if !self.masks().any(|mask| mask.covers(&git)) => git_dir,
                _ if is_near => git,
                _ => continue,
            };
            let patterns: String = closed.iter().map(|path| format!("/{}\n", pattern(path))).collect();
            let name = format!("excludes-{number}");
            let setting = format!("{name}.config");
            excludes.config += &include_for(&pattern(&git_dir), &setting);
            let file = quoted(&folder.join(&name).to_string_lossy());
            excludes
                .files
                .push((setting, format!("[core]\n\texcludesFile = {file}\n")));
            excludes.files.push((name, format!("{agents_own}\n{patterns}")));
        }
        Ok(excludes)
    }
}

/// In a submodule or linked work tree, `.git` is a file that names the real folder.
fn git_dir_at(git: &Path, opener: &mut Opener) -> io::Result<Option<PathBuf>> {
    let Some(handle) = if_it_opens(opener.entry_handle(git))? else {
        return Ok(None);
    };
    if if_it_opens(handle.metadata())?.flatten().is_none() {
        return Ok(None);
    }
    Ok(Some(
        WorkTree::linked_by(git, opener)?.map_or(git.into(), |tree| tree.git_dir),
    ))
}

/// Each closed file, or the topmost folder above it in which nothing can be read.
fn closed_paths(layer: &Layer) -> Vec<&Path> {
    let mut paths = Vec::new();
    let mut closed_folder: Option<&Path> = None;
    for mask in &layer.masks {
        closed_folder = closed_folder.filter(|folder| mask.path.starts_with(folder));
        match mask.kind {
            MaskKind::Folder { closed: true, .. } => closed_folder = closed_folder.or(Some(&mask.path)),
            MaskKind::Unreadable => paths.push(closed_folder.unwrap_or(&mask.path)),
            _ => {}
        }
    }
    paths.dedup();
    paths
}

/// The agent controls its home, so this follows no link out of it and reads only a regular file.
fn default_excludes(home: &Path) -> Option<String> {
    let path = Path::new(DEFAULT_EXCLUDES);
    let folder = host::folder(home).ok()?.open_dir(path.parent()?).ok()?;
    let file = platform::open_entry(&folder, path.file_name()?).ok()?;
    if !file.metadata().ok()?.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(MAX_DEFAULT_EXCLUDES_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
