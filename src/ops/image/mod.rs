//! Resizes, crops and rotates an image with all its frames or pages, from a read permit to a write permit.

mod budget;
mod encode;
mod encode_frames;
mod format;
mod frames;
mod picture;
mod pixels;
mod rotate;
mod source;
mod tiff_codecs;
mod tiff_colours;
mod tiff_pages;
pub(crate) mod view;

use image::metadata::Orientation;
use image::{ImageBuffer, Pixel, imageops};
use serde::{Deserialize, Serialize};

use encode_frames::Animation;
pub(crate) use format::Format;
use picture::Picture;
use pixels::{Buffer, Size, area, fit, has_wide_samples, oriented, scale, within_limits};
pub(super) use source::Source;

use crate::base::control::CallControl;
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

/// What an edit wrote.
#[derive(Serialize)]
pub(crate) struct Written {
    /// Of the first page.
    width: u32,
    height: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    frames: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pages: Option<usize>,
    /// What the source has and the result lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub(crate) fn transform(access: &Access, from: &str, to: &str, edit: &Edit) -> Outcome<Written> {
    // The write permit is taken first, so that two in-place edits of one file run one after the other.
    let permit = access.write(to, None)?;
    let mut file = access.read(from)?;
    let is_in_place = permit.may_replace(&file.path);
    let format = Format::named(to)?;
    let mut source = Source::open(&mut file, from, access)?;
    let plays = source.plays().filter(|_| format.holds_frames());
    if plays.is_none() && (source.plays().is_some() || format != Format::Tiff) {
        source.keep_only_first();
    }
    if let Some(lost) = source.lost_pictures().filter(|_| is_in_place) {
        let message = format!(
            "Writing '{to}' over itself would lose {lost}. Write to another file: .gif, .webp and .png hold frames, \
             and .tiff holds pages."
        );
        return Err(Code::Validation.because("would_lose_frames", message));
    }

    let (steps, further_pixels) = plan_all(edit, &source, format, access.limits)?;
    let count = steps.len();
    let size = steps.first().map(|(_, size)| *size).unwrap_or_default();
    let mut pictures = source.decode(further_pixels, access)?;
    let edited = steps
        .into_iter()
        .map(|(step, size)| apply(&step, size, pictures.take_one()?, access.control));
    let bytes = match plays {
        Some(plays) => Animation { size, count, plays }.encode(format, edited)?,
        None => encode::pages(format, edited)?,
    };
    permit.replace(|out| out.write_all(&bytes))?;
    Ok(Written {
        width: size.0,
        height: size.1,
        frames: plays.map(|_| count),
        pages: (plays.is_none() && count > 1).then_some(count),
        note: pictures.note(),
    })
}

fn apply(step: &Step, size: Size, mut picture: Picture, control: &CallControl) -> Outcome<Picture> {
    // Scaling comes before turning upright, which is then far less work for a shrunken photo.
    if let Step::Scale { to } = *step {
        picture.pixels = scale(picture.pixels, oriented(to, picture.orientation))?;
    }
    picture.turn_upright();
    if let Step::RightAngle(turn) = *step {
        picture.turn(turn);
    }
    let pixels = picture.pixels;
    picture.pixels = match *step {
        Step::RightAngle(_) => pixels,
        Step::Scale { to } if to == size => pixels,
        Step::Scale { .. } if has_wide_samples(pixels.color()) => centre(&pixels.into_rgba16(), size).into(),
        Step::Scale { .. } => centre(&pixels.into_rgba8(), size).into(),
        Step::Crop { x, y } => pixels.crop_imm(x, y, size.0, size.1),
        Step::AnyAngle { degrees } => rotate::by_degrees(pixels, degrees, size, control)?,
    };
    control.step()?;
    Ok(picture)
}

/// For each picture, its step and the size of its result. Then the pixels that are held besides a source picture.
fn plan_all(edit: &Edit, source: &Source, format: Format, limits: &Limits) -> Outcome<(Vec<(Step, Size)>, u64)> {
    let count = source.sizes().len();
    let mut steps = Vec::with_capacity(count);
    let mut result_pixels = 0;
    let mut scratch_pixels = 0;
    for shown in source.sizes() {
        let (step, size, scratch) = plan(edit, shown, limits).map_err(|mut failure| {
            if !steps.is_empty() {
                failure.message = format!("Page {}: {}", steps.len() + 1, failure.message);
            }
            failure
        })?;
        format.require_fits(size)?;
        result_pixels += area(size);
        scratch_pixels = scratch.max(scratch_pixels);
        steps.push((step, size));
    }
    // Sources are decoded one at a time, but the whole result is in memory before it is written.
    if result_pixels > limits.image_pixels {
        let message = format!(
            "The result's {count} {}s have {result_pixels} pixels together, over the limit of {} \
             (--max-image-pixels). Use a smaller size.",
            source.noun(),
            limits.image_pixels
        );
        return Err(Code::LimitExceeded.because("image_too_large", message));
    }
    Ok((steps, result_pixels + scratch_pixels))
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

fn centre<P: Pixel>(pixels: &Buffer<P>, (width, height): Size) -> Buffer<P> {
    let mut canvas = ImageBuffer::new(width, height);
    let left = (width - pixels.width()) / 2;
    let top = (height - pixels.height()) / 2;
    imageops::replace(&mut canvas, pixels, left.into(), top.into());
    canvas
}
