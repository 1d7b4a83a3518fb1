//! Each limit at its default value and just past it, in a server that is short of memory.
//!
//! Two take minutes to reach, so the short form lowers them: the entries of a walk, and a call's time.

use std::fs::{self, File};
use std::time::{Duration, Instant};

use rustix::process::Resource;
use serde_json::{Value, json};

use super::is_long;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, Response, Way};
use crate::harness::process::Process;
use crate::harness::wait::wait_until;
use crate::harness::{Fixture, Server, assert_mentions, utf8};

const MIB: usize = 1 << 20;
/// On heap and stacks, used or not. An allocation past it fails, which ends the server.
const CAP: u64 = 1 << 30;

fn capped(mut server: Server) -> (Server, Process) {
    let process = Process(server.pid());
    process.cap(Resource::Data, CAP);
    server.patience = Duration::from_secs(600);
    (server, process)
}

/// A server that has answered a call.
fn serve(fx: &Fixture, flags: &[&str]) -> (Server, Process) {
    let mut server = Server::with_flags(fx, flags);
    server.ok(exists("f"));
    capped(server)
}

fn serve_http(fx: &Fixture) -> (Remote, Process) {
    let server = Remote::start(fx, Way::Stateless, &["--client-timeout", "600"]);
    let process = Process(server.pid());
    process.cap(Resource::Data, CAP);
    server.anyone.connect().call(read("f")).ok();
    (server, process)
}

fn message(params: &Value) -> String {
    json!({"jsonrpc": "2.0", "id": "edge", "method": "tools/call", "params": params}).to_string()
}

/// Sends `fits` and `over` on both transports. Each is a read of `f`.
fn try_requests([fits, over]: [String; 2], flag: &str, status: u16) {
    let fx = Fixture::with_files(&[("f", "x")]);
    let ((mut stdio, near), (http, far)) = (serve(&fx, &[]), serve_http(&fx));
    let client = http.anyone.connect();
    stdio.send_bytes(format!("{over}\n"));
    assert_mentions(stdio.response("edge")["error"]["message"].as_str().unwrap(), &[flag]);
    // The refusal may come before the body has all been sent.
    let withheld = if status == 413 { over.len() } else { 0 };
    Response::read(client.http("POST").body(over).write(withheld).unwrap())
        .unwrap()
        .refused(status, flag);

    stdio.send_bytes(format!("{fits}\n"));
    for response in [
        stdio.response("edge"),
        client.http("POST").body(fits).send().expect(200).message().unwrap(),
    ] {
        assert_eq!(stdio.catalog().check(&read("f"), &response).ok()["content"], "x");
    }
    [near, far]
        .into_iter()
        .for_each(|process| process.assert_peak_below(200));
}

#[test]
fn a_request_of_32_mib_and_one_byte_more() {
    let text = message(&read("f").params());
    let padded = |size: usize| format!("{}{text}", " ".repeat(size - text.len()));
    try_requests([32 * MIB, 32 * MIB + 1].map(padded), "--max-request-bytes", 413);
}

#[test]
fn a_request_nested_64_deep_and_65() {
    let nested = |depth: usize| {
        let mut params = read("f").params();
        // The message, its parameters and `_meta` are three levels.
        params["_meta"] = json!({"own": (3..depth).fold(json!(0), |inner, _| json!([inner]))});
        message(&params)
    };
    try_requests([64, 65].map(nested), "--max-json-depth", 400);
}

#[test]
fn a_reply_of_nearly_9_mib_and_of_just_more() {
    let fx = Fixture::new();
    let (mut server, process) = serve(&fx, &[]);
    // The content is there twice.
    fx.write("f", "x".repeat(9 * MIB / 2 + 1));
    assert_mentions(&server.refused(read("f"), LIMIT).message, &["--max-reply-bytes"]);
    fx.write("f", "x".repeat(9 * MIB / 2 - 20_000));
    assert_eq!(server.content(read("f")).len(), 9 * MIB / 2 - 20_000);
    process.assert_peak_below(128);
}

#[test]
fn a_walk_of_the_most_entries_and_of_one_more() {
    let fx = Fixture::new();
    let (most, flags) = if is_long() {
        (2_000_000, &[][..])
    } else {
        (3000, &["--max-walk-entries", "3000"][..])
    };
    for folder in 0..most / 1000 {
        let first = fx.write(format!("tree/{folder}/0"), "");
        (1..999).for_each(|name| fs::hard_link(&first, fx.path(format!("tree/{folder}/{name}"))).unwrap());
    }
    let (mut server, process) = serve(&fx, &[flags, &["--call-timeout", "600"]].concat());
    assert_eq!(server.ok(find("tree", "hit"))["truncated"], false);
    fx.write("tree/last", "hit");
    let cut = server.ok(find("tree", "hit"));
    assert_eq!((&cut["truncated"], &cut["paths"]), (&json!(true), &json!([])));
    assert_eq!(
        server.paths(find("tree", "hit").with("cursor", cut["next_cursor"].clone())),
        [fx.abs("tree/last")]
    );
    assert_mentions(
        &server.refused(move_dir("tree", "moved"), LIMIT).message,
        &["--max-walk-entries"],
    );
    // Every file here is a hard link, so the index of those holds them all too.
    let index_mib = 128;
    process.assert_peak_below(512 + index_mib);
}

