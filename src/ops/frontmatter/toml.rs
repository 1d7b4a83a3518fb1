//! TOML as JSON. What JSON has no exact form for, such as a date, stays as written.

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{MAX_DEPTH, ParseError, line_at};
use super::value::{Fields, Frontmatter, float, integer};

pub(super) fn parse(text: &str) -> Frontmatter {
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start).min(text.trim_end().len());
        ParseError::at(
            line_at(text.as_bytes(), offset),
            format!("invalid TOML: {}", error.message()),
        )
    })?;
    Ok(Some(fields(table.into_inner(), text, 1)?).filter(|fields| !fields.is_empty()))
}

fn fields(table: DeTable, text: &str, depth: usize) -> Result<Fields, ParseError> {
    let mut entries: Vec<_> = table.into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
        .into_iter()
        .map(|(key, item)| Ok((key.into_inner().into_owned(), value(item, text, depth)?)))
        .collect()
}

fn value(item: Spanned<DeValue>, text: &str, depth: usize) -> Result<Value, ParseError> {
    let span = item.span();
    let as_written = || text.get(span.clone()).into();
    Ok(match item.into_inner() {
        DeValue::String(string) => string.into(),
        DeValue::Boolean(flag) => flag.into(),
        DeValue::Integer(number) => integer(number.as_str(), number.radix()).unwrap_or_else(as_written),
        DeValue::Float(number) => float(number.as_str()).unwrap_or_else(as_written),
        DeValue::Datetime(_) => as_written(),
        _ if depth == MAX_DEPTH => return Err(ParseError::too_deep(line_at(text.as_bytes(), span.start))),
        DeValue::Array(items) => items
            .into_iter()
            .map(|item| value(item, text, depth + 1))
            .collect::<Result<_, _>>()?,
        DeValue::Table(table) => fields(table, text, depth + 1)?.into(),
    })
}
