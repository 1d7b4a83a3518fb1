//! What other processes do with a file: their locks, and whether they have it open for writing.

use std::collections::HashMap;
use std::fs::TryLockError;
use std::io;

use cap_std::fs::File;
use rustix::fs::FlockOperation;
use rustix::io::Errno;

fn flock(file: &File, operation: FlockOperation) -> Result<(), TryLockError> {
    rustix::fs::flock(file, operation).map_err(|error| match error {
        Errno::WOULDBLOCK => TryLockError::WouldBlock,
        other => TryLockError::Error(other.into()),
    })
}

/// Takes a lock that keeps only other takers waiting, until the file is closed.
pub(crate) fn try_lock_file(file: &File) -> Result<(), TryLockError> {
    flock(file, FlockOperation::NonBlockingLockExclusive)
}

/// NFS gives that lock only to a file that is open for writing.
pub(crate) fn lock_needs_write_access(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::BADF)
}

/// The strongest lock that a file which is open for reading can get.
pub(crate) fn try_lock_read_only(file: &File) -> Result<(), TryLockError> {
    match try_lock_file(file) {
        Err(TryLockError::Error(error)) if lock_needs_write_access(&error) => {
            flock(file, FlockOperation::NonBlockingLockShared)
        }
        locked => locked,
    }
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "leases and open file description locks have no safe wrapper")]
mod linux {
    use std::os::fd::AsRawFd;

    use super::*;

    const F_SETSIG: libc::c_int = 10;
    /// NFS and the two SMB clients give a lease only while the server has delegated the file.
    const NETWORK_DISKS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];

    fn fcntl(file: &File, command: libc::c_int, argument: libc::c_int) -> io::Result<()> {
        // SAFETY: the descriptor is open, and the commands that come here take an integer.
        let result = unsafe { libc::fcntl(file.as_raw_fd(), command, argument) };
        if result < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(())
        }
    }

    /// A read lease is refused while anyone has the file open for writing. `None` if that tells nothing, as of another
    /// owner's file.
    pub(crate) fn has_writer(file: &File) -> Option<bool> {
        // Someone's open during the lease sends this process a signal. SIGIO would end it, and SIGURG is ignored.
        fcntl(file, F_SETSIG, libc::SIGURG).ok()?;
        match fcntl(file, libc::F_SETLEASE, libc::F_RDLCK) {
            Ok(()) => {
                // Closing the file ends the lease too.
                let _ = fcntl(file, libc::F_SETLEASE, libc::F_UNLCK);
                Some(false)
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                (!NETWORK_DISKS.contains(&(rustix::fs::fstatfs(file).ok()?.f_type as u32))).then_some(true)
            }
            Err(_) => None,
        }
    }

    /// Whether anyone has locked a part of the file, as databases do.
    pub(crate) fn has_range_lock(file: &File) -> io::Result<bool> {
        // SAFETY: all zeros are a valid `flock`, and stand for the whole file.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = libc::F_WRLCK as _;
        // SAFETY: the descriptor is open, and `lock` outlives the call.
        if unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(libc::c_int::from(lock.l_type) != libc::F_UNLCK)
    }

    /// By device and inode, with whether every writer appends. It shows only the processes that this one may inspect.
    #[expect(
        clippy::disallowed_methods,
        reason = "this reads the kernel's list of open files, and none of them"
    )]
    pub(crate) fn files_open_for_writing() -> HashMap<(u64, u64), bool> {
        use std::os::unix::fs::MetadataExt;

        let entries = |folder: std::path::PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten();
        let is_other = |name: &str| name.parse().is_ok_and(|id: u32| id != std::process::id());
        let mut files = HashMap::new();
        for process in entries("/proc".into()).filter(|entry| entry.file_name().to_str().is_some_and(is_other)) {
            // A descriptor's link is writable if the descriptor is.
            for link in entries(process.path().join("fd"))
                .filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0))
            {
                let Some(file) = std::fs::metadata(link.path()).ok().filter(std::fs::Metadata::is_file) else {
                    continue;
                };
                let info =
                    std::fs::read_to_string(process.path().join("fdinfo").join(link.file_name())).unwrap_or_default();
                let flags = info
                    .lines()
                    .find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok());
                *files.entry((file.dev(), file.ino())).or_insert(true) &=
                    flags.is_none_or(|flags| flags & libc::O_APPEND != 0);
            }
        }
        files
    }
}

#[cfg(target_os = "linux")]
pub(crate) use linux::*;

#[cfg(not(target_os = "linux"))]
pub(crate) fn has_writer(_file: &File) -> Option<bool> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn has_range_lock(file: &File) -> io::Result<bool> {
    let found = rustix::process::fcntl_getlk(file, &rustix::process::FlockType::WriteLock.into())?;
    // A whole-file lock, such as the caller's own, shows here without a process.
    Ok(found.is_some_and(|lock| lock.pid.is_some()))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn files_open_for_writing() -> HashMap<(u64, u64), bool> {
    HashMap::new()
}
