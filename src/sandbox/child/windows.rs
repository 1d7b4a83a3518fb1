//! The helper on Windows. It is put in a job before it gets its plan, so no process of the command
//! is ever outside that job. Its exit code is the command's.

use std::io::{self, Read, Write};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::{Ended, GRACE, PROGRESS_EVERY, require_in_time};
use crate::base::control::CallControl;
use crate::base::failure::{At, Outcome};
use crate::platform::Job;
use crate::sandbox::output::Output;
use crate::sandbox::plan::{Confinement, HELPER_ARGUMENT, Plan, Report};
use crate::sandbox::{ONLY_LINUX, helper, unavailable};

const TICK: Duration = Duration::from_millis(10);
/// Few Windows programs work without these, and they hold no secret.
const SYSTEM_VARIABLES: &str = "APPDATA ComSpec LOCALAPPDATA PATHEXT ProgramData ProgramFiles ProgramFiles(x86) \
    SystemDrive SystemRoot TEMP TMP USERNAME USERPROFILE windir";

/// Which stream, and some of its bytes.
type Piece = (usize, Vec<u8>);

/// A helper waiting for its plan. Dropping it ends it, with all that it started.
pub(in crate::trusted::sandbox) struct Helper {
    process: Child,
    job: Job,
}

impl Helper {
    pub(in crate::trusted::sandbox) fn start() -> Outcome<Self> {
        let start = || {
            let job = Job::new()?;
            let mut command = Command::new(helper::program());
            let variables = SYSTEM_VARIABLES
                .split(' ')
                .filter_map(|name| Some((name, std::env::var_os(name)?)));
            command
                .arg(HELPER_ARGUMENT)
                .env_clear()
                .envs(variables)
                .creation_flags(CREATE_NO_WINDOW);
            let process = command
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()?;
            job.add(&process).map(|()| Self { process, job })
        };
        start()
            .map_err(|error: io::Error| unavailable(&format!("cannot run the fsgate program as its helper: {error}.")))
    }

    pub(in crate::trusted::sandbox) fn run(
        mut self,
        plan: &Plan,
        timeout: Duration,
        control: &CallControl,
        most_output: usize,
    ) -> Ended {
        let mut outputs = [Output::new(most_output), Output::new(most_output)];
        let mut keep = |(stream, bytes): Piece| {
            outputs
                .get_mut(stream)
                .into_iter()
                .for_each(|output| output.add(&bytes))
        };
        let (sender, pieces) = mpsc::sync_channel(16);
        let started = Instant::now();
        let mut reported = Instant::now();
        let refusal = self.begin(plan, sender).err().map(Report::Unavailable);
        let mut watch = || loop {
            match pieces.recv_timeout(TICK) {
                Ok(piece) => keep(piece),
                Err(RecvTimeoutError::Disconnected) => std::thread::sleep(TICK),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Some(status) = self.process.try_wait().at("the command")? {
                return Ok(Report::Exited(status.code().unwrap_or(1)));
            }
            if reported.elapsed() >= PROGRESS_EVERY {
                reported = Instant::now();
                _ = control.step();
            }
            control.check().and_then(|()| require_in_time(started, timeout))?;
        };
        let report = refusal.map_or_else(&mut watch, Ok);
        // With every process gone the pipes close, once they have given what they hold.
        drop(self);
        let until = Instant::now() + GRACE;
        std::iter::from_fn(|| pieces.recv_timeout(until.checked_duration_since(Instant::now())?).ok()).for_each(keep);
        let [stdout, stderr] = outputs;
        Ended { stdout, stderr, report }
    }

    fn begin(&mut self, plan: &Plan, sender: SyncSender<Piece>) -> Result<(), String> {
        if !matches!(plan.confinement, Confinement::Off) {
            return Err(ONLY_LINUX.into());
        }
        let Child {
            stdin, stdout, stderr, ..
        } = &mut self.process;
        let mut begin = || {
            // The helper and its console's host count too.
            self.job
                .limit(plan.most_processes.saturating_add(2), plan.most_memory)?;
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
fn forward(stream: usize, mut pipe: impl Read + Send + 'static, sender: SyncSender<Piece>) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    let pump = move || {
        while let Ok(length @ 1..) = pipe.read(&mut buffer)
            && sender.send((stream, buffer.split_at(length).0.into())).is_ok()
        {}
    };
    std::thread::Builder::new().spawn(pump).map(drop)
}
