//! Finds a path under which a client can go on starting this program.

use std::io;
use std::path::{Path, PathBuf};

use crate::base::failure::Error;
use crate::platform;
use crate::trusted::host;

pub(crate) struct Program {
    pub path: PathBuf,
    /// The running program, if it must first be copied to `path`.
    pub copied_from: Option<PathBuf>,
}

impl Program {
    /// `npx`, `uvx` and `cargo run` keep a program in a cache that may be emptied, and in a root an agent could replace
    /// it. Such a one is copied to the state folder, which is closed to agents.
    pub(crate) fn find(roots: &[PathBuf], state: &Path) -> Result<Self, Error> {
        let running = std::env::current_exe()
            .and_then(|path| host::real_path(&path))
            .map_err(|error| Error::new(format!("cannot find this program's own path: {error}")))?;
        let roots = Vec::from_iter(roots.iter().filter_map(|root| host::real_path(root).ok()));
        let is_lasting = |path: &Path| {
            !path
                .ancestors()
                .any(|folder| is_cache(folder) || roots.iter().any(|root| root == folder))
        };
        let name = format!("fsgate{}", std::env::consts::EXE_SUFFIX);
        let copy = crate::admin::absolute(state.join("bin").join(&name));
        let is_running = |path: &PathBuf| host::real_path(path).is_ok_and(|real| real == running);
        if !is_lasting(&running) && !is_running(&copy) {
            return Ok(Self {
                path: copy,
                copied_from: Some(running),
            });
        }
        // A package manager's link outlives an upgrade, and its target may not.
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let link = std::env::split_paths(&search_path)
            .filter(|folder| folder.is_absolute() && host::real_path(folder).is_ok_and(|real| is_lasting(&real)))
            .map(|folder| folder.join(&name))
            .find(is_running);
        Ok(Self {
            path: link.unwrap_or(running),
            copied_from: None,
        })
    }

    pub(crate) fn put_in_place(&self) -> Result<(), Error> {
        let Some(running) = &self.copied_from else {
            return Ok(());
        };
        let copy = || {
            let mut source = cap_std::fs::File::from_std(host::open(running)?);
            let (folder, name) = host::folder_and_name(&self.path)?;
            host::replace_with(&folder, name, |file| {
                io::copy(&mut source, file)?;
                platform::copy_attributes(&source, file)
            })
        };
        copy().map_err(|error| {
            Error::new(format!(
                "cannot copy the program to {}: {error}. Close any client that runs it, and try again.",
                self.path.display()
            ))
        })
    }
}

/// uv marks the environments of installed tools as caches too, but they stay.
fn is_cache(folder: &Path) -> bool {
    folder.ends_with("_npx")
        || (host::is_file(&folder.join("CACHEDIR.TAG")) && !host::is_file(&folder.join("pyvenv.cfg")))
}
