//! An agent is not locked out of what it wrote, and can open nothing else that way.

use super::*;
use crate::harness::assert_mentions;

const WITHOUT_ENV_GUARD: [&str; 2] = ["--without-guard", "secret-env-files"];

#[test]
fn an_agent_keeps_what_it_wrote_by_any_route_and_another_agent_does_not() {
    let (value, text) = secret_env();
    let fx = Fixture::with_files(&[("edited.env", HARMLESS), ("appended.env", HARMLESS)]);
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    let mut beside = Server::exec(&fx, User::Ordinary, &[]);
    server.ok(write("written.env", &text));
    server.ok(append("appended.env", &text));
    server.ok(append("appended.env", "DEBUG=true\n"));
    server.ok(replace("edited.env", "3000", &format!("3000\nSIGNER={value}")));
    server.ok(write("plain", &text));
    server.ok(copy_file("plain", "copied.env"));
    server.run("cp plain command.env && echo A=1 >> written.env").ok();
    server.run("chmod 600 command.env").ok();
    server.ok(move_file("plain", "moved.env"));
    server.ok(write("old/carried.env", &text));
    server.ok(move_dir("old", "new"));
    server.ok(copy_dir("new", "twin"));
    let names = [
        "written",
        "appended",
        "edited",
        "copied",
        "command",
        "moved",
        "new/carried",
        "twin/carried",
    ];
    server.close();

    let mut restarted = Server::exec(&fx, User::Ordinary, &[]);
    let mut other = Server::exec(&fx, User::Ordinary, &["--agent", "other"]);
    for path in names.map(|name| format!("{name}.env")) {
        assert!(is_open(&mut beside, &path, "PORT"), "{path}");
        assert!(!is_open(&mut other, &path, "PORT"), "{path}");
        other.refused(delete(&path), DENIED);
        restarted.ok(delete(&path));
    }
    let stored = fx.text(fx.state.join("authors.json"));
    assert!(!stored.contains(&value) && !stored.contains(&crate::harness::sha256(&text)));
    assert_eq!(fx.mode(fx.state.join("authors.json")), 0o600);
}

#[test]
fn what_a_person_adds_closes_the_agents_file() {
    let fx = Fixture::with_files(&[(".env.example", "PORT=3000\nSIGNER=\n")]);
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    server.run("cp .env.example .env").ok();
    assert!(is_open(&mut server, ".env", "PORT"));
    fx.write(".env", secret_env().1);
    assert!(!is_open(&mut server, ".env", "PORT"));
}

#[test]
fn what_a_command_wrote_with_a_closed_file_at_hand_is_not_the_agents_own() {
    let fx = Fixture::with_files(&[(".env", &secret_env().1)]);
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    let call = command("rev .env > turned.env").with("use_files", vec![".env"]);
    let id = server.call(&call).approval_id();
    assert!(fx.run(&["approvals", "approve", &id]).status.success());
    server.execute(&call).ok();
    assert!(fx.has("turned.env"));
    server.refused(read("turned.env"), DENIED);
}

#[test]
fn a_right_guess_opens_nothing() {
    let text = secret_env().1;
    let fx = Fixture::with_files(&[("app/.env", &text)]);
    let mut server = Server::start(&fx);
    server.ok(write("app/guess.env", &text));
    server.refused(read("app/.env"), DENIED);

    // Nor does one at the path that the file is then moved to, or moved back to.
    let guess_in = |server: &mut Server, folder: &str| {
        let path = format!("{folder}/.env");
        server.ok(write(&path, &text));
        server.ok(delete(&path));
        server.ok(delete_dir(folder));
    };
    guess_in(&mut server, "next");
    let moved = server.ok(move_dir("app", "next"));
    server.refused(read("next/.env"), DENIED);
    guess_in(&mut server, "app");
    server.ok(undo(&moved["call_id"]));
    server.refused(read("app/.env"), DENIED);
}

#[test]
fn an_agent_that_may_change_a_secret_file_does_not_make_it_its_own() {
    let text = secret_env().1;
    let fx = Fixture::with_files(&[("appended.env", &text), ("restored.env", &text)]);
    let policy = fx.policy(&format!("{ALL}{NO_SECRET_READS}"));
    let mut server = Server::with_flags(&fx, &[&WITHOUT_ENV_GUARD[..], &["--policy", &policy]].concat());
    server.ok(append("appended.env", "\n"));
    server.refused(read("appended.env"), DENIED);

    let deleted = server.ok(delete("restored.env"));
    server.ok(write("restored.env", &text));
    server.ok(delete("restored.env"));
    server.ok(undo(&deleted["call_id"]));
    server.refused(read("restored.env"), DENIED);
}

