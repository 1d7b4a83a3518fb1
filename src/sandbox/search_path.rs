//! The operator's `PATH`, with the folders that an agent can write to told from the others.

use std::path::{Path, PathBuf};

use crate::platform;
use crate::trusted::host;
use crate::workspace::{Access, normalise, trace};

pub(super) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// Where `pip install --user` and the like put programs, in the kept home. It comes last on the `PATH`.
pub(super) const HOME_PROGRAMS: &str = ".local/bin";
/// They name an active Python environment. The first wins.
pub(super) const ACTIVE_ENVIRONMENTS: [&str; 2] = ["VIRTUAL_ENV", "CONDA_PREFIX"];

#[derive(Default)]
pub(super) struct SearchPath(Vec<Folder>);

#[derive(PartialEq)]
struct Folder {
    path: PathBuf,
    /// The root that it lies in.
    root: Option<PathBuf>,
}

/// Whose program a shell would find first.
pub(super) enum Owner {
    Operator,
    /// It lies in this folder, or a link there leads into a root.
    Agent(PathBuf),
}

impl SearchPath {
    pub(super) fn of_operator(access: &Access) -> Self {
        let given = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        let given: Vec<PathBuf> = std::env::split_paths(&given).collect();
        // A client's config may name an environment and leave the `PATH` as it is.
        let active = ACTIVE_ENVIRONMENTS
            .into_iter()
            .filter_map(|name| Some(PathBuf::from(std::env::var_os(name)?).join("bin")))
            .filter(|folder| !given.contains(folder));
        let mut folders = Vec::new();
        for path in active.chain(given.iter().cloned()).filter(|path| path.is_absolute()) {
            let folder = Folder::at(path, access).filter(|folder| !folders.contains(folder));
            folders.extend(folder);
        }
        Self(folders)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|folder| folder.path.as_path())
    }

    /// The folders that no agent can put a program in.
    pub(super) fn outside(&self) -> impl Iterator<Item = &Path> {
        let outside = self.0.iter().filter(|folder| folder.root.is_none());
        outside.map(|folder| folder.path.as_path())
    }

    /// The operator's program of this name, whatever the roots hold.
    pub(super) fn look_up(&self, program: &str, access: &Access) -> Option<PathBuf> {
        let mut programs = self
            .outside()
            .filter_map(|folder| platform::program_in(folder, program));
        programs.find(|file| is_outside(file, access))
    }

    pub(super) fn owner_of(&self, program: &str, access: &Access) -> Option<Owner> {
        self.0.iter().find_map(|Folder { path, root }| match root {
            Some(root) => holds_program(root, path, program).then(|| Owner::Agent(path.clone())),
            None if is_outside(&platform::program_in(path, program)?, access) => Some(Owner::Operator),
            None => Some(Owner::Agent(path.clone())),
        })
    }
}

impl Folder {
    /// `None` if the way to it passes through a root and leaves it again.
    fn at(path: PathBuf, access: &Access) -> Option<Self> {
        if is_outside(&path, access) {
            return Some(Self { path, root: None });
        }
        // Links are resolved only as far as the root. Those in it are the agent's.
        let ancestors: Vec<&Path> = path.ancestors().collect();
        let entrance = ancestors.into_iter().rfind(|above| !is_outside(above, access))?;
        let path = normalise(&trace(entrance).0.join(path.strip_prefix(entrance).ok()?));
        let root = access.workspace.roots.outermost(&path)?.path.clone();
        Some(Self { path, root: Some(root) })
    }
}

/// Whether `folder`, in the agent's tree at `top`, has a file or link named `program`. No link out of the tree is
/// followed, so the answer says nothing about what lies outside.
pub(super) fn holds_program(top: &Path, folder: &Path, program: &str) -> bool {
    let Ok(within) = folder.strip_prefix(top) else {
        return false;
    };
    let extensions: &[&str] = if cfg!(windows) {
        &["", ".exe", ".cmd", ".bat"]
    } else {
        &[""]
    };
    host::folder(top).is_ok_and(|top| {
        extensions.iter().any(|extension| {
            let found = top.symlink_metadata(within.join(format!("{program}{extension}")));
            found.is_ok_and(|found| !found.is_dir())
        })
    })
}

/// Whether neither `path` nor a link on the way to it lies in a root.
pub(super) fn is_outside(path: &Path, access: &Access) -> bool {
    let (real, links) = trace(path);
    let is_in_roots = |path: &PathBuf| access.workspace.roots.outermost(path).is_some();
    !links.iter().chain([&real]).any(is_in_roots)
}
