//! Checks the gateway's own folders and the disks of the roots, by writing a probe to each and removing it.

use std::path::{Path, PathBuf};

use super::check::{Check, Health};
use crate::base::digest::random_id;
use crate::base::failure::Error;
use crate::platform;
use crate::trusted::host;
use crate::workspace::{DiskFeatures, probe_disk};

const MIN_FREE_BYTES: u64 = 256 << 20;

pub(super) fn folder_check(name: &str, flag: &str, folder: Result<PathBuf, Error>) -> Check {
    let fix = format!("Make it a folder that this user can write to, or choose another with {flag}.");
    let folder = match folder {
        Ok(folder) => folder,
        Err(error) => return Check::problem(Health::Fail, name, error.to_string(), fix),
    };
    let shown = folder.display();
    let probe = format!("doctor-{}", random_id());
    let examine = || {
        let dir = host::private_folder(&folder)?;
        host::publish(&dir, &probe, b"probe")?;
        dir.remove_file(&probe)?;
        let is_exposed = platform::is_exposed(&dir, "audit.pub")?;
        Ok::<_, std::io::Error>((is_exposed, platform::free_bytes(&platform::folder_as_file(&dir)?)?))
    };
    match examine() {
        Err(error) => Check::problem(Health::Fail, name, format!("{shown}: {error}"), fix),
        Ok((true, _)) => Check::problem(
            Health::Fail,
            name,
            format!("other users can read or change what is in {shown}"),
            format!("Run `{}` on {shown}.", platform::MAKE_PRIVATE),
        ),
        Ok((_, free)) if free < MIN_FREE_BYTES => Check::problem(
            Health::Warn,
            name,
            format!("{shown} has only {} MiB free", free >> 20),
            "Free some space: calls are refused once the disk is full.",
        ),
        Ok((_, free)) => Check::ok(
            name,
            format!("{shown} is private and writable, with {} MiB free", free >> 20),
        ),
    }
}

/// `state_device` is the device of the state folder. On the same device, undo keeps a file by renaming it.
pub(super) fn disk_check(root: &Path, state_device: Option<u64>) -> Check {
    let shown = root.display();
    let DiskFeatures {
        locks,
        exchange,
        extended_attributes,
        has_leases,
        device,
    } = match probe_disk(root) {
        Ok(features) => features,
        Err(error) => {
            let fix = "If agents are to change files there, let this user write to it.";
            return Check::problem(
                Health::Warn,
                "disk",
                format!("nothing can be made in {shown}: {error}"),
                fix,
            );
        }
    };
    if let Err(error) = locks {
        let detail = format!("{shown} has no locks ({error}), so every change there is refused");
        return Check::problem(
            Health::Fail,
            "disk",
            detail,
            "Mount it with locks, or serve another disk.",
        );
    }
    let gaps = [
        exchange
            .err()
            .map(|error| format!("no atomic exchange ({error}), so a replaced folder is missing for a moment")),
        extended_attributes
            .err()
            .map(|error| format!("no extended attributes ({error}), so those of a copy are dropped")),
        (!has_leases).then(|| "no leases, so a file's writer is noticed only if this user can see its process".into()),
    ];
    let gaps: Vec<String> = gaps.into_iter().flatten().collect();
    let keeping = if state_device == Some(device) {
        "renames"
    } else {
        "copies"
    };
    if gaps.is_empty() {
        let detail =
            format!("{shown} has locks, leases, atomic exchange and extended attributes; undo keeps {keeping}");
        return Check::ok("disk", detail);
    }
    let fix = "Changes work there. Keep databases and live logs on a local disk.";
    Check::problem(
        Health::Warn,
        "disk",
        format!("{shown} has {}; undo keeps {keeping}", gaps.join("; ")),
        fix,
    )
}
