//! Keeps this server's own changes from showing a running command what is masked for it.
//!
//! Masks go by name. A change puts a file's bytes under a staging name for a moment, and a move
//! under another name for good, so neither may touch what a running command must not read.

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Layer;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Outcome};

#[derive(Default)]
pub(in crate::trusted::workspace) struct Exposure {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    tickets: u64,
    /// What each running command must not read, sorted.
    withheld: Vec<(u64, Vec<PathBuf>)>,
    /// What each change under way takes from or replaces.
    handled: Vec<(u64, Vec<PathBuf>)>,
    changes_ended: u64,
}

/// A running command, or a change under way.
pub(in crate::trusted::workspace) struct Watch<'a> {
    exposure: &'a Exposure,
    ticket: u64,
}

/// Whether one of `withheld` is, lies in or holds one of `handled`.
fn overlap(withheld: &[PathBuf], handled: &[PathBuf]) -> bool {
    handled.iter().any(|path| {
        let (before, from) = withheld.split_at(withheld.partition_point(|other| other < path));
        from.first().is_some_and(|next| next.starts_with(path))
            || before.last().is_some_and(|last| path.starts_with(last))
    })
}

impl Exposure {
    /// Begins a change that takes from or replaces the existing entries at `paths`.
    pub(in crate::trusted::workspace) fn handle(&self, paths: Vec<PathBuf>) -> Outcome<Watch<'_>> {
        let mut state = self.state.lock();
        if state.withheld.iter().any(|(_, withheld)| overlap(withheld, &paths)) {
            let message = "A command is running that may not read what this would change, and would get to see it. \
                           Nothing was changed; try again when that command has ended.";
            return Err(Code::Io.because("command_running", message));
        }
        state.tickets += 1;
        let ticket = state.tickets;
        state.handled.push((ticket, paths));
        Ok(Watch { exposure: self, ticket })
    }

    /// Begins a command with the layers that `look` finds, once no change can have outdated them.
    pub(super) fn watch(
        &self,
        look: impl Fn() -> Outcome<Vec<Layer>>,
        control: &CallControl,
    ) -> Outcome<(Vec<Layer>, Watch<'_>)> {
        let mut earlier: Option<(Vec<PathBuf>, Watch)> = None;
        loop {
            let ended = self.state.lock().changes_ended;
            let layers = look()?;
            let masks = layers
                .iter()
                .flat_map(|layer| &layer.masks)
                .filter(|mask| mask.withholds());
            // Staging names come and go with every change, and what they hold is covered by its own name.
            let is_staged = |path: &PathBuf| path.file_name().is_some_and(crate::workspace::reserved::is_staging);
            let mut withheld: Vec<PathBuf> = masks
                .map(|mask| mask.path.clone())
                .filter(|path| !is_staged(path))
                .collect();
            withheld.sort_unstable();
            if let Some((_, watch)) = earlier.take_if(|(watched, _)| *watched == withheld) {
                return Ok((layers, watch));
            }
            let mut state = self.state.lock();
            state.tickets += 1;
            let ticket = state.tickets;
            state.withheld.push((ticket, withheld.clone()));
            let mut waited = Ok(());
            while waited.is_ok() && state.handled.iter().any(|(_, handled)| overlap(&withheld, handled)) {
                self.ended.wait_for(&mut state, Duration::from_millis(50));
                waited = control.check();
            }
            let is_current = state.changes_ended == ended;
            drop(state);
            let watch = Watch { exposure: self, ticket };
            waited?;
            if is_current {
                return Ok((layers, watch));
            }
            earlier = Some((withheld, watch));
        }
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let state = &mut *self.exposure.state.lock();
        state.withheld.retain(|(ticket, _)| *ticket != self.ticket);
        state.changes_ended += state
            .handled
            .extract_if(.., |(ticket, _)| *ticket == self.ticket)
            .count() as u64;
        self.exposure.ended.notify_all();
    }
}
