//! The folder in the state folder that an agent keeps between commands. It holds its `$HOME` and its download caches.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::run_dir::{RunDir, STATE};
use crate::base::digest::sha256;
use crate::base::failure::{At, Code, Outcome};
use crate::platform;
use crate::trusted::host;
use crate::workspace::{Access, CommandPermit};

/// Each set of roots has its own, so that nothing is carried from project to project.
pub(super) fn agent_folder_path(access: &Access, state: &Path) -> PathBuf {
    let roots = access
        .workspace
        .roots
        .iter()
        .map(|root| root.path.as_os_str().as_encoded_bytes());
    let key: Vec<&[u8]> = [access.authorizer.agent().as_bytes()]
        .into_iter()
        .chain(roots)
        .collect();
    state.join("homes").join(format!("{:.32}", sha256(key.join(&0))))
}

/// Makes the folder if it is missing.
pub(super) fn agent_folder(permit: &CommandPermit, state: &Path) -> io::Result<PathBuf> {
    let folder = agent_folder_path(permit.access, state);
    platform::create_private_folders(&folder.join("home"))?;
    host::real_path(&folder)
}

/// A home that ends with the run, for a tier without overlays. Links show it what the `kept` one holds. `.cache` is left
/// out, because programs need to write there and can do without what it held.
pub(super) fn make_temporary(kept: &Path, run_dir: &RunDir) -> Outcome<PathBuf> {
    let home = run_dir.create_folder("home")?;
    for entry in host::folder(kept).and_then(|kept| kept.entries()).at(STATE)? {
        let name = entry.at(STATE)?.file_name();
        if name != ".cache" {
            platform::link_to_folder(&kept.join(&name), &home.join(name)).at(STATE)?;
        }
    }
    Ok(home)
}

/// Programs run what they find in `$HOME`, so an approval covers that folder as it covers the roots.
pub(super) fn require_unchanged_since_request(permit: &CommandPermit, state: &Path) -> Outcome<()> {
    if let Some(requested) = permit.approval_requested_at()
        && has_changed_since(&agent_folder(permit, state).at(STATE)?, requested)
    {
        let message = "Your $HOME has changed since a person was shown this command, so it needs approval again.";
        return Err(Code::ApprovalRequired.because("approval_required", message));
    }
    Ok(())
}

/// Whether anything in the agent's folder has changed after `time`. What cannot be read counts as changed.
#[expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "this reads only times, in the state folder, and follows no link"
)]
fn has_changed_since(folder: &Path, time: SystemTime) -> bool {
    let is_newer = |entry: ignore::DirEntry| {
        let changed = platform::change_time(&Metadata::from_just_metadata(entry.path().symlink_metadata()?));
        // Any command makes the folders at the top, and mounting a cache marks its own.
        let is_agents = entry.depth() > 1 || (entry.file_name() == "home" && entry.path().read_dir()?.next().is_some());
        Ok::<_, io::Error>(is_agents && changed > time)
    };
    let mut entries = ignore::WalkBuilder::new(folder).standard_filters(false).build();
    entries.any(|entry| entry.map_or(true, |entry| is_newer(entry).unwrap_or(true)))
}
