//! The MCP transports. They establish who is calling and hand each call to the gateway. They open none of the agent's files.
//!
//! Every tool call and resource request, on every transport, is run by `call.rs`. rmcp answers the other requests,
//! such as the handshake and the lists (`handler.rs`), and has no means to run a call.

mod auth;
mod batch;
mod call;
mod client;
mod connection;
mod elicit;
mod handler;
mod http;
mod message;
mod outbox;
mod pool;
mod progress;
mod request;
mod response;
mod stdio;
mod tool_changes;

pub(crate) use auth::OidcSettings;
pub(crate) use http::Approvers;
pub use http::Http;
pub(crate) use http::{CheckedHttp, HttpTransport, Listener, TlsFiles};
