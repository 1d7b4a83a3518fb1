//! Frontmatter as people write it, and as they break it.

use serde_json::{Value, json};

use super::{list, read, serve};
use crate::harness::{Fixture, assert_mentions};

/// Each note's entry in one list, which reading the note must agree with.
fn listed(notes: impl IntoIterator<Item = impl AsRef<[u8]>>, flags: &[&str]) -> Vec<Value> {
    let fx = Fixture::new();
    for (number, note) in notes.into_iter().enumerate() {
        fx.write(format!("{number:03}.md"), note);
    }
    let mut server = serve(&fx, flags);
    let entries = list(&mut server)["files"].as_array().unwrap().clone();
    for entry in &entries {
        let mut whole = read(&mut server, entry["path"].as_str().unwrap());
        if whole.as_object_mut().unwrap().remove("content").is_some() {
            assert_eq!(whole, *entry);
        }
    }
    entries
}

#[test]
fn the_way_that_a_note_is_saved_makes_no_difference() {
    let mut notes = Vec::new();
    for (open, block, close) in [
        ("---", "a: |\n  é\n  ---", "---"),
        ("---", "a: \"é\\n---\\n\"", "..."),
        ("+++", "a = '''\né\n---\n'''", "+++"),
    ] {
        let plain = format!("{open}\n{block}\n{close}\nbody\n{open}\n");
        let marked = format!("\u{feff}{plain}");
        notes.push(marked.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
        notes.push(marked.encode_utf16().flat_map(u16::to_be_bytes).collect());
        let spaced = format!("\n \t\n{open} \t\n{block}\n{close}  \n");
        let endings = [plain.replace('\n', "\r\n"), plain.replace('\n', "\r")];
        let others = [plain, marked, spaced, format!("{open}\n{block}\n{close}")];
        notes.extend(endings.into_iter().chain(others).map(String::into_bytes));
    }
    let entries = listed(&notes, &[]);
    assert_eq!(entries.len(), notes.len());
    for entry in entries {
        assert_eq!(entry["frontmatter"], json!({"a": "é\n---\n"}), "{entry}");
    }
}

#[test]
fn no_block_or_an_empty_one_is_null_without_an_error() {
    for entry in listed(
        [
            "",
            "\n\n",
            "text\n---\na: 1\n---\n",
            "----\n",
            "---\n---",
            "---\n# a\n---\n",
            "+++\n+++\n",
        ],
        &[],
    ) {
        assert_eq!(
            (&entry["frontmatter"], entry.get("frontmatter_error")),
            (&Value::Null, None),
            "{entry}"
        );
    }
}

#[test]
fn what_json_cannot_hold_exactly_stays_as_written() {
    let yaml = "---\nday: 2024-01-02\nat: 2024-01-02 03:04:05.60 +01:00\nid: 12345678901234567890123\nzip: 00742\n\
        odd: [.inf, 1e999, 0.12345678901234567890123, no, '1', !!str 2, 1.2.3]\nplain: [-3, 0x1F, 1.50, 1e3, True, ~]\n\
        1.0: x\ntrue:\nbase: &b {p: 1, q: 1}\nown: {q: 2, <<: [*b, {p: 3, r: 3}]}\n---\n";
    let toml = "+++\nz = 2024-01-02 03:04:05.60z\nid = 9007199254740993\nn = [1_000, 0xff, 1.5, nan]\n[t]\nd = 2024-01-02\n+++";
    let entries = listed([yaml, toml], &[]);
    let expected = json!({
        "day": "2024-01-02", "at": "2024-01-02 03:04:05.60 +01:00", "id": "12345678901234567890123", "zip": "00742",
        "odd": [".inf", "1e999", "0.12345678901234567890123", "no", "1", "2", "1.2.3"],
        "plain": [-3, 31, 1.5, 1000.0, true, null],
        "1.0": "x", "true": null, "base": {"p": 1, "q": 1}, "own": {"p": 1, "q": 2, "r": 3},
    });
    assert_eq!(entries[0]["frontmatter"], expected);
    let expected =
        r#"{"z":"2024-01-02 03:04:05.60z","id":"9007199254740993","n":[1000,255,1.5,"nan"],"t":{"d":"2024-01-02"}}"#;
    assert_eq!(entries[1]["frontmatter"].to_string(), expected);
}

#[test]
fn broken_frontmatter_names_its_line_and_spoils_no_other_note() {
    let level = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(9));
    let bomb = format!("---\nk0: &k0 lol\n{}---\n", (1..30).map(level).collect::<String>());
    let nested = |inner: &str| format!("{}{inner}{}", "[".repeat(40), "]".repeat(40));
    let cases: [(Vec<u8>, &str, &str); 14] = [
        ("\n\n---\na: 1\nb: c: d\n---\n".into(), "line 5:", "invalid YAML"),
        ("---\na: 1\na: 2\n---\n".into(), "line 3:", "'a' is given twice"),
        ("---\n[a, b]: c\n---\n".into(), "line 2:", "quotes"),
        ("---\n- a\n- b\n---\n".into(), "line 2:", "key: value"),
        ("---\na: &a [*a]\n---\n".into(), "line 2:", "alias"),
        ("---\na: 1\n\0b: 2\n---\n".into(), "line 3:", "NUL"),
        (bomb.into(), "line ", "aliases expand"),
        (
            format!("---\na:\n {}x\n---\n", "- ".repeat(9000)).into(),
            "line 3:",
            "64 deep",
        ),
        (
            format!("---\na: &a {}\nb: {}\n---\n", nested(""), nested("*a")).into(),
            "line 3:",
            "64 deep",
        ),
        (b"---\na: 1\nb: caf\xe9\n---\n".into(), "line 3:", "UTF-8"),
        ("\n---\na: 1\n".into(), "line 2:", "never closed"),
        (
            format!("---\na: {}\n---\n", "x".repeat(30_000)).into(),
            "line 1:",
            "--max-frontmatter-bytes",
        ),
        ("+++\na = 1\nb = \n+++\n".into(), "line 3:", "invalid TOML"),
        (
            format!("+++\na = {}\n+++\n", "[".repeat(9000)).into(),
            "line 2:",
            "TOML",
        ),
    ];
    let notes = cases
        .iter()
        .map(|case| &case.0[..])
        .chain([&b"---\nfine: 1\n---\n"[..]]);
    let entries = listed(notes, &["--max-frontmatter-bytes", "20000"]);
    for ((_, line, cause), entry) in cases.iter().zip(&entries) {
        assert_eq!(entry["frontmatter"], Value::Null, "{entry}");
        assert_mentions(entry["frontmatter_error"].as_str().unwrap(), &[line, cause]);
    }
    assert_eq!(entries[cases.len()]["frontmatter"], json!({"fine": 1}));
}

