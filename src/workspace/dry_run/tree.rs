//! Walks a tree, including the entries that the agent cannot list, and decides each action on each entry.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use cap_std::fs::FileType;

use super::request::needs_contents;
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

/// The cause that goes with an allowed `read` of a file in which secrets are masked.
pub(crate) const MASKED: &str = "masked";

/// The verdict on one action, and the causes of a denial: rule ids, or else the gateway's reason.
pub(crate) struct ActionVerdict {
    pub verdict: Verdict,
    pub causes: Vec<String>,
}

/// An entry, and what the agent may do with it.
pub(crate) struct TreeEntry {
    pub path: PathBuf,
    /// 0 where the tree starts.
    pub depth: usize,
    pub kind: Kind,
    /// One for each of [`ENTRY_ACTIONS`] that applies. It is `None` for a link and for the start, whose paths have
    /// to be resolved first.
    pub verdicts: Option<[Option<ActionVerdict>; 5]>,
    /// Why this folder could not be listed. The agent may still be able to reach its contents.
    pub listing_error: Option<String>,
}

impl Access<'_> {
    /// Calls `visit` on the entry at `asked`, then on all that can be reached below it down to `max_depth`. The order
    /// is by name, with each folder before its contents. One listing is held in memory for each level.
    pub(in crate::trusted) fn dry_run_tree(
        &self,
        asked: &str,
        max_depth: usize,
        visit: &mut dyn FnMut(TreeEntry),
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
        let start = TreeEntry {
            path,
            depth: 0,
            kind,
            verdicts: None,
            listing_error: None,
        };
        self.visit_subtree(
            start,
            (kind == Kind::Directory && is_open).then_some(handle),
            max_depth,
            visit,
        );
        Ok(())
    }

    fn visit_subtree(
        &self,
        mut entry: TreeEntry,
        inside: Option<EntryHandle>,
        max_depth: usize,
        visit: &mut dyn FnMut(TreeEntry),
    ) {
        let depth = entry.depth + 1;
        let listed = inside
            .filter(|_| depth <= max_depth)
            .map(|handle| self.sorted_listing(&handle, depth))
            .transpose();
        entry.listing_error = listed.as_ref().err().map(ToString::to_string);
        visit(entry);
        let Ok(Some((folder, entries))) = listed else { return };
        for (name, file_type) in entries {
            let handle = folder.entry_handle(name);
            let kind = kind_of(file_type);
            let verdicts = (kind != Kind::Symlink)
                .then(|| ENTRY_ACTIONS.map(|action| self.action_verdict(action, &handle, file_type)));
            let entry = TreeEntry {
                path: handle.path.clone(),
                depth,
                kind,
                verdicts,
                listing_error: None,
            };
            let is_open = kind == Kind::Directory && self.authorizer.allows_passing(&handle.path);
            self.visit_subtree(entry, is_open.then_some(handle), max_depth, visit);
        }
    }

    fn sorted_listing(&self, handle: &EntryHandle, depth: usize) -> io::Result<(Folder, Vec<(OsString, FileType)>)> {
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

    fn action_verdict(&self, action: Action, handle: &EntryHandle, file_type: FileType) -> Option<ActionVerdict> {
        if file_type.is_dir() && needs_contents(action) {
            return None;
        }
        let names = [handle.path.clone()];
        let kind = kind_of(file_type);
        let query = |action| self.authorizer.query(&[action], &names, kind);
        let denied = |cause: &str| ActionVerdict {
            verdict: Verdict::Deny,
            causes: vec![cause.into()],
        };
        Some(match query(Action::List).and_then(|()| query(action)) {
            Ok(()) if needs_contents(action) && !file_type.is_file() => denied("special_file"),
            Ok(()) if action == Action::Read && self.is_masked(handle, &names, &[]) => ActionVerdict {
                verdict: Verdict::Allow,
                causes: vec![MASKED.into()],
            },
            Ok(()) => ActionVerdict {
                verdict: Verdict::Allow,
                causes: Vec::new(),
            },
            Err(Refusal::Reserved) => denied("gateway_file"),
            Err(Refusal::Policy(_, _, ruling)) if ruling.rules.is_empty() => ActionVerdict {
                verdict: ruling.verdict,
                ..denied("not_permitted")
            },
            Err(Refusal::Policy(_, _, ruling)) => ActionVerdict {
                verdict: ruling.verdict,
                causes: ruling.rules.iter().map(|rule| rule.id.clone()).collect(),
            },
        })
    }
}
