//! The flags of the network transports.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum, ValueHint};
use ipnet::IpNet;

use super::values::{Switch, path};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Transport {
    Stdio,
    Sse,
    #[value(alias = "streamable-http")]
    Http,
}

#[derive(Args)]
#[command(next_help_heading = "Network")]
pub(crate) struct NetworkFlags {
    /// How agents connect: http serves /mcp; sse serves /sse and /messages
    #[arg(long, value_name = "KIND", default_value = "stdio", ignore_case = true)]
    pub transport: Transport,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    pub host: String,
    /// The port to listen on [default: 8000, or a free one if that is taken]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
    /// Browser origins that may call, or * for any [default: none]
    #[arg(long, value_name = "ORIGIN,...", value_delimiter = ',')]
    pub origin: Vec<String>,
    /// A public name of this server (repeatable). Loopback and its own address always work
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub allowed_host: Vec<String>,
    /// A proxy whose X-Forwarded-For counts: an address or a CIDR range (repeatable)
    #[arg(long, value_name = "RANGE", value_delimiter = ',', value_parser = range)]
    pub trusted_proxy: Vec<IpNet>,
    /// Serve callers without a token as Agent::"anonymous"
    #[arg(long, switch = true)]
    pub allow_anonymous: bool,
    /// Keep no sessions, so that any replica can answer any request
    #[arg(long, switch = true)]
    pub stateless: bool,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    pub tls_key: Option<PathBuf>,
    /// Accept JWT access tokens from this OpenID Connect or OAuth issuer
    #[arg(long, value_name = "URL")]
    pub oidc_issuer: Option<String>,
    /// The audience that those tokens must name
    #[arg(long, value_name = "AUDIENCE", value_parser = NonEmptyStringValueParser::new())]
    pub oidc_audience: Option<String>,
    /// The claim that lists an agent's groups; a.b looks inside a
    #[arg(long, value_name = "CLAIM", default_value = "groups")]
    pub oidc_groups_claim: String,
    /// A scope that clients should ask the issuer for (repeatable)
    #[arg(long, value_name = "SCOPE", value_delimiter = ',')]
    pub oidc_scope: Vec<String>,
    /// Serve the console under /console, for approvers' tokens
    #[arg(long, switch = true)]
    pub console: bool,
    /// A JWT with this group is an approver's: it opens the console, and not MCP (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = group)]
    pub approver_group: Vec<String>,
}

fn group(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("expected the name of a group"),
        name => Ok(name.into()),
    }
}

fn range(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    text.parse()
        .or_else(|_| text.parse().map(|address: IpAddr| address.to_canonical().into()))
        .map_err(|_| "expected an address, or a range such as 10.0.0.0/8")
}

impl NetworkFlags {
    /// Whether a setting shows that the operator meant to serve a network.
    pub(crate) fn is_configured(&self) -> bool {
        self.console
            || self.port.is_some()
            || self.tls_cert.is_some()
            || self.oidc_issuer.is_some()
            || !self.allowed_host.is_empty()
    }
}
