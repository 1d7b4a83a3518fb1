//! `fsgate audit archive`.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanBytes;
use jiff::Timestamp;

use super::folders::Folders;
use super::verify::Checks;
use crate::admin::Operator;
use crate::audit::Archiving;
use crate::audit::segments::total_bytes;
use crate::base::failure::Error;
use crate::cli::args::time;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{count, inline, say};
use crate::trusted::host;

#[derive(Args)]
pub(crate) struct ArchiveFlags {
    /// The folder to move them to, outside every root
    #[arg(long, value_name = "DIR", value_parser = path())]
    to: PathBuf,
    /// Only those that end by this time, day or age, such as 30d [default: all]
    #[arg(long, value_name = "WHEN", value_parser = time::until)]
    until: Option<Timestamp>,
    #[command(flatten)]
    checks: Checks,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &ArchiveFlags) -> Result<Answer, Error> {
    // Listed first, so that nothing moves that was not verified.
    let live = Folders::new(settings, Vec::new())?.list()?;
    let checked = flags
        .checks
        .run(settings, Some(&flags.to).filter(|to| host::is_folder(to)))?;
    if !checked.ok {
        say(&if flags.json {
            checked.json_with("moved", ())
        } else {
            checked.text() + "\nNothing was moved."
        });
        return Ok(Answer::No);
    }
    let operator = Operator::new(&settings.gateway)?;
    operator.require_out_of_reach(&flags.to, "--to", &checked.streams)?;
    let to = inline(&flags.to.to_string_lossy());
    let failed = |error| {
        Error::new(format!(
            "cannot archive to {to}: {error}. No record is lost; mend that and run this again."
        ))
    };
    let until = flags.until.unwrap_or(Timestamp::MAX);
    let plan = Archiving::plan(&live, &checked.report.heads, &flags.to, until).map_err(failed)?;
    if plan.segments() > 0 {
        // Whoever tends a copy of the log has no key, and one made for the occasion would be trusted by nobody.
        if !operator.has_signing_key() || !checked.trusts_key_in(&operator.state) {
            tracing::warn!(
                "the log's signing key is not in {}, so this is not on record",
                operator.state.display()
            );
        } else {
            operator.record_archiving(&flags.to, plan.segments(), &checked.streams)?;
        }
    }
    let bar = progress::bytes("Archiving", total_bytes(&live));
    let moved = plan.carry_out(|done| bar.set_position(done));
    drop(bar);
    let moved = moved.map_err(failed)?;
    if flags.json {
        say(&checked.json_with("moved", moved));
        return Ok(Answer::Yes);
    }
    let segments = count(moved.segments, "segment");
    let before = moved.bytes;
    let after = moved.compressed_bytes;
    say(&checked.text());
    say(&match moved.segments {
        0 => "No finished segment is old enough to move.".into(),
        _ => format!(
            "Moved {segments} to {to}: {} became {}. To read or verify them with the rest, pass --archive {to}.",
            HumanBytes(before),
            HumanBytes(after)
        ),
    });
    if moved.open_segments > 0 {
        say(&format!(
            "Left the last segment of {}. If a server is dead, `fsgate audit seal` closes its stream.",
            count(moved.open_segments, "unsealed stream")
        ));
    }
    Ok(Answer::Yes)
}
