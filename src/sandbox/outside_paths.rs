//! Gathers the system's folders, the toolchains and the operator's choices into the trees that a command may read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::operator_settings::OperatorSettings;
use super::search_path::is_outside;
use super::settings::Settings;
use super::shared::Shared;
use super::view::{Mask, ScanMode};
use crate::base::failure::Outcome;
use crate::trusted::host;
use crate::workspace::{CommandPermit, trace};

/// These are often links that lead out of /etc.
const LINKED_ETC_FILES: [&str; 2] = ["/etc/resolv.conf", "/etc/localtime"];

/// What a command may read outside the roots.
pub(super) struct OutsidePaths {
    /// Real paths, with their masks. None is visible through another.
    pub trees: Vec<(PathBuf, Vec<Mask>)>,
    /// The links by which the paths, as the operator wrote them, lead there.
    pub links: Vec<PathBuf>,
}

impl OutsidePaths {
    pub(super) fn find(
        permit: &CommandPermit,
        settings: &Settings,
        shared: &Shared,
        operator: &OperatorSettings,
    ) -> Outcome<Self> {
        let toolchains = &shared.toolchains;
        let mut outside_paths = Self {
            trees: Vec::new(),
            links: toolchains.links.iter().cloned().collect(),
        };
        let mut wanted: BTreeMap<_, _> = toolchains
            .readable
            .iter()
            .map(|path| (path.clone(), ScanMode::Installed))
            .collect();
        let named_by_settings = operator
            .named_paths
            .iter()
            .chain(shared.cargo.iter().flat_map(|cargo| &cargo.readable))
            .filter(|path| is_outside(path, permit.access) && !host::is_too_wide(&trace(path).0));
        let whole = LINKED_ETC_FILES
            .iter()
            .map(Path::new)
            .chain(named_by_settings.map(PathBuf::as_path))
            .chain(settings.readable.iter().map(PathBuf::as_path));
        for (path, mode) in whole
            .map(|path| (path, ScanMode::Whole))
            .chain([(Path::new("/etc"), ScanMode::PublicOnly)])
        {
            let (real, links) = trace(path);
            // An agent can point a link in a root anywhere.
            if host::exists(&real) && !links.iter().chain([&real]).any(|path| permit.is_in_roots(path)) {
                outside_paths.links.extend(links);
                wanted.insert(real, mode);
            }
        }
        let mut scan_modes = Vec::new();
        for (path, mode) in wanted {
            let outer = outside_paths.tree_containing(&path);
            // A folder that the operator names is scanned in full, even inside an installation.
            if outer.is_some_and(|at| scan_modes.get(at) != Some(&ScanMode::Installed) || mode == ScanMode::Installed) {
                continue;
            }
            let Some(masks) = shared.outside.masks(permit, &path, mode)? else {
                continue;
            };
            match outer.and_then(|at| outside_paths.trees.get_mut(at)) {
                Some((_, outer_masks)) => outer_masks.extend(masks),
                None => {
                    outside_paths.trees.push((path, masks));
                    scan_modes.push(mode);
                }
            }
        }
        Ok(outside_paths)
    }

    /// The index of the tree through which `path` is visible.
    pub(super) fn tree_containing(&self, path: &Path) -> Option<usize> {
        self.trees
            .iter()
            .rposition(|(top, masks)| path.starts_with(top) && !masks.iter().any(|mask| mask.covers(path)))
    }
}
