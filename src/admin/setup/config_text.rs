//! Reads the servers in a client's config, and sets one of them without touching the rest of the text.

use std::ops::Range;

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde::Deserialize;
use serde_json::{Map, Value};
use similar::{Algorithm, capture_diff_slices};
use toml_edit::{DocumentMut, Item, Table};

const BOM: &str = "\u{feff}";

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Json {
        /// Whether an entry has `"type": "stdio"`.
        names_type: bool,
    },
    Toml,
}

/// How a client starts a server. One that it reaches by a URL has no command.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default)]
pub(super) struct Launch {
    pub command: String,
    pub args: Vec<String>,
}

impl Syntax {
    pub(super) fn parse(self, text: &str) -> Result<Map<String, Value>, String> {
        let text = text.trim_start_matches(BOM);
        let config = match self {
            Self::Json { .. } => parse_json(text)?.to_serde_value(),
            Self::Toml => toml::from_str(text).map_err(|error| error.to_string())?,
        };
        match config {
            None => Ok(Map::new()),
            Some(Value::Object(config)) => Ok(config),
            Some(_) => Err("it is not a JSON object".into()),
        }
    }

    /// `keys` lead to the entry. Its other keys, such as `env`, stay.
    pub(super) fn with_server(self, text: &str, keys: &[String], launch: &Launch) -> Result<String, String> {
        let body = text.trim_start_matches(BOM);
        let bom = text.strip_suffix(body).unwrap_or_default();
        let edited = match self {
            Self::Json { names_type } => edit_json(body, keys, names_type, launch)?,
            // The editor writes every line ending as LF.
            Self::Toml if body.contains("\r\n") => {
                edit_toml(&body.replace("\r\n", "\n"), keys, launch)?.replace('\n', "\r\n")
            }
            Self::Toml => edit_toml(body, keys, launch)?,
        };
        Ok(format!("{bom}{edited}"))
    }
}

/// The old words to remove and the new ones to put there, from the last to the first. Changing a list in place keeps the
/// comments in it.
fn list_edits<'n>(old: &[String], new: &'n [String]) -> Vec<(Range<usize>, &'n [String])> {
    let changes = capture_diff_slices(Algorithm::Lcs, old, new).into_iter().rev();
    let changes = changes.filter(|change| change.tag() != similar::DiffTag::Equal);
    changes
        .filter_map(|change| Some((change.old_range(), new.get(change.new_range())?)))
        .collect()
}

/// Editors allow comments and final commas. The parser's other liberties would accept a file that no client reads.
fn parse_json(text: &str) -> Result<CstRootNode, String> {
    let options = ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).map_err(|error| error.to_string())
}

fn edit_json(text: &str, keys: &[String], names_type: bool, launch: &Launch) -> Result<String, String> {
    let root = parse_json(text)?;
    let mut entry = root.object_value_or_set();
    for key in keys {
        require_once(&entry, key)?;
        entry = entry.object_value_or_set(key);
    }
    ["type", "command", "args"]
        .iter()
        .try_for_each(|key| require_once(&entry, key))?;
    let set = |key, value: CstInputValue| match entry.get(key) {
        Some(field) => field.set_value(value),
        None => drop(entry.append(key, value)),
    };
    if names_type {
        set("type", "stdio".into());
    }
    set("command", launch.command.clone().into());
    let Some(args) = entry.array_value("args") else {
        set("args", launch.args.clone().into());
        return Ok(root.to_string());
    };
    let elements = args.elements();
    let text_of = |word: &CstNode| word.as_string_lit()?.decoded_value().ok();
    let old = Vec::from_iter(elements.iter().map(|word| text_of(word).unwrap_or_default()));
    for (gone, added) in list_edits(&old, &launch.args) {
        for word in added.iter().rev() {
            args.insert(gone.end, word.clone().into());
        }
        elements
            .get(gone)
            .into_iter()
            .flatten()
            .cloned()
            .for_each(CstNode::remove);
    }
    Ok(root.to_string())
}

/// The editor would change the first, and a client reads the last.
fn require_once(object: &CstObject, key: &str) -> Result<(), String> {
    let names = object.properties().into_iter().filter_map(|field| field.decoded_name());
    match names.filter(|name| name == key).count() {
        0 | 1 => Ok(()),
        _ => Err(format!("it has the key '{key}' twice")),
    }
}

fn edit_toml(text: &str, keys: &[String], launch: &Launch) -> Result<String, String> {
    let mut document = text.parse::<DocumentMut>().map_err(|error| error.to_string())?;
    let mut entry = document.as_item_mut();
    for key in keys {
        let mut missing = Table::new();
        missing.set_implicit(true);
        let missing = if entry.is_inline_table() {
            toml_edit::value(missing.into_inline_table())
        } else {
            Item::Table(missing)
        };
        let outer = entry.as_table_like_mut().ok_or("its servers are not tables")?;
        entry = outer.entry(key).or_insert(missing);
    }
    let entry = entry.as_table_like_mut().ok_or("its servers are not tables")?;
    let command = entry.entry("command").or_insert(toml_edit::value("")).as_value_mut();
    let command = command.ok_or("'command' is not a string")?;
    // This keeps a comment at the end of the line.
    let decor = command.decor().clone();
    *command = (&launch.command).into();
    *command.decor_mut() = decor;

    let args = entry.entry("args").or_insert(toml_edit::value(toml_edit::Array::new()));
    let args = args.as_array_mut().ok_or("'args' is not a list")?;
    let old = Vec::from_iter(args.iter().map(|word| word.as_str().unwrap_or_default().to_owned()));
    for (gone, added) in list_edits(&old, &launch.args) {
        for word in added.iter().rev() {
            args.insert(gone.end, word);
        }
        gone.rev().for_each(|at| drop(args.remove(at)));
    }
    Ok(document.to_string())
}
