//! Before a command starts, learns the masked values of the files that its line names and of the settings near it.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use super::stamp::Stamp;
use super::sweep::{FOLDER_COST, Sweep};
use crate::base::failure::if_it_opens;
use crate::policy::{Action, Kind};
use crate::secrets::{Blocks, Format, Origin, guarded};
use crate::workspace::Access;
use crate::workspace::handle::EntryHandle;
use crate::workspace::open_file::OpenFile;

/// A larger file is not scanned for a command's sake.
const MAX_FILE_BYTES: u64 = 256 << 10;
/// How far the search for settings goes before each command. A folder counts as [`FOLDER_COST`] names.
const MAX_NEARBY_NAMES: usize = 1000;
const MAX_NEARBY_FILES: usize = 64;

impl Access<'_> {
    /// To be called before a command starts in `working_dir`. `named` are the files in its line.
    pub(in crate::trusted) fn learn_open_values(&self, named: &[&Path], working_dir: &Path) -> io::Result<()> {
        let mut opener = self.opener();
        for path in named {
            if_it_opens(
                opener
                    .entry_handle(path)
                    .and_then(|handle| self.learn_open_file(&handle)),
            )?;
        }
        let mut sweep = Sweep::new([working_dir.into()]);
        let mut names_left = MAX_NEARBY_NAMES;
        let mut files_left = MAX_NEARBY_FILES;
        while names_left > 0
            && let Some(folder) = sweep.next_folder(&mut opener, &self.workspace.boundary)?
        {
            if guarded::is_among_dependencies(&folder.path) || folder.path.ends_with(".git/objects") {
                continue;
            }
            let entries = if_it_opens(folder.entries())?.into_iter().flatten();
            for (name, file_type) in entries.take(names_left).flatten() {
                names_left -= 1;
                if file_type.is_dir() {
                    sweep.add(&folder, &name);
                } else if files_left > 0 && holds_settings(name.as_ref()) {
                    files_left -= 1;
                    if_it_opens(self.learn_open_file(&folder.entry_handle(name)))?;
                }
            }
            names_left = names_left.saturating_sub(FOLDER_COST);
        }
        Ok(())
    }

    fn learn_open_file(&self, handle: &EntryHandle) -> io::Result<()> {
        let now = SystemTime::now();
        let secrecy = &self.workspace.secrecy;
        let agent = self.authorizer.agent();
        let path = &handle.path;
        let found = handle.metadata()?;
        let Some(found) = found.filter(|found| found.is_file() && found.len() <= MAX_FILE_BYTES) else {
            return Ok(());
        };
        let stamp = Stamp::of(&found);
        if secrecy.open_values.has_scanned(agent, path, stamp) {
            return Ok(());
        }
        let names = [path.clone()];
        let is_masked = self
            .authorizer
            .allows(&[Action::List, Action::Read], &names, Kind::File)
            && !self.authorizer.allows(&[Action::Reveal], &names, Kind::File)
            && path
                .ancestors()
                .skip(1)
                .all(|folder| self.authorizer.allows_passing(folder))
            && self.closed_hard_link(|| path.clone(), &found)?.is_none();
        if !is_masked {
            return Ok(());
        }
        let (file, opened) = handle.open_file()?;
        if Stamp::of(&opened) != stamp {
            return Ok(());
        }
        let file = OpenFile::new(file, opened.len(), self.control);
        let block = Blocks::new(file, secrecy.masker(Origin::File(path.clone()))).get(0)?;
        secrecy.open_values.add(agent, path, block.secret_values());
        if stamp.is_settled_at(now) {
            secrecy.open_values.mark_scanned(agent, path, stamp);
        }
        Ok(())
    }
}

fn holds_settings(name: &Path) -> bool {
    let stem = name.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    matches!(Format::of(name), Format::Settings | Format::QuotedSettings)
        || ["conf", "settings", "secret", "credentials"]
            .iter()
            .any(|word| stem.contains(word))
}
