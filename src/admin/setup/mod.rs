//! Adds fsgate to the config of an MCP client.

mod clients;
mod config_text;
mod known_servers;
mod program;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

pub(crate) use clients::Client;
use config_text::Launch;
pub(crate) use known_servers::KnownServer;
use known_servers::recognise;
pub(crate) use program::Program;
use serde_json::Value;

use crate::base::failure::Error;
use crate::platform;
use crate::trusted::host;

/// A client's config file, as it was when it was read.
pub(crate) struct ClientConfig {
    client: Client,
    pub path: PathBuf,
    /// Empty if there is no such file.
    pub text: String,
    /// By its name, each entry and the keys that lead to it.
    servers: BTreeMap<String, (Vec<String>, Value)>,
}

/// An entry that starts fsgate or a server that it replaces.
pub(crate) struct KnownEntry {
    pub server: &'static KnownServer,
    pub args: Vec<String>,
    /// Its `env`.
    pub variables: Vec<(String, String)>,
    pub is_turned_off: bool,
}

impl ClientConfig {
    pub(crate) fn read(client: Client, named: Option<&Path>) -> Result<Self, Error> {
        let path = named.map(super::absolute).or_else(|| client.config_file());
        let path = path.ok_or_else(|| Error::new("there is no home folder. Name the client's config with --file."))?;
        // A person's dotfiles are often links, and must stay so.
        let path = host::real_path(&path).unwrap_or(path);
        let bytes = match host::read(&path) {
            Err(_) if host::is_absent(&path) => Vec::new(),
            Err(_) if host::read_link(&path).is_ok() => return Err(unusable(&path, "it is a link that leads nowhere")),
            read => read.map_err(|error| unusable(&path, &error.to_string()))?,
        };
        let text = String::from_utf8(bytes).map_err(|_| unusable(&path, "it is not saved as UTF-8"))?;
        let config = client
            .syntax()
            .parse(&text)
            .map_err(|problem| unusable(&path, &problem))?;
        let config = Value::Object(config);
        let mut servers = BTreeMap::new();
        for keys in client.server_lists() {
            match keys.iter().try_fold(&config, |outer, key| outer.get(key)) {
                None | Some(Value::Null) => {}
                Some(Value::Object(list)) => servers.extend(list.iter().map(|(name, entry)| {
                    (
                        name.clone(),
                        ([&keys[..], std::slice::from_ref(name)].concat(), entry.clone()),
                    )
                })),
                Some(_) => {
                    return Err(unusable(
                        &path,
                        &format!("'{}' does not hold servers by their names", keys.join(".")),
                    ));
                }
            }
        }
        Ok(Self {
            client,
            path,
            text,
            servers,
        })
    }

    /// `None` if there is no entry of this name. One that starts any other server is never overwritten.
    pub(crate) fn entry(&self, name: &str) -> Result<Option<KnownEntry>, Error> {
        let unknown = || {
            Error::new(format!(
                "the entry '{name}' in {} does not start fsgate or a server that it replaces, directly and on this machine. \
                 Add fsgate beside it, under another name, with --entry NAME.",
                self.path.display()
            ))
        };
        self.servers
            .get(name)
            .map(|(_, entry)| known(entry).ok_or_else(unknown))
            .transpose()
    }

    /// The names of the entries that start a server which fsgate replaces.
    pub(crate) fn convertible(&self) -> impl Iterator<Item = (&str, &'static KnownServer)> {
        let entries = self
            .servers
            .iter()
            .filter_map(|(name, (_, entry))| Some((name.as_str(), known(entry)?.server)));
        entries.filter(|(_, server)| server.tool_set.is_some())
    }

    pub(crate) fn wants_text_replies(&self) -> bool {
        self.client.shows_text()
    }

    /// The text in which the entry `name` starts `program` with `args`.
    pub(crate) fn text_with(&self, name: &str, program: &Program, args: &[String]) -> Result<String, Error> {
        let command = program.path.to_str().ok_or_else(|| {
            Error::new(format!(
                "the path {} is not UTF-8, so no config can hold it. Move the program.",
                program.path.display()
            ))
        })?;
        let launch = Launch {
            command: command.into(),
            args: args.into(),
        };
        let for_new = || {
            self.client
                .server_lists()
                .into_iter()
                .take(1)
                .flatten()
                .chain([name.into()])
                .collect()
        };
        let keys = self.servers.get(name).map_or_else(for_new, |(keys, _)| keys.clone());
        let edited = self.client.syntax().with_server(&self.text, &keys, &launch);
        edited.map_err(|problem| unusable(&self.path, &problem))
    }

    /// A running client may have rewritten the file while the person read the change. So the change is made to the
    /// file as it is now, provided that this entry is still the same.
    pub(crate) fn save(&self, name: &str, program: &Program, args: &[String]) -> Result<(), Error> {
        program.put_in_place()?;
        let now = Self::read(self.client, Some(&self.path))?;
        if now.servers.get(name) != self.servers.get(name) {
            return Err(Error::new(format!(
                "the entry '{name}' has changed in the meantime, so nothing was written. Run this again."
            )));
        }
        let text = now.text_with(name, program, args)?;
        overwrite(&now.path, &text).map_err(|error| unusable(&now.path, &error.to_string()))
    }
}

fn known(entry: &Value) -> Option<KnownEntry> {
    let launch: Launch = serde::Deserialize::deserialize(entry).ok()?;
    let (server, args) = recognise(&launch)?;
    let variables = entry.get("env").and_then(Value::as_object).into_iter().flatten();
    let has = |key, value: bool| entry.get(key).is_some_and(|found| *found == value);
    Some(KnownEntry {
        variables: variables
            .filter_map(|(name, value)| Some((name.clone(), value.as_str()?.into())))
            .collect(),
        is_turned_off: has("disabled", true) || has("enabled", false),
        server,
        args: args.into(),
    })
}

/// The file keeps its owner and its rights. A new one is for its owner alone, since such files come to hold tokens.
fn overwrite(path: &Path, text: &str) -> io::Result<()> {
    let (folder, name) = host::folder_and_name(path)?;
    let old = (!host::is_absent(path)).then(|| folder.open(name)).transpose()?;
    if old.is_some() {
        platform::may_write(&folder, name.as_ref())?;
    }
    host::replace_with(&folder, name, |file| {
        file.write_all(text.as_bytes())?;
        old.map_or(Ok(()), |old| platform::copy_attributes(&old, file))
    })
}

fn unusable(path: &Path, problem: &str) -> Error {
    Error::new(format!(
        "cannot change {}: {}. It is as it was. Mend it, or name another with --file.",
        path.display(),
        problem.trim().trim_end_matches('.')
    ))
}
