//! `resource.secret`, `reveal` and `context.for_command` in the tools for policy authors, and under older policies.

mod records;
mod version_1;
mod workbench;

use serde_json::Value;

use super::github_token;
use crate::harness::Fixture;

const ALL: &str = "@id(\"all\") permit (principal, action, resource);\n";
const CLOSE_SECRETS: &str =
    r#"@id("close") forbid (principal, action == Action::"read", resource) when { resource.secret };"#;

/// A closed file, a harmless one with a guarded name, an open one with a token, and a plain one. Returns the token too.
fn project() -> (Fixture, String) {
    let token = github_token();
    let fx = Fixture::with_files(&[
        (".env", &format!("API_TOKEN={}\n", github_token())),
        ("app/.env.development", "PORT=3000\n"),
        ("src/conf.py", &format!("TOKEN = \"{token}\"\n")),
        ("src/main.py", "print(1)\n"),
    ]);
    (fx, token)
}

/// What `fsgate WORDS` prints, which must exit with `status`.
#[track_caller]
fn printed(fx: &Fixture, words: &[&str], status: i32) -> String {
    let output = fx.run(words);
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{text}");
    text
}

fn explained(fx: &Fixture, words: &[&str]) -> Value {
    fx.run_for_json(&[&["policy", "explain", "--json"], words].concat()).1
}
