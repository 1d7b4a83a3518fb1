//! What lands is what the command left.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::json;

use super::{changes, serve, serve_with};
use crate::harness::code::*;
use crate::harness::exec::{Ran, User, with_system_path};
use crate::harness::{Fixture, Server, assert_mentions, utf8};

/// Runs `script` unconfined in the root.
#[track_caller]
fn on_host(fx: &Fixture, user: User, script: &str) -> String {
    let words = [user.wrapper(), &["sh", "-ec", script]].concat();
    let output = with_system_path(Command::new(words[0]))
        .args(&words[1..])
        .current_dir(&fx.root)
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    output.stdout.escape_ascii().to_string().replace(r"\n", "\n")
}

/// Kinds, modes, link counts, targets, contents, and the times that were set on purpose.
const INVENTORY: &str = r"
    find . \( -type d -printf '%p %y %m\n' -o -printf '%p %y %m %n %s %l\n' \) | sort
    find . ! -newermt 2010-01-01 -printf '%p %T@\n' | sort
    find . -type f -exec cksum {} + | sort
    chmod -R u+rwX .";

/// Holds `script` to the best oracle there is: itself, run without the gateway on a like tree.
#[track_caller]
fn assert_lands_as_unconfined(setup: &str, script: &str) {
    for user in User::BOTH {
        let (fx, plain) = (Fixture::new(), Fixture::new());
        on_host(&fx, user, setup);
        on_host(&plain, user, &format!("{setup}\n{script}"));
        Server::exec(&fx, user, &[]).run(&format!("set -e\n{script}")).ok();
        let [landed, expected] = [&fx, &plain].map(|fx| on_host(fx, User::Root, INVENTORY));
        assert!(
            landed == expected,
            "as {user:?}, this landed:\n{landed}\ninstead of:\n{expected}"
        );
    }
}

#[test]
fn modes_and_times_land() {
    assert_lands_as_unconfined(
        "mkdir kept dated; echo 1 > mode; echo 2 > time; echo 3 > kept/f; touch -d 2001-01-01 kept/f kept",
        "chmod 751 mode . kept; echo more >> kept/f; mkdir -m 1770 new; echo 4 > new/f; chmod 604 new/f; ln -s f new/l
         touch dated/f; touch -h -d '2002-03-04 05:06:07.123456789' time new/f new/l new dated",
    );
}

#[test]
fn links_and_empty_folders_land() {
    assert_lands_as_unconfined(
        "echo old > old; ln -s old retargeted; ln -s old removed",
        "mkdir -p empty a/b/c; echo new > a/f; ln a/f a/b/hard; ln a/f top
         ln -s nowhere dangling; ln -s /etc/passwd out; ln -s ../.. a/b/up; ln -sfn a retargeted; rm removed",
    );
}

/// As with the file tools, so that no change reaches a file under a name that was not decided on.
#[test]
fn a_hard_link_never_ties_a_landed_file_to_one_that_was_there() {
    let fx = Fixture::with_files(&[("old", "old\n")]);
    on_host(&fx, User::Root, "ln old twin");
    let mut server = serve(&fx);
    assert_eq!(changes(&fx, &server.run("ln old new")), ["create new"]);
    assert_eq!(changes(&fx, &server.run("echo more >> twin")), ["write twin"]);
    let landed = ["old", "new", "twin"].map(|name| (fx.text(name), fx.path(name).metadata().unwrap().nlink()));
    assert_eq!(landed, ["old\n", "old\n", "old\nmore\n"].map(|text| (text.into(), 1)));
}

#[test]
fn odd_names_land() {
    assert_lands_as_unconfined(
        r#"mkdir "$(printf 'd\377')"; echo old > "$(printf 'd\377/\376')"; echo old > "$(printf 'gone\375')""#,
        r#"for f in d*/*; do echo more >> "$f"; done; rm gone*; echo new > "$(printf 'n\374\nl')"
           touch -- -rf ' ' 'a:b,c\d' .wh.f "$(printf %0255d 0)""#,
    );
}

#[test]
fn files_folders_and_links_replace_each_other() {
    assert_lands_as_unconfined(
        "mkdir -p d2f/sub d2l target; echo 1 > d2f/sub/f; echo 2 > target/f; echo 3 > f2d; echo 4 > f2l
         ln -s target l2d; ln -s target/f l2f",
        "rm -r d2f d2l f2d f2l l2d l2f; echo 5 > d2f; ln -s target d2l; mkdir f2d l2d; echo 6 > f2d/f; echo 7 > l2d/f
         ln -s target/f f2l; echo 8 > l2f",
    );
}

