//! The way of one command, from its permit to its committed changes.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::closed_files::ClosedFiles;
use super::confinement::{Overlays, PlanBuilder, Planned};
use super::errors::{ONLY_LINUX, unavailable};
use super::home;
use super::job::Job;
use super::jobs::Jobs;
use super::pending::{FinishedRun, PendingRuns};
use super::plan::{Exit, Launch};
use super::proxy::{Credential, NetworkArguments, Proxy, WayOut};
use super::ready::{ReadySandbox, Recipe, Spares};
use super::run_dir::{self, Cleaner, InputDir, RunDir, STATE};
use super::running::{Lifetime, Progress, Running};
use super::session::Sessions;
use super::settings::Settings;
use super::shared::Shared;
use super::tier::Tier;
use super::traffic_report::TrafficReport;
use super::view::{EXPOSED, EndedView, Follower, ValueSearch, View, as_folder, set_work_aside};
use super::written::DiskWatch;
use crate::audit::Change;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::trusted::host;
use crate::workspace::handle::Folder;
use crate::workspace::{Access, CommandPermit, Network};

pub(crate) struct Sandbox {
    pub settings: Settings,
    pub jobs: Jobs,
    pub(super) state: Arc<Path>,
    pub(super) cleaner: Arc<Cleaner>,
    pending: PendingRuns,
    sessions: Sessions,
    spares: Spares,
    proxy: Proxy,
    /// Made for the first command, so that a server without commands pays nothing.
    shared: OnceLock<Shared>,
}

/// A command that has ended. Its output is valid even if `ending` is a failure.
pub(crate) struct Run {
    pub job: Arc<Job>,
    pub closed_files: ClosedFiles,
    /// `None` if the gateway killed it.
    pub exit: Option<Exit>,
    /// The committed changes. Only the overlay tier knows them.
    pub ending: Outcome<Option<Vec<Change>>>,
}

impl Sandbox {
    pub(in crate::trusted) fn new(settings: Settings, credentials: Vec<Credential>, state: PathBuf) -> Self {
        run_dir::remove_abandoned(&state);
        Self {
            settings,
            jobs: Jobs::default(),
            state: state.into(),
            cleaner: Arc::default(),
            pending: PendingRuns::default(),
            sessions: Sessions::default(),
            spares: Spares::default(),
            proxy: Proxy::new(credentials),
            shared: OnceLock::new(),
        }
    }

    /// Stops the jobs, and waits until their changes are committed and what commands left in the state folder is removed.
    pub(in crate::trusted) fn finish(&self) {
        self.jobs.stop_all();
        self.pending.clear();
        self.spares.clear(&self.cleaner);
        self.sessions.clear();
        self.cleaner.wait();
    }

    /// To be called after each change in the roots.
    pub(in crate::trusted) fn roots_changed(&self) {
        self.pending.mark_outdated();
    }

    /// What a call for the command `line` asks of the network.
    pub(crate) fn network(&self, access: &Access, line: &str, arguments: NetworkArguments) -> Outcome<Network> {
        self.proxy.request(access, self.settings.tier, line, arguments)
    }

    pub(crate) fn traffic_report(&self, access: &Access, job: &Job, has_failed: bool) -> TrafficReport {
        let masker = LazyCell::new(|| job.masker(access));
        let mask = |text: String| {
            masker
                .as_ref()
                .map_or(text.clone(), |masker| masker.mask_text(&text).into_owned())
        };
        TrafficReport::new(job, &self.proxy, has_failed, mask)
    }

