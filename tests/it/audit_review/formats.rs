//! What an agent chose stays text at the terminal, in JSON and in a spreadsheet.

use serde_json::json;

use super::written::{Written, call};
use super::*;
use crate::harness::assert_mentions;

const CONTROLS: &str = "a\u{1b}[2J\r\nforged\u{9b}31m\u{202e}txt.exe";

fn csv_rows(fx: &Fixture) -> Vec<std::collections::HashMap<String, String>> {
    let text = says(fx, &["show", "--csv", "--kind", "call"], 0);
    csv::Reader::from_reader(text.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_files_name_cannot_steer_the_terminal() {
    let fx = Fixture::with_files(&[(CONTROLS, ""), ("x  [approved by reviewer]", "")]);
    let mut server = Server::start(&fx);
    server.ok(read(CONTROLS));
    server.ok(read("x  [approved by reviewer]"));
    server.close();
    let calls = shown(&fx, &["--kind", "call"]);
    assert_eq!(calls[0]["arguments"]["file_path"], CONTROLS);
    for flags in [
        &[][..],
        &["--json"],
        &["--csv"],
        &["--call", calls[0]["id"].as_str().unwrap()],
    ] {
        let text = says(&fx, &[&["show"], flags].concat(), 0);
        assert_mentions(&text, &["forged"]);
        assert!(text.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{text:?}");
        assert!(!text.lines().any(|line| line.starts_with("forged")), "{text}");
    }
    assert!(says(&fx, &["show"], 0).ends_with("/x  [approved by reviewer]\"\n"));
}

#[test]
fn no_cell_is_a_formula() {
    let cells = [
        ("=1+1", "'=1+1"),
        ("+1", "'+1"),
        ("-1+2", "'-1+2"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("  =1", "'  =1"),
        ("\t=1", "\\u0009=1"),
        ("a;=1;b", "a;'=1;b"),
        ("a,\"=1\"", "a,\"=1\""),
        ("café; -x", "café; -x"),
    ];
    let fx = Fixture::new();
    let mut stream = Written::start(&fx, 1, 0);
    for (text, _) in cells {
        stream.add(
            1,
            "call",
            &call("id", text, json!({"agent": text, "decisions": [], "returncode": -9})),
        );
    }
    stream.seal();
    let rows = csv_rows(&fx);
    assert_eq!(rows.len(), cells.len());
    for (row, (_, safe)) in rows.iter().zip(cells) {
        assert_eq!([&row["agent"], &row["subject"], &row["returncode"]], [safe, safe, "-9"]);
    }
}

#[test]
fn csv_has_a_row_for_each_call() {
    let fx = scene();
    let rows = csv_rows(&fx);
    assert_eq!(
        rows.iter()
            .map(|row| (&*row["agent"], &*row["outcome"]))
            .collect::<Vec<_>>(),
        CALLS
    );
    let cells = ["tool", "result", "verdict", "rules", "subject"].map(|name| rows[1][name].as_str());
    assert_eq!(cells, ["fs_read_full_text", "denied", "deny", "no-env", &fx.abs("env")]);
    assert_eq!([&rows[6]["changes"], &rows[6]["returncode"]], ["1", "0"]);
    assert_eq!(
        csv_rows(&written::governed())[1]["approval"],
        "approved by reviewer via cli"
    );
}
