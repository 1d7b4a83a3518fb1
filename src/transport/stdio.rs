//! One client on stdin and stdout, a message to a line.
//!
//! Two plain threads do the reading and writing, which works alike on pipes, sockets and files.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::channel::{self, Channel, Inlet, Ticket};
use super::message::{self, Rejection};
use crate::audit::Record;
use crate::caller::Caller;
use crate::digest::BLOCK;
use crate::failure::Error;
use crate::gateway::{Core, Gateway};

impl Gateway {
    /// Serves `Agent::"local"` on stdin and stdout until the input ends, then closes the gateway.
    pub async fn serve_stdio(&self) -> Result<(), Error> {
        self.serve_stdio_as(Caller::on_stdio(Caller::LOCAL.into(), Vec::new()), CancellationToken::new()).await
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

fn start_threads(core: &Arc<Core>, caller: Caller, stop: CancellationToken) -> io::Result<Channel> {
    let (inlet, channel, mut outlet) = channel::open();
    std::thread::Builder::new().name("stdout".into()).spawn(move || {
        let mut stdout = io::stdout();
        while let Some(mut message) = outlet.blocking_recv() {
            message.json.push('\n');
            if stdout.write_all(message.json.as_bytes()).and_then(|()| stdout.flush()).is_err() {
                return stop.cancel();
            }
        }
    })?;
    let tickets = Arc::new(Semaphore::new(core.limits.calls + 1));
    let reader =
        Reader { core: Arc::clone(core), caller: Arc::new(caller), inlet, tickets, runtime: Handle::current() };
    std::thread::Builder::new().name("stdin".into()).spawn(move || reader.run())?;
    Ok(channel)
}

struct Reader {
    core: Arc<Core>,
    caller: Arc<Caller>,
    inlet: Inlet,
    /// With none left, reading pauses.
    tickets: Arc<Semaphore>,
    runtime: Handle,
}

impl Reader {
    fn run(self) {
        let mut input = BufReader::with_capacity(BLOCK, io::stdin());
        loop {
            match self.next(&mut input) {
                Ok(Some(Ok(message))) => self.pass_on(message),
                Ok(Some(Err(rejection))) => self.reject(&rejection),
                Ok(None) => break,
                Err(error) => break tracing::error!("cannot read stdin: {error}"),
            }
        }
        self.runtime.block_on(self.inlet.hang_up());
        // rmcp gives up on open requests 5 s after the input ends, so it learns of that last.
        let _ = self.runtime.block_on(self.tickets.acquire_many(self.core.limits.calls as u32 + 1));
    }

    fn next(&self, input: &mut impl BufRead) -> io::Result<Option<Result<ClientJsonRpcMessage, Box<Rejection>>>> {
        let limits = &self.core.limits;
        let mut line = Vec::new();
        while line.trim_ascii().is_empty() {
            line.clear();
            if input.take(limits.request_bytes as u64 + 1).read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
            if line.len() > limits.request_bytes && !line.ends_with(b"\n") {
                let mut rest = RestOfLine { input, ended: false };
                let id = message::id_in(BufReader::new(line.chain(rest.by_ref().take(128 << 20))));
                io::copy(&mut rest, &mut io::sink())?;
                return Ok(Some(Err(Rejection::too_large(id, limits).into())));
            }
        }
        Ok(Some(message::parse(&line, limits)))
    }

    fn ticket(&self) -> Option<Ticket> {
        Some(Arc::new(self.runtime.block_on(Arc::clone(&self.tickets).acquire_owned()).ok()?))
    }

    fn reject(&self, rejection: &Rejection) {
        self.core.record(&Record::invalid(&self.caller, rejection.reason));
        self.inlet.reject(rejection, self.ticket());
    }

    fn pass_on(&self, message: ClientJsonRpcMessage) {
        let ticket = matches!(message, JsonRpcMessage::Request(_)).then(|| self.ticket()).flatten();
        if let Err(rejection) = self.runtime.block_on(self.inlet.pass_on(message, &self.caller, ticket)) {
            self.reject(&rejection);
        }
    }
}

/// Reads up to and including the next newline.
struct RestOfLine<'a, R> {
    input: &'a mut R,
    ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let ready = self.input.fill_buf()?;
        let newline = memchr::memchr(b'\n', ready).map(|at| at + 1);
        let length = ready.take(newline.unwrap_or(ready.len()) as u64).read(buffer)?;
        self.input.consume(length);
        self.ended = newline == Some(length);
        Ok(length)
    }
}
