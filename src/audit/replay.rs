//! Decides a log's calls again under a draft policy, and counts what would change.
//! This module only reads the log, one line at a time.

mod call;
mod contents;
mod steps;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::Error;

pub(crate) use steps::Difference;

use super::header::{Header, VERSION};
use super::record::{Call, Start};
use super::segments::{Line, Lines, Streams};
use crate::base::json::without_bom;
use crate::policy::{Action, Policy, Verdict};
use steps::Replay;

const MAX_EXAMPLES: usize = 3;
const MAX_NAMED_LINES: usize = 20;
/// No server runs more calls at once, so the call of an older intent will never end.
const MAX_UNFINISHED: usize = 4096;

pub(crate) struct Choice {
    /// Selects calls by the time at which they started.
    pub period: RangeInclusive<Timestamp>,
    pub agent: Option<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub calls: u64,
    pub decisions: u64,
    pub changed_calls: u64,
    /// Sorted by their number of calls, the largest first.
    pub groups: Vec<Group>,
    pub unknown: Unknown,
    /// Lines that may have been calls, and could not be replayed.
    pub damaged: Problems,
    /// Files that end within a line, as after a crash or during a write.
    pub torn: Problems,
}

/// The changes from one verdict to another that one rule causes.
#[derive(Serialize)]
pub(crate) struct Group {
    #[serde(flatten)]
    pub cause: Cause,
    pub calls: u64,
    pub decisions: BTreeMap<Action, u64>,
    pub examples: Vec<Example>,
}

