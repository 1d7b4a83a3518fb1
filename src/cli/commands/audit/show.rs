//! `fsgate audit show`.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use indicatif::ProgressBar;

use super::filter::{FilterFlags, UnreadableLines};
use super::formats::Format;
use crate::admin::log::LogFolders;
use crate::audit::segments::{Streams, total_bytes};
use crate::audit::{Filter, Found, Merge};
use crate::base::digest::BLOCK;
use crate::base::failure::Error;
use crate::cli::args::values::path;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, count};

const POLL_INTERVAL: Duration = Duration::from_millis(300);

#[derive(Args)]
pub(crate) struct ShowFlags {
    /// Show the call with this id in full
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// Go on with new records as they are written
    #[arg(long, short)]
    follow: bool,
    /// Read this folder of archived segments too (repeatable)
    #[arg(long, value_name = "DIR", value_parser = path())]
    archive: Vec<PathBuf>,
    /// Print whole records as JSON Lines
    #[arg(long)]
    json: bool,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    filters: FilterFlags,
}

struct Show {
    filter: Filter,
    format: Format,
    merge: Merge,
    out: BufWriter<io::StdoutLock<'static>>,
    shown: u64,
    unreadable: UnreadableLines,
}

pub(super) fn run(settings: &Settings, flags: &ShowFlags) -> Result<Answer, Error> {
    let call = flags.call.as_ref().map(|id| id.trim().to_lowercase());
    let format = match flags {
        ShowFlags { json: true, .. } => Format::Json,
        ShowFlags { csv: true, .. } => Format::Csv,
        ShowFlags { call: Some(_), .. } => Format::Full,
        _ => Format::Table,
    };
    let filter = Filter {
        call,
        ..flags.filters.filter(settings)?
    };
    let folders = LogFolders::new(&settings.gateway, flags.archive.clone())?;
    let mut streams = folders.streams()?;
    if streams.is_empty() && !flags.follow {
        return Err(folders.empty());
    }
    let out = BufWriter::with_capacity(BLOCK, io::stdout().lock());
    let mut show = Show {
        filter,
        format,
        merge: Merge::default(),
        out,
        shown: 0,
        unreadable: UnreadableLines::default(),
    };
    let mut bar = progress::bytes_bar("Reading", total_bytes(&streams));
    loop {
        match show.pass(&streams, &bar) {
            Err(PassError::Writing(error)) if error.kind() == ErrorKind::BrokenPipe => return Ok(Answer::Yes),
            Err(PassError::Writing(error)) => return Err(Error::new(format!("cannot write the output: {error}."))),
            // A segment was archived meanwhile.
            Err(PassError::Reading(error)) if flags.follow && error.kind() == ErrorKind::NotFound => {}
            Err(PassError::Reading(error)) => return Err(folders.unreadable(&error)),
            Ok(()) => {}
        }
        bar = ProgressBar::hidden();
        if !flags.follow {
            break;
        }
        std::thread::sleep(POLL_INTERVAL);
        streams = folders.streams()?;
    }
    if show.unreadable.0 > 0 {
        let lines = count(show.unreadable.0, "line");
        return Err(Error::new(format!(
            "{lines} could not be read, so records may be missing. Run `fsgate audit verify`."
        )));
    }
    if show.shown == 0 {
        complain("No record matches.");
    }
    Ok(Answer::from(show.shown > 0))
}

enum PassError {
    Reading(io::Error),
    Writing(io::Error),
}

impl Show {
    fn pass(&mut self, streams: &Streams, bar: &ProgressBar) -> Result<(), PassError> {
        let is_terminal = io::stdout().is_terminal();
        let is_file = stdout_is_file();
        let mut is_write_error = false;
        let passed = self.merge.pass(streams, &self.filter, |found| {
            match found {
                Found::Progress(read) => bar.set_position(read),
                Found::Unreadable(line) => bar.suspend(|| self.unreadable.warn(line)),
                Found::Record { stream, event } => {
                    let is_first = self.shown == 0;
                    // Unless the records go to a file, they may reach the terminal where the bar is, even through a pipe.
                    if is_first && !is_file {
                        bar.finish_and_clear();
                        bar.set_draw_target(indicatif::ProgressDrawTarget::hidden());
                    }
                    self.shown += 1;
                    let mut write = || {
                        if is_first {
                            self.format.write_header(&mut self.out)?;
                        }
                        self.format.write(&mut self.out, stream, event)?;
                        if is_terminal { self.out.flush() } else { Ok(()) }
                    };
                    write().inspect_err(|_| is_write_error = true)?;
                }
            }
            Ok(())
        });
        let flushed = self.out.flush().map_err(PassError::Writing);
        passed
            .map_err(if is_write_error {
                PassError::Writing
            } else {
                PassError::Reading
            })
            .and(flushed)
    }
}

fn stdout_is_file() -> bool {
    crate::platform::stdout_as_file()
        .and_then(|file| file.metadata())
        .is_ok_and(|metadata| metadata.is_file())
}
