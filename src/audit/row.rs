//! A record in a few words, the same at the terminal, in CSV and in the report.

use serde::Serialize;

use super::event::{Approval, Decided, Event, Trial};
use crate::policy::Verdict;

/// Stands for the rule where Cedar denied because none permits.
const NO_RULE: &str = "(no rule permits it)";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Ending {
    Ok,
    Denied,
    /// For a person's approval.
    Held,
    Failed,
    Unfinished,
}

impl Ending {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Denied => "denied",
            Self::Held => "held",
            Self::Failed => "failed",
            Self::Unfinished => "unfinished",
        }
    }
}

impl Approval {
    pub(crate) fn describe(&self) -> String {
        let part = |word, value: &Option<String>| {
            value
                .as_ref()
                .map(|value| format!(" {word} {value}"))
                .unwrap_or_default()
        };
        match self.status.as_str() {
            "pending" => format!("approval {} pending", self.id),
            status => format!("{status}{}{}", part("by", &self.by), part("via", &self.via)),
        }
    }
}

impl Decided {
    pub(crate) fn rule_names(&self) -> impl Iterator<Item = &str> {
        let is_default = self.rules.is_empty() && self.verdict != Verdict::Allow;
        self.rules
            .iter()
            .map(String::as_str)
            .chain(is_default.then_some(NO_RULE))
    }
}

impl Event {
    pub(crate) fn ending(&self) -> Ending {
        let is_declined = self
            .approval
            .as_ref()
            .is_some_and(|approval| approval.status == "denied");
        match (self.kind.as_str(), self.outcome.as_deref()) {
            _ if self.unfinished => Ending::Unfinished,
            _ if is_declined || self.is_denied_outright() => Ending::Denied,
            ("rejected", _) | (_, Some("POLICY_DENIED")) => Ending::Denied,
            (_, Some("APPROVAL_REQUIRED")) => Ending::Held,
            ("invalid", _) | ("reload", Some("refused")) => Ending::Failed,
            ("call", Some(outcome)) if outcome != "ok" => Ending::Failed,
            _ => Ending::Ok,
        }
    }

    /// The tool, or the kind of a record that is no call.
    pub(crate) fn what(&self) -> String {
        match &self.tool {
            Some(tool) if self.kind == "call" || self.unfinished => tool.clone(),
            _ => format!("({})", self.kind),
        }
    }

    /// The command, the paths, or what else the record is about.
    pub(crate) fn subject(&self) -> String {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let which = if matches!(self.trial, Some(Trial::Is(true))) {
            "trial policy"
        } else {
            "policy"
        };
        match self.kind.as_str() {
            "operator" => self.act(),
            "start" if self.operator => format!("{}@{} runs a command", text(&self.os_user), text(&self.host)),
            "start" => format!(
                "{}@{} serves {}",
                text(&self.os_user),
                text(&self.host),
                self.roots.join(", ")
            ),
            "reload" => match &self.error {
                // The lines after these draw the place in the source.
                Some(error) => {
                    let cause: Vec<&str> = error
                        .lines()
                        .take(2)
                        .map(|line| line.trim_start_matches("  x "))
                        .collect();
                    format!("{which} refused: {}", cause.join(" "))
                }
                None => format!("{which} {:.12} applied", text(&self.policy)),
            },
            "rejected" => format!("HTTP {} to {}", self.status.unwrap_or_default(), text(&self.peer)),
            "recovery" => format!("{}: {}", text(&self.outcome), some_of(self.paths.clone())),
            "checkpoint" if self.sealed => "sealed".into(),
            _ => self
                .command()
                .map_or_else(|| some_of(self.main_paths()), |line| format!("$ {line}")),
        }
    }

    /// What an operator did.
    fn act(&self) -> String {
        let Self {
            request,
            unsigned,
            to,
            segments,
            ..
        } = self;
        let [by, agent, stream] = [&self.by, &self.agent, &self.stream].map(|text| text.as_deref().unwrap_or_default());
        let done = match self.action.as_str() {
            "token_create" => {
                let groups = if self.groups.is_empty() {
                    String::new()
                } else {
                    format!(" in {}", self.groups.join(", "))
                };
                let until = self
                    .expires
                    .as_ref()
                    .map(|time| format!(", until {time}"))
                    .unwrap_or_default();
                format!("made a token for {agent}{groups}{until}")
            }
            "token_revoke" => format!("revoked the token of {agent}"),
            "approve" => format!("approved request {request}: {}", some_of(self.needs.clone())),
            "deny" => format!("denied request {request}: {}", some_of(self.needs.clone())),
            "seal" => format!("sealed the dead stream {stream} as found (unsigned records: {unsigned})"),
            "archive" => format!("archived to {to} (segments: {segments})"),
            other => other.into(),
        };
        format!("{by} {done}")
    }

