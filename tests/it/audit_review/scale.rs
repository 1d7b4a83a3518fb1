//! Long logs take no more memory than short ones, and many streams no more descriptors than one.

use std::io::Read;

use serde_json::json;

use super::written::{Written, call};
use super::*;
use crate::harness::{assert_mentions, log};

#[track_caller]
fn limited(fx: &Fixture, limit: &str, words: &[&str]) -> String {
    let output = fx
        .wrapped(&["prlimit", limit], &[&["audit"], words].concat())
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{words:?}: {:?} {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_log_many_times_the_size_of_memory_is_verified_and_shown() {
    const CALLS: usize = 100_000;
    const CAP: u64 = 8 << 20;
    let fx = Fixture::new();
    let mut streams = [1, 2].map(|number| Written::start(&fx, number, 0));
    let body = call("#", "/src/#.rs", json!({"policy": "0".repeat(64)})).to_string();
    for number in 0..CALLS {
        streams[number % 2].add_text(number as i64, "call", &body.replace('#', &number.to_string()));
    }
    streams.into_iter().for_each(Written::seal);
    assert!(
        log::files(&fx)
            .iter()
            .map(|file| file.metadata().unwrap().len())
            .sum::<u64>()
            > 5 * CAP
    );

    let cap = format!("--data={CAP}");
    assert_eq!(
        limited(&fx, &cap, &["verify"]),
        format!("OK: {} records in 2 streams.\n", CALLS + 4)
    );
    let all = limited(&fx, &cap, &["show", "--json", "--kind", "call"]);
    assert_eq!(all.lines().count(), CALLS);
    assert!(
        all.lines()
            .enumerate()
            .all(|(number, line)| line.contains(&format!(r#""id":"{number}""#)))
    );

    // The cap is real: one line of that size does not fit under it.
    fx.write(fx.state.join("audit/long-000001.jsonl"), vec![b'x'; CAP as usize]);
    let output = fx
        .wrapped(&["prlimit", &cap, "--core=0"], &["audit", "verify"])
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert_mentions(&String::from_utf8_lossy(&output.stderr), &["memory"]);
}

#[test]
fn two_thousand_streams_that_overlap_are_merged_with_16_descriptors() {
    const STREAMS: i64 = 2000;
    let fx = Fixture::new();
    for number in 0..STREAMS {
        let mut stream = Written::start(&fx, number as u32, 0);
        // Not in the order of their names.
        for second in [0, STREAMS].map(|round| round + number * 7 % STREAMS) {
            stream.add(second, "call", &call(&second.to_string(), "/f", json!({})));
        }
        stream.seal();
    }
    let calls = json_lines(&limited(&fx, "--nofile=16", &["show", "--json", "--kind", "call"]));
    assert_eq!(
        column(&calls, "id"),
        (0..2 * STREAMS).map(|second| second.to_string()).collect::<Vec<_>>()
    );
    assert_mentions(
        &limited(&fx, "--nofile=16", &["verify"]),
        &["8000 records in 2000 streams"],
    );

    // As under `| head`.
    let mut command = fx.rootless(&["audit", "show", "--csv", "--follow"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
