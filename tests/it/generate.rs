//! The man page as groff sets it, and the completions in the shells themselves.

use std::process::Command;

use regex::Regex;

use crate::harness::{Fixture, assert_mentions, refused_start};

fn said(mut command: Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{command:?}: {output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

fn fsgate(fx: &Fixture, words: &[&str]) -> String {
    let mut command = fx.binary(&[]);
    command.args(words);
    said(command)
}

/// Runs a program in the root, where `made` holds what `fsgate generate` printed.
fn using(what: &str, program: &str, words: &[&str]) -> String {
    let fx = Fixture::new();
    fx.write("made", fsgate(&fx, &["generate", what]));
    let mut command = Command::new(program);
    command.args(words).current_dir(&fx.root).env("HOME", &fx.home);
    said(command)
}

/// Follows `--help` down through the subcommands.
fn assert_covers(fx: &Fixture, page: &str, words: &[&str]) -> usize {
    let help = fsgate(fx, &[words, &["-h"]].concat());
    for flag in Regex::new(r"(?m)^ +(--[a-z-]+)").unwrap().captures_iter(&help) {
        assert!(page.contains(&flag[1]), "{words:?} {} is not in the page", &flag[1]);
    }
    let listed = help
        .split("\n\n")
        .find(|part| part.starts_with("Commands:"))
        .unwrap_or_default();
    let name = Regex::new(r"(?m)^  ([a-z][a-z-]*)").unwrap();
    let names = name
        .captures_iter(listed)
        .map(|name| name.get(1).unwrap().as_str())
        .filter(|name| *name != "help");
    let below = names.map(|name| {
        let words = [words, &[name]].concat();
        assert_mentions(page, &[&format!(" fsgate {}\n", words.join(" "))]);
        assert_covers(fx, page, &words)
    });
    1 + below.sum::<usize>()
}

#[test]
fn the_man_page_sets_without_a_warning_and_has_every_command_and_flag() {
    let page = using(
        "man",
        "groff",
        &["-man", "-ww", "-Tascii", "-P-cbou", "-rLL=400n", "made"],
    );
    assert_mentions(
        &page,
        &[
            "SYNOPSIS",
            "Serve this folder",
            "EXIT STATUS",
            "FILES",
            env!("CARGO_PKG_VERSION"),
        ],
    );
    assert!(assert_covers(&Fixture::new(), &page, &[]) > 20);
}

const COMPLETED: [(&str, &str); 4] = [
    ("fsgate pol", "policy"),
    ("fsgate --lock-r", "--lock-root"),
    ("fsgate audit veri", "verify"),
    ("fsgate doctor --sandbox land", "landlock"),
];

#[test]
fn bash_completes_commands_flags_and_values() {
    let script = r#"source made; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _fsgate fsgate "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    for (line, word) in COMPLETED {
        assert_eq!(using("bash", "bash", &["-c", script, "bash", line]).trim(), word);
    }
}

#[test]
fn fish_completes_commands_flags_and_values() {
    for (line, word) in COMPLETED {
        let offered = using(
            "fish",
            "fish",
            &["--no-config", "-c", "source made; complete -C $argv[1]", line],
        );
        assert_eq!(offered.split('\t').next(), Some(word), "{offered}");
    }
}

#[test]
fn zsh_completes_commands_flags_and_values() {
    // Only a line editor completes, so this types into one, then turns the line into an `echo`.
    let script = r#"zmodload zsh/zpty; zpty inner zsh -fi
        zpty -w inner 'bindkey -e; autoload compinit; compinit -uD; source ./made; echo "set"up'
        zpty -r inner seen '*setup*'
        zpty -w inner "$1"$'\t\C-aecho "got"it \C-e "the"end'
        zpty -r inner seen '*theend*'
        print -r -- "${seen##*gotit }""#;
    for (line, word) in COMPLETED {
        let completed = using("zsh", "zsh", &["-fc", script, "zsh", line]);
        let start = line.rsplit_once(' ').unwrap().0;
        assert!(completed.starts_with(&format!("{start} {word}")), "{completed:?}");
    }
}

#[test]
fn powershell_gets_a_completer_and_an_unknown_shell_the_choices() {
    let fx = Fixture::new();
    let script = fsgate(&fx, &["generate", "PowerShell"]);
    assert_mentions(
        &script,
        &["Register-ArgumentCompleter", "'fsgate;audit;verify'", "'--lock-root'"],
    );
    assert_mentions(
        &refused_start(fx.rootless(&["generate", "csh"])),
        &["csh", "man, bash, zsh, fish, powershell"],
    );
}
