//! Reads objects by id from a repository's `objects` folders, for the length of one step of a call.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::rc::Rc;

use cap_std::fs::File;

use super::id::Id;
use super::object::{Kind, Loose, MAX_POINTER_BYTES, Object, Pointer, damaged, if_readable, read_exactly};
use super::object_folder::{ObjectFolder, PackFile};
use super::pack::{BaseCache, Pack, Position};
use crate::base::control::CallControl;
use crate::workspace::opener::Opener;

/// One `objects` folder, in the roots or in a command's upper layer.
struct Source<'a> {
    folder: &'a ObjectFolder,
    opener: Opener,
}

/// A pack is opened only when it is needed, so a commit of loose objects opens none.
pub(super) struct Objects<'a> {
    sources: Vec<Source<'a>>,
    /// By version. `None` for one that cannot be read.
    packs: HashMap<Id, Option<Pack>>,
    cache: BaseCache<'a>,
}

/// An object of a pack, with its kind unless it is damaged.
type Listed = (Id, Option<Kind>);

/// Where an object was found. A pack is named by its version.
enum Stored {
    Loose(Box<Loose<File>>),
    Packed(Id, Position),
}

impl<'a> Objects<'a> {
    pub(super) fn new(control: &'a CallControl) -> Self {
        Self {
            sources: Vec::new(),
            packs: HashMap::new(),
            cache: BaseCache::new(control),
        }
    }

    /// Folders are searched in the order in which they are added.
    pub(super) fn with(mut self, folder: &'a ObjectFolder, opener: Opener) -> Self {
        self.sources.push(Source { folder, opener });
        self
    }

    pub(super) fn control(&self) -> &'a CallControl {
        self.cache.control
    }

    /// `None` if the pack or its index is damaged.
    pub(super) fn pack(&mut self, file: &PackFile) -> io::Result<Option<&mut Pack>> {
        if !self.packs.contains_key(&file.version) {
            let mut sources = self.sources.iter_mut();
            let source = sources.find(|source| source.folder.packs().contains(file));
            let handle = source.ok_or_else(damaged)?.opener.entry_handle(&file.path);
            let pack = if_readable(handle.and_then(|handle| Pack::open(&handle.folder, &handle.name)))?;
            self.packs.insert(file.version, pack);
        }
        Ok(self.packs.get_mut(&file.version).and_then(Option::as_mut))
    }

    /// In the order of their positions.
    pub(super) fn list_pack(&mut self, file: &PackFile) -> io::Result<Option<Vec<Listed>>> {
        let control = self.control();
        let Some(pack) = self.pack(file)? else {
            return Ok(None);
        };
        let kinds = pack.kinds(control)?.into_iter().enumerate();
        let listed = kinds.map(|(position, kind)| Ok((pack.id(position)?, kind)));
        listed.collect::<io::Result<_>>().map(Some)
    }

    /// The object that a pack has at `position`, whatever other copies there are.
    pub(super) fn read_packed(&mut self, version: &Id, position: Position) -> io::Result<Option<Object>> {
        match self.packs.get_mut(version) {
            Some(Some(pack)) => if_readable(pack.read(position, &mut self.cache)),
            _ => Ok(None),
        }
    }

    pub(super) fn open_loose(&mut self, id: &Id) -> io::Result<Option<Loose<File>>> {
        self.control().check()?;
        for source in self.sources.iter_mut().filter(|source| source.folder.has_loose(id)) {
            let handle = source.opener.entry_handle(&source.folder.path.join(id.loose_path()));
            if let Some(loose) = if_readable(handle.and_then(|handle| Loose::open(handle.open_file()?.0)))? {
                return Ok(Some(loose));
            }
        }
        Ok(None)
    }

    fn find(&mut self, id: &Id) -> io::Result<Option<Stored>> {
        if let Some(loose) = self.open_loose(id)? {
            return Ok(Some(Stored::Loose(Box::new(loose))));
        }
        let folders: Vec<&ObjectFolder> = self.sources.iter().map(|source| source.folder).collect();
        for file in folders.into_iter().flat_map(ObjectFolder::packs) {
            if let Some(position) = self.pack(file)?.and_then(|pack| pack.position_of(id)) {
                return Ok(Some(Stored::Packed(file.version, position)));
            }
        }
        Ok(None)
    }

    /// `None` if it is missing, damaged or of another kind.
    pub(super) fn read(&mut self, id: &Id, kind: Kind) -> io::Result<Option<Rc<Vec<u8>>>> {
        Ok(match self.find(id)? {
            Some(Stored::Loose(loose)) if loose.kind == kind => {
                if_readable(read_exactly(loose.body, loose.size))?.map(Rc::new)
            }
            Some(Stored::Packed(version, position)) => self
                .read_packed(&version, position)?
                .filter(|object| object.kind == kind)
                .map(|object| object.bytes),
            _ => None,
        })
    }

    pub(super) fn size(&mut self, id: &Id) -> io::Result<Option<u64>> {
        match self.find(id)? {
            Some(Stored::Loose(loose)) => Ok(Some(loose.size)),
            Some(Stored::Packed(version, position)) => match self.packs.get_mut(&version) {
                Some(Some(pack)) => if_readable(pack.size(position)),
                _ => Ok(None),
            },
            None => Ok(None),
        }
    }

    pub(super) fn pointer(&mut self, blob: &Id) -> io::Result<Option<Pointer>> {
        if self.size(blob)?.is_none_or(|size| size > MAX_POINTER_BYTES) {
            return Ok(None);
        }
        Ok(self.read(blob, Kind::Blob)?.and_then(|bytes| Pointer::parse(&bytes)))
    }
}

/// The `objects` folder that `path` lies in, if it lies where git keeps objects.
pub(super) fn folder_holding(path: &Path) -> Option<&Path> {
    let subfolder = path.parent()?;
    let top = subfolder.parent().filter(|top| top.ends_with("objects"))?;
    super::survey::is_object_subfolder(subfolder.file_name()?).then_some(top)
}
