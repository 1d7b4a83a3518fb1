//! Parses the command line, and catches the mistakes that clap would accept with another meaning than was intended.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};

use super::help;
use crate::admin::absolute;
use crate::base::failure::Error;
use crate::policy::is_builtin;
use crate::trusted::host;

/// The `markdown` set's flags, which may be written with one dash as in a Go program.
const ONE_DASH_FLAGS: [&str; 4] = ["path", "name", "description", "exclude-frontmatter"];

/// An environment, by the variables' names.
pub(crate) type Variables = BTreeMap<String, OsString>;

/// What the user typed. The variables and the config file are not merged into it yet.
pub(crate) struct CommandLine {
    pub variables: Variables,
    pub command: Command,
    pub words: Vec<OsString>,
    pub matches: ArgMatches,
}

impl CommandLine {
    /// Exits after printing the help, the version or a usage error.
    pub(crate) fn parse(define: fn() -> Command, words: impl Iterator<Item = OsString>) -> Result<Self, Error> {
        let mut command = define();
        let words = with_values_attached(&command, words.map(with_two_dashes));
        // The subcommands' help is built only when clap has something to print, so a server's start does not pay for it.
        let matches = command
            .try_get_matches_from_mut(&words)
            .unwrap_or_else(|_| help::with_own_settings(&define()).get_matches_from(&words));
        let variables = std::env::vars_os().map(|(name, value)| (name.to_string_lossy().into(), value));
        let line = Self {
            variables: variables.collect(),
            command,
            words,
            matches,
        };
        line.reject_split_lists()?;
        line.reject_stray_false()?;
        Ok(line)
    }

    /// The line of a server that a client starts with `args`, or what is wrong with them.
    pub(crate) fn of_server(&self, args: &[String], variables: Variables) -> Result<Self, String> {
        let words = std::iter::once("fsgate").chain(args.iter().map(String::as_str));
        let words = with_values_attached(&self.command, words.map(|word| with_two_dashes(word.into())));
        match self.command.clone().try_get_matches_from(&words) {
            Ok(matches) if matches.subcommand().is_some() => Err("one of them is a subcommand".into()),
            Ok(matches) => Ok(Self {
                variables,
                command: self.command.clone(),
                words,
                matches,
            }),
            Err(error) => Err(problem_in(&error)),
        }
    }

    /// The words of each setting on this line, in a form that means the same in any folder.
    pub(crate) fn portable_settings(&self) -> Vec<Vec<OsString>> {
        let is_given = |arg: &&Arg| self.matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);
        let words_of = |arg| {
            let values = self.matches.get_raw(Arg::get_id(arg).as_str());
            values.into_iter().flatten().map(move |value| portable(arg, value))
        };
        self.settings().filter(is_given).flat_map(words_of).collect()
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
            .disable_help_subcommand(true)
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

/// clap's message without its advice on usage.
pub(crate) fn problem_in(error: &clap::Error) -> String {
    let message = error.to_string();
    let problem = message.trim_start_matches("error: ").split("\n\n").next();
    problem.unwrap_or_default().into()
}

fn portable(arg: &Arg, value: &OsStr) -> Vec<OsString> {
    let is_path = [ValueHint::AnyPath, ValueHint::DirPath, ValueHint::FilePath].contains(&arg.get_value_hint());
    let with_file = value.to_str().and_then(|text| text.split_once('@'));
    let value = if let Some((hosts, file)) = with_file.filter(|_| arg.get_id() == "credential") {
        OsString::from_iter([
            hosts.into(),
            "@".into(),
            absolute(host::expand_home(file.as_ref())).into_os_string(),
        ])
    } else if is_path && !is_builtin(value.as_ref()) {
        absolute(host::expand_home(value.as_ref())).into()
    } else {
        value.to_owned()
    };
    let has_fixed_count = arg.get_num_args().is_none_or(|count| count.min_values() > 0);
    match arg.get_long().map(|long| OsString::from(format!("--{long}"))) {
        None => vec![value],
        Some(flag) if arg.is_require_equals_set() && value == "true" => vec![flag],
        Some(flag) if has_fixed_count && !value.as_encoded_bytes().starts_with(b"-") => vec![flag, value],
        Some(flag) => vec![OsString::from_iter([flag, "=".into(), value])],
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
