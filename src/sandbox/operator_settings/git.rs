//! The operator's global git config, less all that runs a program or holds a credential.
//!
//! It becomes git's system config, so that the agent's and a repository's own settings still win.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::SystemTime;

use cap_std::fs::Metadata;
use parking_lot::Mutex;

use super::keys::Keys;
use super::sanitizer::Sanitizer;
use crate::base::failure::if_it_opens;
use crate::sandbox::search_path::is_outside;
use crate::sandbox::toolchains::Toolchains;
use crate::sandbox::view::{GlobalGitFiles, quoted};
use crate::trusted::host::{self, config_home};
use crate::workspace::secrecy::Stamp;
use crate::workspace::{Access, CommandPermit};

/// Each section, with its keys that pass. Those of `http` pass for single URLs too.
const HARMLESS: [(&str, Keys); 24] = [
    ("user", Keys("name email useConfigOnly")),
    ("author", Keys("name email")),
    ("committer", Keys("name email")),
    (
        "core",
        Keys("autocrlf eol safecrlf whitespace quotePath abbrev commentChar"),
    ),
    ("init", Keys("defaultBranch")),
    ("apply", Keys("whitespace ignoreWhitespace")),
    ("blame", Keys("date showEmail")),
    ("branch", Keys("autoSetupMerge autoSetupRebase sort")),
    ("checkout", Keys("defaultRemote guess")),
    ("clean", Keys("requireForce")),
    ("commit", Keys("cleanup verbose")),
    (
        "diff",
        Keys("algorithm context indentHeuristic mnemonicPrefix noPrefix renames renameLimit submodule"),
    ),
    ("fetch", Keys("all prune pruneTags fsckObjects")),
    ("grep", Keys("lineNumber patternType extendedRegexp")),
    (
        "http",
        Keys("proxy sslCAInfo sslCAPath proxySSLCAInfo sslVerify version postBuffer"),
    ),
    ("log", Keys("abbrevCommit date decorate follow mailmap")),
    (
        "merge",
        Keys("conflictStyle ff log autoStash renames renameLimit directoryRenames"),
    ),
    ("pull", Keys("rebase ff autoStash")),
    ("push", Keys("default autoSetupRemote followTags useForceIfIncludes")),
    ("rebase", Keys("autoSquash autoStash updateRefs missingCommitsCheck")),
    ("rerere", Keys("enabled autoUpdate")),
    ("status", Keys("showUntrackedFiles showStash submoduleSummary")),
    ("submodule", Keys("recurse")),
    ("tag", Keys("sort")),
];

/// Git's commands, or any, and the word with which an alias for one runs a program or sets a key that is not listed.
const NOT_IN_ALIASES: [(Option<&str>, &str); 10] = [
    (None, "--config"),
    (None, "--exec"),
    (None, "--extcmd"),
    (None, "--upload-pack"),
    (None, "--receive-pack"),
    (Some("bisect"), "run"),
    (Some("clone"), "-c"),
    (Some("difftool"), "-x"),
    (Some("rebase"), "-x"),
    (Some("submodule"), "foreach"),
];

/// A user namespace shows other owners. Whatever git left running in the background would be killed with its locks.
const FOR_THE_SANDBOX: &str =
    "[safe]\n\tdirectory = *\n[gc]\n\tautoDetach = false\n[maintenance]\n\tautoDetach = false\n";

/// Git stops at this and quotes it, as the operator's own git stops. Otherwise it would clean away what they ignore.
const NOT_WELL_FORMED: &str =
    "[core]\n\tignoreCase = \"The user's own global git config is not well formed. Ask them to mend it.\"\n";

#[derive(Default)]
pub(crate) struct GitSettings {
    pub(super) config: String,
    /// The part of the config that names the operator's proxies.
    pub(super) proxies: String,
    pub files: GlobalGitFiles,
    pub(super) named_paths: BTreeSet<PathBuf>,
    /// The config files that were read or missed.
    sources: BTreeMap<PathBuf, Option<Stamp>>,
}

/// By root, since a config can include another for some folders only.
#[derive(Default)]
pub(crate) struct GitSettingsCache(Mutex<HashMap<PathBuf, Arc<GitSettings>>>);

/// One line of a config. Git gives the section and the last part of `key` in lower case.
struct Entry {
    file: PathBuf,
    key: String,
    value: String,
}

impl GitSettingsCache {
    pub(super) fn get(&self, permit: &CommandPermit, toolchains: &Toolchains) -> io::Result<Arc<GitSettings>> {
        let holding = permit.roots().filter(|(_, root)| permit.working_dir.starts_with(root));
        let root = holding.map(|(_, root)| root).max().unwrap_or(Path::new("/"));
        let cached = self.0.lock().get(root).cloned();
        if let Some(cached) = cached.filter(|cached| cached.sources.iter().all(|(file, then)| stamp(file) == *then)) {
            return Ok(cached);
        }
        let started = SystemTime::now();
        let settings = Arc::new(GitSettings::read(root, permit.access, toolchains)?);
        if settings
            .sources
            .values()
            .flatten()
            .all(|stamp| stamp.is_settled_at(started))
        {
            self.0.lock().insert(root.into(), Arc::clone(&settings));
        }
        Ok(settings)
    }
}

