//! What the commands that put questions to a policy share: who asks, when, and in which roots.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;

use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::cli::args::values::absolute;
use crate::cli::settings::Settings;
use crate::cli::terminal::inline;
use crate::gateway::dry_run::DryRun;
use crate::policy::question::{Transport, arriving};
use crate::trusted::host;

/// The root of a command that looks at no file, if none is named.
const ANY_ROOT: &str = "/project";

#[derive(Args)]
pub(super) struct Occasion {
    /// How the agent connects [default: stdio, or http with --ip]
    #[arg(long, value_name = "KIND", ignore_case = true)]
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
}

impl Occasion {
    pub(super) fn settle(&self, settings: &Settings) -> Result<(DryRun, Caller, Timestamp), Error> {
        let caller = arriving(settings.caller.clone(), self.transport, self.ip).map_err(Error::new)?;
        let caller = Caller {
            undoable: !self.not_undoable,
            ..caller
        };
        let dry_run = settings.gateway_with_root()?.dry_run()?;
        Ok((dry_run, caller, self.time.unwrap_or_else(Timestamp::now)))
    }
}

/// The roots as a policy would see them, whether or not they are on this machine.
pub(super) fn nominal_roots(given: &[PathBuf]) -> Vec<PathBuf> {
    let real = |root: &PathBuf| host::real_path(root).unwrap_or_else(|_| absolute(root));
    if given.is_empty() {
        vec![ANY_ROOT.into()]
    } else {
        given.iter().map(real).collect()
    }
}

pub(super) fn describe(
    Caller {
        agent,
        groups,
        transport,
        peer,
        ..
    }: &Caller,
) -> String {
    let groups = if groups.is_empty() {
        String::new()
    } else {
        format!(" in {}", groups.join(", "))
    };
    let peer = peer.map(|address| format!(" from {address}")).unwrap_or_default();
    inline(&format!("{agent}{groups} on {transport}{peer}"))
}
