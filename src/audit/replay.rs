//! Decides a log's calls again under a draft, and tallies what would change. Memory follows the longest line.

mod call;
mod steps;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use steps::Difference;

use super::record::VERSION;
use super::segments::{Line, Lines, Streams};
use crate::json::without_bom;
use crate::policy::{Action, Policy, Verdict};
use call::{Call, CallKind};
use steps::Replay;

const MAX_EXAMPLES: usize = 3;
const MAX_NAMED_LINES: usize = 20;
/// No server has more calls in flight, so an intent this far back will never see its call end.
const MAX_UNFINISHED: usize = 4096;

pub(crate) struct Choice {
    /// Of a call's start.
    pub period: RangeInclusive<Timestamp>,
    pub agent: Option<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Report {
    pub calls: u64,
    pub decisions: u64,
    pub changed_calls: u64,
    /// The most calls first.
    pub groups: Vec<Group>,
    pub unknown: Unknown,
    /// Lines that may have been calls, and could not be replayed.
    pub damaged: Problems,
    /// Files that end within a line, as after a crash or during a write.
    pub torn: Problems,
}

/// The changes of one verdict into another that come of one rule.
#[derive(Serialize)]
pub(crate) struct Group {
    #[serde(flatten)]
    pub cause: Cause,
    pub calls: u64,
    pub decisions: BTreeMap<Action, u64>,
    pub examples: Vec<Example>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Cause {
    /// `None` if it comes of no rule permitting.
    pub rule: Option<String>,
    pub rule_in: Origin,
    pub logged: Verdict,
    pub draft: Verdict,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Origin {
    Draft,
    /// It refused then, and no longer would.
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
    fn add(&mut self, (file, line): Place, problem: String) {
        self.count += 1;
        if self.first.len() < MAX_NAMED_LINES {
            self.first.push(Problem { file, line, problem });
        }
    }
}

type Place = (String, u64);

/// What is needed of any other record.
#[derive(Deserialize)]
struct Other {
    v: u32,
    kind: String,
    #[serde(default)]
    roots: Vec<String>,
}

struct Tally<'a> {
    policy: &'a Policy,
    choice: &'a Choice,
    report: Report,
    groups: BTreeMap<Cause, Group>,
    roots: Vec<String>,
    /// The latest intent of each call that has not ended. After a crash, it is all there is of the call.
    unfinished: VecDeque<(Call, Place)>,
}

/// `progress` hears how many bytes are done.
pub(crate) fn replay(
    streams: &Streams,
    policy: &Policy,
    choice: &Choice,
    progress: impl Fn(u64),
) -> io::Result<Report> {
    let (report, groups, roots, unfinished) = Default::default();
    let mut tally = Tally {
        policy,
        choice,
        report,
        groups,
        roots,
        unfinished,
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
        let place = || (line.file.to_string_lossy().into_owned(), line.number);
        let bytes = without_bom(line.bytes);
        let no_call = match serde_json::from_slice::<Call>(bytes) {
            Ok(call) if call.v == VERSION => return self.take(call, place()),
            Ok(_) => None,
            Err(error) => Some(error),
        };
        let problem = match (serde_json::from_slice::<Other>(bytes), no_call) {
            (Ok(Other { v, .. }), _) if v != VERSION => format!("it is of version {v}, and needs a later fsgate"),
            (Ok(Other { kind, .. }), Some(error)) if kind == "call" || kind == "intent" => {
                format!("a bad {kind}: {error}")
            }
            (Ok(other), _) => {
                return self
                    .roots
                    .extend(other.roots.into_iter().filter(|_| other.kind == "start"));
            }
            (Err(_), _) if bytes.trim_ascii().is_empty() => return,
            (Err(error), _) if line.torn && error.is_eof() => {
                return self.report.torn.add(place(), "the file ends within this line".into());
            }
            (Err(error), _) => format!("it is no record: {error}"),
        };
        // The parser was given one line, and calls it the first.
        self.report
            .damaged
            .add(place(), problem.replace("line 1 column", "column"));
    }

    fn take(&mut self, call: Call, place: Place) {
        if call.is_operators()
            || !self.choice.period.contains(&call.started)
            || self.choice.agent.as_ref().is_some_and(|agent| *agent != call.agent)
        {
            return;
        }
        self.unfinished.retain(|(intent, _)| intent.id != call.id);
        if call.kind == CallKind::Intent {
            self.unfinished.push_back((call, place));
            self.keep_unfinished(MAX_UNFINISHED);
        } else {
            self.decide(&call, place);
        }
    }

    fn keep_unfinished(&mut self, most: usize) {
        while self.unfinished.len() > most
            && let Some((intent, place)) = self.unfinished.pop_front()
        {
            self.decide(&intent, place);
        }
    }

    fn decide(&mut self, call: &Call, place: Place) {
        let report = &mut self.report;
        let Some(caller) = call.caller() else {
            return report.damaged.add(place, "its transport is unknown".into());
        };
        let (replay, stray) = Replay::of(call, &caller, self.policy, &self.roots);
        if let Some(path) = stray {
            report.damaged.add(
                place,
                format!("the root of {path} is unknown. Restore the stream's first file"),
            );
        }
        report.calls += 1;
        report.decisions += replay.decisions;
        report.changed_calls += u64::from(!replay.differences.is_empty());
        report.unknown.walked_entries += call.entries_counted();
        report.unknown.refused_calls += u64::from(call.was_refused());
        report.unknown.commands += u64::from(call.sandbox.is_some() && !call.was_refused());

        let mut by_cause = BTreeMap::<Cause, Vec<&Difference>>::new();
        for difference in &replay.differences {
            causes(difference)
                .into_iter()
                .for_each(|cause| by_cause.entry(cause).or_default().push(difference));
        }
        for (cause, differences) in by_cause {
            let empty = |cause: &Cause| Group {
                cause: cause.clone(),
                calls: 0,
                decisions: BTreeMap::new(),
                examples: Vec::new(),
            };
            let group = self.groups.entry(cause).or_insert_with_key(empty);
            group.calls += 1;
            differences
                .iter()
                .for_each(|difference| *group.decisions.entry(difference.action).or_default() += 1);
            // What the agent was after says more than the `list` on the way there.
            let telling = differences
                .into_iter()
                .min_by_key(|difference| difference.action == Action::List);
            group.examples.extend(
                telling
                    .filter(|_| group.examples.len() < MAX_EXAMPLES)
                    .map(|difference| Example {
                        call_id: call.id.clone(),
                        started: call.started,
                        agent: call.agent.clone(),
                        tool: call.tool.clone(),
                        difference: difference.clone(),
                    }),
            );
        }
    }
}

/// A refusal that is lifted goes to the rule that made it, not to the catch-all permit that then applies.
fn causes(difference: &Difference) -> Vec<Cause> {
    let Difference {
        logged,
        draft,
        logged_rules,
        draft_rules,
        ..
    } = difference;
    let (rules, rule_in) = if draft < logged && !logged_rules.is_empty() {
        (logged_rules, Origin::Log)
    } else {
        (draft_rules, Origin::Draft)
    };
    let rules = rules.iter().cloned().map(Some).chain(rules.is_empty().then_some(None));
    rules
        .map(|rule| Cause {
            rule,
            rule_in,
            logged: *logged,
            draft: *draft,
        })
        .collect()
}
