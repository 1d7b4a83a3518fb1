//! Shows how far long work has come, on stderr and only at a terminal. A bar is cleared when it is dropped.

use std::cell::OnceCell;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const BYTES: &str = "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left";

/// A `progress` function for work in `admin` that is measured in bytes.
pub(super) fn bytes(label: &'static str) -> impl Fn(u64, u64) {
    on_first_call(label, BYTES)
}

/// A `progress` function for work in `admin` that is measured in items.
pub(super) fn items(label: &'static str) -> impl Fn(u64, u64) {
    on_first_call(label, "{msg} {wide_bar} {human_pos}/{human_len}")
}

/// A bar that its holder can suspend to print something.
pub(super) fn bytes_bar(label: &'static str, total: u64) -> ProgressBar {
    styled(ProgressBar::new(total), label, BYTES)
}

/// A count whose total is not known.
pub(super) fn spinner(label: &'static str) -> ProgressBar {
    styled(ProgressBar::no_length(), label, "{spinner} {msg} {human_pos}")
}

/// The bar is made at the first call, when the total is known and the work has really begun.
fn on_first_call(label: &'static str, template: &'static str) -> impl Fn(u64, u64) {
    let bar = OnceCell::new();
    move |done, total| {
        bar.get_or_init(|| styled(ProgressBar::new(total), label, template))
            .set_position(done)
    }
}

fn styled(bar: ProgressBar, label: &'static str, template: &str) -> ProgressBar {
    bar.with_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}
