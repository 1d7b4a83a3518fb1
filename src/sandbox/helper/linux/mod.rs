//! The helper on Linux: enters the namespaces, builds the mounts, and forks. The child confines itself and waits to
//! become the command, and the parent supervises it.

mod copies;
mod kept;
mod landlock_rules;
mod masks;
mod mounts;
mod namespaces;
mod privileges;
mod renames;
mod stand_ins;
mod supervise;
mod sys;

use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::time::Duration;

use rustix::process::{DumpableBehavior, Resource};

pub(in crate::trusted::sandbox) use sys::has_scoped_landlock;

use super::error::{Context, SetupResult};
use super::launch::{command_for, explain_failed_start};
use crate::sandbox::channel::Channel;
use crate::sandbox::plan::{Confinement, Launch, Order, Plan, Report};
use mounts::Overlays;
use supervise::Supervisor;

/// On a loopback, only a server whose queue is full takes any time.
const MAX_DIAL_TIME: Duration = Duration::from_millis(200);

/// This also returns in the processes that it forks. Only one of them has a report.
pub(super) fn run(order: Order, descriptors: Vec<OwnedFd>, gateway: &Channel) -> SetupResult<Option<Report>> {
    sys::close_others_on_exec().context("close inherited descriptors")?;
    match order {
        Order::Build { plan, run_dir } => build_and_run(&plan, &run_dir, descriptors, gateway),
        Order::MakeLoopback => {
            if let Some(loopback) = namespaces::make_loopback()? {
                gateway.send(&Report::Done, &loopback).context("answer the gateway")?;
            }
            Ok(None)
        }
        Order::JoinLoopback => namespaces::join_loopback(descriptors).map(|()| dial_for(gateway)),
        _ => Ok(None),
    }
}

/// The gateway has threads, so it cannot enter the agent's network itself to make a socket there.
fn dial_for(gateway: &Channel) -> Option<Report> {
    gateway.send(&Report::Done, &[]).ok()?;
    while let Ok((Order::Dial(address), _)) = gateway.receive() {
        let stream = TcpStream::connect_timeout(&address, MAX_DIAL_TIME).ok();
        gateway
            .send(&Report::Done, &Vec::from_iter(stream.map(OwnedFd::from)))
            .ok()?;
    }
    None
}

fn build_and_run(
    plan: &Plan,
    run_dir: &Path,
    loopback: Vec<OwnedFd>,
    gateway: &Channel,
) -> SetupResult<Option<Report>> {
    let mut overlays = Overlays::default();
    if let Confinement::Overlay(namespace) = &plan.confinement {
        if !namespaces::enter_for_command(plan, loopback)? {
            return Ok(None);
        }
        overlays = mounts::build(namespace, plan, run_dir)?;
    }
    // The command has this process's user, and must not be able to trace it or take its socket.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable).context("shield the helper")?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).context("adopt orphans")?;
    let (child, parent) = Channel::pair().context("make a socket")?;
    let Some(command) = sys::fork(0).context("start the command")? else {
        drop(child);
        return become_command(plan, &parent);
    };
    drop(parent);
    // If the child failed, it has told the gateway why.
    let Ok((Report::Done, mut listener)) = child.receive() else {
        return Ok(None);
    };
    gateway
        .send(&Report::Done, &overlays.roots)
        .context("answer the gateway")?;
    let launch = loop {
        match gateway.receive() {
            Ok((Order::Start(launch), _)) => break launch,
            Ok((Order::ForgetNames, _)) => overlays.forget_names(gateway)?,
            _ => return Ok(None),
        }
    };
    child.send(&launch, &[]).context("start the command")?;
    Supervisor {
        command,
        gateway,
        plan,
        overlays: &overlays,
        renames: listener.pop(),
    }
    .run_to_end(launch.waits_for_all)
}

fn become_command(plan: &Plan, parent: &Channel) -> SetupResult<Option<Report>> {
    rustix::process::setsid().context("leave the terminal")?;
    // A core file would be written into the root.
    privileges::set_limit(Resource::Core, 0).context("forbid core files")?;
    let mut listener = None;
    match &plan.confinement {
        Confinement::Overlay(namespace) => {
            landlock_rules::enforce_in_namespace(namespace).and_then(|()| privileges::drop_privileges(plan))?;
            // A container's runtime may have the one listener that a process can have. Renames then stay as they are.
            listener = sys::listen_for(renames::CALLS).ok();
        }
        Confinement::Landlock(grants) => {
            landlock_rules::enforce(grants).and_then(|()| privileges::drop_privileges(plan))?
        }
        Confinement::Off => {}
    }
    parent
        .send(&Report::Done, &Vec::from_iter(listener))
        .context("answer the helper")?;
    let Ok((launch, _)) = parent.receive::<Launch>() else {
        return Ok(None);
    };
    namespaces::wait_for_file_times_to_pass(launch.not_before);
    let error = command_for(&launch).map_or_else(|error| error, |mut command| command.exec());
    std::process::exit(explain_failed_start(&launch, &error))
}