    /// Runs the permit's own line to its end, so that what runs is what was authorized. If it becomes a job,
    /// `reply_early` is called once meanwhile.
    pub(crate) fn run(
        &self,
        permit: &CommandPermit,
        lifetime: Lifetime,
        reply_early: &dyn Fn(&Arc<Job>),
    ) -> Outcome<Run> {
        if let Some(earlier) = self.pending.take(permit) {
            earlier.job.note_repeat(permit.access);
            permit.record_exit(earlier.exit.code);
            return Ok(self.commit(permit, earlier));
        }
        let tier = self.settings.tier;
        let session = self.sessions.of(permit.agent(), &self.state, &self.cleaner)?;
        let mut kept = Vec::new();
        if tier != Tier::Off {
            if !cfg!(target_os = "linux") {
                return Err(unavailable(ONLY_LINUX));
            }
            home::require_unchanged_since_request(permit, &self.state, &session.tmp)?;
            kept = vec![home::agent_folder(permit, &self.state).at(STATE)?, session.tmp.clone()];
        }

        // Plan what the command may see, and get a sandbox with that plan.
        let shared = self.shared(permit)?;
        let inputs = InputDir::new(&self.state, &self.cleaner);
        let closed_files_in_place = permit.access.keep_closed_files_in_place()?;
        let Planned {
            plan,
            launch,
            view,
            overlays,
            closed_files,
            values_in_history,
            gate,
        } = PlanBuilder {
            settings: &self.settings,
            state: &self.state,
            shared,
            proxy: &self.proxy,
            permit,
            inputs: &inputs,
            session: &session,
        }
        .build()?;
        let values = ValueSearch::new(permit, values_in_history)?;
        let mut follower = view.as_ref().map(|view| Follower::new(permit, &shared.listings, view));
        let view = view.filter(|_| tier == Tier::Overlay);
        let recipe = Recipe {
            plan: Arc::new(plan),
            snapshot: view.as_ref().map(|view| view.snapshot.clone()),
            session,
            state: Arc::clone(&self.state),
            cleaner: Arc::clone(&self.cleaner),
        };
        let ReadySandbox {
            mut helper,
            mounted,
            proc,
            sources,
            run_dir,
        } = self.ready_sandbox(permit, &recipe, view.as_ref(), &overlays)?;
        if let Some(follower) = &mut follower {
            follower.mounted = mounted;
        }

        let way_out = gate.zip(proc).map(|(gate, proc)| WayOut::new(gate, proc)).transpose()?;

        // Record the command, and run it.
        let job = Arc::new(Job::new(permit, &values));
        let is_job = matches!(lifetime, Lifetime::Job(_));
        if is_job {
            self.jobs.add_running(&job)?;
        }
        if tier != Tier::Overlay {
            permit.confirm_direct_changes()?;
        }
        permit.record_start(tier == Tier::Overlay && !permit.network.whole)?;
        let own_folder = if tier == Tier::Overlay { &run_dir } else { inputs.get()? };
        let started = follower.as_ref().map_or(launch.not_before, Follower::checked_at);
        let disk = DiskWatch::new(own_folder, &kept, started, permit.access.limits.command_disk);
        let running = Running {
            permit,
            plan: &recipe.plan,
            helper: &mut helper,
            sources: &sources,
            follower: follower.as_mut(),
            disk,
            kept: &kept,
            job: &job,
            jobs: &self.jobs,
            lifetime,
            reply_early,
            progress: Progress::default(),
        };
        let run = || {
            running.run_to_end(Launch {
                waits_for_all: is_job,
                ..launch
            })
        };
        let exit = match way_out {
            Some(way_out) => way_out.serve_during(run),
            None => run(),
        };
        drop(closed_files_in_place);
        if let Ok(exit) = &exit {
            permit.record_exit(exit.code);
        }

        // Deal with what it changed.
        let ended = follower
            .as_mut()
            .zip(view)
            .map(|(follower, view)| follower.end(view, &run_dir.dir));
        self.cleaner
            .dispose((helper, follower.and_then(|follower| follower.mounted), inputs));
        let ended = ended.transpose().at(STATE);
        let exit = exit.and_then(|exit| ended.as_ref().map(|_| exit).map_err(Failure::clone));
        let run = match (ended.ok().flatten(), exit) {
            (Some((view, uppers)), Ok(exit)) => {
                keep_downloads(&run_dir, &overlays);
                let finished = FinishedRun {
                    view,
                    uppers,
                    values,
                    closed_files,
                    job,
                    exit,
                    _run_dir: run_dir,
                };
                self.commit(permit, finished)
            }
            (ended, exit) => {
                let mut ending = exit.clone().map(|_| None);
                if tier != Tier::Overlay {
                    ending = values.record_changed_files(permit.access).and(ending);
                }
                let work = ended.as_ref().map(|(view, uppers)| (view, &values, uppers.as_slice()));
                Run {
                    ending: ending.map_err(|failure| self.with_consequence(failure, permit, &job, work)),
                    exit: exit.ok(),
                    closed_files,
                    job,
                }
            }
        };
        // The agent's next command is unlikely to have the same credentials, and its present spare is still good.
        if permit.network.credentials.is_empty() {
            self.spares.prepare(permit.agent(), recipe);
        }
        Ok(run)
    }

