//! The one thing that a standing approval covers, written `KIND:VALUE`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::addresses::{AddressKind, is_loopback_name};
use crate::base::hosts::Hosts;
use crate::policy::{Action, Connection, DecisionContext, Resource};

/// With one of these, a line of plain words is a shell line in all but name.
const SHELLS: [&str; 10] = [
    "sh", "bash", "dash", "zsh", "ksh", "fish", "csh", "tcsh", "busybox", "env",
];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Scope {
    /// If `private`, at private addresses too.
    Host {
        hosts: Hosts,
        private: bool,
    },
    Publish(u16),
    Credential(String),
    /// A file's absolute path.
    Use(String),
    /// The whole network, for the program of this name.
    Network(String),
}

impl Scope {
    /// The narrowest that covers a decision. `None` for a decision that is never remembered.
    pub(crate) fn of(action: Action, resource: &Resource, context: &DecisionContext) -> Option<Self> {
        match (action, resource, &context.connection) {
            (Action::Connect, _, Some(connection)) => Some(Self::of_connection(connection)),
            (Action::Connect, Resource::Command(command), None) => {
                let program = command.program().filter(|program| !SHELLS.contains(program));
                program.map(|program| Self::Network(program.into()))
            }
            (Action::Read, Resource::Entry { .. }, _) if context.for_command => Some(Self::Use(resource.to_string())),
            _ => None,
        }
    }

    pub(crate) fn of_connection(connection: &Connection) -> Self {
        match &connection.credential {
            Some(name) => Self::Credential(name.clone()),
            None if connection.publish => Self::Publish(connection.port),
            None => Self::Host {
                hosts: connection.hosts(),
                private: connection.private,
            },
        }
    }

    /// Whether it covers all that `other` does.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Host { hosts, private },
                Self::Host {
                    hosts: others,
                    private: is_needed,
                },
            ) => hosts.includes(others) && private >= is_needed,
            _ => self == other,
        }
    }
}

/// A variable's name, or `git:HOST` in its one spelling.
pub(crate) fn credential_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    if let Some(host) = text.strip_prefix("git:") {
        let mut host: Hosts = host.parse()?;
        host.port = host.port.filter(|port| *port != crate::base::hosts::HTTPS_PORT);
        return match host.is_wildcard() {
            true => Err("git: takes one host, as in git:github.com"),
            false => Ok(format!("git:{host}")),
        };
    }
    let is_variable = text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_variable
        .then(|| text.into())
        .ok_or("a credential is named like a variable, such as NPM_TOKEN, or git:HOST")
}

impl FromStr for Scope {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const KINDS: &str = "write KIND:VALUE, where KIND is host, private-host, publish, credential, use or network";
        let (kind, value) = text.split_once(':').ok_or(KINDS)?;
        let value = value.trim();
        match kind.trim().to_ascii_lowercase().as_str() {
            _ if value.is_empty() => Err(KINDS),
            kind @ ("host" | "private-host") => {
                let hosts: Hosts = value.parse()?;
                match AddressKind::of_name(&hosts.name) {
                    AddressKind::LinkLocal => Err("no command ever reaches a link-local address"),
                    _ if is_loopback_name(&hosts.name) => Err("this machine's loopback is host.fsgate.internal:PORT"),
                    shown => Ok(Self::Host {
                        hosts,
                        private: kind != "host" || shown == AddressKind::Private,
                    }),
                }
            }
            "publish" => match value.parse() {
                Ok(port @ 1..) => Ok(Self::Publish(port)),
                _ => Err("a port is a number from 1 to 65535"),
            },
            "credential" => credential_name(value).map(Self::Credential),
            "use" => Ok(Self::Use(value.into())),
            "network" if SHELLS.contains(&value) => Err("a shell gets the whole network only one call at a time"),
            "network" if value.contains(['/', '*']) => {
                Err("name the program as a command line does, without a folder or a wildcard")
            }
            "network" => Ok(Self::Network(value.into())),
            _ => Err(KINDS),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Host { hosts, private: true } if AddressKind::of_name(&hosts.name) == AddressKind::Public => {
                write!(out, "private-host:{hosts}")
            }
            Self::Host { hosts, .. } => write!(out, "host:{hosts}"),
            Self::Publish(port) => write!(out, "publish:{port}"),
            Self::Credential(name) => write!(out, "credential:{name}"),
            Self::Use(path) => write!(out, "use:{path}"),
            Self::Network(program) => write!(out, "network:{program}"),
        }
    }
}

impl From<Scope> for String {
    fn from(scope: Scope) -> Self {
        scope.to_string()
    }
}

impl TryFrom<String> for Scope {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        // A file's name may end in a space.
        text.strip_prefix("use:")
            .map_or_else(|| text.parse(), |path| Ok(Self::Use(path.into())))
    }
}
