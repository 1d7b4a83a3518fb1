//! Parses a git config file. It takes what git takes, except a NUL or a lone carriage return, on which programs that read
//! such files disagree. Includes are not followed.

use std::path::PathBuf;

use crate::base::json::without_bom;
use crate::platform;

/// The settings of one file, in their order.
pub(crate) struct Config {
    pub settings: Vec<Setting>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Setting {
    pub key: Key,
    /// `None` for a name without `=`.
    pub value: Option<Vec<u8>>,
}

/// `section.subsection.name`. Only the subsection keeps its letter case, and the rest is in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub name: String,
}

/// A longer one is rejected, since each of its settings holds a copy.
const MAX_HEADING_BYTES: usize = 512;

impl Config {
    /// `None` unless all of `text` is understood.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        let text = with_plain_line_ends(without_bom(text))?;
        let mut rest = Cursor(&text);
        let mut heading = None;
        let mut settings = Vec::new();
        loop {
            rest.take_while(|byte| is_blank(byte) || byte == b'\n');
            match rest.0.first() {
                None => return Some(Self { settings }),
                Some(b'#' | b';') => rest.skip_comment(),
                Some(b'[') => heading = Some(rest.heading()?),
                Some(first) if first.is_ascii_alphabetic() => settings.push(rest.setting(heading.as_ref()?)?),
                Some(_) => return None,
            }
        }
    }

    /// The last value of a key, which is the one that counts for most. A name without `=` has the value `true`.
    pub(crate) fn value(&self, section: &str, subsection: Option<&[u8]>, name: &str) -> Option<&[u8]> {
        let setting = self.settings.iter().rfind(|Setting { key, .. }| {
            key.section.eq_ignore_ascii_case(section)
                && key.subsection.as_deref() == subsection
                && key.name.eq_ignore_ascii_case(name)
        })?;
        Some(setting.value.as_deref().unwrap_or(b"true"))
    }

    /// The value of `core.NAME`, as a path.
    pub(crate) fn core_path(&self, name: &str) -> Option<PathBuf> {
        self.value("core", None, name).map(platform::path_from_bytes)
    }

    /// Whether `core.NAME` is true.
    pub(crate) fn is_core_on(&self, name: &str) -> bool {
        let value = self.value("core", None, name).unwrap_or_default();
        ["true", "yes", "on", "1"]
            .iter()
            .any(|on| value.eq_ignore_ascii_case(on.as_bytes()))
    }
}

/// Ends every line, the last one too, with a bare line feed.
fn with_plain_line_ends(text: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::with_capacity(text.len() + 1);
    for line in text.split_inclusive(|byte| *byte == b'\n') {
        let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
        plain.extend(line);
        plain.push(b'\n');
    }
    memchr::memchr2(b'\r', 0, &plain).is_none().then_some(plain)
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

fn lower_case(name: &[u8]) -> String {
    String::from_utf8_lossy(name).to_ascii_lowercase()
}

/// The text that is still to be parsed.
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self) -> Option<u8> {
        let (first, rest) = self.0.split_first()?;
        self.0 = rest;
        Some(*first)
    }

    fn take_only(&mut self, wanted: u8) -> Option<()> {
        (self.take()? == wanted).then_some(())
    }

    fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().take_while(|byte| is_wanted(**byte)).count();
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    fn skip_comment(&mut self) {
        self.take_while(|byte| byte != b'\n');
    }

    /// Reads `[section]`, `[section "subsection"]` or the older `[section.subsection]`, as a key without a name.
    fn heading(&mut self) -> Option<Key> {
        self.take_only(b'[')?;
        let mut heading = self
            .take_while(|byte| is_in_name(byte) || byte == b'.')
            .to_ascii_lowercase();
        if !self.take_while(is_blank).is_empty() {
            heading.push(b'.');
            heading.extend(self.subsection()?);
        }
        self.take_only(b']')?;
        let mut parts = heading.splitn(2, |byte| *byte == b'.');
        let section = parts.next().filter(|section| !section.is_empty())?;
        (heading.len() <= MAX_HEADING_BYTES).then(|| Key {
            section: lower_case(section),
            subsection: parts.next().map(Into::into),
            name: String::new(),
        })
    }

    fn subsection(&mut self) -> Option<Vec<u8>> {
        self.take_only(b'"')?;
        let mut subsection = Vec::new();
        loop {
            let byte = match self.take()? {
                b'"' => return Some(subsection),
                b'\\' => self.take()?,
                byte => byte,
            };
            if byte == b'\n' {
                return None;
            }
            subsection.push(byte);
        }
    }

    fn setting(&mut self, heading: &Key) -> Option<Setting> {
        let key = Key {
            name: lower_case(self.take_while(is_in_name)),
            ..heading.clone()
        };
        self.take_while(is_blank);
        let value = match self.take()? {
            b'\n' => None,
            b'=' => Some(self.value()?),
            _ => return None,
        };
        Some(Setting { key, value })
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        // Blanks at the end are dropped, unless they are quoted.
        let mut kept_bytes = 0;
        let mut is_quoted = false;
        loop {
            match self.take()? {
                b'\n' if is_quoted => return None,
                b'\n' => {
                    value.truncate(kept_bytes);
                    return Some(value);
                }
                b'#' | b';' if !is_quoted => {
                    self.skip_comment();
                    continue;
                }
                blank if is_blank(blank) && !is_quoted => {
                    value.extend((!value.is_empty()).then_some(blank));
                    continue;
                }
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.take()? {
                    b'\n' => {}
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(8),
                    escaped @ (b'\\' | b'"') => value.push(escaped),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            kept_bytes = value.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_value_counts_however_the_file_was_saved() {
        let config =
            Config::parse(b"\xef\xbb\xbf[Core]\r\n\tWorkTree = a\r\n[core] worktree=\"b \" ; c\r\nbare").unwrap();
        assert_eq!(config.value("core", None, "workTree"), Some(&b"b "[..]));
        assert_eq!(config.value("core", None, "bare"), Some(&b"true"[..]));
        assert_eq!(config.value("core", Some(b"a"), "bare"), None);
    }

    #[test]
    fn what_programs_read_differently_is_rejected() {
        for text in [
            "[a]\nb = c\rd = e\n",
            "[a]\nb = c\0\n",
            "b = c\n",
            "[a]\nb = c\\",
            "#\r[a]",
        ] {
            assert!(Config::parse(text.as_bytes()).is_none(), "{text:?}");
        }
    }
}
