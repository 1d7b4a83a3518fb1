//! Turns a call's arguments into what its command asks of the network.

use super::credentials::{Credential, Source};
use super::state::Proxy;
use crate::approval::credential_name;
use crate::base::digest::sha256;
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::hosts::Hosts;
use crate::sandbox::tier::Tier;
use crate::workspace::{Access, Network};

/// As the agent wrote them.
pub(crate) struct NetworkArguments<'a> {
    pub whole: bool,
    pub hosts: Vec<&'a str>,
    pub publish: Vec<u16>,
    pub credentials: Vec<&'a str>,
}

impl Proxy {
    pub(in crate::trusted::sandbox) fn request(
        &self,
        access: &Access,
        tier: Tier,
        line: &str,
        arguments: NetworkArguments,
    ) -> Outcome<Network> {
        require_possible(&arguments, tier)?;
        let mut network = Network {
            whole: arguments.whole,
            publish: arguments.publish,
            ..Network::default()
        };
        network.publish.sort_unstable();
        network.publish.dedup();
        for text in arguments.hosts {
            let invalid =
                |problem| Code::Validation.because("bad_host", format!("'{text:.300}' in 'hosts': {problem}."));
            network.hosts.push(text.parse().map_err(invalid)?);
        }
        for name in arguments.credentials {
            let Credential { name, hosts, .. } = self.credential(name)?;
            if network.credentials.iter().all(|(known, _)| *known != name) {
                network.credentials.push((name, hosts));
            }
        }
        if !network.hosts.is_empty() || !network.credentials.is_empty() {
            let line = sha256(line);
            let held_back = self.held_back(access.authorizer.agent()).into_iter();
            let relevant = held_back.filter(|held| held.connection.method.is_none() || held.line == line);
            network.foreseen = relevant.map(|held| held.connection).collect();
        }
        Ok(network)
    }

    /// One of git's needs no flag.
    pub(super) fn credential(&self, given: &str) -> Outcome<Credential> {
        let unknown = |problem: &str| {
            let names = self.credentials.iter().map(Credential::name).chain(["git:HOST"]);
            let names = Vec::from_iter(names).join(", ");
            let message = format!("'{given:.300}' in 'credentials': {problem}. There are: {names}.");
            Code::Validation.because("unknown_credential", message)
        };
        let name = credential_name(given).map_err(unknown)?;
        match self.credentials.iter().find(|credential| credential.name == name) {
            Some(credential) => Ok(credential.clone()),
            None if name.starts_with("git:") => name.parse().map_err(unknown),
            None => Err(unknown("the operator has not set it with --credential")),
        }
    }

    /// The names of the operator's credentials for `host`.
    pub(in crate::trusted::sandbox) fn credentials_for(&self, host: &Hosts) -> Vec<&str> {
        let is_for_it = |credential: &&Credential| credential.source != Source::Git && credential.is_for(host);
        self.credentials
            .iter()
            .filter(is_for_it)
            .map(Credential::name)
            .collect()
    }
}

fn require_possible(arguments: &NetworkArguments, tier: Tier) -> Result<(), Failure> {
    let has_credentials = !arguments.credentials.is_empty();
    let needs_proxy = has_credentials || !arguments.hosts.is_empty() || !arguments.publish.is_empty();
    if needs_proxy && (tier == Tier::Landlock || (tier == Tier::Off && has_credentials)) {
        let message = format!(
            "This server runs with --sandbox {}, which has no proxy for 'hosts', 'publish' or 'credentials'. Leave them \
             out, and set 'network' to true if the command needs it.",
            tier.name()
        );
        return Err(Code::Validation.because("no_proxy", message));
    }
    if needs_proxy && arguments.whole {
        let message = "'hosts', 'publish' and 'credentials' go through the proxy, which a command with 'network' does not \
                       use. Leave out 'network'.";
        return Err(Code::Validation.because("network_and_hosts", message));
    }
    Ok(())
}
