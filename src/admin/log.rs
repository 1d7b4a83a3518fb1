//! Sealing and archiving the audit log.

use std::io;
use std::path::Path;

use super::Operator;
use crate::audit::segments::Streams;
use crate::audit::{DeadStream, OperatorAction, has_signing_key, served_roots};
use crate::base::failure::Error;
use crate::workspace::trace;

impl Operator {
    /// Away from the server there is none, and nothing can be put on record.
    pub(crate) fn has_signing_key(&self) -> bool {
        has_signing_key(&self.state)
    }

    /// Those of `dead` that were written under this gateway's key.
    pub(crate) fn own_streams<'a>(&self, dead: &'a [DeadStream]) -> Result<Vec<&'a DeadStream>, Error> {
        if !self.has_signing_key() {
            let state = self.state.display();
            return Err(Error::new(format!(
                "there is no signing key in {state}. Name the server's --state-dir."
            )));
        }
        let recorder = self.recorder()?;
        Ok(dead.iter().filter(|stream| recorder.can_seal(stream)).collect())
    }

    pub(crate) fn seal(&self, stream: &DeadStream) -> Result<(), Error> {
        let sealed = self.recorder()?.seal(stream);
        sealed.map_err(|error| Error::new(format!("cannot seal {}: {error}. Run this again.", stream.name)))
    }

    pub(crate) fn record_archiving(&self, to: &Path, segments: u64, log: &Streams) -> Result<(), Error> {
        self.record(&OperatorAction::Archive {
            to: trace(&absolute(to)?).0,
            segments,
            roots: served_roots(log),
        })
    }

    /// Refuses a `place` for records in a root that the log names. `flag` is the one that named it.
    pub(crate) fn require_out_of_reach(&self, place: &Path, flag: &str, log: &Streams) -> Result<(), Error> {
        let (real, links) = trace(&absolute(place)?);
        // A server keeps its own folders from its agents.
        let own = [trace(&absolute(&self.state)?).0, trace(&absolute(&self.audit)?).0];
        let is_open = |path: &&Path| !own.iter().any(|folder| path.starts_with(folder));
        let open: Vec<&Path> = links.iter().chain([&real]).map(AsRef::as_ref).filter(is_open).collect();
        match served_roots(log)
            .iter()
            .find(|root| open.iter().any(|path| path.starts_with(root)))
        {
            None => Ok(()),
            Some(root) => Err(Error::new(format!(
                "{flag} {} lies in {root}, a root that the log names, where agents could read and change it. \
                 Choose a place outside every root, or in the state folder {}.",
                place.display(),
                self.state.display()
            ))),
        }
    }
}

fn absolute(path: &Path) -> Result<std::path::PathBuf, Error> {
    std::path::absolute(path).map_err(|error: io::Error| Error::new(format!("cannot use {}: {error}.", path.display())))
}
