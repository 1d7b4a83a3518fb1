//! What tools have besides their call's `Access`: the sandbox, and the operator's settings for the tool sets.

use std::path::PathBuf;

use crate::sandbox::{OcrSettings, Sandbox};

const DEFAULT_SERVER_NAME: &str = "mcp-server-mds";
/// Clients take tool names of at most 64 characters.
const MAX_NAME_CHARS: usize = 64 - "list__markdown_files".len();

pub(crate) struct Executors {
    pub sandbox: Sandbox,
    pub settings: SetSettings,
}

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
    /// As the operator gave them, including those that cannot be opened.
    pub allowed_dirs: Vec<PathBuf>,
    /// In lower case, each with its dot.
    pub allowed_extensions: Vec<String>,
    pub allow_write: bool,
    /// `command_line_args`, `config_file` or `none`.
    pub source: &'static str,
    /// Each `config.json` that is ignored in this run, but could take effect at another start.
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

impl MarkdownSettings {
    pub(crate) fn server_name(&self) -> &str {
        self.name
            .as_deref()
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .unwrap_or(DEFAULT_SERVER_NAME)
    }

    /// What stands for `{name}` in the tools' definitions.
    pub(crate) fn name_in_tools(&self) -> String {
        let safe = |letter: char| {
            if letter.is_ascii_alphanumeric() || letter == '-' {
                letter
            } else {
                '_'
            }
        };
        self.server_name().chars().map(safe).take(MAX_NAME_CHARS).collect()
    }
}
