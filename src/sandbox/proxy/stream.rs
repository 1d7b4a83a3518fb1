//! A connection, whatever it is wrapped in.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional_with_sizes};

const BUFFER_BYTES: usize = 256 << 10;

pub(super) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub(super) type Stream = Box<dyn Duplex>;

/// Passes bytes both ways until both have ended.
pub(super) async fn splice(mut one: Stream, mut other: Stream) -> io::Result<()> {
    let copied = copy_bidirectional_with_sizes(&mut one, &mut other, BUFFER_BYTES, BUFFER_BYTES);
    copied.await.map(drop)
}
