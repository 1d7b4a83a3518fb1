//! Turns an image grey and opaque, so that text on a transparent ground is dark on white.
//!
//! No one background suits both dark and light text, so each connected shape is treated on its own. One of
//! an even tone is a letter, and becomes ink. One with detail inside is a panel or an outlined letter,
//! and is inverted if its rim is dark, so that the rim blends into the white.

use image::{DynamicImage, GrayImage};

use crate::base::control::CallControl;
use crate::base::failure::Outcome;

/// The tone of a fainter pixel is mostly rounding error.
const MIN_VISIBLE_ALPHA: u8 = 32;
/// A step in tone between neighbours that counts as detail.
const EDGE_TONE_STEP: u8 = 24;
/// A letter may have one such step for this much rim.
const RIM_PER_EDGE: u64 = 16;

pub(super) fn flatten(pixels: DynamicImage, control: &CallControl) -> Outcome<GrayImage> {
    if !pixels.color().has_alpha() {
        return Ok(pixels.into_luma8());
    }
    let source = pixels.into_luma_alpha8();
    let mut page = GrayImage::from_pixel(source.width(), source.height(), [255].into());
    let mut seen = GrayImage::new(source.width(), source.height());
    let mut shape = Vec::new();
    for (x, y, pixel) in source.enumerate_pixels() {
        if pixel.0[1] < MIN_VISIBLE_ALPHA || seen.get_pixel(x, y).0 == [1] {
            continue;
        }
        shape.clear();
        shape.push((x, y));
        seen.put_pixel(x, y, [1].into());
        let mut visited = 0;
        let mut edges = 0;
        let mut rim = 0;
        let mut rim_tone = 0;
        while let Some(&(x, y)) = shape.get(visited) {
            if visited % (1 << 20) == 0 {
                control.check()?;
            }
            visited += 1;
            let [tone, _] = source.get_pixel(x, y).0;
            for (x, y) in [(x.wrapping_sub(1), y), (x + 1, y), (x, y.wrapping_sub(1)), (x, y + 1)] {
                match source.get_pixel_checked(x, y).map(|pixel| pixel.0) {
                    Some([other, MIN_VISIBLE_ALPHA..=255]) => {
                        edges += u64::from(tone.saturating_sub(other) > EDGE_TONE_STEP);
                        if std::mem::replace(&mut seen.get_pixel_mut(x, y).0, [1]) == [0] {
                            shape.push((x, y));
                        }
                    }
                    Some(_) => {
                        rim += 1;
                        rim_tone += u64::from(tone);
                    }
                    None => {}
                }
            }
        }
        let is_letter = edges * RIM_PER_EDGE < rim;
        let has_dark_rim = rim_tone < 128 * rim;
        for &(x, y) in &shape {
            let [tone, alpha] = source.get_pixel(x, y).0;
            let ink = match (is_letter, has_dark_rim) {
                (true, _) => 255,
                (false, true) => tone,
                (false, false) => 255 - tone,
            };
            page.put_pixel(x, y, [255 - (u16::from(ink) * u16::from(alpha) / 255) as u8].into());
        }
    }
    Ok(page)
}
