//! Fills in what the command line leaves unset from the environment, then from the config file.
//!
//! Both become further flags, so one parser checks every setting wherever it came from.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, CommandFactory, Parser};

use super::config::Config;
use super::flags::{Flags, settings};
use super::sets::VS_KEYS;
use super::slips;
use crate::base::failure::Error;
use crate::trusted::host;

const PREFIX: &str = "FSGATE_";

/// Where the settings came from.
#[derive(Default)]
pub(super) struct Origins {
    pub used: Vec<String>,
    /// To be given once the settings say how to log.
    pub warnings: Vec<String>,
}

/// Where the settings of the `vs` set came from.
#[derive(Default)]
pub(super) struct VsOrigin {
    /// As its `init` tool words it.
    pub source: &'static str,
    /// Each `config.json` that counts, or would if it were there. No agent may write one.
    pub files: Vec<PathBuf>,
    /// Each that would count at a start with fewer flags.
    pub idle_files: Vec<PathBuf>,
}

/// The command line, and the flags that have been added to it so far.
struct Layers {
    command: clap::Command,
    argv: Vec<OsString>,
    added: Vec<OsString>,
    /// The names of the settings that have a value.
    set: HashSet<String>,
    origins: Origins,
}

pub(super) fn resolve(argv: Vec<OsString>) -> Result<(Flags, Origins), Error> {
    let command = Flags::command();
    let argv = slips::with_values_attached(&command, argv);
    let given = command.clone().get_matches_from(&argv);
    slips::require_all_kept(&command, &given, &argv)?;
    slips::require_no_stray_false(&command, &given, &argv)?;
    let is_given = |name: &String| {
        given.value_source(name) == Some(ValueSource::CommandLine)
            && given.get_raw(name).is_some_and(|values| values.len() > 0)
    };
    let mut set: HashSet<String> = settings(&command)
        .map(|arg| arg.get_id().to_string())
        .filter(is_given)
        .collect();
    // The groups of the caller on stdio must not rub off on every new token.
    set.extend((given.subcommand_name() == Some("token")).then(|| "group".into()));
    let names = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let is_unknown = |name: &String| name.starts_with(PREFIX) && !settings(&command).any(|arg| variable(arg) == *name);
    let used = Vec::from_iter((argv.len() > 1).then(|| "flags".into()));
    let unknown = names
        .filter(is_unknown)
        .map(|name| format!("{name} is not a setting and has no effect"));
    let origins = Origins {
        used,
        warnings: unknown.chain(slips::misspelt_subcommand(&command, &given)).collect(),
    };
    let mut layers = Layers {
        command,
        argv,
        added: Vec::new(),
        set,
        origins,
    };

    layers.add(|arg| {
        let value = std::env::var_os(variable(arg)).filter(|value| !value.is_empty())?;
        Some((variable(arg), split_variable(arg, value)))
    })?;
    let is_vs_given = VS_KEYS.iter().any(|key| layers.set.contains(*key));
    let mut flags = layers.flags();
    if let Some(path) = &flags.shared.config {
        layers.add_config(&Config::read(path, None)?)?;
        flags = layers.flags();
    }
    if flags.shared.chooses_vs() {
        let candidates = host::vs_config_candidates();
        let files = layers.add_vs_config(&candidates)?;
        let idle_files = candidates.into_iter().filter(|file| !files.contains(file)).collect();
        flags = layers.flags();
        // Whoever lists no folders means none, not the current one.
        let is_listed = layers.set.contains("allowed_dirs") || given.value_source("allowed_dirs").is_some();
        if is_listed && flags.shared.builder().roots.is_empty() {
            return Err(Error::new(
                "allowed_dirs is empty. Name a folder there, or with --allowed-dirs DIR.",
            ));
        }
        let source = if flags.shared.sets.has_vs_flag() {
            "config_file"
        } else {
            "none"
        };
        flags.shared.vs_origin = VsOrigin {
            source: if is_vs_given { "command_line_args" } else { source },
            files,
            idle_files,
        };
    }
    flags.shared.is_agent_given = given.value_source("agent") == Some(ValueSource::CommandLine);
    Ok((flags, layers.origins))
}

