//! Finds secret values in what a command wrote, so that later reads of it are masked. They are those of the closed files
//! that it used, and those of open files that it copied or edited so that no rule would find them any more.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::Metadata;

use super::appends::NamedFiles;
use super::layers::CLOCK_TICK;
use crate::base::failure::{At, Outcome, if_it_opens};
use crate::platform;
use crate::secrets::{BLOCK_BYTES, CONTEXT_BYTES, KnownValues, Origin};
use crate::workspace::handle::{EntryHandle, Folder};
use crate::workspace::{Access, CommandPermit};

/// Each file with the values that it holds.
type Found = Vec<(PathBuf, BTreeSet<Vec<u8>>)>;

/// What to look for. It is empty for nearly every command.
///
/// A command may also copy a file that holds such values already. Searching all that any command writes would mask a
/// short value where it stands by chance. So those values are looked for only if the line names their file, or in a
/// file of the same size.
pub(crate) struct ValueSearch {
    /// The values of the files that this command uses.
    pub used: Option<Arc<KnownValues>>,
    pub of_named_files: Vec<Arc<KnownValues>>,
    by_size: HashMap<u64, Vec<Arc<KnownValues>>>,
    /// What is masked in the open files that the line names.
    of_named_open_files: Vec<Arc<KnownValues>>,
    started: SystemTime,
}

impl ValueSearch {
    /// To be called before the command starts. `in_history` has the values of the used files' earlier versions.
    pub(crate) fn new(permit: &CommandPermit, in_history: Vec<Vec<u8>>) -> Outcome<Self> {
        let access = permit.access;
        let named = NamedFiles::new(access, &permit.line, &permit.working_dir);
        let named = named.paths();
        access
            .learn_open_values(&named, &permit.working_dir)
            .at(permit.working_dir.display())?;
        let mut search = Self {
            used: permit.used_values(in_history),
            of_named_files: Vec::new(),
            by_size: HashMap::new(),
            of_named_open_files: named.iter().filter_map(|path| open_values(access, path)).collect(),
            started: SystemTime::now(),
        };
        let mut opener = permit.access.opener();
        let written = &permit.access.workspace.secrecy.written_values;
        for path in written.paths() {
            let Ok(Some(metadata)) = opener.entry_handle(&path).and_then(|handle| handle.metadata()) else {
                continue;
            };
            let is_named = permit
                .line
                .contains(&*path.file_name().unwrap_or_default().to_string_lossy());
            let values = written.for_origin(&Origin::File(path));
            if is_named {
                search.of_named_files.extend(values);
            } else {
                search.by_size.entry(metadata.len()).or_default().extend(values);
            }
        }
        Ok(search)
    }

    /// Records which of `written` hold values. This must succeed before they are committed.
    /// Returns those that hold a value of a closed file that the command used.
    pub(super) fn record<'p>(
        &self,
        access: &Access,
        written: impl Iterator<Item = (&'p Path, &'p Metadata)>,
        mut open: impl FnMut(&Path) -> io::Result<EntryHandle>,
    ) -> Outcome<Vec<PathBuf>> {
        let mut found = Found::new();
        for (path, metadata) in written {
            let is_wanted =
                || self.wanted_in(metadata).next().is_some() || !self.open_values_for(access, path).is_empty();
            if metadata.is_file() && is_wanted() {
                open(path)
                    .and_then(|handle| self.search(access, &handle, &mut found))
                    .at(path.display())?;
            }
        }
        let is_used = |value: &Vec<u8>| self.used.iter().any(|used| !used.found_in(value).is_empty());
        let holders = found.iter().filter(|(_, values)| values.iter().any(is_used));
        let holders = Vec::from_iter(holders.map(|(path, _)| path.clone()));
        access.workspace.secrecy.written_values.add(found)?;
        Ok(holders)
    }

    /// The same for a command that wrote to the roots itself. Only their change times tell which files those are.
    pub(crate) fn record_changed_files(&self, access: &Access) -> Outcome<()> {
        if self.used.is_none() && self.of_named_files.is_empty() {
            return Ok(());
        }
        let mut found = Found::new();
        for root in access.workspace.roots.all_outermost() {
            self.search_changed(access, &root.folder(), 0, &mut found)
                .at(root.path.display())?;
        }
        access.workspace.secrecy.written_values.add(found)
    }

    /// The call's time limit does not stop this, since the files are in place whether or not the call succeeds.
    fn search_changed(&self, access: &Access, folder: &Folder, depth: usize, found: &mut Found) -> io::Result<()> {
        for entry in if_it_opens(folder.entries())?.into_iter().flatten() {
            let handle = folder.entry_handle(entry?.0);
            let Some(metadata) = if_it_opens(handle.metadata())?.flatten() else {
                continue;
            };
            if access.workspace.boundary.hides(&handle.path) {
                continue;
            }
            if metadata.is_file() && platform::change_time(&metadata) + CLOCK_TICK >= self.started {
                if let Some((file, metadata)) = if_it_opens(handle.open_file())? {
                    self.search_bytes(access, file, &metadata, &handle.path, found)?;
                }
            } else if metadata.is_dir()
                && depth < access.limits.walk_depth
                && let Some((below, _)) = if_it_opens(handle.open_folder())?
            {
                self.search_changed(access, &below, depth + 1, found)?;
            }
        }
        Ok(())
    }

    fn wanted_in(&self, file: &Metadata) -> impl Iterator<Item = &Arc<KnownValues>> {
        let of_same_size = self.by_size.get(&file.len()).into_iter().flatten();
        self.used.iter().chain(&self.of_named_files).chain(of_same_size)
    }

    /// Those of the named files, and those that the file at `path` held before.
    fn open_values_for(&self, access: &Access, path: &Path) -> Vec<Arc<KnownValues>> {
        self.of_named_open_files
            .iter()
            .cloned()
            .chain(open_values(access, path))
            .collect()
    }

    fn search(&self, access: &Access, handle: &EntryHandle, found: &mut Found) -> io::Result<()> {
        let (file, metadata) = handle.open_file()?;
        self.search_bytes(access, access.control.reader(file), &metadata, &handle.path, found)
    }

    fn search_bytes(
        &self,
        access: &Access,
        mut file: impl Read,
        metadata: &Metadata,
        path: &Path,
        found: &mut Found,
    ) -> io::Result<()> {
        let mut values = BTreeSet::new();
        let mut window = Vec::new();
        let of_open_files = self.open_values_for(access, path);
        let masker = access.workspace.secrecy.masker(Origin::File(path.into()));
        while file.by_ref().take(BLOCK_BYTES).read_to_end(&mut window)? > 0 {
            values.extend(self.wanted_in(metadata).flat_map(|wanted| wanted.found_in(&window)));
            if of_open_files.iter().any(|wanted| !wanted.found_in(&window).is_empty()) {
                // Most edits leave a secret where a rule still finds it, and then nothing needs to be stored.
                let shown = masker.mask_part(&window, 0..window.len());
                values.extend(of_open_files.iter().flat_map(|wanted| wanted.found_in(&shown)));
            }
            window.drain(..window.len().saturating_sub(CONTEXT_BYTES as usize) & !1);
        }
        if !values.is_empty() {
            found.push((path.into(), values));
        }
        Ok(())
    }
}

fn open_values(access: &Access, path: &Path) -> Option<Arc<KnownValues>> {
    access
        .workspace
        .secrecy
        .open_values
        .of_file(access.authorizer.agent(), path)
}
