//! Formats all that the log holds of one call, for `fsgate audit show --call`.

use crate::audit::{Event, sections};
use crate::cli::terminal::inline;

pub(super) fn describe(stream: &str, event: &Event) -> String {
    let mut text = String::new();
    for (label, lines) in sections(stream, event) {
        for (index, line) in lines.iter().filter(|line| !line.is_empty()).enumerate() {
            text += &format!("{:11}{}\n", if index == 0 { label } else { "" }, inline(line));
        }
    }
    text
}
