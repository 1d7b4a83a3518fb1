//! Finds what the programs on the operator's `PATH` need to read, and no more.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::line::{Line, SHELL};
use super::managers;
use super::search_path::{ACTIVE_ENVIRONMENTS, SearchPath, is_outside};
use crate::base::failure::if_it_opens;
use crate::trusted::host::{self, in_home, named_by};
use crate::workspace::{Access, CommandPermit, trace};

const SYSTEM: [&str; 8] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
];

/// Version managers, whose folder is one toolchain. The variable tells the manager where it is.
const MANAGERS: [(&str, Option<&str>); 14] = [
    ("asdf", Some("ASDF_DATA_DIR")),
    ("fnm", None),
    ("ghcup", None),
    ("goenv", Some("GOENV_ROOT")),
    ("jenv", Some("JENV_ROOT")),
    ("linuxbrew", None),
    ("mise", Some("MISE_DATA_DIR")),
    ("nodenv", Some("NODENV_ROOT")),
    ("nvm", Some("NVM_DIR")),
    ("opam", Some("OPAMROOT")),
    ("pyenv", Some("PYENV_ROOT")),
    ("rbenv", Some("RBENV_ROOT")),
    ("sdkman", Some("SDKMAN_DIR")),
    ("volta", Some("VOLTA_HOME")),
];

/// What lies beside a `bin` folder and belongs with it. The rest of its parent may be anything.
const BESIDE_BIN: [&str; 10] = [
    "bin",
    "lib",
    "lib64",
    "libexec",
    "include",
    "share",
    "ssl",
    "conf",
    "release",
    "pyvenv.cfg",
];

#[derive(Default)]
pub(super) struct Toolchains {
    pub path: SearchPath,
    /// The operator's bash, if there is one.
    pub bash: Option<PathBuf>,
    /// Real paths outside the roots.
    pub readable: BTreeSet<PathBuf>,
    /// The links by which the operator's spellings lead there.
    pub links: BTreeSet<PathBuf>,
    pub variables: Vec<(&'static str, PathBuf)>,
}

impl Toolchains {
    pub(super) fn find(access: &Access) -> io::Result<Self> {
        let path = SearchPath::of_operator(access);
        let mut found = Self {
            readable: SYSTEM.map(Into::into).into(),
            ..Self::default()
        };
        for folder in path.outside() {
            found.add_programs(folder, access)?;
        }
        let rustup = named_by("RUSTUP_HOME").or_else(|| in_home(".rustup"));
        if let Some(rustup) = rustup.filter(|_| path.outside().any(|folder| host::exists(&folder.join("rustup")))) {
            found.readable.insert(rustup.clone());
            found.variables.push(("RUSTUP_HOME", rustup));
        }
        for variable in ACTIVE_ENVIRONMENTS.into_iter().chain(["JAVA_HOME"]) {
            if let Some(prefix) = named_by(variable) {
                found.add(&prefix.join("bin"));
                found.variables.push((variable, prefix));
            }
        }
        for (variable, folder) in managers::with_variables() {
            found.readable.insert(folder.clone());
            found.variables.push((variable, folder));
        }
        found.readable.extend(managers::conda_folders());
        // An agent could point a link in a root at any folder.
        let wanted = std::mem::take(&mut found.readable);
        for (real, links) in wanted
            .iter()
            .filter(|path| is_outside(path, access))
            .map(|path| trace(path))
        {
            if host::exists(&real) {
                found.readable.insert(real);
                found.links.extend(links);
            }
        }
        if cfg!(unix) {
            let usual = Some(PathBuf::from("/bin/bash")).filter(|bash| host::is_file(bash) && is_outside(bash, access));
            found.bash = path.look_up("bash", access).or(usual);
        }
        found.path = path;
        Ok(found)
    }

