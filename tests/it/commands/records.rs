//! What the audit log holds of a command.

use serde_json::json;

use super::serve;
use crate::harness::code::*;
use crate::harness::exec::command;
use crate::harness::{Fixture, log, sha256};

#[test]
fn each_change_is_on_record_with_its_digests_before_it_lands() {
    let fx = Fixture::with_files(&[("a", "old a"), ("b", "old b")]);
    serve(&fx)
        .run("printf new > a; rm b; mkdir c; printf made > c/f; ln -s a d; exit 2")
        .code();
    let change = |action, path, kind, before: Option<&str>, after: Option<&str>| {
        let (before, after) = (before.map(sha256), after.map(sha256));
        json!({"action": action, "path": fx.abs(path), "kind": kind, "before": before, "after": after})
    };
    let expected = json!([
        change("write", "a", "file", Some("old a"), Some("new")),
        change("delete", "b", "file", Some("old b"), None),
        change("create", "c", "directory", None, None),
        change("create", "c/f", "file", None, Some("made")),
        change("create", "d", "symlink", None, None),
    ]);
    let [start, intent] = log::of_kind(&fx, "intent").try_into().unwrap();
    let [call] = log::of_kind(&fx, "call").try_into().unwrap();
    assert_eq!(
        [&start["changes"], &intent["changes"], &call["changes"]],
        [&json!([]), &expected, &expected]
    );
    assert_eq!([&start["id"], &intent["id"]], [&call["id"]; 2]);
    assert_eq!([&call["outcome"], &call["returncode"]], [&json!("ok"), &json!(2)]);
}

#[test]
fn every_ending_fits_the_schema_and_names_the_tier_but_holds_no_output() {
    let fx = Fixture::with_files(&[("f", "private-words")]);
    let mut server = serve(&fx);
    server.run("cat f; cat f >&2; cp f g").ok();
    let refusal = server.run("cat f; cp f h; mkdir .ssh").refused(DENIED);
    server
        .execute(&command("cat f; sleep 100").with("timeout", 0.2))
        .refused(LIMIT);
    server
        .execute(&command("cat f").with("network", true))
        .refused(APPROVAL);
    server.run(" ").refused(INVALID);
    server.close();

    log::assert_fits_schema(&fx);
    let calls = log::of_kind(&fx, "call");
    let endings: Vec<_> = calls
        .iter()
        .map(|call| json!([call["outcome"], call["sandbox"]]))
        .collect();
    assert_eq!(
        endings,
        ["ok", DENIED, LIMIT, APPROVAL, INVALID].map(|outcome| json!([outcome, "overlay"]))
    );
    assert_eq!(
        (&calls[1]["id"], &calls[1]["changes"]),
        (&json!(refusal.call_id), &json!([]))
    );
    let decision = calls[1]["decisions"].as_array().unwrap().last().unwrap();
    let shown = json!([decision["action"], decision["resource"]["path"], decision["rules"]]);
    assert_eq!(shown, json!(["create", "/.ssh/", ["secret-credentials"]]));
    assert!(!log::text(&fx).contains("private-words"));
    fx.assert_log_verifies(&["--strict"]);
}
