//! Carries mounts over into a folder that the agent keeps, as when a root lies in /tmp.
//!
//! The agent decides what such a folder holds, and another of its commands may be changing that now. A link there could
//! lead a mount point anywhere on the host. So those mounts are made in a tmpfs first, and here only the entries at its top
//! are bound into the kept folder, by descriptor.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::platform::{self, Dir};
use crate::trusted::host;

/// `at` has the tmpfs with its mounts. The mount at `kept` gets them too, and takes its place.
#[expect(
    clippy::disallowed_methods,
    reason = "both folders are the helper's own mount points"
)]
pub(super) fn put_in_place(kept: &Path, at: &Path) -> io::Result<()> {
    let from = host::folder(at)?;
    let to = host::folder(kept)?;
    for entry in from.entries()? {
        let entry = entry?;
        let name = entry.file_name();
        let kind = entry.file_type()?;
        if kind.is_symlink() {
            let _ = platform::copy_link(&from, &name, &to, &name);
            continue;
        }
        let open = || open_mount_point(&to, &name, kind.is_dir());
        let point = open().or_else(|_| to.remove_file(&name).and_then(|()| open()))?;
        rustix::mount::mount_bind_recursive(at.join(name), format!("/proc/self/fd/{}", point.as_raw_fd()))?;
    }
    Ok(rustix::mount::mount_move(kept, at)?)
}

#[expect(
    clippy::disallowed_methods,
    reason = "`name` is one entry of an open folder, and is not followed"
)]
fn open_mount_point(folder: &Dir, name: &OsStr, is_folder: bool) -> io::Result<OwnedFd> {
    let flags = if is_folder {
        let _ = folder.create_dir(name);
        OFlags::PATH | OFlags::DIRECTORY
    } else {
        OFlags::CREATE | OFlags::NONBLOCK
    };
    Ok(rustix::fs::openat(
        folder,
        name,
        flags | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::RUSR,
    )?)
}
