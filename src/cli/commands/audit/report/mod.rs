//! `fsgate audit report`.

mod chart;
mod page;

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::out_file::OutFile;
use super::selection::{Selection, Unreadable};
use super::verify::Checks;
use crate::admin::Operator;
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
    checks: Checks,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

pub(super) fn run(settings: &Settings, flags: &ReportFlags) -> Result<Answer, Error> {
    let out = OutFile::new(&flags.out, flags.force)?;
    let filter = flags.selection.filter(settings)?;
    let checked = flags.checks.run(settings, None)?;
    Operator::new(&settings.gateway)?.require_out_of_reach(&flags.out, "--out", &checked.streams)?;
    let mut summary = Summary::default();
    let mut unreadable = Unreadable::default();
    let bar = progress::bytes("Reading", total_bytes(&checked.streams));
    let read = Merge::default().pass(&checked.streams, &filter, |found| {
        match found {
            Found::Record { event, .. } => summary.add(event),
            Found::Unreadable(line) => bar.suspend(|| unreadable.note(line)),
            Found::Progress(read) => bar.set_position(read),
        }
        Ok(())
    });
    drop(bar);
    // A damaged log is when the page is needed most.
    let stopped = match read {
        Err(error) if checked.ok => return Err(checked.folders.unreadable(&error)),
        read => read.err().map(|error| error.to_string()),
    };
    let about = json!({
        "selection": flags.selection.describe(settings),
        "against": flags.checks.against().iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(),
        "unreadable": unreadable.0,
        "stopped": stopped,
    });
    let page = page::render(&checked, &summary, &about)
        .map_err(|error| Error::new(format!("cannot make the page: {error}")))?;
    out.write(&page)?;
    let path = flags.out.to_string_lossy();
    say(&if flags.json {
        checked.json_with("out", path)
    } else {
        format!("{}\nWrote {}.", checked.text(), inline(&path))
    });
    Ok(checked.answer())
}
