//! Results that fit a model, and the way to the rest.

use serde_json::json;

use super::serve;
use crate::harness::code::*;
use crate::harness::exec::{Job, User, command};
use crate::harness::{Fixture, Server, assert_mentions, sha256};

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

/// Both streams, from `offset` to the end.
fn read_on(server: &mut Server, job: &Job, mut offset: u64, size: u64) -> [String; 2] {
    let mut read = [String::new(), String::new()];
    loop {
        let page = server.execute(
            &job.call("command_output")
                .with("offset", offset)
                .with("max_output", size),
        );
        read[0] += page.stdout();
        read[1] += page.stderr();
        offset = page.body["next_offset"].as_u64().unwrap();
        if page.body["truncated"] == false {
            return read;
        }
    }
}

#[test]
fn long_output_keeps_its_start_and_end_and_can_be_paged_through() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    let ran = server.run("seq 200000; echo warning >&2");
    let shown = ran.ok();
    assert!((30_000..34_000).contains(&shown.len()), "{}", shown.len());
    assert!(shown.starts_with("1\n2\n") && shown.ends_with("199999\n200000\n"));
    assert_eq!((ran.stderr(), &ran.body["truncated"]), ("warning\n", &json!(true)));

    let (start, cut) = shown.split_once("\n[… ").unwrap();
    let offset = cut
        .split_once("offset ")
        .unwrap()
        .1
        .split(' ')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let [rest, errors] = read_on(&mut server, &Job::of(&ran), offset, 200_000);
    assert!(start.to_owned() + &rest == numbers(200_000));
    assert_eq!(errors, "warning\n");

    let whole = server.execute(&command("seq 200000").with("max_output", 2_000_000));
    assert!(whole.ok() == numbers(200_000));
    assert!(whole.body.get("job_id").is_none());
}

#[test]
fn paging_passes_over_what_was_not_kept() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &["--exec-max-output", "2000"]);
    let ran = server.run("seq 200000");
    let [read, _] = read_on(&mut server, &Job::of(&ran), 0, 300);
    assert!(
        read.len() < 2300 && read.starts_with("1\n2\n") && read.ends_with("200000\n"),
        "{read}"
    );
    assert_mentions(&read, &["not kept", "--exec-max-output"]);
}

#[test]
fn no_offset_cuts_a_secret_out_of_its_mask() {
    let token = format!("ghp_{}", &sha256(std::process::id().to_string())[..36]);
    let fx = Fixture::with_files(&[(
        "notes",
        &format!("{0}\nexport GITHUB_TOKEN=\x1b[1m{token}\x1b[0m\n{0}", numbers(200)),
    )]);
    let mut server = serve(&fx);
    let ran = server.execute(&command("cat notes").with("max_output", 256));
    let job = Job::of(&ran);
    for offset in (400..800).step_by(3) {
        let page = server.execute(
            &job.call("command_output")
                .with("offset", offset)
                .with("max_output", 256),
        );
        assert!(
            !page.stdout().contains(&token[4..12]) && !page.stdout().contains(&token[32..]),
            "{}",
            page.body
        );
    }
}

#[test]
fn half_a_line_of_a_running_job_is_held_back() {
    let token = format!("ghp_{}", &sha256(std::process::id().to_string())[..36]);
    let fx = Fixture::with_files(&[("notes", &token)]);
    let mut server = serve(&fx);
    let mut job =
        server.start_job("head -c 20 notes; echo half >&2; until [ -e go ]; do sleep 0.01; done; tail -c 20 notes");
    job.expect(&mut server, "half\n");
    assert_eq!(
        server.execute(&job.call("command_output").with("offset", 0)).stdout(),
        ""
    );
    fx.write("go", "");
    job.end(&mut server).ok();
    assert!(
        !job.output.is_empty() && !job.output.contains(&token[8..16]),
        "{}",
        job.output
    );
}

#[test]
fn many_changes_are_summed_up_by_folder() {
    let fx = Fixture::new();
    let mut server = serve(&fx);
    let ran = server.run(
        "for p in $(seq 100); do mkdir -p node_modules/p$p; touch node_modules/p$p/index.js; done; touch yarn.lock",
    );
    let folders = json!([{"path": fx.root, "created": 2}, {"path": fx.abs("node_modules"), "created": 200}]);
    assert_eq!(ran.body["changes"]["folders"], folders);
    assert_eq!(ran.body["changes"]["paths"][1]["path"], fx.abs("yarn.lock"));
    assert_eq!(ran.body["changes"]["truncated"], true);
}

#[test]
fn a_command_is_stopped_at_its_limit_of_disk_space() {
    for user in User::BOTH {
        let fx = Fixture::new();
        let mut server = Server::exec(&fx, user, &["--exec-max-disk", "4000000"]);
        server.run("echo small > /tmp/stays; truncate -s 10G /tmp/sparse; rm /tmp/sparse; head -c 3000000 /dev/urandom > fits").ok();
        for place in [".", "/tmp", "$HOME"] {
            let ran = server.run(&format!("head -c 8000000 /dev/zero > {place}/big; sleep 60"));
            assert_mentions(&ran.refused(LIMIT).message, &["--exec-max-disk"]);
            assert_eq!(server.run(&format!("cat /tmp/stays; test -e {place}/big")).code(), 1);
        }
        assert_eq!(server.run("cat /tmp/stays").ok(), "small\n");
    }
}
