//! The settings in their final form: defaults filled in, and flags that depend on each other checked.

use std::net::{IpAddr, ToSocketAddrs};
use std::path::PathBuf;

use super::merge::Sources;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::base::limits::Limits;
use crate::cli::args::{Flags, NetworkFlags, Transport};
use crate::gateway::{Builder, NotifyUrl};
use crate::transport::{Http, HttpTransport, OidcSettings, TlsFiles};
use crate::trusted::host;

const NAME_A_ROOT: &str = "Name the folder to serve with --lock-root DIR.";

/// What a subcommand knows of the gateway that it works on.
pub(crate) struct Settings {
    /// Its roots may be empty, its limits are the defaults, and it notifies nobody.
    pub gateway: Builder,
    pub caller: Caller,
    /// `--agent` selects calls only if it is on the command line. From elsewhere it is the name of the caller on stdio.
    pub agent_filter: Option<String>,
}

/// All that a server needs to start.
pub(crate) struct ServerSettings {
    pub gateway: Builder,
    pub endpoint: Endpoint,
    /// Where the settings came from, for the start-up message.
    pub sources: String,
}

pub(crate) enum Endpoint {
    Stdio(Caller),
    Network(Box<NetworkSettings>),
}

pub(crate) struct NetworkSettings {
    pub address: IpAddr,
    pub port: Option<u16>,
    pub tls: Option<TlsFiles>,
    pub http: Http,
    pub has_console: bool,
}

impl Settings {
    pub(crate) fn resolve(flags: &Flags, sources: &Sources) -> Self {
        let mut sets = flags.tool_sets.settings();
        if flags.chooses_vs() {
            let vs = sets.vs.get_or_insert_default();
            vs.source = sources.vs_source;
            vs.idle_configs = sources.idle_vs_configs.clone();
        }
        Self {
            gateway: Builder {
                roots: flags.roots(),
                tool_sets: flags.tool_set_names(),
                sets,
                commands: flags.exec.settings(),
                policies: flags.policy.clone(),
                without_guards: flags.without_guard.clone(),
                secret_rules: flags.secret_rules.clone(),
                without_secret_rules: flags.without_secret_rule.clone(),
                trial_policies: flags.trial_policy.clone(),
                elicit: flags.elicit,
                approvals: flags.approve.clone(),
                notify_url: None,
                console_url: flags.console_url.clone(),
                read_only: flags.read_only,
                state_dir: flags.state_dir.clone(),
                audit_dir: flags.audit_dir.clone(),
                own_files: flags.config.iter().chain(&sources.vs_configs).cloned().collect(),
                limits: Limits::default(),
            },
            caller: Caller::on_stdio(flags.agent.clone(), flags.group.clone()),
            agent_filter: sources.is_agent_on_command_line.then(|| flags.agent.clone()),
        }
    }

    /// The gateway as a server on stdio would have it: with the current folder as its root, if none is named.
    pub(crate) fn gateway_with_root(&self) -> Result<Builder, Error> {
        if self.gateway.roots.is_empty() {
            Ok(self.gateway.clone().root(current_folder()?))
        } else {
            Ok(self.gateway.clone())
        }
    }
}

impl ServerSettings {
    /// Rejects bad settings before a port opens or an audit stream begins.
    pub(crate) fn resolve(flags: &Flags, sources: &Sources) -> Result<Self, Error> {
        let settings = Settings::resolve(flags, sources);
        let network = &flags.network;
        if network.transport != Transport::Stdio && settings.gateway.roots.is_empty() {
            return Err(Error::new(format!(
                "will not put the current folder on the network unasked. {NAME_A_ROOT}"
            )));
        }
        let mut gateway = settings.gateway_with_root()?;
        gateway.limits = flags.limits.limits();
        gateway.notify_url = flags.notify_url.clone().map(NotifyUrl);
        // No agent may read the TLS files, whichever transport serves it.
        gateway
            .own_files
            .extend(network.tls_cert.iter().chain(&network.tls_key).cloned());
        Ok(Self {
            gateway,
            endpoint: endpoint(network, settings.caller)?,
            sources: match sources.used.as_slice() {
                [] => "defaults".into(),
                used => used.join(", "),
            },
        })
    }
}

