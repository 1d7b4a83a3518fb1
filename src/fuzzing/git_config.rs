//! The input is a git config. Whatever the gateway accepts, git must read as the same settings.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::workspace::git::Config;

/// Checks one input.
pub fn check(input: &[u8]) {
    if let Some(ours) = listed(input) {
        assert_eq!(Some(ours), listed_by_git(input), "{}", input.escape_ascii());
    }
}

/// What `git config --list --null` prints, or `None` if git rejects the text.
fn listed_by_git(text: &[u8]) -> Option<String> {
    let mut git = Command::new("git")
        .args(["config", "--file", "-", "--no-includes", "--list", "--null"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    git.stdin.take().unwrap().write_all(text).unwrap();
    let output = git.wait_with_output().unwrap();
    output
        .status
        .success()
        .then(|| output.stdout.escape_ascii().to_string())
}

fn listed(text: &[u8]) -> Option<String> {
    let mut list = Vec::new();
    for setting in Config::parse(text)?.settings {
        list.extend(setting.key.section.bytes());
        list.extend(
            setting
                .key
                .subsection
                .iter()
                .flat_map(|name| [b".", &name[..]].concat()),
        );
        list.extend(format!(".{}", setting.key.name).bytes());
        list.extend(setting.value.iter().flat_map(|value| [b"\n", &value[..]].concat()));
        list.push(0);
    }
    Some(list.escape_ascii().to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn line() -> impl Strategy<Value = String> {
        prop_oneof![
            2 => r#"\[(core|Remote|a\.B)( +"(a|B|\.|\\"|\\x|\]|#){0,3}")?\] ?"#,
            6 => r#"[ \t]?(url|Na-me2) ?=( |a|é|=|\[x\]|#|;|"a #"|""|\\\\|\\"|\\n|\\\n){0,6}\r?\n"#,
            1 => r#"(flag ?|[#;]a\\?|)\r?\n"#,
            1 => r#"[\[\]"\\ a=\n]{1,3}\n\n"#,
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 600,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_reads_what_git_reads(lines in prop::collection::vec(line(), 0..6)) {
            let text = format!("[first]\n{}\n", lines.concat());
            prop_assert_eq!(listed(text.as_bytes()), listed_by_git(text.as_bytes()), "{:?}", text);
        }
    }

    #[test]
    fn the_seeds_pass() {
        crate::fuzzing::seeds("git_config").iter().for_each(|seed| check(seed));
    }
}
