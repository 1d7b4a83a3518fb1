//! Formats one record as a line of a table, of JSON or of CSV. Text that an agent chose is escaped,
//! so that neither a terminal nor a spreadsheet interprets it.

use std::borrow::Cow;
use std::io::{self, Write};

use super::detail;
use crate::audit::{Approval, Event};
use crate::cli::terminal::{harmless, inline};
use crate::policy::Verdict;

const COLUMNS: [&str; 20] = [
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
    "hosts",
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

    pub(super) fn write(self, out: &mut impl Write, stream: &str, event: &Event) -> io::Result<()> {
        match self {
            Self::Table => writeln!(out, "{}", table_row(event)),
            Self::Full => writeln!(out, "{}", harmless(&detail::describe(stream, event))),
            Self::Csv => write_csv(out, csv_row(stream, event)),
            Self::Json => {
                // The stored text is kept, and with it any field that a later release adds.
                write!(out, "{}", one_line(event.line.strip_suffix('}').unwrap_or(event.line)))?;
                if !event.names_stream {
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
    // A subject with a bracket is quoted, so that a file name cannot imitate a note.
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
    table_line([
        &format!("{:.0}", event.time),
        event.id().unwrap_or("-"),
        event.agent().unwrap_or("-"),
        &event.tool_or_kind(),
        event.result().name(),
        subject.trim_start(),
    ])
}

fn csv_row(stream: &str, event: &Event) -> [String; COLUMNS.len()] {
    [
        format!("{:.6}", event.time),
        stream.into(),
        event.seq.to_string(),
        event.kind.into(),
        cell(event.id()),
        cell(event.agent()),
        cell(event.peer()),
        cell(event.tool()),
        event.result().name().into(),
        event.verdict().map_or("", Verdict::name).into(),
        cell(event.outcome()),
        cell(event.reason()),
        event.objecting_rules().join(", "),
        event.subject(),
        event.changes().len().to_string(),
        cell(event.returncode()),
        cell(event.approval().map(Approval::describe)),
        cell(event.approval().map(|approval| &approval.id)),
        cell(event.trial_note()),
        event.hosts().join(", "),
    ]
}

fn cell(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn write_csv(out: &mut impl Write, cells: [String; COLUMNS.len()]) -> io::Result<()> {
    // The row is built in memory, because the CSV writer flushes its output and hides the kind of an error.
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
