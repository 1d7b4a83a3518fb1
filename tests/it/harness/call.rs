//! Tool calls as values: one constructor per `fs` tool, with its required arguments.

use std::fmt;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Call {
    pub tool: String,
    pub arguments: Value,
}

impl Call {
    pub fn new(tool: &str, arguments: Value) -> Self {
        Self {
            tool: tool.to_owned(),
            arguments,
        }
    }

    /// Adds an argument, or replaces one.
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.arguments[name] = value.into();
        self
    }

    pub fn overwriting(self) -> Self {
        self.with("overwrite", true)
    }

    /// The parameters of `tools/call`.
    pub fn params(&self) -> Value {
        json!({"name": self.tool, "arguments": self.arguments})
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:.400}", self.tool, self.arguments.to_string())
    }
}

fn on_file(tool: &str, path: &str) -> Call {
    Call::new(tool, json!({"file_path": path}))
}

/// Lists everything below `dir`, folders included.
pub fn list(dir: &str) -> Call {
    Call::new(
        "fs_list_directory",
        json!({"source_dir": dir, "recursive": true, "only_files": false}),
    )
}

pub fn create_dir(dir: &str) -> Call {
    Call::new("fs_create_directory", json!({"dir_path": dir}))
}

pub fn delete_dir(dir: &str) -> Call {
    Call::new("fs_delete_directory", json!({"dir_path": dir}))
}

pub fn copy_dir(from: &str, to: &str) -> Call {
    Call::new("fs_copy_directory", json!({"source_dir": from, "copy_dest_dir": to}))
}

pub fn move_dir(from: &str, to: &str) -> Call {
    Call::new("fs_move_directory", json!({"source_dir": from, "dest_dir": to}))
}

pub fn create(path: &str) -> Call {
    on_file("fs_create_file", path)
}

pub fn delete(path: &str) -> Call {
    on_file("fs_delete_file", path)
}

pub fn copy_file(from: &str, to: &str) -> Call {
    Call::new("fs_copy_file", json!({"source_file_path": from, "dest_file_path": to}))
}

pub fn move_file(from: &str, to: &str) -> Call {
    Call::new("fs_move_file", json!({"source_file_path": from, "dest_file_path": to}))
}

pub fn info(path: &str) -> Call {
    on_file("fs_get_file_info", path)
}

pub fn digest(path: &str) -> Call {
    info(path).with("calc_digest", true)
}

pub fn exists(path: &str) -> Call {
    on_file("fs_is_file_exists", path)
}

pub fn read(path: &str) -> Call {
    on_file("fs_read_full_text", path)
}

pub fn read_lines(path: &str, skip: u64, max: u64) -> Call {
    on_file("fs_read_text_range", path)
        .with("lines_to_skip", skip)
        .with("max_lines_to_read", max)
}

pub fn read_bytes(path: &str, skip: u64, max: u64) -> Call {
    on_file("fs_read_binary_chunk", path)
        .with("bytes_to_skip", skip)
        .with("max_bytes_to_read", max)
}

pub fn write(path: &str, text: &str) -> Call {
    on_file("fs_write_text", path).with("text", text)
}

pub fn append(path: &str, text: &str) -> Call {
    write(path, text).with("append", true)
}

pub fn write_base64(path: &str, data: &str) -> Call {
    on_file("fs_write_binary", path).with("base64_data", data)
}

pub fn replace(path: &str, term: &str, replacement: &str) -> Call {
    on_file("fs_file_replace", path)
        .with("search_term", term)
        .with("replacement", replacement)
}

/// Names the files below `dir` that hold `term`.
pub fn find(dir: &str, term: &str) -> Call {
    Call::new(
        "fs_search_files_by_content",
        json!({"dir_path": dir, "recursive": true, "search_term": term}),
    )
}

/// Gives up to 1,000 matching blocks from the files below `dir`.
pub fn search_dir(dir: &str, term: &str) -> Call {
    Call::new("fs_search_in_files_by_content", find(dir, term).arguments).with("limit", 1000)
}

pub fn search_file(path: &str, term: &str) -> Call {
    on_file("fs_search_in_file_by_content", path).with("search_term", term)
}

pub fn undo(call_id: &Value) -> Call {
    Call::new("fs_undo", json!({"call_id": call_id}))
}
