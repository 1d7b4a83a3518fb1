//! Runs a command so that the kernel holds it to the policy.
//!
//! The gateway writes a `plan`; a `helper` process, which is this program run again, builds the
//! confinement, starts the command and watches over it. Only this module starts a process for an agent.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "this module owns child processes and their folders"
)]

mod cargo;
mod child;
mod environment;
mod guarantees;
mod held;
mod helper;
mod job;
mod line;
mod output;
mod plan;
mod scratch;
mod tesseract;
mod tiers;
mod toolchains;
pub(in crate::trusted) mod view;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Serialize;

pub(crate) use guarantees::Guarantee;
pub(crate) use helper::run_if_helper;
pub(crate) use line::Line;
pub(crate) use output::Output;
pub(crate) use tesseract::{OcrSettings, Tesseract};

use crate::audit::Change;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::base::limits::Limits;
use crate::workspace::CommandPermit;
use held::Finished;
use plan::{Plan, Report};
use view::{Listings, MarkedIndexes, Outside};

const ONLY_LINUX: &str = "only Linux can confine a process. The operator can run the gateway on Linux, as in a \
    container or WSL 2, or choose --sandbox off, which holds a command to no rule about files.";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Tier {
    /// Namespaces and an overlay: the whole policy holds, and a command is a transaction
    #[default]
    Overlay,
    /// Landlock and seccomp alone: weaker, for hosts that forbid user namespaces
    Landlock,
    /// No confinement
    Off,
}

impl Tier {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Overlay => "overlay",
            Self::Landlock => "landlock",
            Self::Off => "off",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub tier: Tier,
    /// Where a command starts unless its call says otherwise.
    pub working_dir: Option<PathBuf>,
    pub readable: Vec<PathBuf>,
    /// Names of further variables to pass on.
    pub variables: Vec<String>,
}

pub(crate) struct Sandbox {
    pub settings: Settings,
    state: PathBuf,
    sweeper: Arc<scratch::Sweeper>,
    held: held::Held,
    listings: Listings,
    marked_indexes: MarkedIndexes,
    /// Found at the first command, so that a server without commands pays nothing.
    host: OnceLock<Host>,
}

/// What commands get from the operator's machine.
struct Host {
    toolchains: toolchains::Toolchains,
    outside: Outside,
    git_config: String,
    cargo: Option<cargo::CargoHome>,
}

/// A command that started. Its output stands even if `ending` is a failure.
pub(crate) struct Run {
    pub stdout: Output,
    pub stderr: Output,
    /// Minus the signal's number if one ended it. `None` if the gateway did.
    pub returncode: Option<i32>,
    /// What landed, in the tier that knows.
    pub ending: Outcome<Option<Vec<Change>>>,
}

impl Sandbox {
    pub(crate) fn new(settings: Settings, state: PathBuf) -> Self {
        scratch::remove_abandoned(&state);
        Self {
            settings,
            state,
            sweeper: Default::default(),
            held: Default::default(),
            listings: Listings::default(),
            marked_indexes: MarkedIndexes::default(),
            host: OnceLock::new(),
        }
    }

    /// Waits until what the commands left in the state folder is removed.
    pub(crate) fn finish(&self) {
        self.held.clear();
        self.sweeper.wait();
    }

    /// To be called after each change in the roots.
    pub(crate) fn roots_changed(&self) {
        self.held.outdate();
    }

    fn host(&self, permit: &CommandPermit) -> Outcome<&Host> {
        if let Some(host) = self.host.get() {
            return Ok(host);
        }
        let outside = Outside::new().map_err(|error| Code::Internal.because("bad_policy", error.to_string()))?;
        let toolchains = toolchains::Toolchains::find(permit).at("the PATH")?;
        let git_config = environment::git_config(&toolchains, permit).at("git")?;
        let cargo = cargo::CargoHome::find(&toolchains).at("Cargo's config")?;
        Ok(self.host.get_or_init(|| Host {
            toolchains,
            outside,
            git_config,
            cargo,
        }))
    }

