//! Cargo's home, as a command gets it: the operator's downloaded crates, and none of the tokens.
//!
//! Without the crates nothing builds offline. At another path they would count as other crates,
//! and each switch between the operator's builds and the agent's would rebuild them all.

use std::path::PathBuf;

use toml::{Table, Value};

use super::toolchains::Toolchains;
use crate::host;

/// The tables of `config.toml` that decide what is built. Others may hold secrets.
const SETTINGS: [&str; 6] = ["alias", "build", "profile", "registries", "source", "target"];

pub(super) struct CargoHome {
    pub path: PathBuf,
    pub config: String,
}

impl CargoHome {
    pub(super) const CACHES: [&str; 2] = ["registry", "git"];

    pub(super) fn find(toolchains: &Toolchains) -> Option<Self> {
        toolchains.path.iter().find(|folder| folder.join("cargo").exists())?;
        let named = std::env::var_os("CARGO_HOME").map(PathBuf::from);
        let path = named.or_else(|| Some(std::env::home_dir()?.join(".cargo")))?.canonicalize().ok()?;
        let text = ["config", "config.toml"].iter().find_map(|name| host::read_text(&path.join(name)).ok());
        let mut config: Table = text.and_then(|text| text.parse().ok()).unwrap_or_default();
        config.retain(|name, _| SETTINGS.contains(&name));
        drop_secrets(&mut config);
        Some(Self { path, config: config.to_string() })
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
