//! `fsgate ps`, `freeze` and `thaw`.

use clap::Args;
use jiff::Timestamp;
use serde_json::json;

use super::Answer;
use crate::admin::Operator;
use crate::authz::freezes::Freeze;
use crate::base::failure::Error;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, say};
use crate::gateway::{Connected, Running, RunningCall};

#[derive(Args)]
pub(crate) struct PsFlags {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(crate) struct FreezeFlags {
    /// The agent, as `fsgate ps` names it
    #[arg(id = "whom", value_name = "AGENT", required_unless_present = "all")]
    agent: Option<String>,
    /// Every agent
    #[arg(long, conflicts_with = "whom")]
    all: bool,
    /// Print the freezes that are then in force, as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn ps(settings: &Settings, flags: &PsFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let Running {
        mut calls,
        mut connected,
        mut problems,
    } = operator.running()?;
    let mut frozen = operator.frozen().unwrap_or_else(|error| {
        problems.push(error.to_string());
        Vec::new()
    });
    if let Some(agent) = &settings.agent_filter {
        calls.retain(|call| call.agent == *agent);
        connected.retain(|one| one.agent == *agent);
        frozen.retain(|freeze| freeze.agent.as_ref().is_none_or(|frozen| frozen == agent));
    }
    if flags.json {
        say(&json!({ "calls": calls, "connected": connected, "frozen": frozen, "problems": problems }).to_string());
    } else {
        let nothing = || format!("No call is running in {}.", operator.state.display());
        let calls = table(["ID", "AGENT", "KIND", "RUNNING", "TOOL", "SUBJECT"], &calls, call_row);
        let parts = [
            calls.or_else(|| Some(nothing())),
            table(
                ["CONNECTED", "TRANSPORT", "PEER", "LAST CALL", "SERVER"],
                &connected,
                connected_row,
            ),
            table(["FROZEN", "SINCE", "BY"], &frozen, freeze_row),
        ];
        say(&Vec::from_iter(parts.into_iter().flatten()).join("\n\n"));
        problems
            .iter()
            .for_each(|problem| complain(&format!("fsgate: {problem}")));
    }
    Ok(if problems.is_empty() { Answer::Yes } else { Answer::No })
}

pub(super) fn freeze(settings: &Settings, flags: &FreezeFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let agent = flags.agent.as_deref();
    operator.freeze(agent)?;
    let state = operator.state.display();
    let done = format!("Froze {} in {state}, until `fsgate thaw`.", whom(agent));
    report(&operator, flags, &done)?;
    // A misspelt name or the wrong folder would otherwise look like success.
    let is_meant = |one: &Connected| agent.is_none_or(|agent| one.agent == agent);
    if operator
        .running()
        .is_ok_and(|running| !running.connected.iter().any(is_meant))
    {
        complain(
            "No such agent is connected now. If you expected one, check the name and --state-dir with `fsgate ps`.",
        );
    }
    Ok(Answer::Yes)
}

pub(super) fn thaw(settings: &Settings, flags: &FreezeFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let agent = flags.agent.as_deref();
    let was_frozen = operator.thaw(agent)?;
    let state = operator.state.display();
    let are_all_frozen = operator.are_all_frozen()?;
    let done = match agent {
        _ if are_all_frozen => format!(
            "All agents are frozen, and {} stays so until `fsgate thaw --all`.",
            whom(agent)
        ),
        _ if was_frozen => format!("Thawed {}.", whom(agent)),
        Some(_) => format!("{} is not frozen in {state}. See `fsgate ps`.", whom(agent)),
        None => format!("No agent is frozen in {state}."),
    };
    report(&operator, flags, &done)?;
    Ok(if was_frozen && !are_all_frozen {
        Answer::Yes
    } else {
        Answer::No
    })
}

fn report(operator: &Operator, flags: &FreezeFlags, done: &str) -> Result<(), Error> {
    if flags.json {
        say(&json!({ "frozen": operator.frozen()? }).to_string());
    } else {
        say(done);
    }
    Ok(())
}

fn whom(agent: Option<&str>) -> String {
    agent.map_or("all agents".into(), |agent| format!("'{}'", visible(agent)))
}

fn call_row(call: &RunningCall) -> [String; 6] {
    [
        call.id.clone(),
        call.agent.clone(),
        if call.is_job { "job" } else { "call" }.into(),
        age(call.started),
        call.tool.clone(),
        call.subject.clone(),
    ]
}

fn connected_row(one: &Connected) -> [String; 5] {
    [
        one.agent.clone(),
        one.transport.clone(),
        one.peer.map_or("-".into(), |peer| peer.to_string()),
        one.last_call.map_or("none".into(), |time| format!("{} ago", age(time))),
        format!("pid {}", one.pid),
    ]
}

fn freeze_row(freeze: &Freeze) -> [String; 3] {
    [
        freeze.agent.clone().unwrap_or_else(|| "(all agents)".into()),
        format!("{:.0}", freeze.time),
        freeze.by.clone(),
    ]
}

fn age(time: Timestamp) -> String {
    let seconds = Timestamp::now().duration_since(time).as_secs().max(0);
    format!("{:#}", jiff::SignedDuration::from_secs(seconds))
}

/// `None` if there are no `items`.
fn table<T, const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    items: &[T],
    row: fn(&T) -> [String; COLUMNS],
) -> Option<String> {
    let mut rows = vec![heading.map(String::from)];
    rows.extend(items.iter().map(|item| row(item).map(|cell| visible(&cell))));
    let mut widths = [0; COLUMNS];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &[String; COLUMNS]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    (!items.is_empty()).then(|| Vec::from_iter(rows.iter().map(line)).join("\n"))
}

/// Spells out line breaks, control characters and invisible ones.
fn visible(text: &str) -> String {
    let spell = |c: char| match c {
        ' '..='~' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(spell).collect()
}
