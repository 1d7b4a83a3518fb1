//! Snapshots of a folder, taken behind the gateway's back.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Every entry below a folder, by relative path.
pub type Tree = BTreeMap<String, Node>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Node {
    Dir,
    /// The bytes, escaped so that a failed comparison can be read.
    File(String),
    Link(PathBuf),
    Special,
}

impl Node {
    pub fn file(bytes: impl AsRef<[u8]>) -> Self {
        Self::File(bytes.as_ref().escape_ascii().to_string())
    }
}

/// Takes a snapshot without following links.
pub fn snapshot(dir: &Path) -> Tree {
    snapshot_except(dir, &[])
}

/// As [`snapshot`], less the entries at the relative paths `skipped` and all below them.
pub fn snapshot_except(dir: &Path, skipped: &[&str]) -> Tree {
    let mut tree = Tree::new();
    let mut pending = vec![dir.to_owned()];
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.strip_prefix(dir).unwrap().to_string_lossy().into_owned();
            if skipped.contains(&name.as_str()) {
                continue;
            }
            let kind = fs::symlink_metadata(&path).unwrap().file_type();
            let node = if kind.is_dir() {
                pending.push(path);
                Node::Dir
            } else if kind.is_symlink() {
                Node::Link(fs::read_link(path).unwrap())
            } else if kind.is_file() {
                Node::file(fs::read(path).unwrap())
            } else {
                Node::Special
            };
            tree.insert(name, node);
        }
    }
    tree
}
