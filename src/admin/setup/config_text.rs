//! Reads the servers in a client's config, and sets one of them without touching the rest of the text.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde::Deserialize;
use serde_json::{Map, Value};
use toml_edit::{DocumentMut, Item, Table};

const TOML_SERVERS: &str = "mcp_servers";
const BOM: &str = "\u{feff}";

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Json {
        /// The key that holds the servers.
        servers: &'static str,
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
    /// Each server's entry, by its name.
    pub(super) fn servers(self, text: &str) -> Result<Map<String, Value>, String> {
        let text = text.trim_start_matches(BOM);
        let (config, key) = match self {
            Self::Json { servers, .. } => (parse_json(text)?.to_serde_value(), servers),
            Self::Toml => (toml::from_str(text).map_err(|error| error.to_string())?, TOML_SERVERS),
        };
        let servers = match config {
            None => None,
            Some(Value::Object(mut config)) => config.remove(key),
            Some(_) => return Err("it is not a JSON object".into()),
        };
        match servers {
            None | Some(Value::Null) => Ok(Map::new()),
            Some(Value::Object(servers)) => Ok(servers),
            Some(_) => Err(format!("'{key}' does not hold servers by their names")),
        }
    }

    /// The entry's other keys, such as `env`, stay.
    pub(super) fn with_server(self, text: &str, name: &str, launch: &Launch) -> Result<String, String> {
        let body = text.trim_start_matches(BOM);
        let bom = text.strip_suffix(body).unwrap_or_default();
        let edited = match self {
            Self::Json { servers, names_type } => edit_json(body, [servers, name], names_type, launch)?,
            // The editor writes every line ending as LF.
            Self::Toml if body.contains("\r\n") => {
                edit_toml(&body.replace("\r\n", "\n"), name, launch)?.replace('\n', "\r\n")
            }
            Self::Toml => edit_toml(body, name, launch)?,
        };
        Ok(format!("{bom}{edited}"))
    }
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

fn edit_json(text: &str, path: [&str; 2], names_type: bool, launch: &Launch) -> Result<String, String> {
    let root = parse_json(text)?;
    let mut entry = root.object_value_or_set();
    for key in path {
        require_once(&entry, key)?;
        entry = entry.object_value_or_set(key);
    }
    let fields = [
        names_type.then(|| ("type", CstInputValue::from("stdio"))),
        Some(("command", launch.command.clone().into())),
        Some(("args", launch.args.clone().into())),
    ];
    for (key, value) in fields.into_iter().flatten() {
        require_once(&entry, key)?;
        match entry.get(key) {
            Some(field) if key == "args" && field.to_serde_value() == Some(launch.args.clone().into()) => {}
            Some(field) => field.set_value(value),
            None => drop(entry.append(key, value)),
        }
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

fn edit_toml(text: &str, name: &str, launch: &Launch) -> Result<String, String> {
    let mut document = text.parse::<DocumentMut>().map_err(|error| error.to_string())?;
    let servers = document.entry(TOML_SERVERS).or_insert_with(|| {
        let mut servers = Table::new();
        servers.set_implicit(true);
        Item::Table(servers)
    });
    let new_entry = if servers.is_inline_table() {
        toml_edit::value(toml_edit::InlineTable::new())
    } else {
        toml_edit::table()
    };
    let entry = servers
        .as_table_like_mut()
        .and_then(|servers| servers.entry(name).or_insert(new_entry).as_table_like_mut())
        .ok_or_else(|| format!("'{TOML_SERVERS}.{name}' is not a table"))?;
    let fields = [
        ("command", toml_edit::Value::from(&launch.command)),
        ("args", launch.args.iter().collect()),
    ];
    for (key, mut value) in fields {
        match entry.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                // This keeps a comment at the end of the line.
                *value.decor_mut() = old.decor().clone();
                *old = value;
            }
            None => drop(entry.insert(key, Item::Value(value))),
        }
    }
    Ok(document.to_string())
}
