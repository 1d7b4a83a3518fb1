//! One client on stdin and stdout, a message to a line.
//!
//! Plain threads do the reading and writing, which works alike on pipes, sockets and files.

mod calls;
mod lines;
mod relief;

use std::io::{self, BufReader, Stdin, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use parking_lot::Mutex;
use rmcp::model::{ClientJsonRpcMessage, GetExtensions, JsonRpcMessage};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::channel::{self, Channel, Inlet, Ticket};
use super::direct::{Accepted, PlainCall, Voucher};
use super::message::{self, Rejection};
use super::running::Running;
use crate::audit::Record;
use crate::base::caller::Caller;
use crate::base::digest::BLOCK;
use crate::base::failure::Error;
use crate::gateway::{Core, Gateway};
use crate::platform;

impl Gateway {
    /// Serves `Agent::"local"` on stdin and stdout until the input ends, then closes the gateway.
    pub async fn serve_stdio(&self) -> Result<(), Error> {
        self.serve_stdio_as(Caller::local(), CancellationToken::new()).await
    }

    pub(crate) async fn serve_stdio_as(&self, caller: Caller, stop: CancellationToken) -> Result<(), Error> {
        self.0.warn_of_policy_traps(&caller);
        let channel = start_threads(&self.0, caller, stop.clone())
            .map_err(|error| Error::new(format!("cannot serve stdio: {error}")))?;
        let served = channel.serve(Arc::clone(&self.0), stop).await;
        self.close().await?;
        served.map_err(|error| Error::new(format!("the MCP connection failed: {error}")))
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}

fn start_threads(core: &Arc<Core>, caller: Caller, stop: CancellationToken) -> io::Result<Channel> {
    let (inlet, channel, mut outlet) = channel::open();
    let output = Arc::new(Mutex::new(platform::raw_stdout()?));
    let stdout = Arc::clone(&output);
    let on_failure = stop.clone();
    spawn("stdout", move || {
        while let Some(mut message) = outlet.blocking_recv() {
            message.json.push('\n');
            if stdout.lock().write_all(message.json.as_bytes()).is_err() {
                return on_failure.cancel();
            }
        }
    })?;
    let connection = Arc::new(Connection {
        core: Arc::clone(core),
        caller: Arc::new(caller),
        input: BufReader::with_capacity(BLOCK, io::stdin()).into(),
        output,
        inlet,
        tickets: Arc::new(Semaphore::new(core.limits.calls + 1)),
        accepted: Arc::default(),
        running: Default::default(),
        relief: Default::default(),
        has_ended: false.into(),
        stop: stop.clone(),
        runtime: Handle::current(),
    });
    let watched = Arc::clone(&connection);
    let stopped = Arc::downgrade(&connection);
    tokio::spawn(async move {
        stop.cancelled().await;
        stopped
            .upgrade()
            .iter()
            .for_each(|connection| connection.running.for_each(|control, _| control.cancel()));
    });
    spawn("relief", move || watched.watch())?;
    spawn("stdin", move || connection.read()).map(|()| channel)
}

/// Dropping it ends rmcp's input.
struct Connection {
    core: Arc<Core>,
    caller: Arc<Caller>,
    input: Mutex<BufReader<Stdin>>,
    output: Arc<Mutex<std::fs::File>>,
    inlet: Inlet,
    /// With none left, reading pauses.
    tickets: Arc<Semaphore>,
    accepted: Arc<Accepted>,
    running: Running<calls::Progress>,
    relief: relief::Relief,
    has_ended: AtomicBool,
    stop: CancellationToken,
    runtime: Handle,
}

impl Connection {
    fn watch(self: Arc<Self>) {
        let relieve = || {
            let reader = Arc::clone(&self);
            if let Err(error) = spawn("stdin", move || reader.read()) {
                tracing::error!("cannot start a thread to read stdin: {error}");
                self.stop.cancel();
            }
        };
        let tend = || {
            self.tell_progress();
            !self.running.is_empty()
        };
        self.relief.watch(relieve, tend, || self.has_ended.load(SeqCst));
    }

    /// Returns at the end of the input, or once another thread has taken over.
    fn read(self: Arc<Self>) {
        let mut out = Vec::new();
        loop {
            let mut input = self.input.lock();
            let line = lines::next(&mut *input, &self.core.limits);
            let more_waits = !input.buffer().is_empty();
            drop(input);
            let started = match line {
                Ok(Some(Ok(line))) => self.take(&line),
                Ok(Some(Err(rejection))) => self.reject(&rejection),
                Ok(None) => break,
                Err(error) => break tracing::error!("cannot read stdin: {error}"),
            };
            let Some(started) = started else { continue };
            if more_waits {
                let connection = Arc::clone(&self);
                self.runtime.spawn_blocking(move || connection.finish(started, None));
                self.relief.wake();
            } else if !self.relief.away(|| self.finish(started, Some(&mut out))) {
                return;
            }
        }
        self.runtime.block_on(self.inlet.hang_up());
        // rmcp gives up on open requests 5 s after the input ends, so it learns of that last.
        let _ = self
            .runtime
            .block_on(self.tickets.acquire_many(self.core.limits.calls as u32 + 1));
        self.has_ended.store(true, SeqCst);
        self.relief.wake();
    }

    /// Returns the call if it can go direct. Anything else goes to rmcp.
    fn take(&self, line: &[u8]) -> Option<calls::Started> {
        let call = PlainCall::parse(line, &self.core.limits);
        let envelope = call.as_ref().map(|call| call.envelope([]));
        if let Some((call, is_typed)) = call.zip(envelope.and_then(|envelope| self.accepted.get(&envelope)))
            && let Some(started) = self.start(call, is_typed)
        {
            return Some(started);
        }
        let message = match message::parse(line, &self.core.limits) {
            Ok(message) => message,
            Err(rejection) => return self.reject(&rejection),
        };
        let mut ticket = None;
        match &message {
            JsonRpcMessage::Request(request) if self.running.has(&request.id) => {
                return self.reject(&Rejection::id_in_use(request.id.clone()));
            }
            JsonRpcMessage::Request(_) => ticket = self.ticket(),
            other => message::cancels(other)
                .into_iter()
                .for_each(|id| self.running.withdraw(id)),
        }
        let voucher = envelope.map(|envelope| Voucher {
            accepted: Arc::clone(&self.accepted),
            envelope,
        });
        self.pass_on(message, voucher, ticket);
        None
    }

    fn ticket(&self) -> Option<Ticket> {
        let wait = |_| self.runtime.block_on(Arc::clone(&self.tickets).acquire_owned());
        Some(Arc::new(
            Arc::clone(&self.tickets).try_acquire_owned().or_else(wait).ok()?,
        ))
    }

    fn reject<T>(&self, rejection: &Rejection) -> Option<T> {
        self.core.record(&Record::invalid(&self.caller, rejection.reason));
        self.inlet.reject(rejection, self.ticket());
        None
    }

    fn pass_on<T>(&self, mut message: ClientJsonRpcMessage, attachment: Option<T>, ticket: Option<Ticket>)
    where
        T: Clone + Send + Sync + 'static,
    {
        if let (JsonRpcMessage::Request(request), Some(attachment)) = (&mut message, attachment) {
            request.request.extensions_mut().insert(attachment);
        }
        if let Err(rejection) = self.runtime.block_on(self.inlet.pass_on(message, &self.caller, ticket)) {
            self.reject::<()>(&rejection);
        }
    }
}
