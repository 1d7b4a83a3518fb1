//! Turns a TIFF's samples into grey or RGB pixels with straight alpha, at their own depth.
//!
//! The decoder's own conversion gives only 8-bit RGBA, and takes a floating-point sample for an integer.

use image::{DynamicImage, ImageBuffer, ImageResult};
use oxiarc_tiff::colour::{default_reference_black_white, lab_to_rgb8, ycbcr_to_rgb};
use oxiarc_tiff::{CompressionMethod, ExtraSamples, ImageInfo, PhotometricInterpretation as Model, SampleType};

use super::picture::malformed;

struct Alpha {
    channel: usize,
    is_premultiplied: bool,
}

fn colour_channels(info: &ImageInfo) -> usize {
    match info.photometric {
        Model::Separated => 4,
        Model::Rgb | Model::YCbCr | Model::CieLab | Model::IccLab if info.samples_per_pixel >= 3 => 3,
        _ => 1,
    }
}

fn alpha(info: &ImageInfo) -> Option<Alpha> {
    let first = colour_channels(info);
    // Old programs do not say that the channel after the colours is alpha.
    let kinds = match info.extra_samples.as_slice() {
        [] => &[ExtraSamples::UnassociatedAlpha],
        kinds => kinds,
    };
    let mut extras = (first..usize::from(info.samples_per_pixel)).zip(kinds);
    extras.find_map(|(channel, kind)| {
        let is_premultiplied = *kind == ExtraSamples::AssociatedAlpha;
        (is_premultiplied || *kind == ExtraSamples::UnassociatedAlpha).then_some(Alpha {
            channel,
            is_premultiplied,
        })
    })
}

pub(super) fn is_grey(info: &ImageInfo) -> bool {
    colour_channels(info) == 1 && info.photometric != Model::Palette
}

pub(super) fn has_unknown_channels(info: &ImageInfo) -> bool {
    usize::from(info.samples_per_pixel) > colour_channels(info) + usize::from(alpha(info).is_some())
}

/// `samples` are in native byte order, each in a whole number of bytes.
pub(super) fn to_pixels(info: &ImageInfo, mut samples: Vec<u8>) -> ImageResult<DynamicImage> {
    let mut kind = info.sample_type().map_err(malformed)?;
    let mut bits = info
        .uniform_bit_depth()
        .ok_or_else(|| malformed("its channels differ in depth"))?;
    if kind.byte_width() > 2 && !kind.is_float() {
        samples = narrowed(&samples, kind).ok_or_else(|| malformed("its samples do not fit in 16 bits"))?;
        kind = SampleType::U16;
        bits = 16;
    }
    let colour = colour_reader(info, bits)?;
    let alpha = alpha(info);
    // There is no type for floating-point grey.
    let is_grey = is_grey(info) && !kind.is_float();
    let pixel_bytes = kind.byte_width() * usize::from(info.samples_per_pixel);
    let max = 2_f64.powi(bits.into()) - 1.0;
    let rgba = |pixel: &[u8]| {
        let mut values = pixel
            .chunks_exact(kind.byte_width())
            .map(|bytes| fraction(bytes, kind, max));
        let opacity = alpha.as_ref().and_then(|alpha| values.clone().nth(alpha.channel));
        let mut channels = [0.0; 4];
        channels.iter_mut().zip(&mut values).for_each(|(to, value)| *to = value);
        if let Some(opacity) = opacity.filter(|_| alpha.as_ref().is_some_and(|alpha| alpha.is_premultiplied)) {
            channels = channels.map(|value| if opacity > 0.0 { value / opacity } else { 0.0 });
        }
        let [red, green, blue] = colour(channels);
        [red, green, blue, opacity.unwrap_or(1.0)]
    };
    let kept: &[usize] = match (is_grey, alpha.is_some()) {
        (true, false) => &[0],
        (true, true) => &[0, 3],
        (false, false) => &[0, 1, 2],
        (false, true) => &[0, 1, 2, 3],
    };
    let narrow = |value: f32| (value * 255.0 + 0.5) as u8;
    let width = info.width;
    let height = info.height;

    let pixels = if kind.is_float() {
        let values = convert(&samples, pixel_bytes, kept, rgba, |value| value);
        match kept.len() {
            3 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgb32F),
            _ => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgba32F),
        }
    } else if kind.byte_width() == 2 {
        let values = convert(&samples, pixel_bytes, kept, rgba, |value| {
            (value * 65_535.0 + 0.5) as u16
        });
        match kept.len() {
            1 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageLuma16),
            2 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageLumaA16),
            3 => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgb16),
            _ => ImageBuffer::from_raw(width, height, values).map(DynamicImage::ImageRgba16),
        }
    } else {
        // Most scans take one of the first two ways, which need no second buffer.
        let is_plain_rgb = info.photometric == Model::Rgb && kind == SampleType::U8 && bits == 8 && pixel_bytes == 3;
        if is_grey && pixel_bytes == 1 {
            let tones: Vec<_> = (0..=255).map(|sample| narrow(rgba(&[sample])[0])).collect();
            for sample in &mut samples {
                *sample = tones.get(usize::from(*sample)).copied().unwrap_or(0);
            }
        } else if !is_plain_rgb {
            samples = convert(&samples, pixel_bytes, kept, rgba, narrow);
        }
        match kept.len() {
            1 => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLuma8),
            2 => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLumaA8),
            3 => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgb8),
            _ => ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgba8),
        }
    };
    pixels.ok_or_else(|| malformed("it has too few samples"))
}

