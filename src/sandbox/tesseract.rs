//! The operator's Tesseract: finds the program and its language folder, and runs it confined.
//!
//! Tesseract trusts its models as it does its own code, so neither may lie where an agent could replace it. Both are
//! looked up again for each call. No path that an agent wrote is resolved here.

use std::path::{Path, PathBuf};

use super::program::{Invocation, find_program, require_outside_roots};
use super::runner::Sandbox;
use crate::base::failure::{Code, Failure, Outcome};
use crate::base::limits::reply_cost;
use crate::platform;
use crate::trusted::host;
use crate::workspace::Access;

/// What `--tesseract-bin` and `--tessdata` name.
#[derive(Clone, Debug, Default)]
pub(crate) struct OcrSettings {
    pub(in crate::trusted) tesseract_bin: Option<PathBuf>,
    pub(in crate::trusted) tessdata: Option<PathBuf>,
}

impl OcrSettings {
    /// Whether the linked library does the reading, in place of the program.
    pub(crate) fn uses_library(&self) -> bool {
        cfg!(feature = "libtesseract") && self.tesseract_bin.is_none()
    }

    /// The operator's program, or else the first on the `PATH` that no agent could have put there.
    pub(in crate::trusted) fn find_program(&self, roots: &[PathBuf]) -> Outcome<PathBuf> {
        let missing = |place: &str| {
            let message = format!(
                "There is no tesseract program {place}. For OCR, install it, as with `apt install tesseract-ocr` or \
                 `brew install tesseract`, or name it with --tesseract-bin."
            );
            Code::Io.because("missing_program", message)
        };
        match &self.tesseract_bin {
            Some(named) if platform::is_program(&require_outside_roots(named, roots)?) => Ok(named.clone()),
            Some(named) => Err(missing(&format!("at {} (--tesseract-bin)", named.display()))),
            None => find_program("tesseract", roots).ok_or_else(|| missing("on the PATH")),
        }
    }
}

/// Tesseract as one call may use it.
pub(crate) struct Tesseract<'a> {
    sandbox: &'a Sandbox,
    settings: &'a OcrSettings,
    access: &'a Access<'a>,
    /// A missing program is an error only when it has to run.
    program: Outcome<PathBuf>,
    /// The real path of the language folder, unless Tesseract's own is used.
    tessdata: Option<PathBuf>,
}

impl<'a> Tesseract<'a> {
    pub(crate) fn locate(sandbox: &'a Sandbox, settings: &'a OcrSettings, access: &'a Access<'a>) -> Outcome<Self> {
        let roots = access.root_paths();
        let from_environment = || std::path::absolute(std::env::var_os("TESSDATA_PREFIX")?).ok();
        let named = settings.tessdata.clone().or_else(from_environment);
        Ok(Self {
            sandbox,
            settings,
            access,
            tessdata: named.map(|folder| require_outside_roots(&folder, &roots)).transpose()?,
            program: settings.find_program(&roots),
        })
    }

    #[cfg(feature = "libtesseract")]
    pub(crate) fn language_folder(&self) -> Option<PathBuf> {
        self.tessdata.clone()
    }

    /// Whether `given` spells the path of the program in use.
    pub(crate) fn is_program(&self, given: &str) -> bool {
        let mut known = self.settings.tesseract_bin.iter().chain(&self.program);
        known.any(|path| spells(given, path))
    }

    /// Whether `given` spells the path of the language folder in use.
    pub(crate) fn is_language_folder(&self, given: &str) -> Outcome<bool> {
        if let Some(real) = &self.tessdata {
            let mut known = self.settings.tessdata.iter().chain([real]);
            return Ok(known.any(|path| spells(given, path)));
        }
        // From version 5 on, the heading of this list names Tesseract's own folder in quotes.
        let listing = self.run(&["--list-langs"], &[])?;
        let own = listing.lines().next().and_then(|heading| heading.split('"').nth(1));
        Ok(own.is_some_and(|folder| spells(given, folder.as_ref())))
    }

    pub(crate) fn installed_languages(&self) -> Outcome<Vec<String>> {
        let listing = self.run(&["--list-langs"], &[])?;
        Ok(listing.lines().skip(1).map(Into::into).collect())
    }

    /// Reads the text in an image, given as the consecutive parts of its file.
    pub(crate) fn read(&self, image: &[&[u8]], languages: &str) -> Outcome<String> {
        self.run(&[Invocation::INPUT, "stdout", "-l", languages], image)
    }

    pub(crate) fn failed(why: impl std::fmt::Display) -> Failure {
        let message = format!("Tesseract failed: {why}. The operator can check it with `fsgate doctor`.");
        Code::Io.because("ocr_failed", message)
    }

    fn run(&self, arguments: &[&str], input: &[&[u8]]) -> Outcome<String> {
        // Its threads spin while they wait, which makes it slower on a busy machine.
        let mut variables = vec![("OMP_THREAD_LIMIT".into(), "1".into())];
        if let Some(folder) = &self.tessdata {
            variables.push(("TESSDATA_PREFIX".into(), folder.into()));
        }
        let invocation = Invocation {
            program: self.program.as_ref().map_err(Failure::clone)?,
            arguments,
            variables,
            readable: self.tessdata.as_deref(),
            input,
        };
        let Access { limits, control, .. } = self.access;
        let (code, output) = self
            .sandbox
            .run_program(invocation, &self.access.root_paths(), limits, control)?;
        if code != 0 {
            return Err(Self::failed(format_args!(
                "it ended with code {code}, saying: {:.2000}",
                output.stderr.trim()
            )));
        }
        if output.is_cut || reply_cost(&output.stdout) > limits.reply_room() {
            return Err(limits.reply_too_large("Crop the image, and read it in parts."));
        }
        Ok(output.stdout)
    }
}

/// Whether `given` is `known` as the operator wrote it, or its real path. `given` is only compared, because resolving
/// it would tell the agent what exists outside the roots.
fn spells(given: &str, known: &Path) -> bool {
    known == Path::new(given) || host::real_path(known).is_ok_and(|real| real == Path::new(given))
}
