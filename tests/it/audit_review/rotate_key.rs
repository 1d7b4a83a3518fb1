//! `fsgate audit rotate-key`: the first public key verifies the whole log, and no key that it does not lead to.

use std::fs;

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use rustix::process::Signal;

use super::*;
use crate::harness::wait::wait_until;
use crate::harness::{assert_mentions, log, refused_start, sha256, utf8};

fn used() -> Fixture {
    let fx = Fixture::with_files(&[("f", "")]);
    Server::start(&fx).close();
    fs::copy(fx.state.join("audit.pub"), fx.base.join("first.pub")).unwrap();
    fx
}

/// Returns the new public key.
fn rotate(fx: &Fixture) -> String {
    json(fx, &["rotate-key"], 0)["new_key"].as_str().unwrap().into()
}

/// Verifies as an auditor does, who has only the first public key and no state folder.
#[track_caller]
fn verify_from_first(fx: &Fixture, flags: &[&str], exit: i32) -> String {
    let audit = fx.state.join("audit");
    let output = fx
        .binary(&[])
        .args(["audit", "verify", "--state-dir", utf8(&fx.base.join("nowhere"))])
        .args(["--audit-dir", utf8(&audit), "--public-key", "first.pub"])
        .args(flags)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(exit), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn secret(fx: &Fixture) -> String {
    let text = fx.text(fx.state.join("audit.key"));
    text.split_whitespace().nth(1).unwrap().into()
}

fn signing_key(secret: &str) -> SigningKey {
    SigningKey::from_bytes(&hex::decode(secret).unwrap().try_into().unwrap())
}

fn streams_that_took_up(fx: &Fixture, key: &str) -> usize {
    let checkpoints = log::of_kind(fx, "checkpoint");
    let names_it = |record: &&Value| record["rotations"].to_string().contains(key);
    checkpoints.iter().filter(names_it).count()
}

#[test]
fn running_servers_go_over_to_each_new_key_and_the_first_verifies_it_all() {
    let fx = used();
    let mut servers = [(); 2].map(|()| Server::with_flags(&fx, &["--audit-segment-bytes", "1024"]));
    run(&fx, &["checkpoint", "--out", "before.json"], 0);
    let mut key = String::new();
    for _ in 0..3 {
        key = rotate(&fx);
        servers.iter_mut().for_each(|server| drop(server.ok(read("f"))));
        verify_from_first(&fx, &[], 0);
        wait_until(|| streams_that_took_up(&fx, &key) == 2);
    }
    let running = log::files(&fx);
    Server::start(&fx).close();
    let newest = log::files(&fx).into_iter().find(|file| {
        !running.contains(file)
            && log::records_in(file)
                .first()
                .is_some_and(|first| first["kind"] == "start")
    });
    assert_eq!(log::records_in(&newest.unwrap())[0]["public_key"], key);
    let before_closing = log::text(&fx);
    servers.into_iter().for_each(|server| drop(server.close()));

    let key = VerifyingKey::try_from(hex::decode(key).unwrap().as_slice()).unwrap();
    let text = log::text(&fx);
    let is_new_seal = |line: &&str| line.contains(r#""sealed":true"#) && !before_closing.contains(line);
    let seals: Vec<&str> = text.lines().filter(is_new_seal).collect();
    assert_eq!(seals.len(), 2);
    for seal in seals {
        let parts = seal.rsplit_once(r#","signature":""#).unwrap();
        let signature = Signature::from_slice(&hex::decode(&parts.1[..128]).unwrap()).unwrap();
        key.verify_strict(parts.0.as_bytes(), &signature).unwrap();
    }
    verify_from_first(&fx, &["--strict"], 0);
    run(&fx, &["verify", "--strict", "--against", "before.json"], 0);
    log::assert_fits_schema(&fx);
    let shown = says(&fx, &["show", "--kind", "operator"], 0);
    assert_eq!(shown.matches("rotated the signing key").count(), 3, "{shown}");
}

#[test]
fn archives_and_their_checkpoints_verify_from_the_first_key() {
    let fx = used();
    let key = rotate(&fx);
    let mut server = Server::with_flags(&fx, &["--audit-segment-bytes", "1024"]);
    assert!(
        log::of_kind(&fx, "start")
            .iter()
            .any(|start| start["public_key"] == key)
    );
    let key = rotate(&fx);
    wait_until(|| streams_that_took_up(&fx, &key) == 1);
    (0..4).for_each(|_| drop(server.ok(read("f"))));
    run(&fx, &["archive", "--to", "old"], 0);
    server.close();
    run(&fx, &["checkpoint", "--audit-dir", "old", "--out", "old.json"], 0);
    run(&fx, &["checkpoint", "--archive", "old", "--out", "all.json"], 0);
    // Only the checkpoint file is left to tell how the key of the server's last segment came about.
    let is_operators = |file: &PathBuf| log::records_in(file)[0]["operator"] == true;
    verify_from_first(&fx, &["--strict", "--archive", "old", "--against", "all.json"], 0);
    for file in log::files(&fx).into_iter().filter(is_operators) {
        fs::remove_file(file).unwrap();
    }
    verify_from_first(&fx, &["--strict", "--archive", "old.json"], 0);
}

#[test]
fn the_old_secret_is_destroyed_with_what_a_crash_left() {
    let fx = used();
    let old = secret(&fx);
    let second_name = fx.base.join("same file");
    fs::hard_link(fx.state.join("audit.key"), &second_name).unwrap();
    let unfinished = fx.write(fx.state.join(".audit.key.0123456789abcdef"), &old);
    rotate(&fx);
    assert!(fx.bytes(&second_name).iter().all(|byte| *byte == 0));
    assert!(!fx.has(unfinished));
    assert!(!fx.text(fx.state.join("audit.key")).contains(&old));
    assert_eq!(fx.mode(fx.state.join("audit.key")), 0o600);
    assert_eq!(fx.text(fx.state.join("audit.pub")), fx.text(fx.base.join("first.pub")));
}

#[test]
fn a_crash_between_the_record_and_the_new_key_leaves_the_old_key_working() {
    let fx = used();
    let old = fx.text(fx.state.join("audit.key"));
    rotate(&fx);
    fx.write(fx.state.join("audit.key"), old);
    Server::start(&fx).close();
    rotate(&fx);
    Server::start(&fx).close();
    verify_from_first(&fx, &["--strict"], 0);
}

#[test]
fn rotations_at_once_form_one_line_of_keys() {
    let fx = used();
    let start = |_| {
        fx.rootless(&["audit", "rotate-key"])
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut child in [(); 4].map(start) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(fx.text(fx.state.join("audit.key")).lines().count(), 5);
    Server::start(&fx).close();
    verify_from_first(&fx, &["--strict"], 0);
}

#[test]
fn a_stream_that_died_under_an_old_key_is_sealed_with_the_new_one() {
    let fx = used();
    Server::start(&fx).stop(Signal::KILL);
    rotate(&fx);
    rotate(&fx);
    assert_mentions(&says(&fx, &["seal"], 0), &["Sealed 1 dead stream"]);
    verify_from_first(&fx, &["--strict"], 0);
}

#[test]
fn a_key_counts_only_if_its_predecessor_signed_it() {
    let fx = used();
    let first = signing_key(&secret(&fx));
    let stranger = signing_key(&sha256(utf8(&fx.base)));
    let server = Server::start(&fx);
    let open = |file: &PathBuf| log::records_in(file).last().unwrap()["sealed"] == false;
    let file = log::files(&fx).into_iter().find(open).unwrap();
    server.stop(Signal::KILL);
    let written = fx.text(&file);
    let rotation = |old: &SigningKey, signer: &SigningKey| {
        let keys = [old, &stranger].map(|key| hex::encode(key.verifying_key())).join(" ");
        let signed = format!("fsgate-key-rotation-v1 {keys} 2026-03-14T00:00:00Z");
        format!("{signed} {}", hex::encode(signer.sign(signed.as_bytes()).to_bytes()))
    };
    for (rotation, exit) in [
        (rotation(&first, &stranger), 1),
        (rotation(&stranger, &stranger), 1),
        (rotation(&first, &first), 0),
    ] {
        let signed = format!(
            r#"{{"v":1,"seq":{},"time":"2026-03-14T00:00:00Z","kind":"checkpoint","prev":"{}","sealed":true,"rotations":["{rotation}"]"#,
            written.lines().count() + 1,
            sha256(written.lines().last().unwrap())
        );
        let signature = hex::encode(stranger.sign(signed.as_bytes()).to_bytes());
        fx.write(&file, format!("{written}{signed},\"signature\":\"{signature}\"}}\n"));
        verify_from_first(&fx, &["--strict"], exit);
    }

    // The real rotation gives the first key a second successor.
    rotate(&fx);
    Server::start(&fx).close();
    assert_mentions(&verify_from_first(&fx, &["--strict"], 1), &["more than one successor"]);

    let key_file = format!(
        "fsgate-ed25519-secret-v2 {}\n{}\n",
        hex::encode(stranger.as_bytes()),
        rotation(&first, &stranger)
    );
    fx.write(fx.state.join("audit.key"), key_file);
    assert_mentions(&refused_start(fx.command(&[])), &["audit.key", "did not sign"]);
}

#[test]
fn another_gateways_rotations_are_not_trusted_and_its_key_is_not_taken_up() {
    let fx = used();
    let other = used();
    rotate(&other);
    let known = log::files(&other);
    Server::start(&other).close();
    let server = Server::start(&fx);
    fs::rename(other.state.join("audit.key"), fx.state.join("audit.key")).unwrap();
    wait_until(|| server.stderr().contains("keeps its signing key"));
    server.close();
    verify_from_first(&fx, &["--strict"], 0);

    let planted = log::files(&other)
        .into_iter()
        .find(|file| !known.contains(file))
        .unwrap();
    fs::copy(&planted, fx.state.join("audit").join(planted.file_name().unwrap())).unwrap();
    assert_mentions(&verify_from_first(&fx, &[], 1), &["not trusted"]);
}

#[test]
fn nothing_is_rotated_without_a_key_through_a_link_or_off_the_record() {
    assert_mentions(&cannot_answer(&Fixture::new(), &["rotate-key"]), &["no signing key"]);
    let fx = used();
    let old = secret(&fx);
    let blocked = fx.write(fx.base.join("not a folder"), "");
    assert_mentions(
        &cannot_answer(&fx, &["rotate-key", "--audit-dir", &blocked]),
        &["cannot write the audit log"],
    );
    fs::rename(fx.state.join("audit.key"), fx.base.join("kept")).unwrap();
    fx.link(fx.state.join("audit.key"), fx.base.join("kept"));
    assert_mentions(&cannot_answer(&fx, &["rotate-key"]), &["is a link"]);
    assert_eq!(secret(&fx), old);
}

/// The sample was rotated twice, once under a running server, and then pruned.
#[test]
fn the_stored_sample_verifies_and_its_key_still_signs() {
    let fx = Fixture::new();
    let sample = in_repository("tests/samples/rotated-v1");
    let key = format!("\u{feff}{}", fx.text(sample.join("audit.key")).replace('\n', "\r\n"));
    fx.set_mode(fx.write(fx.state.join("audit.key"), key), 0o600);
    for file in log::files_in(&sample) {
        fx.write(fx.state.join("audit").join(file.file_name().unwrap()), fx.bytes(&file));
    }
    fs::copy(sample.join("audit.pub"), fx.base.join("first.pub")).unwrap();
    Server::start(&fx).close();
    assert_eq!(fx.text(fx.state.join("audit.pub")), fx.text(sample.join("audit.pub")));
    let checkpoint = sample.join("checkpoint.json");
    let said = verify_from_first(&fx, &["--strict", "--against", utf8(&checkpoint)], 0);
    assert_mentions(&said, &["Pruned"]);
    log::assert_fits_schema(&fx);
}
