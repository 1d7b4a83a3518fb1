//! The helper on Linux: enters the namespaces, builds the mounts, and forks. The child confines itself and becomes the
//! command, and the parent supervises it.

mod landlock_rules;
mod masks;
mod mounts;
mod namespaces;
mod privileges;
mod stand_ins;
mod supervise;
mod sys;

use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use rustix::process::{DumpableBehavior, Resource};

pub(in crate::trusted::sandbox) use sys::has_scoped_landlock;

use super::error::{Context, SetupResult};
use super::launch::{command_for, explain_failed_start};
use crate::sandbox::plan::{Confinement, Plan, Report};

/// This also returns in the processes that it forks. Only one of them has a report.
pub(super) fn run(plan: &Plan, socket: &UnixStream) -> SetupResult<Option<Report>> {
    sys::close_others_on_exec().context("close inherited descriptors")?;
    if let Confinement::Overlay(namespace) = &plan.confinement {
        if !namespaces::enter(plan)? {
            return Ok(None);
        }
        mounts::build(namespace, plan)?;
        namespaces::wait_for_file_times_to_pass(namespace.not_before);
    }
    // The command has this process's user, and must not be able to trace it or take its socket.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).context("shield the helper")?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).context("adopt orphans")?;
    match sys::fork(0).context("start the command")? {
        Some(command) => supervise::run_to_end(command, socket, plan),
        None => become_command(plan),
    }
}

fn become_command(plan: &Plan) -> SetupResult<Option<Report>> {
    rustix::process::setsid().context("leave the terminal")?;
    // A core file would be written into the root.
    privileges::set_limit(Resource::Core, 0).context("forbid core files")?;
    match &plan.confinement {
        Confinement::Overlay(namespace) => {
            landlock_rules::enforce_in_namespace(namespace).and_then(|()| privileges::drop_privileges(plan))?
        }
        Confinement::Landlock(grants) => {
            landlock_rules::enforce(grants).and_then(|()| privileges::drop_privileges(plan))?
        }
        Confinement::Off => {}
    }
    let error = command_for(plan).map_or_else(|error| error, |mut command| command.exec());
    std::process::exit(explain_failed_start(plan, &error))
}
