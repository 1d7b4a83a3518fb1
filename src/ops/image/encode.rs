//! Encodes a still image or the pages of a TIFF, keeping all that the format can hold.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::Cursor;

use image::codecs::{bmp::BmpEncoder, gif::GifEncoder, jpeg::JpegEncoder, png, webp::WebPEncoder};
use image::{ColorType, DynamicImage, ImageEncoder, ImageResult, RgbaImage};
use oxiarc_tiff::{Compression, ImageSpec, Layout, PhotometricInterpretation, SampleFormat, Tag, Value};

use super::format::Format;
use super::picture::Picture;
use super::pixels::has_wide_samples;
use crate::base::failure::{Code, Failure, Outcome};

pub(super) const PNG_LEVEL: u8 = 3;
const JPEG_QUALITY: u8 = 90;
/// The palette search's own default. Its best takes ten times as long.
pub(super) const GIF_SPEED: i32 = 10;

/// Only a TIFF may be given more than one.
pub(super) fn pages(format: Format, mut pictures: impl Iterator<Item = Outcome<Picture>>) -> Outcome<Vec<u8>> {
    match format {
        Format::Tiff => tiff(pictures),
        _ => still(format, pictures.next().ok_or_else(|| unencodable("it is empty"))??),
    }
}

pub(super) fn still(format: Format, picture: Picture) -> Outcome<Vec<u8>> {
    let mut out = Cursor::new(Vec::new());
    match format {
        Format::Png => {
            let effort = png::CompressionType::Level(PNG_LEVEL);
            write(
                png::PngEncoder::new_with_quality(&mut out, effort, png::FilterType::Adaptive),
                format,
                picture,
            )
        }
        Format::Jpeg => write(JpegEncoder::new_with_quality(&mut out, JPEG_QUALITY), format, picture),
        Format::Gif => write(GifEncoder::new_with_speed(&mut out, GIF_SPEED), format, picture),
        Format::WebP => write(WebPEncoder::new_lossless(&mut out), format, picture),
        Format::Bmp => write(BmpEncoder::new(&mut out), format, picture),
        Format::Tiff => return tiff(std::iter::once(Ok(picture))),
    }
    .map_err(unencodable)?;
    Ok(out.into_inner())
}

fn tiff(pictures: impl Iterator<Item = Outcome<Picture>>) -> Outcome<Vec<u8>> {
    let mut encoder = oxiarc_tiff::Encoder::new(Cursor::new(Vec::new())).map_err(unencodable)?;
    for picture in pictures {
        let picture = picture?;
        let mut pixels = storable(Format::Tiff, picture.pixels, picture.is_grey);
        let color = pixels.color();
        let bits = color.bytes_per_pixel() / color.channel_count() * 8;
        let is_float_grey = color == ColorType::Rgb32F && picture.is_grey;
        let channels = match color.channel_count() {
            1 => oxiarc_tiff::ColorType::Gray(bits),
            3 if is_float_grey => oxiarc_tiff::ColorType::Gray(bits),
            3 => oxiarc_tiff::ColorType::Rgb(bits),
            _ => oxiarc_tiff::ColorType::Rgba(bits),
        };
        let mut spec = ImageSpec::new(pixels.width(), pixels.height(), channels).with_compression(picture.compression);
        if bits == 32 {
            spec = spec.with_sample_format(SampleFormat::IeeeFp);
        }
        if picture.compression == Compression::CcittGroup4 {
            // A fax stays one, unless the edit gave it shades.
            let grey = pixels.as_mut_luma8();
            spec = match grey.filter(|grey| grey.iter().all(|tone| matches!(tone, 0 | 255))) {
                Some(grey) => {
                    grey.iter_mut().for_each(|tone| *tone = u8::from(*tone == 0));
                    spec.with_bits_per_sample(vec![1])
                        .with_photometric(PhotometricInterpretation::WhiteIsZero)
                        .with_layout(Layout::Strips {
                            rows_per_strip: grey.height(),
                        })
                }
                None => spec.with_compression(Compression::Lzw),
            };
        }
        spec.resolution = picture.resolution;
        if let Some(profile) = fitting_profile(picture.profile, color.has_color() && !is_float_grey) {
            spec = spec.with_extra_tag(Tag::InterColorProfile.to_u16(), Value::Undefined(profile));
        }
        let samples: Cow<[u8]> = if is_float_grey {
            pixels
                .as_bytes()
                .as_chunks::<4>()
                .0
                .iter()
                .step_by(3)
                .flatten()
                .copied()
                .collect()
        } else {
            pixels.as_bytes().into()
        };
        encoder.write_image(&spec, &samples).map_err(unencodable)?;
    }
    Ok(encoder.finish().map_err(unencodable)?.into_inner())
}

