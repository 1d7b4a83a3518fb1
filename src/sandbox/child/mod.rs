//! The gateway's side of the helper: starts it, gives it its orders, and drains the command's output.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(super) use system::{Dialer, Helper, Loopback};
