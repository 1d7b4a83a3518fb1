//! Has git ignore what the operator's git ignores, and the closed files that it does not track. `git add -A` would stop
//! at one that it cannot open, or add one that the command uses, and `git clean` would remove it.
//!
//! Git reads one global file of patterns, so the operator's and the agent's are joined, and so are their attributes.
//! Each work tree with closed files gets a further file, which git's system config names for that repository alone. It
//! stands in for the one that git would have read, and so begins with that one's patterns. All of it lies outside the
//! roots, so none of it can be committed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::git_syntax::{include_for, pattern, quoted};
use super::layers::{Layer, View};
use super::masks::MaskKind;
use crate::base::failure::{At, Outcome, if_it_opens};
use crate::platform;
use crate::trusted::host;
use crate::workspace::git::{WorkTree, read_config, read_small_file};
use crate::workspace::opener::Opener;
use crate::workspace::{normalise, trace};

/// The folder in `$HOME` in which git looks for `ignore` and `attributes`, unless its config names other files.
const DEFAULT_FOLDER: &str = ".config/git";
const OVERRIDING: &str = "excludes.config";
const MAX_EXCLUDES_BYTES: u64 = 1 << 20;

/// Where the operator's git finds its global patterns and attributes.
#[derive(Default)]
pub(crate) struct GlobalGitFiles {
    pub ignore: Option<PathBuf>,
    pub attributes: Option<PathBuf>,
}

/// Files to give the command, and the lines of git's config that name them.
#[derive(Default)]
pub(crate) struct Excludes {
    pub config: String,
    /// The name of a config that must win over the repositories' own, if any of them names a file of patterns itself.
    pub overriding: Option<&'static str>,
    /// Each with its name.
    pub files: Vec<(String, String)>,
}

impl Excludes {
    /// Adds the file `name`, and returns the lines of a config that make it `core.KEY`.
    fn add_file(&mut self, key: &str, folder: &Path, name: &str, text: String) -> String {
        self.files.push((name.into(), text));
        format!("[core]\n\t{key} = {}\n", quoted(&folder.join(name).to_string_lossy()))
    }
}

impl View<'_> {
    /// The command will find the files in `folder`. `home` is the agent's kept home.
    pub(crate) fn excludes(
        &self,
        working_dir: &Path,
        home: &Path,
        folder: &Path,
        global: &GlobalGitFiles,
    ) -> Outcome<Excludes> {
        let mut by_folder = BTreeMap::<&Path, Vec<&Path>>::new();
        let roots = &self.access.workspace.roots;
        for layer in &self.layers {
            let highest = roots
                .checkout_around(&layer.path)
                .map_or(&layer.path, |checkout| &checkout.top);
            for path in closed_paths(layer) {
                for top in path.ancestors().skip(1).take_while(|top| top.starts_with(highest)) {
                    by_folder.entry(top).or_default().extend(path.strip_prefix(top));
                }
            }
        }
        let mut excludes = Excludes::default();
        let mut opener = self.access.opener();
        let agents_own = |name| read_in_home(home, &Path::new(DEFAULT_FOLDER).join(name)).unwrap_or_default();
        let mut join = |key, name, operators: &Option<PathBuf>| {
            let read = operators.as_deref().map(|path| self.read_operators(path, &mut opener));
            let Some(operators) = read.transpose().at("git's global files")?.flatten() else {
                return Outcome::Ok(None);
            };
            let text = format!("{operators}\n{}", agents_own(name));
            let config = excludes.add_file(key, folder, name, text.clone());
            excludes.config += &config;
            Ok(Some(text))
        };
        join("attributesFile", "attributes", &global.attributes)?;
        let joined = join("excludesFile", "ignore", &global.ignore)?;
        if by_folder.is_empty() {
            return Ok(excludes);
        }
        let global_patterns = joined.unwrap_or_else(|| agents_own("ignore"));
        let mut overriding = String::new();
        for (number, (top, closed)) in by_folder.into_iter().enumerate() {
            let git = top.join(".git");
            // The command may make a repository where it runs, or one step from there.
            let is_near = working_dir.starts_with(top) || top.parent() == Some(working_dir);
            let outer = roots
                .checkouts()
                .find(|checkout| checkout.top == top)
                .map(|checkout| checkout.own_dir.clone());
            let git_dir = match outer.or(git_dir_at(&git, &mut opener).at(top.display())?) {
                Some(git_dir) if !self.masks().any(|mask| mask.covers(&git)) => git_dir,
                _ if is_near => git,
                _ => continue,
            };
            let patterns: String = closed.iter().map(|path| format!("/{}\n", pattern(path))).collect();
            let name = format!("excludes-{number}");
            let config = format!("{name}.config");
            let include = include_for(&pattern(&git_dir), &config);
            let own_config = read_config(&mut opener, &[&git_dir]).at(top.display())?;
            let replaced = match own_config.core_path("excludesFile") {
                None => {
                    excludes.config += &include;
                    global_patterns.clone()
                }
                Some(named) => {
                    let read = self.read_patterns(&named, top, home, &mut opener);
                    // To lose the repository's own patterns would be worse than to stop at a closed file.
                    let Some(own) = read.at(top.display())? else { continue };
                    overriding += &include;
                    own
                }
            };
            let lines = excludes.add_file("excludesFile", folder, &name, format!("{replaced}\n{patterns}"));
            excludes.files.push((config, lines));
        }
        if !overriding.is_empty() {
            excludes.overriding = Some(OVERRIDING);
            excludes.files.push((OVERRIDING.into(), overriding));
        }
        Ok(excludes)
    }

    /// A file that the operator's config names. It may lie in a root, as when their dotfiles are served.
    fn read_operators(&self, path: &Path, opener: &mut Opener) -> io::Result<Option<String>> {
        let is_in_roots = |path: &PathBuf| self.access.workspace.roots.outermost(path).is_some();
        let (real, links) = trace(path);
        let bytes = if self.masks().any(|mask| mask.covers(&real)) {
            None
        } else if is_in_roots(&real) {
            read_small_file(opener, &real)?
        } else if host::is_file(&real) && !links.iter().any(is_in_roots) {
            if_it_opens(host::read(&real))?
        } else {
            None
        };
        Ok(bytes.as_deref().map(without_bom))
    }

    /// What git would read in the file that the work tree at `top` has `named`. `None` if that cannot be told.
    fn read_patterns(&self, named: &Path, top: &Path, home: &Path, opener: &mut Opener) -> io::Result<Option<String>> {
        if let Ok(within) = named.strip_prefix("~") {
            let found = host::folder(home)?.symlink_metadata(within);
            let is_missing = found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
            return Ok(read_in_home(home, within).or(is_missing.then(String::new)));
        }
        let path = normalise(&top.join(named));
        if self.masks().any(|mask| mask.covers(&path)) {
            return Ok(None);
        }
        Ok(read_small_file(opener, &path)?.and_then(|bytes| String::from_utf8(bytes).ok()))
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
pub(crate) fn read_in_home(home: &Path, path: &Path) -> Option<String> {
    let folder = host::folder(home)
        .ok()?
        .open_dir(Path::new(".").join(path.parent()?))
        .ok()?;
    let file = platform::open_entry(&folder, path.file_name()?).ok()?;
    if !file.metadata().ok()?.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    file.take(MAX_EXCLUDES_BYTES).read_to_end(&mut bytes).ok()?;
    Some(without_bom(&bytes))
}

/// Git skips a BOM only at the start of a file.
fn without_bom(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').into()
}
