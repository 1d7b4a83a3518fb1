//! Keeps the overlay layers that stand in for closed blobs, in the state folder, for all commands and servers to share.
//!
//! A layer is `git/layers/KEY/tree`, and is never changed. Its key is a digest of all that it was made from. It is complete
//! once it has a file `size`, and in use while its folder is locked. The filtered packs take longest to make, so they lie
//! in `git/packs`, and the layers have hard links to them. All of it can be made again.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use cap_fs_ext::MetadataExt;

use crate::base::digest::{Hashing, random_id};
use crate::base::failure::if_it_opens;
use crate::platform::{self, Dir};
use crate::trusted::host;
use crate::workspace::git::{HeldPack, Holdings, Id, MARKER, STATE_FOLDER, StandIn, filter_pack, wait_for_lock};
use crate::workspace::handle::{Folder, identity};
use crate::workspace::{Access, remove_tree};

/// It is part of every key, so that no other version of fsgate takes these files for its own.
const VERSION: &str = "1";
const LAYERS: &str = "layers";
const PACKS: &str = "packs";
const SIZE: &str = "size";
/// Beyond either, the layers that were used longest ago are removed, unless a command has them.
const MAX_LAYERS: usize = 16;
const MAX_BYTES: u64 = 2 << 30;
const BLOCK_BYTES: u64 = 4096;
/// Filtering a pack cannot be resumed, so the call is given the time that a slow disk needs.
const SLOWEST_BYTES_PER_SECOND: u64 = 10 << 20;

/// A layer's many small files are not synced, and one that a power cut lost would uncover a blob. So a layer is used only
/// until the system starts again.
static BOOT: LazyLock<Vec<u8>> =
    LazyLock::new(|| host::read("/proc/sys/kernel/random/boot_id".as_ref()).unwrap_or_else(|_| random_id().into()));

pub(super) struct SharedLayer {
    /// In the state folder.
    pub path: PathBuf,
    /// The same, under the path of the root that it lies over.
    pub folder: Folder,
    _in_use: File,
}

pub(super) enum Content<'h> {
    Empty,
    Keep,
    /// A folder that shows nothing of the real one.
    Opaque,
    /// Each for this closed blob.
    StandIn(Id),
    ReplaceRef(Id),
    /// The pack or the index, as the extension says.
    Filtered(&'h HeldPack),
}

/// What stands in for a repository's closed blobs, by absolute path.
pub(super) fn files_for(holdings: &Holdings, exists: impl Fn(&Path) -> bool) -> Vec<(PathBuf, Content<'_>)> {
    let objects = holdings.git_dir.join("objects");
    let mut files = Vec::new();
    for &blob in &holdings.blobs {
        // A reftable takes no loose refs. Git reads a loose object without checking its id, except to send it or show
        // it by itself.
        if holdings.has_reftable {
            files.push((objects.join(blob.loose_path()), Content::StandIn(blob)));
            continue;
        }
        files.push((objects.join(blob.loose_path()), Content::Empty));
        files.push((objects.join(StandIn::of(&blob).id.loose_path()), Content::StandIn(blob)));
        files.push((
            holdings.git_dir.join(format!("refs/replace/{blob}")),
            Content::ReplaceRef(blob),
        ));
    }
    let outside = holdings.outside_blobs.iter();
    files.extend(outside.map(|blob| (objects.join(blob.loose_path()), Content::StandIn(*blob))));
    // If the person's git packed its objects while the command ran, the new pack would hold the closed blobs.
    files.extend(holdings.hides_packs().then(|| (objects.join("pack"), Content::Opaque)));
    for pack in &holdings.packs {
        let promisor = pack.path.with_extension("promisor");
        files.extend(exists(&promisor).then_some((promisor, Content::Empty)));
        files.push((pack.path.clone(), Content::Filtered(pack)));
        files.push((pack.path.with_extension("idx"), Content::Filtered(pack)));
        files.push((pack.path.with_extension("keep"), Content::Keep));
    }
    files
}

impl SharedLayer {
    /// The layer with `files`, which lie in `root`.
    pub(super) fn get(access: &Access, state: &Path, root: &Path, files: &[(PathBuf, Content)]) -> io::Result<Self> {
        let path = state.join(STATE_FOLDER);
        let layers = host::private_folder(&path.join(LAYERS))?;
        let key = layer_key(root, files)?;
        let tree = host::real_path(&path)?.join(LAYERS).join(&key).join("tree");
        if let Some(layer) = if_it_opens(Self::open(&layers, &key, root, &tree))? {
            return Ok(layer);
        }
        let building = host::open_lock_file(&host::folder(&path)?, "layers.lock")?;
        wait_for_lock(&building, access.control)?;
        let packs = host::private_folder(&path.join(PACKS))?;
        if !layers.exists(Path::new(&key).join(SIZE)) {
            remove_tree(&layers, key.as_ref())?;
            layers.create_dir(&key)?;
            build(access, &layers.open_dir(&key)?, &packs, root, files)?;
        }
        let layer = Self::open(&layers, &key, root, &tree)?;
        if let Err(error) = remove_unused(&layers, &packs) {
            tracing::warn!("cannot tidy up {}: {error}", path.display());
        }
        Ok(layer)
    }

