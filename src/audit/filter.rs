//! Which records a reviewer asks for.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use regex::Regex;

use super::event::{Decided, Event};
use super::frame::Frame;
use crate::policy::{Verdict, fold};

/// All parts must hold. A list holds if it is empty, or if any of its items does.
pub(crate) struct Filter {
    pub period: RangeInclusive<Timestamp>,
    pub kinds: Vec<String>,
    pub call: Option<String>,
    pub agent: Option<String>,
    pub tools: Vec<String>,
    pub paths: Vec<PathPattern>,
    pub rules: Vec<String>,
    pub verdicts: Vec<Verdict>,
    /// Look at where the trial policy differed, instead of at the decisions that held.
    pub trial: bool,
}

/// Whole names in a path, and all that lies below them. `*` is any text.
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
        // A disk may ignore case, and a reviewer is better served by too much than by too little.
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
    pub(super) fn may_take(&self, frame: &Frame, time: Timestamp, unfinished: bool) -> bool {
        let is_kind = |kind: &str| self.kinds.iter().any(|asked| asked == kind);
        let is_of_kind = match (self.kinds.is_empty(), unfinished) {
            (true, true) => true,
            // It stands for its call, unless it was shown as an intent already.
            (false, true) => is_kind("call") && !is_kind("intent"),
            (true, false) => !matches!(frame.kind, "intent" | "segment" | "checkpoint"),
            (false, false) => is_kind(frame.kind),
        };
        is_of_kind && self.period.contains(&time) && (self.call.is_none() || self.call.as_deref() == frame.id)
    }

    pub(super) fn takes(&self, event: &Event) -> bool {
        // The act that follows says all that the start of an operator's stream does.
        !(event.operator && self.kinds.is_empty())
            && (self.agent.is_none() || self.agent == event.agent)
            && (self.tools.is_empty() || event.tool.as_ref().is_some_and(|tool| self.tools.contains(tool)))
            && self.takes_decisions(event)
    }

    /// Path, rule and verdict are asked of the same decisions. So a search that was allowed, but
    /// was refused `.env`, is no allowed access to `.env`.
    fn takes_decisions(&self, event: &Event) -> bool {
        let is_named = || self.paths.is_empty() || self.is_changed_in(event) || self.is_asked_in(event);
        let needs_no_decision = !self.trial && self.rules.is_empty();
        if needs_no_decision && self.verdicts.is_empty() && is_named() {
            return true;
        }
        let decisions = if self.trial {
            event.differences()
        } else {
            &event.decisions
        };
        let mut verdicts: Vec<Verdict> = decisions
            .iter()
            .filter(|decision| self.is_about(decision))
            .map(|decision| decision.verdict)
            .collect();
        if needs_no_decision && event.is_denied_outright() && (!verdicts.is_empty() || is_named()) {
            verdicts.push(Verdict::Deny);
        }
        // A command's changes come with decisions only where the policy objected, and nothing
        // keeps an unconfined command from what it names.
        let was_reached = || self.is_changed_in(event) || (event.ran_unconfined() && self.is_asked_in(event));
        if needs_no_decision && verdicts.is_empty() && was_reached() {
            verdicts.push(Verdict::Allow);
        }
        let holds = |asked: &Verdict| match asked {
            // To be allowed to list a file, and then not to read it, is not what anyone means by allowed.
            Verdict::Allow if !self.trial => verdicts.iter().all(|verdict| verdict == asked),
            _ => verdicts.contains(asked),
        };
        !verdicts.is_empty() && (self.verdicts.is_empty() || self.verdicts.iter().any(holds))
    }

    fn is_about(&self, Decided { resource, rules, .. }: &Decided) -> bool {
        let is_at_path = || {
            [resource.absolute(), resource.path.clone()]
                .iter()
                .flatten()
                .any(|path| self.is_path(path))
        };
        (self.rules.is_empty() || rules.iter().any(|rule| self.rules.contains(rule)))
            && (self.paths.is_empty() || is_at_path())
    }

    fn is_changed_in(&self, event: &Event) -> bool {
        let root = event
            .decisions
            .iter()
            .find_map(|decision| decision.resource.root.as_deref());
        let changed = event.changes.iter().map(|change| &change.path).chain(&event.paths);
        let in_root = changed.clone().filter_map(|path| path.strip_prefix(root?));
        changed
            .map(String::as_str)
            .chain(in_root)
            .any(|path| self.is_path(path))
    }

    fn is_asked_in(&self, event: &Event) -> bool {
        // What a command read is not on record, but what it named is.
        let words = event
            .command()
            .into_iter()
            .flat_map(|line| line.split(|c| " \t\n'\"`;|&<>()=".contains(c)));
        event.paths_asked().chain(words).any(|path| self.is_path(path))
    }

    fn is_path(&self, path: &str) -> bool {
        let path = fold(path);
        self.paths.iter().any(|pattern| pattern.regex.is_match(&path))
    }
}
