//! Files that are closed for what they hold: at every door, as they change, and under every name.

mod authors;
mod hard_links;
mod known_values;
mod moves;

use std::fs;

use super::{github_token, private_key, random_word};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{TOOL, User, command, on_host};
use crate::harness::wait::wait_until;
use crate::harness::{Call, Fixture, Server, utf8};

const HARMLESS: &str = "PORT=3000\n";
const ALL: &str = "permit (principal, action, resource);\n";
const NO_SECRET_READS: &str =
    r#"forbid (principal, action == Action::"read", resource is Entry) when { resource.secret };"#;
const TIERS: [&str; 2] = ["overlay", "landlock"];

/// A value that no rule finds, and an env file that holds it.
fn secret_env() -> (String, String) {
    let value = random_word(32);
    let text = format!("{HARMLESS}SIGNER={value}\n");
    (value, text)
}

fn hard_link(fx: &Fixture, existing: impl AsRef<std::path::Path>, new: &str) {
    fx.mkdir(fx.path(new).parent().unwrap());
    fs::hard_link(fx.path(existing), fx.path(new)).unwrap();
}

/// Whether a read, a search for `term` and a command all get the file. They must agree.
#[track_caller]
fn is_open(server: &mut Server, path: &str, term: &str) -> bool {
    let is_read = server.call(&read(path)).outcome.is_ok();
    let found = server.paths(find(".", term));
    let is_found = found.iter().any(|found| found.ends_with(&format!("/root/{path}")));
    let is_printed = server.run(&format!("cat {path}")).stdout().contains(term);
    assert_eq!([is_found, is_printed], [is_read; 2], "{path}");
    is_read
}

#[test]
fn a_file_closes_and_opens_with_its_content_from_the_next_call_on() {
    for tier in TIERS {
        let fx = Fixture::with_files(&[("app/.env.development", HARMLESS)]);
        let mut server = Server::exec(&fx, User::Ordinary, &["--sandbox", tier]);
        // By the second round, the folder is old enough for its listing to be kept.
        for _ in 0..2 {
            assert!(is_open(&mut server, "app/.env.development", "PORT"), "{tier}");
        }
        fx.write("app/.env.development", secret_env().1);
        assert!(!is_open(&mut server, "app/.env.development", "PORT"), "{tier}");
        fs::rename(fx.write("new", HARMLESS), fx.path("app/.env.development")).unwrap();
        assert!(is_open(&mut server, "app/.env.development", "PORT"), "{tier}");
    }
}

#[test]
fn a_change_of_the_same_size_is_noticed_at_once() {
    let secret = secret_env().1;
    let harmless = format!("{HARMLESS:\n<0$}", secret.len());
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for _ in 0..30 {
        fx.write(".env", &harmless);
        server.ok(read(".env"));
        fx.write(".env", &secret);
        server.refused(read(".env"), DENIED);
    }
}

#[test]
fn what_cannot_be_judged_is_secret() {
    let fx = Fixture::with_files(&[("unreadable.env", HARMLESS)]);
    fx.set_mode("unreadable.env", 0o200);
    fx.write("large.env", HARMLESS.repeat(200_000));
    on_host(&fx, ".", "mkfifo piped.env");
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    for path in ["unreadable.env", "large.env", "piped.env"] {
        server.refused(read(path), DENIED);
        server.refused(delete(path), DENIED);
    }
}

#[test]
fn a_link_with_a_guarded_name_is_judged_under_that_name() {
    let fx = Fixture::with_files(&[("settings.txt", HARMLESS)]);
    fx.link(".env", "settings.txt");
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    assert_eq!(server.content(read(".env")), HARMLESS);
    assert_eq!(server.run("cat .env").ok(), HARMLESS);
    fx.write("settings.txt", secret_env().1);
    server.refused(read(".env"), DENIED);
    assert_eq!(server.run("cat .env").stdout(), "");
    server.ok(read("settings.txt"));
}

