//! The `fs` tools that read or write the contents of one file.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::results::{empty, object};
use crate::base::base64::from_base64;
use crate::base::failure::Outcome;
use crate::ops::charset::Charset;
use crate::ops::edit::{self, Edit, Edits};
use crate::ops::read;
use crate::ops::replace::{Replacement, replace};
use crate::tools::arguments::not_base64;
use crate::workspace::Access;

#[derive(Deserialize, Serialize)]
pub(super) struct ReadFullText<'a> {
    file_path: &'a str,
    charset: &'a str,
}

pub(super) fn read_full_text(access: &Access, args: ReadFullText) -> Outcome<Value> {
    let file = access.read(args.file_path)?;
    let content = read::whole_text(file, Charset::named(args.charset)?, access.limits)?;
    Ok(object([("content", content.into())]))
}

#[derive(Deserialize, Serialize)]
pub(super) struct ReadTextRange<'a> {
    file_path: &'a str,
    lines_to_skip: u64,
    max_lines_to_read: u64,
    line_separator: &'a str,
    charset: &'a str,
}

pub(super) fn read_text_range(access: &Access, args: ReadTextRange) -> Outcome<Value> {
    let file = access.read(args.file_path)?;
    let wanted = read::Lines {
        skip: args.lines_to_skip,
        max: args.max_lines_to_read,
        separator: args.line_separator,
    };
    let (content, count) = read::lines(file, &wanted, Charset::named(args.charset)?, access.limits)?;
    Ok(object([("lines_count", count.into()), ("content", content.into())]))
}

#[derive(Deserialize, Serialize)]
pub(super) struct ReadBinaryChunk<'a> {
    file_path: &'a str,
    bytes_to_skip: u64,
    max_bytes_to_read: u64,
}

pub(super) fn read_binary_chunk(access: &Access, args: ReadBinaryChunk) -> Outcome<Value> {
    let file = access.read(args.file_path)?;
    let (bytes, at_end) = read::bytes(file, args.bytes_to_skip, args.max_bytes_to_read, access.limits)?;
    Ok(object([
        ("data_base64", BASE64_STANDARD.encode(&bytes).into()),
        ("raw_bytes_length", bytes.len().into()),
        ("end_of_stream", at_end.into()),
    ]))
}

#[derive(Deserialize, Serialize)]
pub(super) struct CreateFile<'a> {
    file_path: &'a str,
    content: &'a str,
    charset: &'a str,
}

pub(super) fn create_file(access: &Access, args: CreateFile) -> Outcome<Value> {
    let bytes = Charset::named(args.charset)?.encode_after(&[], args.content)?;
    let permit = access.create(args.file_path)?;
    permit.replace(|out| out.write_all(&bytes)).map(empty)
}

/// The arguments that say where a write goes.
#[derive(Deserialize, Serialize)]
struct Destination<'a> {
    file_path: &'a str,
    append: bool,
    expected_sha256: Option<&'a str>,
}

impl Destination<'_> {
    /// `encode` returns the bytes to write. For an append it is given the start of the file, which may hold a BOM.
    fn write(&self, access: &Access, encode: impl FnOnce(&[u8]) -> Outcome<Vec<u8>>) -> Outcome<Value> {
        if self.append {
            return access.append(self.file_path, self.expected_sha256, encode).map(empty);
        }
        let permit = access.write(self.file_path, self.expected_sha256)?;
        let bytes = encode(&[])?;
        permit.replace(|out| out.write_all(&bytes)).map(empty)
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct WriteText<'a> {
    #[serde(flatten)]
    destination: Destination<'a>,
    text: &'a str,
    charset: &'a str,
}

pub(super) fn write_text(access: &Access, args: WriteText) -> Outcome<Value> {
    let charset = Charset::named(args.charset)?;
    args.destination
        .write(access, |head| charset.encode_after(head, args.text))
}

#[derive(Deserialize, Serialize)]
pub(super) struct WriteBinary<'a> {
    #[serde(flatten)]
    destination: Destination<'a>,
    base64_data: &'a str,
}

pub(super) fn write_binary(access: &Access, args: WriteBinary) -> Outcome<Value> {
    match from_base64(args.base64_data) {
        // Padding alone is a mistake, and would empty the file.
        Some(bytes) if bytes.is_empty() == args.base64_data.is_empty() => args.destination.write(access, |_| Ok(bytes)),
        _ => Err(not_base64("base64_data")),
    }
}

#[derive(Deserialize, Serialize)]
pub(super) struct FileReplace<'a> {
    file_path: &'a str,
    search_term: &'a str,
    replacement: &'a str,
    line_separator: &'a str,
    charset: &'a str,
    expected_sha256: Option<&'a str>,
}

pub(super) fn file_replace(access: &Access, args: FileReplace) -> Outcome<Value> {
    let edit = Replacement {
        term: args.search_term,
        with: args.replacement,
        newline: Some(args.line_separator).filter(|separator| *separator != "\n"),
        charset: Charset::named(args.charset)?,
    };
    let (file, permit) = access.edit(args.file_path, args.expected_sha256)?;
    Ok(json!({ "count": replace(file, permit, &edit, access.control)? }))
}

/// A longer diff would crowd out the model's other work, and tell it little.
const MAX_DIFF_BYTES: usize = 32 << 10;

#[derive(Deserialize, Serialize)]
pub(super) struct EditFile<'a> {
    file_path: &'a str,
    edits: Vec<OneEdit<'a>>,
    dry_run: bool,
    charset: &'a str,
    expected_sha256: Option<&'a str>,
}

#[derive(Deserialize, Serialize)]
struct OneEdit<'a> {
    old_text: &'a str,
    new_text: &'a str,
    #[serde(default)]
    replace_all: bool,
}

pub(super) fn edit_file(access: &Access, args: EditFile) -> Outcome<Value> {
    let edits = args.edits.iter().map(|edit| Edit {
        old: edit.old_text,
        new: edit.new_text,
        is_for_all: edit.replace_all,
    });
    let request = Edits {
        path: args.file_path,
        edits: edits.collect(),
        charset: Some(Charset::named(args.charset)?),
        expected_sha256: args.expected_sha256,
        is_dry_run: args.dry_run,
    };
    let edited = edit::prepare(access, &request)?;
    // The reply must fit once the file is written. It holds the diff twice, and escapes can make 13 bytes of one.
    let max_bytes = MAX_DIFF_BYTES.min(access.limits.reply_room() / 16);
    let (diff, is_cut) = edited.diff_within(max_bytes);
    let result = json!({ "count": edited.count, "diff": diff, "truncated": is_cut });
    edited.write().map(|()| result)
}
