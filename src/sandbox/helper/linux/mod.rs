//! The helper on Linux.

mod files;
mod filter;
mod masks;
mod namespaces;
mod rules;
mod supervise;
mod sys;

use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;

use rustix::process::{DumpableBehavior, Resource, Rlimit};

pub(crate) use sys::landlock_version;

use super::{Doing, Problem, SCOPED_LANDLOCK, Step, command_for, explain_failed_start};
use crate::sandbox::plan::{Confinement, Plan, Report};

/// Returns in each process that it forks, too, but with a report in only one.
pub(super) fn run(plan: &Plan, socket: &UnixStream) -> Step<Option<Report>> {
    sys::close_others_on_exec().doing("close inherited descriptors")?;
    if let Confinement::Overlay(namespace) = &plan.confinement {
        if !namespaces::enter(plan)? {
            return Ok(None);
        }
        files::build(namespace, plan)?;
        namespaces::wait_for_file_times_to_pass(namespace.not_before);
    }
    // The command has this process's user, and must not be able to trace it or take its socket.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).doing("shield the helper")?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).doing("adopt orphans")?;
    match sys::fork(0).doing("start the command")? {
        Some(command) => supervise::until_the_end(command, socket, plan),
        None => become_command(plan),
    }
}

fn become_command(plan: &Plan) -> Step<Option<Report>> {
    rustix::process::setsid().doing("leave the terminal")?;
    // A core file would land in the root.
    let none = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    rustix::process::setrlimit(Resource::Core, none).doing("forbid core files")?;
    match &plan.confinement {
        Confinement::Overlay(namespace) => {
            rules::back_up_namespace(namespace).and_then(|()| filter::drop_privileges(plan))?
        }
        Confinement::Landlock(grants) => rules::enforce(grants).and_then(|()| filter::drop_privileges(plan))?,
        Confinement::Off => {}
    }
    let error = command_for(plan).map_or_else(|error| error, |mut command| command.exec());
    std::process::exit(explain_failed_start(plan, &error))
}
