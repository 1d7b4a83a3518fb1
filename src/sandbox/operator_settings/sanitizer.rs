//! Takes the credentials out of a setting's value, and notes the files that it names.

use std::collections::BTreeSet;
use std::path::PathBuf;

use toml::{Table, Value};

use crate::sandbox::proxy::{NO_PROXY, PROXY_ADDRESS};
use crate::trusted::host;

/// How the keys end whose values name certificates or a folder of packages. Only their letters count.
const PATH_KEYS: [&str; 11] = [
    "cert",
    "certfile",
    "certdir",
    "cafile",
    "cafilepath",
    "cainfo",
    "capath",
    "cabundle",
    "cacerts",
    "truststore",
    "findlinks",
];

/// Stands for a token in a URL's path. Without the setting, a private package's name would be looked up in a public index.
const TOKEN_REMOVED: &str = "token-removed";

#[derive(Default)]
pub(crate) struct Sanitizer {
    pub named_paths: BTreeSet<PathBuf>,
    /// A setting that names the operator's proxy gets the gateway's.
    pub is_for_proxy: bool,
}

impl Sanitizer {
    pub(super) fn value(&mut self, key: &str, value: &str) -> String {
        let mut key = key.to_ascii_lowercase();
        key.retain(|character| character.is_ascii_alphabetic());
        if let Some(own) = for_own_proxy(&key).filter(|_| self.is_for_proxy && !value.is_empty()) {
            return own;
        }
        let value = if PATH_KEYS.iter().any(|end| key.ends_with(end)) {
            self.note_paths(value)
        } else {
            value.into()
        };
        let clean = |word: &str| match word.split_once("://") {
            Some((scheme, rest)) => without_credentials(scheme, rest),
            // A proxy needs no scheme.
            None if key.ends_with("proxy") => word.rsplit('@').next().unwrap_or_default().into(),
            None => word.into(),
        };
        value.split_inclusive(char::is_whitespace).map(clean).collect()
    }

    /// Keeps the keys, at any depth, for which `is_kept` holds.
    pub(crate) fn table(&mut self, table: &mut Table, is_kept: &dyn Fn(&str) -> bool) {
        // Cargo names a vendored git source by its URL.
        let has_user = |key: &str| {
            let url = key.split_once("://");
            url.is_some_and(|(scheme, rest)| without_user(rest, scheme.ends_with("ssh")) != rest)
        };
        table.retain(|key, value| is_kept(key) && !has_user(key) && self.toml_value(key, value, is_kept));
    }

    /// Returns whether the value may stay.
    fn toml_value(&mut self, key: &str, value: &mut Value, is_kept: &dyn Fn(&str) -> bool) -> bool {
        match value {
            // An alias for `cargo publish`.
            Value::String(text) if text.contains("--token") => return false,
            Value::String(text) => *text = self.value(key, text),
            Value::Array(items) => return items.iter_mut().all(|item| self.toml_value(key, item, is_kept)),
            Value::Table(table) => self.table(table, is_kept),
            _ => {}
        }
        true
    }

    /// Returns the value with `~` expanded, since a command has another home.
    fn note_paths(&mut self, value: &str) -> String {
        let value = host::expand_home(value.as_ref()).to_string_lossy().into_owned();
        let is_there = |path: &PathBuf| path.is_absolute() && host::exists(path);
        if let Some(whole) = Some(PathBuf::from(&value)).filter(is_there) {
            self.named_paths.insert(whole);
            return value;
        }
        let words = value.split_whitespace().map(|word| word.trim_start_matches("file://"));
        let listed = words
            .filter(|word| !word.contains("://"))
            .flat_map(std::env::split_paths);
        self.named_paths.extend(listed.filter(is_there));
        value
    }
}

/// `key` has only lower-case letters. Of Maven's elements, only those of a proxy are called `host` or `port`.
fn for_own_proxy(key: &str) -> Option<String> {
    Some(match key {
        "goproxy" | "gonoproxy" => return None,
        "host" => PROXY_ADDRESS.ip().to_string(),
        "port" => PROXY_ADDRESS.port().to_string(),
        _ if key.ends_with("nonproxyhosts") => "localhost".into(),
        _ if key.ends_with("noproxy") => NO_PROXY.into(),
        _ if key.ends_with("proxy") => format!("http://{PROXY_ADDRESS}"),
        _ => return None,
    })
}

