//! The tools that this gateway serves. It validates a call's arguments against the tool's schema, passes them to the
//! tool, and says what the log may keep of them.

use std::borrow::Cow;
use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::{Map, Value};

use super::validation;
use crate::audit::summarise;
use crate::base::failure::{Error, Outcome};
use crate::base::limits::Replies;
use crate::tools::{Arguments, Executors, MarkdownSettings, RESOURCES, ResourceMethod, Tool, ToolSet};
use crate::workspace::Access;

pub(super) struct Catalog(Vec<Listing>);

/// What a request asks to run.
#[derive(Clone, Copy)]
pub(crate) enum Target<'a> {
    Tool(&'a str),
    Resources(ResourceMethod),
}

impl<'a> From<&'a str> for Target<'a> {
    fn from(name: &'a str) -> Self {
        Self::Tool(name)
    }
}

impl Target<'_> {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Tool(name) => name,
            Self::Resources(method) => method.name(),
        }
    }
}

pub(super) struct Listing {
    /// Present if this entry serves a method of MCP resources, under the name of the matching tool.
    pub method: Option<ResourceMethod>,
    pub set: &'static ToolSet,
    pub tool: &'static Tool,
    pub definition: rmcp::model::Tool,
    properties: Map<String, Value>,
    content_arguments: Vec<String>,
    /// Compiled on first use, to keep start-up short.
    validator: OnceLock<Option<Validator>>,
}

impl Catalog {
    pub(super) fn new(sets: &[&'static ToolSet], notes: &MarkdownSettings, replies: Replies) -> Result<Self, Error> {
        let is_for_notes = |set: &ToolSet| set.name == RESOURCES.name;
        let broken = |error| Error::new(format!("a built-in tool definition is broken: {error}"));
        let list = |set, tool: &'static Tool, method| {
            let named = is_for_notes(set).then(|| tool.definition.replace("{name}", &notes.name_in_tools()));
            let mut definition: rmcp::model::Tool =
                serde_json::from_str(named.as_deref().unwrap_or(tool.definition)).map_err(broken)?;
            // A client refuses a result without structured content if the tool has a schema for it.
            definition.output_schema.take_if(|_| replies == Replies::Text);
            let properties = definition
                .input_schema
                .get("properties")
                .and_then(Value::as_object)
                .cloned()
                .unwrap_or_default();
            Ok(Listing {
                method,
                set,
                tool,
                definition,
                properties,
                content_arguments: tool.summary().map_err(broken)?.content_arguments,
                validator: OnceLock::new(),
            })
        };
        let tools = sets
            .iter()
            .flat_map(|&set| set.tools.iter().map(move |tool| list(set, tool, None)));
        let methods = ResourceMethod::ALL
            .into_iter()
            .filter(|_| sets.iter().any(|set| is_for_notes(set)));
        let resources = RESOURCES
            .tools
            .iter()
            .zip(methods)
            .map(|(tool, method)| list(&RESOURCES, tool, Some(method)));
        tools.chain(resources).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &Listing> {
        self.0.iter().filter(|listing| listing.method.is_none())
    }

    pub(super) fn get(&self, target: Target) -> Option<&Listing> {
        match target {
            Target::Tool(name) => self.tools().find(|listing| listing.definition.name == name),
            Target::Resources(method) => self.0.iter().find(|listing| listing.method == Some(method)),
        }
    }
}

impl Listing {
    /// The first tool of such a set starts commands, and the others attend to them.
    pub(super) fn runs_command(&self) -> bool {
        self.set.runs_commands
            && self
                .set
                .tools
                .first()
                .is_some_and(|first| std::ptr::eq(first, self.tool))
    }

    /// Runs the tool on `arguments`, which have passed [`Self::validate`].
    pub(super) fn run(&self, access: &Access, arguments: &Value, executors: &Executors) -> Outcome<Value> {
        (self.tool.run)(access, &Arguments::new(arguments, &self.properties), executors)
    }

    /// The arguments that every later step sees: validation, approval, the tool and the log.
    pub(super) fn as_meant<'a>(&self, arguments: &'a Value) -> Cow<'a, Value> {
        validation::as_meant(arguments, &self.definition.input_schema).map_or(Cow::Borrowed(arguments), Cow::Owned)
    }

    pub(super) fn validate(&self, arguments: &Value) -> Outcome<()> {
        let compile = || jsonschema::draft202012::new(&self.definition.schema_as_json_value()).ok();
        let validator = self
            .validator
            .get_or_init(compile)
            .as_ref()
            .ok_or_else(Arguments::broken_schema)?;
        validation::validate(arguments, &self.definition.input_schema, validator)
    }

    /// The arguments with contents replaced by size and digest. An argument that the schema does not know
    /// may be contents under a misspelt name, so it is replaced too.
    pub(super) fn for_the_log(&self, arguments: &Value) -> Value {
        let is_short = |value: &Value| match value {
            Value::String(text) => text.len() <= 4096,
            Value::Array(_) | Value::Object(_) => value.to_string().len() <= 4096,
            _ => true,
        };
        let entry = |(name, value): (&String, &Value)| {
            let is_plain =
                self.properties.contains_key(name) && !self.content_arguments.contains(name) && is_short(value);
            (
                format!("{name:.64}"),
                if is_plain { value.clone() } else { summarise(value) },
            )
        };
        arguments
            .as_object()
            .into_iter()
            .flatten()
            .take(32)
            .map(entry)
            .collect()
    }
}
