//! Prepares a job's view for the loose objects that others will write.
//!
//! Git keeps them in 256 folders, and makes each when it first needs it. A watch on a new folder comes too late to tell
//! whether the job has read a closed blob there, so many a commit would stop the job. The view therefore gets the missing
//! folders ahead of time. They show nothing of the real ones, and the [`Mirror`](super::mirror::Mirror) copies in what is open.

use std::io;
use std::path::{Path, PathBuf};

use super::mirrored::{Mirrored, Shown};
use super::mounted::Mounted;
use super::snapshot::Snapshot;
use crate::platform;
use crate::workspace::opener::Opener;

/// Each takes up to 256 folders and watches.
const MAX_REPOSITORIES: usize = 8;

/// `stores` are the folders named `objects` in `now`. A folder that cannot be prepared stays as any other new one.
pub(super) fn prepare(
    mounted: &mut Mounted,
    mirrored: &mut Mirrored,
    now: &Snapshot,
    stores: &[PathBuf],
    mut real: Opener,
) {
    let is_gits = |store: &&PathBuf| now.visibility(&store.with_file_name("HEAD")).is_some();
    let mut stores: Vec<&PathBuf> = stores.iter().filter(is_gits).collect();
    stores.sort_by_key(|store| store.iter().count());
    for store in stores.into_iter().take(MAX_REPOSITORIES) {
        for folder in (0..=u8::MAX).map(|byte| store.join(format!("{byte:02x}"))) {
            if now.visibility(&folder).is_none()
                && !mounted.opens.ahead.contains(&folder)
                && let Err(error) = prepare_folder(mounted, mirrored, &folder, &mut real)
            {
                tracing::debug!("cannot prepare {} for a job: {error}", folder.display());
                break;
            }
        }
    }
}

fn prepare_folder(mounted: &mut Mounted, mirrored: &mut Mirrored, path: &Path, real: &mut Opener) -> io::Result<()> {
    let view = mounted.in_view(path)?.ok_or(io::ErrorKind::NotFound)?;
    // It is there already if it holds a stand-in, or if the job has made it.
    let is_made = match view.folder.dir.create_dir(&view.name) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
        made => made.map(|()| true)?,
    };
    let is_watched = mounted.opens.add(&mounted.views, path);
    let upper = mounted.in_upper(path)?;
    let mut is_ours = upper.as_ref().map_or(Ok(None), |upper| upper.metadata())?.is_none();
    if let Some(upper) = upper.filter(|_| is_made) {
        let (folder, copy) = upper.open_folder()?;
        mirrored.insert(
            path,
            Shown {
                copy: Some(copy),
                ..Shown::default()
            },
        );
        platform::make_opaque(&folder.dir)?;
        is_ours = true;
    }
    // If the real one has come meanwhile, the job may have looked into it already.
    if is_watched && is_ours && real.entry_handle(path)?.metadata()?.is_none() {
        mounted.opens.ahead.insert(path.into());
    }
    Ok(())
}
