//! Decides one request, either on the files as they are or without any files.

use std::path::{Path, PathBuf};

use crate::authz::Checks;
use crate::base::failure::{At, Code, Error, Outcome};
use crate::policy::{Action, CommandLine, Kind};
use crate::secrets::Blocks;
use crate::workspace::Network;
use crate::workspace::handle::{EntryHandle, special_file};
use crate::workspace::open_file::OpenFile;
use crate::workspace::resolve::Lookup;
use crate::workspace::roots::{Root, Roots, normalise};
use crate::workspace::write::check_new_entry;
use crate::workspace::{Access, Workspace};

/// What a dry run learned of the entry, as far as it got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Observed {
    pub exists: Option<bool>,
    /// The agent may read the file, and gets masks in place of secrets.
    pub is_masked: bool,
}

impl Workspace {
    /// A workspace whose roots need not exist. Only the `*_without_files` methods of [`Access`] make sense in it.
    pub(crate) fn without_files(paths: &[PathBuf], own: &[PathBuf]) -> Result<Self, Error> {
        let top = Path::new(std::path::MAIN_SEPARATOR_STR);
        let named = |path: &PathBuf| {
            let root = Root::open(top).map_err(|error| Error::new(format!("{}: {error}", top.display())))?;
            Ok(root.with_path(normalise(path)))
        };
        Self::new(Roots(paths.iter().map(named).collect::<Result<_, Error>>()?), own)
    }
}

impl Access<'_> {
    /// Decides as the tool for `action` would. If nothing is at `asked`, it is taken to be a `kind`.
    pub(in crate::trusted) fn dry_run(
        &self,
        action: Action,
        asked: &str,
        kind: Kind,
        observed: &mut Observed,
    ) -> Outcome<()> {
        let lookup = match action {
            Action::Create | Action::Write => Lookup::Write,
            Action::Delete => Lookup::Entry,
            _ => Lookup::Read,
        };
        let (entry, _) = self.authorizer.authorize(|checks| {
            let entry = self.locate(checks, asked, lookup, kind)?;
            observed.exists = Some(entry.found.is_some());
            let kind = entry.kind().unwrap_or(kind);
            require_contents(action, kind, asked)?;
            if entry.found.is_none() && (action == Action::Create || entry.dangling) {
                check_new_entry(checks, &entry, kind)?;
            }
            if action != Action::List {
                entry.check(checks, &with_read(action), kind)?;
            }
            Ok(entry)
        })?;
        let Some(found) = &entry.found else { return Ok(()) };
        if !found.is_file() && needs_contents(action) {
            return Err(special_file()).at(asked);
        }
        observed.is_masked = action == Action::Read && self.is_masked(&entry.handle, &entry.names, &entry.links);
        Ok(())
    }

    /// Whether a read of the regular file would hold a mask. One that cannot be opened gives the agent nothing.
    pub(super) fn is_masked(&self, handle: &EntryHandle, names: &[PathBuf], links: &[PathBuf]) -> bool {
        let reveals = |names, kind| self.authorizer.allows(&[Action::Reveal], names, kind);
        let holds_secret = || {
            let (file, metadata) = handle.open_file()?;
            let file = OpenFile::new(file, metadata.len(), self.control);
            Blocks::new(file, self.masker_for(&handle.path)).holds_secret()
        };
        !(reveals(names, Kind::File) && reveals(links, Kind::Symlink)) && holds_secret().unwrap_or(false)
    }

    /// As [`Self::dry_run`], without reading the disk. It assumes that the folders on the way exist and are not links.
    pub(in crate::trusted) fn dry_run_without_files(&self, action: Action, asked: &str, kind: Kind) -> Outcome<()> {
        require_contents(action, kind, asked)?;
        let authorized = self.authorizer.authorize(|checks| {
            let path = self.require_listable(checks, asked, kind)?;
            if action == Action::Create {
                checks.new_name(&path, kind, asked)?;
            }
            checks.entry(&with_read(action), &[path], kind, asked)
        });
        authorized.map(drop)
    }

    pub(in crate::trusted) fn dry_run_command_without_files(
        &self,
        line: &CommandLine,
        asked: &str,
        network: &Network,
    ) -> Outcome<()> {
        let check = |checks: &Checks| {
            let names = [self.require_listable(checks, asked, Kind::Directory)?];
            checks.command(line, &names, asked, network.whole)?;
            self.check_network(checks, line, &names, network)
        };
        self.authorizer.authorize(check).map(drop)
    }

    fn require_listable(&self, checks: &Checks, asked: &str, kind: Kind) -> Outcome<PathBuf> {
        let roots = &self.workspace.roots;
        let path = roots.absolute_path(asked)?;
        roots.outermost(&path).ok_or_else(|| roots.escape(asked))?;
        checks.folders_above(&path, asked)?;
        checks.entry(&[Action::List], std::slice::from_ref(&path), kind, asked)?;
        Ok(path)
    }
}

pub(super) fn needs_contents(action: Action) -> bool {
    matches!(action, Action::Read | Action::Reveal | Action::Write)
}

/// `reveal` counts only together with `read`.
fn with_read(action: Action) -> Vec<Action> {
    match action {
        Action::Reveal => vec![Action::Read, action],
        _ => vec![action],
    }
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
