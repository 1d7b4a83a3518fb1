//! A mixed load on a stdio server and an HTTP one, under which neither grows.

use rustix::process::{Signal, kill_process};

use super::is_long;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, command};
use crate::harness::http::{Remote, Way};
use crate::harness::process::Process;
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Reply, Server, log};

fn policy(fx: &Fixture, round: usize) -> String {
    fx.policy(&format!(
        r#"forbid (principal, action == Action::"read", resource is Entry) when {{ resource.name == "turn{}" }};
           forbid (principal, action == Action::"delete", resource is Entry) unless {{ context.approved }}; // {round}"#,
        round % 2
    ))
}

fn scene() -> Fixture {
    let fx = Fixture::with_files(&[(".env", "SECRET"), ("turn0", "x"), ("turn1", "x")]);
    for number in 0..40 {
        fx.write(
            format!("src/{}/{number}", number % 4),
            format!("word{number}.\n").repeat(500),
        );
    }
    fx
}

/// One of everything. Names differ from round to round, so that whatever is kept by name shows.
fn work(fx: &Fixture, process: Process, round: usize, mut call: impl FnMut(Call) -> Reply) {
    let name = format!("made{round}");
    for number in 0..40 {
        let content = call(read(&format!("src/{}/{number}", number % 4))).ok()["content"].take();
        assert!(content.as_str().unwrap().starts_with(&format!("word{number}.")));
    }
    call(write(&name, "written")).ok();
    call(replace(&name, "written", "edited")).ok();
    assert_eq!(
        call(find(".", &format!("word{}.", round % 40))).ok()["paths"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    let ran = call(command(&format!("cat {name} && echo landed > {name}")).with("timeout", 80)).ok();
    assert_eq!(
        (ran["stdout"].as_str(), fx.text(&name).as_str()),
        (Some("edited"), "landed\n")
    );

    call(read(".env")).refused(DENIED);
    call(read(&format!("../outside/{name}"))).refused(ESCAPE);
    call(read(&name).with("file_path", round)).refused(INVALID);

    let id = call(delete(&name)).approval_id();
    assert!(fx.run(&["approvals", "approve", &id]).status.success());
    call(delete(&name)).ok();

    policy(fx, round + 1);
    kill_process(process.id(), Signal::HUP).unwrap();
    let [freed, barred] = [round, round + 1].map(|round| read(&format!("turn{}", round % 2)));
    wait_until(|| call(barred.clone()).outcome.is_err());
    call(freed).ok();
}

/// Memory in KiB, descriptors and threads.
fn sample(process: Process) -> [u64; 3] {
    [
        process.status("RssAnon"),
        process.descriptors(),
        process.status("Threads"),
    ]
}

/// The first quarter of the run is left for warming up.
fn assert_flat(name: &str, samples: &[[u64; 3]]) {
    let quarter = samples.len() / 4;
    // A few rounds say little of memory: the allocator is still finding its level.
    let slack = [
        ("KiB", if is_long() { 3 << 10 } else { 16 << 10 }),
        ("descriptors", 1),
        ("threads", 4),
    ];
    for (index, (unit, slack)) in slack.into_iter().enumerate() {
        let least = |part: usize| {
            samples[part * quarter..][..quarter]
                .iter()
                .map(|sample| sample[index])
                .min()
                .unwrap()
        };
        let by_quarter = [0, 1, 2, 3].map(least);
        println!("{name}: {by_quarter:?} {unit}");
        assert!(
            by_quarter[3] <= by_quarter[1] + slack,
            "{name} grows: {by_quarter:?} {unit}"
        );
    }
}

#[test]
fn memory_descriptors_and_threads_stay_flat_under_a_mixed_load() {
    let (near, far) = (scene(), scene());
    let serve = |fx: &Fixture, flags: &[&str]| {
        let policies = ["--policy", "builtin:default", "--policy", &policy(fx, 0)];
        fx.exec_command(
            User::Root,
            &[&policies[..], flags, &["--audit-segment-bytes", "1000000"]].concat(),
        )
    };
    let mut stdio = Server::connect(serve(&near, &[]));
    let token = far.token("builder");
    let flags = ["--transport", "http", "--port", "0", "--rate-limit", "100000"];
    let mut http = Remote::spawn(serve(&far, &flags), Way::Session);
    let (caller, processes) = (http.with(&token), [stdio.pid(), http.pid()].map(Process));
    let mut catalog = caller.connect().catalog();

    let mut samples = [Vec::new(), Vec::new()];
    // Warming up must fill the server's log of the last 32,768 changed paths, which takes about 1,400 rounds.
    let rounds = if is_long() { 6000 } else { 12 };
    for round in 0..rounds {
        work(&near, processes[0], round, |call| stdio.call(&call));
        stdio
            .pipeline(&vec![read("src/0/0"); 8])
            .into_iter()
            .for_each(|reply| drop(reply.ok()));
        let mut client = caller.connect();
        work(&far, processes[1], round, |call| {
            catalog.check(&call, &client.request("tools/call", call.params()))
        });
        client.http("DELETE").send().expect(202);
        samples
            .iter_mut()
            .zip(processes)
            .for_each(|(samples, process)| samples.push(sample(process)));
    }

    stdio.close();
    http.terminate();
    http.assert_exits_cleanly();
    for ((name, fx), samples) in [("stdio", &near), ("http", &far)].into_iter().zip(&samples) {
        println!("{name}: {rounds} rounds, {} calls", log::of_kind(fx, "call").len());
        assert_flat(name, samples);
        fx.assert_log_verifies(&["--strict"]);
        assert_eq!(fx.tree(), scene().tree());
    }
}
