//! The totals and tables of `audit report`. Every list is bounded, and counts what it leaves out.
//! This module does no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use super::describe::CallResult;
use super::event::Event;
use super::record::{Change, Status};
use crate::policy::{Action, Verdict};

/// How many names one tally counts, and how many of them it shows.
const MAX_NAMES: usize = 10_000;
const MAX_SHOWN_NAMES: usize = 500;
/// Routine records and all others each have this limit, so that routine ones cannot displace the others.
const MAX_ROWS: usize = 2_000;
const MAX_COMMANDS: usize = 500;
const MAX_CHARACTERS: usize = 400;
const MAX_BARS: i64 = 120;
/// Each divides the next, so that bars can be joined.
const BAR_SECONDS: [i64; 12] = [
    1,
    5,
    15,
    60,
    300,
    900,
    3600,
    6 * 3600,
    86_400,
    7 * 86_400,
    28 * 86_400,
    364 * 86_400,
];

/// The counts in a table's columns. Requests are counted by [`CallResult`], with unfinished ones as failed.
type Columns = [u64; 4];

#[derive(Default, Serialize)]
pub(crate) struct Summary {
    records: u64,
    first: Option<String>,
    last: Option<String>,
    /// Counts calls, and requests that never became one.
    requests: Columns,
    approved: u64,
    trial_differences: u64,
    changes: u64,
    agents: Tally,
    /// Calls that were denied, were held, or went ahead without some entries.
    rules: Tally,
    /// How often each was created, written and deleted.
    files: Tally,
    /// Connections that were made and that were not, and the bytes sent and received.
    hosts: Tally,
    /// Requests that were sent and that were not.
    credentials: Tally,
    commands: Latest,
    operators: Latest,
    routine: Latest,
    notable: Latest,
    #[serde(skip)]
    pub activity: Activity,
}

#[derive(Clone, Serialize)]
struct Row {
    order: u64,
    time: String,
    id: String,
    agent: String,
    tool: String,
    result: CallResult,
    subject: String,
    notes: String,
    /// The filters of the page that show this row.
    tags: Vec<&'static str>,
}

impl Summary {
    pub(crate) fn add(&mut self, event: &Event) {
        self.records += 1;
        let row = Row::new(event, self.records);
        self.first = self.first.take().into_iter().chain([row.time.clone()]).min();
        self.last = self.last.take().max(Some(row.time.clone()));
        self.approved += u64::from(matches!(
            event.approval().map(|approval| &approval.status),
            Some(Status::Approved(_))
        ));
        self.trial_differences += u64::from(event.trial_decisions().next().is_some());
        if event.unfinished || matches!(event.kind, "call" | "invalid" | "rejected") {
            let column = (row.result as usize).min(3);
            count(&mut self.requests, column);
            self.activity.add(event.time, column);
            self.agents.add(&row.agent, column, &row.time, "");
        }
        for change in committed_changes(event) {
            let column = match change.action {
                Action::Create => 0,
                Action::Delete => 2,
                _ => 1,
            };
            self.changes += 1;
            self.files.add(&change.path, column, &row.time, &row.agent);
        }
        self.count_traffic(event, &row);
        if event.command().is_some() {
            self.commands.add(row.clone(), MAX_COMMANDS);
        }
        if event.kind == "operator" {
            self.operators.add(row.clone(), MAX_COMMANDS);
        }
        let has_objection = self.count_rules(event, &row);
        if row.result == CallResult::Ok && !has_objection && row.tags.is_empty() {
            self.routine.add(row, MAX_ROWS);
        } else {
            self.notable.add(row, MAX_ROWS);
        }
    }

    fn count_traffic(&mut self, event: &Event, row: &Row) {
        for traffic in event.traffic() {
            let connection = &traffic.connection;
            // An unfinished call's intent has no counts.
            let count = traffic.count.max(1);
            let counts = match traffic.failure {
                None => [count, 0, traffic.sent, traffic.received],
                Some(_) => [0, count, 0, 0],
            };
            let approval = traffic
                .standing
                .as_ref()
                .map(|standing| format!(", by {}", standing.describe()));
            let by = format!("{}{}", row.agent, approval.unwrap_or_default());
            match &connection.credential {
                Some(name) => {
                    self.credentials
                        .add_counts(&format!("{name} at {}", connection.hosts()), counts, &row.time, &by)
                }
                None => self.hosts.add_counts(&connection.to_string(), counts, &row.time, &by),
            }
        }
    }

    /// Counts each rule that objected once. Returns whether a rule of the policy was counted.
    fn count_rules(&mut self, event: &Event, row: &Row) -> bool {
        let mut seen = BTreeSet::new();
        for decision in event.objections() {
            let column = match (decision.verdict, row.result) {
                (_, CallResult::Denied) => 0,
                (Verdict::Approval, CallResult::Held) => 1,
                (Verdict::Approval, _) if event.approval().is_some() => continue,
                _ => 2,
            };
            for rule in decision.rule_names().into_iter().filter(|rule| seen.insert(*rule)) {
                self.rules.add(
                    rule,
                    column,
                    &row.time,
                    &format!("{} {}", decision.action, decision.resource.describe()),
                );
            }
        }
        if event.is_denied_without_rule() {
            let name = format!("(built in: {})", event.reason().unwrap_or_default());
            self.rules.add(&name, 0, &row.time, &event.subject());
        }
        !seen.is_empty()
    }
}

