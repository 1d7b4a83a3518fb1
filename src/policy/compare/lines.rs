//! Finds a command line whose words pass given checks, or proves from a few facts that there is none.

use std::time::Instant;

use super::check::{Attribute, Constraint};
use super::glob::Glob;
use super::strings::{Found, text};
use crate::policy::CommandLine;

/// Shapes of a line that needs a shell.
const SHELL_LINES: [&str; 9] = [
    "ls | cat", "ls; ls", "*; ls", "* | cat", "*;*", "*|*", "*&*", "*$*", "*`*",
];
/// What may follow a program and its first argument without changing them.
const TAILS: [&str; 4] = ["", " *", " '*'", "*"];

pub(super) fn find(
    constraints: &[Constraint],
    parse: fn(&str) -> CommandLine,
    deadline: Instant,
) -> Found<CommandLine> {
    let on = |attribute| -> Vec<(Glob, bool)> {
        constraints
            .iter()
            .filter(|(check, _)| check.attribute == attribute)
            .map(|(check, wanted)| (check.glob.clone(), *wanted))
            .collect()
    };
    let confirmed = |line: &str| {
        let fits = |parsed: &CommandLine| {
            constraints
                .iter()
                .all(|(check, wanted)| check.on_line(parsed) == *wanted)
        };
        Some(parse(line)).filter(|parsed| !line.is_empty() && fits(parsed))
    };
    if let Some(plain) = confirmed("ls") {
        return Found::Yes(plain);
    }
    let on_line = on(Attribute::Line);
    if let Some(line) = only_match(&on_line) {
        return confirmed(&line).map_or(Found::No, Found::Yes);
    }
    if matches!(text(&on_line, deadline), Found::No) {
        return Found::No;
    }
    let admits = |attribute, value| {
        on(attribute)
            .iter()
            .all(|(glob, wanted)| glob.matches(value) == *wanted)
    };

    let mut shapes = Vec::new();
    let mut is_possible = false;
    if admits(Attribute::Shell, "false") {
        let mut on_program = on(Attribute::Program);
        let mut on_argument = on(Attribute::FirstArg);
        on_program.extend(["", "*/*", "*=*"].map(|never| (Glob::after("", never), false)));
        for (glob, _) in on_line.iter().filter(|(_, wanted)| *wanted) {
            let mut words = leading_words(&glob.prefix()).into_iter();
            on_program.extend(words.next().map(|word| (word, true)));
            on_argument.extend(words.next().map(|word| (word, true)));
        }
        // Only a shell can run a built-in such as `cd`.
        let is_shell_word = only_match(&on_program).is_some_and(|program| parse(&quoted(&program)).shell);
        match (text(&on_program, deadline), text(&on_argument, deadline)) {
            _ if is_shell_word => {}
            (Found::No, _) | (_, Found::No) => {}
            (Found::Yes(program), Found::Yes(argument)) => {
                (shapes, is_possible) = (shapes_without_shell(&program, &argument), true)
            }
            _ => is_possible = true,
        }
    }
    if admits(Attribute::Shell, "true") && admits(Attribute::Program, "sh") && admits(Attribute::FirstArg, "-c") {
        shapes.extend(SHELL_LINES.map(|shape| Glob::after("", shape)));
        is_possible = true;
    }
    if !is_possible {
        return Found::No;
    }
    let shaped = |shape| match text(&[&on_line[..], &[(shape, true)]].concat(), deadline) {
        Found::Yes(line) => confirmed(&line),
        _ => None,
    };
    shapes
        .into_iter()
        .chain([Glob::after("", "*")])
        .find_map(shaped)
        .map_or(Found::Unknown, Found::Yes)
}

fn only_match(constraints: &[(Glob, bool)]) -> Option<String> {
    constraints
        .iter()
        .filter(|(_, wanted)| *wanted)
        .find_map(|(glob, _)| glob.only_match())
}

/// Patterns for the first words of a line that begins with `start` and runs without a shell.
fn leading_words(mut start: &str) -> Vec<Glob> {
    let mut words = Vec::new();
    loop {
        let rest = start.trim_start_matches(|c: char| c.is_alphanumeric() || "-_./:+@,%=".contains(c));
        let word = start.strip_suffix(rest).unwrap_or_default();
        if word.is_empty() || !rest.starts_with(' ') {
            words.push(Glob::after(word, "*"));
            return words;
        }
        words.push(Glob::exactly(word));
        start = rest.trim_start_matches(' ');
    }
}

/// Shapes of a line with these words, the simplest first.
fn shapes_without_shell(program: &str, argument: &str) -> Vec<Glob> {
    let quotings = |word: &str| {
        [
            word.to_owned(),
            quoted(word),
            word.chars().map(|c| quoted(&c.to_string())).collect(),
        ]
    };
    let mut shapes = Vec::new();
    for program in quotings(program) {
        for argument in quotings(argument) {
            let head = format!("{program} {argument}");
            shapes.extend(TAILS.map(|tail| Glob::after(head.trim_end_matches(' '), tail)));
        }
    }
    shapes
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
