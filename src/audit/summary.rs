//! What a report says of a log. Every list is bounded, and counts what it leaves out.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use serde::Serialize;

use super::event::Event;
use super::row::Ending;
use crate::policy::Verdict;

/// The names that one tally tells apart, and those that it shows.
const MAX_NAMES: usize = 10_000;
const SHOWN_NAMES: usize = 500;
/// Of routine records, and again of all others, so that the many do not crowd out the few.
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

/// By [`Ending`], with the unfinished among the failed.
type Endings = [u64; 4];

#[derive(Default, Serialize)]
pub(crate) struct Summary {
    records: u64,
    first: Option<String>,
    last: Option<String>,
    /// Of calls, and of requests that never became one.
    requests: Endings,
    approved: u64,
    trial_differences: u64,
    changes: u64,
    agents: Tally,
    /// Calls that were denied, were held, or went ahead without some entries.
    rules: Tally,
    /// Created, written, deleted.
    files: Tally,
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
    what: String,
    ending: Ending,
    subject: String,
    notes: String,
    /// What the table can be narrowed to.
    tags: Vec<&'static str>,
}

impl Summary {
    pub(crate) fn add(&mut self, event: &Event) {
        let ending = event.ending();
        let time = format!("{:.0}", event.time);
        let column = (ending as usize).min(3);
        let agent = clip(event.agent.as_deref().unwrap_or_default());
        self.records += 1;
        self.first = self.first.take().into_iter().chain([time.clone()]).min();
        self.last = self.last.take().max(Some(time.clone()));
        if event.unfinished || matches!(event.kind.as_str(), "call" | "invalid" | "rejected") {
            count(&mut self.requests, column);
            self.activity.add(event.time, column);
            self.agents.add(&agent, column, &time, "");
        }
        let mut seen = BTreeSet::new();
        for decision in event.objections() {
            let column = match (decision.verdict, ending) {
                (_, Ending::Denied) => 0,
                (Verdict::Approval, Ending::Held) => 1,
                (Verdict::Approval, _) if event.approval.is_some() => continue,
                _ => 2,
            };
            for rule in decision.rule_names().filter(|rule| seen.insert(*rule)) {
                self.rules.add(
                    rule,
                    column,
                    &time,
                    &format!("{} {}", decision.action, decision.resource.describe()),
                );
            }
        }
        if event.is_denied_outright() {
            let name = format!("(built in: {})", event.reason.as_deref().unwrap_or_default());
            self.rules.add(&name, 0, &time, &event.subject());
        }
        // An intent's changes are only planned.
        let changes = if event.kind == "call" {
            event.changes.as_slice()
        } else {
            &[]
        };
        for change in changes {
            let column = ["create", "write", "delete"]
                .iter()
                .position(|action| *action == change.action);
            self.files.add(&change.path, column.unwrap_or(1), &time, &agent);
        }
        let is_approved = event
            .approval
            .as_ref()
            .is_some_and(|approval| approval.status == "approved");
        self.changes += changes.len() as u64;
        self.approved += u64::from(is_approved);
        self.trial_differences += u64::from(!event.differences().is_empty());

        let tags = [
            ("approval", event.approval.is_some() || ending == Ending::Held),
            ("change", !changes.is_empty()),
            ("command", event.command().is_some()),
            ("trial", !event.differences().is_empty()),
            ("server", matches!(event.kind.as_str(), "start" | "reload" | "recovery")),
            ("operator", event.kind == "operator"),
        ];
        let row = Row {
            order: self.records,
            time,
            id: clip(event.id.as_deref().unwrap_or_default()),
            agent,
            what: clip(&event.what()),
            ending,
            subject: clip(&event.subject()),
            notes: clip(&event.notes().join("; ")),
            tags: tags
                .into_iter()
                .filter_map(|(tag, holds)| holds.then_some(tag))
                .collect(),
        };
        if event.command().is_some() {
            self.commands.add(row.clone(), MAX_COMMANDS);
        }
        if event.kind == "operator" {
            self.operators.add(row.clone(), MAX_COMMANDS);
        }
        let is_routine = ending == Ending::Ok && seen.is_empty() && row.tags.is_empty();
        (if is_routine {
            &mut self.routine
        } else {
            &mut self.notable
        })
        .add(row, MAX_ROWS);
    }
}

fn count(counts: &mut Endings, column: usize) {
    counts.get_mut(column).into_iter().for_each(|count| *count += 1);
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
    fn add(&mut self, row: Row, most: usize) {
        self.total += 1;
        if self.rows.len() == most {
            self.rows.pop_front();
        }
        self.rows.push_back(row);
    }
}

#[derive(Default)]
struct Tally {
    names: HashMap<String, Counted>,
    /// What came under names for which there was no room.
    uncounted: u64,
}

#[derive(Default, Serialize)]
struct Counted {
    name: String,
    total: u64,
    counts: Endings,
    time: String,
    /// Of the last one.
    detail: String,
}

impl Tally {
    fn add(&mut self, name: &str, column: usize, time: &str, detail: &str) {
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
        count(&mut counted.counts, column);
        counted.total += 1;
        counted.time = time.into();
        counted.detail = clip(detail);
    }
}

impl Serialize for Tally {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut top: Vec<&Counted> = self.names.values().collect();
        top.sort_by(|a, b| (b.total, &b.time, &a.name).cmp(&(a.total, &a.time, &b.name)));
        top.truncate(SHOWN_NAMES);
        serde_json::json!({ "top": top, "names": self.names.len(), "uncounted": self.uncounted }).serialize(out)
    }
}

/// Requests over time, in bars that widen as the log's span grows.
#[derive(Default)]
pub(crate) struct Activity {
    level: usize,
    /// By their first second.
    pub bars: BTreeMap<i64, Endings>,
}

impl Activity {
    pub(crate) fn bar_seconds(&self) -> i64 {
        BAR_SECONDS.get(self.level).copied().unwrap_or(1)
    }

    /// From the first bar to the last, with the empty ones.
    pub(crate) fn length(&self) -> i64 {
        let ends = self.bars.first_key_value().zip(self.bars.last_key_value());
        ends.map_or(0, |((first, _), (last, _))| (last - first) / self.bar_seconds() + 1)
    }

    fn bar(&mut self, second: i64) -> &mut Endings {
        let start = second - second.rem_euclid(self.bar_seconds());
        self.bars.entry(start).or_default()
    }

    fn add(&mut self, time: Timestamp, column: usize) {
        count(self.bar(time.as_second()), column);
        while self.length() > MAX_BARS && self.level + 1 < BAR_SECONDS.len() {
            self.level += 1;
            for (second, counts) in std::mem::take(&mut self.bars) {
                self.bar(second)
                    .iter_mut()
                    .zip(counts)
                    .for_each(|(sum, count)| *sum += count);
            }
        }
    }
}