impl Row {
    fn new(event: &Event, order: u64) -> Self {
        let result = event.result();
        let tags = [
            ("approval", event.approval().is_some() || result == CallResult::Held),
            ("change", !committed_changes(event).is_empty()),
            ("command", event.command().is_some()),
            ("network", !event.traffic().is_empty()),
            ("trial", event.trial_decisions().next().is_some()),
            ("server", matches!(event.kind, "start" | "reload" | "recovery")),
            ("operator", event.kind == "operator"),
        ];
        Self {
            order,
            time: format!("{:.0}", event.time),
            id: clip(event.id().unwrap_or_default()),
            agent: clip(event.agent().unwrap_or_default()),
            tool: clip(&event.tool_or_kind()),
            result,
            subject: clip(&event.subject()),
            notes: clip(&event.notes().join("; ")),
            tags: tags
                .into_iter()
                .filter_map(|(tag, holds)| holds.then_some(tag))
                .collect(),
        }
    }
}

/// The changes of an intent are only planned, so they are not counted.
fn committed_changes<'a>(event: &'a Event) -> &'a [Change] {
    if event.kind == "call" { event.changes() } else { &[] }
}

fn count(counts: &mut Columns, column: usize) {
    if let Some(count) = counts.get_mut(column) {
        *count += 1;
    }
}

fn clip(text: &str) -> String {
    let text = match text.char_indices().nth(MAX_CHARACTERS) {
        Some((at, _)) => format!("{}… ({} more bytes)", text.split_at(at).0, text.len() - at),
        None => text.into(),
    };
    text.replace('\n', "\\n")
}

#[derive(Default, Serialize)]
struct Latest {
    total: u64,
    rows: VecDeque<Row>,
}

impl Latest {
    fn add(&mut self, row: Row, max_rows: usize) {
        self.total += 1;
        if self.rows.len() == max_rows {
            self.rows.pop_front();
        }
        self.rows.push_back(row);
    }
}

#[derive(Default)]
struct Tally {
    names: HashMap<String, Counted>,
    /// How many events had a name beyond the limit.
    uncounted: u64,
}

#[derive(Default, Serialize)]
struct Counted {
    name: String,
    counts: Columns,
    time: String,
    /// Describes the latest event.
    detail: String,
}

impl Counted {
    fn total(&self) -> u64 {
        self.counts.into_iter().fold(0, u64::saturating_add)
    }
}

impl Tally {
    fn add(&mut self, name: &str, column: usize, time: &str, detail: &str) {
        let mut counts = Columns::default();
        count(&mut counts, column);
        self.add_counts(name, counts, time, detail);
    }

    fn add_counts(&mut self, name: &str, counts: Columns, time: &str, detail: &str) {
        // Long names that begin alike are still different names.
        let key = if name.len() > MAX_CHARACTERS {
            crate::base::digest::sha256(name)
        } else {
            name.into()
        };
        if self.names.len() == MAX_NAMES && !self.names.contains_key(&key) {
            self.uncounted += 1;
            return;
        }
        let counted = self.names.entry(key).or_insert_with(|| Counted {
            name: clip(name),
            ..Counted::default()
        });
        for (sum, count) in counted.counts.iter_mut().zip(counts) {
            *sum = sum.saturating_add(count);
        }
        counted.time = time.into();
        counted.detail = clip(detail);
    }
}

impl Serialize for Tally {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut top: Vec<&Counted> = self.names.values().collect();
        top.sort_by(|a, b| (b.total(), &b.time, &a.name).cmp(&(a.total(), &a.time, &b.name)));
        top.truncate(MAX_SHOWN_NAMES);
        serde_json::json!({ "top": top, "names": self.names.len(), "uncounted": self.uncounted }).serialize(out)
    }
}

/// Requests over time, in bars that widen as the log's span grows.
#[derive(Default)]
pub(crate) struct Activity {
    level: usize,
    /// The bars, by their first second.
    pub bars: BTreeMap<i64, Columns>,
}

impl Activity {
    pub(crate) fn bar_seconds(&self) -> i64 {
        BAR_SECONDS.get(self.level).copied().unwrap_or(1)
    }

    /// The number of bars from the first to the last, empty ones included.
    pub(crate) fn length(&self) -> i64 {
        match (self.bars.first_key_value(), self.bars.last_key_value()) {
            (Some((first, _)), Some((last, _))) => (last - first) / self.bar_seconds() + 1,
            _ => 0,
        }
    }

    fn bar(&mut self, second: i64) -> &mut Columns {
        let start = second - second.rem_euclid(self.bar_seconds());
        self.bars.entry(start).or_default()
    }

    fn add(&mut self, time: Timestamp, column: usize) {
        count(self.bar(time.as_second()), column);
        while self.length() > MAX_BARS && self.level + 1 < BAR_SECONDS.len() {
            self.level += 1;
            for (second, counts) in std::mem::take(&mut self.bars) {
                for (sum, count) in self.bar(second).iter_mut().zip(counts) {
                    *sum += count;
                }
            }
        }
    }
}
