//! Holds the record model to the stored format.

use super::event::Event;
use super::header::Header;
use super::record::{Decision, Record};

const SCHEMA: &str = include_str!("../../audit/record.schema.json");
const SAMPLE_LOG: &str = include_str!("../../audit/sample/20261225T194707Z-7569701a-000001.jsonl");
const ROTATED_AND_PRUNED_LOG: &str = concat!(
    include_str!("../../tests/samples/rotated-v1/20270101T044601Z-83d5e345-000001.jsonl"),
    include_str!("../../tests/samples/rotated-v1/20270101T044603Z-6c0bff79-000001.jsonl"),
    include_str!("../../tests/samples/rotated-v1/20270101T044605Z-d97426af-000001.jsonl"),
);
/// One line for each kind, operator's action and optional field that the sample log lacks.
const OTHER_RECORDS: &str = include_str!("records.jsonl");

#[test]
fn every_record_fits_the_schema_and_is_written_back_byte_for_byte() {
    let schema = jsonschema::draft202012::new(&serde_json::from_str(SCHEMA).unwrap()).unwrap();
    for line in [SAMPLE_LOG, ROTATED_AND_PRUNED_LOG, OTHER_RECORDS]
        .into_iter()
        .flat_map(str::lines)
    {
        let header = Header::parse(line.as_bytes()).unwrap();
        let record = Record::<Decision>::parse(header.kind, line).unwrap().unwrap();
        assert_eq!(record.kind(), header.kind);
        let written = serde_json::to_string(&header).unwrap() + &serde_json::to_string(&record).unwrap();
        assert_eq!(written.replacen("}{", ",", 1), line);
        assert!(schema.is_valid(&serde_json::from_str(line).unwrap()), "{line}");
    }
}

#[test]
fn a_review_shows_the_kinds_fields_actions_and_resources_of_a_later_release() {
    let decisions = r#""decisions":[{"action":"new","resource":{"type":"New","root":"/r","path":"/f"},"verdict":"deny","rules":[]}]"#;
    for (kind, fields, subject) in [
        ("call", decisions, "/r/f"),
        ("new", decisions, "/r/f"),
        ("operator", r#""by":"root","action":"new""#, "root new"),
    ] {
        let line = format!(
            r#"{{"v":1,"seq":2,"time":"2026-03-14T00:00:00Z","kind":"{kind}","prev":"","agent":"a","new":[1],{fields}}}"#
        );
        let event = Event::parse(line.as_bytes()).unwrap();
        assert_eq!((event.agent(), event.subject()), (Some("a"), subject.into()));
    }
}
