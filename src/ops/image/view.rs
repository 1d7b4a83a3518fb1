//! Makes an image fit for a model's API, where one that is rejected fails the whole conversation.

use std::io::Read;

use image::DynamicImage;

use super::encode;
use super::format::Format;
use super::picture::Picture;
use super::pixels::{Size, area, fit, oriented, scale};
use super::source::Source;
use crate::base::failure::{At, Outcome};
use crate::workspace::{Access, ReadPermit};

/// Anthropic's API takes 5 MB of base64 for an image. OpenAI's takes more.
const MAX_BASE64_BYTES: usize = 5_000_000;
/// It rejects a longer side in any request,
const MAX_SIDE_PIXELS: u32 = 8000;
/// and a side longer than this once a conversation has over 20 images.
const SAFE_SIDE_PIXELS: u32 = 2000;

pub(crate) struct View {
    pub bytes: Vec<u8>,
    pub format: Format,
    /// What was scaled or left out.
    pub note: Option<String>,
}

/// The first frame or page, upright, as a PNG or JPEG whose base64 fits in `room` bytes.
pub(crate) fn fitted(file: &mut ReadPermit, asked: &str, room: usize, access: &Access) -> Outcome<View> {
    let max_bytes = max_bytes(room);
    let mut source = Source::open(file, asked, access)?;
    source.keep_only_first();
    let shown = source.sizes().next().unwrap_or_default();
    let mut size = shrunk(shown, SAFE_SIDE_PIXELS);
    let mut format = if source.format == Format::Jpeg {
        Format::Jpeg
    } else {
        Format::Png
    };

    let mut pictures = source.decode(area(shown) + 2 * area(size), access)?;
    let mut picture = pictures.take_one()?;
    picture.pixels = scale(picture.pixels, oriented(size, picture.orientation))?;
    picture.turn_upright();
    let pixels: DynamicImage = if picture.pixels.color().has_alpha() {
        picture.pixels.into_rgba8().into()
    } else {
        picture.pixels.into_rgb8().into()
    };
    let profile = picture.profile.filter(|profile| profile.len() < max_bytes / 4);
    loop {
        let attempt = Picture {
            is_grey: picture.is_grey,
            profile: profile.clone(),
            ..Picture::new(scale(pixels.clone(), size)?)
        };
        let bytes = encode::still(format, attempt)?;
        if bytes.len() <= max_bytes {
            let scaled =
                (size != shown).then(|| format!("Scaled from {}x{} to {}x{}.", shown.0, shown.1, size.0, size.1));
            let note = scaled
                .into_iter()
                .chain(pictures.note())
                .reduce(|first, second| format!("{first} {second}"));
            return Ok(View { bytes, format, note });
        }
        access.control.step()?;
        match (format, size.0.max(size.1)) {
            (Format::Png, _) => format = Format::Jpeg,
            (_, 1) => return Err(access.limits.reply_too_large("The operator can raise the limit.")),
            (_, side) => size = shrunk(shown, side * 3 / 4),
        }
    }
}

/// The file as it is stored, if it decodes and an API would take it. Otherwise as [`fitted`].
pub(crate) fn stored_or_fitted(file: &mut ReadPermit, asked: &str, room: usize, access: &Access) -> Outcome<View> {
    let length = file.size;
    let source = Source::open(file, asked, access)?;
    let format = source.format;
    let is_accepted = !matches!(format, Format::Bmp | Format::Tiff)
        && length <= max_bytes(room) as u64
        && source
            .sizes()
            .all(|(width, height)| width.max(height) <= MAX_SIDE_PIXELS);
    if !is_accepted {
        drop(source);
        return fitted(file, asked, room, access);
    }
    source.decode(0, access)?.take_one()?;
    let mut bytes = Vec::with_capacity(length as usize);
    file.stored_bytes().take(length).read_to_end(&mut bytes).at(asked)?;
    Ok(View {
        bytes,
        format,
        note: None,
    })
}

fn max_bytes(room: usize) -> usize {
    room.min(MAX_BASE64_BYTES) / 4 * 3
}

/// Never larger than it was.
fn shrunk(size: Size, max_side: u32) -> Size {
    let side = u64::from(max_side.min(size.0.max(size.1)));
    let (width, height) = fit(size, (side, side));
    (width as u32, height as u32)
}
