//! A question that a person puts to a policy, and the explanation of each decision that answers it.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::parsed::ParsedRule;
use super::{Action, Connection, DecisionCache, DecisionContext, Entry, Kind, Policy, Resource, Verdict};
use crate::base::caller::Caller;
use crate::base::hosts::Hosts;

pub(crate) struct Question {
    pub action: Action,
    /// A path, a command line or a tool's name, as an agent would give it.
    pub subject: String,
    /// The working folder of a command.
    pub folder: Option<String>,
    /// The kind to assume for a path that does not exist.
    pub kind: Kind,
    pub context: DecisionContext,
    /// The value to assume for `resource.secret`. Without it a file is judged by its content, or by its name if it is
    /// not there.
    pub secret: Option<bool>,
    /// The value of `resource.inert`. A question names no new contents, so there is nothing to judge it by.
    pub inert: bool,
}

impl Question {
    pub(crate) fn new(action: Action, subject: &str) -> Self {
        Self {
            action,
            subject: subject.into(),
            folder: None,
            context: DecisionContext::USUAL,
            secret: None,
            inert: false,
            kind: if subject.ends_with('/') || subject == "." {
                Kind::Directory
            } else {
                Kind::File
            },
        }
    }

    /// Fails if it sets a value that no real request of its kind has, since the answer would then mislead.
    pub(crate) fn require_possible(&self) -> Result<(), &'static str> {
        if self.context.for_command && self.action != Action::Read {
            return Err("only a read is ever for a command");
        }
        if self.context.connection.is_some() && self.action != Action::Connect {
            return Err("only a connect ever has a host or a published port");
        }
        if self.secret == Some(true) && !(self.action.may_be_on_secret() && self.kind == Kind::File) {
            return Err("only a file that exists is ever secret");
        }
        if self.inert && !(self.action.is_change() && self.kind == Kind::File) {
            return Err("only a change to a file is ever inert");
        }
        Ok(())
    }
}

/// The one connection that a question is about, as flags and cases describe it.
#[derive(Default, clap::Args)]
pub(crate) struct ConnectionParts {
    /// For connect: decide this host, and not the whole network
    #[arg(long, value_name = "NAME[:PORT]")]
    pub host: Option<String>,
    /// Assume that the host has a private address
    #[arg(long)]
    pub private: bool,
    /// For connect: decide the publishing of this port
    #[arg(long, value_name = "PORT")]
    pub publish: Option<u16>,
    /// Decide the use of this credential at the host
    #[arg(long = "with-credential", id = "with_credential", value_name = "NAME")]
    pub credential: Option<String>,
    /// Decide one request with it [default with --url-path: GET]
    #[arg(long, value_name = "METHOD")]
    pub method: Option<String>,
    /// The path of that request [default with --method: /]
    #[arg(long, value_name = "PATH")]
    pub url_path: Option<String>,
}

impl ConnectionParts {
    pub(crate) fn connection(&self) -> Result<Option<Connection>, &'static str> {
        let is_request = self.method.is_some() || self.url_path.is_some();
        if is_request && self.credential.is_none() {
            return Err("only a request with a credential has a method and a URL path");
        }
        let hosts: Hosts = match (&self.host, self.publish) {
            (Some(_), Some(_)) => return Err("a published port has no host"),
            (None, _) if self.private || self.credential.is_some() => {
                return Err("a private address or a credential needs a host to be named");
            }
            (None, port) => return Ok(port.map(Connection::published)),
            (Some(host), None) => host.parse()?,
        };
        let plain = Connection::to(&hosts);
        Ok(Some(Connection {
            private: plain.private || self.private,
            credential: self.credential.clone(),
            method: is_request.then(|| self.method.as_deref().unwrap_or("GET").to_ascii_uppercase()),
            url_path: is_request.then(|| self.url_path.as_deref().unwrap_or("/").into()),
            ..plain
        }))
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Transport {
    Stdio,
    Http,
    Sse,
}

/// Returns `caller` with this transport and address. An address without a transport means HTTP.
pub(crate) fn with_transport(
    caller: Caller,
    transport: Option<Transport>,
    ip: Option<IpAddr>,
) -> Result<Caller, &'static str> {
    let transport = match (transport, ip) {
        (Some(Transport::Stdio), Some(_)) => {
            return Err("a call on stdio has no address. Leave out the ip or the transport");
        }
        (Some(Transport::Stdio) | None, None) => "stdio",
        (Some(Transport::Http) | None, _) => "http",
        (Some(Transport::Sse), _) => "sse",
    };
    Ok(Caller {
        transport,
        peer: ip,
        ..caller
    })
}

/// The explanation of one decision: the request, the verdict, and the rules that determined it.
#[derive(Serialize)]
pub(crate) struct Explanation {
    pub action: Action,
    pub resource: Resource,
    pub attributes: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection: Option<Arc<Connection>>,
    pub verdict: Verdict,
    pub rules: Vec<Citation>,
}

/// A rule, and where it is written.
#[derive(Serialize)]
pub(crate) struct Citation {
    pub id: String,
    pub effect: String,
    pub reason: Option<String>,
    pub file: String,
    pub line: usize,
}

/// A rule with the lines of its text.
#[derive(Serialize)]
pub(crate) struct ListedRule {
    #[serde(flatten)]
    citation: Citation,
    text: Vec<String>,
}

impl Citation {
    fn of(rule: &ParsedRule) -> Self {
        Self {
            id: rule.label.id.clone(),
            effect: rule.cedar.effect().to_string(),
            reason: rule.label.reason.clone(),
            file: rule.source.name.clone(),
            line: rule.line(),
        }
    }
}

impl Policy {
    /// The operator's own come first, each file's in its order.
    pub(crate) fn listed_rules(&self) -> Vec<ListedRule> {
        let mut rules = Vec::from_iter(&self.rules);
        rules.sort_by_key(|rule| (rule.source.is_builtin(), &rule.source.name, rule.span.start));
        let listed = |rule: &ParsedRule| ListedRule {
            citation: Citation::of(rule),
            text: rule.text().lines().map(Into::into).collect(),
        };
        rules.into_iter().map(listed).collect()
    }

    pub(crate) fn explain(&self, cache: &DecisionCache, action: Action, resource: Resource) -> Explanation {
        let ruling = self.decide(cache, action, &resource);
        let rules = ruling
            .rules
            .iter()
            .filter_map(|label| self.cited_rule(label))
            .map(Citation::of);
        Explanation {
            action,
            attributes: attributes(&resource, ruling.by_content),
            connection: ruling.context.connection.clone(),
            resource,
            verdict: ruling.verdict,
            rules: rules.collect(),
        }
    }
}

/// `secret` and `inert` are among them only if a verdict depended on them.
fn attributes(resource: &Resource, by_content: bool) -> Map<String, Value> {
    match resource {
        Resource::Tool { .. } => Map::new(),
        Resource::Entry {
            root,
            path,
            kind,
            secret,
            inert,
        } => Entry::in_root(root, path, *kind)
            .attributes()
            .map(|(name, value)| (name.into(), value.into()))
            .chain(by_content.then(|| ("secret".into(), (*secret).into())))
            .chain(inert.map(|inert| ("inert".into(), inert.into())))
            .collect(),
        Resource::Command(command) => serde_json::to_value(command)
            .and_then(serde_json::from_value)
            .unwrap_or_default(),
    }
}
