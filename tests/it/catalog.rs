//! `tools/list`: the tools of the contract, in the subset of JSON Schema that all clients accept.

use regex::Regex;
use serde_json::{Value, json};

use crate::harness::{Fixture, Server, strings};

/// The released tools: whether each only reads, and its arguments; `*` marks a required one. A new tool needs no row.
const CONTRACT: [(&str, bool, &str); 29] = [
    ("command_output", true, "job_id offset wait max_output"),
    (
        "execute_command",
        false,
        "command* working_dir timeout background max_output hosts credentials publish network use_files",
    ),
    ("fs_copy_directory", false, "source_dir* copy_dest_dir* overwrite"),
    ("fs_copy_file", false, "source_file_path* dest_file_path* overwrite"),
    ("fs_create_directory", false, "dir_path*"),
    ("fs_create_file", false, "file_path* content charset"),
    ("fs_delete_directory", false, "dir_path*"),
    ("fs_delete_file", false, "file_path*"),
    (
        "fs_file_replace",
        false,
        "file_path* search_term* replacement* line_separator charset expected_sha256",
    ),
    ("fs_get_file_info", true, "file_path* calc_digest"),
    ("fs_image_crop", false, "source_path* dest_path* x* y* width* height*"),
    (
        "fs_image_resize",
        false,
        "source_path* dest_path* width* height* keep_aspect_ratio pad_to_target",
    ),
    ("fs_image_rotate", false, "source_path* dest_path* degrees*"),
    (
        "fs_ocr_extract_text",
        true,
        "image_path* tesseract_bin_path tessdata_path lang",
    ),
    ("fs_is_file_exists", true, "file_path*"),
    (
        "fs_list_directory",
        true,
        "source_dir* recursive* only_files* file_extension respect_gitignore include exclude max_depth cursor",
    ),
    ("fs_move_directory", false, "source_dir* dest_dir* overwrite"),
    ("fs_move_file", false, "source_file_path* dest_file_path* overwrite"),
    (
        "fs_read_binary_chunk",
        true,
        "file_path* bytes_to_skip* max_bytes_to_read*",
    ),
    ("fs_read_full_text", true, "file_path* charset"),
    (
        "fs_read_text_range",
        true,
        "file_path* lines_to_skip* max_lines_to_read* line_separator charset",
    ),
    (
        "fs_search_files_by_content",
        true,
        "dir_path* recursive* search_term* is_regex ignore_case file_extension charset \
         respect_gitignore include exclude max_depth cursor",
    ),
    (
        "fs_search_in_file_by_content",
        true,
        "file_path* search_term* is_regex ignore_case lines_before lines_after charset cursor",
    ),
    (
        "fs_search_in_files_by_content",
        true,
        "dir_path* recursive* search_term* limit* is_regex ignore_case file_extension charset \
         lines_before lines_after respect_gitignore include exclude max_depth cursor",
    ),
    ("fs_undo", false, "call_id*"),
    ("fs_view_image", true, "image_path*"),
    (
        "fs_write_binary",
        false,
        "file_path* base64_data* append expected_sha256",
    ),
    (
        "fs_write_text",
        false,
        "file_path* text* append charset expected_sha256",
    ),
    ("stop_command", false, "job_id* max_output"),
];

fn tools_of(sets: &str) -> Vec<Value> {
    let fx = Fixture::new();
    let mut flags = vec!["--tools", sets];
    flags.extend((sets == "vs").then_some("--allow-write"));
    Server::with_flags(&fx, &flags).catalog().tools.clone()
}

fn tools() -> Vec<Value> {
    tools_of("fs,exec")
}

