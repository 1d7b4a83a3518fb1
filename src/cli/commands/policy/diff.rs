//! `fsgate policy diff`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};
use serde::Serialize;
use serde_json::json;

use crate::base::failure::Error;
use crate::cli::args::values::{path, seconds};
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{inline, say};
use crate::gateway::Builder;
use crate::policy::compare::{Comparison, Direction, Example, Finding, Setting, Side};
use crate::policy::{Action, Kind, Resource, Verdict};
use crate::sandbox::Line;
use crate::tools::tool_names;
use crate::trusted::host;

/// The root of examples, if no flag names one.
const SOME_ROOT: &str = "/srv/project";
/// The symbolic compiler recurses once for each `||` in a rule.
const STACK_BYTES: usize = 512 << 20;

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

#[derive(Serialize)]
struct Row {
    action: Action,
    wider: Finding,
    narrower: Finding,
}

pub(super) fn run(settings: &Settings, flags: &DiffFlags) -> Result<Answer, Error> {
    std::thread::scope(|scope| {
        let work = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || diff(settings, flags));
        let work = work.map_err(|error| Error::new(format!("cannot start the comparison: {error}")))?;
        work.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn diff(settings: &Settings, flags: &DiffFlags) -> Result<Answer, Error> {
    // Added to both, the policy in use would hide every forbid that NEW drops.
    if !settings.gateway.policies.is_empty() {
        tracing::warn!("OLD and NEW take the place of --policy. Name rules that belong to both with --with");
    }
    let compile = |named: &PathBuf| {
        let policies = flags.with.iter().chain([named]).cloned().collect();
        let policy = Builder {
            policies,
            ..settings.gateway.clone()
        }
        .compile_policy();
        policy.map_err(|error| Error::new(error.to_string().replace("Check --policy.", "Check the path.")))
    };
    let old = compile(&flags.old)?;
    let new = compile(&flags.new)?;
    let setting = setting(settings, flags);
    let mut comparison = Comparison::new(&old, &new, &setting)?;
    let actions = Action::value_variants();
    let bar = progress::count("Comparing actions", Some(actions.len() as u64));
    let compare = |&action: &Action| {
        let wider = comparison.find(action, Direction::Wider)?;
        Ok(Row {
            action,
            wider,
            narrower: comparison.find(action, Direction::Narrower)?,
        })
    };
    let rows: Vec<Row> = bar
        .wrap_iter(actions.iter())
        .map(compare)
        .collect::<Result<_, Error>>()?;
    drop(bar);

    let which = |is: &dyn Fn(&Row) -> bool| {
        rows.iter()
            .filter(|row| is(row))
            .map(|row| row.action.name())
            .collect::<Vec<_>>()
            .join(", ")
    };
    let wider = which(&|row| matches!(row.wider, Finding::Yes { .. }));
    let open = which(&|row| matches!(row.wider, Finding::Undecided { .. }));
    let (result, summary) = if !wider.is_empty() {
        ("wider", format!("WIDER: NEW allows more than OLD, for {wider}."))
    } else if !open.is_empty() {
        (
            "undecided",
            format!("UNDECIDED: NEW may allow more than OLD, for {open}."),
        )
    } else if rows.iter().all(|row| matches!(row.narrower, Finding::No)) {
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
        say(&json!({ "result": result, "old": old.digest(), "new": new.digest(), "actions": rows }).to_string());
    } else {
        rows.iter().for_each(print);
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

fn setting(settings: &Settings, flags: &DiffFlags) -> Setting {
    let real = |root: &PathBuf| Some(crate::platform::slashed(host::real_path(root).ok()?.to_str()?.as_ref()).into());
    let mut roots: Vec<String> = settings.gateway.roots.iter().filter_map(real).collect();
    roots.extend(roots.is_empty().then(|| SOME_ROOT.into()));
    Setting {
        roots,
        caller: settings.caller.clone(),
        tools: tool_names().0,
        parse: |line| Line::parse(line).for_policy,
        patience: flags.solver_timeout,
    }
}

fn print(
    Row {
        action,
        wider,
        narrower,
    }: &Row,
) {
    if matches!((wider, narrower), (Finding::No, Finding::No)) {
        return say(&format!("{:8} same", action.name()));
    }
    for (finding, direction) in [(wider, "wider"), (narrower, "narrower")] {
        let lines = match finding {
            Finding::No => continue,
            Finding::Undecided { reason } => vec![format!("undecided whether {direction}: {reason}")],
            Finding::Yes { example } => vec![
                format!("{direction}: {} {}", action.name(), described(&example.resource)),
                format!("  by   {}", caller(example)),
                format!("  old  {}", grounds(example, &example.old)),
                format!("  new  {}", grounds(example, &example.new)),
            ],
        };
        let labels = [action.name()].into_iter().chain(std::iter::repeat(""));
        labels
            .zip(lines)
            .for_each(|(label, line)| say(&format!("{label:8} {}", inline(&line))));
    }
}

fn described(resource: &Resource) -> String {
    let text = match resource {
        Resource::Entry {
            root,
            kind: Kind::Symlink,
            ..
        } => format!("the link {resource}, in the root {root}"),
        _ => resource.place().map_or(resource.to_string(), |place| {
            format!("{resource}, in the root {}", place.root())
        }),
    };
    // An example may turn on a character that looks like another.
    let is_plain = text.is_ascii();
    if is_plain {
        text
    } else {
        format!("{text} (spelled {})", resource.to_string().escape_default())
    }
}

fn caller(example: &Example) -> String {
    let mut parts = vec![format!("agent {}", example.agent)];
    parts.extend(example.groups.iter().map(|group| format!("in group {group}")));
    parts.push(format!("on {}", example.transport));
    parts.extend(example.peer.map(|peer| format!("from {peer}")));
    parts.extend(example.time.map(|time| format!("at {time}")));
    parts.extend((!example.undoable).then(|| "when it cannot be undone".into()));
    parts.join(", ")
}

fn grounds(example: &Example, side: &Side) -> String {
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
