//! What a running server holds, and caps on that, from outside.

use std::fs;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    pub fn id(self) -> Pid {
        Pid::from_raw(self.0.try_into().unwrap()).unwrap()
    }

    /// A number from `/proc/PID/status`. Sizes are in KiB.
    pub fn status(self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))
            .unwrap();
        value.trim_end_matches("kB").trim().parse().unwrap()
    }

    pub fn descriptors(self) -> u64 {
        fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().count() as u64
    }

    pub fn cap(self, resource: Resource, most: u64) {
        prlimit(
            Some(self.id()),
            resource,
            Rlimit {
                current: Some(most),
                ..getrlimit(resource)
            },
        )
        .unwrap();
    }

    pub fn uncap(self, resource: Resource) {
        self.cap(resource, getrlimit(resource).maximum.unwrap_or(u64::MAX));
    }

    #[track_caller]
    pub fn assert_peak_below(self, mebibytes: u64) {
        let peak = self.status("VmHWM") >> 10;
        println!("peak memory: {peak} MiB");
        assert!(peak < mebibytes, "the peak was {peak} MiB");
    }
}
