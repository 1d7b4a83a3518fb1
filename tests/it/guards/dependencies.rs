//! What a dependency ships in its own folder needs no approval. The project's own files still do.

use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::exec::{User, on_host};
use crate::harness::{Fixture, Server};

const PACKAGES: [&str; 5] = [
    "node_modules/pkg",
    "web/node_modules/@scope/pkg",
    "node_modules/.pnpm/pkg@1.0.0/node_modules/pkg",
    ".venv/lib/python3.13/site-packages/pkg",
    "vendor/acme/pkg",
];
/// One or more for each guard on code.
const GUARDED: [&str; 17] = [
    ".npmrc",
    ".envrc",
    ".cargo/config.toml",
    ".husky/pre-commit",
    ".githooks/pre-push",
    ".gitconfig",
    ".bashrc",
    ".config/fish/config.fish",
    ".mcp.json",
    "mcp.json",
    ".claude/settings.json",
    ".claude/hooks/a.sh",
    ".vscode/tasks.json",
    ".github/workflows/ci.yml",
    ".pre-commit-config.yaml",
    ".devcontainer/devcontainer.json",
    ".config/autostart/a.desktop",
];

#[test]
fn an_install_lands_and_can_be_removed_whatever_dotfiles_it_has() {
    for user in User::BOTH {
        let fx = Fixture::new();
        for package in PACKAGES {
            for path in GUARDED.iter().chain(&[".env", ".aws/config", ".ssh/known_hosts"]) {
                fx.write(format!("../all/{package}/{path}"), "# Shipped.\n");
            }
            fx.link(format!("../all/{package}/.cursor"), ".claude");
        }
        // A wheel that was built from a checkout with submodules.
        fx.write(
            format!("../all/{}/lib/.git", PACKAGES[3]),
            "gitdir: ../../.git/modules/lib\n",
        );
        on_host(&fx, ".", "tar cf all.tar -C ../all .venv node_modules vendor web");
        let mut server = Server::exec(&fx, user, &[]);
        server.run("tar xf all.tar --no-same-owner").ok();
        for package in PACKAGES {
            assert_eq!(fx.text(format!("{package}/.cursor/settings.json")), "# Shipped.\n");
        }
        server.run("rm -r .venv node_modules vendor web").ok();
        assert_eq!(fx.names(), ["all.tar"]);
    }
}

#[test]
fn the_projects_own_files_stay_guarded_beside_the_packages_and_through_their_links() {
    let fx = Fixture::new();
    fx.mkdir("packages/app");
    fx.link("node_modules/app", "../packages/app");
    let mut server = Server::start(&fx);
    for folder in [".", "my_node_modules/a", "node_modules/app"] {
        for path in GUARDED {
            server.refused(write(&format!("{folder}/{path}"), "x"), APPROVAL);
        }
    }
    for path in [
        ".husky/node_modules/pkg/index.js",
        "vendor/.husky/a",
        "vendor/.cargo/config.toml",
        "vendor/.mcp.json",
    ] {
        server.refused(write(path, "x"), APPROVAL);
    }
    server.refused(write("vendor/.aws/config", "x"), DENIED);
}

#[test]
fn a_root_inside_a_package_is_a_project() {
    let fx = Fixture::with_files(&[("node_modules/pkg/index.js", "")]);
    let mut server = Server::connect(fx.rootless(&["--lock-root", &fx.abs("node_modules/pkg")]));
    for path in GUARDED {
        server.refused(write(path, "x"), APPROVAL);
    }
}

#[test]
fn a_repository_among_the_packages_is_guarded_since_git_would_enter_it() {
    let fx = Fixture::new();
    let mut server = Server::exec(&fx, User::Root, &[]);
    for line in [
        "git init -q && git config core.fsmonitor ./a",
        "git init -q && touch .git/hooks/post-index-change",
        "mkdir .git && ln -s ../own .git/hooks",
        "echo 'gitdir: own' > .git",
        "ln -s own .git",
    ] {
        let line = format!("mkdir -p node_modules/pkg && cd node_modules/pkg && {line}");
        server.run(&line).refused(APPROVAL);
    }
}

#[test]
fn a_secret_in_a_vendor_folder_stays_closed() {
    let fx = Fixture::with_files(&[("vendor/acme/.ssh/deploy", &crate::secrets::private_key())]);
    Server::start(&fx).refused(read("vendor/acme/.ssh/deploy"), DENIED);
}
