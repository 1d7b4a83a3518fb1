//! Watches a command until it ends, the gateway hangs up or it outgrows its limits, and then ends
//! every process that came of it.

use std::collections::HashMap;
use std::fs;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions};

use super::{Doing, Step};
use crate::sandbox::plan::{Plan, Report};

const LOOK_EVERY: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 50_000_000,
};

/// `None` if the gateway hung up.
pub(super) fn until_the_end(command: Pid, socket: &UnixStream, plan: &Plan) -> Step<Option<Report>> {
    let report = watch(command, socket, plan);
    end_all();
    report
}

fn watch(command: Pid, socket: &UnixStream, plan: &Plan) -> Step<Option<Report>> {
    let handle = rustix::process::pidfd_open(command, PidfdFlags::empty()).doing("watch the command")?;
    let mut next_look = Instant::now();
    loop {
        let mut watched = [PollFd::new(socket, PollFlags::IN), PollFd::new(&handle, PollFlags::IN)];
        let _ = poll(&mut watched, Some(&LOOK_EVERY));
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
        if now >= next_look {
            if let Some(report) = excess(plan) {
                return Ok(Some(report));
            }
            // Among many processes, looking must not become the main work.
            next_look = now + 10 * now.elapsed();
        }
    }
}

/// Limits of the kernel's own would bind neither root nor a whole tree, unless the host grants cgroups.
fn excess(plan: &Plan) -> Option<Report> {
    let processes = descendants();
    if processes.iter().map(|(_, threads)| threads).sum::<u64>() > plan.most_processes {
        return Some(Report::TooManyProcesses);
    }
    let memory = |file: &str, fields: [&str; 3]| {
        let of_one = |(process, _): &(Pid, _)| {
            let text = fs::read_to_string(format!("/proc/{}/{file}", process.as_raw_nonzero())).ok()?;
            let kib = |line: &str| {
                fields
                    .iter()
                    .find_map(|field| line.strip_prefix(field))?
                    .trim_end_matches("kB")
                    .trim()
                    .parse::<u64>()
                    .ok()
            };
            Some(text.lines().filter_map(kib).sum::<u64>() << 10)
        };
        processes.iter().map(of_one).collect::<Vec<_>>()
    };
    let quick = memory("status", ["RssAnon:", "RssShmem:", "VmSwap:"]);
    if quick.iter().flatten().sum::<u64>() <= plan.most_memory {
        return None;
    }
    // The quick count takes the pages that forks share once for each.
    let exact = memory("smaps_rollup", ["Pss_Anon:", "Pss_Shmem:", "SwapPss:"]);
    let used: u64 = exact
        .into_iter()
        .zip(quick)
        .filter_map(|(exact, quick)| exact.or(quick))
        .sum();
    (used > plan.most_memory).then_some(Report::TooMuchMemory)
}

/// Each process below this one, with its number of threads.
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

/// Orphans fall to this process, so once it has no child there is nothing left.
fn end_all() {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => return,
            Ok(Some(_)) => continue,
            _ => {}
        }
        if rustix::process::getpid().is_init() {
            // As a group, 1 means every process in the namespace, at one stroke.
            let _ = rustix::process::kill_process_group(Pid::INIT, Signal::KILL);
        } else {
            for (process, _) in descendants() {
                let _ = rustix::process::kill_process(process, Signal::KILL);
            }
        }
        std::thread::sleep(std::time::Duration::from_micros(500));
    }
}
