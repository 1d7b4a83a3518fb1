//! Carries out the renames that an overlay refuses with `EXDEV`: of a folder that was there before the command, and
//! between the overlays of a root that holds a mount point.
//!
//! The kernel reports each of the command's renames here. Any other is left to it, so this guards nothing. It works only
//! in the overlays, which the command can change anyway, and with the command's own capabilities.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use cap_fs_ext::{DirExt, MetadataExt};
use rustix::fs::{Mode, OFlags, RenameFlags};
use rustix::io::Errno;
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::copies::copy_entry;
use super::sys;
use crate::authz::STAGING_PREFIX;
use crate::base::digest::random_id;
use crate::platform::{self, Dir};

pub(super) const CALLS: &[libc::c_long] = &[
    libc::SYS_renameat2,
    #[cfg(not(any(target_arch = "riscv64", target_arch = "loongarch64")))]
    libc::SYS_renameat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
];
const MAX_DEPTH: usize = 256;

/// A name in an open folder.
#[derive(Clone, Copy)]
struct Place<'a>(&'a Dir, &'a OsStr);

/// Answers the next call. `overlays` are the devices of the overlays.
pub(super) fn serve(listener: &OwnedFd, overlays: &[u64]) {
    if let Ok(call) = sys::next_call(listener) {
        sys::answer_call(listener, call.id, emulate(&call, overlays));
    }
}

/// `None` if the call is left to the kernel.
#[expect(
    clippy::disallowed_methods,
    reason = "this reads the call's arguments from the command's memory"
)]
fn emulate(call: &libc::seccomp_notif, overlays: &[u64]) -> Option<io::Result<()>> {
    let here = libc::AT_FDCWD as u64;
    let [old_folder, old, new_folder, new, flags] = match (libc::c_long::from(call.data.nr), call.data.args) {
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_rename, [old, new, ..]) => [here, old, here, new, 0],
        (libc::SYS_renameat2, [arguments @ .., _]) => arguments,
        (_, [old_folder, old, new_folder, new, ..]) => [old_folder, old, new_folder, new, 0],
    };
    let flags = RenameFlags::from_bits(flags as u32).filter(|flags| RenameFlags::NOREPLACE.contains(*flags))?;
    let memory = File::open(format!("/proc/{}/mem", call.pid)).ok()?;
    let read = |folder: u64, address| {
        let mut bytes = [0; libc::PATH_MAX as usize];
        let length = memory.read_at(&mut bytes, address).ok()?;
        let path = bytes.get(..memchr::memchr(0, bytes.get(..length)?)?)?;
        let start = match folder as i32 {
            number if number == here as i32 => "cwd".into(),
            number => format!("fd/{number}"),
        };
        // `Path` would drop a final dot, for which the kernel has an error.
        (!path.ends_with(b"/.") && path != b"." && !path.is_empty())
            .then(|| PathBuf::from(format!("/proc/{}/{start}", call.pid)).join(OsStr::from_bytes(path)))
    };
    let old = read(old_folder, old)?;
    let new = read(new_folder, new)?;

    let all = rustix::thread::capabilities(None).ok()?;
    // Looking into the command's /proc takes the first.
    let mut effective = CapabilitySet::SYS_PTRACE;
    if platform::is_root() {
        effective |= CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    }
    rustix::thread::set_capabilities(None, CapabilitySets { effective, ..all }).ok()?;
    let result = rename_in_overlays(&old, &new, flags, overlays);
    let _ = rustix::thread::set_capabilities(None, all);
    result
}

#[expect(
    clippy::disallowed_methods,
    reason = "only the command's own file system is left, and the folder must be in an overlay"
)]
fn rename_in_overlays(old: &Path, new: &Path, flags: RenameFlags, overlays: &[u64]) -> Option<io::Result<()>> {
    let open_parent = |path: &Path| {
        let parent = rustix::fs::open(
            path.parent()?,
            OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        );
        let parent = Dir::from(parent.ok()?);
        let device = parent.dir_metadata().ok()?.dev();
        overlays.contains(&device).then_some((parent, device))
    };
    let (old_parent, old_device) = open_parent(old)?;
    let (new_parent, new_device) = open_parent(new)?;
    let old = Place(&old_parent, old.file_name()?);
    let new = Place(&new_parent, new.file_name()?);
    let source = old.0.symlink_metadata(old.1).ok()?;
    // The second is a mount point.
    if (!source.is_dir() && old_device == new_device) || (source.is_dir() && source.dev() != old_device) {
        return None;
    }
    Some(match rename(old, new, flags) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::XDEV) => move_in_steps(old, new, flags),
        result => result,
    })
}

#[expect(clippy::disallowed_methods, reason = "each name is one entry of an open folder")]
fn rename(old: Place, new: Place, flags: RenameFlags) -> io::Result<()> {
    Ok(rustix::fs::renameat_with(old.0, old.1, new.0, new.1, flags)?)
}

/// `new` appears in one step. If that fails, all goes back.
fn move_in_steps(old: Place, new: Place, flags: RenameFlags) -> io::Result<()> {
    let name = OsString::from(format!("{STAGING_PREFIX}{}", random_id()));
    let staged = Place(new.0, &name);
    let moved = move_entry(old, staged, 0).and_then(|()| rename(staged, new, flags));
    if moved.is_err() && staged.0.symlink_metadata(staged.1).is_ok() {
        let _ = move_entry(staged, old, 0);
    }
    moved
}

/// Moves `old` to `new`, or into it if that is a folder already. A closed file cannot be moved, and fails it.
fn move_entry(old: Place, new: Place, depth: usize) -> io::Result<()> {
    match rename(old, new, RenameFlags::NOREPLACE) {
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::XDEV | Errno::EXIST)) => {}
        result => return result,
    }
    let metadata = old.0.symlink_metadata(old.1)?;
    if !metadata.is_dir() {
        copy_entry(old.0, old.1, new.0, new.1)?;
        return old.0.remove_file(old.1);
    }
    if depth > MAX_DEPTH {
        return Err(Errno::XDEV.into());
    }
    let from = old.0.open_dir_nofollow(old.1)?;
    match platform::create_private_folder(new.0, new.1) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        created => created?,
    }
    let to = new.0.open_dir_nofollow(new.1)?;
    platform::open_up(old.0, old.1, &metadata)?;
    platform::open_up(new.0, new.1, &to.dir_metadata()?)?;
    let names: io::Result<Vec<_>> = from.entries()?.map(|entry| Ok(entry?.file_name())).collect();
    let moved = names?
        .iter()
        .try_for_each(|name| move_entry(Place(&from, name), Place(&to, name), depth + 1));
    // Also after a failure, so that the way back finds them.
    platform::finish_replica(
        &platform::folder_as_file(&from)?,
        &metadata,
        platform::folder_as_file(&to)?,
    )?;
    moved.and_then(|()| old.0.remove_dir(old.1))
}
