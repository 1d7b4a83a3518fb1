//! `kill -9` at seeded moments in writes, folder moves and landings, in the recovery from them, and in their undo.
//!
//! A moment is a count of changes to names in the root and the journal, so it falls inside the
//! work on a machine of any speed.

use std::collections::BTreeMap;
use std::fs;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::Value;

use super::is_long;
use crate::harness::call::*;
use crate::harness::exec::{TOOL, User, command};
use crate::harness::tree::Tree;
use crate::harness::{Fixture, Server, log};

/// A call, and the names in the root that it alone changes. The first is among its arguments.
type Step = (Call, &'static [&'static str]);

fn writes() -> Vec<Step> {
    let text = "new text\n".repeat(4000);
    vec![
        (write("written", &text), &["written"]),
        (append("appended", &text), &["appended"]),
        (replace("edited", "old", "new"), &["edited"]),
        (create("parents/of/f").with("content", text), &["parents"]),
        (move_file("renamed", "replaced").overwriting(), &["renamed", "replaced"]),
    ]
}

fn folder_moves() -> Vec<Step> {
    vec![
        (move_dir("first", "second").overwriting(), &["first", "second"]),
        (move_dir("third", "parents/of/it"), &["third", "parents"]),
        (copy_dir("source", "fourth").overwriting(), &["fourth"]),
    ]
}

fn landing() -> Vec<Step> {
    let line = "echo new > written && echo more >> appended && mv renamed replaced && rm -r first \
                && mkdir parents && mv third parents && echo new > second/sub/f && ln -s written link";
    let names = &[
        "written", "appended", "renamed", "replaced", "first", "parents", "third", "second", "link",
    ];
    vec![(command(line).with("timeout", 80), names)]
}

fn set_scene(fx: &Fixture) {
    for path in fx.root.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
    }
    for name in ["written", "appended", "edited", "renamed", "replaced"] {
        fx.write(name, format!("old {name}\n").repeat(500));
    }
    for name in ["first", "second", "third", "fourth", "source"] {
        fx.write(format!("{name}/sub/f"), name);
        fx.write(format!("{name}/only-in-{name}"), name);
    }
}

fn part(tree: &Tree, is_wanted: impl Fn(&str) -> bool) -> Tree {
    tree.clone()
        .into_iter()
        .filter(|(path, _)| is_wanted(path.split('/').next().unwrap()))
        .collect()
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }
}

/// Names that come and go in the root and the journal.
struct Events(OwnedFd);

impl Events {
    fn watch(fx: &Fixture) -> Self {
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).unwrap();
        for folder in [&fx.root, &fx.state.join("journal")] {
            inotify::add_watch(
                &events,
                folder,
                WatchFlags::CREATE | WatchFlags::MOVE | WatchFlags::DELETE,
            )
            .unwrap();
        }
        Self(events)
    }

    fn take(&self) -> usize {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        std::iter::from_fn(|| reader.next().ok().map(drop)).count()
    }

    fn wait_for(&self, mut count: usize, server: &Server) {
        while count > 0 {
            let ready = poll(
                &mut [PollFd::new(&self.0, PollFlags::IN)],
                Some(&Timespec {
                    tv_sec: 300,
                    tv_nsec: 0,
                }),
            );
            assert_ne!(ready, Ok(0), "the work stands still:\n{}", server.stderr());
            count = count.saturating_sub(self.take());
        }
    }
}

/// One kind of work, and what it does when it is left alone.
struct Work {
    name: &'static str,
    steps: Vec<Step>,
    before: Tree,
    after: Tree,
    events: usize,
}

impl Work {
    fn rehearse(fx: &Fixture, name: &'static str, steps: Vec<Step>) -> Self {
        set_scene(fx);
        let mut work = Self {
            name,
            steps,
            before: fx.tree(),
            after: Tree::new(),
            events: 0,
        };
        let (mut server, events) = (work.serve(fx), Events::watch(fx));
        for (call, _) in &work.steps {
            server.call(call).ok();
        }
        server.close();
        (work.after, work.events) = (fx.tree(), events.take());
        work
    }

    fn serve(&self, fx: &Fixture) -> Server {
        // A copy flushes the whole disk, which takes as long as other programs' writes make it.
        let flags = ["--call-timeout", "3600"];
        let is_command = self.steps[0].0.tool == TOOL;
        let mut server = Server::spawn(if is_command {
            fx.exec_command(User::Ordinary, &flags)
        } else {
            fx.wrapped(User::Ordinary.wrapper(), &flags)
        });
        server.patience = Duration::from_secs(300);
        server.initialize("2025-11-25");
        server.result("tools/call", exists("written").params());
        server
    }

