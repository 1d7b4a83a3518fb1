//! Turns flags, environment variables and the config file into validated settings, once. Commands see only the result.

mod config_file;
mod merge;
mod resolve;

pub(super) use merge::{Sources, merge};
pub(super) use resolve::{Endpoint, NetworkSettings, ServerSettings, Settings};
