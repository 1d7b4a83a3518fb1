//! Encodes an animation. Each frame is whole and replaces the one before it, so nothing shows through.

use image::RgbaImage;
use image::codecs::webp::WebPEncoder;

use super::encode::{GIF_SPEED, PNG_LEVEL, fitting_profile, threshold_alpha, unencodable};
use super::format::Format;
use super::picture::{Delay, Picture};
use super::pixels::Size;
use crate::base::failure::Outcome;

pub(super) struct Animation {
    pub size: Size,
    pub count: usize,
    /// 0 is for ever.
    pub plays: u32,
}

type Frame = Outcome<(RgbaImage, Delay)>;

impl Animation {
    /// `format` must hold frames.
    pub(super) fn encode(&self, format: Format, pictures: impl Iterator<Item = Outcome<Picture>>) -> Outcome<Vec<u8>> {
        let mut pictures = pictures.peekable();
        let profile = pictures.peek().and_then(|first| first.as_ref().ok()?.profile.clone());
        let profile = fitting_profile(profile, true);
        let frames = pictures.map(|picture| picture.map(|picture| (picture.pixels.into_rgba8(), picture.delay)));
        match format {
            Format::Gif => self.gif(frames),
            Format::WebP => self.webp(frames, profile),
            _ => self.png(frames, profile),
        }
    }

    fn gif(&self, frames: impl Iterator<Item = Frame>) -> Outcome<Vec<u8>> {
        let width = self.size.0 as u16;
        let height = self.size.1 as u16;
        let mut encoder = gif::Encoder::new(Vec::new(), width, height, &[]).map_err(unencodable)?;
        // A GIF counts the plays after the first.
        let repeats = self.plays.checked_sub(1).map(saturated);
        let repeat = repeats.map_or(gif::Repeat::Infinite, gif::Repeat::Finite);
        encoder.set_repeat(repeat).map_err(unencodable)?;
        for frame in frames {
            let (pixels, delay) = frame?;
            let mut frame = gif::Frame::from_rgba_speed(width, height, &mut threshold_alpha(pixels), GIF_SPEED);
            frame.delay = saturated(delay.at(100));
            frame.dispose = gif::DisposalMethod::Background;
            // Some viewers clear to an opaque background after a frame that has no transparent colour.
            let colours = frame.palette.as_ref().map_or(0, |palette| palette.len() / 3);
            if let (None, Ok(spare), Some(palette)) = (frame.transparent, u8::try_from(colours), &mut frame.palette) {
                palette.extend([0; 3]);
                frame.transparent = Some(spare);
            }
            encoder.write_frame(&frame).map_err(unencodable)?;
        }
        encoder.into_inner().map_err(unencodable)
    }

    fn png(&self, frames: impl Iterator<Item = Frame>, profile: Option<Vec<u8>>) -> Outcome<Vec<u8>> {
        let mut out = Vec::new();
        let mut info = png::Info::with_size(self.size.0, self.size.1);
        info.color_type = png::ColorType::Rgba;
        info.bit_depth = png::BitDepth::Eight;
        info.icc_profile = profile.map(Into::into);
        let mut encoder = png::Encoder::with_info(&mut out, info).map_err(unencodable)?;
        encoder.set_deflate_compression(png::DeflateCompression::Level(PNG_LEVEL));
        encoder
            .set_animated(self.count as u32, self.plays)
            .map_err(unencodable)?;
        let mut writer = encoder.write_header().map_err(unencodable)?;
        for frame in frames {
            let (pixels, delay) = frame?;
            let (ticks, ticks_per_second) = match u16::try_from(delay.ticks) {
                Ok(ticks) => (ticks, delay.ticks_per_second),
                Err(_) => (saturated(delay.at(1)), 1),
            };
            writer.set_frame_delay(ticks, ticks_per_second).map_err(unencodable)?;
            writer.write_image_data(&pixels).map_err(unencodable)?;
        }
        writer.finish().map_err(unencodable)?;
        Ok(out)
    }

    /// The encoder writes only stills, so each frame's chunk is taken from one. RFC 9649 gives the container.
    fn webp(&self, frames: impl Iterator<Item = Frame>, profile: Option<Vec<u8>>) -> Outcome<Vec<u8>> {
        const RIFF_HEADER: &[u8] = b"RIFF\0\0\0\0WEBP";
        const HAS_ALPHA_AND_FRAMES: u8 = 0x12;
        const HAS_PROFILE: u8 = 0x20;
        const DO_NOT_BLEND: u8 = 0x02;
        let (width, height) = self.size;
        let canvas = [u24(width - 1), u24(height - 1)].concat();
        let flags = HAS_ALPHA_AND_FRAMES | if profile.is_some() { HAS_PROFILE } else { 0 };

        let mut out = RIFF_HEADER.to_vec();
        push_chunk(&mut out, b"VP8X", &[&[flags, 0, 0, 0], &canvas]);
        if let Some(profile) = profile {
            push_chunk(&mut out, b"ICCP", &[&profile]);
        }
        push_chunk(&mut out, b"ANIM", &[&[0; 4], &saturated(self.plays).to_le_bytes()]);
        for frame in frames {
            let (pixels, delay) = frame?;
            let mut still = Vec::new();
            pixels
                .write_with_encoder(WebPEncoder::new_lossless(&mut still))
                .map_err(unencodable)?;
            let chunk = still.get(RIFF_HEADER.len()..).unwrap_or_default();
            push_chunk(
                &mut out,
                b"ANMF",
                &[&[0; 6], &canvas, &u24(delay.at(1000)), &[DO_NOT_BLEND], chunk],
            );
        }
        let length = u32::try_from(out.len() - 8).map_err(|_| unencodable("it is over 4 GiB"))?;
        out.splice(4..8, length.to_le_bytes());
        Ok(out)
    }
}

fn saturated(number: u32) -> u16 {
    number.try_into().unwrap_or(u16::MAX)
}

fn u24(number: u32) -> [u8; 3] {
    let [low, middle, high, _] = number.min(0xff_ffff).to_le_bytes();
    [low, middle, high]
}

fn push_chunk(out: &mut Vec<u8>, name: &[u8; 4], parts: &[&[u8]]) {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    out.extend(name);
    out.extend((length as u32).to_le_bytes());
    parts.iter().for_each(|part| out.extend_from_slice(part));
    out.resize(out.len() + length % 2, 0);
}
