//! Command lines that clap would accept, but not as their writer meant them.

use std::ffi::{OsStr, OsString};

use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::error::{ContextKind, ContextValue};
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::flags::settings;
use crate::base::failure::Error;
use crate::trusted::host;

/// clap would take the `audit` of `--audit-dir audit` for the subcommand, but not that of `--audit-dir=audit`.
pub(super) fn with_values_attached(command: &Command, argv: Vec<OsString>) -> Vec<OsString> {
    let needs_value = |word: &OsString| {
        let flag = word.to_str().and_then(|word| word.strip_prefix("--"));
        let is_needed = |arg: &Arg| arg.get_num_args().is_none_or(|range| range.min_values() > 0);
        settings(command).any(|arg| flag.is_some() && arg.get_long() == flag && is_needed(arg))
    };
    let mut words = Vec::<OsString>::new();
    for word in argv {
        let is_like_subcommand = word == "help" || command.find_subcommand(&word).is_some();
        match words.last_mut().filter(|flag| is_like_subcommand && needs_value(flag)) {
            Some(flag) => flag.extend(["=".into(), word]),
            None => words.push(word),
        }
    }
    words
}

/// Of a flag given on both sides of a subcommand, clap keeps only one side. A lost `--policy` would go unseen.
pub(super) fn require_all_kept(command: &Command, given: &ArgMatches, argv: &[OsString]) -> Result<(), Error> {
    for arg in settings(command).filter(|arg| arg.is_global_set() && matches!(arg.get_action(), ArgAction::Append)) {
        let spellings: Vec<&str> = arg
            .get_long()
            .into_iter()
            .chain(arg.get_all_aliases().into_iter().flatten())
            .collect();
        let names_it = |word: &&OsString| {
            let flag = word
                .to_str()
                .and_then(|word| word.strip_prefix("--")?.split('=').next());
            flag.is_some_and(|flag| spellings.contains(&flag))
        };
        let written = argv.iter().take_while(|word| *word != "--").filter(names_it).count();
        if let Some(flag) = arg.get_long()
            && given.subcommand().is_some()
            && written
                > given
                    .get_raw_occurrences(arg.get_id().as_str())
                    .map_or(0, Iterator::count)
        {
            return Err(Error::new(format!(
                "--{flag} stands both before and after a subcommand. Put each at the end."
            )));
        }
    }
    Ok(())
}

/// `--allow-anonymous false` would turn the switch on, and name a root that is merely missing.
pub(super) fn require_no_stray_false(command: &Command, given: &ArgMatches, argv: &[OsString]) -> Result<(), Error> {
    let is_false = |word: &&OsStr| {
        BoolishValueParser::new()
            .parse_ref(command, None, word)
            .is_ok_and(|is_on| !is_on)
    };
    for word in missing_folders(given).filter(is_false) {
        for switch in settings(command)
            .filter(|arg| arg.is_require_equals_set())
            .filter_map(Arg::get_long)
        {
            let flag = format!("--{switch}");
            if argv
                .array_windows()
                .any(|[before, after]| *before == *flag && after == word)
            {
                let word = word.display();
                return Err(Error::new(format!(
                    "`{flag} {word}` would turn it on. Write {flag}={word}, with the =."
                )));
            }
        }
    }
    Ok(())
}

/// Any first word can be a folder, so clap finds no fault with a misspelt subcommand.
pub(super) fn misspelt_subcommand(command: &Command, given: &ArgMatches) -> Option<String> {
    let word = missing_folders(given).next()?;
    let names = command
        .get_subcommands()
        .map(|known| Command::new(known.get_name().to_owned()));
    let error = Command::new("")
        .subcommands(names)
        .try_get_matches_from([OsStr::new(""), word])
        .err()?;
    let ContextValue::Strings(alike) = error.get(ContextKind::SuggestedSubcommand)? else {
        return None;
    };
    // The closest comes last.
    Some(format!(
        "'{}' is no folder and no subcommand. Did you mean `fsgate {}`?",
        word.display(),
        alike.last()?
    ))
}

/// The words that were taken for `DIR...`, but name no folder.
fn missing_folders(given: &ArgMatches) -> impl Iterator<Item = &OsStr> {
    given
        .get_raw("dirs")
        .into_iter()
        .flatten()
        .filter(|word| !host::is_folder(word.as_ref()))
}
