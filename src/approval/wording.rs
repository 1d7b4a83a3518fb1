//! Words a request for the person who answers it.
//!
//! Nearly all of it comes from the agent, so nothing in it can hide text or pass for a line of ours.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::request::{Need, Preview, Request};
use super::scope::Scope;
use crate::base::base64::from_base64;
use crate::policy::{Action, Kind, Resource};

/// A dialog shows no more than this.
const MAX_QUESTION_BYTES: usize = 8 << 10;
/// Enough to reach the heading of most sections of a config.
const DIFF_CONTEXT_LINES: usize = 6;
/// After this, the diff is still right but may be longer than it need be.
const MAX_DIFF_TIME: Duration = Duration::from_secs(1);

/// All that a request asks, as lines for a terminal, a dialog or a page. Each must still be made [`visible`].
#[derive(Serialize)]
pub(crate) struct Outline {
    pub needs: Vec<NeedsByRules>,
    warnings: Vec<&'static str>,
    to_remember: Vec<String>,
    /// In these two, a line that quotes a text begins with `  | `.
    pub arguments: Vec<String>,
    pub changes: Vec<String>,
}

#[derive(Serialize)]
pub(crate) struct NeedsByRules {
    rules: Vec<String>,
    pub needs: Vec<String>,
}

impl Request {
    pub(crate) fn outline(&self) -> Outline {
        let mut by_rules = BTreeMap::<Vec<String>, Vec<String>>::new();
        for need in &self.asked.needs {
            let rules = need.rules.iter().map(ToString::to_string).collect();
            by_rules.entry(rules).or_default().push(need.describe());
        }
        by_rules.values_mut().for_each(Vec::dedup);
        let scope_line = |scope: &Scope| match scope {
            Scope::Network(program) => {
                format!("{scope}, which covers any code that the agent has {program} run, and every address")
            }
            _ => scope.to_string(),
        };
        Outline {
            needs: by_rules
                .into_iter()
                .map(|(rules, needs)| NeedsByRules { rules, needs })
                .collect(),
            warnings: self.warnings(),
            to_remember: self.to_remember().into_iter().map(scope_line).collect(),
            arguments: self.arguments_lines(),
            changes: self.changes_lines(),
        }
    }

    /// All that is asked, what needs approval first.
    pub(crate) fn describe(&self) -> String {
        let groups = if self.groups.is_empty() {
            String::new()
        } else {
            format!(" in {}", self.groups.join(", "))
        };
        let peer = self.peer.map(|peer| format!(" from {peer}")).unwrap_or_default();
        let mut lines = vec![format!(
            "Agent \"{}\"{groups}, on {}{peer}, calls {}.",
            self.agent, self.transport, self.tool
        )];
        let outline = self.outline();
        let mut needs = Vec::new();
        for group in outline.needs {
            needs.extend(group.rules);
            needs.extend(group.needs.iter().map(|need| format!("  {need}")));
        }
        needs.extend(outline.warnings.into_iter().map(Into::into));
        let remembering = "If you have this remembered, any command of this agent in these roots gets, without asking:";
        let mut sections = [
            ("Needs approval:", needs),
            (remembering, outline.to_remember),
            ("Changes:", outline.changes),
            ("Arguments:", outline.arguments),
        ];
        // A dialog is cut short, so what tells most comes first: a command's line, or else the changes.
        if self.arguments.get("command").is_some() {
            sections.swap(2, 3);
        }
        for (heading, section) in sections.into_iter().filter(|(_, section)| !section.is_empty()) {
            lines.extend([String::new(), heading.into()]);
            lines.extend(section.iter().map(|line| format!("  {line}")));
        }
        lines.iter().map(|line| visible(line)).collect::<Vec<_>>().join("\n")
    }

