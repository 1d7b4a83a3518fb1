//! Reads an image, whatever its name: the headers first, and the pixels only once they are known to fit.

use std::error::Error;
use std::fmt::Display;
use std::io::{BufRead, BufReader, Read, Seek};
use std::panic::{AssertUnwindSafe, catch_unwind};

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult};

use super::budget::{Budget, Reservation};
use super::format::Format;
use super::picture::{Decoded, Header, MAX_PICTURES, Outline, Picture, malformed, out_of_memory};
use super::pixels::{MAX_PIXEL_BYTES, Size, oriented, within_limits};
use super::{frames, tiff_pages};
use crate::base::control::CallControl;
use crate::base::failure::{At, Code, Failure, Outcome};
use crate::workspace::{Access, ReadPermit};

const MAX_METADATA_BYTES: u64 = 64 << 20;
const MAX_FILE_BYTES_AT_ONCE: u64 = 512 << 20;

// Some decoders hold the whole file before they tell its size. These are always reserved in this order, so no two calls deadlock.
static FILE_BYTES: Budget = Budget::new();
static PIXELS: Budget = Budget::new();

/// An image whose headers have been read, and are within the limits.
pub(crate) struct Source<'a> {
    pub(super) format: Format,
    outline: Outline,
    /// How many of the pictures are to be decoded.
    wanted: usize,
    decoded: Decoded<'a>,
    asked: &'a str,
    file_budget: Reservation,
}

/// The frames or pages. Each is decoded when it is asked for, and must be dropped before the next.
pub(crate) struct Pictures<'a> {
    decoded: Decoded<'a>,
    left: usize,
    left_out: Vec<String>,
    has_damage: bool,
    asked: &'a str,
    control: &'a CallControl,
    _budgets: [Reservation; 2],
}

impl<'a> Source<'a> {
    pub(crate) fn open(file: &'a mut ReadPermit, asked: &'a str, access: &Access) -> Outcome<Self> {
        let length = file.size;
        let max_bytes = access.limits.image_pixels * MAX_PIXEL_BYTES + MAX_METADATA_BYTES;
        let mut file = BufReader::with_capacity(64 << 10, file.stored_bytes());
        let format = Format::of(file.fill_buf().at(asked)?)
            .ok_or_else(|| undecodable(asked, "it is not a PNG, JPEG, GIF, WebP, BMP or TIFF image"))?;
        if length > max_bytes {
            let message = format!(
                "'{asked}' has {length} bytes, more than an image within --max-image-pixels needs. Use a smaller file."
            );
            return Err(Code::LimitExceeded.because("image_too_large", message));
        }
        let file_budget = FILE_BYTES.reserve(length, MAX_FILE_BYTES_AT_ONCE, access.control)?;
        let (outline, decoded) = run_decoder(asked, access.control, || survey(file, format, length, max_bytes))?;
        if outline.headers.len() > MAX_PICTURES {
            let message = format!("'{asked}' has over {MAX_PICTURES} frames or pages, which is the limit. Split it.");
            return Err(Code::LimitExceeded.because("image_too_large", message));
        }
        let subject = format!("'{asked}'");
        for header in &outline.headers {
            let (width, height) = header.size;
            within_limits((width.into(), height.into()), &subject, access.limits)?;
            if width == 0 || height == 0 {
                return Err(undecodable(asked, "it has no pixels"));
            }
            if header.cost > max_bytes / MAX_PIXEL_BYTES {
                return Err(explain(out_of_memory(), asked, access.control));
            }
        }
        Ok(Self {
            format,
            wanted: outline.headers.len(),
            outline,
            decoded,
            asked,
            file_budget,
        })
    }

    /// How often it plays, with 0 for ever, if it is an animation.
    pub(crate) fn plays(&self) -> Option<u32> {
        self.outline.plays
    }

