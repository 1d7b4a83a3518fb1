//! Finds real resources on which given tests have given results.

use std::time::Instant;

use super::check::{Attribute, Check, Constraint, Test};
use super::connections::{self, ConnectionTexts};
use super::setting::Setting;
use super::strings::Found;
use super::{lines, paths};
use crate::policy::{Action, Command, CommandLine, Entry, Kind, Resource};

/// One resource of each type. `entry` is also the working folder of the command.
pub(super) struct Sample {
    pub entry: Entry,
    above: Option<Entry>,
    line: CommandLine,
    tool: String,
    pub connection: ConnectionTexts,
}

impl Sample {
    /// Finds a sample on which each test has the result that it is paired with.
    pub(super) fn find(tests: &[(&Test, bool)], setting: &Setting, deadline: Instant) -> Found<Self> {
        let is_file = Check::equals(Attribute::Kind, Kind::File.name());
        let mut is_secret = false;
        let mut is_inert = false;
        let mut on_entry = paths::Constraints::default();
        let mut on_line = Vec::new();
        let mut on_tool = Vec::new();
        let mut on_connection = Vec::new();
        for &(test, wanted) in tests {
            match test {
                // A file under any name may or may not hold a secret, and nothing else does.
                Test::Own(check) if check.attribute == Attribute::Secret => {
                    is_secret = wanted;
                    on_entry.own.extend(wanted.then_some((&is_file, true)));
                }
                // Any file counts as one whose format may be known, so a proof holds when a release learns another.
                Test::Own(check) if check.attribute == Attribute::Inert => {
                    is_inert = wanted;
                    on_entry.own.extend(wanted.then_some((&is_file, true)));
                }
                Test::Own(check) if check.attribute.is_of_entry() => on_entry.own.push((check, wanted)),
                Test::Own(check) if check.attribute == Attribute::Tool => on_tool.push((check, wanted)),
                Test::Own(check) if check.attribute.is_of_connection() => on_connection.push((check, wanted)),
                Test::Own(check) => on_line.push((check, wanted)),
                Test::Above(check) => on_entry.above.push((check, wanted)),
                Test::AnyAbove(_) if wanted => return Found::Unknown,
                Test::AnyAbove(checks) => on_entry.not_above.push(constraints(checks).collect()),
            }
        }
        let Some(tool) = tool(&on_tool, &setting.tools) else {
            return Found::No;
        };
        let connection = match connections::find(&on_connection, deadline) {
            Found::Yes(texts) => texts,
            Found::No => return Found::No,
            Found::Unknown => return Found::Unknown,
        };
        let line = lines::find(&on_line, setting.parse, deadline);
        if matches!(line, Found::No) {
            return Found::No;
        }
        paths::find(&on_entry, &setting.roots, deadline).and_then(|entry| {
            let above = entry
                .folders_above()
                .find(|folder| meets(folder, on_entry.above.iter().copied()));
            line.and_then(|line| {
                Found::Yes(Self {
                    entry: entry.with_secret(is_secret).with_inert(is_inert.then_some(true)),
                    above,
                    line,
                    tool,
                    connection,
                })
            })
        })
    }

    pub(super) fn passes(&self, test: &Test) -> bool {
        match test {
            Test::Own(check) if check.attribute.is_of_entry() => check.on_entry(&self.entry),
            Test::Own(check) if check.attribute == Attribute::Tool => check.glob.matches(&self.tool),
            Test::Own(check) if check.attribute.is_of_connection() => self
                .connection
                .get(&check.attribute)
                .is_some_and(|text| check.glob.matches(text)),
            Test::Own(check) => check.on_line(&self.line),
            Test::Above(check) => self.above.as_ref().is_some_and(|folder| check.on_entry(folder)),
            Test::AnyAbove(checks) => self
                .entry
                .folders_above()
                .any(|folder| meets(&folder, constraints(checks))),
        }
    }

    pub(super) fn resource(&self, action: Action) -> Resource {
        match action {
            Action::Call => Resource::Tool {
                name: self.tool.clone(),
            },
            Action::Execute | Action::Connect => Resource::Command(Command::new(&self.entry, &self.line)),
            _ => (&self.entry).into(),
        }
    }
}

fn constraints(checks: &[(Check, bool)]) -> impl Iterator<Item = Constraint<'_>> {
    checks.iter().map(|(check, wanted)| (check, *wanted))
}

fn meets<'a>(folder: &Entry, mut constraints: impl Iterator<Item = Constraint<'a>>) -> bool {
    constraints.all(|(check, wanted)| check.on_entry(folder) == wanted)
}

/// A tool is only ever compared with whole names, so one name that no rule uses stands for all the others.
fn tool(constraints: &[Constraint], served: &[String]) -> Option<String> {
    let named = constraints.iter().map(|(check, _)| check.glob.prefix());
    let others = (0..=constraints.len()).map(|number| format!("another_tool_{number}"));
    let fits = |name: &String| {
        constraints
            .iter()
            .all(|(check, wanted)| check.glob.matches(name) == *wanted)
    };
    served.iter().cloned().chain(named).chain(others).find(fits)
}
