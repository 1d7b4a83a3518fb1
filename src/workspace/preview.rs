//! What an agent could do, worked out without doing it. Only the operator sees the answers.

mod overview;

use std::path::{Path, PathBuf};

pub(crate) use overview::{ENTRY_ACTIONS, Right, Sighting};

use super::handle::special_file;
use super::resolve::Lookup;
use super::roots::{Root, Roots, normalise};
use super::write::check_new_entry;
use super::{Access, Workspace};
use crate::authz::Checks;
use crate::base::failure::{At, Code, Error, Outcome};
use crate::policy::{Action, CommandLine, Kind};

impl Workspace {
    /// Roots that need not exist. Only the `suppose` methods make sense in them.
    pub(crate) fn imagine(paths: &[PathBuf], own: &[PathBuf]) -> Result<Self, Error> {
        let top = Path::new(std::path::MAIN_SEPARATOR_STR);

        let named = |path: &PathBuf| {
            let root = Root::open(top).map_err(|error| Error::new(format!("{}: {error}", top.display())))?;
            Ok(root.with_path(normalise(path)))
        };
        Self::new(Roots(paths.iter().map(named).collect::<Result<_, Error>>()?), own)
    }
}

impl Access<'_> {
    /// Decides as the tool for `action` would. If nothing is at `asked`, it is taken to be a
    /// `kind`. `exists` is set once that is known.
    pub(in crate::trusted) fn foresee(
        &self,
        action: Action,
        asked: &str,
        kind: Kind,
        exists: &mut Option<bool>,
    ) -> Outcome<()> {
        let lookup = match action {
            Action::Create | Action::Write => Lookup::Write,
            Action::Delete => Lookup::Entry,
            _ => Lookup::Read,
        };
        let (is_special, _) = self.authorizer.authorize(|checks| {
            let entry = self.locate(checks, asked, lookup, kind)?;
            *exists = Some(entry.found.is_some());
            let kind = entry.kind().unwrap_or(kind);
            require_contents(action, kind, asked)?;
            if entry.found.is_none() && (action == Action::Create || entry.dangling) {
                check_new_entry(checks, &entry, kind)?;
            }
            if action != Action::List {
                entry.check(checks, &[action], kind)?;
            }
            Ok(entry.found.is_some_and(|found| !found.is_file()))
        })?;
        if is_special && needs_contents(action) {
            return Err(special_file()).at(asked);
        }
        Ok(())
    }

    /// As [`Self::foresee`], with no look at the disk: the folders on the way exist, and none is a link.
    pub(in crate::trusted) fn suppose(&self, action: Action, asked: &str, kind: Kind) -> Outcome<()> {
        require_contents(action, kind, asked)?;
        let authorized = self.authorizer.authorize(|checks| {
            let path = self.suppose_visible(checks, asked, kind)?;
            if action == Action::Create {
                checks.new_name(&path, kind, asked)?;
            }
            checks.entry(&[action], &[path], kind, asked)
        });
        authorized.map(drop)
    }

    pub(in crate::trusted) fn suppose_command(&self, line: &CommandLine, asked: &str, network: bool) -> Outcome<()> {
        self.authorizer
            .authorize(|checks| {
                checks.command(
                    line,
                    &[self.suppose_visible(checks, asked, Kind::Directory)?],
                    asked,
                    network,
                )
            })
            .map(drop)
    }

    fn suppose_visible(&self, checks: &Checks, asked: &str, kind: Kind) -> Outcome<PathBuf> {
        let roots = &self.workspace.roots;
        let path = roots.absolute_path(asked)?;
        roots.outermost(&path).ok_or_else(|| roots.escape(asked))?;
        checks.folders_above(&path, asked)?;
        checks.entry(&[Action::List], std::slice::from_ref(&path), kind, asked)?;
        Ok(path)
    }
}

fn needs_contents(action: Action) -> bool {
    matches!(action, Action::Read | Action::Write)
}

fn require_contents(action: Action, kind: Kind, asked: &str) -> Outcome<()> {
    if kind == Kind::Directory && needs_contents(action) {
        let message = format!(
            "'{asked}' is a folder, and {} applies to files. Name a file in it, or ask about list, create or delete.",
            action.name()
        );
        return Err(Code::Validation.because("is_a_directory", message));
    }
    Ok(())
}
