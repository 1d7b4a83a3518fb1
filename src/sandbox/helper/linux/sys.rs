//! The helper's system calls that have no safe wrapper.

#![expect(unsafe_code, reason = "these calls have no safe wrapper")]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use libc::{c_int, c_long};
use rustix::process::Pid;

fn checked(result: c_long) -> io::Result<c_long> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Forks into the new `namespaces`. Returns the child's id in the parent, and `None` in the child.
pub(super) fn fork(namespaces: c_int) -> io::Result<Option<Pid>> {
    let flags = c_long::from(namespaces | libc::SIGCHLD);
    // SAFETY: only the helper calls this, and it has one thread, so the child inherits no held lock.
    // Without a stack of its own the child goes on from here, in a copy of this memory.
    let id = checked(unsafe { libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize) })?;
    Ok(Pid::from_raw(id as i32))
}

/// The gateway's own parent may have left descriptors open in it.
#[expect(clippy::disallowed_methods, reason = "this lists the helper's own descriptors")]
pub(super) fn close_others_on_exec() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        if let Some(descriptor @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse::<c_int>().ok()) {
            // SAFETY: this only sets a flag, and does nothing to a descriptor that is not open.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// Makes the mount at `path` read-only and `nosuid`. With `recursive`, the mounts below it too.
pub(super) fn make_read_only(path: &Path, recursive: bool, keeps_devices: bool) -> io::Result<()> {
    let devices = if keeps_devices { 0 } else { libc::MOUNT_ATTR_NODEV };

    let attributes = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NOSUID | devices,
        attr_clr: 0,
        propagation: 0,
        userns_fd: 0,
    };
    let path = CString::new(path.as_os_str().as_bytes())?;
    let flags = if recursive { libc::AT_RECURSIVE } else { 0 };

    // SAFETY: both pointers are to live values, of the size given, which the kernel only reads.
    checked(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
            &raw const attributes,
            size_of_val(&attributes),
        )
    })
    .map(drop)
}

pub(super) fn bring_up_loopback(socket: &OwnedFd) -> io::Result<()> {
    let mut ifr_name = [0; libc::IFNAMSIZ];
    for (slot, byte) in ifr_name.iter_mut().zip(b"lo") {
        *slot = *byte as libc::c_char;
    }
    let request = libc::ifreq {
        ifr_name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: libc::IFF_UP as i16,
        },
    };
    // SAFETY: this request takes a pointer to an `ifreq`, and reads its name and flags.
    checked(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) }.into()).map(drop)
}

/// The clock that file times are taken from. It lags the true time by up to a tick.
pub(super) fn file_clock() -> SystemTime {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_REALTIME_COARSE, &raw mut now) };
    crate::platform::time_at((now.tv_sec, now.tv_nsec))
}

/// The kernel's Landlock ABI version; 0 without Landlock.
pub(super) fn landlock_version() -> i32 {
    const ASK_VERSION: u32 = 1;
    // SAFETY: with this flag the kernel reads no pointer.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0_usize, 0_usize, ASK_VERSION) };
    version.max(0) as i32
}

/// Whether Landlock can keep signals and abstract sockets within a sandbox.
pub(in crate::trusted::sandbox) fn has_scoped_landlock() -> bool {
    landlock_version() >= 6
}

/// From now on, each of these `calls` by this process or one that comes of it waits for an answer on the result.
pub(super) fn listen_for(calls: &[c_long]) -> io::Result<OwnedFd> {
    let instruction = |code: u32, jt, k| libc::sock_filter {
        code: code as u16,
        jt,
        jf: 0,
        k,
    };
    // The filter of `privileges` has ruled out other architectures.
    let mut filter = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (call, skipped) in calls.iter().zip((1..=calls.len() as u8).rev()) {
        filter.push(instruction(libc::BPF_JMP | libc::BPF_JEQ, skipped, *call as u32));
    }
    let verdicts = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF];
    filter.extend(verdicts.map(|verdict| instruction(libc::BPF_RET, 0, verdict)));
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the pointer is to a live program, whose own pointer is to as many instructions as it says.
        checked(unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &raw const program,
            )
        })
    };
    // With the flag, which Linux 5.19 added, a signal cannot have a call made again that was carried out already.
    let listener = install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0))?;
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as c_int) })
}

pub(super) fn next_call(listener: &OwnedFd) -> io::Result<libc::seccomp_notif> {
    // SAFETY: the struct has only integers, and the kernel requires it to be all zeros.
    let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: this request fills in a `seccomp_notif`.
    checked(unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) }.into())?;
    Ok(call)
}

/// Gives the call `id` its result. With `None`, the kernel carries the call out.
pub(super) fn answer_call(listener: &OwnedFd, id: u64, result: Option<io::Result<()>>) {
    let errno = |error: io::Error| error.raw_os_error().unwrap_or(libc::EACCES);
    let answer = libc::seccomp_notif_resp {
        id,
        val: 0,
        flags: if result.is_none() {
            libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32
        } else {
            0
        },
        error: -result.and_then(Result::err).map_or(0, errno),
    };
    // SAFETY: this request reads a `seccomp_notif_resp`. It fails if the caller has died, which is no matter.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const answer) };
}
