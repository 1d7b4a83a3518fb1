//! Tells which entries of some folders were created, written or moved there.

use std::path::{Path, PathBuf};

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a watch"))]
pub(crate) enum WatchEvent {
    File(PathBuf),
    Folder(PathBuf),
    /// There were too many to keep.
    Lost,
}

#[cfg(target_os = "linux")]
pub(crate) use linux::EntryWatch;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashMap;
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags as On};

    use super::{Path, PathBuf, WatchEvent};

    const MAX_WATCHES: usize = 4096;
    /// All of a user's programs share one allowance, and several servers may run at once.
    const SHARE_OF_ALLOWANCE: usize = 32;
    const SMALLEST_ALLOWANCE: usize = 8192;
    /// A program that never stops writing must not hold up the caller.
    const MAX_EVENTS: usize = 20_000;

    pub(crate) struct EntryWatch {
        queue: OwnedFd,
        folders: HashMap<i32, PathBuf>,
        max_watches: usize,
    }

    impl EntryWatch {
        /// `None` if the system has no watch to spare.
        #[expect(clippy::disallowed_methods, reason = "this reads one setting of the kernel")]
        pub(crate) fn new() -> Option<Self> {
            let setting = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
            let allowance = setting.trim().parse().unwrap_or(SMALLEST_ALLOWANCE);
            Some(Self {
                queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
                folders: HashMap::new(),
                max_watches: MAX_WATCHES.min(allowance / SHARE_OF_ALLOWANCE),
            })
        }

        /// Call this before reading the folder, and again when it has moved. Beyond this watch's share it does nothing.
        #[expect(
            clippy::disallowed_methods,
            reason = "a watch reports only the names that changed, and opens nothing"
        )]
        pub(crate) fn add(&mut self, folder: &Path) {
            let changes = On::CREATE | On::MODIFY | On::MOVED_TO | On::ONLYDIR | On::DONT_FOLLOW;
            let Ok(id) = inotify::add_watch(&self.queue, folder, changes) else {
                return;
            };
            if self.has_room() || self.folders.contains_key(&id) {
                self.folders.insert(id, folder.into());
            } else {
                let _ = inotify::remove_watch(&self.queue, id);
            }
        }

        pub(crate) fn has_room(&self) -> bool {
            self.folders.len() < self.max_watches
        }

        /// What happened since this was last asked. If nothing did, it takes one system call.
        pub(crate) fn take_events(&mut self) -> Vec<WatchEvent> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
            let mut events = Vec::new();
            while let Ok(event) = reader.next() {
                let flags = event.events();
                if flags.contains(ReadFlags::QUEUE_OVERFLOW) || events.len() >= MAX_EVENTS {
                    return vec![WatchEvent::Lost];
                }
                if flags.contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                }
                if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                    let path = folder.join(OsStr::from_bytes(name.to_bytes()));
                    events.push(if flags.contains(ReadFlags::ISDIR) {
                        WatchEvent::Folder(path)
                    } else {
                        WatchEvent::File(path)
                    });
                }
            }
            events
        }
    }
}

/// Elsewhere there is none.
#[cfg(not(target_os = "linux"))]
pub(crate) enum EntryWatch {}

#[cfg(not(target_os = "linux"))]
impl EntryWatch {
    pub(crate) fn new() -> Option<Self> {
        None
    }

    pub(crate) fn add(&mut self, _: &Path) {}

    pub(crate) fn has_room(&self) -> bool {
        false
    }

    pub(crate) fn take_events(&mut self) -> Vec<WatchEvent> {
        Vec::new()
    }
}