#[test]
fn an_undo_gives_an_agent_its_earlier_version_back() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    server.ok(write(".env", &secret_env().1));
    let second = server.ok(write(".env", &secret_env().1));
    server.ok(undo(&second["call_id"]));
    server.ok(read(".env"));
}

#[test]
fn under_a_rule_on_secret_alone_an_agent_keeps_its_own_fixture() {
    let fx = Fixture::new();
    let policy = fx.policy(&format!("{ALL}{NO_SECRET_READS}"));
    let mut server = Server::with_flags(&fx, &["--policy", &policy]);
    server.ok(write("plain.py", "x = 1\n"));
    assert!(!fx.has(fx.state.join("authors.json")));
    server.ok(write("a/fixture.py", &private_key()));
    server.ok(move_dir("a", "b"));
    server.ok(read("b/fixture.py"));
    Server::with_flags(&fx, &["--policy", &policy, "--agent", "other"]).refused(read("b/fixture.py"), DENIED);
}

#[test]
fn an_example_counts_only_if_no_agent_had_a_hand_in_it() {
    let text = secret_env().1;
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    fx.write("persons/.env", &text);
    fx.write("persons/.env.example", &text);
    server.ok(move_dir("persons", "kept"));
    server.ok(read("kept/.env"));
    let appended = server.ok(append("kept/.env.example", "DEBUG=true\n"));
    server.refused(read("kept/.env"), DENIED);
    server.ok(undo(&appended["call_id"]));
    server.ok(read("kept/.env"));

    server.ok(write("guess", &text));
    server.ok(write("written/.env.example", &text));
    server.ok(write("edited/.env.sample", &text));
    server.ok(copy_file("kept/.env.example", "copied/example.env"));
    server.ok(write("before/.env.example", &text));
    server.ok(move_dir("before", "carried"));
    server.run("mkdir command && cp guess command/.env.dist").ok();
    server.ok(move_file("guess", "moved/.env.example"));
    fx.write("edited/.env.sample", format!("{text}DEBUG=true\n"));
    fx.link("linked/.env.example", ".env");
    for folder in ["written", "edited", "copied", "carried", "command", "moved", "linked"] {
        let path = format!("{folder}/.env");
        fx.write(&path, &text);
        server.refused(read(&path), DENIED);
    }
}

#[test]
fn a_command_that_writes_directly_opens_nothing_by_an_example_or_by_writing_into_the_file() {
    let text = secret_env().1;
    let fx = Fixture::with_files(&[("guessed/.env", &text), ("damaged/.env", &text)]);
    let mut server = Server::exec(&fx, User::Ordinary, &["--sandbox", "landlock"]);
    let line = format!("printf '{text}' > guessed/.env.example; truncate -s 10 damaged/.env");
    server.run(&line).ok();
    assert_eq!(fx.text("guessed/.env.example"), text);
    assert_eq!(fx.text("damaged/.env"), HARMLESS);
    let mut later = Server::start(&fx);
    later.refused(read("guessed/.env"), DENIED);
    later.refused(read("damaged/.env"), DENIED);
}

#[test]
fn other_files_leave_no_history_and_a_damaged_one_stops_only_files_for_secrets() {
    let fx = Fixture::new();
    let mut server = Server::start(&fx);
    for path in [
        "a.txt",
        "mail-template.html",
        "node_modules/a/.env.example",
        "node_modules/a/.env",
    ] {
        server.ok(write(path, HARMLESS));
    }
    assert!(!fx.has(fx.state.join("authors.json")));

    server.ok(write(".env", &secret_env().1));
    fx.write(fx.state.join("authors.json"), "{");
    server.refused(read(".env"), DENIED);
    assert_mentions(
        &server.refused(write("new.env", HARMLESS), IO).message,
        &["authors.json"],
    );
    assert!(!fx.has("new.env"));
    server.ok(write("b.txt", HARMLESS));
}

#[test]
fn a_version_1_store_of_authors_still_counts() {
    let fx = Fixture::with_files(&[("own.env", "\0\u{1}sample")]);
    let text = secret_env().1;
    fx.write(".env", &text);
    fx.write(".env.example", &text);
    let sample = include_str!("../../../samples/authors-v1.json");
    fx.write(fx.state.join("authors.json"), sample.replace("{root}", utf8(&fx.root)));
    fx.write(
        fx.state.join("mask.key"),
        format!("fsgate-mask-v1 {}\n", "0".repeat(64)),
    );
    let mut server = Server::with_flags(&fx, &["--agent", "builder"]);
    server.ok(read_bytes("own.env", 0, 2));
    server.refused(read(".env"), DENIED);
    Server::start(&fx).refused(read_bytes("own.env", 0, 2), DENIED);
}
