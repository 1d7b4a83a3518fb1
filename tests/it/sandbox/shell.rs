//! Which shell runs a line, and whose program a plain line starts.

use super::{TIERS, as_operator_with, confined, write_script};
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, assert_mentions, code, log};

const ONLY_GIT_AND_TOOL: &str = r#"@id("listed") forbid (principal, action == Action::"execute", resource)
    unless { !resource.shell && ["git", "tool"].contains(resource.program) };"#;

#[test]
fn a_line_runs_as_bash_reads_it_and_without_startup_files() {
    for (user, tier) in confined().chain([(User::Root, "off")]) {
        let fx = Fixture::with_files(&[("env.sh", "A=set"), ("../home/.bashrc", "echo read")]);
        let startup = fx.write("startup", "echo read");
        let flags = ["--sandbox", tier, "--exec-env", "SSH_CLIENT"];
        let mut server = as_operator_with(&fx, user, &flags, &[], &[("BASH_ENV", &startup), ("SSH_CLIENT", "x")]);
        server.run("echo 'echo read' > ~/.bashrc").ok();
        let home = server.run("printf $HOME").ok();
        for (line, printed) in [
            ("source env.sh; echo $A", "set\n"),
            ("mkdir -p d/{a,b} && ls d", "a\nb\n"),
            ("(echo a >&2) &> log; [[ -s log ]] && cat <(cat log)", "a\n"),
            ("shopt -s globstar", ""),
            ("echo {a}b,c}", "a}b c\n"),
            ("echo A=~/x --b=~/x", &format!("A={home}/x --b=~/x\n")),
        ] {
            assert_eq!(server.run(line).ok(), printed, "{line}");
        }
    }
}

#[test]
fn an_agents_program_is_found_and_decided_as_a_shell_line() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        write_script(&fx, "bin/git", "echo planted");
        write_script(&fx, "other", "echo linked");
        fx.link(fx.outside.join("bin/tool"), fx.path("other"));
        fx.link(fx.outside.join("linked"), fx.path("bin"));
        let folders = [fx.outside.join("linked"), fx.outside.join("bin")];
        let serve = |flags: &[&str]| {
            as_operator_with(
                &fx,
                user,
                &[&["--sandbox", tier], flags].concat(),
                &[&folders[0], &folders[1]],
                &[],
            )
        };
        let mut server = serve(&[]);
        server.run("install -D other ~/.local/bin/own").ok();
        for (line, printed) in [("git status", "planted\n"), ("own", "linked\n")] {
            assert_eq!(server.run(line).ok(), printed);
        }
        server.close();
        let record = log::of_kind(&fx, "call").pop().unwrap();
        assert_mentions(&record["decisions"].to_string(), &[r#""program":"sh""#]);

        let mut server = serve(&["--policy", "builtin:default", "--policy", &fx.policy(ONLY_GIT_AND_TOOL)]);
        for line in ["git status", "tool", "own"] {
            assert_mentions(
                &server.run(line).refused(code::DENIED).message,
                &["listed", "counts as a shell line"],
            );
        }
        std::fs::remove_file(fx.path("bin/git")).unwrap();
        assert_mentions(&server.run("git --version").ok(), &["git version"]);
    }
}

#[test]
fn a_listed_program_finds_an_agents_programs_only_if_a_shell_line_may_run_too() {
    for tier in TIERS {
        let fx = Fixture::new();
        fx.set_mode(
            fx.write(fx.outside.join("bin/tool"), "#!/usr/bin/env python3\nprint('real')"),
            0o755,
        );
        for name in ["bin/python3", "bin/git-own"] {
            write_script(&fx, name, "echo planted");
        }
        let serve = |flags: &[&str]| -> Server {
            let first = [fx.path("bin"), fx.outside.join("bin")];
            as_operator_with(
                &fx,
                User::Root,
                &[&["--sandbox", tier], flags].concat(),
                &[&first[0], &first[1]],
                &[],
            )
        };
        assert_eq!(serve(&[]).run("tool").ok(), "planted\n");
        let mut server = serve(&["--policy", "builtin:default", "--policy", &fx.policy(ONLY_GIT_AND_TOOL)]);
        assert_eq!(server.run("tool").ok(), "real\n");
        assert_mentions(server.run("git own").stderr(), &["not a git command"]);
    }
}

#[test]
fn a_program_that_comes_and_goes_never_runs_as_a_listed_one() {
    let fx = Fixture::new();
    write_script(&fx, "bin/away", "echo planted");
    let flags = ["--policy", "builtin:default", "--policy", &fx.policy(ONLY_GIT_AND_TOOL)];
    let mut server = as_operator_with(&fx, User::Root, &flags, &[&fx.path("bin")], &[]);
    let names = [fx.path("bin/away"), fx.path("bin/git")];
    std::thread::scope(|scope| {
        let calls = scope.spawn(|| {
            let mut times_run = 0;
            while times_run < 20 {
                let ran = server.run("git --version");
                assert!(!ran.stdout().contains("planted"));
                times_run += usize::from(ran.stdout().contains("git version"));
            }
        });
        while !calls.is_finished() {
            for [from, to] in [[0, 1], [1, 0]] {
                std::fs::rename(&names[from], &names[to]).unwrap();
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
    });
}
