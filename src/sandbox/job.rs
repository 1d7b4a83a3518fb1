//! Runs a program of the operator's for the gateway itself, such as Tesseract.
//!
//! It may read its installation and one input, write nothing, and reach neither a root nor the network.
//! That takes only Landlock and seccomp, so it works where user namespaces are forbidden.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::plan::{Confinement, Grant, Plan, Report, Right};
use super::scratch::STATE;
use super::view::{Mask, MaskKind};
use super::{Output, Sandbox, Tier, child, scratch, toolchains};
use crate::base::control::CallControl;
use crate::base::failure::{At, Code, Outcome};
use crate::base::limits::Limits;
use crate::workspace::trace;

pub(crate) struct Job<'a> {
    pub program: &'a Path,
    pub arguments: &'a [&'a str],
    pub variables: Vec<(String, OsString)>,
    /// A real path outside the roots that it may read as well.
    pub readable: Option<&'a Path>,
    /// The parts of the file [`Job::INPUT`] in its working folder.
    pub input: &'a [&'a [u8]],
}

impl Job<'_> {
    pub(crate) const INPUT: &'static str = "input";
}

/// The real path, unless it or a link on the way to it is where an agent could change it.
pub(crate) fn require_outside_roots(path: &Path, roots: &[PathBuf]) -> Outcome<PathBuf> {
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

pub(crate) fn find_program(name: &str, roots: &[PathBuf]) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").unwrap_or(toolchains::DEFAULT_PATH.into());
    let mut programs = std::env::split_paths(&folders).filter_map(|folder| crate::platform::program_in(&folder, name));
    programs.find(|file| file.is_absolute() && require_outside_roots(file, roots).is_ok())
}

impl Sandbox {
    /// Returns the exit code, stdout and stderr. The call's own clock times it.
    pub(crate) fn run_job(
        &self,
        job: Job,
        roots: &[PathBuf],
        limits: &Limits,
        control: &CallControl,
    ) -> Outcome<(i32, Output, Output)> {
        let helper = child::Helper::start()?;
        let scratch = scratch::Scratch::new(&self.state, &self.sweeper).at(STATE)?;
        let mut input = scratch.dir.create(Job::INPUT).at(STATE)?;
        job.input.iter().try_for_each(|part| input.write_all(part)).at(STATE)?;
        let confinement = match self.settings.tier {
            Tier::Off => Confinement::Off,
            Tier::Overlay | Tier::Landlock => {
                let own = Grant {
                    path: scratch.path.clone().into(),
                    right: Right::Read,
                    masks: Vec::new(),
                };
                Confinement::Landlock(self.installation(&job, roots).into_iter().chain([own]).collect())
            }
        };
        let name = job.program.to_string_lossy();
        let plan = Plan {
            program: Some(job.program.into()),
            words: [&*name]
                .iter()
                .chain(job.arguments)
                .map(|word| (*word).into())
                .collect(),
            variables: job.variables,
            working_dir: scratch.path.clone().into(),
            confinement,
            network: false,
            most_processes: limits.command_processes,
            most_memory: limits.command_memory,
        };
        let ended = helper.run(&plan, Duration::MAX, control, limits.reply_bytes);
        let over = |reason, flag| {
            Code::LimitExceeded.because(
                reason,
                format!("{name} was stopped at the limit of {flag}. Give it less input."),
            )
        };
        match ended.report? {
            Report::Exited(code) => Ok((code, ended.stdout, ended.stderr)),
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
    fn installation(&self, job: &Job, roots: &[PathBuf]) -> Vec<Grant> {
        let real = |path: &Path| trace(path).0;
        let withheld: Vec<PathBuf> = roots.iter().cloned().chain(self.state.canonicalize()).collect();
        let mut places = toolchains::Toolchains::needed_by(&real(job.program));
        places.extend(
            job.readable
                .into_iter()
                .chain([Path::new("/etc/ld.so.cache")])
                .map(Into::into),
        );
        let grant = |path: PathBuf| {
            let hide = |place: &PathBuf| Mask {
                path: place.clone(),
                kind: MaskKind::Hidden { is_folder: true },
            };
            let masks = withheld
                .iter()
                .filter(|place| place.starts_with(&path))
                .map(hide)
                .collect();
            Grant {
                path: path.into(),
                right: Right::Read,
                masks,
            }
        };
        let is_open = |path: &PathBuf| !withheld.iter().any(|place| path.starts_with(place));
        places
            .iter()
            .map(|path| real(path))
            .filter(is_open)
            .map(grant)
            .collect()
    }
}
