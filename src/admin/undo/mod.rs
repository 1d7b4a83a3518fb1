//! An operator's undo: choosing what it covers, showing what it would do, and applying it.

mod apply;
mod select;

pub(crate) use apply::UndoSession;
pub(crate) use select::paths_to_undo;
