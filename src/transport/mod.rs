//! MCP transports. They establish who is calling and hand each call to the gateway.

mod auth;
mod channel;
mod direct;
mod elicit;
mod handler;
mod http;
mod message;
mod running;
mod stdio;

pub(crate) use auth::OidcSettings;
pub use http::Http;
pub(crate) use http::{Entrance, Flavour, Listener, TlsFiles};
