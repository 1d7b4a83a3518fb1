//! The part of `context` that a `connect` has if it is to one host, and not to the whole network.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::addresses::AddressKind;
use crate::base::hosts::{HOST_LOOPBACK, HTTPS_PORT, Hosts};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Connection {
    /// Before a command runs, it may begin with `*.`.
    pub host: String,
    pub port: u16,
    pub private: bool,
    /// It comes in from the machine's loopback.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub publish: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential: Option<String>,
    /// A request with a credential has this and `url_path`. Before its command runs, neither is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url_path: Option<String>,
}

impl Connection {
    pub(super) const ATTRIBUTES: [&str; 7] = ["host", "port", "private", "publish", "credential", "method", "url_path"];

    /// `private` is what the name itself shows. Hosts without a port are decided as HTTPS.
    pub(crate) fn to(hosts: &Hosts) -> Self {
        Self {
            host: hosts.name.clone(),
            port: hosts.port.unwrap_or(HTTPS_PORT),
            private: AddressKind::of_name(&hosts.name) != AddressKind::Public,
            publish: false,
            credential: None,
            method: None,
            url_path: None,
        }
    }

    pub(crate) fn published(port: u16) -> Self {
        Self {
            publish: true,
            ..Self::to(&Hosts::one(HOST_LOOPBACK, port))
        }
    }

    pub(crate) fn hosts(&self) -> Hosts {
        Hosts::one(&self.host, self.port)
    }

    /// The widest hosts that [`Self::to`] turns into this one's.
    pub(crate) fn as_asked(&self) -> Hosts {
        Hosts {
            name: self.host.clone(),
            port: Some(self.port).filter(|port| *port != HTTPS_PORT),
        }
    }

    /// Whether it asks for a credential, and the requests that will carry that are yet to come.
    pub(crate) fn precedes_requests(&self) -> bool {
        self.credential.is_some() && self.method.is_none()
    }
}

impl fmt::Display for Connection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.publish {
            return write!(out, "the published port {}", self.port);
        }
        write!(out, "{}", self.hosts())?;
        if self.private {
            write!(out, " (private)")?;
        }
        if let Some(credential) = &self.credential {
            write!(out, " with the credential {credential}")?;
        }
        match (&self.method, &self.url_path) {
            (Some(method), Some(path)) => write!(out, ": {method} {path}"),
            _ => Ok(()),
        }
    }
}
