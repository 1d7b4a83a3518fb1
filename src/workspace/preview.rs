//! What an agent could do, worked out without doing it. Only the operator sees the answers.

mod overview;

use std::path::{Path, PathBuf};

pub(crate) use overview::{ENTRY_ACTIONS, Right, Sighting};

use super::handle::never_served;
use super::reserved::Reserved;
use super::resolve::Lookup;
use super::roots::{Root, Roots, normalise};
use super::{Access, Workspace};
use crate::base::failure::{At, Code, Error, Outcome};
use crate::policy::{Action, CommandLine, Kind};

impl Workspace {
    /// Roots that need not exist. Only the `suppose` methods make sense in them.
    pub(crate) fn imagine(paths: &[PathBuf], own: &[PathBuf]) -> Result<Self, Error> {
        let top = Path::new(std::path::MAIN_SEPARATOR_STR);
        let mut workspace = Self::open(&[top.into()], &[])?;
        let named = |path: &PathBuf| {
            let root = Root::open(top).map_err(|error| Error::new(format!("{}: {error}", top.display())))?;
            Ok(root.called(normalise(path)))
        };
        workspace.roots = Roots(paths.iter().map(named).collect::<Result<_, Error>>()?);
        workspace.reserved = Reserved::new(own, &workspace.roots)?;
        Ok(workspace)
    }
}

impl Access<'_> {
    /// Decides as the tool for `action` would. If nothing is at `asked`, it is taken to be a
    /// `kind`. `exists` is set once that is known.
    pub(crate) fn foresee(&self, action: Action, asked: &str, kind: Kind, exists: &mut Option<bool>) -> Outcome<()> {
        let lookup = match action {
            Action::Create | Action::Write => Lookup::Write,
            Action::Delete => Lookup::Entry,
            _ => Lookup::Read,
        };
        self.together(|access| {
            let entry = access.locate(asked, lookup, kind)?;
            *exists = Some(entry.found.is_some());
            let kind = entry.kind().unwrap_or(kind);
            require_contents(action, kind, asked)?;
            if entry.found.is_none() && (action == Action::Create || entry.dangling) {
                access.require_room(&entry, kind)?;
            }
            if action != Action::List {
                access.require_on(&[action], &entry, kind)?;
            }
            Ok(entry.found.is_some_and(|found| !found.is_file()))
        })
        .and_then(|is_special| {
            if is_special && needs_contents(action) {
                Err(never_served()).at(asked)
            } else {
                Ok(())
            }
        })
    }

    /// As [`Self::foresee`], with no look at the disk: the folders on the way exist, and none is a link.
    pub(crate) fn suppose(&self, action: Action, asked: &str, kind: Kind) -> Outcome<()> {
        require_contents(action, kind, asked)?;
        self.together(|access| {
            let path = access.suppose_visible(asked, kind)?;
            if action == Action::Create {
                access.require_name_unhidden(&path, kind, asked)?;
            }
            access.require(&[action], &[path], kind, asked)
        })
    }

    pub(crate) fn suppose_command(&self, line: &CommandLine, asked: &str, network: bool) -> Outcome<()> {
        self.together(|access| {
            access.require_command(line, &[access.suppose_visible(asked, Kind::Directory)?], asked, network)
        })
    }

    fn suppose_visible(&self, asked: &str, kind: Kind) -> Outcome<PathBuf> {
        let roots = &self.workspace.roots;
        let path = roots.spell(asked)?;
        roots.outermost(&path).ok_or_else(|| roots.escape(asked))?;
        self.require_passage(&path, asked)?;
        self.require(&[Action::List], std::slice::from_ref(&path), kind, asked)?;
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
