//! MCP transports. They establish who is calling and hand each call to the gateway.

mod handler;
mod message;
mod stdio;
