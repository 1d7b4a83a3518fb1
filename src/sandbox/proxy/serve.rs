//! Serves one command's connections on a thread of its own, for as long as the command runs.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::Receiver;

use super::gate::{Gate, InUse};
use super::listener::Listener;
use super::publish::Published;
use super::relay::Relay;
use super::tunnel;
use crate::platform::Dir;

/// Further connections wait until one has ended.
const MAX_OPEN: usize = 512;
/// What a command sent just before its end gets this long to leave.
const LINGER: Duration = Duration::from_millis(100);
/// As much as a policy's deepest rule needs.
const STACK_BYTES: usize = 8 << 20;

/// All that one command has of the proxy.
pub(in crate::trusted::sandbox) struct WayOut<'a> {
    pub gate: Gate<'a>,
    pub listener: &'a Listener,
    /// The command's own /proc.
    pub proc: Dir,
    pub published: Option<Published>,
}

impl WayOut<'_> {
    /// `run` runs the command. When this returns, all its connections are closed.
    pub(in crate::trusted::sandbox) fn serve_during<T>(self, run: impl FnOnce() -> T) -> io::Result<T> {
        std::thread::scope(|scope| {
            let (_recipient, arrivals) = self.listener.register(self.proc);
            let thread = std::thread::Builder::new().name("proxy".into()).stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, || {
                if let Err(error) = serve_all(&self.gate, arrivals, self.published) {
                    tracing::error!("cannot serve a command's connections: {error}");
                }
            })?;
            Ok(run())
        })
    }
}

fn serve_all(gate: &Gate, mut arrivals: Receiver<TcpStream>, published: Option<Published>) -> io::Result<()> {
    // A command that makes no connection costs only this wait.
    let first = published.is_none().then(|| arrivals.blocking_recv());
    if matches!(first, Some(None)) {
        return Ok(());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let mut open = FuturesUnordered::from_iter(first.flatten().map(|stream| serve_one(gate, stream)));
        let publishing = async {
            join_all(published.iter().map(|published| published.serve(gate))).await;
            std::future::pending().await
        };
        tokio::pin!(publishing);
        loop {
            let has_room = open.len() < MAX_OPEN;
            tokio::select! {
                arrived = arrivals.recv(), if has_room => match arrived {
                    Some(stream) => open.push(serve_one(gate, stream)),
                    None => break,
                },
                () = tokio::time::sleep(LINGER), if !has_room => if arrivals.is_closed() { break },
                Some(()) = open.next() => {}
                () = &mut publishing => {}
            }
        }
        let _ = tokio::time::timeout(LINGER, open.count()).await;
    });
    // A look-up that hangs is not waited for.
    runtime.shutdown_background();
    Ok(())
}

/// What went wrong is on record by the time that this returns, or concerns only the command's own end.
async fn serve_one(gate: &Gate<'_>, stream: TcpStream) {
    let in_use = InUse::default();
    let work = async {
        stream.set_nonblocking(true)?;
        stream.set_nodelay(true)?;
        let client = Box::new(tokio::net::TcpStream::from_std(stream)?);
        match Relay::new(gate, &in_use, None).serve(client).await {
            Some(asked) => tunnel::run(gate, &in_use, asked).await,
            None => Ok(()),
        }
    };
    tokio::select! {
        _ = work => {}
        () = gate.until_withdrawn(&in_use) => {}
    }
}
