//! Counts and decodes the frames of an animated GIF, WebP or PNG.

use std::io::{BufRead, ErrorKind, Seek};

use image::codecs::gif::GifDecoder;
use image::{AnimationDecoder, DynamicImage, ImageBuffer, ImageDecoder, ImageError, ImageResult, RgbaImage, imageops};
use image_webp::{LoopCount, WebPDecoder};
use png::{BlendOp, DisposeOp};

use super::format::Format;
use super::picture::{Decoded, Delay, MAX_PICTURES, Outline, Picture, malformed, out_of_memory};

/// The number of frames and the rest of the outline, unless the file is a still image.
pub(super) fn survey(
    file: impl BufRead + Seek,
    format: Format,
    max_bytes: u64,
) -> ImageResult<Option<(usize, Outline)>> {
    let mut outline = Outline::default();
    let mut count = 0;
    match format {
        Format::Gif => {
            let mut options = gif::DecodeOptions::new();
            options.skip_frame_decoding(true);
            let mut decoder = options.read_info(file).map_err(from_gif)?;
            while count <= MAX_PICTURES && !outline.has_broken_end {
                match decoder.next_frame_info() {
                    Ok(Some(_)) => count += 1,
                    Ok(None) => break,
                    Err(gif::DecodingError::Io(error)) if error.kind() != ErrorKind::UnexpectedEof => {
                        return Err(error.into());
                    }
                    // Many programs leave out the end marker. A frame that is cut short fails when it is decoded.
                    Err(gif::DecodingError::Io(_) | gif::DecodingError::UnexpectedEof) => break,
                    Err(_) => outline.has_broken_end = true,
                }
            }
            // A GIF counts the plays after the first.
            outline.plays = Some(match decoder.repeat() {
                gif::Repeat::Finite(repeats) => u32::from(repeats) + 1,
                gif::Repeat::Infinite => 0,
            });
        }
        Format::WebP => {
            let decoder = WebPDecoder::new(file).map_err(from_webp)?;
            count = decoder.num_frames() as usize;
            outline.plays = decoder.is_animated().then(|| match decoder.loop_count() {
                LoopCount::Times(plays) => plays.get().into(),
                LoopCount::Forever => 0,
            });
        }
        Format::Png => {
            let reader = png_reader(file, max_bytes)?;
            if let Some(control) = reader.info().animation_control {
                count = control.num_frames as usize;
                outline.plays = Some(control.num_plays);
                if reader.info().frame_control.is_none() {
                    outline.extras.push("the still image that stands in for the animation");
                }
            }
        }
        Format::Jpeg | Format::Bmp | Format::Tiff => {}
    }
    let is_still = count == 1 && !outline.has_broken_end && outline.extras.is_empty();
    Ok((count > 0 && outline.plays.is_some() && !is_still).then_some((count, outline)))
}

/// Whole frames in 8-bit RGBA. Nothing large is allocated before the first is asked for.
pub(super) fn decode<'a>(file: impl BufRead + Seek + 'a, format: Format, max_bytes: u64) -> ImageResult<Decoded<'a>> {
    match format {
        Format::Gif => gif_frames(file, max_bytes),
        Format::WebP => webp_frames(file),
        _ => png_frames(file, max_bytes),
    }
}

fn frame(pixels: RgbaImage, delay: Delay) -> Picture {
    Picture {
        delay,
        ..Picture::new(pixels.into())
    }
}

fn gif_frames<'a>(file: impl BufRead + Seek + 'a, max_bytes: u64) -> ImageResult<Decoded<'a>> {
    let mut limits = image::Limits::no_limits();
    limits.max_alloc = Some(max_bytes);
    let mut decoder = GifDecoder::new(file)?;
    decoder.set_limits(limits)?;
    Ok(Box::new(decoder.into_frames().map(|decoded| {
        let decoded = decoded?;
        let hundredths = std::time::Duration::from(decoded.delay()).as_millis() / 10;
        Ok(frame(decoded.into_buffer(), Delay::new(hundredths as u32, 100)))
    })))
}

