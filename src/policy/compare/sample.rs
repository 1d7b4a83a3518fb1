//! Tests on a resource, and real resources to try them on.

use std::time::Instant;

use super::glob::Glob;
use super::spelling::Found;
use super::{Setting, lines, paths};
use crate::policy::{Action, Command, CommandLine, Entry, Resource};

/// An entry's come first, in the order of [`Entry::ATTRIBUTES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Attribute {
    Root,
    Path,
    Name,
    Extension,
    Kind,
    Absolute,
    Folded,
    Line,
    Shell,
    Program,
    FirstArg,
    Tool,
}

impl Attribute {
    /// The name of an entity type stands for the id of such an entity.
    pub(super) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "root" => Self::Root,
            "path" => Self::Path,
            "name" => Self::Name,
            "extension" => Self::Extension,
            "kind" => Self::Kind,
            "absolute" | "Entry" => Self::Absolute,
            "folded" => Self::Folded,
            "line" | "Command" => Self::Line,
            "shell" => Self::Shell,
            "program" => Self::Program,
            "first_arg" => Self::FirstArg,
            "Tool" => Self::Tool,
            _ => return None,
        })
    }

    fn is_of_entry(self) -> bool {
        self <= Self::Folded
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Check {
    pub attribute: Attribute,
    pub glob: Glob,
}

/// A check, and how it is to come out.
pub(super) type Wish<'a> = (&'a Check, bool);

impl Check {
    pub(super) fn on_entry(&self, entry: &Entry) -> bool {
        entry
            .values()
            .get(self.attribute as usize)
            .is_some_and(|value| self.glob.matches(value))
    }

    pub(super) fn on_line(&self, line: &CommandLine) -> bool {
        self.glob.matches(match self.attribute {
            Attribute::Shell if line.shell => "true",
            Attribute::Shell => "false",
            Attribute::Program => &line.program,
            Attribute::FirstArg => &line.first_arg,
            _ => &line.line,
        })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Test {
    Own(Check),
    /// On one folder above the resource, the same for all such tests.
    Above(Check),
    /// Whether any folder above the resource comes out so on each check.
    AnyAbove(Vec<(Check, bool)>),
}

/// One resource of each type. A command runs in `entry`.
pub(super) struct Sample {
    pub entry: Entry,
    above: Option<Entry>,
    line: CommandLine,
    tool: String,
}

impl Sample {
    /// One on which each test comes out as it is paired.
    pub(super) fn find(tests: &[(&Test, bool)], setting: &Setting, deadline: Instant) -> Found<Self> {
        let mut on_entry = paths::Wishes::default();
        let mut on_line = Vec::new();
        let mut on_tool = Vec::new();
        for &(test, wanted) in tests {
            match test {
                Test::Own(check) if check.attribute.is_of_entry() => on_entry.own.push((check, wanted)),
                Test::Own(check) if check.attribute == Attribute::Tool => on_tool.push((check, wanted)),
                Test::Own(check) => on_line.push((check, wanted)),
                Test::Above(check) => on_entry.above.push((check, wanted)),
                Test::AnyAbove(_) if wanted => return Found::Unknown,
                Test::AnyAbove(checks) => on_entry.not_above.push(wishes(checks).collect()),
            }
        }
        let Some(tool) = tool(&on_tool, &setting.tools) else {
            return Found::No;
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
                    entry,
                    above,
                    line,
                    tool,
                })
            })
        })
    }

    pub(super) fn passes(&self, test: &Test) -> bool {
        match test {
            Test::Own(check) if check.attribute.is_of_entry() => check.on_entry(&self.entry),
            Test::Own(check) if check.attribute == Attribute::Tool => check.glob.matches(&self.tool),
            Test::Own(check) => check.on_line(&self.line),
            Test::Above(check) => self.above.as_ref().is_some_and(|folder| check.on_entry(folder)),
            Test::AnyAbove(checks) => self.entry.folders_above().any(|folder| meets(&folder, wishes(checks))),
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

fn wishes(checks: &[(Check, bool)]) -> impl Iterator<Item = Wish<'_>> {
    checks.iter().map(|(check, wanted)| (check, *wanted))
}

fn meets<'a>(folder: &Entry, mut wishes: impl Iterator<Item = Wish<'a>>) -> bool {
    wishes.all(|(check, wanted)| check.on_entry(folder) == wanted)
}

/// A tool is only ever compared with a name, so one name more than the rules have covers the rest.
fn tool(wishes: &[Wish], served: &[String]) -> Option<String> {
    let named = wishes.iter().map(|(check, _)| check.glob.prefix());
    let others = (0..=wishes.len()).map(|number| format!("another_tool_{number}"));
    let fits = |name: &String| wishes.iter().all(|(check, wanted)| check.glob.matches(name) == *wanted);
    served.iter().cloned().chain(named).chain(others).find(fits)
}