    /// What was refused, else changed, else read, else looked at, else asked for.
    fn main_paths(&self) -> Vec<String> {
        let path = |decision: &Decided| decision.resource.absolute();
        let decided = || self.decisions.iter();
        let choices: [&dyn Fn() -> Vec<String>; 5] = [
            &|| {
                self.objections()
                    .filter(|_| self.ending() != Ending::Ok)
                    .filter_map(path)
                    .collect()
            },
            &|| self.changes.iter().map(|change| change.path.clone()).collect(),
            &|| {
                decided()
                    .filter(|one| self.walk.is_none() && one.action == "read")
                    .filter_map(path)
                    .collect()
            },
            &|| {
                decided()
                    .filter(|_| !self.is_denied_outright())
                    .filter_map(path)
                    .take(1)
                    .collect()
            },
            &|| self.paths_asked().map(Into::into).collect(),
        ];
        choices
            .iter()
            .map(|choice| choice())
            .find(|paths| !paths.is_empty())
            .unwrap_or_default()
    }

    /// The rules that denied something, or asked for approval.
    pub(crate) fn objecting_rules(&self) -> Vec<&str> {
        distinct(self.objections().flat_map(Decided::rule_names).collect())
    }

    /// Where the trial policy would have decided otherwise.
    pub(crate) fn trial_note(&self) -> Option<String> {
        let Some(Trial::Differs { count, differences, .. }) = &self.trial else {
            return None;
        };
        let first = differences.first()?;
        let rules = first.rule_names().collect::<Vec<_>>().join(", ");
        let more = if *count > 1 {
            format!(" and {} more", count - 1)
        } else {
            String::new()
        };
        Some(format!(
            "trial policy: {} {} by {rules}{more}",
            first.verdict.name(),
            first.action
        ))
    }

    pub(crate) fn notes(&self) -> Vec<String> {
        let rules = self.objecting_rules().join(", ");
        let left_out = self
            .walk
            .as_ref()
            .map_or(0, |walk| walk.hidden.saturating_add(walk.refused));
        let changes = self.changes.len();
        let notes = [
            self.reason
                .clone()
                .filter(|_| rules.is_empty() || self.ending() == Ending::Failed),
            (left_out > 0).then(|| format!("{left_out} left out")),
            Some(rules).filter(|rules| !rules.is_empty()),
            self.approval.as_ref().map(Approval::describe),
            self.returncode.map(|code| format!("exit {code}")),
            match self.changes.as_slice() {
                [] => None,
                _ if self.kind == "intent" => Some(format!("{changes} planned")),
                [only] if self.command().is_none() => Some(only.action.clone()),
                _ => Some(self.counted_changes()),
            },
            self.trial_note(),
            (!self.guards_off.is_empty()).then(|| format!("guards off: {}", self.guards_off.join(", "))),
            self.trial_policy
                .as_ref()
                .map(|digest| format!("trial policy {digest:.12}")),
            (self.unrecorded > 0).then(|| format!("and {} like it", self.unrecorded)),
        ];
        notes.into_iter().flatten().collect()
    }

    /// A deletion must not pass for an edit.
    fn counted_changes(&self) -> String {
        let deleted = self.changes.iter().filter(|change| change.action == "delete").count();
        let counts = [(self.changes.len() - deleted, "changed"), (deleted, "deleted")];
        let parts = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, word)| format!("{count} {word}"));
        parts.collect::<Vec<_>>().join(", ")
    }
}

fn distinct<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items
}

fn some_of(paths: Vec<String>) -> String {
    match distinct(paths).as_slice() {
        [first, _, rest @ ..] if !rest.is_empty() => format!("{first} and {} more", rest.len() + 1),
        few => few.join(", "),
    }
}
