//! Follows a path through the roots one component at a time, to a handle on its last folder.
//!
//! Links are read and followed here rather than by the kernel, so that the policy sees every name
//! on the way and the entry opened is the entry decided on.

use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Metadata;

use super::handle::{EntryHandle, Folder, kind_of};
use super::roots::normalise;
use super::{Access, names};
use crate::authz::{Checks, MAX_LINKS, reserved_path};
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::base::spelling::unspell;
use crate::platform;
use crate::policy::{Action, Kind};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lookup {
    /// Follow a final link, and accept a look-alike name.
    Read,
    /// Follow a final link.
    Write,
    /// Stop at a final link.
    Entry,
}

/// Where a path leads. Not yet a permit: nothing but its visibility has been decided.
pub(super) struct Located<'p> {
    pub asked: &'p str,
    /// The entry, or else the first component of its path that is missing.
    pub handle: EntryHandle,
    /// The missing components below `handle`.
    pub below: Vec<OsString>,
    pub found: Option<Metadata>,
    /// The entry's real path, then each other name that it was reached by.
    pub names: Vec<PathBuf>,
    /// The links that stood for the entry itself.
    pub links: Vec<PathBuf>,
    /// Whether a link on the way points at nothing.
    pub dangling: bool,
}

impl Located<'_> {
    pub(super) fn path(&self) -> PathBuf {
        self.below
            .iter()
            .fold(self.handle.path.clone(), |path, name| path.join(name))
    }

    pub(super) fn kind(&self) -> Option<Kind> {
        self.found.as_ref().map(|metadata| kind_of(metadata.file_type()))
    }

    /// Checks `actions` on the entry, and on each link that stood for it.
    pub(super) fn check(&self, checks: &Checks, actions: &[Action], kind: Kind) -> Outcome<()> {
        checks.entry(actions, &self.names, kind, self.asked)?;
        checks.entry(actions, &self.links, Kind::Symlink, self.asked)
    }

    /// Comes before saying that nothing is there. A hidden file or folder of that name would be refused, so its absence
    /// must be refused in the same words.
    pub(super) fn check_absence(&self, checks: &Checks) -> Outcome<()> {
        checks.not_forbidden(&self.names, Kind::File, self.asked)?;
        checks.not_forbidden(&self.names, Kind::Directory, self.asked)
    }

    /// The entry's kind, if it exists and is one of `wanted`.
    pub(super) fn require_kind(&self, checks: &Checks, wanted: &[Kind]) -> Outcome<Kind> {
        let Some(kind) = self.kind() else {
            self.check_absence(checks)?;
            return Err(Failure::not_found(self.asked));
        };
        let (reason, what) = match kind {
            _ if wanted.contains(&kind) => return Ok(kind),
            Kind::Directory => ("is_a_directory", "a folder, not a file. Use a tool for folders"),
            Kind::File => ("not_a_directory", "a file, not a folder. Use a tool for files"),
            Kind::Symlink => ("not_a_directory", "a link, not a folder. Use a tool for files"),
        };
        Err(Code::Validation.because(reason, format!("'{}' is {what}.", self.asked)))
    }
}

/// The names and links on the way. They are checked even if resolving fails, since the failure may concern a hidden entry.
#[derive(Default)]
struct Route {
    names: Vec<PathBuf>,
    links: Vec<PathBuf>,
    final_links: Vec<PathBuf>,
    /// The fewest components that were left to go at any link.
    tail: Option<usize>,
}

#[expect(
    clippy::large_enum_variant,
    reason = "the large variant is the usual one, and is never stored"
)]
enum Descent {
    Arrived(EntryHandle, Option<Metadata>, Vec<OsString>),
    Restart(PathBuf),
}

