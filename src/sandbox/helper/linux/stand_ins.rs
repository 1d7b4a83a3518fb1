//! Builds the overlay layer that shows each closed file as a regular, empty one that cannot be opened.
//!
//! A mode alone would not do: root keeps the capability to ignore it, and an owner can change it. So the stand-ins are
//! reached through an overlay of their own, mounted without that capability. The kernel checks each access to an
//! overlay's layers with the rights of whoever mounted it, and so refuses every process.
//!
//! Each stand-in also has an extended attribute, which cannot be read either. The kernel therefore cannot copy it to the
//! command's upper layer: it cannot be renamed, linked or changed, and so can never be committed. It can be removed, or
//! replaced by another file, which the policy then decides on.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, XattrFlags};
use rustix::mount::MountFlags;
use rustix::thread::{CapabilitySet, CapabilitySets};

const ATTRIBUTE: &str = "user.fsgate.closed";

/// Returns the layer, with a stand-in at each of the relative `paths`. It is built in the folder `in_memory`.
/// Before Linux 6.6 tmpfs has no extended attributes, and the files are then made in the new folder `on_disk`.
#[expect(
    clippy::disallowed_methods,
    reason = "the folders are on the helper's own tmpfs, or in the run's folder"
)]
pub(super) fn build_layer(in_memory: &Path, on_disk: &Path, paths: &[&Path]) -> io::Result<PathBuf> {
    let files = match rustix::fs::setxattr(in_memory, ATTRIBUTE, b"y", XattrFlags::empty()) {
        Ok(()) => in_memory.join("files"),
        Err(_) => on_disk.to_owned(),
    };
    for path in paths {
        let at = files.join(path);
        at.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::create_new(at)?;
        rustix::fs::fsetxattr(&file, ATTRIBUTE, b"y", XattrFlags::empty())?;
        rustix::fs::fchmod(&file, Mode::empty())?;
    }

    // An overlay without an upper layer needs two lower ones.
    let empty = in_memory.join("empty");
    let layer = in_memory.join("layer");
    fs::create_dir(&empty)?;
    fs::create_dir(&layer)?;
    let files = File::open(files)?;
    let empty = File::open(empty)?;
    let mount_point = File::open(&layer)?;
    // With descriptors, the mount needs no right to the folders above these.
    let name = |folder: &File| format!("/proc/self/fd/{}", folder.as_raw_fd());
    let options = CString::new(format!("lowerdir={}:{},userxattr", name(&files), name(&empty)))?;
    let flags = MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NODEV;

    let all = rustix::thread::capabilities(None)?;
    let only_mounting = CapabilitySets {
        effective: CapabilitySet::SYS_ADMIN,
        ..all
    };
    rustix::thread::set_capabilities(None, only_mounting)?;
    rustix::mount::mount("overlay", name(&mount_point), "overlay", flags, options.as_c_str())?;
    rustix::thread::set_capabilities(None, all)?;
    Ok(layer)
}
