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
    /// What `@intended` calls it.
    pub code: &'static str,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub message: String,
    pub suggestion: Option<String>,
    #[serde(skip)]
    marks: Vec<LabeledSpan>,
}

/// Both count from 1, and the column in characters.
pub(super) fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = text.split_at(text.floor_char_boundary(offset)).0;
    (
        before.matches('\n').count() + 1,
        before.chars().rev().take_while(|&c| c != '\n').count() + 1,
    )
}

impl Finding {
    pub(super) fn warning(code: &'static str, message: impl Into<String>, suggestion: impl Into<String>) -> Self {
        let message = message.into();
        let suggestion = Some(suggestion.into());
        let (file, line, column, marks) = Default::default();
        Self {
            severity: Severity::Warning,
            code,
            file,
            line,
            column,
            message,
            suggestion,
            marks,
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
        let numbered = message
            .strip_prefix("for policy `")
            .and_then(|rest| rest.split_once("`, "));
        let message = numbered.map_or(message.as_str(), |(_, rest)| rest);
        let marks: Vec<LabeledSpan> = problem.labels().into_iter().flatten().collect();
        let expected = marks.first().and_then(LabeledSpan::label).map(Into::into);
        let at = marks.first().map_or(0, LabeledSpan::offset);
        let ours = suggestion_for(message, source.text.split_at(source.text.floor_char_boundary(at)));
        let suggestion = ours
            .map(Into::into)
            .or(problem.help().map(|help| help.to_string()))
            .or(expected);
        Self {
            severity,
            suggestion,
            ..Self::warning(code, message, "")
        }
        .marking(source, marks)
    }

    pub(super) fn at(self, source: &Source, span: Range<usize>) -> Self {
        self.marking(source, vec![LabeledSpan::underline(span)])
    }

    pub(super) fn marking(self, source: &Source, marks: Vec<LabeledSpan>) -> Self {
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

    fn headline(&self) -> String {
        let file = self.file.iter().cloned();
        let place: Vec<String> = file
            .chain([self.line, self.column].iter().flatten().map(usize::to_string))
            .collect();
        let place = if place.is_empty() {
            String::new()
        } else {
            format!("{}: ", place.join(":"))
        };
        let code = if self.severity == Severity::Warning {
            format!(" [{}]", self.code)
        } else {
            String::new()
        };
        format!("{place}{}{code}", self.message)
    }

    /// With the line marked, and the suggestion.
    pub(crate) fn excerpt(&self, sources: &[Source]) -> String {
        let severity = if self.severity == Severity::Error {
            miette::Severity::Error
        } else {
            miette::Severity::Warning
        };
        let mut diagnostic = MietteDiagnostic::new(self.headline()).with_severity(severity);
        let is_marked = |text: &String| self.marks.iter().any(|mark| mark.label() == Some(text));
        diagnostic.help = self.suggestion.clone().filter(|text| !is_marked(text));
        let mut report = miette::Report::new(diagnostic.with_labels(self.marks.clone()));
        if let Some(source) = sources.iter().find(|source| Some(&source.name) == self.file.as_ref()) {
            report = report.with_source_code(NamedSource::new(&source.name, source.text.clone()));
        }
        let mut rendered = String::new();
        let handler = GraphicalReportHandler::new_themed(GraphicalTheme::none()).with_wrap_lines(false);
        handler
            .render_report(&mut rendered, report.as_ref())
            .map_or_else(|_| format!("{self}\n"), |()| rendered)
    }
}

/// On one line, for a log.
impl fmt::Display for Finding {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.headline())?;
        self.suggestion
            .iter()
            .try_for_each(|suggestion| write!(out, "; {suggestion}"))
    }
}

/// Where Cedar's own suggestion misleads, or it has none. The text is split where the error starts.
fn suggestion_for(message: &str, (before, after): (&str, &str)) -> Option<&'static str> {
    let lacks = |names: &str| {
        names
            .split(' ')
            .any(|name| message.starts_with(&format!("attribute `{name}` on entity")))
    };
    let opens_rule = after.starts_with('@')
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
    } else if message.starts_with("unexpected token") && opens_rule {
        "the rule before this one may lack its final `;`"
    } else if message == "invalid token" && after.starts_with('#') {
        "a comment starts with //"
    } else if message == "invalid token" && after.starts_with(['“', '”', '‘', '’']) {
        "use straight double quotes"
    } else {
        return None;
    })
}
