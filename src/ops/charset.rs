//! Charset names, and exact encoding.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::base::failure::{Code, Failure, Outcome};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Charset {
    // encoding_rs would treat these two as windows-1252.
    Ascii,
    Latin1,
    /// Big-endian, with a BOM at the start of a file.
    Utf16,
    /// An encoding of the WHATWG standard, as encoding_rs implements it.
    Web(&'static Encoding),
}

impl Default for Charset {
    fn default() -> Self {
        Self::Web(UTF_8)
    }
}

impl Charset {
    pub(crate) fn named(name: &str) -> Outcome<Self> {
        let name = name.trim().to_ascii_lowercase();
        let dashed = name.replace('_', "-");
        let known = [&name, &dashed]
            .into_iter()
            .find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
        match known {
            _ if name.is_empty() => Ok(Self::default()),
            // Python's spelling.
            _ if dashed == "latin-1" => Ok(Self::Latin1),
            _ if dashed == "utf-16" => Ok(Self::Utf16),
            Some(_) if name.contains("ascii") || name.starts_with("ansi") => Ok(Self::Ascii),
            Some(encoding) if encoding == WINDOWS_1252 && !name.contains("1252") => Ok(Self::Latin1),
            Some(encoding) => Ok(Self::Web(encoding)),
            None => Err(Code::Validation.because(
                "bad_charset",
                format!("Argument 'charset': '{name:.64}' is unknown. Try utf-8, utf-16, iso-8859-1, windows-1252, gbk or shift_jis."),
            )),
        }
    }

    /// The charset that a file's first bytes declare, and the length of that BOM.
    pub(crate) fn of_bom(head: &[u8]) -> Option<(Self, usize)> {
        Encoding::for_bom(head).map(|(encoding, length)| (Self::Web(encoding), length))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Ascii => "ascii",
            Self::Latin1 => "iso-8859-1",
            Self::Utf16 => "utf-16",
            Self::Web(encoding) => encoding.name(),
        }
    }

    /// The bytes of `text` when it follows `head` in a file, or begins the file if `head` is empty.
    pub(crate) fn encode_after(self, head: &[u8], text: &str) -> Outcome<Vec<u8>> {
        match Self::of_bom(head) {
            Some((declared, _)) => declared.encode(text),
            None if self == Self::Utf16 && head.is_empty() => self.encode(&format!("\u{feff}{text}")),
            // Only an error with a length is one. Any other is a character that the end of `head` cuts.
            None if self == Self::default()
                && !text.is_ascii()
                && str::from_utf8(head).is_err_and(|error| error.error_len().is_some()) =>
            {
                let message = "The file is not UTF-8, so adding UTF-8 beyond ASCII would corrupt it. Keep to ASCII, \
                               or append with fs_write_text and the file's 'charset'.";
                Err(Code::Validation.because("charset_mismatch", message))
            }
            None => self.encode(text),
        }
    }

    pub(crate) fn encode(self, text: &str) -> Outcome<Vec<u8>> {
        self.try_encode(text).ok_or_else(|| {
            let mismatch = text
                .chars()
                .find(|c| self.try_encode(&c.to_string()).is_none())
                .unwrap_or_default();
            let message = format!(
                "Argument 'charset': {} cannot hold '{mismatch}' (U+{:04X}). Nothing was written; use utf-8.",
                self.name(),
                u32::from(mismatch)
            );
            Code::Validation.because("charset_mismatch", message)
        })
    }

    fn try_encode(self, text: &str) -> Option<Vec<u8>> {
        match self {
            Self::Ascii => text.is_ascii().then(|| text.into()),
            Self::Latin1 => text.chars().map(|c| u8::try_from(c).ok()).collect(),
            // encoding_rs has no UTF-16 encoder.
            Self::Web(encoding) if encoding == UTF_16LE => {
                Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
            }
            Self::Web(encoding) if encoding != UTF_16BE => {
                let (bytes, _, lossy) = encoding.encode(text);
                (!lossy).then(|| bytes.into_owned())
            }
            Self::Utf16 | Self::Web(_) => Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        }
    }

    pub(crate) fn mismatch(self) -> Failure {
        let message = format!(
            "The file is not valid {} text. Pass its encoding as the 'charset' argument (such as windows-1252), or read it as binary.",
            self.name()
        );
        Code::Validation.because("charset_mismatch", message)
    }
}
