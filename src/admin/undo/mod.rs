//! An operator's undo: choosing what it covers, previewing it, and applying it.

mod apply;
mod select;

pub(crate) use apply::UndoSession;
pub(crate) use select::paths_to_undo;