fn variable(arg: &Arg) -> String {
    format!("{PREFIX}{}", arg.get_id().as_str().to_uppercase())
}

impl Layers {
    fn flags(&self) -> Flags {
        let (program, rest) = self.argv.split_at(self.argv.len().min(1));
        Flags::parse_from(program.iter().chain(&self.added).chain(rest))
    }

    /// `look_up` gives a setting's values, and the name of their source.
    fn add(&mut self, look_up: impl Fn(&Arg) -> Option<(String, Vec<OsString>)>) -> Result<(), Error> {
        for arg in settings(&self.command) {
            let name = arg.get_id().to_string();
            let Some((origin, values)) = look_up(arg).filter(|_| !self.set.contains(&name)) else {
                continue;
            };
            let prefix = arg.get_long().map(|long| format!("--{long}=")).unwrap_or_default();
            let spell = |value: OsString| match arg.get_long() {
                Some(_) => OsString::from_iter([prefix.clone().into(), value]),
                // A folder must not pass for a flag or a subcommand.
                None => Path::new(".").join(host::expand_home(value.as_ref())).into(),
            };
            let flags: Vec<OsString> = values.into_iter().map(spell).collect();
            if let Err(error) = self
                .command
                .clone()
                .try_get_matches_from([OsString::new()].iter().chain(&flags))
            {
                let problem = error.to_string();
                let problem = problem
                    .trim_start_matches("error: ")
                    .split("\n\n")
                    .next()
                    .unwrap_or_default();
                return Err(Error::new(format!("in {origin}: {problem}")));
            }
            self.set.insert(name);
            self.added.extend(flags);
            if !self.origins.used.contains(&origin) {
                self.origins.used.push(origin);
            }
        }
        Ok(())
    }

    fn add_config(&mut self, config: &Config) -> Result<(), Error> {
        let origin = config.path.display().to_string();
        self.origins.used.push(origin.clone());
        self.add(|arg| Some((origin.clone(), config.values(arg)?)))
    }

    /// Takes what `vs` still lacks from the first of `candidates` that exists. Returns those looked for.
    fn add_vs_config(&mut self, candidates: &[PathBuf]) -> Result<Vec<PathBuf>, Error> {
        let mut looked_for = Vec::new();
        if VS_KEYS.iter().all(|key| self.set.contains(*key)) {
            return Ok(looked_for);
        }
        let or_skip = |error| {
            Error::new(format!(
                "{error}. To do without it, give --allowed-dirs, --allowed-extensions and --allow-write true or false."
            ))
        };
        for file in candidates {
            looked_for.push(file.clone());
            if host::is_file(file) {
                self.add_config(&Config::read(file, Some(&VS_KEYS)).map_err(or_skip)?)?;
                break;
            }
        }
        Ok(looked_for)
    }
}

/// A repeatable flag's variable is a list: separated by commas, or a JSON array.
fn split_variable(arg: &Arg, value: OsString) -> Vec<OsString> {
    match value.to_str() {
        Some(text) if matches!(arg.get_action(), ArgAction::Append) => {
            let items = serde_json::from_str::<Vec<String>>(text);
            let items = items.unwrap_or_else(|_| text.split(',').map(|item| item.trim().into()).collect());
            items.into_iter().map(Into::into).collect()
        }
        _ => vec![value],
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use serde_json::Value;

    use super::*;
    use crate::cli::config::SCHEMA;

    #[test]
    fn the_config_schema_has_a_key_for_each_flag() {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap();
        let keys: BTreeSet<String> = schema["properties"].as_object().unwrap().keys().cloned().collect();
        let mut flags: BTreeSet<String> = settings(&Flags::command())
            .map(|arg| arg.get_id().to_string())
            .collect();
        flags.remove("config");
        flags.extend(["$schema".into(), "version".into()]);
        assert_eq!(keys, flags);
    }
}
