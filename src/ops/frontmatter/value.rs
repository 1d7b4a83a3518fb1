//! The JSON that YAML and TOML are both converted to. A number stays a string unless it converts exactly.

use serde_json::{Map, Number, Value};

use super::error::ParseError;

pub(crate) type Fields = Map<String, Value>;

/// `None` if there is no block, or nothing in it.
pub(crate) type Frontmatter = Result<Option<Fields>, ParseError>;

/// `None` for a number that a JavaScript client would round.
pub(super) fn integer(digits: &str, radix: u32) -> Option<Value> {
    i64::from_str_radix(digits, radix)
        .ok()
        .filter(|number| number.unsigned_abs() < 1 << 53)
        .map(Value::from)
}

/// `None` for a number that JSON's numbers would round or cannot hold.
pub(super) fn float(text: &str) -> Option<Value> {
    let number: f64 = text.parse().ok()?;
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['+', '-', '.'], "").trim_matches('0').to_owned()
    };
    Number::from_f64(number)
        .filter(|_| digits(text) == digits(&format!("{number:e}")))
        .map(Value::Number)
}
