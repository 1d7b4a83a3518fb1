//! The `vs` set: vs-filesystem-mcp-server's tools. Its limits on extensions and writing are Cedar rules.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::arguments::{FilePathOnly, PathOnly, not_base64};
use super::reply::{Body, Failed};
use super::set::{ToolSet, tool};
use super::settings::{Executors, VsSettings};
use crate::base::base64::from_base64;
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::limits::reply_cost;
use crate::base::spelling::Spelled;
use crate::ops::excerpt::{self, Part};
use crate::ops::list::{Page, gather};
use crate::ops::read;
use crate::policy::fold;
use crate::workspace::{Access, EntryInfo, Found, Selection};

pub(super) static SET: ToolSet = ToolSet {
    name: "vs",
    tools: &[
        tool!("vs.init", init + executors),
        tool!("vs.list_directory", list_directory),
        tool!("vs.read_file", read_file),
        tool!("vs.read_file_binary", read_file_binary),
        tool!("vs.list_resources", list_resources + executors),
        tool!("vs.get_resource", get_resource + executors),
        tool!("vs.write_file", write_file),
        tool!("vs.write_file_binary", write_file_binary),
    ],
    runs_commands: false,
    success: Body::plain,
    failure,
};

/// What one of `progress_updates` adds to a reply, at most.
const MAX_UPDATE_BYTES: u64 = 144;

const TRUNCATED_WARNING: &str = "The listing reached a limit (--max-walk-entries, --max-walk-depth or --max-reply-bytes), \
                         or a folder that cannot be read. Ask for a smaller folder.";

fn failure(failed: &Failed) -> String {
    let Failure { code, message, .. } = failed.failure;
    let progress = match failed.tool {
        "read_file" | "write_file" => return failed.plain_text(),
        "list_directory" | "list_resources" if failed.arguments.get("report_progress") == Some(&false.into()) => {
            return json!(["error", failed.plain_text()]).to_string();
        }
        "list_directory" | "list_resources" => Some(match code {
            Code::Escape | Code::PolicyDenied | Code::ApprovalRequired | Code::PermissionDenied => "permission_check",
            Code::Validation => "directory_validation",
            _ => "unexpected_error",
        }),
        _ => None,
    };
    let body = failed.with_ids(json!({ "error": true, "error_message": message, "code": code.as_str() }));
    with(
        body,
        progress.map(|stage| ("progress_info", json!({ "status": "failed", "stage": stage }))),
    )
    .to_string()
}

fn with(mut object: Value, fields: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    if let Some(object) = object.as_object_mut() {
        object.extend(fields.into_iter().map(|(name, value)| (name.into(), value)));
    }
    object
}

/// This set accepts a backslash as a separator on every system, except in the name of an entry that exists.
fn slashed(access: &Access, path: &str) -> String {
    let mut literal = 0;
    for (at, _) in path.match_indices('\\') {
        if at < literal {
            continue;
        }
        let end = path.split_at(at).1.find('/').map_or(path.len(), |slash| at + slash);
        if !access.exists(path.split_at(end).0).unwrap_or(false) {
            break;
        }
        literal = end;
    }
    let (existing, rest) = path.split_at(literal);
    format!("{existing}{}", rest.replace('\\', "/"))
}

fn settings(executors: &Executors) -> VsSettings {
    // A program that embeds the gateway has no `vs` flags, and restricts it by policy alone.
    // The empty extension allows every name.
    executors.settings.vs.clone().unwrap_or_else(|| VsSettings {
        allowed_extensions: vec![String::new()],
        allow_write: true,
        source: "none",
        ..VsSettings::default()
    })
}

#[derive(Deserialize, Serialize)]
struct Init<'a> {
    directory: Option<&'a str>,
    file_path: Option<&'a str>,
}

