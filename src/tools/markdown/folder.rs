//! The folder of notes that the `markdown` tools and resources serve.

use std::path::Path;

use crate::ops::notes::Notes;
use crate::tools::settings::Executors;
use crate::workspace::Access;

pub(super) fn notes<'a>(access: &'a Access<'a>, executors: &'a Executors) -> Notes<'a> {
    let settings = &executors.settings.markdown;
    Notes {
        access,
        // The builder always sets the path. If it did not, nothing would be served: no path holds a NUL.
        folder: settings.path.as_deref().unwrap_or(Path::new("\0")),
        excluded: &settings.exclude_frontmatter,
    }
}
