//! `fsgate audit seal`.

use clap::Args;
use serde_json::json;

use super::verify::Checks;
use crate::admin::Operator;
use crate::audit::DeadStream;
use crate::base::failure::Error;
use crate::cli::commands::Answer;
use crate::cli::settings::Settings;
use crate::cli::terminal::{count, inline, is_confirmed, say};

#[derive(Args)]
pub(crate) struct SealFlags {
    /// At a terminal, do not ask to confirm
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    checks: Checks,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &SealFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let found = flags.checks.run(settings, None)?;
    let dead = operator.own_streams(&found.report.dead)?;
    if !flags.json {
        dead.iter().for_each(|stream| say(&describe(stream)));
    }
    for stream in dead
        .iter()
        .filter(|stream| !stream.has_signature && stream.unsigned > 1)
    {
        tracing::warn!(
            "no record of {} is signed. Only a crash of fsgate 0.1.0 or a forgery leaves that: later versions sign \
             their first record",
            stream.name
        );
    }
    let question = "Nothing proves that the server wrote the unsigned records. Sign these streams as they are?";
    if !(dead.is_empty() || flags.yes || flags.json || is_confirmed(question)) {
        say("Left as it was.");
        return Ok(Answer::No);
    }
    dead.iter().try_for_each(|stream| operator.seal(stream))?;

    let again = (!dead.is_empty())
        .then(|| flags.checks.run(settings, None))
        .transpose()?;
    let checked = again.as_ref().unwrap_or(&found);
    if flags.json {
        let entry = |stream: &&DeadStream| json!({ "stream": stream.name, "unsigned": stream.unsigned, "torn": stream.torn_sha256.is_some() });
        say(&checked.json_with("sealed", dead.iter().map(entry).collect::<Vec<_>>()));
    } else {
        say(&format!(
            "Sealed {}.\n{}",
            count(dead.len(), "dead stream"),
            checked.text()
        ));
    }
    Ok(checked.answer())
}

fn describe(stream: &DeadStream) -> String {
    let torn = if stream.torn_sha256.is_some() {
        " and a torn line"
    } else {
        ""
    };
    inline(&format!(
        "{}: its server is gone, and left {}{torn}",
        stream.name,
        count(stream.unsigned, "unsigned record")
    ))
}
