//! `fsgate undo`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Answer;
use crate::admin::{Operator, UndoSession, paths_to_undo};
use crate::base::failure::{Error, Failure};
use crate::base::times;
use crate::cli::args::values::path;
use crate::cli::settings::Settings;
use crate::cli::terminal::{ask, complain, count, inline, say};
use crate::policy::{Action, Kind};
use crate::workspace::{Diffs, KeptCall, Reason, Restoration, Undo};

/// How many calls, and how many changes, are listed. `--json`, `--dry-run` and `--diff` list them all.
const MAX_SHOWN: usize = 100;

#[derive(Args)]
#[command(group = ArgGroup::new("calls").required(true))]
pub(crate) struct UndoFlags {
    /// The call_id in a result, or in `fsgate audit show`
    #[arg(value_name = "CALL_ID", group = "calls")]
    call_id: Option<String>,
    /// Every change from this time (2026-03-14T09:15:00Z), day in UTC or age (90m, 2h) on; with --agent, only that agent's
    #[arg(long, value_name = "WHEN", value_parser = times::since, group = "calls")]
    since: Option<Timestamp>,
    /// Restore only this file or folder (repeatable). A relative path starts at the current folder if that is in a root, else at the root
    #[arg(long = "path", value_name = "PATH", value_parser = path())]
    path: Vec<PathBuf>,
    /// Do not ask to confirm
    #[arg(long, short)]
    yes: bool,
    /// Only show what would be restored
    #[arg(long)]
    dry_run: bool,
    /// Show how each text file would change
    #[arg(long)]
    diff: bool,
    /// Replace files that were changed since, and keep those versions in the undo store
    #[arg(long)]
    force: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &UndoFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let agent = settings.agent_filter.as_deref();
    let calls = match &flags.call_id {
        Some(id) => vec![operator.call_to_undo(id, agent)?],
        // clap requires either a call id or `--since`.
        None => operator.calls_to_undo(flags.since.unwrap_or(Timestamp::MAX), agent, flags.force)?,
    };
    let report = |status: &str, restoration: &Restoration, call_id: Option<&str>| {
        if flags.json {
            say(&as_json(status, call_id, &calls, restoration).to_string());
        }
    };
    if calls.is_empty() {
        report("nothing", &Restoration::default(), None);
        complain(&format!("No such change is kept in {}.", operator.state.display()));
        return Ok(Answer::Yes);
    }
    let session = UndoSession::open(&operator, &calls)?;
    let paths = paths_to_undo(&calls, &flags.path);
    let undo = Undo {
        calls: &calls,
        paths: &paths,
        force: flags.force,
        diffs: if flags.diff { Diffs::PlainOfUndo } else { Diffs::None },
    };
    let mut shown = session.dry_run(&undo).map_err(|failure| Error::new(failure.message))?;
    if !flags.json {
        describe(
            &calls,
            &shown,
            if flags.dry_run || flags.diff {
                usize::MAX
            } else {
                MAX_SHOWN
            },
        );
    }
    let mut call_id = None;
    if shown.conflicts.is_empty() && !shown.changes.is_empty() && !flags.dry_run {
        if !flags.yes && !ask(&format!("Make {}?", count(shown.changes.len(), "change"))) {
            return Err(Error::new(
                "that was not confirmed, so nothing was changed. --yes skips the question.",
            ));
        }
        match session.apply(&undo, &shown)? {
            (id, Ok(done)) => {
                call_id = done.conflicts.is_empty().then_some(id);
                shown = done;
            }
            (
                _,
                Err(Failure {
                    reason: "conflict" | "in_use",
                    message,
                    ..
                }),
            ) => {
                report("conflict", &shown, None);
                complain(&inline(&format!("Nothing was undone. {message}")));
                return Ok(Answer::No);
            }
            (_, Err(failure)) => return Err(Error::new(inline(&failure.message))),
        }
    }
    let is_blocked_by_append =
        shown.changes.is_empty() && shown.left.iter().any(|left| left.reason == Reason::AppendStays);
    let (status, summary) = match &call_id {
        _ if !shown.conflicts.is_empty() || is_blocked_by_append => ("conflict", conflict_summary(&shown, flags)),
        Some(id) => ("undone", format!("Undone. To take that back, run `fsgate undo {id}`.")),
        None if shown.changes.is_empty() && !paths.is_empty() => {
            ("nothing", "There is nothing to restore at that --path.".into())
        }
        None if shown.changes.is_empty() => ("nothing", "There is nothing to restore.".into()),
        None => ("dry_run", "Nothing was changed (--dry-run).".into()),
    };
    report(status, &shown, call_id.as_deref());
    if !flags.json {
        say(&summary);
    }
    Ok(Answer::from(status != "conflict"))
}

/// `call_id` is that of the undo itself, if it changed anything.
fn as_json(status: &str, call_id: Option<&str>, calls: &[KeptCall], restoration: &Restoration) -> Value {
    json!({
        "status": status,
        "call_id": call_id,
        "calls": Vec::from_iter(calls.iter().map(KeptCall::id)),
        "changes": restoration.changes,
        "conflicts": restoration.conflicts,
        "left": restoration.left,
    })
}

fn describe(calls: &[KeptCall], restoration: &Restoration, max: usize) {
    let rest = |all: usize, noun| {
        if all > max {
            say(&format!("  and {}", count(all - max, noun)))
        }
    };
    for call in calls.iter().take(max) {
        say(&inline(&format!(
            "{:.0}  {}  {}  {}",
            call.time(),
            call.id(),
            call.agent(),
            call.tool()
        )));
    }
    rest(calls.len(), "more call");
    say("");
    for change in restoration.changes.iter().take(max) {
        let verb = if change.action == Action::Delete {
            "remove"
        } else {
            "restore"
        };
        let slash = if change.kind == Kind::Directory { "/" } else { "" };
        let forced = if change.forced {
            "  (changed since; that version is not lost)"
        } else {
            ""
        };
        say(&inline(&format!("  {verb:8}{}{slash}{forced}", change.path)));
        if let Some(diff) = &change.diff {
            say(diff.replace('\t', "    ").replace("\r\n", "\n").trim_end());
        }
    }
    rest(restoration.changes.len(), "more change");
    let (objects, left): (Vec<_>, Vec<_>) = restoration
        .left
        .iter()
        .partition(|left| left.reason == Reason::GitObject);
    // The folders that hold git's objects are covered by the line on those objects.
    let left: Vec<_> = left
        .into_iter()
        .filter(|left| !left.path.contains("/objects") || left.reason != Reason::HoldsOthers)
        .collect();
    for entry in left.iter().take(max) {
        say(&inline(&format!("  {entry}")));
    }
    rest(left.len(), "more entry");
    if !objects.is_empty() {
        say(&format!(
            "  Git keeps {}, which later commits may need.",
            count(objects.len(), "added object")
        ));
    }
}

fn conflict_summary(restoration: &Restoration, flags: &UndoFlags) -> String {
    let mut lines: Vec<String> = restoration
        .conflicts
        .iter()
        .map(|conflict| inline(&format!("conflict: {conflict}")))
        .collect();
    lines.push(match flags.force {
        true => "Nothing was undone. --path restores the rest.".into(),
        false => {
            "Nothing was undone. --force keeps changed files in the undo store and goes ahead; --path restores a part."
                .into()
        }
    });
    lines.join("\n")
}
