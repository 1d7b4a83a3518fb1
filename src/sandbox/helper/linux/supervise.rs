//! Watches a command until it ends, the gateway hangs up or it outgrows its limits, and then ends
//! every process that came of it.

use std::collections::HashMap;
use std::fs;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};

use crate::sandbox::helper::error::{Context, SetupResult};
use crate::sandbox::plan::{Plan, Report};

const CHECK_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// `None` if the gateway hung up.
pub(super) fn run_to_end(command: Pid, socket: &UnixStream, plan: &Plan) -> SetupResult<Option<Report>> {
    let report = watch(command, socket, plan);
    kill_descendants();
    report
}

fn watch(command: Pid, socket: &UnixStream, plan: &Plan) -> SetupResult<Option<Report>> {
    let handle = rustix::process::pidfd_open(command, PidfdFlags::empty()).context("watch the command")?;
    let mut next_check = Instant::now();
    loop {
        let mut watched = [PollFd::new(socket, PollFlags::IN), PollFd::new(&handle, PollFlags::IN)];
        let _ = poll(&mut watched, Some(&CHECK_INTERVAL));
        if watched.first().is_some_and(|socket| !socket.revents().is_empty()) {
            return Ok(None);
        }
        while let Ok(Some((ended, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if ended == command {
                let by_signal = || status.terminating_signal().map(|signal| -signal);
                return Ok(status.exit_status().or_else(by_signal).map(Report::Exited));
            }
        }
        let now = Instant::now();
        if now >= next_check {
            if let Some(report) = exceeded_limit(plan) {
                return Ok(Some(report));
            }
            // With many processes a check is slow, so at most a tenth of the time goes to checks.
            next_check = now + 10 * now.elapsed();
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

/// Orphans become children of this process, so once it has no child there is no descendant left.
fn kill_descendants() {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return,
            Ok(Some(_)) => continue,
            _ => {}
        }
        if rustix::process::getpid().is_init() {
            // As a group, 1 means every process in the namespace.
            let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
        } else {
            for (process, _) in descendants() {
                let _ = rustix::process::kill_process(process, Signal::KILL);
            }
        }
        std::thread::sleep(std::time::Duration::from_micros(500));
    }
}