    fn warnings(&self) -> Vec<&'static str> {
        let uses_files = self.asked.needs.iter().any(|need| need.for_command);
        let is_command = |need: &Need| matches!(need.resource, Resource::Command(_));
        let runs = uses_files || self.asked.needs.iter().any(is_command);
        let is_job = runs && self.arguments.get("background") == Some(&true.into());
        let warnings = [
            (
                uses_files,
                "The command, and any code that it runs, can read each file that is listed with `read`.",
            ),
            (
                uses_files,
                "The secrets in it are masked in what the agent gets back, but a hostile command can get them past the \
                 masks by encoding them.",
            ),
            (
                runs,
                "It runs on the files as they are now. If the agent changes one first, it must ask again.",
            ),
            (
                is_job,
                "It then goes on in the background, and may run whatever the agent changes meanwhile.",
            ),
        ];
        warnings
            .into_iter()
            .filter_map(|(applies, warning)| applies.then_some(warning))
            .collect()
    }

    fn arguments_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (name, value) in self.arguments.as_object().into_iter().flatten() {
            match value {
                Value::String(text) if text.contains('\n') => {
                    lines.extend([format!("{name}:")].into_iter().chain(quoted(text)))
                }
                Value::String(text) => lines.push(format!("{name}: {text}")),
                other => lines.push(format!("{name}: {other}")),
            }
            if let Some(bytes) = value.as_str().filter(|_| name.contains("base64")).and_then(from_base64) {
                lines.push("which decodes to:".into());
                lines.extend(quoted(&String::from_utf8_lossy(&bytes)));
            }
        }
        lines
    }

    fn changes_lines(&self) -> Vec<String> {
        let needed: HashSet<String> = self.asked.needs.iter().map(|need| need.resource.to_string()).collect();
        let changes = self.asked.changes.iter();
        let (first, rest): (Vec<_>, Vec<_>) = changes.partition(|change| needed.contains(&change.path));
        let first = first.into_iter().flat_map(|change| change_lines(change, true));
        first
            .chain(rest.into_iter().flat_map(|change| change_lines(change, false)))
            .collect()
    }

    /// As much as fits in `room` bytes, and how to see the rest.
    pub(crate) fn describe_within(&self, room: usize) -> String {
        let mut text = self.describe();
        if text.len() > room {
            let cut = text.split_off(text.floor_char_boundary(room));
            let lines = cut.lines().count();
            let id = &self.approval.id;
            text +=
                &format!("…\n\nThis is NOT all: {lines} more lines. To see them, run `fsgate approvals list {id}`.");
        }
        text
    }

    pub(super) fn question(&self) -> String {
        format!(
            "fsgate asks for your approval.\n\n{}",
            self.describe_within(MAX_QUESTION_BYTES)
        )
    }
}

impl Need {
    /// Its action and what that is on, in one line.
    pub(crate) fn describe(&self) -> String {
        let Self { action, resource, .. } = self;
        let is_folder = resource.place().is_some_and(|(_, _, kind)| kind == Kind::Directory);
        match (&self.scope, self.connection.as_deref()) {
            (Some(Scope::Host { hosts, private }), _) => {
                let ports = if hosts.port.is_none() {
                    " (ports 443 and 80)"
                } else {
                    ""
                };
                let place = if *private {
                    ", a PRIVATE address on this machine or its network"
                } else {
                    ""
                };
                format!("connect to {hosts}{ports}{place}")
            }
            (Some(Scope::Publish(port)), _) => format!("publish the command's port {port} on this machine's loopback"),
            (_, Some(connection)) => format!("connect to {connection}"),
            _ if *action == Action::Connect => {
                format!("connect {resource}, to the WHOLE network and this machine's loopback")
            }
            _ if *action == Action::List && is_folder => format!("list {resource} and all below it"),
            _ => format!("{} {resource}", action.name()),
        }
    }
}

fn change_lines(
    Preview {
        action,
        path,
        kind,
        mode,
        size,
        text,
        old_text,
        ..
    }: &Preview,
    needs_approval: bool,
) -> Vec<String> {
    let diff = old_text
        .as_deref()
        .zip(text.as_deref())
        .map(|(old, new)| diff(old, new));
    let (detail, contents) = match (kind, size, text) {
        (Kind::Directory, ..) => ("/".into(), None),
        (Kind::Symlink, _, Some(target)) => (format!(" (a link to {target})"), None),
        (_, Some(size), None) if needs_approval => {
            (format!(" ({size} bytes, NOT shown: long, binary or protected)"), None)
        }
        (_, Some(size), _) if diff.is_some() => (format!(" ({size} bytes, shown as a diff)"), diff.as_deref()),
        (_, Some(size), text) => (format!(" ({size} bytes)"), text.as_deref()),
        _ => (String::new(), None),
    };
    let mode = mode.map(|mode| format!(" [mode {mode:o}]")).unwrap_or_default();
    [format!("{} {path}{detail}{mode}", action.name())]
        .into_iter()
        .chain(contents.into_iter().flat_map(quoted))
        .collect()
}

fn diff(old: &str, new: &str) -> String {
    let diff = similar::TextDiff::configure()
        .timeout(MAX_DIFF_TIME)
        .diff_lines(old, new);
    diff.unified_diff().context_radius(DIFF_CONTEXT_LINES).to_string()
}

fn quoted(text: &str) -> impl Iterator<Item = String> {
    text.split_terminator('\n').map(|line| format!("  | {line}"))
}

/// Escapes whatever would not show as itself: controls, invisible characters, changes of direction.
pub(crate) fn visible(line: &str) -> String {
    let show = |c: char| match c {
        '"' | '\'' | '\\' => c.into(),
        '\t' => "    ".into(),
        _ => c.escape_debug().to_string(),
    };
    line.chars().map(show).collect()
}