#[test]
fn a_folder_that_is_made_anew_or_moved_keeps_nothing_stale() {
    assert_lands_as_unconfined(
        "mkdir -p out/a/b out/c from/sub x y; for f in out/f out/a/f out/a/b/f out/c/f from/sub/f x/1 y/2; do echo $f > $f; done",
        "rm -rf out; mkdir -p out/a/b; echo new > out/a/f; mv from to; mv x z; mv y x; mv z y",
    );
}

#[test]
fn read_only_and_shut_entries_land() {
    assert_lands_as_unconfined(
        "mkdir -p stays goes/sub; for f in stays/f stays/g goes/sub/f frozen shut opened; do echo old > $f; done
         chmod -R a-w stays goes frozen; chmod 0 shut opened",
        "chmod u+w stays; rm -f stays/f shut; echo new > stays/h; chmod u-w stays; chmod -R u+w goes; rm -r goes
         chmod u+w frozen; echo new > frozen; chmod u-w frozen
         mkdir -p new/ro new/shut; echo 1 > new/ro/f; echo 2 > new/shut/f; ln new/shut/f new/z; chmod -R a-w new
         chmod 0 new/shut/f new/shut",
    );
}

#[test]
fn an_ordinary_user_is_held_to_modes() {
    let fx = Fixture::with_files(&[("frozen", "old"), ("d/shut/f", "old")]);
    fx.set_mode("frozen", 0o444);
    fx.set_mode("d/shut", 0);
    let mut server = Server::exec(&fx, User::Ordinary, &[]);
    assert_ne!(server.run("echo new > frozen").code(), 0);
    assert_mentions(
        &server.run("rm -r d").refused(OS_DENIED).message,
        &[&fx.abs("d/shut"), "rolled back"],
    );
    fx.set_mode("d/shut", 0o700);
    assert_eq!([fx.text("frozen"), fx.text("d/shut/f")], ["old"; 2]);
}

#[test]
fn a_sparse_file_stays_sparse() {
    let fx = Fixture::new();
    serve(&fx)
        .run("echo head > f; truncate -s 32M f; echo middle >> f; truncate -s 64M f")
        .ok();
    let (bytes, blocks) = (fx.bytes("f"), fx.path("f").metadata().unwrap().blocks());
    assert_eq!(
        (bytes.len(), &bytes[..5], &bytes[32 << 20..][..7]),
        (64 << 20, &b"head\n"[..], &b"middle\n"[..])
    );
    assert!(blocks * 512 < 8 << 20, "{blocks} blocks");
}

#[test]
fn set_id_bits_and_new_pipes_and_sockets_do_not_land() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("old", "")]);
        let socket = r#"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Local => "d/socket", Listen => 1) or die'"#;
        let line = format!("mkdir d && mkfifo pipe && {socket} && touch new && chmod 6755 old new");
        Server::exec(&fx, user, &[]).run(&line).ok();
        assert_eq!(fx.names(), ["d", "new", "old"]);
        assert_eq!([fx.mode("old"), fx.mode("new")], [0o755; 2]);
    }
}

#[test]
fn a_pipe_that_was_there_stays_unless_it_is_removed() {
    let fx = Fixture::new();
    on_host(&fx, User::Root, "mkfifo stays goes");
    assert_eq!(
        changes(&fx, &serve(&fx).run("chmod go-rwx stays; rm goes")),
        ["delete goes"]
    );
    assert_eq!(fx.names(), ["stays"]);
}

