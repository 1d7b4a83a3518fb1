//! Archived segments still verify, with the live ones or apart, and a missing one never passes.

use std::fs;
use std::process::Command;

use super::*;
use crate::harness::{assert_mentions, log, utf8};

/// A sealed stream and a running one, each of several segments.
fn two_streams() -> (Fixture, Server) {
    let fx = Fixture::with_files(&[("f", "")]);
    let [sealed, running] = [(); 2].map(|()| {
        let mut server = Server::with_flags(&fx, &["--audit-segment-bytes", "1024"]);
        (0..4).for_each(|_| drop(server.ok(read("f"))));
        server
    });
    sealed.close();
    (fx, running)
}

/// As [`two_streams`], archived to `old` and then stopped. Also gives the archive's files.
fn archived() -> (Fixture, Vec<PathBuf>) {
    let (fx, mut running) = two_streams();
    assert_mentions(
        &says(&fx, &["archive", "--to", "old"], 0),
        &["Moved", "--archive old", "1 unsealed stream"],
    );
    running.ok(read("f"));
    running.close();
    let mut files: Vec<_> = fs::read_dir(fx.base.join("old"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    assert!(files.len() >= 6, "{files:?}");
    (fx, files)
}

fn gzip(flag: &str, file: &Path) -> Vec<u8> {
    let output = Command::new("gzip").arg(flag).arg(file).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

#[test]
fn finished_segments_move_and_gzip_gives_back_their_bytes() {
    let (fx, running) = two_streams();
    let before: Vec<_> = log::files(&fx)
        .into_iter()
        .map(|file| (fx.bytes(&file), file))
        .collect();
    let calls = shown(&fx, &["--kind", "call"]);
    assert_eq!(
        json(&fx, &["archive", "--to", "old", "--until", "1h"], 0)["moved"]["segments"],
        0
    );
    assert_eq!(
        json(&fx, &["archive", "--to", "old"], 0)["moved"]["segments"],
        before.len() - 1
    );
    // Only the record of the first run is left to move.
    assert_eq!(json(&fx, &["archive", "--to", "old"], 0)["moved"]["segments"], 1);
    let left = log::files(&fx);
    assert_eq!(left.len(), 2);
    for (bytes, file) in before.iter().filter(|(_, file)| !left.contains(file)) {
        let packed = fx
            .base
            .join("old")
            .join(file.file_name().unwrap())
            .with_extension("jsonl.gz");
        assert_eq!((&gzip("-dc", &packed), fx.mode(&packed)), (bytes, 0o600));
    }
    running.close();
    run(&fx, &["verify", "--strict", "--archive", "old"], 0);
    assert_eq!(shown(&fx, &["--archive", "old", "--kind", "call"]), calls);
    assert_mentions(&says(&fx, &["verify"], 1), &["removed", "--archive"]);
}

#[test]
fn the_live_part_verifies_alone_only_from_the_archives_checkpoint_and_says_so() {
    let (fx, _) = archived();
    let whole = json(&fx, &["checkpoint", "--archive", "old", "--out", "all.json"], 0)["records"].clone();
    let old = json(&fx, &["checkpoint", "--audit-dir", "old", "--out", "old.json"], 0)["records"].clone();
    fs::rename(fx.base.join("old"), fx.base.join("far away")).unwrap();
    let alone = ["verify", "--strict", "--archive", "old.json", "--against", "all.json"];
    let report = json(&fx, &alone, 0);
    assert_eq!(report["archived"], old);
    assert_eq!(report["records"].as_u64().unwrap() + old.as_u64().unwrap(), whole);
    assert_mentions(&says(&fx, &alone, 0), &[&format!("Not read: {old} archived records")]);
    assert_eq!(
        json(&fx, &["verify", "--against", "all.json"], 1)["errors"]
            .as_array()
            .unwrap()
            .len(),
        2
    );

    for file in log::files(&fx) {
        let text = fx.text(&file);
        fx.write(&file, text.replacen(r#""time":"2"#, r#""time":"1"#, 1));
        run(&fx, &alone, 1);
        fs::remove_file(&file).unwrap();
        run(&fx, &alone, 1);
        fx.write(&file, text);
    }
    let foreign = in_repository("tests/samples/v1/checkpoint.json");
    assert_mentions(
        &says(
            &fx,
            &["verify", "--archive", "old.json", "--archive", utf8(&foreign)],
            1,
        ),
        &["not trusted"],
    );
}

#[test]
fn a_head_that_lies_in_an_absent_archive_is_not_passed_over_in_silence() {
    let (fx, mut running) = two_streams();
    run(&fx, &["checkpoint", "--out", "early.json"], 0);
    (0..3).for_each(|_| drop(running.ok(read("f"))));
    running.close();
    run(&fx, &["archive", "--to", "old"], 0);
    run(&fx, &["checkpoint", "--audit-dir", "old", "--out", "old.json"], 0);
    assert_mentions(
        &says(
            &fx,
            &["verify", "--strict", "--against", "early.json", "--archive", "old.json"],
            1,
        ),
        &["not compared"],
    );
    run(
        &fx,
        &["verify", "--strict", "--against", "early.json", "--archive", "old"],
        0,
    );
}

#[test]
fn any_missing_or_damaged_file_of_an_archive_is_found_with_the_live_part_or_without() {
    let (fx, files) = archived();
    run(&fx, &["checkpoint", "--audit-dir", "old", "--out", "old.json"], 0);
    let ways = [
        ["verify", "--against", "old.json", "--audit-dir", "old"],
        ["verify", "--against", "old.json", "--archive", "old"],
    ];
    let all_exit = |exit| ways.iter().for_each(|words| drop(run(&fx, words, exit)));
    all_exit(0);
    for file in files {
        let bytes = fx.bytes(&file);
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [&flipped[..], &bytes[..bytes.len() - 4]] {
            fx.write(&file, damaged);
            all_exit(1);
        }
        fs::remove_file(&file).unwrap();
        all_exit(1);
        fx.write(&file, bytes);
    }
}

#[test]
fn segments_may_be_gzipped_by_hand_or_be_there_twice_if_they_agree() {
    let (fx, running) = two_streams();
    running.close();
    let (files, records) = (log::files(&fx), log::records(&fx).len());
    gzip("-9", &files[0]);
    gzip("-k", &files[1]);
    let copy = fx.write(
        fx.base.join("old").join(files[2].file_name().unwrap()),
        fx.bytes(&files[2]),
    );
    assert_eq!(
        json(&fx, &["verify", "--strict", "--archive", "old"], 0)["records"],
        records
    );
    assert_eq!(shown(&fx, &["--archive", "old", "--kind", "call"]).len(), 8);

    fx.write(&copy, "other\n");
    assert_mentions(
        &says(&fx, &["archive", "--to", "old"], 1),
        &["differs", "Nothing was moved"],
    );
    assert_eq!(log::files(&fx), files[1..]);
    // In place, and over what a run that was cut off would leave.
    run(&fx, &["archive", "--to", "state/audit"], 0);
    // One file is new: the record of the archiving.
    assert_eq!(
        (
            log::files(&fx).len(),
            fs::read_dir(fx.state.join("audit")).unwrap().count()
        ),
        (1, files.len() + 1)
    );
    assert_eq!(
        json(&fx, &["verify", "--strict"], 0)["records"],
        records + log::records(&fx).len()
    );
}

#[test]
fn a_root_stays_closed_to_records_once_its_servers_stream_is_archived() {
    let fx = Fixture::new();
    Server::start(&fx).close();
    run(&fx, &["archive", "--to", "old"], 0);
    run(&fx, &["archive", "--to", &fx.abs("old")], 2);
    run(&fx, &["checkpoint", "--out", &fx.abs("heads.json")], 2);
    assert_eq!(fx.names(), [""; 0]);
}
