//! Suggests the name that a misspelt one was meant to be.

/// Returns `did you mean "NAME"?` if one of `known` is close to `word`, whatever their case.
pub(super) fn did_you_mean(word: &str, known: &[&str]) -> Option<String> {
    let lower: Vec<String> = known.iter().map(|name| name.to_lowercase()).collect();
    let lower: Vec<&str> = lower.iter().map(String::as_str).collect();
    let closest = *similar::get_close_matches(word.to_lowercase().as_str(), &lower, 1, 0.6).first()?;
    let name = known.iter().find(|name| name.to_lowercase() == closest)?;
    Some(format!("did you mean {name:?}?"))
}
