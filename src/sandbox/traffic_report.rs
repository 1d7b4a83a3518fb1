//! Tells an agent what its command did on the network, and how to ask for what it was refused.

use serde_json::{Map, Value};

use super::job::Job;
use super::proxy::Proxy;
use crate::audit::Traffic;
use crate::base::hosts::Hosts;
use crate::policy::Connection;

/// Of each list in a result. The record has more.
const MAX_HOSTS: usize = 50;
const MAX_ADVISED: usize = 5;

#[derive(Default)]
pub(crate) struct TrafficReport {
    /// The result's `network`, unless there is nothing to say.
    pub field: Option<Value>,
    pub hints: Vec<String>,
}

fn distinct(items: impl Iterator<Item = String>, max: usize) -> Vec<String> {
    let mut found = Vec::new();
    for item in items {
        if found.len() < max && !found.contains(&item) {
            found.push(item);
        }
    }
    found
}

impl TrafficReport {
    /// `mask` is given each text that comes from the command. `has_failed` if that may be for want of a login.
    pub(super) fn new(job: &Job, proxy: &Proxy, has_failed: bool, mask: impl Fn(String) -> String) -> Self {
        let mut lines = job.traffic.lines();
        let is_closed = |port: &u16| {
            lines
                .iter()
                .any(|(line, _)| line.connection.publish && line.connection.port == *port && line.is_refused())
        };
        let published = job.published.iter().filter(|port| !is_closed(port));
        let published = Vec::from_iter(published.map(|port| format!("127.0.0.1:{port}")));
        // A visitor who came before the server was up is no news once another has got through.
        let is_visited = |to: &Connection| {
            lines
                .iter()
                .any(|(line, _)| line.connection == *to && line.failure.is_none())
        };
        let was_early =
            |line: &Traffic| line.connection.publish && line.is_unreachable() && is_visited(&line.connection);
        let advice = lines
            .iter()
            .filter(|(line, _)| line.failure.is_some() && !line.lacks_approval() && !was_early(line));
        let mut hints = distinct(advice.map(|(_, advice)| mask(advice.clone())), MAX_ADVISED);
        lines.retain(|(line, _)| !line.connection.publish);
        let hosts = |is_wanted: &dyn Fn(&Traffic) -> bool, max| {
            let wanted = lines.iter().filter(|(line, _)| is_wanted(line));
            Vec::from_iter(
                distinct(wanted.map(|(line, _)| line.connection.hosts().to_string()), max)
                    .into_iter()
                    .map(&mask),
            )
        };

        let to_ask_for = hosts(
            &|line| line.lacks_approval() && line.connection.method.is_none() && !line.is_general(),
            MAX_ADVISED,
        );
        if !to_ask_for.is_empty() {
            let private = hosts(
                &|line| line.lacks_approval() && line.connection.private && line.connection.method.is_none(),
                MAX_ADVISED,
            );
            let private = (!private.is_empty()).then(|| {
                format!(
                    " A private address, as that of {}, needs an approval of its own.",
                    private.join(", ")
                )
            });
            hints.push(format!(
                "Connections were refused for want of approval.{} If the command needs them, run it again with \"hosts\": \
                 {}, and a person is asked. Otherwise, as for telemetry, ignore this.",
                private.unwrap_or_default(),
                Value::from(distinct(job.hosts.iter().map(|named| mask(named.to_string())).chain(to_ask_for), MAX_HOSTS))
            ));
        }
        if let Some((request, _)) = lines
            .iter()
            .find(|(line, _)| line.lacks_approval() && line.connection.method.is_some())
        {
            let request = mask(format!("{:.300}", request.connection.to_string()));
            hints.push(format!(
                "A request needs approval: {request}. Repeat this call unchanged, and a person is asked."
            ));
        }
        let reached = hosts(&|line| line.failure.is_none(), MAX_HOSTS);
        if has_failed && !job.has_credentials {
            let reached = reached.iter().flat_map(|host| host.parse::<Hosts>());
            let names = distinct(
                reached.flat_map(|host| proxy.credentials_for(&host)).map(Into::into),
                MAX_ADVISED,
            );
            hints.extend((!names.is_empty()).then(|| {
                format!(
                    "If it failed for want of a login, add \"credentials\": {}.",
                    Value::from(names)
                )
            }));
        }

        let refused = hosts(&Traffic::is_refused, MAX_HOSTS);
        let further = [
            ("unreachable", hosts(&Traffic::is_unreachable, MAX_HOSTS)),
            ("published", published),
        ];
        let mut field = Map::from_iter([("reached".into(), reached.into()), ("refused".into(), refused.into())]);
        field.extend(
            further
                .into_iter()
                .filter(|(_, list)| !list.is_empty())
                .map(|(name, list)| (name.into(), list.into())),
        );
        Self {
            field: (!lines.is_empty() || field.len() > 2).then(|| field.into()),
            hints,
        }
    }
}
