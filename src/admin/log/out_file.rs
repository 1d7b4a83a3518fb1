//! Where records may be exported to: a file is written whole, for its owner alone, and outside every root.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::admin::Operator;
use crate::audit::segments::Streams;
use crate::audit::served_roots;
use crate::base::failure::Error;
use crate::gateway::Builder;
use crate::trusted::host;
use crate::workspace::trace;

/// The file that `--out` names.
pub(crate) struct OutFile<'a> {
    path: &'a Path,
    name: &'a str,
    force: bool,
}

impl<'a> OutFile<'a> {
    /// Checks what can be checked before any long work. An existing file is replaced only with `force`.
    pub(crate) fn new(path: &'a Path, force: bool) -> Result<Self, Error> {
        let rejected = |problem| Err(Error::new(format!("cannot write {}: {problem}.", path.display())));
        let exists = host::real_path(path).is_ok();
        match path.file_name().and_then(|name| name.to_str()) {
            _ if exists && !host::is_file(path) => rejected("it is no ordinary file. Give --out a file's name"),
            _ if exists && !force => rejected("it exists. Choose another name, or pass --force to replace it"),
            Some(name) => Ok(Self { path, name, force }),
            None => rejected("give --out a file's name, in UTF-8"),
        }
    }

    pub(crate) fn require_outside_roots(&self, gateway: &Builder, log: &Streams) -> Result<(), Error> {
        require_outside_roots(&Operator::new(gateway)?, self.path, "--out", &served_roots(log))
    }

    pub(crate) fn write(&self, text: &str) -> Result<(), Error> {
        let put = if self.force { host::replace } else { host::publish };
        host::private_folder(&Path::new(".").join(self.path.with_file_name("")))
            .and_then(|folder| put(&folder, self.name, text.as_bytes()))
            .map_err(|error: io::Error| {
                Error::new(format!(
                    "cannot write {}: {error}. Choose another --out.",
                    self.path.display()
                ))
            })
    }
}

/// Rejects a `place` that lies in one of `roots`, or is reached by a link in one. `flag` is the flag that named it.
pub(super) fn require_outside_roots(
    operator: &Operator,
    place: &Path,
    flag: &str,
    roots: &BTreeSet<String>,
) -> Result<(), Error> {
    let (real, mut exposed) = trace(&absolute(place)?);
    exposed.push(real);
    // A server keeps its agents out of its own folders, even where those lie in a root.
    let own = [real_path(&operator.state)?, real_path(&operator.audit)?];
    exposed.retain(|path| !own.iter().any(|folder| path.starts_with(folder)));
    match roots
        .iter()
        .find(|root| exposed.iter().any(|path| path.starts_with(root)))
    {
        None => Ok(()),
        Some(root) => Err(Error::new(format!(
            "{flag} {} lies in {root}, a root that the log names, where agents could read and change it. \
             Choose a place outside every root, or in the state folder {}.",
            place.display(),
            operator.state.display()
        ))),
    }
}

/// Where `path` leads, whether or not it exists yet.
pub(super) fn real_path(path: &Path) -> Result<PathBuf, Error> {
    Ok(trace(&absolute(path)?).0)
}

fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path).map_err(|error| Error::new(format!("cannot use {}: {error}.", path.display())))
}
