//! The context of a call that `explain` or `access` asks the policy about: who calls, from where, and when.

use std::net::IpAddr;

use clap::Args;
use jiff::Timestamp;

use crate::admin::policy::dry_run::DryRun;
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::cli::settings::Settings;
use crate::cli::terminal::inline;
use crate::policy::DecisionContext;
use crate::policy::question::{Transport, with_transport};

#[derive(Args)]
pub(super) struct ContextFlags {
    /// One of stdio, http and sse [default: stdio, or http with --ip]
    #[arg(long, value_name = "KIND", ignore_case = true, hide_possible_values = true)]
    transport: Option<Transport>,
    /// The address that it calls from
    #[arg(long, value_name = "ADDRESS")]
    ip: Option<IpAddr>,
    /// The time of the call, as in 2026-01-31T09:00:00Z [default: now]
    #[arg(long, value_name = "TIME")]
    time: Option<Timestamp>,
    /// Decide a write or delete that the undo store cannot keep
    #[arg(long)]
    not_undoable: bool,
    /// Decide a read by a command that names the file in use_files
    #[arg(long)]
    for_command: bool,
}

impl ContextFlags {
    pub(super) fn decision_context(&self) -> DecisionContext {
        DecisionContext {
            undoable: !self.not_undoable,
            for_command: self.for_command,
            connection: None,
        }
    }

    pub(super) fn resolve(&self, settings: &Settings) -> Result<(DryRun, Caller, Timestamp), Error> {
        let caller = with_transport(settings.caller.clone(), self.transport, self.ip).map_err(Error::new)?;
        let dry_run = DryRun::new(settings.gateway_with_root()?)?;
        Ok((dry_run, caller, self.time.unwrap_or_else(Timestamp::now)))
    }
}

pub(super) fn describe(caller: &Caller) -> String {
    let groups = match caller.groups.as_slice() {
        [] => String::new(),
        groups => format!(" in {}", groups.join(", ")),
    };
    let peer = caller
        .peer
        .map(|address| format!(" from {address}"))
        .unwrap_or_default();
    inline(&format!("{}{groups} on {}{peer}", caller.agent, caller.transport))
}
