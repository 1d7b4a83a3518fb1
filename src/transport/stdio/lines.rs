//! Cuts the input into messages, holding no more of one than the limit allows.

use std::io::{self, BufRead, BufReader, Read};

use crate::base::limits::Limits;
use crate::transport::message::{self, Incoming, Rejection};

/// How much of an oversized line is searched for its id.
const MAX_ID_SEARCH_BYTES: u64 = 128 << 20;

/// Parses the next line that is not blank. `None` at the end of the input.
pub(super) fn next_message(
    input: &mut impl BufRead,
    limits: &Limits,
) -> io::Result<Option<Result<Incoming, Box<Rejection>>>> {
    let mut line = Vec::new();
    while line.trim_ascii().is_empty() {
        line.clear();
        if input
            .take(limits.request_bytes as u64 + 1)
            .read_until(b'\n', &mut line)?
            == 0
        {
            return Ok(None);
        }
        if line.len() > limits.request_bytes && !line.ends_with(b"\n") {
            let mut rest = RestOfLine { input, ended: false };
            let id = message::id_in(BufReader::new(line.chain(rest.by_ref().take(MAX_ID_SEARCH_BYTES))));
            io::copy(&mut rest, &mut io::sink())?;
            return Ok(Some(Err(Rejection::too_large(id, limits).into())));
        }
    }
    Ok(Some(message::parse(&line, limits)))
}

/// Reads up to and including the next newline.
struct RestOfLine<'a, R> {
    input: &'a mut R,
    ended: bool,
}

impl<R: BufRead> Read for RestOfLine<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let ready = self.input.fill_buf()?;
        let newline = memchr::memchr(b'\n', ready).map(|at| at + 1);
        let length = ready.take(newline.unwrap_or(ready.len()) as u64).read(buffer)?;
        self.input.consume(length);
        self.ended = newline == Some(length);
        Ok(length)
    }
}
