//! Checks whether git tracks files that the policy protects.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::check::{Check, Health};
use crate::base::caller::Caller;
use crate::policy::{Action, Entry, Kind, Policy};
use crate::trusted::host;
use crate::workspace::tracked_paths;

const MAX_NAMED_FILES: usize = 10;

/// Their history is closed, but that limits git in commands, and a remote has them too. Returns `None` if the root has no git index.
pub(super) fn tracked_check(root: &Path, policy: &Policy, caller: &Caller) -> Option<Check> {
    let root = host::real_path(root).ok()?;
    let cache = policy.decision_cache(caller, Timestamp::now());
    let is_protected = |path: &PathBuf| {
        let entry = Entry::new(&root, &root.join(path), Kind::File);
        [Action::List, Action::Read]
            .into_iter()
            .any(|action| !policy.decide_entry(&cache, &entry)(action).allows())
    };
    let protected: Vec<PathBuf> = tracked_paths(&host::read(&root.join(".git/index")).ok()?)?
        .into_iter()
        .filter(is_protected)
        .collect();
    let named: Vec<String> = protected
        .iter()
        .take(MAX_NAMED_FILES)
        .map(|path| format!("{path:?}"))
        .collect();
    let more = if protected.len() > named.len() {
        format!(" and {} more", protected.len() - named.len())
    } else {
        String::new()
    };
    Some(if protected.is_empty() {
        Check::ok("git", format!("tracks no protected file in {}", root.display()))
    } else {
        Check::problem(
            Health::Warn,
            "git",
            format!(
                "tracks protected files in {}, so commands cannot run `git gc` there, or push them: {}{more}",
                root.display(),
                named.join(", ")
            ),
            "Replace those secrets, take the files out with `git rm --cached`, and add them to .gitignore.",
        )
    })
}
