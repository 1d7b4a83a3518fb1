//! All that the log holds of one call, as labelled lines.

use super::event::Event;
use super::record::{AnyDecision, Approval, Change, Status, Traffic};
use crate::policy::Verdict;

/// A label, and the lines beside it. Empty lines are not to be shown.
type Section = (&'static str, Vec<String>);

pub(crate) fn sections(stream: &str, event: &Event) -> Vec<Section> {
    let mut sections = vec![
        ("Call", joined([event.id().map(Into::into)])),
        ("Time", vec![format!("{:.6}", event.time)]),
        (
            "Record",
            vec![format!("{} {} of stream {stream}", event.kind, event.seq)],
        ),
    ];
    let Some(call) = event.call() else {
        sections.extend([("Result", result(event)), ("Paths", event.recovered_paths().to_vec())]);
        return sections;
    };
    let agent = [
        Some(call.agent.to_string()),
        (!call.groups.is_empty()).then(|| format!("in {}", call.groups.join(" and "))),
        Some(call.transport.to_string()),
        call.peer.map(|peer| peer.to_string()),
    ];
    let tool = [Some(call.tool.to_string()), call.method.as_deref().map(Into::into)];
    let arguments = call.arguments.as_object().into_iter().flatten();
    let command = [
        call.sandbox.as_ref().map(|tier| format!("sandbox {tier}")),
        call.returncode.map(|code| format!("exit {code}")),
    ];
    let walk = call.walk.map(|walk| {
        format!(
            "{} listed, {} hidden, {} refused",
            walk.listed, walk.hidden, walk.refused
        )
    });
    let reads = call.reads.as_ref().map(|reads| {
        let caveat = format!("NOT all: at least {} files were opened", reads.count);
        reads.paths.iter().cloned().chain((!reads.complete).then_some(caveat))
    });
    sections.extend([
        ("Agent", joined(agent)),
        ("Tool", joined(tool)),
        (
            "Arguments",
            arguments.map(|(name, value)| format!("{name} = {value}")).collect(),
        ),
        ("Result", result(event)),
        ("Command", joined(command)),
        ("Approval", joined([event.approval().map(approval)])),
        ("Policy", vec![call.policy.to_string()]),
        (
            "Decisions",
            call.decisions.iter().map(|made| decision(made, None)).collect(),
        ),
        ("Network", call.network.iter().map(traffic).collect()),
        ("Walk", joined([walk])),
        ("Read", reads.into_iter().flatten().collect()),
        (
            if event.kind == "intent" { "Planned" } else { "Changes" },
            call.changes.iter().flat_map(change).collect(),
        ),
        ("Trial", trial(event)),
    ]);
    sections
}

/// One line of the parts that are present.
fn joined<const N: usize>(parts: [Option<String>; N]) -> Vec<String> {
    let present = parts.into_iter().flatten().filter(|part| !part.is_empty());
    vec![present.collect::<Vec<_>>().join(", ")]
}

fn result(event: &Event) -> Vec<String> {
    joined([
        Some(event.result().name().into()),
        event
            .unfinished
            .then(|| "still running, or its server died in it".into()),
        event.outcome().filter(|outcome| *outcome != "ok").map(Into::into),
        event.reason().map(Into::into),
        event
            .call()
            .and_then(|call| call.duration_us)
            .map(|micros| format!("{:.1} ms", micros as f64 / 1000.0)),
    ])
}

fn approval(approval: &Approval) -> String {
    match &approval.status {
        Status::Pending => approval.describe(),
        Status::Approved(answer) | Status::Denied(answer) => {
            format!("{} at {} (approval {})", approval.describe(), answer.time, approval.id)
        }
    }
}

fn trial(event: &Event) -> Vec<String> {
    let Some(trial) = event.trial() else {
        return Vec::new();
    };
    let heading = format!("policy {} differs in {}:", trial.policy, trial.count);
    let differences = trial
        .differences
        .iter()
        .map(|difference| decision(&difference.decision, Some(difference.enforced)));
    std::iter::once(heading).chain(differences).collect()
}

/// `enforced` is the verdict that applied, if the decision is that of a trial policy.
fn decision(decision: &AnyDecision, enforced: Option<Verdict>) -> String {
    let folder = match decision.resource.absolute() {
        Some(folder) if decision.resource.line.is_some() => format!("  in {folder}"),
        _ => String::new(),
    };
    let enforced = enforced
        .map(|verdict| format!("; enforced: {}", verdict.name()))
        .unwrap_or_default();
    let host = decision
        .connection
        .as_ref()
        .map(|connection| format!("  to {connection}"))
        .unwrap_or_default();
    let standing = decision
        .standing
        .as_ref()
        .map(|standing| format!("; standing approval {}", standing.describe()))
        .unwrap_or_default();
    format!(
        "{:8}  {:7}  {}{folder}{host}  [{}{standing}{enforced}]",
        decision.verdict.name(),
        decision.action,
        decision.resource.describe(),
        decision.rule_names().join(", ")
    )
}

fn traffic(traffic: &Traffic) -> String {
    let Traffic {
        connection,
        count,
        sent,
        received,
        ..
    } = traffic;
    let has_bytes = traffic.failure.is_none() && connection.method.is_none() && *count > 0;
    let bytes = has_bytes.then(|| format!(", {sent} bytes sent, {received} received"));
    let notes = [
        Some(traffic.verdict.name().into()),
        Some(traffic.rules.join(", ")),
        traffic
            .standing
            .as_ref()
            .map(|standing| format!("standing approval {}", standing.describe())),
        traffic.failure.clone(),
    ];
    // An intent has no counts.
    let outcome = if *count == 0 {
        "planned".into()
    } else {
        format!("{} x{count}", traffic.outcome())
    };
    format!(
        "{outcome:12}  {connection}{}  [{}]",
        bytes.unwrap_or_default(),
        joined(notes).concat()
    )
}

fn change(change: &Change) -> impl Iterator<Item = String> {
    let lines = [
        Some(format!(
            "{} {} {}",
            change.action.name(),
            change.kind.name(),
            change.path
        )),
        change.before.as_ref().map(|digest| format!("  before {digest}")),
        change.after.as_ref().map(|digest| format!("  after  {digest}")),
        change.appended.as_ref().map(|added| {
            format!(
                "  appended {} bytes at {}: {}",
                added.length, added.offset, added.sha256
            )
        }),
    ];
    lines.into_iter().flatten()
}
