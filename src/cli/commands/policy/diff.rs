//! `fsgate policy diff`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueHint};
use serde_json::json;

use crate::admin::policy::diff::{ActionDiff, DiffRequest};
use crate::base::failure::Error;
use crate::cli::args::values::{path, seconds};
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{inline, say};
use crate::policy::compare::{Example, Finding, Side};
use crate::policy::{Kind, Resource, Verdict};

#[derive(Args)]
pub(crate) struct DiffFlags {
    /// The policy in use: a .cedar file, a folder of them, or builtin:NAME
    #[arg(value_parser = path(), value_hint = ValueHint::AnyPath)]
    old: PathBuf,
    /// The policy to take its place
    #[arg(value_parser = path(), value_hint = ValueHint::AnyPath)]
    new: PathBuf,
    /// Rules that are served beside both, such as builtin:default (repeatable)
    #[arg(long, value_name = "PATH", value_parser = path(), value_hint = ValueHint::AnyPath)]
    with: Vec<PathBuf>,
    /// The time for one action in one direction, after which it is undecided
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    solver_timeout: Duration,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &DiffFlags) -> Result<Answer, Error> {
    if !settings.gateway.policies.is_empty() {
        tracing::warn!("OLD and NEW take the place of --policy. Name rules that belong to both with --with");
    }
    let request = DiffRequest {
        gateway: &settings.gateway,
        caller: &settings.caller,
        old: &flags.old,
        new: &flags.new,
        common: &flags.with,
        timeout: flags.solver_timeout,
    };
    let diff = request.run(progress::items("Comparing actions"))?;
    let wider = names(&diff.actions, |row| matches!(row.wider, Finding::Yes { .. }));
    let open = names(&diff.actions, |row| matches!(row.wider, Finding::Undecided { .. }));
    let (result, summary) = if !wider.is_empty() {
        ("wider", format!("WIDER: NEW allows more than OLD, for {wider}."))
    } else if !open.is_empty() {
        (
            "undecided",
            format!("UNDECIDED: NEW may allow more than OLD, for {open}."),
        )
    } else if diff.actions.iter().all(|row| matches!(row.narrower, Finding::No)) {
        (
            "not_wider",
            "OK: NEW and OLD give the same verdicts, for every caller and root.".into(),
        )
    } else {
        (
            "not_wider",
            "OK: NEW allows nothing that OLD did not, for every caller and root.".into(),
        )
    };
    if flags.json {
        say(
            &json!({ "result": result, "old": diff.old_digest, "new": diff.new_digest, "actions": diff.actions })
                .to_string(),
        );
    } else {
        diff.actions.iter().for_each(print);
        say(&format!("\n{summary}"));
    }
    match result {
        "wider" => Ok(Answer::No),
        "not_wider" => Ok(Answer::Yes),
        _ => Err(Error::new(
            "there is neither a proof nor an example. `fsgate policy replay` tries NEW on real calls.",
        )),
    }
}

/// The names of the actions that match, as a list in words.
fn names(rows: &[ActionDiff], matches: impl Fn(&ActionDiff) -> bool) -> String {
    let names: Vec<&str> = rows
        .iter()
        .filter(|row| matches(row))
        .map(|row| row.action.name())
        .collect();
    names.join(", ")
}

fn print(
    ActionDiff {
        action,
        wider,
        narrower,
    }: &ActionDiff,
) {
    if matches!((wider, narrower), (Finding::No, Finding::No)) {
        return say(&format!("{:8} same", action.name()));
    }
    for (finding, direction) in [(wider, "wider"), (narrower, "narrower")] {
        let lines = match finding {
            Finding::No => continue,
            Finding::Undecided { reason } => vec![format!("undecided whether {direction}: {reason}")],
            Finding::Yes { example } => vec![
                format!(
                    "{direction}: {} {}",
                    action.name(),
                    describe_resource(&example.resource)
                ),
                format!("  by   {}", describe_caller(example)),
                format!("  old  {}", describe_verdict(example, &example.old)),
                format!("  new  {}", describe_verdict(example, &example.new)),
            ],
        };
        for (index, line) in lines.iter().enumerate() {
            say(&format!(
                "{:8} {}",
                if index == 0 { action.name() } else { "" },
                inline(line)
            ));
        }
    }
}

fn describe_resource(resource: &Resource) -> String {
    let text = match resource {
        Resource::Entry {
            root,
            kind: Kind::Symlink,
            ..
        } => format!("the link {resource}, in the root {root}"),
        Resource::Entry { root, secret: true, .. } => format!("{resource}, which holds a secret, in the root {root}"),
        _ => resource.entry().map_or(resource.to_string(), |place| {
            format!("{resource}, in the root {}", place.root())
        }),
    };
    let text = match resource.inert() {
        Some(true) => format!("{text}, if the change is inert"),
        _ => text,
    };
    // An example may turn on a character that looks like another.
    if text.is_ascii() {
        text
    } else {
        format!("{text} (spelled {})", resource.to_string().escape_default())
    }
}

fn describe_caller(example: &Example) -> String {
    let mut parts = vec![format!("agent {}", example.agent)];
    parts.extend(example.groups.iter().map(|group| format!("in group {group}")));
    parts.push(format!("on {}", example.transport));
    parts.extend(example.peer.map(|peer| format!("from {peer}")));
    parts.extend(example.time.map(|time| format!("at {time}")));
    parts.extend((!example.undoable).then(|| "when it cannot be undone".into()));
    parts.extend(example.for_command.then(|| "for a command that uses the file".into()));
    parts.extend(example.connection.as_ref().map(|connection| format!("to {connection}")));
    parts.join(", ")
}

fn describe_verdict(example: &Example, side: &Side) -> String {
    let rules = side
        .rules
        .iter()
        .map(|rule| format!("'{rule}'"))
        .collect::<Vec<_>>()
        .join(", ");
    let why = match side.verdict {
        _ if side.errored => format!("{rules} fails to evaluate"),
        Verdict::Approval if rules.is_empty() => "no rule permits it otherwise".into(),
        _ if rules.is_empty() => "no rule permits it".into(),
        _ => format!("rule {rules}"),
    };
    match (side.action, &side.resource) == (example.action, &example.resource) {
        true => format!("{}: {why}", side.verdict.name()),
        false => format!(
            "{}: it needs {} on {}; {why}",
            side.verdict.name(),
            side.action.name(),
            side.resource
        ),
    }
}
