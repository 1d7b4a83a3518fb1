//! Fills in what the command line leaves unset: from the environment, then from the config file.
//!
//! Both become further flags, so one parser checks every setting wherever it came from.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, FromArgMatches};

use super::config_file::ConfigFile;
use crate::base::failure::Error;
use crate::cli::args::{CommandLine, Flags, problem_in};
use crate::gateway::NOTIFY_SECRET_VARIABLE;
use crate::trusted::host;

const PREFIX: &str = "FSGATE_";
/// The settings that the `vs` set takes from a `config.json`.
const VS_KEYS: [&str; 3] = ["allowed_dirs", "allowed_extensions", "allow_write"];

/// Where the settings came from.
#[derive(Default)]
pub(crate) struct Sources {
    /// `flags`, and the names of the variables and files that were used.
    pub used: Vec<String>,
    /// These wait until the settings say how to log.
    pub warnings: Vec<String>,
    /// Each flag whose value came from a variable or a file, with the name of that.
    other_sources: Vec<(String, String)>,
    pub(super) is_agent_on_command_line: bool,
    /// The source of the `vs` set's settings, as its `init` tool reports it.
    pub(super) vs_source: &'static str,
    /// Each `config.json` that is read, or would be if it existed. No agent may read or write one.
    pub(super) vs_configs: Vec<PathBuf>,
    /// Each `config.json` that a start with fewer flags would read.
    pub(super) idle_vs_configs: Vec<PathBuf>,
}

impl Sources {
    /// The variable or the file that sets `flag`, such as `--policy`.
    pub(crate) fn other_source_of(&self, flag: &str) -> Option<&str> {
        let (_, source) = self.other_sources.iter().find(|(set, _)| set == flag)?;
        Some(source)
    }
}

struct Merger<'a> {
    line: &'a CommandLine,
    /// The flags that stand for the variables and keys found so far.
    added: Vec<OsString>,
    /// The ids of the settings that have a value.
    set: HashSet<&'a str>,
    sources: Sources,
}

pub(crate) fn merge(line: &CommandLine) -> Result<(Flags, Sources), Error> {
    let mut merger = Merger::new(line);
    merger.add(|arg| {
        let value = line.variables.get(&variable(arg)).filter(|value| !value.is_empty())?;
        Some((variable(arg), split_variable(arg, value.clone())))
    })?;
    let is_vs_given_directly = VS_KEYS.iter().any(|key| merger.set.contains(key));
    let mut flags = merger.flags();
    if let Some(path) = &flags.config {
        merger.add_config(&ConfigFile::read(path, None)?)?;
        flags = merger.flags();
    }
    if flags.chooses_vs() {
        merger.add_vs_config()?;
        flags = merger.flags();
        // An empty list means no folder. It must not fall back to the current one.
        let is_listed = merger.set.contains("allowed_dirs") || line.matches.contains_id("allowed_dirs");
        if is_listed && flags.roots().is_empty() {
            return Err(Error::new(
                "allowed_dirs is empty. Name a folder there, or with --allowed-dirs DIR.",
            ));
        }
        merger.sources.vs_source = if is_vs_given_directly {
            "command_line_args"
        } else if flags.tool_sets.has_vs_flag() {
            "config_file"
        } else {
            "none"
        };
    }
    Ok((flags, merger.sources))
}

impl<'a> Merger<'a> {
    fn new(line: &'a CommandLine) -> Self {
        let is_given = |id: &str| {
            line.matches.value_source(id) == Some(ValueSource::CommandLine)
                && line.matches.get_raw(id).is_some_and(|values| values.len() > 0)
        };
        let ids = line.settings().map(|arg| arg.get_id().as_str());
        let mut set: HashSet<&str> = ids.filter(|id| is_given(id)).collect();
        // A new token gets only the groups on the command line, never those configured for the caller on stdio.
        if line.matches.subcommand_name() == Some("token") {
            set.insert("group");
        }
        Self {
            line,
            added: Vec::new(),
            set,
            sources: Sources {
                used: Vec::from_iter((line.words.len() > 1).then(|| "flags".into())),
                warnings: unknown_variables(line).chain(line.misspelt_subcommand()).collect(),
                is_agent_on_command_line: is_given("agent"),
                ..Sources::default()
            },
        }
    }

