//! The files of git whose format the gateway knows, and which changes to them are inert. This module does no I/O.

use std::path::Path;

use super::inert_config;
use crate::platform::slashed;
use crate::policy::fold;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Format {
    /// The config of a repository or of a submodule.
    Config,
    /// A file named `.git`, which names the real git folder.
    GitFile,
    /// The file by which a linked work tree finds the config and the hooks of its repository.
    CommonDir,
}

impl Format {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?;
        if name.eq_ignore_ascii_case(".git") {
            Some(Self::GitFile)
        } else if name.eq_ignore_ascii_case("config") {
            let folder = fold(&slashed(path.parent()?));
            (folder.ends_with("/.git") || folder.contains("/.git/modules/")).then_some(Self::Config)
        } else if name == "commondir" {
            let work_trees = path.parent()?.parent()?;
            work_trees.ends_with(".git/worktrees").then_some(Self::CommonDir)
        } else {
            None
        }
    }

    /// For the file whose real path is `path`, in `root`. Each text is `None` if there is no such file.
    pub(crate) fn is_inert(self, root: &Path, path: &Path, old: Option<&[u8]>, new: Option<&[u8]>) -> bool {
        let mut texts = old.into_iter().chain(new);
        let is_redirected = old.zip(new).is_some_and(|(old, new)| old != new);
        match self {
            Self::Config => inert_config::is_inert(old, new),
            Self::GitFile => !is_redirected && texts.all(|text| names_guarded_folder(root, path, text)),
            Self::CommonDir => texts.all(|text| text == b"../..\n"),
        }
    }
}

/// Whether the `.git` file at `path` names a work tree or submodule of a repository above it in `root`. The guards cover
/// the config, hooks and links there. The way to any other repository has a folder that could later become a link.
fn names_guarded_folder(root: &Path, path: &Path, text: &[u8]) -> bool {
    let named = str::from_utf8(text).ok().and_then(|text| text.strip_prefix("gitdir: "));
    let Some(named) = named.map(|named| named.strip_suffix('\n').unwrap_or(named)) else {
        return false;
    };
    let is_plain = |name: &str| {
        let is_allowed = |character: char| character.is_alphanumeric() || "._-+@".contains(character);
        !name.is_empty() && !name.ends_with('.') && name.chars().all(is_allowed)
    };
    let tops = path.ancestors().skip(1).take_while(|top| top.starts_with(root));
    tops.enumerate()
        .skip(1)
        .flat_map(|(steps, top)| ["../".repeat(steps), format!("{}/", slashed(top).trim_end_matches('/'))])
        .filter_map(|top| named.strip_prefix(&top)?.strip_prefix(".git/"))
        .filter_map(|inside| inside.strip_prefix("worktrees/").or(inside.strip_prefix("modules/")))
        .any(|names| names.split('/').all(is_plain))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_git_file_may_lead_only_into_a_repository_above_it() {
        let is_inert = |named: &str| {
            let text = format!("gitdir: {named}\n");
            Format::GitFile.is_inert("/w/r".as_ref(), "/w/r/a/b/.git".as_ref(), None, Some(text.as_bytes()))
        };
        for named in [
            "/w/r/.git/worktrees/b",
            "/w/r/a/.git/worktrees/b-1.2",
            "../../.git/modules/a/b",
        ] {
            assert!(is_inert(named), "{named}");
        }
        for named in [
            "/w/.git/worktrees/b",
            "../../../.git/modules/b",
            "/w/r/beside/.git/worktrees/b",
            "/w/r/.git/worktrees/../../own",
            "/w/r/.git/worktrees/",
            "/w/r/.git/worktrees/b\n/x",
            "/w/r/.git/refs/b",
            "/w/r/.git",
            "../own",
        ] {
            assert!(!is_inert(named), "{named}");
        }
    }
}
