//! Tells in one system call whether any of many folders has changed.

use std::path::Path;

#[cfg(target_os = "linux")]
use rustix::fs::inotify::{self, CreateFlags, WatchFlags as On};
#[cfg(target_os = "linux")]
use rustix::io::Errno;

#[cfg(target_os = "linux")]
#[derive(Default)]
pub(crate) struct FolderWatch {
    /// `None` until the first folder, and after any failure: then every folder counts as changed.
    queue: Option<std::os::fd::OwnedFd>,
    has_failed: bool,
}

#[cfg(target_os = "linux")]
impl FolderWatch {
    /// Call this before reading the folder.
    pub(crate) fn add(&mut self, folder: &Path) {
        self.add_with(folder, On::empty());
    }

    /// A change to this file's content counts too.
    pub(crate) fn add_file(&mut self, file: &Path) {
        self.add_with(file, On::MODIFY);
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "a watch reports only that the entry changed, and opens nothing"
    )]
    fn add_with(&mut self, path: &Path, more: On) {
        if self.queue.is_none() && !self.has_failed {
            self.queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let changes = more | On::ATTRIB | On::CREATE | On::DELETE | On::MOVE | On::DELETE_SELF | On::MOVE_SELF;
        // What cannot be read is hidden, and its folder's watch tells when its mode changes.
        self.queue = self
            .queue
            .take()
            .filter(|queue| matches!(inotify::add_watch(queue, path, changes), Ok(_) | Err(Errno::ACCESS)));
        self.has_failed = self.queue.is_none();
    }

    /// Whether no name or mode in the folders has changed since this was last asked.
    pub(crate) fn is_quiet(&mut self) -> bool {
        let Some(queue) = &self.queue else { return false };
        let mut events = [0; 4096];
        std::iter::from_fn(|| rustix::io::read(queue, &mut events).ok()).count() == 0
    }
}

/// Elsewhere nothing is watched, so every folder counts as changed.
#[cfg(not(target_os = "linux"))]
#[derive(Default)]
pub(crate) struct FolderWatch {}

#[cfg(not(target_os = "linux"))]
impl FolderWatch {
    pub(crate) fn add(&mut self, _: &Path) {}

    pub(crate) fn add_file(&mut self, _: &Path) {}

    pub(crate) fn is_quiet(&mut self) -> bool {
        false
    }
}
