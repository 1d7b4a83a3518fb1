//! Fills in what the command line leaves unset from the environment, then from the config file.
//!
//! Both become further flags, so one parser checks every setting wherever it came from.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, CommandFactory, Parser, ValueHint};
use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::flags::Flags;
use crate::failure::Error;
use crate::host;
use crate::policy::is_builtin;

const SCHEMA: &str = include_str!("../../schemas/config.json");
const PREFIX: &str = "FSGATE_";

/// Where the settings came from.
#[derive(Default)]
pub(super) struct Origins {
    pub used: Vec<String>,
    pub unknown_variables: Vec<String>,
}

pub(super) fn resolve(mut argv: Vec<OsString>) -> Result<(Flags, Origins), Error> {
    let command = Flags::command();
    let given = command.clone().get_matches_from(&argv);
    let variable = |arg: &Arg| format!("{PREFIX}{}", arg.get_id().as_str().to_uppercase());
    let mut origins = Origins::default();
    origins.used.extend((argv.len() > 1).then(|| "flags".into()));
    let set = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    origins.unknown_variables = set
        .filter(|name| name.starts_with(PREFIX) && !command.get_arguments().any(|arg| variable(arg) == *name))
        .collect();

    let from_environment = |arg: &Arg| std::env::var_os(variable(arg)).filter(|value| !value.is_empty());
    let named_config = given.get_one::<PathBuf>("config").cloned();
    let config_arg = command.get_arguments().find(|arg| arg.get_id() == "config");
    let config_path = named_config.or_else(|| Some(host::expand_home(from_environment(config_arg?)?.as_ref())));
    let config = config_path.as_deref().map(Config::read).transpose()?;

    origins.used.extend(config.iter().map(|config| config.path.display().to_string()));

    let mut added = Vec::new();
    for arg in command
        .get_arguments()
        .filter(|arg| given.value_source(arg.get_id().as_str()) != Some(ValueSource::CommandLine))
    {
        // The groups of the caller on stdio must not rub off on every new token.
        if arg.get_id() == "group" && given.subcommand_name() == Some("token") {
            continue;
        }
        let (origin, values) = match (from_environment(arg), &config) {
            (Some(value), _) => (variable(arg), split_variable(arg, value)),
            (None, Some(config)) => (config.path.display().to_string(), config.values(arg)),
            (None, None) => continue,
        };
        let long = arg.get_long().unwrap_or_default();
        let flags: Vec<OsString> =
            values.into_iter().map(|value| OsString::from_iter([format!("--{long}=").into(), value])).collect();
        if flags.is_empty() {
            continue;
        }
        if let Err(error) = command.clone().try_get_matches_from([OsString::new()].iter().chain(&flags)) {
            let problem = error.to_string();
            let problem = problem.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            return Err(Error::new(format!("in {origin}: {problem}")));
        }
        added.extend(flags);
        if !origins.used.contains(&origin) {
            origins.used.push(origin);
        }
    }
    let after_program = argv.len().min(1);
    argv.splice(after_program..after_program, added);
    Ok((Flags::parse_from(argv), origins))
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

struct Config<'a> {
    path: &'a Path,
    settings: Value,
}

impl<'a> Config<'a> {
    fn read(path: &'a Path) -> Result<Self, Error> {
        let bad = |problem: &dyn std::fmt::Display| {
            Error::new(format!("cannot use the config file {}: {problem}", path.display()))
        };
        let text = host::read_text(path).map_err(|error| bad(&error))?;
        let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
        let parsed = jsonc_parser::parse_to_ast(&text, &Default::default(), &options).map_err(|error| bad(&error))?;
        let top = parsed.value.ok_or_else(|| bad(&"it is empty. Write {} for no settings"))?;
        let mut seen = HashSet::new();
        let mut keys = top.as_object().into_iter().flat_map(|object| &object.properties).map(|key| key.name.as_str());
        if let Some(key) = keys.find(|key| !seen.insert(*key)) {
            return Err(bad(&format!("'{key}' is set twice, and one would be lost. Keep one")));
        }
        let settings: Value = jsonc_parser::parse_to_serde_value(&text, &options).map_err(|error| bad(&error))?;
        let schema: Value = serde_json::from_str(SCHEMA).map_err(|error| bad(&error))?;
        let validator = jsonschema::draft202012::new(&schema).map_err(|error| bad(&error))?;
        let explain = |error: jsonschema::ValidationError| match error
            .instance_path()
            .to_string()
            .trim_start_matches('/')
        {
            "" => format!(
                "{error}. It must be a JSON object whose keys are the flags' names with underscores, such as lock_root"
            ),
            key => format!("'{key}': {error}"),
        };
        let problems: Vec<String> = validator.iter_errors(&settings).map(explain).collect();
        if problems.is_empty() { Ok(Self { path, settings }) } else { Err(bad(&problems.join("; "))) }
    }

    fn values(&self, arg: &Arg) -> Vec<OsString> {
        let Some(setting) = self.settings.get(arg.get_id().as_str()) else { return Vec::new() };
        let is_path = matches!(arg.get_value_hint(), ValueHint::AnyPath | ValueHint::DirPath | ValueHint::FilePath);
        let spell = |value: &Value| match value.as_str() {
            // Clients start servers in a folder of their own choosing, so paths start at the file.
            Some(path) if is_path && !is_builtin(path.as_ref()) => {
                self.path.with_file_name("").join(host::expand_home(path.as_ref())).into()
            }
            Some(text) => text.into(),
            None => value.to_string().into(),
        };
        setting.as_array().map_or(std::slice::from_ref(setting), Vec::as_slice).iter().map(spell).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_config_schema_has_a_key_for_each_flag() {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap();
        let keys: BTreeSet<String> = schema["properties"].as_object().unwrap().keys().cloned().collect();
        let mut flags: BTreeSet<String> =
            Flags::command().get_arguments().map(|arg| arg.get_id().to_string()).collect();
        flags.remove("config");
        flags.extend(["$schema".into(), "version".into()]);
        assert_eq!(keys, flags);
    }
}
