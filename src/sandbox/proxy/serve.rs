//! Serves one command's connections on a thread of its own, for as long as the command runs.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::Receiver;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::gate::{Gate, InUse};
use super::publish::Published;
use super::relay::Relay;
use super::stream::from_socket;
use super::tunnel;
use crate::base::failure::{At, Outcome};
use crate::base::limits::STACK_BYTES;
use crate::platform::Dir;

/// Further connections wait until one has ended.
const MAX_OPEN: usize = 512;
/// What a command sent before its end gets this long to leave.
const MAX_DRAIN_TIME: Duration = Duration::from_secs(10);

/// All that one command has of the proxy.
pub(in crate::trusted::sandbox) struct WayOut<'a> {
    gate: Gate<'a>,
    /// The command's own /proc.
    proc: Dir,
    published: Vec<Published>,
}

impl<'a> WayOut<'a> {
    /// Fails if a port cannot be published.
    pub(in crate::trusted::sandbox) fn new(gate: Gate<'a>, proc: Dir) -> Outcome<Self> {
        let ports = gate.permit.network.publish.iter().copied();
        Ok(Self {
            published: ports.map(Published::bind).collect::<Outcome<_>>()?,
            gate,
            proc,
        })
    }

    /// `run` runs the command, and fails if that was killed. When this returns, all its connections are closed.
    pub(in crate::trusted::sandbox) fn serve_during<T>(self, run: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let Self { gate, proc, published } = self;
        let (_, listener) = gate.inside.session.network()?;
        let killed = CancellationToken::new();
        std::thread::scope(|scope| {
            let (_recipient, arrivals) = listener.register(proc);
            let _ended = gate.ended.drop_guard_ref();
            let thread = std::thread::Builder::new().name("proxy".into()).stack_size(STACK_BYTES);
            let serve = || {
                if let Err(error) = serve_all(&gate, arrivals, published, &killed) {
                    tracing::error!("cannot serve a command's connections: {error}");
                }
            };
            thread.spawn_scoped(scope, serve).at("the proxy")?;
            run().inspect_err(|_| killed.cancel())
        })
    }
}

fn serve_all(
    gate: &Gate,
    mut arrivals: Receiver<TcpStream>,
    published: Vec<Published>,
    killed: &CancellationToken,
) -> io::Result<()> {
    // A command that makes no connection costs only this wait.
    let first = published.is_empty().then(|| arrivals.blocking_recv());
    if matches!(first, Some(None)) {
        return Ok(());
    }
    let serve = async {
        let mut open = FuturesUnordered::from_iter(first.flatten().map(|stream| serve_one(gate, stream)));
        let mut ports = FuturesUnordered::from_iter(published.into_iter().map(|port| port.serve(gate)));
        loop {
            tokio::select! {
                arrived = arrivals.recv(), if open.len() < MAX_OPEN => match arrived {
                    Some(stream) => open.push(serve_one(gate, stream)),
                    None => break,
                },
                Some(()) = open.next() => {}
                Some(()) = ports.next() => {}
            }
        }
        drop(ports);
        open.count().await;
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(killed.run_until_cancelled(serve));
    // A look-up that hangs is not waited for.
    runtime.shutdown_background();
    Ok(())
}

/// What went wrong is on record by the time that this returns, or concerns only the command's own end.
async fn serve_one(gate: &Gate<'_>, socket: TcpStream) {
    let in_use = InUse::default();
    let work = async {
        match Relay::new(gate, &in_use, None).serve(from_socket(socket)?).await? {
            Some(asked) => tunnel::run(gate, &in_use, *asked).await,
            None => Ok(()),
        }
    };
    let overdue = async {
        gate.ended.cancelled().await;
        sleep(MAX_DRAIN_TIME).await;
    };
    tokio::select! {
        _ = work => {}
        () = gate.until_withdrawn(&in_use) => {}
        () = overdue => for admission in in_use.take().iter().take(1) {
            let host = admission.connection().hosts();
            let message = format!("The command ended before {host} had taken all that it sent, and the rest is lost.");
            gate.refuse(admission.failed("unreachable", message));
        },
    }
}
