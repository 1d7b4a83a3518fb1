//! Says that a file which was asked for as text is binary, and of what kind.

use std::io::Read;

use infer::MatcherType;
use memchr::memmem;

use super::charset::Charset;
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::spelling::Spelled;
use crate::workspace::ReadPermit;

/// A file with a NUL this early is binary.
pub(super) const PROBE_BYTES: usize = 64 << 10;
const WORD: &str = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";

/// What the start of a file shows.
pub(super) struct Head {
    /// The media type of a known binary format.
    pub format: Option<&'static str>,
    pub has_nul: bool,
}

impl Head {
    pub(super) fn of(file: &mut ReadPermit) -> Self {
        let mut head = Vec::new();
        file.rewind();
        // As much as can be read will do: the read that follows, or came before, reports the error.
        let _ = file.take(PROBE_BYTES as u64).read_to_end(&mut head);
        let has_nul = head.contains(&0);
        // Some signatures are two letters, with which a text can begin too.
        let is_sure =
            |kind: &infer::Type| kind.matcher_type() != MatcherType::Text && (has_nul || kind.extension() == "pdf");
        let is_text = Charset::of_bom(&head).is_some();
        let format = infer::get(&head).filter(|kind| !is_text && is_sure(kind));
        // The library knows a Word document only if its entries come in Word's own order.
        let is_word = |format| format == "application/zip" && memmem::find(&head, b"word/document.xml").is_some();
        Self {
            format: format.map(|kind| {
                if is_word(kind.mime_type()) {
                    WORD
                } else {
                    kind.mime_type()
                }
            }),
            has_nul: has_nul && !is_text,
        }
    }

    pub(super) fn refusal(&self, file: &ReadPermit) -> Failure {
        let path = file.path.spelled();
        let message = match self.format {
            Some(format) if format.starts_with("image/") => {
                format!("'{path}' is a binary file ({format}), not text. Read it with a tool for images or media.")
            }
            Some(format) => format!(
                "'{path}' is a binary file ({format}), not text. Convert it to text first, or read it as binary."
            ),
            None => format!(
                "'{path}' holds NUL bytes: it is a binary file of unknown kind, or UTF-16 without a BOM. \
                 Read it as binary, or with a tool that takes a 'charset'."
            ),
        };
        Code::Validation.because("charset_mismatch", message)
    }
}

/// The failure for a file whose bytes do not fit `charset`.
pub(super) fn why_not_text(file: &mut ReadPermit, charset: Charset) -> Failure {
    let head = Head::of(file);
    if head.format.is_some() || head.has_nul && charset == Charset::default() {
        return head.refusal(file);
    }
    charset.mismatch()
}

/// Refuses a file in a known binary format, whose bytes may well fit a charset. It leaves the file at its start.
pub(super) fn refuse_known_format(file: &mut ReadPermit) -> Outcome<()> {
    let head = Head::of(file);
    file.rewind();
    head.format.map_or(Ok(()), |_| Err(head.refusal(file)))
}

/// The bytes that were decoded from `file` in `charset`, as text.
pub(super) fn require_text(decoded: Vec<u8>, file: &mut ReadPermit, charset: Charset) -> Outcome<String> {
    if memchr::memchr(0, &decoded).is_some() {
        refuse_known_format(file)?;
    }
    String::from_utf8(decoded).map_err(|_| why_not_text(file, charset))
}
