//! Checks the names of OCR languages.

use crate::base::failure::{Code, Failure, Outcome};

const MAX_LANGUAGES: usize = 8;

/// Rejects anything but plain names joined by `+`. Tesseract makes a path of each name, and gives `~` a meaning.
pub(super) fn require_names(lang: &str) -> Outcome<()> {
    let is_name = |name: &str| {
        let name = name.strip_prefix("script/").unwrap_or(name);
        name.len() <= 40
            && name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    if lang.split('+').count() > MAX_LANGUAGES || !lang.split('+').all(is_name) {
        let message = format!(
            "Argument 'lang' must be up to {MAX_LANGUAGES} language codes joined by +, such as eng or eng+deu."
        );
        return Err(Code::Validation.because("bad_language", message));
    }
    Ok(())
}

/// Tesseract itself would go on without one missing language of several.
pub(super) fn require_installed(lang: &str, installed: &[String]) -> Outcome<()> {
    match lang
        .split('+')
        .find(|name| !installed.iter().any(|known| known == name))
    {
        Some(name) if installed.is_empty() => Err(missing(name, " Installed: none.")),
        Some(name) => Err(missing(name, &format!(" Installed: {}.", installed.join(", ")))),
        None => Ok(()),
    }
}

pub(super) fn missing(name: &str, installed: &str) -> Failure {
    let package = name.to_ascii_lowercase().replace(['_', '/'], "-");
    let message = format!(
        "Tesseract has no language '{name}'.{installed} Ask the user to install it, as with \
         `apt install tesseract-ocr-{package}`, or to put {name}.traineddata in the --tessdata folder."
    );
    Code::Validation.because("missing_language", message)
}
