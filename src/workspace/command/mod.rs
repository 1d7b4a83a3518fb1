//! The permit to run a command: what it must not see of the roots, and the landing of its changes.
//!
//! The sandbox gives a command a view of each root with the [`Mask`]s applied, and catches its
//! changes in an upper layer. `survey` finds those, `plan` decides them, and `landing` commits them.

mod appends;
mod copier;
pub(super) mod exposure;
mod git_stat;
mod landing;
mod listing;
mod masks;
mod moves;
mod outside;
mod plan;
mod stricter;
mod survey;
mod tracked;
mod upper;
mod view;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use masks::{Mask, MaskKind};
pub(crate) use outside::{Outside, Thoroughness};
pub(super) use tracked::MarkedIndexes;
pub(super) use view::Listings;
pub(crate) use view::{Ended, Layer, View};

use super::consent::Consent;
use super::handle::{Folder, identity};
use super::locks::Reach;
use super::{Access, Attributes};
use crate::audit::Change;
use crate::base::control::CallControl;
use crate::base::failure::{At, Outcome};
use crate::platform::Dir;
use crate::policy::{Action, Command, CommandLine, Entry, Kind, Resource};

pub(crate) struct CommandPermit<'a> {
    access: &'a Access<'a>,
    line: String,
    pub working_dir: PathBuf,
    pub network: bool,
}

impl<'a> Access<'a> {
    /// `asked` is the working folder; the first root if there is none.
    pub(crate) fn command(&'a self, line: &CommandLine, asked: &str, network: bool) -> Outcome<CommandPermit<'a>> {
        let folder = self.together(|access| {
            let folder = access.find(asked, [Kind::Directory])?;
            access
                .require_command(line, &folder.names, asked, network)
                .map(|()| folder)
        })?;
        Ok(CommandPermit {
            access: self,
            line: line.line.clone(),
            working_dir: folder.path(),
            network,
        })
    }

    /// `names` are those of the working folder.
    pub(super) fn require_command(
        &self,
        line: &CommandLine,
        names: &[PathBuf],
        asked: &str,
        network: bool,
    ) -> Outcome<()> {
        let what = if line.shell {
            "a shell line".into()
        } else {
            format!("the program '{:.64}'", line.program)
        };
        for name in names {
            for root in self.workspace.roots.holding(name) {
                let command = Command::new(&Entry::new(&root.path, name, Kind::Directory), line);
                for action in [Action::Execute].into_iter().chain(network.then_some(Action::Connect)) {
                    self.require_other(action, Resource::Command(command.clone()), || {
                        format!("{what} in '{asked}'")
                    })?;
                }
            }
        }
        Ok(())
    }
}

impl<'a> CommandPermit<'a> {
    pub(crate) fn control(&self) -> &'a CallControl {
        self.access.control
    }

    /// Puts the command on record before it starts, so that it shows even if the gateway dies with
    /// it. If it can do what cannot be taken back, the record is synced.
    pub(crate) fn record_start(&self, can_be_taken_back: bool) -> Outcome<()> {
        self.access.recorder.announce(!can_be_taken_back)
    }

    /// For a command whose changes go straight to the roots.
    pub(crate) fn require_changes_admitted(&self) -> Outcome<()> {
        self.access.require_admitted(&[])
    }

    pub(crate) fn record_exit(&self, returncode: i32) {
        self.access.recorder.command_exited(returncode);
        self.access
            .consent
            .iter()
            .for_each(|consent| consent.desk.command_ended());
    }

    /// The same for each repeat of this call, and for no other call.
    pub(crate) fn call_key(&self) -> Option<&str> {
        self.access.consent.map(Consent::key)
    }

    pub(crate) fn has_approved_changes(&self) -> bool {
        self.access
            .consent
            .is_some_and(|consent| !consent.grant().changes.is_empty())
    }

    /// When a person was shown the command, if it may run only with their approval.
    pub(crate) fn shown(&self) -> Option<SystemTime> {
        self.access.consent?.shown()
    }

    pub(crate) fn awaits_approval(&self) -> bool {
        self.access.consent.is_some_and(|consent| consent.grant().is_pending)
    }

    pub(crate) fn agent(&self) -> &str {
        self.access.cache.agent()
    }

    /// Each root as the operator spelled it, and its real path.
    pub(crate) fn roots(&self) -> impl Iterator<Item = (&'a Path, &'a Path)> + use<'a> {
        self.access
            .workspace
            .roots
            .iter()
            .map(|root| (root.given.as_path(), root.path.as_path()))
    }

    pub(crate) fn is_in_roots(&self, path: &Path) -> bool {
        self.access.workspace.roots.outermost(path).is_some()
    }

    pub(crate) fn roots_hold_gateway_files(&self) -> bool {
        self.roots()
            .any(|(_, root)| self.access.workspace.reserved.lies_in(root))
    }

    /// Decides the changes in `uppers`, one for each layer, and lands all of them or none.
    pub(crate) fn land(&self, ended: &Ended, uppers: Vec<Dir>) -> Outcome<Vec<Change>> {
        let access = self.access;
        let Ended { layers, originals, .. } = ended;
        let mut touched = Vec::new();
        for (layer, upper) in layers.iter().zip(uppers) {
            let metadata = originals.of(upper.dir_metadata().at(layer.path.display())?);
            let upper = Folder {
                dir: Arc::new(upper),
                path: layer.path.clone(),
                device: identity(&metadata).0,
            };
            if upper.entries().map_or(true, |mut entries| entries.next().is_some())
                || Attributes::of(&metadata).differs_from(&layer.attributes)
            {
                touched.push((layer, upper));
            }
        }
        if touched.is_empty() {
            return Ok(Vec::new());
        }
        let paths: Vec<PathBuf> = touched.iter().map(|(layer, _)| layer.path.clone()).collect();
        let _claim = access.claim_paths(Reach::WholeRoots, &paths)?;
        let uppers: Vec<Folder> = touched.iter().map(|(_, upper)| upper.clone()).collect();
        let (plan, keeping) = access.together(|access| {
            let mut survey = survey::Survey::new(access, ended);
            for (layer, upper) in &touched {
                survey.add(layer, upper).at(layer.path.display())?;
            }
            let mut plan = survey.finish()?;
            moves::pair_moves(access, &mut plan, uppers.clone()).at("the moved files")?;
            let keeping = access.decide_keeping(std::mem::take(&mut plan.changes))?;
            access.show(|previewer| landing::preview(access, (&plan, &keeping.changes), uppers.clone(), previewer))?;
            Ok((plan, keeping))
        })?;
        landing::land(access, plan, keeping, uppers)
    }
}
