//! A file that a command writes: whole, for its owner alone, and over another only if asked.

use std::io;
use std::path::Path;

use crate::base::failure::Error;
use crate::trusted::host;

pub(super) struct OutFile<'a> {
    path: &'a Path,
    name: &'a str,
    force: bool,
}

impl<'a> OutFile<'a> {
    /// Refuses now what it can, before any long work.
    pub(super) fn new(path: &'a Path, force: bool) -> Result<Self, Error> {
        let refusal = |problem| Err(Error::new(format!("cannot write {}: {problem}.", path.display())));
        let exists = host::real_path(path).is_ok();
        match path.file_name().and_then(|name| name.to_str()) {
            _ if exists && !host::is_file(path) => refusal("it is no ordinary file. Give --out a file's name"),
            _ if exists && !force => refusal("it exists. Choose another name, or pass --force to replace it"),
            Some(name) => Ok(Self { path, name, force }),
            None => refusal("give --out a file's name, in UTF-8"),
        }
    }

    pub(super) fn write(&self, text: &str) -> Result<(), Error> {
        let write = || {
            let folder = host::private_folder(&Path::new(".").join(self.path.with_file_name("")))?;
            (if self.force { host::replace } else { host::publish })(&folder, self.name, text.as_bytes())
        };
        write().map_err(|error: io::Error| {
            Error::new(format!(
                "cannot write {}: {error}. Choose another --out.",
                self.path.display()
            ))
        })
    }
}
