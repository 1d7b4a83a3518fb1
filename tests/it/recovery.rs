//! After a crash, the next start leaves each change wholly done or wholly undone, and says which.

use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::call::*;
use crate::harness::exec::User;
use crate::harness::tree::{self, Tree};
use crate::harness::{Fixture, Server, log, strings, utf8};

const STAGING: &str = ".fsgate-stage-";
const BUILT: &str = ".fsgate-stage-built";
const RETIRED: &str = ".fsgate-stage-retired";
const CALL: &str = "0123456789abcdef";

/// Leaves the note of a dead server, and returns its path.
fn note(fx: &Fixture, scratch: &[&str], renames: &[[&str; 2]]) -> String {
    let mut text: String = scratch
        .iter()
        .map(|path| format!("{}\n", json!({"scratch": fx.abs(path)})))
        .collect();
    if !renames.is_empty() {
        let renames: Vec<_> = renames.iter().map(|pair| fx.abs_all(pair)).collect();
        text += &format!("{}\n", json!({"renames": renames}));
    }
    fx.write(fx.state.join(format!("journal/{CALL}.0.v1.jsonl")), text)
}

/// Leaves the note of a change that got through `done` of its renames.
fn crash(fx: &Fixture, scratch: &[&str], renames: &[[&str; 2]], done: usize) -> String {
    for [from, to] in &renames[..done] {
        fs::rename(fx.path(from), fx.path(to)).unwrap();
    }
    note(fx, scratch, renames)
}

/// `src`, about to replace `dst`.
fn two_folders() -> Fixture {
    Fixture::with_files(&[
        ("src/f", "new"),
        ("src/sub/added", "new"),
        ("dst/f", "old"),
        ("dst/dropped", "old"),
    ])
}

fn stage_copy(fx: &Fixture) {
    fx.write(format!("{BUILT}/f"), "new");
    fx.write(format!("{BUILT}/sub/added"), "new");
}

fn tree_of(files: &[(&str, &str)]) -> Tree {
    Fixture::with_files(files).tree()
}

fn restart(fx: &Fixture) {
    Server::start(fx).close();
}

/// Restarts, and expects `note` to be settled with one record. Returns the record's paths.
#[track_caller]
fn recover(fx: &Fixture, note: &str, outcome: &str) -> Vec<String> {
    restart(fx);
    let records = log::of_kind(fx, "recovery");
    let [record] = records.as_slice() else {
        panic!("expected one recovery record: {records:?}")
    };
    assert_eq!((&record["id"], &record["outcome"]), (&json!(CALL), &json!(outcome)));
    log::assert_fits_schema(fx);
    assert!(!fx.has(note), "the note is still there");
    fx.assert_log_verifies(&["--strict"]);
    let mut paths = strings(&record["paths"]);
    paths.sort();
    paths.dedup();
    paths
}

#[test]
fn what_was_still_being_built_is_removed() {
    let fx = two_folders();
    let before = fx.tree();
    stage_copy(&fx);
    let half_written = format!("dst/{STAGING}half");
    fx.write(&half_written, "ne");
    let note = note(&fx, &[BUILT, &half_written, ".fsgate-stage-never-made"], &[]);
    recover(&fx, &note, "undone");
    assert_eq!(fx.tree(), before);
}

#[test]
fn a_file_write_is_finished_only_if_its_rename_happened() {
    for (done, outcome, text) in [(0, "undone", "old"), (1, "finished", "new")] {
        let fx = Fixture::with_files(&[("f", "old"), (BUILT, "new")]);
        let note = crash(&fx, &[BUILT], &[[BUILT, "f"]], done);
        assert_eq!(recover(&fx, &note, outcome), fx.abs_all(&["f"]));
        assert_eq!(fx.tree(), tree_of(&[("f", text)]));
    }
}

#[test]
fn a_copy_over_a_folder_is_undone_until_its_last_rename() {
    let copied = tree_of(&[
        ("src/f", "new"),
        ("src/sub/added", "new"),
        ("dst/f", "new"),
        ("dst/sub/added", "new"),
    ]);
    let before = two_folders().tree();
    for (done, outcome, expected) in [(0, "undone", &before), (1, "undone", &before), (2, "finished", &copied)] {
        let fx = two_folders();
        stage_copy(&fx);
        let note = crash(&fx, &[BUILT, RETIRED], &[["dst", RETIRED], [BUILT, "dst"]], done);
        assert_eq!(recover(&fx, &note, outcome), fx.abs_all(&["dst"]));
        assert_eq!(&fx.tree(), expected, "after {done} renames");
    }
}

#[test]
fn a_move_over_a_folder_is_undone_until_its_last_rename() {
    let (before, moved) = (
        two_folders().tree(),
        tree_of(&[("dst/f", "new"), ("dst/sub/added", "new")]),
    );
    for (done, outcome, expected) in [(0, "undone", &before), (1, "undone", &before), (2, "finished", &moved)] {
        let fx = two_folders();
        let note = crash(&fx, &[RETIRED], &[["dst", RETIRED], ["src", "dst"]], done);
        assert_eq!(recover(&fx, &note, outcome), fx.abs_all(&["dst", "src"]));
        assert_eq!(&fx.tree(), expected, "after {done} renames");
    }
}

