//! One record as a line of a table, of JSON or of CSV. What an agent chose stays text in each.

use std::borrow::Cow;
use std::io::{self, Write};

use super::detail;
use crate::audit::event::{Approval, Event};
use crate::cli::terminal::{harmless, inline};
use crate::policy::Verdict;

const COLUMNS: [&str; 19] = [
    "time",
    "stream",
    "seq",
    "kind",
    "id",
    "agent",
    "peer",
    "tool",
    "result",
    "verdict",
    "outcome",
    "reason",
    "rules",
    "subject",
    "changes",
    "returncode",
    "approval",
    "approval_id",
    "trial",
];

#[derive(Clone, Copy)]
pub(super) enum Format {
    Table,
    Full,
    Json,
    Csv,
}

impl Format {
    pub(super) fn write_header(self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Table => writeln!(
                out,
                "{}",
                table_line(["TIME", "CALL", "AGENT", "TOOL", "RESULT", "SUBJECT"])
            ),
            Self::Csv => write_csv(out, COLUMNS.map(Into::into)),
            Self::Full | Self::Json => Ok(()),
        }
    }

    /// `line` is the record as it is stored.
    pub(super) fn write(self, out: &mut impl Write, stream: &str, event: &Event, line: &str) -> io::Result<()> {
        match self {
            Self::Table => writeln!(out, "{}", table_row(event)),
            Self::Full => writeln!(out, "{}", harmless(&detail::describe(stream, event))),
            Self::Csv => write_csv(out, csv_row(stream, event)),
            Self::Json => {
                // The stored text is kept, and with it any field that a later release adds.
                write!(out, "{}", one_line(line.strip_suffix('}').unwrap_or(line)))?;
                if event.stream.is_none() {
                    write!(out, r#","stream":{}"#, one_line(&serde_json::to_string(stream)?))?;
                }
                writeln!(out, "{}}}", if event.unfinished { r#","unfinished":true"# } else { "" })
            }
        }
    }
}

fn one_line(text: &str) -> Cow<'_, str> {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        text.into()
    } else {
        harmless(&inline(text)).into()
    }
}

fn table_line(cells: [&str; 6]) -> String {
    let [time, id, agent, tool, result, subject] = cells.map(one_line);
    format!("{time:20}  {id:16}  {agent:12}  {tool:22}  {result:7}  {subject}")
        .trim_end()
        .into()
}

fn table_row(event: &Event) -> String {
    let subject = event.subject();
    let notes = event.notes();
    // A name must not be able to pose as a note.
    let subject = if subject.contains('[') {
        format!("{subject:?}")
    } else {
        subject
    };
    let subject = if notes.is_empty() {
        subject
    } else {
        format!("{subject}  [{}]", notes.join("; "))
    };
    let [id, agent] = [&event.id, &event.agent].map(|field| field.as_deref().unwrap_or("-"));
    table_line([
        &format!("{:.0}", event.time),
        id,
        agent,
        &event.what(),
        event.ending().name(),
        subject.trim_start(),
    ])
}

fn csv_row(stream: &str, event: &Event) -> [String; COLUMNS.len()] {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    [
        format!("{:.6}", event.time),
        stream.into(),
        event.seq.to_string(),
        event.kind.clone(),
        text(&event.id),
        text(&event.agent),
        text(&event.peer),
        text(&event.tool),
        event.ending().name().into(),
        event.verdict().map_or("", Verdict::name).into(),
        text(&event.outcome),
        text(&event.reason),
        event.objecting_rules().join(", "),
        event.subject(),
        event.changes.len().to_string(),
        text(&event.returncode.map(|code| code.to_string())),
        text(&event.approval.as_ref().map(Approval::describe)),
        text(&event.approval.as_ref().map(|approval| approval.id.clone())),
        text(&event.trial_note()),
    ]
}

fn write_csv(out: &mut impl Write, cells: [String; COLUMNS.len()]) -> io::Result<()> {
    // Into memory first: the CSV writer flushes what it is given, and hides the kind of an error.
    let mut row = csv::WriterBuilder::new().buffer_capacity(1024).from_writer(Vec::new());
    row.write_record(cells.iter().map(|cell| without_formula(&one_line(cell))))?;
    out.write_all(&row.into_inner().map_err(|error| error.into_error())?)
}

/// Puts `'` before what a spreadsheet would compute. Where its separator is `;`, a cell begins after each of those too.
fn without_formula(cell: &str) -> String {
    let is_formula = |part: &str| part.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if cell.parse::<i64>().is_ok() && !cell.starts_with('+') {
        return cell.into();
    }
    let guard = |(index, part): (usize, &str)| {
        let bare = if index == 0 { part.trim_start() } else { part };
        if is_formula(bare.trim_start_matches('"')) {
            format!("'{part}")
        } else {
            part.into()
        }
    };
    cell.split(';').enumerate().map(guard).collect::<Vec<_>>().join(";")
}
