//! Later reads of what a command wrote with the values of a closed file.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{run_approved, serve, using, with_env};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, assert_mentions, refused_start, utf8};
use crate::secrets::masks;

const STORE: &str = "written-values.json";
/// No rule takes this for a secret.
const WRITE_IT: &str = ". ./.env; mkdir -p dist; echo go $DB_PASSWORD > dist/out.txt";

#[track_caller]
fn assert_masked(text: &str) {
    assert_eq!(text, format!("go {}\n", masks(text).concat()));
}

#[test]
fn a_short_value_stays_masked_after_a_restart_and_a_change_of_the_env_file() {
    for tier in ["overlay", "landlock", "off"] {
        let (fx, password) = with_env();
        fx.write("unrelated.txt", &password);
        fx.mkdir("dist");
        let serve = || Server::exec(&fx, User::Ordinary, &["--sandbox", tier]);
        let mut beside = serve();
        assert_eq!(beside.content(read("unrelated.txt")), password);
        let mut server = serve();
        run_approved(&fx, &mut server, &using(&[".env"], WRITE_IT)).ok();
        assert_eq!(fx.text("dist/out.txt"), format!("go {password}\n"));
        assert_masked(&beside.content(read("dist/out.txt")));
        server.close();

        fx.write(".env", "DB_PASSWORD=another1\n");
        let mut server = serve();
        assert_masked(&server.content(read("dist/out.txt")));
        assert_masked(&server.run("cat dist/*").ok());
        assert_eq!(server.paths(find(".", &password)), fx.abs_all(&["unrelated.txt"]));
        assert_eq!(server.content(read("unrelated.txt")), password);
        let mode = fx.state.join(STORE).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600);
    }
}

#[test]
fn a_value_is_found_across_the_blocks_of_a_large_file_and_in_utf_16() {
    let (fx, _) = with_env();
    let mut server = serve(&fx);
    let large = "{ yes '' | head -c 524281; cat dist/out.txt; } > large";
    let line = format!("{WRITE_IT}; {large}; iconv -t utf-16 dist/out.txt > wide");
    run_approved(&fx, &mut server, &using(&[".env"], &line)).ok();
    assert_masked(server.content(read("large")).trim_start());
    let wide = server.content(read("wide").with("charset", "utf-16"));
    assert_masked(wide.trim_start_matches('\u{feff}'));
}

#[test]
fn the_masks_follow_a_copy_a_move_and_an_undo() {
    let (fx, password) = with_env();
    let mut server = serve(&fx);
    run_approved(&fx, &mut server, &using(&[".env"], WRITE_IT)).ok();
    server.ok(copy_file("dist/out.txt", "copy.txt"));
    server.ok(move_dir("dist", "moved"));
    server.run("mv moved public").ok();
    server.run("{ echo; cat copy.txt; } > longer.txt").ok();
    let removal = server.run("rm copy.txt");
    server.ok(undo(&removal.body["call_id"]));
    for path in ["copy.txt", "public/out.txt", "longer.txt"] {
        assert_masked(server.content(read(path)).trim_start());
    }
    server.run(&format!("echo a guess: {password} > guess.txt")).ok();
    assert_mentions(&server.content(read("guess.txt")), &[&password]);
}

#[test]
fn a_copy_under_a_guarded_name_is_not_the_agents_own_file() {
    let (fx, _) = with_env();
    let mut server = serve(&fx);
    run_approved(&fx, &mut server, &using(&[".env"], "cp .env .env.test")).ok();
    server.refused(read(".env.test"), DENIED);
    assert_eq!(server.run("rev .env.test").code(), 1);
}

#[test]
fn a_command_that_wrote_no_value_stores_none() {
    let (fx, _) = with_env();
    run_approved(&fx, &mut serve(&fx), &using(&[".env"], "wc -c .env > size")).ok();
    assert!(fx.has("size") && !fx.state.join(STORE).exists());
}

#[test]
fn a_version_1_store_masks_its_files_and_holds_only_for_their_roots() {
    let fx = Fixture::with_files(&[("dist/out.txt", "go sample1\n")]);
    serve(&fx).close();
    let sample = include_str!("../../../samples/written-values-v1.json");
    fs::write(fx.state.join(STORE), sample.replace("/srv/app", utf8(&fx.root))).unwrap();
    let mut server = serve(&fx);
    assert_masked(&server.content(read("dist/out.txt")));
    assert_eq!(server.run("echo sample2").ok(), "sample2\n");
}

#[test]
fn with_a_damaged_store_no_value_lands_and_no_server_starts() {
    let (fx, _) = with_env();
    let mut server = serve(&fx);
    fs::write(fx.state.join(STORE), "{").unwrap();
    let failure = run_approved(&fx, &mut server, &using(&[".env"], WRITE_IT)).refused(IO);
    assert_mentions(&failure.message, &[STORE, "rolled back"]);
    assert!(!fx.has("dist"));
    assert_mentions(&refused_start(fx.command(&[])), &[STORE, "restore or remove"]);
}

#[test]
fn the_hint_names_the_files_that_got_a_value() {
    let (fx, _) = with_env();
    let ran = run_approved(
        &fx,
        &mut serve(&fx),
        &using(&[".env"], &format!("{WRITE_IT}; date > other")),
    );
    assert_mentions(super::hint(&ran), &[r#"["dist/out.txt"]"#, "real values"]);
}
