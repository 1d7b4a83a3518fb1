//! `fsgate setup`: works out an entry's flags, shows the change to a client's config, and checks the host afterwards.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, FromArgMatches, ValueHint};
use similar::TextDiff;

use super::{Answer, doctor};
use crate::admin::doctor::why_no_commands;
use crate::admin::setup::{Client, ClientConfig, KnownEntry, Program};
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::args::{CommandLine, Flags};
use crate::cli::diagnostics::masked;
use crate::cli::settings::{self, Settings};
use crate::cli::terminal::{ask, inline, say};
use crate::trusted::host;

#[derive(Args)]
pub(crate) struct SetupFlags {
    /// The client whose config is changed
    #[arg(ignore_case = true)]
    client: Client,
    /// The folders to serve [default: the current folder]
    #[arg(value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    folders: Vec<PathBuf>,
    /// The name of the entry to add, or to add to
    #[arg(long, value_name = "NAME", default_value = "fsgate", value_parser = NonEmptyStringValueParser::new())]
    entry: String,
    /// Make this entry, of a server that fsgate replaces, start fsgate
    #[arg(long, value_name = "NAME", conflicts_with = "entry")]
    convert: Option<String>,
    /// The config to change, such as a project's [default: the user's]
    #[arg(long, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// Only show the change
    #[arg(long)]
    dry_run: bool,
    /// Do not ask to confirm
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn run(line: &CommandLine, flags: &SetupFlags) -> Result<Answer, Error> {
    let config = ClientConfig::read(flags.client, flags.file.as_deref())?;
    let name = flags.convert.as_ref().unwrap_or(&flags.entry);
    let old = config.entry(name)?;
    let others = Vec::from_iter(config.convertible().filter(|(other, _)| other != name));
    if flags.convert.is_some() && old.is_none() {
        let names = Vec::from_iter(others.iter().map(|(name, _)| *name)).join(", ");
        return Err(Error::new(format!(
            "{} has no entry '{name}'. --convert takes: {}.",
            config.path.display(),
            if names.is_empty() {
                "none of its entries"
            } else {
                &names
            }
        )));
    }

    let args = entry_args(line, flags, old, config.wants_text_replies())?;
    let settings = args.settings()?;
    let program = Program::find(&settings.gateway.roots, &settings.gateway.state_folder()?)?;
    let file = inline(&config.path.display().to_string());
    let text = config.text_with(name, &program, &args.words)?;
    if text == config.text {
        say(&format!("{file} has this entry already."));
    } else {
        show_change(&file, &config.text, &text);
    }
    if let Some(running) = &program.copied_from {
        say(&format!(
            "\n{} lies in a cache or in a served folder, so the entry starts a copy. After an upgrade, run this again.",
            running.display()
        ));
    }
    if flags.dry_run {
        return Ok(Answer::Yes);
    }
    if text == config.text {
        program.put_in_place()?;
    } else if flags.yes || ask("Make this change?") {
        config.save(name, &program, &args.words)?;
        say(&format!(
            "\nChanged {file}. Restart {} to use it.",
            flags.client.title()
        ));
    } else {
        return Err(Error::new(
            "that was not confirmed, so nothing was changed. --yes skips the question.",
        ));
    }

    say("\nfsgate doctor:");
    let answer = doctor::run_briefly(&settings);
    for (other, server) in others {
        say(&format!(
            "\nThe entry '{0}' starts {1}, which goes around fsgate. Remove it, or run this with --convert {0}.",
            inline(other),
            server.title
        ));
    }
    say(&format!(
        "\n{}'s own file and shell tools do not pass through fsgate: no policy, masks, log or undo.\n{}",
        flags.client.title(),
        flags.client.own_tools_advice()
    ));
    Ok(answer)
}

/// The lines around the change may hold other servers' tokens.
fn show_change(file: &str, old: &str, new: &str) {
    let [old, new] = [old, new].map(|text| masked(text).replace("\r\n", "\n").replace('\t', "    "));
    let diff = TextDiff::from_lines(&old, &new);
    let mut unified = diff.unified_diff();
    say(unified
        .missing_newline_hint(false)
        .header(file, file)
        .to_string()
        .trim_end());
}

/// An entry keeps the flags that it has, since any of them may be a restriction.
fn entry_args<'a>(
    line: &'a CommandLine,
    flags: &SetupFlags,
    old: Option<KnownEntry>,
    wants_text_replies: bool,
) -> Result<EntryArgs<'a>, Error> {
    let is_new = old.is_none();
    let converted_set = old.as_ref().and_then(|old| old.server.tool_set);
    let mut args = EntryArgs {
        line,
        words: old.map(|old| old.args).unwrap_or_default(),
    };
    for flag in line.portable_settings() {
        args.add(flag)?;
    }
    let mut sets = args.flags()?.tool_set_names();
    sets.extend(converted_set.filter(|_| sets.is_empty()).map(Into::into));
    for folder in &flags.folders {
        args.add_root(folder)?;
    }
    let given = args.flags()?;
    if given.roots().is_empty() && given.config.is_none() {
        match converted_set {
            // These two find their folders as they did before.
            Some("vs" | "markdown") => {}
            Some(_) => return Err(Error::new("that entry names no folder. Name one after the client.")),
            None if is_new => args.add_root(&settings::current_folder()?)?,
            None => {}
        }
    }

    let given = args.flags()?;
    if given.tools.is_empty() && given.config.is_none() {
        let implied = given.tool_set_names();
        if is_new && implied == ["fs"] && !given.read_only {
            let settings = args.settings()?;
            match why_no_commands(&settings.gateway, &settings.caller) {
                None => args.add(["--tools", "fs,exec"].map(Into::into).into())?,
                Some(cause) => say(&format!("The entry serves files but no commands: {cause}\n")),
            }
        } else if !sets.is_empty() && implied != sets {
            args.add(vec!["--tools".into(), sets.join(",").into()])?;
        }
    }
    if wants_text_replies && !args.words.iter().any(|word| word.starts_with("--replies")) {
        args.add(["--replies", "text"].map(Into::into).into())?;
    }
    Ok(args)
}

