//! A policy-driven security gateway that gives AI agents files, search, images and commands over MCP.
//!
//! Every call passes JSON Schema validation, a Cedar policy and cap-std directory handles before
//! it reaches an executor, and is recorded in an append-only audit log.
//!
//! ```no_run
//! # async fn serve() -> Result<(), fsgate::Error> {
//! let gateway = fsgate::Gateway::builder().root("/srv/project").read_only(true).build()?;
//! gateway.serve_stdio().await
//! # }
//! ```

// docs/architecture.md says what each folder holds, and which others it may use.
mod base;
#[forbid(unsafe_code)]
mod ops;
#[forbid(unsafe_code)]
mod secrets;
#[forbid(unsafe_code)]
mod tools;

/// The code that holds handles or the operator's paths. `tools` and `ops`, which act on an agent's arguments, lie
/// outside it, so the compiler keeps them from `host` and from every item marked `pub(in crate::trusted)`.
#[path = ""]
mod trusted {
    pub(crate) mod admin;
    pub(crate) mod approval;
    pub(crate) mod audit;
    pub(crate) mod authz;
    pub(crate) mod cli;
    pub(crate) mod console;
    #[cfg(all(unix, any(test, fuzzing)))]
    pub mod fuzzing;
    pub(crate) mod gateway;
    mod host;
    pub(crate) mod platform;
    pub(crate) mod policy;
    pub(crate) mod sandbox;
    pub(crate) mod transport;
    pub(crate) mod workspace;
}
use trusted::{admin, approval, audit, authz, cli, console, gateway, platform, policy, sandbox, transport, workspace};

#[cfg(all(unix, any(test, fuzzing)))]
pub use trusted::fuzzing;

pub use base::failure::Error;
pub use cli::run_program;
pub use gateway::{Builder, Gateway};
pub use transport::Http;
