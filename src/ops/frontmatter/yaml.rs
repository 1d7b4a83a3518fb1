//! YAML 1.2 as JSON, built from the parser's events so that aliases and depth can be bounded.

use std::borrow::Cow;
use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::Value;

use super::{Broken, DEEPEST, Fields, Frontmatter, float, integer};

/// What a value weighs besides its text.
const VALUE_WEIGHT: usize = 8;

struct Loader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    /// The weight that anchors and aliases may still copy.
    allowance: usize,
    /// Of the latest event.
    line: usize,
    last_line: usize,
}

pub(super) fn parse(text: &str, most_bytes: usize) -> Frontmatter {
    // The parser takes a NUL for the end of its input.
    if let Some(offset) = text.find('\0') {
        return Err(Broken::at(
            super::line_at(text.as_bytes(), offset),
            "YAML cannot hold a NUL; remove it",
        ));
    }
    let mut loader = Loader {
        events: Parser::new_from_str(text),
        anchors: HashMap::new(),
        allowance: text.len().saturating_mul(16).min(most_bytes).max(64 << 10),
        line: 1,
        last_line: super::line_at(text.as_bytes(), text.trim_end().len()),
    };
    let mut fields = None;
    let mut documents = 0;
    loop {
        match loader.next()? {
            Event::StreamEnd => return Ok(fields),
            Event::DocumentStart(_) if documents > 0 => {
                return Err(loader.broken("a second YAML document starts here; put the closing --- on its own line"));
            }
            Event::DocumentStart(_) => documents += 1,
            Event::StreamStart | Event::DocumentEnd => {}
            event => match (loader.line, loader.value(event, 0)?) {
                (_, Value::Object(found)) => fields = Some(found),
                (_, Value::Null) => {}
                (line, _) => return Err(Broken::at(line, "expected lines of the form 'key: value'")),
            },
        }
    }
}

impl<'a> Loader<'a> {
    fn broken(&self, problem: impl Into<String>) -> Broken {
        Broken::at(self.line, problem)
    }

    fn next(&mut self) -> Result<Event<'a>, Broken> {
        match self.events.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line().min(self.last_line);
                Ok(event)
            }
            Some(Err(error)) => Err(Broken::at(
                error.marker().line().min(self.last_line),
                format!("invalid YAML: {}", error.info()),
            )),
            None => Ok(Event::StreamEnd),
        }
    }

    /// The value that `event` begins, inside `depth` lists and mappings.
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, Broken> {
        let (value, anchor) = match event {
            Event::Scalar(text, style, anchor, tag) => (scalar(text, style, tag.as_deref()), anchor),
            Event::Alias(anchor) => {
                let value = self.anchors.get(&anchor).cloned();
                let value = value.ok_or_else(|| self.broken("an alias refers to a value that holds it; remove it"))?;
                self.pay_for(&value, depth)?;
                return Ok(value);
            }
            _ if depth == DEEPEST => return Err(Broken::too_deep(self.line)),
            Event::SequenceStart(anchor, _) => (self.sequence(depth + 1)?.into(), anchor),
            Event::MappingStart(anchor, _) => (self.mapping(depth + 1)?.into(), anchor),
            _ => return Err(self.broken("invalid YAML: expected a value")),
        };
        if anchor > 0 {
            self.pay_for(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    /// Takes a copy of `value` out of the allowance.
    fn pay_for(&mut self, value: &Value, depth: usize) -> Result<(), Broken> {
        let text = match value {
            Value::Array(_) | Value::Object(_) if depth == DEEPEST => return Err(Broken::too_deep(self.line)),
            Value::Array(items) => items
                .iter()
                .try_for_each(|item| self.pay_for(item, depth + 1))
                .map(|()| 0)?,
            Value::Object(fields) => {
                fields.values().try_for_each(|item| self.pay_for(item, depth + 1))?;
                fields.keys().map(String::len).sum()
            }
            other => other.as_str().map_or(0, str::len),
        };
        let left = self.allowance.checked_sub(VALUE_WEIGHT + text);
        self.allowance = left.ok_or_else(|| self.broken("the aliases expand to too much; use fewer"))?;
        Ok(())
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Value>, Broken> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items),
                event => items.push(self.value(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Fields, Broken> {
        let mut fields = Fields::new();
        let mut merged = Vec::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd => break,
                Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => {
                    merged.extend(self.merge(depth)?);
                    continue;
                }
                event => self.key(event, depth)?,
            };
            if fields.contains_key(&key) {
                return Err(self.broken(format!("the key '{key:.64}' is given twice; remove one")));
            }
            let event = self.next()?;
            fields.insert(key, self.value(event, depth)?);
        }
        // A mapping's own keys win, and then the first merged.
        for (key, value) in merged.into_iter().flatten() {
            fields.entry(key).or_insert(value);
        }
        Ok(fields)
    }

    /// JSON's keys are strings, so `1.0` and `true` stay as written.
    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, Broken> {
        let written = match event {
            Event::Scalar(text, _, 0, _) => return Ok(text.into_owned()),
            Event::Scalar(ref text, ..) => Some(text.to_string()),
            _ => None,
        };
        match self.value(event, depth)? {
            Value::Array(_) | Value::Object(_) => {
                Err(self.broken("a list or mapping cannot be a key; put quotes around text such as {{date}}"))
            }
            Value::String(text) => Ok(text),
            other => Ok(written.unwrap_or_else(|| other.to_string())),
        }
    }

    /// The mappings after a `<<`.
    fn merge(&mut self, depth: usize) -> Result<Vec<Fields>, Broken> {
        let event = self.next()?;
        let sources = match self.value(event, depth)? {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        let fields = |source| match source {
            Value::Object(fields) => Ok(fields),
            _ => Err(self.broken("'<<' takes a mapping or a list of mappings")),
        };
        sources.into_iter().map(fields).collect()
    }
}

fn scalar(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let is_typed = tag.map_or(style == ScalarStyle::Plain, |tag| {
        tag.is_yaml_core_schema() && ["null", "bool", "int", "float"].contains(&tag.suffix.as_str())
    });
    is_typed.then(|| typed(&text)).flatten().unwrap_or_else(|| text.into())
}

fn typed(text: &str) -> Option<Value> {
    match text.strip_prefix(['+', '-']).unwrap_or(text).as_bytes() {
        _ if matches!(text, "" | "~" | "null" | "Null" | "NULL") => Some(Value::Null),
        _ if matches!(text, "true" | "True" | "TRUE") => Some(true.into()),
        _ if matches!(text, "false" | "False" | "FALSE") => Some(false.into()),
        [b'0', b'x', digits @ ..] if digits.iter().all(u8::is_ascii_hexdigit) => integer(text.strip_prefix("0x")?, 16),
        [b'0', b'o', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => integer(text.strip_prefix("0o")?, 8),
        // Octal to YAML 1.1, decimal to 1.2, and a code such as 007 to its author.
        [b'0', b'0'..=b'9', ..] => None,
        digits if digits.iter().all(u8::is_ascii_digit) => integer(text, 10),
        [b'0'..=b'9' | b'.', ..] => float(text),
        _ => None,
    }
}
