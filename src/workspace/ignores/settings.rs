//! Reads `core.ignoreCase` and `core.excludesFile` from git's configs: the system's, the person's and the repository's.

use std::io;
use std::path::{Path, PathBuf};

use gix_ignore::glob::wildmatch;

use super::files::GitFiles;
use crate::base::failure::Code;
use crate::platform;
use crate::trusted::host;
use crate::workspace::git::Config;
use crate::workspace::trace;

/// Ends a loop of includes.
const MAX_CONFIG_FILES: usize = 64;

pub(super) struct Settings {
    pub ignores_case: bool,
    pub excludes_file: Option<PathBuf>,
}

struct Reader<'r, 'a> {
    files: &'r mut GitFiles<'a>,
    own_dir: &'r Path,
    /// The settings of the section `core` so far.
    core: Config,
    /// An agent may have written the latest `excludesFile`.
    is_file_untrusted: bool,
    files_left: usize,
}

impl Settings {
    /// `own_configs` are those of the work tree at `top`, whose git folder is `own_dir`.
    pub(super) fn read(files: &mut GitFiles, top: &Path, own_dir: &Path, own_configs: &[PathBuf]) -> io::Result<Self> {
        let system = host::named_by("GIT_CONFIG_SYSTEM").unwrap_or_else(|| "/etc/gitconfig".into());
        let system = Some(system).filter(|_| std::env::var_os("GIT_CONFIG_NOSYSTEM").is_none());
        let mut reader = Reader {
            files,
            own_dir,
            core: Config { settings: Vec::new() },
            is_file_untrusted: false,
            files_left: MAX_CONFIG_FILES,
        };
        for file in system.iter().chain(&host::global_git_configs()).chain(own_configs) {
            reader.add(file, false)?;
        }
        let excludes_file = match reader.core.core_path("excludesFile") {
            Some(named) if named.as_os_str().is_empty() => None,
            Some(named) => Some(top.join(host::expand_home(&named))),
            None => host::config_home("git/ignore"),
        };
        if let Some(file) = excludes_file.as_ref().filter(|_| reader.is_file_untrusted) {
            require_named_for_rules(file, top)?;
        }
        Ok(Self {
            ignores_case: reader.core.is_core_on("ignoreCase"),
            excludes_file,
        })
    }
}

/// For a file that an agent may have chosen. It could else test guesses at any file's lines, by making entries with
/// those names.
pub(super) fn require_named_for_rules(file: &Path, top: &Path) -> io::Result<()> {
    let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    if name.contains("ignore") || name.contains("exclude") || file == Path::new("/dev/null") {
        return Ok(());
    }
    let message = format!(
        "For '{}', git's core.excludesFile or info/exclude leads to a file without 'ignore' or 'exclude' in its name, \
         which fsgate does not read. Rename that file, or set 'respect_gitignore' to false.",
        top.display()
    );
    Err(Code::Validation.because("bad_ignore_file", message).into())
}

impl Reader<'_, '_> {
    fn add(&mut self, file: &Path, is_untrusted: bool) -> io::Result<()> {
        let Some(files_left) = self.files_left.checked_sub(1) else {
            return Ok(());
        };
        self.files_left = files_left;
        let Some(config) = self.files.read_setting(file)?.and_then(|text| Config::parse(&text)) else {
            return Ok(());
        };
        let is_untrusted = is_untrusted || self.files.is_in_roots(&trace(file).0);
        for setting in config.settings {
            let key = &setting.key;
            let is_include = match (key.section.as_str(), &key.subsection, key.name.as_str()) {
                ("include", None, "path") => true,
                ("includeif", Some(condition), "path") => self.holds(condition, file),
                ("core", None, name) => {
                    if name == "excludesfile" {
                        self.is_file_untrusted = is_untrusted;
                    }
                    self.core.settings.push(setting);
                    continue;
                }
                _ => false,
            };
            if let Some(named) = setting.value.filter(|_| is_include) {
                let named = host::expand_home(&platform::path_from_bytes(&named));
                self.add(&file.with_file_name("").join(named), is_untrusted)?;
            }
        }
        Ok(())
    }

    /// Whether the condition of an `includeIf` in `file` holds. Only `gitdir:` and `gitdir/i:` can.
    fn holds(&self, condition: &[u8], file: &Path) -> bool {
        let (case, glob) = match str::from_utf8(condition).unwrap_or_default().split_once(':') {
            Some(("gitdir", glob)) => (wildmatch::Mode::empty(), glob),
            Some(("gitdir/i", glob)) => (wildmatch::Mode::IGNORE_CASE, glob),
            _ => return false,
        };
        let below = |folder: &Path, rest| format!("{}/{rest}", platform::slashed(&trace(folder).0));
        let start = match glob.split_once('/') {
            Some(("~", rest)) => below(&host::expand_home("~".as_ref()), rest),
            Some((".", rest)) => below(&file.with_file_name(""), rest),
            Some(("", _)) => glob.into(),
            _ => format!("**/{glob}"),
        };
        let glob = if glob.ends_with('/') { start + "**" } else { start };
        let own_dir = platform::slashed(self.own_dir);
        let mode = case | wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
        glob.matches("**").count() <= super::rules::MAX_DOUBLE_STARS
            && wildmatch(glob.as_str().into(), own_dir.as_bytes().into(), mode)
    }
}
