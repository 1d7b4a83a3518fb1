//! Carries a CONNECT. Hosts share addresses, so what the command sends first must name the host that was decided.

use std::io::{self, Cursor};

use rustls::server::{Accepted, Acceptor};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_rustls::server::StartHandshake;

use super::gate::{Gate, InUse, Route};
use super::relay::{Destination, Relay, Tunnel};
use super::stream::{Stream, splice, upgraded};
use crate::base::failure::Code;
use crate::base::hosts::{HTTPS_PORT, Hosts, host_name};

const TLS_HANDSHAKE: u8 = 0x16;
const MAX_HELLO_BYTES: usize = 64 << 10;

pub(super) async fn run(
    gate: &Gate<'_>,
    in_use: &InUse,
    Tunnel {
        client,
        route,
        mut upstream,
    }: Tunnel,
) -> io::Result<()> {
    let mut client = BufReader::new(upgraded(client).await?);
    let has_credentials = !gate.logins.for_host(&route.host).is_empty();
    let is_web = has_credentials || route.is_plain || route.host.port == Some(HTTPS_PORT);
    let first_byte = tokio::select! {
        biased;
        sent = client.fill_buf() => sent?.first().copied(),
        // In some protocols the server speaks first.
        () = upstream.has_spoken(), if !is_web => None,
    };
    let is_tls = first_byte == Some(TLS_HANDSHAKE) && !route.is_plain;
    let client: Stream = if is_tls {
        let mut hello = Vec::new();
        let accepted = read_hello(&mut client, &mut hello).await;
        let Some(accepted) = accepted.filter(|accepted| names(accepted, &route.host)) else {
            upstream.refused();
            let message = format!(
                "A connection to {} was closed, as its TLS did not name that host.",
                route.host
            );
            gate.refuse(
                route
                    .admission
                    .denied(Code::PolicyDenied.because("wrong_name", message)),
            );
            return Ok(());
        };
        if !has_credentials {
            let mut upstream = upstream.into_stream();
            upstream.write_all(&hello).await?;
            return splice(Box::new(client), upstream, &gate.ended).await;
        }
        open_tls(gate, &route, accepted, Box::new(client)).await?
    } else if is_web {
        Box::new(client)
    } else {
        return splice(Box::new(client), upstream.into_stream(), &gate.ended).await;
    };
    let destination = Destination::new(route, is_tls, Some(upstream));
    Relay::new(gate, in_use, Some(destination))
        .serve(client)
        .await
        .map(drop)
}

/// Answers the command's TLS in place of the host.
async fn open_tls(gate: &Gate<'_>, route: &Route, accepted: Accepted, client: Stream) -> io::Result<Stream> {
    let config = gate
        .proxy
        .authority()?
        .config_for(&route.host.name)
        .map_err(io::Error::other)?;
    let opened = StartHandshake::from_parts(accepted, client).into_stream(config).await;
    Ok(Box::new(opened.inspect_err(|error| {
        let message = format!(
            "A program gave up its TLS to {} ({error}). With 'credentials' it must speak HTTP/1.1, and trust the \
             certificates in $SSL_CERT_FILE.",
            route.host
        );
        gate.refuse(route.admission.failed("unreachable", message));
    })?))
}

/// All that is read goes into `bytes`. `None` unless they begin with a ClientHello.
async fn read_hello(client: &mut (impl AsyncReadExt + Unpin), bytes: &mut Vec<u8>) -> Option<Accepted> {
    let mut acceptor = Acceptor::default();
    let mut piece = [0; 4096];
    while bytes.len() < MAX_HELLO_BYTES {
        let length = client.read(&mut piece).await.ok().filter(|length| *length > 0)?;
        let mut unread = Cursor::new(piece.get(..length)?);
        bytes.extend(*unread.get_ref());
        while unread.position() < length as u64 {
            acceptor.read_tls(&mut unread).ok()?;
        }
        if let Some(accepted) = acceptor.accept().ok()? {
            return Some(accepted);
        }
    }
    None
}

/// TLS has no way to name an address.
fn names(accepted: &Accepted, host: &Hosts) -> bool {
    match accepted.client_hello().server_name() {
        Some(name) => host_name(name).is_ok_and(|name| name == host.name),
        None => host.name.parse::<std::net::IpAddr>().is_ok(),
    }
}
