//! Writes signed streams from the published format alone, for logs that would take a server too long.

use std::fs::File;
use std::io::{BufWriter, Write};

use ed25519_dalek::{Signer, SigningKey};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Fixture, sha256};

/// 2026-03-14T00:00:00Z. Times are given in seconds after it.
const EPOCH: i64 = 1_773_446_400;

pub struct Written {
    file: BufWriter<File>,
    key: SigningKey,
    seq: u64,
    prev: String,
    second: i64,
}

impl Written {
    pub fn start(fx: &Fixture, number: u32, second: i64) -> Self {
        let (key, name) = (
            SigningKey::from_bytes(&[7; 32]),
            format!("20260314T000000Z-{number:08x}"),
        );
        let public = hex::encode(key.verifying_key());
        fx.write(
            fx.state.join("audit.pub"),
            format!("fsgate-ed25519-public-v1 {public}\n"),
        );
        let file = File::create(fx.write(fx.state.join(format!("audit/{name}-000001.jsonl")), "")).unwrap();
        let mut written = Self {
            file: BufWriter::new(file),
            key,
            seq: 0,
            prev: "0".repeat(64),
            second,
        };
        let start = json!({"stream": name, "public_key": public, "host": "host", "os_user": "user", "roots": ["/srv"]});
        written.add(second, "start", &start);
        written
    }

    pub fn add(&mut self, second: i64, kind: &str, body: &Value) {
        self.add_text(second, kind, &body.to_string());
    }

    pub fn add_text(&mut self, second: i64, kind: &str, body: &str) {
        self.second = second;
        let line = self.frame(kind) + &body[1..];
        self.write(&line);
    }

    pub fn seal(self) {
        self.end(true);
    }

    /// Ends as a server that was killed right after it signed.
    pub fn abandon(self) {
        self.end(false);
    }

    fn end(mut self, is_sealed: bool) {
        let signed = self.frame("checkpoint") + &format!(r#""sealed":{is_sealed}"#);
        let signature = hex::encode(self.key.sign(signed.as_bytes()).to_bytes());
        self.write(&format!(r#"{signed},"signature":"{signature}"}}"#));
    }

    fn frame(&self, kind: &str) -> String {
        let (seq, time, prev) = (
            self.seq + 1,
            Timestamp::from_second(EPOCH + self.second).unwrap(),
            &self.prev,
        );
        format!(r#"{{"v":1,"seq":{seq},"time":"{time:.6}","kind":"{kind}","prev":"{prev}","#)
    }

    fn write(&mut self, line: &str) {
        writeln!(self.file, "{line}").unwrap();
        (self.seq, self.prev) = (self.seq + 1, sha256(line));
    }
}

pub fn decision(action: &str, path: &str, verdict: &str, rule: &str) -> Value {
    let resource = json!({"type": "Entry", "root": "/srv", "path": path, "kind": "file"});
    json!({"action": action, "resource": resource, "verdict": verdict, "rules": [rule]})
}

/// An allowed read of `path`, with the fields of `more` on top.
pub fn call(id: &str, path: &str, more: Value) -> Value {
    let mut call = json!({
        "id": id, "agent": "builder", "groups": [], "transport": "stdio", "peer": null, "tool": "fs_read_full_text",
        "arguments": {"file_path": path}, "decisions": [decision("read", path, "allow", "work")], "changes": [],
        "outcome": "ok",
    });
    call.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    call
}

/// Approvals, reloads and a trial, with the ids `asked`, `granted`, `declined` and `tried`.
pub fn governed() -> Fixture {
    let fx = Fixture::new();
    let mut stream = Written::start(&fx, 1, 0);
    let asking = |id, outcome, approval: Value| {
        let decisions = [decision("delete", "/old.txt", "approval", "ask-first")];
        call(
            id,
            "/old.txt",
            json!({"tool": "fs_delete_file", "decisions": decisions, "outcome": outcome, "approval": approval}),
        )
    };
    let answer = |status, via| json!({"id": "a1", "status": status, "by": "reviewer", "via": via, "time": "2026-03-14T00:00:02Z"});
    stream.add(
        1,
        "call",
        &asking("asked", "APPROVAL_REQUIRED", json!({"id": "a1", "status": "pending"})),
    );
    stream.add(2, "call", &asking("granted", "ok", answer("approved", "cli")));
    stream.add(
        3,
        "call",
        &asking("declined", "POLICY_DENIED", answer("denied", "elicitation")),
    );
    let sources = json!([{"name": "draft.cedar", "text": ""}]);
    stream.add(
        4,
        "reload",
        &json!({"outcome": "applied", "trial": true, "policy": sha256(""), "policy_sources": sources}),
    );
    stream.add(5, "reload", &json!({"outcome": "refused", "trial": false, "error": "the policy is invalid.\n  x draft.cedar:3: unexpected token\n   ,-["}));
    let mut difference = decision("read", "/notes.md", "deny", "no-notes");
    difference["enforced"] = "allow".into();
    let trial = json!({"policy": sha256(""), "count": 1, "differences": [difference]});
    stream.add(6, "call", &call("tried", "/notes.md", json!({"trial": trial})));
    stream.seal();
    fx
}
