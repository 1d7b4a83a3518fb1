//! A record as reviewers read it: any kind, with the fields that it happens to have.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::policy::{self, Verdict};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Event {
    pub seq: u64,
    pub time: Timestamp,
    pub kind: String,
    /// Only some kinds name their stream.
    pub stream: Option<String>,
    pub id: Option<String>,
    pub agent: Option<String>,
    pub groups: Vec<String>,
    pub transport: Option<String>,
    pub peer: Option<String>,
    pub tool: Option<String>,
    pub method: Option<String>,
    pub arguments: serde_json::Map<String, Value>,
    pub policy: Option<String>,
    pub decisions: Vec<Decided>,
    pub walk: Option<Walk>,
    pub changes: Vec<Changed>,
    pub sandbox: Option<String>,
    pub returncode: Option<i64>,
    pub outcome: Option<String>,
    pub reason: Option<String>,
    pub duration_us: Option<u64>,
    pub approval: Option<Approval>,
    pub trial: Option<Trial>,
    pub status: Option<u16>,
    pub unrecorded: u64,
    pub paths: Vec<String>,
    pub error: Option<String>,
    pub host: Option<String>,
    pub os_user: Option<String>,
    pub roots: Vec<String>,
    pub trial_policy: Option<String>,
    pub sealed: bool,
    pub guards_off: Vec<String>,
    /// In a start: the stream is that of an operator's command.
    pub operator: bool,
    /// This and the next seven are an `operator` record's.
    pub by: Option<String>,
    pub action: String,
    pub expires: Option<String>,
    pub request: String,
    pub needs: Vec<String>,
    pub unsigned: u64,
    pub to: String,
    pub segments: u64,
    /// An intent that no call record follows: the call is under way, or its server died in it.
    #[serde(skip)]
    pub unfinished: bool,
}

#[derive(Deserialize)]
pub(crate) struct Decided {
    pub action: String,
    pub resource: Target,
    pub verdict: Verdict,
    pub rules: Vec<String>,
    /// In a trial's difference, the verdict that held.
    pub enforced: Option<Verdict>,
}

/// A tool, an entry or a command.
#[derive(Deserialize)]
pub(crate) struct Target {
    pub name: Option<String>,
    pub root: Option<String>,
    pub path: Option<String>,
    pub line: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Walk {
    pub listed: u64,
    pub hidden: u64,
    pub refused: u64,
}

#[derive(Deserialize)]
pub(crate) struct Changed {
    pub action: String,
    pub path: String,
    pub kind: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub appended: Option<super::Appended>,
}

#[derive(Deserialize)]
pub(crate) struct Approval {
    pub id: String,
    pub status: String,
    pub by: Option<String>,
    pub via: Option<String>,
    pub time: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum Trial {
    /// In a reload: whether it is of the trial policy.
    Is(bool),
    Differs {
        policy: String,
        count: u64,
        differences: Vec<Decided>,
    },
}

impl Target {
    /// An entry's, or a command's working folder.
    pub(crate) fn absolute(&self) -> Option<String> {
        Some(policy::absolute(self.root.as_ref()?, self.path.as_ref()?))
    }

    pub(crate) fn describe(&self) -> String {
        match (&self.line, self.absolute()) {
            (Some(line), _) => format!("$ {line}"),
            (None, Some(path)) => path,
            (None, None) => self.name.clone().unwrap_or_default(),
        }
    }
}

impl Event {
    /// The strictest of its verdicts.
    pub(crate) fn verdict(&self) -> Option<Verdict> {
        let verdicts = self.decisions.iter().map(|decision| decision.verdict);
        verdicts.chain(self.is_denied_outright().then_some(Verdict::Deny)).max()
    }

    /// Whatever the policy says: a path outside the roots, or one of the gateway's own files.
    pub(super) fn is_denied_outright(&self) -> bool {
        match self.outcome.as_deref() {
            Some("POLICY_DENIED") => self.objections().next().is_none(),
            outcome => outcome == Some("WORKSPACE_ESCAPE_FORBIDDEN"),
        }
    }

    /// A command that the gateway stopped has no return code, so any that the policy let start counts.
    pub(super) fn ran_unconfined(&self) -> bool {
        self.sandbox.as_deref() == Some("off")
            && self.decisions.iter().any(|decision| decision.resource.line.is_some())
            && !matches!(self.outcome.as_deref(), Some("POLICY_DENIED" | "APPROVAL_REQUIRED"))
    }

    pub(crate) fn objections(&self) -> impl Iterator<Item = &Decided> {
        self.decisions
            .iter()
            .filter(|decision| decision.verdict != Verdict::Allow)
    }

    pub(crate) fn differences(&self) -> &[Decided] {
        match &self.trial {
            Some(Trial::Differs { differences, .. }) => differences,
            _ => &[],
        }
    }

    /// A command that was refused early is only in the arguments.
    pub(crate) fn command(&self) -> Option<&str> {
        let decided = self
            .decisions
            .iter()
            .find_map(|decision| decision.resource.line.as_deref());
        decided.or_else(|| self.arguments.get("command")?.as_str())
    }

    /// Paths as the agent spelt them. One outside the roots is found nowhere else.
    pub(crate) fn paths_asked(&self) -> impl Iterator<Item = &str> {
        let is_path = |name: &str| {
            ["path", "paths", "dir", "directory", "source", "destination", "uri"]
                .iter()
                .any(|end| name.ends_with(end))
        };
        let values = self
            .arguments
            .iter()
            .filter(move |(name, _)| is_path(name))
            .map(|(_, value)| value);
        values
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
            .filter_map(Value::as_str)
    }
}
