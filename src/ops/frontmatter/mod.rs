//! Finds the block of YAML or TOML that opens a note, and turns it into a JSON object.

mod error;
mod literals;
mod toml;
mod value;
mod yaml;

use std::io::{self, BufRead, BufReader, Read};

use error::ParseError;
pub(super) use error::line_at;
pub(crate) use value::{Fields, Frontmatter};

use super::decode::Lf;

/// No fence is this long, so a note without one costs a single read.
const MAX_FENCE_BYTES: u64 = 256;

/// Reads `text`, which is UTF-8 without a BOM, only as far as the closing fence.
pub(crate) fn read(text: impl Read, max_bytes: usize) -> io::Result<Frontmatter> {
    let mut text = BufReader::with_capacity(4096, Lf::new(text));
    let mut block = Vec::with_capacity(512);
    let mut opening = 1;
    let mut blank = 0;
    let fence = loop {
        let length = text.by_ref().take(MAX_FENCE_BYTES).read_until(b'\n', &mut block)?;
        match block.trim_ascii_end() {
            b"---" => break "---",
            b"+++" => break "+++",
            b"" if length > 0 && blank <= max_bytes => blank += length,
            _ => return Ok(Ok(None)),
        }
        opening += usize::from(block.ends_with(b"\n"));
        block.clear();
    };
    block.clear();
    let is_yaml = fence == "---";
    let mut text = text.take((max_bytes as u64).saturating_add(MAX_FENCE_BYTES));
    loop {
        let start = block.len();
        if start > max_bytes {
            let problem =
                format!("no closing {fence} within {max_bytes} bytes (--max-frontmatter-bytes); shorten the block");
            return Ok(Err(ParseError::at(opening, problem)));
        }
        if text.read_until(b'\n', &mut block)? == 0 {
            return Ok(Err(ParseError::at(
                opening,
                format!("this {fence} is never closed; end the block with {fence}"),
            )));
        }
        let line = block.split_at(start).1.trim_ascii_end();
        if line == fence.as_bytes() || (is_yaml && line == b"...") {
            block.truncate(start);
            break;
        }
    }
    let parsed = match str::from_utf8(&block) {
        Ok(block) if is_yaml => literals::as_text(block, |block| yaml::parse(block, max_bytes)),
        Ok(block) => toml::parse(block),
        Err(error) => Err(ParseError::at(
            line_at(&block, error.valid_up_to()),
            "not UTF-8; save the file as UTF-8",
        )),
    };
    Ok(parsed.map_err(|error| error.below(opening)))
}
