//! The helper on Windows. It is put in a job object before it gets its plan, so no process of the command
//! is ever outside that job. Its exit code is the command's.

use std::io::{self, Read, Write};
use std::os::windows::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::Ended;
use super::watchdog::{GRACE, Watchdog};
use crate::base::control::CallControl;
use crate::base::failure::{At, Outcome};
use crate::platform::Job;
use crate::sandbox::errors::{ONLY_LINUX, unavailable};
use crate::sandbox::helper;
use crate::sandbox::output::Capture;
use crate::sandbox::plan::{Confinement, HELPER_ARGUMENT, Plan, Report};

const TICK: Duration = Duration::from_millis(10);
/// Few Windows programs work without these, and they hold no secret.
const SYSTEM_VARIABLES: &str = "APPDATA ComSpec LOCALAPPDATA PATHEXT ProgramData ProgramFiles ProgramFiles(x86) \
    SystemDrive SystemRoot TEMP TMP USERNAME USERPROFILE windir";

/// Which stream, and some of its bytes.
type Chunk = (usize, Vec<u8>);

/// A helper waiting for its plan. Dropping it ends it, with all that it started.
pub(in crate::trusted::sandbox) struct Helper {
    process: Child,
    job: Job,
}

impl Helper {
    pub(in crate::trusted::sandbox) fn start() -> Outcome<Self> {
        Self::spawn().map_err(|error| unavailable(&format!("cannot run the fsgate program as its helper: {error}.")))
    }

    #[expect(
        clippy::disallowed_types,
        reason = "this starts fsgate itself, which runs nothing until it gets a plan"
    )]
    fn spawn() -> io::Result<Self> {
        let job = Job::new()?;

        let variables = SYSTEM_VARIABLES
            .split(' ')
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let process = std::process::Command::new(helper::program())
            .arg(HELPER_ARGUMENT)
            .env_clear()
            .envs(variables)
            .creation_flags(CREATE_NO_WINDOW)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        job.add(&process).map(|()| Self { process, job })
    }

    pub(in crate::trusted::sandbox) fn run(
        mut self,
        plan: &Plan,
        timeout: Duration,
        control: &CallControl,
        max_output: usize,
    ) -> Ended {
        let mut outputs = [Capture::new(max_output), Capture::new(max_output)];
        let mut keep = |(stream, bytes): Chunk| {
            if let Some(output) = outputs.get_mut(stream) {
                output.add(&bytes)
            }
        };
        let (sender, chunks) = mpsc::sync_channel(16);
        let mut watchdog = Watchdog::start(control, timeout);

        let unavailable_report = self.begin(plan, sender).err().map(Report::Unavailable);
        let mut watch = || loop {
            match chunks.recv_timeout(TICK) {
                Ok(chunk) => keep(chunk),
                Err(RecvTimeoutError::Disconnected) => std::thread::sleep(TICK),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Some(status) = self.process.try_wait().at("the command")? {
                return Ok(Report::Exited(status.code().unwrap_or(1)));
            }

            watchdog.check()?;
        };
        let report = unavailable_report.map_or_else(&mut watch, Ok);
        // With every process gone the pipes close, once they have given what they hold.
        drop(self);
        let until = Instant::now() + GRACE;
        std::iter::from_fn(|| chunks.recv_timeout(until.checked_duration_since(Instant::now())?).ok()).for_each(keep);
        let [stdout, stderr] = outputs;
        Ended { stdout, stderr, report }
    }

    fn begin(&mut self, plan: &Plan, sender: SyncSender<Chunk>) -> Result<(), String> {
        if !matches!(plan.confinement, Confinement::Off) {
            return Err(ONLY_LINUX.into());
        }
        let Child {
            stdin, stdout, stderr, ..
        } = &mut self.process;
        let mut begin = || {
            // The helper and its console's host count too.
            self.job.limit(plan.max_processes.saturating_add(2), plan.max_memory)?;
            stdout.take().map_or(Ok(()), |pipe| forward(0, pipe, sender.clone()))?;
            stderr.take().map_or(Ok(()), |pipe| forward(1, pipe, sender.clone()))?;
            stdin
                .take()
                .ok_or(io::ErrorKind::BrokenPipe)?
                .write_all(&serde_json::to_vec(plan)?)
        };
        begin().map_err(|error| format!("cannot hand the command to its helper: {error}."))
    }
}

/// An anonymous pipe cannot be polled, so each gets a thread.
fn forward(stream: usize, mut pipe: impl Read + Send + 'static, sender: SyncSender<Chunk>) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    let pump = move || {
        while let Ok(length @ 1..) = pipe.read(&mut buffer)
            && sender.send((stream, buffer.split_at(length).0.into())).is_ok()
        {}
    };
    std::thread::Builder::new().spawn(pump).map(drop)
}
