//! One client on stdin and stdout, a message to a line.
//!
//! Two plain threads do the reading and writing, which works alike on pipes, sockets and files.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, GetExtensions, JsonRpcMessage, RequestId, ServerJsonRpcMessage,
};
use rmcp::service::{ServerInitializeError, serve_server_with_ct};
use rmcp::transport::Transport;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::handler::Handler;
use super::message::{self, Rejection};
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
        let pipes =
            Pipes::start(&self.0, caller, &stop).map_err(|error| Error::new(format!("cannot serve stdio: {error}")))?;
        let served = match serve_server_with_ct(Handler(Arc::clone(&self.0)), pipes, stop).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => Ok(()),
            Err(error) => Err(error.to_string()),
        };
        self.close().await?;
        served.map_err(|error| Error::new(format!("the MCP connection failed: {error}")))
    }
}

/// A request holds a ticket until its answer is written. With none left, reading pauses, so a
/// client that floods or never reads cannot make the server grow.
type Ticket = OwnedSemaphorePermit;

struct Pipes {
    incoming: mpsc::Receiver<ClientJsonRpcMessage>,
    shared: Arc<Shared>,
}

struct Shared {
    outgoing: std::sync::mpsc::Sender<(Vec<u8>, Option<Ticket>)>,
    unanswered: Mutex<HashMap<RequestId, Ticket>>,
}

impl Shared {
    fn send(&self, message: &impl serde::Serialize, ticket: Option<Ticket>) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        self.outgoing.send((line, ticket)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Pipes {
    fn start(core: &Arc<Core>, caller: Caller, stop: &CancellationToken) -> io::Result<Self> {
        let (outgoing, lines) = std::sync::mpsc::channel::<(Vec<u8>, Option<Ticket>)>();
        let stop = stop.clone();
        std::thread::Builder::new().name("stdout".into()).spawn(move || {
            let mut stdout = io::stdout();
            if lines.into_iter().any(|(line, _ticket)| stdout.write_all(&line).and_then(|()| stdout.flush()).is_err()) {
                stop.cancel();
            }
        })?;
        let (messages, incoming) = mpsc::channel(1);
        let shared = Arc::new(Shared { outgoing, unanswered: Mutex::default() });
        let reader = Reader {
            tickets: Arc::new(Semaphore::new(core.limits.calls + 1)),
            core: Arc::clone(core),
            caller: Arc::new(caller),
            shared: Arc::clone(&shared),
            runtime: Handle::current(),
            messages,
        };
        std::thread::Builder::new().name("stdin".into()).spawn(move || reader.run())?;
        Ok(Self { incoming, shared })
    }
}

impl Transport<RoleServer> for Pipes {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let answered = match &message {
            JsonRpcMessage::Response(response) => Some(&response.id),
            JsonRpcMessage::Error(error) => error.id.as_ref(),
            _ => None,
        };
        let ticket = answered.and_then(|id| self.shared.unanswered.lock().remove(id));
        std::future::ready(self.shared.send(&message, ticket))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Reader {
    core: Arc<Core>,
    caller: Arc<Caller>,
    shared: Arc<Shared>,
    tickets: Arc<Semaphore>,
    runtime: Handle,
    messages: mpsc::Sender<ClientJsonRpcMessage>,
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
        self.runtime.block_on(Arc::clone(&self.tickets).acquire_owned()).ok()
    }

    fn reject(&self, rejection: &Rejection) {
        self.core.record_invalid(&self.caller, rejection.reason);
        let _ = self.shared.send(&rejection.to_json(), self.ticket());
    }

    fn pass_on(&self, mut message: ClientJsonRpcMessage) {
        match &mut message {
            JsonRpcMessage::Request(request) => {
                request.request.extensions_mut().insert(Arc::clone(&self.caller));
                let ticket = self.ticket().map(|ticket| (request.id.clone(), ticket));
                self.shared.unanswered.lock().extend(ticket);
            }
            JsonRpcMessage::Notification(notification) => {
                // A cancelled request gets no answer.
                if let ClientNotification::CancelledNotification(cancelled) = &notification.notification
                    && let Some(id) = &cancelled.params.request_id
                {
                    self.shared.unanswered.lock().remove(id);
                }
            }
            // The server asks nothing, and a stray answer before `initialize` would end rmcp.
            JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) => return,
        }
        let _ = self.messages.blocking_send(message);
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
