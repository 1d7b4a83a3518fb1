//! The timeline of the log, and one call in it.

use std::time::Duration;

use clap::ValueEnum;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::fields::Fields;
use super::undo;
use crate::admin::latest_records;
use crate::admin::log::{VerifyOptions, verify};
use crate::audit::{Event, Filter, PathPattern, sections};
use crate::base::failure::Error;
use crate::base::times::{since, until};
use crate::console::state::Visit;
use crate::gateway::Builder;
use crate::policy::Verdict;

const MAX_ROWS: usize = 50;
const MAX_ROW_CHARACTERS: usize = 300;
/// Of each part of a call.
const MAX_LINES: usize = 300;
const VERIFICATION_AGE: Duration = Duration::from_secs(15);
const MAX_FINDINGS: usize = 5;

/// `before` is where the previous page ended.
fn filter(fields: &Fields) -> Result<Filter, Error> {
    let end = fields.parse("before", until)?.or(fields.parse("until", until)?);
    let one = |name| Vec::from_iter(fields.get(name).map(Into::into));
    Ok(Filter {
        period: fields.parse("since", since)?.unwrap_or(Timestamp::MIN)..=end.unwrap_or(Timestamp::MAX),
        agent: fields.agent().map(Into::into),
        kinds: one("kind"),
        tools: one("tool"),
        rules: one("rule"),
        paths: Vec::from_iter(fields.parse("path", PathPattern::new)?),
        hosts: Vec::from_iter(fields.parse("host", str::parse)?),
        verdicts: Vec::from_iter(fields.parse("verdict", |text| Verdict::from_str(text, true))?),
        ..Filter::default()
    })
}

/// Only a page that reaches the log's end can tell that a call is unfinished.
fn row(event: &Event, reaches_end: bool) -> Value {
    json!({
        "time": event.time,
        "id": event.id(),
        "agent": event.agent(),
        "tool": event.tool_or_kind(),
        "result": if event.unfinished && !reaches_end { "began" } else { event.result().name() },
        "subject": format!("{:.MAX_ROW_CHARACTERS$}", event.subject()),
        "notes": format!("{:.MAX_ROW_CHARACTERS$}", event.notes().join("; ")),
    })
}

pub(super) fn timeline(Visit { console, .. }: &Visit, fields: &Fields) -> Result<Value, Error> {
    let gateway = console.gateway.clone();
    let verification = console
        .verification
        .get(VERIFICATION_AGE, move || verification(&gateway));
    let reaches_end = fields.get("before").or(fields.get("until")).is_none();
    let keyed = |stream: &str, event: &Event| json!({ "key": format!("{stream}-{}", event.seq), "row": row(event, reaches_end) });
    // The form stays on the page, so that a mistake in it can be mended.
    let page = filter(fields).and_then(|filter| latest_records(&console.gateway, &filter, MAX_ROWS, keyed));
    Ok(match page {
        Ok(page) => json!({ "rows": page.items, "before": page.next_until, "verification": verification }),
        Err(error) => json!({ "rows": [], "problem": error.to_string(), "verification": verification }),
    })
}

fn verification(gateway: &Builder) -> Value {
    let options = VerifyOptions {
        against: Vec::new(),
        archives: Vec::new(),
        public_keys: Vec::new(),
        strict: false,
    };
    let time = Timestamp::now();
    match verify(gateway, &options, |_, _| {}) {
        Ok(verified) => json!({
            "time": time,
            "ok": verified.ok,
            "records": verified.report.records,
            "errors": Vec::from_iter(verified.report.errors.iter().take(MAX_FINDINGS)),
        }),
        Err(error) => json!({ "time": time, "problem": error.to_string() }),
    }
}

pub(super) fn call(visit: &Visit, id: &str, fields: &Fields) -> Result<Value, Error> {
    let before = fields.parse("before", until)?;
    let filter = Filter {
        call: Some(id.into()),
        period: Timestamp::MIN..=before.unwrap_or(Timestamp::MAX),
        ..Filter::default()
    };
    let describe = |stream: &str, event: &Event| {
        let part = |(label, mut lines): (&str, Vec<String>)| {
            lines.retain(|line| !line.is_empty());
            let more = lines.len().saturating_sub(MAX_LINES);
            lines.truncate(MAX_LINES);
            (!lines.is_empty()).then(|| json!({ "label": label, "lines": lines, "more": more }))
        };
        let sections = Vec::from_iter(sections(stream, event).into_iter().filter_map(part));
        let changes = if event.kind == "call" { event.changes().len() } else { 0 };
        (json!({ "row": row(event, true), "sections": sections }), changes)
    };
    let page = latest_records(&visit.console.gateway, &filter, 1, describe)?;
    Ok(match page.items.into_iter().next() {
        Some((call, changes)) => {
            let diffs = (changes > 0).then(|| undo::changes_of_call(&visit.operator, id, changes));
            json!({ "id": id, "call": call, "diffs": diffs })
        }
        None => json!({ "id": id, "before": page.next_until }),
    })
}
