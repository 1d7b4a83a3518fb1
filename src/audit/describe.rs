//! Describes a record in a few words, which are the same at the terminal, in CSV and in the report.
//! This module does no I/O.

use std::collections::BTreeSet;

use serde::Serialize;

use super::event::Event;
use super::record::{AnsweredRequest, AnyDecision, AnyResource, Approval, Call, Operator, OperatorAction};
use super::record::{Record, Reload, Reloaded, StandingApproval, Start, Status, Traffic, Via};
use crate::policy::{Action, Verdict};

/// Shown in place of a rule where Cedar denied because no rule permits.
const NO_RULE: &str = "(no rule permits it)";

/// How a request ended: the `RESULT` column.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum CallResult {
    Ok,
    Denied,
    /// It needs a person's approval.
    Held,
    Failed,
    Unfinished,
}

impl CallResult {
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
        let (status, answer) = match &self.status {
            Status::Pending => return format!("approval {} pending", self.id),
            Status::Approved(answer) => ("approved", answer),
            Status::Denied(answer) => ("denied", answer),
        };
        let via = match answer.via {
            Via::Cli => "cli",
            Via::Elicitation => "elicitation",
            Via::Console => "console",
        };
        let until = answer
            .remembered_until
            .map(|until| format!(", remembered until {until:.0}"));
        let reason = answer.reason.as_ref().map(|reason| format!(": {reason}"));
        format!(
            "{status} by {} via {via}{}",
            answer.by,
            until.or(reason).unwrap_or_default()
        )
    }
}

impl StandingApproval {
    pub(crate) fn describe(&self) -> String {
        format!("{} ({})", self.scope, self.id.as_deref().unwrap_or("--approve"))
    }
}

impl Traffic {
    pub(crate) fn outcome(&self) -> &'static str {
        match self.failure {
            None => "reached",
            Some(_) if self.is_unreachable() => "unreachable",
            Some(_) => "refused",
        }
    }
}

impl AnyResource {
    pub(crate) fn describe(&self) -> String {
        match (&self.line, self.absolute()) {
            (Some(line), _) => format!("$ {line}"),
            (None, Some(path)) => path,
            (None, None) => self.name.clone().unwrap_or_default(),
        }
    }
}

impl AnyDecision {
    pub(crate) fn rule_names(&self) -> Vec<&str> {
        if self.rules.is_empty() && self.verdict != Verdict::Allow {
            vec![NO_RULE]
        } else {
            self.rules.iter().map(String::as_str).collect()
        }
    }
}

