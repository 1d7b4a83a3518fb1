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
    /// `context.undoable`: false only for the second question about a change that cannot be undone.
    pub undoable: bool,
}

/// What stored decisions and requests that do not name it were decided under.
pub(crate) fn is_undoable_by_default() -> bool {
    true
}

impl Caller {
    pub(crate) const LOCAL: &str = "local";
    pub(crate) const ANONYMOUS: &str = "anonymous";
    pub(crate) const TRANSPORTS: [&str; 3] = ["stdio", "http", "sse"];

    /// Stands for the transport in the record of an operator's undo.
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
            undoable: true,
        }
    }

    pub(crate) fn without_undo(&self) -> Self {
        Self {
            undoable: false,
            ..self.clone()
        }
    }
}
