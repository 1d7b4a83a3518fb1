//! The flags of the network transports, and serving on one.

use std::net::{IpAddr, ToSocketAddrs};
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum, ValueHint};
use ipnet::IpNet;
use tokio_util::sync::CancellationToken;

use super::flags::{Switch, path};
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::platform;
use crate::transport::{Entrance, Flavour, Http, Listener, OidcSettings, TlsFiles};

/// The diagnostic with this target is shown at every log level.
pub(super) const URL_TARGET: &str = "fsgate_url";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Transport {
    Stdio,
    Sse,
    #[value(alias = "streamable-http")]
    Http,
}

#[derive(Args)]
#[command(next_help_heading = "Network")]
pub(super) struct Network {
    /// How agents connect: http serves /mcp; sse serves /sse and /messages
    #[arg(long, value_name = "KIND", default_value = "stdio", ignore_case = true)]
    pub transport: Transport,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on [default: 8000, or a free one if that is taken]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Browser origins that may call, or * for any [default: none]
    #[arg(long, value_name = "ORIGIN,...", value_delimiter = ',')]
    origin: Vec<String>,
    /// A public name of this server (repeatable). Loopback and its own address always work
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    allowed_host: Vec<String>,
    /// A proxy whose X-Forwarded-For counts: an address or a CIDR range (repeatable)
    #[arg(long, value_name = "RANGE", value_delimiter = ',', value_parser = range)]
    trusted_proxy: Vec<IpNet>,
    /// Serve callers without a token as Agent::"anonymous"
    #[arg(long, switch = true)]
    allow_anonymous: bool,
    /// Keep no sessions, so that any replica can answer any request
    #[arg(long, switch = true)]
    stateless: bool,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    tls_key: Option<PathBuf>,
    /// Accept JWT access tokens from this OpenID Connect issuer
    #[arg(long, value_name = "URL")]
    oidc_issuer: Option<String>,
    /// The audience that those tokens must name
    #[arg(long, value_name = "AUDIENCE", value_parser = NonEmptyStringValueParser::new())]
    oidc_audience: Option<String>,
    /// The claim that lists an agent's groups; a.b looks inside a
    #[arg(long, value_name = "CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
}

fn range(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let single = |address: IpAddr| address.to_canonical().into();
    text.parse()
        .or_else(|_| text.parse().map(single))
        .map_err(|_| "expected an address, or a range such as 10.0.0.0/8")
}

/// Two settings that only work together. They may come from different places, so clap cannot check.
fn pair<T: Clone>(first: &Option<T>, second: &Option<T>, flags: &str) -> Result<Option<(T, T)>, Error> {
    if first.is_some() != second.is_some() {
        return Err(Error::new(format!("{flags} go together. Give both.")));
    }
    Ok(first.clone().zip(second.clone()))
}

impl Network {
    /// Files that no agent may read, whichever transport serves it.
    pub(super) fn own_files(&self) -> impl Iterator<Item = PathBuf> {
        self.tls_cert.iter().chain(&self.tls_key).cloned()
    }

    /// Whether a setting shows that the operator meant to serve a network.
    pub(super) fn is_configured(&self) -> bool {
        self.port.is_some() || self.tls_cert.is_some() || self.oidc_issuer.is_some() || !self.allowed_host.is_empty()
    }

    fn address(&self) -> Result<IpAddr, Error> {
        let host = self.host.trim().trim_matches(['[', ']']);
        let found = (host, 0)
            .to_socket_addrs()
            .into_iter()
            .flatten()
            .map(|socket| socket.ip());
        found
            .min()
            .ok_or_else(|| Error::new(format!("--host {host:?} is not an address. Write it like 127.0.0.1.")))
    }

    fn http(&self, address: IpAddr) -> Result<Http, Error> {
        let oidc = pair(
            &self.oidc_issuer,
            &self.oidc_audience,
            "--oidc-issuer and --oidc-audience",
        )?;
        let groups_claim = self.oidc_groups_claim.clone();
        // The printed URL names the address, which for a wildcard is not the connection's own.
        let own_name = if self.host.contains(':') {
            format!("[{address}]")
        } else {
            self.host.clone()
        };
        Ok(Http {
            flavour: if self.transport == Transport::Sse {
                Flavour::Sse
            } else {
                Flavour::Streamable
            },
            origins: self.origin.clone(),
            allowed_hosts: self.allowed_host.iter().cloned().chain([own_name]).collect(),
            trusted_proxies: self.trusted_proxy.clone(),
            allow_anonymous: self.allow_anonymous,
            oidc: oidc.map(|(issuer, audience)| OidcSettings {
                issuer,
                audience,
                groups_claim,
            }),
            stateless: self.stateless,
        })
    }

    pub(super) async fn serve(&self, builder: Builder, settings: &str, stop: CancellationToken) -> Result<(), Error> {
        // All that can be refused is, before a port opens or an audit stream begins.
        let address = self.address()?;
        let tls = pair(&self.tls_cert, &self.tls_key, "--tls-cert and --tls-key")?;
        let http = self.http(address)?;
        let tls = tls.map(|(cert, key)| TlsFiles { cert, key });
        let entrance = Entrance::new(&http, &builder.state_folder()?)?;
        let listener = Listener::bind(address, self.port, tls.as_ref()).await?;
        if tls.is_none() && !address.is_loopback() && self.trusted_proxy.is_empty() {
            tracing::warn!("tokens and files cross the network unencrypted. Use --tls-cert, or a proxy that does TLS.");
        }
        platform::raise_descriptor_limit();
        let gateway = builder.build()?;
        gateway.reload_on_hangup()?;
        let router = gateway.whole_router(entrance);
        tracing::info!(settings, "accepting connections");
        tracing::info!(target: URL_TARGET, "serving at {}{}", listener.url, http.flavour.path());
        listener.serve(&gateway, router, stop).await
    }
}
