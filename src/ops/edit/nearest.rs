//! Shows the lines most like a passage that was not found, so that the next try can quote them.

use crate::base::control::CallControl;
use crate::base::failure::Outcome;

/// Only the passage's first lines are compared, which bounds the work for each line of the file.
const MAX_COMPARED_LINES: usize = 8;
const CONTEXT_LINES: usize = 2;
const MAX_LINES: usize = 24;
const MAX_CHARACTERS: usize = 300;

pub(super) fn describe(text: &str, wanted: &[&str], control: &CallControl) -> Outcome<String> {
    let probes: Vec<_> = wanted
        .iter()
        .take(MAX_COMPARED_LINES)
        .map(|line| bigrams(line))
        .collect();
    // For each line, how well the passage fits if it starts there.
    let mut scores = Vec::new();
    for line in text.lines() {
        control.check()?;
        scores.push(0.0);
        let line = bigrams(line);
        for (score, probe) in scores.iter_mut().rev().zip(&probes) {
            *score += similarity(probe, &line);
        }
    }
    let best = scores
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, score)| **score > 0.0)
        .max_by(|a, b| a.1.total_cmp(b.1));
    let Some((first, _)) = best else {
        return Ok("the old text was not found, nor anything like it. Read the file again.".into());
    };
    Ok(format!(
        "the old text was not found. Quote from the nearest lines, without their numbers:{}",
        numbered(text, first, wanted.len())
    ))
}

/// `count` lines from the index `first`, and a few around them, each after a newline and its number.
pub(super) fn numbered(text: &str, first: usize, count: usize) -> String {
    let lines = text.lines().zip(1..).skip(first.saturating_sub(CONTEXT_LINES));
    let show = |(line, number): (&str, usize)| {
        let cut = if line.chars().nth(MAX_CHARACTERS).is_some() {
            " [cut]"
        } else {
            ""
        };
        format!("\n{number}: {line:.MAX_CHARACTERS$}{cut}")
    };
    lines
        .take((count + 2 * CONTEXT_LINES).min(MAX_LINES))
        .map(show)
        .collect()
}

/// A line's distinct pairs of neighbouring bytes, sorted.
fn bigrams(line: &str) -> Vec<(u8, u8)> {
    let bytes = line.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let mut bigrams: Vec<_> = bytes.clone().zip(bytes.skip(1).chain([0])).collect();
    bigrams.sort_unstable();
    bigrams.dedup();
    bigrams
}

fn similarity(a: &[(u8, u8)], b: &[(u8, u8)]) -> f32 {
    a.iter().filter(|pair| b.binary_search(pair).is_ok()).count() as f32 / (a.len() + b.len()).max(1) as f32
}
