//! Asks the kernel which process holds a TCP socket. It reads only /proc.

use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::path::Path;

use crate::platform::Dir;
use crate::trusted::host;

pub(super) struct Socket {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub inode: u64,
}

/// The sockets in the network namespace of `process`, in the table `tcp` or `tcp6`. Those that listen come first.
fn table(proc: &Dir, process: &str, name: &str) -> io::Result<impl Iterator<Item = Socket> + use<>> {
    let file = proc.open(format!("{process}/net/{name}"))?;
    let socket = |line: String| {
        let mut fields = line.split_whitespace();
        Some(Socket {
            local: address(fields.nth(1)?)?,
            remote: address(fields.next()?)?,
            inode: fields.nth(6)?.parse().ok()?,
        })
    };
    Ok(BufReader::new(file).lines().map_while(Result::ok).filter_map(socket))
}

/// The kernel prints each 32 bits of an address as a number in its own byte order.
fn address(field: &str) -> Option<SocketAddr> {
    let (digits, port) = field.split_once(':')?;
    let stored = hex::decode(digits).ok()?;
    let words = stored.as_chunks::<4>().0.iter();
    let bytes = Vec::from_iter(words.flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes()));
    let v4 = <[u8; 4]>::try_from(bytes.as_slice()).map(IpAddr::from);
    let address = v4
        .or_else(|_| <[u8; 16]>::try_from(bytes.as_slice()).map(IpAddr::from))
        .ok()?;
    Some(SocketAddr::new(
        address.to_canonical(),
        u16::from_str_radix(port, 16).ok()?,
    ))
}

/// The open socket from `local` to `remote`, in the network of the sandbox whose /proc this is.
pub(super) fn find(proc: &Dir, local: SocketAddr, remote: SocketAddr) -> Option<u64> {
    let mut sockets = ["tcp", "tcp6"]
        .into_iter()
        .flat_map(|name| table(proc, "1", name))
        .flatten();
    let found = sockets.find(|socket| socket.local == local && socket.remote == remote && socket.inode != 0);
    found.map(|socket| socket.inode)
}

/// The ids of the processes in `proc`, the latest first.
pub(super) fn processes(proc: &Dir) -> Vec<u32> {
    let entries = proc.entries().into_iter().flatten().flatten();
    let mut ids = Vec::from_iter(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()));
    ids.reverse();
    ids
}

pub(super) fn holds(proc: &Dir, process: u32, inode: u64) -> bool {
    let wanted = format!("socket:[{inode}]");
    let Ok(descriptors) = proc.open_dir(format!("{process}/fd")) else {
        return false;
    };
    let mut entries = descriptors.entries().into_iter().flatten().flatten();
    entries.any(|entry| {
        let target = descriptors.read_link_contents(entry.file_name());
        target.is_ok_and(|target| target == Path::new(&wanted))
    })
}

/// Whether this process or another fsgate of this user listens there. That would be a way to the gateway itself, or to
/// another agent's published port.
pub(super) fn is_fsgates_own(address: SocketAddr) -> io::Result<bool> {
    // Only an address of this machine can be bound.
    if !address.ip().is_loopback() && UdpSocket::bind((address.ip(), 0)).is_err() {
        return Ok(false);
    }
    let proc = host::folder("/proc".as_ref())?;
    let listens = |socket: &Socket| socket.remote.port() == 0;
    let v6 = table(&proc, "self", "tcp6").into_iter().flatten().take_while(listens);
    let listeners = table(&proc, "self", "tcp")?.take_while(listens).chain(v6);
    let inodes = Vec::from_iter(
        listeners
            .filter(|socket| socket.local.port() == address.port())
            .map(|socket| socket.inode),
    );
    let is_fsgate = |process: u32| {
        process == std::process::id()
            || proc
                .read(format!("{process}/comm"))
                .is_ok_and(|name| name.starts_with(b"fsgate"))
    };
    let holds_one = |process| is_fsgate(process) && inodes.iter().any(|inode| holds(&proc, process, *inode));
    Ok(!inodes.is_empty() && processes(&proc).into_iter().any(holds_one))
}