#[test]
fn a_list_reads_only_the_start_of_a_note() {
    let fx = Fixture::new();
    fx.endless_file("endless.md");
    assert_eq!(list(&mut serve(&fx, &[]))["files"][0]["size"], 1_u64 << 40);
}

#[test]
fn a_placeholder_is_the_text_as_written() {
    let values = [
        "{{date}}",
        "{{date:YYYY-MM-DD HH:mm}}",
        "{{date}}T{{time}}",
        "{{ replace .Name \"-\" \" \" | title }}",
        "Notes of {{date: MMM Do, YYYY}} # {{x}}",
        "{% raw %}",
        "<% tp.date.now(\"YYYY: MM\", [1]) %>",
    ];
    let entries = listed(
        values.map(|value| format!("---\r\ncreated: {value}\r\nn: 1\r\n---\r\n")),
        &[],
    );
    for (value, entry) in values.iter().zip(&entries) {
        let written = value.split(" # ").next().unwrap();
        assert_eq!(entry["frontmatter"], json!({"created": written, "n": 1}), "{entry}");
    }
    let note = "---\na: [{{x}}, \"{{y}}\\n\"]\nb:\n- {{z}}\n{{k}}: {c: {d: 1}}\ndelimiters: [\"{{\", \"}}\"]\n---\n";
    assert_eq!(
        listed([note], &[])[0]["frontmatter"],
        json!({"a": ["{{x}}", "{{y}}\n"], "b": ["{{z}}"], "{{k}}": {"c": {"d": 1}}, "delimiters": ["{{", "}}"]})
    );
}

#[test]
fn brackets_and_quotes_may_close_in_the_first_column() {
    let note = "---\ntags: [\n  a,\nb\n]\nmore:\n  map: {\n  k: 1\n}\ntitle: \"one\ntwo\"\n---\n";
    assert_eq!(
        listed([note], &[])[0]["frontmatter"],
        json!({"tags": ["a", "b"], "more": {"map": {"k": 1}}, "title": "one two"})
    );
}
