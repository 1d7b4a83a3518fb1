//! The flags that choose records, for `show` and `report`.

use clap::Args;

use crate::audit::segments::Line;
use crate::audit::{Filter, PathPattern};
use crate::base::failure::Error;
use crate::base::hosts::Hosts;
use crate::cli::args::time::Period;
use crate::cli::settings::Settings;
use crate::cli::terminal::{complain, inline};
use crate::policy::Verdict;

/// How many unreadable lines are named.
const MAX_WARNINGS: u64 = 10;
const KINDS: [&str; 10] = [
    "call",
    "intent",
    "invalid",
    "rejected",
    "recovery",
    "start",
    "reload",
    "operator",
    "segment",
    "checkpoint",
];

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub(super) struct FilterFlags {
    #[command(flatten)]
    period: Period,
    /// Calls of this tool (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    tool: Vec<String>,
    /// Calls about this file or folder: a name, or a path that is absolute or from its root. * is any text (repeatable)
    #[arg(long, value_name = "PATTERN", value_parser = PathPattern::new)]
    path: Vec<PathPattern>,
    /// Commands that asked for or tried this host, or *.DOMAIN (repeatable)
    #[arg(long, value_name = "NAME[:PORT]", value_delimiter = ',')]
    host: Vec<Hosts>,
    /// Calls with this verdict, on that path or host or by that rule if one is named (repeatable)
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    verdict: Vec<Verdict>,
    /// Calls that the rule with this @id decided (repeatable)
    #[arg(long, value_name = "ID")]
    rule: Vec<String>,
    /// Calls that the trial policy decided differently. --path, --verdict and --rule then ask about its decisions
    #[arg(long)]
    trial: bool,
    /// Records of this kind (repeatable) [default: all but intent, segment and checkpoint]
    #[arg(long, value_delimiter = ',', value_parser = KINDS)]
    kind: Vec<String>,
}

impl FilterFlags {
    pub(super) fn filter(&self, settings: &Settings) -> Result<Filter, Error> {
        Ok(Filter {
            period: self.period.range()?,
            kinds: self.kind.clone(),
            call: None,
            agent: settings.agent_filter.clone(),
            tools: self.tool.iter().map(|tool| tool.trim().into()).collect(),
            paths: self.path.clone(),
            hosts: self.host.clone(),
            rules: self.rule.clone(),
            verdicts: self.verdict.clone(),
            trial: self.trial,
        })
    }

    /// The filters in words. A report lists them, so that nobody takes a part of the log for the whole.
    pub(super) fn describe(&self, settings: &Settings) -> Vec<String> {
        let time = |time: Option<jiff::Timestamp>| Vec::from_iter(time.map(|time| format!("{time:.0}")));
        let parts = [
            ("since", time(self.period.since)),
            ("until", time(self.period.until)),
            ("agent", Vec::from_iter(settings.agent_filter.clone())),
            ("tool", self.tool.clone()),
            ("path", self.path.iter().map(|pattern| pattern.text.clone()).collect()),
            (
                "verdict",
                self.verdict.iter().map(|verdict| verdict.name().into()).collect(),
            ),
            ("host", self.host.iter().map(ToString::to_string).collect()),
            ("rule", self.rule.clone()),
            ("trial", Vec::from_iter(self.trial.then(|| "differences".into()))),
            ("kind", self.kind.clone()),
        ];
        let given = parts.into_iter().filter(|(_, values)| !values.is_empty());
        given
            .map(|(name, values)| format!("{name} {}", values.join(" or ")))
            .collect()
    }
}

/// Counts the lines that are not records, and names the first few.
#[derive(Default)]
pub(super) struct UnreadableLines(pub u64);

impl UnreadableLines {
    pub(super) fn warn(&mut self, line: Line) {
        self.0 += 1;
        if self.0 <= MAX_WARNINGS {
            let file = inline(&line.file.to_string_lossy());
            complain(&format!(
                "warning: {file}:{} is not a record that this fsgate can read",
                line.number
            ));
        }
    }
}
