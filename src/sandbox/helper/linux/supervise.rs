//! Watches a command until it ends, the gateway hangs up or it outgrows its limits, and then ends
//! every process that came of it.

use std::collections::HashMap;
use std::fs;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};

use super::mounts::Overlays;
use super::renames;
use crate::sandbox::channel::Channel;
use crate::sandbox::helper::error::{Context, SetupResult};
use crate::sandbox::helper::launch::STOP_GRACE;
use crate::sandbox::plan::{Exit, Order, Plan, Report};

const CHECK_INTERVAL: Duration = Duration::from_millis(50);
/// What a line leaves running has this long to finish, as the far end of a process substitution needs.
const STRAGGLER_GRACE: Duration = Duration::from_millis(50);

pub(super) struct Supervisor<'a> {
    pub command: Pid,
    pub gateway: &'a Channel,
    pub plan: &'a Plan,
    pub overlays: &'a Overlays,
    /// Where the kernel reports the command's renames.
    pub renames: Option<OwnedFd>,
}

impl Supervisor<'_> {
    /// `None` if the gateway hung up.
    pub(super) fn run_to_end(mut self, waits_for_all: bool) -> SetupResult<Option<Report>> {
        let report = self.watch(waits_for_all);
        while has_children(|_, _| {}) {
            signal_descendants(Signal::KILL);
            std::thread::sleep(Duration::from_micros(500));
        }
        report
    }

    fn watch(&mut self, waits_for_all: bool) -> SetupResult<Option<Report>> {
        let handle = rustix::process::pidfd_open(self.command, PidfdFlags::empty()).context("watch the command")?;
        let mut code = None;
        let mut deadline = None;
        let mut next_check = Instant::now() + CHECK_INTERVAL;
        loop {
            let interval = if deadline.is_some() {
                CHECK_INTERVAL / 25
            } else {
                CHECK_INTERVAL
            };
            if self.wait_for_order(code.is_none().then_some(&handle), interval) {
                match self.gateway.receive() {
                    Ok((Order::Stop, _)) => {
                        signal_descendants(Signal::TERM);
                        deadline.get_or_insert(Instant::now() + STOP_GRACE);
                    }
                    Ok((Order::ForgetNames, _)) => self.overlays.forget_names(self.gateway)?,
                    _ => return Ok(None),
                }
            }
            let is_any_left = has_children(|ended, status| code = code.or((ended == self.command).then_some(status)));
            let now = Instant::now();
            if !is_any_left || deadline.is_some_and(|deadline| now >= deadline) {
                return Ok(Some(Report::Exited(Exit {
                    code: code.unwrap_or(-Signal::KILL.as_raw()),
                    killed: if is_any_left { descendants().len() } else { 0 },
                })));
            }
            if code.is_some() && !waits_for_all {
                deadline.get_or_insert(now + STRAGGLER_GRACE);
            }
            if now >= next_check {
                if let Some(report) = exceeded_limit(self.plan) {
                    return Ok(Some(report));
                }
                // With many processes a check is slow, so at most a tenth of the time goes to checks.
                next_check = now + CHECK_INTERVAL.max(10 * now.elapsed());
            }
        }
    }

    /// Waits at most until `command` ends, and answers a rename if one comes. Returns whether an order is waiting.
    fn wait_for_order(&mut self, command: Option<&OwnedFd>, time: Duration) -> bool {
        let sources = [self.gateway.0.as_fd()]
            .into_iter()
            .chain(self.renames.iter().chain(command).map(AsFd::as_fd));
        let mut watched = Vec::from_iter(sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)));
        let _ = poll(&mut watched, Timespec::try_from(time).ok().as_ref());
        let [order, rename] = [0, 1].map(|at| watched.get(at).map_or(PollFlags::empty(), PollFd::revents));
        match &self.renames {
            Some(listener) if rename.contains(PollFlags::IN) => renames::serve(listener, &self.overlays.devices),
            // No process is left that could call.
            Some(_) if !rename.is_empty() => self.renames = None,
            _ => {}
        }
        !order.is_empty()
    }
}

/// Reaps those that have ended, and gives `ended` each one's exit code, or minus its signal. Orphans become children of
/// this process, so once it has no child there is no descendant left.
fn has_children(mut ended: impl FnMut(Pid, i32)) -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some((child, status))) => {
                let by_signal = || -status.terminating_signal().unwrap_or_default();
                ended(child, status.exit_status().unwrap_or_else(by_signal));
            }
            waited => return waited.err() != Some(Errno::CHILD),
        }
    }
}

fn signal_descendants(signal: Signal) {
    if rustix::process::getpid().is_init() {
        // As a group, 1 means every process in the namespace.
        let _ = rustix::process::kill_process_group(Pid::INIT, signal);
    } else {
        for (process, _) in descendants() {
            let _ = rustix::process::kill_process(process, signal);
        }
    }
}

/// The limits are polled, because the kernel's own would bind neither root nor a whole tree, unless the host grants cgroups.
fn exceeded_limit(plan: &Plan) -> Option<Report> {
    let processes = descendants();
    if processes.iter().map(|(_, threads)| threads).sum::<u64>() > plan.max_processes {
        return Some(Report::TooManyProcesses);
    }
    let memory = |file, fields| -> Vec<_> {
        processes
            .iter()
            .map(|(process, _)| memory_of(*process, file, fields))
            .collect()
    };
    let quick = memory("status", ["RssAnon:", "RssShmem:", "VmSwap:"]);
    if quick.iter().flatten().sum::<u64>() <= plan.max_memory {
        return None;
    }
    // The quick count takes the pages that forks share once for each.
    let exact = memory("smaps_rollup", ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);
    let used: u64 = exact
        .into_iter()
        .zip(quick)
        .filter_map(|(exact, quick)| exact.or(quick))
        .sum();
    (used > plan.max_memory).then_some(Report::TooMuchMemory)
}

/// The sum of these fields of one of the process's files in /proc, in bytes.
#[expect(
    clippy::disallowed_methods,
    reason = "this reads the kernel's figures for the command's processes"
)]
fn memory_of(process: Pid, file: &str, fields: [&str; 3]) -> Option<u64> {
    let text = fs::read_to_string(format!("/proc/{}/{file}", process.as_raw_nonzero())).ok()?;
    let values = text
        .lines()
        .filter_map(|line| fields.iter().find_map(|field| line.strip_prefix(field)));
    Some(
        values
            .filter_map(|kib| kib.trim_end_matches("kB").trim().parse::<u64>().ok())
            .sum::<u64>()
            << 10,
    )
}

/// Each process below this one, with its number of threads.
#[expect(clippy::disallowed_methods, reason = "this reads the kernel's list of processes")]
fn descendants() -> Vec<(Pid, u64)> {
    let describe = |entry: fs::DirEntry| {
        let process = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name, in brackets, may hold anything.
        let mut fields = std::str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?)
            .ok()?
            .split_whitespace();
        Some((
            Pid::from_raw(fields.nth(1)?.parse().ok()?)?,
            (process, fields.nth(15)?.parse().ok()?),
        ))
    };
    let mut children = HashMap::<Pid, Vec<(Pid, u64)>>::new();
    for (parent, child) in fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(describe)
    {
        children.entry(parent).or_default().push(child);
    }
    let mut found = children.remove(&rustix::process::getpid()).unwrap_or_default();
    let mut visited = 0;
    while let Some(&(process, _)) = found.get(visited) {
        found.extend(children.remove(&process).unwrap_or_default());
        visited += 1;
    }
    found
}