/// Programs that save 32-bit integers, such as Pillow, mostly keep 16-bit values in them.
fn narrowed(samples: &[u8], kind: SampleType) -> Option<Vec<u8>> {
    let mut narrow = Vec::with_capacity(samples.len() / 2);
    for sample in samples.chunks_exact(kind.byte_width()) {
        let value = u32::from_ne_bytes(sample.try_into().ok()?);
        narrow.extend(u16::try_from(value).ok()?.to_ne_bytes());
    }
    Some(narrow)
}

/// The channels `kept` of each pixel.
fn convert<T>(
    samples: &[u8],
    pixel_bytes: usize,
    kept: &[usize],
    rgba: impl Fn(&[u8]) -> [f32; 4],
    store: impl Fn(f32) -> T,
) -> Vec<T> {
    let mut values = Vec::with_capacity(samples.len() / pixel_bytes * kept.len());
    for pixel in samples.chunks_exact(pixel_bytes).map(rgba) {
        values.extend(
            kept.iter()
                .filter_map(|channel| pixel.get(*channel))
                .map(|value| store(*value)),
        );
    }
    values
}

/// An integer's place in its range, from 0 to 1. A floating-point sample stays as it is.
fn fraction(bytes: &[u8], kind: SampleType, max: f64) -> f32 {
    let signed = |value: f64| value + (max + 1.0) / 2.0;
    let value = match (kind, bytes) {
        (SampleType::U8, &[a]) => a.into(),
        (SampleType::I8, &[a]) => signed(a.cast_signed().into()),
        (SampleType::U16, &[a, b]) => u16::from_ne_bytes([a, b]).into(),
        (SampleType::I16, &[a, b]) => signed(i16::from_ne_bytes([a, b]).into()),
        (SampleType::F16, &[a, b]) => return oxiarc_tiff::f16_bits_to_f32(u16::from_ne_bytes([a, b])),
        (SampleType::F32, &[a, b, c, d]) => return f32::from_ne_bytes([a, b, c, d]),
        _ => return f64::from_ne_bytes(bytes.try_into().unwrap_or_default()) as f32,
    };
    (value / max) as f32
}

/// From a pixel's first four channels to red, green and blue.
type ColourReader<'a> = Box<dyn Fn([f32; 4]) -> [f32; 3] + 'a>;

fn colour_reader(info: &ImageInfo, bits: u16) -> ImageResult<ColourReader<'_>> {
    let max = 2_f64.powi(bits.into()) - 1.0;
    let is_grey = is_grey(info);
    Ok(match info.photometric {
        Model::WhiteIsZero => Box::new(|[ink, ..]| [1.0 - ink; 3]),
        Model::BlackIsZero | Model::TransparencyMask => Box::new(|[tone, ..]| [tone; 3]),
        Model::Rgb | Model::YCbCr if is_grey => Box::new(|[tone, ..]| [tone; 3]),
        Model::Rgb => Box::new(|[red, green, blue, _]| [red, green, blue]),
        Model::Palette => {
            let map = info.color_map.as_deref().filter(|map| map.len() >= 3);
            let map = map.ok_or_else(|| malformed("its palette is missing"))?;
            // Old programs store 8 bits where the format has 16.
            let shift = if map.iter().all(|value| *value < 256) { 0 } else { 8 };
            Box::new(move |[index, ..]| {
                let index = (f64::from(index) * max).round() as usize;
                let tone = |channel: usize| map.get(index.saturating_add(channel * (map.len() / 3)));
                [0, 1, 2].map(|channel| tone(channel).map_or(0.0, |tone| f32::from(*tone >> shift) / 255.0))
            })
        }
        Model::Separated if info.samples_per_pixel >= 4 => {
            Box::new(|[cyan, magenta, yellow, black]| [cyan, magenta, yellow].map(|ink| (1.0 - ink) * (1.0 - black)))
        }
        Model::YCbCr => {
            // JPEG data has the full range, whatever the tag says.
            let range = match info.reference_black_white {
                Some(range) if info.compression != CompressionMethod::Jpeg => {
                    range.map(|end| end.as_f64().unwrap_or(0.0))
                }
                _ => default_reference_black_white(Model::YCbCr, bits),
            };
            Box::new(move |channels| {
                let [luma, blue, red, _] = channels.map(|value| f64::from(value) * max);
                ycbcr_to_rgb(luma, blue, red, info.ycbcr_coefficients, range, max).map(|value| (value / max) as f32)
            })
        }
        Model::CieLab | Model::IccLab => Box::new(move |channels| {
            let [lightness, a, b, _] = channels.map(f64::from);
            let axis = |value: f64| match value * max / (max + 1.0) * 256.0 {
                _ if is_grey => 0.0,
                value if info.photometric == Model::IccLab => value - 128.0,
                // These are two's complement.
                value => (value + 128.0) % 256.0 - 128.0,
            };
            lab_to_rgb8(lightness * 100.0, axis(a), axis(b)).map(|value| f32::from(value) / 255.0)
        }),
        other => return Err(malformed(format!("its colour model, {other}, is not supported"))),
    })
}
