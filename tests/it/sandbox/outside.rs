//! What a command gets of the files outside the roots.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{SECRET, SYSTEM_PATH, assert_fails, assert_no_secret, confined, write_script};
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, assert_mentions, tree, utf8};

fn with_path(fx: &Fixture, user: User, flags: &[&str], first: &str) -> Server {
    let mut command = fx.exec_command(user, flags);
    command.env("PATH", format!("{first}:{SYSTEM_PATH}"));
    Server::connect(command)
}

#[test]
fn system_folders_are_readable_but_for_the_private_parts_of_etc() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        let mut server = Server::exec(&fx, user, &["--sandbox", tier]);
        assert_eq!(server.run("cat /etc/group").ok(), fx.text("/etc/group"));
        server.run("cat /usr/bin/env > /dev/null && ls /usr/lib").ok();
        // Only counts, so that a failure prints nothing private.
        assert_eq!(server.run("cat /etc/shadow | wc -c").ok(), "0\n");
        assert_eq!(
            server.run("find /etc -type f ! -perm -o=r -exec cat {} + | wc -c").ok(),
            "0\n"
        );
    }
}

#[test]
fn the_password_file_names_the_kept_home_also_for_a_user_whom_it_lacks() {
    let unlisted = ["unshare", "-U", "--map-user=54321", "--map-group=54321"];
    for wrapper in [User::Root.wrapper(), User::Ordinary.wrapper(), &unlisted] {
        let fx = Fixture::new();
        let mut server = super::behind(&fx, wrapper, "overlay");
        let listed = server.run("getent passwd $(id -u) | cut -d: -f6").ok();
        assert_eq!(listed, server.run("echo $HOME").ok());
        let others = server.run("grep -v $HOME /etc/passwd").ok();
        assert_mentions(&fx.text("/etc/passwd"), &others.lines().collect::<Vec<_>>());
        assert_mentions(&others, &["nobody:"]);
        assert_fails(&mut server, "echo >> /etc/passwd");
    }
}

#[test]
fn a_file_in_etc_that_turns_private_is_withheld_from_root() {
    let fx = Fixture::new();
    let settings = fx.write(fx.outside.join("app/settings"), SECRET);
    let wrapper = [
        "unshare",
        "-Urm",
        "sh",
        "-c",
        r#"mount --bind "$0" /etc && exec "$@""#,
        utf8(&fx.outside),
    ];
    for tier in ["overlay", "landlock"] {
        fx.set_mode(fx.outside.join("app"), 0o755);
        fx.set_mode(&settings, 0o644);
        let mut server = super::behind(&fx, &wrapper, tier);
        assert_eq!(server.run("cat /etc/app/settings").ok(), SECRET);
        fx.set_mode(&settings, 0o600);
        assert_fails(&mut server, "cat /etc/app/settings");
    }
}

#[test]
fn a_toolchain_on_the_path_is_readable_without_its_secrets_or_neighbours() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        let kit = fx.outside.join("kit");
        write_script(&fx, kit.join("bin/greet"), r#"cat "${0%/*}/../lib/greeting""#);
        fx.write(kit.join("lib/greeting"), "hello");
        let withheld = [
            "bin/.env",
            "lib/signing.key",
            "notes",
            "../neighbour",
            "../../home/diary",
        ];
        let withheld = withheld.map(|name| fx.write(kit.join(name), SECRET));
        let mut server = with_path(&fx, user, &["--sandbox", tier], utf8(&kit.join("bin")));
        assert_eq!(server.run("greet").ok(), "hello");
        for path in withheld {
            assert_fails(&mut server, &format!("cat {path}"));
        }
        let listed = server.run("ls ../outside ../outside/kit ../home");
        assert!(
            !["neighbour", "notes", "diary"]
                .iter()
                .any(|name| listed.stdout().contains(name)),
            "{}",
            listed.body
        );
    }
}

#[test]
fn exec_read_shows_a_folder_without_its_secrets_or_neighbours() {
    for (user, tier) in confined() {
        let fx = Fixture::with_files(&[("../outside/data/table", "rows"), ("../outside/neighbour", SECRET)]);
        let data = fx.outside.join("data");
        fx.link(data.join("link"), "../neighbour");
        let mut server = Server::exec(&fx, user, &["--sandbox", tier, "--exec-read", utf8(&data)]);
        assert_eq!(server.run("cat ../outside/data/table").ok(), "rows");
        // Made after the first command, so what that one learned must not be trusted.
        for name in [".env", ".ssh/id_ed25519", "lib/deep/server.key"] {
            assert_fails(&mut server, &format!("cat {}", fx.write(data.join(name), SECRET)));
        }
        assert_fails(&mut server, "cat ../outside/data/link");
        assert_fails(&mut server, "cat ../outside/neighbour");
        assert!(!server.run("ls ../outside").stdout().contains("neighbour"));
    }
}