#[test]
fn a_tree_256_deep_and_257() {
    let fx = Fixture::new();
    let deepest = |top: &str, depth: usize| format!("{top}/{}f", "d/".repeat(depth - 1));
    let found = fx.write(deepest("fits", 256), "hit");
    fx.write(deepest("over", 257), "hit");
    let (mut server, process) = serve(&fx, &["--call-timeout", "600"]);
    assert_eq!(server.ok(find("over", "hit"))["truncated"], true);
    for call in [copy_dir("over", "copy"), move_dir("over", "moved")] {
        assert_mentions(&server.refused(call, LIMIT).message, &["--max-walk-depth"]);
    }
    let walk = server.ok(find("fits", "hit"));
    assert_eq!((&walk["truncated"], &walk["paths"]), (&json!(false), &json!([found])));
    server.ok(copy_dir("fits", "copy"));
    server.ok(move_dir("copy", "fits").overwriting());
    assert_eq!(fx.text(deepest("fits", 256)), "hit");
    process.assert_peak_below(128);
}

#[test]
fn an_image_of_just_over_200_megapixels_in_or_out() {
    let fx = Fixture::new();
    image::RgbaImage::new(2, 1).save(fx.path("small.png")).unwrap();
    // The same file with another size in its header, which is all that may be read of it.
    let mut large = fx.bytes("small.png");
    large[16..24].copy_from_slice(&[20_001_u32, 10_000].map(u32::to_be_bytes).concat());
    let mut crc = flate2::Crc::new();
    crc.update(&large[12..29]);
    large[29..33].copy_from_slice(&crc.sum().to_be_bytes());
    fx.write("large.png", large);

    let (mut server, process) = serve(&fx, &[]);
    for (source, width, height) in [("large.png", 2, 1), ("small.png", 20_001, 10_000)] {
        let arguments = json!({"source_path": source, "dest_path": "out.png", "width": width, "height": height});
        let call = Call::new("fs_image_resize", arguments).with("keep_aspect_ratio", false);
        assert_mentions(&server.refused(call, LIMIT).message, &["--max-image-pixels"]);
    }
    assert!(!fx.has("out.png"));
    process.assert_peak_below(128);
}

#[test]
fn frontmatter_of_nearly_1_mib_and_of_just_more() {
    let note = |size: usize| format!("---\na: {}\n---\n", "x".repeat(size - 4));
    let fx = Fixture::with_files(&[("fits.md", &note(MIB - 8)), ("over.md", &note(MIB + 1))]);
    let (mut server, process) = capped(Server::connect(fx.rootless(&[
        "--path",
        utf8(&fx.root),
        "--name",
        "kb",
    ])));
    let result = server.result("tools/call", json!({"name": "list_kb_markdown_files", "arguments": {}}));
    let listed: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
    assert_eq!(listed["files"][0]["frontmatter"]["a"].as_str().unwrap().len(), MIB - 12);
    assert_mentions(
        listed["files"][1]["frontmatter_error"].as_str().unwrap(),
        &["--max-frontmatter-bytes"],
    );
    process.assert_peak_below(128);
}

/// Makes changes wait without using the processor, as another server's folder move would.
fn lock_root(fx: &Fixture) -> File {
    let root = File::open(&fx.root).unwrap();
    root.lock().unwrap();
    root
}

#[test]
fn a_call_that_passes_its_time() {
    let fx = Fixture::new();
    let (seconds, flags) = if is_long() {
        (55, &[][..])
    } else {
        (2, &["--call-timeout", "2"][..])
    };
    let (mut server, process) = serve(&fx, flags);
    let (_lock, began) = (lock_root(&fx), Instant::now());
    assert_mentions(
        &server.refused(write("f", "x"), LIMIT).message,
        &["--call-timeout", &seconds.to_string()],
    );
    assert!(began.elapsed().as_secs() >= seconds && !fx.has("f"));
    process.assert_peak_below(128);
}

#[test]
fn the_call_after_256_in_flight_waits_for_one_of_them() {
    let fx = Fixture::with_files(&[("f", "early")]);
    let (mut server, process) = serve(&fx, &["--call-timeout", "600"]);
    let (lock, call) = (lock_root(&fx), append("tally", "x"));
    let ids: Vec<_> = (0..256).map(|_| server.send("tools/call", call.params())).collect();
    wait_until(|| process.status("Threads") > 256);
    let last = server.send("tools/call", read("f").params());
    // Only a server that runs it too soon can use this pause.
    std::thread::sleep(Duration::from_millis(200));
    fx.write("f", "late");
    lock.unlock().unwrap();

    let response = server.response(last);
    assert_eq!(server.catalog().check(&read("f"), &response).ok()["content"], "late");
    ids.into_iter()
        .for_each(|id| assert_eq!(server.response(id)["result"]["isError"], false));
    assert_eq!(fx.text("tally").len(), 256);
    process.assert_peak_below(200);
}
