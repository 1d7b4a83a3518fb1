//! The `markdown` set: a folder of notes with their frontmatter, as two tools and as resources.
//!
//! Results are JSON text alone. A structured copy would halve the notes that fit a reply. The tools
//! return that text, since a list's entries are written in parallel.

mod folder;
mod resources;

use serde::Serialize;
use serde_json::Value;

pub(crate) use resources::{RESOURCES, ResourceMethod};

use super::arguments::{NoArguments, PathOnly};
use super::reply::Body;
use super::set::{ToolSet, tool};
use super::settings::Executors;
use crate::base::failure::{Code, Outcome};
use crate::ops::frontmatter::Fields;
use crate::ops::list::Cursor;
use crate::ops::notes::Note;
use crate::workspace::Access;
use folder::notes;

pub(super) static SET: ToolSet = ToolSet {
    name: "markdown",
    tools: &[
        tool!("markdown.list", list + executors),
        tool!("markdown.read", read + executors),
    ],
    runs_commands: false,
    success: Body::plain,
    failure: |failed| failed.json().to_string(),
};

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
    let described = Described {
        path: &note.path,
        size: note.size,
        frontmatter: note.frontmatter.as_ref().ok().and_then(Option::as_ref),
        frontmatter_error: note.frontmatter.as_ref().err().map(ToString::to_string),
        content,
    };
    serde_json::to_string(&described).unwrap_or_default()
}

fn list(access: &Access, _: NoArguments, executors: &Executors) -> Outcome<Value> {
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

fn read(access: &Access, args: PathOnly, executors: &Executors) -> Outcome<Value> {
    let (note, text) = notes(access, executors).read(args.path)?;
    Ok(describe(&note, Some(&text)).into())
}
