//! Sums up a command's changes in a few lines, however many there are.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::audit::Change;
use crate::policy::Action;

const MAX_LISTED_PATHS: usize = 50;
const MAX_LISTED_FOLDERS: usize = 20;
/// What an item takes besides its path.
const ITEM_BYTES: usize = 16;

/// Counts the changes, in all and by folder, and lists as many paths and folders as fit in `max_bytes` bytes each.
pub(super) fn summary(changes: &[Change], max_bytes: usize) -> Value {
    let folders = by_folder(changes);
    let mut listed: Vec<&Change> = changes.iter().collect();
    if changes.len() > MAX_LISTED_PATHS {
        // The lock file that an install changed says more than the first of its 30,000 files.
        let mut groups = Vec::from_iter(folders.values());
        groups.sort_by_key(|group| group.len());
        listed = groups.into_iter().flatten().copied().collect();
    }
    let paths = listed.iter().map(|change| {
        (
            change.path.len(),
            json!({ "action": change.action, "path": change.path }),
        )
    });
    let paths = fitting(paths.take(MAX_LISTED_PATHS), max_bytes);
    let folders = folders.iter().map(|(folder, group)| {
        let counts = counts(group.iter().copied())
            .into_iter()
            .filter(|(_, count)| count != 0);
        let path = ("path", folder.to_string_lossy().into());
        (folder.as_os_str().len(), [path].into_iter().chain(counts).collect())
    });
    let rest = [
        ("truncated", (paths.len() < changes.len()).into()),
        ("paths", paths.into()),
        ("folders", fitting(folders.take(MAX_LISTED_FOLDERS), max_bytes).into()),
    ];
    counts(changes.iter()).into_iter().chain(rest).collect()
}

fn counts<'c>(changes: impl Iterator<Item = &'c Change> + Clone) -> [(&'static str, Value); 3] {
    let count = |action| changes.clone().filter(|change| change.action == action).count().into();
    [
        ("created", count(Action::Create)),
        ("written", count(Action::Write)),
        ("deleted", count(Action::Delete)),
    ]
}

/// Each item comes with the length of its path.
fn fitting(items: impl Iterator<Item = (usize, Value)>, mut max_bytes: usize) -> Vec<Value> {
    let take = |(bytes, item): (usize, Value)| {
        max_bytes = max_bytes.checked_sub(bytes + ITEM_BYTES)?;
        Some(item)
    };
    items.map_while(take).collect()
}

/// Groups the changes by their folders. While there are too many, the deepest join their parents.
fn by_folder(changes: &[Change]) -> BTreeMap<PathBuf, Vec<&Change>> {
    let mut folders = BTreeMap::<PathBuf, Vec<&Change>>::new();
    for change in changes {
        let folder = Path::new(&change.path).parent().unwrap_or(Path::new(""));
        let whole = folder
            .ancestors()
            .filter(|folder| folder.ends_with(".git") || folder.ends_with("node_modules"));
        folders
            .entry(whole.last().unwrap_or(folder).into())
            .or_default()
            .push(change);
    }
    while folders.len() > MAX_LISTED_FOLDERS {
        let depth = folders
            .keys()
            .map(|folder| folder.iter().count())
            .max()
            .unwrap_or_default();
        for (folder, group) in Vec::from_iter(folders.extract_if(.., |folder, _| folder.iter().count() == depth)) {
            folders
                .entry(folder.parent().unwrap_or(Path::new("")).into())
                .or_default()
                .extend(group);
        }
    }
    folders
}
