//! Filters the text of each kind of settings file. The result is written anew, so no comment and no unknown key is in it.

use std::sync::LazyLock;

use granit_parser::{Event, Parser};
use regex::Regex;
use serde_json::{Map, Value};

use super::keys::{self, Keys};
use super::sanitizer::Sanitizer;

/// `None` if the text is not well formed.
pub(super) type Filter = fn(&str, &mut Sanitizer) -> Option<String>;

/// Deeper than any of Yarn's settings.
const MAX_YAML_DEPTH: usize = 16;

/// Sections of `key = value` or `key: value`. A value goes on in the lines that are indented further.
pub(super) fn pip(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    let mut filtered = String::new();
    let mut latest: Option<(&str, usize)> = None;
    for line in text.lines() {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        match latest {
            _ if line.is_empty() || line.starts_with(['#', ';']) => {}
            Some((key, of_key)) if indent > of_key && keys::PIP.has(key) => {
                filtered += &format!("    {}\n", sanitizer.value(key, line));
            }
            Some((_, of_key)) if indent > of_key => {}
            _ if line.starts_with('[') => {
                filtered += &format!("{}]\n", line.split_once(']')?.0);
                latest = None;
            }
            _ => {
                let (key, value) = line.split_once(['=', ':'])?;
                let key = key.trim();
                if keys::PIP.has(key) {
                    filtered += &format!("{key} = {}\n", sanitizer.value(key, value.trim()));
                }
                latest = Some((key, indent));
            }
        }
    }
    Some(filtered)
}

pub(super) fn npm(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    Some(lines(text, "=", is_for_npm, sanitizer))
}

pub(super) fn yarn_1(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    Some(lines(&text.replace('\t', " "), " ", is_for_npm, sanitizer))
}

pub(super) fn go(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    Some(lines(text, "=", |key| keys::GO.has(key), sanitizer))
}

/// A tool and its versions on each line.
pub(super) fn tool_versions(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    Some(lines(text, " ", |tool| !tool.starts_with('#'), sanitizer))
}

fn is_for_npm(key: &str) -> bool {
    keys::NPM.has(key) || (key.starts_with('@') && key.ends_with(":registry"))
}

fn lines(text: &str, separator: &str, is_kept: fn(&str) -> bool, sanitizer: &mut Sanitizer) -> String {
    let mut filtered = String::new();
    for (written_key, value) in text.lines().filter_map(|line| line.trim().split_once(separator)) {
        let key = written_key.trim().trim_matches('"');
        if !is_kept(key) {
            continue;
        }
        let value = value.trim();
        let quote = ["\"", "'"].into_iter().find(|quote| value.starts_with(quote));
        let value = match quote {
            Some(quote) => value.split(quote).nth(1),
            None => value.split(" #").next().and_then(|value| value.split(" ;").next()),
        };
        let value = sanitizer.value(key, &with_leading_variable(value.unwrap_or_default()));
        let quote = quote.unwrap_or_default();
        filtered += &format!("{}{separator}{quote}{value}{quote}\n", written_key.trim());
    }
    filtered
}

/// Expands `${HOME}/ca.pem` and `${REGISTRY}`. A variable further on is more likely a token, and stays a name.
fn with_leading_variable(value: &str) -> String {
    let expanded = || {
        let (name, rest) = value.strip_prefix("${")?.split_once('}')?;
        let start = std::env::var(name).ok()?;
        (start.starts_with('/') || start.contains("://")).then(|| start + rest)
    };
    expanded().unwrap_or_else(|| value.into())
}

pub(super) fn uv(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    let mut table: toml::Table = text.parse().ok()?;
    sanitizer.table(&mut table, &|key| keys::UV.has(key));
    Some(table.to_string())
}

/// Only the versions of the tools. `[env]` is where secrets go, and a tool's options may hold a script.
pub(super) fn mise(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    let mut table: toml::Table = text.parse().ok()?;
    table.retain(|key, _| key == "tools");
    if let Some(toml::Value::Table(tools)) = table.get_mut("tools") {
        for options in tools.iter_mut().filter_map(|(_, tool)| tool.as_table_mut()) {
            options.retain(|key, _| key == "version");
        }
    }
    sanitizer.table(&mut table, &|key| !["postinstall", "install_env"].contains(&key));
    Some(table.to_string())
}

