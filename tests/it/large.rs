//! Memory does not grow with the file, nor with the line.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::process::Process;
use crate::harness::{Fixture, Server};

const MIB: u64 = 1 << 20;
const MEMORY_CEILING: u64 = 64_000_000;

/// Writes `mebibytes` of `unit` over and over, then `tail`.
fn write_large(fx: &Fixture, unit: &str, mebibytes: u64, tail: &str) {
    let block = unit.repeat(MIB as usize / unit.len());
    assert_eq!(block.len() as u64, MIB);
    let mut file = File::create(fx.path("large")).unwrap();
    for _ in 0..mebibytes {
        file.write_all(block.as_bytes()).unwrap();
    }
    file.write_all(tail.as_bytes()).unwrap();
}

/// The file's bytes from `offset` to its end.
fn tail_from(fx: &Fixture, name: &str, offset: u64) -> String {
    let file = File::open(fx.path(name)).unwrap();
    let mut bytes = vec![0; (file.metadata().unwrap().len() - offset) as usize];
    file.read_exact_at(&mut bytes, offset).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// A server with time to spare: memory is on trial here, not the disk.
fn patient_server(fx: &Fixture) -> Server {
    let mut server = Server::with_flags(fx, &["--call-timeout", "600"]);
    server.patience = Duration::from_secs(600);
    server
}

#[track_caller]
fn assert_memory_stayed_low(server: &Server) {
    let kibibytes = Process(server.pid()).status("VmHWM");
    assert!(kibibytes * 1024 < MEMORY_CEILING, "the peak was {kibibytes} KiB");
}

#[test]
#[ignore = "needs a release build; scripts/test runs it"]
fn a_2_gb_file_is_read_searched_and_edited_in_64_mb() {
    const SIZE: u64 = 2048;
    let fx = Fixture::new();
    let filler = "x".repeat(63);
    write_large(&fx, &format!("{filler}\n"), SIZE, "a needle\nthe end\n");
    let lines = SIZE * MIB / 64;
    let mut server = patient_server(&fx);

    assert_eq!(server.content(read_lines("large", lines, 0)), "a needle\nthe end");
    assert_eq!(
        server.ok(read_bytes("large", SIZE * MIB + 2, 6))["data_base64"],
        "bmVlZGxl"
    );
    server.refused(read("large"), LIMIT);
    server.refused(read_bytes("large", 0, 0), LIMIT);
    server.refused(read_lines("large", 0, 0), LIMIT);
    assert_memory_stayed_low(&server);

    let block = json!({
        "file_path": fx.abs("large"),
        "start_line": lines,
        "end_line": lines + 1,
        "text": format!("{filler}\na needle"),
    });
    for call in [search_file("large", "needle"), search_dir(".", "needle")] {
        assert_eq!(server.ok(call.with("lines_before", 1))["results"], json!([block]));
    }
    assert_memory_stayed_low(&server);

    assert_eq!(server.ok(replace("large", "needle", "pin"))["count"], 1);
    assert_eq!(tail_from(&fx, "large", SIZE * MIB), "a pin\nthe end\n");
    assert_memory_stayed_low(&server);
}

#[test]
#[ignore = "needs a release build; scripts/test runs it"]
fn a_300_mb_line_is_read_past_searched_edited_and_copied_in_64_mb() {
    const SIZE: u64 = 300;
    let fx = Fixture::new();
    write_large(&fx, "x", SIZE, "needle\nthe end");
    let mut server = patient_server(&fx);

    assert_eq!(server.content(read_lines("large", 1, 0)), "the end");
    server.refused(read_lines("large", 0, 1), LIMIT);
    assert_memory_stayed_low(&server);

    assert_eq!(server.paths(find(".", "needle")), [fx.abs("large")]);
    let hit = &server.ok(search_file("large", "needle"))["results"][0];
    assert_eq!(hit["start_line"], 1);
    assert!(hit["text"].as_str().unwrap().ends_with("xxxneedle"));
    assert_eq!(
        server.ok(search_file("large", "the end"))["results"][0]["start_line"],
        2
    );
    assert_memory_stayed_low(&server);

    assert_eq!(server.ok(replace("large", "needle\n", "pin "))["count"], 1);
    server.ok(append("large", "."));
    server.ok(copy_file("large", "copy"));
    assert_eq!(tail_from(&fx, "copy", SIZE * MIB), "pin the end.");
    let block = vec![b'x'; MIB as usize];
    let filler = (0..SIZE).fold(Sha256::new(), |hasher, _| hasher.chain_update(&block));
    let expected = hex::encode(filler.chain_update("pin the end.").finalize());
    assert_eq!(server.ok(digest("copy"))["sha256_digest"], expected);
    assert_memory_stayed_low(&server);
}
