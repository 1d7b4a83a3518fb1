//! The requests that wait for an answer.

use std::time::Duration;

use serde_json::{Value, json};

use crate::admin::Operator;
use crate::approval::{REMEMBER_CHOICES, Request};
use crate::audit::Status;
use crate::base::failure::Error;
use crate::console::state::{Console, Visit};

/// Of one request's arguments and of its changes: in the list, and on its own page.
const MAX_LINES_IN_LIST: usize = 60;
const MAX_LINES: usize = 10_000;
const MAX_LINE_BYTES: usize = 20_000;
const MAX_LISTED: usize = 50;
const WAITING_AGE: Duration = Duration::from_millis(500);

fn is_pending(request: &&Request) -> bool {
    matches!(request.approval.status, Status::Pending)
}

/// For the other pages, which must not wait while one agent's large requests are read.
pub(super) fn waiting(console: &Console) -> u64 {
    let gateway = console.gateway.clone();
    let count = move || {
        let requests = Operator::in_console(&gateway, None).and_then(|operator| operator.open_requests(None));
        requests.iter().flatten().filter(is_pending).count() as u64
    };
    console.waiting.get(WAITING_AGE, count).unwrap_or_default()
}

/// With an `id`, only that request.
pub(super) fn data(visit: &Visit, id: Option<&str>) -> Result<Value, Error> {
    let requests = visit.operator.open_requests(None)?;
    let chosen = requests
        .iter()
        .filter(|request| id.is_none_or(|id| request.approval.id == id));
    let (pending, answered): (Vec<_>, Vec<_>) = chosen.partition(is_pending);
    let max_lines = if id.is_some() { MAX_LINES } else { MAX_LINES_IN_LIST };
    let card = |request: &&Request| {
        let mut outline = request.outline();
        let mut is_cut = false;
        let needs = outline.needs.iter_mut().map(|group| &mut group.needs);
        for lines in needs.chain([&mut outline.arguments, &mut outline.changes]) {
            is_cut |= lines.len() > max_lines || lines.iter().any(|line| line.len() > MAX_LINE_BYTES);
            lines.truncate(max_lines);
            lines
                .iter_mut()
                .for_each(|line| line.truncate(line.floor_char_boundary(MAX_LINE_BYTES)));
        }
        json!({
            "id": request.approval.id,
            "agent": request.agent,
            "groups": request.groups,
            "transport": request.transport,
            "peer": request.peer,
            "tool": request.tool,
            "roots": request.roots,
            "created": request.created,
            "expires": request.expires,
            "is_command": request.arguments.get("command").is_some(),
            "is_own": visit.operator.has_asked(request),
            "is_cut": is_cut,
            "outline": outline,
        })
    };
    let row = |request: &&Request| {
        let Request {
            approval, agent, tool, ..
        } = request;
        json!({ "id": approval.id, "agent": agent, "tool": tool, "answer": approval.describe() })
    };
    Ok(json!({
        "waiting": requests.iter().filter(is_pending).count(),
        "id": id,
        "pending": Vec::from_iter(pending.iter().take(MAX_LISTED).map(card)),
        "more": pending.len().saturating_sub(MAX_LISTED),
        "answered": Vec::from_iter(answered.iter().map(row)),
        "times": REMEMBER_CHOICES.map(|(choice, _)| choice),
    }))
}
