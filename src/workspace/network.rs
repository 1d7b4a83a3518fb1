//! What a command asks of the network before it runs, and the checks of that.

use std::path::PathBuf;

use super::Access;
use crate::approval::Scope;
use crate::authz::Checks;
use crate::base::failure::Outcome;
use crate::base::hosts::Hosts;
use crate::policy::{CommandLine, Connection, Verdict};

/// With none of it, a command still reaches the hosts that need no question.
#[derive(Default)]
pub(crate) struct Network {
    /// The gateway's own network, with no proxy in between.
    pub(in crate::trusted) whole: bool,
    pub(in crate::trusted) hosts: Vec<Hosts>,
    pub(in crate::trusted) publish: Vec<u16>,
    /// Each name, with the hosts that may get it.
    pub(in crate::trusted) credentials: Vec<(String, Vec<Hosts>)>,
    /// Connections to private addresses, and requests with a credential, that lacked an approval in earlier runs.
    pub(in crate::trusted) foreseen: Vec<Connection>,
    /// Those that an operator asks about.
    pub(in crate::trusted) in_question: Vec<Connection>,
}

impl Network {
    /// What a command would need for `connection`, or without one for the whole network, if it `connects` at all.
    pub(in crate::trusted) fn for_question(connects: bool, connection: Option<&Connection>) -> Self {
        let to_host = connection.map(|connection| Connection {
            credential: None,
            method: None,
            url_path: None,
            ..connection.clone()
        });
        let with_credential = connection.filter(|connection| connection.credential.is_some());
        Self {
            whole: connects && connection.is_none(),
            in_question: to_host.into_iter().chain(with_credential.cloned()).collect(),
            ..Self::default()
        }
    }

    /// What is decided for `hosts`: a private address, if one of them is known to have one.
    fn connection_to(&self, hosts: &Hosts) -> Connection {
        let plain = Connection::to(hosts);
        let is_private = |seen: &Connection| seen.private && seen.host == hosts.name && hosts.includes(&seen.hosts());
        Connection {
            private: plain.private || self.foreseen.iter().any(is_private),
            ..plain
        }
    }
}

impl Access<'_> {
    /// `names` are those of the working folder.
    pub(super) fn check_network(
        &self,
        checks: &Checks,
        line: &CommandLine,
        names: &[PathBuf],
        network: &Network,
    ) -> Outcome<()> {
        let check =
            |connection: &Connection| checks.connection(line, names, connection, &Scope::of_connection(connection));
        let check_hosts = |hosts: &Hosts| {
            // As when it connects: by its name, and then by what that leads to.
            let mut steps = vec![Connection::to(hosts), network.connection_to(hosts)];
            steps.dedup();
            steps.iter().try_for_each(|connection| {
                let scope = Scope::Host {
                    hosts: hosts.clone(),
                    private: connection.private,
                };
                checks.connection(line, names, connection, &scope)
            })
        };
        network.in_question.iter().try_for_each(check)?;
        network.hosts.iter().try_for_each(check_hosts)?;
        network
            .publish
            .iter()
            .try_for_each(|port| check(&Connection::published(*port)))?;
        for (name, its_hosts) in &network.credentials {
            let with_credential = |hosts: &Hosts| Connection {
                credential: Some(name.clone()),
                ..network.connection_to(hosts)
            };
            let verdict = |connection: &Connection| self.authorizer.connection_verdict(line, names, connection);
            let verdicts = |hosts: &Hosts| {
                let is_denied = verdict(&with_credential(hosts)) == Verdict::Deny;
                verdict(&network.connection_to(hosts)).max(if is_denied { Verdict::Deny } else { Verdict::Allow })
            };
            // A credential is asked for at each of its hosts that the command can reach. If that is none, it brings them along.
            let mut used = Vec::from_iter(
                network
                    .hosts
                    .iter()
                    .filter(|named| its_hosts.iter().any(|own| own.includes(named))),
            );
            let is_within_named = |own: &&Hosts| network.hosts.iter().any(|named| named.includes(own));
            used.extend(
                its_hosts
                    .iter()
                    .filter(is_within_named)
                    .filter(|own| verdicts(own) != Verdict::Deny),
            );
            used.extend(its_hosts.iter().filter(|hosts| verdicts(hosts) == Verdict::Allow));
            if used.is_empty() {
                let easiest = its_hosts.iter().map(verdicts).min();
                used.extend(its_hosts.iter().filter(|hosts| Some(verdicts(hosts)) == easiest));
            }
            for hosts in used {
                check_hosts(hosts)?;
                check(&with_credential(hosts))?;
            }
            let mut requests = network
                .foreseen
                .iter()
                .filter(|seen| seen.credential.as_ref() == Some(name));
            requests.try_for_each(|request| {
                if verdict(request) == Verdict::Approval {
                    check(request)
                } else {
                    Ok(())
                }
            })?;
        }
        Ok(())
    }
}