impl Event<'_> {
    pub(crate) fn result(&self) -> CallResult {
        let approval = self.approval().map(|approval| &approval.status);
        match (self.kind, self.outcome()) {
            _ if self.unfinished => CallResult::Unfinished,
            _ if matches!(approval, Some(Status::Denied(_))) || self.is_denied_without_rule() => CallResult::Denied,
            ("rejected", _) | (_, Some("POLICY_DENIED")) => CallResult::Denied,
            (_, Some("APPROVAL_REQUIRED")) => CallResult::Held,
            ("invalid", _) | ("reload", Some("refused")) => CallResult::Failed,
            ("call", Some(outcome)) if outcome != "ok" => CallResult::Failed,
            _ => CallResult::Ok,
        }
    }

    pub(crate) fn tool_or_kind(&self) -> String {
        match self.tool() {
            Some(tool) if self.kind == "call" || self.unfinished => tool.into(),
            _ => format!("({})", self.kind),
        }
    }

    /// The command, the paths, or whatever else the record is about.
    pub(crate) fn subject(&self) -> String {
        match &self.record {
            Record::Operator(Operator { by, action }) => format!("{by} {}", describe_action(action)),
            Record::Start(start) => describe_start(start),
            Record::Reload(reload) => describe_reload(reload),
            Record::Rejected(rejected) => match rejected.peer {
                Some(peer) => format!("HTTP {} to {peer}", rejected.status),
                None => format!("HTTP {} to ", rejected.status),
            },
            Record::Recovery(recovery) => format!("{}: {}", recovery.outcome, abbreviate(&recovery.paths)),
            Record::Checkpoint(checkpoint) if checkpoint.sealed => "sealed".into(),
            Record::Checkpoint(_) | Record::Segment(_) | Record::Invalid(_) => String::new(),
            Record::Call(call) | Record::Intent(call) => match self.command() {
                Some(line) => format!("$ {line}"),
                None => abbreviate(&self.main_paths(call)),
            },
        }
    }

    /// The paths that were refused, or else changed, or else read, or else first decided, or else requested.
    fn main_paths(&self, call: &Call<AnyDecision>) -> Vec<String> {
        let path = |decision: &AnyDecision| decision.resource.absolute();
        let refused: Vec<String> = self.objections().filter_map(path).collect();
        if !refused.is_empty() && self.result() != CallResult::Ok {
            return refused;
        }
        if !call.changes.is_empty() {
            return call.changes.iter().map(|change| change.path.clone()).collect();
        }
        let read: Vec<String> = call
            .decisions
            .iter()
            .filter(|decision| decision.action == "read")
            .filter_map(path)
            .collect();
        if !read.is_empty() && call.walk.is_none() {
            return read;
        }
        match call.decisions.iter().find_map(path) {
            Some(first) if !self.is_denied_without_rule() => vec![first],
            _ => self.requested_paths().map(Into::into).collect(),
        }
    }

    /// Each host that a command tried, with how that went.
    pub(crate) fn hosts(&self) -> Vec<String> {
        distinct(
            self.traffic()
                .iter()
                .map(|traffic| format!("{} {}", traffic.connection.hosts(), traffic.outcome())),
        )
    }

    /// The rules that denied something or asked for approval.
    pub(crate) fn objecting_rules(&self) -> Vec<&str> {
        distinct(self.objections().flat_map(AnyDecision::rule_names))
    }

    /// Says where the trial policy would have decided differently.
    pub(crate) fn trial_note(&self) -> Option<String> {
        let first = self.trial_decisions().next()?;
        let more = match self.trial()?.count {
            0 | 1 => String::new(),
            count => format!(" and {} more", count - 1),
        };
        Some(format!(
            "trial policy: {} {} by {}{more}",
            first.verdict.name(),
            first.action,
            first.rule_names().join(", ")
        ))
    }

    /// What is shown in brackets after the subject.
    pub(crate) fn notes(&self) -> Vec<String> {
        let notes = match &self.record {
            Record::Call(call) | Record::Intent(call) => self.call_notes(call),
            Record::Start(start) => vec![
                (start.guards_off.as_ref())
                    .filter(|guards| !guards.is_empty())
                    .map(|guards| format!("guards off: {}", guards.join(", "))),
                (start.trial_policy.as_ref()).map(|digest| format!("trial policy {digest:.12}")),
            ],
            Record::Rejected(rejected) => vec![
                Some(rejected.reason.clone()),
                (rejected.unrecorded > 0).then(|| format!("and {} like it", rejected.unrecorded)),
            ],
            _ => vec![self.reason().map(Into::into)],
        };
        notes.into_iter().flatten().collect()
    }

    fn call_notes(&self, call: &Call<AnyDecision>) -> Vec<Option<String>> {
        let rules = self.objecting_rules().join(", ");
        let left_out = call.walk.map_or(0, |walk| walk.hidden.saturating_add(walk.refused));
        vec![
            self.reason()
                .filter(|_| rules.is_empty() || self.result() == CallResult::Failed)
                .map(Into::into),
            (left_out > 0).then(|| format!("{left_out} left out")),
            Some(rules).filter(|rules| !rules.is_empty()),
            self.approval().map(Approval::describe),
            self.granted_note("revealed", |decision| decision.action == Action::Reveal.name()),
            self.granted_note("used", |decision| decision.for_command),
            self.traffic_note("reached"),
            self.traffic_note("refused"),
            note(
                "with the credential",
                self.traffic().iter().filter_map(|traffic| {
                    traffic
                        .connection
                        .credential
                        .clone()
                        .filter(|_| traffic.failure.is_none())
                }),
            ),
            note(
                "by the standing approval",
                self.standing_approvals().map(StandingApproval::describe),
            ),
            call.returncode.map(|code| format!("exit {code}")),
            self.changes_note(),
            self.trial_note(),
        ]
    }

    fn traffic_note(&self, outcome: &str) -> Option<String> {
        let verb = if self.kind == "intent" {
            "about to reach"
        } else {
            outcome
        };
        let lines = self
            .traffic()
            .iter()
            .filter(|traffic| traffic.outcome() == outcome && !traffic.connection.publish);
        note(verb, lines.map(|traffic| traffic.connection.hosts().to_string()))
    }

    fn standing_approvals(&self) -> impl Iterator<Item = &StandingApproval> {
        let before_the_run = self
            .decisions()
            .iter()
            .filter_map(|decision| decision.standing.as_deref());
        before_the_run.chain(self.traffic().iter().filter_map(|traffic| traffic.standing.as_ref()))
    }

    /// Names the files of the decisions that `is_wanted`, if they were allowed or approved and the call went ahead.
    fn granted_note(&self, verb: &str, is_wanted: impl Fn(&AnyDecision) -> bool) -> Option<String> {
        let is_approved = matches!(
            self.approval().map(|approval| &approval.status),
            Some(Status::Approved(_))
        );
        let is_granted = |decision: &AnyDecision| match decision.verdict {
            Verdict::Allow => true,
            Verdict::Approval => is_approved || decision.standing.is_some(),
            Verdict::Deny => false,
        };
        let granted = self
            .decisions()
            .iter()
            .filter(|decision| is_wanted(decision) && is_granted(decision));
        let paths: Vec<String> = granted.filter_map(|decision| decision.resource.absolute()).collect();
        // A command's changes may be refused after it has run.
        let went_ahead = self.returncode().is_some() || !matches!(self.result(), CallResult::Denied | CallResult::Held);
        (went_ahead && !paths.is_empty()).then(|| format!("{verb} {}", abbreviate(&paths)))
    }

    /// Deletions are counted separately, so that one is not mistaken for an edit.
    fn changes_note(&self) -> Option<String> {
        let changes = self.changes();
        let deleted = changes.iter().filter(|change| change.action == Action::Delete).count();
        Some(match changes {
            [] => return None,
            _ if self.kind == "intent" => format!("{} planned", changes.len()),
            [only] if self.command().is_none() => only.action.name().into(),
            _ if deleted == 0 => format!("{} changed", changes.len()),
            _ if deleted == changes.len() => format!("{deleted} deleted"),
            _ => format!("{} changed, {deleted} deleted", changes.len() - deleted),
        })
    }
}

