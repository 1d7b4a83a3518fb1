//! Connects to servers on the agent's own loopback: for a visitor of a published port, and for a program that sends even
//! `localhost` to the proxy. The command could reach them itself, so nothing here is decided.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::stream::{Stream, from_socket};
use crate::base::addresses::is_loopback_name;
use crate::sandbox::child::Dialer;
use crate::sandbox::session::Session;

pub(super) struct Inside {
    pub session: Arc<Session>,
    /// Started when it is first needed.
    dialer: Mutex<Option<Dialer>>,
}

/// In a sandbox, the machine's own name leads to the agent's loopback too.
pub(super) fn is_inside(name: &str) -> bool {
    static MACHINE: LazyLock<Option<String>> = LazyLock::new(|| whoami::hostname().ok());
    is_loopback_name(name) || MACHINE.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

impl Inside {
    pub(super) fn new(session: Arc<Session>) -> Self {
        Self {
            session,
            dialer: Mutex::default(),
        }
    }

    pub(super) fn connect(&self, name: &str, port: u16) -> io::Result<Stream> {
        let mut slot = self.dialer.lock();
        let dialer = match &mut *slot {
            Some(dialer) => dialer,
            None => slot.insert(self.session.network()?.0.dialer()?),
        };
        let mut dial = |address: IpAddr| dialer.dial((address, port).into());
        let dialed = match name.parse() {
            Ok(address) => dial(address),
            Err(_) => dial(Ipv4Addr::LOCALHOST.into()).or_else(|_| dial(Ipv6Addr::LOCALHOST.into())),
        };
        from_socket(dialed?)
    }
}