impl Group {
    fn new(cause: &Cause) -> Self {
        Self {
            cause: cause.clone(),
            calls: 0,
            decisions: BTreeMap::new(),
            examples: Vec::new(),
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Cause {
    /// `None` if the cause is that no rule permits.
    pub rule: Option<String>,
    pub rule_in: Origin,
    pub logged: Verdict,
    pub draft: Verdict,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Origin {
    Draft,
    /// The rule refused the logged call, and the draft would not.
    Log,
}

#[derive(Serialize)]
pub(crate) struct Example {
    pub call_id: String,
    pub started: Timestamp,
    pub agent: String,
    pub tool: String,
    #[serde(flatten)]
    pub difference: Difference,
}

/// How much the records leave out.
#[derive(Default, Serialize)]
pub(crate) struct Unknown {
    pub walked_entries: u64,
    pub refused_calls: u64,
    pub commands: u64,
    /// The files, counted once in each call, whose content the draft depends on and the server did not look at.
    pub contents: u64,
    /// The same for the files where the draft depends on whether the change was inert.
    pub changes: u64,
}

#[derive(Default, Serialize)]
pub(crate) struct Problems {
    pub count: u64,
    pub first: Vec<Problem>,
}

#[derive(Serialize)]
pub(crate) struct Problem {
    pub file: String,
    pub line: u64,
    pub problem: String,
}

impl Problems {
    fn add(&mut self, place: &Place, problem: String) {
        self.count += 1;
        if self.first.len() < MAX_NAMED_LINES {
            self.first.push(Problem {
                file: place.file.clone(),
                line: place.line,
                problem,
            });
        }
    }
}

struct Place {
    file: String,
    line: u64,
}

impl Place {
    fn of(line: &Line) -> Self {
        Self {
            file: line.file.to_string_lossy().into_owned(),
            line: line.number,
        }
    }
}

/// A `call` or `intent` record, and where it is in the log.
struct LoggedCall {
    call: Call<'static>,
    started: Timestamp,
    place: Place,
}

struct Tally<'a> {
    policy: &'a Policy,
    choice: &'a Choice,
    report: Report,
    groups: BTreeMap<Cause, Group>,
    roots: Vec<String>,
    /// The latest intent of each call that has not ended. After a crash, it is all there is of the call.
    unfinished: VecDeque<LoggedCall>,
}

/// `progress` is told how many bytes are done.
pub(crate) fn replay(
    streams: &Streams,
    policy: &Policy,
    choice: &Choice,
    progress: impl Fn(u64),
) -> io::Result<Report> {
    let mut tally = Tally {
        policy,
        choice,
        report: Report::default(),
        groups: BTreeMap::new(),
        roots: Vec::new(),
        unfinished: VecDeque::new(),
    };
    let mut done = 0;
    for segments in streams.values() {
        let mut lines = Lines::new(segments);
        while let Some(line) = lines.next_line()? {
            tally.read(&line);
            progress(done + lines.bytes_read());
        }
        tally.keep_unfinished(0);
        tally.roots.clear();
        done += lines.bytes_read();
    }
    tally.report.groups = tally.groups.into_values().collect();
    tally.report.groups.sort_by_key(|group| std::cmp::Reverse(group.calls));
    Ok(tally.report)
}

impl Tally<'_> {
    fn read(&mut self, line: &Line) {
        let bytes = without_bom(line.bytes);
        let taken = match Header::parse(bytes).map(|header| header.kind) {
            Some(kind @ ("call" | "intent")) => Some(self.take_call(kind, bytes, Place::of(line))),
            Some("start") => Some(serde_json::from_slice(bytes).map(|start: Start| self.roots.extend(start.roots))),
            _ => None,
        };
        if let Some(Ok(())) = taken {
            return;
        }
        // Any other line is parsed to its end, because a damaged one may hide a call.
        let problem = match (serde_json::from_slice::<Header>(bytes), taken) {
            (Ok(Header { v, .. }), _) if v != VERSION => format!("it is of version {v}, and needs a later fsgate"),
            (Ok(Header { kind, .. }), Some(Err(error))) => format!("a bad {kind}: {error}"),
            (Ok(_), _) => return,
            (Err(_), _) if bytes.trim_ascii().is_empty() => return,
            (Err(error), _) if line.torn && error.is_eof() => {
                return self
                    .report
                    .torn
                    .add(&Place::of(line), "the file ends within this line".into());
            }
            (Err(error), _) => format!("it is no record: {error}"),
        };
        // The parser saw only this line, so its own line number is always 1.
        self.report
            .damaged
            .add(&Place::of(line), problem.replace("line 1 column", "column"));
    }

    /// Replays a `call` record at once. An intent is kept until its call ends.
    fn take_call(&mut self, kind: &str, bytes: &[u8], place: Place) -> serde_json::Result<()> {
        let call: Call = match str::from_utf8(bytes) {
            // Checking the UTF-8 once is faster than checking each string.
            Ok(text) => serde_json::from_str(text)?,
            Err(_) => serde_json::from_slice(bytes)?,
        };
        let started = call
            .started
            .ok_or_else(|| serde_json::Error::missing_field("started"))?;
        if call.is_operators_undo()
            || !self.choice.period.contains(&started)
            || self.choice.agent.as_ref().is_some_and(|agent| *agent != call.agent)
        {
            return Ok(());
        }
        self.unfinished.retain(|intent| intent.call.id != call.id);
        let logged = LoggedCall { call, started, place };
        if kind == "intent" {
            self.unfinished.push_back(logged);
            self.keep_unfinished(MAX_UNFINISHED);
        } else {
            self.decide(&logged);
        }
        Ok(())
    }

    /// Replays the oldest intents until at most `max` are left.
    fn keep_unfinished(&mut self, max: usize) {
        while self.unfinished.len() > max
            && let Some(intent) = self.unfinished.pop_front()
        {
            self.decide(&intent);
        }
    }

    fn decide(&mut self, LoggedCall { call, started, place }: &LoggedCall) {
        let report = &mut self.report;
        let Some(caller) = call.caller() else {
            return report.damaged.add(place, "its transport is unknown".into());
        };
        let replay = Replay::of(call, &caller, *started, self.policy, &self.roots);
        if let Some(path) = replay.outside_roots {
            report.damaged.add(
                place,
                format!("the root of {path} is unknown. Restore the stream's first file"),
            );
        }
        let has_all_reads = call.reads.as_ref().is_some_and(|reads| reads.complete);
        report.calls += 1;
        report.decisions += replay.decisions;
        report.changed_calls += u64::from(!replay.differences.is_empty());
        report.unknown.walked_entries += call.entries_counted();
        report.unknown.refused_calls += u64::from(call.was_refused());
        report.unknown.commands += u64::from(call.sandbox.is_some() && !call.was_refused() && !has_all_reads);
        report.unknown.contents += replay.contents.presumed.len() as u64;
        report.unknown.changes += replay.contents.presumed_changes.len() as u64;

        let mut by_cause = BTreeMap::<Cause, Vec<&Difference>>::new();
        for difference in &replay.differences {
            for cause in causes(difference) {
                by_cause.entry(cause).or_default().push(difference);
            }
        }
        for (cause, differences) in by_cause {
            let group = self.groups.entry(cause).or_insert_with_key(Group::new);
            group.calls += 1;
            for difference in &differences {
                *group.decisions.entry(difference.action).or_default() += 1;
            }
            // The action that the agent wanted is a better example than a `list` on the way to it.
            if group.examples.len() < MAX_EXAMPLES
                && let Some(difference) = differences.into_iter().min_by_key(|one| one.action == Action::List)
            {
                group.examples.push(Example {
                    call_id: call.id.to_string(),
                    started: *started,
                    agent: call.agent.to_string(),
                    tool: call.tool.to_string(),
                    difference: difference.clone(),
                });
            }
        }
    }
}

/// A refusal that the draft lifts is attributed to the rule that made it, not to the catch-all permit that then applies.
fn causes(difference: &Difference) -> Vec<Cause> {
    let (rules, rule_in) = if difference.draft < difference.logged && !difference.logged_rules.is_empty() {
        (&difference.logged_rules, Origin::Log)
    } else {
        (&difference.draft_rules, Origin::Draft)
    };
    let cause = |rule| Cause {
        rule,
        rule_in,
        logged: difference.logged,
        draft: difference.draft,
    };
    if rules.is_empty() {
        vec![cause(None)]
    } else {
        rules.iter().cloned().map(Some).map(cause).collect()
    }
}
