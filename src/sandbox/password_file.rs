//! The password file as a command gets it. Java, ssh and others look there for the home folder, and not at `$HOME`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::trusted::host;

/// For a user whom only a directory service knows, or nobody, as in a container.
static USER_NAME: LazyLock<String> = LazyLock::new(|| whoami::username().unwrap_or_else(|_| "fsgate".into()));

/// The file's real path, and its text with `home` as the home of the gateway's user.
pub(super) fn with_home(home: &Path) -> Option<(PathBuf, String)> {
    let [user, group] = own_ids()?.map(|id| id.to_string());
    let path = host::real_path("/etc/passwd".as_ref()).ok()?;
    let bytes = host::read(&path).ok()?;
    let home = home.to_string_lossy();
    let mut is_listed = false;
    let mut text = String::new();
    for line in String::from_utf8_lossy(&bytes).lines() {
        let mut fields: Vec<&str> = line.split(':').collect();
        if let [_, _, id, _, _, folder, _] = fields.as_mut_slice()
            && *id == user
        {
            *folder = &home;
            is_listed = true;
        }
        text += &(fields.join(":") + "\n");
    }
    if !is_listed {
        text += &format!("{}:x:{user}:{group}::{home}:/bin/sh\n", *USER_NAME);
    }
    Some((path, text))
}

#[cfg(unix)]
fn own_ids() -> Option<[u32; 2]> {
    Some([rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()])
}

#[cfg(not(unix))]
fn own_ids() -> Option<[u32; 2]> {
    None
}
