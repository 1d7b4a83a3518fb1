//! The `Entry` entity: the attributes of a path that a policy can test. They are derived from the path's text and its
//! kind, without reading the disk. Only `secret` and `inert` are about the content, and whoever has looked sets them.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::fold;
use crate::base::spelling::{Spelled, unspell};
use crate::platform::slashed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    File,
    Directory,
    Symlink,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::File, Self::Directory, Self::Symlink];

    /// The value of the attribute `kind`, and of that field in the audit log.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Directory => "directory",
            Self::Symlink => "symlink",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    root: String,
    absolute: String,
    folded: String,
    extension: String,
    kind: Kind,
    is_secret: bool,
    inert: Option<bool>,
}

impl Entry {
    /// The attributes that are strings.
    pub(super) const ATTRIBUTES: [&str; 7] = ["root", "path", "name", "extension", "kind", "absolute", "folded"];

    /// `absolute` must be `root` or lie in it, and both must be normalised.
    pub(crate) fn new(root: &Path, absolute: &Path, kind: Kind) -> Self {
        let extension = match absolute.extension() {
            Some(suffix) if kind != Kind::Directory => suffix.spelled().to_lowercase(),
            _ => String::new(),
        };
        let mut absolute = slashed(absolute).into_owned();
        if kind == Kind::Directory && !absolute.ends_with('/') {
            absolute.push('/');
        }
        Self {
            root: slashed(root).into_owned(),
            folded: fold(&absolute),
            absolute,
            extension,
            kind,
            is_secret: false,
            inert: None,
        }
    }

    /// Sets `secret`, which stays false for anything but a file.
    pub(crate) fn with_secret(mut self, is_secret: bool) -> Self {
        self.is_secret = is_secret && self.kind == Kind::File;
        self
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.is_secret
    }

    /// Sets `inert`, which only a file has. `None` means that no decision has needed it, and counts as false.
    pub(crate) fn with_inert(mut self, inert: Option<bool>) -> Self {
        self.inert = inert.filter(|_| self.kind == Kind::File);
        self
    }

    pub(crate) fn inert(&self) -> Option<bool> {
        self.inert
    }

    pub(crate) fn is_inert(&self) -> bool {
        self.inert == Some(true)
    }

    /// Rebuilds an entry from its attributes `root` and `path`.
    pub(super) fn in_root(root: &str, path: &str, kind: Kind) -> Self {
        Self::from_spelled(root, Path::new(&absolute(root, path)), kind)
    }

    /// As [`Self::new`], for paths as the log spells them.
    pub(crate) fn from_spelled(root: &str, absolute: &Path, kind: Kind) -> Self {
        Self::new(&unspell(root), &unspell(absolute), kind)
    }

    /// Turns this into the entry `name` in `folder`, as [`Self::new`] would make it, but without allocating.
    /// It must have begun as a clone of `folder`, and `name` must be ASCII.
    pub(crate) fn become_child(&mut self, folder: &Self, name: &str, kind: Kind) {
        let end = if kind == Kind::Directory { "/" } else { "" };
        for (text, start) in [
            (&mut self.absolute, folder.absolute.len()),
            (&mut self.folded, folder.folded.len()),
        ] {
            text.truncate(start);
            text.extend([name, end]);
        }
        self.folded.split_at_mut(folder.folded.len()).1.make_ascii_lowercase();
        let dot = name
            .bytes()
            .rposition(|byte| byte == b'.')
            .filter(|dot| *dot > 0 && kind != Kind::Directory);
        self.extension.clear();
        self.extension.push_str(dot.map_or("", |dot| name.split_at(dot + 1).1));
        self.extension.make_ascii_lowercase();
        self.kind = kind;
        self.is_secret = false;
        self.inert = None;
    }

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    pub(crate) fn path(&self) -> &str {
        self.absolute
            .strip_prefix(self.root.trim_end_matches('/'))
            .unwrap_or(&self.absolute)
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(super) fn absolute(&self) -> &str {
        &self.absolute
    }

    /// As the log spells it.
    pub(crate) fn location(&self) -> &Path {
        Path::new(&self.absolute)
    }

    pub(crate) fn folders_above(&self) -> impl Iterator<Item = Self> {
        between(Path::new(&self.root), self.location())
            .map(|folder| Self::from_spelled(&self.root, folder, Kind::Directory))
    }

    /// The folders that lie below `root` and above `path`, the nearest to `path` first.
    pub(crate) fn folders_between(root: &Path, path: &Path) -> impl Iterator<Item = Self> {
        between(root, path).map(|folder| Self::new(root, folder, Kind::Directory))
    }

    /// The name and the value of each of [`Self::ATTRIBUTES`].
    pub(super) fn attributes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        Self::ATTRIBUTES.into_iter().zip(self.values())
    }

    /// The values of [`Self::ATTRIBUTES`], in that order.
    pub(super) fn values(&self) -> [&str; 7] {
        let name = self.absolute.trim_end_matches('/');
        let name = name
            .split_at(memchr::memrchr(b'/', name.as_bytes()).map_or(0, |slash| slash + 1))
            .1;
        [
            &self.root,
            self.path(),
            name,
            &self.extension,
            self.kind.name(),
            &self.absolute,
            &self.folded,
        ]
    }
}

fn between<'a>(root: &Path, path: &'a Path) -> impl Iterator<Item = &'a Path> {
    let above = path.ancestors().skip(1);
    above.take_while(|folder| folder.as_os_str().len() > root.as_os_str().len())
}

/// The absolute path of a resource with these attributes `root` and `path`.
pub(crate) fn absolute(root: &str, path: &str) -> String {
    format!("{}{path}", root.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_made_in_place_is_the_same_as_one_made_anew() {
        for (root, folder) in [("/", "/"), ("/W", "/W"), ("/w", "/w/ΟΔΟΣ/E\u{301}.d")] {
            let above = Entry::new(root.as_ref(), folder.as_ref(), Kind::Directory);
            let mut child = above.clone();
            for name in ["A.Tar.GZ", ".env", "a.", "..a", "...", "plain", ".a.B"] {
                for kind in [Kind::File, Kind::Directory, Kind::Symlink] {
                    child.become_child(&above, name, kind);
                    assert_eq!(
                        child.values(),
                        Entry::new(root.as_ref(), &Path::new(folder).join(name), kind).values()
                    );
                }
            }
        }
    }

    #[test]
    fn attributes_follow_from_the_path() {
        let cases = [
            (
                "/w",
                "/w/A/b.Tar.GZ",
                Kind::File,
                "/w|/A/b.Tar.GZ|b.Tar.GZ|gz|file|/w/A/b.Tar.GZ|/w/a/b.tar.gz",
            ),
            ("/w", "/w/.env", Kind::Symlink, "/w|/.env|.env||symlink|/w/.env|/w/.env"),
            (
                "/w",
                "/w/a.d",
                Kind::Directory,
                "/w|/a.d/|a.d||directory|/w/a.d/|/w/a.d/",
            ),
            ("/w", "/w", Kind::Directory, "/w|/|w||directory|/w/|/w/"),
            ("/", "/", Kind::Directory, "/|/|||directory|/|/"),
            (
                "/",
                "/E\u{301}",
                Kind::File,
                "/|/E\u{301}|E\u{301}||file|/E\u{301}|/\u{e9}",
            ),
        ];
        for (root, path, kind, expected) in cases {
            assert_eq!(
                Entry::new(root.as_ref(), path.as_ref(), kind).values().join("|"),
                expected
            );
        }
    }
}
