//! Cargo's home, as a command gets it: the operator's downloaded crates, and none of the tokens.
//!
//! Without the crates nothing builds offline. At another path they would count as other crates,
//! and each switch between the operator's builds and the agent's would rebuild them all.

use std::io;
use std::path::PathBuf;

use toml::Table;

use super::operator_settings::Sanitizer;
use super::search_path::is_outside;
use super::toolchains::Toolchains;
use crate::base::failure::if_it_opens;
use crate::trusted::host;
use crate::workspace::Access;

/// The tables of `config.toml` that decide what is built, and how crates are fetched. Others may hold secrets.
const SETTINGS: [&str; 9] = [
    "alias",
    "build",
    "http",
    "net",
    "profile",
    "registries",
    "registry",
    "source",
    "target",
];
/// Keys in those tables that hold a secret, or name a program that gives one out.
const WITHHELD: [&str; 4] = [
    "token",
    "secret-key",
    "credential-provider",
    "global-credential-providers",
];

pub(super) struct CargoHome {
    pub path: PathBuf,
    pub config: String,
    /// The certificates that `config` names.
    pub readable: Vec<PathBuf>,
}

impl CargoHome {
    pub(super) const CACHES: [&str; 2] = ["registry", "git"];

    pub(super) fn find(toolchains: &Toolchains, access: &Access) -> io::Result<Option<Self>> {
        let is_installed = toolchains
            .path
            .outside()
            .any(|folder| host::exists(&folder.join("cargo")));
        let named = std::env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let Some(path) = named
            .filter(|_| is_installed)
            .and_then(|path| host::real_path(&path).ok())
        else {
            return Ok(None);
        };

        let found = ["config", "config.toml"]
            .into_iter()
            .map(|name| path.join(name))
            .find_map(|file| {
                Some(
                    if_it_opens(host::read_text(&file))
                        .transpose()?
                        .map(|text| (file, text)),
                )
            })
            .transpose()?;
        let (file, text) = found.unwrap_or_default();
        let mut config: Table = text.parse().unwrap_or_default();
        config.retain(|name, _| SETTINGS.contains(&name));
        let mut sanitizer = Sanitizer::default();
        sanitizer.table(&mut config, &|key| !WITHHELD.contains(&key));
        // An agent can write a config that lies in a root.
        let readable = sanitizer.named_paths.into_iter().filter(|_| is_outside(&file, access));
        Ok(Some(Self {
            path,
            config: config.to_string(),
            readable: readable.collect(),
        }))
    }
}
