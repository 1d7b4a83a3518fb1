//! The helper on Unix: a socket carries the plan and the report, and one `poll` serves every stream.

use std::io::{self, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Ended;
use super::watchdog::{GRACE, Watchdog};
use crate::base::control::CallControl;
use crate::base::failure::{Code, Outcome};
use crate::sandbox::errors::unavailable;
use crate::sandbox::helper;
use crate::sandbox::output::Capture;
use crate::sandbox::plan::{HELPER_ARGUMENT, Plan, Report};

/// How often the watchdog is checked while the command is silent.
const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// A helper waiting for its plan. Dropping it ends it.
pub(in crate::trusted::sandbox) struct Helper {
    process: Child,
    /// The helper ends the command when this closes, so the gateway's death ends it too.
    socket: UnixStream,
    streams: [Option<PipeReader>; 2],
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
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
        let (socket, theirs) = UnixStream::pair()?;
        let (stdout, to_stdout) = io::pipe()?;
        let (stderr, to_stderr) = io::pipe()?;
        let process = std::process::Command::new(helper::program())
            .arg0("fsgate")
            .arg(HELPER_ARGUMENT)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs))
            .stdout(to_stdout)
            .stderr(to_stderr)
            .spawn()?;
        Ok(Self {
            process,
            socket,
            streams: [Some(stdout), Some(stderr)],
        })
    }

    pub(in crate::trusted::sandbox) fn run(
        mut self,
        plan: &Plan,
        timeout: Duration,
        control: &CallControl,
        max_output: usize,
    ) -> Ended {
        let mut socket = &self.socket;
        // If the helper is gone already, the missing report says so.
        let _ = socket.write_all(&[serde_json::to_vec(plan).unwrap_or_default(), vec![b'\n']].concat());

        let mut streams = std::mem::take(&mut self.streams).map(|pipe| (pipe, Capture::new(max_output)));
        let mut watchdog = Watchdog::start(control, timeout);
        let mut report_line = Vec::new();
        let mut buffer = vec![0; 64 << 10];
        let mut stopped = None;

        loop {
            let open = streams
                .iter()
                .flat_map(|(pipe, _)| pipe)
                .map(|pipe| PollFd::new(pipe, PollFlags::IN));
            let mut watched: Vec<_> = [PollFd::new(&self.socket, PollFlags::IN)]
                .into_iter()
                .chain(open)
                .collect();
            // Once the report has arrived no process is left, so the pipes hold all remaining output.
            let has_ended = report_line.ends_with(b"\n");
            let _ = poll(
                &mut watched,
                Some(if has_ended {
                    &Timespec { tv_sec: 0, tv_nsec: 0 }
                } else {
                    &TICK
                }),
            );
            let ready: Vec<bool> = watched.iter().map(|watched| !watched.revents().is_empty()).collect();
            let mut ready = ready.into_iter();
            let mut has_read = false;
            if ready.next() == Some(true) && !has_ended {
                let length = socket.read(&mut buffer).unwrap_or_default();
                report_line.extend(if length == 0 { b"\n" } else { buffer.split_at(length).0 });
            }
            for ((slot, output), _) in streams
                .iter_mut()
                .filter(|(pipe, _)| pipe.is_some())
                .zip(ready)
                .filter(|(_, ready)| *ready)
            {
                match slot.as_mut().map_or(Ok(0), |pipe| pipe.read(&mut buffer)) {
                    Ok(length @ 1..) => output.add(buffer.split_at(length).0),
                    _ => *slot = None,
                }
                has_read = true;
            }
            if (has_ended && !has_read)
                || stopped
                    .as_ref()
                    .is_some_and(|(_, since): &(_, Instant)| since.elapsed() > GRACE)
            {
                break;
            }

            if let Err(failure) = watchdog.check()
                && !has_ended
                && stopped.is_none()
            {
                let _ = socket.shutdown(Shutdown::Write);
                stopped = Some((failure, Instant::now()));
            }
        }
        if !report_line.ends_with(b"\n") {
            let _ = self.process.kill();
        }
        let report = match stopped {
            Some((failure, _)) => Err(failure),
            None => parse_report(&report_line),
        };
        let [(_, stdout), (_, stderr)] = streams;
        Ended { stdout, stderr, report }
    }
}

fn parse_report(received: &[u8]) -> Outcome<Report> {
    serde_json::from_slice(received.split(|&byte| byte == b'\n').next().unwrap_or_default()).map_err(|_| {
        Code::Io.because(
            "helper_lost",
            "The process that watched over the command was killed. Try again.",
        )
    })
}
