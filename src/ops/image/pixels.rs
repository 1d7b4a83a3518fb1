//! Sizes, pixel formats and scaling, which decoding, editing and encoding share, and the limits on a size.

use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, GenericImageView, ImageBuffer, Pixel};

use crate::base::failure::{Code, Outcome};
use crate::base::limits::Limits;

/// Width and height.
pub(crate) type Size = (u32, u32);

/// Four 32-bit samples.
pub(super) const MAX_PIXEL_BYTES: u64 = 16;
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

/// The largest size of the same proportions that fits in the box.
pub(super) fn fit((width, height): Size, (max_width, max_height): (u64, u64)) -> (u64, u64) {
    let factor = (max_width as f64 / f64::from(width)).min(max_height as f64 / f64::from(height));
    let scaled = |side: u32, max| ((f64::from(side) * factor).round() as u64).clamp(1, max);
    (scaled(width, max_width), scaled(height, max_height))
}

pub(super) fn scale(pixels: DynamicImage, size: Size) -> Outcome<DynamicImage> {
    if pixels.dimensions() == size {
        return Ok(pixels);
    }
    let mut scaled = DynamicImage::new(size.0, size.1, pixels.color());
    // Premultiplying keeps the colour of invisible pixels out of the edges.
    let options = ResizeOptions::new()
        .resize_alg(ResizeAlg::Convolution(FilterType::Lanczos3))
        .use_alpha(true);
    Resizer::new()
        .resize(&pixels, &mut scaled, &options)
        .map_err(|error| Code::Io.because("bad_image", format!("The image cannot be resized: {error}.")))?;
    Ok(scaled)
}
