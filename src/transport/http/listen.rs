//! The program's own HTTP server: the socket, TLS, and the time limit on slow clients.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{HeaderValue, header};
use futures_util::TryFutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::tls::{Tls, TlsFiles};
use crate::base::failure::Error;
use crate::gateway::Gateway;
use crate::platform;

const DEFAULT_PORT: u16 = 8000;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long the last bytes get to leave once the gateway has closed.
const LAST_WRITES: Duration = Duration::from_secs(2);

/// What the routes may want to know of the connection under a request.
#[derive(Clone, Copy)]
pub(super) struct SocketInfo {
    pub local: IpAddr,
    pub is_tls: bool,
}

pub(crate) struct Listener {
    socket: TcpListener,
    tls: Option<Arc<Tls>>,
    /// Scheme, address and port.
    pub url: String,
}

impl Listener {
    pub(crate) async fn bind(address: IpAddr, port: Option<u16>, tls: Option<&TlsFiles>) -> Result<Self, Error> {
        let tls = tls.map(Tls::load).transpose()?;
        let wanted = SocketAddr::new(address, port.unwrap_or(DEFAULT_PORT));
        let bound = match TcpListener::bind(wanted).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse && port.is_none() => {
                tracing::warn!("port {DEFAULT_PORT} is taken, so a free one is used. Name one with --port.");
                TcpListener::bind((address, 0)).await
            }
            bound => bound,
        };
        let (local, socket) = bound
            .and_then(|socket| Ok((socket.local_addr()?, socket)))
            .map_err(|error| {
                Error::new(format!(
                    "cannot listen on {wanted}: {error}. Choose another --port or --host."
                ))
            })?;
        Ok(Self {
            url: format!("http{}://{local}", if tls.is_some() { "s" } else { "" }),
            socket,
            tls,
        })
    }

    /// Serves until `stop`, then lets the calls under way finish and closes the gateway.
    pub(crate) async fn serve(self, gateway: &Gateway, router: Router, stop: CancellationToken) -> Result<(), Error> {
        let Self { socket, tls, .. } = self;
        if let Some(tls) = &tls {
            tls.follow_files(gateway.0.boundary())?;
        }
        let limits = &gateway.0.limits;
        let slots = Arc::new(Semaphore::new(limits.connections));
        let server = Arc::new(Server {
            router,
            tls,
            client_time: limits.client_time,
            slots: Arc::clone(&slots),
            reserve: limits.connections / 4,
            stop: stop.clone(),
        });
        let accept = async {
            while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
                match socket.accept().await {
                    Ok((stream, peer)) => {
                        let server = Arc::clone(&server);
                        tokio::spawn(async move { (server.serve_connection(stream, peer).await, slot) });
                    }
                    // Out of descriptors, most likely. Trying again at once would spin.
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        tokio::time::sleep(Duration::from_millis(250)).await;
                    }
                }
            }
        };
        stop.run_until_cancelled(accept).await;
        drop(socket);
        tracing::info!("stopping: finishing the calls under way");
        let closed = gateway.close().await;
        let _ = timeout(LAST_WRITES, slots.acquire_many(limits.connections as u32)).await;
        closed
    }
}

struct Server {
    router: Router,
    tls: Option<Arc<Tls>>,
    client_time: Duration,
    slots: Arc<Semaphore>,
    /// With no more free slots than this, connections are not kept alive, so that new clients get a turn.
    reserve: usize,
    stop: CancellationToken,
}

impl Server {
    async fn serve_connection(&self, stream: TcpStream, peer: SocketAddr) -> io::Result<()> {
        stream.set_nodelay(true)?;
        platform::limit_stalled_writes(&stream, self.client_time)?;
        let connection = SocketInfo {
            local: stream.local_addr()?.ip().to_canonical(),
            is_tls: self.tls.is_some(),
        };
        match &self.tls {
            Some(tls) => {
                self.serve_http(
                    timeout(self.client_time, tls.acceptor().accept(stream)).await??,
                    peer,
                    connection,
                )
                .await
            }
            None => self.serve_http(stream, peer, connection).await,
        }
        Ok(())
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr, connection: SocketInfo) {
        let service = hyper::service::service_fn(|mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(connection);
            self.router.clone().oneshot(request).map_ok(|mut response| {
                if self.slots.available_permits() <= self.reserve {
                    response
                        .headers_mut()
                        .insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(self.client_time)
            .max_header_size(MAX_HEADER_BYTES);
        let mut exchange = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
        if self.stop.run_until_cancelled(exchange.as_mut()).await.is_none() {
            exchange.as_mut().graceful_shutdown();
            let _ = exchange.await;
        }
    }
}
