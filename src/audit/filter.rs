//! Selects the records that a reviewer asks for. This module does no I/O.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use regex::Regex;

use super::event::Event;
use super::header::Header;
use super::record::{AnyDecision, Record, Traffic};
use crate::base::hosts::Hosts;
use crate::policy::{Connection, Verdict, fold};

/// A record must match every field. It matches a list if that is empty, or if it matches any item.
pub(crate) struct Filter {
    pub period: RangeInclusive<Timestamp>,
    pub kinds: Vec<String>,
    pub call: Option<String>,
    pub agent: Option<String>,
    pub tools: Vec<String>,
    pub paths: Vec<PathPattern>,
    /// One without a port matches every port.
    pub hosts: Vec<Hosts>,
    pub rules: Vec<String>,
    pub verdicts: Vec<Verdict>,
    /// Match the differing decisions of the trial policy, and not those that were enforced.
    pub trial: bool,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            period: Timestamp::MIN..=Timestamp::MAX,
            kinds: Vec::new(),
            call: None,
            agent: None,
            tools: Vec::new(),
            paths: Vec::new(),
            hosts: Vec::new(),
            rules: Vec::new(),
            verdicts: Vec::new(),
            trial: false,
        }
    }
}

/// Matches whole components of a path, and everything below them. `*` matches any text.
#[derive(Clone)]
pub(crate) struct PathPattern {
    pub text: String,
    regex: Regex,
}

impl PathPattern {
    pub(crate) fn new(text: &str) -> Result<Self, &'static str> {
        if text.is_empty() || text.len() > 4096 {
            return Err("expected a path of 1 to 4,096 bytes");
        }
        // Case is folded because a file system may ignore it, and an extra match is safer than a missed one.
        let folded = fold(text.trim_start_matches("./").trim_end_matches('/'));
        let parts: Vec<String> = folded.split('*').map(regex::escape).collect();
        let start = if text.starts_with('/') { "^" } else { "(^|/)" };
        let regex = Regex::new(&format!("(?s){start}{}(/|$)", parts.join(".*"))).map_err(|_| "it has too many *")?;
        Ok(Self {
            text: text.into(),
            regex,
        })
    }
}

impl Filter {
    /// Whether the rest of the record is worth parsing.
    pub(super) fn may_match(&self, header: &Header, time: Timestamp, unfinished: bool) -> bool {
        let is_kind = |kind: &str| self.kinds.iter().any(|asked| asked == kind);
        let is_of_kind = match (self.kinds.is_empty(), unfinished) {
            (true, true) => true,
            // An unfinished intent counts as a call, unless it was already shown as an intent.
            (false, true) => is_kind("call") && !is_kind("intent"),
            (true, false) => !matches!(header.kind, "intent" | "segment" | "checkpoint"),
            (false, false) => is_kind(header.kind),
        };
        is_of_kind && self.period.contains(&time) && (self.call.is_none() || self.call.as_deref() == header.id)
    }

    pub(super) fn matches(&self, event: &Event) -> bool {
        // By default the start of an operator's stream is left out: the action after it says as much.
        let is_operators_start = matches!(&event.record, Record::Start(start) if start.operator);
        !(is_operators_start && self.kinds.is_empty())
            && (self.agent.is_none() || self.agent.as_deref() == event.agent())
            && (self.tools.is_empty() || self.tools.iter().any(|tool| event.tool() == Some(tool)))
            && self.matches_decisions(event)
    }

    /// Path, host, rule and verdict must match the same decisions. So a search that was allowed, but
    /// was refused `.env`, does not count as an allowed access to `.env`.
    fn matches_decisions(&self, event: &Event) -> bool {
        let is_named = || self.paths.is_empty() || self.is_changed_or_read_in(event) || self.is_requested_in(event);
        let needs_no_decision = !self.trial && self.rules.is_empty() && self.hosts.is_empty();
        if needs_no_decision && self.verdicts.is_empty() && is_named() {
            return true;
        }
        let verdict = |decision: &AnyDecision| self.is_about(decision).then_some(decision.verdict);
        let mut verdicts: Vec<Verdict> = if self.trial {
            event.trial_decisions().filter_map(verdict).collect()
        } else {
            let of_traffic = event.traffic().iter().filter(|traffic| self.is_about_traffic(traffic));
            let decided = event.decisions().iter().filter_map(verdict);
            decided.chain(of_traffic.map(|traffic| traffic.verdict)).collect()
        };
        if needs_no_decision && event.is_denied_without_rule() && (!verdicts.is_empty() || is_named()) {
            verdicts.push(Verdict::Deny);
        }
        // A command's reads and changes come with decisions only where the policy objected, and nothing
        // keeps an unconfined command from what it names.
        let was_reached =
            || self.is_changed_or_read_in(event) || (event.ran_unconfined() && self.is_requested_in(event));
        if needs_no_decision && verdicts.is_empty() && was_reached() {
            verdicts.push(Verdict::Allow);
        }
        let holds = |asked: &Verdict| match asked {
            // A file that could be listed but not read does not count as allowed.
            Verdict::Allow if !self.trial => verdicts.iter().all(|verdict| verdict == asked),
            _ => verdicts.contains(asked),
        };
        !verdicts.is_empty() && (self.verdicts.is_empty() || self.verdicts.iter().any(holds))
    }

    fn is_about(
        &self,
        AnyDecision {
            resource,
            rules,
            connection,
            ..
        }: &AnyDecision,
    ) -> bool {
        let is_at_path = || {
            [resource.absolute(), resource.path.clone()]
                .iter()
                .flatten()
                .any(|path| self.is_path(path))
        };
        self.is_by(rules) && self.is_to(connection.as_deref()) && (self.paths.is_empty() || is_at_path())
    }

    fn is_about_traffic(&self, traffic: &Traffic) -> bool {
        self.is_by(&traffic.rules) && self.is_to(Some(&traffic.connection)) && self.paths.is_empty()
    }

    fn is_by(&self, rules: &[String]) -> bool {
        self.rules.is_empty() || rules.iter().any(|rule| self.rules.contains(rule))
    }

    fn is_to(&self, connection: Option<&Connection>) -> bool {
        let is_named = |to: &Connection| {
            let matches = |hosts: &Hosts| hosts.covers_name(&to.host) && hosts.port.is_none_or(|port| port == to.port);
            self.hosts.iter().any(matches)
        };
        self.hosts.is_empty() || connection.is_some_and(is_named)
    }

    fn is_changed_or_read_in(&self, event: &Event) -> bool {
        let root = event
            .decisions()
            .iter()
            .find_map(|decision| decision.resource.root.as_deref());
        let changed = event
            .changes()
            .iter()
            .map(|change| &change.path)
            .chain(event.read_paths())
            .chain(event.recovered_paths());
        let in_root = changed.clone().filter_map(|path| path.strip_prefix(root?));
        changed
            .map(String::as_str)
            .chain(in_root)
            .any(|path| self.is_path(path))
    }

    fn is_requested_in(&self, event: &Event) -> bool {
        // A command may only have tried a path, or its reads may not be on record. So the words of its line match too.
        let words = event
            .command()
            .into_iter()
            .flat_map(|line| line.split(|c| " \t\n'\"`;|&<>()=".contains(c)));
        event.requested_paths().chain(words).any(|path| self.is_path(path))
    }

    fn is_path(&self, path: &str) -> bool {
        let path = fold(path);
        self.paths.iter().any(|pattern| pattern.regex.is_match(&path))
    }
}
