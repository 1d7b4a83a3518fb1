//! The helper on Windows. It is put in a job object before it gets its plan, so no process of the command
//! is ever outside that job. Its exit code is the command's.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use crate::base::failure::{At, Outcome};
use crate::platform::{Dir, Job};
use crate::sandbox::errors::{ONLY_LINUX, unavailable};
use crate::sandbox::helper;
use crate::sandbox::output::{Sink, Stream};
use crate::sandbox::plan::{Confinement, Exit, HELPER_ARGUMENT, Launch, Plan, Report};

const TICK: Duration = Duration::from_millis(10);
/// How long the pipes get to give what they hold, once every process is gone.
const GRACE: Duration = Duration::from_secs(5);
/// Few Windows programs work without these, and they hold no secret.
const SYSTEM_VARIABLES: &str = "APPDATA ComSpec LOCALAPPDATA PATHEXT ProgramData ProgramFiles ProgramFiles(x86) \
    SystemDrive SystemRoot TEMP TMP USERNAME USERPROFILE windir";

type Chunk = (Stream, Vec<u8>);

pub(in crate::trusted::sandbox) enum Loopback {}

impl Loopback {
    pub(in crate::trusted::sandbox) fn new() -> Outcome<Self> {
        Err(unavailable(ONLY_LINUX))
    }

    pub(in crate::trusted::sandbox) fn proxy_socket(&self) -> io::Result<TcpListener> {
        match *self {}
    }

    pub(in crate::trusted::sandbox) fn dialer(&self) -> Outcome<Dialer> {
        match *self {}
    }
}

pub(in crate::trusted::sandbox) enum Dialer {}

impl Dialer {
    pub(in crate::trusted::sandbox) fn dial(&mut self, _address: SocketAddr) -> io::Result<TcpStream> {
        match *self {}
    }
}

/// Dropping it ends it, with all that it started.
pub(in crate::trusted::sandbox) struct Helper {
    process: Child,
    job: Option<Job>,
    chunks: Receiver<Chunk>,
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
        let mut process = std::process::Command::new(helper::program())
            .arg(HELPER_ARGUMENT)
            .env_clear()
            .envs(variables)
            .creation_flags(CREATE_NO_WINDOW)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        job.add(&process)?;
        let (sender, chunks) = mpsc::sync_channel(16);
        if let Some((stdout, stderr)) = process.stdout.take().zip(process.stderr.take()) {
            forward(Stream::Stdout, stdout, sender.clone())?;
            forward(Stream::Stderr, stderr, sender)?;
        }
        Ok(Self {
            process,
            job: Some(job),
            chunks,
        })
    }

    pub(in crate::trusted::sandbox) fn build(
        &mut self,
        plan: &Arc<Plan>,
        _run_dir: &Path,
        _: Option<&Loopback>,
    ) -> Result<Vec<Dir>, String> {
        let Some(job) = self.job.as_ref().filter(|_| plan.confinement == Confinement::Off) else {
            return Err(ONLY_LINUX.into());
        };
        // The helper and its console's host count too.
        job.limit(plan.max_processes.saturating_add(2), plan.max_memory)
            .map(|()| Vec::new())
            .map_err(|error| format!("cannot limit the command: {error}."))
    }

    pub(in crate::trusted::sandbox) fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// If this fails, the helper exits with 126.
    pub(in crate::trusted::sandbox) fn launch(&mut self, launch: Launch) {
        if let Some(mut stdin) = self.process.stdin.take() {
            let _ = stdin.write_all(&serde_json::to_vec(&launch).unwrap_or_default());
        }
    }

    pub(in crate::trusted::sandbox) fn forget_names(&mut self) -> bool {
        false
    }

    /// A program without a window cannot be asked, so it is ended.
    pub(in crate::trusted::sandbox) fn ask_to_stop(&mut self) {
        let _ = self.process.kill();
    }

    pub(in crate::trusted::sandbox) fn poll(&mut self, sink: Sink) -> Option<Outcome<Report>> {
        match self.chunks.recv_timeout(TICK) {
            Ok((stream, bytes)) => sink(stream, &bytes),
            Err(RecvTimeoutError::Disconnected) => std::thread::sleep(TICK),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let status = self.process.try_wait().at("the command").transpose()?;
        self.kill(sink);
        Some(status.map(|status| {
            Report::Exited(Exit {
                code: status.code().unwrap_or(1),
                killed: 0,
            })
        }))
    }

    pub(in crate::trusted::sandbox) fn kill(&mut self, sink: Sink) {
        self.job = None;
        let until = Instant::now() + GRACE;
        while let Ok((stream, bytes)) = self
            .chunks
            .recv_timeout(until.saturating_duration_since(Instant::now()))
        {
            sink(stream, &bytes);
        }
    }
}

/// An anonymous pipe cannot be polled, so each gets a thread.
fn forward(stream: Stream, mut pipe: impl Read + Send + 'static, sender: SyncSender<Chunk>) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    let pump = move || {
        while let Ok(length @ 1..) = pipe.read(&mut buffer)
            && sender.send((stream, buffer.split_at(length).0.into())).is_ok()
        {}
    };
    std::thread::Builder::new().spawn(pump).map(drop)
}
