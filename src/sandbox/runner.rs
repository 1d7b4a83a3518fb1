//! The way of one command, from its permit to its committed changes.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::child::{Ended, GRACE, Helper};
use super::closed_files::ClosedFiles;
use super::confinement::{PlanBuilder, Planned};
use super::errors::{ONLY_LINUX, unavailable};
use super::home;
use super::output::{Capture, Output};
use super::pending::{FinishedRun, PendingRuns};
use super::plan::Report;
use super::run_dir::{self, Cleaner, RunDir, STATE};
use super::settings::{Settings, Tier};
use super::shared::Shared;
use super::view::ValueSearch;
use crate::audit::Change;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::workspace::CommandPermit;

pub(crate) struct Sandbox {
    pub settings: Settings,
    pub(super) state: PathBuf,
    pub(super) cleaner: Arc<Cleaner>,
    pending: PendingRuns,
    /// Made for the first command, so that a server without commands pays nothing.
    shared: OnceLock<Shared>,
}

/// A command that started. Its output is valid even if `ending` is a failure.
pub(crate) struct Run {
    pub stdout: Output,
    pub stderr: Output,
    pub closed_files: ClosedFiles,
    /// Minus the signal's number if one ended it. `None` if the gateway did.
    pub returncode: Option<i32>,
    /// The committed changes. Only the overlay tier knows them.
    pub ending: Outcome<Option<Vec<Change>>>,
}

impl Sandbox {
    pub(in crate::trusted) fn new(settings: Settings, state: PathBuf) -> Self {
        run_dir::remove_abandoned(&state);
        Self {
            settings,
            state,
            cleaner: Arc::default(),
            pending: PendingRuns::default(),
            shared: OnceLock::new(),
        }
    }

    /// Waits until what the commands left in the state folder is removed.
    pub(in crate::trusted) fn finish(&self) {
        self.pending.clear();
        self.cleaner.wait();
    }

    /// To be called after each change in the roots.
    pub(in crate::trusted) fn roots_changed(&self) {
        self.pending.mark_outdated();
    }

    /// Runs the permit's own line, so that what runs is what was authorized.
    pub(crate) fn run(&self, permit: &CommandPermit, timeout: Duration) -> Outcome<Run> {
        if let Some(earlier) = self.pending.take(permit) {
            permit.record_exit(earlier.returncode);
            return Ok(self.commit(permit, earlier));
        }
        let tier = self.settings.tier;
        if tier != Tier::Off {
            if !cfg!(target_os = "linux") {
                return Err(unavailable(ONLY_LINUX));
            }
            home::require_unchanged_since_request(permit, &self.state)?;
        }
        let shared = self.shared(permit)?;
        // The helper starts up while the roots are scanned.
        let helper = Helper::start()?;
        let run_dir = RunDir::new(&self.state, &self.cleaner).at(STATE)?;
        let closed_files_in_place = permit.access.keep_closed_files_in_place()?;
        let Planned {
            plan,
            transaction,
            closed_files,
            values_in_history,
        } = PlanBuilder {
            settings: &self.settings,
            state: &self.state,
            shared,
            permit,
            run_dir: &run_dir,
        }
        .build()?;
        let values = ValueSearch::new(permit, values_in_history)?;
        if tier != Tier::Overlay {
            permit.confirm_direct_changes()?;
        }
        permit.record_start(tier == Tier::Overlay && !permit.network)?;
        permit.control().extend(timeout + GRACE);

        let max_output = permit.access.limits.command_output;
        let Ended { report, stdout, stderr } = helper.run(&plan, timeout, permit.control(), max_output);
        drop(closed_files_in_place);
        let masker = values.output_masker(permit);
        let [stdout, stderr] = [stdout, stderr].map(|mut capture: Capture| {
            if masker.is_some() && !matches!(report, Ok(Report::Exited(0..))) {
                capture.drop_unfinished_line();
            }
            capture.into_output(masker.as_ref())
        });
        let (returncode, mut ending) = match report {
            Ok(Report::Exited(returncode)) => {
                permit.record_exit(returncode);
                if let Some(view) = transaction.map(|transaction| transaction.view.end()) {
                    return Ok(self.commit(
                        permit,
                        FinishedRun {
                            run_dir,
                            view,
                            values,
                            closed_files,
                            stdout,
                            stderr,
                            returncode,
                        },
                    ));
                }
                (Some(returncode), Ok(None))
            }
            Ok(Report::Unavailable(problem)) => return Err(unavailable(&problem)),
            Ok(Report::TooManyProcesses) => {
                let limit = format!("{} processes and threads (--exec-max-processes)", plan.max_processes);
                (None, Err(stopped_at_limit("too_many_processes", &limit)))
            }
            Ok(Report::TooMuchMemory) => {
                let limit = format!("{} bytes of memory (--exec-max-memory)", plan.max_memory);
                (None, Err(stopped_at_limit("too_much_memory", &limit)))
            }
            Err(failure) => (None, Err(failure)),
        };
        if tier != Tier::Overlay {
            ending = values.record_changed_files(permit.access).and(ending);
        }
        Ok(Run {
            stdout,
            stderr,
            closed_files,
            returncode,
            ending: ending.map_err(|failure| self.with_consequence(failure, permit)),
        })
    }

    fn shared(&self, permit: &CommandPermit) -> Outcome<&Shared> {
        match self.shared.get() {
            Some(shared) => Ok(shared),
            None => Shared::new(permit).map(|shared| self.shared.get_or_init(|| shared)),
        }
    }

    /// If the changes need approval, the run is kept for the repeat of the call.
    fn commit(&self, permit: &CommandPermit, finished: FinishedRun) -> Run {
        let mut closed_files = finished.closed_files.clone();
        let ending = finished.commit(permit).map(|committed| {
            closed_files.changed_in_index = committed.changed_in_index;
            Some(committed.changes)
        });
        let run = Run {
            ending: ending.map_err(|failure| self.with_consequence(failure, permit)),
            stdout: finished.stdout.clone(),
            stderr: finished.stderr.clone(),
            closed_files,
            returncode: Some(finished.returncode),
        };
        if run
            .ending
            .as_ref()
            .is_err_and(|failure| failure.code == Code::ApprovalRequired)
        {
            self.pending.keep(permit, finished);
        }
        run
    }

    /// Adds what became of the command's changes.
    fn with_consequence(&self, mut failure: Failure, permit: &CommandPermit) -> Failure {
        failure.message.push_str(match self.settings.tier {
            _ if failure.left_changes() => "",
            Tier::Overlay if permit.network => {
                " None of the command's changes to the roots landed. What it did over the network, such as a push, \
                 stands: check that before you run it again."
            }
            Tier::Overlay => " The command's changes to the roots were rolled back.",
            _ => " What the command had changed by then stays changed.",
        });
        failure
    }
}

fn stopped_at_limit(reason: &'static str, limit: &str) -> Failure {
    let message = format!("The command was stopped at the limit of {limit}. Run fewer jobs at once.");
    Code::LimitExceeded.because(reason, message)
}