fn init(access: &Access, args: Init, executors: &Executors) -> Outcome<Value> {
    let VsSettings {
        allowed_dirs,
        allowed_extensions,
        allow_write,
        source,
        ..
    } = settings(executors);
    let allowed = if allowed_dirs.is_empty() {
        access.root_paths()
    } else {
        allowed_dirs
    };
    let allowed: Vec<String> = allowed.iter().map(|folder| folder.spelled().into_owned()).collect();
    let mut accessible = Vec::new();
    let mut inaccessible = Vec::new();
    let mut problems = Vec::new();
    for folder in &allowed {
        let Err(failure) = access.walk(folder, Selection::all(false)) else {
            accessible.push(folder);
            continue;
        };
        inaccessible.push(folder);
        problems.push(match failure.code {
            Code::Escape => format!("'{folder}' was missing, or no readable folder, when the server started."),
            _ => failure.message,
        });
    }
    if allowed_extensions.is_empty() {
        problems.push("No extension is allowed, so no file can be read or written.".into());
    }
    let mut details = json!({
        "allowed_dirs": allowed,
        "allowed_extensions": allowed_extensions,
        "accessible_dirs": accessible,
        "inaccessible_dirs": inaccessible,
        "total_allowed": allowed.len(),
        "total_accessible": accessible.len(),
        "allow_write": allow_write,
        "configuration_source": source,
    });
    if !problems.is_empty() {
        let help = "Set --allowed-dirs and --allowed-extensions, or allowed_dirs and allowed_extensions in \
                    config.json, and restart the server. fsgate --help-mcp prints examples.";
        details = with(details, [("error_details", json!(problems)), ("help", help.into())]);
    }
    let message = if problems.is_empty() {
        "OK".into()
    } else {
        problems.join(" ")
    };

    let mut extras = Vec::new();
    if let Some(asked) = args.directory {
        match names(access, &slashed(access, asked), 0).and_then(require_complete) {
            Ok(names) => extras.extend([
                ("directory_total_items", names.len().into()),
                ("directory_contents", names.into()),
                ("directory_listed", asked.into()),
            ]),
            Err(failure) => extras.push(("directory_error", failure.message.into())),
        }
    }
    if let Some(asked) = args.file_path {
        match read_file(access, FilePathOnly { file_path: asked }) {
            Ok(text) => extras.extend([("file_content", text), ("file_read", asked.into())]),
            Err(failure) => extras.push(("file_error", failure.message.into())),
        }
    }
    Ok(with(
        json!({ "message": message, "isError": !problems.is_empty(), "details": details }),
        extras,
    ))
}

fn names(access: &Access, folder: &str, overhead: usize) -> Outcome<Page<Value>> {
    let name = |found: &Found| {
        let name = found.name().spelled();
        Ok(Some((reply_cost(&name) + 8 + overhead, name.into())))
    };
    gather(
        &mut access.walk(folder, Selection::all(false))?,
        access.limits,
        |_| true,
        name,
    )
}

/// Fails if the page is truncated, because a bare list has no field that could say so.
fn require_complete(page: Page<Value>) -> Outcome<Vec<Value>> {
    if page.truncated {
        Err(Code::LimitExceeded.because("too_many_entries", TRUNCATED_WARNING))
    } else {
        Ok(page.items)
    }
}

#[derive(Deserialize, Serialize)]
struct Progress {
    report_progress: bool,
    batch_size: u64,
}

impl Progress {
    /// The bytes that the progress updates add to a reply for each entry.
    fn cost_per_entry(&self) -> usize {
        if self.report_progress {
            MAX_UPDATE_BYTES.div_ceil(self.batch_size) as usize
        } else {
            0
        }
    }
}

/// `asked` is the argument `directory`, and `real` the folder that it leads to.
fn listing(
    access: &Access,
    progress: &Progress,
    page: Page<Value>,
    asked: Option<&str>,
    real: Option<PathBuf>,
) -> Outcome<Value> {
    if !progress.report_progress {
        return require_complete(page).map(Into::into);
    }
    access.control.announce();
    let total = page.items.len() as u64;
    let seconds = access.control.elapsed().as_secs_f64().max(1e-6);
    let rounded = |number: f64, scale: f64| (number * scale).round() / scale;
    // The total is known only at the end, so each batch is given its share of the time.
    let update = |batch: u64| {
        let processed = batch.saturating_mul(progress.batch_size).min(total);
        let share = processed as f64 / total as f64;
        json!({
            "processed": processed,
            "total": total,
            "percentage": rounded(100.0 * share, 100.0),
            "elapsed_time": rounded(seconds * share, 1000.0),
            "items_per_second": rounded(total as f64 / seconds, 100.0),
        })
    };
    let updates: Vec<Value> = (1..=total.div_ceil(progress.batch_size)).map(update).collect();
    let progress_info = json!({
        "status": "completed",
        "stage": "finished",
        "directory_path": asked,
        "normalized_path": real.map(|folder| folder.spelled().into_owned()),
        "final_progress": updates.last(),
        "progress_updates": updates,
    });
    let mut result = json!({ "error": false, "total_items": total, "processing_time": rounded(seconds, 1000.0) });
    if page.truncated || page.skipped > 0 {
        result = with(
            result,
            [("truncated", true.into()), ("warning", TRUNCATED_WARNING.into())],
        );
    }
    Ok(with(
        result,
        [("contents", page.items.into()), ("progress_info", progress_info)],
    ))
}

#[derive(Deserialize, Serialize)]
struct ListDirectory<'a> {
    directory: &'a str,
    #[serde(flatten)]
    progress: Progress,
}

fn list_directory(access: &Access, ListDirectory { directory, progress }: ListDirectory) -> Outcome<Value> {
    let folder = slashed(access, directory);
    let page = names(access, &folder, progress.cost_per_entry())?;
    listing(
        access,
        &progress,
        page,
        Some(directory),
        Some(access.inspect(&folder)?.path),
    )
}

