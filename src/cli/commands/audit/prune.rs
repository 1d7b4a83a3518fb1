//! `fsgate audit prune`.

use clap::Args;
use indicatif::HumanBytes;
use jiff::Timestamp;

use super::archive::print_open_segments;
use super::verify::{TrustFlags, as_json_with, as_text};
use crate::admin::log::PrunePlan;
use crate::audit::PruneTotals;
use crate::base::failure::Error;
use crate::base::times;
use crate::cli::commands::Answer;
use crate::cli::progress;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, count, inline, is_confirmed, say};

#[derive(Args)]
pub(crate) struct PruneFlags {
    /// Delete the segments that end by this time, day or age, such as 90d. Also in each --archive
    #[arg(long, value_name = "WHEN", value_parser = times::until)]
    until: Timestamp,
    /// List the files, and delete nothing
    #[arg(long)]
    dry_run: bool,
    /// At a terminal, do not ask to confirm
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    trust: TrustFlags,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(settings: &Settings, flags: &PruneFlags) -> Result<Answer, Error> {
    let options = flags.trust.options();
    let plan = PrunePlan::new(&settings.gateway, &options, flags.until, progress::bytes("Verifying"))?;
    let totals = plan.pruning.as_ref().map(|pruning| &pruning.totals);
    if !flags.json {
        say(&as_text(&plan.verified));
    }
    if let Some(totals) = totals.filter(|totals| totals.segments > 0 && !flags.dry_run) {
        let question = format!("Delete {} up to {:.0}, for good?", amount(totals), flags.until);
        if !(flags.yes || is_confirmed(&question)) {
            complain("Left as it was.");
            return Ok(Answer::No);
        }
        plan.carry_out()?;
    }
    if flags.json {
        let field = if flags.dry_run { "would_delete" } else { "deleted" };
        say(&as_json_with(&plan.verified, field, totals));
    } else if let Some(totals) = totals {
        print_totals(totals, flags.dry_run);
    } else {
        say("Nothing was deleted.");
    }
    Ok(Answer::from(plan.verified.ok))
}

fn amount(totals: &PruneTotals) -> String {
    format!("{} ({})", count(totals.segments, "segment"), HumanBytes(totals.bytes))
}

fn print_totals(totals: &PruneTotals, is_dry_run: bool) {
    if totals.segments == 0 {
        say("No finished segment is old enough to delete.");
    } else if is_dry_run {
        say(&format!("Would delete {}:", amount(totals)));
        for file in &totals.files {
            say(&format!("  {}", inline(file)));
        }
    } else {
        say(&format!(
            "Deleted {}. The log holds a signed account of them.",
            amount(totals)
        ));
    }
    print_open_segments(totals.open_segments);
    if totals.foreign_streams > 0 {
        say(&format!(
            "Left {} that another key signed. Run this with that server's --state-dir too.",
            count(totals.foreign_streams, "stream")
        ));
    }
}
