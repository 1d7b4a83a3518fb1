//! `fsgate policy access`: what an agent may do in the roots, as a tree.

use std::io::IsTerminal;

use clap::Args;
use indicatif::{HumanCount, ProgressBar};
use serde_json::{Map, Value, json};

use super::context::{ContextFlags, describe};
use crate::admin::policy::outline::{Mark, Outline, Row};
use crate::base::failure::Error;
use crate::base::spelling::Spelled;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, count, inline, say};
use crate::policy::{Kind, Verdict};
use crate::workspace::dry_run::{ENTRY_ACTIONS, TreeEntry};

const DEFAULT_DEPTH: usize = 3;
const LEGEND: &str = "l list, r read, c create, w write, d delete;  - denied, ? needs approval, * varies inside";

#[derive(Args)]
pub(crate) struct AccessFlags {
    /// Where to start, as the agent would give it [default: each root]
    #[arg(value_name = "PATH")]
    start: Option<String>,
    /// Levels to show; what lies deeper is summed up [default: 3, or no limit with --all]
    #[arg(long, value_name = "N")]
    depth: Option<usize>,
    /// Show each entry, with nothing folded or summed up
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    context: ContextFlags,
    /// Print each line as a JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &AccessFlags) -> Result<Answer, Error> {
    let (dry_run, caller, time) = flags.context.resolve(settings)?;
    if let Err(refusal) = dry_run.require_any_tool(&caller, time) {
        complain(&refusal.message);
        return Ok(Answer::No);
    }
    let starts: Vec<String> = match &flags.start {
        Some(start) => vec![start.clone()],
        None => dry_run
            .outermost_roots()
            .map(|root| root.spelled().into_owned())
            .collect(),
    };
    let mut heading = Some(format!(
        "As {}, under {}",
        describe(&caller),
        dry_run.policy.source_names().join(", ")
    ));
    let mut print = |row: &Row| {
        if let Some(heading) = heading.take().filter(|_| !flags.json) {
            say(&format!("{}\n{LEGEND}\n", inline(&heading)));
        }
        say(&if flags.json {
            as_json(row).to_string()
        } else {
            as_text(row)
        });
    };
    let max_depth = flags.depth.filter(|_| flags.all).unwrap_or(usize::MAX);
    let mut unopened = 0;
    for start in &starts {
        // Lines that scroll by are progress enough.
        let is_scrolling = flags.all && std::io::stdout().is_terminal();
        let bar = if is_scrolling {
            ProgressBar::hidden()
        } else {
            progress::spinner("Deciding entries")
        };
        let mut outline = Outline::new(flags.depth.unwrap_or(DEFAULT_DEPTH));
        let visit = |entry: TreeEntry| {
            bar.inc(1);
            if let Some(problem) = &entry.listing_error {
                unopened += 1;
                bar.suspend(|| complain(&inline(&format!("cannot look in {}: {problem}", entry.path.display()))));
            }
            if flags.all {
                print(&Row::new(entry))
            } else {
                outline.add(Row::new(entry))
            }
        };
        dry_run
            .tree(
                &caller,
                time,
                &flags.context.decision_context(),
                start,
                max_depth,
                visit,
            )
            .map_err(|failure| Error::new(failure.message))?;
        bar.finish_and_clear();
        outline.finish().iter().for_each(&mut print);
    }
    if unopened > 0 {
        return Err(Error::new(
            "the tree lacks what those folders hold. Run this as the user that the server runs as.",
        ));
    }
    Ok(Answer::Yes)
}

fn as_text(row: &Row) -> String {
    let letter = |(mark, name): (&Mark, char)| match mark {
        Mark::Inapplicable => ' ',
        Mark::Always(Verdict::Allow) => name,
        Mark::Always(Verdict::Approval) => '?',
        Mark::Always(Verdict::Deny) => '-',
        Mark::Mixed => '*',
    };
    let letters: String = row.rights.marks.iter().zip("lrcwd".chars()).map(letter).collect();
    let name = row
        .path
        .file_name()
        .filter(|_| row.depth > 0)
        .unwrap_or(row.path.as_os_str())
        .spelled();
    let name = match row.kind {
        None => format!("... {} more", HumanCount(row.entries)),
        Some(Kind::Directory) if row.entries > 0 => {
            format!(
                "{}/ ({})",
                name.trim_end_matches('/'),
                count(HumanCount(row.entries), "entry")
            )
        }
        Some(Kind::Directory) => format!("{}/", name.trim_end_matches('/')),
        Some(Kind::Symlink) => format!("{name}@"),
        Some(Kind::File) => name.into(),
    };
    let causes: Vec<&str> = row.rights.causes.iter().map(String::as_str).collect();
    let causes = if causes.is_empty() {
        String::new()
    } else {
        format!("  [{}]", causes.join(", "))
    };
    inline(&format!(
        "{letters}  {:indent$}{name}{causes}",
        "",
        indent = 2 * row.depth
    ))
}

fn as_json(row: &Row) -> Value {
    let mut fields = Map::from_iter([
        ("path".into(), row.path.spelled().into()),
        (
            "kind".into(),
            row.kind.map_or_else(|| "more".into(), |kind| json!(kind)),
        ),
        ("depth".into(), row.depth.into()),
    ]);
    for (action, mark) in ENTRY_ACTIONS.iter().zip(&row.rights.marks) {
        let verdict = match mark {
            Mark::Inapplicable => None,
            Mark::Always(verdict) => Some(verdict.name()),
            Mark::Mixed => Some("mixed"),
        };
        fields.insert(action.name().into(), verdict.into());
    }
    fields.extend([
        ("causes".into(), json!(row.rights.causes)),
        ("entries".into(), row.entries.into()),
    ]);
    fields.into()
}
