//! The repository is found at the start, and only with the flag.

use super::{Layout, Outer};
use crate::harness::exec::User;
use crate::harness::{Fixture, Server, assert_mentions, refused_start};
use crate::secrets::history::serve;

#[test]
fn without_the_flag_the_hint_and_the_doctor_name_it() {
    for layout in [Layout::Linked, Layout::Submodule, Layout::Folder] {
        let outer = Outer::new(layout);
        let ran = serve(&outer.fx).run("git status");
        assert_mentions(ran.stderr(), &["not a git repository"]);
        assert_mentions(ran.body["hint"].as_str().unwrap(), &["--exec-git"]);
    }
    let doctor = Outer::new(Layout::Folder).fx.run(&["doctor"]);
    assert_mentions(&String::from_utf8_lossy(&doctor.stdout), &["--exec-git"]);
    assert_eq!(serve(&Fixture::new()).run("git status").body.get("hint"), None);
}

#[test]
fn a_variable_or_the_config_file_sets_the_flag() {
    let outer = Outer::new(Layout::Linked);
    let fx = &outer.fx;
    let config = fx.write(fx.outside.join("config.json"), r#"{"exec_git": true}"#);
    let mut by_variable = fx.exec_command(User::Root, &[]);
    by_variable.env("FSGATE_EXEC_GIT", "true");
    for command in [by_variable, fx.exec_command(User::Root, &["--config", &config])] {
        assert_eq!(Server::connect(command).run("git branch --show-current").ok(), "work\n");
    }
}

#[test]
fn a_repository_that_does_not_name_the_root_back_stops_the_start() {
    for (script, cause) in [
        ("echo gitdir: ../main/.git > .git", "does not name"),
        ("git worktree add -q ../third; cp ../third/.git .git", "does not name"),
        (
            "mkdir fake; echo $PWD/.git > fake/gitdir; echo ../../main/.git > fake/commondir; echo gitdir: fake > .git",
            "does not name",
        ),
        ("echo gitdir: ../nowhere > .git", "git worktree repair"),
        ("mkdir ../main/.git/reftable", "reftable"),
    ] {
        let outer = Outer::new(Layout::Linked);
        outer.person(script);
        let message = refused_start(outer.fx.exec_command(User::Root, &["--exec-git"]));
        assert_mentions(&message, &["--exec-git", cause]);
    }
    let fx = Outer::new(Layout::Linked).fx;
    let message = refused_start(fx.exec_command(User::Root, &["--exec-git", "--sandbox", "landlock"]));
    assert_mentions(&message, &["--sandbox overlay"]);
}

#[test]
fn a_running_server_does_not_follow_a_changed_link() {
    let outer = Outer::new(Layout::Linked);
    let mut server = outer.serve(User::Root);
    outer.person("git clone -q ../main ../other; echo gitdir: ../other/.git > .git; git status");
    assert_mentions(server.run("git status").stderr(), &["not a git repository"]);
}
