//! Shows how far long work has come, on stderr and only at a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A bar over `total` bytes. It is cleared when dropped.
pub(super) fn bytes(doing: &'static str, total: u64) -> ProgressBar {
    styled(
        ProgressBar::new(total),
        doing,
        "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left",
    )
}

/// A count, of `total` if that is known.
pub(super) fn count(doing: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(total) => styled(
            ProgressBar::new(total),
            doing,
            "{msg} {wide_bar} {human_pos}/{human_len}",
        ),
        None => styled(ProgressBar::no_length(), doing, "{spinner} {msg} {human_pos}"),
    }
}

fn styled(bar: ProgressBar, doing: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style)
        .with_message(doing)
        .with_finish(ProgressFinish::AndClear)
}
