//! Reads the text in an image with Tesseract, which sees only pixels that the gateway decoded.

mod flatten;
#[cfg(feature = "libtesseract")]
mod library;
mod program;

use std::path::{Path, PathBuf};

use image::GrayImage;

use super::image::Source;
use crate::base::failure::{Code, Failure, Outcome};
use crate::sandbox::{Sandbox, require_outside_roots};
use crate::workspace::Access;
use program::Program;
pub(crate) use program::find as find_tesseract;

/// Tesseract's coordinates have 16 bits.
const LONGEST_SIDE: u32 = 32_767;
const MAX_LANGUAGES: usize = 8;

/// The only programs and language folders, besides the default ones, that a call may name.
#[derive(Clone, Debug, Default)]
pub(crate) struct OcrSettings {
    pub tesseract_bin: Option<PathBuf>,
    pub tessdata: Option<PathBuf>,
}

/// As the agent gave them. An empty path means the default.
pub(crate) struct Request<'a> {
    pub image: &'a str,
    pub program: &'a str,
    pub tessdata: &'a str,
    pub lang: &'a str,
}

pub(crate) fn extract_text(
    access: &Access,
    request: &Request,
    settings: &OcrSettings,
    sandbox: &Sandbox,
) -> Outcome<String> {
    let file = access.read(request.image)?;
    require_language_names(request.lang)?;
    let roots = access.root_paths();
    let from_environment = || std::env::var_os("TESSDATA_PREFIX").and_then(|folder| std::path::absolute(folder).ok());
    let tessdata = settings.tessdata.clone().or_else(from_environment);
    // Tesseract trusts its models as it does its own code.
    let tessdata = tessdata
        .map(|folder| require_outside_roots(&folder, &roots))
        .transpose()?;
    let program = find_tesseract(settings, &roots).map(|path| Program {
        path,
        tessdata: tessdata.clone(),
        sandbox,
        roots: &roots,
        access,
    });
    let program = || program.as_ref().map_err(Clone::clone);

    // These arguments choose nothing. They are accepted where they spell what is used anyway.
    if !["", "tesseract"].contains(&request.program) {
        let known = [
            settings.tesseract_bin.clone(),
            program().ok().map(|program| program.path.clone()),
        ];
        require_known(request.program, "tesseract_bin_path", "--tesseract-bin", &known)?;
    }
    if !request.tessdata.is_empty() {
        let own = if tessdata.is_none() {
            program()?.languages()?.folder
        } else {
            None
        };
        require_known(
            request.tessdata,
            "tessdata_path",
            "--tessdata",
            &[settings.tessdata.clone(), tessdata.clone(), own],
        )?;
    }

    let source = Source::open(file, request.image, access)?;
    let (width, height) = source.size();
    if width.max(height) > LONGEST_SIDE {
        let message = format!(
            "'{}' is {width}x{height}, and OCR reads {LONGEST_SIDE} pixels a side. Crop it.",
            request.image
        );
        return Err(Code::LimitExceeded.because("image_too_large", message));
    }
    // Tesseract makes several copies, and even for a tiny image its models weigh as much as a photo.
    let mut picture = source.decode((3 * u64::from(width) * u64::from(height)).max(25_000_000), access)?;
    picture.pixels.apply_orientation(picture.orientation);
    let page: GrayImage = flatten::flatten(std::mem::take(&mut picture.pixels), access.control)?;

    #[cfg(feature = "libtesseract")]
    if settings.tesseract_bin.is_none() {
        return library::read(page, request.lang, tessdata, access.control).map(|text| text.trim().into());
    }
    program()?.read(&page, request.lang).map(|text| text.trim().into())
}

/// Tesseract makes a path of each name, and gives `~` a meaning.
fn require_language_names(lang: &str) -> Outcome<()> {
    let is_name = |name: &str| {
        let name = name.strip_prefix("script/").unwrap_or(name);
        name.len() <= 40
            && name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    };
    if lang.split('+').count() > MAX_LANGUAGES || !lang.split('+').all(is_name) {
        let message = format!(
            "Argument 'lang' must be up to {MAX_LANGUAGES} language codes joined by +, such as eng or eng+deu."
        );
        return Err(Code::Validation.because("bad_language", message));
    }
    Ok(())
}

/// Compares spellings only: resolving the agent's would tell it what exists outside the roots.
fn require_known(given: &str, argument: &str, flag: &str, known: &[Option<PathBuf>]) -> Outcome<()> {
    let real = known
        .iter()
        .flatten()
        .filter_map(|path| crate::trusted::host::real_path(path).ok());
    if known
        .iter()
        .flatten()
        .cloned()
        .chain(real)
        .any(|path| path == Path::new(given))
    {
        return Ok(());
    }
    let message = format!(
        "Argument '{argument}' is not the one in use, which only the operator can choose ({flag}). Leave it out."
    );
    Err(Code::Validation.because("not_configured", message))
}

fn missing_language(name: &str, installed: &str) -> Failure {
    let package = name.to_ascii_lowercase().replace(['_', '/'], "-");
    let message = format!(
        "Tesseract has no language '{name}'.{installed} Ask the user to install it, as with \
         `apt install tesseract-ocr-{package}`, or to put {name}.traineddata in the --tessdata folder."
    );
    Code::Validation.because("missing_language", message)
}

fn failed(why: impl std::fmt::Display) -> Failure {
    Code::Io.because(
        "ocr_failed",
        format!("Tesseract failed: {why}. The operator can check it with `fsgate doctor`."),
    )
}
