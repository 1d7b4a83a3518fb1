//! `audit show --follow` gives each record once, wherever it is written.

use std::fs::{File, OpenOptions};
use std::io::Write;

use super::*;
use crate::harness::log;
use crate::harness::wait::eventually;

struct Follower {
    _process: Running,
    out: PathBuf,
}

impl Follower {
    fn start(fx: &Fixture, flags: &[&str]) -> Self {
        let out = fx.base.join("followed");
        let mut command = fx.rootless(&[&["audit", "show", "--follow", "--json", "--kind", "call"], flags].concat());
        Self {
            _process: Running(command.stdout(File::create(&out).unwrap()).spawn().unwrap()),
            out,
        }
    }

    /// The ids of all so far, once there are `count`.
    fn ids(&self, count: usize) -> Vec<String> {
        let read = || std::fs::read_to_string(&self.out).unwrap();
        let text = eventually("records", || {
            Some(read()).filter(|text| text.matches('\n').count() >= count)
        });
        column(&json_lines(&text), "id").into_iter().map(Into::into).collect()
    }
}

#[test]
fn new_records_segments_and_streams_follow_even_while_old_ones_are_archived() {
    let fx = Fixture::with_files(&[("f", "")]);
    fx.mkdir(fx.state.join("audit"));
    fx.mkdir(fx.base.join("old"));
    let follower = Follower::start(&fx, &["--archive", "old"]);
    let mut first = Server::with_flags(&fx, &["--audit-segment-bytes", "1024"]);
    first.ok(read("f"));
    follower.ids(1);
    (0..5).for_each(|_| drop(first.ok(read("f"))));
    assert!(log::files(&fx).len() > 2);
    run(&fx, &["archive", "--to", "old"], 0);
    follower.ids(6);
    let mut second = Server::start(&fx);
    second.ok(read("f"));
    second.close();
    follower.ids(7);
    run(&fx, &["archive", "--to", "old"], 0);
    first.ok(read("f"));
    assert_eq!(
        follower.ids(8),
        column(&shown(&fx, &["--kind", "call", "--archive", "old"]), "id")
    );
}

#[test]
fn half_a_line_waits_for_its_other_half() {
    let fx = written::governed();
    let file = &log::files(&fx)[0];
    let text = fx.text(file);
    let (head, tail) = text.split_at(text.find("granted").unwrap());
    fx.write(file, head);
    let follower = Follower::start(&fx, &[]);
    assert_eq!(follower.ids(1), ["asked"]);
    OpenOptions::new()
        .append(true)
        .open(file)
        .unwrap()
        .write_all(tail.as_bytes())
        .unwrap();
    assert_eq!(follower.ids(4), ["asked", "granted", "declined", "tried"]);
}