/// The result is JSON, which is YAML too. Yarn reads every scalar as a string.
pub(super) fn yarn(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    let events: Vec<Event> = Parser::new_from_str(text)
        .map(|event| Some(event.ok()?.0))
        .collect::<Option<_>>()?;
    let is_preamble = |event: &Event| matches!(event, Event::StreamStart { .. } | Event::DocumentStart { .. });
    let mut events = events.into_iter().skip_while(is_preamble);
    let Some(Value::Object(mut settings)) = yaml_node(&mut events, 0) else {
        return Some(String::new());
    };
    filter_yarn(&mut settings, None, sanitizer);
    Some(format!("{:#}\n", Value::Object(settings)))
}

/// `None` at the end of a collection.
fn yaml_node<'a>(events: &mut impl Iterator<Item = Event<'a>>, depth: usize) -> Option<Value> {
    let first = events.next().filter(|_| depth < MAX_YAML_DEPTH)?;
    let mut inner = || yaml_node(events, depth + 1);
    match first {
        Event::Scalar { value, .. } => Some(value.into_owned().into()),
        Event::Alias { .. } => Some(Value::Null),
        Event::SequenceStart { .. } => Some(std::iter::from_fn(inner).collect()),
        Event::MappingStart { .. } => {
            let entries = std::iter::from_fn(|| Some((inner()?.as_str()?.to_owned(), inner()?)));
            Some(Value::Object(entries.collect()))
        }
        _ => None,
    }
}

/// `parent` is the key that `settings` lie under.
fn filter_yarn(settings: &mut Map<String, Value>, parent: Option<&str>, sanitizer: &mut Sanitizer) {
    let has_any_names = parent.is_some_and(|parent| keys::YARN_BY_NAME.has(parent));
    settings.retain(|key, value| {
        if has_any_names {
            value.is_object()
        } else {
            keys::YARN.has(key)
        }
    });
    for (key, value) in settings {
        match value {
            Value::String(text) => *text = sanitizer.value(key, &with_leading_variable(text)),
            Value::Object(inner) => filter_yarn(inner, Some(key.as_str()).filter(|_| !has_any_names), sanitizer),
            _ => {}
        }
    }
}

pub(super) fn maven(text: &str, sanitizer: &mut Sanitizer) -> Option<String> {
    xml(text, keys::MAVEN, sanitizer)
}

/// Keeps an element if its name and those of all that hold it are `kept`. Attributes are dropped.
fn xml(text: &str, kept: Keys, sanitizer: &mut Sanitizer) -> Option<String> {
    static TOKEN: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?s)<!--.*?-->|<!\[CDATA\[(?<data>.*?)\]\]>|<[?!][^>]*>",
            r"|<(?<end>/)?(?<name>[^ \t\r\n/>]+)[^>]*?(?<empty>/)?>|(?<text>[^<]+)"
        ))
    });
    let mut filtered = String::new();
    let mut open = Vec::new();
    let mut content = String::new();
    for token in TOKEN.as_ref().ok()?.captures_iter(text) {
        let part = |name| token.name(name).map(|found| found.as_str());
        content.extend(part("text"));
        content.extend(part("data").map(|data| data.replace('&', "&amp;").replace('<', "&lt;")));
        let Some(name) = part("name").filter(|_| part("empty").is_none()) else {
            continue;
        };
        let is_end = part("end").is_some();
        if !is_end {
            open.push(name);
        }
        if open.iter().all(|name| kept.has(name)) {
            filtered += &match is_end {
                true => format!("{}</{name}>\n", sanitizer.value(name, content.trim())),
                false => format!("<{name}>"),
            };
        }
        if is_end && open.pop() != Some(name) {
            return None;
        }
        content.clear();
    }
    open.is_empty().then_some(filtered)
}
