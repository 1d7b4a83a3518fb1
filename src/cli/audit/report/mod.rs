//! `fsgate audit report`.

mod chart;

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use indicatif::HumanCount;
use jiff::Timestamp;
use minijinja::value::Serde;
use minijinja::{Environment, Value};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::out_file::OutFile;
use super::selection::{Selection, Unreadable};
use super::verify::{Checked, Checks};
use crate::admin::Operator;
use crate::audit::segments::total_bytes;
use crate::audit::{Found, Merge, Summary};
use crate::base::failure::Error;
use crate::cli::flags::{Shared, path};
use crate::cli::terminal::{harmless, inline, say};
use crate::cli::{Answer, progress};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const MAX_FINDINGS: usize = 100;

#[derive(Args)]
pub(in crate::trusted::cli) struct ReportFlags {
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

pub(super) fn run(shared: &Shared, flags: &ReportFlags) -> Result<Answer, Error> {
    let out = OutFile::new(&flags.out, flags.force)?;
    let filter = flags.selection.filter(shared)?;
    let checked = flags.checks.run(shared, None)?;
    Operator::new(&shared.builder())?.require_out_of_reach(&flags.out, "--out", &checked.streams)?;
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
        "selection": flags.selection.describe(shared),
        "against": flags.checks.against().iter().map(|file| file.to_string_lossy()).collect::<Vec<_>>(),
        "unreadable": unreadable.0,
        "stopped": stopped,
    });
    let page =
        render(&checked, &summary, &about).map_err(|error| Error::new(format!("cannot make the page: {error}")))?;
    out.write(&page)?;
    let path = flags.out.to_string_lossy();
    say(&if flags.json {
        checked.json_with("out", path)
    } else {
        format!("{}\nWrote {}.", checked.text(), inline(&path))
    });
    Ok(checked.answer())
}

fn render(checked: &Checked, summary: &Summary, about: &serde_json::Value) -> Result<String, minijinja::Error> {
    // The page may run its own script and style, and nothing else: no log's text can add to them, or fetch anything.
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'"
    );
    let report = &checked.report;
    let context = json!({
        "page": { "policy": policy, "style": STYLE, "script": SCRIPT },
        "made": format!("{:.0}", Timestamp::now()),
        "version": env!("CARGO_PKG_VERSION"),
        "folder": checked.folders.live.to_string_lossy(),
        "about": about,
        "check": {
            "ok": checked.ok,
            "is_whole": report.warnings.is_empty() && report.archived == 0 && report.operator_signed == 0,
            "conclusion": checked.conclusion(),
            "findings": checked.findings().take(MAX_FINDINGS).collect::<Vec<_>>(),
            "all_findings": report.errors.len() + report.warnings.len(),
            "keys": checked.trust.keys.iter().map(hex::encode).collect::<Vec<_>>(),
        },
        "log": summary,
        "chart": chart::draw(&summary.activity),
    });
    let mut templates = Environment::new();
    templates.add_filter("n", |number: u64| HumanCount(number).to_string());
    // The name's ending turns on escaping for HTML.
    let page = templates.render_named_str("page.html", PAGE, Value::from(Serde(&context)))?;
    // A browser, too, would let a name reverse the text around it.
    Ok(harmless(&page))
}
