//! `fsgate audit seal`.

use clap::Args;
use serde_json::{Value, json};

use super::verify::{TrustFlags, as_json_with, as_text};
use crate::admin::Operator;
use crate::audit::DeadStream;
use crate::base::failure::Error;
use crate::cli::commands::Answer;
use crate::cli::settings::Settings;
use crate::cli::terminal::{count, inline, is_confirmed, say};

const QUESTION: &str = "Nothing proves that the server wrote the unsigned records. Sign these streams as they are?";

#[derive(Args)]
pub(crate) struct SealFlags {
    /// At a terminal, do not ask to confirm
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    trust: TrustFlags,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &SealFlags) -> Result<Answer, Error> {
    let operator = Operator::new(&settings.gateway)?;
    let found = flags.trust.verify(settings)?;
    let dead = operator.own_streams(&found.report.dead)?;
    if !flags.json {
        for stream in &dead {
            say(&describe(stream));
        }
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
    if !(dead.is_empty() || flags.yes || flags.json || is_confirmed(QUESTION)) {
        say("Left as it was.");
        return Ok(Answer::No);
    }
    for stream in &dead {
        operator.seal(stream)?;
    }

    let again = (!dead.is_empty()).then(|| flags.trust.verify(settings)).transpose()?;
    let verified = again.as_ref().unwrap_or(&found);
    say(&if flags.json {
        as_json_with(verified, "sealed", Vec::from_iter(dead.into_iter().map(as_json)))
    } else {
        format!("Sealed {}.\n{}", count(dead.len(), "dead stream"), as_text(verified))
    });
    Ok(Answer::from(verified.ok))
}

fn as_json(stream: &DeadStream) -> Value {
    json!({ "stream": stream.name, "unsigned": stream.unsigned, "torn": stream.torn_sha256.is_some() })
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
