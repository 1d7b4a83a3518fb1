//! The `exclude` globs of a walk. They are written as in `.gitignore`, and `{a,b}` is a choice.

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::base::failure::{Code, Outcome};

const MAX_EXCLUDE_BYTES: usize = 128 << 10;
/// Compiled, each byte of a glob with a wildcard takes hundreds.
const MAX_WILDCARD_BYTES: usize = 32 << 10;

pub(super) struct Exclude(Gitignore);

impl Exclude {
    /// `None` if there are no globs.
    pub(super) fn new(globs: &[String]) -> Outcome<Option<Self>> {
        if globs.is_empty() {
            return Ok(None);
        }
        let with_wildcard = globs.iter().filter(|glob| glob.contains(['*', '?', '[', '{']));
        if globs.iter().map(|glob| glob.len() + 1).sum::<usize>() > MAX_EXCLUDE_BYTES
            || with_wildcard.map(String::len).sum::<usize>() > MAX_WILDCARD_BYTES
        {
            let message = format!(
                "Argument 'exclude' may hold {MAX_EXCLUDE_BYTES} bytes, and {MAX_WILDCARD_BYTES} in globs with a \
                 wildcard. Give fewer or shorter globs."
            );
            return Err(Code::Validation.because("bad_glob", message));
        }
        let build = || {
            let mut builder = GitignoreBuilder::new(".");
            for glob in globs {
                builder.add_line(None, glob.strip_prefix("./").unwrap_or(glob))?;
            }
            builder.build()
        };
        build().map(|rules| Some(Self(rules))).map_err(|error| {
            Code::Validation.because("bad_glob", format!("Argument 'exclude': {:.400}", error.to_string()))
        })
    }

    /// `path` is relative to the folder that is walked.
    pub(super) fn covers(&self, path: &str, is_folder: bool) -> bool {
        self.0.matched(path, is_folder).is_ignore()
    }
}
