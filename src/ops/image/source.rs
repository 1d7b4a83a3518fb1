//! Reads an image, whatever its name: the header first, and the pixels only once they are known to fit.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read, Seek};

use image::codecs::tiff::TiffDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult};

use super::budget::{Budget, Share};
use super::{Size, area, within_limits};
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::workspace::{Access, ReadPermit};

/// Four 32-bit samples.
const WIDEST_PIXEL: u64 = 16;
const METADATA_BYTES: u64 = 64 << 20;
const FILE_BYTES_AT_ONCE: u64 = 512 << 20;

// Some decoders hold the whole file before they tell its size. Always taken in this order.
static FILE_BYTES: Budget = Budget::new();
static PIXELS: Budget = Budget::new();

type Decoder<'a> = Box<dyn ImageDecoder + 'a>;

/// An image whose header has been read, and is within the limits.
pub(crate) struct Source<'a> {
    decoder: Decoder<'a>,
    orientation: Orientation,
    profile: Option<Vec<u8>>,
    asked: &'a str,
    _file: Share,
}

pub(crate) struct Picture {
    /// As stored, so not yet upright.
    pub pixels: DynamicImage,
    pub orientation: Orientation,
    pub profile: Option<Vec<u8>>,
    _share: Share,
}

impl<'a> Source<'a> {
    pub(crate) fn open(file: ReadPermit<'a>, asked: &'a str, access: &Access) -> Outcome<Self> {
        let length = file.size;
        let most_bytes = access.limits.image_pixels * WIDEST_PIXEL + METADATA_BYTES;
        let mut file = BufReader::with_capacity(64 << 10, file);
        let format = image::guess_format(file.fill_buf().at(asked)?)
            .ok()
            .filter(ImageFormat::reading_enabled);
        let format = format.ok_or_else(|| undecodable(asked, "it is not a PNG, JPEG, GIF, WebP, BMP or TIFF image"))?;
        if length > most_bytes {
            let message = format!(
                "'{asked}' has {length} bytes, more than an image within --max-image-pixels needs. Use a smaller file."
            );
            return Err(Code::LimitExceeded.because("image_too_large", message));
        }
        let share = FILE_BYTES.take(length, FILE_BYTES_AT_ONCE, access.control)?;
        if format == ImageFormat::Jpeg {
            let mut bytes = Vec::with_capacity(length as usize);
            file.by_ref()
                .take(length)
                .read_to_end(&mut bytes)
                .and_then(|_| file.rewind())
                .at(asked)?;
            if !is_whole_jpeg(&bytes) {
                return Err(undecodable(asked, "the JPEG data is cut short"));
            }
        }
        let (mut decoder, profile) = header(file, format, most_bytes).map_err(|error| explain(error, asked, access))?;
        let (width, height) = decoder.dimensions();
        if area(within_limits(
            (width.into(), height.into()),
            &format!("'{asked}'"),
            access.limits,
        )?) == 0
        {
            return Err(undecodable(asked, "it has no pixels"));
        }
        // Viewers show an image with broken EXIF data as it is stored.
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        Ok(Self {
            decoder,
            orientation,
            profile,
            asked,
            _file: share,
        })
    }

    /// As shown.
    pub(crate) fn size(&self) -> Size {
        turned(self.decoder.dimensions(), self.orientation)
    }

    /// `further_pixels` are those that the caller will allocate while it holds the picture.
    pub(crate) fn decode(self, further_pixels: u64, access: &Access) -> Outcome<Picture> {
        let share = PIXELS.take(
            area(self.size()) + further_pixels,
            access.limits.image_pixels,
            access.control,
        )?;
        let pixels = DynamicImage::from_decoder(self.decoder).map_err(|error| explain(error, self.asked, access))?;
        access.control.step()?;
        Ok(Picture {
            pixels,
            orientation: self.orientation,
            profile: self.profile,
            _share: share,
        })
    }
}

/// A decoder that allocates at most `most_bytes`, and the colour profile.
fn header<'a>(
    file: BufReader<ReadPermit<'a>>,
    format: ImageFormat,
    most_bytes: u64,
) -> ImageResult<(Decoder<'a>, Option<Vec<u8>>)> {
    let mut limits = image::Limits::no_limits();
    limits.max_alloc = Some(most_bytes);
    if format == ImageFormat::Tiff {
        // Once it has limits, this decoder drops a profile that is large beside the pixels.
        let mut decoder = TiffDecoder::new(file)?;
        let profile = decoder.icc_profile().ok().flatten();
        decoder.set_limits(limits)?;
        return Ok((Box::new(decoder), profile));
    }
    let mut reader = ImageReader::with_format(file, format);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let profile = decoder.icc_profile().ok().flatten();
    Ok((Box::new(decoder), profile))
}

pub(super) fn turned((width, height): Size, orientation: Orientation) -> Size {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    match orientation {
        Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH => (height, width),
        _ => (width, height),
    }
}

/// The decoder would quietly paint a missing part grey. A thumbnail has an end marker of its own and
/// phones append videos, so the marker is looked for from the first scan on.
fn is_whole_jpeg(bytes: &[u8]) -> bool {
    let mut rest = bytes.get(2..).unwrap_or_default();
    loop {
        let skipped = match *rest {
            [0xff, 0xda, ..] => return memchr::memmem::find(rest, &[0xff, 0xd9]).is_some(),
            [0xff, 0xc0..=0xfe, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            [_, ..] => 1,
            [] => return false,
        };
        rest = rest.get(skipped..).unwrap_or_default();
    }
}

fn explain(error: ImageError, asked: &str, access: &Access) -> Failure {
    match (access.control.check(), error) {
        // To a decoder, a call that must stop looks like a broken file.
        (Err(stopped), _) => stopped,
        (_, ImageError::Limits(_)) => {
            let message = format!("'{asked}' needs more memory than --max-image-pixels allows. Use a smaller image.");
            Code::LimitExceeded.because("image_too_large", message)
        }
        (_, error) => undecodable(asked, error.to_string().trim().trim_end_matches('.')),
    }
}

fn undecodable(asked: &str, why: impl Display) -> Failure {
    Code::Io.because(
        "bad_image",
        format!("'{asked}' cannot be decoded: {why}. Check the file, or export it again."),
    )
}
