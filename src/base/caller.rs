//! Who is calling, as the transport established it.

use std::net::IpAddr;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Caller {
    pub agent: String,
    pub groups: Vec<String>,
    pub transport: &'static str,
    pub peer: Option<IpAddr>,
    /// The id of the token that the caller presented, if the gateway issued it.
    pub token_id: Option<String>,
}

impl Caller {
    pub(crate) const LOCAL: &str = "local";
    pub(crate) const ANONYMOUS: &str = "anonymous";
    pub(crate) const TRANSPORTS: [&str; 3] = ["stdio", "http", "sse"];

    /// The transport that is recorded for an operator's undo.
    pub(crate) const COMMAND_LINE: &str = "cli";

    pub(crate) fn local() -> Self {
        Self::on_stdio(Self::LOCAL.into(), Vec::new())
    }

    pub(crate) fn on_stdio(agent: String, groups: Vec<String>) -> Self {
        Self {
            agent,
            groups,
            transport: "stdio",
            peer: None,
            token_id: None,
        }
    }
}
