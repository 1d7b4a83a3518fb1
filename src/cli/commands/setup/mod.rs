//! `fsgate setup`: shows the change to a client's config, makes it, and checks the host afterwards.

mod entry_args;

use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueHint};
use entry_args::EntryArgs;
use similar::TextDiff;

use super::{Answer, doctor};
use crate::admin::setup::{Client, ClientConfig, KnownEntry, Program};
use crate::base::failure::Error;
use crate::cli::args::CommandLine;
use crate::cli::args::values::path;
use crate::cli::diagnostics::masked;
use crate::cli::terminal::{ask, inline, say};
use crate::trusted::host;

#[derive(Args)]
pub(crate) struct SetupFlags {
    /// The client whose config is changed
    #[arg(ignore_case = true)]
    client: Client,
    /// The folders to serve [default for a new entry: the current folder]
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

    let args = EntryArgs::new(line, &flags.folders, old.as_ref(), config.wants_text_replies())?;
    let mut settings = args.settings()?;
    let served = match settings.gateway.roots.as_slice() {
        [] => "the folder that the client starts it in".into(),
        roots => Vec::from_iter(roots.iter().map(|root| root.to_string_lossy())).join(", "),
    };
    keep_checkable(&mut settings.gateway.roots)?;
    let program = Program::find(&settings.gateway.roots, &settings.gateway.state_folder()?)?;
    let file = inline(&config.path.display().to_string());
    let text = config.text_with(name, &program, &args.words)?;
    if text == config.text {
        say(&format!(
            "{file} has this entry already. To add a folder to it, name that after the client."
        ));
    } else {
        show_change(&file, &config.text, &text);
    }
    describe_entry(&served, old.as_ref(), &program);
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

/// The client fills in a variable, and chooses where a relative path starts. So only the other roots can be checked.
fn keep_checkable(roots: &mut Vec<PathBuf>) -> Result<(), Error> {
    let count = roots.len();
    roots.retain(|root| root.is_absolute() && !root.to_string_lossy().contains("${"));
    match roots.first() {
        Some(first) if roots.len() == count && !roots.iter().any(|root| host::is_folder(root)) => {
            Err(Error::new(format!(
                "the entry's folder {} is not there. Name one after the client.",
                first.display()
            )))
        }
        _ => Ok(()),
    }
}

fn describe_entry(served: &str, old: Option<&KnownEntry>, program: &Program) {
    say(&format!("\nThe entry serves {}.", inline(served)));
    if old.is_some_and(|old| old.server.tool_set == Some("reference")) {
        say(
            "The official server used the client's workspace in place of these folders, if it was offered one. fsgate \
             serves them whole, so narrow them if they are wide.",
        );
    }
    if old.is_some_and(|old| old.is_turned_off) {
        say("It is turned off in the client, and stays so.");
    }
    if let Some(running) = &program.copied_from {
        say(&format!(
            "{} lies in a cache or in a served folder, so the entry starts a copy. After an upgrade, run this again.",
            running.display()
        ));
    }
}
