//! Closes replaced files in the background. The last close frees their blocks, which can take as long as a sync.

use cap_std::fs::File;

/// Closes `file` on another thread if no caller could notice the delay.
#[cfg(target_os = "linux")]
pub(crate) fn close_replaced(file: File, size: u64) {
    use std::sync::LazyLock;
    use std::sync::mpsc::{SyncSender, sync_channel};

    /// NFS and FUSE keep an open file under a hidden name, which would keep its folder from being deleted.
    const LOCAL_DISKS: [u32; 3] = [
        0xef53,      /* ext4 */
        0x5846_5342, /* XFS */
        0x9123_683e, /* Btrfs */
    ];
    /// A larger file is closed at once, because the next call may need the space that it frees.
    const MAX_DEFERRED_BYTES: u64 = 256 << 10;
    static CLOSER: LazyLock<SyncSender<File>> = LazyLock::new(|| {
        let (sender, files) = sync_channel(2);
        let _ = std::thread::Builder::new()
            .name("closer".into())
            .spawn(move || files.into_iter().for_each(drop));
        sender
    });

    if size <= MAX_DEFERRED_BYTES
        && rustix::fs::fstatfs(&file).is_ok_and(|disk| LOCAL_DISKS.contains(&(disk.f_type as u32)))
    {
        // If that thread is behind, or never started, the file is closed here.
        let _ = CLOSER.try_send(file);
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn close_replaced(_file: File, _size: u64) {}
