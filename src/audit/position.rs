//! Where a record is in the log, so that it can be read again without a search.

use std::io::{self, BufRead, BufReader, ErrorKind, Seek, SeekFrom};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Change;
use crate::trusted::host;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Position {
    #[serde(with = "crate::base::any_path")]
    pub(super) segment: PathBuf,
    pub(super) offset: u64,
}

/// The changes in the intent of the call `id`. `None` if its segment has left the log's folder.
pub(crate) fn changes_at(position: &Position, id: &str) -> io::Result<Option<Vec<Change>>> {
    #[derive(Deserialize)]
    struct Intent {
        id: String,
        changes: Vec<Change>,
    }
    let mut file = match host::open(&position.segment) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    file.seek(SeekFrom::Start(position.offset))?;
    let mut line = Vec::new();
    BufReader::new(file).read_until(b'\n', &mut line)?;
    let intent = serde_json::from_slice::<Intent>(&line)
        .ok()
        .filter(|intent| intent.id == id);
    Ok(Some(intent.ok_or(ErrorKind::InvalidData)?.changes))
}
