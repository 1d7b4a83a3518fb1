//! Finds the block of YAML or TOML that opens a note, and turns it into a JSON object.

mod toml;
mod yaml;

use std::fmt::{self, Display};
use std::io::{self, BufRead, BufReader, Read};

use serde_json::{Map, Number, Value};

use super::decode::Lf;

const DEEPEST: usize = 64;
/// No fence is this long, so a note without one costs a single read.
const LONGEST_FENCE: u64 = 256;

pub(crate) type Fields = Map<String, Value>;

/// `None` if there is no block, or nothing in it.
pub(crate) type Frontmatter = Result<Option<Fields>, Broken>;

pub(crate) struct Broken {
    line: usize,
    problem: String,
}

impl Broken {
    fn at(line: usize, problem: impl Into<String>) -> Self {
        Self {
            line,
            problem: problem.into(),
        }
    }

    fn too_deep(line: usize) -> Self {
        Self::at(
            line,
            format!("values are nested more than {DEEPEST} deep; flatten them"),
        )
    }
}

impl Display for Broken {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "line {}: {:.300}", self.line, self.problem)
    }
}

/// Reads `text`, which is UTF-8 without a BOM, only as far as the closing fence.
pub(crate) fn read(text: impl Read, most_bytes: usize) -> io::Result<Frontmatter> {
    let mut text = BufReader::with_capacity(4096, Lf::new(text));
    let mut block = Vec::with_capacity(512);
    let mut opening = 1;
    let mut blank = 0;
    let fence = loop {
        let length = text.by_ref().take(LONGEST_FENCE).read_until(b'\n', &mut block)?;
        match block.trim_ascii_end() {
            b"---" => break "---",
            b"+++" => break "+++",
            b"" if length > 0 && blank <= most_bytes => blank += length,
            _ => return Ok(Ok(None)),
        }
        opening += usize::from(block.ends_with(b"\n"));
        block.clear();
    };
    block.clear();
    let is_yaml = fence == "---";
    let mut text = text.take((most_bytes as u64).saturating_add(LONGEST_FENCE));
    loop {
        let start = block.len();
        if start > most_bytes {
            let problem =
                format!("no closing {fence} within {most_bytes} bytes (--max-frontmatter-bytes); shorten the block");
            return Ok(Err(Broken::at(opening, problem)));
        }
        if text.read_until(b'\n', &mut block)? == 0 {
            return Ok(Err(Broken::at(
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
        Ok(block) if is_yaml => yaml::parse(block, most_bytes),
        Ok(block) => toml::parse(block),
        Err(error) => Err(Broken::at(
            line_at(&block, error.valid_up_to()),
            "not UTF-8; save the file as UTF-8",
        )),
    };
    Ok(parsed.map_err(|broken| Broken {
        line: opening + broken.line,
        ..broken
    }))
}

/// The line, from 1, that holds this byte.
pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', text.get(..offset).unwrap_or(text)).count()
}

/// `None` for one that a JavaScript client would round.
fn integer(digits: &str, radix: u32) -> Option<Value> {
    i64::from_str_radix(digits, radix)
        .ok()
        .filter(|number| number.unsigned_abs() < 1 << 53)
        .map(Value::from)
}

/// `None` for one that JSON's numbers would round or cannot hold.
fn float(text: &str) -> Option<Value> {
    let number: f64 = text.parse().ok()?;
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['+', '-', '.'], "").trim_matches('0').to_owned()
    };
    Number::from_f64(number)
        .filter(|_| digits(text) == digits(&format!("{number:e}")))
        .map(Value::Number)
}