#[test]
fn a_move_that_needs_no_staging_name_is_settled_too() {
    for (done, outcome, file) in [(0, "undone", "src/f"), (1, "finished", "dst/f")] {
        let fx = Fixture::with_files(&[("src/f", "only")]);
        let note = crash(&fx, &[], &[["src", "dst"]], done);
        assert_eq!(recover(&fx, &note, outcome), fx.abs_all(&["dst", "src"]));
        assert_eq!(fx.tree(), tree_of(&[(file, "only")]));
    }
}

#[test]
fn a_folder_on_its_way_into_new_parents_is_not_removed_with_the_staging() {
    let inside = format!("{BUILT}/dst");
    for (done, outcome, file) in [
        (0, "undone", "src/f"),
        (1, "undone", "src/f"),
        (2, "finished", "parent/dst/f"),
    ] {
        let fx = Fixture::with_files(&[("src/f", "only")]);
        fx.mkdir(BUILT);
        let note = crash(&fx, &[BUILT], &[["src", &inside], [BUILT, "parent"]], done);
        recover(&fx, &note, outcome);
        assert_eq!(fx.tree(), tree_of(&[(file, "only")]), "after {done} renames");
    }
}

#[test]
fn a_name_that_was_used_again_since_the_crash_keeps_both_contents() {
    let fx = two_folders();
    let old = tree::snapshot(&fx.path("dst"));
    stage_copy(&fx);
    let note = crash(&fx, &[BUILT, RETIRED], &[["dst", RETIRED], [BUILT, "dst"]], 1);
    fx.write("dst/f", "later");
    recover(&fx, &note, "undone");
    assert_eq!(tree::snapshot(&fx.path("dst")), tree_of(&[("f", "later")]));
    let kept = fx
        .names()
        .into_iter()
        .find(|name| name.starts_with("dst.recovered-"))
        .unwrap();
    assert_eq!(tree::snapshot(&fx.path(kept)), old);
}

/// A server died while `old/src` was on its way to `parent/dst`, and so under a staging name.
fn crash_on_the_way() -> (Fixture, String) {
    let fx = Fixture::with_files(&[("old/src/f", "only")]);
    fx.mkdir(BUILT);
    let note = crash(
        &fx,
        &[BUILT],
        &[["old/src", &format!("{BUILT}/dst")], [BUILT, "parent"]],
        1,
    );
    (fx, note)
}

#[test]
fn a_folder_whose_parent_was_removed_since_the_crash_is_kept() {
    let (fx, note) = crash_on_the_way();
    fs::remove_dir(fx.path("old")).unwrap();
    recover(&fx, &note, "undone");
    let kept = fx
        .names()
        .into_iter()
        .find(|name| name.starts_with("src.recovered-"))
        .unwrap();
    assert_eq!(fx.tree(), tree_of(&[(&format!("{kept}/f"), "only")]));
}

#[test]
fn a_note_waits_while_one_of_its_folders_cannot_be_opened() {
    let (fx, note) = crash_on_the_way();
    fx.set_mode("old", 0);
    Server::connect(fx.wrapped(User::Ordinary.wrapper(), &[])).close();
    fx.set_mode("old", 0o700);
    recover(&fx, &note, "undone");
    assert_eq!(fx.tree(), tree_of(&[("old/src/f", "only")]));
}

#[test]
fn a_mode_that_someone_gave_a_folder_since_a_landing_stays() {
    let fx = Fixture::with_files(&[("as-left/f", ""), ("closed-since/f", "")]);
    let owner = [rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw()];
    let [before, after] = [0o755, 0o775].map(|mode| json!({"mode": mode, "owner": owner, "modified": [0, 0]}));
    let touches = [("as-left", 0o755), ("closed-since", 0o700)].map(|(path, mode)| {
        fx.set_mode(path, mode);
        json!({"path": fx.abs(path), "before": before, "after": after, "keeps_time": false})
    });
    let note = note(&fx, &[], &[]);
    fx.write(
        &note,
        format!(
            "{}\n{}\n",
            json!({"landing": {"swaps": [], "touches": touches}}),
            json!({"landed": true})
        ),
    );
    recover(&fx, &note, "finished");
    assert_eq!([fx.mode("as-left"), fx.mode("closed-since")], [0o775, 0o700]);
}

#[test]
fn a_torn_last_line_of_a_note_is_ignored() {
    let fx = two_folders();
    let before = fx.tree();
    stage_copy(&fx);
    let note = note(&fx, &[BUILT, RETIRED], &[["dst", RETIRED], [BUILT, "dst"]]);
    let text = fx.text(&note);
    fx.write(&note, &text[..text.len() - 10]);
    recover(&fx, &note, "undone");
    assert_eq!(fx.tree(), before);
}

