//! The `reference` set: the official filesystem server's tools, with its results to the character.

mod listing;
mod wording;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use self::listing::{directory_tree, list_directory, list_directory_with_sizes, search_files};
use self::read_text_file as read_file;
use super::{Arguments, Executors, Reply, ToolSet, tool};
use crate::base::failure::{Code, Failure, Outcome, if_it_is_served};
use crate::json::escaped_length;
use crate::ops::charset::Charset;
use crate::ops::edit::{self, Edit};
use crate::ops::excerpt::{self, Part};
use crate::ops::read;
use crate::workspace::{Access, Subject, Transfer};

pub(super) static SET: ToolSet = ToolSet {
    name: "reference",
    tools: &[
        tool!("reference.", read_file),
        tool!("reference.", read_text_file),
        tool!("reference.", read_media_file),
        tool!("reference.", read_multiple_files),
        tool!("reference.", write_file, "content"),
        tool!("reference.", append_file, "content"),
        tool!("reference.", edit_file, "edits"),
        tool!("reference.", create_directory),
        tool!("reference.", list_directory),
        tool!("reference.", list_directory_with_sizes),
        tool!("reference.", directory_tree),
        tool!("reference.", move_file),
        tool!("reference.", copy_file),
        tool!("reference.", search_files),
        tool!("reference.", get_file_info),
        tool!("reference.", list_allowed_directories + executors),
    ],
    runs_commands: false,
    success: Reply::content,
    failure: |failed| failed.plain_text(),
};

/// The text, if both of its copies fit in `room` bytes of the reply.
fn text_within(access: &Access, path: &str, part: Part, room: usize) -> Outcome<String> {
    let text = excerpt::text(access.read(path)?, part, room / 2)?.filter(|text| escaped_length(text) <= room / 2);
    text.ok_or_else(|| {
        access
            .limits
            .reply_too_large("Ask read_text_file for fewer lines, with head or tail.")
    })
}

fn read_text_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    let part = match (args.optional_count("head"), args.optional_count("tail")) {
        (None, None) => Part::Whole,
        (Some(count), None) => Part::Head(count),
        (None, Some(count)) => Part::Tail(count),
        _ => return Err(Code::Validation.because("invalid_arguments", "Give 'head' or 'tail', not both.")),
    };
    text_within(access, args.text("path"), part, access.limits.reply_room()).map(Into::into)
}

fn read_media_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    let file = access.read(args.text("path"))?;
    let path = file.path.clone();
    let data = BASE64_STANDARD.encode(read::all_bytes(file, access.limits)?);
    let mime = wording::mime_type(&path);
    Ok(match mime.split_once('/') {
        Some((kind @ ("image" | "audio"), _)) => json!({ "type": kind, "data": data, "mimeType": mime }),
        _ => {
            json!({ "type": "resource", "resource": { "uri": wording::file_url(&path), "mimeType": mime, "blob": data } })
        }
    })
}

fn read_multiple_files(access: &Access, args: &Arguments) -> Outcome<Value> {
    let mut parts = Vec::new();
    let mut room = access.limits.reply_room();
    let mut unapproved = None;
    for path in args.texts("paths") {
        let part = match text_within(access, &path, Part::Whole, room) {
            Ok(text) => format!("{path}:\n{text}\n"),
            // Reading on lets one request name every such file.
            Err(failure) if failure.code == Code::ApprovalRequired => {
                unapproved.get_or_insert(failure);
                continue;
            }
            Err(failure) => format!("{path}: Error - {failure}"),
        };
        access.control.check()?;
        room = room.saturating_sub(2 * escaped_length(&part) + 16);
        parts.push(part);
    }
    unapproved.map_or_else(|| Ok(parts.join("\n---\n").into()), Err)
}

fn write_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    let path = args.text("path");
    access
        .write(path, None)?
        .replace(|out| out.write_all(args.text("content").as_bytes()))?;
    Ok(format!("Successfully wrote to {path}").into())
}

