//! The tools on offer, each with the schema that its arguments must pass.

use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{ValidationError, Validator};
use serde_json::{Map, Value};

use crate::audit::summarise;
use crate::failure::{Code, Error, Outcome};
use crate::tools::{Tool, ToolSet};

pub(super) struct Catalog(Vec<Listing>);

pub(super) struct Listing {
    pub set: &'static ToolSet,
    pub tool: &'static Tool,
    pub definition: rmcp::model::Tool,
    pub properties: Map<String, Value>,
    /// Compiled on first use, to keep start-up short.
    validator: OnceLock<Option<Validator>>,
}

impl Catalog {
    pub(super) fn new(sets: &[&'static ToolSet]) -> Result<Self, Error> {
        let list = |set, tool: &'static Tool| {
            let definition: rmcp::model::Tool = serde_json::from_str(tool.definition)
                .map_err(|error| Error::new(format!("a built-in tool definition is broken: {error}")))?;
            let properties =
                definition.input_schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
            Ok(Listing { set, tool, definition, properties, validator: OnceLock::new() })
        };
        sets.iter()
            .flat_map(|&set| set.tools.iter().map(move |tool| list(set, tool)))
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Listing> {
        self.0.iter()
    }

    pub(super) fn get(&self, name: &str) -> Option<&Listing> {
        self.iter().find(|listing| listing.definition.name == name)
    }
}

impl Listing {
    pub(super) fn validate(&self, arguments: &Value) -> Outcome<()> {
        let compile = || jsonschema::draft202012::new(&self.definition.schema_as_json_value()).ok();
        let Some(validator) = self.validator.get_or_init(compile) else {
            return Err(Code::Internal.because("bad_schema", "This tool's schema is broken. Please report it."));
        };
        if validator.is_valid(arguments) {
            return Ok(());
        }
        let problems: Vec<String> =
            validator.iter_errors(arguments).take(8).map(|error| self.explain(&error)).collect();
        Err(Code::Validation.because("invalid_arguments", problems.join(" ")))
    }

    fn explain(&self, error: &ValidationError) -> String {
        match error.kind() {
            ValidationErrorKind::Required { property } => {
                let name = property.as_str().unwrap_or_default();
                let kind = self.properties.get(name).and_then(|schema| schema["type"].as_str()).unwrap_or("value");
                format!("Argument '{name}' ({kind}) is required.")
            }
            ValidationErrorKind::AdditionalProperties { unexpected } => {
                let unknown: Vec<_> = unexpected.iter().take(8).map(|name| format!("'{name:.64}'")).collect();
                let known: Vec<_> = self.properties.keys().map(String::as_str).collect();
                format!("Unknown argument {}; this tool takes {}.", unknown.join(", "), known.join(", "))
            }
            _ => {
                let path = error.instance_path().to_string();
                format!("Argument '{}': {}.", path.trim_start_matches('/'), error.masked_with("the value"))
            }
        }
    }

    /// The arguments with contents replaced by size and digest. What the schema does not know may
    /// be contents under a misspelt name, so it is treated the same.
    pub(super) fn for_the_log(&self, arguments: &Value) -> Value {
        let is_short = |value: &Value| match value {
            Value::String(text) => text.len() <= 4096,
            Value::Array(_) | Value::Object(_) => value.to_string().len() <= 4096,
            _ => true,
        };
        let entry = |(name, value): (&String, &Value)| {
            let is_plain =
                self.properties.contains_key(name) && !self.tool.contents.contains(&name.as_str()) && is_short(value);
            (format!("{name:.64}"), if is_plain { value.clone() } else { summarise(value) })
        };
        arguments.as_object().into_iter().flatten().take(32).map(entry).collect()
    }
}