fn has_allowed_extension(path: &Path, settings: &VsSettings) -> bool {
    let name = fold(&path.spelled());
    settings
        .allowed_extensions
        .iter()
        .any(|extension| name.ends_with(extension))
}

fn is_resource(info: &EntryInfo, settings: &VsSettings) -> bool {
    info.is_directory || (info.is_file && has_allowed_extension(&info.path, settings))
}

fn resource(info: &EntryInfo) -> Value {
    let path = info.path.spelled();
    let name = info.path.file_name().unwrap_or_default().spelled();
    let (kind, metadata, actions) = if info.is_directory {
        ("directory", json!({}), Vec::from_iter(info.readable.then_some("list")))
    } else {
        let modified = info
            .modified
            .and_then(|time| Timestamp::try_from(time).ok())
            .map(|time| format!("{time:.6}"));
        let open = [
            info.readable.then_some(["read", "read_binary"]),
            info.writable.then_some(["write", "write_binary"]),
        ];
        (
            "file",
            json!({ "size": info.size, "modified": modified }),
            open.into_iter().flatten().flatten().collect(),
        )
    };
    json!({ "id": path, "type": kind, "name": name, "path": path, "metadata": metadata, "actions": actions })
}

#[derive(Deserialize, Serialize)]
struct ListResources<'a> {
    directory: Option<&'a str>,
    #[serde(flatten)]
    progress: Progress,
}

fn list_resources(
    access: &Access,
    ListResources { directory, progress }: ListResources,
    executors: &Executors,
) -> Outcome<Value> {
    let settings = settings(executors);
    let asked = slashed(access, directory.unwrap_or_default());
    let describe = |found: &Found| {
        if found.is_regular_file() && !has_allowed_extension(found.name().as_ref(), &settings) {
            return Ok(None);
        }
        let Some(info) = found.entry_info()?.filter(|info| is_resource(info, &settings)) else {
            return Ok(None);
        };
        Ok(Some((
            3 * reply_cost(&info.path.spelled()) / 2 + 256 + progress.cost_per_entry(),
            resource(&info),
        )))
    };
    let mut page = Page::new(access.limits);
    if !asked.is_empty() {
        page.gather(&mut access.walk(&asked, Selection::all(true))?, |_| true, describe)?;
        return listing(access, &progress, page, directory, Some(access.inspect(&asked)?.path));
    }
    for root in access.outermost_served_roots() {
        match access.walk(&root.spelled(), Selection::all(true)) {
            Ok(mut walk) => page.gather(&mut walk, |_| true, describe)?,
            // The other roots are still listed if the policy denies this one.
            Err(failure) if failure.code == Code::PolicyDenied => {}
            Err(failure) => return Err(failure),
        }
    }
    listing(access, &progress, page, directory, None)
}

fn get_resource(access: &Access, args: PathOnly, executors: &Executors) -> Outcome<Value> {
    let asked = slashed(access, args.path);
    let info = access.inspect(&asked)?;
    if !is_resource(&info, &settings(executors)) {
        // It is not a resource. Trying to read it produces the error that says why.
        access.read(&asked)?;
    }
    Ok(resource(&info))
}

fn read_file(access: &Access, args: FilePathOnly) -> Outcome<Value> {
    let text = excerpt::text(
        access.read(&slashed(access, args.file_path))?,
        Part::Whole,
        access.limits.reply_room(),
    )?;
    let text = text.ok_or_else(|| access.limits.reply_too_large("The operator can raise the limit."))?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).into())
}

fn read_file_binary(access: &Access, args: FilePathOnly) -> Outcome<Value> {
    let bytes = read::all_bytes(access.read(&slashed(access, args.file_path))?, access.limits)?;
    Ok(json!({ "content_base64": BASE64_STANDARD.encode(bytes), "encoding": "base64", "error": false }))
}

fn write(access: &Access, path: &str, bytes: &[u8]) -> Outcome<()> {
    access
        .write(&slashed(access, path), None)?
        .replace(|out| out.write_all(bytes))
}

#[derive(Deserialize, Serialize)]
struct WriteFile<'a> {
    file_path: &'a str,
    content: &'a str,
}

fn write_file(access: &Access, WriteFile { file_path, content }: WriteFile) -> Outcome<Value> {
    write(access, file_path, content.as_bytes())?;
    Ok(format!("Wrote {} bytes to {file_path}", content.len()).into())
}

#[derive(Deserialize, Serialize)]
struct WriteFileBinary<'a> {
    file_path: &'a str,
    content_base64: &'a str,
}

fn write_file_binary(access: &Access, args: WriteFileBinary) -> Outcome<Value> {
    let bytes = from_base64(args.content_base64).ok_or_else(|| not_base64("content_base64"))?;
    write(access, args.file_path, &bytes)?;
    Ok(json!({ "success": true, "bytes_written": bytes.len(), "encoding": "base64", "error": false }))
}
