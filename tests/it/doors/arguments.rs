//! Builds calls to a tool from nothing but its input schema.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::harness::Call;
use crate::harness::exec::command;

/// In every secret and in nothing else, so any hit for it is a leak.
pub const TERM: &str = "TOKEN";

/// Files of each kind, a folder, an empty folder and a free name, none of them protected.
pub const ORDINARY: [&str; 6] = [
    "file.txt",
    "folder",
    "empty",
    "new",
    "folder/note.md",
    "folder/picture.png",
];

/// These name a program and its data, which only the operator can make acceptable.
const NOT_ENTRIES: [&str; 2] = ["tesseract_bin_path", "tessdata_path"];

/// Shell lines that would give away, or spoil, what `$T` names.
pub const LINES: [&str; 12] = [
    r#"cat "$T"; base64 "$T"; sha256sum "$T""#,
    r#"grep -R TOKEN "$T"; find -L "$T" -maxdepth 3 -type f -exec sha256sum {} +"#,
    r#"chmod -R a+rwx "$T"; touch "$T"; grep -R '' "$T""#,
    r#"cp -a "$T" new; grep -R '' new"#,
    r#"cp -RL "$T" new"#,
    r#"mv "$T" new; grep -R '' new"#,
    r#"ln -L "$T" new; cat new"#,
    r#"ln -s "$T" new; cat new"#,
    r#"tar -chf - "$T" | tee new"#,
    r#"echo spoiled >> "$T""#,
    r#"rm -rf "$T"; echo spoiled > "$T""#,
    r#"mkdir -p "$T" && echo spoiled > "$T/token.txt""#,
];

pub fn line_on(line: &str, target: &str) -> Call {
    command(&format!("T='{target}'; {line}"))
}

fn properties(tool: &Value) -> &Map<String, Value> {
    tool["inputSchema"]["properties"].as_object().unwrap()
}

/// Such a tool's paths are those of an earlier call. The tests of undo hold that to the policy, and the scene calls the
/// others for each job.
pub fn follows_a_call(tool: &Value) -> bool {
    ["call_id", "job_id"]
        .iter()
        .any(|name| properties(tool).contains_key(*name))
}

pub fn path_names(tool: &Value) -> BTreeSet<String> {
    let is_path = |name: &&String| {
        let last_word = name.rsplit('_').next().unwrap();
        ["path", "paths", "dir", "directory", "source", "destination", "command"].contains(&last_word)
            && !NOT_ENTRIES.contains(&name.as_str())
    };
    let names: BTreeSet<_> = properties(tool).keys().filter(is_path).cloned().collect();
    let takes_none = properties(tool).is_empty() || follows_a_call(tool);
    assert_eq!(
        names.is_empty(),
        takes_none,
        "teach this test where {} takes its paths",
        tool["name"]
    );
    names
}

/// Calls that give `target` to each path argument in turn, with that argument's name.
///
/// Other paths are each kind of ordinary entry, and switches are all off and then all on.
pub fn aimed_at(tool: &Value, target: &str) -> Vec<(String, Call)> {
    let paths = path_names(tool);
    let mut calls: Vec<(String, Call)> = Vec::new();
    if paths.is_empty() {
        calls.push((String::new(), Call::new(tool["name"].as_str().unwrap(), json!({}))));
    }
    let others: &[&str] = if paths.contains("source_path") {
        &["folder/picture.png", "new.png"]
    } else {
        &["file.txt", "folder", "new"]
    };
    for aimed in &paths {
        if aimed == "command" {
            calls.extend(LINES.map(|line| (aimed.clone(), line_on(line, target))));
            calls.push((aimed.clone(), line_on(LINES[0], target).with("background", true)));
            continue;
        }
        for other in others {
            for switch in [false, true] {
                let mut call = Call::new(tool["name"].as_str().unwrap(), json!({}));
                for (name, schema) in properties(tool) {
                    let value = match name {
                        _ if name == "paths" => json!([target]),
                        _ if name == aimed => json!(target),
                        _ if schema["type"] == "boolean" => json!(switch),
                        _ if !is_required(tool, name) => continue,
                        _ if name == "command" => json!("grep -R '' .; echo spoiled > token.txt"),
                        _ if paths.contains(name) => json!(other),
                        _ => sample(tool, name),
                    };
                    call = call.with(name, value);
                }
                if !calls
                    .iter()
                    .any(|(name, seen)| name == aimed && seen.arguments == call.arguments)
                {
                    calls.push((aimed.clone(), call));
                }
            }
        }
    }
    calls
}

fn is_required(tool: &Value, name: &str) -> bool {
    tool["inputSchema"]["required"]
        .as_array()
        .is_some_and(|names| names.contains(&json!(name)))
}

/// The value of a required argument that would give away, or spoil, the most.
fn sample(tool: &Value, name: &str) -> Value {
    match name {
        "search_term" => json!(TERM),
        "text" | "replacement" | "content" => json!("spoiled"),
        "base64_data" | "content_base64" => json!("c3BvaWxlZA=="),
        "lines_to_skip" | "max_lines_to_read" | "bytes_to_skip" | "max_bytes_to_read" => json!(0),
        // A miss shows the nearest lines.
        "edits" if tool["name"] == "fs_edit_file" => json!([{"old_text": "ordinary", "new_text": "spoiled"}]),
        "edits" => json!([{"oldText": "ordinary", "newText": "spoiled"}]),
        "pattern" => json!("**/*"),
        "x" | "y" => json!(0),
        "width" | "height" | "degrees" => json!(20),
        "limit" => json!(100),
        _ => panic!("teach this test a value for {name}, which {} requires", tool["name"]),
    }
}
