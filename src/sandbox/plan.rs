//! What the gateway tells the helper, and what the helper reports: one line of JSON each way.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::view::Mask;
use crate::workspace::Attributes;

/// The helper's one argument. It holds the version, so that a helper of another version rejects it.
pub(super) const HELPER_ARGUMENT: &str = concat!("--sandbox-helper-", env!("CARGO_PKG_VERSION"));

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    /// `None` if it is not on the `PATH`.
    pub program: Option<PlanPath>,
    pub words: Vec<String>,
    pub variables: Vec<(String, OsString)>,
    pub working_dir: PlanPath,
    pub confinement: Confinement,
    pub network: bool,
    pub max_processes: u64,
    pub max_memory: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Confinement {
    Overlay(Namespace),
    Landlock(Vec<Grant>),
    Off,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Namespace {
    /// An empty folder to build the command's file system on. The helper may make others beside it.
    pub build_dir: PlanPath,
    /// Each with its mount point, parents first.
    pub mounts: Vec<(PlanPath, Mount)>,
    /// The command must not start until file times have passed this.
    pub not_before: SystemTime,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Mount {
    /// The host's own file or folder at this path, read-only.
    ReadOnly,
    /// An empty folder, or a file that cannot be opened, over a part of a read-only mount.
    Cover {
        is_folder: bool,
    },
    Link(PlanPath),
    File(String),
    /// A writable folder that ends with the command.
    Tmpfs,
    /// This folder of the host's, writable.
    Writable(PlanPath),
    Overlay(Overlay),
}

/// The host's folder `lower`, with `masks` over it and all changes written to `upper`.
#[derive(Serialize, Deserialize)]
pub(super) struct Overlay {
    pub lower: PlanPath,
    pub identity: Option<(u64, u64)>,
    pub attributes: Option<Attributes>,
    pub masks: Vec<Mask>,
    /// A further layer below `upper`.
    pub middle: Option<PlanPath>,
    pub upper: PlanPath,
    pub work: PlanPath,
}

/// Rights on a file or a tree, for Landlock.
#[derive(Serialize, Deserialize)]
pub(super) struct Grant {
    pub path: PlanPath,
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

/// A path that survives JSON even if it is not UTF-8.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct PlanPath(#[serde(with = "crate::base::any_path")] PathBuf);

impl<P: Into<PathBuf>> From<P> for PlanPath {
    fn from(path: P) -> Self {
        Self(path.into())
    }
}

impl Deref for PlanPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}
