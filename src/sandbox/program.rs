//! Finds and runs a program of the operator's for the gateway itself, such as Tesseract.
//!
//! It may read its installation and one input, write nothing, and reach neither a root nor the network.
//! That takes only Landlock and seccomp, so it works where user namespaces are forbidden.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::child::Helper;
use super::output::{Capture, Page};
use super::plan::{Confinement, Grant, Launch, Plan, Report, Right};
use super::run_dir::{RunDir, STATE};
use super::runner::Sandbox;
use super::tier::Tier;
use super::toolchains;
use super::view::Mask;
use crate::base::control::CallControl;
use crate::base::failure::{At, Code, Outcome};
use crate::base::limits::Limits;
use crate::trusted::host;
use crate::workspace::trace;

pub(super) struct Invocation<'a> {
    pub program: &'a Path,
    pub arguments: &'a [&'a str],
    pub variables: Vec<(String, OsString)>,
    /// A real path outside the roots that it may read as well.
    pub readable: Option<&'a Path>,
    /// The parts of the file [`Invocation::INPUT`] in its working folder.
    pub input: &'a [&'a [u8]],
}

impl Invocation<'_> {
    pub(super) const INPUT: &'static str = "input";
}

/// The real path, unless it or a link on the way to it is where an agent could change it.
pub(super) fn require_outside_roots(path: &Path, roots: &[PathBuf]) -> Outcome<PathBuf> {
    let (real, links) = trace(path);
    if links
        .iter()
        .chain([&real])
        .any(|path| roots.iter().any(|root| path.starts_with(root)))
    {
        let message = format!(
            "{} lies in a root, where an agent could replace it. The operator must move it out of the roots.",
            path.display()
        );
        return Err(Code::PermissionDenied.because("inside_root", message));
    }
    Ok(real)
}

pub(super) fn find_program(name: &str, roots: &[PathBuf]) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or(super::search_path::DEFAULT_PATH.into());
    let mut programs = std::env::split_paths(&folders).filter_map(|folder| crate::platform::program_in(&folder, name));
    programs.find(|file| file.is_absolute() && require_outside_roots(file, roots).is_ok())
}

impl Sandbox {
    /// Returns the exit code and the output, which is not masked. The call's own time limit applies.
    pub(super) fn run_program(
        &self,
        invocation: Invocation,
        roots: &[PathBuf],
        limits: &Limits,
        control: &CallControl,
    ) -> Outcome<(i32, Page)> {
        let mut helper = Helper::start()?;
        let run_dir = RunDir::new(&self.state, &self.cleaner).at(STATE)?;
        let mut input = run_dir.dir.create(Invocation::INPUT).at(STATE)?;
        invocation
            .input
            .iter()
            .try_for_each(|part| input.write_all(part))
            .at(STATE)?;
        let confinement = match self.settings.tier {
            Tier::Off => Confinement::Off,
            Tier::Overlay | Tier::Landlock => {
                let own = Grant {
                    path: run_dir.path.clone().into(),
                    right: Right::Read,
                    masks: Vec::new(),
                };
                Confinement::Landlock(self.installation(&invocation, roots).into_iter().chain([own]).collect())
            }
        };
        let name = invocation.program.to_string_lossy();
        let launch = Launch {
            program: Some(invocation.program.into()),
            words: [&*name]
                .iter()
                .chain(invocation.arguments)
                .map(|word| (*word).into())
                .collect(),
            variables: invocation.variables,
            working_dir: run_dir.path.clone().into(),
            not_before: SystemTime::UNIX_EPOCH,
            waits_for_all: false,
        };
        let plan = Arc::new(Plan {
            confinement,
            network: false,
            max_processes: limits.command_processes,
            max_memory: limits.command_memory,
        });
        let mut capture = Capture::new(limits.reply_bytes);
        let report = match helper.build(&plan, &run_dir.path, None) {
            Ok(_) => {
                helper.launch(launch);
                loop {
                    control.check()?;
                    if let Some(report) = helper.poll(&mut |stream, bytes| capture.add(stream, bytes)) {
                        break report?;
                    }
                }
            }
            Err(problem) => Report::Unavailable(problem),
        };
        capture.release(capture.end());
        let over = |reason, flag| {
            Code::LimitExceeded.because(
                reason,
                format!("{name} was stopped at the limit of {flag}. Give it less input."),
            )
        };
        match report {
            Report::Exited(exit) => Ok((exit.code, capture.ends(0, limits.reply_bytes as u64, None))),
            Report::Done => Err(super::errors::helper_lost()),
            Report::TooManyProcesses => Err(over("too_many_processes", "--exec-max-processes")),
            Report::TooMuchMemory => Err(over("too_much_memory", "--exec-max-memory")),
            Report::Unavailable(problem) => {
                // The helper's own advice is for commands.
                let cause = problem.split(". ").next().unwrap_or_default().trim_end_matches('.');
                let message = format!(
                    "{name} did not run, because it could not be confined: {cause}. The operator can use Linux 6.2 \
                     or later with Landlock enabled, or run it unconfined with --sandbox off."
                );
                Err(Code::PermissionDenied.because("sandbox_unavailable", message))
            }
        }
    }

    /// The system's folders and the program's own, less any root or state that lies in them.
    fn installation(&self, invocation: &Invocation, roots: &[PathBuf]) -> Vec<Grant> {
        let withheld: Vec<PathBuf> = roots.iter().cloned().chain(host::real_path(&self.state)).collect();
        let mut places = toolchains::Toolchains::needed_by(&trace(invocation.program).0);
        places.extend(
            invocation
                .readable
                .into_iter()
                .chain([Path::new("/etc/ld.so.cache")])
                .map(Into::into),
        );
        let grant = |path: PathBuf| Grant {
            masks: withheld
                .iter()
                .filter(|place| place.starts_with(&path))
                .map(Mask::hidden_folder)
                .collect(),
            path: path.into(),
            right: Right::Read,
        };
        let is_open = |path: &PathBuf| !withheld.iter().any(|place| path.starts_with(place));
        places
            .iter()
            .map(|path| trace(path).0)
            .filter(is_open)
            .map(grant)
            .collect()
    }
}

/// The first line that a program of the operator's prints for `--version`.
#[expect(
    clippy::disallowed_types,
    reason = "`fsgate doctor` asks the operator's own program, with no input"
)]
pub(crate) fn version_of(program: &Path) -> Option<String> {
    let output = std::process::Command::new(program)
        .arg("--version")
        .stdin(std::process::Stdio::null())
        .output()
        .ok()?;
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        .lines()
        .next()
        .map(Into::into)
}
