//! The socket between the gateway and the helper. A message is its length and its JSON, and may carry descriptors.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The kernel's limit for one message.
const DESCRIPTOR_SPACE: usize = rustix::cmsg_space!(ScmRights(253));
#[cfg(target_os = "linux")]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
/// Elsewhere no descriptor is sent.
#[cfg(not(target_os = "linux"))]
const CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();

pub(super) struct Channel(pub UnixStream);

impl Channel {
    pub(super) fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    pub(super) fn send(&self, message: &impl Serialize, descriptors: &[OwnedFd]) -> io::Result<()> {
        let json = serde_json::to_vec(message)?;
        let bytes = [&(json.len() as u64).to_le_bytes()[..], &json].concat();
        let descriptors: Vec<BorrowedFd> = descriptors.iter().map(AsFd::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(&descriptors)) {
            return Err(io::Error::other("there are too many roots"));
        }
        let sent =
            retry_on_intr(|| rustix::net::sendmsg(&self.0, &[IoSlice::new(&bytes)], &mut control, SendFlags::empty()))?;
        (&self.0).write_all(bytes.split_at(sent).1)
    }

    /// It reads no further than this message, so `poll` tells whether another is waiting.
    pub(super) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut length = [0; 8];
        let mut space = [MaybeUninit::uninit(); DESCRIPTOR_SPACE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let received = retry_on_intr(|| {
            rustix::net::recvmsg(
                &self.0,
                &mut [IoSliceMut::new(&mut length)],
                &mut control,
                CLOSE_ON_EXEC,
            )
        })?;
        let mut descriptors = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(passed) = message {
                descriptors.extend(passed);
            }
        }
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(rustix::io::Errno::MFILE.into());
        }
        (&self.0).read_exact(length.split_at_mut(received.bytes).1)?;
        let mut json = Vec::new();
        (&self.0).take(u64::from_le_bytes(length)).read_to_end(&mut json)?;
        Ok((serde_json::from_slice(&json)?, descriptors))
    }
}
