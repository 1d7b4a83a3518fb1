//! The `include` globs of a walk: which entries to keep, and which folders can hold any.

use super::glob::{Glob, GlobBudget};
use crate::base::failure::Outcome;
use crate::base::spelling::Spelled;
use crate::workspace::{Access, Filter};

pub(crate) struct Include {
    /// Each glob, and one for the folders on the way to its matches.
    wanted: Vec<(Glob, Glob)>,
    /// Those that began with `!`.
    unwanted: Vec<Glob>,
}

impl Include {
    /// `None` if there are no globs. `folder` is the one to walk.
    pub(crate) fn new(globs: &[String], folder: &str, access: &Access) -> Outcome<Option<Self>> {
        let mut include = Self {
            wanted: Vec::new(),
            unwanted: Vec::new(),
        };
        let has_absolute = globs.iter().any(|glob| glob.trim_start_matches('!').starts_with('/'));
        let real = has_absolute.then(|| access.inspect(folder)).transpose()?;
        let real = real.as_ref().map(|info| info.path.spelled());
        let starts = Vec::from_iter(real.iter().flat_map(|real| [&**real, folder]));
        let mut budget = GlobBudget::default();
        for glob in globs {
            match glob.strip_prefix('!') {
                Some(glob) => include
                    .unwanted
                    .push(budget.compile_for_walk(anchored(glob, &starts))?.0),
                None => include.wanted.push(budget.compile_for_walk(anchored(glob, &starts))?),
            }
        }
        Ok((!globs.is_empty()).then_some(include))
    }

    fn is_unwanted(&self, path: &str) -> bool {
        self.unwanted.iter().any(|glob| glob.matches(path))
    }
}

/// Takes the walked folder's own path, by any of its spellings, off the front of an absolute glob.
fn anchored<'g>(glob: &'g str, starts: &[&str]) -> &'g str {
    let absolute = starts.iter().filter(|start| start.starts_with('/'));
    let mut rests = absolute.filter_map(|start| glob.strip_prefix(start.trim_end_matches('/')));
    rests.find(|rest| rest.starts_with('/')).unwrap_or(glob)
}

impl Filter for Include {
    fn keeps(&self, path: &str) -> bool {
        (self.wanted.is_empty() || self.wanted.iter().any(|(glob, _)| glob.matches(path))) && !self.is_unwanted(path)
    }

    fn enters(&self, folder: &str) -> bool {
        (self.wanted.is_empty() || self.wanted.iter().any(|(_, way)| way.matches(folder))) && !self.is_unwanted(folder)
    }
}
