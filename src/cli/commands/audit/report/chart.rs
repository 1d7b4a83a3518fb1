//! Lays out the report's stacked bars, in the units of its SVG.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::audit::Activity;

const LEFT: f64 = 60.0;
const WIDTH: f64 = 1080.0;
const BASE: f64 = 170.0;
const HEIGHT: f64 = 155.0;
/// So that one denial shows beside a million reads.
const LEAST_HEIGHT: f64 = 2.0;
const LEAST_SLOTS: i64 = 24;
const ENDINGS: [&str; 4] = ["ok", "denied", "held", "failed"];

/// Null if nothing happened.
pub(super) fn draw(activity: &Activity) -> Value {
    let Some((&first, _)) = activity.bars.first_key_value() else {
        return Value::Null;
    };
    let seconds = activity.bar_seconds();
    let slots = activity.length().max(LEAST_SLOTS);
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
        let present = ENDINGS.iter().zip(counts).filter(|(_, count)| **count > 0);
        let parts: Vec<Value> = present
            .map(|(ending, &count)| {
                let height = (HEIGHT * count as f64 / top as f64).max(LEAST_HEIGHT);
                y -= height;
                json!({ "ending": ending, "count": count, "y": short(y), "height": short(height) })
            })
            .collect();
        json!({ "x": short(x(second)), "time": label(second, "%Y-%m-%d %H:%M:%S"), "parts": parts })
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
        "bar_width": short(step * 0.82),
        "bars": activity.bars.iter().map(bar).collect::<Vec<_>>(),
        "ticks": ticks.map(|second| json!({ "x": short(x(second)), "label": label(second, format) })).collect::<Vec<_>>(),
        "levels": ([0, 1, 2].map(|half| json!({ "y": short(BASE - HEIGHT * half as f64 / 2.0), "count": top / 2 * half }))),
    })
}

/// An even number that is easy to read.
fn round_up(count: u64) -> u64 {
    let unit = 10_u64.pow(count.max(1).ilog10());
    count.next_multiple_of(unit).next_multiple_of(2)
}

fn label(second: i64, format: &str) -> String {
    Timestamp::from_second(second)
        .map(|time| time.strftime(format).to_string())
        .unwrap_or_default()
}

fn short(length: f64) -> String {
    format!("{length:.1}")
}
