//! How a text is laid out, as far as finding secrets in it goes.
//!
//! The layout decides what `password = x` means: a literal in an ini file, and a variable in Python.

use std::path::Path;

/// Two texts with equal bytes and an equal format have the same findings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    /// A command's output, a command line, a message, prose or an unknown file. It may quote a file of any format.
    Mixed,
    /// Settings whose values need no quotes: env, ini, properties, YAML and XML.
    Settings,
    /// Settings in which only a quoted value is a literal: JSON, TOML and HCL.
    QuotedSettings,
    /// A script in which `NAME=word` assigns a literal.
    Shell,
    /// Code or translations, where most strings under a name such as `password` are labels.
    Source,
    /// A package manager's list of names and hashes.
    Lock,
}

const SETTINGS: &str = "env ini cfg cnf conf config properties yaml yml xml plist xcconfig service npmrc yarnrc pypirc \
    netrc gitconfig s3cfg boto flaskenv pubxml csproj props kubeconfig credentials neon hocon";
const QUOTED_SETTINGS: &str = "json jsonc json5 jsonl ndjson toml tf tfvars tfstate hcl nomad har nix";
const SHELL: &str = "sh bash zsh ksh bat cmd mk envrc bashrc zshrc zshenv profile bash_profile dockerfile containerfile \
    makefile procfile";
const SOURCE: &str = "c h cc cpp cxx hh hpp m mm s asm dts dtsi rs go zig swift java kt kts scala groovy gradle cs fs vb \
    js jsx mjs cjs ts tsx mts cts flow coffee vue svelte astro map py pyi pyx ipynb rb rake php pl pm lua r jl ex exs \
    erl hs ml clj dart sql ps1 psm1 proto graphql css scss less po pot xlf xliff arb resx strings ftl";
const LOCK_FILES: &str = "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml packages.lock.json package.resolved";
const TRANSLATION_FOLDERS: &str = "i18n l10n locale locales lang langs languages translations _locales";

impl Format {
    pub(crate) fn of(path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.to_ascii_lowercase();
        let name = name.trim_start_matches('.').trim_end_matches('~');
        if is_listed(LOCK_FILES, name) {
            return Self::Lock;
        }
        // The last part that is known decides, so that `db.yaml.bak` and `Dockerfile.prod` are read as what they copy.
        let (stem, extensions) = name.split_once('.').unwrap_or((name, ""));
        let by_stem = || Self::of_extension(stem).filter(|format| matches!(format, Self::Settings | Self::Shell));
        match extensions.rsplit('.').find_map(Self::of_extension).or_else(by_stem) {
            Some(Self::Settings | Self::QuotedSettings) if holds_translations(path, name) => Self::Source,
            Some(format) => format,
            None => Self::Mixed,
        }
    }

    pub(super) fn of_extension(extension: &str) -> Option<Self> {
        let lists = [
            (SOURCE, Self::Source),
            (SETTINGS, Self::Settings),
            (QUOTED_SETTINGS, Self::QuotedSettings),
            (SHELL, Self::Shell),
            ("lock lockfile sum", Self::Lock),
            ("txt md mdx rst html log out diff patch", Self::Mixed),
        ];
        let listed = lists.into_iter().find(|(list, _)| is_listed(list, extension));
        listed.map(|(_, format)| format)
    }
}

/// Whether `word` is one of the words of `list`, which spaces separate.
pub(super) fn is_listed(list: &str, word: impl AsRef<[u8]>) -> bool {
    let word = word.as_ref();
    let list = list.as_bytes();
    let is_edge = |at: usize| list.get(at).is_none_or(|byte| *byte == b' ');
    let Some(first) = word.first() else { return false };
    memchr::memchr_iter(first.to_ascii_lowercase(), list).any(|start| {
        let end = start + word.len();
        is_edge(start.wrapping_sub(1))
            && is_edge(end)
            && list
                .get(start..end)
                .is_some_and(|listed| listed.eq_ignore_ascii_case(word))
    })
}

/// Only the two nearest folders count, so that the place of a project does not change how its files are read.
fn holds_translations(path: &Path, name: &str) -> bool {
    let mut folders = path.iter().rev().skip(1).take(2);
    let is_in_folder = folders.any(|folder| is_listed(TRANSLATION_FOLDERS, folder.as_encoded_bytes()));
    let is_env_file = name.split('.').any(|part| part == "env");
    (is_in_folder && !is_env_file) || name.starts_with("messages") || name == "strings.xml"
}
