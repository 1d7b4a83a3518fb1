//! Questions about one connection. They are decided with no socket and no resolver.

use serde_json::json;

use super::policy;
use crate::harness::{Fixture, assert_mentions};

const NO_PUSH: &str = r#"@id("no-push") forbid (principal, action == Action::"connect", resource)
    when { context has url_path && context.url_path like "*/git-receive-pack" };"#;

fn explain(flags: &str) -> Vec<&str> {
    ["explain", "connect", "git push"]
        .into_iter()
        .chain(flags.split(' '))
        .collect()
}

#[test]
fn no_policy_lets_a_command_reach_a_link_local_address() {
    let fx = Fixture::new();
    for host in [
        "169.254.169.254",
        "[fe80::1]:80",
        "[::ffff:169.254.0.1]",
        "[fd00:ec2::254]",
    ] {
        let flags = format!("--policy builtin:allow-all --json --host {host}");
        let found = policy(&fx, &explain(&flags), 1).json();
        assert_eq!(
            json!([found["verdict"], found["refusal"]["reason"]]),
            json!(["deny", "link_local"])
        );
    }
}

#[test]
fn explain_decides_the_host_and_then_the_request() {
    let fx = Fixture::new();
    fx.policy(NO_PUSH);
    let base =
        "--policy builtin:default --policy policy.cedar --host Git.Example.com --with-credential git:git.example.com";
    assert_mentions(
        &policy(&fx, &explain(base), 1).out,
        &["approval: connect", "To git.example.com:443\n", "network-credentials"],
    );
    let push = format!("{base} --method post --url-path /a.git/git-receive-pack");
    assert_mentions(
        &policy(&fx, &explain(&push), 1).out,
        &["deny: connect", "POST /a.git/git-receive-pack", "no-push"],
    );
    for flags in [
        "--method GET --host a.test",
        "--private",
        "--host https://a.test",
        "--host a.test --publish 80",
    ] {
        policy(&fx, &explain(flags), 2);
    }
    policy(&fx, &["explain", "read", "a", "--host", "a.test"], 2);
}
