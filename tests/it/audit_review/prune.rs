//! `fsgate audit prune`: what is left verifies, and a deletion without an account does not.

use std::fs;
use std::io::Write;

use jiff::Timestamp;

use super::*;
use crate::harness::{assert_mentions, log, utf8};

const ALL: [&str; 3] = ["prune", "--until", "2999-01-01"];

fn server(fx: &Fixture) -> Server {
    let mut server = Server::with_flags(fx, &["--audit-segment-bytes", "1024"]);
    work(&mut server);
    server
}

/// Fills several segments.
fn work(server: &mut Server) {
    (0..4).for_each(|_| drop(server.ok(read("f"))));
}

/// A sealed stream, and one that has records before and after the time that is returned.
fn aged() -> (Fixture, String) {
    let fx = Fixture::with_files(&[("f", "")]);
    server(&fx).close();
    let mut long = server(&fx);
    run(&fx, &["checkpoint", "--out", "early.json"], 0);
    work(&mut long);
    let time = Timestamp::now().to_string();
    work(&mut long);
    long.close();
    run(&fx, &["checkpoint", "--out", "late.json"], 0);
    (fx, time)
}

fn contents(fx: &Fixture) -> Vec<(PathBuf, Vec<u8>)> {
    let read = |file: PathBuf| (file.clone(), fx.bytes(file));
    log::files(fx).into_iter().map(read).collect()
}

fn is_account(file: &Path) -> bool {
    log::records_in(file).iter().any(|record| record["action"] == "prune")
}

#[track_caller]
fn verify_all(fx: &Fixture, flags: &[&str], exit: i32) -> Value {
    let words = [
        "verify",
        "--strict",
        "--against",
        "early.json",
        "--against",
        "late.json",
    ];
    json(fx, &[&words, flags].concat(), exit)
}

#[test]
fn old_segments_go_and_the_rest_verifies_against_earlier_checkpoints() {
    let (fx, time) = aged();
    let before = contents(&fx);
    let records = log::records(&fx);
    assert_mentions(&says(&fx, &["prune", "--until", "1h"], 0), &["No finished segment"]);
    let listed = says(&fx, &["prune", "--until", &time, "--dry-run"], 0);
    assert_eq!(contents(&fx), before);

    let deleted = json(&fx, &["prune", "--until", &time], 0)["deleted"].clone();
    let gone: Vec<_> = before.iter().filter(|(file, _)| !fx.has(file)).collect();
    assert!(gone.len() >= 4 && gone.iter().all(|(file, _)| listed.contains(utf8(file))));
    assert_eq!(deleted["segments"], gone.len());
    let left = log::records(&fx);
    let time: Timestamp = time.parse().unwrap();
    let is_newer = |record: &&Value| record["time"].as_str().unwrap().parse::<Timestamp>().unwrap() > time;
    assert!(records.iter().filter(is_newer).all(|record| left.contains(record)));
    let report = verify_all(&fx, &[], 0);
    assert_eq!(report["pruned"], records.len() + 3 - left.len());
    assert_eq!(report["streams"], 2);
    assert_mentions(&says(&fx, &["show", "--kind", "operator"], 0), &["pruned the log"]);
    log::assert_fits_schema(&fx);

    // Accounts outlive a later prune, and a rotation of the key that signed them.
    run(&fx, &["rotate-key"], 0);
    assert_mentions(&says(&fx, &ALL, 0), &["Deleted"]);
    assert!(log::files(&fx).iter().all(|file| is_account(file)));
    assert_eq!(verify_all(&fx, &[], 0)["pruned"], records.len() + 3);
    let in_root = fx.abs("checkpoint.json");
    assert_mentions(&cannot_answer(&fx, &["checkpoint", "--out", &in_root]), &["a root"]);
}

