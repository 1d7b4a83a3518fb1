//! Decides whether the agent may see one file's secrets, and holds copies and moves to that.

use std::cell::OnceCell;
use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Access;
use super::open_file::OpenFile;
use super::opener::Opener;
use crate::authz::Checks;
use crate::base::failure::{At, Failure, Outcome};
use crate::base::spelling::Spelled;
use crate::policy::{Action, Kind};
use crate::secrets::{Blocks, Masker, Origin, Stored};

/// The action `reveal` on one file. The policy is asked only once a secret has been found.
pub(super) struct Reveal<'a> {
    pub access: Access<'a>,
    /// The file's real path, then each other name that it was reached by.
    names: Vec<PathBuf>,
    links: Vec<PathBuf>,
    is_allowed: OnceCell<bool>,
}

/// A file's SHA-256 in hex.
pub(super) struct Digests {
    pub plain: String,
    /// What the agent gets. If a secret in the file is masked it is keyed and bound to the path, since guesses at the
    /// secret could be tested against the plain one.
    pub shown: String,
}

impl<'a> Reveal<'a> {
    pub(super) fn new(access: Access<'a>, names: Vec<PathBuf>, links: Vec<PathBuf>) -> Self {
        Self {
            access,
            names,
            links,
            is_allowed: OnceCell::new(),
        }
    }

    fn path(&self) -> &Path {
        self.names.first().map_or(Path::new(""), PathBuf::as_path)
    }

    /// Whether it needs no approval. If so, that is recorded. If not, the call goes on with masks and asks nobody.
    pub(super) fn is_allowed(&self) -> bool {
        let allows = |names, kind| self.access.authorizer.allows(&[Action::Reveal], names, kind);
        *self.is_allowed.get_or_init(|| {
            allows(&self.names, Kind::File) && allows(&self.links, Kind::Symlink) && self.require("").is_ok()
        })
    }

    /// For a call that cannot go on with masks. `why` is a sentence that says so.
    pub(super) fn require(&self, why: &str) -> Outcome<()> {
        let asked = self.path().spelled();
        let authorized = self.access.authorizer.authorize(|checks| {
            checks.entry(&[Action::Reveal], &self.names, Kind::File, &asked)?;
            checks.entry(&[Action::Reveal], &self.links, Kind::Symlink, &asked)
        });
        let ((), proof) = authorized.map_err(|failure| Failure {
            message: format!("{why} {}", failure.message),
            ..failure
        })?;
        proof.require(Action::Reveal, self.path())
    }

    pub(super) fn digests(&self, file: &mut Blocks<impl Stored>) -> io::Result<Digests> {
        let mut hasher = Sha256::new();
        let mut holds_secret = false;
        for block in file.iter() {
            let block = block?;
            holds_secret |= block.secret_count() > 0;
            hasher.update(block.stored());
        }
        let plain = hex::encode(hasher.finalize());
        let shown = if holds_secret && !self.is_allowed() {
            let path = self.path().as_os_str().as_encoded_bytes();
            file.masker.key().digest(&[b"file", path, plain.as_bytes()])
        } else {
            plain.clone()
        };
        Ok(Digests { plain, shown })
    }
}

impl<'a> Access<'a> {
    pub(super) fn masker_for(&self, file: &Path) -> Masker<'a> {
        self.workspace.secrecy.masker(Origin::File(file.into()))
    }

    /// Needs `reveal` on a regular file if a secret that is masked in it would show at `target`, as a password does
    /// when `db.yaml` becomes `db.txt`. `source` and `target` are real paths, each followed by its other names.
    pub(super) fn check_stays_masked(
        &self,
        checks: &Checks,
        opener: &mut Opener,
        source: &[PathBuf],
        target: &[PathBuf],
    ) -> Outcome<()> {
        let Some((from, to)) = source.first().zip(target.first()) else {
            return Ok(());
        };
        let is_revealed = |path: &PathBuf| {
            self.authorizer
                .allows(&[Action::Reveal], std::slice::from_ref(path), Kind::File)
        };
        let before = self.masker_for(from);
        // The values that a command wrote into the file go with it.
        let written = self
            .workspace
            .secrecy
            .written_values
            .for_origin(&Origin::File(from.clone()));
        let after = written.into_iter().fold(self.masker_for(to), Masker::with_known);
        let after = Some(after).filter(|_| !is_revealed(to));
        if after.as_ref().is_some_and(|after| before.hides_no_more_than(after)) || source.iter().all(is_revealed) {
            return Ok(());
        }
        let would_show = || {
            let (file, _) = opener.entry_handle(from)?.open_file()?;
            let mut secrets = Vec::new();
            for block in Blocks::new(OpenFile::borrowing(&file, self.control)?, before).iter() {
                secrets.extend(block?.secrets());
            }
            match after {
                Some(after) => Ok(!Blocks::new(OpenFile::borrowing(&file, self.control)?, after).hides_all(&secrets)?),
                None => Ok(!secrets.is_empty()),
            }
        };
        if would_show().at(from.display())? {
            checks.entry(&[Action::Reveal], source, Kind::File, &from.spelled())?;
        }
        Ok(())
    }
}
