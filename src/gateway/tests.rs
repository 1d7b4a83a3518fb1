use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::Gateway;
use super::catalog::Catalog;
use crate::base::caller::Caller;
use crate::base::control::CallControl;
use crate::tools::{TOOL_SETS, Tool, ToolSet};
use crate::trusted::host;

/// No shipped tool is known to panic, so this one stands in for the bug.
static FAULTY: ToolSet = ToolSet {
    name: "faulty",
    tools: &[Tool {
        definition: r#"{"name": "boom", "inputSchema": {"type": "object", "properties": {}}}"#,
        round_trip: |_| None,
        run: |access, _, _| access.write("new.txt", None)?.replace(|_| panic!("boom")),
    }],
    ..*TOOL_SETS[0]
};

#[test]
fn a_panic_is_answered_and_recorded_and_leaves_nothing_behind() {
    let root = tempfile::tempdir().unwrap();
    let state = tempfile::tempdir().unwrap();
    let mut gateway = Gateway::builder()
        .root(root.path())
        .state_dir(state.path())
        .build()
        .unwrap();
    Arc::get_mut(&mut gateway.0).unwrap().catalog = Catalog::new(
        &[TOOL_SETS[0], &FAULTY],
        &Default::default(),
        crate::base::limits::Replies::Both,
    )
    .unwrap();
    let caller = Caller::local();
    let call = |name: &str, arguments| {
        gateway
            .0
            .call(&caller, name, &arguments, &CallControl::new(Duration::MAX).into())
            .unwrap()
    };

    assert!(call("boom", json!({})).body.into_text().contains("INTERNAL_ERROR"));
    assert_eq!(host::private_folder(root.path()).unwrap().entries().unwrap().count(), 0);
    assert!(!call("fs_create_file", json!({ "file_path": "new.txt" })).is_error);
    let log = host::read_text(&host::files_in(&state.path().join("audit"), "jsonl").unwrap()[0]).unwrap();
    assert!(log.contains(r#""outcome":"INTERNAL_ERROR","reason":"panic""#));
}
