//! Accepts the connections to the proxy on an agent's loopback, and hands each to the command that opened it.
//!
//! An agent's commands share that loopback, so no address or password could tell them apart: one could pass it to
//! another. Each has its own processes, though, and the kernel knows which of those holds the other end.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::sockets;
use crate::platform::Dir;

/// A command's connections that wait for their turn. Further ones are closed.
const MAX_WAITING: usize = 512;
/// The kernel may skip a socket if its table changes while it is read.
const MAX_LOOKS: usize = 4;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

pub(in crate::trusted::sandbox) struct Listener(Arc<Mutex<Vec<Weak<Recipient>>>>);

/// A running command. Once this is dropped, it gets no more connections.
pub(super) struct Recipient {
    /// Its own /proc, which shows only its processes.
    proc: Dir,
    connections: mpsc::Sender<TcpStream>,
}

impl Listener {
    /// Its thread ends when `socket` is shut down.
    pub(in crate::trusted::sandbox) fn start(socket: TcpListener) -> io::Result<Self> {
        let recipients = Arc::<Mutex<Vec<Weak<Recipient>>>>::default();
        let known = Arc::clone(&recipients);
        std::thread::Builder::new()
            .name("proxy-listener".into())
            .spawn(move || {
                for accepted in socket.incoming() {
                    match accepted {
                        Ok(stream) => {
                            let running = Vec::from_iter(known.lock().iter().filter_map(Weak::upgrade));
                            if let Some(opener) = (0..MAX_LOOKS).find_map(|_| opener_of(&stream, &running)) {
                                let _ = opener.connections.try_send(stream);
                            }
                        }
                        Err(error) if error.kind() == ErrorKind::InvalidInput => return,
                        Err(_) => std::thread::sleep(PAUSE_AFTER_ERROR),
                    }
                }
            })?;
        Ok(Self(recipients))
    }

    pub(super) fn register(&self, proc: Dir) -> (Arc<Recipient>, mpsc::Receiver<TcpStream>) {
        let (connections, arrivals) = mpsc::channel(MAX_WAITING);
        let recipient = Arc::new(Recipient { proc, connections });
        let mut all = self.0.lock();
        all.retain(|other| other.strong_count() > 0);
        all.insert(0, Arc::downgrade(&recipient));
        (recipient, arrivals)
    }
}

fn opener_of<'r>(stream: &TcpStream, running: &'r [Arc<Recipient>]) -> Option<&'r Arc<Recipient>> {
    let theirs = stream.peer_addr().ok()?;
    let ours = stream.local_addr().ok()?;
    let inode = running.iter().find_map(|any| sockets::find(&any.proc, theirs, ours))?;
    running.iter().find(|command| {
        let mut processes = sockets::processes(&command.proc).into_iter();
        processes.any(|process| sockets::holds(&command.proc, process, inode))
    })
}
