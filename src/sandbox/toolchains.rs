//! Finds what the programs on the operator's `PATH` need to read, and no more.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::base::failure::if_it_opens;
use crate::trusted::host;
use crate::workspace::{CommandPermit, trace};

pub(super) const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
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
    /// The operator's `PATH`, less whatever an agent could put a program in.
    pub path: Vec<PathBuf>,
    /// Real paths outside the roots.
    pub readable: BTreeSet<PathBuf>,
    /// The links by which the operator's spellings lead there.
    pub links: BTreeSet<PathBuf>,
    pub variables: Vec<(&'static str, PathBuf)>,
}

impl Toolchains {
    pub(super) fn find(permit: &CommandPermit) -> io::Result<Self> {
        let given = std::env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        let mut found = Self {
            readable: SYSTEM.map(Into::into).into(),
            ..Self::default()
        };
        for folder in std::env::split_paths(&given).filter(|folder| folder.is_absolute() && is_outside(folder, permit))
        {
            if !found.path.contains(&folder) {
                found.add_programs(&folder)?;
                found.path.push(folder);
            }
        }
        let rustup = std::env::var_os("RUSTUP_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".rustup")));
        if let Some(rustup) = rustup.filter(|_| found.path.iter().any(|folder| host::exists(&folder.join("rustup")))) {
            found.readable.insert(rustup.clone());
            found.variables.push(("RUSTUP_HOME", rustup));
        }
        if let Some(java) = std::env::var_os("JAVA_HOME")
            .map(PathBuf::from)
            .filter(|java| java.is_absolute())
        {
            found.add(&java.join("bin"));
            found.variables.push(("JAVA_HOME", java));
        }
        for (real, links) in std::mem::take(&mut found.readable).iter().map(|path| trace(path)) {
            if host::exists(&real) && !permit.is_in_roots(&real) {
                found.readable.insert(real);
                found.links.extend(links);
            }
        }
        Ok(found)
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
    fn add_programs(&mut self, folder: &Path) -> io::Result<()> {
        self.add(folder);
        let Ok(real) = folder.canonicalize() else { return Ok(()) };
        self.add(&real);
        // The distribution's own links stay in the system folders.
        if ["/usr/bin", "/usr/sbin"].iter().any(|system| real == Path::new(system)) {
            return Ok(());
        }
        let links = if_it_opens(real.read_dir())?.into_iter().flatten().flatten();
        for link in links.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let Some(target) = link.path().canonicalize().ok().filter(|target| target.is_file()) else {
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

    pub(super) fn look_up(&self, program: &str, permit: &CommandPermit) -> Option<PathBuf> {
        if program.contains('/') {
            return Some(program.into());
        }
        let mut programs = self
            .path
            .iter()
            .filter_map(|folder| crate::platform::program_in(folder, program));
        programs.find(|file| is_outside(file, permit))
    }
}

fn is_outside(path: &Path, permit: &CommandPermit) -> bool {
    let (real, links) = trace(path);
    !links.iter().chain([&real]).any(|path| permit.is_in_roots(path))
}
