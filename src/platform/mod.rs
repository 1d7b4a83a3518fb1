//! Everything that differs between operating systems. `unix` and `windows` offer the same names.
//!
//! Nothing here asks the policy, and some functions take ambient paths. So only `crate::trusted` can see these names.

#[cfg(not(any(unix, windows)))]
compile_error!("fsgate builds for Unix-like systems and Windows only");

mod closer;
mod entry_watch;
mod mounts;
mod replica;
mod time;
#[cfg(unix)]
mod unix;
mod watch;
#[cfg(windows)]
mod windows;
#[cfg(any(windows, test))]
mod windows_paths;
#[cfg(any(windows, test))]
mod windows_reparse;

pub(in crate::trusted) use closer::close_replaced;
pub(in crate::trusted) use entry_watch::{EntryWatch, Interest, WatchEvent};
pub(in crate::trusted) use mounts::{is_on_local_disk, mount_points};
pub(in crate::trusted) use replica::finish_replica;
pub(in crate::trusted) use time::time_at;
#[cfg(unix)]
pub(in crate::trusted) use unix::*;
pub(in crate::trusted) use watch::FolderWatch;
#[cfg(windows)]
pub(in crate::trusted) use windows::*;

/// Stdout without a line buffer. If it is a pipe, it is widened to take more of a long reply at once.
pub(in crate::trusted) fn raw_stdout() -> std::io::Result<std::fs::File> {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(std::io::stdout(), 256 << 10);
    stdout_as_file()
}

/// Each set of vector instructions that this processor has, so that a test tries more than the widest.
#[cfg(test)]
pub(crate) fn vector_levels() -> impl Iterator<Item = fearless_simd::Level> {
    use fearless_simd::Level;

    let widest = Level::new();
    #[cfg(target_arch = "x86_64")]
    let between = [widest.as_sse4_2().map(Level::Sse4_2), widest.as_avx2().map(Level::Avx2)];
    #[cfg(not(target_arch = "x86_64"))]
    let between = [None];
    [Level::baseline(), widest]
        .into_iter()
        .chain(between.into_iter().flatten())
}
