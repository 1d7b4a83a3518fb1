//! The `reference` set: the official filesystem server's tools, with exactly its result texts.

mod format;
mod listing;
mod media;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::listing::{directory_tree, list_directory, list_directory_with_sizes, search_files};
use super::arguments::{NoArguments, PathOnly};
use super::reply::Body;
use super::set::{ToolSet, tool};
use super::settings::Executors;
use crate::base::failure::{Code, Failure, Outcome, ok_unless_exhausted};
use crate::base::json::escaped_length;
use crate::base::spelling::Spelled;
use crate::ops::charset::Charset;
use crate::ops::edit::{self, Edit, Edits};
use crate::ops::excerpt::{self, Part};
use crate::workspace::{Access, Subject, Transfer};

pub(super) static SET: ToolSet = ToolSet {
    name: "reference",
    tools: &[
        tool!("reference.read_file", read_text_file),
        tool!("reference.read_text_file", read_text_file),
        tool!("reference.read_media_file", media::read_media_file),
        tool!("reference.read_multiple_files", read_multiple_files),
        tool!("reference.write_file", write_file),
        tool!("reference.append_file", append_file),
        tool!("reference.edit_file", edit_file),
        tool!("reference.create_directory", create_directory),
        tool!("reference.list_directory", list_directory),
        tool!("reference.list_directory_with_sizes", list_directory_with_sizes),
        tool!("reference.directory_tree", directory_tree),
        tool!("reference.move_file", move_file),
        tool!("reference.copy_file", copy_file),
        tool!("reference.search_files", search_files),
        tool!("reference.get_file_info", get_file_info),
        tool!(
            "reference.list_allowed_directories",
            list_allowed_directories + executors
        ),
    ],
    runs_commands: false,
    success: Body::content,
    failure: |failed| failed.plain_text(),
};

/// The text, if both of its copies fit in `max_bytes` bytes of the reply.
fn text_within(access: &Access, path: &str, part: Part, max_bytes: usize) -> Outcome<String> {
    let max_bytes = max_bytes / access.limits.copies();
    let text = excerpt::text(access.read(path)?, part, max_bytes)?.filter(|text| escaped_length(text) <= max_bytes);
    text.ok_or_else(|| {
        access
            .limits
            .reply_too_large("Ask read_text_file for fewer lines, with head or tail.")
    })
}

#[derive(Deserialize, Serialize)]
struct ReadTextFile<'a> {
    path: &'a str,
    head: Option<u64>,
    tail: Option<u64>,
}

fn read_text_file(access: &Access, args: ReadTextFile) -> Outcome<Value> {
    let part = match (args.head, args.tail) {
        (None, None) => Part::Whole,
        (Some(count), None) => Part::Head(count),
        (None, Some(count)) => Part::Tail(count),
        _ => return Err(Code::Validation.because("invalid_arguments", "Give 'head' or 'tail', not both.")),
    };
    text_within(access, args.path, part, access.limits.reply_room()).map(Into::into)
}

#[derive(Deserialize, Serialize)]
struct ReadMultipleFiles<'a> {
    #[serde(borrow)]
    paths: Vec<&'a str>,
}

fn read_multiple_files(access: &Access, args: ReadMultipleFiles) -> Outcome<Value> {
    let mut parts = Vec::new();
    let mut max_bytes = access.limits.reply_room();
    let mut unapproved = None;
    for path in args.paths {
        let part = match text_within(access, path, Part::Whole, max_bytes) {
            Ok(text) => format!("{path}:\n{text}\n"),
            // The other files are still tried, so that one approval request covers all that need it.
            Err(failure) if failure.code == Code::ApprovalRequired => {
                unapproved.get_or_insert(failure);
                continue;
            }
            Err(failure) => format!("{path}: Error - {failure}"),
        };
        access.control.check()?;
        max_bytes = max_bytes.saturating_sub(access.limits.copies() * escaped_length(&part) + 16);
        parts.push(part);
    }
    unapproved.map_or_else(|| Ok(parts.join("\n---\n").into()), Err)
}

#[derive(Deserialize, Serialize)]
struct Write<'a> {
    path: &'a str,
    content: &'a str,
}

