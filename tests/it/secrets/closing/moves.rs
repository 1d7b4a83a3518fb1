//! A closed file moves with its folder, and only if it stays closed.

use super::*;

#[test]
fn a_folder_with_a_closed_file_can_be_renamed_and_renamed_back_but_not_copied() {
    let text = secret_env().1;
    let fx = Fixture::with_files(&[
        ("app/.env", &text),
        ("app/tls/server.key", &private_key()),
        ("app/a", "x"),
    ]);
    let before = fx.tree();
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    server.refused(copy_dir("app", "copy"), DENIED);
    server.refused(move_file("app/.env", "app/prod.env"), DENIED);
    let moved = server.ok(move_dir("app", "services/api"));
    assert_eq!(fx.text("services/api/.env"), text);
    assert!(!is_open(&mut server, "services/api/.env", "PORT"));
    server.ok(undo(&moved["call_id"]));
    assert_eq!(fx.tree(), before);
    assert!(!is_open(&mut server, "app/.env", "PORT"));
}

#[test]
fn a_move_to_another_disk_keeps_each_file_closed_or_the_agents_own() {
    let text = secret_env().1;
    let fx = Fixture::with_files(&[("app/.env", &text)]);
    let disk = tempfile::tempdir_in("/dev/shm").unwrap();
    let mut server = Server::with_flags(&fx, &["--lock-root", utf8(disk.path())]);
    server.ok(write("app/own.env", &secret_env().1));
    let target = format!("{}/app", disk.path().display());
    server.ok(move_dir("app", &target));
    assert_eq!(fx.text(format!("{target}/.env")), text);
    server.refused(read(&format!("{target}/.env")), DENIED);
    server.ok(read(&format!("{target}/own.env")));
}

#[test]
fn a_move_that_would_open_a_file_or_replace_one_is_refused() {
    let (value, text) = secret_env();
    let fx = Fixture::with_files(&[("app/.env", &text), ("prod/.env", &text), ("other/a", "x")]);
    fx.write("secrets/password", value);
    let before = fx.tree();
    let no_commands = r#"forbid (principal, action == Action::"read", resource is Entry)
        when { resource.secret && resource.path like "/prod/*" };"#;
    let mut server = Server::with_flags(&fx, &["--policy", &fx.policy(&format!("{ALL}{no_commands}"))]);
    server.refused(move_dir("app", "node_modules/app"), DENIED);
    server.refused(move_dir("secrets", "public"), DENIED);
    server.refused(move_dir("prod", "staging"), DENIED);
    server.refused(move_dir("other", "app").overwriting(), DENIED);
    assert_eq!(fx.tree(), before);
}

#[test]
fn no_server_moves_a_closed_file_into_the_sight_of_a_running_command() {
    for tier in TIERS {
        let fx = Fixture::with_files(&[("app/.env", &secret_env().1), ("docs/a", "x")]);
        let flags = ["--sandbox", tier, "--exec-read", utf8(&fx.outside)];
        let mut server = Server::exec(&fx, User::Ordinary, &flags);
        let mut other = Server::start(&fx);
        let (call, id) = start_waiting_command(&mut server, &fx, "rev docs/app/.env");
        assert_eq!(other.refused(move_dir("app", "docs/app"), IO).reason, "command_running");
        fx.write(fx.outside.join("go"), "");
        assert_eq!(server.finish(&call, id).stdout(), "");
        other.ok(move_dir("app", "docs/app"));
    }
}
