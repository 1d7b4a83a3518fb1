//! The text that git shows a command in place of a closed blob.

use std::io;

use super::id::Id;
use super::object::Kind;

/// It is in every text that the gateway puts in a command's view of a repository, so that none can be committed.
pub(crate) const MARKER: &str = "[fsgate: closed by the policy]";

/// Each blob has its own. With one for all, git would take two commits that change a closed file for the same patch, and
/// drop one in a rebase.
pub(crate) struct StandIn {
    pub id: Id,
    text: String,
}

impl StandIn {
    /// More than any stand-in has, whatever its line ending.
    pub(super) const MAX_BYTES: u64 = 160;

    pub(crate) fn of(blob: &Id) -> Self {
        let text = Self::text_for(blob);
        Self {
            id: Kind::Blob.id_of(blob.format(), text.as_bytes()),
            text,
        }
    }

    pub(super) fn text_for(blob: &Id) -> String {
        format!("{MARKER} This stands in for git object {blob}.\n")
    }

    pub(crate) fn loose_file(&self) -> io::Result<Vec<u8>> {
        Kind::Blob.loose_file(self.text.as_bytes())
    }
}
