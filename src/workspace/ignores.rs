//! The `.gitignore` rules and `exclude` globs that leave entries out of a walk.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Access;
use super::handle::Folder;
use crate::base::failure::{Code, Outcome, if_it_opens};
use crate::policy::{Action, Kind};

const MAX_IGNORE_FILE_BYTES: u64 = 1 << 20;
const MAX_EXCLUDE_BYTES: usize = 128 << 10;
/// For all globs with a wildcard that apply at once. Compiled, each of their bytes takes hundreds.
const MAX_WILDCARD_BYTES: usize = 32 << 10;

/// The rules in force in one folder, outermost first.
#[derive(Clone, Default)]
pub(super) struct Ignores {
    rules: Vec<Arc<Gitignore>>,
    wildcard_bytes: usize,
}

fn wildcard_bytes<'a>(globs: impl Iterator<Item = &'a str>) -> usize {
    globs
        .filter(|glob| !glob.starts_with('#') && glob.contains(['*', '?', '[', '{']))
        .map(str::len)
        .sum()
}

impl Ignores {
    pub(super) fn from_globs(base: &Path, globs: &[String]) -> Outcome<Self> {
        let wildcard_bytes = wildcard_bytes(globs.iter().map(String::as_str));
        if globs.iter().map(|glob| glob.len() + 1).sum::<usize>() > MAX_EXCLUDE_BYTES
            || wildcard_bytes > MAX_WILDCARD_BYTES
        {
            let message = format!(
                "Argument 'exclude' may hold {MAX_EXCLUDE_BYTES} bytes, and {MAX_WILDCARD_BYTES} in globs with a \
                 wildcard. Give fewer or shorter globs."
            );
            return Err(Code::Validation.because("bad_glob", message));
        }
        let build = || {
            let mut builder = GitignoreBuilder::new(base);
            for glob in globs {
                builder.add_line(None, glob.strip_prefix("./").unwrap_or(glob))?;
            }
            builder.build()
        };
        let rules = build().map_err(|error| {
            Code::Validation.because("bad_glob", format!("Argument 'exclude': {:.400}", error.to_string()))
        })?;
        Ok(Self {
            rules: Vec::from_iter((!rules.is_empty()).then(|| Arc::new(rules))),
            wildcard_bytes,
        })
    }

    pub(super) fn has_wildcards(&self) -> bool {
        self.wildcard_bytes > 0
    }

    pub(super) fn covers(&self, folder: &Path, name: &std::ffi::OsStr, is_folder: bool) -> bool {
        let mut matches = self
            .rules
            .iter()
            .rev()
            .map(|rules| rules.matched(folder.join(name), is_folder));
        matches
            .find(|found| !found.is_none())
            .is_some_and(|found| found.is_ignore())
    }
}

impl Access<'_> {
    /// The rules of the folders above `start`, as far up as its root.
    pub(super) fn ignores_above(&self, start: &Path) -> io::Result<Ignores> {
        let mut ignores = Ignores::default();
        let Some(root) = self.workspace.roots.outermost(start) else {
            return Ok(ignores);
        };
        let mut folder = root.folder();
        for name in start.strip_prefix(&root.path).into_iter().flatten() {
            self.add_ignores(&mut ignores, &folder)?;
            let Some((next, _)) = if_it_opens(folder.entry_handle(name).open_folder())? else {
                break;
            };
            folder = next;
        }
        Ok(ignores)
    }

    pub(super) fn add_ignores(&self, ignores: &mut Ignores, folder: &Folder) -> io::Result<()> {
        let mut builder = GitignoreBuilder::new(&folder.path);
        let mut texts = Vec::new();
        if folder.metadata_of(".git".as_ref()).is_ok_and(|git| git.is_some()) {
            // The rules of a repository do not apply in one nested in it.
            *ignores = Ignores::default();
            let info = folder
                .entry_handle(".git")
                .open_folder()
                .and_then(|(git, _)| git.entry_handle("info").open_folder());
            if let Some((info, _)) = if_it_opens(info)? {
                texts.extend(self.rule_file(&info, "exclude")?);
            }
        }
        texts.extend(self.rule_file(folder, ".gitignore")?);
        ignores.wildcard_bytes += wildcard_bytes(texts.iter().flat_map(|text| text.lines()));
        if ignores.wildcard_bytes > MAX_WILDCARD_BYTES {
            let message = format!(
                "The ignore rules in force in '{}' hold over {MAX_WILDCARD_BYTES} bytes of globs with a wildcard. \
                 Shorten them, or set 'respect_gitignore' to false.",
                folder.path.display()
            );
            return Err(Code::LimitExceeded.because("too_many_ignore_rules", message).into());
        }
        for line in texts.iter().flat_map(|text| text.lines()) {
            // Git skips a bad pattern too.
            let _ = builder.add_line(None, line);
        }
        ignores
            .rules
            .extend(builder.build().ok().filter(|rules| !rules.is_empty()).map(Arc::new));
        Ok(())
    }

    /// Which files a walk leaves out derives from these bytes, so they need `read`.
    fn rule_file(&self, folder: &Folder, name: &str) -> io::Result<Option<String>> {
        let is_file = folder
            .metadata_of(name.as_ref())
            .ok()
            .flatten()
            .is_some_and(|metadata| metadata.is_file());
        if !is_file
            || !self
                .authorizer
                .allows(&[Action::List, Action::Read], &[folder.path.join(name)], Kind::File)
        {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let read = folder
            .open_file(name.as_ref())
            .and_then(|(file, _)| file.take(MAX_IGNORE_FILE_BYTES).read_to_end(&mut bytes));
        Ok(if_it_opens(read)?.map(|_| encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    }
}
