//! `fsgate audit report`.

mod chart;
mod page;

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::filter::{FilterFlags, UnreadableLines};
use super::verify::{TrustFlags, as_json_with, as_text};
use crate::admin::log::OutFile;
use crate::audit::segments::total_bytes;
use crate::audit::{Found, Merge, Summary};
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{inline, say};

#[derive(Args)]
pub(crate) struct ReportFlags {
    /// The page to write, outside every root
    #[arg(long, value_name = "FILE", value_parser = path())]
    out: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    trust: TrustFlags,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filters: FilterFlags,
}

pub(super) fn run(settings: &Settings, flags: &ReportFlags) -> Result<Answer, Error> {
    let out = OutFile::new(&flags.out, flags.force)?;
    let filter = flags.filters.filter(settings)?;
    let verified = flags.trust.verify(settings)?;
    out.require_outside_roots(&settings.gateway, &verified.streams)?;
    let mut summary = Summary::default();
    let mut unreadable = UnreadableLines::default();
    let bar = progress::bytes_bar("Reading", total_bytes(&verified.streams));
    let read = Merge::default().pass(&verified.streams, &filter, |found| {
        match found {
            Found::Record { event, .. } => summary.add(event),
            Found::Unreadable(line) => bar.suspend(|| unreadable.warn(line)),
            Found::Progress(read) => bar.set_position(read),
        }
        Ok(())
    });
    drop(bar);
    // The page is needed most when the log is damaged, so it then shows as much as could be read.
    let stopped = match read {
        Err(error) if verified.ok => return Err(verified.folders.unreadable(&error)),
        read => read.err().map(|error| error.to_string()),
    };
    let about = json!({
        "selection": flags.filters.describe(settings),
        "against": flags.trust.against.iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(),
        "unreadable": unreadable.0,
        "stopped": stopped,
    });
    let page = page::render(&verified, &summary, &about)
        .map_err(|error| Error::new(format!("cannot make the page: {error}")))?;
    out.write(&page)?;
    let path = flags.out.to_string_lossy();
    say(&if flags.json {
        as_json_with(&verified, "out", path)
    } else {
        format!("{}\nWrote {}.", as_text(&verified), inline(&path))
    });
    Ok(Answer::from(verified.ok))
}