#[test]
fn a_change_is_left_alone_while_its_server_lives() {
    let fx = Fixture::with_files(&[(BUILT, "new")]);
    let note = note(&fx, &[BUILT], &[]);
    let held = File::open(&note).unwrap();
    held.lock().unwrap();
    restart(&fx);
    assert_eq!(fx.names(), [BUILT]);

    held.unlock().unwrap();
    recover(&fx, &note, "undone");
    assert_eq!(fx.tree(), Tree::new());
}

#[test]
fn a_note_about_another_root_waits_for_a_server_of_that_root() {
    let fx = Fixture::new();
    let leftover = fx.write(fx.outside.join(BUILT), "new");
    let note = note(&fx, &[&leftover], &[]);
    restart(&fx);
    assert!(fx.has(&leftover) && fx.has(&note));

    Server::with_flags(&fx, &["--lock-root", utf8(&fx.outside)]).close();
    assert!(!fx.has(&leftover) && !fx.has(&note));
}

#[test]
fn recovery_removes_only_staging_names_and_follows_no_link() {
    let fx = Fixture::with_files(&[("kept", "mine")]);
    let beyond = fx.write(fx.outside.join(BUILT), "theirs");
    fx.link("door", &fx.outside);
    let before = fx.tree();
    fx.link(RETIRED, &fx.outside);
    let note = note(&fx, &["kept", &format!("door/{BUILT}"), RETIRED], &[]);
    recover(&fx, &note, "undone");
    assert_eq!(fx.tree(), before);
    assert_eq!(fx.text(beyond), "theirs");
}

/// Replaces `dir` by a folder that shares some names with those of other rounds, and no contents.
fn fill(fx: &Fixture, dir: &str, round: u64) -> Tree {
    fs::remove_dir_all(fx.path(dir)).ok();
    for index in round..round + 6 {
        fx.write(format!("{dir}/sub{}/f{index}", index % 2), format!("round {round}"));
    }
    tree::snapshot(&fx.path(dir))
}

#[test]
fn kills_among_writes_and_folder_overwrites_leave_everything_wholly_old_or_new() {
    let mut seed = 0x5eed_u64;
    let mut below = |bound: u64| {
        seed = seed
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % bound
    };
    let fx = Fixture::new();
    let text = |round: u64| format!("round {round}\n").repeat(4000);
    let lanes = [0, 1, 2].map(|lane| ["file", "copied", "moved", "spare"].map(|name| format!("{name}{lane}")));
    for [file, copied, moved, _] in &lanes {
        fx.write(file, text(0));
        fill(&fx, copied, 0);
        fill(&fx, moved, 0);
    }
    let folder = |dir: &str| fx.has(dir).then(|| tree::snapshot(&fx.path(dir)));
    let state =
        |[file, copied, moved, spare]: &[String; 4]| (fx.text(file), folder(copied), (folder(moved), folder(spare)));

    // A copy flushes the whole disk, which takes as long as other programs' writes make it.
    let start = || Server::with_flags(&fx, &["--call-timeout", "3600"]);
    let mut server = start();
    for round in 1..=10 {
        let (new_text, new_tree) = (text(round), Some(fill(&fx, "source", round)));
        let mut calls = Vec::new();
        for [file, copied, moved, spare] in &lanes {
            fill(&fx, spare, round);
            calls.push(write(file, &new_text));
            calls.extend([copy_dir("source", copied), move_dir(spare, moved)].map(Call::overwriting));
        }
        let before = lanes.each_ref().map(state);
        let ids: Vec<_> = calls
            .iter()
            .map(|call| server.send("tools/call", call.params()))
            .collect();

        // Counting replies puts the kill among the changes on a disk of any speed.
        let mut answered = vec![false; calls.len()];
        for _ in 0..=below(6) {
            let response = server.wait_for(|message| message.get("id").is_some());
            let index = ids.iter().position(|id| response["id"] == *id).unwrap();
            server.catalog().check(&calls[index], &response).ok();
            answered[index] = true;
        }
        thread::sleep(Duration::from_micros(below(4000)));
        server.stop(Signal::KILL);
        server = start();

        for ((lane, old), answered) in lanes.iter().zip(before).zip(answered.chunks(3)) {
            let (file, copy, moved) = state(lane);
            assert!(
                file == new_text || (!answered[0] && file == old.0),
                "round {round}: {} is mixed",
                lane[0]
            );
            assert!(
                copy == new_tree || (!answered[1] && copy == old.1),
                "round {round}: {copy:?}"
            );
            assert!(
                moved == (new_tree.clone(), None) || (!answered[2] && moved == old.2),
                "round {round}: {moved:?}"
            );
        }
        let is_stray = |name: &String| name.contains(STAGING) || name.contains(".recovered-");
        let strays: Vec<_> = fx.names().into_iter().filter(is_stray).collect();
        assert!(strays.is_empty(), "round {round}: {strays:?}");
    }
    server.close();
    fx.seal_log();
    fx.assert_log_verifies(&[]);
    // Where a kill lands is up to the scheduler, so this is shown and not asserted.
    println!("{} changes were interrupted", log::of_kind(&fx, "recovery").len());
}
