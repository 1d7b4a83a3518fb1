//! An error or a likely mistake in a policy, and how it is shown.

use std::fmt;
use std::ops::Range;

use miette::{Diagnostic, GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource};
use serde::Serialize;

use super::Source;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Error,
    Warning,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Finding {
    pub severity: Severity,
    /// The name by which `@intended` suppresses a warning.
    pub code: &'static str,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub message: String,
    pub suggestion: Option<String>,
    #[serde(skip)]
    marks: Vec<LabeledSpan>,
}

/// Both count from 1. The column counts characters.
pub(super) fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = text.split_at(text.floor_char_boundary(offset)).0;
    (
        before.matches('\n').count() + 1,
        before.chars().rev().take_while(|&c| c != '\n').count() + 1,
    )
}

impl Finding {
    pub(super) fn warning(code: &'static str, message: impl Into<String>, suggestion: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            code,
            file: None,
            line: None,
            column: None,
            message: message.into(),
            suggestion: Some(suggestion.into()),
            marks: Vec::new(),
        }
    }

    pub(super) fn error(code: &'static str, message: &str, suggestion: &str) -> Self {
        Self {
            severity: Severity::Error,
            ..Self::warning(code, message, suggestion)
        }
    }

    pub(super) fn from_cedar(
        severity: Severity,
        code: &'static str,
        source: &Source,
        problem: &dyn Diagnostic,
    ) -> Self {
        // Cedar numbers rules policy0, policy1 and so on, which means nothing to their author.
        let message = problem.to_string();
        let message = message
            .strip_prefix("for policy `")
            .and_then(|rest| rest.split_once("`, "))
            .map_or(message.as_str(), |(_, rest)| rest);
        let marks: Vec<LabeledSpan> = problem.labels().into_iter().flatten().collect();
        let expected = marks.first().and_then(LabeledSpan::label).map(Into::into);
        let at = marks.first().map_or(0, LabeledSpan::offset);
        let suggestion = suggestion_for(message, &source.text, at)
            .map(Into::into)
            .or(problem.help().map(|help| help.to_string()))
            .or(expected);
        Self {
            severity,
            suggestion,
            ..Self::warning(code, message, "")
        }
        .with_marks(source, marks)
    }

    pub(super) fn at(self, source: &Source, span: Range<usize>) -> Self {
        self.with_marks(source, vec![LabeledSpan::underline(span)])
    }

    pub(super) fn with_marks(self, source: &Source, marks: Vec<LabeledSpan>) -> Self {
        let (line, column) = marks
            .first()
            .map(|mark| line_and_column(&source.text, mark.offset()))
            .unzip();
        Self {
            file: Some(source.name.clone()),
            line,
            column,
            marks,
            ..self
        }
    }

    pub(super) fn offset(&self) -> Option<usize> {
        self.marks.first().map(LabeledSpan::offset)
    }

    pub(super) fn is_in(&self, source: &Source) -> bool {
        self.file.as_ref() == Some(&source.name)
    }

    fn headline(&self) -> String {
        let position = match (&self.file, self.line.zip(self.column)) {
            (Some(file), Some((line, column))) => format!("{file}:{line}:{column}: "),
            (Some(file), None) => format!("{file}: "),
            (None, _) => String::new(),
        };
        match self.severity {
            Severity::Error => format!("{position}{}", self.message),
            Severity::Warning => format!("{position}{} [{}]", self.message, self.code),
        }
    }

    /// Renders the finding for a terminal, with the marked line of the source and the suggestion.
    pub(crate) fn excerpt(&self, sources: &[Source]) -> String {
        let mut diagnostic = MietteDiagnostic::new(self.headline()).with_severity(match self.severity {
            Severity::Error => miette::Severity::Error,
            Severity::Warning => miette::Severity::Warning,
        });
        let is_label = |text: &String| self.marks.iter().any(|mark| mark.label() == Some(text));
        diagnostic.help = self.suggestion.clone().filter(|text| !is_label(text));
        let mut report = miette::Report::new(diagnostic.with_labels(self.marks.clone()));
        if let Some(source) = sources.iter().find(|source| self.is_in(source)) {
            report = report.with_source_code(NamedSource::new(&source.name, source.text.clone()));
        }
        let mut rendered = String::new();
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_wrap_lines(false);
        handler
            .render_report(&mut rendered, report.as_ref())
            .map_or_else(|_| format!("{self}\n"), |()| rendered)
    }
}

/// Renders the finding on one line, for a log.
impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.suggestion {
            Some(suggestion) => write!(out, "{}; {suggestion}", self.headline()),
            None => write!(out, "{}", self.headline()),
        }
    }
}

/// A suggestion for an error at `offset` in `text`, where Cedar has none or has a misleading one.
fn suggestion_for(message: &str, text: &str, offset: usize) -> Option<&'static str> {
    let (before, after) = text.split_at(text.floor_char_boundary(offset));
    let lacks = |names: &str| {
        names
            .split(' ')
            .any(|name| message.starts_with(&format!("attribute `{name}` on entity")))
    };
    let starts_rule = after.starts_with('@')
        || ["permit", "forbid"]
            .iter()
            .any(|word| before.trim_end().ends_with(word));
    Some(if lacks("line shell program first_arg") {
        "if this rule is about commands, write `resource is Command` in its scope"
    } else if lacks("root path name extension kind absolute folded") {
        "if this rule is about files, write `resource is Entry` in its scope"
    } else if message.starts_with("unrecognized entity type") {
        "the types are Agent, Group, Tool, Command, and Entry for files and folders"
    } else if message.starts_with("expression depth") {
        "each || or && adds a level: split the rule, or test a set with `[...].contains(...)`"
    } else if message.starts_with("unexpected token") && starts_rule {
        "the rule before this one may lack its final `;`"
    } else if message == "invalid token" && after.starts_with('#') {
        "a comment starts with //"
    } else if message == "invalid token" && after.starts_with(['“', '”', '‘', '’']) {
        "use straight double quotes"
    } else {
        return None;
    })
}
