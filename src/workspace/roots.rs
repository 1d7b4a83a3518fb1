//! Opens the roots. Every other handle derives from these.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;

use super::git::Checkout;
use super::handle::{EntryHandle, Folder, identity};
use crate::base::failure::{At, Code, Error, Failure, Outcome, if_it_opens};
use crate::base::file_uri;
use crate::base::spelling::{Spelled, unspell};
use crate::platform::{self, Dir};
use crate::trusted::host;

const MAX_PATH_BYTES: usize = 4096;
/// A byte is spelled in at most five.
const MAX_SPELLED_BYTES: usize = 5 * MAX_PATH_BYTES;

pub(crate) struct Root {
    /// As the operator wrote it, made absolute.
    pub given: PathBuf,
    /// Canonical.
    pub path: PathBuf,
    /// If there are any, this is the git folder of an outer repository, which only commands and undo reach.
    pub checkouts: Vec<Checkout>,
    /// Its repository lies outside the roots, and `--exec-git` is off.
    pub lacks_repository: bool,
    folder: RwLock<Opened>,
}

struct Opened {
    folder: Folder,
    identity: (u64, u64),
}

pub(crate) struct Roots(pub Vec<Root>);

impl Root {
    #[expect(
        clippy::disallowed_methods,
        reason = "the one place that takes ambient authority over a root"
    )]
    pub(crate) fn open(given: &Path) -> io::Result<Self> {
        let path = host::real_path(given)?;
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        if platform::is_kernel_view(&dir)? {
            return Err(io::Error::other("kernel file systems are never served"));
        }
        let identity = identity(&dir.dir_metadata()?);
        let folder = Opened {
            folder: Folder {
                device: identity.0,
                dir: Arc::new(dir),
                path: path.clone(),
            },
            identity,
        }
        .into();
        let given = normalise(&std::path::absolute(given)?);
        Ok(Self {
            given: given.to_str().map(platform::native).unwrap_or(given),
            path,
            checkouts: Vec::new(),
            lacks_repository: false,
            folder,
        })
    }

    /// Pretends that this root is at `path`, so that a policy can be tested on roots that do not exist.
    pub(crate) fn with_path(self, path: PathBuf) -> Self {
        Self {
            given: path.clone(),
            path,
            ..self
        }
    }

    /// Whether the operator named it, so that an agent may.
    pub(crate) fn is_served(&self) -> bool {
        self.checkouts.is_empty()
    }

    pub(crate) fn folder(&self) -> Folder {
        self.folder.read().folder.clone()
    }

    /// The device and inode of the folder that is open.
    pub(crate) fn identity(&self) -> (u64, u64) {
        self.folder.read().identity
    }

    /// Opens the root again if its path names another folder by now, as after a fresh clone. A link in its place is refused.
    #[expect(clippy::disallowed_methods, reason = "the operator named this path")]
    pub(crate) fn refresh(&self) -> Outcome<()> {
        let now = self
            .path
            .metadata()
            .map(|metadata| platform::identity_by_path(&metadata));
        if now.is_ok_and(|now| now.is_none_or(|now| now == self.folder.read().identity)) {
            return Ok(());
        }
        let Some(fresh) = if_it_opens(Self::open(&self.path))
            .at(self.path.display())?
            .filter(|fresh| fresh.path == self.path)
        else {
            let message = format!(
                "The root {} is no longer there. Ask the user to put it back.",
                self.path.display()
            );
            return Err(Code::Io.because("root_gone", message));
        };
        *self.folder.write() = fresh.folder.into_inner();
        Ok(())
    }

    pub(crate) fn entry_handle(&self) -> EntryHandle {
        EntryHandle {
            folder: self.folder(),
            name: ".".into(),
            path: self.path.clone(),
        }
    }
}

impl Roots {
    pub(crate) fn open(given: &[PathBuf]) -> Result<Self, Error> {
        let mut roots = Vec::new();
        let mut problems = Vec::new();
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

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Root> {
        self.0.iter()
    }

    pub(crate) fn served(&self) -> impl Iterator<Item = &Root> {
        self.iter().filter(|root| root.is_served())
    }

    /// Those of the outer repositories.
    pub(crate) fn git_folders(&self) -> impl Iterator<Item = &Root> {
        self.iter().filter(|root| !root.is_served())
    }

    pub(crate) fn git_folder_at(&self, path: &Path) -> Option<&Root> {
        self.git_folders().find(|root| root.path == path)
    }

    pub(crate) fn checkouts(&self) -> impl Iterator<Item = &Checkout> {
        self.iter().flat_map(|root| &root.checkouts)
    }

    /// The innermost work tree of an outer repository that `path` lies in.
    pub(crate) fn checkout_around(&self, path: &Path) -> Option<&Checkout> {
        let around = self.checkouts().filter(|checkout| path.starts_with(&checkout.top));
        around.max_by_key(|checkout| checkout.top.as_os_str().len())
    }

    pub(crate) fn holding<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Root> {
        self.iter().filter(move |root| path.starts_with(&root.path))
    }

    pub(crate) fn outermost<'a>(&'a self, path: &'a Path) -> Option<&'a Root> {
        self.holding(path).min_by_key(|root| root.path.as_os_str().len())
    }

    /// The roots that lie in no other root, in the operator's order, each once.
    pub(crate) fn all_outermost(&self) -> impl Iterator<Item = &Root> {
        self.iter()
            .filter(|root| self.outermost(&root.path).is_some_and(|top| std::ptr::eq(top, *root)))
    }

    /// The root for which `path` is another spelling.
    pub(crate) fn by_other_spelling(&self, path: &Path) -> Option<&Root> {
        let but_for_case = |root: &Root| {
            [&root.given, &root.path]
                .iter()
                .any(|own| platform::is_same_but_for_case(own, path))
                && self.iter().all(|other| other.path != path)
        };
        self.served()
            .find(|root| (root.given == path && root.path != path) || but_for_case(root))
    }

    /// Makes an agent's path or `file:` URI absolute and normal, without reading the disk.
    pub(crate) fn absolute_path(&self, asked: &str) -> Outcome<PathBuf> {
        let too_long = || {
            let message = format!("A path may have at most {MAX_PATH_BYTES} bytes. Use a shorter one.");
            Code::Validation.because("bad_path", message)
        };
        if asked.len() > MAX_SPELLED_BYTES {
            return Err(too_long());
        }
        let text = file_uri::to_path(asked)?;
        if text.contains('\0') {
            return Err(Code::Validation.because("bad_path", "A path cannot hold a NUL character. Remove it."));
        }
        if text.len() > MAX_PATH_BYTES && unspell(&*text).as_os_str().len() > MAX_PATH_BYTES {
            return Err(too_long());
        }
        match (self.0.first(), platform::parse_path(&text)?) {
            (Some(first), Some(path)) => Ok(normalise(&first.path.join(host::expand_home(&unspell(&*path))))),
            _ => Err(self.escape(asked)),
        }
    }

    pub(crate) fn escape(&self, asked: &str) -> Failure {
        let roots: Vec<_> = self.served().map(|root| root.path.spelled()).collect();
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