fn append_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    let path = args.text("path");
    access.append(path, None, |head| {
        Charset::default().encode_after(head, args.text("content"))
    })?;
    Ok(format!("Successfully appended to {path}").into())
}

fn edit_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    let edits = args.items("edits").iter().map(|edit| {
        let [old, new] = ["oldText", "newText"].map(|name| edit[name].as_str().unwrap_or_default());
        Edit { old, new }
    });
    let (file, permit) = if args.flag("dryRun") {
        (access.read(args.text("path"))?, None)
    } else {
        access
            .edit(args.text("path"), None)
            .map(|(file, permit)| (file, Some(permit)))?
    };
    let edited = edit::apply(file, &Vec::from_iter(edits), access.limits, access.control)?;
    let diff = wording::fenced(&edited.diff);
    // Checked first: a call that fails must have changed nothing.
    if 2 * escaped_length(&diff) > access.limits.reply_room() {
        return Err(access
            .limits
            .reply_too_large("Nothing was changed. Make smaller edits, or use write_file."));
    }
    if let Some((permit, bytes)) = permit.zip(edited.bytes) {
        permit.replace(|out| out.write_all(&bytes))?;
    }
    Ok(diff.into())
}

fn create_directory(access: &Access, args: &Arguments) -> Outcome<Value> {
    let path = args.text("path");
    access.create_folder(path)?;
    Ok(format!("Successfully created directory {path}").into())
}

/// This set has no `overwrite` to point to.
fn without_overwrite(failure: Failure, to: &str) -> Failure {
    if failure.reason == "already_exists" {
        Failure::already_exists(to, "Choose another destination.")
    } else {
        failure
    }
}

fn move_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    let from = args.text("source");
    let to = args.text("destination");
    let is_folder = if_it_is_served(access.inspect(from))?.is_some_and(|info| info.is_directory && !info.is_link);
    let subject = if is_folder { Subject::Folder } else { Subject::File };
    access
        .relocate(&Transfer {
            subject,
            from,
            to,
            overwrite: false,
        })
        .map_err(|failure| without_overwrite(failure, to))?;
    Ok(format!("Successfully moved {from} to {to}").into())
}

fn copy_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    let source = args.text("source");
    let to = args.text("destination");
    // A link stands for its target here.
    let real = access.read(source)?.path;
    let request = Transfer {
        subject: Subject::File,
        from: real.to_str().unwrap_or(source),
        to,
        overwrite: false,
    };
    access
        .copy(&request)
        .map_err(|failure| without_overwrite(failure, to))?;
    Ok(format!("Successfully copied {source} to {to}").into())
}

fn get_file_info(access: &Access, args: &Arguments) -> Outcome<Value> {
    let info = access.inspect(args.text("path"))?;
    let [created, modified, accessed] = [info.created, info.modified, info.accessed].map(wording::date);
    let lines = [
        format!(
            "size: {}\ncreated: {created}\nmodified: {modified}\naccessed: {accessed}",
            info.size
        ),
        format!("isDirectory: {}\nisFile: {}", info.is_directory, info.is_file),
        format!("permissions: {:03o}\nhardLinks: {}", info.mode & 0o777, info.hard_links),
    ];
    Ok(lines.join("\n").into())
}

fn list_allowed_directories(access: &Access, _: &Arguments, executors: &Executors) -> Outcome<Value> {
    let mut lines = vec!["Allowed directories:".to_owned()];
    lines.extend(access.root_paths().iter().map(|root| root.display().to_string()));
    let read_only = &executors.settings.read_only_dirs;
    if !read_only.is_empty() {
        lines.push("\nRead-only directories (writes refused, whatever the allowed directories in force):".into());
        lines.extend(read_only.iter().map(|folder| format!("  {}", folder.display())));
    }
    Ok(lines.join("\n").into())
}
