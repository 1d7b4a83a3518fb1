//! The `fs` set: FsExt-MCP-Server's tools, and `fs_undo`.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Arguments, Executors, Reply, ToolSet, from_base64, tool};
use crate::base::digest::sha256_of;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::ops::blocks::Context;
use crate::ops::charset::Charset;
use crate::ops::image::{self, Edit};
use crate::ops::list::{self, Cursor, Extension, Page};
use crate::ops::ocr;
use crate::ops::read;
use crate::ops::replace::{Replacement, replace};
use crate::ops::scan::Query;
use crate::ops::search::{self, Search};
use crate::workspace::{Access, Reason, Selection, Subject, Transfer};

pub(super) static SET: ToolSet = ToolSet {
    name: "fs",
    tools: &[
        tool!("fs_", list_directory),
        tool!("fs_", create_directory),
        tool!("fs_", delete_directory),
        tool!("fs_", copy_directory),
        tool!("fs_", move_directory),
        tool!("fs_", create_file, "content"),
        tool!("fs_", delete_file),
        tool!("fs_", copy_file),
        tool!("fs_", move_file),
        tool!("fs_", get_file_info),
        tool!("fs_", is_file_exists),
        tool!("fs_", read_full_text),
        tool!("fs_", read_text_range),
        tool!("fs_", read_binary_chunk),
        tool!("fs_", write_text, "text"),
        tool!("fs_", write_binary, "base64_data"),
        tool!("fs_", search_files_by_content, "search_term"),
        tool!("fs_", search_in_files_by_content, "search_term"),
        tool!("fs_", search_in_file_by_content, "search_term"),
        tool!("fs_", file_replace, "search_term", "replacement"),
        tool!("fs_", image_resize),
        tool!("fs_", image_crop),
        tool!("fs_", image_rotate),
        tool!("fs_", ocr_extract_text + executors),
        tool!("fs_", undo),
    ],
    runs_commands: false,
    success: |info| Reply::json(envelope(true, info)),
    failure: |failed| {
        let Failure {
            code, reason, message, ..
        } = failed.failure;
        envelope(
            false,
            failed.with_ids(json!({ "code": code.as_str(), "reason": reason, "message": message })),
        )
        .to_string()
    },
};

/// Unlike `json!`, this moves its values, which may be megabytes.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::from_iter(fields)
}

fn envelope(success: bool, info: Value) -> Value {
    object([("res", object([("success", success.into()), ("info", info)]))])
}

fn empty((): ()) -> Value {
    object([])
}

fn page(field: &str, page: Page<impl Serialize>) -> Value {
    let fields = [(field, json!(page.items)), ("truncated", page.truncated.into())].into_iter();
    let next = page.next.map(|cursor| ("next_cursor", cursor.text().into()));
    Value::from_iter(
        fields
            .chain(next)
            .chain((page.skipped > 0).then(|| ("skipped", page.skipped.into()))),
    )
}

fn charset(args: &Arguments) -> Outcome<Charset> {
    Charset::named(args.text("charset"))
}

/// The arguments that every walk takes.
struct WalkArguments {
    exclude: Vec<String>,
    cursor: Cursor,
}

impl WalkArguments {
    fn parse(args: &Arguments) -> Outcome<Self> {
        Ok(Self {
            exclude: args.texts("exclude"),
            cursor: Cursor::parse(args.text("cursor"))?,
        })
    }

    fn selection(&self, args: &Arguments) -> Selection<'_> {
        let recursive = args.flag("recursive");
        let respect_gitignore = args.flag("respect_gitignore");
        Selection {
            recursive,
            respect_gitignore,
            exclude: &self.exclude,
            from: &self.cursor.key,
        }
    }

    fn search<'a>(&'a self, access: &'a Access<'a>, args: &Arguments<'a>) -> Outcome<Search<'a>> {
        let query = query(args)?;
        let extension = Extension::parse(args.text("file_extension"));
        Ok(Search {
            control: access.control,
            walk: access.walk(args.text("dir_path"), self.selection(args))?,
            extension,
            query,
            limits: access.limits,
        })
    }
}

fn list_directory(access: &Access, args: &Arguments) -> Outcome<Value> {
    let options = WalkArguments::parse(args)?;
    let extension = Extension::parse(args.text("file_extension"));
    let walk = access.walk(args.text("source_dir"), options.selection(args))?;
    Ok(page(
        "paths",
        list::paths(walk, args.flag("only_files"), &extension, access.limits)?,
    ))
}

