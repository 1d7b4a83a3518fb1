//! Renders the report as one HTML page.

use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::HumanCount;
use jiff::Timestamp;
use minijinja::value::Serde;
use minijinja::{Environment, Value};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::chart;
use crate::admin::log::Verification;
use crate::audit::{RecordMasker, Summary};
use crate::cli::commands::audit::verify::{conclusion, findings};
use crate::cli::terminal::harmless;
use crate::secrets::Origin;
use crate::workspace::secrecy::Secrecy;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const MAX_FINDINGS: usize = 100;

pub(super) fn render(
    verified: &Verification,
    summary: &Summary,
    about: &serde_json::Value,
) -> Result<String, minijinja::Error> {
    // The page may run its own script and style, and nothing else: no log's text can add to them, or fetch anything.
    let [style, script] = [STYLE, SCRIPT].map(|text| BASE64_STANDARD.encode(Sha256::digest(text)));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; base-uri 'none'; form-action 'none'"
    );
    let report = &verified.report;
    // The page is made to be passed on, and a log from fsgate 0.1.0 has command lines as they were typed.
    let mut log = json!(summary);
    RecordMasker::new(Secrecy::default().masker(Origin::Message)).mask_json(&mut log);
    let context = json!({
        "page": { "policy": policy, "style": STYLE, "script": SCRIPT },
        "made": format!("{:.0}", Timestamp::now()),
        "version": env!("CARGO_PKG_VERSION"),
        "folder": verified.folders.live.to_string_lossy(),
        "about": about,
        "check": {
            "ok": verified.ok,
            "is_whole": report.warnings.is_empty() && report.archived == 0 && report.pruned == 0 && report.operator_signed == 0,
            "conclusion": conclusion(verified),
            "findings": findings(verified).take(MAX_FINDINGS).collect::<Vec<_>>(),
            "all_findings": report.errors.len() + report.warnings.len(),
            "keys": verified.trust.keys.iter().map(hex::encode).collect::<Vec<_>>(),
        },
        "log": log,
        "chart": chart::draw(&summary.activity),
    });
    let mut templates = Environment::new();
    templates.add_filter("n", |number: u64| HumanCount(number).to_string());
    // The name's ending turns on escaping for HTML.
    let page = templates.render_named_str("page.html", PAGE, Value::from(Serde(&context)))?;
    // A browser, too, would let a name reverse the text around it.
    Ok(harmless(&page))
}
