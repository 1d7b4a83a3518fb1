//! Reads an image, whatever its name: the header first, and the pixels only once they are known to fit.

use std::fmt::Display;
use std::io::{BufRead, BufReader, Read, Seek};

use image::codecs::tiff::TiffDecoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult};

use super::budget::{Budget, Reservation};
use super::pixels::{Size, area, oriented, within_limits};
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::workspace::{Access, ReadPermit, StoredBytes};

/// Four 32-bit samples.
const MAX_PIXEL_BYTES: u64 = 16;
const MAX_METADATA_BYTES: u64 = 64 << 20;
const MAX_FILE_BYTES_AT_ONCE: u64 = 512 << 20;

// Some decoders hold the whole file before they tell its size. These are always reserved in this order, so no two calls deadlock.
static FILE_BYTES: Budget = Budget::new();
static PIXELS: Budget = Budget::new();

type Decoder<'a> = Box<dyn ImageDecoder + 'a>;

/// An image whose header has been read, and is within the limits.
pub(crate) struct Source<'a> {
    decoder: Decoder<'a>,
    orientation: Orientation,
    profile: Option<Vec<u8>>,
    asked: &'a str,
    _file_budget: Reservation,
}

pub(crate) struct Picture {
    /// As stored, so not yet upright.
    pub pixels: DynamicImage,
    pub orientation: Orientation,
    pub profile: Option<Vec<u8>>,
    _pixel_budget: Reservation,
}

impl<'a> Source<'a> {
    pub(crate) fn open(file: &'a mut ReadPermit, asked: &'a str, access: &Access) -> Outcome<Self> {
        let length = file.size;
        let max_bytes = access.limits.image_pixels * MAX_PIXEL_BYTES + MAX_METADATA_BYTES;
        let mut file = BufReader::with_capacity(64 << 10, file.stored_bytes());
        let format = image::guess_format(file.fill_buf().at(asked)?)
            .ok()
            .filter(ImageFormat::reading_enabled);
        let format = format.ok_or_else(|| undecodable(asked, "it is not a PNG, JPEG, GIF, WebP, BMP or TIFF image"))?;
        if length > max_bytes {
            let message = format!(
                "'{asked}' has {length} bytes, more than an image within --max-image-pixels needs. Use a smaller file."
            );
            return Err(Code::LimitExceeded.because("image_too_large", message));
        }
        let reservation = FILE_BYTES.reserve(length, MAX_FILE_BYTES_AT_ONCE, access.control)?;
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
        let (mut decoder, profile) = header(file, format, max_bytes).map_err(|error| explain(error, asked, access))?;
        let (width, height) = decoder.dimensions();
        within_limits((width.into(), height.into()), &format!("'{asked}'"), access.limits)?;
        if width == 0 || height == 0 {
            return Err(undecodable(asked, "it has no pixels"));
        }
        Ok(Self {
            // Viewers show an image with broken EXIF data as it is stored.
            orientation: decoder.orientation().unwrap_or(Orientation::NoTransforms),
            decoder,
            profile,
            asked,
            _file_budget: reservation,
        })
    }

    /// The size as shown, after the EXIF orientation.
    pub(crate) fn size(&self) -> Size {
        oriented(self.decoder.dimensions(), self.orientation)
    }

    /// `further_pixels` are those that the caller will allocate while it holds the picture.
    pub(crate) fn decode(self, further_pixels: u64, access: &Access) -> Outcome<Picture> {
        let reservation = PIXELS.reserve(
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
            _pixel_budget: reservation,
        })
    }
}

/// A decoder that allocates at most `max_bytes`, and the colour profile.
fn header<'a>(
    file: BufReader<StoredBytes<'a, '_>>,
    format: ImageFormat,
    max_bytes: u64,
) -> ImageResult<(Decoder<'a>, Option<Vec<u8>>)> {
    let mut limits = image::Limits::no_limits();
    limits.max_alloc = Some(max_bytes);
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
        // Reads fail once a call is cancelled or out of time, and a decoder reports that as a broken file.
        (Err(stopped), _) => stopped,
        (_, ImageError::Limits(_)) => {
            let message = format!("'{asked}' needs more memory than --max-image-pixels allows. Use a smaller image.");
            Code::LimitExceeded.because("image_too_large", message)
        }
        // Reads also fail where the file holds a secret.
        (_, ImageError::IoError(error)) if error.get_ref().is_some_and(|cause| cause.is::<Failure>()) => {
            Failure::from_io(error, asked)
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