    /// Judges the root after recovery by the killed server's `records`, and names each step's fate.
    fn judge(&self, tree: &Tree, replies: &[Option<Value>], records: &[Value]) -> Vec<&'static str> {
        let is_bystander = |top: &str| !self.steps.iter().any(|(_, names)| names.contains(&top));
        assert_eq!(
            part(tree, is_bystander),
            part(&self.before, is_bystander),
            "something is lost or left over"
        );
        let judge = |((call, names), reply): (&Step, &Option<Value>)| {
            let [now, old, new] = [tree, &self.before, &self.after].map(|tree| part(tree, |top| names.contains(&top)));
            assert!(
                old != new && (now == old || now == new),
                "{call} is half done: {:?}",
                now.keys()
            );
            let recorded = |kind: &str| {
                let is_about =
                    |record: &&Value| record["tool"] == call.tool && record["arguments"].to_string().contains(names[0]);
                let has_changes = |record: &Value| !record["changes"].as_array().unwrap().is_empty();
                records
                    .iter()
                    .filter(is_about)
                    .find(|record| record["kind"] == kind && has_changes(record))
            };
            assert!(
                now == old || recorded("intent").is_some(),
                "{call} happened off the record"
            );
            assert!(
                now == new || recorded("call").is_none(),
                "{call} is on record, but was undone"
            );
            let Some(reply) = reply else {
                return if now == new { "done, unanswered" } else { "not done" };
            };
            assert_ne!(reply["result"]["isError"], true, "{reply}");
            assert_eq!(
                recorded("call").map(|record| &record["outcome"]),
                Some(&"ok".into()),
                "{call}: {reply}"
            );
            "acknowledged"
        };
        self.steps.iter().zip(replies).map(judge).collect()
    }
}

/// The segment that `server` has open.
fn stream_of(fx: &Fixture, server: &Server) -> PathBuf {
    let open = fs::read_dir(format!("/proc/{}/fd", server.pid()))
        .unwrap()
        .flat_map(|link| link.unwrap().path().read_link());
    open.into_iter()
        .find(|file| file.parent() == Some(&fx.state.join("audit")))
        .unwrap()
}

fn has_notes(fx: &Fixture) -> bool {
    fx.state
        .join("journal")
        .read_dir()
        .unwrap()
        .any(|note| fx.bytes(note.unwrap().path()).contains(&b'\n'))
}

#[test]
fn after_each_kill_files_are_whole_and_acknowledged_changes_are_on_record() {
    let seed = std::env::var("FAULTS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (fx, mut dice) = (Fixture::new(), Dice(seed));
    let works = [
        ("writes", writes()),
        ("folder moves", folder_moves()),
        ("landings", landing()),
    ]
    .map(|(name, steps)| Work::rehearse(&fx, name, steps));
    let mut tally = BTreeMap::<String, u32>::new();
    let mut count = |what: String| *tally.entry(what).or_default() += 1;

    let mut server = works[0].serve(&fx);
    for round in 0..if is_long() { 1000 } else { 24 } {
        let (work, stream) = (&works[round % 3], stream_of(&fx, &server));
        set_scene(&fx);
        let since = format!("{}", jiff::Timestamp::now());
        let events = Events::watch(&fx);
        let ids: Vec<_> = work
            .steps
            .iter()
            .map(|(call, _)| server.send("tools/call", call.params()))
            .collect();
        let mut messages = Vec::new();
        let (moment, pause) = (1 + dice.below(work.events), dice.below(3) * dice.below(500));
        if round % 8 == 7 {
            messages.push(server.response(ids[moment % ids.len()]));
        } else {
            events.wait_for(moment, &server);
            thread::sleep(Duration::from_micros(pause as u64));
        }
        messages.extend(server.kill());
        println!(
            "seed {seed}, kill {round}: {} at {moment} of {}",
            work.name, work.events
        );

        if dice.below(4) == 0 && has_notes(&fx) {
            let (events, recovering) = (
                Events::watch(&fx),
                Server::spawn(fx.wrapped(User::Ordinary.wrapper(), &[])),
            );
            events.wait_for(1, &recovering);
            recovering.kill();
            count("further kills during recovery".into());
        }
        server = works[(round + 1) % 3].serve(&fx);
        assert!(!has_notes(&fx), "a change is unsettled:\n{}", server.stderr());
        let reply = |id: &u64| messages.iter().find(|message| message["id"] == *id).cloned();
        let replies: Vec<_> = ids.iter().map(reply).collect();
        for fate in work.judge(&fx.tree(), &replies, &log::records_in(&stream)) {
            count(format!("{}: {fate}", work.name));
        }
        // Whatever was done can be undone, and so can an undo that is itself cut short.
        let done = fx.tree();
        let mut undoing = fx.wrapped(User::Ordinary.wrapper(), &["undo", "--yes", "--since", &since]);
        if round % 2 == 0 && done != work.before {
            let (events, mut undoing) = (Events::watch(&fx), undoing.stdout(Stdio::null()).spawn().unwrap());
            let mut left = 1 + dice.below(4);
            while left > 0 && undoing.try_wait().unwrap().is_none() {
                left = left.saturating_sub(events.take());
                thread::yield_now();
            }
            undoing.kill().unwrap();
            undoing.wait().unwrap();
            Server::connect(fx.wrapped(User::Ordinary.wrapper(), &[])).close();
            assert!(
                [&done, &work.before].contains(&&fx.tree()),
                "an undo is half done: {:?}",
                fx.names()
            );
            count("kills during an undo".into());
        }
        let output = undoing.stdout(Stdio::piped()).output().unwrap();
        assert_eq!(fx.tree(), work.before, "{output:?}");
        if !fx.bytes(&stream).ends_with(b"\n") {
            count("torn last lines in the log".into());
        }
    }
    server.close();
    fx.seal_log();
    fx.assert_log_verifies(&[]);
    for record in log::of_kind(&fx, "recovery") {
        count(format!("recoveries: {}", record["outcome"].as_str().unwrap()));
    }
    println!("{tally:#?}");
}
