//! Why a block of frontmatter cannot be used, and at which line.

use std::fmt::{self, Display};

/// How deep lists and mappings may nest.
pub(super) const MAX_DEPTH: usize = 64;

pub(crate) struct ParseError {
    line: usize,
    problem: String,
}

impl ParseError {
    pub(super) fn at(line: usize, problem: impl Into<String>) -> Self {
        Self {
            line,
            problem: problem.into(),
        }
    }

    /// Counts the line from the top of the note, for a block that starts after `fence_line`.
    pub(super) fn below(self, fence_line: usize) -> Self {
        Self::at(fence_line + self.line, self.problem)
    }

    pub(super) fn too_deep(line: usize) -> Self {
        Self::at(
            line,
            format!("values are nested more than {MAX_DEPTH} deep; flatten them"),
        )
    }
}

impl Display for ParseError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "line {}: {:.300}", self.line, self.problem)
    }
}

/// The line, from 1, that holds this byte.
pub(in crate::ops) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', text.get(..offset).unwrap_or(text)).count()
}
