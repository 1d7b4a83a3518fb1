//! Works out what an agent could do, without doing it. It reads metadata and listings, changes nothing, and makes no
//! permit. Only the operator sees the answers.

mod request;
mod tree;

pub(crate) use tree::{ActionVerdict, ENTRY_ACTIONS, TreeEntry};
