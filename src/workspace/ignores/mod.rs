//! Tells which entries git ignores, as `git check-ignore` would.
//!
//! Some of the rules lie outside the roots. They only ever leave out entries that the policy would show, and no result
//! or error quotes them.

mod files;
mod repository;
mod rules;
mod settings;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use gix_ignore::glob::pattern::Case;

use self::files::{GitFiles, MAX_TEXT_BYTES};
use self::repository::{Repository, is_top};
use self::rules::{Candidate, MAX_DOUBLE_STARS, MAX_STARS, Rules};
use super::Access;
use super::handle::{EntryHandle, Folder};
use crate::base::failure::Code;
use crate::base::spelling::Spelled;

/// For all the files that apply to one folder, as is [`MAX_TEXT_BYTES`].
const MAX_PATTERNS: usize = 100_000;

/// The rules in force in one folder.
#[derive(Clone, Default)]
pub(super) struct Ignores {
    /// `None` outside a work tree, where only the `.gitignore` files in the roots count.
    repository: Option<Arc<Repository>>,
    /// The folder's path below the top, with a final slash unless it is empty.
    path: Vec<u8>,
    /// The weakest first, each with the length of its folder's `path`.
    rules: Vec<(usize, Arc<Rules>)>,
    text_bytes: usize,
    /// A pattern covers this folder or one above it. No `!` can undo that, so only what is tracked is not ignored.
    pub is_ignored: bool,
}

impl Ignores {
    pub(super) fn in_folder(access: &Access, start: &Folder) -> io::Result<Self> {
        let mut files = GitFiles::new(access);
        let mut folders = vec![start.clone()];
        while let Some(highest) = folders.last()
            && !is_top(highest)?
        {
            match highest
                .path
                .parent()
                .map(|above| files.folder(above))
                .transpose()?
                .flatten()
            {
                Some(above) => folders.push(above),
                None => {
                    folders.retain(|folder| files.is_served(&folder.path));
                    break;
                }
            }
        }
        let top = Self::default().with_rules_of(access, &folders.pop().unwrap_or_else(|| start.clone()))?;
        folders
            .iter()
            .try_rfold(top, |rules, folder| rules.below(access, folder))
    }

    /// The rules in `folder`, which is an entry of this one's folder.
    pub(super) fn below(&self, access: &Access, folder: &Folder) -> io::Result<Self> {
        let name = folder.path.file_name().unwrap_or_default();
        let mut path = [&self.path, name.as_encoded_bytes()].concat();
        let is_ignored = self.matches(access, &path, true)?;
        path.push(b'/');
        let inherited = Self {
            path,
            is_ignored,
            ..self.clone()
        };
        inherited.with_rules_of(access, folder)
    }

    /// Whether git ignores this entry of the folder, or keeps its own files in it.
    pub(super) fn covers(&self, access: &Access, name: &OsStr, is_folder: bool) -> io::Result<bool> {
        if name == ".git" {
            return Ok(true);
        }
        let path = [&self.path, name.as_encoded_bytes()].concat();
        if !self.matches(access, &path, is_folder)? {
            return Ok(false);
        }
        let is_tracked = self
            .repository
            .as_ref()
            .map(|repository| repository.tracks(access, &path));
        Ok(is_tracked.transpose()? != Some(true))
    }

    fn matches(&self, access: &Access, path: &[u8], is_folder: bool) -> io::Result<bool> {
        if self.is_ignored || self.rules.is_empty() {
            return Ok(self.is_ignored);
        }
        let ignores_case = self
            .repository
            .as_ref()
            .is_some_and(|repository| repository.ignores_case);
        let ending = rules::ending(path);
        for (start, rules) in self.rules.iter().rev() {
            let entry = Candidate {
                path: path.split_at(*start).1,
                ending: &ending,
                is_folder,
                case: if ignores_case { Case::Fold } else { Case::Sensitive },
            };
            if let Some(is_ignored) = rules.verdict(&entry, access.control)? {
                return Ok(is_ignored);
            }
        }
        Ok(false)
    }

    fn with_rules_of(mut self, access: &Access, folder: &Folder) -> io::Result<Self> {
        if is_top(folder)? {
            // The rules of a repository do not apply in one nested in it.
            self = Self::default();
            let mut files = GitFiles::new(access);
            let repository = Repository::of(&mut files, &folder.path)?;
            for path in &repository.rule_files {
                let Some(file) = files.find_visible(path)? else {
                    continue;
                };
                // An agent may have made a link that leads here.
                if files.is_in_roots(&file.path) && path.file_name() != Some(&file.name) {
                    settings::require_named_for_rules(&file.path, &folder.path)?;
                }
                self.add(access, &file)?;
            }
            self.repository = Some(Arc::new(repository));
        }
        if !self.is_ignored {
            self.add(access, &folder.entry_handle(".gitignore"))?;
        }
        Ok(self)
    }

    fn add(&mut self, access: &Access, file: &EntryHandle) -> io::Result<()> {
        let Some(text) = files::read_rules(access, file)? else {
            return Ok(());
        };
        self.text_bytes += text.len();
        let patterns_left = MAX_PATTERNS - self.rules.iter().map(|(_, rules)| rules.count()).sum::<usize>();
        let Some(rules) = Rules::parse(&text, patterns_left).filter(|_| self.text_bytes <= MAX_TEXT_BYTES) else {
            let message = format!(
                "With '{}', the ignore rules for one folder are over a limit: {MAX_PATTERNS} patterns, \
                 {MAX_TEXT_BYTES} bytes, or {MAX_STARS} '*' and {MAX_DOUBLE_STARS} '**' in one pattern. \
                 Shorten them, or set 'respect_gitignore' to false.",
                file.path.spelled()
            );
            return Err(Code::LimitExceeded.because("too_many_ignore_rules", message).into());
        };
        self.rules.push((self.path.len(), Arc::new(rules)));
        Ok(())
    }
}

/// Adds up the weights of `folders` by the topmost ignored folder that each lies in. They lie in `start`, in a walk's
/// order. The result is empty if `start` itself is ignored.
pub(super) fn weigh_ignored(
    access: &Access,
    start: &Folder,
    folders: &[(PathBuf, usize)],
) -> io::Result<BTreeMap<PathBuf, usize>> {
    let mut weights = BTreeMap::new();
    let rules = Some(Ignores::in_folder(access, start)?).filter(|rules| !rules.is_ignored);
    let mut stack = Vec::from_iter(rules.map(|rules| (start.clone(), rules)));
    for (path, weight) in folders {
        while stack.pop_if(|(folder, _)| !path.starts_with(&folder.path)).is_some() {}
        while let Some((folder, rules)) = stack.last()
            && let Some(name) = path.iter().nth(folder.path.iter().count())
        {
            if rules.covers(access, name, true)? {
                *weights.entry(folder.path_of(name)).or_default() += weight;
                break;
            }
            let (next, _) = folder.entry_handle(name).open_folder()?;
            let rules = rules.below(access, &next)?;
            stack.push((next, rules));
        }
    }
    Ok(weights)
}
