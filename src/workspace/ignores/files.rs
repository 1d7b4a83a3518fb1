//! Opens git's ignore files, configs and indexes, which may lie in the roots or outside them.

use std::io::{self, Read};
use std::path::Path;

use cap_std::fs::File;

use crate::base::failure::{Code, if_it_opens};
use crate::policy::{Action, Kind};
use crate::secrets::Blocks;
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::opener::Opener;
use crate::workspace::roots::Root;
use crate::workspace::{Access, trace};

pub(super) const MAX_TEXT_BYTES: usize = 4 << 20;

pub(super) struct GitFiles<'a> {
    access: &'a Access<'a>,
    opener: Opener,
}

impl<'a> GitFiles<'a> {
    pub(super) fn new(access: &'a Access<'a>) -> Self {
        Self {
            access,
            opener: access.opener(),
        }
    }

    /// If so, an agent may have written it.
    pub(super) fn is_in_roots(&self, path: &Path) -> bool {
        self.access.workspace.roots.outermost(path).is_some()
    }

    pub(super) fn is_served(&self, path: &Path) -> bool {
        is_served(self.access, path)
    }

    /// `path` must be a real path.
    pub(super) fn folder(&mut self, path: &Path) -> io::Result<Option<Folder>> {
        if_it_opens(match self.is_in_roots(path) {
            true => self.opener.folder(path),
            false => Root::open(path).map(|outside| outside.folder()),
        })
    }

    /// Follows links, but none from a root to the outside.
    pub(super) fn find(&mut self, path: &Path) -> io::Result<Option<EntryHandle>> {
        let (real, links) = trace(path);
        let escapes = !self.is_in_roots(&real) && links.iter().any(|link| self.is_in_roots(link));
        let Some((parent, name)) = real.parent().zip(real.file_name()).filter(|_| !escapes) else {
            return Ok(None);
        };
        Ok(self.folder(parent)?.map(|folder| folder.entry_handle(name)))
    }

    /// The same, if the policy hides no folder on the way.
    pub(super) fn find_visible(&mut self, path: &Path) -> io::Result<Option<EntryHandle>> {
        let found = self.find(path)?;
        let is_open = |folder: &Path| !self.is_served(folder) || self.access.authorizer.allows_passing(folder);
        Ok(found.filter(|file| file.folder.path.ancestors().all(is_open)))
    }

    /// A config, or a file that names a folder. The policy is not asked, since these only say where the rules are.
    pub(super) fn read_setting(&mut self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        let Some(handle) = self.find(path)? else {
            return Ok(None);
        };
        open_regular(&handle)?.map_or(Ok(None), read)
    }
}

fn is_served(access: &Access, path: &Path) -> bool {
    access.workspace.roots.holding(path).any(Root::is_served)
}

/// Merely opening a device can have effects.
fn open_regular(handle: &EntryHandle) -> io::Result<Option<File>> {
    if !if_it_opens(handle.metadata())?
        .flatten()
        .is_some_and(|found| found.is_file())
    {
        return Ok(None);
    }
    Ok(if_it_opens(handle.open_file())?.map(|(file, _)| file))
}

/// For a file whose bytes decide what a walk leaves out. In a root, that needs `read`.
pub(super) fn open_if_readable(access: &Access, handle: &EntryHandle) -> io::Result<Option<File>> {
    let Some(file) = open_regular(handle)? else {
        return Ok(None);
    };
    let names = std::slice::from_ref(&handle.path);
    let is_closed = is_served(access, &handle.path)
        && (!access
            .authorizer
            .allows(&[Action::List, Action::Read], names, Kind::File)
            || access
                .closed_hard_link(|| handle.path.clone(), &file.metadata()?)?
                .is_some());
    Ok((!is_closed).then_some(file))
}

/// The text of an ignore file. An agent can test guesses against its patterns, so a secret in it is made to match no name.
pub(super) fn read_rules(access: &Access, handle: &EntryHandle) -> io::Result<Option<Vec<u8>>> {
    let Some(mut text) = open_if_readable(access, handle)?.map_or(Ok(None), read)? else {
        return Ok(None);
    };
    let mut secrets = Vec::new();
    for block in Blocks::new(text.as_slice(), access.masker_for(&handle.path)).iter() {
        secrets.extend(block?.secrets());
    }
    for secret in secrets {
        let bytes = text.get_mut(secret.start as usize..secret.end as usize);
        bytes.unwrap_or_default().fill(0);
    }
    Ok(Some(text))
}

fn read(file: File) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let length = if_it_opens(file.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes))?;
    if bytes.len() > MAX_TEXT_BYTES {
        let message = format!(
            "One of git's ignore files or configs has over {MAX_TEXT_BYTES} bytes. \
             Shorten it, or set 'respect_gitignore' to false."
        );
        return Err(Code::LimitExceeded.because("too_many_ignore_rules", message).into());
    }
    Ok(length.map(|_| bytes))
}
