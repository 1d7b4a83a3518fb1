//! The flags that come with the `vs`, `markdown` and `reference` sets, and with OCR.

use std::path::PathBuf;

use clap::builder::{BoolishValueParser, TypedValueParser};
use clap::{Args, ValueHint};

use super::values::{path, with_slashes};
use crate::admin::absolute;
use crate::policy::fold;
use crate::sandbox::OcrSettings;
use crate::tools::{MarkdownSettings, SetSettings, VsSettings};

pub(crate) const HELP_MCP: &str = r#"For Visual Studio (.mcp.json) and VS Code (.vscode/mcp.json):

{
  "servers": {
    "fsgate": {
      "type": "stdio",
      "command": "fsgate",
      "args": ["--allowed-dirs", "/path/to/project", "--allowed-extensions", ".cs", ".md", ".json"]
    }
  }
}

For Claude Desktop (claude_desktop_config.json) and Cursor (.cursor/mcp.json):

{
  "mcpServers": {
    "fsgate": {
      "command": "fsgate",
      "args": ["--allowed-dirs", "/path/to/project", "--allowed-extensions", ".cs", ".md", ".json"]
    }
  }
}

Add "--allow-write" to let the agent change files. What the flags leave unset comes from the keys
allowed_dirs, allowed_extensions and allow_write of a config.json in the current or the home folder."#;

#[derive(Args)]
#[command(next_help_heading = "Other tool sets")]
pub(crate) struct ToolSetFlags {
    /// Serve the reference set, the official filesystem server's tools, in these folders
    #[arg(value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    dirs: Vec<PathBuf>,
    /// Serve that set in a folder in which nothing may change (repeatable)
    #[arg(long, global = true, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    read_only_dir: Vec<PathBuf>,
    /// Serve the vs set in these folders
    #[arg(long, alias = "allowed_dirs", global = true, value_name = "DIR", num_args = 0.., value_parser = path().map(with_slashes), value_hint = ValueHint::DirPath)]
    allowed_dirs: Option<Vec<PathBuf>>,
    /// With vs, the only files that may be read or written [default: none]
    #[arg(long, alias = "allowed_extensions", global = true, value_name = "EXT", num_args = 0.., value_delimiter = ',', value_parser = extension)]
    allowed_extensions: Option<Vec<String>>,
    /// With vs, allow changes
    #[arg(long, alias = "allow_write", global = true, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", hide_possible_values = true, value_parser = BoolishValueParser::new())]
    allow_write: Option<bool>,
    /// Print client configs for vs
    #[arg(long, alias = "help_mcp")]
    pub help_mcp: bool,
    /// Serve the markdown set on this folder of notes
    #[arg(long, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    path: Option<PathBuf>,
    /// With markdown, the server's name, which is part of its tools' names [default: mcp-server-mds]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    /// With markdown, the server's instructions
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// With markdown, top-level frontmatter keys to leave out
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    exclude_frontmatter: Vec<String>,
    /// The program for OCR [default: tesseract on the PATH]
    #[arg(long, global = true, value_name = "FILE", value_parser = path(), value_hint = ValueHint::FilePath)]
    tesseract_bin: Option<PathBuf>,
    /// Its folder of languages [default: its own]
    #[arg(long, global = true, value_name = "DIR", value_parser = path(), value_hint = ValueHint::DirPath)]
    tessdata: Option<PathBuf>,
    /// The official server's switch. A client's roots never widen the operator's here, so it has no effect
    #[arg(long, hide = true)]
    confine_roots: bool,
}

fn extension(text: &str) -> Result<String, &'static str> {
    let bare = text.trim().trim_start_matches(['*', '.']);
    let is_plain = !bare.is_empty() && !bare.contains(['/', '\\', '*']);
    is_plain
        .then(|| format!(".{}", fold(bare)))
        .ok_or("expected an extension such as .md; there is no wildcard")
}

impl ToolSetFlags {
    pub(crate) fn has_vs_flag(&self) -> bool {
        self.allowed_dirs.is_some() || self.allowed_extensions.is_some() || self.allow_write.is_some()
    }

    /// Each set that its flags choose, with the roots that they name.
    pub(super) fn chosen(&self) -> impl Iterator<Item = (&'static str, Vec<PathBuf>)> {
        let has_markdown_flag = self.path.is_some()
            || self.name.is_some()
            || self.description.is_some()
            || !self.exclude_frontmatter.is_empty();
        let reference = [&self.dirs[..], &self.read_only_dir].concat();
        let sets = [
            self.has_vs_flag()
                .then(|| ("vs", self.allowed_dirs.clone().unwrap_or_default())),
            has_markdown_flag.then(|| ("markdown", self.path.iter().cloned().collect())),
            (!reference.is_empty()).then_some(("reference", reference)),
        ];
        sets.into_iter().flatten()
    }

    pub(crate) fn settings(&self) -> SetSettings {
        let vs = || VsSettings {
            allowed_dirs: self.allowed_dirs.iter().flatten().map(absolute).collect(),
            allowed_extensions: self.allowed_extensions.clone().unwrap_or_default(),
            allow_write: self.allow_write == Some(true),
            ..VsSettings::default()
        };
        let keys = self.exclude_frontmatter.iter().map(|key| key.trim().to_owned());
        SetSettings {
            vs: self.has_vs_flag().then(vs),
            markdown: MarkdownSettings {
                path: self.path.as_ref().map(absolute),
                name: self.name.clone(),
                description: self.description.clone(),
                exclude_frontmatter: keys.filter(|key| !key.is_empty()).collect(),
            },
            read_only_dirs: self.read_only_dir.clone(),
            ocr: OcrSettings {
                tesseract_bin: self.tesseract_bin.as_ref().map(absolute),
                tessdata: self.tessdata.as_ref().map(absolute),
            },
        }
    }
}
