//! Works out what an agent could do, without doing it. It changes nothing and makes no permit. Of a file's content
//! it learns only whether there is a secret in it. Only the operator sees the answers.

mod request;
mod tree;

pub(crate) use request::Observed;
pub(crate) use tree::{ActionVerdict, ENTRY_ACTIONS, MASKED, TreeEntry};
