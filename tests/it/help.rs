//! Each subcommand's `--help` fits a screen, and lists only the settings that the subcommand reads.

use std::collections::BTreeSet;

use regex::Regex;

use crate::harness::{Fixture, assert_mentions};

const MAX_LINES: usize = 40;
const MAX_COLUMNS: usize = 100;
/// The server's flags that some subcommand reads. Its other flags are for the server alone.
const SHARED: [&str; 13] = [
    "--help",
    "--config",
    "--state-dir",
    "--audit-dir",
    "--lock-root",
    "--policy",
    "--without-guard",
    "--read-only",
    "--agent",
    "--group",
    "--sandbox",
    "--exec-read",
    "--tesseract-bin",
];
/// A subcommand's own flags that have the name of a server's flag, with another meaning.
const NAMESAKES: [(&str, &str); 11] = [
    ("setup", "--replies"),
    ("setup", "--tools"),
    ("console", "--port"),
    ("audit show", "--host"),
    ("audit report", "--host"),
    ("policy explain", "--host"),
    ("audit show", "--path"),
    ("audit report", "--path"),
    ("undo", "--path"),
    ("policy explain", "--transport"),
    ("policy access", "--transport"),
];

fn printed(fx: &Fixture, line: &str) -> String {
    let mut command = fx.binary(&[]);
    command.args(line.split_whitespace());
    let output = command.env("COLUMNS", MAX_COLUMNS.to_string()).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn flags_in(help: &str) -> BTreeSet<String> {
    let flag = Regex::new(r"(?m)^  (?:-\w,|   ) (--[a-z-]+)").unwrap();
    flag.captures_iter(help).map(|found| found[1].to_owned()).collect()
}

/// Every subcommand below `parent`, at any depth.
fn subcommands(fx: &Fixture, parent: &str) -> Vec<String> {
    let help = printed(fx, &format!("{parent} --help"));
    let listed = help.split("\n\n").find(|part| part.starts_with("Commands:"));
    let mut all = Vec::new();
    for found in Regex::new(r"(?m)^  ([a-z][a-z-]*)")
        .unwrap()
        .captures_iter(listed.unwrap_or_default())
    {
        if &found[1] != "help" {
            let name = format!("{parent} {}", &found[1]).trim().to_owned();
            all.extend(subcommands(fx, &name));
            all.push(name);
        }
    }
    all
}

#[test]
fn every_subcommands_help_fits_a_screen_and_lists_no_flag_of_the_server_alone() {
    let fx = Fixture::new();
    let mut server_only = flags_in(&printed(&fx, "--help"));
    server_only.retain(|flag| !SHARED.contains(&flag.as_str()));
    for flag in ["--elicit", "--trial-policy", "--tools", "--port", "--max-calls"] {
        assert!(server_only.contains(flag), "{flag}");
    }
    let names = subcommands(&fx, "");
    assert!(names.len() > 20, "{names:?}");
    for name in names {
        let help = printed(&fx, &format!("{name} --help"));
        assert!(help.lines().count() <= MAX_LINES, "{name}:\n{help}");
        assert!(help.lines().all(|line| line.len() <= MAX_COLUMNS), "{name}:\n{help}");
        for flag in flags_in(&help).intersection(&server_only) {
            assert!(NAMESAKES.contains(&(&name, flag)), "{name} lists {flag}");
        }
        assert_eq!(printed(&fx, &format!("help {name}")), help);
    }
}

#[test]
fn a_subcommand_lists_the_settings_that_it_reads() {
    let fx = Fixture::new();
    for (name, expected) in [
        ("generate", "--help"),
        ("policy init", "--help --json"),
        ("token list", "--config --help --json --state-dir"),
        (
            "token create",
            "--approver --audit-dir --config --expires --group --help --json --state-dir",
        ),
        ("approvals list", "--agent --config --help --json --state-dir"),
    ] {
        let listed = Vec::from_iter(flags_in(&printed(&fx, &format!("{name} --help"))));
        assert_eq!(listed.join(" "), expected, "{name}");
    }
    assert_mentions(&printed(&fx, "doctor --help"), &["--sandbox", "overlay, landlock, off"]);
}

#[test]
fn a_subcommand_accepts_the_servers_flags_that_it_does_not_list() {
    let fx = Fixture::new();
    let flags = "--lock-root root --elicit never --sandbox off --read-only";
    for line in [
        format!("--max-calls 9 {flags} token list"),
        format!("token {flags} list"),
        format!("token list {flags}"),
    ] {
        assert_mentions(&printed(&fx, &line), &["No tokens"]);
    }
}