    fn flags(&self) -> Flags {
        let (program, rest) = self.line.words.split_at(self.line.words.len().min(1));
        let words = program.iter().chain(&self.added).chain(rest);
        let with_added = (!self.added.is_empty()).then(|| self.line.command.clone().get_matches_from(words));
        Flags::from_arg_matches(with_added.as_ref().unwrap_or(&self.line.matches)).unwrap_or_else(|error| error.exit())
    }

    /// Adds each setting that is still unset. `look_up` returns the name of its source, and its values.
    fn add(&mut self, look_up: impl Fn(&Arg) -> Option<(String, Vec<OsString>)>) -> Result<(), Error> {
        for arg in self.line.settings() {
            if let Some((source, values)) = look_up(arg)
                && self.set.insert(arg.get_id().as_str())
            {
                let flags: Vec<OsString> = values.into_iter().map(|value| as_flag(arg, value)).collect();
                self.validate(&flags, &source)?;
                self.added.extend(flags);
                let named = arg.get_long().map(|long| (format!("--{long}"), source.clone()));
                self.sources.other_sources.extend(named);
                if !self.sources.used.contains(&source) {
                    self.sources.used.push(source);
                }
            }
        }
        Ok(())
    }

    /// Parses one setting by itself, so that an error can name its source.
    fn validate(&self, flags: &[OsString], source: &str) -> Result<(), Error> {
        let command = self.line.command.clone().no_binary_name(true);
        let parsed = command.try_get_matches_from(flags).map(drop);
        parsed.map_err(|error| Error::new(format!("in {source}: {}", problem_in(&error))))
    }

    fn add_config(&mut self, config: &ConfigFile) -> Result<(), Error> {
        let source = config.path.display().to_string();
        self.sources.used.push(source.clone());
        self.add(|arg| Some((source.clone(), config.values(arg)?)))
    }

    /// Takes what `vs` still lacks from the first `config.json` that exists.
    fn add_vs_config(&mut self) -> Result<(), Error> {
        let mut is_lacking = !VS_KEYS.iter().all(|key| self.set.contains(key));
        for file in host::vs_config_candidates() {
            if is_lacking {
                if host::is_file(&file) {
                    self.add_config(&read_vs_config(&file)?)?;
                    is_lacking = false;
                }
                self.sources.vs_configs.push(file);
            } else if !self.sources.vs_configs.contains(&file) {
                self.sources.idle_vs_configs.push(file);
            }
        }
        Ok(())
    }
}

fn read_vs_config(file: &Path) -> Result<ConfigFile<'_>, Error> {
    ConfigFile::read(file, Some(&VS_KEYS)).map_err(|error| {
        Error::new(format!(
            "{error}. To do without it, give --allowed-dirs, --allowed-extensions and --allow-write true or false."
        ))
    })
}

fn as_flag(arg: &Arg, value: OsString) -> OsString {
    match arg.get_long() {
        Some(long) => OsString::from_iter([format!("--{long}=").into(), value]),
        // The leading `./` keeps a folder from being taken for a flag or a subcommand.
        None => Path::new(".").join(host::expand_home(value.as_ref())).into(),
    }
}

fn variable(arg: &Arg) -> String {
    format!("{PREFIX}{}", arg.get_id().as_str().to_uppercase())
}

/// A warning for each `FSGATE_*` variable that is not a setting.
fn unknown_variables(line: &CommandLine) -> impl Iterator<Item = String> {
    line.variables
        .keys()
        .filter(|name| name.starts_with(PREFIX) && !line.settings().any(|arg| variable(arg) == **name))
        .filter(|name| *name != NOTIFY_SECRET_VARIABLE)
        .map(|name| format!("{name} is not a setting and has no effect"))
}

/// A repeatable flag's variable is a list: separated by commas, or a JSON array.
fn split_variable(arg: &Arg, value: OsString) -> Vec<OsString> {
    match value.to_str() {
        Some(text) if matches!(arg.get_action(), ArgAction::Append) => {
            match serde_json::from_str::<Vec<String>>(text) {
                Ok(items) => items.into_iter().map(Into::into).collect(),
                // The commas are between its hosts.
                Err(_) if arg.get_id() == "credential" => vec![value],
                Err(_) => text.split(',').map(|item| item.trim().into()).collect(),
            }
        }
        _ => vec![value],
    }
}
