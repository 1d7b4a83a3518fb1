//! All that the log holds of one call, for a person to read.

use crate::audit::event::{Changed, Decided, Event, Trial};
use crate::cli::terminal::inline;

pub(super) fn describe(stream: &str, event: &Event) -> String {
    let joined = |parts: &[Option<String>]| vec![parts.iter().flatten().cloned().collect::<Vec<_>>().join(", ")];
    let some = |text: Option<String>| Vec::from_iter(text);
    let groups = (!event.groups.is_empty()).then(|| format!("in {}", event.groups.join(" and ")));
    let result = [
        Some(event.ending().name().into()),
        event
            .unfinished
            .then(|| "still running, or its server died in it".into()),
        event.outcome.clone().filter(|outcome| outcome != "ok"),
        event.reason.clone(),
        event
            .duration_us
            .map(|micros| format!("{:.1} ms", micros as f64 / 1000.0)),
    ];
    let approval = event.approval.as_ref().map(|approval| match approval.status.as_str() {
        "pending" => approval.describe(),
        _ => {
            let time = approval
                .time
                .as_ref()
                .map(|time| format!(" at {time}"))
                .unwrap_or_default();
            format!("{}{time} (approval {})", approval.describe(), approval.id)
        }
    });
    let walk = event.walk.as_ref();
    let walk = walk.map(|walk| {
        format!(
            "{} listed, {} hidden, {} refused",
            walk.listed, walk.hidden, walk.refused
        )
    });
    let trial = match &event.trial {
        Some(Trial::Differs {
            policy,
            count,
            differences,
        }) => {
            let heading = format!("policy {policy} differs in {count}:");
            std::iter::once(heading)
                .chain(differences.iter().map(decision))
                .collect()
        }
        _ => Vec::new(),
    };
    let sections = [
        ("Call", some(event.id.clone())),
        ("Time", vec![format!("{:.6}", event.time)]),
        (
            "Record",
            vec![format!("{} {} of stream {stream}", event.kind, event.seq)],
        ),
        (
            "Agent",
            joined(&[event.agent.clone(), groups, event.transport.clone(), event.peer.clone()]),
        ),
        ("Tool", joined(&[event.tool.clone(), event.method.clone()])),
        (
            "Arguments",
            event
                .arguments
                .iter()
                .map(|(name, value)| format!("{name} = {value}"))
                .collect(),
        ),
        ("Result", joined(&result)),
        (
            "Command",
            joined(&[
                event.sandbox.as_ref().map(|tier| format!("sandbox {tier}")),
                event.returncode.map(|code| format!("exit {code}")),
            ]),
        ),
        ("Approval", some(approval)),
        ("Policy", some(event.policy.clone())),
        ("Decisions", event.decisions.iter().map(decision).collect()),
        ("Walk", some(walk)),
        (
            if event.kind == "intent" { "Planned" } else { "Changes" },
            event.changes.iter().flat_map(change).collect(),
        ),
        ("Paths", event.paths.clone()),
        ("Trial", trial),
    ];
    let mut text = String::new();
    for (label, lines) in sections {
        for (index, line) in lines.iter().filter(|line| !line.is_empty()).enumerate() {
            text += &format!("{:11}{}\n", if index == 0 { label } else { "" }, inline(line));
        }
    }
    text
}

fn decision(decided: &Decided) -> String {
    let Decided {
        action,
        resource,
        verdict,
        enforced,
        ..
    } = decided;
    let folder = resource
        .line
        .as_ref()
        .and(resource.absolute())
        .map(|folder| format!("  in {folder}"));
    let enforced = enforced
        .map(|verdict| format!("; enforced: {}", verdict.name()))
        .unwrap_or_default();
    let rules = decided.rule_names().collect::<Vec<_>>().join(", ");
    format!(
        "{:8}  {action:7}  {}{}  [{rules}{enforced}]",
        verdict.name(),
        resource.describe(),
        folder.unwrap_or_default()
    )
}

fn change(
    Changed {
        action,
        path,
        kind,
        before,
        after,
        appended,
    }: &Changed,
) -> impl Iterator<Item = String> {
    let digests = [("before", before), ("after ", after)];
    let digests = digests
        .into_iter()
        .filter_map(|(side, digest)| Some(format!("  {side} {}", digest.as_ref()?)));
    let appended = appended.iter().map(|added| {
        format!(
            "  appended {} bytes at {}: {}",
            added.length, added.offset, added.sha256
        )
    });
    std::iter::once(format!("{action} {kind} {path}"))
        .chain(digests)
        .chain(appended)
}
