//! `fsgate audit archive`.

use std::path::PathBuf;

use clap::Args;
use indicatif::HumanBytes;
use jiff::Timestamp;

use super::verify::{TrustFlags, as_json_with, as_text};
use crate::admin::log;
use crate::audit::Moved;
use crate::base::failure::Error;
use crate::base::times;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{count, inline, say};

#[derive(Args)]
pub(crate) struct ArchiveFlags {
    /// The folder to move them to, outside every root
    #[arg(long, value_name = "DIR", value_parser = path())]
    to: PathBuf,
    /// Only those that end by this time, day or age, such as 30d [default: all]
    #[arg(long, value_name = "WHEN", value_parser = times::until)]
    until: Option<Timestamp>,
    #[command(flatten)]
    trust: TrustFlags,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &ArchiveFlags) -> Result<Answer, Error> {
    let (verified, moved) = log::archive(
        &settings.gateway,
        flags.trust.options(),
        &flags.to,
        flags.until.unwrap_or(Timestamp::MAX),
        progress::bytes("Verifying"),
        progress::bytes("Archiving"),
    )?;
    if flags.json {
        say(&as_json_with(&verified, "moved", moved));
    } else {
        say(&as_text(&verified));
        match moved {
            Some(moved) => print_moved(&moved, &inline(&flags.to.to_string_lossy())),
            None => say("Nothing was moved."),
        }
    }
    Ok(Answer::from(verified.ok))
}

fn print_moved(moved: &Moved, to: &str) {
    say(&match moved.segments {
        0 => "No finished segment is old enough to move.".into(),
        segments => format!(
            "Moved {} to {to}: {} became {}. To read or verify them with the rest, pass --archive {to}.",
            count(segments, "segment"),
            HumanBytes(moved.bytes),
            HumanBytes(moved.compressed_bytes)
        ),
    });
    print_open_segments(moved.open_segments);
}

pub(super) fn print_open_segments(open_segments: u64) {
    if open_segments > 0 {
        say(&format!(
            "Left the last segment of {}. If a server is dead, `fsgate audit seal` closes its stream.",
            count(open_segments, "unsealed stream")
        ));
    }
}
