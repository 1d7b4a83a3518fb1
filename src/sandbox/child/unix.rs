//! The helper on Unix: a socket carries the orders and the reports, and one `poll` serves every stream.

use std::io::{self, PipeReader, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::base::failure::Outcome;
use crate::platform::Dir;
use crate::sandbox::channel::Channel;
use crate::sandbox::errors::{helper_lost, unavailable};
use crate::sandbox::helper;
use crate::sandbox::output::{Sink, Stream};
use crate::sandbox::plan::{HELPER_ARGUMENT, Launch, Order, Plan, Report};

/// The longest that [`Helper::poll`] waits.
const TICK: Duration = Duration::from_millis(25);
/// How long the helper gets to end the command before it is killed itself.
const GRACE: Duration = Duration::from_secs(5);
/// A helper takes this long to answer only if a disk hangs.
const MAX_WAIT: Duration = Duration::from_secs(50);

/// A network with nothing but a loopback, which lasts as long as this does.
pub(in crate::trusted::sandbox) struct Loopback {
    namespaces: Vec<OwnedFd>,
    proxy: TcpListener,
}

/// Connects to the servers on a [`Loopback`].
pub(in crate::trusted::sandbox) struct Dialer(Helper);

/// Dropping it ends it.
pub(in crate::trusted::sandbox) struct Helper {
    process: Child,
    /// The helper ends the command when this closes, so the gateway's death ends it too.
    channel: Channel,
    streams: Vec<(Stream, PipeReader)>,
    buffer: Vec<u8>,
    /// The last report, if it came in place of another.
    ending: Option<Outcome<Report>>,
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.channel.0.shutdown(Shutdown::Both);
        let _ = self.process.wait();
    }
}

impl Loopback {
    pub(in crate::trusted::sandbox) fn new() -> Outcome<Self> {
        let made = Helper::start()?.ask(&Order::MakeLoopback, &[]);
        let mut namespaces = made.map_err(|problem| unavailable(&problem))?;
        let proxy = namespaces.pop().ok_or_else(helper_lost)?.into();
        Ok(Self { namespaces, proxy })
    }

    /// The socket at which commands find the proxy. It is shut down when this is dropped.
    pub(in crate::trusted::sandbox) fn proxy_socket(&self) -> io::Result<TcpListener> {
        self.proxy.try_clone()
    }

    pub(in crate::trusted::sandbox) fn dialer(&self) -> Outcome<Dialer> {
        let mut helper = Helper::start()?;
        let joined = helper.ask(&Order::JoinLoopback, &self.namespaces);
        joined.map(|_| Dialer(helper)).map_err(|problem| unavailable(&problem))
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(&self.proxy, rustix::net::Shutdown::Both);
    }
}

impl Dialer {
    pub(in crate::trusted::sandbox) fn dial(&mut self, address: SocketAddr) -> io::Result<TcpStream> {
        let mut dialed = self.0.ask(&Order::Dial(address), &[]).map_err(io::Error::other)?;
        Ok(dialed.pop().ok_or(io::ErrorKind::ConnectionRefused)?.into())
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
        let (channel, theirs) = Channel::pair()?;
        channel.0.set_read_timeout(Some(MAX_WAIT))?;
        let (stdout, to_stdout) = io::pipe()?;
        let (stderr, to_stderr) = io::pipe()?;
        let process = std::process::Command::new(helper::program())
            .arg0("fsgate")
            .arg(HELPER_ARGUMENT)
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .stdin(OwnedFd::from(theirs.0))
            .stdout(to_stdout)
            .stderr(to_stderr)
            .spawn()?;
        Ok(Self {
            process,
            channel,
            streams: vec![(Stream::Stdout, stdout), (Stream::Stderr, stderr)],
            buffer: vec![0; 64 << 10],
            ending: None,
        })
    }

