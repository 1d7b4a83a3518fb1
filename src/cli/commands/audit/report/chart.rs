//! Lays out the report's stacked bars, in the units of its SVG.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::audit::Activity;

const LEFT: f64 = 60.0;
const WIDTH: f64 = 1080.0;
const BASE: f64 = 170.0;
const HEIGHT: f64 = 155.0;
/// A part of a bar is at least this high, so that one denial is visible beside a million reads.
const MIN_HEIGHT: f64 = 2.0;
const MIN_SLOTS: i64 = 24;
const RESULTS: [&str; 4] = ["ok", "denied", "held", "failed"];

/// Returns null if there were no requests.
pub(super) fn draw(activity: &Activity) -> Value {
    let Some((&first, _)) = activity.bars.first_key_value() else {
        return Value::Null;
    };
    let seconds = activity.bar_seconds();
    let slots = activity.length().max(MIN_SLOTS);
    let step = WIDTH / slots as f64;
    let highest = activity
        .bars
        .values()
        .map(|counts| counts.iter().sum())
        .max()
        .unwrap_or(1);
    let top = round_up(highest);
    let x = |second: i64| LEFT + ((second - first) / seconds) as f64 * step;
    let bar = |(&second, counts): (&i64, &[u64; 4])| {
        let mut y = BASE;
        let parts: Vec<Value> = RESULTS
            .iter()
            .zip(counts)
            .filter(|(_, count)| **count > 0)
            .map(|(result, &count)| {
                let height = (HEIGHT * count as f64 / top as f64).max(MIN_HEIGHT);
                y -= height;
                json!({ "result": result, "count": count, "y": coordinate(y), "height": coordinate(height) })
            })
            .collect();
        json!({ "x": coordinate(x(second)), "time": label(second, "%Y-%m-%d %H:%M:%S"), "parts": parts })
    };
    let format = match seconds {
        ..60 => "%H:%M:%S",
        60..86_400 => "%b %-d, %H:%M",
        _ => "%Y-%m-%d",
    };
    let ticks = (0..6).map(|tick| first + tick * slots / 6 * seconds);
    let unit = if seconds < 86_400 {
        format!("{:#}", SignedDuration::from_secs(seconds))
    } else {
        format!("{}d", seconds / 86_400)
    };
    json!({
        "unit": unit,
        "bar_width": coordinate(step * 0.82),
        "bars": activity.bars.iter().map(bar).collect::<Vec<_>>(),
        "ticks": ticks.map(|second| json!({ "x": coordinate(x(second)), "label": label(second, format) })).collect::<Vec<_>>(),
        "levels": ([0, 1, 2].map(|half| json!({ "y": coordinate(BASE - HEIGHT * half as f64 / 2.0), "count": top / 2 * half }))),
    })
}

/// Rounds up to an even number that is easy to read on an axis.
fn round_up(count: u64) -> u64 {
    let unit = 10_u64.pow(count.max(1).ilog10());
    count.next_multiple_of(unit).next_multiple_of(2)
}

fn label(second: i64, format: &str) -> String {
    Timestamp::from_second(second)
        .map(|time| time.strftime(format).to_string())
        .unwrap_or_default()
}

fn coordinate(length: f64) -> String {
    format!("{length:.1}")
}