/// `rest` follows the first `://`. It may hold further URLs, as `GOPROXY` does.
fn without_credentials(scheme: &str, rest: &str) -> String {
    let mut cleaned = scheme.to_owned();
    for url in rest.split("://") {
        let url = without_user(url, cleaned.ends_with("ssh"));
        let (address, query) = url.split_once('?').unwrap_or((url, ""));
        let (host, path) = address.split_at(address.find('/').unwrap_or(address.len()));
        let ends_url = |character: char| character.is_whitespace() || ",|\"'".contains(character);
        cleaned += "://";
        cleaned += host;
        cleaned += &without_tokens(path);
        cleaned += query.trim_start_matches(|character| !ends_url(character));
    }
    cleaned
}

fn without_user(url: &str, is_ssh: bool) -> &str {
    let authority = url.split('/').next().unwrap_or_default();
    let after_colon = authority.rsplit_once(':').map(|(_, end)| end);
    let has_bad_port = after_colon.is_some_and(|end| !end.ends_with(']') && end.parse::<u16>().is_err());
    let end_of_user = match authority.rfind('@') {
        // The `git` in `ssh://git@host` is no secret.
        Some(_) if is_ssh && authority.split('@').next().is_some_and(|user| !user.contains(':')) => None,
        Some(at) => Some(at),
        // A password with a slash in it. Any other `@` in a path is that of a scope or a feed.
        None if has_bad_port => url.rfind('@'),
        None => None,
    };
    end_of_user.and_then(|at| url.get(at + 1..)).unwrap_or(url)
}

/// Some registries take a token as a part of the path.
fn without_tokens(path: &str) -> String {
    let is_random = |run: &str| {
        let has = |kind: fn(&u8) -> bool| run.as_bytes().iter().any(kind);
        let is_mixed = has(u8::is_ascii_digit) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
        run.len() >= 32 || (run.len() >= 16 && is_mixed)
    };
    let clean = |segment| {
        let mut runs = str::split(segment, |character: char| !character.is_ascii_alphanumeric());
        if runs.any(is_random) { TOKEN_REMOVED } else { segment }
    };
    let parts = path.split_inclusive(|character: char| character.is_whitespace() || "/,|\"'".contains(character));
    parts
        .flat_map(|part| {
            let segment = part.trim_end_matches(|character: char| !character.is_ascii_alphanumeric());
            [clean(segment), part.get(segment.len()..).unwrap_or_default()]
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_loses_its_credentials_and_nothing_else() {
        let token = format!("aB3{}", "x".repeat(13));
        for (given, expected) in [
            ("https://me:pw@a.test/simple", "https://a.test/simple"),
            ("https://me@b.test:p@w@a.test:8443/", "https://a.test:8443/"),
            ("https://me:p/w@a.test/x", "https://a.test/x"),
            (
                "https://a.test/x?key=pw https://pw@b.test",
                "https://a.test/x https://b.test",
            ),
            (
                "https://me:p,w@a.test,https://pw@b.test|direct",
                "https://a.test,https://b.test|direct",
            ),
            (
                &format!("https://a.test/{token}/simple"),
                "https://a.test/token-removed/simple",
            ),
            ("ssh://me:pw@a.test/x", "ssh://a.test/x"),
        ] {
            assert_eq!(Sanitizer::default().value("index", given), expected);
        }
        for kept in [
            "https://a.test:1/@scope/feed@Local",
            "ssh://git@a.test/x",
            "http://[::1]/@a",
            "tool@2",
        ] {
            assert_eq!(Sanitizer::default().value("index", kept), kept);
        }
        assert_eq!(
            Sanitizer::default().value("HTTPS_PROXY", "me:pw@a.test:3128"),
            "a.test:3128"
        );
    }
}
