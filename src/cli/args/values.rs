//! Parsers for the values that several flags take.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, PathBufValueParser, TypedValueParser};
use clap::{Arg, ArgAction};

use crate::trusted::host;

const MAX_SECONDS: u64 = 1_000_000_000;

/// Adds `#[arg(switch = true)]`: a flag written `--name` or `--name=BOOL`, so that it can turn off what the config
/// file turned on.
pub(super) trait Switch {
    fn switch(self, _: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, _: bool) -> Self {
        self.value_name("BOOL")
            .action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value("false")
            .required(false)
            .hide_default_value(true)
            .hide_possible_values(true)
    }
}

/// A path in which a leading `~` is the home folder.
pub(crate) fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| host::expand_home(&path))
}

/// The `vs` set takes a backslash as a separator on every system.
pub(crate) fn with_slashes(path: PathBuf) -> PathBuf {
    path.to_str()
        .map(|text| host::expand_home(text.replace('\\', "/").as_ref()))
        .unwrap_or(path)
}

pub(super) fn name(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("a name cannot be empty"),
        name => Ok(name.into()),
    }
}

/// A URL that a path can be added to. A final slash is dropped.
pub(super) fn base_url(text: &str) -> Result<String, &'static str> {
    let url = text.trim().trim_end_matches('/');
    let is_web = |uri: axum::http::Uri| matches!(uri.scheme_str(), Some("http" | "https"));
    if url.parse().is_ok_and(is_web) && !url.contains(['?', '#', '@']) {
        Ok(url.into())
    } else {
        Err("expected a URL such as https://fsgate.example.com/console, with no login, ? or #")
    }
}

pub(crate) fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|time| !time.is_zero() && time.as_secs() <= MAX_SECONDS)
        .ok_or("expected a number of seconds above 0, and at most a billion")
}
