//! Shows a command the closed files that it was allowed to use.

use std::path::{Path, PathBuf};

use super::layers::View;
use super::masks::MaskKind;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::sandbox::run_dir::InputDir;
use crate::workspace::CommandPermit;

impl View<'_> {
    /// The files that the command may list, and may neither read nor use.
    pub(crate) fn closed_files(&self, permit: &CommandPermit) -> Vec<PathBuf> {
        self.masks()
            .filter(|mask| matches!(mask.kind, MaskKind::Unreadable) && !permit.uses(&mask.path))
            .map(|mask| mask.path.clone())
            .collect()
    }

    /// Fails if a used file is hidden in this view, or is no longer the one that was read for the permit. From here on,
    /// a change to it is found as a conflict.
    pub(crate) fn require_used_files_current(&self, permit: &CommandPermit) -> Outcome<()> {
        let mut opener = self.access.opener();
        for used in &permit.used_files {
            let mut hiding = self.masks().filter(|mask| matches!(mask.kind, MaskKind::Hidden { .. }));
            if hiding.any(|mask| used.names().any(|name| mask.covers(name))) {
                return Err(hidden(&used.path));
            }
            let current = opener.entry_handle(&used.path).and_then(|handle| handle.metadata());
            if !current
                .at(used.path.display())?
                .is_some_and(|now| used.is_unchanged(&now))
            {
                let message = format!(
                    "Someone changed '{}' as the command was about to start, so it did not run. Run it again.",
                    used.path.display()
                );
                return Err(Code::Io.because("conflict", message));
            }
        }
        Ok(())
    }

    /// Puts a copy of each used file, written to `inputs`, in its stand-in's place. So the command reads the very bytes
    /// whose values are masked, whatever happens to the file while it runs.
    pub(in crate::trusted::sandbox) fn show_used_files(
        &mut self,
        permit: &CommandPermit,
        inputs: &InputDir,
    ) -> Outcome<()> {
        for (number, used) in permit.used_files.iter().enumerate() {
            let name = format!("used-{number}");
            let run_dir = inputs.get()?;
            run_dir.dir.write(&name, &used.bytes).at(used.path.display())?;
            for layer in &mut self.layers {
                layer.masks.retain(|mask| !used.links.contains(&mask.path));
                for mask in &mut layer.masks {
                    match &mut mask.kind {
                        MaskKind::Folder { closed, .. } => {
                            *closed &= !used.links.iter().any(|link| link.starts_with(&mask.path));
                        }
                        kind if mask.path == used.path => {
                            *kind = MaskKind::Substitute {
                                source: run_dir.path.join(&name),
                                attributes: used.attributes,
                            };
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(())
    }
}

fn hidden(path: &Path) -> Failure {
    let message = format!(
        "The command did not run: commands cannot see '{}', as listing it needs approval or the system refuses that. \
         Leave it out of 'use_files'.",
        path.display()
    );
    Code::PermissionDenied.because("hidden_file", message)
}
