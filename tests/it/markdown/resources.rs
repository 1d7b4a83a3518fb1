//! Notes as MCP resources.

use serde_json::{Value, json};

use super::{READ, each, read, serve};
use crate::harness::http::{Remote, Way};
use crate::harness::{Fixture, Server, assert_mentions, code, log, utf8};

#[test]
fn a_note_is_a_resource_under_its_encoded_and_its_raw_uri() {
    let note = "---\na: 1\n---\n";
    let fx = Fixture::with_files(&[("d/é #1.md", note), ("x%20y.md", "percent")]);
    let mut server = serve(&fx, &[]);
    let listed = server.result("resources/list", json!({}));
    let uri = "file:///d/%C3%A9%20%231.md";
    let first =
        json!({"uri": uri, "name": "é #1.md", "description": r#"{"a":1}"#, "mimeType": "text/markdown", "size": 13});
    assert_eq!((&listed["resources"][0], listed.get("nextCursor")), (&first, None));
    for (uri, text) in [
        (uri, note),
        ("file://d/%C3%A9%20%231.md", note),
        ("file:///d/é #1.md", note),
        (&format!("file://{}", fx.abs("d/é%20%231.md")), note),
        ("file://d/é #1.md", note),
        ("file://x%2520y.md", "percent"),
        ("file://x%20y.md/", "percent"),
    ] {
        let contents = json!([{"uri": uri, "mimeType": "text/markdown", "text": text}]);
        assert_eq!(
            server.result("resources/read", json!({"uri": uri}))["contents"],
            contents
        );
    }
    assert_eq!(
        server.result("resources/templates/list", json!({}))["resourceTemplates"],
        json!([])
    );
    assert_eq!(
        server.request("resources/read", json!({"uri": "d/a.md"}))["error"]["code"],
        -32002
    );
    for (method, params) in [
        ("resources/read", json!({"uri": 1})),
        ("resources/list", json!({"cursor": "x"})),
    ] {
        assert_eq!(server.request(method, params)["error"]["code"], -32602);
    }
}

#[test]
fn only_the_markdown_set_brings_resources() {
    let fx = Fixture::new();
    assert!(
        Server::spawn(fx.rootless(&["--path", "root"])).initialize("2025-11-25")["capabilities"]["resources"]
            .is_object()
    );
    let mut server = Server::spawn(fx.command(&[]));
    assert_eq!(server.initialize("2025-11-25")["capabilities"].get("resources"), None);
    for method in ["resources/list", "resources/templates/list", "resources/read"] {
        assert_eq!(
            server.request(method, json!({"uri": "file://a.md"}))["error"]["code"],
            -32601
        );
    }
}

#[test]
fn pages_hold_each_note_once() {
    let fx = Fixture::new();
    let names: Vec<_> = (0..1100)
        .map(|number| format!("{:02}/{number:04}.md", number / 70))
        .collect();
    for name in &names {
        fx.write(name, "");
    }
    for flags in [&[][..], &["--max-reply-bytes", "70000"]] {
        let (mut server, mut cursor, mut seen) = (serve(&fx, flags), Value::Null, Vec::new());
        while seen.is_empty() || !cursor.is_null() {
            let page = server.result("resources/list", json!({"cursor": cursor}));
            let uris = each(&page["resources"], "uri");
            assert!((1..=1000).contains(&uris.len()) && seen.len() < names.len());
            seen.extend(uris.iter().map(|uri| uri.replace("file:///", "")));
            cursor = page["nextCursor"].clone();
        }
        assert_eq!(seen, names);
    }
}

#[test]
fn forbidding_a_tool_closes_its_resources_and_the_log_tells_them_apart() {
    let fx = Fixture::with_files(&[("a.md", "text")]);
    let rule = format!(r#"@id("no-reading") forbid (principal, action, resource == Tool::"{READ}");"#);
    let mut server = serve(&fx, &["--policy", "builtin:default", "--policy", &fx.policy(&rule)]);
    assert_eq!(read(&mut server, "a.md")["code"], code::DENIED);
    let refusal = server.request("resources/read", json!({"uri": "file://a.md"}));
    assert_mentions(&refusal["error"].to_string(), &["no-reading", code::DENIED]);
    server.result("resources/list", json!({}));
    server.close();

    let records: Vec<_> = log::of_kind(&fx, "call")
        .iter()
        .map(|call| json!([call["tool"], call["method"], call["outcome"]]))
        .collect();
    let expected = [
        json!([READ, null, code::DENIED]),
        json!([READ, "resources/read", code::DENIED]),
        json!([super::LIST, "resources/list", "ok"]),
    ];
    assert_eq!(records, expected);
    fx.assert_log_verifies(&[]);
}

#[test]
fn resources_are_served_over_http_in_each_revision() {
    for way in Way::ALL {
        let fx = Fixture::with_files(&[("a.md", "text")]);
        let token = fx.token("reader");
        let remote = Remote::start(&fx, way, &["--path", utf8(&fx.root)]);
        let mut client = remote.with(&token).connect();
        let listed = client.result("resources/list", json!({}));
        assert_eq!(each(&listed["resources"], "uri"), ["file:///a.md"]);
        let mut read = |uri: &str| {
            let params = json!({"uri": uri});
            if way != Way::Modern {
                return client.request("resources/read", params);
            }
            client
                .post("resources/read", params)
                .header("Mcp-Name", uri)
                .send()
                .message()
                .unwrap()
        };
        let (found, missing) = (read("file://a.md"), read("file://b.md"));
        assert_eq!(found["result"]["contents"][0]["text"], "text", "{way:?}: {found}");
        assert_eq!(
            missing["error"]["code"],
            if way == Way::Modern { -32602 } else { -32002 },
            "{way:?}"
        );
        if way == Way::Modern {
            assert_eq!([&listed["cacheScope"], &found["result"]["cacheScope"]], ["private"; 2]);
        }
    }
}
