//! Lists the files of one `objects` folder. Listing it again reads only the subfolders that have changed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::id::{Format, Id};
use super::object::if_readable;
use super::pack::SIGNATURE;
use super::survey::is_object_subfolder;
use crate::platform;
use crate::workspace::git_index;
use crate::workspace::handle::{Folder, identity};
use crate::workspace::opener::Opener;
use crate::workspace::secrecy::Stamp;

pub(super) struct ObjectFolder {
    pub path: PathBuf,
    subfolders: BTreeMap<OsString, (Option<Stamp>, Contents)>,
    /// Files and folders at the top, in which git collects objects before they get their names.
    temporary: Vec<PathBuf>,
    /// The stamps that were last given to [`Self::refresh`].
    surveyed: Option<Vec<Stamp>>,
}

#[derive(Default, PartialEq)]
struct Contents {
    /// Sorted.
    loose: Vec<Id>,
    packs: Vec<PackFile>,
    unindexed: Vec<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub(super) struct PackFile {
    pub path: PathBuf,
    pub size: u64,
    /// Differs if the pack or its index is another file. Git sets a pack's times, so those are left out.
    pub version: Id,
}

/// Whether git gives this name to something that holds objects which are still arriving.
pub(super) fn is_temporary(name: &OsStr) -> bool {
    ["tmp_obj", "tmp_pack_", "incoming-"]
        .iter()
        .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// Whether `path` is a file that git is still writing objects to. `repack` names its packs `.tmp-PID-pack-ID.pack` at first.
pub(crate) fn is_unfinished_object(path: &Path) -> bool {
    let is_repacked =
        |name: &OsStr| name.as_encoded_bytes().starts_with(b".tmp-") && path.extension() == Some("pack".as_ref());
    let mut in_store = path.iter().skip_while(|name| *name != "objects").skip(1);
    in_store.any(|name| is_temporary(name) || is_repacked(name))
}

pub(crate) fn is_loose_object(path: &Path) -> bool {
    git_index::is_object(path) && path.extension().is_none()
}

impl ObjectFolder {
    pub(super) fn new(path: PathBuf) -> Self {
        Self {
            path,
            subfolders: BTreeMap::new(),
            temporary: Vec::new(),
            surveyed: None,
        }
    }

    /// Returns whether the objects have changed. `surveyed` has settled stamps of the folder and its subfolders that were
    /// taken just now. If they are those of last time, the disk is not asked.
    pub(super) fn refresh(&mut self, opener: &mut Opener, surveyed: Option<&[Stamp]>) -> io::Result<bool> {
        if surveyed.is_some() && self.surveyed.as_deref() == surveyed {
            return Ok(false);
        }
        self.surveyed = None;
        let has_changed = self.list_changed(opener)?;
        self.surveyed = surveyed.map(Vec::from);
        Ok(has_changed)
    }

    fn list_changed(&mut self, opener: &mut Opener) -> io::Result<bool> {
        let now = SystemTime::now();
        let mut earlier = std::mem::take(&mut self.subfolders);
        let mut has_changed = false;
        self.temporary.clear();
        let Some(top) = if_readable(opener.folder(&self.path))? else {
            return Ok(!earlier.is_empty());
        };
        // A folder that cannot be listed may still be entered, so all in it is withheld.
        let Some(entries) = if_readable(top.entries())? else {
            self.temporary.push(top.path);
            return Ok(!earlier.is_empty());
        };
        for entry in entries {
            let (name, file_type) = entry?;
            if is_temporary(&name) {
                self.temporary.push(top.path_of(&name));
            }
            if !file_type.is_dir() || !is_object_subfolder(&name) {
                continue;
            }
            let Some(metadata) = top.metadata_of(&name)? else {
                continue;
            };
            let stamp = Stamp::of(&metadata);
            let contents = match earlier.remove(&name) {
                // A pack or its index can change in place.
                Some((known, contents)) if known == Some(stamp) && name != "pack" => contents,
                known => {
                    let listed = top
                        .entry_handle(&name)
                        .open_folder()
                        .and_then(|(folder, _)| list(&folder, &name));
                    let contents = if_readable(listed)?.unwrap_or_else(|| Contents {
                        unindexed: vec![top.path_of(&name)],
                        ..Contents::default()
                    });
                    has_changed |= known.is_none_or(|(_, known)| known != contents);
                    contents
                }
            };
            let stamp = stamp.is_settled_at(now).then_some(stamp);
            self.subfolders.insert(name, (stamp, contents));
        }
        Ok(has_changed || !earlier.is_empty())
    }

    fn contents(&self) -> impl Iterator<Item = &Contents> {
        self.subfolders.values().map(|(_, contents)| contents)
    }

    pub(super) fn loose(&self) -> impl Iterator<Item = &Id> {
        self.contents().flat_map(|contents| &contents.loose)
    }

    pub(super) fn has_loose(&self, id: &Id) -> bool {
        let name = hex::encode(id.as_bytes().split_at(1).0);
        let subfolder = self.subfolders.get(OsStr::new(&name));
        subfolder.is_some_and(|(_, contents)| contents.loose.binary_search(id).is_ok())
    }

    pub(super) fn packs(&self) -> &[PackFile] {
        let subfolder = self.subfolders.get(OsStr::new("pack"));
        subfolder.map_or(&[], |(_, contents)| &contents.packs)
    }

    /// What holds objects whose ids nothing tells.
    pub(super) fn unindexed(&self) -> impl Iterator<Item = &PathBuf> {
        self.contents()
            .flat_map(|contents| &contents.unindexed)
            .chain(&self.temporary)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.loose().next().is_none() && self.packs().is_empty()
    }
}

fn list(folder: &Folder, folder_name: &OsStr) -> io::Result<Contents> {
    let mut contents = Contents::default();
    let mut entries = folder.entries()?.collect::<io::Result<Vec<_>>>()?;
    entries.sort_unstable_by(|one, other| one.0.cmp(&other.0));
    for (name, _) in entries.into_iter().filter(|(_, file_type)| file_type.is_file()) {
        if is_temporary(&name) {
            contents.unindexed.push(folder.path_of(&name));
        } else if folder_name != "pack" {
            let hex = [folder_name.as_encoded_bytes(), name.as_encoded_bytes()].concat();
            contents.loose.extend(Id::from_hex(&hex));
        } else if Path::new(&name).extension() == Some("pack".as_ref()) {
            match pack_file(folder, &name)? {
                Some(pack) => contents.packs.push(pack),
                None if has_pack_signature(folder, &name)? => contents.unindexed.push(folder.path_of(&name)),
                None => {}
            }
        }
    }
    contents.loose.sort_unstable();
    Ok(contents)
}

/// `None` if the pack has no index.
fn pack_file(folder: &Folder, name: &OsStr) -> io::Result<Option<PackFile>> {
    let index = folder.metadata_of(Path::new(name).with_extension("idx").as_os_str())?;
    let (Some(pack), Some(index)) = (folder.metadata_of(name)?, index.filter(|index| index.is_file())) else {
        return Ok(None);
    };
    let files = [&pack, &index].map(|file| (identity(file).1, file.len()));
    let version = format!("{name:?} {files:?} {:?}", platform::change_time(&index));
    Ok(Some(PackFile {
        path: folder.path_of(name),
        size: pack.len(),
        version: Format::Sha256.digest(version.as_bytes()),
    }))
}

/// Other programs have files named `.pack` too.
fn has_pack_signature(folder: &Folder, name: &OsStr) -> io::Result<bool> {
    let mut start = [0; SIGNATURE.len()];
    let read = folder
        .open_file(name)
        .and_then(|(mut file, _)| file.read_exact(&mut start));
    Ok(if_readable(read)?.is_some() && start == SIGNATURE)
}
