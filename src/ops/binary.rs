//! Says that a file which was asked for as text is binary, and of what kind.

use std::io::Read;

use infer::MatcherType;

use super::charset::Charset;
use crate::base::failure::{Code, Failure};
use crate::base::spelling::Spelled;
use crate::workspace::ReadPermit;

/// A file with a NUL this early is binary.
pub(super) const PROBE_BYTES: usize = 64 << 10;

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
        // This only words a refusal, so as much as can be read will do.
        let _ = file.take(PROBE_BYTES as u64).read_to_end(&mut head);
        let has_nul = head.contains(&0);
        // Some signatures are two letters, with which a text can begin too.
        let is_sure =
            |kind: &infer::Type| kind.matcher_type() != MatcherType::Text && (has_nul || kind.extension() == "pdf");
        let is_text = Charset::of_bom(&head).is_some();
        Self {
            format: infer::get(&head)
                .filter(|kind| !is_text && is_sure(kind))
                .map(|kind| kind.mime_type()),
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
