//! Tells from a command's failure which closed files it may have needed, and words the hints about them.

use crate::base::spelling::Spelled;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const PERMISSION_ERRORS: [&str; 5] = [
    "Permission denied",
    "permission denied",
    "EACCES",
    "PermissionError",
    "AccessDenied",
];
const MAX_HINTED: usize = 5;
const NO_REPOSITORY: &str = "This root's git repository lies outside the roots, where commands cannot see it. Do not run \
                             `git init`. Ask the user to start fsgate with --exec-git.";
/// What git says when it finds a stand-in under the id of a blob from outside the roots.
const OUTSIDE_ERRORS: [&str; 8] = [
    "hash mismatch",
    "fatal: bad object",
    "is corrupt",
    "invalid index-pack output",
    "failed to apply delta",
    "COLLISION FOUND",
    "missing necessary objects",
    "did not send all necessary objects",
];
const HISTORY_OUTSIDE: &str = "Files outside the roots are closed in git's history, and the repository is not damaged. \
                               Leave to the user what must read them: a clone, or a fetch or push that changes them.";

/// The files that a command could list and not read. No hidden file is among them.
#[derive(Clone, Default)]
pub(crate) struct ClosedFiles {
    paths: Arc<[PathBuf]>,
    git: GitHints,
    pub(super) changed_in_index: Vec<PathBuf>,
    pub(super) with_used_values: Vec<PathBuf>,
}

/// What keeps git from working as it does outside.
#[derive(Clone, Default)]
pub(crate) struct GitHints {
    /// Why a repository's objects are all withheld, if that is so.
    pub excess: Option<String>,
    /// The working folder's repository lies outside the roots, and `--exec-git` is off.
    pub lacks_repository: bool,
    pub has_history_outside: bool,
}

impl GitHints {
    fn hint(&self, has_failed: bool, [stdout, stderr]: [&str; 2]) -> Option<String> {
        let says = |text: &str| stderr.contains(text) || (has_failed && stdout.contains(text));
        if self.lacks_repository && (says("not a git repository") || says("Not a git repository")) {
            return Some(NO_REPOSITORY.into());
        }
        if self.has_history_outside && OUTSIDE_ERRORS.into_iter().any(says) {
            return Some(HISTORY_OUTSIDE.into());
        }
        self.excess.clone().filter(|_| has_failed && stderr.contains("fatal: "))
    }
}

impl ClosedFiles {
    pub(super) fn new(paths: Vec<PathBuf>, git: GitHints) -> Self {
        Self {
            paths: paths.into(),
            git,
            ..Self::default()
        }
    }

    /// Git gives no sign of this, and the person's next `git commit -a` would record the difference.
    pub(crate) fn index_hint(&self, working_dir: &Path) -> Option<String> {
        (!self.changed_in_index.is_empty()).then(|| {
            format!(
                "Git's index has changed for closed files, such as {}, whose working files were left as they are. Tell \
                 the user to check `git status` before their next commit. `git add` passes over such files, so squash \
                 commits only with `git reset --soft`.",
                listed(&self.changed_in_index, working_dir)
            )
        })
    }

    /// The agent sees masks in those files, and could take them for harmless.
    pub(crate) fn values_hint(&self, working_dir: &Path) -> Option<String> {
        (!self.with_used_values.is_empty()).then(|| {
            format!(
                "The command wrote secret values to {}. You are shown masks, but the real values are on disk: do not \
                 commit or publish these files.",
                listed(&self.with_used_values, working_dir)
            )
        })
    }

    pub(crate) fn hint(
        &self,
        line: &str,
        working_dir: &Path,
        has_failed: bool,
        [stdout, stderr]: [&str; 2],
    ) -> Option<String> {
        if let Some(hint) = self.git.hint(has_failed, [stdout, stderr]) {
            return Some(hint);
        }
        if self.paths.is_empty() {
            return None;
        }
        let shows_refusal = |text: &&str| PERMISSION_ERRORS.iter().any(|error| text.contains(error));
        let refusals: Vec<&str> = stdout.lines().chain(stderr.lines()).filter(shows_refusal).collect();
        // The stdout of a command that succeeded may merely quote such an error, as a search of source code does.
        let was_refused = shows_refusal(&stderr) || (has_failed && !refusals.is_empty());

        // Git loads no env file, and its output names closed files without having needed them.
        let has_failed = has_failed && !runs_only_git(line);

        let mut suspects = self.named_in(&refusals);
        if suspects.is_empty() && (has_failed || was_refused) {
            suspects = self.named_in(&[stdout, stderr]);
        }
        let is_a_guess = suspects.is_empty() && !was_refused;
        if has_failed || was_refused {
            // A program stops at its first env file, and would then stop at the next.
            let is_loaded =
                |path: &&Path| is_env_file(path) && path.parent().is_some_and(|at| working_dir.starts_with(at));
            if suspects.iter().all(|path| is_env_file(path)) {
                suspects.extend(self.paths().filter(is_loaded));
            }
        }
        if suspects.is_empty() && was_refused {
            suspects.extend(self.paths().filter(|path| path.starts_with(working_dir)));
        }
        let suspects = (!suspects.is_empty()).then(|| listed(&suspects, working_dir))?;
        if is_a_guess {
            return Some(format!(
                "Only if this failure is about missing settings: the policy closes {suspects}, and 'use_files' asks for it."
            ));
        }
        let mut hint = format!(
            "The policy closes {suspects}: a command can neither open such a file nor copy or move it. If the command \
             needs to read one, repeat the call with it in 'use_files', which may need approval."
        );
        if stderr.lines().any(|line| line.starts_with("mv: ")) {
            hint += " To rename a folder that holds one, use the file tools' move.";
        }
        Some(hint)
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(PathBuf::as_path)
    }

    /// Of the files that share a name, those whose folder is named too are preferred.
    fn named_in(&self, texts: &[&str]) -> Vec<&Path> {
        let said: HashSet<&str> = texts.iter().flat_map(|text| words(text)).collect();
        let is_said = |path: &Path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            words(&name).all(|word| said.contains(word))
        };
        let mut named: Vec<&Path> = self.paths().filter(|path| is_said(path)).collect();
        named.sort_by_key(|path| !path.parent().is_some_and(is_said));
        named
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|character: char| !character.is_alphanumeric() && !"._-".contains(character));
    words
        .map(|word| word.trim_end_matches('.'))
        .filter(|word| !word.is_empty())
}

fn is_env_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.contains(".env") || name == ".flaskenv" || name.starts_with(".dev.vars")
}

fn runs_only_git(line: &str) -> bool {
    let mut programs = line
        .split([';', '&', '|', '\n'])
        .filter_map(|part| part.split_whitespace().next());
    programs.all(|program| program == "git" || program == "cd")
}

/// The first few, as a JSON array.
pub(crate) fn listed(paths: &[impl AsRef<Path>], working_dir: &Path) -> serde_json::Value {
    let mut seen = HashSet::new();
    let names: Vec<_> = paths
        .iter()
        .map(AsRef::as_ref)
        .filter(|path| seen.insert(*path))
        .take(MAX_HINTED)
        .map(|path| path.strip_prefix(working_dir).unwrap_or(path).spelled())
        .collect();
    names.into()
}