fn create_directory(access: &Access, args: &Arguments) -> Outcome<Value> {
    access.create_folder(args.text("dir_path")).map(empty)
}

fn delete_directory(access: &Access, args: &Arguments) -> Outcome<Value> {
    access.delete_empty_folder(args.text("dir_path")).map(empty)
}

fn transfer<'a>(args: &Arguments<'a>, subject: Subject, from: &str, to: &str) -> Transfer<'a> {
    Transfer {
        subject,
        from: args.text(from),
        to: args.text(to),
        overwrite: args.flag("overwrite"),
    }
}

fn copy_directory(access: &Access, args: &Arguments) -> Outcome<Value> {
    access
        .copy(&transfer(args, Subject::Folder, "source_dir", "copy_dest_dir"))
        .map(empty)
}

fn move_directory(access: &Access, args: &Arguments) -> Outcome<Value> {
    access
        .relocate(&transfer(args, Subject::Folder, "source_dir", "dest_dir"))
        .map(empty)
}

fn copy_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    access
        .copy(&transfer(args, Subject::File, "source_file_path", "dest_file_path"))
        .map(empty)
}

fn move_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    access
        .relocate(&transfer(args, Subject::File, "source_file_path", "dest_file_path"))
        .map(empty)
}

fn create_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    let bytes = charset(args)?.encode_after(&[], args.text("content"))?;
    access
        .create(args.text("file_path"))?
        .replace(|out| out.write_all(&bytes))
        .map(empty)
}

fn delete_file(access: &Access, args: &Arguments) -> Outcome<Value> {
    access.delete_file(args.text("file_path")).map(empty)
}

fn get_file_info(access: &Access, args: &Arguments) -> Outcome<Value> {
    let asked = args.text("file_path");
    let info = access.inspect(asked)?;
    let digest = if args.flag("calc_digest") && info.is_file {
        sha256_of(access.read(asked)?).at(asked)?
    } else {
        String::new()
    };
    let millis = |time: Option<SystemTime>| match time.unwrap_or(UNIX_EPOCH).duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_millis() as i64,
        Err(before) => -(before.duration().as_millis() as i64),
    };
    Ok(json!({
        "absolute_path": info.path.to_string_lossy(),
        "size": info.size,
        "is_readable": info.readable,
        "is_writable": info.writable,
        "is_regular_file": info.is_file,
        "is_directory": info.is_directory,
        "is_symbolic_link": info.is_link,
        "creation_millis": millis(info.created.or(info.modified)),
        "last_modified_millis": millis(info.modified),
        "last_access_millis": millis(info.accessed),
        "sha256_digest": digest,
    }))
}

fn is_file_exists(access: &Access, args: &Arguments) -> Outcome<Value> {
    Ok(json!({ "exists": access.exists(args.text("file_path"))? }))
}

fn read_full_text(access: &Access, args: &Arguments) -> Outcome<Value> {
    let content = read::whole_text(access.read(args.text("file_path"))?, charset(args)?, access.limits)?;
    Ok(object([("content", content.into())]))
}

fn read_text_range(access: &Access, args: &Arguments) -> Outcome<Value> {
    let wanted = read::Lines {
        skip: args.count("lines_to_skip"),
        most: args.count("max_lines_to_read"),
        separator: args.text("line_separator"),
    };
    let (content, count) = read::lines(
        access.read(args.text("file_path"))?,
        &wanted,
        charset(args)?,
        access.limits,
    )?;
    Ok(object([("lines_count", count.into()), ("content", content.into())]))
}

fn read_binary_chunk(access: &Access, args: &Arguments) -> Outcome<Value> {
    let file = access.read(args.text("file_path"))?;
    let (bytes, at_end) = read::bytes(
        file,
        args.count("bytes_to_skip"),
        args.count("max_bytes_to_read"),
        access.limits,
    )?;
    let data = BASE64_STANDARD.encode(&bytes);
    Ok(object([
        ("data_base64", data.into()),
        ("raw_bytes_length", bytes.len().into()),
        ("end_of_stream", at_end.into()),
    ]))
}

/// Writes what `bytes` makes of the start of the file that they will follow.
fn write(access: &Access, args: &Arguments, bytes: impl FnOnce(&[u8]) -> Outcome<Vec<u8>>) -> Outcome<Value> {
    let asked = args.text("file_path");
    let expected = args.optional_text("expected_sha256");
    if args.flag("append") {
        return access.append(asked, expected, bytes).map(empty);
    }
    let permit = access.write(asked, expected)?;
    let bytes = bytes(&[])?;
    permit.replace(|out| out.write_all(&bytes)).map(empty)
}

