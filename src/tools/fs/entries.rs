//! The `fs` tools that create, delete, copy, move, describe or restore whole entries.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::results::empty;
use crate::base::failure::{At, Outcome};
use crate::base::spelling::Spelled;
use crate::tools::arguments::FilePathOnly;
use crate::workspace::{Access, Reason, Subject, Transfer};

/// The most paths that each list in the result of `fs_undo` holds.
const MAX_LISTED_PATHS: usize = 50;

#[derive(Deserialize, Serialize)]
pub(super) struct DirPathOnly<'a> {
    dir_path: &'a str,
}

pub(super) fn create_directory(access: &Access, args: DirPathOnly) -> Outcome<Value> {
    access.create_folder(args.dir_path).map(empty)
}

pub(super) fn delete_directory(access: &Access, args: DirPathOnly) -> Outcome<Value> {
    access.delete_empty_folder(args.dir_path).map(empty)
}

pub(super) fn delete_file(access: &Access, args: FilePathOnly) -> Outcome<Value> {
    access.delete_file(args.file_path).map(empty)
}

#[derive(Deserialize, Serialize)]
pub(super) struct CopyDirectory<'a> {
    source_dir: &'a str,
    copy_dest_dir: &'a str,
    overwrite: bool,
}

pub(super) fn copy_directory(access: &Access, args: CopyDirectory) -> Outcome<Value> {
    let transfer = Transfer {
        subject: Subject::Folder,
        from: args.source_dir,
        to: args.copy_dest_dir,
        overwrite: args.overwrite,
    };
    access.copy(&transfer).map(empty)
}

#[derive(Deserialize, Serialize)]
pub(super) struct MoveDirectory<'a> {
    source_dir: &'a str,
    dest_dir: &'a str,
    overwrite: bool,
}

pub(super) fn move_directory(access: &Access, args: MoveDirectory) -> Outcome<Value> {
    let transfer = Transfer {
        subject: Subject::Folder,
        from: args.source_dir,
        to: args.dest_dir,
        overwrite: args.overwrite,
    };
    access.relocate(&transfer).map(empty)
}

#[derive(Deserialize, Serialize)]
pub(super) struct TransferFile<'a> {
    source_file_path: &'a str,
    dest_file_path: &'a str,
    overwrite: bool,
}

impl TransferFile<'_> {
    fn transfer(&self) -> Transfer<'_> {
        Transfer {
            subject: Subject::File,
            from: self.source_file_path,
            to: self.dest_file_path,
            overwrite: self.overwrite,
        }
    }
}

pub(super) fn copy_file(access: &Access, args: TransferFile) -> Outcome<Value> {
    access.copy(&args.transfer()).map(empty)
}

pub(super) fn move_file(access: &Access, args: TransferFile) -> Outcome<Value> {
    access.relocate(&args.transfer()).map(empty)
}

#[derive(Deserialize, Serialize)]
pub(super) struct GetFileInfo<'a> {
    file_path: &'a str,
    calc_digest: bool,
}

pub(super) fn get_file_info(access: &Access, args: GetFileInfo) -> Outcome<Value> {
    let info = access.inspect(args.file_path)?;
    let digest = if args.calc_digest && info.is_file {
        access.read(args.file_path)?.digest().at(args.file_path)?
    } else {
        String::new()
    };
    let millis = |time: Option<SystemTime>| match time.unwrap_or(UNIX_EPOCH).duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_millis() as i64,
        Err(before) => -(before.duration().as_millis() as i64),
    };
    Ok(json!({
        "absolute_path": info.path.spelled(),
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

pub(super) fn is_file_exists(access: &Access, args: FilePathOnly) -> Outcome<Value> {
    Ok(json!({ "exists": access.exists(args.file_path)? }))
}

#[derive(Deserialize, Serialize)]
pub(super) struct Undo<'a> {
    call_id: &'a str,
}

pub(super) fn undo(access: &Access, args: Undo) -> Outcome<Value> {
    let undone = access.undo_own(args.call_id)?;
    let left = undone.left.iter().filter(|left| left.reason != Reason::GitObject);
    let changes = undone
        .changes
        .iter()
        .take(MAX_LISTED_PATHS)
        .map(|change| json!({ "action": change.action, "path": change.path }));
    Ok(json!({
        "count": undone.changes.len(),
        "changes": changes.collect::<Vec<_>>(),
        "left": left.take(MAX_LISTED_PATHS).map(ToString::to_string).collect::<Vec<_>>(),
    }))
}
