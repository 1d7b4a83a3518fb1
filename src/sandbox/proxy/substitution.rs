//! Puts a credential's value into a request's headers, and takes it out of the response. Pure functions on bytes.

use aho_corasick::{AhoCorasick, BuildError, MatchKind};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use hyper::header::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::base::base64::from_base64;

/// A shorter piece of base64 would turn up by chance.
const MIN_ENCODED_BYTES: usize = 8;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(in crate::trusted) struct Swap {
    pub stand_in: String,
    pub value: String,
}

/// `None` if `header` holds no stand-in, neither as it is nor in a Basic login.
pub(in crate::trusted) fn with_values(header: &HeaderValue, swaps: &[&Swap]) -> Option<HeaderValue> {
    let text = header.to_str().ok()?;
    let replaced = |text: &str| {
        let new = swaps
            .iter()
            .fold(text.to_owned(), |text, swap| text.replace(&swap.stand_in, &swap.value));
        (new != text).then_some(new)
    };
    let in_basic = || {
        let (scheme, login) = text
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
        let login = replaced(str::from_utf8(&from_base64(login)?).ok()?)?;
        Some(format!("{scheme} {}", BASE64_STANDARD.encode(login)))
    };
    HeaderValue::try_from(replaced(text).or_else(in_basic)?).ok()
}

/// Replaces each value with its stand-in, in a response that arrives in pieces.
pub(in crate::trusted) struct Scrubber {
    finder: AhoCorasick,
    /// Each form of a value, with its stand-in.
    forms: Vec<(String, String)>,
    /// The end of the last piece, if that may be the start of a value.
    held: Vec<u8>,
}

/// The ways in which a server is likely to quote `value`.
fn forms(value: &str) -> Vec<String> {
    let json = serde_json::Value::from(value).to_string();
    let json = json.get(1..json.len() - 1).unwrap_or_default();
    let mut forms = vec![
        value.into(),
        json.into(),
        json.replace('/', r"\/"),
        utf8_percent_encode(value, RESERVED).to_string(),
    ];
    // In a Basic login it may start anywhere in a group of three bytes. These characters depend on the value alone.
    for (offset, engine) in (0..3_usize).flat_map(|offset| [(offset, BASE64_STANDARD), (offset, BASE64_URL_SAFE)]) {
        let encoded = engine.encode(" ".repeat(offset) + value);
        let own = encoded.get((offset * 8).div_ceil(6)..(offset + value.len()) * 8 / 6);
        forms.extend(own.filter(|own| own.len() >= MIN_ENCODED_BYTES).map(Into::into));
    }
    forms
}

impl Scrubber {
    pub(in crate::trusted) fn new<'s>(swaps: impl Iterator<Item = &'s Swap>) -> Result<Self, BuildError> {
        let paired = |swap: &'s Swap| forms(&swap.value).into_iter().map(|form| (form, swap.stand_in.clone()));
        let mut forms = Vec::from_iter(swaps.flat_map(paired));
        forms.sort();
        forms.dedup();
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostLongest);
        Ok(Self {
            finder: builder.build(forms.iter().map(|(form, _)| form))?,
            forms,
            held: Vec::new(),
        })
    }

    /// What may be passed on now. `None` ends the text, and the next piece begins another.
    pub(in crate::trusted) fn push(&mut self, piece: Option<&[u8]>) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.held);
        text.extend(piece.unwrap_or_default());
        // Only what may be a value's start waits, so a stream of events is not held up.
        let undecided_from = |from: usize| {
            let longest = self.finder.max_pattern_len();
            let may_start = |at: &usize| {
                let end = text.split_at(*at).1;
                let mut forms = self.forms.iter().map(|(form, _)| form.as_bytes());
                forms.any(|form| form.len() > end.len() && form.starts_with(end))
            };
            let mut starts = text.len().saturating_sub(longest).max(from)..text.len();
            piece.and_then(|_| starts.find(may_start)).unwrap_or(text.len())
        };
        let mut scrubbed = Vec::with_capacity(text.len());
        let mut done = 0;
        let mut end = undecided_from(0);
        for found in self.finder.find_iter(&text) {
            if found.start() >= end {
                break;
            }
            scrubbed.extend(text.get(done..found.start()).unwrap_or_default());
            scrubbed.extend(
                self.forms
                    .get(found.pattern().as_usize())
                    .into_iter()
                    .flat_map(|(_, stand_in)| stand_in.bytes()),
            );
            done = found.end();
            if done > end {
                end = undecided_from(done);
            }
        }
        scrubbed.extend(text.get(done..end).unwrap_or_default());
        self.held = text.split_off(end);
        scrubbed
    }

    fn whole(&mut self, text: &[u8]) -> Vec<u8> {
        [self.push(Some(text)), self.push(None)].concat()
    }

    pub(super) fn headers(&mut self, headers: &HeaderMap) -> HeaderMap {
        let mut scrubbed = HeaderMap::new();
        for (name, value) in headers {
            if !self.finder.is_match(name.as_str())
                && let Ok(value) = HeaderValue::from_bytes(&self.whole(value.as_bytes()))
            {
                scrubbed.append(name, value);
            }
        }
        scrubbed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::digest::random_id;

    fn swap(stand_in: &str, value: &str) -> Swap {
        Swap {
            stand_in: stand_in.into(),
            value: value.into(),
        }
    }

    #[test]
    fn a_value_is_taken_out_wherever_the_pieces_are_cut() {
        let short = random_id();
        let swaps = [swap("<1>", &short), swap("<2>", &format!("{short}/+\"{short}"))];
        let long = &swaps[1].value;
        let start = &short[..9];
        let text = format!("{start}|{short}{long}|{}|{start}", serde_json::json!(long));
        let mut scrubber = Scrubber::new(swaps.iter()).unwrap();
        for size in 1..=text.len() {
            let pieces = text.as_bytes().chunks(size).map(Some).chain([None]);
            let scrubbed = Vec::from_iter(pieces.flat_map(|piece| scrubber.push(piece)));
            assert_eq!(
                String::from_utf8(scrubbed).unwrap(),
                format!("{start}|<1><2>|\"<2>\"|{start}")
            );
        }
        assert_eq!(scrubber.push(Some(b"data: #\n\n")), b"data: #\n\n");
    }

    #[test]
    fn a_basic_login_gets_the_value_and_loses_it_again_with_any_name() {
        let swap = swap("stand-in", &random_id());
        for user in ["a", "ab", "abc"] {
            let basic = |password: &str| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")));
            let sent = with_values(&basic("stand-in").try_into().unwrap(), &[&swap]).unwrap();
            assert_eq!(sent, basic(&swap.value));
            let echoed = Scrubber::new([&swap].into_iter()).unwrap().whole(sent.as_bytes());
            assert!(echoed.len() < "Basic stand-in".len() + 10 && echoed.windows(8).any(|part| part == b"stand-in"));
            assert_eq!(with_values(&basic("another").try_into().unwrap(), &[&swap]), None);
        }
    }
}
