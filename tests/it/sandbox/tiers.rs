//! The weaker tiers, held to what `doctor` says of them, and the hosts that need them.

use super::{Bystander, NO_NAMESPACES, SECRET, TIERS, assert_fails, assert_no_secret, behind, doctor, in_tier};
use crate::harness::exec::{User, command, on_host};
use crate::harness::{Fixture, Server, assert_mentions, code, log, tree, utf8};

#[test]
fn the_policy_decides_in_every_tier_and_each_result_and_record_names_it() {
    for tier in TIERS {
        let fx = Fixture::new();
        let policy = concat!(env!("CARGO_MANIFEST_DIR"), "/policies/build-tools-only.cedar");
        let mut server = in_tier(&fx, tier, &["--policy", "builtin:allow-all"]);
        let (ran, late) = (
            server.run("true"),
            server.execute(&command("sleep 100").with("timeout", 1)),
        );
        server.close();
        let mut server = in_tier(&fx, tier, &["--policy", "builtin:default", "--policy", policy]);
        let refused = server.run("touch made");
        server.close();
        assert_eq!([&ran, &late, &refused].map(|ran| &ran.body["sandbox"]), [tier; 3]);
        assert_eq!(ran.body.get("changes").is_some(), tier == "overlay");
        refused.refused(code::DENIED);
        assert!(!fx.has("made"));
        let records = [log::of_kind(&fx, "intent"), log::of_kind(&fx, "call")].concat();
        assert!(records.len() >= 3);
        for record in records {
            assert_eq!(record["sandbox"], tier, "{record}");
        }
    }
}

#[test]
fn landlock_keeps_the_bytes_of_protected_files_but_shows_their_names() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[
            (".env", SECRET),
            ("app/.ssh/id", SECRET),
            ("plain", "x"),
            ("src/a", "x"),
        ]);
        let mut server = Server::exec(&fx, user, &["--sandbox", "landlock"]);
        assert_eq!(server.run("cat plain src/a && ls -A app/.ssh").ok(), "xxid\n");
        for line in [
            "cat .env",
            "cp .env src/b",
            "mv .env c",
            "ln .env d",
            "mv app/.ssh app/e",
            "cat /proc/self/cwd/.env",
        ] {
            assert_fails(&mut server, line);
        }
        assert_no_secret(&server.run("grep -R marked ."));
        assert_eq!([fx.text(".env"), fx.text("app/.ssh/id")], [SECRET; 2]);
    }
}

#[test]
fn landlock_keeps_the_contents_outside_the_roots_but_not_modes() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("../outside/f", "kept")]);
        let before = tree::snapshot(&fx.outside);
        let mut server = Server::exec(&fx, user, &["--sandbox", "landlock", "--exec-read", utf8(&fx.outside)]);
        for line in [
            "echo x >> f",
            "truncate -s0 f",
            "mkdir new",
            "mv f g",
            "rm f",
            "ln f ../root/f",
            "chmod u+s f",
        ] {
            assert_fails(&mut server, &format!("cd ../outside && {line}"));
        }
        assert_eq!(tree::snapshot(&fx.outside), before);
        server.run("chmod 400 ../outside/f").ok();
        assert_eq!(fx.mode("../outside/f"), 0o400);
    }
}

