//! Parses the command line, and catches the mistakes that clap would accept with another meaning than was intended.

use std::ffi::{OsStr, OsString};

use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::help;
use crate::base::failure::Error;
use crate::trusted::host;

/// The `markdown` set's flags, which may be written with one dash as in a Go program.
const ONE_DASH_FLAGS: [&str; 4] = ["path", "name", "description", "exclude-frontmatter"];

/// What the user typed, without the environment and the config file.
pub(crate) struct CommandLine {
    pub command: Command,
    pub words: Vec<OsString>,
    pub matches: ArgMatches,
}

impl CommandLine {
    /// Exits after printing the help, the version or a usage error.
    pub(crate) fn parse(command: Command, words: impl Iterator<Item = OsString>) -> Result<Self, Error> {
        let words = with_values_attached(&command, words.map(with_two_dashes));
        // The subcommands' help is built only when clap has something to print, so a server's start does not pay for it.
        let matches = command
            .clone()
            .try_get_matches_from(&words)
            .unwrap_or_else(|_| help::with_own_settings(&command).get_matches_from(&words));
        let line = Self {
            command,
            words,
            matches,
        };
        line.reject_split_lists()?;
        line.reject_stray_false()?;
        Ok(line)
    }

    /// The flags that the environment and the config file can set too.
    pub(crate) fn settings(&self) -> impl Iterator<Item = &Arg> {
        settings(&self.command)
    }

    /// If a repeatable flag stands on both sides of a subcommand, clap keeps only one side. A `--policy` would be
    /// lost without a word.
    fn reject_split_lists(&self) -> Result<(), Error> {
        if self.matches.subcommand().is_none() {
            return Ok(());
        }
        let is_global_list = |arg: &&Arg| arg.is_global_set() && matches!(arg.get_action(), ArgAction::Append);
        for arg in self.settings().filter(is_global_list) {
            let kept = self.matches.get_raw_occurrences(arg.get_id().as_str());
            if let Some(flag) = arg.get_long()
                && self.times_written(arg) > kept.map_or(0, Iterator::count)
            {
                return Err(Error::new(format!(
                    "--{flag} stands both before and after a subcommand. Put each at the end."
                )));
            }
        }
        Ok(())
    }

    fn times_written(&self, arg: &Arg) -> usize {
        let aliases = arg.get_all_aliases().unwrap_or_default();
        self.words
            .iter()
            .take_while(|word| *word != "--")
            .filter_map(|word| flag_name(word, "--"))
            .filter(|flag| arg.get_long() == Some(flag) || aliases.contains(flag))
            .count()
    }

    /// `--allow-anonymous false` would turn the switch on, and take `false` for a root that is missing.
    fn reject_stray_false(&self) -> Result<(), Error> {
        let is_false = |word: &&OsStr| {
            BoolishValueParser::new()
                .parse_ref(&self.command, None, word)
                .is_ok_and(|is_on| !is_on)
        };
        for word in self.missing_folders().filter(is_false) {
            let switches = self.settings().filter(|arg| arg.is_require_equals_set());
            for flag in switches.filter_map(Arg::get_long).map(|long| format!("--{long}")) {
                let mut pairs = self.words.array_windows();
                if pairs.any(|[before, after]| *before == *flag && after == word) {
                    return Err(Error::new(format!(
                        "`{flag} {word}` would turn it on. Write {flag}={word}, with the =.",
                        word = word.display()
                    )));
                }
            }
        }
        Ok(())
    }

    /// Returns a warning. Any first word can be a folder, so clap finds no fault with a misspelt subcommand.
    pub(crate) fn misspelt_subcommand(&self) -> Option<String> {
        let word = self.missing_folders().next()?;
        let error = Command::new("")
            .subcommands(self.command.get_subcommands())
            .try_get_matches_from([OsStr::new(""), word])
            .err()?;
        let ContextValue::Strings(similar) = error.get(ContextKind::SuggestedSubcommand)? else {
            return None;
        };
        // clap lists the closest last.
        Some(format!(
            "'{}' is no folder and no subcommand. Did you mean `fsgate {}`?",
            word.display(),
            similar.last()?
        ))
    }

    /// The words that were taken for `DIR...`, but name no folder.
    fn missing_folders(&self) -> impl Iterator<Item = &OsStr> {
        self.matches
            .get_raw("dirs")
            .into_iter()
            .flatten()
            .filter(|word| !host::is_folder(word.as_ref()))
    }
}

fn settings(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|arg| arg.get_action().takes_values())
}

/// The `name` of `--name` or `--name=value`.
fn flag_name<'a>(word: &'a OsStr, dashes: &str) -> Option<&'a str> {
    word.to_str()?.strip_prefix(dashes)?.split('=').next()
}

fn with_two_dashes(word: OsString) -> OsString {
    if flag_name(&word, "-").is_some_and(|name| ONE_DASH_FLAGS.contains(&name)) {
        OsString::from_iter(["-".into(), word])
    } else {
        word
    }
}

/// Rewrites `--audit-dir audit` as `--audit-dir=audit`. Otherwise clap would take the value for the subcommand.
fn with_values_attached(command: &Command, given: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let needs_value = |word: &OsString| {
        settings(command)
            .filter(|arg| arg.get_num_args().is_none_or(|range| range.min_values() > 0))
            .filter_map(Arg::get_long)
            .any(|long| *word == *format!("--{long}"))
    };
    let mut words = Vec::<OsString>::new();
    for word in given {
        let is_like_subcommand = word == "help" || command.find_subcommand(&word).is_some();
        match words.last_mut().filter(|flag| is_like_subcommand && needs_value(flag)) {
            Some(flag) => flag.extend(["=".into(), word]),
            None => words.push(word),
        }
    }
    words
}
