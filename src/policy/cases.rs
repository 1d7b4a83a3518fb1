//! Reads and validates a TOML file of test cases, for `fsgate policy test`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Deserialize;
use toml::Spanned;

use super::question::{ConnectionParts, Question, Transport, with_transport};
use super::{Action, DecisionContext, Kind, Verdict, is_builtin};
use crate::base::caller::Caller;
use crate::base::failure::Error;
use crate::trusted::host;

const VERSION: i64 = 1;

pub(crate) struct Suite {
    pub policy: Vec<PathBuf>,
    pub roots: Vec<PathBuf>,
    pub cases: Vec<Case>,
}

pub(crate) struct Case {
    pub name: Option<String>,
    pub line: usize,
    pub caller: Caller,
    pub time: Timestamp,
    pub question: Question,
    pub expect: Verdict,
    pub rule: Option<String>,
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredSuite {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    policy: Vec<PathBuf>,
    #[serde(default)]
    roots: Vec<PathBuf>,
    agent: Option<String>,
    groups: Option<Vec<String>>,
    #[serde(default)]
    cases: Vec<Spanned<StoredCase>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredCase {
    name: Option<String>,
    agent: Option<String>,
    groups: Option<Vec<String>>,
    transport: Option<Transport>,
    ip: Option<IpAddr>,
    /// TOML's own date-time, or a string.
    time: Option<toml::Value>,
    undoable: Option<bool>,
    #[serde(default)]
    for_command: bool,
    action: Action,
    path: Option<String>,
    kind: Option<Kind>,
    secret: Option<bool>,
    #[serde(default)]
    inert: bool,
    command: Option<String>,
    working_dir: Option<String>,
    host: Option<String>,
    #[serde(default)]
    private: bool,
    publish: Option<u16>,
    credential: Option<String>,
    method: Option<String>,
    url_path: Option<String>,
    tool: Option<String>,
    expect: Verdict,
    rule: Option<String>,
}

impl Suite {
    /// `caller` supplies the agent and the groups where the file names none.
    pub(crate) fn read(file: &Path, caller: &Caller) -> Result<Self, Error> {
        let unusable = |problem: &dyn std::fmt::Display| {
            Error::new(format!(
                "cannot use the cases in {}: {}",
                file.display(),
                problem.to_string().trim_end()
            ))
        };
        let text = host::read_text(file).map_err(|error| unusable(&error))?;
        // The version is checked first, since a later format may have keys that this one rejects.
        let not_toml = |error: toml::de::Error| {
            unusable(&format!(
                "{error}Cases are TOML; `fsgate policy init DIR` writes an example."
            ))
        };
        match toml::from_str::<Versioned>(&text).map_err(not_toml)?.version {
            Some(VERSION) => {}
            Some(other) => {
                return Err(unusable(&format!(
                    "it is of version {other}, and this fsgate reads {VERSION}. Upgrade fsgate."
                )));
            }
            None => {
                return Err(unusable(&format!(
                    "it has no version. Make `version = {VERSION}` its first line."
                )));
            }
        }
        let stored: StoredSuite = toml::from_str(&text).map_err(|error| unusable(&error))?;
        if stored.cases.is_empty() {
            return Err(unusable(&"it holds no case. Add one under [[cases]]."));
        }
        if let Some(root) = stored.roots.iter().find(|root| !root.is_absolute()) {
            return Err(unusable(&format!(
                "the root {} is not absolute. Write it as the server would see it.",
                root.display()
            )));
        }
        let caller = caller_named(caller, stored.agent, stored.groups);
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let case = |case: Spanned<StoredCase>| {
            let line = 1 + line_ends.partition_point(|&at| at < case.span().start);
            case.into_inner()
                .validate(line, &caller)
                .map_err(|problem| unusable(&format!("at line {line}, {problem}.")))
        };
        let resolve = |named: PathBuf| {
            if is_builtin(&named) {
                named
            } else {
                file.with_file_name("").join(host::expand_home(&named))
            }
        };
        Ok(Self {
            policy: stored.policy.into_iter().map(resolve).collect(),
            roots: stored.roots,
            cases: stored.cases.into_iter().map(case).collect::<Result<_, _>>()?,
        })
    }
}

fn caller_named(default: &Caller, agent: Option<String>, groups: Option<Vec<String>>) -> Caller {
    Caller::on_stdio(
        agent.unwrap_or_else(|| default.agent.clone()),
        groups.unwrap_or_else(|| default.groups.clone()),
    )
}

impl StoredCase {
    fn validate(self, line: usize, caller: &Caller) -> Result<Case, String> {
        let (key, subject, optional_key) = match self.action {
            Action::Call => ("tool", &self.tool, ""),
            Action::Execute | Action::Connect => ("command", &self.command, "working_dir"),
            _ => ("path", &self.path, "kind"),
        };
        let action = self.action.name();
        let Some(subject) = subject.as_ref().filter(|subject| !subject.trim().is_empty()) else {
            return Err(format!("the action {action} needs a `{key}`"));
        };
        let given = [
            ("tool", self.tool.is_some()),
            ("command", self.command.is_some()),
            ("path", self.path.is_some()),
            ("kind", self.kind.is_some()),
            ("working_dir", self.working_dir.is_some()),
        ];
        if let Some((unexpected, _)) = given
            .iter()
            .find(|(name, is_given)| *is_given && ![key, optional_key].contains(name))
        {
            return Err(format!(
                "`{unexpected}` does not go with the action {action}. Remove it"
            ));
        }
        let parts = ConnectionParts {
            host: self.host,
            private: self.private,
            publish: self.publish,
            credential: self.credential,
            method: self.method,
            url_path: self.url_path,
        };
        let mut question = Question {
            folder: self.working_dir,
            secret: self.secret,
            inert: self.inert,
            context: DecisionContext {
                undoable: self.undoable.unwrap_or(true),
                for_command: self.for_command,
                connection: parts.connection()?.map(Into::into),
            },
            ..Question::new(self.action, subject)
        };
        question.kind = self.kind.unwrap_or(question.kind);
        question.require_possible()?;
        let time = match &self.time {
            None => Ok(Timestamp::now()),
            Some(toml::Value::String(text)) => text.parse(),
            Some(toml::Value::Datetime(time)) => time.to_string().parse(),
            Some(other) => other.type_str().parse(),
        };
        let time = time.map_err(|_| "`time` needs a date, a time and an offset, as in 2026-01-31T09:00:00Z")?;
        let caller = with_transport(caller_named(caller, self.agent, self.groups), self.transport, self.ip)?;
        Ok(Case {
            name: self.name,
            line,
            caller,
            time,
            question,
            expect: self.expect,
            rule: self.rule,
        })
    }
}
