//! The gateway: the steps that every tool call and resource request takes, on every transport. Start at `call.rs`.

mod assemble;
mod background;
mod builder;
mod call;
mod catalog;
mod core;
mod exit;
mod introduction;
mod metrics;
mod metrics_page;
mod offered;
mod origin;
mod reload;
mod shutdown;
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
pub(crate) use offered::ToolWatch;