#[test]
fn a_rule_on_secret_alone_closes_every_file_with_a_finding() {
    for tier in TIERS {
        let fx = Fixture::with_files(&[("src/conf.py", "DEBUG = 1\n"), ("src/main.py", "DEBUG = 2\n")]);
        let policy = fx.policy(&format!("{ALL}{NO_SECRET_READS}"));
        let mut server = Server::exec(&fx, User::Ordinary, &["--sandbox", tier, "--policy", &policy]);
        assert!(is_open(&mut server, "src/conf.py", "DEBUG"));
        let padding = "# A comment.\n".repeat(100_000);
        fx.write(
            "src/conf.py",
            format!("DEBUG = 1\n{padding}TOKEN = '{}'\n", github_token()),
        );
        assert!(!is_open(&mut server, "src/conf.py", "DEBUG"), "{tier}");
        assert!(is_open(&mut server, "src/main.py", "DEBUG"), "{tier}");
    }
}

#[test]
fn outside_the_roots_a_command_gets_a_guarded_name_only_while_it_is_harmless() {
    for tier in TIERS {
        let fx = Fixture::new();
        let path = fx.write(fx.outside.join("tool/prod.env"), HARMLESS);
        let flags = ["--sandbox", tier, "--exec-read", utf8(&fx.outside)];
        let mut server = Server::exec(&fx, User::Ordinary, &flags);
        for _ in 0..2 {
            assert_eq!(server.run(&format!("cat {path}")).ok(), HARMLESS);
        }
        fx.write(&path, secret_env().1);
        assert_eq!(server.run(&format!("cat {path}")).stdout(), "", "{tier}");
    }
}

#[test]
fn swapping_folders_during_reads_never_opens_the_closed_file() {
    let fx = Fixture::with_files(&[("open/.env", HARMLESS), ("shut/.env", &secret_env().1)]);
    let mut server = Server::start(&fx);
    let calls = [
        read("open/.env"),
        search_dir("open", "SIGNER"),
        copy_file("open/.env", "copy").overwriting(),
    ];
    let [open, shut] = ["open", "shut"].map(|name| fx.path(name));
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let replies: Vec<_> = std::thread::scope(|scope| {
        scope.spawn(|| {
            let started = std::time::Instant::now();
            // The limit ends this thread if the other one panics.
            while !is_done.load(std::sync::atomic::Ordering::Relaxed) && started.elapsed().as_secs() < 60 {
                let exchange = rustix::fs::RenameFlags::EXCHANGE;
                rustix::fs::renameat_with(rustix::fs::CWD, &open, rustix::fs::CWD, &shut, exchange).unwrap();
            }
        });
        let mut replies = Vec::new();
        for _ in 0..100 {
            replies.extend(server.pipeline(&calls));
            assert!(!fx.has("copy") || fx.text("copy") == HARMLESS);
        }
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        replies
    });
    assert!(replies.iter().any(|reply| reply.text.contains("PORT=3000")));
    assert!(replies.iter().all(|reply| !reply.text.contains("SIGNER=")));
}

/// Starts `line`, which runs until the file `go` appears outside the roots. Returns the call and its id once it runs.
fn start_waiting_command(server: &mut Server, fx: &Fixture, line: &str) -> (Call, u64) {
    let line = format!("until [ -e {}/go ]; do sleep 0.05; done; {line}", fx.outside.display());
    let call = command(&line).with("timeout", 80);
    let id = server.send("tools/call", call.params());
    let is_start = |line: &str| line.contains(r#""kind":"intent""#) && line.contains(TOOL);
    wait_until(|| crate::harness::log::text(fx).lines().any(is_start));
    (call, id)
}

#[test]
fn a_reload_that_closes_files_with_findings_stops_a_command_that_can_read_one() {
    let fx = Fixture::with_files(&[("conf.py", &private_key())]);
    let flags = ["--policy", &fx.policy(ALL), "--exec-read", utf8(&fx.outside)];
    let mut server = Server::exec(&fx, User::Ordinary, &flags);
    let (call, id) = start_waiting_command(&mut server, &fx, "rev conf.py");
    fx.policy(&format!("{ALL}{NO_SECRET_READS}"));
    assert_eq!(server.finish(&call, id).refused(DENIED).reason, "access_withdrawn");
}
