//! What an operator relies on: probes, metrics and an orderly stop.

use std::fs::{self, File};
use std::io::ErrorKind;

use super::{reasons, records, scene};
use crate::harness::call::*;
use crate::harness::code::*;
use crate::harness::http::{Remote, Way};
use crate::harness::utf8;
use crate::harness::wait::wait_until;

#[test]
fn probes_and_metrics_need_no_token_and_name_no_path_agent_or_secret() {
    for way in [Way::Session, Way::Sse] {
        let fx = scene();
        fx.write("payroll", "x");
        let (token, server) = (fx.token("alice"), Remote::start(&fx, way, &[]));
        let mut client = server.with(&token).connect();
        client.call(read("payroll")).ok();
        client.call(write(".ssh/config", "x")).refused(DENIED);
        assert_eq!(
            client.request("tools/call", serde_json::json!({"name": "payroll"}))["error"]["code"],
            -32602
        );
        server.anyone.knock().send().expect(401);

        for series in [
            r#"calls_total{tool="fs_read_full_text",outcome="ok"}"#,
            r#"denials_total{code="POLICY_DENIED"}"#,
            r#"call_duration_seconds_bucket{tool="fs_read_full_text",le="+Inf"}"#,
            r#"call_duration_seconds_count{tool="fs_write_text"}"#,
            r#"http_rejections_total{reason="missing_token"}"#,
            "audit_writable",
        ] {
            assert_eq!(server.metric(series), Some(1.0), "{series}");
        }
        assert!(server.metric("audit_disk_free_bytes") > Some(0.0));
        let pages = ["/healthz", "/readyz", "/metrics"]
            .map(|path| server.get(path).expect(200).text())
            .concat();
        for private in [utf8(&fx.base), "payroll", ".ssh", "alice", &token] {
            assert!(!pages.contains(private), "{private} is in {pages}");
        }
    }
}

#[test]
fn a_full_disk_under_the_log_is_not_ready_until_there_is_room() {
    let fx = scene();
    let audit = fx.state.join("audit");
    fx.mkdir(&audit);
    let script = r#"mount -t tmpfs -o size=1m small "$0" && exec "$@""#;
    let wrapper = ["unshare", "-Urm", "sh", "-c", script, utf8(&audit)];
    let flags = ["--transport", "http", "--port", "0", "--allow-anonymous"];
    let server = Remote::spawn(fx.wrapped(&wrapper, &flags), Way::Modern);
    let mut client = server.anyone.connect();
    server.get("/readyz").expect(200);

    let filler = format!("/proc/{}/root{}/filler", server.pid(), audit.display());
    assert_eq!(
        fs::write(&filler, vec![1; 2 << 20]).unwrap_err().kind(),
        ErrorKind::StorageFull
    );
    // The log's last page still has room for a few records.
    wait_until(|| {
        client
            .call(read("f"))
            .outcome
            .is_err_and(|failure| failure.code == NO_AUDIT)
    });
    assert!(server.get("/readyz").expect(503).text().contains("audit log"));
    server.get("/healthz").expect(200);
    assert_eq!(
        (server.metric("audit_writable"), server.metric("audit_disk_free_bytes")),
        (Some(0.0), Some(0.0))
    );

    // A server that is not ready gets no calls, so it must recover without one.
    fs::remove_file(filler).unwrap();
    wait_until(|| server.get("/readyz").status == 200);
    client.call(read("f")).ok();
}

#[test]
fn sigterm_answers_the_call_under_way_then_closes_streams_and_seals_the_log() {
    for way in Way::ALL {
        let fx = scene();
        let mut server = Remote::start(&fx, way, &["--drain-timeout", "3600"]);
        let stream = matches!(way, Way::Session | Way::Sse).then(|| server.anyone.connect().stream());
        let mut client = server.anyone.connect();
        let pending = client.begin_endless();
        server.terminate();

        // The file ends here, and so does the call.
        File::create(fx.path("endless")).unwrap();
        let answer = client.answer(pending).unwrap();
        assert_eq!(answer["result"]["isError"], false, "{answer}");
        assert_eq!(stream.and_then(|mut stream| stream.message()), None);
        server.assert_exits_cleanly();
        assert_eq!(records(&fx, "call")[0]["outcome"], "ok");
        fx.assert_log_verifies(&["--strict"]);
    }
}

#[test]
fn a_call_that_outlasts_the_drain_timeout_is_cancelled_and_on_record() {
    for way in Way::ALL {
        let fx = scene();
        let mut server = Remote::start(&fx, way, &["--drain-timeout", "0.1"]);
        let mut client = server.anyone.connect();
        let _pending = client.begin_endless();
        server.terminate();
        server.assert_exits_cleanly();
        assert!(server.stderr().contains("--drain-timeout"));
        assert_eq!(reasons(&fx, "call"), ["cancelled"]);
        fx.assert_log_verifies(&["--strict"]);
    }
}