#[test]
fn any_further_deletion_and_any_edit_of_the_account_is_found() {
    let (fx, time) = aged();
    run(&fx, &["prune", "--until", &time], 0);
    for (file, bytes) in contents(&fx) {
        fs::remove_file(&file).unwrap();
        run(&fx, &["verify", "--strict"], 1);
        verify_all(&fx, &[], 1);
        fx.write(&file, bytes);
    }
    let account = log::files(&fx).into_iter().find(|file| is_account(file)).unwrap();
    let text = fx.text(&account);
    let unsigned: String = text.split_inclusive('\n').take(2).collect();
    for forged in [text.replacen(r#""until":"2"#, r#""until":"1"#, 1), unsigned] {
        fx.write(&account, forged);
        assert_eq!(json(&fx, &["verify"], 1)["pruned"], 0);
    }
}

#[test]
fn whatever_a_crash_left_verifies_and_the_next_run_removes_it() {
    let (fx, time) = aged();
    let mut gone = contents(&fx);
    run(&fx, &["prune", "--until", &time], 0);
    gone.retain(|(file, _)| !fx.has(file));
    let pruned = log::files(&fx);
    for (file, bytes) in &gone {
        fx.write(file, bytes);
        verify_all(&fx, &[], 0);
        let altered = String::from_utf8_lossy(bytes).replacen(r#""time":"2"#, r#""time":"1"#, 1);
        fx.write(file, altered);
        verify_all(&fx, &[], 1);
        fs::remove_file(file).unwrap();
    }
    for (file, bytes) in gone.iter().rev() {
        fx.write(file, bytes);
        verify_all(&fx, &[], 0);
    }
    assert_eq!(verify_all(&fx, &[], 0)["pruned"], 0);
    fs::remove_file(&gone[0].0).unwrap();
    run(&fx, &["prune", "--until", &time], 0);
    assert!(gone.iter().all(|(file, _)| !fx.has(file)));
    assert!(pruned.iter().all(|file| fx.has(file)));
    verify_all(&fx, &[], 0);
}

#[test]
fn a_running_server_keeps_its_current_file() {
    let fx = Fixture::with_files(&[("f", "")]);
    let mut running = server(&fx);
    let current = log::files(&fx).pop().unwrap();
    assert_mentions(&says(&fx, &ALL, 0), &["Deleted", "1 unsealed stream"]);
    assert!(fx.has(current));
    work(&mut running);
    running.close();
    assert_mentions(&says(&fx, &["verify", "--strict"], 0), &["Pruned"]);
}

#[test]
fn nothing_goes_from_a_log_that_does_not_verify_or_without_its_key() {
    let (fx, _) = aged();
    let before = contents(&fx);
    assert_mentions(&cannot_answer(&fx, &["prune"]), &["--until"]);
    let stand_in = [&ALL[..], &["--archive", "late.json"]].concat();
    assert_mentions(&cannot_answer(&fx, &stand_in), &["not a folder"]);

    let other = Fixture::new();
    let audit = fx.state.join("audit");
    let key = fx.state.join("audit.pub");
    let foreign = [&ALL[..], &["--audit-dir", utf8(&audit), "--public-key", utf8(&key)]].concat();
    assert_mentions(&cannot_answer(&other, &foreign), &["no signing key"]);
    Server::start(&other).close();
    assert_mentions(&cannot_answer(&other, &foreign), &["not trusted"]);
    let own = other.state.join("audit.pub");
    let both = [&foreign[..], &["--public-key", utf8(&own)]].concat();
    assert_mentions(&says(&other, &both, 0), &["2 streams that another key signed"]);
    assert_eq!(contents(&fx), before);

    fs::remove_file(&before[1].0).unwrap();
    assert_mentions(&says(&fx, &ALL, 1), &["FAILED", "Nothing was deleted"]);
    assert_eq!(log::files(&fx).len(), before.len() - 1);
}

#[test]
fn pruning_and_archiving_work_in_either_order() {
    for prunes_first in [true, false] {
        let (fx, time) = aged();
        if prunes_first {
            run(&fx, &["prune", "--until", &time], 0);
        }
        run(&fx, &["archive", "--to", "old"], 0);
        let deleted = &json(&fx, &["prune", "--until", &time, "--archive", "old"], 0)["deleted"];
        assert_eq!(deleted["segments"] == 0, prunes_first);
        assert_ne!(verify_all(&fx, &["--archive", "old"], 0)["pruned"], 0);
        run(
            &fx,
            &["checkpoint", "--strict", "--audit-dir", "old", "--out", "old.json"],
            0,
        );
        verify_all(&fx, &["--archive", "old.json"], 0);
    }
}

#[test]
fn at_a_terminal_it_asks_first() {
    let fx = Fixture::new();
    Server::start(&fx).close();
    let file = log::files(&fx).pop().unwrap();
    let on_a_terminal = ["python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])"];
    for typed in ["n\n", "y\n"] {
        let mut command = fx.binary(&on_a_terminal);
        command.arg("audit").args(ALL).args(["--state-dir", utf8(&fx.state)]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
        let shown = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert_mentions(&shown, &["Delete 1 segment", "[y/N]"]);
        assert_eq!(fx.has(&file), typed == "n\n");
    }
}
