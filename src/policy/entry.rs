//! The `Entry` resource: how a path looks to a policy.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::fold;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    File,
    Directory,
    Symlink,
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    root: String,
    absolute: String,
    folded: String,
    extension: String,
    kind: Kind,
}

impl Entry {
    pub(super) const ATTRIBUTES: [&str; 7] = ["root", "path", "name", "extension", "kind", "absolute", "folded"];

    /// `absolute` lies in `root` or is `root`; both are normalised.
    pub(crate) fn new(root: &Path, absolute: &Path, kind: Kind) -> Self {
        let extension = match absolute.extension() {
            Some(suffix) if kind != Kind::Directory => suffix.to_string_lossy().to_lowercase(),
            _ => String::new(),
        };
        let mut absolute = slashed(absolute);
        if kind == Kind::Directory && !absolute.ends_with('/') {
            absolute.push('/');
        }
        Self {
            root: slashed(root),
            folded: fold(&absolute),
            absolute,
            extension,
            kind,
        }
    }

    /// Makes this the entry `name` in `folder`, as [`Self::new`] would, but without allocating.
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
    }

    pub(crate) fn root(&self) -> &str {
        &self.root
    }

    pub(crate) fn path(&self) -> &str {
        let root = self.root.trim_end_matches('/');
        self.absolute.strip_prefix(root).unwrap_or(&self.absolute)
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(super) fn absolute(&self) -> &str {
        &self.absolute
    }

    /// The values of [`Self::ATTRIBUTES`], in that order.
    pub(super) fn values(&self) -> [&str; 7] {
        let name = self.absolute.trim_end_matches('/');
        let name = name
            .split_at(memchr::memrchr(b'/', name.as_bytes()).map_or(0, |slash| slash + 1))
            .1;
        let kind = match self.kind {
            Kind::File => "file",
            Kind::Directory => "directory",
            Kind::Symlink => "symlink",
        };
        [
            &self.root,
            self.path(),
            name,
            &self.extension,
            kind,
            &self.absolute,
            &self.folded,
        ]
    }
}

fn slashed(path: &Path) -> String {
    crate::platform::slashed(path).into_owned()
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
