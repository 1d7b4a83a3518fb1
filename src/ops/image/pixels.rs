//! Sizes and pixel formats that decoding, editing and encoding share, and the limits on a size.

use image::metadata::Orientation;
use image::{ColorType, ImageBuffer, Pixel};

use crate::base::failure::{Code, Outcome};
use crate::base::limits::Limits;

/// Width and height.
pub(crate) type Size = (u32, u32);

/// The resizer's tables grow with a side's length, whatever the area.
const MAX_SIDE_PIXELS: u64 = 1 << 20;

pub(super) type Buffer<P> = ImageBuffer<P, Vec<<P as Pixel>::Subpixel>>;

/// The size after `orientation` is applied.
pub(super) fn oriented((width, height): Size, orientation: Orientation) -> Size {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    match orientation {
        Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => (height, width),
        _ => (width, height),
    }
}

pub(super) fn area((width, height): Size) -> u64 {
    u64::from(width) * u64::from(height)
}

pub(super) fn within_limits((width, height): (u64, u64), subject: &str, limits: &Limits) -> Outcome<Size> {
    let limit = if width.saturating_mul(height) > limits.image_pixels {
        format!("{} pixels (--max-image-pixels)", limits.image_pixels)
    } else if width.max(height) > MAX_SIDE_PIXELS {
        format!("{MAX_SIDE_PIXELS} pixels a side")
    } else {
        return Ok((width as u32, height as u32));
    };
    let message = format!("{subject} measures {width}x{height}, over the limit of {limit}. Use a smaller size.");
    Err(Code::LimitExceeded.because("image_too_large", message))
}

/// Whether a sample has more than 8 bits.
pub(super) fn has_wide_samples(color: ColorType) -> bool {
    color.bytes_per_pixel() > color.channel_count()
}
