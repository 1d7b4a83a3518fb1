//! Reads a config file, checks it against its schema, and spells its settings as the values of flags.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ValueHint};
use jsonc_parser::ParseOptions;
use serde::Deserialize;
use serde_json::Value;

use crate::base::failure::Error;
use crate::cli::args::values::with_slashes;
use crate::policy::is_builtin;
use crate::trusted::host;

const SCHEMA: &str = include_str!("../../../schemas/config.json");

pub(super) struct ConfigFile<'a> {
    pub path: &'a Path,
    settings: Value,
}

#[derive(Deserialize)]
struct CredentialSetting {
    name: String,
    hosts: Vec<String>,
    file: Option<PathBuf>,
}

impl<'a> ConfigFile<'a> {
    /// With `only`, the other keys belong to some other program, and are ignored.
    pub(super) fn read(path: &'a Path, only: Option<&[&str]>) -> Result<Self, Error> {
        match read_settings(path, |key| only.is_none_or(|only| only.contains(&key))) {
            Ok(settings) => Ok(Self { path, settings }),
            Err(problem) => Err(Error::new(format!(
                "cannot use the config file {}: {problem}",
                path.display()
            ))),
        }
    }

    pub(super) fn values(&self, arg: &Arg) -> Option<Vec<OsString>> {
        Some(match self.settings.get(arg.get_id().as_str())? {
            Value::Array(items) => items.iter().map(|item| self.flag_value(arg, item)).collect(),
            single => vec![self.flag_value(arg, single)],
        })
    }

    fn flag_value(&self, arg: &Arg, value: &Value) -> OsString {
        let is_path = matches!(
            arg.get_value_hint(),
            ValueHint::AnyPath | ValueHint::DirPath | ValueHint::FilePath
        );
        // Only a credential can be an object.
        if let Ok(CredentialSetting { name, hosts, file }) = CredentialSetting::deserialize(value) {
            let file = file.map(|file| format!("@{}", self.beside(&file).display()));
            return format!("{name}={}{}", hosts.join(","), file.unwrap_or_default()).into();
        }
        match value.as_str() {
            Some(path) if is_path && !is_builtin(path.as_ref()) => {
                let path = if arg.get_id() == "allowed_dirs" {
                    with_slashes(path.into())
                } else {
                    path.into()
                };
                self.beside(&path).into()
            }
            Some(text) => text.into(),
            None => value.to_string().into(),
        }
    }

    /// Clients start servers in a folder of their own choosing, so a relative path starts at this file.
    fn beside(&self, path: &Path) -> PathBuf {
        self.path.with_file_name("").join(host::expand_home(path))
    }
}

fn read_settings(path: &Path, is_ours: impl Fn(&str) -> bool) -> Result<Value, Box<dyn std::error::Error>> {
    let text = host::read_text(path)?;
    let options = ParseOptions {
        allow_missing_commas: false,
        ..ParseOptions::default()
    };
    let top = jsonc_parser::parse_to_ast(&text, &Default::default(), &options)?
        .value
        .ok_or("it is empty. Write {} for no settings")?;
    let mut seen = HashSet::new();
    if let Some(object) = top.as_object() {
        for key in object.properties.iter().map(|property| property.name.as_str()) {
            if is_ours(key) && !seen.insert(key) {
                return Err(format!("'{key}' is set twice, and one would be lost. Keep one").into());
            }
        }
    }
    let mut settings: Value = jsonc_parser::parse_to_serde_value(&text, &options)?;
    if let Some(settings) = settings.as_object_mut() {
        settings.retain(|key, _| is_ours(key));
    }
    let validator = jsonschema::draft202012::new(&serde_json::from_str(SCHEMA)?)?;
    let problems: Vec<String> = validator.iter_errors(&settings).map(explain).collect();
    if problems.is_empty() {
        Ok(settings)
    } else {
        Err(problems.join("; ").into())
    }
}

fn explain(error: jsonschema::ValidationError) -> String {
    match error.instance_path().to_string().trim_start_matches('/') {
        "" => format!(
            "{error}. It must be a JSON object whose keys are the flags' names with underscores, such as lock_root"
        ),
        // Someone may have written a secret there.
        key if key.starts_with("credential") || key == "notify_url" => format!("'{key}': {}", error.masked()),
        key => format!("'{key}': {error}"),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::{Args, Command};

    use super::*;
    use crate::cli::args::{CommandLine, Flags};

    #[test]
    fn the_config_schema_has_a_key_for_each_flag() {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap();
        let keys: BTreeSet<&str> = schema["properties"]
            .as_object()
            .unwrap()
            .keys()
            .map(String::as_str)
            .collect();
        let line = CommandLine::parse(|| Flags::augment_args(Command::new("fsgate")), std::iter::empty()).unwrap();
        let flags = line
            .settings()
            .map(|arg| arg.get_id().as_str())
            .filter(|id| *id != "config");
        assert_eq!(keys, flags.chain(["$schema", "version"]).collect());
    }
}