/// A profile for other channels, such as those of a CMYK source, would falsify the colours.
pub(super) fn fitting_profile(profile: Option<Vec<u8>>, has_colour: bool) -> Option<Vec<u8>> {
    let space: &[u8] = if has_colour { b"RGB " } else { b"GRAY" };
    profile.filter(|profile| profile.get(16..20) == Some(space))
}

pub(super) fn unencodable(why: impl Display) -> Failure {
    Code::Io.because(
        "unencodable",
        format!("The result cannot be encoded: {why}. Write another format."),
    )
}

fn storable(format: Format, mut pixels: DynamicImage, is_grey: bool) -> DynamicImage {
    let color = pixels.color();
    match format {
        Format::Gif => return threshold_alpha(pixels.into_rgba8()).into(),
        Format::Tiff if matches!(color, ColorType::Rgb32F | ColorType::Rgba32F) => return pixels,
        Format::Jpeg if color.has_alpha() => pixels = on_white(pixels.into_rgba8()).into(),
        _ => {}
    }
    let has_alpha = color.has_alpha() && format != Format::Jpeg;
    let is_grey = is_grey && !(has_alpha && matches!(format, Format::Tiff | Format::Bmp));
    match (
        is_grey,
        has_alpha,
        has_wide_samples(color) && matches!(format, Format::Png | Format::Tiff),
    ) {
        (true, false, false) => pixels.into_luma8().into(),
        (true, false, true) => pixels.into_luma16().into(),
        (true, true, false) => pixels.into_luma_alpha8().into(),
        (true, true, true) => pixels.into_luma_alpha16().into(),
        (false, false, false) => pixels.into_rgb8().into(),
        (false, false, true) => pixels.into_rgb16().into(),
        (false, true, false) => pixels.into_rgba8().into(),
        (false, true, true) => pixels.into_rgba16().into(),
    }
}

fn write(mut encoder: impl ImageEncoder, format: Format, picture: Picture) -> ImageResult<()> {
    let pixels = storable(format, picture.pixels, picture.is_grey);
    if let Some(profile) = fitting_profile(picture.profile, pixels.color().has_color() || format == Format::WebP) {
        // This fails for GIF and BMP, whose encoders cannot store a profile.
        let _ = encoder.set_icc_profile(profile);
    }
    encoder.write_image(
        pixels.as_bytes(),
        pixels.width(),
        pixels.height(),
        pixels.color().into(),
    )
}

fn on_white(mut pixels: RgbaImage) -> RgbaImage {
    for pixel in pixels.pixels_mut() {
        let [red, green, blue, alpha] = pixel.0;
        let blend = |sample: u8| 255 - ((u32::from(255 - sample) * u32::from(alpha) + 127) / 255) as u8;
        pixel.0 = [blend(red), blend(green), blend(blue), 255];
    }
    pixels
}

/// GIF has one transparent colour, and its encoder would make the faintest pixel opaque.
pub(super) fn threshold_alpha(mut pixels: RgbaImage) -> RgbaImage {
    for pixel in pixels.pixels_mut() {
        let [red, green, blue, alpha] = pixel.0;
        pixel.0 = if alpha < 128 { [0; 4] } else { [red, green, blue, 255] };
    }
    pixels
}
