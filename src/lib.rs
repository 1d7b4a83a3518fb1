//! A policy-driven security gateway that gives AI agents files, search, images and commands over MCP.
//!
//! Every call passes JSON Schema validation, a Cedar policy and cap-std directory handles before
//! it reaches an executor, and lands in an append-only audit log.
//!
//! ```no_run
//! # async fn serve() -> Result<(), fsgate::Error> {
//! let gateway = fsgate::Gateway::builder().root("/srv/project").read_only(true).build()?;
//! gateway.serve_stdio().await
//! # }
//! ```

// Each of these depends only on those after it, and on the small shared modules below.
mod cli;

mod admin;

mod transport;

mod gateway;

mod tools;

mod ops;

mod sandbox;

mod workspace;

mod audit;

mod policy;

mod any_path;
mod caller;
mod digest;
mod failure;
mod host;
mod json;
mod limits;
mod pace;
mod platform;
mod tokens;

#[cfg(all(unix, any(test, fuzzing)))]
pub mod fuzzing;

pub use cli::run_program;
pub use failure::Error;
pub use gateway::{Builder, Gateway};
pub use transport::Http;