fn webp_frames<'a>(file: impl BufRead + Seek + 'a) -> ImageResult<Decoded<'a>> {
    let decoder = image::codecs::webp::WebPDecoder::new(file)?;
    Ok(Box::new(decoder.into_frames().map(|decoded| {
        let decoded = decoded?;
        let milliseconds = std::time::Duration::from(decoded.delay()).as_millis();
        Ok(frame(decoded.into_buffer(), Delay::new(milliseconds as u32, 1000)))
    })))
}

/// `image` refuses 16-bit frames, and brings back a cleared region if the next frame is disposed of as "previous".
fn png_frames<'a>(file: impl BufRead + Seek + 'a, max_bytes: u64) -> ImageResult<Decoded<'a>> {
    let mut reader = png_reader(file, max_bytes)?;
    let mut canvas = None;
    Ok(Box::new(std::iter::repeat_with(move || {
        let (width, height) = reader.info().size();
        let canvas = canvas.get_or_insert_with(|| RgbaImage::new(width, height));
        let mut bytes = vec![0; reader.output_buffer_size().ok_or_else(out_of_memory)?];
        let mut layout = reader.next_frame(&mut bytes).map_err(from_png)?;
        if reader.info().frame_control.is_none() {
            layout = reader.next_frame(&mut bytes).map_err(from_png)?;
        }
        let control = reader
            .info()
            .frame_control
            .ok_or_else(|| malformed("a frame has no header"))?;
        bytes.truncate(layout.buffer_size());
        let patch = match layout.color_type {
            png::ColorType::GrayscaleAlpha => {
                ImageBuffer::from_raw(layout.width, layout.height, bytes).map(DynamicImage::ImageLumaA8)
            }
            _ => ImageBuffer::from_raw(layout.width, layout.height, bytes).map(DynamicImage::ImageRgba8),
        };
        let mut patch = patch.ok_or_else(|| malformed("a frame is cut short"))?.into_rgba8();

        let left = control.x_offset.into();
        let top = control.y_offset.into();
        let mut shown = canvas.clone();
        match control.blend_op {
            BlendOp::Source => imageops::replace(&mut shown, &patch, left, top),
            BlendOp::Over => imageops::overlay(&mut shown, &patch, left, top),
        }
        match control.dispose_op {
            DisposeOp::None => canvas.copy_from_slice(&shown),
            DisposeOp::Background => {
                patch.fill(0);
                imageops::replace(canvas, &patch, left, top);
            }
            DisposeOp::Previous => {}
        }
        let ticks_per_second = if control.delay_den == 0 { 100 } else { control.delay_den };
        Ok(frame(shown, Delay::new(control.delay_num.into(), ticks_per_second)))
    })))
}

fn png_reader<R: BufRead + Seek>(file: R, max_bytes: u64) -> ImageResult<png::Reader<R>> {
    let bytes = usize::try_from(max_bytes).unwrap_or(usize::MAX);
    let mut decoder = png::Decoder::new_with_limits(file, png::Limits { bytes });
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder.set_transformations(png::Transformations::normalize_to_color8() | png::Transformations::ALPHA);
    decoder.read_info().map_err(from_png)
}

fn from_gif(error: gif::DecodingError) -> ImageError {
    match error {
        gif::DecodingError::Io(error) => error.into(),
        error => malformed(error),
    }
}

fn from_webp(error: image_webp::DecodingError) -> ImageError {
    match error {
        image_webp::DecodingError::IoError(error) => error.into(),
        error => malformed(error),
    }
}

fn from_png(error: png::DecodingError) -> ImageError {
    match error {
        png::DecodingError::IoError(error) => error.into(),
        png::DecodingError::LimitsExceeded => out_of_memory(),
        error => malformed(error),
    }
}
