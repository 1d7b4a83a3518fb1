//! Rules on hosts, ports and requests.

use serde_json::json;

use super::{ALL, Diff};

fn only(condition: &str) -> String {
    format!(r#"{ALL} forbid (principal, action == Action::"connect", resource) unless {{ {condition} }};"#)
}

#[test]
fn a_wider_host_pattern_is_found_with_a_host_that_shows_it() {
    let one = only(r#"context has host && context.host == "pypi.example.com""#);
    let below = only(r#"context has host && context.host like "*.example.com""#);
    let diff = Diff::of(&one, &below);
    diff.assert_moves(&["connect"], &[]);
    let connection = &diff.example("connect", "wider")["connection"];
    assert_eq!(
        connection,
        &json!({"host": "y.example.com", "port": 443, "private": false})
    );
}

#[test]
fn a_port_a_private_address_and_a_method_each_make_a_difference() {
    for (old, new, field, value) in [
        (
            "context has port && context.port < 22",
            "context has port && context.port <= 22",
            "port",
            json!(22),
        ),
        (
            "context has private && !context.private",
            "context has host",
            "private",
            json!(true),
        ),
        ("!context.publish", "true", "publish", json!(true)),
        (
            r#"context has method && context.method == "GET""#,
            r#"context has method && ["GET", "PUT"].contains(context.method)"#,
            "method",
            json!("PUT"),
        ),
    ] {
        let diff = Diff::of(&only(old), &only(new));
        diff.assert_moves(&["connect"], &[]);
        assert_eq!(diff.example("connect", "wider")["connection"][field], value);
    }
}

#[test]
fn a_rule_on_hosts_touches_no_other_action() {
    let any_action = format!("{ALL} forbid (principal, action, resource) when {{ context has host }};");
    Diff::of(&only("!(context has port)"), &any_action).assert_moves(&[], &[]);
}