#[test]
fn a_relative_folder_on_the_path_is_left_out() {
    let fx = Fixture::new();
    for name in ["planted", "bin/planted", "bin/uname"] {
        write_script(&fx, name, "echo planted");
    }
    let folders = "bin:.:";
    for tier in super::TIERS {
        let mut server = with_path(&fx, User::Root, &["--sandbox", tier], folders);
        assert_eq!(server.run("planted").code(), 127);
        assert_eq!(server.run("uname").ok(), "Linux\n");
        assert_eq!(server.run("true && uname").ok(), "Linux\n");
        assert_eq!(server.run("bin/planted").ok(), "planted\n");
    }
}

#[test]
fn nothing_changes_outside_the_roots_not_even_modes_and_times() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&["read/f", "bin/f", "unseen/f"].map(|name| (name, "kept")));
        let folders = ["read", "bin", "unseen"].map(|name| {
            fs::rename(fx.path(name), fx.outside.join(name)).unwrap();
            fx.outside.join(name)
        });
        let state = || {
            let stamp = |path| {
                fs::metadata(path)
                    .map(|it| (it.mode(), it.mtime(), it.ctime(), it.ctime_nsec()))
                    .unwrap()
            };
            (
                tree::snapshot(&fx.outside),
                folders.clone().map(|folder| [stamp(folder.join("f")), stamp(folder)]),
            )
        };
        let before = state();
        let mut server = with_path(&fx, user, &["--exec-read", utf8(&folders[0])], utf8(&folders[1]));
        assert_eq!(server.run("cat ../outside/read/f ../outside/bin/f").ok(), "keptkept");
        for folder in &folders {
            let changes = "echo x >> $d/f; truncate -s0 $d/f; chmod 777 $d $d/f; touch -d 2001-01-01 $d $d/f; \
                           ln $d/f hard && echo x >> hard; mkdir $d/new; mv $d/f $d/g; rm $d/f";
            assert_fails(&mut server, &format!("d={}; {changes}", folder.display()));
        }
        assert_mentions(
            server.run("touch ../outside/read/new").body["hint"].as_str().unwrap(),
            &["/tmp", "$HOME"],
        );
        assert_eq!(state(), before);
    }
}

#[test]
fn the_temp_folder_is_not_the_hosts_and_lasts_as_long_as_the_server() {
    let hosts = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    fs::write(&hosts, SECRET).unwrap();
    for (user, tier) in confined() {
        let fx = Fixture::new();
        let mut server = Server::exec(&fx, user, &["--sandbox", tier]);
        let made = server
            .run("f=$(mktemp) && echo x > $f && grep -q x $f && printf $f")
            .ok();
        assert_eq!(server.run(&format!("cat {made}")).ok(), "x\n");
        assert_fails(&mut server, &format!("cat {}", hosts.path().display()));
        server.close();
        assert!(!fx.has(&made));
        let mut server = Server::exec(&fx, user, &["--sandbox", tier]);
        assert_fails(&mut server, &format!("cat {made}"));
    }
}

#[test]
fn each_agent_has_a_home_that_outlasts_the_server() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        let serve = |agent| Server::exec(&fx, user, &["--sandbox", tier, "--agent", agent]);
        serve("ada").run("mkdir ~/.cache && echo warm > ~/.cache/entry").ok();
        assert_eq!(serve("bob").run("ls -A ~").ok(), "");
        assert_eq!(serve("ada").run("cat ~/.cache/entry").ok(), "warm\n");
        assert!(tree::snapshot(&fx.home).is_empty() && fx.names().is_empty());
    }
}

#[test]
fn the_gateways_own_files_stay_withheld_under_exec_read() {
    for (user, tier) in confined() {
        let fx = Fixture::with_files(&[("../outside/plain", "plain")]);
        let policy = fx.policy(&format!(
            "// {SECRET}\n@id(\"all\") permit (principal, action, resource);"
        ));
        let flags = ["--sandbox", tier, "--policy", &policy, "--exec-read", utf8(&fx.base)];
        let mut server = Server::exec(&fx, user, &[&flags[..], &["--exec-read", utf8(&fx.state)]].concat());
        assert_eq!(server.run("cat ../outside/plain").ok(), "plain");
        for path in ["policy.cedar", "state/audit.key", "state/audit/*.jsonl"] {
            assert_fails(&mut server, &format!("cat ../{path}"));
        }
        assert_no_secret(&server.run("grep -r marked .."));
        if tier == "overlay" {
            assert_eq!(server.run("ls -A ../state").stdout(), "");
        }
    }
}

#[test]
fn an_agent_cannot_point_a_readable_folder_elsewhere() {
    let fx = Fixture::with_files(&[("data/a", "")]);
    let private = fx.write(fx.outside.join("private"), SECRET);
    let flags = ["--exec-read", &fx.abs("data")];
    let mut server = Server::exec(&fx, User::Root, &flags);
    server
        .run(&format!("rm -r data; ln -s {} data", fx.outside.display()))
        .ok();
    assert_fails(&mut server, &format!("cat data/private {private}"));
    let refusal = crate::harness::refused_start(fx.exec_command(User::Root, &flags));
    assert!(refusal.contains("link in a root"), "{refusal}");
}
