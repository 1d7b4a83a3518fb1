//! Another name of a closed file is closed too.

use super::*;

const RULES: &str = r#"
    forbid (principal, action, resource is Entry) when { resource.path like "/hidden/*" };
    forbid (principal, action == Action::"read", resource is Entry) when { resource.name == "by-rule" };"#;

#[test]
fn a_hard_link_to_a_closed_file_is_closed_at_every_door() {
    for tier in TIERS {
        let fx = Fixture::with_files(&[
            ("hidden/deep/plan", HARMLESS),
            ("by-rule", HARMLESS),
            ("open", HARMLESS),
        ]);
        fx.write("app/.env", secret_env().1);
        let policy = fx.policy(&format!("{ALL}{RULES}// PORT"));
        let mut server = Server::exec(&fx, User::Ordinary, &["--sandbox", tier, "--policy", &policy]);
        hard_link(&fx, "open", "docs/twin");
        assert!(is_open(&mut server, "docs/twin", "PORT"));

        for (number, closed) in ["app/.env", "hidden/deep/plan", "by-rule", &policy]
            .into_iter()
            .enumerate()
        {
            let link = format!("docs/{number}");
            hard_link(&fx, closed, &link);
            assert!(!is_open(&mut server, &link, "PORT"), "{tier}: {closed}");
            for call in [
                digest(&link),
                copy_file(&link, "new"),
                move_file(&link, "new"),
                replace(&link, "PORT", "x"),
                copy_dir("docs", "new"),
            ] {
                let message = server.refused(call, DENIED).message;
                assert!(!message.contains("plan"), "{message}");
            }
        }
        assert!(is_open(&mut server, "docs/twin", "PORT"));
    }
}

#[test]
fn a_hard_link_follows_the_content_and_the_place_of_its_other_name() {
    let fx = Fixture::with_files(&[("app/.env", HARMLESS)]);
    hard_link(&fx, "app/.env", "docs/notes");
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    assert!(is_open(&mut server, "docs/notes", "PORT"));
    fx.write("app/.env", secret_env().1);
    assert!(!is_open(&mut server, "docs/notes", "PORT"));
    server.ok(move_dir("app", "api"));
    fs::rename(fx.path("docs"), fx.path("manual")).unwrap();
    assert!(!is_open(&mut server, "manual/notes", "PORT"));
    fs::remove_file(fx.path("api/.env")).unwrap();
    assert!(is_open(&mut server, "manual/notes", "PORT"));
}

#[test]
fn a_hard_link_to_the_gateways_key_is_closed_under_any_policy() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Ordinary, &["--policy", "builtin:allow-all"]);
    hard_link(&fx, fx.state.join("audit.key"), "notes");
    assert_eq!(server.refused(read("notes"), DENIED).reason, "gateway_file");
    assert_eq!(server.run("cat notes").stdout(), "");
}

#[test]
fn a_command_needs_approval_to_use_a_hard_link_to_a_closed_file() {
    let fx = Fixture::with_files(&[(".env", &secret_env().1)]);
    hard_link(&fx, ".env", "notes");
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    server.refused(command("rev notes").with("use_files", vec!["notes"]), APPROVAL);
}

#[test]
fn links_to_a_package_store_are_ordinary_files() {
    let fx = Fixture::with_files(&[(".env", &secret_env().1)]);
    for number in 0..50 {
        let stored = fx.write(fx.outside.join(number.to_string()), "exports = 1\n");
        hard_link(&fx, stored, &format!("node_modules/p{number}/index.js"));
    }
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    assert_eq!(server.paths(find(".", "exports")).len(), 50);
    assert_eq!(server.run("cat node_modules/*/index.js | wc -l").ok().trim(), "50");
}

/// Deciding every name again under each of them would pass the call's time limit many times over.
#[test]
fn thousands_of_names_of_one_file_are_each_decided_once() {
    let fx = Fixture::with_files(&[("open/0", HARMLESS), ("closed/0", HARMLESS)]);
    for number in 1..3000 {
        hard_link(&fx, "open/0", &format!("open/{number}"));
        hard_link(&fx, "closed/0", &format!("closed/{number}"));
    }
    hard_link(&fx, "closed/0", "hidden/last");
    let policy = fx.policy(&format!("{ALL}{RULES}"));
    let mut server = Server::exec(&fx, User::Ordinary, &["--policy", &policy]);
    assert_eq!(server.paths(find("closed", "PORT")), [""; 0]);
    assert_eq!(server.ok(find("open", "absent"))["truncated"], false);
    server.refused(move_dir("closed", "moved"), DENIED);
    server.ok(move_dir("open", "moved"));
    let printed = server.run("cat moved/2999; cat closed/0 closed/2999");
    assert_eq!(printed.stdout(), HARMLESS);
}
