//! `fsgate undo`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use jiff::Timestamp;
use serde_json::json;

use super::Answer;
use crate::admin::Operator;
use crate::base::failure::{Error, Failure};
use crate::cli::args::time;
use crate::cli::args::values::{absolute, path};
use crate::cli::settings::Settings;
use crate::cli::terminal::{ask, complain, count, inline, say};
use crate::policy::{Action, Kind};
use crate::workspace::{KeptCall, Reason, Restoration, Undo, trace};

/// Of the calls, and of the changes, so many are named in words. `--json` and `--dry-run` name all.
const MAX_SHOWN: usize = 100;

#[derive(Args)]
#[command(group = ArgGroup::new("calls").required(true))]
pub(crate) struct UndoFlags {
    /// The call_id in a result, or in `fsgate audit show`
    #[arg(value_name = "CALL_ID", group = "calls")]
    call_id: Option<String>,
    /// Every change from this time (2026-03-14T09:15:00Z), day in UTC or age (90m, 2h) on; with --agent, only that agent's
    #[arg(long, value_name = "WHEN", value_parser = time::since, group = "calls")]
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
    let calls = chosen_calls(&operator, settings, flags)?;
    let report = |status: &str, restoration: &Restoration, call_id: Option<&str>| {
        let Restoration {
            changes,
            conflicts,
            left,
        } = restoration;
        let ids: Vec<&str> = calls.iter().map(KeptCall::id).collect();
        let result = json!({ "status": status, "call_id": call_id, "calls": ids, "changes": changes, "conflicts": conflicts, "left": left });
        if flags.json {
            say(&result.to_string());
        }
    };
    if calls.is_empty() {
        report("nothing", &Restoration::default(), None);
        complain(&format!("No such change is kept in {}.", operator.state.display()));
        return Ok(Answer::Yes);
    }
    let undoing = operator.undoing(&calls)?;
    let paths = chosen_paths(&calls, flags);
    let undo = Undo {
        calls: &calls,
        paths: &paths,
        force: flags.force,
        with_diffs: flags.diff,
    };
    let mut shown = undoing.foresee(&undo).map_err(|failure| Error::new(failure.message))?;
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
        match undoing.apply(&undo, &shown)? {
            (id, Ok(done)) => (call_id, shown) = (done.conflicts.is_empty().then_some(id), done),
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
    let is_thwarted = shown.changes.is_empty() && shown.left.iter().any(|left| left.reason == Reason::AppendStays);
    let (status, summary) = match &call_id {
        _ if !shown.conflicts.is_empty() || is_thwarted => ("conflict", conflict_summary(&shown, flags)),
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
    Ok(if status == "conflict" { Answer::No } else { Answer::Yes })
}

fn chosen_calls(operator: &Operator, settings: &Settings, flags: &UndoFlags) -> Result<Vec<KeptCall>, Error> {
    let is_agents = |call: &KeptCall| settings.agent_filter.as_ref().is_none_or(|agent| call.agent() == agent);
    let Some(id) = &flags.call_id else {
        if let Some(dropped) = operator
            .dropped_until()?
            .filter(|dropped| flags.since <= Some(*dropped) && !flags.force)
        {
            return Err(Error::new(format!(
                "some calls up to {dropped} are no longer kept (--undo-days, --undo-bytes), so not all could be undone. \
                 Give a later --since, or --force for those that are kept."
            )));
        }
        let mut calls = operator.kept_calls()?;
        calls.retain(|call| is_agents(call) && flags.since.is_some_and(|since| call.time() >= since));
        return Ok(calls);
    };
    operator.kept_call(id)?.filter(is_agents).map(|call| vec![call]).ok_or_else(|| {
        Error::new(format!(
            "no change of call {id:?} is kept in {}. It may have changed nothing, or be past --undo-days or --undo-bytes. \
             See `fsgate audit show --call ID`, with the server's --state-dir.",
            operator.state.display()
        ))
    })
}

/// A relative path is tried from the current folder too, where a shell completes it.
fn chosen_paths(calls: &[KeptCall], flags: &UndoFlags) -> Vec<PathBuf> {
    // The last name may be a link that is itself to be restored.
    let real = |path: PathBuf| {
        path.parent()
            .zip(path.file_name())
            .map_or(trace(&path).0, |(parent, name)| trace(parent).0.join(name))
    };
    let roots: std::collections::BTreeSet<_> = calls.iter().flat_map(KeptCall::roots).collect();
    let meanings = |path: &PathBuf| {
        let here = real(absolute(path));
        if path.is_absolute() || roots.iter().any(|root| here.starts_with(root)) {
            return vec![here];
        }
        roots.iter().map(|root| real(root.join(path))).collect()
    };
    flags.path.iter().flat_map(meanings).collect()
}

fn describe(calls: &[KeptCall], restoration: &Restoration, most: usize) {
    let rest = |all: usize, noun| (all > most).then(|| say(&format!("  and {}", count(all - most, noun))));
    for call in calls.iter().take(most) {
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
    for change in restoration.changes.iter().take(most) {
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
        change
            .diff
            .iter()
            .for_each(|diff| say(diff.replace('\t', "    ").replace("\r\n", "\n").trim_end()));
    }
    rest(restoration.changes.len(), "more change");
    let (objects, left): (Vec<_>, Vec<_>) = restoration
        .left
        .iter()
        .partition(|left| left.reason == Reason::GitObject);
    // The folders around git's objects go without saying.
    let left: Vec<_> = left
        .into_iter()
        .filter(|left| !left.path.contains("/objects") || left.reason != Reason::HoldsOthers)
        .collect();
    left.iter()
        .take(most)
        .for_each(|left| say(&inline(&format!("  {left}"))));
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
