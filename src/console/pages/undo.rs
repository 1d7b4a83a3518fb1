//! The preview of an undo, its carrying out, and the diffs of a call, which come from the undo store too.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::fields::Fields;
use crate::admin::{Operator, UndoSession};
use crate::base::digest::sha256;
use crate::base::failure::Error;
use crate::base::times::since;
use crate::console::state::Visit;
use crate::workspace::{Diffs, KeptCall, Reason, Restoration, Undo};

const MAX_LISTED: usize = 200;
/// More changes than this are listed without their diffs.
const MAX_DIFFED: usize = 50;
const MAX_DIFF_LINES: usize = 500;

/// One call, or all since a moment.
pub(in crate::trusted::console) struct UndoChoice<'a> {
    call: Option<&'a str>,
    since: Option<Timestamp>,
    agent: Option<&'a str>,
    force: bool,
}

impl<'a> UndoChoice<'a> {
    pub(in crate::trusted::console) fn of(fields: &'a Fields) -> Result<Self, Error> {
        Ok(Self {
            call: fields.get("call"),
            since: fields.parse("since", since)?,
            agent: fields.agent(),
            force: fields.get("force").is_some(),
        })
    }

    fn calls(&self, operator: &Operator) -> Result<Vec<KeptCall>, Error> {
        match (self.call, self.since) {
            (Some(id), _) => Ok(vec![operator.call_to_undo(id, None)?]),
            (None, Some(since)) => operator.calls_to_undo(since, self.agent, self.force),
            (None, None) => Ok(Vec::new()),
        }
    }

    fn undo<'c>(&self, calls: &'c [KeptCall], diffs: Diffs) -> Undo<'c> {
        Undo {
            calls,
            paths: &[],
            force: self.force,
            diffs,
        }
    }

    fn preview(&self, operator: &Operator) -> Result<Value, Error> {
        let calls = self.calls(operator)?;
        if calls.is_empty() {
            return Ok(json!({ "calls": [], "changes": [], "conflicts": [] }));
        }
        let session = UndoSession::open(operator, &calls)?;
        let dry_run = |diffs| {
            session
                .dry_run(&self.undo(&calls, diffs))
                .map_err(|failure| Error::new(failure.message))
        };
        let mut restoration = dry_run(Diffs::None)?;
        if restoration.changes.len() <= MAX_DIFFED {
            restoration = dry_run(Diffs::MaskedOfUndo)?;
        }
        let call = |call: &KeptCall| json!({ "id": call.id(), "time": call.time(), "agent": call.agent(), "tool": call.tool() });
        let left = restoration.left.iter().filter(|left| left.reason != Reason::GitObject);
        Ok(json!({
            "calls": Vec::from_iter(calls.iter().take(MAX_LISTED).map(call)),
            "call_count": calls.len(),
            "changes": changes(&restoration),
            "change_count": restoration.changes.len(),
            "conflicts": Vec::from_iter(restoration.conflicts.iter().take(MAX_LISTED).map(ToString::to_string)),
            "left": Vec::from_iter(left.take(MAX_LISTED).map(ToString::to_string)),
            "shown": fingerprint(&calls, &restoration),
        }))
    }

    /// `shown` is the fingerprint of the preview that the person saw.
    pub(in crate::trusted::console) fn apply(&self, operator: &Operator, shown: &str) -> Result<String, Error> {
        let outdated = || Error::new("Nothing was undone, as things have changed since the preview. Look at it again.");
        let calls = Some(self.calls(operator)?)
            .filter(|calls| !calls.is_empty())
            .ok_or_else(outdated)?;
        let session = UndoSession::open(operator, &calls)?;
        let undo = self.undo(&calls, Diffs::None);
        let now = session.dry_run(&undo).map_err(|failure| Error::new(failure.message))?;
        if fingerprint(&calls, &now) != shown || !now.conflicts.is_empty() {
            return Err(outdated());
        }
        match session.apply(&undo, &now)? {
            (_, Ok(done)) if done.conflicts.is_empty() => {
                Ok("Undone. The undo is a call too, and can be undone.".into())
            }
            (_, Ok(_)) => Err(outdated()),
            (_, Err(failure)) => Err(Error::new(failure.message)),
        }
    }
}

fn fingerprint(calls: &[KeptCall], restoration: &Restoration) -> String {
    let changes = restoration
        .changes
        .iter()
        .map(|change| (change.action, &change.path, change.forced));
    let shown = json!([Vec::from_iter(calls.iter().map(KeptCall::id)), Vec::from_iter(changes)]);
    format!("{:.16}", sha256(shown.to_string()))
}

fn changes(restoration: &Restoration) -> Vec<Value> {
    let listed = restoration.changes.iter().take(MAX_LISTED).map(|change| {
        // The first two lines name the file.
        let lines = Vec::from_iter(change.diff.iter().flat_map(|diff| diff.split_terminator('\n').skip(2)));
        json!({
            "action": change.action,
            "path": change.path,
            "forced": change.forced,
            "diff": lines.get(..MAX_DIFF_LINES).unwrap_or(&lines),
            "more": lines.len().saturating_sub(MAX_DIFF_LINES),
        })
    });
    listed.collect()
}

pub(super) fn data(Visit { operator, .. }: &Visit, fields: &Fields) -> Result<Value, Error> {
    let choice = UndoChoice::of(fields)?;
    let is_chosen = choice.call.is_some() || choice.since.is_some();
    let preview = is_chosen.then(|| choice.preview(operator)).transpose();
    let problem = preview.as_ref().err().map(ToString::to_string);
    // An age such as `2h` means a later moment by the time of the click.
    Ok(json!({ "since": choice.since, "preview": preview.ok(), "problem": problem }))
}

/// What the call `id` did to text files, while the undo store has their earlier versions.
pub(super) fn changes_of_call(operator: &Operator, id: &str, count: usize) -> Value {
    let Ok(call) = operator.call_to_undo(id, None) else {
        return json!({ "is_kept": false });
    };
    let calls = [call];
    let undo = Undo {
        calls: &calls,
        paths: &[],
        force: true,
        diffs: Diffs::MaskedOfCalls,
    };
    let session = (count <= MAX_DIFFED)
        .then(|| UndoSession::open(operator, &calls).ok())
        .flatten();
    let restoration = session.and_then(|session| session.dry_run(&undo).ok());
    json!({ "is_kept": true, "changes": restoration.as_ref().map(changes) })
}
