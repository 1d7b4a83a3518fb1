//! New user, mount, PID and IPC namespaces for a command, with the helper's child as their first process.
//!
//! An agent's commands share one network namespace. Only a process with rights over the user namespace that owns it can
//! join it, so each command's user namespace is made inside that one. There the command has no rights over the network.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, SystemTime};

use rustix::net::{AddressFamily, SocketType};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::sys;
use crate::platform;
use crate::sandbox::helper::error::{Context, SetupError, SetupResult};
use crate::sandbox::plan::{PROXY_PORT, Plan};

const NAMESPACE_ADVICE: &str = "This host restricts user namespaces. The operator can allow them: on Ubuntu 24.04 and \
    later, with an AppArmor profile for fsgate that has the rule `userns,`; in a container, with a seccomp and \
    AppArmor profile that allow them and an unmasked /proc; elsewhere, with the sysctls user.max_user_namespaces and \
    kernel.unprivileged_userns_clone. Or choose a weaker tier: --sandbox landlock, or --sandbox off. \
    `fsgate doctor` shows what this host can enforce.";

pub(super) fn with_namespace_advice(SetupError(problem): SetupError) -> SetupError {
    SetupError(format!("{problem} {NAMESPACE_ADVICE}"))
}

/// Returns the user namespace, the network namespace and the proxy's socket in their first process, and `None` in its parent.
#[expect(
    clippy::disallowed_methods,
    reason = "these files of /proc are the new namespaces' own"
)]
pub(super) fn make_loopback() -> SetupResult<Option<Vec<OwnedFd>>> {
    if !enter(libc::CLONE_NEWUSER | libc::CLONE_NEWNET)? {
        return Ok(None);
    }
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None).map_err(io::Error::from);
    socket
        .and_then(|socket| sys::bring_up_loopback(&socket))
        .context("start loopback")
        .map_err(with_namespace_advice)?;
    // Nobody else is on this network, so a server may take port 80.
    let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    let open = |kind| File::open(format!("/proc/self/ns/{kind}")).map(OwnedFd::from);
    let proxy = TcpListener::bind((Ipv4Addr::LOCALHOST, PROXY_PORT)).map(OwnedFd::from);
    let namespaces: io::Result<_> = ["user", "net"].into_iter().map(open).chain([proxy]).collect();
    namespaces.map(Some).context("keep the network namespace")
}

/// `loopback` has the namespaces that [`make_loopback`] returned.
pub(super) fn join_loopback(loopback: Vec<OwnedFd>) -> SetupResult {
    let [user, network] = <[_; 2]>::try_from(loopback).map_err(|_| SetupError("there is no loopback.".into()))?;
    move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User))
        .and_then(|()| move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network)))
        .context("join the agent's loopback")
        .map_err(with_namespace_advice)
}

/// The result is that of [`enter`].
pub(super) fn enter_for_command(plan: &Plan, loopback: Vec<OwnedFd>) -> SetupResult<bool> {
    if !plan.network {
        join_loopback(loopback)?;
    }
    enter(libc::CLONE_NEWUSER | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC)
}

/// Returns true in the namespaces' first process, and false in its parent once that has ended.
fn enter(kinds: libc::c_int) -> SetupResult<bool> {
    let (mut wait, mut go) = io::pipe().context("make a pipe")?;
    if let Some(first) = sys::fork(kinds)
        .context("make a user namespace")
        .map_err(with_namespace_advice)?
    {
        let mapped = map_users(first).and_then(|()| go.write_all(b"!"));
        drop(go);
        while matches!(
            rustix::process::waitpid(Some(first), WaitOptions::empty()),
            Err(rustix::io::Errno::INTR)
        ) {}
        return mapped
            .map(|()| false)
            .context("map users into a user namespace")
            .map_err(with_namespace_advice);
    }
    drop(go);
    // When this process ends, the kernel ends every other in the namespace.
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).context("follow the helper's end")?;
    if wait.read_exact(&mut [0]).is_err() {
        std::process::exit(1);
    }
    Ok(true)
}

/// Ids stay what they are. An ordinary user can map only their own; root maps all, since it
/// works on other users' files.
#[expect(
    clippy::disallowed_methods,
    reason = "this writes the id maps of the helper's child in /proc"
)]
fn map_users(child: Pid) -> io::Result<()> {
    let file = |name: &str| format!("/proc/{}/{name}", child.as_raw_nonzero());
    std::fs::write(file("setgroups"), "deny")?;
    for (name, own) in [
        ("uid_map", rustix::process::geteuid().as_raw()),
        ("gid_map", rustix::process::getegid().as_raw()),
    ] {
        let map_all = || {
            let ranges = std::fs::read_to_string(format!("/proc/self/{name}"))?;
            std::fs::write(
                file(name),
                ranges.lines().filter_map(identity_mapping).collect::<String>(),
            )
        };
        if !platform::is_root() || map_all().is_err() {
            std::fs::write(file(name), format!("{own} {own} 1\n"))?;
        }
    }
    Ok(())
}

/// Maps the range in a line of this process's own `uid_map` or `gid_map` onto itself.
fn identity_mapping(line: &str) -> Option<String> {
    let mut fields = line.split_whitespace();
    let first = fields.next()?;
    Some(format!("{first} {first} {}\n", fields.nth(1)?))
}

/// After this, any change that anyone makes to a file carries a time later than `time`.
pub(super) fn wait_for_file_times_to_pass(time: SystemTime) {
    // Bounded, in case the clock is set back.
    for _ in (0..100).take_while(|_| sys::file_clock() <= time) {
        std::thread::sleep(Duration::from_micros(200));
    }
}