    /// The program that runs the permit's line as it was decided, if there is one, and its words.
    pub(super) fn program_and_words(&self, permit: &CommandPermit) -> (Option<PathBuf>, Vec<String>) {
        let look_up = |words: &[String]| self.path.look_up(words.first()?, permit.access);
        match &self.bash {
            _ if !permit.decided.shell => {
                let words = Line::parse(&permit.line).words;
                (look_up(&words), words)
            }
            // Bash reads ~/.bashrc if it believes that ssh started it.
            Some(bash) => {
                let words = ["bash", "--norc", "-c", "--", &permit.line];
                (Some(bash.clone()), words.map(Into::into).into())
            }
            None => {
                let words = Line::for_shell(&permit.line).words;
                (
                    if cfg!(windows) {
                        look_up(&words)
                    } else {
                        Some(SHELL.into())
                    },
                    words,
                )
            }
        }
    }

    /// What one program needs to read, given its real path.
    pub(super) fn needed_by(program: &Path) -> BTreeSet<PathBuf> {
        let mut found = Self {
            readable: SYSTEM.map(Into::into).into(),
            ..Self::default()
        };
        found.readable.insert(program.into());
        if let Some(bin) = program.parent().filter(|folder| folder.ends_with("bin")) {
            found.add(bin);
        }
        found.readable
    }

    /// Adds a folder of programs, and the installations that links in it lead to.
    #[expect(
        clippy::disallowed_methods,
        reason = "this lists a folder on the operator's PATH, and resolves its links"
    )]
    fn add_programs(&mut self, folder: &Path, access: &Access) -> io::Result<()> {
        self.add(folder);
        let Ok(real) = folder.canonicalize() else { return Ok(()) };
        self.add(&real);
        if let Some(base) = base_of_virtualenv(&real, access) {
            self.add(&base);
        }
        // The distribution's own links stay in the system folders.
        if ["/usr/bin", "/usr/sbin"].iter().any(|system| real == Path::new(system)) {
            return Ok(());
        }
        let links = if_it_opens(real.read_dir())?.into_iter().flatten().flatten();
        for link in links.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let target = link.path().canonicalize().ok();
            let Some(target) = target.filter(|target| target.is_file() && is_outside(&link.path(), access)) else {
                continue;
            };
            self.readable.insert(link.path());
            if let Some(bin) = target.parent().filter(|parent| parent.ends_with("bin")) {
                self.add(bin);
            }
        }
        Ok(())
    }

    fn add(&mut self, folder: &Path) {
        let manager = |folder: &Path| {
            let name = folder.file_name()?.to_str()?.trim_start_matches('.');
            MANAGERS
                .iter()
                .find(|(manager, _)| *manager == name)
                .map(|(_, variable)| (folder.to_owned(), *variable))
        };
        if let Some((top, variable)) = folder.ancestors().filter_map(manager).last() {
            self.variables.extend(variable.map(|variable| (variable, top.clone())));
            self.readable.insert(top);
            return;
        }
        let home = std::env::home_dir().unwrap_or_default();
        let Some(prefix) = folder.parent().filter(|_| folder != home) else {
            return;
        };
        self.readable.insert(folder.into());
        if !folder.ends_with("bin") || prefix == home || prefix.parent().is_none() {
            return;
        }
        // Go keeps its standard library beside `bin`; ~/.local/share is the user's own data.
        let beside: &[&str] = if host::is_folder(&prefix.join("pkg/tool")) {
            &[""]
        } else if prefix.ends_with(".local") {
            &["lib"]
        } else {
            &BESIDE_BIN
        };
        self.readable.extend(beside.iter().map(|name| prefix.join(name)));
    }
}

/// The folder of the Python that a virtualenv outside the roots was made from. With `--copies`, no link leads there.
fn base_of_virtualenv(bin: &Path, access: &Access) -> Option<PathBuf> {
    let config = Some(bin.with_file_name("pyvenv.cfg")).filter(|config| is_outside(config, access))?;
    let text = host::read_text(&config).ok()?;
    let mut settings = text.lines().filter_map(|line| line.split_once('='));
    let (_, folder) = settings.find(|(key, _)| key.trim() == "home")?;
    Some(PathBuf::from(folder.trim())).filter(|folder| folder.is_absolute())
}