fn write_file(access: &Access, Write { path, content }: Write) -> Outcome<Value> {
    access
        .write(path, None)?
        .replace(|out| out.write_all(content.as_bytes()))?;
    Ok(format!("Successfully wrote to {path}").into())
}

fn append_file(access: &Access, Write { path, content }: Write) -> Outcome<Value> {
    access.append(path, None, |head| Charset::default().encode_after(head, content))?;
    Ok(format!("Successfully appended to {path}").into())
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct EditFile<'a> {
    path: &'a str,
    edits: Vec<OneEdit<'a>>,
    dry_run: bool,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct OneEdit<'a> {
    old_text: &'a str,
    new_text: &'a str,
}

fn edit_file(access: &Access, args: EditFile) -> Outcome<Value> {
    let edits = args.edits.iter().map(|edit| Edit {
        old: edit.old_text,
        new: edit.new_text,
        is_for_all: false,
    });
    let request = Edits {
        path: args.path,
        edits: edits.collect(),
        charset: None,
        expected_sha256: None,
        is_dry_run: args.dry_run,
    };
    let edited = edit::prepare(access, &request)?;
    let diff = format::fenced(&edited.diff);
    // The size is checked before the write, because a call that fails must have changed nothing.
    if access.limits.copies() * escaped_length(&diff) > access.limits.reply_room() {
        return Err(access
            .limits
            .reply_too_large("Nothing was changed. Make smaller edits, or use write_file."));
    }
    edited.write()?;
    Ok(diff.into())
}

fn create_directory(access: &Access, PathOnly { path }: PathOnly) -> Outcome<Value> {
    access.create_folder(path)?;
    Ok(format!("Successfully created directory {path}").into())
}

#[derive(Deserialize, Serialize)]
struct MoveOrCopy<'a> {
    source: &'a str,
    destination: &'a str,
}

/// Replaces the advice to set `overwrite`, which this set's tools do not take.
fn without_overwrite(failure: Failure, destination: &str) -> Failure {
    match failure.reason {
        "already_exists" => Failure::already_exists(destination, "Choose another destination."),
        _ => failure,
    }
}

fn move_file(access: &Access, MoveOrCopy { source, destination }: MoveOrCopy) -> Outcome<Value> {
    let is_folder = ok_unless_exhausted(access.inspect(source))?.is_some_and(|info| info.is_directory && !info.is_link);
    let transfer = Transfer {
        subject: if is_folder { Subject::Folder } else { Subject::File },
        from: source,
        to: destination,
        overwrite: false,
    };
    access
        .relocate(&transfer)
        .map_err(|failure| without_overwrite(failure, destination))?;
    Ok(format!("Successfully moved {source} to {destination}").into())
}

fn copy_file(access: &Access, MoveOrCopy { source, destination }: MoveOrCopy) -> Outcome<Value> {
    // The official server copies a link's target, not the link.
    let real = access.read(source)?.path;
    let transfer = Transfer {
        subject: Subject::File,
        from: &real.spelled(),
        to: destination,
        overwrite: false,
    };
    access
        .copy(&transfer)
        .map_err(|failure| without_overwrite(failure, destination))?;
    Ok(format!("Successfully copied {source} to {destination}").into())
}

fn get_file_info(access: &Access, args: PathOnly) -> Outcome<Value> {
    let info = access.inspect(args.path)?;
    let [created, modified, accessed] = [info.created, info.modified, info.accessed].map(format::date);
    Ok(format!(
        "size: {}\ncreated: {created}\nmodified: {modified}\naccessed: {accessed}\n\
         isDirectory: {}\nisFile: {}\npermissions: {:03o}\nhardLinks: {}",
        info.size,
        info.is_directory,
        info.is_file,
        info.mode & 0o777,
        info.hard_links
    )
    .into())
}

fn list_allowed_directories(access: &Access, _: NoArguments, executors: &Executors) -> Outcome<Value> {
    let mut lines = vec!["Allowed directories:".to_owned()];
    lines.extend(access.root_paths().iter().map(|root| root.spelled().into_owned()));
    let read_only = &executors.settings.read_only_dirs;
    if !read_only.is_empty() {
        lines.push("\nRead-only directories (writes refused, whatever the allowed directories in force):".into());
        lines.extend(read_only.iter().map(|folder| format!("  {}", folder.spelled())));
    }
    Ok(lines.join("\n").into())
}
