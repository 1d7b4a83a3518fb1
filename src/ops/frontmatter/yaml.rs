//! YAML 1.2 as JSON, built from the parser's events so that aliases and depth can be bounded.
//!
//! A deserializer would hand over numbers already rounded. The events keep each scalar as written.

use std::borrow::Cow;
use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::Value;

use super::error::{MAX_DEPTH, ParseError, line_at};
use super::value::{Fields, Frontmatter, float, integer};

/// What a copied value counts for, in bytes, besides its text.
const VALUE_OVERHEAD_BYTES: usize = 8;

struct Loader<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    /// The bytes that anchors and aliases may still copy.
    copy_budget: usize,
    /// The line of the latest event.
    line: usize,
    last_line: usize,
}

pub(super) fn parse(text: &str, max_bytes: usize) -> Frontmatter {
    // The parser takes a NUL for the end of its input.
    if let Some(offset) = text.find('\0') {
        return Err(ParseError::at(
            line_at(text.as_bytes(), offset),
            "YAML cannot hold a NUL; remove it",
        ));
    }
    let mut loader = Loader {
        events: Parser::new_from_str(text),
        anchors: HashMap::new(),
        copy_budget: text.len().saturating_mul(16).min(max_bytes).max(64 << 10),
        line: 1,
        last_line: line_at(text.as_bytes(), text.trim_end().len()),
    };
    let mut fields = None;
    let mut documents = 0;
    loop {
        match loader.next()? {
            Event::StreamEnd { .. } => return Ok(fields),
            Event::DocumentStart { .. } if documents > 0 => {
                return Err(loader.error("a second YAML document starts here; put the closing --- on its own line"));
            }
            Event::DocumentStart { .. } => documents += 1,
            Event::StreamStart { .. } | Event::DocumentEnd { .. } => {}
            event => match (loader.line, loader.value(event, 0)?) {
                (_, Value::Object(found)) => fields = Some(found),
                (_, Value::Null) => {}
                (line, _) => return Err(ParseError::at(line, "expected lines of the form 'key: value'")),
            },
        }
    }
}

impl<'a> Loader<'a> {
    fn error(&self, problem: impl Into<String>) -> ParseError {
        ParseError::at(self.line, problem)
    }

    fn next(&mut self) -> Result<Event<'a>, ParseError> {
        match self.events.next_event() {
            Some(Ok((event, span))) => {
                self.line = span.start.line().min(self.last_line);
                Ok(event)
            }
            Some(Err(error)) => Err(ParseError::at(
                error.marker().line().min(self.last_line),
                format!("invalid YAML: {}", error.info()),
            )),
            None => Ok(Event::stream_end()),
        }
    }

    /// The value that `event` begins, inside `depth` lists and mappings.
    fn value(&mut self, event: Event<'a>, depth: usize) -> Result<Value, ParseError> {
        let (value, anchor) = match event {
            Event::Scalar {
                value,
                style,
                anchor_id,
                tag,
                ..
            } => (scalar(value, style, tag.as_deref()), anchor_id),
            Event::Alias { anchor_id, .. } => {
                let value = self.anchors.get(&anchor_id).cloned();
                let value = value.ok_or_else(|| self.error("an alias refers to a value that holds it; remove it"))?;
                self.charge(&value, depth)?;
                return Ok(value);
            }
            _ if depth == MAX_DEPTH => return Err(ParseError::too_deep(self.line)),
            Event::SequenceStart { anchor_id, .. } => (self.sequence(depth + 1)?.into(), anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.mapping(depth + 1)?.into(), anchor_id),
            _ => return Err(self.error("invalid YAML: expected a value")),
        };
        if anchor > 0 {
            self.charge(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    /// Subtracts the size of `value` from the copy budget, and checks its depth.
    fn charge(&mut self, value: &Value, depth: usize) -> Result<(), ParseError> {
        let text = match value {
            Value::Array(_) | Value::Object(_) if depth == MAX_DEPTH => return Err(ParseError::too_deep(self.line)),
            Value::Array(items) => items
                .iter()
                .try_for_each(|item| self.charge(item, depth + 1))
                .map(|()| 0)?,
            Value::Object(fields) => {
                fields.values().try_for_each(|item| self.charge(item, depth + 1))?;
                fields.keys().map(String::len).sum()
            }
            other => other.as_str().map_or(0, str::len),
        };
        let left = self.copy_budget.checked_sub(VALUE_OVERHEAD_BYTES + text);
        self.copy_budget = left.ok_or_else(|| self.error("the aliases expand to too much; use fewer"))?;
        Ok(())
    }

    fn sequence(&mut self, depth: usize) -> Result<Vec<Value>, ParseError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd { .. } => return Ok(items),
                event => items.push(self.value(event, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize) -> Result<Fields, ParseError> {
        let mut fields = Fields::new();
        let mut merged = Vec::new();
        loop {
            let key = match self.next()? {
                Event::MappingEnd { .. } => break,
                Event::Scalar { value, style, .. } if style.is_plain() && value == "<<" => {
                    merged.extend(self.merge(depth)?);
                    continue;
                }
                event => self.key(event, depth)?,
            };
            if fields.contains_key(&key) {
                return Err(self.error(format!("the key '{key:.64}' is given twice; remove one")));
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
    fn key(&mut self, event: Event<'a>, depth: usize) -> Result<String, ParseError> {
        let written = match event {
            Event::Scalar {
                value, anchor_id: 0, ..
            } => return Ok(value.into_owned()),
            Event::Scalar { ref value, .. } => Some(value.to_string()),
            _ => None,
        };
        match self.value(event, depth)? {
            Value::Array(_) | Value::Object(_) => {
                Err(self.error("a list or mapping cannot be a key; put quotes around it"))
            }
            Value::String(text) => Ok(text),
            other => Ok(written.unwrap_or_else(|| other.to_string())),
        }
    }

    /// The mappings after a `<<`.
    fn merge(&mut self, depth: usize) -> Result<Vec<Fields>, ParseError> {
        let event = self.next()?;
        let sources = match self.value(event, depth)? {
            Value::Array(sources) => sources,
            source => vec![source],
        };
        let fields = |source| match source {
            Value::Object(fields) => Ok(fields),
            _ => Err(self.error("'<<' takes a mapping or a list of mappings")),
        };
        sources.into_iter().map(fields).collect()
    }
}

fn scalar(text: Cow<str>, style: ScalarStyle, tag: Option<&Tag>) -> Value {
    let is_typed = tag.map_or(style.is_plain(), |tag| {
        matches!(tag.core_suffix(), Some("null" | "bool" | "int" | "float"))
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
        // A leading zero means octal in YAML 1.1 and decimal in 1.2. Its author probably meant a code, such as 007.
        [b'0', b'0'..=b'9', ..] => None,
        digits if digits.iter().all(u8::is_ascii_digit) => integer(text, 10),
        [b'0'..=b'9' | b'.', ..] => float(text),
        _ => None,
    }
}
