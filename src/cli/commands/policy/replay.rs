//! `fsgate policy replay`.

use clap::Args;
use serde::Serialize;

use crate::admin;
use crate::audit::replay::{Cause, Choice, Example, Group, Origin, Report, Unknown};
use crate::base::failure::Error;
use crate::cli::args::time::Period;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, count, inline, say};

#[derive(Args)]
pub(crate) struct ReplayFlags {
    #[command(flatten)]
    period: Period,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Printed<'a> {
    result: &'a str,
    policy: &'a str,
    #[serde(flatten)]
    report: &'a Report,
}

pub(super) fn run(settings: &Settings, flags: &ReplayFlags) -> Result<Answer, Error> {
    let choice = Choice {
        period: flags.period.range()?,
        agent: settings.agent_filter.clone(),
    };
    let (policy, report) = admin::policy::replay(&settings.gateway, &choice, progress::bytes("Replaying"))?;
    let result = match (report.changed_calls, report.damaged.count) {
        (0, 0) => "unchanged",
        (0, _) => "incomplete",
        _ => "changed",
    };
    if flags.json {
        say(&serde_json::json!(Printed {
            result,
            policy: policy.digest(),
            report: &report
        })
        .to_string());
    } else {
        print(&report, &inline(&policy.source_names().join(", ")));
    }
    match result {
        "changed" => Ok(Answer::No),
        "unchanged" => Ok(Answer::Yes),
        _ => Err(Error::new(format!(
            "{} of the log could not be replayed. `fsgate audit verify` checks the log.",
            count(report.damaged.count, "line")
        ))),
    }
}

fn print(report: &Report, draft: &str) {
    for problems in [&report.damaged, &report.torn] {
        for found in &problems.first {
            complain(&inline(&format!(
                "warning: {}:{}: {}",
                found.file, found.line, found.problem
            )));
        }
        let more = problems.count - problems.first.len() as u64;
        if more > 0 {
            complain(&format!("warning: and {more} more like these"));
        }
    }
    report.groups.iter().for_each(print_group);

    let Unknown {
        walked_entries,
        refused_calls,
        commands,
        contents,
        changes,
    } = report.unknown;
    let gaps = [
        (
            walked_entries,
            format!("{} that walks only counted", count(walked_entries, "entry")),
        ),
        (
            refused_calls,
            format!("the steps after the refusal in {}", count(refused_calls, "call")),
        ),
        (
            commands,
            format!("some or all of what {} read", count(commands, "command")),
        ),
    ];
    let gaps: Vec<String> = gaps
        .into_iter()
        .filter(|(number, _)| *number > 0)
        .map(|(_, gap)| gap)
        .collect();
    if !gaps.is_empty() {
        say(&format!("Not on record, so not replayed: {}.", gaps.join("; ")));
    }
    if contents > 0 {
        say(&format!(
            "The draft depends on the content of {} that the server did not look at. A file was presumed to hold a \
             secret if it has a guarded name, such as .env, and otherwise not. --trial-policy looks at the files.",
            count(contents, "file")
        ));
    }
    if changes > 0 {
        say(&format!(
            "The draft depends on whether {} that the server did not look at would be inert. None was presumed to be. \
             --trial-policy looks at the changes.",
            count(changes, "change")
        ));
    }
    let calls = count(report.calls, "call");
    say(&match report.changed_calls {
        0 if report.damaged.count > 0 => {
            format!("INCOMPLETE: no change under {draft} in the {calls} that could be read.")
        }
        0 if report.calls == 0 => "There is no call to replay. Check any --since, --until and --agent.".into(),
        0 => format!("OK: no change in {calls} under {draft}."),
        changed => format!("CHANGED: {changed} of {calls} would be decided otherwise under {draft}."),
    });
}

fn print_group(
    Group {
        cause: Cause {
            rule,
            rule_in,
            logged,
            draft,
        },
        calls,
        decisions,
        examples,
    }: &Group,
) {
    let why = match (rule, rule_in) {
        (None, _) => "no rule permits it".into(),
        (Some(rule), Origin::Draft) => format!("rule '{rule}'"),
        (Some(rule), Origin::Log) => format!("was rule '{rule}'"),
    };
    let decisions: Vec<_> = decisions
        .iter()
        .map(|(action, number)| format!("{number} {}", action.name()))
        .collect();
    say(&inline(&format!(
        "{} -> {}, {why}: {} ({})",
        logged.name(),
        draft.name(),
        count(*calls, "call"),
        decisions.join(", ")
    )));
    for Example {
        call_id,
        started,
        agent,
        tool,
        difference,
    } in examples
    {
        let need = difference
            .needs_list_on
            .as_ref()
            .map(|entry| format!(", which needs list on {entry}"));
        let action = if difference.only_passes {
            "pass through"
        } else {
            difference.action.name()
        };
        let purpose = match &difference.connection {
            Some(connection) => format!(" to {connection}"),
            None if difference.for_command => " for a command".into(),
            None => String::new(),
        };
        let content = match difference.presumed_secret {
            Some(true) => ", if it held a secret",
            Some(false) => ", if it held no secret",
            None if difference.resource.is_secret() => ", which held a secret",
            None => "",
        };
        let change = match difference.resource.inert() {
            Some(true) => ", an inert change",
            None if difference.presumed_not_inert => ", if the change was not inert",
            _ => "",
        };
        say(&inline(&format!(
            "  {call_id}  {started:.0}  {agent}  {tool}: {action} {}{purpose}{content}{change}{}",
            difference.resource,
            need.unwrap_or_default()
        )));
    }
    say("");
}
