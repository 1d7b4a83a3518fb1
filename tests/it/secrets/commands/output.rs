//! Masks in what a command prints, and in its line.

use super::serve;
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{Ran, User, command};
use crate::harness::{Fixture, Server};
use crate::secrets::{github_token, masks};

fn with_token() -> (Fixture, String) {
    let token = github_token();
    (Fixture::with_files(&[("token.txt", &token)]), token)
}

/// No six characters of the token show, and no mask is cut.
#[track_caller]
fn assert_no_part(ran: &Ran, token: &str) {
    for text in [ran.stdout(), ran.stderr()] {
        for start in 0..=token.len() - 6 {
            assert!(!text.contains(&token[start..start + 6]), "{text:.2000}");
        }
        let whole = masks(text).len() + text.matches("[…").count();
        assert_eq!([text.matches('[').count(), text.matches(']').count()], [whole; 2]);
    }
}

#[test]
fn both_streams_are_masked_however_the_command_ends() {
    for tier in ["overlay", "landlock", "off"] {
        let (fx, token) = with_token();
        let mut server = Server::exec(&fx, User::Root, &["--sandbox", tier]);
        let mask = server.content(read("token.txt"));
        let print = "cat token.txt; cat token.txt >&2";
        for ending in ["true", "exit 3", "kill -9 $$", "touch .bashrc"] {
            let ran = server.run(&format!("{print}; {ending}"));
            assert_eq!([ran.stdout(), ran.stderr()], [&mask; 2], "{ending}");
        }
        let in_two_reads = "head -c 20 token.txt; sleep 0.1; tail -c +21 token.txt";
        assert_eq!(server.run(in_two_reads).ok(), mask);
        assert_ne!(mask, token);
    }
}

#[test]
fn a_secret_across_either_cut_shows_in_no_part() {
    let (fx, token) = with_token();
    let mut server = Server::exec(&fx, User::Root, &["--exec-max-output", "200"]);
    for middle in [0, 30, 70_000, 300_000] {
        for outer in [55, 61, 80, 95, 100] {
            let blanks = |count| " ".repeat(count);
            let text = [blanks(outer), blanks(middle + 1), blanks(outer)].join(&token);
            fx.write("long.txt", text);
            let ran = server.run("cat long.txt");
            assert_no_part(&ran, &token);
            assert_eq!(masks(ran.stdout()).len(), if outer < 100 { 2 } else { 0 });
        }
    }
}

#[test]
fn a_cut_to_fit_the_reply_falls_inside_no_mask() {
    let (fx, token) = with_token();
    let mut server = Server::exec(&fx, User::Root, &["--max-reply-bytes", "20000"]);
    for count in [1000, 1001, 1002, 50_000] {
        let ran = server.run(&format!("yes $(cat token.txt) | head -{count}"));
        assert_eq!(ran.body["truncated"], true);
        assert!(masks(ran.stdout()).len() > 10);
        assert_no_part(&ran, &token);
    }
}

#[test]
fn a_timeout_does_not_show_the_half_of_a_secret_that_ended_a_buffer() {
    let (fx, token) = with_token();
    let line = "cat token.txt; echo; seq 1000; head -c 30 token.txt; sleep 600";
    let ran = serve(&fx).execute(&command(line).with("timeout", 3));
    assert_eq!(ran.body["reason"], "timeout");
    assert_eq!(masks(ran.stdout()).len(), 1);
    assert!(ran.stdout().ends_with("\n1000\n"));
    assert_no_part(&ran, &token);
}

#[test]
fn a_policy_that_reveals_everything_lifts_the_masks() {
    let (fx, token) = with_token();
    let mut server = Server::exec(&fx, User::Root, &["--policy", "builtin:allow-all"]);
    assert_eq!(server.run("cat token.txt").ok(), token);
}

#[test]
fn a_mask_in_the_line_is_refused_before_anything_is_asked_but_its_likeness_is_not() {
    let (fx, _) = with_token();
    let mut server = serve(&fx);
    let mask = server.content(read("token.txt"));
    let call = command(&format!("echo '{mask}' > out")).with("network", true);
    assert_eq!(server.execute(&call).refused(INVALID).reason, "misplaced_mask");
    assert_eq!(fx.names(), ["token.txt"]);
    let likeness = "[secret:github-token:0123456789abcdef]";
    assert_eq!(server.run(&format!("printf %s '{likeness}'")).ok(), likeness);
}