#[test]
fn landlock_lets_copies_keep_modes_and_times_and_no_owner_or_attribute_change() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("d/f", "x"), ("../outside/f", "kept")]);
        fx.set_mode("d/f", 0o640);
        let stamp = || on_host(&fx, ".", "stat -c '%u %g %z' ../outside/f");
        on_host(&fx, ".", "touch -d 2001-01-01 d/f");
        let before = stamp();
        let mut server = Server::exec(&fx, user, &["--sandbox", "landlock", "--exec-read", utf8(&fx.outside)]);
        for line in [
            "cp -p d/f kept",
            "cp -a d all",
            "install -D -m 751 d/f bin/f",
            "mkdir t && tar c d | tar x -C t",
        ] {
            let ran = server.run(line);
            assert_eq!((ran.code(), ran.stderr()), (0, ""), "{line}");
        }
        assert_eq!(
            ["kept", "all/f", "bin/f"].map(|name| fx.mode(name)),
            [0o640, 0o640, 0o751]
        );
        assert_eq!(on_host(&fx, ".", "date -r kept +%Y"), "2001\n");

        server.run("chown $(id -u):$(id -g) ../outside/f").ok();
        for line in [
            "chown 7 ../outside/f",
            "chgrp 7 ../outside/f",
            r#"python3 -c 'import os; os.setxattr("../outside/f", "user.a", b"1")'"#,
        ] {
            assert_fails(&mut server, line);
        }
        assert_eq!(stamp(), before);
    }
}

#[test]
fn landlock_holds_a_rule_about_a_whole_folder_but_none_about_a_new_name() {
    let fx = Fixture::with_files(&[("open/f", "old"), ("shut/f", "old")]);
    let policy = fx.policy(
        r#"@id("look") permit (principal, action in [Action::"call", Action::"list", Action::"read", Action::"execute"], resource);
           @id("open") permit (principal, action, resource is Entry) when { resource.path like "/open/*" };"#,
    );
    let mut server = in_tier(&fx, "landlock", &["--policy", &policy]);
    assert_fails(&mut server, "printf new > open/f; printf new > shut/f");
    assert_eq!([fx.text("open/f"), fx.text("shut/f")], ["new", "old"]);

    in_tier(&fx, "landlock", &[]).run("mkdir .ssh").ok();
    assert!(fx.has(".ssh"));
}

#[test]
fn landlock_lists_other_processes_and_has_no_loopback() {
    let (fx, bystander) = (Fixture::new(), Bystander::start());
    let (mut server, pid) = (in_tier(&fx, "landlock", &[]), bystander.pid());
    server.run(&format!("ls -d /proc/{pid}")).ok();
    assert_fails(&mut server, &format!("cat /proc/{pid}/environ"));
    assert_fails(
        &mut server,
        r#"python3 -c 'import socket; socket.socket().bind(("127.0.0.1", 0))'"#,
    );
    // This depends on the kernel.
    let admitted = doctor::report(&fx, &[])
        .check("sandbox landlock")
        .to_string()
        .contains("signalled");
    assert_eq!(server.run(&format!("kill -0 {pid}")).code() == 0, admitted);
}

#[test]
fn off_confines_nothing() {
    let (fx, bystander) = (Fixture::with_files(&[(".env", SECRET)]), Bystander::start());
    in_tier(&fx, "off", &[])
        .run(&format!("cp .env ../outside/copy && kill -0 {}", bystander.pid()))
        .ok();
    assert_eq!(fx.text("../outside/copy"), SECRET);
}

#[test]
fn without_user_namespaces_the_refusal_names_the_fixes_and_landlock_works() {
    let fx = Fixture::with_files(&[(".env", SECRET)]);
    let failure = behind(&fx, &NO_NAMESPACES, "overlay")
        .run("touch made")
        .refused(code::OS_DENIED);
    assert_eq!(failure.reason, "sandbox_unavailable");
    assert_mentions(
        &failure.message,
        &["AppArmor", "container", "max_user_namespaces", "--sandbox landlock"],
    );
    assert!(!fx.has("made"));

    assert_fails(&mut behind(&fx, &NO_NAMESPACES, "landlock"), "touch made; cat .env");
    assert!(fx.has("made"));
}

#[test]
fn a_root_may_hold_a_mount_point_under_landlock_too() {
    let fx = Fixture::new();
    let point = fx.abs("a disk");
    fx.mkdir(&point);
    let script = r#"mount -t tmpfs disk "$0" && echo x > "$0/f" && exec "$@""#;
    let wrapper = ["unshare", "-Urm", "sh", "-c", script, &point];
    assert_eq!(behind(&fx, &wrapper, "landlock").run("cat 'a disk/f'").ok(), "x\n");
}
