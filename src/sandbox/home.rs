//! The folder in the state folder that an agent keeps between commands. It holds its `$HOME` and its download caches.

use std::io;
use std::path::{Path, PathBuf};

use super::run_dir::{RunDir, STATE};
use super::written::changed_since;
use crate::base::digest::sha256;
use crate::base::failure::{At, Code, Outcome};
use crate::platform;
use crate::trusted::host;
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::{Access, CommandPermit};

const MAX_CACHE_DEPTH: usize = 64;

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

/// Programs run what they find in `$HOME` and `tmp`, so an approval covers those folders as it covers the roots.
pub(super) fn require_unchanged_since_request(permit: &CommandPermit, state: &Path, tmp: &Path) -> Outcome<()> {
    let Some(requested) = permit.approval_requested_at() else {
        return Ok(());
    };
    let folder = agent_folder(permit, state).at(STATE)?;
    let mut has_changed = false;
    let is_read = changed_since(&folder, requested, &mut |entry, _| {
        // Any command makes the folders at the top.
        has_changed |= entry.folder.path != folder || (entry.name == "home" && !is_empty(entry));
    });
    let mut changed = (has_changed || !is_read).then(|| "Your $HOME".to_owned());
    let is_read = changed_since(tmp, requested, &mut |entry, metadata| {
        // A job's log grows all the time, and nothing runs it unless the line says so. Mount points are empty folders.
        let is_log = entry
            .path
            .extension()
            .is_some_and(|suffix| suffix == "log" || suffix == "out")
            && !permit.line.contains(&*entry.name.to_string_lossy());
        let is_empty_folder = metadata.is_dir() && is_empty(entry);
        if !is_log && !is_empty_folder {
            changed.get_or_insert_with(|| "A file in /tmp".into());
        }
    });
    let Some(changed) = changed.or((!is_read).then(|| "/tmp".into())) else {
        return Ok(());
    };
    let message = format!(
        "{changed} has changed since a person was shown this command, so it needs approval again. If a job keeps \
         writing there, stop it first."
    );
    Err(Code::ApprovalRequired.because("approval_required", message))
}

fn is_empty(folder: &EntryHandle) -> bool {
    let entries = folder.open_folder().and_then(|(folder, _)| folder.entries());
    entries.is_ok_and(|mut entries| entries.next().is_none())
}

/// Moves what a command downloaded, from the upper layer `from` into the agent's own cache `to`.
pub(super) fn keep_downloads(from: &Folder, to: &Folder, depth: usize) -> io::Result<()> {
    for (name, _) in from.entries()?.collect::<io::Result<Vec<_>>>()? {
        let [new, kept] = [from, to].map(|folder| folder.entry_handle(&name));
        let Some(metadata) = new.metadata()?.filter(|new| !platform::is_whiteout(new)) else {
            continue;
        };
        if metadata.is_dir()
            && kept.is_folder()?
            && depth < MAX_CACHE_DEPTH
            && !platform::is_opaque(&new.open_folder()?.0.dir)?
        {
            keep_downloads(&new.open_folder()?.0, &kept.open_folder()?.0, depth + 1)?;
            continue;
        }
        if metadata.is_dir() || kept.is_folder()? {
            kept.remove_all()?;
        }
        from.dir.rename(&name, &to.dir, &name)?;
    }
    Ok(())
}
