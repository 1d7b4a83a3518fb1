//! Where a record is in the log, so that it can be read again without a search.
//! This module reads only the segment that a position names.

use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::record::{AnyDecision, Call, Change};
use crate::trusted::host;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Position {
    #[serde(with = "crate::base::any_path")]
    pub(super) segment: PathBuf,
    pub(super) offset: u64,
}

/// Reads the changes in the intent of the call `id`. Returns `None` if its segment is no longer in the audit folder.
pub(crate) fn changes_at(position: &Position, id: &str) -> io::Result<Option<Vec<Change>>> {
    let mut file = match host::open(&position.segment) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    file.seek(SeekFrom::Start(position.offset))?;
    let mut line = Vec::new();
    BufReader::new(file).read_until(b'\n', &mut line)?;
    match serde_json::from_slice::<Call<AnyDecision>>(&line) {
        Ok(intent) if intent.id == id => Ok(Some(intent.changes.into_owned())),
        _ => Err(ErrorKind::InvalidData.into()),
    }
}
