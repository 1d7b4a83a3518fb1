//! The `fs` set: FsExt-MCP-Server's tools, and `fs_undo`.

mod contents;
mod entries;
mod images;
mod results;
mod search;

use serde_json::Value;

use super::reply::Body;
use super::set::{ToolSet, tool};
use results::object;

pub(super) static SET: ToolSet = ToolSet {
    name: "fs",
    tools: &[
        tool!("fs_list_directory", search::list_directory),
        tool!("fs_create_directory", entries::create_directory),
        tool!("fs_delete_directory", entries::delete_directory),
        tool!("fs_copy_directory", entries::copy_directory),
        tool!("fs_move_directory", entries::move_directory),
        tool!("fs_create_file", contents::create_file),
        tool!("fs_delete_file", entries::delete_file),
        tool!("fs_copy_file", entries::copy_file),
        tool!("fs_move_file", entries::move_file),
        tool!("fs_get_file_info", entries::get_file_info),
        tool!("fs_is_file_exists", entries::is_file_exists),
        tool!("fs_read_full_text", contents::read_full_text),
        tool!("fs_read_text_range", contents::read_text_range),
        tool!("fs_read_binary_chunk", contents::read_binary_chunk),
        tool!("fs_write_text", contents::write_text),
        tool!("fs_write_binary", contents::write_binary),
        tool!("fs_search_files_by_content", search::search_files),
        tool!("fs_search_in_files_by_content", search::search_in_files),
        tool!("fs_search_in_file_by_content", search::search_in_file),
        tool!("fs_edit_file", contents::edit_file),
        tool!("fs_file_replace", contents::file_replace),
        tool!("fs_view_image", images::view),
        tool!("fs_image_resize", images::resize),
        tool!("fs_image_crop", images::crop),
        tool!("fs_image_rotate", images::rotate),
        tool!("fs_ocr_extract_text", images::extract_text + executors),
        tool!("fs_undo", entries::undo),
    ],
    runs_commands: false,
    success: |result| match result {
        Value::Array(_) => Body::Blocks(result),
        info => Body::Json(envelope(true, info)),
    },
    failure: |failed| envelope(false, failed.json()).to_string(),
};

fn envelope(success: bool, info: Value) -> Value {
    object([("res", object([("success", success.into()), ("info", info)]))])
}
