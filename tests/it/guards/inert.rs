//! A change to git's own files that adds nothing that runs needs no approval, through any door.

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, command, on_host};
use crate::harness::{Fixture, Server, assert_mentions, log};
use crate::secrets::{approve, github_token};

pub(super) const CONFIG: &str = ".git/config";
pub(super) const NAME: &str = "[user]\n\tname = Ada\n";
pub(super) const PAGER: &str = "[core]\n\tpager = ./own\n";
const URL: &str = "https://example.com/app.git";

/// A person's repository, with a remote and a setting of their own.
pub(super) fn repository() -> Fixture {
    let fx = Fixture::new();
    let script = format!(
        "git init -qb main; git config alias.up '!make'; git remote add origin {URL}; \
         git -c user.name=T -c user.email=t@example.com commit -qm first --allow-empty"
    );
    on_host(&fx, ".", &script);
    fx
}

/// What the person is shown of the request that `call` files.
fn request(fx: &Fixture, server: &mut Server, call: &Call) -> String {
    let id = server.call(call).approval_id();
    String::from_utf8(fx.run(&["approvals", "list", &id]).stdout).unwrap()
}

#[test]
fn a_day_of_git_needs_no_approval() {
    // A folder stands in for the server. The setting that says so lasts for one command.
    let online = format!("git -c url.file://$PWD/../server.git.insteadOf={URL}");
    for user in User::BOTH {
        let fx = Fixture::new();
        on_host(&fx, ".", "git init -qb main --bare server.git; mkdir app");
        let mut server = Server::exec(&fx, user, &[]);
        for line in [
            "git init -qb main",
            "git config user.name 'Zoë O Neil' && git config user.email z@example.com",
            "git config user.name Zoë",
            "git commit -qm first --allow-empty",
            &format!("git remote add origin {URL}"),
            "git remote add fork git@example.com:me/app.git",
            &format!("{online} push -qu origin main"),
            "git switch -qc topic --track origin/main",
            "git branch -m topic fix/one",
            "git switch -qc local --track main",
            "git switch -q main && git branch -d fix/one local",
            "git init -q",
            &format!("{online} clone -q {URL} ../second"),
            &format!("{online} clone -q --depth 1 --no-tags {URL} ../third"),
            "git worktree add -q .trees/fix",
            "cd .trees/fix && git commit -qm second --allow-empty",
            "git worktree remove .trees/fix",
            "git init -q ../scratch",
            "mv ../scratch ../moved",
            "rm -rf ../moved",
        ] {
            server.execute(&command(line).with("working_dir", "app")).ok();
        }
        let settings = "git config user.name; git config --get-regexp ^branch; git -C ../second remote get-url origin";
        assert_eq!(
            on_host(&fx, "app", settings),
            format!("Zoë\nbranch.main.remote origin\nbranch.main.merge refs/heads/main\n{URL}\n")
        );
        assert!(!fx.has("moved") && !fx.has("app/.trees/fix"));
        server.close();
        log::assert_fits_schema(&fx);
    }
}

#[test]
fn any_other_change_by_a_command_asks() {
    let fx = repository();
    let before = fx.text(CONFIG);
    let mut server = Server::exec(&fx, User::Root, &[]);
    for line in [
        "git config core.hooksPath own",
        "git config core.bare true",
        "git config core.worktree ..",
        "git config include.path ../own",
        "git config url.ext::own.insteadOf https://",
        "git config branch.main.remote own",
        "git config branch.main.pushRemote https://example.com/other",
        "git config --unset alias.up",
        "git remote add own ../own",
        "git remote add own ssh://localhost/own",
        "git config remote.own.url -- -oProxyCommand=own:a",
        "git remote add --mirror=push own https://example.com/other",
        "git remote set-url origin https://example.com/other",
        "git remote set-url --add origin https://example.com/other",
        "git remote set-url --push origin https://example.com/other",
        "git remote remove origin",
        "git remote remove origin && git remote add origin https://example.com/other",
        "rm -rf .git",
        "rm -rf .git && git init -q && git remote add origin https://example.com/other",
        "git clone -q --no-hardlinks . copy",
        "printf '[user]\\nname = a\\r[core]\\n' >> .git/config",
        "chmod 666 .git/config",
        "git init -q new && ln new/.git/config alias",
        "git init -q new && git -C new config core.fsmonitor ./own",
        "git init -q --separate-git-dir own new",
        "git worktree add -q tree && echo ../../../own > .git/worktrees/tree/commondir",
        "git worktree add -q tree && cd .git/worktrees/tree && rm commondir && touch config",
        "git worktree add -q tree && cd .git/worktrees/tree && mkdir hooks && touch hooks/pre-commit",
    ] {
        let ran = server.run(line);
        assert_eq!(ran.body["code"], APPROVAL, "{line}: {}", ran.body);
    }
    assert_eq!(fx.text(CONFIG), before);
}

