//! What the gateway tells the helper, and what the helper reports.
//!
//! The helper builds a sandbox from a [`Plan`], which names neither a command nor a run's own folder. So a sandbox can be
//! built ahead of time, and serves any command whose plan comes out the same.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::view::Mask;

/// The helper's one argument. It holds the version, so that a helper of another version rejects it.
pub(super) const HELPER_ARGUMENT: &str = concat!("--sandbox-helper-", env!("CARGO_PKG_VERSION"));

/// Where commands find the proxy. It lies above the ports that Linux gives to outgoing connections.
pub(super) const PROXY_PORT: u16 = 61080;

#[derive(Serialize, Deserialize)]
#[cfg_attr(windows, expect(dead_code, reason = "Windows has no helper"))]
pub(super) enum Order {
    /// The answer comes with a user namespace, a network namespace that has only a loopback, and a socket that listens
    /// there at [`PROXY_PORT`]. The helper then ends.
    MakeLoopback,
    /// It comes with the two namespaces, which the helper joins. Only [`Order::Dial`] can follow.
    JoinLoopback,
    /// The answer comes with a connection to this address, if there is a server.
    Dial(SocketAddr),
    /// It comes with the two namespaces if the plan needs them. The answer comes with the top folder of each root's view,
    /// and last the sandbox's /proc.
    Build {
        plan: Arc<Plan>,
        run_dir: PlanPath,
    },
    Start(Launch),
    /// Has the overlays of the roots look each name up again.
    ForgetNames,
    /// Asks the command's processes to end, and soon ends those that do not.
    Stop,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    /// The order was carried out.
    Done,
    /// No process is left.
    Exited(Exit),
    TooManyProcesses,
    TooMuchMemory,
    /// The command never started. The text names the cause and the fix.
    Unavailable(String),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Exit {
    /// Minus the signal's number if one ended the command.
    pub code: i32,
    /// How many processes outlived the command, and were killed.
    pub killed: usize,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Plan {
    pub confinement: Confinement,
    pub network: bool,
    pub max_processes: u64,
    pub max_memory: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    /// `None` if it is not on the `PATH`.
    pub program: Option<PlanPath>,
    pub words: Vec<String>,
    pub variables: Vec<(String, OsString)>,
    pub working_dir: PlanPath,
    /// The command must not start until file times have passed this.
    pub not_before: SystemTime,
    /// The command lasts as long as any process of it, such as a server that detached itself.
    pub waits_for_all: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) enum Confinement {
    Overlay(Namespace),
    Landlock(Vec<Grant>),
    Off,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Namespace {
    /// Each with its mount point, parents first.
    pub mounts: Vec<(PlanPath, Mount)>,
    /// The outermost roots.
    pub roots: Vec<PlanPath>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) enum Mount {
    /// The host's own file or folder at this path, read-only.
    ReadOnly,
    /// An empty folder, or a file that cannot be opened, over a part of a read-only mount.
    Cover {
        is_folder: bool,
    },
    Link(PlanPath),
    File(String),
    /// A file that is no text.
    Bytes(Vec<u8>),
    /// A writable folder that ends with the command.
    Tmpfs,
    /// A folder that the agent keeps between commands. If `is_discarded`, what the command writes there is not kept.
    Kept {
        folder: PlanPath,
        is_discarded: bool,
    },
    Overlay(Overlay),
}

/// The host's folder `lower`, with `masks` over it. All changes go to the folder [`upper_name`] in the run's folder.
#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct Overlay {
    pub name: String,
    pub lower: PlanPath,
    pub identity: Option<(u64, u64)>,
    /// The kernel takes no folder with a mount point below it for a layer. Copies of these entries then stand for it.
    pub copied: Option<Vec<OsString>>,
    pub masks: Vec<Mask>,
    /// A further layer between the masks and `lower`.
    pub middle: Option<PlanPath>,
}

impl Overlay {
    pub(super) fn new(name: impl ToString, lower: &Path) -> Self {
        Self {
            name: name.to_string(),
            lower: lower.into(),
            identity: None,
            copied: None,
            masks: Vec::new(),
            middle: None,
        }
    }
}

pub(super) fn upper_name(overlay: impl std::fmt::Display) -> String {
    format!("upper-{overlay}")
}

/// What the names of the overlays' work folders begin with.
pub(super) const WORK_PREFIX: &str = "work-";

/// Rights on a file or a tree, for Landlock.
#[derive(PartialEq, Serialize, Deserialize)]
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