fn describe_start(start: &Start) -> String {
    let user = start.os_user.as_deref().unwrap_or_default();
    let host = start.host.as_deref().unwrap_or_default();
    if start.operator {
        format!("{user}@{host} runs a command")
    } else {
        format!("{user}@{host} serves {}", start.roots.join(", "))
    }
}

fn describe_reload(reload: &Reload) -> String {
    let which = if reload.trial { "trial policy" } else { "policy" };
    match &reload.outcome {
        Reloaded::Applied { policy, .. } => format!("{which} {policy:.12} applied"),
        Reloaded::Refused { error } => {
            // The first two lines give the cause. The rest quote the policy's source.
            let cause = error.lines().take(2).map(|line| line.trim_start_matches("  x "));
            format!("{which} refused: {}", cause.collect::<Vec<_>>().join(" "))
        }
    }
}

fn describe_action(action: &OperatorAction) -> String {
    match action {
        OperatorAction::TokenCreate {
            agent,
            groups,
            expires,
            approver,
        } => {
            let groups = if groups.is_empty() {
                String::new()
            } else {
                format!(" in {}", groups.join(", "))
            };
            let until = expires.map(|time| format!(", until {time}")).unwrap_or_default();
            let token = if *approver { "an approver's token" } else { "a token" };
            format!("made {token} for {agent}{groups}{until}")
        }
        OperatorAction::TokenRotate { agent, old_expires, .. } => {
            format!("rotated the token of {agent}; the old one works until {old_expires:.0}")
        }
        OperatorAction::TokenRevoke { agent } => format!("revoked the token of {agent}"),
        OperatorAction::Approve(AnsweredRequest {
            request,
            needs,
            remembered,
            remembered_until,
            ..
        }) => {
            let kept =
                remembered_until.map(|until| format!("; remembered until {until:.0}: {}", remembered.join(", ")));
            format!(
                "approved request {request}: {}{}",
                abbreviate(needs),
                kept.unwrap_or_default()
            )
        }
        OperatorAction::Forget { agent, approvals } => {
            let approvals = Vec::from_iter(approvals.iter().map(StandingApproval::describe));
            format!("ended the standing approvals of {agent}: {}", abbreviate(&approvals))
        }
        OperatorAction::Freeze { agent } => format!("froze {}", agent.as_deref().unwrap_or("all agents")),
        OperatorAction::Thaw { agent } => format!("thawed {}", agent.as_deref().unwrap_or("all agents")),
        OperatorAction::Deny(answered) => {
            let reason = answered
                .reason
                .as_ref()
                .map(|reason| format!("; reason: {reason}"))
                .unwrap_or_default();
            format!(
                "denied request {}: {}{reason}",
                answered.request,
                abbreviate(&answered.needs)
            )
        }
        OperatorAction::Seal { stream, unsigned } => {
            format!("sealed the dead stream {stream} as found (unsigned records: {unsigned})")
        }
        OperatorAction::Archive { to, segments, .. } => format!("archived to {} (segments: {segments})", to.display()),
        OperatorAction::RotateKey { new_key, .. } => format!("rotated the signing key to {new_key}"),
        OperatorAction::Prune { until, segments, .. } => {
            format!("pruned the log up to {until:.0} (segments: {segments})")
        }
        OperatorAction::Other { action, .. } => action.clone(),
    }
}

fn note(lead_in: &str, items: impl Iterator<Item = String>) -> Option<String> {
    let items = Vec::from_iter(items);
    (!items.is_empty()).then(|| format!("{lead_in} {}", abbreviate(&items)))
}

fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    BTreeSet::from_iter(items).into_iter().collect()
}

/// Names one or two items. Of three or more, it names the first and counts the rest.
fn abbreviate(items: &[String]) -> String {
    match distinct(items.iter().map(String::as_str)).as_slice() {
        [first, _, rest @ ..] if !rest.is_empty() => format!("{first} and {} more", rest.len() + 1),
        few => few.join(", "),
    }
}
