//! What the operator said of the tool sets, beyond their roots.

use std::path::PathBuf;

use crate::sandbox::OcrSettings;

#[derive(Clone, Debug, Default)]
pub(crate) struct SetSettings {
    /// Present if `vs` or any of its flags was chosen. Its rules then bind every set.
    pub vs: Option<VsSettings>,
    pub markdown: MarkdownSettings,
    /// As given, until the builder replaces them by their real paths.
    pub read_only_dirs: Vec<PathBuf>,
    pub ocr: OcrSettings,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct VsSettings {
    /// As given, usable or not.
    pub allowed_dirs: Vec<PathBuf>,
    /// In lower case, each with its dot.
    pub allowed_extensions: Vec<String>,
    pub allow_write: bool,
    /// `command_line_args`, `config_file` or `none`.
    pub source: &'static str,
    /// Each `config.json` that does not count now, but could at another start.
    pub idle_configs: Vec<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MarkdownSettings {
    /// The folder of notes. The first root if there is none.
    pub path: Option<PathBuf>,
    pub name: Option<String>,
    pub description: Option<String>,
    pub exclude_frontmatter: Vec<String>,
}
