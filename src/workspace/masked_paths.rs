//! Keeps this server's own changes from showing a running command what is masked for it.
//!
//! Masks go by name. A change puts a file's bytes under a staging name for a moment, and a move
//! under another name for good, so neither may touch what a running command must not read.

use std::path::PathBuf;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::authz::is_staging;
use crate::base::control::CallControl;
use crate::base::failure::{Code, Outcome};

#[derive(Default)]
pub(crate) struct MaskedPaths {
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    tickets: u64,
    /// What each running command must not read, sorted.
    masked: Vec<(u64, Vec<PathBuf>)>,
    /// What each change under way takes from or replaces.
    displaced: Vec<(u64, Vec<PathBuf>)>,
    changes_ended: u64,
}

/// A running command, or a change under way. Dropping it ends that.
pub(crate) struct Registration<'a> {
    registry: &'a MaskedPaths,
    ticket: u64,
}

/// Whether one of `masked` is, lies in or holds one of `displaced`.
fn overlap(masked: &[PathBuf], displaced: &[PathBuf]) -> bool {
    displaced.iter().any(|path| {
        let (before, from) = masked.split_at(masked.partition_point(|other| other < path));
        from.first().is_some_and(|next| next.starts_with(path))
            || before.last().is_some_and(|last| path.starts_with(last))
    })
}

impl MaskedPaths {
    /// Begins a change that takes from or replaces the existing entries at `paths`.
    pub(crate) fn begin_change(&self, paths: Vec<PathBuf>) -> Outcome<Registration<'_>> {
        let mut state = self.state.lock();
        if state.masked.iter().any(|(_, masked)| overlap(masked, &paths)) {
            let message = "A command is running that may not read what this would change, and would get to see it. \
                           Nothing was changed; try again when that command has ended, or stop it if it is a job.";
            return Err(Code::Io.because("command_running", message));
        }
        state.tickets += 1;
        let ticket = state.tickets;
        state.displaced.push((ticket, paths));
        Ok(Registration { registry: self, ticket })
    }

    /// Adds to what a running command must not read.
    pub(crate) fn add_masked(&self, sorted: Vec<PathBuf>) -> Registration<'_> {
        let mut state = self.state.lock();
        state.tickets += 1;
        let ticket = state.tickets;
        state.masked.push((ticket, sorted));
        Registration { registry: self, ticket }
    }

    /// Begins a command. `scan` returns its view and the paths that are masked in it. It is run again until no change
    /// can have outdated its result.
    pub(crate) fn begin_command<T>(
        &self,
        scan: impl Fn() -> Outcome<(T, Vec<PathBuf>)>,
        control: &CallControl,
    ) -> Outcome<(T, Registration<'_>)> {
        let mut earlier: Option<(Vec<PathBuf>, Registration)> = None;
        loop {
            let ended = self.state.lock().changes_ended;
            let (view, mut masked) = scan()?;
            // Staging names come and go with every change, and what they hold is covered by its own name.
            masked.retain(|path| !path.file_name().is_some_and(is_staging));
            masked.sort_unstable();
            if let Some((_, registration)) = earlier.take_if(|(registered, _)| *registered == masked) {
                return Ok((view, registration));
            }
            let mut state = self.state.lock();
            state.tickets += 1;
            let ticket = state.tickets;
            state.masked.push((ticket, masked.clone()));
            let mut waited = Ok(());
            while waited.is_ok() && state.displaced.iter().any(|(_, displaced)| overlap(&masked, displaced)) {
                self.ended.wait_for(&mut state, Duration::from_millis(50));
                waited = control.check();
            }
            let is_current = state.changes_ended == ended;
            drop(state);
            let registration = Registration { registry: self, ticket };
            waited?;
            if is_current {
                return Ok((view, registration));
            }
            earlier = Some((masked, registration));
        }
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let state = &mut *self.registry.state.lock();
        state.masked.retain(|(ticket, _)| *ticket != self.ticket);
        state.changes_ended += state
            .displaced
            .extract_if(.., |(ticket, _)| *ticket == self.ticket)
            .count() as u64;
        self.registry.ended.notify_all();
    }
}
