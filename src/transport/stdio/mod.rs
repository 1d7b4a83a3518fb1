//! One client on stdin and stdout, a message to a line.
//!
//! Plain threads do the reading and writing, which works alike on pipes, sockets and files.

mod handoff;
mod lines;

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Stdin, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::call::{Call, Thread};
use super::connection::Connection;
use super::message::{Incoming, Rejection};
use super::outbox::{InFlight, Outbox};
use super::pool::Pool;
use crate::audit::Record;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::gateway::{Core, Gateway};
use crate::platform;
use handoff::Handoff;

/// A long response leaves in pieces of this size, so that the client can take one while the next is made.
const BUFFER_BYTES: usize = 64 << 10;
/// How long the last responses get to be written after a signal to stop.
const LAST_WRITES: Duration = Duration::from_secs(2);

impl Gateway {
    /// Serves `Agent::"local"` on stdin and stdout until the input ends, then closes the gateway.
    pub async fn serve_stdio(&self) -> Result<(), Error> {
        self.serve_stdio_as(Caller::local(), CancellationToken::new()).await
    }

    /// `stop` cancels the running calls and ends the serving.
    pub(crate) async fn serve_stdio_as(&self, caller: Caller, stop: CancellationToken) -> Result<(), Error> {
        self.0.warn_of_policy_traps(&caller);
        self.0.note_connected(&caller);
        let served = serve(&self.0, caller, stop).await;
        self.close().await?;
        served.map_err(|error| Error::new(format!("cannot serve stdio: {error}")))
    }
}

async fn serve(core: &Arc<Core>, caller: Caller, stop: CancellationToken) -> io::Result<()> {
    let _stop_on_return = stop.drop_guard_ref();
    let (outbox, mut queued) = Outbox::new();
    let output = Arc::new(Output {
        stdout: Mutex::new(BufWriter::with_capacity(BUFFER_BYTES, platform::raw_stdout()?)),
        on_failure: stop.clone(),
    });
    // One more than may run, so that the reader can still read a cancellation when every slot is taken.
    let max_in_flight = core.limits.calls + 1;
    let reader = Arc::new(Reader {
        core: Arc::clone(core),
        caller: Arc::new(caller),
        connection: Connection::open(core, outbox, &stop),
        input: Mutex::new(BufReader::with_capacity(BUFFER_BYTES, io::stdin())),
        output: Arc::clone(&output),
        in_flight: Arc::new(Semaphore::new(max_in_flight)),
        pool: Pool::default(),
        handoff: Handoff::default(),
        ended: stop.child_token(),
        runtime: Handle::current(),
    });
    thread::Builder::new().name("stdout".into()).spawn(move || {
        while let Some(message) = queued.blocking_recv() {
            output.write_line(|out| out.write_all(message.json.as_bytes()));
        }
    })?;
    while !reader.ended.is_cancelled() {
        let next = Arc::clone(&reader);
        thread::Builder::new().name("stdin".into()).spawn(move || next.read())?;
        reader.ended.run_until_cancelled(reader.handoff.reader_is_busy()).await;
    }
    // Every request that was read is answered, unless a signal comes and the client does not read.
    tokio::select! {
        _ = reader.in_flight.acquire_many(max_in_flight as u32) => {}
        () = async {
            stop.cancelled().await;
            tokio::time::sleep(LAST_WRITES).await;
        } => {}
    }
    Ok(())
}

/// No thread of the runtime may write to this, or a client that never reads would keep the process from ending.
struct Output {
    stdout: Mutex<BufWriter<File>>,
    on_failure: CancellationToken,
}

impl Output {
    fn write_line(&self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        let stdout = &mut *self.stdout.lock();
        let written = write(stdout)
            .and_then(|()| stdout.write_all(b"\n"))
            .and_then(|()| stdout.flush());
        if written.is_err() {
            self.on_failure.cancel();
        }
    }
}

/// What the thread that reads the input needs.
struct Reader {
    core: Arc<Core>,
    caller: Arc<Caller>,
    connection: Connection,
    input: Mutex<BufReader<Stdin>>,
    output: Arc<Output>,
    /// Each unanswered request holds a permit. With none left, reading pauses.
    in_flight: Arc<Semaphore>,
    pool: Pool,
    handoff: Handoff,
    /// Cancelled at the end of the input, or on a signal to stop.
    ended: CancellationToken,
    runtime: Handle,
}

impl Reader {
    /// Returns at the end of the input, or once another thread has taken over the reading.
    fn read(&self) {
        let _runtime = self.runtime.enter();
        while let Some(message) = self.next_message() {
            let Some(call) = self.runtime.block_on(self.receive(message)) else {
                continue;
            };
            let is_more_waiting = !self.input.lock().buffer().is_empty();
            if is_more_waiting {
                call.spawn(self.pool.clone());
            } else if !self.handoff.run(|| self.run_here(call)) {
                return;
            }
        }
        self.connection.client.end_input();
        self.ended.cancel();
    }

    fn next_message(&self) -> Option<Result<Incoming, Box<Rejection>>> {
        lines::next_message(&mut *self.input.lock(), &self.core.limits)
            .inspect_err(|error| tracing::error!("cannot read stdin: {error}"))
            .ok()?
            .filter(|_| !self.ended.is_cancelled())
    }

    /// Returns the call to run, if the message is one.
    async fn receive(&self, parsed: Result<Incoming, Box<Rejection>>) -> Option<Call> {
        let rejection = match parsed {
            Ok(message) => {
                let in_flight = if message.needs_response() {
                    Some(self.wait_for_room().await)
                } else {
                    None
                };
                match self.connection.receive(message, &self.caller, in_flight).await {
                    Ok(call) => return call,
                    Err(rejection) => rejection,
                }
            }
            Err(rejection) => rejection,
        };
        self.core.record(&Record::invalid(&self.caller, rejection.reason));
        self.connection
            .outbox
            .respond(rejection.to_json().to_string(), self.wait_for_room().await);
        None
    }

    async fn wait_for_room(&self) -> InFlight {
        Box::new(Arc::clone(&self.in_flight).acquire_owned().await)
    }

    fn run_here(&self, call: Call) {
        match self.runtime.block_on(call.run(Thread::Current)) {
            Some(response) if self.connection.outbox.is_empty() => self.output.write_line(|out| response.write(out)),
            // The response must not overtake what is queued, such as the call's own progress.
            Some(response) => call.respond(response),
            None => {}
        }
    }
}
