//! A connection, whatever it is wrapped in, and the passing of bytes between two.

use std::io;

use futures_util::future::try_join;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf, copy_buf, split};
use tokio_util::sync::CancellationToken;

const BUFFER_BYTES: usize = 256 << 10;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub(super) type Stream = Box<dyn Duplex>;

pub(super) fn from_socket(socket: std::net::TcpStream) -> io::Result<Stream> {
    socket.set_nonblocking(true)?;
    socket.set_nodelay(true)?;
    Ok(Box::new(tokio::net::TcpStream::from_std(socket)?))
}

/// The connection once HTTP has handed it over.
pub(super) async fn upgraded(upgrade: OnUpgrade) -> io::Result<Stream> {
    Ok(Box::new(TokioIo::new(upgrade.await.map_err(io::Error::other)?)))
}

/// Passes bytes both ways until both have ended, or until the command has `ended` and all that it sent has left.
pub(super) async fn splice(command: Stream, far: Stream, ended: &CancellationToken) -> io::Result<()> {
    let (from_command, to_command) = split(command);
    let (from_far, to_far) = split(far);
    let has_sent = CancellationToken::new();
    let send = async { pass(from_command, to_far).await.map(|()| has_sent.cancel()) };
    tokio::select! {
        both = try_join(send, pass(from_far, to_command)) => both.map(drop),
        _ = async { tokio::join!(has_sent.cancelled(), ended.cancelled()) } => Ok(()),
    }
}

async fn pass(from: ReadHalf<Stream>, mut to: WriteHalf<Stream>) -> io::Result<()> {
    copy_buf(&mut BufReader::with_capacity(BUFFER_BYTES, from), &mut to).await?;
    to.shutdown().await
}
