//! Cargo's home, as a command gets it: the operator's downloaded crates, and none of the tokens.
//!
//! Without the crates nothing builds offline. At another path they would count as other crates,
//! and each switch between the operator's builds and the agent's would rebuild them all.

use std::io;
use std::path::PathBuf;

use toml::{Table, Value};

use super::toolchains::Toolchains;
use crate::base::failure::if_it_opens;
use crate::trusted::host;

/// The tables of `config.toml` that decide what is built. Others may hold secrets.
const SETTINGS: [&str; 6] = ["alias", "build", "profile", "registries", "source", "target"];

pub(super) struct CargoHome {
    pub path: PathBuf,
    pub config: String,
}

impl CargoHome {
    pub(super) const CACHES: [&str; 2] = ["registry", "git"];

    pub(super) fn find(toolchains: &Toolchains) -> io::Result<Option<Self>> {
        let is_installed = toolchains.path.iter().any(|folder| host::exists(&folder.join("cargo")));
        let named = std::env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cargo")));
        let Some(path) = named
            .filter(|_| is_installed)
            .and_then(|path| host::real_path(&path).ok())
        else {
            return Ok(None);
        };

        let text = ["config", "config.toml"]
            .into_iter()
            .find_map(|name| if_it_opens(host::read_text(&path.join(name))).transpose())
            .transpose()?;
        let mut config: Table = text.and_then(|text| text.parse().ok()).unwrap_or_default();
        config.retain(|name, _| SETTINGS.contains(&name));
        drop_secrets(&mut config);
        Ok(Some(Self {
            path,
            config: config.to_string(),
        }))
    }
}

fn drop_secrets(table: &mut Table) {
    table.retain(|key, value| match value {
        _ if ["token", "secret-key", "credential-provider"].contains(&key) => false,
        Value::Table(inner) => {
            drop_secrets(inner);
            true
        }
        // A URL with a user name or password.
        Value::String(text) => !text.split_once("://").is_some_and(|(_, rest)| rest.contains('@')),
        _ => true,
    });
}
