//! Time, output, processes and memory, and that no process outlives its command.

use std::fs;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rustix::process::Signal;
use serde_json::json;

use super::{TIERS, assert_fails, confined, in_tier};
use crate::harness::call::read;
use crate::harness::exec::{User, command};
use crate::harness::process::Process;
use crate::harness::wait::eventually;
use crate::harness::{Fixture, Server, assert_mentions, code};

/// A `sleep` for a time that no other process names, by which its processes are found.
struct Sleep(String);

impl Sleep {
    fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self(format!(
            "sleep 100.{:08}{:03}",
            std::process::id(),
            COUNT.fetch_add(1, Relaxed)
        ))
    }

    fn running(&self) -> usize {
        let wanted = self.0.replace(' ', "\0") + "\0";
        let lines = fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .flat_map(|entry| fs::read(entry.path().join("cmdline")));
        lines.filter(|line| line == wanted.as_bytes()).count()
    }

    /// Sends a command with a daemon that ignores polite signals, and waits until all of it runs.
    fn start_tree(&self, server: &mut Server) -> u64 {
        let line = format!(
            "touch made; trap '' TERM HUP INT; (setsid {0} >/dev/null 2>&1 &); {0} & {0}",
            self.0
        );
        let id = server.send("tools/call", command(&line).with("timeout", 600).params());
        eventually("the command to start", || (self.running() == 3).then_some(()));
        id
    }

    fn await_the_end(&self) {
        eventually("the processes to end", || (self.running() == 0).then_some(()));
    }
}

#[test]
fn a_timeout_ends_background_jobs_too() {
    for tier in TIERS {
        let (fx, sleep) = (Fixture::new(), Sleep::new());
        let mut server = in_tier(&fx, tier, &[]);
        let failure = server.refused(command(&format!("{0} & {0}", sleep.0)).with("timeout", 1), code::LIMIT);
        assert_eq!((failure.reason.as_str(), sleep.running()), ("timeout", 0), "{tier}");
        assert_mentions(
            &failure.message,
            &[if tier == "overlay" {
                "rolled back"
            } else {
                "stays changed"
            }],
        );
    }
}

#[test]
fn a_daemon_ends_with_its_command() {
    for tier in TIERS {
        let (fx, sleep) = (Fixture::new(), Sleep::new());
        let line = format!("setsid {} & until grep -qx sleep /proc/$!/comm; do :; done", sleep.0);
        let mut server = in_tier(&fx, tier, &[]);
        server.run(&line).ok();
        assert_eq!(sleep.running(), 0, "{tier}");
    }
}

#[test]
fn cancelling_ends_every_process() {
    for tier in TIERS {
        let (fx, sleep) = (Fixture::new(), Sleep::new());
        let mut server = in_tier(&fx, tier, &[]);
        let id = sleep.start_tree(&mut server);
        server.notify("notifications/cancelled", json!({"requestId": id}));
        sleep.await_the_end();
        server.close();
        assert_eq!(fx.has("made"), tier != "overlay");
    }
}

#[test]
fn killing_the_gateway_ends_every_process() {
    for tier in TIERS {
        let (fx, sleep) = (Fixture::new(), Sleep::new());
        let mut server = in_tier(&fx, tier, &[]);
        sleep.start_tree(&mut server);
        server.stop(Signal::KILL);
        sleep.await_the_end();
        assert_eq!(fx.has("made"), tier != "overlay");
    }
}

#[test]
fn a_long_command_sends_progress_and_other_calls_go_on() {
    let fx = Fixture::with_files(&[("f", "x")]);
    let (mut server, sleep) = (in_tier(&fx, "overlay", &[]), Sleep::new());
    let mut params = command(&sleep.0).with("timeout", 600).params();
    params["_meta"] = json!({"progressToken": "watched"});
    server.send("tools/call", params);
    eventually("the command to start", || (sleep.running() == 1).then_some(()));
    let [first, second] = [(); 2].map(|()| {
        let message = server.wait_for(|message| message["params"]["progressToken"] == "watched");
        message["params"]["progress"].as_f64().unwrap()
    });
    assert!(first < second);
    assert_eq!([server.content(read("f")), server.run("cat f").ok()], ["x"; 2]);
    assert_eq!(sleep.running(), 1);
}

#[test]
fn a_signal_gives_a_negative_returncode() {
    for tier in TIERS {
        let fx = Fixture::new();
        let mut server = in_tier(&fx, tier, &[]);
        for (line, code) in [
            ("kill -KILL $$", -9),
            ("kill -TERM $$", -15),
            ("kill -PIPE $$", -13),
            ("exit 137", 137),
        ] {
            assert_eq!(server.run(line).code(), code, "{line} in {tier}");
        }
    }
}

#[test]
fn a_line_of_600_mb_keeps_its_head_and_tail_in_flat_memory() {
    let fx = Fixture::new();
    let mut server = in_tier(&fx, "overlay", &[]);
    let process = Process(server.pid());
    server.run("true").ok();
    let before = process.status("VmHWM") >> 10;
    let ran = server.run(r"printf head; head -c 600000000 /dev/zero | tr '\0' x; printf tail");
    let stdout = ran.ok();
    let (head, rest) = stdout.split_once("\n[… ").unwrap();
    let (cut, tail) = (
        rest.split_once(" bytes cut").unwrap().0,
        rest.split_once('\n').unwrap().1,
    );
    assert!(head.starts_with("headx") && tail.ends_with("xtail") && head.len() + tail.len() <= 1 << 20);
    assert_eq!(head.len() + cut.parse::<usize>().unwrap() + tail.len(), 600_000_008);
    assert_eq!(ran.body["truncated"], true);
    process.assert_peak_below(before + 48);
}

#[test]
fn binary_output_fits_the_reply() {
    let fx = Fixture::new();
    let mut server = in_tier(&fx, "overlay", &[]);
    assert_eq!(server.run(r"printf 'a\0\377b'").ok(), "a\0\u{fffd}b");
    // Each NUL takes 13 bytes of the reply, whose size the client checks.
    let ran = server.run("head -c 1000000 /dev/zero; head -c 1000000 /dev/zero >&2");
    assert!(ran.ok().contains("bytes cut") && ran.stderr().contains("bytes cut"));
}

#[test]
fn too_many_processes_end_the_command() {
    for (user, tier) in confined().chain([(User::Root, "off")]) {
        let (fx, sleep) = (Fixture::new(), Sleep::new());
        let mut server = Server::exec(&fx, user, &["--sandbox", tier, "--exec-max-processes", "20"]);
        server.run("for n in $(seq 50); do env true; done").ok();
        let failure = server
            .run(&format!("for n in $(seq 25); do {} & done; wait", sleep.0))
            .refused(code::LIMIT);
        assert_mentions(&failure.message, &["--exec-max-processes"]);
        assert_eq!(sleep.running(), 0, "{user:?} in {tier}");
    }
}

#[test]
fn the_memory_limit_counts_all_processes_together() {
    let script = "import sys, time\nheld = b'x' * (40 << 20)\ntime.sleep(int(sys.argv[1]))";
    for tier in TIERS {
        let fx = Fixture::with_files(&[("hold.py", script)]);
        let mut server = in_tier(&fx, tier, &["--exec-max-memory", "67108864"]);
        server.run("python3 hold.py 0").ok();
        let failure = server
            .run("python3 hold.py 100 & python3 hold.py 100")
            .refused(code::LIMIT);
        assert_mentions(&failure.message, &["--exec-max-memory"]);
        if tier == "overlay" {
            assert_fails(&mut server, "head -c 70000000 /dev/zero > /dev/shm/large");
        }
    }
}
