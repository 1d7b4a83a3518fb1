//! Encodes an image in the format that its target's extension names, keeping all that the format can hold.

use std::io::Cursor;

use image::codecs::{bmp::BmpEncoder, gif::GifEncoder, jpeg::JpegEncoder, png, tiff::TiffEncoder, webp::WebPEncoder};
use image::{ColorType, DynamicImage, ImageEncoder, ImageResult, RgbaImage};

use super::pixels::{Size, has_wide_samples};
use crate::base::failure::{Code, Outcome};

const PNG_EFFORT: png::CompressionType = png::CompressionType::Level(3);
const JPEG_QUALITY: u8 = 90;
/// The palette search's own default. Its best takes ten times as long.
const GIF_SPEED: i32 = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum OutputFormat {
    Png,
    Jpeg,
    Gif,
    WebP,
    Bmp,
    Tiff,
}

impl OutputFormat {
    pub(super) fn named(path: &str) -> Outcome<Self> {
        match path
            .rsplit_once('.')
            .unwrap_or_default()
            .1
            .to_ascii_lowercase()
            .as_str()
        {
            "png" => Ok(Self::Png),
            "jpg" | "jpeg" | "jpe" | "jfif" => Ok(Self::Jpeg),
            "gif" => Ok(Self::Gif),
            "webp" => Ok(Self::WebP),
            "bmp" => Ok(Self::Bmp),
            "tif" | "tiff" => Ok(Self::Tiff),
            _ => {
                let message =
                    format!("'{path}' names no image format. End it in .png, .jpg, .gif, .webp, .bmp or .tiff.");
                Err(Code::Validation.because("unknown_format", message))
            }
        }
    }

    pub(super) fn require_fits(self, (width, height): Size) -> Outcome<()> {
        let max = match self {
            Self::WebP => 16_383,
            Self::Jpeg | Self::Gif => 65_535,
            Self::Png | Self::Bmp | Self::Tiff => u32::MAX,
        };
        if width.max(height) > max {
            let message =
                format!("The result is {width}x{height}, but this format holds {max} pixels a side. Write a .png.");
            return Err(Code::Validation.because("too_large_for_format", message));
        }
        Ok(())
    }

    /// `is_grey` says that the pixels have no colour, whatever their type.
    pub(super) fn encode(self, pixels: DynamicImage, is_grey: bool, profile: Option<Vec<u8>>) -> Outcome<Vec<u8>> {
        let pixels = self.storable(pixels, is_grey);
        // A profile for other channels, such as those of a CMYK source, would falsify the colours.
        let space: &[u8] = if pixels.color().has_color() || self == Self::WebP {
            b"RGB "
        } else {
            b"GRAY"
        };
        let profile = profile.filter(|profile| profile.get(16..20) == Some(space));
        let mut out = Cursor::new(Vec::new());
        let written = match self {
            Self::Png => write(
                png::PngEncoder::new_with_quality(&mut out, PNG_EFFORT, png::FilterType::Adaptive),
                &pixels,
                profile,
            ),
            Self::Jpeg => write(JpegEncoder::new_with_quality(&mut out, JPEG_QUALITY), &pixels, profile),
            Self::Gif => write(GifEncoder::new_with_speed(&mut out, GIF_SPEED), &pixels, profile),
            Self::WebP => write(WebPEncoder::new_lossless(&mut out), &pixels, profile),
            Self::Bmp => write(BmpEncoder::new(&mut out), &pixels, profile),
            Self::Tiff => write(TiffEncoder::new(&mut out), &pixels, profile),
        };
        written.map(|()| out.into_inner()).map_err(|error| {
            Code::Io.because(
                "unencodable",
                format!("The result cannot be encoded: {error}. Write a .png instead."),
            )
        })
    }

    fn storable(self, mut pixels: DynamicImage, is_grey: bool) -> DynamicImage {
        let color = pixels.color();
        match self {
            Self::Gif => return threshold_alpha(pixels.into_rgba8()).into(),
            Self::Tiff if matches!(color, ColorType::Rgb32F | ColorType::Rgba32F) => return pixels,
            Self::Jpeg if color.has_alpha() => pixels = on_white(pixels.into_rgba8()).into(),
            _ => {}
        }
        let has_alpha = color.has_alpha() && self != Self::Jpeg;
        let is_grey = is_grey && !(has_alpha && matches!(self, Self::Tiff | Self::Bmp));
        match (
            is_grey,
            has_alpha,
            has_wide_samples(color) && matches!(self, Self::Png | Self::Tiff),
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
}

fn write(mut encoder: impl ImageEncoder, pixels: &DynamicImage, profile: Option<Vec<u8>>) -> ImageResult<()> {
    if let Some(profile) = profile {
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
fn threshold_alpha(mut pixels: RgbaImage) -> RgbaImage {
    for pixel in pixels.pixels_mut() {
        let [red, green, blue, alpha] = pixel.0;
        pixel.0 = if alpha < 128 { [0; 4] } else { [red, green, blue, 255] };
    }
    pixels
}
