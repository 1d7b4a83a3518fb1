//! What a webhook is sent. It names who and which tool, and never an argument, a path or a command line.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::authz::freezes::{Freeze, StoredFreeze};

const MAX_NAME_CHARS: usize = 64;

pub(super) struct Message {
    /// The same in each attempt, so that a receiver can drop a repeat.
    pub id: String,
    pub body: String,
}

impl Message {
    pub(super) fn of_request(id: &str, agent: &str, tool: &str, console: Option<&str>) -> Self {
        let link = console.map(|console| format!("{console}/#/inbox/{id}"));
        let next_step = match &link {
            Some(link) => format!("Answer it at {link}"),
            None => format!("See it with `fsgate approvals list {id}`."),
        };
        let text = format!(
            "fsgate: {} asks for approval to use {} (request {id}). {next_step}",
            inert(agent),
            inert(tool)
        );
        let data = json!({ "request": id, "agent": agent, "tool": tool, "link": link });
        Self::new(
            format!("request_{id}"),
            "approval.requested",
            Timestamp::now(),
            &text,
            &data,
        )
    }

    pub(super) fn of_freeze(stored: &StoredFreeze, console: Option<&str>) -> Self {
        let Freeze { agent, by, time } = &stored.freeze;
        let link = console.map(|console| format!("{console}/#/agents"));
        let next_step = match &link {
            Some(link) => format!("See {link}"),
            None => "See `fsgate ps`, and `fsgate approvals` for what waits.".into(),
        };
        let whom = agent.as_deref().map_or("all agents".into(), inert);
        let text = format!("fsgate: {} froze {whom} at {time:.0}. {next_step}", inert(by));
        let data = json!({ "agent": agent, "by": by, "link": link });
        Self::new(format!("freeze_{}", stored.id), "agent.frozen", *time, &text, &data)
    }

    /// The event's name is not under `type`, which Mattermost takes for the type of the post.
    fn new(id: String, event: &str, time: Timestamp, text: &str, data: &Value) -> Self {
        let body = json!({
            "text": text,
            // Discord reads these two instead.
            "content": text,
            "allowed_mentions": { "parse": [] },
            "event": event,
            "timestamp": time,
            "data": data,
        });
        Self {
            id,
            body: body.to_string(),
        }
    }
}

/// A name as a code span. Chat tools share no way of escaping, and some find links and mentions even in code, so each
/// character that could begin one is replaced.
fn inert(name: &str) -> String {
    let replace = |c: char| match c {
        '@' => '\u{ff20}',
        '.' => '\u{2024}',
        '-' | '_' | ' ' => c,
        _ if c.is_alphanumeric() => c,
        _ => char::REPLACEMENT_CHARACTER,
    };
    let mut rest = name.chars().map(replace);
    let start: String = rest.by_ref().take(MAX_NAME_CHARS).collect();
    format!("`{start}{}`", if rest.next().is_some() { "…" } else { "" })
}
