//! Tests, for `fsgate doctor`, whether a root's file system has the features that commits use.

use std::io;
use std::path::Path;

use crate::authz::STAGING_PREFIX;
use crate::base::digest::random_id;
use crate::platform;
use crate::workspace::handle::Folder;
use crate::workspace::roots::Root;

pub(crate) struct DiskFeatures {
    pub locks: io::Result<()>,
    pub exchange: io::Result<()>,
    pub extended_attributes: io::Result<()>,
    pub has_leases: bool,
    pub device: u64,
}

/// Fails if nothing can be made in `root`. It leaves nothing there.
pub(crate) fn probe_disk(root: &Path) -> io::Result<DiskFeatures> {
    let handle = Root::open(root)?
        .folder()
        .entry_handle(format!("{STAGING_PREFIX}{}", random_id()));
    let features = handle.create_folder().and_then(|folder| probe_in(&folder));
    handle.remove_all().and(features)
}

fn probe_in(folder: &Folder) -> io::Result<DiskFeatures> {
    ["a", "b"]
        .into_iter()
        .try_for_each(|name| folder.dir.write(name, name))?;
    let (file, _) = folder.open_file("a".as_ref())?;
    let lock = || {
        platform::lockable_folder(&folder.dir, ".")?.try_lock()?;
        platform::try_lock_read_only(&file)?;
        platform::has_range_lock(&file).map(drop)
    };
    let label = [("user.fsgate".into(), b"probe".to_vec())];
    let keep_label = || {
        platform::set_user_attributes(&file, &label)?;
        platform::user_attributes(&file)?
            .ends_with(&label)
            .then_some(())
            .ok_or(io::ErrorKind::Unsupported.into())
    };
    Ok(DiskFeatures {
        locks: lock(),
        exchange: platform::exchange(&folder.dir, "a".as_ref(), "b".as_ref()),
        extended_attributes: keep_label(),
        has_leases: platform::has_writer(&file) == Some(false),
        device: folder.device,
    })
}
