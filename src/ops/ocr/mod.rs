//! Reads the text in an image with Tesseract, which sees only pixels that the gateway decoded.

mod flatten;
mod language;
#[cfg(feature = "libtesseract")]
mod library;

use image::GrayImage;
use serde::{Deserialize, Serialize};

use super::image::Source;
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::limits::reply_cost;
use crate::sandbox::{OcrSettings, Sandbox, Tesseract};
use crate::workspace::{Access, ReadPermit};

/// Tesseract's coordinates have 16 bits.
const MAX_SIDE_PIXELS: u32 = 32_767;
/// A form feed, as Tesseract itself puts between pages, on a line of its own.
const PAGE_BREAK: &str = "\n\x0c\n";

/// The agent's arguments. An empty path means the default.
#[derive(Deserialize, Serialize)]
pub(crate) struct Request<'a> {
    image_path: &'a str,
    tesseract_bin_path: &'a str,
    tessdata_path: &'a str,
    lang: &'a str,
}

#[derive(Serialize)]
pub(crate) struct Text {
    content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pages: Option<usize>,
    /// What the file holds that was not read.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

pub(crate) fn extract_text(
    access: &Access,
    request: &Request,
    settings: &OcrSettings,
    sandbox: &Sandbox,
) -> Outcome<Text> {
    let mut file = access.read(request.image_path)?;
    let mut text = recognise(&mut file, access, request, settings, sandbox)?;
    text.content = file.mask_derived(&text.content);
    Ok(text)
}

fn recognise(
    file: &mut ReadPermit,
    access: &Access,
    request: &Request,
    settings: &OcrSettings,
    sandbox: &Sandbox,
) -> Outcome<Text> {
    language::require_names(request.lang)?;
    let tesseract = Tesseract::locate(sandbox, settings, access)?;

    // These two arguments choose nothing. They are accepted only if they name what is used anyway.
    if !["", "tesseract"].contains(&request.tesseract_bin_path) && !tesseract.is_program(request.tesseract_bin_path) {
        return Err(not_configured("tesseract_bin_path", "--tesseract-bin"));
    }
    if !request.tessdata_path.is_empty() && !tesseract.is_language_folder(request.tessdata_path)? {
        return Err(not_configured("tessdata_path", "--tessdata"));
    }

    let mut source = Source::open(file, request.image_path, access)?;
    if source.plays().is_some() {
        source.keep_only_first();
    }
    let mut largest = 0;
    for (width, height) in source.sizes() {
        if width.max(height) > MAX_SIDE_PIXELS {
            let message = format!(
                "'{}' is {width}x{height}, and OCR reads {MAX_SIDE_PIXELS} pixels a side. Crop it.",
                request.image_path
            );
            return Err(Code::LimitExceeded.because("image_too_large", message));
        }
        largest = largest.max(u64::from(width) * u64::from(height));
    }
    if !settings.uses_library() {
        language::require_installed(request.lang, &tesseract.installed_languages()?)?;
    }
    let read = |page: GrayImage| {
        #[cfg(feature = "libtesseract")]
        if settings.uses_library() {
            return library::read(page, request.lang, tesseract.language_folder(), access.control);
        }
        let pgm_header = format!("P5\n{} {}\n255\n", page.width(), page.height());
        tesseract.read(&[pgm_header.as_bytes(), page.as_raw()], request.lang)
    };

    let count = source.sizes().len();
    // Tesseract makes several copies, and its models take as much memory as a photo even for a tiny image.
    let mut pictures = source.decode((3 * largest).max(25_000_000), access)?;
    let mut pages = Vec::new();
    let mut cost = 0;
    for _ in 0..count {
        let mut picture = pictures.take_one()?;
        picture.turn_upright();
        let text = read(flatten::flatten(picture.pixels, access.control)?)?;
        cost += reply_cost(&text);
        if cost > access.limits.reply_room() {
            return Err(access.limits.reply_too_large("Crop the image, and read it in parts."));
        }
        pages.push(text.trim().to_owned());
    }
    let is_blank = pages.iter().all(String::is_empty);
    Ok(Text {
        content: if is_blank {
            String::new()
        } else {
            pages.join(PAGE_BREAK)
        },
        pages: (count > 1).then_some(count),
        note: pictures.note(),
    })
}

fn not_configured(argument: &str, flag: &str) -> Failure {
    let message = format!(
        "Argument '{argument}' is not the one in use, which only the operator can choose ({flag}). Leave it out."
    );
    Code::Validation.because("not_configured", message)
}
