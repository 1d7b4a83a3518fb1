//! The result of one check.

use serde::Serialize;

use crate::sandbox::Guarantee;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Health {
    Ok,
    Warn,
    Fail,
}

#[derive(Serialize)]
pub(crate) struct Check {
    pub name: String,
    pub status: Health,
    pub detail: String,
    pub fix: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub guarantees: Vec<Guarantee>,
}

impl Check {
    pub(super) fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            status: Health::Ok,
            detail: detail.into(),
            fix: None,
            guarantees: Vec::new(),
        }
    }

    pub(super) fn problem(status: Health, name: &str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            status,
            fix: Some(fix.into()),
            ..Self::ok(name, detail)
        }
    }
}