#[test]
fn each_tool_takes_the_arguments_of_its_contract() {
    let tools = tools();
    for (name, read_only, arguments) in CONTRACT {
        let tool = tools.iter().find(|tool| tool["name"] == name).expect(name);
        let required = tool["inputSchema"].get("required").map_or(Vec::new(), strings);
        let starred = |name: &String| format!("{name}{}", if required.contains(name) { "*" } else { "" });
        let mut listed: Vec<_> = tool["inputSchema"]["properties"]
            .as_object()
            .unwrap()
            .keys()
            .map(starred)
            .collect();
        let mut expected: Vec<_> = arguments.split(' ').collect();
        listed.sort_unstable();
        expected.sort_unstable();
        assert_eq!(listed, expected, "{name}");
        assert_eq!(tool["annotations"]["readOnlyHint"], read_only, "{name}");
    }
}

#[test]
fn read_only_lists_exactly_the_tools_that_are_annotated_so() {
    for sets in ["fs,exec,markdown,reference", "vs"] {
        let mut readers = tools_of(sets);
        // Where no command can run, there is no output to read.
        readers.retain(|tool| tool["annotations"]["readOnlyHint"] == true && tool["name"] != "command_output");
        let fx = Fixture::new();
        let mut server = Server::with_flags(&fx, &["--read-only", "--tools", sets]);
        assert_eq!(server.catalog().tools, readers, "{sets}");
    }
}

#[test]
fn hints_warn_of_what_can_lose_data_or_differ_when_repeated() {
    for tool in tools() {
        let (name, hints) = (tool["name"].as_str().unwrap(), &tool["annotations"]);
        let harmless = hints["readOnlyHint"] == true || name.starts_with("fs_create_");
        assert_eq!(hints["destructiveHint"], !harmless, "{name}");
        assert!(hints["idempotentHint"].is_boolean(), "{name}");
        if name.starts_with("fs_write_") || name == "fs_file_replace" {
            assert_eq!(hints["idempotentHint"], false, "{name}");
        }
    }
}

fn assert_portable(schema: &Value, place: &str) {
    for keyword in ["$schema", "$ref", "const", "exclusiveMinimum", "exclusiveMaximum"] {
        assert!(schema.get(keyword).is_none(), "{place} uses {keyword}");
    }
    if schema["type"] == "array" {
        assert!(schema["items"].is_object(), "{place} has no items");
        assert_portable(&schema["items"], place);
    }
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        assert_portable(property, &format!("{place}.{name}"));
    }
}

#[test]
fn names_descriptions_and_schemas_suit_every_client() {
    let portable_name = Regex::new("^[a-zA-Z0-9_-]{1,64}$").unwrap();
    for tool in [tools_of("fs,exec,markdown,reference"), tools_of("vs")].concat() {
        let name = tool["name"].as_str().unwrap();
        for hint in ["readOnlyHint", "destructiveHint", "idempotentHint"] {
            assert!(tool["annotations"][hint].is_boolean(), "{name} lacks {hint}");
        }
        assert!(portable_name.is_match(name), "{name}");
        assert!(
            (1..2000).contains(&tool["description"].as_str().unwrap().len()),
            "{name}"
        );
        assert_eq!(tool["inputSchema"]["additionalProperties"], false, "{name}");
        assert_portable(&tool["inputSchema"], name);
        for schema in [&tool["inputSchema"]].into_iter().chain(tool.get("outputSchema")) {
            assert!(jsonschema::draft202012::meta::is_valid(schema), "{name}");
            assert_eq!(schema["type"], "object", "{name}");
            assert!(schema["properties"].is_object(), "{name}");
            for keyword in ["oneOf", "anyOf", "allOf", "not", "if"] {
                assert!(schema.get(keyword).is_none(), "{name} has {keyword} at its root");
            }
        }
    }
}

/// A model is shown this text in every turn.
#[test]
fn the_default_tools_take_under_20_kb() {
    let shown = |tool: &Value| json!({"name": tool["name"], "description": tool["description"], "inputSchema": tool["inputSchema"]});
    let bytes = Value::from_iter(tools().iter().map(shown)).to_string().len();
    assert!(bytes < 20_000, "{bytes}");
}
