//! Reads the text in an image with Tesseract, which sees only pixels that the gateway decoded.

mod flatten;
mod language;
#[cfg(feature = "libtesseract")]
mod library;

use serde::{Deserialize, Serialize};

use super::image::Source;
use crate::base::failure::{Code, Failure, Outcome};
use crate::sandbox::{OcrSettings, Sandbox, Tesseract};
use crate::workspace::{Access, ReadPermit};

/// Tesseract's coordinates have 16 bits.
const MAX_SIDE_PIXELS: u32 = 32_767;

/// The agent's arguments. An empty path means the default.
#[derive(Deserialize, Serialize)]
pub(crate) struct Request<'a> {
    image_path: &'a str,
    tesseract_bin_path: &'a str,
    tessdata_path: &'a str,
    lang: &'a str,
}

pub(crate) fn extract_text(
    access: &Access,
    request: &Request,
    settings: &OcrSettings,
    sandbox: &Sandbox,
) -> Outcome<String> {
    let mut file = access.read(request.image_path)?;
    let text = recognise(&mut file, access, request, settings, sandbox)?;
    Ok(file.mask_derived(text.trim()))
}

fn recognise(
    file: &mut ReadPermit,
    access: &Access,
    request: &Request,
    settings: &OcrSettings,
    sandbox: &Sandbox,
) -> Outcome<String> {
    language::require_names(request.lang)?;
    let tesseract = Tesseract::locate(sandbox, settings, access)?;

    // These two arguments choose nothing. They are accepted only if they name what is used anyway.
    if !["", "tesseract"].contains(&request.tesseract_bin_path) && !tesseract.is_program(request.tesseract_bin_path) {
        return Err(not_configured("tesseract_bin_path", "--tesseract-bin"));
    }
    if !request.tessdata_path.is_empty() && !tesseract.is_language_folder(request.tessdata_path)? {
        return Err(not_configured("tessdata_path", "--tessdata"));
    }

    let source = Source::open(file, request.image_path, access)?;
    let (width, height) = source.size();
    if width.max(height) > MAX_SIDE_PIXELS {
        let message = format!(
            "'{}' is {width}x{height}, and OCR reads {MAX_SIDE_PIXELS} pixels a side. Crop it.",
            request.image_path
        );
        return Err(Code::LimitExceeded.because("image_too_large", message));
    }
    // Tesseract makes several copies, and its models take as much memory as a photo even for a tiny image.
    let mut picture = source.decode((3 * u64::from(width) * u64::from(height)).max(25_000_000), access)?;
    picture.pixels.apply_orientation(picture.orientation);
    let page = flatten::flatten(std::mem::take(&mut picture.pixels), access.control)?;

    #[cfg(feature = "libtesseract")]
    if settings.uses_library() {
        return library::read(page, request.lang, tesseract.language_folder(), access.control);
    }
    language::require_installed(request.lang, &tesseract.installed_languages()?)?;
    let pgm_header = format!("P5\n{} {}\n255\n", page.width(), page.height());
    tesseract.read(&[pgm_header.as_bytes(), page.as_raw()], request.lang)
}

fn not_configured(argument: &str, flag: &str) -> Failure {
    let message = format!(
        "Argument '{argument}' is not the one in use, which only the operator can choose ({flag}). Leave it out."
    );
    Code::Validation.because("not_configured", message)
}