struct EntryArgs<'a> {
    line: &'a CommandLine,
    words: Vec<String>,
}

impl EntryArgs<'_> {
    fn add_root(&mut self, folder: &Path) -> Result<(), Error> {
        match host::real_path(folder) {
            Ok(real) if host::is_folder(&real) => self.add(vec!["--lock-root".into(), real.into()]),
            _ => Err(Error::new(format!(
                "{} is not a folder. Check the path.",
                folder.display()
            ))),
        }
    }

    /// Adds one flag with its value, unless that is there.
    fn add(&mut self, flag: Vec<OsString>) -> Result<(), Error> {
        let words: Result<Vec<_>, _> = flag.into_iter().map(OsString::into_string).collect();
        let words = words.map_err(|word| {
            Error::new(format!(
                "{} is not UTF-8, so no config can hold it. Rename it.",
                word.display()
            ))
        })?;
        if !self.words.windows(words.len().max(1)).any(|present| present == words) {
            self.words.extend(words);
        }
        Ok(())
    }

    fn parsed(&self) -> Result<CommandLine, Error> {
        self.line.of_server(&self.words).map_err(|problem| {
            Error::new(format!(
                "fsgate would not start with the flags `{}`: {problem}. Change the entry by hand, or add another with \
                 --entry NAME.",
                self.words.join(" ")
            ))
        })
    }

    /// Without what the environment and a config file add.
    fn flags(&self) -> Result<Flags, Error> {
        Flags::from_arg_matches(&self.parsed()?.matches).map_err(|error| Error::new(error.to_string()))
    }

    fn settings(&self) -> Result<Settings, Error> {
        let (flags, sources) = settings::merge(&self.parsed()?)?;
        Ok(Settings::resolve(&flags, &sources))
    }
}