#[test]
fn what_leaves_no_trace_is_no_change_even_where_none_is_allowed() {
    for user in User::BOTH {
        let fx = Fixture::with_files(&[("d/f", "text")]);
        let stamp =
            || ["", "d", "d/f"].map(|path| fx.path(path).metadata().map(|it| (it.ino(), it.modified().ok())).ok());
        let before = stamp();
        let mut server = serve_with(&fx, user, r#"forbid(principal, action in Action::"change", resource);"#);
        let ran = server.run(": >> d/f; exec 3<> d/f; touch t d/t; rm t d/t; mv d/f d/g; mv d/g d/f");
        assert_eq!(changes(&fx, &ran), [""; 0]);
        assert_eq!(stamp(), before);
        for line in [
            "chmod 700 d/f",
            "touch -d 2001-01-01 d/f",
            "chmod 711 d",
            "touch -d 2001-01-01 d",
            "chmod 711 .",
        ] {
            server.run(line).refused(DENIED);
        }
    }
}

#[test]
fn thousands_of_files_land_and_go_with_few_descriptors() {
    let fx = Fixture::new();
    let wrapper = ["sh", "-c", r#"ulimit -n 100 && exec "$@""#, "sh"];
    let mut server = Server::connect(with_system_path(fx.wrapped(&wrapper, &["--tools", "exec"])));
    let counts = |ran: Ran| {
        ran.ok();
        json!(["created", "written", "deleted", "truncated"].map(|field| &ran.body["changes"][field]))
    };
    let fill = "for d in $(seq 300); do for f in $(seq 8); do echo $d >> $d/$f; done; done";
    assert_eq!(
        counts(server.run(&format!("mkdir $(seq 300); {fill}"))),
        json!([2700, 0, 0, true])
    );
    assert_eq!(counts(server.run(fill)), json!([0, 2400, 0, true]));
    assert_eq!((fx.names().len(), fx.text("300/8")), (2700, "300\n300\n".into()));
    assert_eq!(counts(server.run("rm -r *")), json!([0, 0, 2700, true]));
    assert!(fx.names().is_empty());
}

#[test]
fn several_roots_are_one_transaction() {
    let fx = Fixture::with_files(&[("f", "moved")]);
    let mut server = Server::exec(&fx, User::Ordinary, &["--lock-root", utf8(&fx.outside)]);
    server.run("touch here; mkdir ../outside/.ssh").refused(DENIED);
    server.run("touch ../outside/there; mkdir .ssh").refused(DENIED);
    assert_eq!((fx.names(), fx.has("../outside/there")), (vec!["f".into()], false));
    server.run("mv f ../outside/").ok();
    assert_eq!((fx.has("f"), fx.text("../outside/f")), (false, "moved".into()));
}

#[test]
fn a_nested_root_keeps_its_place_and_its_rules() {
    let fx = Fixture::with_files(&[("a/inner/private", "secret"), ("a/private", "public")]);
    let rule = r#"forbid(principal, action, resource is Entry) when { resource.path == "/private" };"#;
    let flags = [
        "--lock-root",
        &fx.abs("a/inner"),
        "--policy",
        "builtin:default",
        "--policy",
        &fx.policy(rule),
    ];
    let mut server = Server::exec(&fx, User::Root, &flags);
    assert_eq!(server.run("cat a/private a/inner/private").stdout(), "public");
    assert_eq!(changes(&fx, &server.run("touch a/inner/new")), ["create a/inner/new"]);
    let before = fx.tree();
    for line in ["rm -r a", "mv a/inner b", "rm -r a/inner; ln -s .. a/inner"] {
        assert_eq!(server.run(line).refused(DENIED).reason, "gateway_file");
    }
    assert_eq!(fx.tree(), before);
}

#[test]
fn a_root_named_through_a_link_works_under_both_names() {
    let fx = Fixture::with_files(&[(".env", "secret")]);
    let given = fx.base.join("given");
    fx.link(&given, "root");
    let mut server = Server::connect(with_system_path(fx.rootless(&["--dir", utf8(&given)])));
    let ran = server.run(&format!(
        "cat {0}/.env; touch {0}/a {1}/b",
        utf8(&given),
        utf8(&fx.root)
    ));
    assert_eq!(
        (ran.stdout(), changes(&fx, &ran)),
        ("", vec!["create a".into(), "create b".into()])
    );
}

#[test]
fn a_tree_past_the_depth_limit_lands_nothing() {
    let fx = Fixture::new();
    let refusal = Server::exec(&fx, User::Root, &["--max-walk-depth", "20"])
        .run("touch first; mkdir -p $(seq -s / 30)")
        .refused(LIMIT);
    assert_mentions(&refusal.message, &["--max-walk-depth", "rolled back"]);
    assert!(fx.names().is_empty());
}

#[test]
fn a_moved_file_keeps_its_inode_and_a_lookalike_does_not_take_it() {
    let fx = Fixture::with_files(&[("moved", "one"), ("twin", "two!"), ("copied", "three")]);
    let inode = |name| fx.path(name).metadata().unwrap().ino();
    let before = inode("moved");
    let script = "mv moved new; printf 'TWO!' > other; touch -r twin other; rm twin; cp -p copied a; mv copied b";
    Server::exec(&fx, User::Root, &[]).run(script).ok();
    assert_eq!((inode("new"), fx.text("other")), (before, "TWO!".into()));
    assert_ne!(inode("a"), inode("b"));
}
