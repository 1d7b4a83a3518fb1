//! Rotates by any angle, with bicubic sampling of premultiplied colours.

use image::{DynamicImage, Pixel};

use super::pixels::{Buffer, Size, has_wide_samples};
use crate::base::control::CallControl;
use crate::base::failure::Outcome;

/// The smallest canvas that holds the rotated image.
pub(super) fn canvas((width, height): Size, degrees: f64) -> (u64, u64) {
    let (sin, cos) = degrees.to_radians().sin_cos();
    // A rounding error must not add a row.
    let span = |along: u32, across: u32| (f64::from(along) * cos.abs() + f64::from(across) * sin.abs() - 1e-6).ceil();
    (span(width, height) as u64, span(height, width) as u64)
}

/// Clockwise, about the centre, onto a transparent canvas.
pub(super) fn by_degrees(
    pixels: DynamicImage,
    degrees: f64,
    canvas: Size,
    control: &CallControl,
) -> Outcome<DynamicImage> {
    Ok(if has_wide_samples(pixels.color()) {
        resample(&pixels.into_rgba16(), degrees, canvas, control, |sample| {
            (sample + 0.5) as u16
        })?
        .into()
    } else {
        resample(&pixels.into_rgba8(), degrees, canvas, control, |sample| {
            (sample + 0.5) as u8
        })?
        .into()
    })
}

/// `P` has four samples, alpha last. `round` saturates, which clips the filter's overshoot.
fn resample<P: Pixel<Subpixel: Into<f32>>>(
    source: &Buffer<P>,
    degrees: f64,
    (width, height): Size,
    control: &CallControl,
    round: impl Fn(f32) -> P::Subpixel,
) -> Outcome<Buffer<P>> {
    let (sin, cos) = degrees.to_radians().sin_cos();
    let middle = |side: u32| f64::from(side - 1) / 2.0;
    let pixels = source.as_raw().as_chunks::<4>().0;
    let (columns, rows) = source.dimensions();
    let mut canvas = Buffer::<P>::new(width, height);
    for (y, line) in canvas
        .as_chunks_mut::<4>()
        .0
        .chunks_exact_mut(width as usize)
        .enumerate()
    {
        control.step()?;
        for (x, out) in line.iter_mut().enumerate() {
            let right = x as f64 - middle(width);
            let down = y as f64 - middle(height);
            let across = taps(right * cos + down * sin + middle(columns), columns);
            let mut sum = [0.0; 4];
            for (row, row_weight) in taps(down * cos - right * sin + middle(rows), rows) {
                for (column, weight) in across.clone() {
                    let Some(pixel) = pixels.get(row * columns as usize + column) else {
                        continue;
                    };
                    let [red, green, blue, alpha]: [f32; 4] = pixel.map(Into::into);
                    let cover = alpha * weight * row_weight;
                    sum = [
                        sum[0] + red * cover,
                        sum[1] + green * cover,
                        sum[2] + blue * cover,
                        sum[3] + cover,
                    ];
                }
            }
            let [red, green, blue, alpha] = sum;
            if alpha >= 0.5 {
                *out = [red / alpha, green / alpha, blue / alpha, alpha].map(&round);
            }
        }
    }
    Ok(canvas)
}

/// The Catmull-Rom weights around `at`. What lies outside counts as transparent, which smooths the edges.
fn taps(at: f64, length: u32) -> impl Iterator<Item = (usize, f32)> + Clone {
    let whole = at.floor() as i64;
    let t = (at - at.floor()) as f32;
    let weights = [
        ((1.0 - 0.5 * t) * t - 0.5) * t,
        (1.5 * t - 2.5) * t * t + 1.0,
        ((2.0 - 1.5 * t) * t + 0.5) * t,
        (0.5 * t - 0.5) * t * t,
    ];
    let inside = move |(index, weight): (i64, f32)| {
        (0..i64::from(length))
            .contains(&index)
            .then_some((index as usize, weight))
    };
    (whole - 1..).zip(weights).filter_map(inside)
}