impl Access<'_> {
    /// Resolves `asked` and makes sure that the agent may know of it. `expected` is the kind to
    /// assume if nothing is there.
    pub(super) fn locate<'p>(
        &self,
        checks: &Checks,
        asked: &'p str,
        lookup: Lookup,
        expected: Kind,
    ) -> Outcome<Located<'p>> {
        let mut route = Route::default();
        let mut path = match self.listed_as(asked) {
            Some(path) => path,
            None => self.workspace.roots.absolute_path(asked)?,
        };
        let arrival = loop {
            self.control.check()?;
            if route.links.len() > MAX_LINKS {
                let message = format!("'{asked}' leads through a loop of links. Delete one of them.");
                break Err(Code::Validation.because("link_loop", message));
            }
            match self.descend(&path, lookup, asked, &mut route) {
                Ok(Descent::Restart(next)) => path = next,
                Ok(Descent::Arrived(handle, found, below)) => break Ok((handle, found, below)),
                Err(failure) => break Err(failure),
            }
        };
        let Route {
            mut names,
            links,
            final_links,
            tail,
        } = route;
        names.reverse();
        // Visibility comes before any other answer, which would give a hidden entry away.
        let found = arrival.as_ref().ok().and_then(|(_, found, _)| found.as_ref());
        let kind = found.map_or(expected, |metadata| kind_of(metadata.file_type()));
        for name in names.iter().chain(&links) {
            checks.folders_above(name, asked)?;
        }
        checks.not_forbidden(&links, Kind::Symlink, asked)?;
        checks.entry(&[Action::List], &final_links, Kind::Symlink, asked)?;
        checks.entry(&[Action::List], &names, kind, asked)?;
        let (handle, found, below) = arrival?;
        let dangling = found.is_none() && tail.is_some_and(|tail| below.len() >= tail);
        Ok(Located {
            asked,
            handle,
            below,
            found,
            names,
            links: final_links,
            dangling,
        })
    }

    /// The visible entry of the first root whose bare name is `asked`, if that name would else be read as the home folder
    /// or as a path of Windows.
    fn listed_as(&self, asked: &str) -> Option<PathBuf> {
        let is_odd = asked == "~" || (!asked.contains('/') && matches!(platform::parse_path(asked), Ok(None)));
        let root = self.workspace.roots.served().next().filter(|_| is_odd)?;
        let handle = root.folder().entry_handle(unspell(asked).as_os_str());
        let kind = kind_of(handle.metadata().ok()??.file_type());
        let is_visible = self
            .authorizer
            .allows(&[Action::List], std::slice::from_ref(&handle.path), kind);
        is_visible.then_some(handle.path)
    }

    /// An existing entry of one of `kinds`, the first of which is assumed if nothing is there.
    pub(super) fn find<'p>(&self, checks: &Checks, asked: &'p str, kinds: &[Kind]) -> Outcome<Located<'p>> {
        let entry = self.locate(
            checks,
            asked,
            Lookup::Read,
            kinds.first().copied().unwrap_or(Kind::File),
        )?;
        entry.require_kind(checks, kinds).map(|_| entry)
    }

    /// Checks `read` on a file: under each name that it was reached by, and under each of its hard links.
    pub(super) fn check_readable(&self, checks: &Checks, file: &Located) -> Outcome<()> {
        file.check(checks, &[Action::Read], Kind::File)?;
        self.check_hard_links(checks, &file.handle.path, file.found.as_ref(), file.asked)
    }

    /// Goes down `path` until its end, or until a link or `..` gives a new path to start on.
    fn descend(&self, path: &Path, lookup: Lookup, asked: &str, route: &mut Route) -> Outcome<Descent> {
        let roots = &self.workspace.roots;
        let mut components = path.components();
        let mut here = PathBuf::with_capacity(path.as_os_str().len());
        let mut inside: Option<Folder> = None;
        while let Some(component) = components.next() {
            let rest = components.as_path();
            let is_last = rest.as_os_str().is_empty();
            if component == Component::ParentDir {
                here.pop();
                return Ok(Descent::Restart(here.join(rest)));
            }
            here.push(component);
            // A drive or a share is a folder only with the separator that follows.
            if matches!(component, Component::Prefix(_)) {
                continue;
            }
            if let Some(root) = roots.by_other_spelling(&here) {
                return Ok(Descent::Restart(root.path.join(rest)));
            }
            let Some(folder) = &inside else {
                let Some(root) = roots.served().find(|root| root.path == here) else {
                    continue;
                };
                let identity = root.identity();
                root.refresh()?;
                if root.identity() != identity {
                    self.workspace.secrecy.refresh();
                }
                if is_last {
                    route.names.push(here);
                    let metadata = root.folder().dir.dir_metadata().at(asked)?;
                    return Ok(Descent::Arrived(root.entry_handle(), Some(metadata), Vec::new()));
                }
                platform::require_plain_names(rest, asked)?;
                inside = Some(root.folder());
                continue;
            };
            let step = self.step(folder.entry_handle(component.as_os_str()), lookup, is_last, asked);
            if let Ok((handle, _)) = &step {
                here.clone_from(&handle.path);
            }
            if !matches!(step, Ok((_, Step::Into(_)))) {
                route.names.push(normalise(&here.join(rest)));
            }
            match step.at(asked)? {
                (_, Step::Into(next)) => inside = Some(next),
                (handle, Step::Link(target)) => {
                    let left = rest.components().count();
                    route.tail = Some(route.tail.map_or(left, |tail| tail.min(left)));
                    route.final_links.extend(is_last.then(|| here.clone()));
                    route.links.push(here);
                    return Ok(Descent::Restart(handle.folder.path.join(target).join(rest)));
                }
                (_, Step::End(_)) if rest.components().any(|part| part == Component::ParentDir) => {
                    return Err(Failure::not_found(asked));
                }
                (handle, Step::End(found)) => {
                    return Ok(Descent::Arrived(handle, found, rest.iter().map(Into::into).collect()));
                }
            }
        }
        Err(roots.escape(asked))
    }

    fn step(
        &self,
        mut handle: EntryHandle,
        lookup: Lookup,
        is_last: bool,
        asked: &str,
    ) -> io::Result<(EntryHandle, Step)> {
        let folder = handle.folder.clone();
        let visible = |name: &_, kind| self.authorizer.allows(&[Action::List], &[folder.path.join(name)], kind);
        let mut found = handle.metadata()?;
        if found.is_some() {
            let name = names::stored(&folder, &handle.name)?;
            if name != handle.name {
                handle = folder.entry_handle(name);
            }
        } else if lookup == Lookup::Read
            && let Some(name) = names::look_alike(&folder, &handle.name, visible)?
        {
            handle = folder.entry_handle(name);
            found = handle.metadata()?;
        }
        let step = match found {
            Some(link) if link.is_symlink() && !(is_last && lookup == Lookup::Entry) => {
                Step::Link(folder.dir.read_link_contents(&handle.name)?)
            }
            Some(metadata) if metadata.is_dir() && !is_last => Step::Into(self.enter(&handle, asked)?),
            // A file where a folder should be: to a reader, the path just is not there.
            Some(_) if !is_last && lookup != Lookup::Read && visible(&handle.name, Kind::File) => {
                return Err(io::ErrorKind::NotADirectory.into());
            }
            Some(_) if !is_last => Step::End(None),
            found => Step::End(found),
        };
        Ok((handle, step))
    }

    /// Opens a folder, unless it is one of the gateway's.
    pub(in crate::trusted) fn enter(&self, handle: &EntryHandle, asked: &str) -> io::Result<Folder> {
        let (folder, metadata) = handle.open_folder()?;
        if self.workspace.boundary.hides_folder(&metadata) {
            return Err(reserved_path(asked).into());
        }
        Ok(folder)
    }
}

enum Step {
    Into(Folder),
    Link(PathBuf),
    End(Option<Metadata>),
}
