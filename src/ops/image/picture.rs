//! What decoders hand to the edits and the encoders: the outline of a file, and its frames or pages one by one.

use std::error::Error;

use image::error::{DecodingError, ImageFormatHint, LimitError, LimitErrorKind};
use image::metadata::Orientation;
use image::{DynamicImage, ImageError, ImageResult};
use oxiarc_tiff::{Compression, Rational, ResolutionUnit};

use super::pixels::{Size, area, oriented};

/// The most frames or pages that a file may have.
pub(super) const MAX_PICTURES: usize = 10_000;

/// A still image, a page, or a frame as it is shown on top of the earlier ones.
pub(crate) struct Picture {
    /// As stored, so not yet upright.
    pub pixels: DynamicImage,
    pub(super) orientation: Orientation,
    /// Whether the pixels have no colour. An edit may change their type.
    pub(super) is_grey: bool,
    /// Whether some lines could be decoded only in part.
    pub(super) is_damaged: bool,
    pub(super) profile: Option<Vec<u8>>,
    pub(super) delay: Delay,
    /// These two go from one TIFF to another. A fax needs its resolution, since its pixels are not square.
    pub(super) resolution: Option<(Rational, Rational, ResolutionUnit)>,
    pub(super) compression: Compression,
}

impl Picture {
    pub(super) fn new(pixels: DynamicImage) -> Self {
        Self {
            is_grey: !pixels.color().has_color(),
            pixels,
            orientation: Orientation::NoTransforms,
            is_damaged: false,
            profile: None,
            delay: Delay::new(0, 1),
            resolution: None,
            compression: Compression::None,
        }
    }

    pub(crate) fn turn_upright(&mut self) {
        let orientation = std::mem::replace(&mut self.orientation, Orientation::NoTransforms);
        self.turn(orientation);
    }

    pub(super) fn turn(&mut self, turn: Orientation) {
        self.pixels.apply_orientation(turn);
        let swaps_sides = oriented((0, 1), turn) != (0, 1);
        if let Some((across, down, _)) = self.resolution.as_mut().filter(|_| swaps_sides) {
            std::mem::swap(across, down);
        }
    }
}

/// How long a frame is shown, as a fraction of a second.
#[derive(Clone, Copy)]
pub(super) struct Delay {
    pub ticks: u32,
    pub ticks_per_second: u16,
}

impl Delay {
    pub(super) fn new(ticks: u32, ticks_per_second: u16) -> Self {
        Self {
            ticks,
            ticks_per_second,
        }
    }

    /// In ticks of another length, rounded.
    pub(super) fn at(self, ticks_per_second: u16) -> u32 {
        (f64::from(self.ticks) * f64::from(ticks_per_second) / f64::from(self.ticks_per_second)).round() as u32
    }
}

/// What is known of a picture before it is decoded.
#[derive(Clone, Copy)]
pub(super) struct Header {
    /// As stored.
    pub size: Size,
    pub orientation: Orientation,
    /// The memory that decoding takes, in pixels.
    pub cost: u64,
}

impl Header {
    pub(super) fn new(size: Size, orientation: Orientation) -> Self {
        Self {
            size,
            orientation,
            cost: area(size),
        }
    }
}

/// What a file holds.
#[derive(Default)]
pub(super) struct Outline {
    /// One for each frame or page.
    pub headers: Vec<Header>,
    /// How often an animation plays, with 0 for ever.
    pub plays: Option<u32>,
    /// Whether something that cannot be decoded follows the last picture.
    pub has_broken_end: bool,
    /// What else the file holds that no picture includes, such as previews.
    pub extras: Vec<&'static str>,
}

/// Decodes each picture of an [`Outline`] when it is asked for.
pub(super) type Decoded<'a> = Box<dyn Iterator<Item = ImageResult<Picture>> + 'a>;

pub(super) fn malformed(why: impl Into<Box<dyn Error + Send + Sync>>) -> ImageError {
    ImageError::Decoding(DecodingError::new(ImageFormatHint::Unknown, why))
}

pub(super) fn out_of_memory() -> ImageError {
    ImageError::Limits(LimitError::from_kind(LimitErrorKind::InsufficientMemory))
}
