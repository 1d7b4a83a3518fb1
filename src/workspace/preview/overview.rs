//! Goes through a tree, hidden entries too, and decides each action on each entry.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::FileType;

use super::needs_contents;
use crate::authz::{ANY_NAME, Refusal, trace};
use crate::base::failure::{At, Failure, Outcome};
use crate::policy::{Action, Kind, Verdict};
use crate::workspace::Access;
use crate::workspace::handle::{EntryHandle, Folder, kind_of};

pub(crate) const ENTRY_ACTIONS: [Action; 5] = [
    Action::List,
    Action::Read,
    Action::Create,
    Action::Write,
    Action::Delete,
];

/// The verdict on one action, and the causes of a refusal: rule ids, or else the gateway's reason.
pub(crate) struct Right {
    pub verdict: Verdict,
    pub causes: Vec<String>,
}

pub(crate) struct Sighting {
    pub path: PathBuf,
    /// 0 where the tree starts.
    pub depth: usize,
    pub kind: Kind,
    /// For each of [`ENTRY_ACTIONS`] that applies. `None` for a link or the start, which need their path resolved.
    pub rights: Option<[Option<Right>; 5]>,
    /// Why what this folder holds is missing, though the agent may be able to reach it.
    pub unopened: Option<String>,
}

impl Access<'_> {
    /// Shows `see` the entry at `asked`, then all that can be reached below it down to `deepest`:
    /// by name, and each folder before what it holds. It keeps one listing for each level.
    pub(in crate::trusted) fn overview(
        &self,
        asked: &str,
        deepest: usize,
        see: &mut dyn FnMut(Sighting),
    ) -> Outcome<()> {
        let roots = &self.workspace.roots;
        let path = trace(&roots.absolute_path(asked)?, &mut Vec::new());
        let root = roots.outermost(&path).ok_or_else(|| roots.escape(asked))?;
        // The operator may start below a folder that the agent cannot list, so `locate` will not do.
        let mut handle = root.entry_handle();
        for name in path.strip_prefix(&root.path).into_iter().flatten() {
            handle = handle.open_folder().at(asked)?.0.entry_handle(name);
        }
        let kind = kind_of(
            handle
                .metadata()
                .at(asked)?
                .ok_or_else(|| Failure::not_found(asked))?
                .file_type(),
        );
        let is_open = !self.workspace.boundary.hides(&path)
            && self
                .authorizer
                .authorize(|checks| checks.folders_above(&path.join(ANY_NAME), asked))
                .is_ok();
        let start = Sighting {
            path,
            depth: 0,
            kind,
            rights: None,
            unopened: None,
        };
        self.go_through(
            start,
            (kind == Kind::Directory && is_open).then_some(handle),
            deepest,
            see,
        );
        Ok(())
    }

    fn go_through(
        &self,
        mut sighting: Sighting,
        inside: Option<EntryHandle>,
        deepest: usize,
        see: &mut dyn FnMut(Sighting),
    ) {
        let depth = sighting.depth + 1;
        let listed = inside
            .filter(|_| depth <= deepest)
            .map(|handle| self.sorted(&handle, depth))
            .transpose();
        sighting.unopened = listed.as_ref().err().map(ToString::to_string);
        see(sighting);
        let Ok(Some((folder, entries))) = listed else { return };
        for (name, file_type) in entries {
            let handle = folder.entry_handle(name);
            let kind = kind_of(file_type);
            let rights = (kind != Kind::Symlink)
                .then(|| ENTRY_ACTIONS.map(|action| self.right(action, &handle.path, file_type)));
            let sighting = Sighting {
                path: handle.path.clone(),
                depth,
                kind,
                rights,
                unopened: None,
            };
            let is_open = kind == Kind::Directory && self.authorizer.allows_passing(&handle.path);
            self.go_through(sighting, is_open.then_some(handle), deepest, see);
        }
    }

    fn sorted(&self, handle: &EntryHandle, depth: usize) -> io::Result<(Folder, Vec<(OsString, FileType)>)> {
        if depth > self.limits.walk_depth {
            return Err(io::Error::other(format!(
                "it lies {} folders deep. Name it as the start",
                self.limits.walk_depth
            )));
        }
        let folder = self.enter(handle, &handle.path.to_string_lossy())?;
        let mut entries = folder.entries()?.collect::<io::Result<Vec<_>>>()?;
        entries.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Ok((folder, entries))
    }

    fn right(&self, action: Action, path: &Path, file_type: FileType) -> Option<Right> {
        if file_type.is_dir() && needs_contents(action) {
            return None;
        }
        let names = [path.to_owned()];
        let kind = kind_of(file_type);
        let query = |action| self.authorizer.query(&[action], &names, kind);
        let denied = |cause: &str| Right {
            verdict: Verdict::Deny,
            causes: vec![cause.into()],
        };
        Some(match query(Action::List).and_then(|()| query(action)) {
            Ok(()) if needs_contents(action) && !file_type.is_file() => denied("special_file"),
            Ok(()) => Right {
                verdict: Verdict::Allow,
                causes: Vec::new(),
            },
            Err(Refusal::Reserved) => denied("gateway_file"),
            Err(Refusal::Policy(_, _, ruling)) if ruling.rules.is_empty() => Right {
                verdict: ruling.verdict,
                ..denied("not_permitted")
            },
            Err(Refusal::Policy(_, _, ruling)) => Right {
                verdict: ruling.verdict,
                causes: ruling.rules.iter().map(|rule| rule.id.clone()).collect(),
            },
        })
    }
}
