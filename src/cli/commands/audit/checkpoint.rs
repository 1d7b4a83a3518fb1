//! `fsgate audit checkpoint`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::verify::{TrustFlags, as_json_with, as_text};
use crate::admin::log::{OutFile, Verification};
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, count, harmless, inline, say};

#[derive(Args)]
pub(crate) struct CheckpointFlags {
    /// Write the checkpoint here [default: stdout]
    #[arg(long, value_name = "FILE", value_parser = path())]
    out: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long, requires = "out")]
    force: bool,
    #[command(flatten)]
    trust: TrustFlags,
    /// With --out, print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &CheckpointFlags) -> Result<Answer, Error> {
    let Some(path) = &flags.out else {
        return to_stdout(&flags.trust.verify(settings)?);
    };
    let out = OutFile::new(path, flags.force)?;
    let verified = flags.trust.verify(settings)?;
    out.require_outside_roots(&settings.gateway, &verified.streams)?;
    if let Some(checkpoint) = verified.checkpoint() {
        out.write(&format!("{checkpoint}\n"))?;
    }
    let path = path.to_string_lossy();
    say(&if flags.json {
        as_json_with(&verified, "out", verified.ok.then_some(path))
    } else if verified.ok {
        format!(
            "{}\nWrote {} to {}. Keep it where the server cannot change it.",
            as_text(&verified),
            count(verified.report.heads.len(), "head"),
            inline(&path)
        )
    } else {
        not_made(&verified)
    });
    Ok(Answer::from(verified.ok))
}

/// Only the checkpoint goes to stdout. Unlike a message, it is an error if it does not arrive.
fn to_stdout(verified: &Verification) -> Result<Answer, Error> {
    let Some(checkpoint) = verified.checkpoint() else {
        complain(&not_made(verified));
        return Ok(Answer::No);
    };
    complain(&as_text(verified));
    writeln!(io::stdout(), "{}", harmless(&checkpoint))
        .map_err(|error| Error::new(format!("cannot write the checkpoint: {error}.")))?;
    Ok(Answer::Yes)
}

fn not_made(verified: &Verification) -> String {
    format!("{}\nNo checkpoint was made.", as_text(verified))
}
