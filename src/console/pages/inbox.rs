//! The requests that wait for an answer.

use serde_json::{Value, json};

use crate::approval::{REMEMBER_CHOICES, Request};
use crate::audit::Status;
use crate::console::state::Visit;

/// Of one request's arguments and of its changes: in the list, and on its own page.
const MAX_LINES_IN_LIST: usize = 60;
const MAX_LINES: usize = 10_000;
const MAX_LINE_BYTES: usize = 20_000;
const MAX_LISTED: usize = 50;

/// With an `id`, only that request.
pub(super) fn data(visit: &Visit, requests: &[Request], id: Option<&str>) -> Value {
    let chosen = requests
        .iter()
        .filter(|request| id.is_none_or(|id| request.approval.id == id));
    let (pending, answered): (Vec<_>, Vec<_>) =
        chosen.partition(|request| matches!(request.approval.status, Status::Pending));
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
    json!({
        "id": id,
        "pending": Vec::from_iter(pending.iter().take(MAX_LISTED).map(card)),
        "more": pending.len().saturating_sub(MAX_LISTED),
        "answered": Vec::from_iter(answered.iter().map(row)),
        "times": REMEMBER_CHOICES.map(|(choice, _)| choice),
    })
}
