//! The change to one entry, with everything that is needed to check it and to undo it. The journal stores these types.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use cap_fs_ext::MetadataExt;
use cap_std::fs::Metadata;
use serde::{Deserialize, Serialize};

use crate::audit::{Appended, Change};
use crate::base::any_path::AnyPath;
use crate::base::failure::if_it_opens;
use crate::platform;
use crate::policy::{Action, Kind};
use crate::workspace::Attributes;
use crate::workspace::handle::{EntryHandle, identity};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EntryChange {
    #[serde(with = "crate::base::any_path")]
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub appended: Option<Appended>,
    /// If the entry was moved: the index of the change that has its new path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<usize>,
    /// Set if the entry lies in a cache folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cache: Option<Cache>,
    /// Whether the undo store gets the bytes of `before`.
    pub is_kept: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    File,
    Folder,
    Link,
    /// A pipe, socket or device.
    Special,
}

/// How a folder is known to be a cache, whose files a build or an install can make again.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Cache {
    /// By its name, such as `node_modules`.
    Named,
    /// By the `CACHEDIR.TAG` file with this device and inode.
    Tagged((u64, u64)),
}

/// The state of an entry at one moment.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Version {
    pub form: Form,
    pub attributes: Attributes,
    pub size: u64,
    /// Device and inode.
    pub identity: (u64, u64),
    pub hard_links: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<AnyPath>,
    /// For a git index that a call wrote, the digest of what it has staged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub staged: Option<String>,
    /// A folder's ACLs and extended attributes. A file's stay with its bytes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extended: Vec<(OsString, Vec<u8>)>,
}

impl Version {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self {
            form: match metadata.file_type() {
                kind if kind.is_file() => Form::File,
                kind if kind.is_dir() => Form::Folder,
                kind if kind.is_symlink() => Form::Link,
                _ => Form::Special,
            },
            attributes: Attributes::of(metadata),
            size: metadata.len(),
            identity: identity(metadata),
            hard_links: metadata.nlink(),
            sha256: None,
            target: None,
            staged: None,
            extended: Vec::new(),
        }
    }

    /// A folder that is yet to be made.
    pub(crate) fn folder(attributes: Attributes) -> Self {
        Self {
            form: Form::Folder,
            attributes,
            size: 0,
            identity: (0, 0),
            hard_links: 1,
            sha256: None,
            target: None,
            staged: None,
            extended: Vec::new(),
        }
    }

    /// Reads everything except a file's digest. Returns `None` if nothing is at `handle`.
    pub(crate) fn read(handle: &EntryHandle) -> io::Result<Option<Self>> {
        let Some(mut version) = handle.metadata()?.as_ref().map(Self::of) else {
            return Ok(None);
        };
        if version.form == Form::Link {
            version.target = Some(AnyPath(handle.folder.dir.read_link_contents(&handle.name)?));
        } else if version.form == Form::Folder {
            let opened = handle
                .open_folder()
                .and_then(|(folder, _)| platform::folder_as_file(&folder.dir));
            version.extended =
                if_it_opens(opened.and_then(|file| platform::user_attributes(&file)))?.unwrap_or_default();
        }
        Ok(Some(version))
    }

    pub(crate) fn kind(&self) -> Kind {
        match self.form {
            Form::Folder => Kind::Directory,
            Form::Link => Kind::Symlink,
            Form::File | Form::Special => Kind::File,
        }
    }

    /// Whether `now` has the same form, size and attributes. For a folder only the form counts, because its entries
    /// are compared one by one.
    pub(crate) fn has_same_metadata(&self, now: &Self) -> bool {
        self.form == now.form
            && (self.form == Form::Folder || (self.size, self.attributes) == (now.size, now.attributes))
    }
}

impl EntryChange {
    pub(crate) fn new(path: &Path, before: Option<Version>, after: Option<Version>) -> Self {
        Self {
            path: path.into(),
            before,
            after,
            appended: None,
            moved_to: None,
            cache: None,
            is_kept: false,
        }
    }

    /// The creation of an entry that is not staged yet.
    pub(crate) fn create(path: &Path, form: Form) -> Self {
        Self::new(
            path,
            None,
            Some(Version {
                form,
                ..Version::folder(Attributes::default())
            }),
        )
    }

    /// An append to `file`, of bytes that are not staged yet.
    pub(crate) fn append(path: &Path, file: &Metadata) -> Self {
        Self {
            appended: Some(Appended {
                offset: file.len(),
                length: 0,
                sha256: String::new(),
            }),
            ..Self::new(path, None, Some(Version::of(file)))
        }
    }

    pub(crate) fn action(&self) -> Action {
        match (&self.before, &self.after) {
            (_, None) => Action::Delete,
            (None, _) if self.appended.is_none() => Action::Create,
            _ => Action::Write,
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.after
            .as_ref()
            .or(self.before.as_ref())
            .map_or(Kind::File, Version::kind)
    }

    /// The file whose bytes this change removes from the roots, if there is one.
    pub(crate) fn destroyed(&self) -> Option<&Version> {
        self.before
            .as_ref()
            .filter(|before| before.form == Form::File && before.size > 0 && self.moved_to.is_none())
    }

    /// The change as the audit log records it.
    pub(crate) fn audit_change(&self) -> Change {
        Change {
            before: self.before.as_ref().and_then(|version| version.sha256.clone()),
            after: self.after.as_ref().and_then(|version| version.sha256.clone()),
            appended: self.appended.clone(),
            ..Change::new(self.action(), &self.path, self.kind())
        }
    }
}
