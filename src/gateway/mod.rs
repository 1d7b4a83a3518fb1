//! The gateway: the steps that every tool call and resource request takes, on every transport. Start at `call.rs`.

mod activity;
mod assemble;
mod background;
mod builder;
mod call;
mod catalog;
mod core;
mod exit;
pub(in crate::trusted) mod http_client;
mod introduction;
mod metrics;
mod metrics_page;
mod notify;
mod offered;
mod origin;
mod reload;
mod shutdown;
mod status_file;
#[cfg(test)]
mod tests;
mod validation;
mod warnings;
mod withdrawal;

pub use builder::Builder;
pub(crate) use catalog::Target;
pub(crate) use core::Core;
pub use core::Gateway;
pub(in crate::trusted) use exit::Reply;
pub(crate) use notify::{NOTIFY_SECRET_VARIABLE, NotifyUrl};
pub(crate) use offered::ToolWatch;
pub(crate) use status_file::{Connected, Running, RunningCall};
