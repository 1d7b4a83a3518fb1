//! Tells which entries of some folders were written, changed or opened.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::fs::File;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Interest {
    /// Entries that were created, written or moved there.
    Writes,
    /// Also those that were removed, moved away, or given another mode or time.
    Changes,
    /// Files that were opened or moved away, as [`WatchEvent::Opened`], entries that were moved there, and files that
    /// were given another mode or time.
    Opens,
}

#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has a watch"))]
pub(crate) enum WatchEvent {
    File(PathBuf),
    Folder(PathBuf),
    Opened(PathBuf),
    /// See `EntryWatch::await_read`.
    Read(PathBuf),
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
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::os::unix::ffi::OsStrExt;
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags as On};

    use super::{File, Interest, Path, PathBuf, WatchEvent, io};
    use crate::platform::Dir;

    const MAX_WATCHES_FOR_WRITES: usize = 4096;
    const SMALLEST_ALLOWANCE: usize = 8192;
    /// A program that never stops must not hold up the caller. The kernel's queue is shorter than this.
    const MAX_EVENTS: usize = 100_000;

    /// All of a user's programs share it, such as their editor and other servers.
    static ALLOWANCE: LazyLock<usize> = LazyLock::new(allowance);
    static WATCHES: AtomicUsize = AtomicUsize::new(0);

    #[expect(clippy::disallowed_methods, reason = "this reads one setting of the kernel")]
    fn allowance() -> usize {
        let setting = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
        setting.trim().parse().unwrap_or(SMALLEST_ALLOWANCE)
    }

    pub(crate) struct EntryWatch {
        queue: OwnedFd,
        interest: Interest,
        watched: HashMap<i32, PathBuf>,
    }

    impl Drop for EntryWatch {
        fn drop(&mut self) {
            WATCHES.fetch_sub(self.watched.len(), Relaxed);
        }
    }

    impl EntryWatch {
        /// `None` if the system has no watch to spare.
        pub(crate) fn new(interest: Interest) -> Option<Self> {
            Some(Self {
                queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?,
                interest,
                watched: HashMap::new(),
            })
        }

        /// Call this before reading the folder, and again when it has moved. It fails beyond this watch's share.
        pub(crate) fn add(&mut self, folder: &Path) -> io::Result<()> {
            self.add_as(folder, folder)
        }

        /// The same for the folder at `within` in `top`. Its events are reported as those of `reported`.
        pub(crate) fn add_below(&mut self, top: &Dir, within: &Path, reported: &Path) -> io::Result<()> {
            let top = format!("/proc/self/fd/{}/.", top.as_raw_fd());
            self.add_as(&Path::new(&top).join(within), reported)
        }

        /// Reports the next read of `file`, under whatever name, as one of `reported`.
        pub(crate) fn await_read(&mut self, file: &File, reported: &Path) -> io::Result<()> {
            let file = format!("/proc/self/fd/{}", file.as_raw_fd());
            self.watch(file.as_ref(), On::ACCESS | On::ONESHOT, reported)
        }

        fn add_as(&mut self, folder: &Path, reported: &Path) -> io::Result<()> {
            let events = match self.interest {
                Interest::Writes => On::CREATE | On::MODIFY | On::MOVED_TO,
                Interest::Changes => On::CREATE | On::MODIFY | On::MOVE | On::DELETE | On::ATTRIB,
                Interest::Opens => On::OPEN | On::MOVE | On::ATTRIB,
            };
            self.watch(folder, events | On::ONLYDIR | On::DONT_FOLLOW, reported)
        }

        #[expect(
            clippy::disallowed_methods,
            reason = "a watch reports only the names that changed, and opens nothing"
        )]
        fn watch(&mut self, path: &Path, events: On, reported: &Path) -> io::Result<()> {
            let id = inotify::add_watch(&self.queue, path, events)?;
            if !self.has_room() && !self.watched.contains_key(&id) {
                let _ = inotify::remove_watch(&self.queue, id);
                return Err(io::ErrorKind::QuotaExceeded.into());
            }
            if self.watched.insert(id, reported.into()).is_none() {
                WATCHES.fetch_add(1, Relaxed);
            }
            Ok(())
        }

        pub(crate) fn remove(&mut self, is_unwanted: impl Fn(&Path) -> bool) {
            for (id, _) in self.watched.extract_if(|_, path| is_unwanted(path)) {
                let _ = inotify::remove_watch(&self.queue, id);
                WATCHES.fetch_sub(1, Relaxed);
            }
        }

        pub(crate) fn count(&self) -> usize {
            self.watched.len()
        }

        pub(crate) fn has_room(&self) -> bool {
            match self.interest {
                Interest::Writes => self.watched.len() < MAX_WATCHES_FOR_WRITES.min(*ALLOWANCE / 32),
                Interest::Changes | Interest::Opens => WATCHES.load(Relaxed) < *ALLOWANCE / 3,
            }
        }

        /// What happened since this was last asked. If nothing did, it takes one system call.
        pub(crate) fn take_events(&mut self) -> Vec<WatchEvent> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut reader = inotify::Reader::new(&self.queue, &mut buffer);
            let mut events = Vec::new();
            while let Ok(event) = reader.next() {
                let flags = event.events();
                if flags.contains(ReadFlags::QUEUE_OVERFLOW) || events.len() >= MAX_EVENTS {
                    events.push(WatchEvent::Lost);
                    break;
                }
                if flags.contains(ReadFlags::IGNORED) && self.watched.remove(&event.wd()).is_some() {
                    WATCHES.fetch_sub(1, Relaxed);
                }
                if flags.contains(ReadFlags::ACCESS) {
                    events.extend(self.watched.get(&event.wd()).cloned().map(WatchEvent::Read));
                }
                let Some((folder, name)) = self.watched.get(&event.wd()).zip(event.file_name()) else {
                    continue;
                };
                let path = || folder.join(OsStr::from_bytes(name.to_bytes()));
                let is_open =
                    self.interest == Interest::Opens && !flags.intersects(ReadFlags::MOVED_TO | ReadFlags::ATTRIB);
                match (is_open, flags.contains(ReadFlags::ISDIR)) {
                    (true, true) => {}
                    (false, true) if self.interest == Interest::Opens && flags.contains(ReadFlags::ATTRIB) => {}
                    (true, false) => events.push(WatchEvent::Opened(path())),
                    (false, true) => events.push(WatchEvent::Folder(path())),
                    (false, false) => events.push(WatchEvent::File(path())),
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
    pub(crate) fn new(_: Interest) -> Option<Self> {
        None
    }

    pub(crate) fn add(&mut self, _: &Path) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn add_below(&mut self, _: &super::Dir, _: &Path, _: &Path) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn await_read(&mut self, _: &File, _: &Path) -> io::Result<()> {
        match *self {}
    }

    pub(crate) fn remove(&mut self, _: impl Fn(&Path) -> bool) {}

    pub(crate) fn count(&self) -> usize {
        0
    }

    pub(crate) fn has_room(&self) -> bool {
        false
    }

    pub(crate) fn take_events(&mut self) -> Vec<WatchEvent> {
        Vec::new()
    }
}