    fn shared(&self, permit: &CommandPermit) -> Outcome<&Shared> {
        match self.shared.get() {
            Some(shared) => Ok(shared),
            None => Shared::new(permit).map(|shared| self.shared.get_or_init(|| shared)),
        }
    }

    /// `view` is given in the `overlay` tier.
    fn ready_sandbox(
        &self,
        permit: &CommandPermit,
        recipe: &Recipe,
        view: Option<&View>,
        overlays: &Overlays,
    ) -> Outcome<ReadySandbox> {
        let caught_up = |mut spare: ReadySandbox| {
            let is_current = spare
                .mounted
                .as_mut()?
                .catch_up(&view?.snapshot, &self.shared.get()?.listings, || {
                    spare.helper.forget_names()
                });
            is_current.then_some(spare)
        };
        let spare = self.spares.take(permit.agent(), recipe).and_then(caught_up);
        let mut ready = spare.map_or_else(|| recipe.build(), Ok)?;
        if let Some(mounted) = &mut ready.mounted {
            for (name, path, attributes) in &overlays.parts {
                mounted
                    .add_upper(&ready.run_dir.dir, name.clone(), path, *attributes)
                    .at(STATE)?;
            }
        }
        Ok(ready)
    }

    /// If the changes need approval, the run is kept for the repeat of the call.
    fn commit(&self, permit: &CommandPermit, finished: FinishedRun) -> Run {
        let mut closed_files = finished.closed_files.clone();
        let ending = finished.commit(permit).map(|committed| {
            closed_files.changed_in_index = committed.changed_in_index;
            closed_files.with_used_values = committed.with_used_values;
            Some(committed.changes)
        });
        let work = (&finished.view, &finished.values, finished.uppers.as_slice());
        let run = Run {
            ending: ending.map_err(|failure| self.with_consequence(failure, permit, &finished.job, Some(work))),
            job: Arc::clone(&finished.job),
            closed_files,
            exit: Some(finished.exit),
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

    /// Adds what became of the command's changes. A job cannot simply be run again, so its `work` is set aside.
    fn with_consequence(&self, mut failure: Failure, permit: &CommandPermit, job: &Job, work: Option<Work>) -> Failure {
        failure.message.push_str(match self.settings.tier {
            _ if failure.left_changes() => "",
            Tier::Overlay if job.has_used_network() => {
                " None of the command's changes to the roots landed. What it did over the network, such as a push, \
                 stands: check that before you run it again."
            }
            Tier::Overlay if failure.code == Code::ApprovalRequired => " None of the command's changes has landed yet.",
            Tier::Overlay => " The command's changes to the roots were rolled back.",
            _ => " What the command had changed by then stays changed.",
        });
        let is_kept = job.is_in_background() && ![EXPOSED, "cancelled"].contains(&failure.reason);
        if let Some((view, values, uppers)) = work.filter(|_| is_kept) {
            let id = &permit.access.authorizer.recorder().id;
            match set_work_aside(permit.access, view, values, uppers) {
                Ok(files) => {
                    if files.kept > 0 {
                        failure.message += &format!(
                            " The files that the job wrote ({}) are kept in the undo store: the user can review them, \
                             and put them in place, with `fsgate undo {id} --force`.",
                            files.kept
                        );
                    }
                    if files.lost > 0 {
                        failure.message += &format!(" The undo store has no room for {} of its files.", files.lost);
                    }
                }
                Err(error) => tracing::warn!("cannot keep the work of job {id}: {error}"),
            }
        }
        failure
    }
}

/// What a command left in its upper layers, and what is needed to read that.
type Work<'w> = (&'w EndedView, &'w ValueSearch, &'w [Folder]);

/// If this fails, the next command downloads them again.
fn keep_downloads(run_dir: &RunDir, overlays: &Overlays) {
    for (upper, cache) in &overlays.caches {
        let keep = || {
            let from = as_folder(run_dir.dir.open_dir(upper)?, cache)?;
            home::keep_downloads(&from, &as_folder(host::folder(cache)?, cache)?, 0)
        };
        if let Err(error) = keep() {
            tracing::warn!("cannot keep a command's downloads in {}: {error}", cache.display());
        }
    }
}
