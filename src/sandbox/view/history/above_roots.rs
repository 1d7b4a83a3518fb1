//! Gives git what it reads above a root that is a folder of a larger work tree. Nothing else is there in a command's view.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::sandbox::view::layers::View;
use crate::trusted::host;
use crate::workspace::roots::Root;

/// They apply to the root too. Without them, `git add -A` would add what the person ignores, and `git clean` remove it.
const RULE_FILES: [&str; 2] = [".gitignore", ".gitattributes"];

impl View<'_> {
    /// The files to put above the roots, each with its text.
    pub(crate) fn files_above_roots(&self) -> BTreeMap<PathBuf, String> {
        let roots = &self.access.workspace.roots;
        let mut files = BTreeMap::new();
        for Root { path, .. } in roots.all_outermost().filter(|root| root.is_served()) {
            let Some(checkout) = roots.checkout_around(path).filter(|checkout| checkout.top != *path) else {
                continue;
            };
            let link = checkout.top.join(".git");
            if link != checkout.own_dir {
                files.insert(link, format!("gitdir: {}\n", checkout.own_dir.display()));
            }
            let above = path
                .ancestors()
                .skip(1)
                .take_while(|folder| folder.starts_with(&checkout.top));
            for file in above.flat_map(|folder| RULE_FILES.map(|name| folder.join(name))) {
                files.extend(rules_in(&file).map(|rules| (file, rules)));
            }
        }
        files
    }

    /// Each root is a mount, and git stops looking for its repository at the edge of one.
    pub(crate) fn discovery_variable(&self) -> Option<(&'static str, OsString)> {
        let mut checkouts = self.access.workspace.roots.checkouts();
        let is_needed = checkouts.any(|checkout| !checkout.scope.is_whole());
        is_needed.then(|| ("GIT_DISCOVERY_ACROSS_FILESYSTEM", "1".into()))
    }
}

/// The file's lines without its comments. Git follows no link to such a file either.
fn rules_in(file: &Path) -> Option<String> {
    if host::read_link(file).is_ok() || !host::is_file(file) {
        return None;
    }
    let bytes = host::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').split_inclusive('\n');
    Some(lines.filter(|line| !line.starts_with('#')).collect())
}
