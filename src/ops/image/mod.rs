//! Resizes, crops and rotates an image, from a read permit to a write permit.

mod budget;
mod encode;
mod pixels;
mod rotate;
mod source;

use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use image::{DynamicImage, GenericImageView, ImageBuffer, Pixel, imageops};
use serde::{Deserialize, Serialize};

use encode::OutputFormat;
use pixels::{Buffer, Size, area, has_wide_samples, oriented, within_limits};
pub(super) use source::Source;

use crate::base::failure::{Code, Outcome};
use crate::base::limits::Limits;
use crate::workspace::Access;

/// All measures are of the image as it is shown, after its EXIF orientation.
pub(crate) enum Edit {
    Resize(Resize),
    Crop(Crop),
    Rotate(Rotate),
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Resize {
    width: u64,
    height: u64,
    keep_aspect_ratio: bool,
    pad_to_target: bool,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Crop {
    x: u64,
    y: u64,
    width: u64,
    height: u64,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Rotate {
    /// Clockwise.
    degrees: f64,
}

/// An edit that is known to suit its image and the limits.
enum Step {
    Scale { to: Size },
    Crop { x: u32, y: u32 },
    RightAngle(Orientation),
    AnyAngle { degrees: f64 },
}

/// Returns the size of the image written.
pub(crate) fn transform(access: &Access, from: &str, to: &str, edit: &Edit) -> Outcome<Size> {
    // The write permit is taken first, so that two in-place edits of one file run one after the other.
    let permit = access.write(to, None)?;
    let mut file = access.read(from)?;
    let format = OutputFormat::named(to)?;
    let source = Source::open(&mut file, from, access)?;
    let (step, size, scratch_pixels) = plan(edit, source.size(), access.limits)?;
    format.require_fits(size)?;

    let mut picture = source.decode(area(size) + scratch_pixels, access)?;
    let is_grey = !picture.pixels.color().has_color();
    let mut pixels = std::mem::take(&mut picture.pixels);
    // Scaling comes before turning upright, which is then far less work for a shrunken photo.
    if let Step::Scale { to } = step {
        pixels = scale(pixels, oriented(to, picture.orientation))?;
    }
    pixels.apply_orientation(picture.orientation);
    match step {
        Step::Scale { to } if to == size => {}
        Step::Scale { .. } if has_wide_samples(pixels.color()) => pixels = centre(&pixels.into_rgba16(), size).into(),
        Step::Scale { .. } => pixels = centre(&pixels.into_rgba8(), size).into(),
        Step::Crop { x, y } => pixels = pixels.crop_imm(x, y, size.0, size.1),
        Step::RightAngle(turn) => pixels.apply_orientation(turn),
        Step::AnyAngle { degrees } => pixels = rotate::by_degrees(pixels, degrees, size, access.control)?,
    }
    access.control.step()?;
    let bytes = format.encode(pixels, is_grey, picture.profile.take())?;
    permit.replace(|out| out.write_all(&bytes))?;
    Ok(size)
}

/// The step, the size of its result, and the pixels that it needs on the way.
fn plan(edit: &Edit, shown: Size, limits: &Limits) -> Outcome<(Step, Size, u64)> {
    let old_width = u64::from(shown.0);
    let old_height = u64::from(shown.1);
    let result = |size| within_limits(size, "The result", limits);
    match *edit {
        Edit::Resize(Resize {
            width,
            height,
            keep_aspect_ratio,
            pad_to_target,
        }) => {
            let fitted = if keep_aspect_ratio {
                fit(shown, (width, height))
            } else {
                (width, height)
            };
            let size = result(if pad_to_target { (width, height) } else { fitted })?;
            let to = result(fitted)?;
            // One direction is scaled at a time, so a tall strip made wide passes through a huge square.
            let halfway = if fitted.0 * old_height > old_width * fitted.1 {
                (fitted.0, old_height)
            } else {
                (old_width, fitted.1)
            };
            Ok((
                Step::Scale { to },
                size,
                area(within_limits(halfway, "The image, halfway stretched,", limits)?),
            ))
        }
        Edit::Crop(Crop { x, y, width, height }) => {
            if x.saturating_add(width) > old_width || y.saturating_add(height) > old_height {
                let message = format!(
                    "The region of {width}x{height} at x={x}, y={y} reaches outside the image, which is \
                     {old_width}x{old_height}. Choose a region inside it."
                );
                return Err(Code::Validation.because("bad_region", message));
            }
            Ok((
                Step::Crop {
                    x: x as u32,
                    y: y as u32,
                },
                (width as u32, height as u32),
                0,
            ))
        }
        Edit::Rotate(Rotate { degrees }) => {
            let turn = match degrees.rem_euclid(360.0) {
                0.0 | 360.0 => Orientation::NoTransforms,
                90.0 => Orientation::Rotate90,
                180.0 => Orientation::Rotate180,
                270.0 => Orientation::Rotate270,
                degrees => {
                    return Ok((
                        Step::AnyAngle { degrees },
                        result(rotate::canvas(shown, degrees))?,
                        area(shown),
                    ));
                }
            };
            Ok((Step::RightAngle(turn), oriented(shown, turn), 0))
        }
    }
}

/// The largest size of the same proportions that fits in the box.
fn fit((width, height): Size, (max_width, max_height): (u64, u64)) -> (u64, u64) {
    let factor = (max_width as f64 / f64::from(width)).min(max_height as f64 / f64::from(height));
    let scaled = |side: u32, max| ((f64::from(side) * factor).round() as u64).clamp(1, max);
    (scaled(width, max_width), scaled(height, max_height))
}

fn scale(pixels: DynamicImage, size: Size) -> Outcome<DynamicImage> {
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

fn centre<P: Pixel>(pixels: &Buffer<P>, (width, height): Size) -> Buffer<P> {
    let mut canvas = ImageBuffer::new(width, height);
    let left = (width - pixels.width()) / 2;
    let top = (height - pixels.height()) / 2;
    imageops::replace(&mut canvas, pixels, left.into(), top.into());
    canvas
}
