//! Sends the program's diagnostics to stderr, with their secrets masked.

use std::io::{self, Write};
use std::sync::{Arc, LazyLock};

use parking_lot::RwLock;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use super::args::{Flags, LogFormat};
use crate::secrets::Origin;
use crate::workspace::secrecy::Secrecy;

/// Lines with this target say where the server listens, and are printed at every log level.
pub(super) const URL_TARGET: &str = "fsgate_url";

/// The built-in rules until a gateway is built, and then that gateway's rules and known values.
static SECRECY: LazyLock<RwLock<Arc<Secrecy>>> = LazyLock::new(RwLock::default);

pub(super) fn start(flags: &Flags) {
    // At its lower levels rmcp logs whole messages, file contents included.
    let filter = Targets::new()
        .with_target("fsgate", flags.log_level)
        .with_target(URL_TARGET, Level::INFO)
        .with_default(LevelFilter::from(Level::ERROR).min(flags.log_level));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(|| MaskedStderr)
        .with_target(false)
        .with_ansi(false)
        .log_internal_errors(false);
    let lines = match flags.log_format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text => lines.boxed(),
    };
    tracing_subscriber::registry().with(lines.with_filter(filter)).init();
}

pub(super) fn mask_with(secrecy: Arc<Secrecy>) {
    *SECRECY.write() = secrecy;
}

pub(super) fn masked(text: &str) -> String {
    let secrecy = Arc::clone(&SECRECY.read());
    secrecy.masker(Origin::Message).mask_text(text).into_owned()
}

/// Each write is one whole event.
struct MaskedStderr;

impl Write for MaskedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(masked(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