fn write_text(access: &Access, args: &Arguments) -> Outcome<Value> {
    let charset = charset(args)?;
    write(access, args, |head| charset.encode_after(head, args.text("text")))
}

fn write_binary(access: &Access, args: &Arguments) -> Outcome<Value> {
    let bytes = from_base64(args.text("base64_data")).filter(|bytes| !bytes.is_empty());
    let message = "Argument 'base64_data' is not base64. Use the standard alphabet, with no data: prefix.";
    let bytes = bytes.ok_or_else(|| Code::Validation.because("bad_base64", message))?;
    write(access, args, |_| Ok(bytes))
}

fn query(args: &Arguments) -> Outcome<Query> {
    Query::new(
        args.text("search_term"),
        args.flag("is_regex"),
        args.flag("ignore_case"),
        charset(args)?,
    )
}

fn context(args: &Arguments) -> Context {
    Context {
        before: args.count("lines_before"),
        after: args.count("lines_after"),
    }
}

fn search_files_by_content(access: &Access, args: &Arguments) -> Outcome<Value> {
    Ok(page(
        "paths",
        WalkArguments::parse(args)?.search(access, args)?.files()?,
    ))
}

fn search_in_files_by_content(access: &Access, args: &Arguments) -> Outcome<Value> {
    let options = WalkArguments::parse(args)?;
    let most = args.count("limit").try_into().unwrap_or(usize::MAX);
    Ok(page(
        "results",
        options
            .search(access, args)?
            .lines(context(args), most, &options.cursor)?,
    ))
}

fn search_in_file_by_content(access: &Access, args: &Arguments) -> Outcome<Value> {
    let query = query(args)?;
    Ok(page(
        "results",
        search::in_file(access.read(args.text("file_path"))?, &query, context(args), access)?,
    ))
}

fn file_replace(access: &Access, args: &Arguments) -> Outcome<Value> {
    let newline = Some(args.text("line_separator")).filter(|separator| *separator != "\n");
    let edit = Replacement {
        term: args.text("search_term"),
        with: args.text("replacement"),
        newline,
    };
    let permits = access.edit(args.text("file_path"), args.optional_text("expected_sha256"))?;
    Ok(json!({ "count": replace(permits, &edit, access.control)? }))
}

fn edit_image(access: &Access, args: &Arguments, edit: &Edit) -> Outcome<Value> {
    let (width, height) = image::transform(access, args.text("source_path"), args.text("dest_path"), edit)?;
    Ok(json!({ "width": width, "height": height }))
}

fn image_resize(access: &Access, args: &Arguments) -> Outcome<Value> {
    let [width, height] = ["width", "height"].map(|name| args.count(name));
    let keep_aspect = args.flag("keep_aspect_ratio");
    let pad = args.flag("pad_to_target");
    edit_image(
        access,
        args,
        &Edit::Resize {
            width,
            height,
            keep_aspect,
            pad,
        },
    )
}

fn image_crop(access: &Access, args: &Arguments) -> Outcome<Value> {
    let [x, y, width, height] = ["x", "y", "width", "height"].map(|name| args.count(name));
    edit_image(access, args, &Edit::Crop { x, y, width, height })
}

fn image_rotate(access: &Access, args: &Arguments) -> Outcome<Value> {
    edit_image(
        access,
        args,
        &Edit::Rotate {
            degrees: args.number("degrees"),
        },
    )
}

fn ocr_extract_text(access: &Access, args: &Arguments, executors: &Executors) -> Outcome<Value> {
    let [image, program, tessdata, lang] =
        ["image_path", "tesseract_bin_path", "tessdata_path", "lang"].map(|name| args.text(name));
    let request = ocr::Request {
        image,
        program,
        tessdata,
        lang,
    };
    Ok(object([(
        "content",
        ocr::extract_text(access, &request, &executors.settings.ocr, &executors.sandbox)?.into(),
    )]))
}

fn undo(access: &Access, args: &Arguments) -> Outcome<Value> {
    const MAX_NAMED: usize = 50;
    let undone = access.undo_own(args.text("call_id"))?;
    let left = undone.left.iter().filter(|left| left.reason != Reason::GitObject);
    let changes = undone
        .changes
        .iter()
        .take(MAX_NAMED)
        .map(|change| json!({ "action": change.action, "path": change.path }));
    Ok(json!({
        "count": undone.changes.len(),
        "changes": changes.collect::<Vec<_>>(),
        "left": left.take(MAX_NAMED).map(ToString::to_string).collect::<Vec<_>>(),
    }))
}
