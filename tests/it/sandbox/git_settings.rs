//! The operator's global git settings, patterns and attributes apply to a command's git.

use super::{SECRET, as_operator_with, assert_fails, confined};
use crate::harness::exec::{User, on_host};
use crate::harness::{Fixture, Server, assert_mentions};

#[test]
fn git_leaves_alone_what_the_operator_ignores_everywhere() {
    for (user, tier) in confined() {
        for (place, config) in [
            (".config/git/ignore", ""),
            ("my list", "[Core]\r\n\tExcludesFile = ~/my list\r\n"),
        ] {
            let fx = Fixture::with_files(&[("app/a.private", ""), ("app/b.agent", ""), ("app/junk", "")]);
            fx.write(fx.home.join(place), "\u{feff}*.private\r\n*.later");
            fx.write(fx.home.join(".gitconfig"), config);
            on_host(&fx, "app", "git init -q");
            let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &[], &[]);
            server
                .run("mkdir -p ~/.config/git && echo '*.agent' > ~/.config/git/ignore")
                .ok();
            assert_eq!(server.run("git -C app clean -fd").ok(), "Removing junk\n");

            // A closed file gives the repository a file of patterns of its own.
            for name in ["app/c.later", "app/d.new", "app/code"] {
                fx.write(name, "");
            }
            fx.write("app/.env", SECRET);
            fx.write(fx.home.join(place), "*.private\n*.later\n*.new\n");
            assert_eq!(server.run("git -C app add -A && git -C app ls-files").ok(), "code\n");
            assert!(fx.has("app/a.private"));
        }
    }
}

#[test]
fn harmless_settings_and_attributes_apply_and_follow_the_operators_edits() {
    for (user, tier) in confined() {
        let fx = Fixture::new();
        on_host(&fx, ".", "git init -q && git config pull.ff only");
        let config = format!(
            "[include]\npath = more\n[init]\ndefaultBranch = trunk\n[pull]\nrebase\nff = false\n\
             [alias]\nnew = switch -c\nsh = !echo {SECRET}\nvia = -c a.b={SECRET} log\nall = rebase -x {SECRET}\n\
             [core]\nhooksPath = {SECRET}\neditor = {SECRET}\n[credential]\nhelper = {SECRET}\n[commit]\ngpgSign = true\n\
             [http \"https://a.invalid\"]\nextraHeader = {SECRET}\nproxy = http://ada:{SECRET}@b.invalid\n\
             [url \"https://{SECRET}@a.invalid\"]\ninsteadOf = a\n[includeIf \"gitdir:{}/\"]\npath = work\n",
            fx.root.display()
        );
        fx.write(fx.home.join(".gitconfig"), config);
        fx.write(fx.home.join("work"), "[user]\nemail = ada@work.invalid\n");
        fx.write(fx.home.join(".config/git/config"), "[merge]\nconflictStyle = diff3\n");
        fx.write(fx.home.join(".config/git/attributes"), "*.bin -text\n");
        let mut server = as_operator_with(&fx, user, &["--sandbox", tier], &[], &[]);
        let listed = server.run("git config --list").ok();
        let expected = [
            "init.defaultbranch=trunk\n",
            "pull.rebase=true\n",
            "alias.new=switch -c\n",
            "merge.conflictstyle=diff3\n",
            "user.email=ada@work.invalid\n",
        ];
        assert_mentions(&listed, &expected);
        // In the overlay tier, the way out is the gateway's own proxy.
        let has_proxy = listed.contains("http.https://a.invalid.proxy=http://b.invalid\n");
        assert_eq!(has_proxy, tier != "overlay");
        assert_fails(&mut server, "git config --list | grep -e marked -e gpgsign");
        assert_eq!(server.run("git config pull.ff").ok(), "only\n");
        assert_eq!(server.run("git check-attr text a.bin").ok(), "a.bin: text: unset\n");

        for value in ["input", "false"] {
            fx.write(fx.home.join("more"), format!("[core]\nautocrlf = {value}\n"));
            assert_eq!(server.run("git config core.autocrlf").ok().trim(), value);
        }
        let own = "git config --global core.autocrlf true && git config core.autocrlf";
        assert_eq!(server.run(own).ok(), "true\n");
    }
}

#[test]
fn a_damaged_global_config_stops_git_as_it_does_outside() {
    let fx = Fixture::with_files(&[("f", "")]);
    on_host(&fx, ".", "git init -q");
    fx.write(fx.home.join(".gitconfig"), "[include]\npath = more\n");
    fx.write(fx.home.join("more"), "[core\n");
    let mut server = Server::exec(&fx, User::Root, &[]);
    assert_mentions(
        server.run("git clean -fd").stderr(),
        &["global git config is not well formed"],
    );
    fx.write(fx.home.join("more"), "");
    assert_eq!(server.run("git status --short").ok(), "?? f\n");
}
