//! Checks whether git tracks files that the policy protects.

use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::check::{Check, Health};
use crate::admin::policy::dry_run::DryRun;
use crate::base::caller::Caller;
use crate::gateway::Builder;
use crate::policy::question::Question;
use crate::policy::{Action, Entry, Kind, Verdict};
use crate::trusted::host;
use crate::workspace::roots::Root;
use crate::workspace::tracked_paths;

const MAX_NAMED_FILES: usize = 10;

/// Their history is closed, but that limits git in commands, and a remote has them too. Returns `None` if the root has
/// no git index.
pub(super) fn tracked_check(root: &Path, dry_run: &DryRun, caller: &Caller) -> Option<Check> {
    let root = host::real_path(root).ok()?;
    let policy = &dry_run.policy;
    let cache = policy.decision_cache(caller, Timestamp::now());
    let is_protected = |path: &PathBuf| {
        let file = root.join(path);
        let entry = Entry::new(&root, &file, Kind::File);
        let classified = policy.classify(&cache, &entry);
        let is_allowed = |action| match classified.rulings(action).verdict() {
            Some(verdict) => verdict == Verdict::Allow,
            // The verdict depends on what the file holds.
            None => dry_run
                .ask(
                    caller,
                    Timestamp::now(),
                    &Question::new(action, &file.to_string_lossy()),
                )
                .is_ok_and(|found| found.verdict == Verdict::Allow),
        };
        !(is_allowed(Action::List) && is_allowed(Action::Read))
    };
    let protected: Vec<PathBuf> = tracked_paths(&Root::open(&root.join(".git")).ok()?.folder())?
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

/// Says which repositories outside the roots commands get, or could get with `--exec-git`.
pub(super) fn outer_checks(gateway: &Builder) -> Vec<Check> {
    const NAME: &str = "outer repository";
    let roots = match gateway.open_roots(true) {
        Ok(roots) => roots,
        Err(error) if gateway.commands.git => {
            let fix = "Mend that, or leave out --exec-git.";
            return vec![Check::problem(Health::Fail, NAME, error.to_string(), fix)];
        }
        // A root that cannot be opened is reported by the check of its disk.
        Err(_) => return Vec::new(),
    };
    let check = |root: &Root| {
        let path = root.path.display();
        if root.lacks_repository {
            let detail = format!("commands cannot use git in {path}, as its repository lies outside the roots");
            return Some(Check::problem(Health::Warn, NAME, detail, "Add --exec-git."));
        }
        (!root.is_served()).then(|| Check::ok(NAME, format!("commands use {path}")))
    };
    roots.iter().filter_map(check).collect()
}
