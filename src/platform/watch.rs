//! Tells in one system call whether any of many folders has changed.

use std::path::Path;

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
    #[expect(
        clippy::disallowed_methods,
        reason = "a watch reports only that the folder changed, and opens nothing"
    )]
    pub(crate) fn add(&mut self, folder: &Path) {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags as On};
        if self.queue.is_none() && !self.has_failed {
            self.queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let changes = On::ATTRIB | On::CREATE | On::DELETE | On::MOVE | On::DELETE_SELF | On::MOVE_SELF;
        self.queue = self
            .queue
            .take()
            .filter(|queue| inotify::add_watch(queue, folder, changes).is_ok());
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

    pub(crate) fn is_quiet(&mut self) -> bool {
        false
    }
}
