//! `fsgate audit checkpoint`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;

use super::out_file::OutFile;
use super::verify::Checks;
use crate::admin::Operator;
use crate::audit::Checkpoint;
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
    checks: Checks,
    /// With --out, print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &CheckpointFlags) -> Result<Answer, Error> {
    let out = flags
        .out
        .as_ref()
        .map(|path| OutFile::new(path, flags.force))
        .transpose()?;
    let checked = flags.checks.run(settings, None)?;
    if let Some(out) = &flags.out {
        Operator::new(&settings.gateway)?.require_out_of_reach(out, "--out", &checked.streams)?;
    }
    // A checkpoint of a damaged log would make the damage the new truth.
    let checkpoint = checked
        .ok
        .then(|| Checkpoint::text(&checked.trust.keys, &checked.report.heads));
    let mut text = checked.text();
    if checkpoint.is_none() {
        text.push_str("\nNo checkpoint was made.");
    }
    let Some((out, path)) = out.zip(flags.out.as_ref()) else {
        complain(&text);
        // Unlike a message, a checkpoint that did not arrive is an error.
        let printed = checkpoint.map_or(Ok(()), |checkpoint| writeln!(io::stdout(), "{}", harmless(&checkpoint)));
        printed.map_err(|error| Error::new(format!("cannot write the checkpoint: {error}.")))?;
        return Ok(checked.answer());
    };
    let path = path.to_string_lossy();
    if let Some(checkpoint) = checkpoint {
        out.write(&format!("{checkpoint}\n"))?;
        let heads = count(checked.report.heads.len() as u64, "head");
        text += &format!(
            "\nWrote {heads} to {}. Keep it where the server cannot change it.",
            inline(&path)
        );
    }
    say(&if flags.json {
        checked.json_with("out", checked.ok.then_some(path))
    } else {
        text
    });
    Ok(checked.answer())
}