    /// What its pictures are called.
    pub(crate) fn noun(&self) -> &'static str {
        if self.plays().is_some() { "frame" } else { "page" }
    }

    pub(crate) fn keep_only_first(&mut self) {
        self.wanted = 1;
    }

    /// The size of each picture that is to be decoded, as shown after its EXIF orientation.
    pub(crate) fn sizes(&self) -> impl ExactSizeIterator<Item = Size> {
        let headers = self.outline.headers.iter().take(self.wanted);
        headers.map(|header| oriented(header.size, header.orientation))
    }

    /// The frames or pages that will not be decoded, in words.
    pub(super) fn lost_pictures(&self) -> Option<String> {
        let noun = self.noun();
        let count = self.outline.headers.len();
        match (self.wanted < count, self.outline.has_broken_end) {
            (true, false) => Some(format!("all but the first of {count} {noun}s")),
            (true, true) => Some(format!("all but the first of {count} or more {noun}s")),
            (false, true) => Some(format!("what follows {noun} {count}, which cannot be decoded")),
            (false, false) => None,
        }
    }

    /// `further_pixels` are those that the caller will allocate while it holds the pictures.
    pub(crate) fn decode(self, further_pixels: u64, access: &Access<'a>) -> Outcome<Pictures<'a>> {
        let costs = self.outline.headers.iter().take(self.wanted).map(|header| header.cost);
        let cost = costs.max().unwrap_or(0) + further_pixels;
        let pixel_budget = PIXELS.reserve(cost, access.limits.image_pixels, access.control)?;
        let extras = self.outline.extras.iter().map(ToString::to_string);
        Ok(Pictures {
            left_out: self.lost_pictures().into_iter().chain(extras).collect(),
            has_damage: false,
            decoded: self.decoded,
            left: self.wanted,
            asked: self.asked,
            control: access.control,
            _budgets: [self.file_budget, pixel_budget],
        })
    }
}

impl Pictures<'_> {
    /// The next picture, which the headers have promised.
    pub(crate) fn take_one(&mut self) -> Outcome<Picture> {
        let missing = || Err(malformed("a frame is missing"));
        let picture = run_decoder(self.asked, self.control, || self.decoded.next().unwrap_or_else(missing))?;
        self.has_damage |= picture.is_damaged;
        self.left = self.left.saturating_sub(1);
        if self.left == 0 {
            // The decoder's buffers can be as large as the picture.
            self.decoded = Box::new(std::iter::empty());
        }
        self.control.step()?;
        Ok(picture)
    }

    /// A sentence on all that the file holds beyond the pictures. Ask for it after the last.
    pub(crate) fn note(&self) -> Option<String> {
        let damage = self.has_damage.then_some("the garbled parts of some fax lines");
        let parts: Vec<_> = self.left_out.iter().map(String::as_str).chain(damage).collect();
        (!parts.is_empty()).then(|| format!("Left out: {}.", parts.join("; ")))
    }
}

fn survey<'a>(
    mut file: impl BufRead + Seek + 'a,
    format: Format,
    length: u64,
    max_bytes: u64,
) -> ImageResult<(Outline, Decoded<'a>)> {
    let mut outline = Outline::default();
    let codec = match format {
        Format::Tiff => return tiff_pages::open(file, length, max_bytes),
        Format::Jpeg => {
            let mut bytes = Vec::with_capacity(length as usize);
            file.by_ref().take(length).read_to_end(&mut bytes)?;
            outline.extras.extend(survey_jpeg(&bytes)?);
            ImageFormat::Jpeg
        }
        Format::Png => ImageFormat::Png,
        Format::Gif => ImageFormat::Gif,
        Format::WebP => ImageFormat::WebP,
        Format::Bmp => ImageFormat::Bmp,
    };
    let animation = frames::survey(&mut file, format, max_bytes)?;
    file.rewind()?;
    let (header, profile, decoded) = if let Some((count, animation)) = animation {
        let (_, mut header, profile) = still(&mut file, codec, max_bytes)?;
        // A frame is drawn from a patch onto a canvas, which is then copied.
        header.cost = (3 * header.cost).min(max_bytes / MAX_PIXEL_BYTES);
        outline = animation;
        outline.headers = vec![header; count.min(MAX_PICTURES + 1)];
        file.rewind()?;
        (header, profile, frames::decode(file, format, max_bytes)?)
    } else {
        let (decoder, header, profile) = still(file, codec, max_bytes)?;
        outline.headers.push(header);
        let only = std::iter::once_with(|| DynamicImage::from_decoder(decoder).map(Picture::new));
        (header, profile, Box::new(only) as Decoded)
    };
    let complete = move |picture: Picture| Picture {
        orientation: header.orientation,
        profile: profile.clone(),
        ..picture
    };
    Ok((outline, Box::new(decoded.map(move |picture| picture.map(&complete)))))
}

