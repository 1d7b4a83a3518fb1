//! Shows a command git's history without the blobs that are closed, in a way that keeps git working.
//!
//! | In the view | Why |
//! |---|---|
//! | The pack folder has only copies of the packs, without the closed blobs, each with a `.keep` | Nothing can read them, and no bitmap or multi-pack-index is left to contradict the copies |
//! | Each has an empty loose file | Git finds it to exist, and so commits trees that name it |
//! | Each has a replace ref that names a stand-in text | `log -p`, `show`, `grep` and `blame` have something to read |
//! | Their paths, and those of closed working files, are left out of a sparse checkout | Git neither checks out a stand-in nor records a masked file as changed |
//!
//! `show` adds all this, with `shared_layer` for the objects and refs, and `tracked` for the work trees. `withdraw` takes
//! it out of the command's upper layer again. `above_roots` has what git needs in a folder of a larger work tree.

mod above_roots;
mod index_marks;
mod mask_edit;
mod shared_layer;
mod show;
mod shown;
mod tracked;
mod withdraw;

pub(in crate::trusted) use index_marks::MarkedIndexCache;
pub(super) use shown::ShownHistory;