fn current_folder() -> Result<PathBuf, Error> {
    match std::env::current_dir() {
        Err(error) => Err(Error::new(format!(
            "the current folder is unusable: {error}. {NAME_A_ROOT}"
        ))),
        Ok(folder) if host::is_too_wide(&folder) => Err(Error::new(format!(
            "will not serve all of {} unasked. {NAME_A_ROOT}",
            folder.display()
        ))),
        Ok(folder) => Ok(folder),
    }
}

/// Warns of the settings that the chosen transport ignores.
fn endpoint(flags: &NetworkFlags, caller: Caller) -> Result<Endpoint, Error> {
    if flags.transport == Transport::Stdio {
        if flags.is_configured() {
            tracing::warn!("the network settings have no effect on stdio. To use them, add --transport http.");
        }
        return Ok(Endpoint::Stdio(caller));
    }
    if caller.agent != Caller::LOCAL || !caller.groups.is_empty() {
        tracing::warn!("--agent and --group have no effect on a network, where a caller's token names both");
    }
    let address = address(&flags.host)?;
    let tls = both_or_neither(&flags.tls_cert, &flags.tls_key, "--tls-cert and --tls-key")?;
    Ok(Endpoint::Network(Box::new(NetworkSettings {
        address,
        port: flags.port,
        tls: tls.map(|(cert, key)| TlsFiles { cert, key }),
        http: http(flags, address)?,
        has_console: flags.console,
    })))
}

fn address(host: &str) -> Result<IpAddr, Error> {
    let host = host.trim().trim_matches(['[', ']']);
    (host, 0)
        .to_socket_addrs()
        .ok()
        .and_then(|sockets| sockets.map(|socket| socket.ip()).min())
        .ok_or_else(|| Error::new(format!("--host {host:?} is not an address. Write it like 127.0.0.1.")))
}

fn http(flags: &NetworkFlags, address: IpAddr) -> Result<Http, Error> {
    let oidc = both_or_neither(
        &flags.oidc_issuer,
        &flags.oidc_audience,
        "--oidc-issuer and --oidc-audience",
    )?;
    if oidc.is_none() && !flags.approver_group.is_empty() {
        return Err(Error::new(
            "--approver-group needs --oidc-issuer and --oidc-audience. Give them too, \
             or run `fsgate token create NAME --approver`.",
        ));
    }
    // The printed URL must work as a `Host`, even if it names a wildcard address that no connection has.
    let own_name = if flags.host.contains(':') {
        format!("[{address}]")
    } else {
        flags.host.clone()
    };
    Ok(Http {
        transport: if flags.transport == Transport::Sse {
            HttpTransport::Sse
        } else {
            HttpTransport::Streamable
        },
        origins: flags.origin.clone(),
        allowed_hosts: flags.allowed_host.iter().cloned().chain([own_name]).collect(),
        trusted_proxies: flags.trusted_proxy.clone(),
        allow_anonymous: flags.allow_anonymous,
        oidc: oidc.map(|(issuer, audience)| OidcSettings {
            issuer,
            audience,
            groups_claim: flags.oidc_groups_claim.clone(),
            approver_groups: flags.approver_group.clone(),
        }),
        oidc_scopes: flags.oidc_scope.clone(),
        stateless: flags.stateless,
        console: None,
    })
}

/// The two settings may come from different sources, each of which is parsed alone, so clap cannot check this.
fn both_or_neither<T: Clone>(first: &Option<T>, second: &Option<T>, flags: &str) -> Result<Option<(T, T)>, Error> {
    match (first, second) {
        (Some(first), Some(second)) => Ok(Some((first.clone(), second.clone()))),
        (None, None) => Ok(None),
        _ => Err(Error::new(format!("{flags} go together. Give both."))),
    }
}