type Decoder<'a> = Box<dyn ImageDecoder + 'a>;

/// A decoder that allocates at most `max_bytes`, the header, and the colour profile.
fn still<'a>(
    file: impl BufRead + Seek + 'a,
    codec: ImageFormat,
    max_bytes: u64,
) -> ImageResult<(Decoder<'a>, Header, Option<Vec<u8>>)> {
    let mut limits = image::Limits::no_limits();
    limits.max_alloc = Some(max_bytes);
    let mut reader = ImageReader::with_format(file, codec);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let profile = decoder.icc_profile().ok().flatten();
    // Viewers show an image with broken EXIF data as it is stored.
    let exif = decoder.exif_metadata().ok().flatten().unwrap_or_default();
    // Many programs copy JPEG's prefix into a WebP or a PNG.
    let orientation = Orientation::from_exif_chunk(exif.strip_prefix(b"Exif\0\0").unwrap_or(&exif));
    let header = Header::new(decoder.dimensions(), orientation.unwrap_or(Orientation::NoTransforms));
    Ok((Box::new(decoder), header, profile))
}

/// Fails if the file is cut short, since the decoder would quietly paint the missing part grey. A thumbnail has an
/// end marker of its own and phones append videos, so the marker is looked for from the first scan on.
///
/// Returns what is appended, if it is another picture or a video.
fn survey_jpeg(bytes: &[u8]) -> ImageResult<Option<&'static str>> {
    let cut_short = || malformed("the JPEG data is cut short");
    let mut rest = bytes.get(2..).unwrap_or_default();
    loop {
        let skipped = match *rest {
            [0xff, 0xda, ..] => break,
            [0xff, 0xc0..=0xfe, high, low, ..] => 2 + usize::from(u16::from_be_bytes([high, low])),
            [_, ..] => 1,
            [] => return Err(cut_short()),
        };
        rest = rest.get(skipped..).unwrap_or_default();
    }
    let end = memchr::memmem::find(rest, &[0xff, 0xd9]).ok_or_else(cut_short)?;
    let appended = rest.get(end..).unwrap_or_default();
    let signatures: [&[u8]; 2] = [b"\xff\xd8\xff", b"ftyp"];
    let has_more = signatures
        .iter()
        .any(|signature| memchr::memmem::find(appended, signature).is_some());
    Ok(has_more.then_some("the pictures or video appended to the photo"))
}

/// All of a decoder's work goes through here, since a malformed file can make it panic.
fn run_decoder<T>(asked: &str, control: &CallControl, work: impl FnOnce() -> ImageResult<T>) -> Outcome<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(malformed("the decoder failed on it")))
        .map_err(|error| explain(error, asked, control))
}

fn explain(error: ImageError, asked: &str, control: &CallControl) -> Failure {
    match (control.check(), error) {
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
        (_, error) => {
            let why = match &error {
                ImageError::Decoding(error) => error.source().map(ToString::to_string),
                _ => None,
            };
            undecodable(
                asked,
                why.unwrap_or_else(|| error.to_string()).trim().trim_end_matches('.'),
            )
        }
    }
}

fn undecodable(asked: &str, why: impl Display) -> Failure {
    Code::Io.because(
        "bad_image",
        format!("'{asked}' cannot be decoded: {why}. Check the file, or export it again."),
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::{CallControl, run_decoder};

    #[test]
    fn a_decoder_that_panics_has_met_a_bad_image() {
        let control = CallControl::new(Duration::from_secs(3600));
        let failure = run_decoder::<()>("a.png", &control, || panic!("index out of bounds")).unwrap_err();
        assert_eq!(failure.reason, "bad_image");
        assert!(failure.message.contains("'a.png' cannot be decoded"));
    }
}