    pub(crate) fn run(&self, permit: &CommandPermit, line: &Line, timeout: Duration, limits: &Limits) -> Outcome<Run> {
        if let Some(earlier) = self.held.take(permit) {
            permit.record_exit(earlier.returncode);
            return Ok(self.land(permit, earlier, limits));
        }
        if self.settings.tier != Tier::Off && !cfg!(target_os = "linux") {
            return Err(unavailable(ONLY_LINUX));
        }
        self.require_home_as_shown(permit)?;
        let host = self.host(permit)?;
        // It starts up while the roots are looked at.
        let helper = child::Helper::start()?;
        let scratch = scratch::Scratch::new(&self.state, &self.sweeper).at(scratch::STATE)?;
        let built = tiers::Setup {
            sandbox: self,
            host,
            permit,
            scratch: &scratch,
        }
        .build()?;
        let plan = Plan {
            program: line
                .words
                .first()
                .and_then(|word| host.toolchains.look_up(word, permit))
                .map(Into::into),
            words: line.words.clone(),
            variables: built.variables,
            working_dir: permit.working_dir.clone().into(),
            confinement: built.confinement,
            network: permit.network,
            most_processes: limits.command_processes,
            most_memory: limits.command_memory,
        };
        if self.settings.tier != Tier::Overlay {
            permit.require_changes_admitted()?;
        }
        permit.record_start(self.settings.tier == Tier::Overlay && !permit.network)?;
        permit.control().extend(timeout + child::GRACE);
        let child::Ended { report, stdout, stderr } =
            helper.run(&plan, timeout, permit.control(), limits.command_output);
        let (returncode, ending) = match report {
            Ok(Report::Exited(returncode)) => {
                permit.record_exit(returncode);
                if let Some(ended) = built.transaction.map(|transaction| transaction.view.end()) {
                    return Ok(self.land(
                        permit,
                        Finished {
                            scratch,
                            ended,
                            stdout,
                            stderr,
                            returncode,
                        },
                        limits,
                    ));
                }
                (Some(returncode), Ok(None))
            }
            Ok(Report::Unavailable(problem)) => return Err(unavailable(&problem)),
            Ok(Report::TooManyProcesses) => (
                None,
                Err(over("processes and threads", limits.command_processes, "processes")),
            ),
            Ok(Report::TooMuchMemory) => (None, Err(over("bytes of memory", limits.command_memory, "memory"))),
            Err(failure) => (None, Err(failure)),
        };
        let ending = ending.map_err(|failure| self.with_consequence(failure, permit));
        Ok(Run {
            stdout,
            stderr,
            returncode,
            ending,
        })
    }

    /// Programs run what they find in `$HOME`, so an approval covers that folder as it covers the roots.
    fn require_home_as_shown(&self, permit: &CommandPermit) -> Outcome<()> {
        let Some(shown) = permit.shown().filter(|_| self.settings.tier != Tier::Off) else {
            return Ok(());
        };
        if scratch::has_changed_since(&scratch::kept_for(permit, &self.state).at(scratch::STATE)?, shown) {
            let message = "Your $HOME has changed since a person was shown this command, so it needs approval again.";
            return Err(Code::ApprovalRequired.because("approval_required", message));
        }
        Ok(())
    }

    fn land(&self, permit: &CommandPermit, finished: Finished, limits: &Limits) -> Run {
        let ending = finished
            .land(permit)
            .map(Some)
            .map_err(|failure| self.with_consequence(failure, permit));
        let stdout = finished.stdout.clone();
        let stderr = finished.stderr.clone();
        let returncode = Some(finished.returncode);
        if ending
            .as_ref()
            .is_err_and(|failure| failure.code == Code::ApprovalRequired)
        {
            self.held.keep(permit, finished, limits.approval_time);
        }
        Run {
            stdout,
            stderr,
            returncode,
            ending,
        }
    }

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

/// The first line that a program of the operator's prints for `--version`.
pub(crate) fn version_of(program: &Path) -> Option<String> {
    let said = std::process::Command::new(program)
        .arg("--version")
        .stdin(std::process::Stdio::null())
        .output()
        .ok()?;
    String::from_utf8_lossy(&[said.stdout, said.stderr].concat())
        .lines()
        .next()
        .map(Into::into)
}

fn over(what: &str, most: u64, flag: &str) -> Failure {
    let message =
        format!("The command was stopped at the limit of {most} {what} (--exec-max-{flag}). Run fewer jobs at once.");
    Code::LimitExceeded.because(
        if flag == "memory" {
            "too_much_memory"
        } else {
            "too_many_processes"
        },
        message,
    )
}

fn unavailable(problem: &str) -> Failure {
    let message = format!("The command did not run, because its sandbox could not be built: {problem}");
    Code::PermissionDenied.because("sandbox_unavailable", message)
}
