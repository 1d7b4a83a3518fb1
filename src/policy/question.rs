//! A question that a person puts to a policy, and the grounds of its answer.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::load::Written;
use super::resource::entry;
use super::{Action, DecisionCache, Entry, Kind, Policy, Resource, Rule, Verdict};
use crate::base::caller::Caller;

pub(crate) struct Question {
    pub action: Action,
    /// A path, a command line or a tool's name, as an agent would give it.
    pub subject: String,
    /// Where a command starts.
    pub folder: Option<String>,
    /// What a path is taken to be if nothing is there.
    pub kind: Kind,
}

impl Question {
    pub(crate) fn new(action: Action, subject: &str) -> Self {
        let kind = if subject.ends_with('/') || subject == "." {
            Kind::Directory
        } else {
            Kind::File
        };
        Self {
            action,
            subject: subject.into(),
            folder: None,
            kind,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Transport {
    Stdio,
    Http,
    Sse,
}

/// `caller` on another way in. An address alone means HTTP.
pub(crate) fn arriving(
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

/// One request to Cedar, and what came of it.
#[derive(Serialize)]
pub(crate) struct Ground {
    pub action: Action,
    pub resource: Resource,
    pub attributes: Map<String, Value>,
    pub verdict: Verdict,
    pub rules: Vec<Citation>,
}

#[derive(Serialize)]
pub(crate) struct Citation {
    pub id: String,
    pub effect: String,
    pub reason: Option<String>,
    pub file: String,
    pub line: usize,
}

impl Policy {
    pub(crate) fn ground(&self, cache: &DecisionCache, action: Action, resource: Resource) -> Ground {
        let ruling = self.decide(cache, action, &resource);
        let cite = |written: &Written| Citation {
            id: written.rule.id.clone(),
            effect: written.cedar.effect().to_string(),
            reason: written.rule.reason.clone(),
            file: written.source.name.clone(),
            line: written.line(),
        };
        let rules = ruling
            .rules
            .iter()
            .filter_map(|rule| self.as_written(rule))
            .map(cite)
            .collect();
        Ground {
            action,
            attributes: attributes(&resource),
            resource,
            verdict: ruling.verdict,
            rules,
        }
    }

    pub(super) fn as_written(&self, rule: &Arc<Rule>) -> Option<&Written> {
        self.written.iter().find(|written| Arc::ptr_eq(&written.rule, rule))
    }
}

fn attributes(resource: &Resource) -> Map<String, Value> {
    match resource {
        Resource::Tool { .. } => Map::new(),
        Resource::Entry { root, path, kind } => {
            let entry = entry(root, path, *kind);
            Entry::ATTRIBUTES
                .into_iter()
                .zip(entry.values())
                .map(|(name, value)| (name.into(), value.into()))
                .collect()
        }
        Resource::Command(command) => serde_json::to_value(command)
            .and_then(serde_json::from_value)
            .unwrap_or_default(),
    }
}
