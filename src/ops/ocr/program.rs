//! OCR by the `tesseract` program, confined.

use std::path::PathBuf;

use image::GrayImage;

use super::{OcrSettings, failed, missing_language};
use crate::base::failure::{Code, Outcome};
use crate::sandbox::{Job, Sandbox, find_program, require_outside_roots};
use crate::workspace::Access;

/// The operator's program, or else the first on the `PATH` that no agent could have put there.
pub(crate) fn find(settings: &OcrSettings, roots: &[PathBuf]) -> Outcome<PathBuf> {
    let (found, place) = match &settings.tesseract_bin {
        Some(named) => {
            let is_program = crate::platform::is_program(&require_outside_roots(named, roots)?);
            (
                is_program.then(|| named.clone()),
                format!("at {} (--tesseract-bin)", named.display()),
            )
        }
        None => (find_program("tesseract", roots), "on the PATH".into()),
    };
    found.ok_or_else(|| {
        let message = format!(
            "There is no tesseract program {place}. For OCR, install it, as with `apt install tesseract-ocr` or \
             `brew install tesseract`, or name it with --tesseract-bin."
        );
        Code::Io.because("missing_program", message)
    })
}

pub(super) struct Program<'a> {
    pub path: PathBuf,
    pub tessdata: Option<PathBuf>,
    pub sandbox: &'a Sandbox,
    pub roots: &'a [PathBuf],
    pub access: &'a Access<'a>,
}

pub(super) struct Languages {
    /// Tesseract names it from version 5 on.
    pub folder: Option<PathBuf>,
    names: Vec<String>,
}

impl Program<'_> {
    pub(super) fn languages(&self) -> Outcome<Languages> {
        let listing = self.run(&["--list-langs"], &[])?;
        let mut lines = listing.lines();
        let folder = lines
            .next()
            .and_then(|heading| heading.split('"').nth(1))
            .map(Into::into);
        Ok(Languages {
            folder,
            names: lines.map(Into::into).collect(),
        })
    }

    pub(super) fn read(&self, page: &GrayImage, lang: &str) -> Outcome<String> {
        // With one of several languages missing, Tesseract would go on without it.
        let Languages { names, .. } = self.languages()?;
        if let Some(name) = lang.split('+').find(|name| !names.iter().any(|known| known == name)) {
            let installed = if names.is_empty() {
                "none".into()
            } else {
                names.join(", ")
            };
            return Err(missing_language(name, &format!(" Installed: {installed}.")));
        }
        let header = format!("P5\n{} {}\n255\n", page.width(), page.height());
        self.run(&[Job::INPUT, "stdout", "-l", lang], &[header.as_bytes(), page.as_raw()])
    }

    fn run(&self, arguments: &[&str], input: &[&[u8]]) -> Outcome<String> {
        // Its threads spin while they wait, which makes it slower on a busy machine.
        let mut variables = vec![("OMP_THREAD_LIMIT".into(), "1".into())];
        variables.extend(
            self.tessdata
                .iter()
                .map(|folder| ("TESSDATA_PREFIX".into(), folder.into())),
        );
        let job = Job {
            program: &self.path,
            arguments,
            variables,
            readable: self.tessdata.as_deref(),
            input,
        };
        let limits = self.access.limits;
        let control = self.access.control;
        let (code, stdout, stderr) = self.sandbox.run_job(job, self.roots, limits, control)?;
        if code != 0 {
            return Err(failed(format_args!(
                "it ended with code {code}, saying: {}",
                stderr.text(4 << 10).0.trim()
            )));
        }
        match stdout.text(limits.reply_room()) {
            (text, false) => Ok(text),
            _ => Err(limits.reply_too_large("Crop the image, and read it in parts.")),
        }
    }
}