impl GitSettings {
    fn read(root: &Path, access: &Access, toolchains: &Toolchains) -> io::Result<Self> {
        let mut settings = Self {
            config: "[include]\n\tpath = /etc/gitconfig\n".into(),
            files: GlobalGitFiles {
                ignore: config_home("git/ignore"),
                attributes: config_home("git/attributes"),
            },
            ..Self::default()
        };
        let git = toolchains.path.look_up("git", access);
        for file in host::global_git_configs() {
            settings.sources.insert(file.clone(), stamp(&file));
            // Git itself passes over a global config that it may not open.
            let opens = host::is_file(&file) && if_it_opens(host::open(&file))?.is_some();
            let Some(git) = git.as_deref().filter(|_| opens) else {
                continue;
            };
            // Git also fails in a repository whose own config is damaged.
            let mut listings = [root, Path::new("/")]
                .into_iter()
                .map(|folder| list(git, &file, folder));
            match listings.find_map(Result::transpose).transpose()? {
                Some(entries) => entries.into_iter().for_each(|entry| settings.add(entry, access)),
                None => {
                    settings.config += NOT_WELL_FORMED;
                    // The fault may lie in an included file. No file has this stamp, so the config is read again.
                    settings.sources.insert(PathBuf::new(), stamp(&file));
                }
            }
        }
        settings.config += FOR_THE_SANDBOX;
        Ok(settings)
    }

    fn add(&mut self, Entry { file, key, value }: Entry, access: &Access) {
        let (section, rest) = key.split_once('.').unwrap_or_default();
        let (subsection, name) = rest.rsplit_once('.').unwrap_or(("", rest));
        let path = || host::expand_home(value.as_ref());
        // An agent can write a config that lies in a root, and must not have it name just any file.
        let is_trusted = || is_outside(&file, access);
        let named_file = |word| {
            let is_plausible = |path: &PathBuf| {
                path.file_name()
                    .is_some_and(|name| name.to_string_lossy().contains::<&str>(word))
            };
            Some(path()).filter(|path| path.is_absolute() && (is_trusted() || is_plausible(path)))
        };
        match (section, name) {
            ("include" | "includeif", "path") => {
                let included = file.with_file_name(path());
                self.sources.insert(included.clone(), stamp(&included));
            }
            ("core", "excludesfile") => self.files.ignore = named_file("ignore"),
            ("core", "attributesfile") => self.files.attributes = named_file("attributes"),
            _ if is_harmless(section, subsection, name, &value) => {
                let mut sanitizer = Sanitizer::default();
                let header = match subsection {
                    "" => section.into(),
                    url => format!("{section} {}", quoted(&sanitizer.value("url", url))),
                };
                let value = quoted(&sanitizer.value(name, &value));
                let config = if name == "proxy" {
                    &mut self.proxies
                } else {
                    &mut self.config
                };
                *config += &format!("[{header}]\n\t{name} = {value}\n");
                self.named_paths.extend(
                    sanitizer
                        .named_paths
                        .into_iter()
                        .filter(|_| section == "http" && is_trusted()),
                );
            }
            _ => {}
        }
    }
}

fn is_harmless(section: &str, subsection: &str, name: &str, value: &str) -> bool {
    if !subsection.is_empty() && section != "http" {
        return false;
    }
    if section == "alias" {
        let words: Vec<&str> = value.trim().split([' ', '\t', '=']).collect();
        let applies = |(command, word): &(Option<&str>, &str)| {
            words.contains(word) && command.is_none_or(|command| words.first() == Some(&command))
        };
        return !value.trim().starts_with(['!', '-']) && !NOT_IN_ALIASES.iter().any(applies);
    }
    HARMLESS
        .iter()
        .any(|(listed, keys)| *listed == section && keys.has(name))
}

/// `None` if git cannot read `file`. Git runs in `folder`, so that what is included for that folder is found.
#[expect(
    clippy::disallowed_types,
    reason = "this is the operator's git, and with --file it lists only their own config"
)]
fn list(git: &Path, file: &Path, folder: &Path) -> io::Result<Option<Vec<Entry>>> {
    let output = std::process::Command::new(git)
        .current_dir(folder)
        .args(["config", "--includes", "--list", "--null", "--show-origin", "--file"])
        .arg(file)
        .stdin(Stdio::null())
        .stderr(Stdio::null())
        .output();
    let Some(output) = if_it_opens(output)?.filter(|output| output.status.success()) else {
        return Ok(None);
    };
    let text = String::from_utf8_lossy(&output.stdout);
    let mut fields = text.split('\0');
    let entries = std::iter::from_fn(|| {
        let file = fields.next()?.strip_prefix("file:")?.into();
        let setting = fields.next()?;
        let (key, value) = setting.split_once('\n').unwrap_or((setting, "true"));
        Some(Entry {
            file,
            key: key.into(),
            value: value.into(),
        })
    });
    Ok(Some(entries.collect()))
}

#[expect(
    clippy::disallowed_methods,
    reason = "this tells only whether a file of the operator's config has changed"
)]
fn stamp(file: &Path) -> Option<Stamp> {
    Some(Stamp::of(&Metadata::from_just_metadata(file.metadata().ok()?)))
}