    /// Returns the top folder of each root's view, and last the sandbox's /proc. The error names the cause and the fix.
    pub(in crate::trusted::sandbox) fn build(
        &mut self,
        plan: &Arc<Plan>,
        run_dir: &Path,
        loopback: Option<&Loopback>,
    ) -> Result<Vec<Dir>, String> {
        let order = Order::Build {
            plan: Arc::clone(plan),
            run_dir: run_dir.into(),
        };
        let views = self.ask(&order, loopback.map_or(&[], |loopback| &loopback.namespaces))?;
        Ok(views.into_iter().map(Dir::from).collect())
    }

    fn ask(&mut self, order: &Order, descriptors: &[OwnedFd]) -> Result<Vec<OwnedFd>, String> {
        // If the helper is gone already, the missing report says so.
        let _ = self.channel.send(order, descriptors);
        match self.channel.receive() {
            Ok((Report::Done, descriptors)) => Ok(descriptors),
            Ok((Report::Unavailable(problem), _)) => Err(problem),
            Ok((report, _)) => {
                self.ending = Some(Ok(report));
                Err("the command has ended.".into())
            }
            Err(error) => {
                let _ = self.process.kill();
                Err(format!("its helper did not answer: {error}. Try again."))
            }
        }
    }

    /// Whether it is still waiting for its command.
    pub(in crate::trusted::sandbox) fn is_alive(&mut self) -> bool {
        !self.read(Duration::ZERO, &mut |_, _| {}).has_report
    }

    pub(in crate::trusted::sandbox) fn launch(&mut self, launch: Launch) {
        let _ = self.channel.send(&Order::Start(launch), &[]);
    }

    /// Has the views of the roots look each name up again. Returns whether they will.
    pub(in crate::trusted::sandbox) fn forget_names(&mut self) -> bool {
        self.ending.is_none() && self.ask(&Order::ForgetNames, &[]).is_ok()
    }

    /// The command then ends soon, with an ordinary report.
    pub(in crate::trusted::sandbox) fn ask_to_stop(&mut self) {
        let _ = self.channel.send(&Order::Stop, &[]);
    }

    /// Waits a moment for output. Once it returns the report, no process is left and `sink` has had all the output.
    pub(in crate::trusted::sandbox) fn poll(&mut self, sink: Sink) -> Option<Outcome<Report>> {
        if self.ending.is_none() && !self.read(TICK, sink).has_report {
            return None;
        }
        let report = self.ending.take().unwrap_or_else(|| {
            let received = self.channel.receive().map(|(report, _)| report);
            received.map_err(|_| helper_lost())
        });
        let until = Instant::now() + GRACE;
        while self.read(Duration::ZERO, sink).has_output && Instant::now() < until {}
        Some(report)
    }

    /// Ends every process of the command at once.
    pub(in crate::trusted::sandbox) fn kill(&mut self, sink: Sink) {
        let _ = self.channel.0.shutdown(Shutdown::Write);
        let until = Instant::now() + GRACE;
        while self.poll(sink).is_none() {
            if Instant::now() > until {
                let _ = self.process.kill();
                return;
            }
        }
    }

    fn read(&mut self, time: Duration, sink: Sink) -> Readiness {
        let pipes = self.streams.iter().map(|(_, pipe)| pipe.as_fd());
        let sources = [self.channel.0.as_fd()].into_iter().chain(pipes);
        let mut watched = Vec::from_iter(sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)));
        let _ = poll(&mut watched, Timespec::try_from(time).ok().as_ref());
        let ready: Vec<bool> = watched.iter().map(|watched| !watched.revents().is_empty()).collect();
        let mut ready = ready.into_iter();
        let mut readiness = Readiness {
            has_report: ready.next() == Some(true),
            has_output: false,
        };
        self.streams.retain_mut(|(stream, pipe)| {
            if ready.next() != Some(true) {
                return true;
            }
            let length = pipe.read(&mut self.buffer).unwrap_or_default();
            sink(*stream, self.buffer.split_at(length).0);
            readiness.has_output = true;
            length > 0
        });
        readiness
    }
}

struct Readiness {
    /// Or the helper has ended without one.
    has_report: bool,
    has_output: bool,
}
