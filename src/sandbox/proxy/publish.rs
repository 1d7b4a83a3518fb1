//! Listens on the machine's loopback for a command that publishes ports, and carries each connection into its network.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::connected::Connected;
use super::gate::{Gate, InUse};
use super::stream::splice;
use crate::authz::Admission;
use crate::base::failure::{Code, Outcome};
use crate::policy::Connection;

const MAX_OPEN: usize = 256;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

pub(super) struct Published {
    port: u16,
    listener: TcpListener,
}

impl Published {
    pub(super) fn bind(port: u16) -> Outcome<Self> {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let bound = bound.and_then(|listener| listener.set_nonblocking(true).map(|()| Self { port, listener }));
        bound.map_err(|error| {
            let next_step = match error.kind() {
                ErrorKind::PermissionDenied => "Use a port from 1024 up",
                _ => "Use another port, or stop the job that publishes this one",
            };
            let message = format!(
                "The command did not run, as port {port} of the user's machine cannot be published: {error}. {next_step}."
            );
            Code::Io.because("port_unavailable", message)
        })
    }

    /// Returns only if the port may not stay open.
    pub(super) async fn serve(self, gate: &Gate<'_>) {
        let Ok(admission) = gate.admit(Connection::published(self.port)) else {
            return;
        };
        let in_use = InUse::new(vec![admission.clone()]);
        tokio::select! {
            _ = self.accept_all(gate, &admission) => {}
            () = gate.until_withdrawn(&in_use) => {}
        }
    }

    async fn accept_all(self, gate: &Gate<'_>, admission: &Admission) -> io::Result<()> {
        let port = self.port;
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let carry = async |visitor: tokio::net::TcpStream| {
            let server = gate.inside.connect("localhost", port).inspect_err(|_| {
                let message =
                    format!("The user came to the published port {port} when nothing of yours listened there.");
                gate.refuse(admission.failed("unreachable", message));
            })?;
            visitor.set_nodelay(true)?;
            let visitor = Connected::new(Box::new(visitor), gate.permit.traffic(), admission.traffic());
            splice(server, visitor.into_stream(), &gate.ended).await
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