#[test]
fn the_request_shows_a_diff_and_holds_only_for_it() {
    let other = "https://example.com/other.git";
    let calls = [
        command(&format!("git remote set-url origin {other}")),
        replace(CONFIG, URL, other),
        copy_file("draft", CONFIG).overwriting(),
    ];
    for call in calls {
        let fx = repository();
        let draft = fx.text(CONFIG).replace(URL, other);
        fx.write("draft", &draft);
        let mut server = Server::exec(&fx, User::Root, &[]);
        let lines = [
            "shown as a diff",
            "|  [remote \"origin\"]",
            &format!("| -    url = {URL}"),
            &format!("| +    url = {other}"),
        ];
        assert_mentions(&request(&fx, &mut server, &call), &lines);
        approve(&fx, &server.call(&call).approval_id());
        server.call(&call).ok();
        assert_eq!(fx.text(CONFIG), draft);
    }

    let fx = repository();
    let mut server = Server::start(&fx);
    let call = append(CONFIG, PAGER);
    approve(&fx, &server.call(&call).approval_id());
    on_host(&fx, ".", "git config core.editor vi");
    server.refused(call, APPROVAL);
}

#[test]
fn the_file_tools_are_judged_by_what_they_would_leave() {
    let fx = repository();
    let mut server = Server::start(&fx);
    let start = fx.text(CONFIG);
    let doors: [&dyn Fn(&str) -> Call; 5] = [
        &|lines| write(CONFIG, &format!("{start}{lines}")),
        &|lines| append(CONFIG, lines),
        &|lines| replace(CONFIG, "origin/*\n", &format!("origin/*\n{lines}")),
        &|_| copy_file("draft", CONFIG).overwriting(),
        &|_| move_file("draft", CONFIG).overwriting(),
    ];
    for door in doors {
        fx.write(CONFIG, &start);
        fx.write("draft", format!("{start}{PAGER}"));
        server.refused(door(PAGER), APPROVAL);
        assert_eq!(fx.text(CONFIG), start);
        fx.write("draft", format!("{start}{NAME}"));
        server.ok(door(NAME));
        assert_eq!(fx.text(CONFIG), format!("{start}{NAME}"));
    }
    server.refused(delete(CONFIG), APPROVAL);

    server.refused(write("a/.git/config", PAGER), APPROVAL);
    server.ok(write("a/.git/config", NAME));
    server.ok(copy_dir("a", "b"));
    server.ok(move_dir("b", "c/d"));
    server.ok(delete("c/d/.git/config"));
    fx.write("staged/config", PAGER);
    server.refused(move_dir("staged", "e/.git"), APPROVAL);
    server.refused(write(".gitconfig", NAME), APPROVAL);
}

#[test]
fn an_append_is_judged_together_with_the_line_that_it_continues() {
    let fx = Fixture::with_files(&[(CONFIG, "[core]\n\tpager = less")]);
    Server::start(&fx).refused(append(CONFIG, NAME), APPROVAL);
}

#[test]
fn a_masked_value_that_is_written_back_is_no_change_and_a_request_does_not_show_it() {
    let token = github_token();
    let start = format!("[remote \"origin\"]\n\turl = https://me:{token}@example.com/a\n");
    let fx = Fixture::with_files(&[(CONFIG, &start)]);
    let mut server = Server::start(&fx);
    let masked = server.content(read(CONFIG));
    assert!(!masked.contains(&token));
    server.ok(write(CONFIG, &format!("{masked}{NAME}")));
    assert_eq!(fx.text(CONFIG), format!("{start}{NAME}"));
    let shown = request(&fx, &mut server, &append(CONFIG, PAGER));
    assert_mentions(&shown, &["|      url = https://", "| +    pager = ./own"]);
    assert!(!shown.contains(&token), "{shown}");
}

#[test]
fn a_config_that_the_agent_may_not_read_confirms_no_guess() {
    let fx = Fixture::with_files(&[(CONFIG, NAME)]);
    let closed = r#"forbid (principal, action == Action::"read", resource) when { resource.name == "config" };"#;
    let mut server = Server::with_flags(&fx, &["--policy", "builtin:default", "--policy", &fx.policy(closed)]);
    assert!(!request(&fx, &mut server, &write(CONFIG, NAME)).contains("diff"));
}

#[test]
fn a_source_that_changes_between_the_look_and_the_commit_never_lands() {
    let fx = Fixture::with_files(&[("draft", NAME)]);
    let mut server = Server::start(&fx);
    let is_done = std::sync::atomic::AtomicBool::new(false);
    let replies = std::thread::scope(|scope| {
        scope.spawn(|| {
            for text in [PAGER, NAME].iter().cycle() {
                if is_done.load(std::sync::atomic::Ordering::Relaxed) {
                    break;
                }
                std::fs::rename(fx.write("../next", text), fx.path("draft")).unwrap();
            }
        });
        let copies: Vec<_> = (0..100).map(|n| copy_file("draft", &format!("{n}/{CONFIG}"))).collect();
        let replies = server.pipeline(&copies);
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        replies
    });
    assert_eq!(replies.len(), 100);
    for path in (0..100).map(|n| format!("{n}/{CONFIG}")).filter(|path| fx.has(path)) {
        assert_eq!(fx.text(path), NAME);
    }
}

#[test]
fn an_undo_may_remove_such_a_file_and_asks_to_restore_one() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &[]);
    let made = server.run("git init -q");
    server.ok(undo(&made.body["call_id"]));
    assert!(!fx.has(CONFIG));
    server.run("git init -q").ok();
    let named = server.run("git config user.name Ada");
    server.refused(undo(&named.body["call_id"]), APPROVAL);
}