    fn open(layers: &Dir, key: &str, root: &Path, path: &Path) -> io::Result<Self> {
        let in_use = platform::lockable_folder(layers, key)?;
        in_use.lock_shared()?;
        let top = layers.open_dir(key)?;
        let _ = top.open(SIZE)?.into_std().set_modified(SystemTime::now());
        // It may have been removed and made anew since it was locked.
        if platform::identity_by_path(&in_use.metadata()?)
            .is_some_and(|locked| top.dir_metadata().is_ok_and(|now| identity(&now) != locked))
        {
            return Err(io::ErrorKind::NotFound.into());
        }
        let dir = top.open_dir("tree")?;
        Ok(Self {
            path: path.into(),
            folder: Folder {
                device: identity(&dir.dir_metadata()?).0,
                dir: Arc::new(dir),
                path: root.into(),
            },
            _in_use: in_use,
        })
    }
}

fn layer_key(root: &Path, files: &[(PathBuf, Content)]) -> io::Result<String> {
    let mut key = Hashing::new(io::sink());
    key.write_all(&[VERSION.as_bytes(), &BOOT, root.as_os_str().as_encoded_bytes()].concat())?;
    for (path, content) in files {
        key.write_all(&[b"\0", path.as_os_str().as_encoded_bytes(), b"\0"].concat())?;
        match content {
            Content::Filtered(pack) => key.write_all(pack_key(pack)?.as_bytes())?,
            Content::StandIn(_) => key.write_all(b"stand-in")?,
            _ => {}
        }
    }
    Ok(key.finish())
}

fn pack_key(pack: &HeldPack) -> io::Result<String> {
    let mut key = Hashing::new(io::sink());
    key.write_all(VERSION.as_bytes())?;
    let outside = pack.outside.as_ref().map(|outside| &outside.digest);
    for id in [&pack.version].into_iter().chain(&pack.blobs).chain(outside) {
        key.write_all(id.as_bytes())?;
    }
    Ok(key.finish())
}

fn build(access: &Access, top: &Dir, packs: &Dir, root: &Path, files: &[(PathBuf, Content)]) -> io::Result<()> {
    let mut size = 0;
    for (path, content) in files {
        // Nor can this be resumed.
        access.control.extend(Duration::from_millis(1));
        access.control.check()?;
        let at = Path::new("tree").join(path.strip_prefix(root).map_err(io::Error::other)?);
        top.create_dir_all(at.parent().unwrap_or(&at))?;
        match content {
            Content::Opaque => {
                top.create_dir(&at)?;
                platform::make_opaque(&top.open_dir(&at)?)?;
            }
            Content::Empty => top.write(&at, "")?,
            Content::Keep => top.write(&at, format!("{MARKER}\n"))?,
            Content::StandIn(blob) => top.write(&at, StandIn::of(blob).loose_file()?)?,
            Content::ReplaceRef(blob) => top.write(&at, format!("{}\n", StandIn::of(blob).id))?,
            Content::Filtered(pack) => {
                let name =
                    Path::new(&filtered(access, packs, pack)?).with_extension(path.extension().unwrap_or_default());
                packs.hard_link(&name, top, &at)?;
                size += packs.metadata(name)?.len();
            }
        }
        size += BLOCK_BYTES;
    }
    top.write(SIZE, size.to_string())
}

/// Makes the filtered pack and its index unless they are there, and returns their name without its extension.
fn filtered(access: &Access, packs: &Dir, pack: &HeldPack) -> io::Result<String> {
    let key = pack_key(pack)?;
    let [pack_name, index_name] = ["pack", "idx"].map(|extension| format!("{key}.{extension}"));
    if !packs.exists(&pack_name) || !packs.exists(&index_name) {
        access
            .control
            .extend(Duration::from_secs(pack.size / SLOWEST_BYTES_PER_SECOND));
        let _ = packs.remove_file(&index_name);
        let _ = packs.remove_file(&pack_name);
        let mut index = Vec::new();
        host::publish_with(packs, &pack_name, |file| {
            filter_pack(access, pack, file).map(|made| index = made)
        })?;
        host::publish(packs, &index_name, &index)?;
    }
    Ok(key)
}

/// To be called under the lock for building, so that a layer without a size is one that a server left unfinished.
fn remove_unused(layers: &Dir, packs: &Dir) -> io::Result<()> {
    let mut found = Vec::new();
    for entry in layers.entries()? {
        let name = entry?.file_name();
        let size_file = Path::new(&name).join(SIZE);
        let used = layers
            .metadata(&size_file)
            .and_then(|metadata| metadata.modified())
            .ok();
        let size = layers
            .read_to_string(&size_file)
            .ok()
            .and_then(|size| size.parse::<u64>().ok());
        found.push((used, size, name));
    }
    found.sort_unstable();
    let mut total = 0;
    for (number, (_, size, name)) in found.into_iter().rev().enumerate() {
        total += size.unwrap_or(0);
        if size.is_none() || number >= MAX_LAYERS || total > MAX_BYTES {
            let lock = platform::lockable_folder(layers, &name)?;
            if lock.try_lock().is_ok() {
                let _ = layers.remove_file(Path::new(&name).join(SIZE));
                remove_tree(layers, &name)?;
            }
        }
    }
    for entry in packs.entries()? {
        let name = entry?.file_name();
        if packs.metadata(&name)?.nlink() == 1 {
            packs.remove_file(name)?;
        }
    }
    Ok(())
}
