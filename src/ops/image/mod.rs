//! Resizes, crops and rotates an image, from a read permit to a write permit.

mod budget;
mod rotate;
mod source;
mod target;

use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use image::{ColorType, DynamicImage, GenericImageView, ImageBuffer, Pixel, imageops};
use serde::{Deserialize, Serialize};

pub(super) use source::Source;
use target::Target;

use crate::base::failure::{Code, Outcome};
use crate::base::limits::Limits;
use crate::workspace::Access;

/// Width and height.
pub(crate) type Size = (u32, u32);

/// The resizer's tables grow with a side's length, whatever the area.
const LONGEST_SIDE: u64 = 1 << 20;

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
    Cut { x: u32, y: u32 },
    Turn(Orientation),
    Tilt { degrees: f64 },
}

/// Returns the size of the image written.
pub(crate) fn transform(access: &Access, from: &str, to: &str, edit: &Edit) -> Outcome<Size> {
    // The target comes first, so that two edits of one file in place follow each other.
    let permit = access.write(to, None)?;
    let file = access.read(from)?;
    let target = Target::named(to)?;
    let source = Source::open(file, from, access)?;
    let (step, size, between) = plan(edit, source.size(), access.limits)?;
    target.require_room(size)?;

    let mut picture = source.decode(area(size) + between, access)?;
    let is_grey = !picture.pixels.color().has_color();
    let mut pixels = std::mem::take(&mut picture.pixels);
    // Scaling comes before turning upright, which is then far less work for a shrunken photo.
    if let Step::Scale { to } = step {
        pixels = scale(pixels, source::turned(to, picture.orientation))?;
    }
    pixels.apply_orientation(picture.orientation);
    match step {
        Step::Scale { to } if to == size => {}
        Step::Scale { .. } if is_deep(pixels.color()) => pixels = centre(&pixels.into_rgba16(), size).into(),
        Step::Scale { .. } => pixels = centre(&pixels.into_rgba8(), size).into(),
        Step::Cut { x, y } => pixels = pixels.crop_imm(x, y, size.0, size.1),
        Step::Turn(turn) => pixels.apply_orientation(turn),
        Step::Tilt { degrees } => pixels = rotate::tilt(pixels, degrees, size, access.control)?,
    }
    access.control.step()?;
    let bytes = target.encode(pixels, is_grey, picture.profile.take())?;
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
                Step::Cut {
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
                        Step::Tilt { degrees },
                        result(rotate::canvas(shown, degrees))?,
                        area(shown),
                    ));
                }
            };
            Ok((Step::Turn(turn), source::turned(shown, turn), 0))
        }
    }
}

/// The largest size of the same proportions that fits in the box.
fn fit((width, height): Size, (most_width, most_height): (u64, u64)) -> (u64, u64) {
    let factor = (most_width as f64 / f64::from(width)).min(most_height as f64 / f64::from(height));
    let scaled = |side: u32, most| ((f64::from(side) * factor).round() as u64).clamp(1, most);
    (scaled(width, most_width), scaled(height, most_height))
}

fn area((width, height): Size) -> u64 {
    u64::from(width) * u64::from(height)
}

fn within_limits((width, height): (u64, u64), subject: &str, limits: &Limits) -> Outcome<Size> {
    let limit = if width.saturating_mul(height) > limits.image_pixels {
        format!("{} pixels (--max-image-pixels)", limits.image_pixels)
    } else if width.max(height) > LONGEST_SIDE {
        format!("{LONGEST_SIDE} pixels a side")
    } else {
        return Ok((width as u32, height as u32));
    };
    let message = format!("{subject} measures {width}x{height}, over the limit of {limit}. Use a smaller size.");
    Err(Code::LimitExceeded.because("image_too_large", message))
}

/// Whether a sample has more than 8 bits.
fn is_deep(color: ColorType) -> bool {
    color.bytes_per_pixel() > color.channel_count()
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

type Buffer<P> = ImageBuffer<P, Vec<<P as Pixel>::Subpixel>>;

fn centre<P: Pixel>(pixels: &Buffer<P>, (width, height): Size) -> Buffer<P> {
    let mut canvas = ImageBuffer::new(width, height);
    let left = (width - pixels.width()) / 2;
    let top = (height - pixels.height()) / 2;
    imageops::replace(&mut canvas, pixels, left.into(), top.into());
    canvas
}
