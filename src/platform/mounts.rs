//! What the kernel says of the mounted file systems. Only Linux is asked.

use std::path::{Path, PathBuf};

/// Each mount point, with the id of its mount.
#[expect(clippy::disallowed_methods, reason = "this reads the kernel's list of mounts")]
pub(crate) fn mount_points() -> Vec<(u64, PathBuf)> {
    let list = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    let parse = |line: &[u8]| {
        let mut fields = line.split(|byte| *byte == b' ');
        let id = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
        Some((id, super::path_from_bytes(&unescaped(fields.nth(3)?)?)))
    };
    list.split(|byte| *byte == b'\n').filter_map(parse).collect()
}

/// A space, tab, line break or backslash is written as a backslash and three octal digits.
fn unescaped(field: &[u8]) -> Option<Vec<u8>> {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut bytes = parts.next()?.to_vec();
    for part in parts {
        let (digits, rest) = part.split_at_checked(3)?;
        bytes.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()?);
        bytes.extend(rest);
    }
    Some(bytes)
}

/// Whether every change in `folder` goes through this kernel, which then reports it. That is not so on a network disk.
#[cfg(target_os = "linux")]
#[expect(
    clippy::disallowed_methods,
    reason = "this asks only for the type of the file system"
)]
pub(crate) fn is_on_local_disk(folder: &Path) -> bool {
    // ext4, XFS, Btrfs, F2FS, ZFS, bcachefs, tmpfs and overlayfs.
    const LOCAL: [u32; 8] = [
        0xef53,
        0x5846_5342,
        0x9123_683e,
        0xf2f5_2010,
        0x2fc1_2fc1,
        0xca45_1a4e,
        0x0102_1994,
        0x794c_7630,
    ];
    rustix::fs::statfs(folder).is_ok_and(|disk| LOCAL.contains(&(disk.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_on_local_disk(_: &Path) -> bool {
    false
}
