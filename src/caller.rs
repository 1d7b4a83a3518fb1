//! Who is calling, as the transport established it.

use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Caller {
    pub agent: String,
    pub groups: Vec<String>,
    pub transport: &'static str,
    pub peer: Option<IpAddr>,
    /// Of the gateway's own token that the caller showed.
    pub token_id: Option<String>,
}

impl Caller {
    pub(crate) const LOCAL: &str = "local";
    pub(crate) const ANONYMOUS: &str = "anonymous";
    pub(crate) const TRANSPORTS: [&str; 3] = ["stdio", "http", "sse"];

    pub(crate) fn local() -> Self {
        Self::on_stdio(Self::LOCAL.into(), Vec::new())
    }

    pub(crate) fn on_stdio(agent: String, groups: Vec<String>) -> Self {
        Self { agent, groups, transport: "stdio", peer: None, token_id: None }
    }
}
