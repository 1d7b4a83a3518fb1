//! What the gateway tells the helper, and what it hears back: one line of JSON each way.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::view::Mask;
use crate::workspace::Attributes;

/// The helper's one argument. A helper of another version does not take it for its own.
pub(super) const HELPER_ARGUMENT: &str = concat!("--sandbox-helper-", env!("CARGO_PKG_VERSION"));

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    /// `None` if it is not on the `PATH`.
    pub program: Option<Place>,
    pub words: Vec<String>,
    pub variables: Vec<(String, OsString)>,
    pub working_dir: Place,
    pub confinement: Confinement,
    pub network: bool,
    pub most_processes: u64,
    pub most_memory: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Confinement {
    Overlay(Namespace),
    Landlock(Vec<Grant>),
    Off,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Namespace {
    /// An empty folder to build the command's file system on.
    pub site: Place,
    /// By where each appears, parents first.
    pub mounts: Vec<(Place, Mount)>,
    pub not_before: SystemTime,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Mount {
    /// The host's own file or folder at this path, read-only.
    Show,
    /// An empty folder, or a file that cannot be opened, over something shown.
    Cover {
        is_folder: bool,
    },
    Link(Place),
    File(String),
    /// A writable folder that ends with the command.
    Temporary,
    /// This folder of the host's, writable.
    Keep(Place),
    Overlay(Overlay),
}

/// The host's folder at this path, with `masks` over it and all changes caught in `upper`.
#[derive(Serialize, Deserialize)]
pub(super) struct Overlay {
    pub identity: Option<(u64, u64)>,
    pub attributes: Option<Attributes>,
    pub masks: Vec<Mask>,
    /// A further layer below `upper`.
    pub middle: Option<Place>,
    pub upper: Place,
    pub work: Place,
}

/// Rights on a file or a tree, for Landlock.
#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    pub path: Place,
    pub right: Right,
    /// What the right leaves out.
    pub masks: Vec<Mask>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Right {
    Read,
    Change,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// With this code, or minus this signal. No process is left.
    Exited(i32),
    TooManyProcesses,
    TooMuchMemory,
    /// The command never started. The text names the cause and the fix.
    Unavailable(String),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Place(#[serde(with = "crate::base::any_path")] PathBuf);

impl<P: Into<PathBuf>> From<P> for Place {
    fn from(path: P) -> Self {
        Self(path.into())
    }
}

impl Deref for Place {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}
