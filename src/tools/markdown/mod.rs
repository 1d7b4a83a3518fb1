//! The `markdown` set: a folder of notes with their frontmatter, as two tools and as resources.
//!
//! Results are JSON text alone. A structured copy would halve the notes that fit a reply. The tools
//! return that text, since a list's entries are written in parallel.

mod resources;

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

pub(crate) use resources::{RESOURCES, ResourceMethod};

use super::{Arguments, Executors, MarkdownSettings, Reply, ToolSet, tool};
use crate::base::failure::{Code, Outcome};
use crate::ops::frontmatter::Fields;
use crate::ops::list::Cursor;
use crate::ops::notes::{Note, Notes};
use crate::workspace::Access;

const DEFAULT_NAME: &str = "mcp-server-mds";
/// Clients take tool names of at most 64 characters.
const LONGEST_NAME: usize = 64 - "list__markdown_files".len();

pub(super) static SET: ToolSet = ToolSet {
    name: "markdown",
    tools: &[
        tool!("markdown.", list + executors),
        tool!("markdown.", read + executors),
    ],
    runs_commands: false,
    success: Reply::plain,
    failure: |failed| {
        let failure = failed.failure;
        let code = failure.code.as_str();
        let reason = failure.reason;
        failed
            .with_ids(json!({ "code": code, "reason": reason, "message": failure.message }))
            .to_string()
    },
};

impl MarkdownSettings {
    pub(crate) fn server_name(&self) -> &str {
        self.name
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .unwrap_or(DEFAULT_NAME)
    }

    /// What stands for `{name}` in the tools' definitions.
    pub(crate) fn name_in_tools(&self) -> String {
        let safe = |letter: char| {
            if letter.is_ascii_alphanumeric() || letter == '-' {
                letter
            } else {
                '_'
            }
        };
        self.server_name().chars().map(safe).take(LONGEST_NAME).collect()
    }
}

fn notes<'a>(access: &'a Access<'a>, executors: &'a Executors) -> Notes<'a> {
    let settings = &executors.settings.markdown;
    // The builder fills the path in. No file lies below this stand-in.
    let folder = settings.path.as_deref().unwrap_or(Path::new("\0"));
    Notes {
        access,
        folder,
        excluded: &settings.exclude_frontmatter,
    }
}

fn describe(note: &Note, content: Option<&str>) -> String {
    #[derive(Serialize)]
    struct Described<'a> {
        path: &'a str,
        size: u64,
        frontmatter: Option<&'a Fields>,
        #[serde(skip_serializing_if = "Option::is_none")]
        frontmatter_error: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        content: Option<&'a str>,
    }
    let frontmatter = note.frontmatter.as_ref().ok().and_then(Option::as_ref);
    let frontmatter_error = note.frontmatter.as_ref().err().map(ToString::to_string);
    let described = Described {
        path: &note.path,
        size: note.size,
        frontmatter,
        frontmatter_error,
        content,
    };
    serde_json::to_string(&described).unwrap_or_default()
}

fn list(access: &Access, _: &Arguments, executors: &Executors) -> Outcome<Value> {
    let page = notes(access, executors).list(&Cursor::default(), usize::MAX, |note| describe(&note, None))?;
    if page.next.is_some() {
        let message = format!(
            "The list is over the limit on a reply's bytes (--max-reply-bytes) or a walk's entries after {} notes. \
             Page through resources/list, or ask the operator to serve a smaller folder or to drop long keys \
             with --exclude-frontmatter.",
            page.items.len()
        );
        return Err(Code::LimitExceeded.because("reply_too_large", message));
    }
    let skipped = if page.skipped > 0 {
        format!(r#","skipped":{}"#, page.skipped)
    } else {
        String::new()
    };
    let truncated = if page.truncated { r#","truncated":true"# } else { "" };
    Ok(format!(r#"{{"files":[{}]{skipped}{truncated}}}"#, page.items.join(",")).into())
}

fn read(access: &Access, arguments: &Arguments, executors: &Executors) -> Outcome<Value> {
    let (note, text) = notes(access, executors).read(arguments.text("path"))?;
    Ok(describe(&note, Some(&text)).into())
}
