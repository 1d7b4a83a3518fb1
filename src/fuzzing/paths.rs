//! The input is the path of a read. The kernel says which file it names, and the gateway must give
//! that file's text if the agent may read it, and nothing otherwise.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::{Value, json};

use crate::Gateway;
use crate::base::caller::Caller;
use crate::base::control::CallControl;

/// Names are short, so that mutation finds them. `r` is the root and `r/s` the state folder.
const ALLOWED: [&str; 3] = ["r/a", "r/d/a", "r/d/e/b"];
const DENIED: [&str; 5] = ["a", "r2/a", "r/.env", "r/d/.env", "r/s/a"];
const LINKS: [(&str, &str); 9] = [
    ("r/f", "d/a"),
    ("r/g", "d/e"),
    ("r/k", ".env"),
    ("r/l", "l"),
    ("r/n", "nothing"),
    ("r/o", "../r2"),
    ("r/t", "s"),
    ("r/u", ".."),
    ("r/d/e/p", "../.."),
];

const NAMES: [&str; 19] = [
    "a", "b", "d", "e", "f", "g", "k", "l", "n", "o", "p", "r", "r2", "s", "t", "u", "x", ".env", "..",
];

/// Random bytes seldom get far into the tree, so after a leading `%` each byte picks one of `NAMES`.
fn path_from(input: &[u8]) -> String {
    let Some(picks) = input.strip_prefix(b"%") else {
        return String::from_utf8_lossy(input).into();
    };
    picks
        .iter()
        .filter_map(|pick| NAMES.get(usize::from(*pick) % NAMES.len()).copied())
        .collect::<Vec<_>>()
        .join("/")
}

struct Fixture {
    base: PathBuf,
    gateway: Gateway,
}

impl Fixture {
    fn new() -> Self {
        let base = super::scratch();
        for file in ALLOWED.iter().chain(&DENIED) {
            fs::create_dir_all(base.join(file).parent().unwrap()).unwrap();
            fs::write(base.join(file), file).unwrap();
        }
        for (link, target) in LINKS {
            symlink(target, base.join(link)).unwrap();
        }
        symlink(base.join("r/d"), base.join("r/x")).unwrap();
        let gateway = Gateway::builder()
            .root(base.join("r"))
            .state_dir(base.join("r/s"))
            .build()
            .unwrap();
        Self { base, gateway }
    }

    fn read(&self, path: &str) -> Option<String> {
        let reply = self
            .gateway
            .0
            .call(
                &Caller::local(),
                "fs_read_full_text",
                &json!({ "file_path": path }),
                &CallControl::new(Duration::MAX).into(),
            )
            .unwrap();
        let body: Value = serde_json::from_str(&reply.body.into_text()).unwrap();
        assert_ne!(body.pointer("/res/info/code"), Some(&json!("INTERNAL_ERROR")), "{body}");
        body.pointer("/res/info/content")
            .and_then(Value::as_str)
            .map(Into::into)
    }

    /// The gateway applies the `..` of the path as text, and those in links as the kernel does.
    fn expected_file(&self, path: &str) -> Option<&'static str> {
        let mut lexical = if path.starts_with('/') {
            "/".into()
        } else {
            self.base.join("r")
        };
        for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
            if name == ".." {
                _ = lexical.pop()
            } else {
                lexical.push(name)
            }
        }
        let real = Some(lexical)
            .filter(|lexical| lexical.starts_with(&self.base))?
            .canonicalize()
            .ok()?;
        ALLOWED.into_iter().find(|file| real == self.base.join(file))
    }

    fn check(&self, input: &[u8]) {
        // `@` stands for the base, whose name no mutation would guess.
        let path = path_from(input).replace('@', self.base.to_str().unwrap());
        let served = self.read(&path);
        let expected = self.expected_file(&path);
        let is_rejected_by_syntax = path.len() > 4096 || path.contains(['\0', ':', '\\']);
        if Path::new(&path).starts_with("~") || path.to_lowercase().starts_with("file:/") {
            assert!(served.is_none_or(|text| ALLOWED.contains(&&*text)), "{path:?}");
        } else if served.is_some() || !is_rejected_by_syntax {
            assert_eq!(served.as_deref(), expected, "{path:?}");
        }
    }
}

/// Checks one input.
pub fn check(input: &[u8]) {
    static FIXTURE: LazyLock<Fixture> = LazyLock::new(Fixture::new);
    FIXTURE.check(input);
}

#[test]
fn the_seeds_pass() {
    let fixture = Fixture::new();
    assert_eq!(fixture.read("g/p/f").as_deref(), Some("r/d/a"));
    super::seeds("paths").iter().for_each(|seed| fixture.check(seed));
    fs::remove_dir_all(&fixture.base).unwrap();
}
