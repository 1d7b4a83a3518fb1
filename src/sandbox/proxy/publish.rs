//! Listens on the machine's loopback for a command that publishes ports, and carries each connection into its network.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

use super::gate::{Gate, InUse};
use super::stream::splice;
use crate::authz::Admission;
use crate::base::failure::{Code, Outcome};
use crate::policy::Connection;
use crate::sandbox::child::{Dialer, Loopback};

const MAX_OPEN: usize = 256;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

pub(in crate::trusted::sandbox) struct Published {
    /// Each is taken when it is served, so that it closes when its approval ends.
    ports: Mutex<Vec<(u16, TcpListener)>>,
    dialer: Mutex<Dialer>,
}

impl Published {
    /// `None` if there is no port.
    pub(in crate::trusted::sandbox) fn bind(ports: &[u16], loopback: &Loopback) -> Outcome<Option<Self>> {
        if ports.is_empty() {
            return Ok(None);
        }
        let bind = |&port: &u16| {
            let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
            let bound = bound.and_then(|listener| listener.set_nonblocking(true).map(|()| (port, listener)));
            bound.map_err(|error| {
                let message = format!(
                    "The command did not run, as port {port} of the user's machine cannot be published: {error}. Use \
                     another port, or stop the job that publishes it."
                );
                Code::Io.because("port_unavailable", message)
            })
        };
        Ok(Some(Self {
            ports: ports.iter().map(bind).collect::<Outcome<Vec<_>>>()?.into(),
            dialer: loopback.dialer()?.into(),
        }))
    }

    /// Returns only if no port may stay open.
    pub(super) async fn serve(&self, gate: &Gate<'_>) {
        let ports = std::mem::take(&mut *self.ports.lock());
        let serve_port = async |(port, listener)| {
            let Ok(admission) = gate.admit(Connection::published(port)) else {
                return;
            };
            let in_use = InUse::new(vec![admission.clone()]);
            tokio::select! {
                _ = self.accept_all(gate, &admission, listener) => {}
                () = gate.until_withdrawn(&in_use) => {}
            }
        };
        join_all(ports.into_iter().map(|port| serve_port(port))).await;
    }

    async fn accept_all(&self, gate: &Gate<'_>, admission: &Admission, listener: TcpListener) -> io::Result<()> {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let carry = async |visitor: tokio::net::TcpStream| {
            let inside = self.dialer.lock().dial(admission.connection().port)?;
            inside.set_nonblocking(true)?;
            inside.set_nodelay(true)?;
            visitor.set_nodelay(true)?;
            let inside = tokio::net::TcpStream::from_std(inside)?;
            splice(Box::new(inside), gate.count(admission, Box::new(visitor))).await
        };
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                accepted = listener.accept(), if open.len() < MAX_OPEN => match accepted {
                    Ok((visitor, _)) => open.push(carry(visitor)),
                    Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
                },
                Some(_) = open.next() => {}
            }
        }
    }
}
