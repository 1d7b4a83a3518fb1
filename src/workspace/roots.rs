//! Opens the roots, once, at start. Every later handle derives from these.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::MetadataExt;

use super::spot::{Folder, Spot};
use crate::failure::{Code, Error, Failure, Outcome};
use crate::host;
use crate::platform::{self, Dir};

const LONGEST_PATH: usize = 4096;

pub(super) struct Root {
    /// As the operator wrote it, made absolute.
    pub given: PathBuf,
    /// Canonical.
    pub path: PathBuf,
    pub folder: Folder,
}

pub(super) struct Roots(pub Vec<Root>);

impl Root {
    #[expect(clippy::disallowed_methods, reason = "the one place that takes ambient authority over a root")]
    pub(super) fn open(given: &Path) -> io::Result<Self> {
        let path = host::real_path(given)?;
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        if platform::is_kernel_view(&dir)? {
            return Err(io::Error::other("kernel file systems are never served"));
        }
        let folder = Folder { device: dir.dir_metadata()?.dev(), dir: Arc::new(dir), path: path.clone() };
        let given = normalise(&std::path::absolute(given)?);
        Ok(Self { given: given.to_str().map(platform::native).unwrap_or(given), path, folder })
    }

    pub(super) fn spot(&self) -> Spot {
        Spot { folder: self.folder.clone(), name: ".".into(), path: self.path.clone() }
    }
}

impl Roots {
    pub(super) fn open(given: &[PathBuf]) -> Result<Self, Error> {
        let (mut roots, mut problems) = (Vec::new(), Vec::new());
        for path in given {
            match Root::open(path) {
                Ok(root) => roots.push(root),
                Err(error) => problems.push(format!("{}: {error}", path.display())),
            }
        }
        if roots.is_empty() {
            let problems = problems.join("; ");
            return Err(Error::new(format!(
                "no usable root ({problems}). Name a folder that exists, as with --lock-root DIR."
            )));
        }
        for problem in problems {
            tracing::warn!("leaving out the root {problem}");
        }
        Ok(Self(roots))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Root> {
        self.0.iter()
    }

    pub(super) fn holding<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Root> {
        self.iter().filter(move |root| path.starts_with(&root.path))
    }

    pub(super) fn outermost<'a>(&'a self, path: &'a Path) -> Option<&'a Root> {
        self.holding(path).min_by_key(|root| root.path.as_os_str().len())
    }

    /// Those that lie in no other, in the operator's order, each once.
    pub(super) fn tops(&self) -> impl Iterator<Item = &Root> {
        self.iter().filter(|root| self.outermost(&root.path).is_some_and(|top| std::ptr::eq(top, *root)))
    }

    /// The root for which `path` is another spelling.
    pub(super) fn respelled(&self, path: &Path) -> Option<&Root> {
        let but_for_case = |root: &Root| {
            [&root.given, &root.path].iter().any(|own| platform::is_same_but_for_case(own, path))
                && self.iter().all(|other| other.path != path)
        };
        self.iter().find(|root| (root.given == path && root.path != path) || but_for_case(root))
    }

    /// The absolute path that an agent's text spells, without looking at the disk.
    pub(super) fn spell(&self, asked: &str) -> Outcome<PathBuf> {
        if asked.contains('\0') {
            return Err(Code::Validation.because("bad_path", "A path cannot hold a NUL character. Remove it."));
        }
        if asked.len() > LONGEST_PATH {
            let message = format!("A path may have at most {LONGEST_PATH} bytes. Use a shorter one.");
            return Err(Code::Validation.because("bad_path", message));
        }
        match (self.0.first(), platform::parse_path(asked)?) {
            (Some(first), Some(path)) => Ok(normalise(&first.path.join(host::expand_home(&path)))),
            _ => Err(self.escape(asked)),
        }
    }

    pub(super) fn escape(&self, asked: &str) -> Failure {
        let roots: Vec<_> = self.iter().map(|root| root.path.to_string_lossy()).collect();
        let message = format!("'{asked}' leads outside the roots. Use a path in: {}", roots.join(", "));
        Code::Escape.because("outside_roots", message)
    }
}

/// Applies `.` and `..` as text.
pub(crate) fn normalise(path: &Path) -> PathBuf {
    let mut normal = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        match component {
            Component::ParentDir => drop(normal.pop()),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}
