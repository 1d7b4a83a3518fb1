//! Reads a config file, checks it against its schema, and spells its settings as the values of flags.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::Path;

use clap::{Arg, ValueHint};
use jsonc_parser::ParseOptions;
use serde_json::Value;

use super::sets::with_slashes;
use crate::base::failure::Error;
use crate::policy::is_builtin;
use crate::trusted::host;

pub(super) const SCHEMA: &str = include_str!("../../schemas/config.json");

pub(super) struct Config<'a> {
    pub path: &'a Path,
    settings: Value,
}

impl<'a> Config<'a> {
    /// With `only`, other keys are some other program's, and are passed over.
    pub(super) fn read(path: &'a Path, only: Option<&[&str]>) -> Result<Self, Error> {
        let bad = |problem: &dyn std::fmt::Display| {
            Error::new(format!("cannot use the config file {}: {problem}", path.display()))
        };
        let text = host::read_text(path).map_err(|error| bad(&error))?;
        let options = ParseOptions {
            allow_missing_commas: false,
            ..ParseOptions::default()
        };
        let parsed = jsonc_parser::parse_to_ast(&text, &Default::default(), &options).map_err(|error| bad(&error))?;
        let top = parsed
            .value
            .ok_or_else(|| bad(&"it is empty. Write {} for no settings"))?;
        let mut seen = HashSet::new();
        let mut keys = top
            .as_object()
            .into_iter()
            .flat_map(|object| &object.properties)
            .map(|key| key.name.as_str());
        let counts = |key: &str| only.is_none_or(|only| only.contains(&key));
        if let Some(key) = keys.find(|key| counts(key) && !seen.insert(*key)) {
            return Err(bad(&format!("'{key}' is set twice, and one would be lost. Keep one")));
        }
        let mut settings: Value = jsonc_parser::parse_to_serde_value(&text, &options).map_err(|error| bad(&error))?;
        settings
            .as_object_mut()
            .into_iter()
            .for_each(|settings| settings.retain(|key, _| counts(key)));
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
        if problems.is_empty() {
            Ok(Self { path, settings })
        } else {
            Err(bad(&problems.join("; ")))
        }
    }

    pub(super) fn values(&self, arg: &Arg) -> Option<Vec<OsString>> {
        let setting = self.settings.get(arg.get_id().as_str())?;
        let is_path = matches!(
            arg.get_value_hint(),
            ValueHint::AnyPath | ValueHint::DirPath | ValueHint::FilePath
        );
        let spell = |value: &Value| match value.as_str() {
            // Clients start servers in a folder of their own choosing, so paths start at the file.
            Some(path) if is_path && !is_builtin(path.as_ref()) => {
                let path = if arg.get_id() == "allowed_dirs" {
                    with_slashes(path.into())
                } else {
                    path.into()
                };
                self.path.with_file_name("").join(host::expand_home(&path)).into()
            }
            Some(text) => text.into(),
            None => value.to_string().into(),
        };
        Some(
            setting
                .as_array()
                .map_or(std::slice::from_ref(setting), Vec::as_slice)
                .iter()
                .map(spell)
                .collect(),
        )
    }
}
