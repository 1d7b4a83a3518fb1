//! Where `resource.secret` comes from. The workspace looks at files, and this room only asks it to.

use std::path::{Path, PathBuf};

/// Judges the files in the roots.
pub(crate) trait Files: Sync {
    /// Whether the file whose real path is `path` is secret for `agent` when it goes by `name`.
    fn is_secret(&self, agent: &str, path: &Path, name: &Path) -> bool;
}

#[derive(Clone, Copy)]
pub(super) enum Contents<'a> {
    OnDisk {
        files: &'a dyn Files,
        agent: &'a str,
    },
    /// Every file has this value, and the disk is not read.
    Assumed(bool),
}

/// A look at a file that a decision rests on. Whoever opens or changes the file must find it still to hold.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Judgement {
    /// The file's real path.
    pub path: PathBuf,
    /// The path that it was judged as.
    pub name: PathBuf,
    pub is_secret: bool,
}

impl Contents<'_> {
    /// The value of `resource.secret`. If that takes a look at the file, the look is added to `judgements`.
    pub(super) fn is_secret(self, path: &Path, name: &Path, judgements: &mut Vec<Judgement>) -> bool {
        let (files, agent) = match self {
            Self::OnDisk { files, agent } => (files, agent),
            Self::Assumed(is_secret) => return is_secret,
        };
        if let Some(earlier) = judgements.last().filter(|earlier| earlier.name == name) {
            return earlier.is_secret;
        }
        let is_secret = files.is_secret(agent, path, name);
        judgements.push(Judgement {
            path: path.into(),
            name: name.into(),
            is_secret,
        });
        is_secret
    }
}
